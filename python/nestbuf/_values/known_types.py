"""The types that are hashed and saved, each with its name, its encoding and the way back.

Names and encodings are in users' files and digests, so none may ever change.
"""

from __future__ import annotations

import datetime
import enum
import functools
import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core import Rule
from .._errors import UnsupportedError
from .._frameworks import arrays
from .._frameworks.arrays import Stored
from .._specs import UNKNOWN, TensorSpec
from . import stand_ins


def locate(place: str, load: bool) -> Any:
    """The object at "module:name". Unless `load`, None if the module is not imported."""
    module, _, name = place.partition(":")
    found = importlib.import_module(module) if load else sys.modules.get(module)
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), found)


class Leaf(NamedTuple):
    name: str
    place: str | type
    """The class, or where to find it."""
    encode: Callable[[Any], Any]
    """To a built-in scalar, an array or a `Stored`."""
    decode: Callable[[Any, Any, str], Any] | None
    """`(class, stored value, parameter)`. A tensor comes as an ndarray."""
    subclasses: bool = False

    def find(self) -> Any:
        """None where the row stands for many classes."""
        if self.place is enum.Enum:
            return None
        return locate(self.place, True) if isinstance(self.place, str) else self.place


class Node(NamedTuple):
    place: str | type
    rule: Rule

    def find(self) -> Any:
        return locate(self.place, True) if isinstance(self.place, str) else self.place


def _construct(cls: Any, value: Any, parameter: str) -> Any:
    # Given a number, `bytearray` would allocate as many bytes.
    if type(value) is not (bytes if cls is bytearray else str):
        raise TypeError(f"a {type(value).__name__} is stored")
    return cls(value)


def _encode_clock(value: Any) -> str:
    """ISO 8601, then what that leaves out: the fold and the name of the zone."""
    text, zone = value.isoformat() + (" fold" if value.fold else ""), value.tzinfo
    if zone is None:
        return str(text)
    if type(zone) is datetime.timezone:
        unnamed = datetime.timezone(zone.utcoffset(None)).tzname(None) == zone.tzname(None)
        return str(text) if unnamed else f"{text} name={zone.tzname(None)}"
    if type(zone) is locate("zoneinfo:ZoneInfo", False) and zone.key is not None:
        return f"{text} zone={zone.key}"
    raise UnsupportedError("its time zone is neither a datetime.timezone nor a named ZoneInfo")


def _decode_clock(cls: Any, text: str, parameter: str) -> Any:
    iso, _, rest = text.partition(" ")
    value = cls.fromisoformat(iso).replace(fold=int(rest.startswith("fold")))
    kind, _, name = rest.removeprefix("fold").lstrip().partition("=")
    if kind == "zone":
        return value.replace(tzinfo=locate("zoneinfo:ZoneInfo", True)(name))
    return value.replace(tzinfo=datetime.timezone(value.utcoffset(), name)) if kind else value


_MICROSECOND = datetime.timedelta(microseconds=1)


def _encode_enum(member: enum.Enum) -> Stored:
    # A combination of flags has no name of its own.
    which = int(member.value) if isinstance(member, enum.Flag) else member._name_
    return Stored(f"{type(member).__name__}.{which}", type(member).__name__)


def _decode_enum(cls: Any, text: str, parameter: str) -> Any:
    which = text.removeprefix(f"{parameter}.")
    return cls(int(which)) if issubclass(cls, enum.Flag) else cls[which]


_CLASSES: dict[str, type] = {
    cls.__name__: cls
    for cls in (bool, bytes, complex, dict, float, frozenset, int, list, set, str, tuple)
}


def _encode_class(cls: Any) -> str:
    """Only those that serve as a `default_factory` or as a dtype."""
    name: str = cls.__name__
    if _CLASSES.get(name) is cls:
        return name
    if cls is locate(f"jax.numpy:{name}", False) and hasattr(cls, "dtype"):
        return f"jax.numpy.{cls.dtype.name}"
    if cls.__module__ in ("numpy", "ml_dtypes"):
        name = name.rstrip("_")
        if arrays.native_dtype(name) and arrays.numpy_dtype(name).type is cls:
            return f"numpy.{name}"
    raise UnsupportedError(f"the class {cls.__qualname__} is not a value: pass its name instead")


def _decode_class(cls: type, text: str, parameter: str) -> Any:
    module, _, name = text.rpartition(".")
    if not module:
        return _CLASSES[name]
    dtype = arrays.numpy_dtype(name)
    return dtype.type if module == "numpy" else locate(f"jax.numpy:{dtype.name}", True)


def _encode_dtype(dtype: Any) -> str:
    text = dtype.name if dtype.isnative and dtype.kind not in "SU" else dtype.str
    if dtype.kind == "T" or dtype.type.__name__ in ("void", "record") or dtype.metadata:
        raise UnsupportedError(f"the dtype {dtype} has no name that says all of it")
    return str(text)


def _decode_torch_dtype(cls: type, name: str, parameter: str) -> Any:
    dtype = vars(sys.modules["torch"]).get(name)
    if not isinstance(dtype, cls):
        raise UnsupportedError(f"this PyTorch has no dtype {name!r}")
    return dtype


def _same(cls: type, value: Any, parameter: str) -> Any:
    return value


