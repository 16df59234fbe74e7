"""The settings of libraries that change a function's results without being passed to it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Set
from typing import Any

from .._frameworks import ambient_modes

# Code that uses only these can get at no framework, so it need not ask for their modes.
_SELF_CONTAINED = {
    *("builtins", "math", "cmath", "time", "re", "json", "string", "collections", "itertools"),
    *("functools", "operator", "enum", "abc", "dataclasses", "typing", "types", "pathlib"),
    *("datetime", "logging", "_thread", "hashlib", "decimal", "numpy"),
}

_SETTINGS: dict[str, Callable[[Any], Any]] = {
    "decimal": lambda module: (
        (c := module.getcontext()).prec,
        (c.rounding, c.Emin, c.Emax, c.clamp, c.capitals, list(c.traps.values())),
    ),
    "numpy": lambda module: [name for name, action in module.geterr().items() if action == "raise"],
    "sklearn": lambda module: (
        module.get_config()["transform_output"] != "default"
        and module.get_config()["transform_output"]
    ),
}


def has_modes(packages: Set[str]) -> bool:
    return not packages <= _SELF_CONTAINED or not packages.isdisjoint(_SETTINGS)


def modes_for(packages: Set[str]) -> dict[str, str]:
    """Those of code that uses these packages. A framework that is not imported has its defaults."""
    modes = {
        name: read(sys.modules[name])
        for name, read in _SETTINGS.items()
        if name in packages and sys.modules.get(name)
    }
    if not packages <= _SELF_CONTAINED:
        modes.update(ambient_modes())
    return {f"the modes of {name}": repr(now) for name, now in modes.items() if now}
