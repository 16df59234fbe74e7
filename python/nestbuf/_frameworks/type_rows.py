"""The rows of the tables that say how a type is hashed and saved.

Each adapter has rows for its framework's types, and `_values` has those for all others.
"""

from __future__ import annotations

import enum
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core import Rule


class Stored(NamedTuple):
    """An encoding that has more than a value."""

    value: Any
    parameter: str = ""
    """Follows the type's name, in brackets."""
    attributes: str = ""
    name: str | None = None
    """Replaces the type's name."""
    note: str = ""
    """From `notes.write`. It is saved, but is no part of a digest."""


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
    is_array: bool = False
    """The type name says all about an array's class, so keys need not tell classes apart."""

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


def construct(cls: Any, value: Any, parameter: str) -> Any:
    """Decodes a leaf whose class takes its stored text or bytes."""
    # Given a number, `bytearray` would allocate as many bytes.
    if type(value) is not (bytes if cls is bytearray else str):
        raise TypeError(f"a {type(value).__name__} is stored")
    return cls(value)


def rebuild(cls: Any, static: None, children: Any) -> Any:
    """Joins a container whose class takes its children."""
    return cls(children)
