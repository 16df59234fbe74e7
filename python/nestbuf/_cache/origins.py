"""Where code comes from: its name, and whether it is the user's own or an installed package's."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import _core

PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


def module_name(name: object) -> str:
    """A script has another name in the workers that `multiprocessing` spawns."""
    if name == "_loss":  # A compiled module of scikit-learn 1.7 goes by the end of its name too.
        name = getattr(sys.modules.get("_loss"), "__name__", name)
    return "__main__" if name == "__mp_main__" else name if isinstance(name, str) else ""


def name_of(thing: Any) -> str:
    """As "module:qualified name"."""
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", "")
    return f"{module_name(getattr(thing, '__module__', None))}:{name}"


def find_named(name: str) -> Any:
    """The inverse of `name_of`, among the modules that are imported already. None if absent.

    It calls no `__getattribute__`, through which a lazy module would import itself.
    """
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    try:
        for part in path.split("."):
            found = object.__getattribute__(found, "__dict__")[part]
    except (AttributeError, KeyError):
        return None
    return found


def script_of(namespace: Mapping[str, Any]) -> str | None:
    """The file of a script, or of a notebook if Jupyter or VS Code tells it."""
    names = "__file__", "__vsc_ipynb_file__", "__session__"
    return next((namespace[name] for name in names if isinstance(namespace.get(name), str)), None)


def package_of(module: object) -> str:
    return module_name(module).partition(".")[0]


def version_of(package: str) -> str | None:
    """What an installed package counts by. None for the user's own code, editable installs too."""
    if package == "nestbuf":
        return _core.__version__
    if package in ("", "__main__"):
        return None
    module = sys.modules.get(package)
    try:
        spec = importlib.util.find_spec(package) if module is None else module.__spec__
    except (AttributeError, ImportError, ValueError):
        spec = None
    if spec is None:
        return PYTHON if package in sys.stdlib_module_names else None
    if spec.origin in ("built-in", "frozen"):
        return PYTHON
    place = next(iter(spec.submodule_search_locations or ()), spec.origin)
    return None if place is None else _version_at(place)


@functools.cache
def _version_at(place: str) -> str | None:
    """It is asked once, since a process keeps running the code that it has imported."""
    path = Path(place)
    folder, standard = path.parent, Path(sysconfig.get_path("stdlib"))
    if folder in (standard, standard / "lib-dynload"):
        return PYTHON
    # `importlib.metadata.packages_distributions` gives the same, but takes seconds.
    records = sorted(folder.glob(f"{path.stem}-*.dist-info/RECORD"))
    owners = []
    for record in records or sorted(folder.glob("*.dist-info/RECORD")):
        with contextlib.suppress(OSError):
            listed = b"\n" + record.read_bytes()
            if any(b"\n" + os.fsencode(path.name) + end in listed for end in (b"/", b",")):
                owners.append(record.parent.stem)
    if owners:
        return " ".join(owners)
    return stamp_of(place) if folder.name in ("site-packages", "dist-packages") else None


@functools.cache
def stamp_of(place: str) -> str:
    """For code that has no version and cannot be read, such as the user's compiled extension."""
    try:
        return f"modified at {os.stat(place).st_mtime_ns}"
    except OSError:
        return ""


def is_installed(thing: Any) -> bool:
    return version_of(package_of(getattr(thing, "__module__", None))) is not None