# The first row that takes a class is its own.
LEAVES = (
    Leaf("", TensorSpec, lambda spec: spec, _same),
    Leaf("", type(UNKNOWN), lambda unknown: unknown, _same),
    Leaf("", stand_ins.Text, lambda text: Stored(text[:], name=text.type_name), _same),
    Leaf("enum", enum.Enum, _encode_enum, _decode_enum, subclasses=True),
    Leaf("type", type, _encode_class, _decode_class, subclasses=True),
    Leaf("ellipsis", type(...), lambda _: None, lambda *_: ...),
    Leaf("bytearray", bytearray, bytes, _construct),
    Leaf("pathlib.Path", "pathlib:PosixPath", str, _construct),
    Leaf("pathlib.PurePosixPath", "pathlib:PurePosixPath", str, _construct),
    Leaf("pathlib.PureWindowsPath", "pathlib:PureWindowsPath", str, _construct),
    Leaf("datetime.datetime", datetime.datetime, _encode_clock, _decode_clock),
    Leaf("datetime.time", datetime.time, _encode_clock, _decode_clock),
    Leaf(
        "datetime.date",
        datetime.date,
        datetime.date.isoformat,
        lambda cls, text, _: cls.fromisoformat(text),
    ),
    Leaf(
        "datetime.timedelta",
        datetime.timedelta,
        lambda span: span // _MICROSECOND,
        lambda cls, count, _: operator.index(count) * _MICROSECOND,
    ),
    Leaf("decimal.Decimal", "decimal:Decimal", lambda n: str(n).replace("e", "E"), _construct),
    Leaf(
        "fractions.Fraction",
        "fractions:Fraction",
        lambda ratio: f"{ratio.numerator}/{ratio.denominator}",
        lambda cls, text, _: cls(*map(int, text.split("/"))),
    ),
    Leaf("uuid.UUID", "uuid:UUID", str, _construct),
    Leaf("numpy.ndarray", "numpy:ndarray", arrays.encode_ndarray, arrays.decode_ndarray),
    Leaf("numpy.ndarray", "numpy:memmap", arrays.encode_ndarray, arrays.decode_ndarray),
    Leaf(
        "numpy.dtype",
        "numpy:dtype",
        _encode_dtype,
        lambda cls, text, _: arrays.numpy_dtype(text),
        subclasses=True,
    ),
    Leaf("torch.Tensor", "torch:Tensor", arrays.encode_torch, None),
    Leaf("torch.nn.Parameter", "torch:nn.Parameter", arrays.encode_torch, None),
    Leaf(
        "torch.dtype",
        "torch:dtype",
        lambda dtype: str(dtype).removeprefix("torch."),
        _decode_torch_dtype,
    ),
    Leaf("torch.device", "torch:device", str, _construct),
    Leaf("jax.core.Tracer", "jax:core.Tracer", arrays.refuse_tracer, None, subclasses=True),
    Leaf("jax.Array", "jax:Array", arrays.encode_jax, None, subclasses=True),
    Leaf("jax.random.key", "jax:Array", arrays.encode_jax, arrays.decode_jax_key),
    Leaf(
        "jax.ShapeDtypeStruct",
        "jax:ShapeDtypeStruct",
        arrays.encode_jax_struct,
        arrays.decode_jax_struct,
    ),
)


def numpy_scalar_row(dtype: str) -> Leaf:
    """Each of NumPy's scalar classes is named after its dtype."""
    return Leaf(
        f"numpy.{dtype}",
        "numpy:generic",
        arrays.encode_numpy_scalar,
        lambda cls, value, unit: arrays.decode_numpy_scalar(dtype, value, unit),
    )


def _rebuild(cls: Any, static: None, children: Any) -> Any:
    return cls(children)


def _bounds(name: str) -> Rule:
    fields = ("start", "stop", "step")
    return Rule("record", name, fields=fields, join=lambda cls, _, bounds: cls(*bounds))


def _namespace(name: str) -> Rule:
    def join(cls: Any, static: None, items: dict[str, Any]) -> Any:
        result = cls()
        vars(result).update(items)
        return result

    return Rule("dict", name, split=lambda space: (vars(space), None), join=join)


def _mapping(name: str) -> Rule:
    return Rule("dict", name, join=_rebuild)


def _set(name: str) -> Rule:
    def split(items: Any) -> tuple[list[Any], None]:
        from .encoding import in_key_order

        return in_key_order(items), None

    return Rule("list", name, split=split, join=_rebuild)


def variable_rule(subclass: str) -> Rule:
    """Of a `flax.nnx.Variable`, such as a `Param`."""
    return Rule(
        "composite",
        f"flax.nnx.Variable[{subclass}]",
        split=lambda variable: (
            variable.get_raw_value(),
            dict(sorted(variable.get_metadata().items())),
        ),
        join=lambda cls, metadata, value: cls.from_metadata(value, dict(metadata)),
    )


SPARSE = Rule("composite", "torch.sparse", split=arrays.split_sparse, join=arrays.join_sparse)

NODES = (
    Node(set, _set("set")),
    Node(frozenset, _set("frozenset")),
    Node(range, _bounds("range")),
    Node(slice, _bounds("slice")),
    Node("argparse:Namespace", _namespace("argparse.Namespace")),
    Node("types:SimpleNamespace", _namespace("types.SimpleNamespace")),
    Node("types:MappingProxyType", _mapping("types.MappingProxyType")),
    Node("torch:Size", Rule("tuple", "torch.Size", join=_rebuild)),
    Node("flax.core:FrozenDict", _mapping("flax.FrozenDict")),
    Node(
        "flax.nnx:State",
        Rule("dict", "flax.nnx.State", split=lambda s: (s.raw_mapping, None), join=_rebuild),
    ),
)
