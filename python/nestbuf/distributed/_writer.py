from __future__ import annotations

import dataclasses
import os
import pickle
import threading
import warnings
import weakref
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, SupportsFloat

import torch
from torch.distributed.checkpoint.metadata import Metadata, MetadataIndex, TensorStorageMetadata
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner, WriteItem
from torch.distributed.checkpoint.storage import StorageWriter, WriteResult
from torch.futures import Future

from .. import _core
from .._checkpoint import save_load
from .._checkpoint.run_options import run_options
from .._errors import UnsupportedError, UsageError
from .._frameworks import torch_attributes
from .._limits import Limits
from .._storage import files
from .._values import encoding
from . import _internals, _outline, _survey
from ._storage import Location, as_stored, at, check_storage, completed, is_flattened, step_in
from ._survey import Look, Orders

Row = tuple[str, int, tuple[int, ...], tuple[int, ...]]
"""A slice: its entry, its leaf in the part, its offsets and its dims."""


_tokens: weakref.WeakKeyDictionary[threading.Thread, int] = weakref.WeakKeyDictionary()
"""Of each thread's latest save. Those of `async_save` may overlap, and end in any order."""


class Written(NamedTuple):
    """What a rank tells the coordinator once its part is stored."""

    digest: tuple[int, int]
    rows: list[Row]
    values: dict[str, Any]
    specs: dict[str, tuple[torch.dtype, torch.Size]]
    """Of the tensors that DCP's metadata may describe as another rank had them."""
    outline: _outline.Outline


class _Sharded:
    """Stands in the index for a tensor whose elements are in the parts."""

    def __init__(self, meta: torch.Tensor, note: str) -> None:
        self.meta, self.note = meta, note


def _encode(leaf: Any, in_static: bool) -> encoding.Encoded | None:
    if type(leaf) is not _Sharded:
        return encoding.encode_for_file(leaf, in_static)
    spec: Any = encoding.encode(leaf.meta)
    return spec[0], spec[1], spec[2].replace("meta", "cpu", 1), None, leaf.note


def _stand_in(dtype: torch.dtype, size: torch.Size, look: Look) -> Any:
    tensor = torch.empty(size, dtype=dtype, device="cpu" if 0 in size else "meta")
    requires_grad = look.requires_grad and (dtype.is_floating_point or dtype.is_complex)
    if look.is_parameter:
        tensor = torch.nn.Parameter(tensor, requires_grad)
    tensor.requires_grad_(requires_grad)
    if look.attributes:
        vars(tensor).update(torch_attributes.decode(look.attributes))
    return tensor if 0 in size else _Sharded(tensor, look.note)


def _unshared(tensor: torch.Tensor, seen: set[Hashable]) -> torch.Tensor:
    """A file stores equal views once, but slices of tensors that are not tied may not share."""
    memory = tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape
    is_seen = memory in seen
    seen.add(memory)
    return tensor.detach().clone() if is_seen else tensor.detach()


