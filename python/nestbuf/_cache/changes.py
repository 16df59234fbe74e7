"""Whether what a call did to a variable could make the same call give another result."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Container
from typing import Any, TypeAlias

from .._values import encoding
from .contents import contents_of
from .flow import ANY, Role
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


def is_feedback(name: str, before: Places, after: Places, facts: Container[Any]) -> bool:
    """False for a counter, which no result is made from, and for a memo, which is only filled."""
    changed = {path for path in (*before, *after) if before.get(path) != after.get(path)}
    for path in changed or {(name,)}:
        if path[:-1] in changed:
            continue
        # Of an attribute that the code changes by name, only uses by that name count, unless
        # its object is handed on.
        in_objects = [n for n in range(1, len(path)) if not issubclass(after[path[:n]][0], dict)]
        roles = Role.ASSIGNED, Role.ADVANCED
        own = [n for n in in_objects if any((role, path[n]) in facts for role in roles)]
        is_open = (Role.ORDERED, ANY) in facts or any((Role.PASSED, x) in facts for x in path[:-1])
        *above, last = path[0 if is_open else max(own, default=0) :]
        if (Role.USED, last) not in facts and not any((Role.WHOLE, x) in facts for x in above):
            continue
        if path not in after or before.get(path, _EMPTY) != _EMPTY:
            return True
        is_item = len(path) > 1 and len(path) - 1 not in in_objects
        if (is_item and (Role.SURVEYED, above[-1]) in facts) or any(
            (Role.ADVANCED, step) in facts for step in (*above, last)
        ):
            return True
    return False
