"""The `cached` decorator, and its cache in memory."""

from __future__ import annotations

import functools
import inspect
import operator
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, overload

from .. import _core
from .._core import CacheKey
from .._errors import UnsupportedError, UsageError
from .._values import encoding
from .._values.encoding import Encoded
from . import digests
from .arguments import Arguments
from .digests import LeafMode
from .disk_cache import DiskCache

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class CacheInfo(NamedTuple):
    """As `functools.lru_cache` reports it."""

    hits: int
    misses: int
    maxsize: int | None
    currsize: int


class CachedFunction(Protocol[R_co]):
    """What `cached` makes of a function."""

    @property
    def __wrapped__(self) -> Callable[..., R_co]: ...
    def __call__(self, *args: Any, **kwargs: Any) -> R_co: ...
    def cache_info(self) -> CacheInfo: ...
    def cache_clear(self) -> None: ...
    def cache_parameters(self) -> dict[str, Any]: ...
    def explain_miss(self) -> str: ...


class _Unstated(int):
    """Tells the default `maxsize` from the same number given."""


_UNSTATED = _Unstated(128)


class _Receiver:
    """The `self` of a method, where its class has no rule."""

    def __init__(self, instance: object) -> None:
        self.instance = instance


class _MemoryCache:
    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, maxsize: int | None
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._maxsize = maxsize
        self._is_method = arguments.names[:1] == ("self",)
        # Each result in a tuple of one, the least recently used first. `clear` makes a new dict.
        self._entries: OrderedDict[CacheKey, tuple[Any]] = OrderedDict()
        self._lock = threading.RLock()  # Dropping a result can run code that calls back.
        self.hits = self.misses = 0
        self.explanation = ""

    def _encode(self, leaf: Any, in_static: bool) -> Encoded | None:
        if type(leaf) is _Receiver:
            return digests.by_identity(leaf.instance)
        try:
            return digests.encode_in_process(leaf, in_static)
        except UnsupportedError:
            if any(leaf is default for default in self._arguments.defaults):
                return digests.by_identity(leaf)
            raise

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments, entries = self._arguments, self._entries
        bound = arguments.bind(args, kwargs)
        if self._is_method and type(bound) is tuple and encoding.is_opaque(type(bound[0])):
            bound = (_Receiver(bound[0]), *bound[1:])
        key = arguments.key(bound, self._encode, entries)
        with self._lock:
            entry = entries.get(key)
            if entry is not None:
                entries.move_to_end(key)
                self.hits += 1
                return entry[0]
            self.misses += 1
            self.explanation = arguments.explain(key, next(reversed(entries), None))
        result = self._function(*args, **kwargs)
        if not arguments.may_keep(result):
            return result
        with self._lock:
            entries.setdefault(key, (result,))
            while self._maxsize is not None and len(entries) > self._maxsize:
                entries.popitem(last=False)
        return result

    def size(self) -> int:
        return len(self._entries)

    def clear(self) -> None:
        with self._lock:
            self.hits, self.misses, self.explanation = 0, 0, ""
            self._entries = OrderedDict()


def _check_cacheable(function: object) -> None:
    if not callable(function):
        raise TypeError(f"expected a function, not a {type(function).__name__}")
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(is_lazy(function) for is_lazy in lazy):
        raise UsageError("a coroutine or generator can be used only once, so it cannot be cached")


@overload
def cached(maxsize: Callable[..., R], /) -> CachedFunction[R]: ...
@overload
def cached(
    maxsize: int | None = ...,
    leaves: LeafMode = ...,
    directory: str | os.PathLike[str] | None = ...,
    *,
    ignore_dict_order: bool = ...,
    version: Any = ...,
    max_bytes: int | None = ...,
    typed: bool = ...,
) -> Callable[[Callable[..., R]], CachedFunction[R]]: ...
def cached(
    maxsize: Any = _UNSTATED,
    leaves: LeafMode = "content",
    directory: str | os.PathLike[str] | None = None,
    *,
    ignore_dict_order: bool = False,
    version: Any = None,
    max_bytes: int | None = 10 << 30,
    typed: bool = True,
) -> Any:
    """`functools.lru_cache` for functions of nested state, keyed as by `cache_key`.

    maxsize: the most results to keep, or None for no limit. The least recently used goes first.
        With a directory, the default is None.
    directory: keep results there, as files, and not in memory. The key then also covers the
        function's name, code, defaults and closure, and `version`; but not its globals.
    max_bytes: the most that the function's files may take.
    typed: has no effect, as types always count.

    Thread-safe; as with `lru_cache`, calls that overlap may each run the function. Exceptions are
    not cached. `explain_miss()` says how the latest miss differed from the call before it.
    """
    if callable(maxsize):
        options = {
            "ignore_dict_order": ignore_dict_order,
            "version": version,
            "max_bytes": max_bytes,
        }
        return cached(_UNSTATED, leaves, directory, **options)(maxsize)
    if isinstance(maxsize, str | os.PathLike):
        raise TypeError("the first argument is maxsize: pass a folder as directory=")
    if maxsize is _UNSTATED and directory is not None:
        maxsize = None
    size = None if maxsize is None else max(0, operator.index(maxsize))
    _core.cache_key(None, leaves)  # Checks the mode.
    if directory is None and version is not None:
        raise UsageError("a version applies only with a directory")
    if directory is not None and leaves == "identity":
        raise UsageError("an array's identity means nothing on disk: choose another mode")
    if max_bytes is not None and not max_bytes >= 0:
        raise UsageError("max_bytes must be None or at least 0")

    def decorate(function: Callable[..., Any]) -> Any:
        _check_cacheable(function)
        arguments = Arguments(function, leaves, bool(ignore_dict_order))
        cache: _MemoryCache | DiskCache
        if directory is None:
            cache = _MemoryCache(function, arguments, size)
        else:
            cache = DiskCache(function, arguments, directory, version, size, max_bytes)
        call = cache.call

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return call(args, kwargs)

        vars(wrapper).update(
            cache_info=lambda: CacheInfo(cache.hits, cache.misses, size, cache.size()),
            cache_clear=cache.clear,
            cache_parameters=lambda: {"maxsize": size, "typed": True},
            explain_miss=lambda: cache.explanation,
            _nestbuf_cached=(wrapper, function, version),  # For `_cache/fingerprint.py`.
        )
        return wrapper

    return decorate