def _data_of(item: WriteItem, planner: Any) -> Any:
    """The tensor or the value that is to be stored."""
    with at(item.index.fqn):
        if item.tensor_data is not None:
            tensor = planner.resolve_data(item)
            check_storage(tensor)
            dtype, sizes = item.tensor_data.properties.dtype, item.tensor_data.chunk.sizes
            if (tensor.dtype, tensor.shape) != (dtype, sizes):
                raise UsageError(
                    f"the plan has a shard of {dtype} {list(sizes)}, "
                    f"but the tensor is {tensor.dtype} {list(tensor.shape)}"
                )
            return tensor
        if _survey.stores_as_it_is(planner):
            value = planner.lookup_object(item.index)
        else:
            value = _survey.unpickled(planner.resolve_data(item))
        if is_flattened(value):
            raise UnsupportedError("a nested state needs flatten_state_dict=True")
        return value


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
    _compress = False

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
        compress: bool = False,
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
        self._compress = bool(compress)
        self._options()
        # DCP runs each save on one thread, and those of `async_save` may overlap.
        self._save = threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_save": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _save=threading.local())

    def _options(self) -> _core.checkpoint.SaveOptions:
        return save_load.save_options(*self._saving, None, self._compress)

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
        call = _internals.save_in_progress()
        self._save.items = items = _internals.whole_local_plan(plan, call.planner).items
        self._save.outline = _outline.outline_of_root(call.state, call.given)
        survey = _survey.survey(items, call.planner, call.ranks > 1, self._saving[3])
        return dataclasses.replace(plan, storage_data=survey)

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        orders = self._begin([plan.storage_data for plan in _internals.gathered_plans()])
        pairs = zip(plans, orders, strict=True)
        return [dataclasses.replace(plan, storage_data=order) for plan, order in pairs]

    def _begin(self, surveys: list[_survey.Survey]) -> list[Orders]:
        self._save.findings = findings = _survey.Findings(surveys)
        self._save.attempt = attempt = _core.checkpoint.ShardedSave(
            self._folder(), self._keeping, self._options()
        )
        self._save.is_alone = len(surveys) == 1
        _tokens[threading.current_thread()] = attempt.token
        return [findings.orders(rank, attempt.token) for rank in range(len(surveys))]

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        try:
            return self._write_part(plan, planner, _internals.scattered_plan().storage_data)
        except BaseException:
            # Other ranks may still be writing. Their parts are then left to a later save.
            if getattr(self._save, "is_alone", False) and "attempt" in vars(self._save):
                vars(self._save).pop("attempt").abandon()
            raise

    def _write_part(
        self, plan: SavePlan, planner: SavePlanner, orders: Orders
    ) -> Future[list[WriteResult]]:
        local, outline = vars(self._save).pop("items"), vars(self._save).pop("outline")
        led = [item for item in local if item.index.fqn in orders.led]
        items = [item for item in plan.items if item.index.fqn not in orders.dropped] + led
        values = {i.index.fqn: _data_of(i, planner) for i in items if i.tensor_data is None}
        # These go to the coordinator, as all of DCP's messages do. What cannot be sent or stored is
        # refused here, where the other ranks hear of it, and before the long write.
        for unstored in (values, outline.keys()):
            save_load.dumps(unstored, limits=self._saving[3])
        if torch.distributed.is_initialized():
            pickle.dumps((values, outline))
        tensors: dict[Any, Any] = {}
        seen: set[Hashable] = set()
        boxes: list[Any] = []
        for item in items:
            if item.tensor_data is None or _survey.is_empty(item):
                continue
            name, chunk = item.index.fqn, item.tensor_data.chunk
            tensor = _unshared(_data_of(item, planner), seen)
            tensors[(name, *chunk.offsets) if name in tensors else name] = tensor
            boxes.append(
                (name, *(as_stored(n, tensor.dtype) for n in (chunk.offsets, chunk.sizes)))
            )
        size = sum(tensor.nbytes for tensor in tensors.values())
        if orders.own or orders.partial:
            own = {i.index.fqn: _data_of(i, planner) for i in local if i.index.fqn in orders.own}
            tensors[None] = {"values": own, "names": orders.partial}
        digest, leaves = _core.checkpoint.write_part(
            self._folder(), orders.token, orders.rank, tensors, self._options()
        )
        rows: list[Any] = [
            (box[0], leaf, *box[1:]) for box, leaf in zip(boxes, leaves, strict=True)
        ]
        specs = {
            item.index.fqn: (item.tensor_data.properties.dtype, item.tensor_data.size)
            for item in led
            if item.tensor_data is not None
        }
        written = Written(digest, rows, values, specs, outline)
        return completed([WriteResult(MetadataIndex(""), size, written)])

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        attempt, findings = vars(self._save).pop("attempt"), vars(self._save).pop("findings")
        written: list[Written] = [result.storage_data for (result,) in results]
        live = [_tokens[thread] for thread in threading.enumerate() if thread in _tokens]
        try:
            try:
                state, sharded = _state_of(metadata, written, findings)
            except BaseException:
                attempt.abandon()
                raise
            attempt.set_ranks(len(written), sorted(findings.differing), sorted(findings.partial))
            parts = [(part.digest, part.rows) for part in written]
            attempt.commit(state, _encode, sharded, parts, self._metric, live, self._options())
        finally:
            _tokens.pop(threading.current_thread(), None)
            for line in attempt.take_warnings():
                warnings.warn(line, stacklevel=2)


def _state_of(
    metadata: Metadata, written: list[Written], findings: _survey.Findings
) -> tuple[Any, dict[str, list[_Sharded]]]:
    """The state for the index, and for each tensor in the parts the leaves that stand for it."""
    values = {name: value for part in written for name, value in part.values.items()}
    specs = {name: spec for part in written for name, spec in part.specs.items()}
    sharded: dict[str, list[_Sharded]] = {}
    for name, entry in metadata.state_dict_metadata.items():
        if isinstance(entry, TensorStorageMetadata):
            first = findings.ties.get(name, name)
            spec = specs.get(first, (entry.properties.dtype, entry.size))
            values[name] = _stand_in(*spec, findings.looks.get(name, Look()))
            if type(values[name]) is _Sharded:
                sharded.setdefault(first, []).append(values[name])
    steps = metadata.planner_data if isinstance(metadata.planner_data, Mapping) else {}
    entries = {
        tuple(steps.get(name, (name,))): values[name] for name in metadata.state_dict_metadata
    }
    return _outline.nest(entries, (part.outline for part in written)), sharded
