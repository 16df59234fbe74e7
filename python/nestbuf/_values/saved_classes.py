"""Which class a saved type name stands for. No name from a file is ever imported or evaluated."""

from __future__ import annotations

import contextlib
import enum
import functools
import operator
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .. import _core
from .._annotations import is_class
from .._core import Rule
from .._errors import StructureError, UsageError
from .._frameworks import FRAMEWORKS
from .._frameworks.host import host_dtype
from .._specs import UNKNOWN
from .._trees import pytrees, registry, rules
from .._trees.records import record_of
from . import encoding, enums, records, stand_ins
from .guards import checked, fitted

_STANDARD = (OrderedDict, defaultdict, Counter, deque)
_OTHER_NUMPY_SCALARS = ("str", "bytes", "datetime64", "timedelta64")


def _name_of(cls: type) -> str | None:
    if issubclass(cls, enum.Enum):
        return f"enum[{cls.__name__}]"
    if encoding.pytree_owner(cls) is not None:
        return pytrees.name_of(cls)
    rule = encoding.classify(cls) or encoding.library_rule(cls)
    return None if rule is None else rule.name


def _by_name(classes: Iterable[type]) -> dict[str | None, list[type]]:
    named: dict[str | None, list[type]] = {}
    for cls in classes:
        named.setdefault(_name_of(cls), []).append(cls)
    return named


def classes_in(tree: Any) -> list[type]:
    return list(dict.fromkeys(map(type, objects_in(tree))))


def lacks_functions(tree: Any) -> bool:
    """Whether a loaded value has places for functions, which only a template can supply."""
    return any(x is UNKNOWN or x is stand_ins.unsaved_factory for x in objects_in(tree))


def objects_in(tree: Any) -> Iterator[Any]:
    """It goes one level at a time, so that only the caller's own limits bound the tree."""
    entered: dict[int, Any] = {}
    pending = [tree]
    while pending:
        node = pending.pop()
        yield node
        if id(node) not in entered and encoding.POLICY.is_node(type(node)):
            entered[id(node)] = node
            rule = encoding.classify(type(node))
            if rule is not None and rule.split is not None:
                pending.append(rule.split(node)[1])  # Its static data has classes too.
            pending += reversed(
                encoding.POLICY.leaves(node, functools.partial(operator.is_not, node))
            )
        elif id(node) not in entered and (owner := pytrees.owner_of(type(node))) is not None:
            entered[id(node)] = node
            pairs, static = owner.pytree_split(node)
            pending += static, *(child for _, child in pairs)


def _find(row: Any) -> Any:
    """The class of a row of the built-in table, or None if its library is not installed."""
    try:
        return row.find()
    except ImportError:
        return None


def _has_form(rule: Rule | None, kind: str, fields: tuple[str, ...] | None) -> bool:
    return rule is not None and rule.kind == kind and set(rule.fields) == set(fields or ())


def _with_factory(static: Any) -> Any:
    """The static data of a defaultdict, in which a factory that was not saved says so."""
    if type(static) is dict and static.get("default_factory") is UNKNOWN:
        return static | {"default_factory": stand_ins.unsaved_factory}
    return stand_ins.unsaved_factory if static is UNKNOWN else static


def member_decoder(cls: type) -> Callable[[Any], Any]:
    row: Any = encoding.leaf_named("enum")

    def decode(text: Any) -> Any:
        try:
            return row.decode(cls, text, cls.__name__)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise StructureError(f"{text!r:.100} is no member of {cls.__name__}") from None

    return decode


