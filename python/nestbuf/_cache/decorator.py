"""The `cached` decorator."""

from __future__ import annotations

import inspect
import operator
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol, TypeVar, overload

from .. import _core
from .._errors import UsageError
from .._storage.files import local_name
from .arguments import Parameters
from .digests import LeafMode
from .wrapper import CacheInfo, wrap

__all__ = ["CacheInfo", "CachedFunction", "cached"]

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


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


def _names(option: str, names: str | Iterable[str]) -> tuple[str, ...]:
    listed = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{option}= takes names")
    return tuple(sorted(listed))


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
    ignore: str | Iterable[str] = ...,
    files: str | Iterable[str] = ...,
    share: bool = ...,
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
    ignore: str | Iterable[str] = (),
    files: str | Iterable[str] = (),
    share: bool = False,
) -> Any:
    """`functools.lru_cache` for any arguments, which also notices changes to the code.

    The key covers the arguments, the frameworks' modes, and the functions, classes, globals and
    closure values that the function reaches in your project. Installed packages count by version.

    maxsize: the most results to keep, or None for no limit. The least recently used goes first.
        With a directory, the default is None.
    directory: keep results there, as files, and not in memory.
    version: with a directory, any state that the key should also cover.
    max_bytes: the most that the function's files may take.
    typed: has no effect, as types always count.
    ignore: parameters and variables that do not count, or parts of them, as in "self.connection".
    files: parameters that hold paths as text, whose files then count by their contents. Those
        that a `Path` leads to count in any case, if the function can read files.
    share: in memory, give every caller the same result, and not a copy of its own.

    Thread-safe; as with `lru_cache`, calls that overlap may each run the function. Exceptions are
    not cached. A call raises `UnsupportedError`, with the path, for what cannot be keyed.
    `explain_miss()` says how the latest miss differed from an earlier call.
    """
    function = None
    if callable(maxsize):
        function, maxsize = maxsize, _UNSTATED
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
    if directory is not None and share:
        raise UsageError("a hit on disk is always a copy: share applies only without a directory")
    folder = None
    if directory is not None:
        local_name(directory, "a disk cache")
        folder = str(Path(directory).expanduser().absolute())
    options: dict[str, Any] = {
        "maxsize": size,
        "leaves": leaves,
        "ignore_dict_order": bool(ignore_dict_order),
        "version": version,
        "max_bytes": max_bytes,
        "ignore": _names("ignore", ignore),
        "files": _names("files", files),
        "share": bool(share),
    }

    def decorate(function: Callable[..., Any]) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        _check_cacheable(function)
        for name in options["files"]:
            if name not in Parameters(function).names:
                raise UsageError(f"files= has {name!r}, which is no parameter")
        return wrap(function, folder, options)

    return decorate if function is None else decorate(function)
