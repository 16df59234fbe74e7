"""Where two states differ. The comparison and its words are those of `nestbuf diff`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Hashable, Iterable
from typing import Any, Literal

from .. import _core
from .._limits import Limits
from .._storage.urls import StorageOptions
from . import save_load
from .progress import Progress
from .reader import KeyPath, Reader


@dataclasses.dataclass(frozen=True)
class Difference:
    """A path that only one side has, or at which the two are not the same. `str` describes it."""

    path: tuple[Hashable, ...]
    status: Literal["changed", "added", "removed"]
    changed: int | None = None
    """How many elements differ. This and the rest are None unless both sides are numbers, or
    tensors of equal dims."""
    nan: int | None = None
    """How many are NaN on one side only. The maxima leave those out."""
    max_abs: float | None = None
    max_rel: float | None = None
    _text: str = dataclasses.field(repr=False, compare=False, kw_only=True)

    def __str__(self) -> str:
        return self._text


class _Differences(list[Difference]):
    def __str__(self) -> str:
        return "\n".join(map(str, self))

    def __reduce__(self) -> tuple[Any, ...]:
        return differences, (list(self),)


def differences(items: Iterable[Difference]) -> list[Difference]:
    return _Differences(items)


def diff(
    a: Any,
    b: Any,
    *,
    subtree: KeyPath = (),
    check_types: bool = False,
    limits: Limits | None = None,
    progress: Progress = None,
    storage_options: StorageOptions = None,
) -> list[Difference]:
    """The differences from `a` to `b`, in the order of `a`. The list prints as a line for each.

    Each is what `load` takes, a reader, or a state, which may hold live objects. Files are
    verified, and are read in bounded memory. `check_types` is as for `structural_hash`.
    """

    def side(given: Any) -> Any:
        if isinstance(given, str | os.PathLike) or callable(getattr(given, "read", None)):
            given = save_load.open(
                given, limits=limits, progress=progress, storage_options=storage_options
            )
        if not isinstance(given, Reader):
            return given
        if given.has_checksums:  # The comparison takes equal checksums for equal tensors.
            given.at(subtree).verify()
        return given._part

    options = save_load.load_options(True, 0, limits, progress, label="comparing")
    rows = _core.checkpoint.diff(side(a), side(b), subtree, bool(check_types), options)
    return differences(Difference(*row[:2], *row[3], _text=row[2]) for row in rows)
