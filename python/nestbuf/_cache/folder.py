"""The files of one function's disk cache, and the removal of the least recently used."""

from __future__ import annotations

import contextlib
import heapq
import os
import re
import time
from collections.abc import Callable

from .. import _core

_is_entry = re.compile(r"[0-9a-f]{32}\.nestbuf").fullmatch
_ABANDONED_AFTER = 3600  # Seconds, after which a draft counts as that of a killed process.
_SHARES = 16
_SMALL_BYTES = 16 << 10


def _touch(file: str | int) -> int:
    """Marks it as used. The file system's own clock is too coarse to order calls."""
    now = time.time_ns()
    with contextlib.suppress(OSError):
        os.utime(file, ns=(now, now))
    return now


def read_small(file: str) -> bytes | None:
    """Marks the file as used, and gives its bytes unless they are many."""
    descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    try:
        _touch(descriptor)
        data = os.read(descriptor, _SMALL_BYTES)
        return data if len(data) < _SMALL_BYTES and not os.read(descriptor, 1) else None
    finally:
        os.close(descriptor)


def _remove(file: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(file)


class Folder:
    """It keeps its own account of the files. Since other processes add some too, it lists them
    again whenever it has itself added a sixteenth, which costs little for each.
    """

    def __init__(self, path: str, max_files: int | None, max_bytes: int | None) -> None:
        self.path = path
        self._max_files = float("inf") if max_files is None else max_files
        self._max_bytes = float("inf") if max_bytes is None else max_bytes
        self._heap: list[tuple[int, str, int]] = []  # Each file's time of use, path and size.
        self._bytes = 0
        self._files_until_listing = self._bytes_until_listing = 0.0

    def _list(self, is_wanted: Callable[[str], object]) -> list[tuple[int, str, int]]:
        found = []
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for name in filter(is_wanted, os.listdir(self.path)):
                with contextlib.suppress(FileNotFoundError):
                    status = os.stat(file := f"{self.path}/{name}")
                    found.append((status.st_mtime_ns, file, status.st_size))
        return found

    def _take_stock(self) -> None:
        files = sorted(self._list(_is_entry))
        self._heap, self._bytes = files, sum(size for _, _, size in files)
        self._files_until_listing = len(files) // _SHARES
        self._bytes_until_listing = self._max_bytes / _SHARES
        for used, file, _ in self._list(_core.checkpoint.is_temporary_name):
            if time.time() - used / 1e9 > _ABANDONED_AFTER:
                _remove(file)

    def draft(self) -> str:
        """A new name for a file that is no entry yet."""
        return f"{self.path}/{_core.checkpoint.temporary_name()}"

    def newest(self, count: int) -> list[str]:
        self._take_stock()
        return [file for _, file, _ in heapq.nlargest(count, self._heap)]

    def add(self, file: str, is_new: bool) -> None:
        """Takes note of a file that was just written, and makes room for it."""
        used = _touch(file)
        try:
            size = os.stat(file).st_size
        except FileNotFoundError:
            return
        if size > self._max_bytes:
            return _remove(file)
        self._files_until_listing -= 1
        self._bytes_until_listing -= size
        if not is_new or self._files_until_listing < 0 or self._bytes_until_listing < 0:
            self._take_stock()
        else:
            heapq.heappush(self._heap, (used, file, size))
            self._bytes += size
        with contextlib.suppress(IndexError):
            while len(self._heap) > self._max_files or self._bytes > self._max_bytes:
                self._remove_oldest()

    def _remove_oldest(self) -> None:
        used, file, size = heapq.heappop(self._heap)
        with contextlib.suppress(FileNotFoundError):
            if (since := os.stat(file).st_mtime_ns) > used:
                return heapq.heappush(self._heap, (since, file, size))
            os.unlink(file)
        self._bytes -= size

    def size(self) -> int:
        return len(self._list(_is_entry))

    def clear(self) -> None:
        for _, file, _ in self._list(_is_entry):
            _remove(file)
        self._take_stock()
