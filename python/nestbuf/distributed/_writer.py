from __future__ import annotations

import dataclasses
import os
import pickle
import threading
import warnings
import weakref
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, SupportsFloat

import torch
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.metadata import Metadata, MetadataIndex, TensorStorageMetadata
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner, WriteItem
from torch.distributed.checkpoint.storage import StorageWriter, WriteResult
from torch.futures import Future

from .. import _core
from .._checkpoint import save_load
from .._checkpoint.manager import run_options
from .._errors import UnsupportedError, UsageError
from .._limits import Limits
from .._storage import files
from .._values import encoding
from . import _nesting
from ._nesting import Outline
from ._storage import Location, as_stored, completed, step_in

Row = tuple[str, int, tuple[int, ...], tuple[int, ...]]
"""A slice: its entry, its leaf in the part, its offsets and its dims."""


_tokens: weakref.WeakKeyDictionary[threading.Thread, int] = weakref.WeakKeyDictionary()
"""Of each thread's latest save. Those of `async_save` may overlap, and end in any order."""


class Written(NamedTuple):
    """What a rank tells the coordinator once its part is stored."""

    digest: tuple[int, int]
    rows: list[Row]
    values: dict[str, Any]
    outline: Outline | None


class _Sharded:
    """Stands in the index for a tensor whose elements are in the parts."""

    def __init__(self, meta: torch.Tensor) -> None:
        self.meta = meta


def _encode(leaf: Any, in_static: bool) -> encoding.Encoded | None:
    if type(leaf) is not _Sharded:
        return encoding.encode_for_file(leaf, in_static)
    spec: Any = encoding.encode(leaf.meta)
    return spec[0], spec[1], "cpu", None


def _memory_of(tensor: torch.Tensor) -> Hashable:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape


def _is_dense(tensor: Any) -> bool:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and tensor.layout == torch.strided and not tensor.is_meta


def _unshared(tensor: torch.Tensor, seen: set[Hashable]) -> torch.Tensor:
    """A file stores equal views once, but slices of tensors that are not tied may not share."""
    if not _is_dense(tensor):
        return tensor
    is_seen = _memory_of(tensor) in seen
    seen.add(_memory_of(tensor))
    return tensor.detach().clone() if is_seen else tensor.detach()


def _value_of(item: WriteItem, planner: SavePlanner) -> Any:
    """`resolve_data` would pickle it."""
    if not isinstance(planner, DefaultSavePlanner):
        raise UnsupportedError(f"at {item.index.fqn}: what is no tensor needs a DefaultSavePlanner")
    value = planner.lookup_object(item.index)
    if _nesting.outline_of(value) is not None:
        raise UnsupportedError(f"at {item.index.fqn}: a nested state needs flatten_state_dict=True")
    return value


def _is_empty(item: WriteItem) -> bool:
    return item.tensor_data is not None and 0 in item.tensor_data.chunk.sizes


def _find_firsts(plan: SavePlan, planner: Any) -> dict[str, str]:
    """For each entry with elements on this rank, the first that has the very same shards."""
    # Another planner may transform one of two tied tensors, or reuse an earlier plan.
    if type(planner) is not DefaultSavePlanner or getattr(planner, "_enable_plan_caching", False):
        return {}
    shards: dict[str, list[Hashable]] = {}
    tensors = []  # Kept, so that no address is used twice.
    for item in plan.items:
        if item.tensor_data is None or _is_empty(item):
            continue
        tensors.append(tensor := planner.lookup_object(item.index))
        if _is_dense(tensor):
            view: Hashable = _memory_of(tensor), tensor.stride(), tensor.is_conj(), tensor.is_neg()
        else:
            view = item.index.fqn
        place = item.tensor_data.chunk.offsets, item.tensor_data.size
        shards.setdefault(item.index.fqn, []).append((view, place))
    firsts: dict[Hashable, str] = {}
    return {name: firsts.setdefault(tuple(views), name) for name, views in shards.items()}


def _outline_of_save() -> Outline | None:
    outline = _nesting.outline_of(_nesting.call_in_progress().get("state_dict"))
    if outline is None:
        warnings.warn(
            "the writer was not called by dcp.save, so it sees only the flattened state: keys are "
            "stored as text, and empty dicts are left out",
            stacklevel=3,
        )
    return outline


