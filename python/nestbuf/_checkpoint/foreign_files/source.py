"""A file that is read piece by piece, and arrays whose elements stay in it until they are needed.

Nothing is mapped, since touching the mapping of a truncated file kills the process.
"""

from __future__ import annotations

import collections
import contextlib
import math
import os
import stat
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from ..._errors import CorruptError, Error, UnsupportedError
from ..._frameworks import host
from ..._frameworks.interface import Deferred
from ..._storage.url_storage import UrlStorage


class Source:
    """An open file. It is closed when the last array that reads from it is dropped."""

    def __init__(self, name: str, storage: UrlStorage | None, label: str = "") -> None:
        """With a `storage` the name is a URL, and a temporary copy is read.

        `label` starts each message, for a file other than the one that the user named.
        """
        self.name, self._label = name, label
        if storage is None and not stat.S_ISREG(os.stat(name).st_mode):
            raise UnsupportedError(f"{label}it is not a regular file")
        self.file = storage.download(name) if storage else open(name, "rb")  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self._version = self._current_version()
        self.size = self._version[0]

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self.file.fileno())
        return status.st_size, status.st_mtime_ns

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a parser's errors into nestbuf's, and fails if the file has changed."""
        try:
            yield
        except Error as error:
            raise type(error)(self._label + error.reason) from None
        except Exception as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None) is not None:
                raise
            raise CorruptError(f"{self._label}cannot read it: {error!s:.300}") from None
        finally:
            if self._current_version() != self._version:
                reason = "the file was truncated or overwritten while it was being read"
                raise CorruptError(self._label + reason) from None

    def read(self, offset: int, size: int) -> bytes:
        """Shorter than `size` only at the end of the file. Any thread may call it."""
        parts = []
        while size > 0 and (part := os.pread(self.file.fileno(), min(size, 1 << 30), offset)):
            parts.append(part)
            offset, size = offset + len(part), size - len(part)
        return b"".join(parts)


class Extent:
    """A range of a file's bytes."""

    can_seek = True

    def __init__(self, source: Source, start: int, size: int) -> None:
        self.source, self.start, self.size = source, start, size

    def read(self, offset: int, size: int) -> bytes:
        return self.source.read(self.start + offset, min(size, self.size - offset))


class RecentExtents:
    """Holds the last few extents that had to be read whole. Any thread may use it."""

    _SLOTS = 2
    # Views of several extents may take turns. Holding on to those keeps the time linear.
    _MOST_READINGS = 4

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[Extent, bytes] = {}
        self._recent: collections.deque[Extent] = collections.deque()
        self._readings: collections.Counter[Extent] = collections.Counter()

    def get(self, extent: Extent) -> bytes:
        with self._lock:
            if extent not in self._held:
                if len(self._recent) == self._SLOTS:
                    del self._held[self._recent.popleft()]
                self._held[extent] = extent.read(0, extent.size)
                self._readings[extent] += 1
                if self._readings[extent] < self._MOST_READINGS:
                    self._recent.append(extent)
            return self._held[extent]


class Elements:
    """Where an array's elements are in an extent. Strides are in bytes, and None if row-major."""

    def __init__(
        self,
        extent: Extent,
        start: int,
        item_size: int,
        dims: tuple[int, ...],
        strides: tuple[int, ...] | None,
    ) -> None:
        self._extent, self._start = extent, start
        self._item_size, self._dims, self._strides = item_size, dims, strides
        self.identity = extent, start, dims, strides

    @property
    def strides(self) -> tuple[int, ...]:
        axes = range(1, len(self._dims) + 1)
        return self._strides or tuple(self._item_size * math.prod(self._dims[n:]) for n in axes)

    @property
    def address(self) -> tuple[int, int]:
        """A `Deferred.address`, for which each extent counts as a device of its own.

        Like real memory, an extent starts on a page, and not at null.
        """
        return id(self._extent), 4096 + self._start

    def read(self, recent: RecentExtents, offset: int, size: int) -> Any:
        """These bytes of the row-major order."""
        import numpy

        with self._extent.source.reading():
            if self._strides is None and self._extent.can_seek:
                data = self._extent.read(self._start + offset, size)
                return numpy.frombuffer(data, numpy.uint8, size)
            whole, item = recent.get(self._extent), f"V{self._item_size}"
            dims = self._dims if self._strides else (math.prod(self._dims),)
            array = numpy.ndarray(dims, item, whole, self._start, self._strides)
            return host.piece_reader(array, numpy.ascontiguousarray)(offset, size)


class StandIns:
    """The arrays in a state that have only a dtype and dims, and where their elements are."""

    def __init__(self) -> None:
        # By id. The arrays are held so that no other object can get their ids.
        self._places: dict[int, tuple[Any, Elements]] = {}
        self._recent = RecentExtents()

    def add(self, array: Any, elements: Elements) -> None:
        self._places[id(array)] = array, elements

    def deferred(self, array: Any, dtype: str, dims: tuple[int, ...]) -> Deferred:
        elements = self._places[id(array)][1]
        return Deferred(
            dtype,
            dims,
            lambda offset, size: elements.read(self._recent, offset, size),
            (dtype, elements.identity),
            strides=None if host.is_packed(dtype) else elements.strides,
            address=elements.address,
        )

    def __contains__(self, array: Any) -> bool:
        return id(array) in self._places
