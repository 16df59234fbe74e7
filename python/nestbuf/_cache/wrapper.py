"""The object that stands in for a cached function."""

from __future__ import annotations

import functools
import types
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, SupportsIndex

from .._core import caching
from .._errors import Error
from . import steps
from .calls import Call, Keys, Unkept
from .contents import TracedError
from .disk_cache import DiskCache, folder_of
from .files import OPENING, is_within, leave_out, report_files, reported_files
from .memory_cache import MemoryCache
from .modes import has_modes
from .origins import PYTHON, find_named, name_of
from .results import Result, clone


class CacheInfo(NamedTuple):
    """As `functools.lru_cache` reports it."""

    hits: int
    misses: int
    maxsize: int | None
    currsize: int


def _warn_unkept(reason: str, stacklevel: int) -> None:
    warnings.warn(f"the result was not cached: {reason}", RuntimeWarning, stacklevel=stacklevel + 1)


class Cached(caching.Front):
    """Its base class answers from `_shortcut` where it can, and otherwise calls `_call`."""

    __slots__ = (
        *("__dict__", "__weakref__", "_function", "_options", "_keys", "_cache"),
        *("_counts", "_explanation", "_shortcut", "_twin"),
    )
    __wrapped__: Callable[..., Any]
    __qualname__: str

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._keys = Keys(function, options)
        self._cache: MemoryCache | DiskCache
        if options["folder"] is None:
            self._cache = MemoryCache(options["maxsize"], options["share"])
        else:
            self._cache = DiskCache(options["folder"], options["maxsize"], options["max_bytes"])
            leave_out(options["folder"])
        self._counts = [0, 0]  # Hits and misses.
        self._explanation = ""
        self._shortcut: tuple[Any, ...] | None = None
        self._twin: types.FunctionType | None = None

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        counts = self._counts
        if (call := self._try_key(args, kwargs)) is None:
            counts[1] += 1
            return self._function(*args, **kwargs)
        if own := call.files.paths if call.files else set():
            report_files(own)
        found, why = self._cache.find(call)
        if found:
            counts[0] += 1
            self._open_shortcut(call, args, kwargs)
            return found[0]
        counts[1] += 1
        self._explanation = why
        settle = self._keys.watch(call, args, kwargs)
        with reported_files() as inner:
            result = self._function(*args, **kwargs)
        if counts is not self._counts:  # It was cleared meanwhile.
            return result
        settled = settle()
        unnamed = [path for path in inner if not is_within(path, own)]
        if unnamed and OPENING not in self._options["ignore"]:
            fault = f"a cached function within it reads {min(unnamed)}: name that in files= too"
            settled = Unkept(fault, True)
        if unkept := settled if isinstance(settled, Unkept) else self._keep(settled, result):
            self._explanation = unkept.reason
            if unkept.is_surprising:
                _warn_unkept(unkept.reason, stacklevel=2)
        return result

    def _try_key(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        """None if the call must go past the cache."""
        if not steps.ARE_KNOWN:
            self._explanation = f"this nestbuf cannot read the bytecode of {PYTHON}: upgrade it"
            _warn_unkept(self._explanation, stacklevel=3)
            return None
        try:
            return self._keys.call(args, kwargs)
        except TracedError as error:
            self._explanation = str(error).partition(". ")[0]
            return None

    def _keep(self, call: Call, value: Any) -> Unkept | None:
        arrays = {id(array) for contents in call.read for array in contents.arrays}
        result = Result(value, arrays, self._options["leaves"] == "identity")
        if not result.is_reusable:
            return Unkept("the result holds an iterator, an open file or a tracer")
        if result.is_in_graph:
            return Unkept("it is in an autograd graph, so detach it", True)
        if any(id(x) in result.locks for each in call.given.values() for x in each.objects):
            return Unkept("the result holds a lock that the function was given")
        try:
            self._cache.store(call, result)
        except (Error, OSError) as error:
            return Unkept(str(error), True)
        return None

    def _open_shortcut(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Lets the extension answer the next such call, if only assignments can change its key."""
        reach, cache, signature = call.reach, self._cache, call.parameters.signature
        if not isinstance(cache, MemoryCache) or call.files or call.roots != [self._function]:
            return
        is_ambient = reach.environment or reach.uses_directory or has_modes(reach.packages)
        if reach.live or is_ambient or self._keys.changes_state:
            return
        if (scalars := caching.scalar_key(signature, args, kwargs)) is not None:
            shortcut = self._shortcut
            is_stale = shortcut is None or shortcut[1] is not reach.guards
            if shortcut is None or is_stale or len(shortcut[2]) > 2 * cache.size():
                shortcut = signature, reach.guards, {}, cache.entries, self._counts
            shortcut[2][scalars] = call.digest
            self._shortcut = shortcut

    def _nestbuf_counted(self) -> tuple[Any, set[str]]:
        """For a cached function that reaches this one: the options, and the ignored variables."""
        options = tuple(self._options[name] for name in ("version", "leaves", "ignore", "files"))
        return options, self._keys.ignored_variables()

    def cache_info(self) -> CacheInfo:
        hits, misses = self._counts
        return CacheInfo(hits, misses, self._options["maxsize"], self._cache.size())

    def cache_clear(self) -> None:
        self._counts, self._explanation, self._shortcut = [0, 0], "", None
        self._cache.clear()

    def cache_parameters(self) -> dict[str, Any]:
        return {"maxsize": self._options["maxsize"], "typed": True}

    def explain_miss(self) -> str:
        return self._explanation

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<cached {self._function!r}>"

    def __copy__(self) -> Cached:
        return self

    def __deepcopy__(self, memo: object) -> Cached:
        return self

    @property
    def _nestbuf_twin(self) -> types.FunctionType:
        """The plain function under a name that leads to it, since its own leads to this object."""
        if self._twin is None:
            function: Any = self._function
            self._twin = clone(function, function.__closure__)
            self._twin.__qualname__ += "._nestbuf_twin"
        return self._twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """By name if any process can import it. A script's goes by way of its twin, which `pickle`
        sends by name and `cloudpickle`, for workers that have not run the script, by value.
        """
        name = name_of(self)
        if find_named(name) is not self:
            return from_function, (self._function, self._options)
        is_scripts = name.startswith("__main__:") and type(self._function) is types.FunctionType
        # Before protocol 4, the twin's dotted name would be pickled as an attribute of this object.
        if not is_scripts or int(protocol) < 4:
            return self.__qualname__
        return from_twin, (self._nestbuf_twin, name, self._options), _own_attributes(self)


def _own_attributes(cached: Cached) -> dict[str, Any]:
    return {name: value for name, value in vars(cached).items() if name != "__wrapped__"}


def from_function(function: Callable[..., Any], options: dict[str, Any]) -> Cached:
    return Cached(function, options)


def from_twin(twin: types.FunctionType, name: str, options: dict[str, Any]) -> Cached:
    found = find_named(name)
    if isinstance(found, Cached) and found._twin is twin:
        return found
    twin.__qualname__ = name.partition(":")[2]
    return Cached(twin, options)


def wrap(function: Callable[..., Any], directory: str | None, options: dict[str, Any]) -> Cached:
    return Cached(function, {**options, "folder": directory and folder_of(function, directory)})
