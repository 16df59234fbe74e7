"""From a call to a key, such that `f(1)` and `f(x=1)` agree."""

from __future__ import annotations

import enum
import inspect
import warnings
from collections.abc import Callable, Container
from typing import Any

from .. import _core
from .._core import CacheKey
from .._errors import Error, UnsupportedError
from .._frameworks import framework_of
from .._values.encoding import POLICY, Encoder
from .digests import LeafMode


class Argument(enum.Enum):
    OMITTED = enum.auto()


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        signature = inspect.signature(function)
    except ValueError:
        signature = inspect.signature(lambda *args, **kwargs: None)
    # The signature is then that of an inner function, whose defaults a wrapper may overrule.
    hidden = hasattr(function, "__wrapped__")
    return [
        p.replace(default=Argument.OMITTED) if hidden and p.default is not p.empty else p
        for p in signature.parameters.values()
    ]


def _make_binder(parameters: list[inspect.Parameter]) -> Any:
    """A function that returns its arguments as a tuple: many times faster than `Signature.bind`."""
    # `Parameter` takes only identifiers for names.
    bare = inspect.Signature([inspect.Parameter(p.name, p.kind) for p in parameters])
    binder = eval(f"lambda {str(bare)[1:-1]}: ({''.join(f'{p.name},' for p in parameters)})", {})
    optional = [p for p in parameters if p.default is not p.empty]
    binder.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    binder.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    return binder


class Arguments:
    """The parameters of one function, and how their values count."""

    def __init__(self, function: Callable[..., Any], leaves: LeafMode, any_order: bool) -> None:
        parameters = _parameters_of(function)
        self.names = tuple(parameter.name for parameter in parameters)
        self.defaults = [p.default for p in parameters if p.default is not p.empty]
        self._binder = _make_binder(parameters)
        self._leaves = leaves
        self._any_order = any_order

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A tuple with a value for each name, or a dict for a call that does not fit."""
        try:
            return self._binder(*args, **kwargs)
        except TypeError:
            # The function will say what is wrong, unless it takes more than it shows.
            return {"args": args, "kwargs": kwargs}

    def key(self, bound: Any, encode: Encoder, known: Container[CacheKey]) -> CacheKey:
        """Unless it is `known`, the key can be explained."""
        try:
            return _core.hashing.key(bound, self._leaves, self._any_order, encode, known)
        except UnsupportedError:
            if type(bound) is not tuple:
                raise
        # Fails again, with the names of the parameters in the paths.
        named = dict(zip(self.names, bound, strict=True))
        return _core.hashing.key(named, self._leaves, self._any_order, encode, known)

    def may_keep(self, result: Any) -> bool:
        """Not one whose gradients would flow to this call's arguments, and not to a hit's."""
        if self._leaves == "identity":
            return True
        try:
            leaves = POLICY.leaves(result)
        except Error:  # It has a cycle, say.
            return True
        if not any((owner := framework_of(x)) and owner.has_history(x) for x in leaves):
            return True
        reason = "the result was not cached: it is in an autograd graph, so detach it"
        warnings.warn(reason, RuntimeWarning, stacklevel=4)
        return False

    def explain(self, key: CacheKey, before: CacheKey | None) -> str:
        if before is None:
            return "there is no earlier call to compare with"
        text = _core.hashing.explain(key, before, self.names)
        if text is None:
            return "another thread has just dropped the entry"
        return text or "a class is another one of the same name"