class Classes:
    """Looks among the caller's `types`, the template's classes, the registered and the built-in."""

    def __init__(self, types: Iterable[type], template: Any) -> None:
        types = list(types)
        for cls in types:
            if not is_class(cls) or _name_of(cls) is None:
                raise UsageError(f"types= takes enums and classes of containers, not {cls!r}")
        self._types = types
        self._template = template

    @functools.cached_property
    def _tiers(self) -> list[dict[str | None, list[type]]]:
        return [
            _by_name(tier) for tier in (self._types, classes_in(self._template), registry.registry)
        ]

    @functools.cached_property
    def _pytrees(self) -> set[type]:
        return {cls for each in FRAMEWORKS.values() for cls in each.pytree_classes()}

    @functools.cached_property
    def _declared_enums(self) -> dict[str | None, list[type]]:
        """Those that the fields of the caller's records are annotated with."""
        classes = (cls for tier in self._tiers for named in tier.values() for cls in named)
        owners = (cls for cls in classes if record_of(encoding.classify(cls)) is not None)
        return _by_name({found: None for cls in owners for found in enums.declared_by(cls)})

    def add_template(self, tree: Any) -> None:
        self._template = self._template, tree
        vars(self).pop("_tiers", None)

    def read_template(self) -> None:
        """Now rather than when first needed, by when it may have changed."""
        _ = self._tiers

    def _given(self, name: str, fits: Callable[[type], bool]) -> type | None:
        for tier in self._tiers:
            classes = [cls for cls in tier.get(name, ()) if fits(cls)]
            if len({(cls.__module__, cls.__qualname__) for cls in classes}) > 1:
                raise UsageError(
                    f"several classes are named {name!r}: pass the right one in types="
                )
            if classes:
                return classes[-1]  # The newest, if a notebook defined it again.
        return None

    def decoder(self, type_name: str, note: str = "") -> Callable[[Any], Any] | None:
        """From a stored value to the leaf. None to leave it as it is."""
        name, parameter = encoding.split_name(type_name)
        row = encoding.leaf_named(name) if name else None
        if name == "enum":
            cls = self._given(type_name, lambda cls: issubclass(cls, enum.Enum))
            if cls is None and len(declared := self._declared_enums.get(type_name, [])) == 1:
                cls = declared[0]
            if cls is not None:
                return member_decoder(cls)
            return functools.partial(enums.without_class, type_name, note)
        if row is not None and row.decode is not None and self._is_decodable(row):
            cls, decode = _find(row), row.decode
            if cls is not None:
                return checked(type_name, lambda stored: decode(cls, stored, parameter))
        return lambda stored: stand_ins.text(type_name, stored) if type(stored) is str else stored

    @staticmethod
    def _is_decodable(row: Any) -> bool:
        if row.place != "numpy:generic":
            return True
        # NumPy would take any dtype here, such as one of a gigabyte.
        dtype = row.name.removeprefix("numpy.")
        if dtype in _OTHER_NUMPY_SCALARS:
            return True
        is_number = _core.values.dtype_bits(dtype) or dtype in ("int2", "int4", "uint2", "uint4")
        return bool(is_number) and host_dtype(dtype).names is None

    def _built_in(self, name: str) -> tuple[Any, Rule | None]:
        if not name:
            return dict, rules.DICT
        cls: Any
        row = encoding.node_named(name)
        if row is None:
            cls = next((cls for cls in _STANDARD if cls.__name__ == name), None)
            return cls, None if cls is None else encoding.classify(cls)
        cls = _find(row)
        base, subclass = encoding.split_name(name)
        if cls is not None and base == "flax.nnx.Variable":
            from flax import nnx

            named = vars(nnx).get(subclass)
            cls = named if isinstance(named, type) and issubclass(named, cls) else None
        return cls, None if cls is None else row.rule

    def _changed_record(self, name: str, fields: tuple[str, ...]) -> type | None:
        """A record class of this name that such fields can be given to, though they are not its."""

        def fits(cls: type) -> bool:
            record = record_of(encoding.classify(cls))
            return record is not None and records.Builder(cls, record).misfit(fields) is None

        return self._given(name, fits)

    def _refuse_misfit(self, kind: str, name: str, fields: tuple[str, ...] | None) -> None:
        """The caller has a class of this name, and so does not expect a stand-in."""
        cls = self._given(name, lambda cls: not stand_ins.is_stand_in(cls))
        rule = None if cls is None else encoding.classify(cls)
        if cls is None or rule is None:
            return
        if rule.kind != kind:
            raise StructureError(f"{name} was saved as a {kind}, but its class is a {rule.kind}")
        if (record := record_of(rule)) is not None:
            raise StructureError(str(records.Builder(cls, record).misfit(fields or ())))
        field = min(set(rule.fields) ^ set(fields or ()))
        side = "its class" if field in rule.fields else "the file"
        raise StructureError(f"only {side} has the field {field!r:.100} of {name}")

    def _pytree_joiner(self, name: str, stand_in: Any) -> Callable[[Any, Any], Any]:
        """A registered class that the caller has not named is used only if it can be built."""
        given = self._given(name, lambda cls: encoding.pytree_owner(cls) is not None)
        found = [given] if given else [x for x in self._pytrees if pytrees.name_of(x) == name]
        found = [cls for cls in found if encoding.pytree_owner(cls) is not None]
        if len(found) != 1:
            return stand_in  # type: ignore[no-any-return]
        owner: Any = encoding.pytree_owner(found[0])
        build = fitted(name, functools.partial(pytrees.join, owner, found[0]))

        def make(static: Any, children: Any) -> Any:
            if given is None:
                with contextlib.suppress(StructureError):
                    if not lacks_functions(static):
                        return build(static, children)
                return stand_in(static, children)
            return build(static, children)

        return make

    def joiner(
        self, kind: str, name: str, ordered: bool, fields: tuple[str, ...] | None, plain: bool
    ) -> Callable[[Any, Any], Any]:
        """`(static data, children) -> container`, where a record's children are a dict."""
        base, inner = encoding.split_name(name)
        if base == "pytree" and not plain:
            return self._pytree_joiner(name, self.joiner(kind, name, ordered, fields, True))
        is_keyed = kind == "dict" and base == "keyed"
        name = inner if is_keyed else name
        cls: Any = None
        if name and not plain:
            cls = self._given(name, lambda cls: _has_form(encoding.classify(cls), kind, fields))
            if cls is None and fields is not None:
                cls = self._changed_record(name, fields)
        is_users = cls is not None
        rule: Any = encoding.classify(cls) if is_users else None
        if (record := record_of(rule)) is not None:
            return fitted(name, records.Builder(cls, record))
        if not is_users and not plain and (name or is_keyed):
            cls, rule = self._built_in(name)
        if not _has_form(rule, kind, fields):
            if name and not plain:
                self._refuse_misfit(kind, name, fields)
            cls = stand_ins.container_class(kind, name, ordered, fields)
            rule = cls.__nestbuf_rule__
        join, order = (encoding.keyed_rule(rule) if is_keyed else rule).join, rule.fields

        def make(static: Any, children: Any) -> Any:
            if kind == "record":
                children = tuple(children[field] for field in order)
            if issubclass(cls, defaultdict):
                static = (
                    (static[0], _with_factory(static[1])) if is_keyed else _with_factory(static)
                )
            return join(cls, static, children)  # type: ignore[misc]

        if not is_users or stand_ins.is_stand_in(cls):
            return checked(name, make)
        # What a registered function raises passes through.
        return make if cls in registry.registry and not is_keyed else fitted(name, make)
