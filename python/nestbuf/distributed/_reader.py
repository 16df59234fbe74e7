from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torch.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    StorageMeta,
    TensorProperties,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner, ReadItem
from torch.distributed.checkpoint.storage import StorageReader
from torch.futures import Future

from .. import _core
from .._checkpoint import save_load
from .._checkpoint.loader import Loader
from .._errors import LimitError, UsageError
from .._frameworks import torch_adapter
from .._limits import Limits
from .._storage import files, urls
from .._values import stand_ins
from .._values.saved_classes import classes_in
from . import _nesting
from ._storage import Location, as_stored, completed, latest_step, step_in

# Enough to keep threads busy. It bounds the copies that tensors on a device are read through.
_BATCH_BYTES = 256 << 20
# A name repeats every key above its entry, so a small index could stand for gigabytes of them.
_NAME_BYTES, _NAME_BYTES_EACH = 32 << 20, 256


def _describe(part: _core.checkpoint.Part) -> TensorStorageMetadata | BytesStorageMetadata:
    """A tensor is one chunk to the planner, which so asks for each local shard in one piece."""
    spec = part.spec() if part.type_name in _nesting.TENSOR_TYPES else None
    if spec is None:
        return BytesStorageMetadata()
    size = torch.Size(torch_adapter.torch_dims(*spec))
    whole = ChunkStorageMetadata(torch.Size([0] * len(size)), size)
    return TensorStorageMetadata(
        TensorProperties(torch_adapter.torch_dtype(spec[0])), size, [whole]
    )


def _is_plain_memory(tensor: torch.Tensor) -> bool:
    return (
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg())
    )


class _Batch:
    """Boxes that are read together, on several threads."""

    def __init__(self, shards: _core.checkpoint.Shards, planner: LoadPlanner) -> None:
        self._shards, self._planner = shards, planner
        self._boxes: list[tuple[ReadItem, Any, torch.Tensor, torch.Tensor]] = []
        self._addresses: set[int] = set()
        self._bytes = 0

    def add(self, item: ReadItem, path: tuple[Any, ...], dtype: torch.dtype) -> None:
        target = self._planner.resolve_tensor(item).detach()
        if target.shape != item.lengths:
            raise UsageError(
                f"at {item.dest_index.fqn}: the plan has a shard of {list(item.lengths)}, "
                f"but the tensor is {list(target.shape)}"
            )
        if target.numel() == 0:
            return
        # Tied tensors would have two threads write to one place.
        if target.dtype == dtype and _is_plain_memory(target) and self._claim(target):
            landing = target
        else:
            landing = torch.empty(item.lengths, dtype=dtype, device="cpu")
        memory = landing.as_strided((landing.numel(),), (1,)).view(torch.uint8).numpy()
        box = path, as_stored(item.storage_offsets, dtype), as_stored(item.lengths, dtype), memory
        self._boxes.append((item, box, landing, target))
        self._bytes += landing.nbytes
        if self._bytes >= _BATCH_BYTES:
            self.flush()

    def _claim(self, target: torch.Tensor) -> bool:
        is_free = target.data_ptr() not in self._addresses
        self._addresses.add(target.data_ptr())
        return is_free

    def flush(self) -> None:
        boxes, self._boxes, self._addresses, self._bytes = self._boxes, [], set(), 0
        self._shards.read([box for _, box, _, _ in boxes])
        for item, _, landing, target in boxes:
            if landing is not target:
                target.copy_(landing)
            elif not target.is_inference():
                torch.autograd.graph.increment_version(target)
            self._planner.commit_tensor(item, target)


