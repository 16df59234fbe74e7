"""How the containers that Python and its common libraries define are taken apart and rebuilt."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from types import MemberDescriptorType
from typing import Any

from .. import _core
from .._core import Rule
from .._errors import UnsupportedError

LIST = Rule("list")
TUPLE = Rule("tuple")
DICT = Rule("dict")
NONE = Rule("record", "None", join=lambda cls, static, children: None)
_DEQUE = Rule(
    "list",
    "deque",
    split=lambda items: (items, items.maxlen),
    join=lambda cls, maxlen, children: deque(children, maxlen),
)


def _join_ordered(cls: Any, attributes: dict[str, Any] | None, items: dict[Any, Any]) -> Any:
    result = OrderedDict(items)
    if attributes:
        vars(result).update(attributes)
    return result


_ORDERED = Rule(
    "dict",
    "OrderedDict",
    ordered=True,
    split=lambda mapping: (mapping, vars(mapping).copy() or None),
    join=_join_ordered,
)
_EXACT = {list: LIST, tuple: TUPLE, dict: DICT, deque: _DEQUE, OrderedDict: _ORDERED}


def standard_rule(cls: type) -> Rule | None:
    """The rule of a class that is a node without being registered."""
    if cls in _EXACT:
        return _EXACT[cls]
    if isinstance(own := vars(cls).get("__nestbuf_rule__"), Rule):  # See _values/stand_ins.py.
        return own
    if issubclass(cls, dict):
        return _dict_subclass_rule(cls)
    if issubclass(cls, tuple):
        return _named_tuple_rule(cls)
    if hasattr(cls, "__attrs_attrs__"):
        return _attrs_rule(cls)
    return None


def _comparable(item: object) -> object:
    if type(item).__hash__ is None or hasattr(item, "__dlpack__"):
        if isinstance(item, set):
            return item.copy()
        raise UnsupportedError(
            f"static data cannot hold a {type(item).__name__}: it must be hashable and no array. "
            "Make it a child, or convert it to a tuple"
        )
    return item


def own_static(static: Any) -> Any:
    """Static data that `==` can compare, and that shares no container with the caller."""
    return _core.map_static(_comparable, static)


def _named_tuple_rule(cls: Any) -> Rule | None:
    fields = getattr(cls, "_fields", None)
    if isinstance(fields, tuple) and all(isinstance(field, str) for field in fields):
        # As `_make` does: a subclass's own `__new__` may take other arguments.
        return Rule(
            "record",
            cls.__name__,
            fields=map(str, fields),
            join=lambda cls, static, children: tuple.__new__(cls, children),
        )
    # A struct sequence, such as `torch.max` returns, unless it has fields that iterating hides.
    if getattr(cls, "n_fields", -1) == getattr(cls, "n_sequence_fields", None):
        return Rule("tuple", cls.__name__, join=lambda cls, static, children: cls(children))
    return None


def _split_constructed(mapping: Any) -> tuple[Any, Any]:
    return mapping, mapping.default_factory if isinstance(mapping, defaultdict) else None


def _join_constructed(cls: Any, factory: Any, items: dict[Any, Any]) -> Any:
    return cls(factory, items) if issubclass(cls, defaultdict) else cls(items)


def _dict_subclass_rule(cls: type) -> Rule:
    ordered = issubclass(cls, OrderedDict)
    base: Any = OrderedDict if ordered else dict
    custom = [part for part in cls.__mro__ if part.__module__ not in ("builtins", "collections")]
    if any({"__reduce__", "__reduce_ex__"} & vars(part).keys() for part in custom):
        # The class says that copying its attributes does not copy it.
        return Rule(
            "dict", cls.__name__, ordered=ordered, split=_split_constructed, join=_join_constructed
        )
    has_attributes = cls.__dictoffset__ != 0
    slots = [
        name
        for part in cls.__mro__
        for name, member in vars(part).items()
        if isinstance(member, MemberDescriptorType)
    ]

    # The static data is the attributes. One that mirrors an item is only listed, under None, so
    # that it follows that item; True stands there for a dict that is its own `__dict__`.
    def split(mapping: Any) -> tuple[dict[Any, Any], dict[str | None, Any] | None]:
        items = dict(base.items(mapping))
        state: dict[str | None, Any] = {}
        for name in slots:
            with contextlib.suppress(AttributeError):
                state[name] = object.__getattribute__(mapping, name)
        attributes = vars(mapping) if has_attributes else None
        if attributes is mapping:
            state[None] = True
        elif attributes:
            for name, value in list(attributes.items()):
                if name in items and items[name] is value:
                    state.setdefault(None, []).append(name)
                else:
                    state[name] = value
        return items, state or None

    def join(cls: Any, state: dict[str | None, Any] | None, items: dict[Any, Any]) -> Any:
        result = base.__new__(cls)
        for key, value in items.items():
            base.__setitem__(result, key, value)
        for name, value in (state or {}).items():
            if name is not None:
                object.__setattr__(result, name, value)
            elif value is True:
                object.__setattr__(result, "__dict__", result)
            else:
                vars(result).update({key: items[key] for key in value})
        return result

    return Rule("dict", cls.__name__, ordered=ordered, split=split, join=join)


def _is_static(metadata: Mapping[Any, Any]) -> bool:
    """By JAX's mark, or by that of Flax and optree."""
    return bool(metadata.get("static", False) or not metadata.get("pytree_node", True))


def _record_rule(
    name: str,
    fields: Mapping[str, Mapping[Any, Any]],
    create: Callable[[Any, dict[str, Any]], Any],
) -> Rule:
    static = [field for field, metadata in fields.items() if _is_static(metadata)]
    children = [field for field in fields if field not in static]

    def split(record: Any) -> tuple[Any, dict[str, Any]]:
        return record, own_static({field: getattr(record, field) for field in static})

    def join(cls: Any, constants: dict[str, Any] | None, values: tuple[Any, ...]) -> Any:
        state = dict(zip(children, values, strict=True))
        if constants:
            state.update(own_static(constants))
        record = create(cls, state)
        # The fields hold just these values, whatever the constructor made of them.
        for field, value in state.items():
            object.__setattr__(record, field, value)
        return record

    return Rule(
        "record",
        name,
        fields=children,
        split=split if static else None,
        join=join,
        match_static=True,
    )


def _attrs_rule(cls: Any) -> Rule:
    fields = cls.__attrs_attrs__
    arguments = {
        field.name: getattr(field, "alias", None) or field.name.lstrip("_")
        for field in fields
        if field.init
    }
    return _record_rule(
        cls.__name__,
        {field.name: field.metadata for field in fields},
        lambda cls, state: cls(**{alias: state[name] for name, alias in arguments.items()}),
    )


def dataclass_rule(cls: type, name: str) -> Rule:
    """The constructor runs only if there is a `__post_init__`, which may set other attributes."""
    fields = dataclasses.fields(cls)
    arguments = [field.name for field in fields if field.init]

    def create(cls: Any, state: dict[str, Any]) -> Any:
        if hasattr(cls, "__post_init__"):
            return cls(**{name: state[name] for name in arguments})
        return cls.__new__(cls)

    return _record_rule(name, {field.name: field.metadata for field in fields}, create)
