"""Subclasses of `dict` as nodes. Their items are the children, and their attributes static data."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

from .._annotations import signature_of
from .._core import Rule
from .._errors import StructureError
from . import attributes

_State = dict[str | None, Any]
_UNSET = object()


def dict_subclass_rule(cls: type, is_data: Callable[[Any], bool] | None = None) -> Rule:
    """With `is_data`, it is the rule for hashing and saving: see `_constructed`."""
    return _constructed(_copied(cls), is_data) if is_constructed(cls) else _copied(cls)


def is_constructed(cls: type) -> bool:
    """Whether the class has a `__reduce__` of its own, and can be called with its items."""
    custom = [part for part in cls.__mro__ if part.__module__ not in ("builtins", "collections")]
    if not any({"__reduce__", "__reduce_ex__"} & vars(part).keys() for part in custom):
        return False
    arguments: tuple[Any, ...] = (None, {}) if issubclass(cls, defaultdict) else ({},)
    try:
        signature_of(cls).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # It has the constructor of a built-in class.
        pass
    return True


def _check_names(state: _State) -> _State:
    """The static data may come from a file."""
    for name in state:
        if not isinstance(name, str | None):
            raise StructureError(f"the name {name!r:.100} does not fit an attribute")
    return state


def _copied(cls: type) -> Rule:
    """Rebuilds the dict from its items and attributes, with no constructor."""
    ordered = issubclass(cls, OrderedDict)
    base: Any = OrderedDict if ordered else dict
    has_attributes = cls.__dictoffset__ != 0
    slots = attributes.slots_of(cls)

    # The static data is the attributes. One that mirrors an item is only listed, under None, so
    # that it follows that item; True stands there for a dict that is its own `__dict__`.
    def split(mapping: Any) -> tuple[dict[Any, Any], _State | None]:
        items = dict(base.items(mapping))
        state: _State = attributes.read_slots(mapping, slots)
        held = vars(mapping) if has_attributes else None
        if held is mapping:
            state[None] = True
        elif held:
            for name, value in list(held.items()):
                if name in items and items[name] is value:
                    state.setdefault(None, []).append(name)
                else:
                    state[name] = value
        return items, state or None

    def join(cls: Any, state: _State | None, items: dict[Any, Any]) -> Any:
        result = base.__new__(cls)
        for key, value in items.items():
            base.__setitem__(result, key, value)
        for name, value in _check_names(state or {}).items():
            if name is not None:
                attributes.write(result, {name: value})
            elif value is True:
                object.__setattr__(result, "__dict__", result)
            else:
                vars(result).update({key: items[key] for key in value})
        return result

    return Rule("dict", cls.__name__, ordered=ordered, split=split, join=join)


def _pickled(mapping: Any) -> list[Any]:
    """The objects that its `__reduce__` hands to pickle, as arguments or as state."""
    reduced = mapping.__reduce_ex__(4)
    found = [] if isinstance(reduced, str) else [*reduced[1], *reduced[2:3]]
    for _ in range(2):  # The state may be a pair of dicts, of which the second has the slots.
        for part in [part for part in found if type(part) in (dict, tuple)]:
            entries = part.items() if type(part) is dict else enumerate(part)
            found += (v for key, v in entries if dict.get(mapping, key, _UNSET) is not v)
    return found


def _constructed(copied: Rule, is_data: Callable[[Any], bool] | None) -> Rule:
    """For a class with a `__reduce__`, which says that copying its attributes does not copy it.

    The class is called with its items. An attribute then gets its old value back if `__reduce__`
    keeps it, or if it `is_data`. The constructor makes the others, such as an index of the keys.
    The static data is a dict of the attributes that are kept, or just the factory if none is.
    """
    split_all: Any = copied.split
    base: Any = OrderedDict if copied.ordered else dict

    def split(mapping: Any) -> tuple[Any, Any]:
        cls = type(mapping)
        factory = mapping.default_factory if isinstance(mapping, defaultdict) else None
        others = {
            name: value
            for name, value in (split_all(mapping)[1] or {}).items()
            if name not in (None, "default_factory") and getattr(cls, name, _UNSET) is not value
        }
        pickled = {id(part): part for part in _pickled(mapping)} if others else {}
        kept = {
            name: others.pop(name)
            for name, value in list(others.items())
            if (value is not None and id(value) in pickled) or (is_data and is_data(value))
        }
        if kept and factory is not None:
            kept["default_factory"] = factory
        return mapping, attributes.carry(kept or factory, {} if is_data else others)

    def join(cls: Any, static: Any, items: dict[Any, Any]) -> Any:
        static, others = attributes.uncarry(static)
        kept = _check_names(static) if type(static) is dict else {}
        factory = kept.get("default_factory") if kept else static
        result = cls(factory, dict(items)) if issubclass(cls, defaultdict) else cls(dict(items))
        # The items are just these, whatever the constructor made of them.
        for key in dict.keys(result) - items.keys():
            base.__delitem__(result, key)
        for key, value in items.items():
            if dict.get(result, key, _UNSET) is not value:
                base.__setitem__(result, key, value)
        made = split_all(result)[1] or {}
        unset: dict[Any, Any] = {name: others[name] for name in others if name not in made}
        unset.update(kept)
        attributes.write(result, unset)
        return result

    return Rule("dict", copied.name, ordered=copied.ordered, split=split, join=join)
