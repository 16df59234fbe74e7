"""Whether what a call did to a variable could make the same call give another result."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Set
from typing import Any, TypeAlias

from .._values import encoding
from .contents import Omitted, contents_of
from .flow import UNSURE, Role
from .objects import COLLECTIONS, SCALARS, is_definition, state_of

Places: TypeAlias = "dict[tuple[Any, ...], tuple[Any, Any]]"
"""By its path, the class and the value or digest of all that a variable holds."""


def _holds_objects(thing: Any) -> bool:
    return type(thing) in COLLECTIONS and not SCALARS.issuperset(map(type, thing))


def _is_omitted(path: tuple[Any, ...], omitted: Omitted | None) -> bool:
    for step in path:
        omitted = omitted and omitted.get(str(step), {})
    return omitted is None


def places_in(name: str, value: Any, omitted: Omitted) -> Places:
    places: Places = {}
    pending: list[tuple[tuple[Any, ...], Any]] = [((name,), value)]
    seen: dict[int, Any] = {}
    for path, thing in pending:
        if _is_omitted(path[1:], omitted):
            continue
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
        is_changed = (Role.ASSIGNED, path[at]) in facts or (Role.CHANGED, path[at]) in facts
        if is_changed and not issubclass(after[path[:at]][0], dict):
            return path[at:]
    return path


def _attributes_in(path: tuple[Any, ...], places: Places) -> str:
    """The start of the path as text, up to its first item."""
    for at in range(1, len(path)):
        if type(path[at]) is not str or issubclass(places[path[:at]][0], COLLECTIONS):
            return ".".join(path[:at])
    return ".".join(path)


def feedback_in(name: str, before: Places, after: Places, facts: Set[Any]) -> list[str]:
    """What has changed in the variable and is also used, as `ignore` would name it.

    A counter that no result is made from is none. A memo is: its form cannot show that it saves
    only time, nor that it would be filled with the same values again.
    """
    changed = {path for path in (*before, *after) if before.get(path) != after.get(path)}
    is_unsure, found = facts >= UNSURE, set()
    for path in changed or {(name,)}:
        if path[:-1] in changed:
            continue
        *above, last = path if is_unsure else _watched_names(path, after, facts)
        if is_unsure or (Role.USED, last) in facts or any((Role.WHOLE, x) in facts for x in above):
            found.add(_attributes_in(path, after))
    return sorted(found)
