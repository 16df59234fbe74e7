"""Which results may be kept, and how each caller gets one of its own."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
import io
import logging
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterator
from typing import Any, NamedTuple

from .._frameworks import framework_of, is_traced
from .._values import encoding
from .bytecode import summarize
from .copies import deepcopy
from .flow import Role
from .objects import (
    COLLECTIONS,
    INERT,
    SCALARS,
    is_definition,
    is_native_wrapper,
    reduce,
    subclass_parts,
)
from .origins import is_installed
from .sets import Recipe, recipe_for
from .unstored import added_attributes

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
    assigns = any((Role.ASSIGNED, name) in summarize(code).facts for name in code.co_freevars)
    return assigns or not all(map(_is_immutable, _closure(function)))


def _has_copy(thing: Any) -> bool:
    if isinstance(thing, INERT) or is_native_wrapper(thing):
        return False
    try:
        if hasattr(type(thing), "__deepcopy__") or (callable(thing) and is_installed(type(thing))):
            deepcopy(thing)  # A package's callable that holds a kernel is a kernel itself.
            return True
        reduce(thing)
    except Exception:
        return False
    return not hasattr(type(thing), "__del__")  # Two copies would release one resource twice.


class _Awkward(NamedTuple):
    """The parts of a value that `copy.deepcopy` alone would get wrong."""

    closures: list[Any]
    """It would share them."""
    arrays: list[Any]
    """Those of subclasses, which would lose their attributes or be refused."""
    tables: list[Any]
    """The `__deepcopy__` of a frame shares the lists in its cells, and drops added attributes."""
    sets: list[Any]
    """It would change their order."""


class Result:
    """A survey of all that a result holds."""

    def __init__(self, value: Any, arguments: Container[int], by_identity: bool) -> None:
        """`arguments` has the addresses of the arrays that the function was given."""
        self.value = value
        self.is_reusable = True
        self.is_in_graph = False
        """Whether gradients would flow to this call's arguments, and not to a hit's."""
        self.locks: set[int] = set()
        """The addresses of what it holds that a key cannot tell from others of their class."""
        self.definitions: list[Any] = []
        self._shared: dict[int, Any] = {}
        self._awkward = _Awkward([], [], [], [])
        self._has_cells = False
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
            if type(thing) is frozenset and _is_immutable(thing):
                self._shared[id(thing)] = thing
            elif type(thing) in (set, frozenset):
                self._awkward.sets.append(thing)
            return [*thing, *thing.values()] if type(thing) is dict else list(thing)
        if isinstance(thing, _USED_UP) or is_traced(thing):
            self.is_reusable = False
        elif (framework := framework_of(thing)) is not None:
            is_linked = is_argument and getattr(thing, "requires_grad", False)
            if is_linked or framework.has_history(thing):
                self.is_in_graph |= not by_identity
                self._shared[id(thing)] = thing
            elif encoding.is_opaque(type(thing)) and (parts := subclass_parts(thing)):
                self._awkward.arrays.append(thing)
                return list(parts)
            if getattr(thing.dtype, "kind", None) == "O":
                self._has_cells |= not all(map(_is_immutable, thing.flat))
                return list(thing.flat)
        elif is_definition(thing) or isinstance(thing, enum.Enum):
            self.definitions.append(type(thing) if isinstance(thing, enum.Enum) else thing)
            self._shared[id(thing)] = thing
            if isinstance(thing, types.FunctionType) and _has_state(thing):
                self._awkward.closures.append(thing)
                return _closure(thing)
        elif _has_copy(thing):
            if hasattr(type(thing), "__deepcopy__") and is_installed(type(thing)):
                self._awkward.tables.append(thing)
            return [type(thing), *gc.get_referents(thing)]
        else:
            self._shared[id(thing)] = thing
            if isinstance(thing, INERT) and not isinstance(thing, logging.Logger):
                self.locks.add(id(thing))
        return []

    def copier(self) -> Callable[[], Any] | None:
        """Copies the value as it is now, and returns a maker of further copies. None if all may
        have the value itself. Raises whatever the value's own ways of copying raise.
        """
        is_shared = _is_immutable(self.value) or id(self.value) in self._shared
        if is_shared and not self._awkward.closures:
            return None
        shared, has_cells = self._shared, self._has_cells
        recipes = list(map(recipe_for, self._awkward.sets))
        kept = _copy(shared, has_cells, self.value, self._awkward, recipes)
        return lambda: _copy(shared, has_cells, *kept)[0]


class _ByParts:
    """`copy.deepcopy` of this gives a copy of the object, made without its `__deepcopy__`."""

    def __init__(self, thing: Any) -> None:
        self._thing = thing

    def __reduce_ex__(self, protocol: object) -> Any:
        return reduce(self._thing)


def _copy(
    shared: dict[int, Any], has_cells: bool, value: Any, awkward: _Awkward, recipes: list[Recipe]
) -> Any:
    """A deep copy, with the awkward parts of that copy and the recipes of its sets."""
    memo = shared.copy()
    cells: dict[int, tuple[types.CellType, types.CellType]] = {}
    for old in awkward.closures:
        for cell in old.__closure__ or ():
            cells.setdefault(id(cell), (cell, types.CellType()))
        memo[id(old)] = clone(old, tuple(cells[id(cell)][1] for cell in old.__closure__ or ()))
    new_recipes: list[Recipe] = []
    for old, recipe in zip(reversed(awkward.sets), reversed(recipes), strict=True):
        new_recipes.append(recipe._replace(members=deepcopy(recipe.members, memo)))
        memo.setdefault(id(old), new_recipes[-1].make(type(old)))
    for old in reversed(awkward.arrays):
        framework, parts = framework_of(old), deepcopy(subclass_parts(old), memo)
        if framework and parts:
            memo.setdefault(id(old), framework.dress(parts[0], type(old), parts[1]))
    for table in reversed(awkward.tables if has_cells else []):
        memo[id(table)] = deepcopy(_ByParts(table), memo)
    for cell, new in cells.values():
        with contextlib.suppress(ValueError):
            new.cell_contents = deepcopy(cell.cell_contents, memo)
    copied = deepcopy(value, memo)
    for table in awkward.tables:
        if id(table) in memo and (added := added_attributes(table)):
            vars(memo[id(table)]).update(deepcopy(added, memo))
    new_parts = _Awkward(*([memo[id(x)] for x in each if id(x) in memo] for each in awkward))
    return copied, new_parts, new_recipes[::-1]


def clone(function: types.FunctionType, closure: Any) -> types.FunctionType:
    new = types.FunctionType(function.__code__, function.__globals__, None, None, closure)
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__"):
        setattr(new, name, getattr(function, name))
    vars(new).update(vars(function))
    return new
