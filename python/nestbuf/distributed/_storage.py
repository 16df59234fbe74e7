"""What the writer and the reader share."""

from __future__ import annotations

import contextlib
import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import torch
from torch.futures import Future

from .. import _core
from .._errors import StructureError, UnsupportedError, UsageError
from .._frameworks import torch_memory
from .._frameworks.torch_adapter import TORCH
from .._storage import files

T = TypeVar("T")
Location: TypeAlias = "str | os.PathLike[str]"
Steps: TypeAlias = "tuple[str | int, ...]"
"""A path as DCP has it: text for a mapping's key, and an integer for a list's index."""


def name_of(steps: Steps) -> str:
    return ".".join(map(str, steps))


def is_flattened(value: Any) -> bool:
    """Whether DCP takes this apart into entries."""
    if not isinstance(value, list):
        return isinstance(value, Mapping)
    return any(isinstance(item, torch.Tensor) or is_flattened(item) for item in value)


@contextlib.contextmanager
def at(name: str) -> Iterator[None]:
    """Names the entry in the error about it."""
    try:
        yield
    except (StructureError, UnsupportedError, UsageError) as error:
        error.args = (f"at {name}: {error}",)
        raise


def check_storage(tensor: torch.Tensor) -> None:
    """Refuses a tensor whose elements cannot be read or written where they are."""
    if TORCH.is_composite(tensor):
        raise UnsupportedError("a shard is a dense tensor, not a sparse one")
    if not TORCH.describe(tensor).has_storage:
        raise UnsupportedError("a shard is a dense tensor with elements, and this is on meta")
    if type(tensor) in (torch.Tensor, torch.nn.Parameter):
        torch_memory.check_storage(tensor)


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
