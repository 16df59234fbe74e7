"""What the writer and the reader share."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import torch
from torch.futures import Future

from .. import _core
from .._errors import UsageError
from .._storage import files

T = TypeVar("T")
Location: TypeAlias = "str | os.PathLike[str]"


def step_in(run: Location, step: int) -> str:
    if not 0 <= operator.index(step) < 2**63:
        raise UsageError(f"step must be from 0 to 2^63 - 1, not {step}")
    return os.path.join(os.fsdecode(run), _core.checkpoint.step_name(operator.index(step)))


def latest_step(
    folder: Location, *, storage_options: Mapping[str, Any] | None = None
) -> int | None:
    """The newest complete step of a run, which `Reader(folder)` would load. None if it has none.

    It warns of what it passes over. It looks only at names: damage shows when the step is loaded.
    """
    step, lines = _core.checkpoint.newest_step(files.location(folder, storage_options))
    for line in lines:
        warnings.warn(line, stacklevel=2)
    return step


def as_stored(counts: Iterable[int], dtype: torch.dtype) -> tuple[int, ...]:
    """Offsets or sizes in a file's terms, which count each half of a packed pair."""
    stored = tuple(counts)
    if stored and dtype is getattr(torch, "float4_e2m1fn_x2", None):
        return (*stored[:-1], 2 * stored[-1])
    return stored


def completed(result: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(result)
    return future
