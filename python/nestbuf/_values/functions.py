"""Functions among the children of a record that JAX knows, such as the activation of an MLP.

Each is stored as a composite that has it as static data, so it is left out as those are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._core import Rule
from .._specs import UNKNOWN


class Function:
    """A load without a template gives one too, whose `code` is `UNKNOWN`."""

    def __init__(self, code: Any) -> None:
        self.code = code

    def __repr__(self) -> str:
        return "<a function, which only a template can supply>"

    def __reduce__(self) -> tuple[Any, ...]:
        return function_for, (self.code,)


def function_for(code: Any) -> Function:
    return Function(code)


RULE = Rule(
    "composite",
    "function",
    split=lambda function: ((), function.code),
    join=lambda cls, code, _: Function(code) if code is UNKNOWN else code,
    match_static=True,
)


def marked(child: Any, is_function: Callable[[Any], bool]) -> Any:
    """`child`, with a `Function` for each one in it or in its plain containers."""
    if type(child) is dict:
        return {key: marked(item, is_function) for key, item in child.items()}
    if type(child) is list or type(child) is tuple:
        return type(child)(marked(item, is_function) for item in child)
    return Function(child) if is_function(child) else child
