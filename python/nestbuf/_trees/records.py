"""Dataclasses, attrs classes and namedtuples as nodes.

A record is rebuilt as pickle rebuilds it, with no constructor. Its values have been through
`__post_init__` or a converter once already, and a second time could change them.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections import deque
from collections.abc import Mapping
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any

from .._core import Rule
from .._errors import UnsupportedError
from . import attributes
from .attributes import ATTRS_HASH
from .static_data import own_static

# A record derived from one of these has a value that its fields do not tell.
_HOLD_MORE = (int, float, complex, str, bytes, bytearray, list, tuple, dict, set, frozenset, deque)
_UNSET = object()


def _is_static(metadata: Mapping[Any, Any]) -> bool:
    """By JAX's mark, or by that of Flax and optree."""
    return bool(metadata.get("static", False) or not metadata.get("pytree_node", True))


def _is_property(cls: type, name: str) -> bool:
    member = inspect.getattr_static(cls, name, None)
    return hasattr(type(member), "__set__") and not isinstance(member, MemberDescriptorType)


class Record:
    """Where the objects of one class keep their values. It does not keep the class alive."""

    def __init__(
        self, cls: type, name: str, fields: Mapping[str, Mapping[Any, Any]], is_tuple: bool = False
    ) -> None:
        """`fields` has the metadata of each."""
        self.name = name
        self.is_tuple = is_tuple
        self.holds_more = not is_tuple and issubclass(cls, _HOLD_MORE)
        self.static = tuple(field for field, metadata in fields.items() if _is_static(metadata))
        self.children = tuple(field for field in fields if field not in self.static)
        self.declared = frozenset({*fields, "__orig_class__", *attributes.caches_of(cls)})
        slots = attributes.slots_of(cls)
        self._slots = tuple(slot for slot in slots if slot not in self.declared)
        self._has_dict = cls.__dictoffset__ != 0
        self._has_hash_slot = ATTRS_HASH in slots
        self._properties = {field for field in fields if _is_property(cls, field)}
        makers = (vars(part).get("__new__") for part in cls.__mro__)
        self._new = next(new for new in makers if isinstance(new, BuiltinFunctionType))
        self.is_open = self._has_dict or bool(self._slots)
        """Whether its objects can have attributes that it does not declare."""

    def undeclared(self, record: Any) -> dict[str, Any]:
        found = attributes.read_slots(record, self._slots) if self._slots else {}
        if self._has_dict and not self.declared.issuperset(held := vars(record)):
            found.update(item for item in held.copy().items() if item[0] not in self.declared)
            if ATTRS_HASH in found:
                found[ATTRS_HASH] = None
        return found

    def static_data(self, record: Any) -> Any:
        if not self.static:
            return None
        return own_static({field: getattr(record, field) for field in self.static})

    def build(self, cls: Any, fields: Mapping[str, Any], undeclared: Mapping[str, Any]) -> Any:
        if self.is_tuple:
            record = tuple.__new__(cls, [fields[field] for field in self.children])
            attributes.write(record, undeclared)
            return record
        record = self._new(cls)
        if self._has_hash_slot:
            object.__setattr__(record, ATTRS_HASH, None)
        attributes.write(record, undeclared)
        for field, value in fields.items():
            # A property may have its value by now, and its setter would convert that again.
            if field not in self._properties or getattr(record, field, _UNSET) is not value:
                object.__setattr__(record, field, value)
        return record

    def build_saved(
        self, cls: Any, fields: Mapping[str, Any], undeclared: Mapping[str, Any]
    ) -> Any:
        """For values that were all read from one object, so that no setter may change one."""
        record = self.build(cls, fields, undeclared)
        if self._properties:
            attributes.write(record, undeclared)
        return record

    def _split(self, record: Any) -> tuple[Any, Any]:
        if self.holds_more:
            raise UnsupportedError(
                f"a {self.name} holds more than its fields: use nestbuf.register_node"
            )
        return record, attributes.carry(self.static_data(record), self.undeclared(record))

    def _join(self, cls: Any, static: Any, children: tuple[Any, ...]) -> Any:
        if self.is_tuple and static is None:
            return tuple.__new__(cls, children)
        constants, undeclared = attributes.uncarry(static)
        fields = dict(zip(self.children, children, strict=True))
        if constants:
            fields.update(own_static(constants))
        return self.build(cls, fields, undeclared)

    def rule(self) -> Rule:
        """For the tree functions, which pass undeclared attributes on as they are."""
        return Rule(
            "record",
            self.name,
            fields=self.children,
            split=self._split if self.is_open or self.static or self.holds_more else None,
            join=self._join,
            match_static=not self.is_tuple,
        )


def record_of(rule: Rule | None) -> Record | None:
    """What made the rule, if it is one of this module's."""
    record = getattr(rule and rule.join, "__self__", None)
    return record if isinstance(record, Record) else None


def named_tuple_rule(cls: Any) -> Rule:
    return Record(cls, cls.__name__, {str(field): {} for field in cls._fields}, True).rule()


def attrs_rule(cls: Any) -> Rule:
    fields = {field.name: field.metadata for field in cls.__attrs_attrs__}
    return Record(cls, cls.__name__, fields).rule()


def dataclass_rule(cls: type, name: str) -> Rule:
    fields = {field.name: field.metadata for field in dataclasses.fields(cls)}
    return Record(cls, name, fields).rule()
