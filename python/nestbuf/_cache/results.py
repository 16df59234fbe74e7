"""Which results may be kept, and how each caller gets one of its own."""

from __future__ import annotations

import contextlib
import copy
import enum
import gc
import io
import logging
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterator
from typing import Any

from .._frameworks import framework_of, is_traced
from .bytecode import summarize
from .layouts import has_duplicates
from .objects import COLLECTIONS, INERT, SCALARS, is_definition, is_native_wrapper, reduce
from .origins import is_installed

_USED_UP = (Iterator, AsyncIterator, Awaitable, io.IOBase)


def _is_immutable(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_immutable, value))
    return type(value) in SCALARS or isinstance(value, enum.Enum) or is_definition(value)


def _closure(function: types.FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):
            values.append(cell.cell_contents)
    return values


def _has_state(function: types.FunctionType) -> bool:
    """Whether it is a closure of the user's over something that can change."""
    code = function.__code__
    if not function.__closure__ or "<locals>" not in function.__qualname__:
        return False
    if function.__globals__.get("__name__") != function.__module__ or is_installed(function):
        return False
    assigns = not summarize(code).assigned.isdisjoint(code.co_freevars)
    return assigns or not all(map(_is_immutable, _closure(function)))


def _has_copy(thing: Any) -> bool:
    if isinstance(thing, INERT) or is_native_wrapper(thing):
        return False
    try:
        if hasattr(type(thing), "__deepcopy__") or (callable(thing) and is_installed(type(thing))):
            copy.deepcopy(thing)  # A package's callable that holds a kernel is a kernel itself.
            return True
        reduce(thing)
    except Exception:
        return False
    return not hasattr(type(thing), "__del__")  # Two copies would release one resource twice.


class Result:
    """A survey of all that a result holds."""

    def __init__(self, value: Any, arguments: Container[int], by_identity: bool) -> None:
        """`arguments` has the addresses of the arrays that the function was given."""
        self.value = value
        self.is_reusable = True
        self.is_in_graph = False
        """Whether gradients would flow to this call's arguments, and not to a hit's."""
        self.has_extras = False
        """Whether an array has more to it than a file would hold."""
        self.locks: set[int] = set()
        """The addresses of what it holds that a key cannot tell from others of their class."""
        self.definitions: list[Any] = []
        self._shared: dict[int, Any] = {}
        self._closures: list[types.FunctionType] = []
        # The own `__deepcopy__` of a data frame shares the lists in its cells.
        self._tables: list[Any] = []
        self._has_cells = False
        self._objects: list[Any] = []
        seen: dict[int, Any] = {}
        pending = [(value, True)]
        while pending:
            thing, is_bare = pending.pop()
            if type(thing) not in SCALARS and id(thing) not in seen:
                seen[id(thing)] = thing
                is_argument = is_bare and id(thing) in arguments
                is_bare = is_bare and isinstance(thing, COLLECTIONS)
                parts = self._look_at(thing, is_argument, by_identity)
                pending += [(part, is_bare) for part in parts if type(part) not in SCALARS]

    def _look_at(self, thing: Any, is_argument: bool, by_identity: bool) -> list[Any]:
        """Notes what matters about it, and returns its parts."""
        if type(thing) in COLLECTIONS:
            return [*thing, *thing.values()] if type(thing) is dict else list(thing)
        if isinstance(thing, _USED_UP) or is_traced(thing):
            self.is_reusable = False
        elif (framework := framework_of(thing)) is not None:
            is_linked = is_argument and getattr(thing, "requires_grad", False)
            if is_linked or framework.has_history(thing):
                self.is_in_graph |= not by_identity
                self._shared[id(thing)] = thing
            self.has_extras |= framework.has_extras and framework.extras(thing) is not None
            if getattr(thing.dtype, "kind", None) == "O":
                self._has_cells |= not all(map(_is_immutable, thing.flat))
                return list(thing.flat)
        elif is_definition(thing) or isinstance(thing, enum.Enum):
            self.definitions.append(type(thing) if isinstance(thing, enum.Enum) else thing)
            self._shared[id(thing)] = thing
            if isinstance(thing, types.FunctionType) and _has_state(thing):
                self._closures.append(thing)
                return _closure(thing)
        elif _has_copy(thing):
            if hasattr(type(thing), "__deepcopy__") and is_installed(type(thing)):
                self._tables.append(thing)
            self._objects.append(thing)
            return [type(thing), *gc.get_referents(thing)]
        else:
            self._shared[id(thing)] = thing
            if isinstance(thing, INERT) and not isinstance(thing, logging.Logger):
                self.locks.add(id(thing))
        return []

    def has_duplicate_entries(self) -> bool:
        return any(map(has_duplicates, self._objects))

    def copier(self) -> Callable[[], Any] | None:
        """Copies the value as it is now, and returns a maker of further copies. None if all may
        have the value itself. Raises whatever the value's own ways of copying raise.
        """
        if not self._closures and (_is_immutable(self.value) or id(self.value) in self._shared):
            return None
        shared, tables = self._shared, self._tables if self._has_cells else []
        kept = _copy(shared, self.value, self._closures, tables)
        return lambda: _copy(shared, *kept)[0]


class _ByParts:
    """`copy.deepcopy` of this gives a copy of the object, made without its `__deepcopy__`."""

    def __init__(self, thing: Any) -> None:
        self._thing = thing

    def __reduce_ex__(self, protocol: object) -> Any:
        return reduce(self._thing)


def _copy(
    shared: dict[int, Any], value: Any, closures: list[types.FunctionType], tables: list[Any]
) -> tuple[Any, list[types.FunctionType], list[Any]]:
    """`copy.deepcopy`, but of these closures and tables too, whose copies it also returns."""
    memo = shared.copy()
    cells: dict[int, tuple[types.CellType, types.CellType]] = {}
    for old in closures:
        for cell in old.__closure__ or ():
            cells.setdefault(id(cell), (cell, types.CellType()))
        memo[id(old)] = clone(old, tuple(cells[id(cell)][1] for cell in old.__closure__ or ()))
    for table in reversed(tables):
        memo[id(table)] = copy.deepcopy(_ByParts(table), memo)
    for cell, new in cells.values():
        with contextlib.suppress(ValueError):
            new.cell_contents = copy.deepcopy(cell.cell_contents, memo)
    copied = copy.deepcopy(value, memo)
    return copied, [memo[id(old)] for old in closures], [memo[id(old)] for old in tables]


def clone(function: types.FunctionType, closure: Any) -> types.FunctionType:
    new = types.FunctionType(function.__code__, function.__globals__, None, None, closure)
    for name in ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "annotations"):
        setattr(new, f"__{name}__", getattr(function, f"__{name}__"))
    vars(new).update(vars(function))
    return new
