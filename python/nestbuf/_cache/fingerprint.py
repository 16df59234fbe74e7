"""Digests of functions and their arguments that mean the same in every process."""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

from .. import _core
from .._core import CacheKey
from .._errors import UnsupportedError
from .._values import encoding
from .._values.encoding import Encoded

# Wrappers that change nothing about a function's results.
_TRANSPARENT = ("_lru_cache_wrapper", "PjitFunction")


def name_of(thing: Any) -> str:
    """As "module:qualified name"."""
    module = getattr(thing, "__module__", None) or ""
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", "")
    return f"{'__main__' if module == '__mp_main__' else module}:{name}"


def find_named(name: str) -> Any:
    """The inverse of `name_of`, among the modules that are imported already. None if absent."""
    module, _, path = name.partition(":")
    found = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def portable_digest(key: CacheKey) -> str:
    """Of a key by content or signature, with classes counted by name and not by identity."""
    digest, classes = _core.hashing.portable(key)
    parts = digest, [name_of(cls) for cls in classes]
    return f"{_core.hashing.hash(parts, True, 'content', encoding.encode):032x}"


def _code_parts(code: types.CodeType) -> Any:
    """All but where it is written, so that moving a function or adding a comment keeps its key."""
    return (
        (sys.implementation.cache_tag, code.co_code, getattr(code, "co_exceptiontable", b"")),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags),
        (code.co_consts, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
    )


def _closure(function: types.FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
    return values


def _function_parts(function: types.FunctionType) -> Any:
    # `functools.wraps` copies attributes, so the mark names the function that it was made for.
    wrapper, *parts = vars(function).get("_nestbuf_cached", (None,))
    if wrapper is function:
        return parts
    is_script = name_of(function).startswith("__main__:")
    return {
        "name": name_of(function),
        "script": function.__globals__.get("__file__") if is_script else None,
        "code": function.__code__,
        "defaults": (function.__defaults__, function.__kwdefaults__),
        "closure": _closure(function),
    }


def _parts_of(leaf: Any) -> Any:
    """What there is to a function or the like, as a state. None for anything else."""
    if isinstance(leaf, types.FunctionType):
        return _function_parts(leaf)
    if isinstance(leaf, types.CodeType):
        return _code_parts(leaf)
    if isinstance(leaf, types.MethodType):
        return {"function": leaf.__func__, "self": leaf.__self__}
    if type(leaf) is functools.partial:
        return {"function": leaf.func, "args": leaf.args, "keywords": leaf.keywords}
    if type(leaf).__name__ in _TRANSPARENT and hasattr(leaf, "__wrapped__"):
        return [leaf.__wrapped__]
    if isinstance(leaf, types.ModuleType):
        return leaf.__name__
    if callable(leaf):
        name = name_of(leaf)
        short_name = f"{name.partition(':')[0] or 'numpy'}:{getattr(leaf, '__name__', '')}"
        if leaf is find_named(name) or leaf is find_named(short_name):
            return name
    return None


class Fingerprinter:
    """Encodes functions by their code, defaults and closures. For one thread and one call."""

    def __init__(self) -> None:
        self._open: list[object] = []
        self._sentinels: list[object] = []

    def digest(self, state: Any) -> str:
        return portable_digest(_core.hashing.key(state, "content", False, self.encode, None))

    def _sentinel(self, leaf: object) -> str:
        """All there is to one is which it is: by the order met, and by its global names."""
        if leaf not in self._sentinels:
            if not self._open:
                raise UnsupportedError(
                    "a bare object() means nothing in another process: use an enum member"
                )
            self._sentinels.append(leaf)
        scopes = [f.__globals__.copy() for f in self._open if isinstance(f, types.FunctionType)]
        names = {name for scope in scopes for name, value in scope.items() if value is leaf}
        return " ".join([str(self._sentinels.index(leaf)), *sorted(names)])

    def encode(self, leaf: Any, in_static: bool) -> Encoded | None:
        if type(leaf) is object:
            return self._sentinel(leaf), "sentinel", "", None
        try:
            return encoding.encode(leaf)
        except UnsupportedError:
            parts = _parts_of(leaf)
            if parts is None:
                raise
        for depth, outer in enumerate(self._open):
            if outer is leaf:
                return depth, "recursion", "", None
        self._open.append(leaf)
        try:
            return self.digest(parts), type(leaf).__name__, "", None
        finally:
            self._open.pop()
