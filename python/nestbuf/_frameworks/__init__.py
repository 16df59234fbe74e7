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
from .processes import Processes
from .torch_adapter import TORCH

FRAMEWORKS: dict[str, Framework] = {each.name: each for each in (NUMPY, TORCH, JAX)}

# The classes of the arrays met so far. A restore asks about every leaf, so this shows in its speed.
_by_class: dict[type, Framework] = {}


def framework_of(value: object) -> Framework | None:
    """The adapter of an array, or None for any other object."""
    cls = type(value)
    if cls in _by_class:
        return _by_class[cls]
    for framework in FRAMEWORKS.values():
        if framework.owns(value):
            if value.__class__ is cls:  # The next proxy of this class may wrap something else.
                _by_class[cls] = framework
            return framework
    return None


def framework_that_saves(name: str) -> Framework | None:
    """The adapter whose arrays have this type name in files. The name has no parameter."""
    for framework in FRAMEWORKS.values():
        if name in framework.type_names:
            return framework
    return None


def current_processes() -> Processes | None:
    """Those of the job that this process is a part of, if there are several."""
    return next(filter(None, (each.processes() for each in FRAMEWORKS.values())), None)


def is_traced(value: object) -> bool:
    return any(framework.is_traced(value) for framework in FRAMEWORKS.values())


def ambient_modes() -> tuple[tuple[str, Hashable], ...]:
    """By framework, the settings that can change a function's results, where they are unusual.

    So it makes no difference whether a framework that nothing has set up is imported.
    """
    modes = (
        (each, each.ambient_modes()) for each in FRAMEWORKS.values() if sys.modules.get(each.name)
    )
    return tuple((each.name, now) for each, now in modes if now != each.usual_modes)
