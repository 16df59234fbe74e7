"""Which objects in static data are code. A file leaves those out, and a template supplies them."""

from __future__ import annotations

import functools
import inspect
from collections import deque
from types import ModuleType

from .._frameworks import framework_of
from .._trees import attributes

_MAX_PARTS = 10_000


def _is_function(thing: object) -> bool:
    """A plain, partial or decorated function, or a method."""
    is_wrapper = isinstance(thing, functools.partial) or hasattr(thing, "__wrapped__")
    return is_wrapper or inspect.isroutine(thing)


def _has_state(root: object) -> bool:
    """Whether it holds an array or something with a `state_dict`, outside of its functions."""
    seen, pending = {id(root): root}, [root]
    while pending and len(seen) < _MAX_PARTS:
        thing = pending.pop()
        if inspect.isclass(thing) or isinstance(thing, ModuleType):
            continue
        if framework_of(thing) is not None or hasattr(type(thing), "state_dict"):
            return True
        if isinstance(thing, functools.partial):
            pending.append(thing.func)
        if _is_function(thing):
            continue
        parts = [*attributes.read_slots(thing, attributes.slots_of(type(thing))).values()]
        parts += getattr(thing, "__dict__", {}).values()
        if isinstance(thing, dict | list | tuple | set | frozenset | deque):
            parts += thing.values() if isinstance(thing, dict) else thing
        pending += (seen.setdefault(id(part), part) for part in parts if id(part) not in seen)
    return bool(pending)


def is_code(thing: object) -> bool:
    """A function, or an object without state that is called or is an optimizer as Optax has them.

    An `nn.Module` can be called too, but to leave it out would lose its weights.
    """
    is_optimizer = all(callable(getattr(thing, name, None)) for name in ("init", "update"))
    return (callable(thing) or is_optimizer) and not _has_state(thing)