class Writer(StorageWriter):
    """Has `dcp.save` and `dcp.async_save` write a folder of `.nestbuf` files.

    Each rank writes a part, and then the coordinator writes the index. A folder that already holds
    a checkpoint, and a step below a run's newest, are refused before anything is written.

    folder: a path that all ranks share, or an fsspec URL. DCP's `checkpoint_id` replaces it.
    step: makes `folder` that of a run, in which this step is saved.
    keep, keep_every, keep_best, higher_is_better: which steps stay, as for `CheckpointManager`.
    metric: this step's, for `keep_best`.
    storage_options: for the URL's file system.

    The other options are those of `nestbuf.save`. The coordinator's `metadata` and `metric`
    are stored.
    """

    # For a writer that was pickled without them.
    _keeping = run_options()
    _metric: float | None = None

    def __init__(
        self,
        folder: Location,
        *,
        step: int | None = None,
        keep: int | None = None,
        keep_every: int | None = None,
        keep_best: int | None = None,
        higher_is_better: bool | None = None,
        metric: SupportsFloat | None = None,
        durable: bool = True,
        metadata: Mapping[str, str] | None = None,
        threads: int = 0,
        limits: Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._location = folder if step is None else step_in(folder, step)
        self._storage_options = storage_options
        self._keeping = run_options(keep, keep_every, keep_best, higher_is_better)
        self._metric = None if metric is None else float(metric)
        # Not as `SaveOptions`: DCP pickles the writer to save from another process.
        self._saving = dict(metadata or {}), durable, threads, limits
        self._options()
        # DCP runs each save on one thread, and those of `async_save` may overlap.
        self._save = threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_save": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _save=threading.local())

    def _options(self) -> _core.checkpoint.SaveOptions:
        return save_load.save_options(*self._saving, None)

    def _folder(self) -> _core.checkpoint.Location:
        return files.location(self.checkpoint_id, self._storage_options)

    @property
    def checkpoint_id(self) -> Location:
        return getattr(self._save, "location", self._location)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Location) -> bool:
        return isinstance(checkpoint_id, str | os.PathLike)

    def reset(self, checkpoint_id: Location | None = None) -> None:
        self._save.location = self._location = checkpoint_id or self._location

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise UsageError("use_collectives=False leaves no rank that could write the one index")

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        planner = _nesting.call_in_progress().get("planner")
        return dataclasses.replace(plan, storage_data=_find_firsts(plan, planner))

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        self._save.attempt = attempt = _core.checkpoint.ShardedSave(
            self._folder(), self._keeping, self._options()
        )
        self._save.is_alone = len(plans) == 1
        _tokens[threading.current_thread()] = attempt.token
        firsts: dict[str, str] = {}
        for plan in plans:
            for name, first in (plan.storage_data or {}).items():
                if firsts.setdefault(name, first) != first:
                    firsts[name] = name
        # DCP takes a name from any rank that has it, so a tie must hold on all that have either.
        holders = Counter(name for plan in plans for name in plan.storage_data or ())
        self._save.ties = ties = {
            name: first
            for name, first in firsts.items()
            if name != first and holders[name] == holders[first]
        }
        return [
            dataclasses.replace(
                plan,
                items=[item for item in plan.items if item.index.fqn not in ties],
                storage_data=(attempt.token, number),
            )
            for number, plan in enumerate(plans)
        ]

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        try:
            return self._write_part(plan, planner)
        except BaseException:
            # Other ranks may still be writing. Their parts are then left to a later save.
            if getattr(self._save, "is_alone", False) and "attempt" in vars(self._save):
                vars(self._save).pop("attempt").abandon()
            raise

    def _write_part(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        values = {i.index.fqn: _value_of(i, planner) for i in plan.items if i.tensor_data is None}
        outline = _outline_of_save()
        # These go to the coordinator, as all of DCP's messages do. What cannot be sent or stored is
        # refused here, where the other ranks hear of it, and before the long write.
        for unstored in (values, outline and outline.keys()):
            save_load.dumps(unstored, limits=self._saving[3])
        if torch.distributed.is_initialized():
            pickle.dumps((values, outline))
        tensors: dict[Any, torch.Tensor] = {}
        seen: set[Hashable] = set()
        boxes = []
        for item in plan.items:
            if item.tensor_data is None or _is_empty(item):
                continue
            name, chunk = item.index.fqn, item.tensor_data.chunk
            dtype = item.tensor_data.properties.dtype
            tensor: Any = planner.resolve_data(item)
            if (tensor.dtype, tensor.shape) != (dtype, chunk.sizes):
                raise UsageError(
                    f"at {name}: the plan has a shard of {dtype} {list(chunk.sizes)}, "
                    f"but the tensor is {tensor.dtype} {list(tensor.shape)}"
                )
            tensors[(name, *chunk.offsets) if name in tensors else name] = _unshared(tensor, seen)
            boxes.append((name, as_stored(chunk.offsets, dtype), as_stored(chunk.sizes, dtype)))
        # With plan caching, `plan` is an earlier save's, and so is its token.
        token, number = (_nesting.call_in_progress().get("central_plan") or plan).storage_data
        digest, leaves = _core.checkpoint.write_part(
            self._folder(), token, number, tensors, self._options()
        )
        rows = [(box[0], leaf, *box[1:]) for box, leaf in zip(boxes, leaves, strict=True)]
        size = sum(tensor.nbytes for tensor in tensors.values())
        written = Written(digest, rows, values, outline)
        return completed([WriteResult(MetadataIndex(""), size, written)])

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        written: list[Written] = [result.storage_data for (result,) in results]
        values = {name: value for part in written for name, value in part.values.items()}
        sharded, ties = {}, getattr(self._save, "ties", {})
        for name, entry in metadata.state_dict_metadata.items():
            if isinstance(entry, TensorStorageMetadata) and name not in ties:
                is_empty = 0 in entry.size
                device = "cpu" if is_empty else "meta"
                tensor = torch.empty(entry.size, dtype=entry.properties.dtype, device=device)
                if is_empty:
                    values[name] = tensor
                else:
                    values[name] = sharded[name] = _Sharded(tensor)
        steps = metadata.planner_data if isinstance(metadata.planner_data, Mapping) else {}
        entries = {
            tuple(steps.get(name, (name,))): values[ties.get(name, name)]
            for name in metadata.state_dict_metadata
        }
        state = _nesting.nest(entries, _nesting.merged(part.outline for part in written))
        parts = [(part.digest, part.rows) for part in written]
        live = [_tokens[thread] for thread in threading.enumerate() if thread in _tokens]
        attempt = vars(self._save).pop("attempt")
        try:
            attempt.commit(state, _encode, sharded, parts, self._metric, live, self._options())
        finally:
            _tokens.pop(threading.current_thread(), None)
            for line in attempt.take_warnings():
                warnings.warn(line, stacklevel=2)
