"""The types of data libraries. Each library has a module, which is imported when one of its types
is met, in a state or by name in a file. Only the table below decides what is imported.

A module has `VALUES`, the rows of its composites of arrays. It may also have `LEAVES`, and `NODES`
that hold only scalars and so can be keys of a dict. Its type names start with its library's.
These names and the parts of each type are in users' files and digests, so none may ever change.
"""

from __future__ import annotations

import importlib
from typing import Any

from ..._core import Rule
from ..._frameworks.type_rows import Leaf, Node

_MODULES = {
    "numpy": "numpy_arrays",
    "omegaconf": "omegaconf_configs",
    "pandas": "pandas_frames",
    "pyarrow": "arrow_tables",
    "scipy": "scipy_sparse",
}


def _module(dotted_name: str) -> Any:
    name = _MODULES.get(str(dotted_name).partition(".")[0])
    try:
        return None if name is None else importlib.import_module(f"{__name__}.{name}")
    except ImportError:  # The library is not installed, so its values load as stand-ins.
        return None


def leaves(dotted_name: str) -> tuple[Leaf, ...]:
    """The rows of the library that a type name, or the name of a class's module, starts with."""
    return getattr(_module(dotted_name), "LEAVES", ())


def nodes(dotted_name: str) -> tuple[Node, ...]:
    return getattr(_module(dotted_name), "NODES", ())


def values(dotted_name: str) -> tuple[Node, ...]:
    return getattr(_module(dotted_name), "VALUES", ())


def rule_for_array(array: Any) -> Rule | None:
    """For a plain ndarray, whose class does not tell whether it is a leaf."""
    if array.dtype.kind != "O" and array.dtype.names is None:
        return None
    from .numpy_arrays import OBJECTS, RECORDS

    return OBJECTS if array.dtype.kind == "O" else RECORDS
