"""SciPy's sparse arrays and matrices, with their entries sorted and their duplicates summed.

A zero that is stored explicitly stays, since to `scipy.sparse.csgraph` it is an edge.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

from __future__ import annotations

from typing import Any

import numpy
from scipy import sparse

from ..._frameworks.type_rows import Node
from .parts import Parts, composite, owned

# The format in which each is stored.
_STORED_AS = {
    "bsr": "bsr",
    "coo": "coo",
    "csc": "csc",
    "csr": "csr",
    "dia": "coo",
    "dok": "coo",
    "lil": "csr",
}


def _split(matrix: Any) -> Parts:
    stored = matrix.asformat(_STORED_AS[matrix.format])
    # The flag `has_canonical_format` is remembered, and may be stale. A new object has none.
    if stored.format == "coo":
        stored = stored.copy()
        stored.has_canonical_format = _is_ascending(_indices(stored))
    else:
        stored = type(stored)((stored.data, stored.indices, stored.indptr), shape=stored.shape)
        stored = stored if stored.has_canonical_format else stored.copy()
    stored.sum_duplicates()
    index_dtype = numpy.int32 if max(*stored.shape, stored.nnz) < 2**31 else numpy.int64
    return {
        "format": matrix.format,
        "shape": tuple(map(int, matrix.shape)),
        "data": stored.data,
        "indices": [each.astype(index_dtype, copy=False) for each in _indices(stored)],
    }


def _indices(matrix: Any) -> tuple[Any, ...]:
    if matrix.format != "coo":
        return matrix.indices, matrix.indptr
    return tuple(matrix.coords) if hasattr(matrix, "coords") else (matrix.row, matrix.col)


def _is_ascending(coordinates: tuple[Any, ...]) -> bool:
    """Whether each entry comes after the one before it, in row-major order."""
    is_after: Any = False
    for axis in reversed(coordinates):
        is_after = (axis[1:] > axis[:-1]) | ((axis[1:] == axis[:-1]) & is_after)
    return bool(is_after.all())


def _join(cls: Any, parts: Parts) -> Any:
    format, _, family = cls.__name__.partition("_")
    stored_class = getattr(sparse, f"{_STORED_AS[format]}_{family}")
    data, indices = owned(parts["data"]), tuple(map(owned, parts["indices"]))
    shape = tuple(parts["shape"])
    if any(each.dtype.kind != "i" for each in indices):
        raise TypeError("the indices are not integers")
    if _STORED_AS[format] == "coo":
        return stored_class((data, indices), shape=shape).asformat(format)
    stored = stored_class((data, *indices), shape=shape)
    stored.check_format(full_check=True)  # SciPy's compiled code trusts the indices.
    if (stored.indptr[1:] < stored.indptr[:-1]).any():
        raise ValueError("the index pointers are out of order")
    return stored.asformat(format)


VALUES = tuple(
    Node(getattr(sparse, name), composite(f"scipy.sparse.{name}", _split, _join))
    for format in _STORED_AS
    for name in (f"{format}_array", f"{format}_matrix")
)
