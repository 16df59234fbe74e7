"""Turns the reads of a `.nestbuf` file into few requests, without fetching much else."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable

_CHUNK = 1 << 20  # Restoring and streaming read a tensor in pieces of this size.
_MOST_AHEAD = 32 << 20
_MOST_BLOCKS = 16


@dataclasses.dataclass
class _Block:
    start: int
    data: bytes
    unused: int


class ReadAhead:
    """A thread-safe `read(offset, count)` over a `fetch` of that form for which each call is dear.

    A small read near the last one fetches what follows it too, but never so much that the bytes
    fetched and not used come to more than half of those used. So requests grow during a scan, also
    one that threads make a little out of order, and a lone read fetches only its own bytes.
    """

    batch_size = 256 << 20
    """The extension asks for up to this many adjacent bytes at once when it loads tensors."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size = fetch, size
        # The footer, and most likely the manifest, which has 16 bytes for each MiB of tensors.
        self._tail_start = max(size - (32 << 10) - (size >> 15), 0)
        self._tail: bytes | None = None
        self._blocks: list[_Block] = []  # The oldest first.
        self._position = self._used = self._fetched = 0  # Of the small reads.
        self._lock = threading.Lock()

    def __call__(self, offset: int, count: int) -> bytes | memoryview:
        end = min(offset + count, self._size)
        with self._lock:
            if offset >= self._tail_start:
                if self._tail is None:
                    self._tail = self._fetch(self._tail_start, self._size - self._tail_start)
                return memoryview(self._tail)[offset - self._tail_start : end - self._tail_start]
            if count > _CHUNK:
                return self._fetch(offset, end - offset)
            pieces = []
            while offset < end and (piece := self._piece(offset, end)):
                pieces.append(piece)
                offset += len(piece)
            return b"".join(pieces)

    def _piece(self, offset: int, end: int) -> memoryview:
        """The start of the range. Empty if the object ends before it."""
        held = (block for block in self._blocks if 0 <= offset - block.start < len(block.data))
        block = next(held, None) or self._add_block(offset, end)
        piece = memoryview(block.data)[offset - block.start : end - block.start]
        self._position = offset + len(piece)
        used = min(len(piece), block.unused)
        self._used += used
        block.unused -= used
        # One chunk is worth keeping: the next row of a tensor may be in it too.
        if not block.unused and len(block.data) > _CHUNK:
            self._blocks = [other for other in self._blocks if other is not block]
        return piece

    def _add_block(self, offset: int, end: int) -> _Block:
        if abs(offset - self._position) <= _MOST_AHEAD:
            ahead = self._used * 3 // 2 - self._fetched
            limit = min((b.start for b in self._blocks if b.start > offset), default=self._size)
            end = max(end, min(end + ahead, offset + _MOST_AHEAD, limit))
        data = self._fetch(offset, end - offset)
        self._fetched += len(data)
        blocks = self._blocks
        blocks.append(_Block(offset, data, len(data)))
        while len(blocks) > _MOST_BLOCKS or sum(len(b.data) for b in blocks) > 2 * _MOST_AHEAD:
            del blocks[0]
        return blocks[-1]
