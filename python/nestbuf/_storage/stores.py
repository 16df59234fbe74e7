"""Reading and writing one name of any fsspec store. Errors are the client's own."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import re
import stat
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias

from .. import _core
from .urls import named, other_reason

Fetch: TypeAlias = Callable[[int, int], Iterable[Any]]
"""From an offset and a count, the buffers that make up the answer to one request."""
Check: TypeAlias = Callable[[], None]
"""Raises if the object has been replaced, for a store that would then give the new bytes."""

_MIB = 1 << 20
_BYTES_IN_FLIGHT = 256 * _MIB
CONNECTIONS = 64
HEAD_SIZE = 4 << 10  # Enough to tell the format.
TAIL_SIZE = 32 << 10  # The footer, and most likely the manifest.
_COPY_SECONDS = 600
_ABANDONED_SECONDS = 24 * 60 * 60
_VERSIONS = re.compile("(?i)^size$|etag|^generation$|mtime|modif")  # Among the keys of `info`.

_locks: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()


def _lock_of(store: Any) -> threading.RLock:
    """The files of a store such as SFTP share one connection, and the library reads on threads."""
    return _locks.setdefault(store, threading.RLock())


def error_code(error: OSError) -> str | None:
    """What an S3 server has answered, such as "NoSuchBucket"."""
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None


class StoredObject:
    """An open object, as the extension reads it. Thread-safe. Its two ends are fetched once."""

    def __init__(
        self, url: str, size: int, fetch: Fetch, concurrency: int, check: Check | None = None
    ) -> None:
        self.size, self.batch_size = size, 32 * _MIB
        if concurrency > 1:  # Larger requests cost less, as long as there are 32 to send at once.
            self.batch_size = min(max(size // _MIB // 32, 4), 8) * _MIB
        self.concurrency = min(concurrency, _BYTES_IN_FLIGHT // self.batch_size)
        self.head: bytes | None = None
        self.tail: bytes | None = None
        self._url, self._fetch, self._check = url, fetch, check
        self._lock = threading.Lock()

    def pieces(self, offset: int, count: int, /) -> Iterator[Any]:
        with named(self._url):
            tail_start = max(self.size - TAIL_SIZE, 0)
            with self._lock:
                if offset >= tail_start and self.tail is None:
                    self.tail = b"".join(self._fetch(tail_start, self.size - tail_start))
                elif offset < tail_start and offset + count <= HEAD_SIZE and self.head is None:
                    self.head = b"".join(self._fetch(0, HEAD_SIZE))
            if self.tail is not None and offset >= tail_start:
                pieces: Iterable[Any] = [memoryview(self.tail)[offset - tail_start :][:count]]
            elif self.head is not None and offset + count <= HEAD_SIZE:
                pieces = [memoryview(self.head)[offset:][:count]]
            else:
                pieces = self._fetch(offset, count)
            yield from pieces
            has_checksums = (self.head or self.tail or b"").startswith(_core.checkpoint.MAGIC)
            if self._check and not has_checksums:
                self._check()


class Draft(Protocol):
    """An object that is being written. It appears only when it is committed."""

    def expect(self, size: int) -> None: ...
    def write(self, data: bytes) -> None: ...
    def commit(self) -> None: ...
    def discard(self) -> None: ...


class Entry:
    """A name in a store. A class for one kind of store overrides what that can do better."""

    def __init__(self, url: str, store: Any, path: str) -> None:
        self.url, self.store, self.path = url, store, path

    def is_in_bucket(self) -> bool:
        """Any other store has real folders, and is used by one thread at a time."""
        store = self.store
        while store.protocol == "dir":  # This wrapper is asynchronous whatever it wraps.
            store = store.fs
        return bool(store.async_impl)

    def names(self) -> list[str]:
        """The entries of this folder, sorted. Empty only if the store says that there is none."""
        self.store.invalidate_cache(self.path)
        try:
            entries = self.store.ls(self.path, detail=False)
        except (FileNotFoundError, NotADirectoryError) as error:
            if other_reason(error, self.url) or error_code(error) == "NoSuchBucket":
                raise  # A run would pass for a new one, and the training would start over.
            return []
        # An object is listed as its own entry, and so is the marker that some tools give a folder.
        inside = {each.rstrip("/") for each in entries if each.strip("/") != self.path.strip("/")}
        return sorted(each.rpartition("/")[2] for each in inside)

    def open(self) -> StoredObject:
        """Raises `FileNotFoundError` or `IsADirectoryError`.

        Once a `.nestbuf` file is replaced a read may give the new bytes, so its checksums must be
        verified. Any other file is checked here, with a request after each read.
        """
        from fsspec.asyn import AsyncFileSystem  # type: ignore[import-untyped]

        self.store.invalidate_cache(self.path)  # An old listing would give an old size.
        # A wrapper, such as that of `dir::`, is asynchronous whatever it wraps.
        if isinstance(self.store, AsyncFileSystem) and not hasattr(self.store, "fs"):
            return self._open_for_ranges()
        file = self.open_file()
        lock = _lock_of(self.store)

        def fetch(offset: int, count: int) -> list[bytes]:
            with lock:
                file.seek(offset)
                return [file.read(count)]

        # A file with `details` makes a request for each read. Any other is a handle, as on a disk.
        check = self._check_against(file.details) if hasattr(file, "details") else None
        return StoredObject(self.url, file.seek(0, os.SEEK_END), fetch, 1, check)

    def _check_against(self, details: dict[str, Any]) -> Check:
        def check() -> None:
            self.store.invalidate_cache(self.path)
            now = self.store.info(self.path)
            if any(
                _VERSIONS.search(key) and now.get(key, old) != old for key, old in details.items()
            ):
                raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

        return check

    def open_file(self) -> Any:
        try:
            file = self.store.open(self.path, "rb", cache_type="none")
        except (FileNotFoundError, ValueError):  # The latter is for a whole bucket.
            if not self.store.isdir(self.path):
                raise
        else:
            if getattr(file, "details", {}).get("type") != "directory":
                # memory:// gives all readers the same file object, and so one position.
                return io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else file
        raise IsADirectoryError("Is a folder")

    def _open_for_ranges(self) -> StoredObject:
        details = self.store.info(self.path)
        if details["type"] == "directory":
            raise IsADirectoryError("Is a folder")
        # A web server need not tell the size, and may answer a request for a range with all.
        whole = self.store.cat_file(self.path) if details["size"] is None else None
        size = details["size"] if whole is None else len(whole)

        def fetch(offset: int, count: int) -> list[Any]:
            nonlocal whole
            if whole is None:
                data = self.store.cat_file(self.path, start=offset, end=offset + count)
                if len(data) <= count:
                    return [data]
                whole = data
            return [memoryview(whole)[offset : offset + count]]

        return StoredObject(self.url, size, fetch, CONNECTIONS, self._check_against(details))

    def draft(self, put: str) -> Draft:
        """`put` is the name of a `Storage::Put`. A rival makes `commit` raise `FileExistsError`."""
        if put == "exclusive" and self.is_in_bucket():
            return OneRequest(self, mode="create")
        return _Move(self, put == "exclusive")

    def copy_from(self, path: str, has_begun: Callable[[], None] = lambda: None) -> None:
        """Within the store. Azure, for one, answers at once, and copies afterwards."""
        # Meanwhile the target is missing, empty or old. Anything else is a rival's later save.
        unfinished = {None, (0, b""), self._ending(self.path)} - {self._ending(path)}
        self.store.cp_file(path, self.path)
        has_begun()
        deadline = time.monotonic() + _COPY_SECONDS
        while self._ending(self.path) in unfinished:
            if time.monotonic() > deadline:
                raise TimeoutError("the store has not finished its copy")
            time.sleep(0.1)

    def _ending(self, path: str) -> tuple[int, bytes] | None:
        self.store.invalidate_cache(path)
        with contextlib.suppress(FileNotFoundError):
            size = self.store.size(path)
            span = {"start": max(size - HEAD_SIZE, 0), "end": size}
            return size, bytes(self.store.cat_file(path, **span)) if size else b""
        return None

    def remove(self) -> None:
        """Only an empty folder, if the URL ends with a slash."""
        store, path = self.store, self.path
        with contextlib.nullcontext() if self.is_in_bucket() else _lock_of(store):
            store.invalidate_cache(path)
            if not self.url.endswith("/"):
                store.rm_file(path)
            elif store.isdir(path) and not store.ls(path):
                store.rmdir(path)

    def abort_uploads(self, is_dead: Callable[[str], bool]) -> None:
        """Those to names in this folder."""


class OneRequest:
    """A draft in memory. The clients of buckets can put it on the condition that there is none."""

    def __init__(self, entry: Entry, **options: str) -> None:
        self._entry, self._options = entry, options
        self.pieces: list[bytes] = []

    def expect(self, size: int) -> None:
        pass

    def write(self, data: bytes) -> None:
        self.pieces.append(data)

    def commit(self) -> None:
        self._entry.store.pipe_file(self._entry.path, b"".join(self.pieces), **self._options)

    def discard(self) -> None:
        pass


def _keep_permissions(store: Any, old: str, new: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if "sftp" in store.protocol:  # Its class has no `chmod`, and tells no mode.
            chmod, modes = store.ftp.chmod, [store.ftp.stat(path).st_mode for path in (old, new)]
        elif hasattr(store, "chmod"):
            chmod, modes = store.chmod, [store.info(path).get("mode") for path in (old, new)]
        else:
            return
        if isinstance(modes[0], int) and modes[0] != modes[1]:
            chmod(new, stat.S_IMODE(modes[0]))


@functools.lru_cache(maxsize=1024)
def _clear_dead_drafts(store: Any, folder: str) -> None:
    """Those that nobody has written to for a day. A process lists each folder only once."""
    with contextlib.suppress(Exception):  # The save goes on without this.
        for path in store.ls(folder, detail=False):
            is_draft = _core.checkpoint.is_temporary_name(path.rpartition("/")[2])
            if is_draft and store.modified(path).timestamp() < time.time() - _ABANDONED_SECONDS:
                store.rm_file(path)


class _Move:
    """A draft beside the target, which then takes its place."""

    def __init__(self, entry: Entry, exclusive: bool) -> None:
        store = entry.store
        if store.isdir(entry.path):
            raise IsADirectoryError("Is a folder")
        folder, slash, _ = entry.path.rpartition("/")
        _clear_dead_drafts(store, folder)
        self._entry, self._exclusive, self._is_copying = entry, exclusive, threading.Event()
        self._temporary = folder + slash + _core.checkpoint.temporary_name()
        try:
            self._file = store.open(self._temporary, "wb")
        except FileNotFoundError:  # This store has real folders.
            store.makedirs(folder, exist_ok=True)
            self._file = store.open(self._temporary, "wb")
        self._is_empty, self._lock = True, _lock_of(store)

    def expect(self, size: int) -> None:
        pass

    def write(self, data: bytes) -> None:
        with self._lock:
            if self._is_empty:  # So that no more people can read the new state than the old.
                _keep_permissions(self._entry.store, self._entry.path, self._temporary)
                self._is_empty = False
            self._file.write(data)

    def commit(self) -> None:
        from fsspec import AbstractFileSystem  # type: ignore[import-untyped]

        store, path = self._entry.store, self._entry.path
        self._file.close()
        store.invalidate_cache(path)
        if self._exclusive and store.exists(path):
            raise FileExistsError
        # The default `mv` copies too, but takes a name with brackets for a pattern.
        if type(store).mv is AbstractFileSystem.mv:
            self._entry.copy_from(self._temporary, self._is_copying.set)
            store.rm_file(self._temporary)
            return
        store.mv(self._temporary, path)
        store.invalidate_cache(self._temporary)
        if store.exists(self._temporary):  # WebHDFS, for one, does not say that it has refused.
            reason = "the store does not move a file over another: remove the old one first"
            raise OSError(errno.ENOTSUP, reason)

    def discard(self) -> None:
        with contextlib.suppress(Exception):
            self._file.close()
        if not self._is_copying.is_set():  # The store may still be reading it.
            self._entry.store.rm_file(self._temporary)
