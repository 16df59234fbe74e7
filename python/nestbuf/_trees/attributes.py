"""What an object holds in its `__dict__` and its slots, read and written past its class's hooks."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Mapping
from types import MemberDescriptorType
from typing import Any

from .._errors import StructureError

ATTRS_HASH = "_attrs_cached_hash"
"""Where attrs remembers an object's hash. It must be None until the hash is first asked for."""


def slots_of(cls: type) -> tuple[str, ...]:
    """Those of the class and its bases. A `defaultdict` has its factory in one."""
    return tuple(
        name
        for part in cls.__mro__
        if "__slots__" in vars(part) or issubclass(part, dict)
        for name, member in vars(part).items()
        if isinstance(member, MemberDescriptorType)
    )


def caches_of(cls: type) -> set[str]:
    """The attributes that only remember what is computed from the others."""
    names: set[str] = set()
    for part in cls.__mro__:
        members = vars(part)
        # In a class with slots, attrs turns cached properties into slots that `__getattr__` fills.
        has_lazy_slots = "__attrs_attrs__" in members and "__getattr__" in members
        names.update(
            name
            for name, member in members.items()
            if isinstance(member, functools.cached_property)
            or (isinstance(member, MemberDescriptorType) and (has_lazy_slots or name == ATTRS_HASH))
        )
    fields = {field.name for field in getattr(cls, "__attrs_attrs__", ())}
    return names - fields - getattr(cls, "__dataclass_fields__", {}).keys()


def forget(owner: object, caches: Iterable[str]) -> None:
    """Has these of its `caches_of` computed anew when they are next asked for."""
    for name in caches:
        if name == ATTRS_HASH:
            object.__setattr__(owner, name, None)
            continue
        with contextlib.suppress(AttributeError):
            object.__delattr__(owner, name)


def read_slots(owner: object, slots: Iterable[str]) -> dict[Any, Any]:
    """Those that are set."""
    found = {}
    for name in slots:
        with contextlib.suppress(AttributeError):
            found[name] = object.__getattribute__(owner, name)
    return found


def write(owner: object, attributes: Mapping[str, Any]) -> None:
    """Runs no property's setter, so a name that comes from a file can only store a value."""
    cls = type(owner)
    for name, value in attributes.items():
        if isinstance(getattr(cls, name, None), MemberDescriptorType):
            object.__setattr__(owner, name, value)
        elif cls.__dictoffset__:
            vars(owner)[name] = value
        else:
            raise StructureError(f"{cls.__name__} has no field {name!r:.100}")


class Carried:
    """A node's static data, with attributes that the tree functions pass on to the rebuilt node.

    They may be anything, even arrays, so they are left out when nodes are compared.
    """

    __slots__ = ("attributes", "static")

    def __init__(self, static: Any, attributes: dict[str, Any]) -> None:
        self.static, self.attributes = static, attributes

    def __eq__(self, other: object) -> bool:
        return bool(self.static == (other.static if isinstance(other, Carried) else other))

    def __repr__(self) -> str:
        return repr(self.static)

    def __reduce__(self) -> tuple[Any, ...]:
        return carry, (self.static, self.attributes)


def carry(static: Any, attributes: dict[str, Any]) -> Any:
    return Carried(static, attributes) if attributes else static


def uncarry(static: Any) -> tuple[Any, dict[str, Any]]:
    return (static.static, static.attributes) if type(static) is Carried else (static, {})
