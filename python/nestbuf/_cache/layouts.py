"""What a function can see of a data library's value, though its digest and its file omit it."""

from __future__ import annotations

import sys
from typing import Any


def _is_coo(value: Any) -> bool:
    return type(value).__module__.startswith("scipy.sparse.") and (
        getattr(value, "format", None) == "coo"
    )


def unstored_parts(value: Any) -> tuple[Any, ...] | None:
    """The values under a mask, or the entries of a COO array as they are listed."""
    if type(value) is getattr(sys.modules.get("numpy.ma"), "MaskedArray", None):
        return (value.data,)
    if _is_coo(value):
        return value.data, *(getattr(value, "coords", None) or (value.row, value.col))
    return None


def has_duplicates(value: Any) -> bool:
    """Whether it is a COO array with several entries at one place, which a file would sum."""
    if not _is_coo(value):
        return False
    summed = value.copy()
    summed.has_canonical_format = False
    summed.sum_duplicates()
    return bool(summed.nnz != value.nnz)
