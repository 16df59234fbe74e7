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
from .._errors import UsageError
from .._frameworks import torch_attributes
from .._frameworks.torch_adapter import TORCH
from .._limits import Limits
from .._storage import files, urls
from . import _internals, _state
from ._saved import ABSENT, Node, Saved
from ._storage import Location, at, completed, latest_step, step_in
from ._survey import attributes_word
from ._tensors import Moves

# A rank that needs no more than this keeps what it has verified, and does not read it again.
_HELD_BYTES, _HELD_BYTES_FROM_URL = 16 << 20, 1 << 30


def _describe(node: Node, is_value: bool) -> TensorStorageMetadata | BytesStorageMetadata:
    """A tensor is one chunk to the planner, which so asks for each local shard in one piece."""
    spec = None if is_value else node.tensor_spec()
    if spec is None:
        return BytesStorageMetadata()
    dtype, size = spec
    whole = ChunkStorageMetadata(torch.Size([0] * len(size)), size)
    return TensorStorageMetadata(TensorProperties(dtype), size, [whole])


def _check_attributes(node: Node, tensor: Any) -> None:
    """A tensor that is overwritten keeps its Python attributes, so they must be the saved ones."""
    if torch_attributes.word_in(saved := node.part.attributes):
        with at(node.name):
            TORCH.restored_attributes(saved, attributes_word(tensor), in_place=True)


class LoadRefused(BaseException):
    """Takes an error in `read_metadata` to the `CheckpointException` that `dcp.load` raises.

    DCP drops an `Exception` there, and PyTorch 2.10 then says only that the "metadata is None".
    """


class _Load:
    """One rank's side of a load. With no `call`, it can only tell the entries."""

    def __init__(
        self, shards: _core.checkpoint.Shards, types: Iterable[type], call: _internals.Call | None
    ) -> None:
        state = ABSENT if call is None else call.state
        known = [] if call is None else [*_state.containers_in(state), call.given]
        attributes = [_state.attributes_of(each) for each in known if isinstance(each, Mapping)]
        # The classes are taken at once, before the planner removes the state's objects.
        template = [state, attributes, [] if call is None else call.given]
        loader = Loader(None, None, types, shards.root().file, template)
        loader.classes.read_template()
        self.saved = Saved(shards, loader, *((0, 0) if call is None else (call.rank, call.ranks)))
        self.entries = self.saved.entries(state)
        if call is not None:
            _state.check_meta_tensors(call)
        self.snapshot = _state.Snapshot(state)
        self.items: list[ReadItem] | None = None

    def prepare(self, items: list[ReadItem], verify: bool, hold_bytes: int) -> None:
        """Does all that can fail, and changes nothing."""
        call = _internals.load_in_progress()
        planner = call.planner
        state = getattr(planner, "original_state_dict", None) or call.state
        self._moves, self._changes = Moves(self.saved, planner), _state.Changes(self.saved, call)
        places = _state.Places(state)
        for item in items:
            node, name = self.entries[item.storage_index.fqn][0], item.dest_index.fqn
            steps = getattr(planner, "mappings", {}).get(name, (name,))
            place = places.find(steps)
            old = None if place is None else place[0][place[1]]
            if item.type is not LoadItemType.BYTE_IO:
                spec: Any = node.tensor_spec()
                self.saved.note_use(node.name)
                self._moves.add(item, node, spec[0])
                _check_attributes(node, old)
                # The planner has made a new tensor for one that has no storage.
                if place is not None and isinstance(old, torch.Tensor) and old.is_meta:
                    self._changes.put(*place, planner.state_dict[name], steps)
            elif isinstance(old, torch.Tensor):
                raise UsageError(f"{node.part.file}: at {name}: what is saved is no PyTorch tensor")
            elif (value := self._changes.value(node, old)) is not ABSENT:
                # The default planner would unpickle it, and put it under its key turned into text.
                is_default = type(planner).load_bytes is DefaultLoadPlanner.load_bytes
                if place is not None and (is_default or not places.has_text_keys(steps)):
                    self._changes.put(*place, value, steps)
                else:
                    torch.save(value, pickled := io.BytesIO())
                    pickled.seek(0)
                    self._changes.later(planner.load_bytes, item, pickled)
        self._changes.complete(state)
        self._moves.check(verify, hold_bytes)
        self.saved.tell_of_substitutes()
        self.items = items

    def write(self) -> None:
        with _internals.ctrl_c_held():
            self._moves.write()
            self._changes.make()


class Reader(StorageReader):
    """Has `dcp.load` read a step, or a run's newest complete step, on any number of ranks.

    A rank opens only the parts, and reads and verifies only the chunks, that its shards need.
    All ranks check what they need before any writes, so after an error the state is as it was.
    One reader serves one load at a time.

    folder: a path that all ranks share, or an fsspec URL. DCP's `checkpoint_id` replaces it.
    step: the step to read, of the run in `folder`.
    types: classes of saved values, where the state that is loaded into does not have them.
    verify_first: False reads a large state once, not twice, but damage may leave it half loaded.
    storage_options: for the URL's file system.

    The other options are those of `nestbuf.load`.
    """

    # For a reader that was pickled without them.
    _verify_first = True
    _load: _Load | None = None

    def __init__(
        self,
        folder: Location,
        *,
        step: int | None = None,
        types: Iterable[type] = (),
        verify: bool = True,
        verify_first: bool = True,
        threads: int = 0,
        limits: Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._location = folder if step is None else step_in(folder, step)
        self._storage_options = storage_options
        self._types = tuple(types)
        self._loading = verify, threads, limits
        self._options()
        self._verify_first = verify_first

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
        self._load = None

    # With `**kwargs`, DCP would answer an error by asking for metadata of this rank's own.
    def read_metadata(self) -> Metadata:
        """Reads and checks the index. It opens a part only for a rank's own values."""
        if not _internals.is_loading():
            return self._read_metadata(None)
        try:
            return self._read_metadata(_internals.load_in_progress())
        except Exception as error:
            raise LoadRefused(f"{type(error).__name__}: {error}") from error

    def _read_metadata(self, call: _internals.Call | None) -> Metadata:
        self.reset()
        step = latest_step(self._location, storage_options=self._storage_options)
        location = self._location if step is None else step_in(self._location, step)
        shards = _core.checkpoint.Shards(
            files.location(location, self._storage_options), self._options()
        )
        self._load = load = _Load(shards, self._types, call)
        return Metadata(
            {name: _describe(*entry) for name, entry in load.entries.items()},
            planner_data={name: node.steps for name, (node, _) in load.entries.items()},
            storage_meta=StorageMeta(checkpoint_id=location),
        )

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        if self._load is None:
            self.read_metadata()
        assert self._load is not None
        self._load.snapshot.put_back()

    def _prepared(self, plan: LoadPlan) -> _Load:
        assert self._load is not None
        if self._load.items != plan.items:  # A planner may change a plan after it was checked.
            held = _HELD_BYTES_FROM_URL if urls.is_url(self._location) else _HELD_BYTES
            self._load.prepare(plan.items, self._verify_first, held)
        return self._load

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        """DCP tells every rank of an error here, before any has begun to write."""
        return LoadPlan(plan.items, self._prepared(plan).saved.shards.identity(), plan.planner_data)

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        found = [plan.storage_data for plan in _internals.gathered_plans()]
        for rank, identity in enumerate(found):
            if identity != found[0]:
                raise UsageError(f"ranks 0 and {rank} found different checkpoints in the folder")
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        try:
            self._prepared(plan).write()
        finally:
            self.reset()  # Closes the files.
        return completed(None)
