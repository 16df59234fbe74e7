"""All that nestbuf knows about array frameworks: one adapter for each, behind `Framework`.

To add a framework, write its adapter and list it in `FRAMEWORKS`. An adapter imports its framework
only once it meets one of its arrays or is asked to make one.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable

from .interface import Framework
from .jax_adapter import JAX
from .numpy_adapter import NUMPY
from .torch_adapter import TORCH

FRAMEWORKS: dict[str, Framework] = {each.name: each for each in (NUMPY, TORCH, JAX)}


def framework_of(value: object) -> Framework | None:
    """The adapter of an array, or None for any other object."""
    for framework in FRAMEWORKS.values():
        if framework.owns(value):
            return framework
    return None


def framework_that_saves(name: str) -> Framework | None:
    """The adapter whose arrays have this type name in files. The name has no parameter."""
    return next((each for each in FRAMEWORKS.values() if name in each.type_names), None)


def ambient_modes() -> tuple[Hashable, ...]:
    """The settings of all imported frameworks that can change what a function returns."""
    return tuple(each.ambient_modes() for name, each in FRAMEWORKS.items() if sys.modules.get(name))
