"""Whether what a call did to a variable could make the same call give another result."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Set
from typing import Any, TypeAlias

from .._values import encoding
from .contents import contents_of
from .flow import UNSURE, Role
from .objects import COLLECTIONS, SCALARS, is_definition, state_of

Places: TypeAlias = "dict[tuple[Any, ...], tuple[Any, Any]]"
"""By its path, the class and the value or digest of all that a variable holds."""

_EMPTY = type(None), None


def _holds_objects(thing: Any) -> bool:
    return type(thing) in COLLECTIONS and not SCALARS.issuperset(map(type, thing))


def places_in(name: str, value: Any) -> Places:
    places: Places = {}
    pending: list[tuple[tuple[Any, ...], Any]] = [((name,), value)]
    seen: dict[int, Any] = {}
    for path, thing in pending:
        cls = type(thing)
        is_record = dataclasses.is_dataclass(cls) or cls is types.SimpleNamespace
        if cls in SCALARS or is_definition(thing):
            places[path] = cls, thing
        elif id(thing) in seen:
            places[path] = cls, None
        elif isinstance(thing, dict):
            seen[id(thing)], places[path] = thing, (cls, None)
            parts = {**thing, **getattr(thing, "__dict__", {})}
            pending += [((*path, step), part) for step, part in parts.items()]
        elif is_record or encoding.is_opaque(cls) or _holds_objects(thing):
            seen[id(thing)] = thing
            places[path] = cls, len(thing) if cls in COLLECTIONS else None
            pending += [((*path, step), part) for step, part in state_of(thing).items()]
        else:
            contents = contents_of(thing)
            places[path] = cls, (contents.digest, contents.definitions)
    return places


def _watched_names(path: tuple[Any, ...], after: Places, facts: Set[Any]) -> tuple[Any, ...]:
    """The steps of the path under which code could read what is at its end.

    An attribute that the code changes by name is read by that name, unless its object is handed on.
    """
    if any((Role.PASSED, step) in facts for step in path[:-1]):
        return path
    for at in reversed(range(1, len(path))):
        is_changed = (Role.ASSIGNED, path[at]) in facts or (Role.ADVANCED, path[at]) in facts
        if is_changed and not issubclass(after[path[:at]][0], dict):
            return path[at:]
    return path


def is_feedback(name: str, before: Places, after: Places, facts: Set[Any]) -> bool:
    """False for a counter, which no result is made from, and for a memo, which is only filled."""
    changed = {path for path in (*before, *after) if before.get(path) != after.get(path)}
    is_unsure = facts >= UNSURE
    for path in changed or {(name,)}:
        if path[:-1] in changed:
            continue
        *above, last = path if is_unsure else _watched_names(path, after, facts)
        is_used = (Role.USED, last) in facts or any((Role.WHOLE, step) in facts for step in above)
        if not (is_used or is_unsure):
            continue
        was_empty = path in after and before.get(path, _EMPTY) == _EMPTY
        if not was_empty or any((Role.ADVANCED, step) in facts for step in (*above, last)):
            return True
        if len(path) > 1 and issubclass(after[path[:-1]][0], dict):
            # It is no memo if the code counts or lists its items, or only asks what it has seen.
            table = path[-2]
            if is_unsure or (Role.SURVEYED, table) in facts or (Role.FETCHED, table) not in facts:
                return True
    return False
