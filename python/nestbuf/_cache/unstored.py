"""The parts of frames, tables and arrays that a function can see, though digests and files leave
them out. `unstored_parts` finds them, and `with_parts` puts them back into a value that was loaded.
"""

from __future__ import annotations

import itertools
import sys
from typing import Any

from .objects import SCALARS

_LIBRARIES = "numpy", "pandas", "pyarrow", "scipy"
_SPARSE_PARTS = {
    **dict.fromkeys(("bsr", "csc", "csr"), ("data", "indices", "indptr")),
    "dia": ("data", "offsets"),
    "lil": ("data", "rows"),
}


def library_of(cls: type) -> str | None:
    package = str(cls.__module__).partition(".")[0]
    return package if package in _LIBRARIES else None


def _cells(array: Any) -> list[Any]:
    """The objects in an ndarray that are no scalars."""
    if not array.dtype.hasobject:
        return []
    items = array.ravel().tolist()
    return [] if SCALARS.issuperset(map(type, items)) else items


def _of_index(index: Any) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(index, pandas.MultiIndex):
        return list(index.levels), list(index.codes), index.sortorder
    if isinstance(index, pandas.RangeIndex):
        bounds = index.start, index.stop, index.step
        is_usual = len(index) > 1 and index.start + len(index) * index.step == index.stop
        return None if is_usual or bounds == (0, len(index), 1) else bounds
    return _of_values(index)


def _of_values(values: Any) -> Any:
    """Of a series, an index or an array."""
    pandas, numpy = sys.modules["pandas"], sys.modules["numpy"]
    if isinstance(values.dtype, pandas.CategoricalDtype):
        labels = values.dtype.categories
        is_plain = type(labels) is pandas.Index and labels.name is None and not _of_values(labels)
        return None if is_plain else [labels]
    is_objects = isinstance(values.dtype, numpy.dtype) and values.dtype.hasobject
    return (is_objects and _cells(numpy.asarray(values))) or None


def added_attributes(value: Any) -> dict[str, Any]:
    """Those that a program has set on a frame or a series."""
    own = getattr(value, "__dict__", {}) if library_of(type(value)) == "pandas" else {}
    return {k: v for k, v in own.items() if k[0] != "_" and not hasattr(type(value), k)}


def _of_pandas(value: Any) -> dict[str, Any]:
    pandas = sys.modules["pandas"]
    if isinstance(value, pandas.Index):
        return {"index": _of_index(value)}
    if not isinstance(value, pandas.DataFrame | pandas.Series):
        return {"values": _of_values(value)} if isinstance(value, pandas.Categorical) else {}
    own = added_attributes(value)
    parts = {"index": _of_index(value.index), "attrs": value.attrs, "attributes": own}
    if isinstance(value, pandas.Series):
        return {**parts, "values": _of_values(value)}
    kinds = enumerate(value.dtypes)
    rich = [n for n, dtype in kinds if dtype.name in ("object", "category")]
    values = {n: each for n in rich if (each := _of_values(value.iloc[:, n]))}
    return {**parts, "columns": _of_index(value.columns), "values": values}


def _of_sparse(value: Any) -> dict[str, Any]:
    if value.format == "dok":
        return {"entries": (sys.modules["numpy"].array(list(value.keys()), "i8"),)}
    if value.format == "coo":
        return {"entries": (value.data, getattr(value, "coords", None) or (value.row, value.col))}
    return {"entries": tuple(getattr(value, name) for name in _SPARSE_PARTS[value.format])}


def _chunks(column: Any) -> list[int]:
    return [len(chunk) for chunk in column.chunks]


