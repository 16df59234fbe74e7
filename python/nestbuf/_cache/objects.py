"""What there is to an object whose class has no rule. Nothing is pickled."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import copyreg
import functools
import io
import itertools
import logging
import os
import struct
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from .._annotations import is_class
from .._core import caching
from .._errors import UnsupportedError
from .._frameworks import framework_of
from .._frameworks.holders import Generator
from .._values import live
from .origins import find_named, is_installed, name_of

SCALARS = frozenset((type(None), bool, int, float, complex, str, bytes))
COLLECTIONS = (dict, list, tuple, set, frozenset, collections.deque)
HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8  # Among the `__flags__` of a class.

INERT = (
    logging.Logger,
    logging.Handler,
    type(threading.Lock()),
    type(threading.RLock()),
    threading.Condition,
    threading.Semaphore,
)
"""These serve only side effects, so they count by their class alone, and a logger by its name."""

DESCRIPTORS = (
    types.MemberDescriptorType,
    types.GetSetDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)

_SPECIAL: dict[Any, Callable[[Any], dict[str, Any]]] = {
    logging.Logger: lambda x: {"name": x.name},
    INERT: lambda _: {},
    DESCRIPTORS: lambda x: {"name": x.__name__},
    (types.MethodType, types.MethodWrapperType, types.BuiltinMethodType): lambda x: {
        "function": getattr(x, "__func__", x.__name__),
        "self": x.__self__,
    },
    (staticmethod, classmethod): lambda x: {"function": x.__func__},
    property: lambda x: {"get": x.fget, "set": x.fset, "delete": x.fdel},
    functools.cached_property: lambda x: {"function": x.func},
    weakref.ref: lambda x: {"target": x()},
    (types.MappingProxyType, weakref.WeakKeyDictionary, weakref.WeakValueDictionary): lambda x: {
        "items": dict(x)
    },
    type({}.keys()): lambda x: {"items": list(x)},
    type({}.values()): lambda x: {"items": list(x)},
    type({}.items()): lambda x: {"items": list(x)},
    memoryview: lambda x: {"format": x.format, "shape": x.shape, "bytes": x.tobytes()},
    contextvars.ContextVar: lambda x: {"value": x.get(None), "is set": x.get(x) is not x},
    threading.local: lambda x: dict(vars(x)),
    itertools.count: lambda x: {"next": repr(x)},
}
_ANY_SPECIAL = tuple(_SPECIAL)


def public_name(thing: Any) -> str | None:
    """The name under which an installed package offers this very callable, if it does."""
    if not callable(thing) or not isinstance(short := getattr(thing, "__name__", None), str):
        return None
    owner = getattr(thing, "__self__", None)
    for home in (thing, type(thing if owner is None else owner)):
        module = name_of(home).partition(":")[0]
        for name in (name_of(thing), f"{module}:{short}"):
            if name.startswith(f"{module}:") and find_named(name) is thing and is_installed(home):
                # A wrapper of the user's function has that function's module, and so never this.
                return name
    return None


def is_definition(thing: Any) -> bool:
    """Whether it is code, or a bare `object()`: something that has a name rather than a state."""
    if is_class(thing) or isinstance(thing, types.FunctionType | types.ModuleType | caching.Front):
        return True
    if isinstance(thing, types.BuiltinFunctionType) and isinstance(
        thing.__self__, types.ModuleType | type | None
    ):
        return True
    return type(thing) is object or public_name(thing) is not None


def is_random(thing: object) -> bool:
    cls: Any = type(thing)
    return _is_random(cls)


@functools.lru_cache(maxsize=1024)
def _is_random(cls: type) -> bool:
    return issubclass(live.holder_for(cls) or object, Generator)


@functools.lru_cache(maxsize=1024)
def layout_of(cls: type) -> tuple[dict[str, Any], bool]:
    """Its slots, and whether its objects have memory besides their attributes."""
    slots = [
        (name, member)
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]
    pointers = len(slots) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    size = object.__basicsize__ + pointers * struct.calcsize("P")
    return dict(slots), cls.__basicsize__ > size or cls.__itemsize__ > 0


def unfilled_properties(thing: object) -> set[str]:
    """Its cached properties that have not been read yet."""
    cls: Any = type(thing)
    names = _cached_properties(cls)
    return names and names.difference(getattr(thing, "__dict__", ()))


@functools.lru_cache(maxsize=1024)
def _cached_properties(cls: type) -> set[str]:
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return {name for name, member in members if isinstance(member, functools.cached_property)}


def is_native_wrapper(thing: object) -> bool:
    """Such as `lru_cache` and `jax.jit` make. They give what the function within gives."""
    cls: Any = type(thing)
    return callable(thing) and layout_of(cls)[1] and hasattr(thing, "__wrapped__")


def reduce(thing: Any) -> Any:
    """The parts from which `copy` would rebuild it. Raises an exception if there are none."""
    reducer: Any = copyreg.dispatch_table.get(type(thing))
    return thing.__reduce_ex__(4) if reducer is None else reducer(thing)


def _native_state(thing: Any) -> Any:
    if isinstance(thing, Iterator):
        raise UnsupportedError("an iterator is used up by the call: pass a list")
    try:
        parts = reduce(thing)
    except Exception as error:
        name = f"{type(thing).__module__}.{type(thing).__qualname__}"
        raise UnsupportedError(f"no rule for {name}, which does not show its state") from error
    if isinstance(parts, str):
        return parts
    if type(thing).__module__.startswith("sklearn.neighbors.") and hasattr(thing, "get_n_calls"):
        # A tree's integers are its sizes, which its arrays show too, and statistics of queries.
        return [part for part in parts[2] if type(part) is not int]
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def in_order(members: Any) -> list[Any]:
    """Those of a set, in an order that is the same in every process if they are data or code."""
    return sorted(members, key=lambda item: repr(item) if type(item) in SCALARS else name_of(item))


def _items(thing: Any) -> dict[Any, Any]:
    if isinstance(thing, dict):
        base: Any = collections.OrderedDict if isinstance(thing, collections.OrderedDict) else dict
        items = dict(base.items(thing))
        if not all(type(key) is str for key in items):
            items = {("keys",): list(items), ("values",): list(items.values())}
        factory = thing.default_factory if isinstance(thing, collections.defaultdict) else None
        return {**items, ("factory",): factory}
    base = next(base for base in COLLECTIONS if isinstance(thing, base))
    listed = list(base.__iter__(thing))
    listed = in_order(listed) if isinstance(thing, set | frozenset) else listed
    return {**dict(enumerate(listed)), ("limit",): getattr(thing, "maxlen", None)}


def attributes_of(thing: Any) -> dict[str, Any]:
    cls: Any = type(thing)
    attributes = {}
    for name, member in layout_of(cls)[0].items():
        with contextlib.suppress(AttributeError):
            attributes[name] = member.__get__(thing)
    if cls.__dictoffset__:
        with contextlib.suppress(AttributeError):  # A native class may hide it, as `TypeVar` does.
            attributes.update(object.__getattribute__(thing, "__dict__"))
    return attributes


def subclass_parts(thing: Any) -> tuple[Any, dict[str, Any]] | None:
    """For an array of a subclass, its elements as a plain array, and all else that it has."""
    framework = framework_of(thing)
    if framework is None or (bare := framework.bare(thing)) is None or type(bare) is type(thing):
        return None
    return bare, {**attributes_of(thing), **(framework.extras(thing) or {})}


def _file_state(file: Any) -> dict[Any, Any]:
    """Of a file that cannot be read, such as a log. What was written to it does not count."""
    is_plain = type(file).__module__ == "_io" or not is_installed(type(file))
    state: dict[Any, Any] = attributes_of(file) if is_plain else {}
    for name in ("name", "mode", "closed", "encoding", "errors", "line_buffering"):
        with contextlib.suppress(AttributeError, ValueError):
            value = getattr(file, name)
            state[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return state


def state_of(thing: Any) -> dict[Any, Any]:
    """Its items and attributes by name, and under tuples whatever else it holds."""
    if isinstance(thing, _ANY_SPECIAL):
        return next(split(thing) for kind, split in _SPECIAL.items() if isinstance(thing, kind))
    if is_native_wrapper(thing):
        return {"function": thing.__wrapped__}
    if isinstance(thing, io.IOBase) and (thing.closed or not thing.readable()):
        return _file_state(thing)
    cls: Any = type(thing)
    if cls is types.SimpleNamespace:
        return attributes_of(thing)
    is_native = layout_of(cls)[1]
    if (parts := subclass_parts(thing)) is not None:
        return {**parts[1], ("array",): parts[0]}
    if not is_native and cls.__reduce__ is not object.__reduce__ and is_installed(cls):
        # Its package says what there is to it, which leaves out what it merely remembers.
        with contextlib.suppress(UnsupportedError):
            return {("state",): _native_state(thing)}
    state: dict[Any, Any] = attributes_of(thing)
    if isinstance(thing, COLLECTIONS):
        return {**_items(thing), ("attributes",): state or None}
    if is_native:
        state["state",] = _native_state(thing)
    return state
