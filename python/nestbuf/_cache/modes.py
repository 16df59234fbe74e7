"""The state of the process that changes a function's results without being passed to it."""

from __future__ import annotations

import functools
import importlib
import os
import random
import re
import sys
from collections.abc import Callable, Iterable, Set
from typing import Any

from .._core import caching
from .._frameworks import FRAMEWORKS, ambient_modes

# Code that uses only these can get at no framework, so it need not ask for their modes.
_SELF_CONTAINED = {
    *("builtins", "math", "cmath", "time", "re", "json", "string", "collections", "itertools"),
    *("functools", "operator", "enum", "abc", "dataclasses", "typing", "types", "pathlib"),
    *("datetime", "logging", "_thread", "hashlib", "decimal", "numpy"),
}

# Other packages might read a relative path in any call. These do so only where a name says it.
_COMPUTING = {
    *("numpy", "pandas", "scipy", "sklearn", "pyarrow", "torch", "jax", "jaxlib", "flax", "optax"),
    *("equinox", "ml_dtypes", "attr", "attrs", "pydantic", "pydantic_core", "tqdm"),
    *(
        "os",
        "posix",
        "posixpath",
        "genericpath",
        "io",
        "sys",
        "csv",
        "random",
        "statistics",
        "copy",
    ),
    *("copyreg", "contextlib", "warnings", "threading", "struct", "bisect", "heapq", "fractions"),
    *("numbers", "textwrap", "argparse", "uuid", "base64", "array", "weakref", "unicodedata"),
    *("_io", "_collections", "_functools", "_operator", "_random", "_struct", "_bisect", "_heapq"),
    *("_hashlib", "_csv", "reprlib", *_SELF_CONTAINED),
}
_PATH_NAMES = re.compile(
    r"(abs|real|rel)path|absolute|resolve|l?exists|is_?(link|symlink|mount)|i?r?glob|l?stat(vfs)?"
    r"|access|f?walk|get(size|[acm]time|xattr)|system|\w*spawn\w*|owner|parse|from(regex|_csv)"
    r"|\w*(cwd|dir|[fF]ile|open|memmap|memory_map|[dD]ataset)[bs]?|(load|read|open|fetch)(?!s$)\w*"
    r"|genfromtxt|(mm|hb_|arff)read|mminfo|whosmat|HDFStore|DataSource|FileIO|\w*FileSystem"
    r"|input_stream|\w*Reader"
)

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


def _position(name: str) -> object:
    """Importing a framework does not change it. NumPy's shows no sign of use, so it is imported."""
    module = importlib.import_module(name) if name == "numpy" else sys.modules.get(name)
    if module is None or getattr(module.__spec__, "_initializing", False):  # In another thread.
        return None
    generator = FRAMEWORKS[name].global_generator()
    return generator and generator.position()


GLOBAL_GENERATORS: dict[str, Callable[[], object]] = {
    "random": random.getstate,
    **{f"{name}.random": functools.partial(_position, name) for name in FRAMEWORKS},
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


def reads_paths(packages: Set[str], names: Iterable[str]) -> bool:
    """Whether files and the current directory can matter to code with these packages and names."""
    return not packages <= _COMPUTING or any(map(_PATH_NAMES.fullmatch, names))


def current_directory() -> str:
    try:
        return caching.digest(os.getcwdb())
    except FileNotFoundError:
        return "removed"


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
