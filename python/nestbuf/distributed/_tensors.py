"""Reads a rank's shards: first to see that all of them can be loaded, and then into the state."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torch.distributed.checkpoint.planner import LoadPlanner, ReadItem

from .. import _core
from .._errors import StructureError, UsageError
from .._frameworks.torch_adapter import TORCH
from ._saved import Node, Saved
from ._storage import as_stored, at, check_storage

# Enough to keep threads busy. It bounds the copies that tensors on a device are read through.
_BATCH_BYTES = 256 << 20


class Box(NamedTuple):
    """Some of a saved tensor."""

    node: Node
    dtype: torch.dtype
    offsets: torch.Size
    lengths: torch.Size

    @property
    def nbytes(self) -> int:
        return math.prod(self.lengths) * self.dtype.itemsize

    def request(self, out: torch.Tensor | None) -> tuple[Any, ...]:
        flat = None if out is None else out.as_strided((out.numel(),), (1,))
        memory = None if flat is None else flat.view(torch.uint8).numpy()
        place = (as_stored(counts, self.dtype) for counts in (self.offsets, self.lengths))
        return self.node.path, *place, memory


def read(
    saved: Saved, boxes: Sequence[Box], outs: Sequence[torch.Tensor | None] = ()
) -> list[torch.Tensor]:
    """The boxes, each in its contiguous `out` if it has one, or else in new memory."""
    tensors, requests = [], []
    for box, out in zip(boxes, outs or [None] * len(boxes), strict=True):
        tensors.append(
            torch.empty(box.lengths, dtype=box.dtype, device="cpu") if out is None else out
        )
        if box.node.path is None:
            whole = box.node.part.load(saved.loader, False).detach()
            ranges = (slice(o, o + n) for o, n in zip(box.offsets, box.lengths, strict=True))
            tensors[-1].copy_(whole[tuple(ranges)])
        elif box.nbytes:
            requests.append(box.request(tensors[-1]))
    saved.shards.read(requests)
    return tensors


class _Move:
    """A box on its way to a tensor of the state."""

    def __init__(self, item: ReadItem, box: Box, dtype: torch.dtype, target: Any) -> None:
        self.items, self.box, self.dtype = [item], box, dtype
        self.target: Any = target  # None if the planner makes it only when it is to be written.
        self.is_shared = False  # Whether any of its elements is also another.
        self.held: torch.Tensor | None = None

    @property
    def span(self) -> tuple[int, int]:
        """The addresses from the target's first byte to just past its last."""
        target = self.target
        last = sum(
            (dim - 1) * step for dim, step in zip(target.shape, target.stride(), strict=True)
        )
        return target.data_ptr(), target.data_ptr() + (last + 1) * target.element_size()

    def is_direct(self) -> bool:
        target = self.target
        return (
            type(target) is torch.Tensor
            and target.dtype == self.box.dtype
            and target.is_cpu
            and target.is_contiguous()
            and not (self.is_shared or target.is_conj() or target.is_neg())
        )


def _sharing(moves: list[_Move]) -> Iterator[list[_Move]]:
    """The groups whose targets may have elements in common, by a tie or a broadcast."""
    plain = (move for move in moves if type(move.target) is torch.Tensor)
    groups: list[list[_Move]] = []
    reach = "", 0
    for device, (start, end), _, move in sorted(
        (str(move.target.device), move.span, nth, move) for nth, move in enumerate(plain)
    ):
        if (device, start) >= reach:
            groups.append([])
        groups[-1].append(move)
        reach = max(reach, (device, end))
    return (g for g in groups if len(g) > 1 or (not g[0].target.is_contiguous() and _repeats(g[0])))


def _repeats(move: _Move) -> bool:
    """False only if no two of the target's elements are in one place."""
    extent = 1
    for step, dim in sorted(zip(move.target.stride(), move.target.shape, strict=True)):
        if dim > 1 and step < extent:
            return True
        extent += (dim - 1) * step
    return False


def _overwrite(target: torch.Tensor, source: torch.Tensor) -> None:
    for axis, step in enumerate(target.stride() if type(target) is torch.Tensor else ()):
        if step == 0:  # PyTorch refuses to write to a broadcast.
            target, source = target.narrow(axis, 0, 1), source.narrow(axis, 0, 1)
    with torch.inference_mode() if target.is_inference() else contextlib.nullcontext():
        target.copy_(source)


