"""The state of the process that changes a function's results without being passed to it."""

from __future__ import annotations

import ctypes
import os
import random
import sys
from collections.abc import Callable, Set
from typing import Any

from .._core import caching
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


def _numpy_random_state() -> object:
    import numpy  # Not at the top, since `import nestbuf` imports no framework.

    state: Any = numpy.random.get_state(legacy=False)
    inner = state.pop("state")
    return repr(state), [x.tobytes() if hasattr(x, "tobytes") else x for x in inner.values()]


def _torch_random_state() -> object:
    """None while nothing has been drawn, so that importing PyTorch does not change it."""
    torch: Any = sys.modules.get("torch")
    if torch is None or getattr(torch.__spec__, "_initializing", False):  # In another thread.
        return None
    unused = torch.Generator("cpu").manual_seed(torch.initial_seed())
    # Their memory is read directly, which also works under `torch.func`.
    states = torch.get_rng_state(), unused.get_state()
    now, seeded = (ctypes.string_at(each.data_ptr(), each.numel()) for each in states)
    on_gpus = []
    if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
        on_gpus = [each.get_offset() for each in torch.cuda.default_generators]
    return None if now == seeded and not any(on_gpus) else (now, *filter(None, on_gpus))


GLOBAL_GENERATORS: dict[str, Callable[[], object]] = {
    "random": random.getstate,
    "numpy.random": _numpy_random_state,
    "torch.random": _torch_random_state,
}
"""By the name that `ignore` takes, what reads the state of each."""


def environment_for(names: Set[str]) -> dict[str, str]:
    """Only digests, since a variable may hold a secret and the disk cache records them."""
    if "" in names:
        return {"the environment": caching.digest(ascii(sorted(os.environ.items())))}
    return {
        f"the environment variable {name}": caching.digest(ascii(os.environ.get(name)))
        for name in sorted(names)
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
