"""A function's parameters, and how their values count."""

from __future__ import annotations

import enum
import types
from collections.abc import Callable, Iterable
from typing import Any

from .._annotations import signature_of
from .._core import caching
from .contents import Omitted


class Argument(enum.Enum):
    OMITTED = enum.auto()


class Parameters:
    """Binds a call's arguments, so that `f(1)` and `f(x=1)` agree."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            listed = list(signature_of(function).parameters.values())
        except ValueError:
            listed = list(signature_of(lambda *args, **kwargs: None).parameters.values())
        rest = [p for p in listed if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        named = [p for p in listed if p not in rest]
        # The signature is then that of an inner function, whose defaults a wrapper may overrule.
        is_hidden = hasattr(function, "__wrapped__")
        self.is_hidden = is_hidden or type(function) is not types.FunctionType
        """Whether code that is not the function's own, or that cannot be read, gets the values."""
        defaults = {p.name: p.default for p in named if p.default is not p.empty}
        self.names = tuple(p.name for p in (*named, *rest))
        self.more = next((p.name for p in rest if p.kind is p.VAR_KEYWORD), None)
        self.signature = (
            tuple(p.name for p in named),
            dict.fromkeys(defaults, Argument.OMITTED) if is_hidden else defaults,
            sum(p.kind is p.POSITIONAL_ONLY for p in named),
            sum(p.kind is not p.KEYWORD_ONLY for p in named),
            any(p.kind is p.VAR_POSITIONAL for p in rest),
            self.more is not None,
        )
        """As `caching.bind` takes it."""

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        values = caching.bind(self.signature, args, kwargs)
        if values is None:
            # The function will say what is wrong, unless it takes more than it shows.
            return {**dict(zip(self.signature[0], args, strict=False)), "*": args, "**": kwargs}
        return dict(zip(self.names, values, strict=True))


def omitted_by(paths: Iterable[str]) -> Omitted:
    """From paths such as "self.connection" or "config/verbose"."""
    root: Any = {}
    for path in sorted(paths, key=len, reverse=True):
        *steps, last = path.replace("/", ".").split(".")
        level = root
        for step in steps:
            level = level.setdefault(step, {})
        level[last] = None
    return root  # type: ignore[no-any-return]
