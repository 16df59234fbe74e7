"""The types that are hashed and saved, each with its name, its encoding and the way back.

Names and encodings are in users' files and digests, so none may ever change.
"""

from __future__ import annotations

import datetime
import operator
from typing import Any

from .._core import Rule
from .._errors import StructureError, UnsupportedError
from .._frameworks import FRAMEWORKS
from .._frameworks.type_rows import Leaf, Node, Stored, construct, locate, rebuild
from .._specs import UNKNOWN, TensorSpec
from . import enums, functions, numpy_types, stand_ins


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


_CLASSES: dict[str, type] = {
    cls.__name__: cls
    for cls in (bool, bytes, complex, dict, float, frozenset, int, list, set, str, tuple)
}


def _encode_class(cls: Any) -> str:
    """Only those that serve as a `default_factory` or as a dtype."""
    name: str = cls.__name__
    if _CLASSES.get(name) is cls:
        return name
    for framework in FRAMEWORKS.values():
        if (full_name := framework.name_of_class(cls)) is not None:
            return full_name
    raise UnsupportedError(f"the class {cls.__qualname__} is not a value: pass its name instead")


def is_value_class(cls: type) -> bool:
    return _CLASSES.get(cls.__name__) is cls or any(
        framework.name_of_class(cls) for framework in FRAMEWORKS.values()
    )


def _decode_class(cls: type, text: str, parameter: str) -> Any:
    for framework in FRAMEWORKS.values():
        if (found := framework.class_named(text)) is not None:
            return found
    return _CLASSES[text]


def _refuse_variable_state(state: Any) -> Any:
    raise UnsupportedError("NNX state needs Flax 0.11 or later: upgrade it, or use to_pure_dict()")


def _same(cls: type, value: Any, parameter: str) -> Any:
    return value


# The first row that takes a class is its own.
LEAVES = (
    Leaf("", TensorSpec, lambda spec: spec, _same),
    Leaf("", type(UNKNOWN), lambda unknown: unknown, _same),
    Leaf("", stand_ins.Text, lambda text: Stored(text[:], name=text.type_name), _same),
    *enums.LEAVES,
    Leaf("type", type, _encode_class, _decode_class, subclasses=True),
    Leaf("ellipsis", type(...), lambda _: None, lambda *_: ...),
    Leaf("bytearray", bytearray, bytes, construct),
    Leaf("pathlib.Path", "pathlib:PosixPath", str, construct),
    Leaf("pathlib.PurePosixPath", "pathlib:PurePosixPath", str, construct),
    Leaf("pathlib.PureWindowsPath", "pathlib:PureWindowsPath", str, construct),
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
    Leaf("decimal.Decimal", "decimal:Decimal", lambda n: str(n).replace("e", "E"), construct),
    Leaf(
        "fractions.Fraction",
        "fractions:Fraction",
        lambda ratio: f"{ratio.numerator}/{ratio.denominator}",
        lambda cls, text, _: cls(*map(int, text.split("/"))),
    ),
    Leaf("uuid.UUID", "uuid:UUID", str, construct),
    numpy_types.DTYPE,
    # Since Flax 0.11 this is another name of `Variable`, which is a node.
    Leaf(
        "flax.nnx.VariableState", "flax.nnx.variablelib:VariableState", _refuse_variable_state, None
    ),
)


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
    return Rule("dict", name, join=rebuild)


def _set(name: str) -> Rule:
    def split(items: Any) -> tuple[list[Any], None]:
        from .encoding import in_key_order

        return in_key_order(items), None

    def join(cls: Any, static: None, children: Any) -> Any:
        try:
            items = cls(children)
        except TypeError as error:
            raise StructureError(f"a {name} cannot hold the saved items: {error}") from error
        if len(items) != len(children):
            raise StructureError(f"a {name} cannot hold the saved items, as some of them are equal")
        return items

    return Rule("list", name, split=split, join=join)


def _split_variable(variable: Any) -> tuple[Any, Any]:
    # Flax has the method since 0.12.1, and warns about the attribute since then.
    is_new = hasattr(type(variable), "get_raw_value")
    value = variable.get_raw_value() if is_new else variable.raw_value
    return value, dict(sorted(variable.get_metadata().items()))


def variable_rule(subclass: str) -> Rule:
    """Of a `flax.nnx.Variable`, such as a `Param`."""
    return Rule(
        "composite",
        f"flax.nnx.Variable[{subclass}]",
        split=_split_variable,
        join=lambda cls, metadata, value: cls.from_metadata(value, dict(metadata)),
    )


def _batch(name: str) -> Rule:
    """The alignments of a fast tokenizer are not saved. Without them, `word_ids` says so."""
    return Rule("dict", name, split=lambda batch: (batch.data, None), join=rebuild)


FILE_NODES = (
    Node(functions.Function, functions.RULE),
    Node(
        "transformers.tokenization_utils_base:BatchEncoding", _batch("transformers.BatchEncoding")
    ),
    Node("transformers.feature_extraction_utils:BatchFeature", _batch("transformers.BatchFeature")),
)
"""Containers in files and digests. To a cache they are objects, all of whose attributes count."""

NODES = (
    Node(set, _set("set")),
    Node(frozenset, _set("frozenset")),
    Node(range, _bounds("range")),
    Node(slice, _bounds("slice")),
    Node("argparse:Namespace", _namespace("argparse.Namespace")),
    Node("types:SimpleNamespace", _namespace("types.SimpleNamespace")),
    Node("types:MappingProxyType", _mapping("types.MappingProxyType")),
    Node("flax.core:FrozenDict", _mapping("flax.FrozenDict")),
    Node(
        "flax.nnx:State",
        Rule("dict", "flax.nnx.State", split=lambda s: (s.raw_mapping, None), join=rebuild),
    ),
)