class Moves:
    """The tensors of one rank's plan. Nothing is changed before `write`."""

    def __init__(self, saved: Saved, planner: LoadPlanner) -> None:
        self._saved, self._planner = saved, planner
        self._moves: dict[Hashable, _Move] = {}
        # Another planner may hand out a new tensor, or one buffer, for each item.
        self._is_in_place = all(
            getattr(type(planner), method, None) is getattr(DefaultLoadPlanner, method)
            for method in ("resolve_tensor", "transform_tensor")
        )

    def _resolve(self, item: ReadItem) -> torch.Tensor:
        with at(item.dest_index.fqn):
            if self._is_in_place:
                check_storage(self._planner.lookup_tensor(item.dest_index))  # type: ignore[attr-defined]
            target = self._planner.resolve_tensor(item)
            if not self._is_in_place:
                check_storage(target)
            if target.shape != item.lengths:
                raise UsageError(
                    f"the plan has a shard of {list(item.lengths)}, "
                    f"but the tensor is {list(target.shape)}"
                )
        return target.detach()

    def add(self, item: ReadItem, node: Node, dtype: torch.dtype) -> None:
        if 0 in item.lengths:
            return
        target, box = self._resolve(item), Box(node, dtype, item.storage_offsets, item.lengths)
        move = _Move(item, box, target.dtype, target if self._is_in_place else None)
        key: Hashable = len(self._moves)
        if self._is_in_place and node.path is not None:  # What is tied on both sides is read once.
            key = TORCH.describe(target).identity, self._saved.shards.untied(node.path), box.offsets
        if self._moves.setdefault(key, move) is not move:
            self._moves[key].items.append(item)

    def _transfer(self, moves: list[_Move], sources: list[Any], scratch: list[Any]) -> None:
        """Writes to scratch tensors by the rules of `restore`, on casts and on shared elements."""
        if fault := _core.checkpoint.transfer(sources, scratch):
            name = moves[fault[0]].items[0].dest_index.fqn
            raise StructureError(f"{self._saved.file}: at {name}: {fault[1]}")

    def _cast(self, move: _Move, source: torch.Tensor) -> torch.Tensor:
        if source.dtype == move.dtype:
            return source
        result = torch.empty(source.shape, dtype=move.dtype, device="cpu")
        self._transfer([move], [source], [result])
        return result

    def _fetch(self, moves: list[_Move]) -> list[torch.Tensor]:
        """What each target is to hold."""
        wanted = [move for move in moves if move.held is None]
        sources = iter(read(self._saved, [move.box for move in wanted]))
        return [self._cast(m, next(sources)) if m.held is None else m.held for m in moves]

    def _try_together(self, group: list[_Move]) -> None:
        start = group[0].span[0] // 16 * 16
        size = -(-(max(move.span[1] for move in group) - start) // 16) * 16
        memory = torch.empty(size, dtype=torch.uint8, device="cpu")
        sources, scratch = [], []
        for move, source in zip(group, self._fetch(group), strict=True):
            target, move.is_shared = move.target, True
            source = source.conj().resolve_conj() if target.is_conj() else source
            source = -source if target.is_neg() else source
            # The extension cannot see the memory of every dtype, and only the bits count here.
            dtype = torch.uint8 if target.element_size() == 1 else target.dtype
            offset = (move.span[0] - start) // target.element_size()
            sources.append(source.view(dtype))
            scratch.append(memory.view(dtype).as_strided(target.shape, target.stride(), offset))
        self._transfer(group, sources, scratch)

    def check(self, verify: bool, hold_bytes: int) -> None:
        """Raises what `write` would. Up to `hold_bytes` in all are kept, and so read only once."""
        moves = list(self._moves.values())
        is_small = verify and sum(move.box.nbytes for move in moves) <= hold_bytes
        held = [move for move in moves if is_small or move.box.node.path is None]
        for move, tensor in zip(held, self._fetch(held), strict=True):
            move.held = tensor
        for group in _sharing(moves):
            self._try_together(group)
        unread = []
        for move in (move for move in moves if move.held is None and not move.is_shared):
            if move.dtype != move.box.dtype:
                self._fetch([move])
            elif verify:
                unread.append(move.box.request(None))
        self._saved.shards.read(unread)

    def write(self) -> None:
        batch, size = [], 0
        for move in self._moves.values():
            batch.append(move)
            size += move.box.nbytes
            if size >= _BATCH_BYTES:
                self._write(batch)
                batch, size = [], 0
        self._write(batch)

    def _write(self, moves: list[_Move]) -> None:
        direct = dict.fromkeys(move for move in moves if move.held is None and move.is_direct())
        read(self._saved, [move.box for move in direct], [move.target for move in direct])
        sources = iter(self._fetch([move for move in moves if move not in direct]))
        for move in moves:
            target = self._resolve(move.items[0]) if move.target is None else move.target
            if move in direct:
                TORCH.mark_changed(target)
            else:
                _overwrite(target, next(sources))
            for item in move.items:
                self._planner.commit_tensor(item, target)
