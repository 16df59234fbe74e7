"""The leaves of a signature."""

from __future__ import annotations

import dataclasses
import enum
import operator
from collections.abc import Iterable
from typing import Any, Final

from . import _core
from ._errors import UsageError


@dataclasses.dataclass(frozen=True, init=False, slots=True)
class TensorSpec:
    """Describes arrays of any framework without holding one.

    `dtype` is a name such as "float32", or a framework's dtype. A dim of None takes any size, and
    `dims=None` any rank.
    """

    dtype: str
    dims: tuple[int | None, ...] | None
    name: str

    def __init__(
        self, dtype: Any, dims: Iterable[int | None] | None = None, name: str = ""
    ) -> None:
        text = getattr(dtype, "__name__", None) or str(dtype).rpartition(".")[2]
        if not _core.values.dtype_bits(text):
            raise UsageError(f"there is no dtype {text!r}")
        sizes = None if dims is None else tuple(d if d is None else operator.index(d) for d in dims)
        if any(size is not None and not 0 <= size < 2**63 for size in sizes or ()):
            raise UsageError(f"each dim must be None or from 0 to 2^63 - 1: {sizes}")
        object.__setattr__(self, "dtype", text)
        object.__setattr__(self, "dims", sizes)
        object.__setattr__(self, "name", str(name))


class _Unknown(enum.Enum):
    UNKNOWN = enum.auto()

    def __repr__(self) -> str:
        return "nestbuf.UNKNOWN"

    def __reduce_ex__(self, protocol: object) -> Any:
        return "UNKNOWN"


UNKNOWN: Final = _Unknown.UNKNOWN
"""In a signature, an argument that is neither a scalar nor an array."""