def unstored_parts(value: Any) -> dict[str, Any]:
    """Of a data library's value that has a rule. Empty if it loads just as it is."""
    if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None):
        return {"cells": cells} if (cells := _cells(value)) else {}
    parts: dict[str, Any] = {}
    match library_of(type(value)):
        case "pandas":
            parts = _of_pandas(value)
        case "scipy":
            parts = _of_sparse(value)
        case "pyarrow" if hasattr(value, "chunks") or hasattr(value, "to_batches"):
            chunks = list(map(_chunks, getattr(value, "columns", [value])))
            parts = {"chunks": any(len(each) != 1 for each in chunks) and chunks}
        case "numpy" if type(value) is getattr(sys.modules.get("numpy.ma"), "MaskedArray", None):
            parts = {"nomask": value.mask is sys.modules["numpy.ma"].nomask}
    return {name: part for name, part in parts.items() if part}


def _with_index(index: Any, parts: Any) -> Any:
    pandas = sys.modules["pandas"]
    if parts and isinstance(index, pandas.MultiIndex):
        return pandas.MultiIndex(*parts, names=index.names)
    if parts and isinstance(index, pandas.RangeIndex):
        return pandas.RangeIndex(*parts, name=index.name)
    if parts and isinstance(index, pandas.CategoricalIndex):
        return index.rename_categories(parts[0])
    return index


def _with_values(values: Any, parts: Any) -> Any:
    if not parts:
        return values
    if values.dtype.name != "category":
        values.iloc[:] = _objects(parts)
        return values
    return getattr(values, "cat", values).rename_categories(parts[0])


def _with_pandas(value: Any, parts: dict[str, Any]) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(value, pandas.Index):
        return _with_index(value, parts["index"])
    if isinstance(value, pandas.DataFrame):
        for n, each in parts.get("values", {}).items():
            value.isetitem(n, _with_values(value.iloc[:, n], each))
        value.columns = _with_index(value.columns, parts.get("columns"))
    else:
        value = _with_values(value, parts.get("values"))
    if not isinstance(value, pandas.Categorical):
        value.index = _with_index(value.index, parts.get("index"))
        value.attrs = parts.get("attrs", {})
        vars(value).update(parts.get("attributes", {}))
    return value


def _with_entries(value: Any, entries: tuple[Any, ...]) -> Any:
    if value.format == "lil":
        return value
    if value.format == "dok":
        made = type(value)(value.shape, dtype=value.dtype)
        for key in map(tuple, entries[0].reshape(-1, value.ndim).tolist()):
            made[key] = value[key]
        return made
    made = type(value)(entries, shape=value.shape, copy=True)
    if hasattr(made, "check_format"):
        made.check_format(full_check=True)  # SciPy's compiled code trusts the indices.
        if (made.indptr[1:] < made.indptr[:-1]).any():
            raise ValueError("the index pointers are out of order")
    return made


def _with_chunks(column: Any, lengths: list[int]) -> Any:
    whole, starts = column.combine_chunks(), itertools.accumulate(lengths, initial=0)
    chunks = [whole.slice(start, length) for start, length in zip(starts, lengths, strict=False)]
    return sys.modules["pyarrow"].chunked_array(chunks, column.type)


def with_parts(value: Any, parts: dict[str, Any]) -> Any:
    """The value that was saved, from the one that was loaded and its `unstored_parts`."""
    if library_of(type(value)) == "pandas":
        return _with_pandas(value, parts)
    if "entries" in parts:
        return _with_entries(value, parts["entries"])
    if "chunks" in parts:
        columns = list(map(_with_chunks, getattr(value, "columns", [value]), parts["chunks"]))
        is_table = hasattr(value, "columns")
        return value.from_arrays(columns, schema=value.schema) if is_table else columns[0]
    if "nomask" in parts:
        return value.shrink_mask()
    if value.dtype.kind == "O":
        value[...] = _objects(parts["cells"]).reshape(value.shape)
    return value


def without_parts(value: Any, parts: dict[str, Any]) -> Any:
    """What is to be saved beside the parts. The cells of an array may have no rule of their own."""
    is_cells = "cells" in parts and value.dtype.kind == "O"
    return sys.modules["numpy"].empty_like(value) if is_cells else value


def _objects(cells: list[Any]) -> Any:
    return sys.modules["numpy"].fromiter(cells, object)