class Reader(StorageReader):
    """Has `dcp.load` read a step, or a run's newest complete step, on any number of ranks.

    A rank opens only the parts, and reads and verifies only the chunks, that its shards need.
    After an error the state may be partly overwritten. One reader serves one load at a time.

    folder: a path that all ranks share, or an fsspec URL. DCP's `checkpoint_id` replaces it.
    step: the step to read, of the run in `folder`.
    types: classes of saved values, where the state that is loaded into does not have them.
    storage_options: for the URL's file system.

    The other options are those of `nestbuf.load`.
    """

    def __init__(
        self,
        folder: Location,
        *,
        step: int | None = None,
        types: Iterable[type] = (),
        verify: bool = True,
        threads: int = 0,
        limits: Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._location = folder if step is None else step_in(folder, step)
        self._storage_options = storage_options
        self._types = tuple(types)
        self._loading = verify, threads, limits
        self._options()
        self._loader: Loader | None = None
        self._shards: _core.checkpoint.Shards | None = None
        self._entries: dict[str, _nesting.Entry] = {}

    def _options(self) -> _core.checkpoint.LoadOptions:
        verify, threads, limits = self._loading
        return save_load.load_options(verify or urls.is_url(self._location), threads, limits, None)

    @property
    def checkpoint_id(self) -> Location:
        return self._location

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Location) -> bool:
        return isinstance(checkpoint_id, str | os.PathLike)

    def reset(self, checkpoint_id: Location | None = None) -> None:
        self._location = checkpoint_id or self._location
        self._shards, self._loader, self._entries = None, None, {}

    # With `**kwargs`, DCP would answer an error by asking for metadata of this rank's own.
    def read_metadata(self) -> Metadata:
        """Reads and checks the index, and no part."""
        self.reset()
        step = latest_step(self._location, storage_options=self._storage_options)
        location = self._location if step is None else step_in(self._location, step)
        shards = _core.checkpoint.Shards(
            files.location(location, self._storage_options), self._options()
        )
        root = shards.root()
        state = _nesting.call_in_progress().get("state_dict")
        self._loader = Loader(None, None, self._types, root.file, state)
        self._loader.classes.read_template()
        entries: dict[str, _nesting.Entry] = {}
        room = _NAME_BYTES
        for entry in _nesting.entries_in(root, self._loader):
            name = ".".join(map(str, entry.steps))
            room += _NAME_BYTES_EACH - len(name)
            if room < 0:
                raise LimitError(f"{root.file}: its paths are too long to be DCP's names")
            if entries.setdefault(name, entry) is not entry:
                raise UsageError(f"{root.file}: DCP has one name, {name!r}, for two saved values")
        self._shards, self._entries = shards, entries
        return Metadata(
            {name: _describe(entry.part) for name, entry in entries.items()},
            planner_data={name: entry.steps for name, entry in entries.items()},
            storage_meta=StorageMeta(checkpoint_id=location),
        )

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        if self._shards is None:
            self.read_metadata()

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        assert self._shards is not None
        return LoadPlan(plan.items, self._shards.identity(), plan.planner_data)

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        for rank, plan in enumerate(plans):
            if plan.storage_data != plans[0].storage_data:
                raise UsageError(f"ranks 0 and {rank} found different checkpoints in the folder")
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        assert self._shards is not None
        batch = _Batch(self._shards, planner)
        places = _nesting.Places(getattr(planner, "original_state_dict", None))
        try:
            for item in plan.items:
                entry = self._entries[item.storage_index.fqn]
                if item.type is LoadItemType.BYTE_IO:
                    self._read_value(item, entry.part, planner, places)
                else:
                    spec: Any = entry.part.spec()
                    batch.add(item, entry.path, torch_adapter.torch_dtype(spec[0]))
            batch.flush()
        finally:
            self.reset()  # Closes the files.
        return completed(None)

    def _read_value(
        self,
        item: ReadItem,
        part: _core.checkpoint.Part,
        planner: LoadPlanner,
        places: _nesting.Places,
    ) -> None:
        name = item.dest_index.fqn
        steps = getattr(planner, "mappings", {}).get(name, (name,))
        container, key = places.find(steps) or (None, None)
        old = None if container is None else container[key]
        if isinstance(old, torch.Tensor):
            raise UsageError(f"{part.file}: at {name}: what is saved is no PyTorch tensor")
        assert self._loader is not None
        value = part.load(self._loader, False)
        if any(map(stand_ins.is_stand_in, classes_in(value))):
            raise UsageError(f"{part.file}: at {name}: pass types= the classes of {value!r:.200}")
        # The default planner would unpickle it, and put it under its key turned into text.
        is_default = type(planner).load_bytes is DefaultLoadPlanner.load_bytes
        if container is not None and (is_default or not places.has_text_keys(steps)):
            container[key] = value
        else:
            pickled = io.BytesIO()
            torch.save(value, pickled)
            pickled.seek(0)
            planner.load_bytes(item, pickled)
