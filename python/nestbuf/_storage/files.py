"""Paths, URLs and binary file objects, as the extension takes them."""

from __future__ import annotations

import errno
import io
import os
import re
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any, TypeAlias

from .. import _core
from .._errors import CorruptError, UsageError
from . import urls
from .url_storage import UrlStorage
from .urls import StorageOptions

FilePath: TypeAlias = "str | os.PathLike[str] | os.PathLike[bytes] | bytes"
File: TypeAlias = "FilePath | IO[bytes]"


def local_name(path: FilePath, user: str) -> bytes:
    """Refuses a URL, which the system would take for a path below a folder such as "s3:"."""
    text = os.fsdecode(path)
    if urls.is_url(text):
        raise UsageError(f"{user} takes a local path, not the URL {urls.label(text)}")
    start = re.match(r"[A-Za-z][A-Za-z0-9+.-]+:(?=/)", text)
    if start and not os.path.isdir(start[0]):
        raise UsageError(
            f"{urls.label(text)!r} looks like a URL that has lost a slash, as one does in a "
            "pathlib.Path. If it is a local path, put './' before it"
        )
    return os.fsencode(text)


def is_data(given: object) -> bool:
    """Whether these are a checkpoint's bytes. Each has a zero byte, which no file's name has."""
    is_bytes = isinstance(given, bytes) and b"\0" in given
    return is_bytes or isinstance(given, bytearray | memoryview)


def writes_over(file: Any, other: Any) -> bool:
    """Whether a write to a file object would spoil `other`, a file's name or a file object."""
    if not hasattr(file, "write"):
        return False
    try:
        own = os.fstat(file.fileno())
        theirs = os.stat(other.fileno() if hasattr(other, "fileno") else os.fspath(other))
        return file is other or (os.path.samestat(own, theirs) and file.tell() < own.st_size)
    except (AttributeError, OSError, TypeError, ValueError):  # One is not a local file.
        return file is other


def resolve(file: File, storage_options: StorageOptions) -> bytes | str | IO[bytes]:
    """A local file's name as bytes, a URL as a string, or the file object."""
    if not isinstance(file, str | bytes | os.PathLike):
        return file
    if is_data(file):
        raise UsageError(
            "expected a file name: bytes in memory are read by nestbuf.loads, or in an io.BytesIO"
        )
    if not urls.is_url(file):
        return local_name(file, "this")
    url = os.fsdecode(file)
    path = urls.local_path(url, storage_options)
    return url if path is None else os.fsencode(path)


def located(place: bytes | str, storage_options: StorageOptions) -> _core.checkpoint.Location:
    """A name that `resolve` gave, with the storage that it lies in."""
    return place if isinstance(place, bytes) else (UrlStorage(storage_options), place)


def location(folder: FilePath, storage_options: StorageOptions) -> _core.checkpoint.Location:
    place = resolve(os.fspath(folder), storage_options)
    assert isinstance(place, bytes | str)
    return located(place, storage_options)


def target(file: FilePath, storage_options: StorageOptions) -> _core.checkpoint.Location:
    """The `location` of a file to write. At any URL, the folders come with the object."""
    place = location(file, storage_options)
    if isinstance(place, bytes) and urls.is_url(file):
        os.makedirs(os.path.dirname(place), exist_ok=True)
    return place


def locate_argument(name: bytes) -> _core.checkpoint.Location:
    """For the command, which reports only nestbuf's own errors in one line."""
    if not urls.is_url(name):
        return name
    try:
        urls.locate(os.fsdecode(name), None)
    except ImportError as error:
        raise UsageError(str(error)) from None
    return location(name, None)


def _check_binary(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise UsageError("the file is open in text mode: open it with 'rb' or 'wb'")
    if not callable(getattr(file, method, None)):
        raise TypeError(f"expected a path or a binary file object, not a {type(file).__name__}")


def writer(file: Any) -> Callable[[bytes], None]:
    _check_binary(file, "write")

    def write(data: bytes) -> None:
        # Only a raw file may take less than all.
        if not isinstance(file, io.RawIOBase):
            file.write(data)
            return
        rest = memoryview(data)
        while rest:
            count = file.write(rest)
            if not count:
                raise BlockingIOError(errno.EAGAIN, "the file object takes no more bytes")
            rest = rest[count:]

    return write


# What was read of a file object that cannot seek, if it held several checkpoints.
_read_ahead: weakref.WeakKeyDictionary[Any, io.BytesIO] = weakref.WeakKeyDictionary()


def open_object(
    file: Any, options: _core.checkpoint.LoadOptions
) -> tuple[_core.checkpoint.Part, Callable[[], object]]:
    """The checkpoint at a file object's position, and a function that moves the position past it.

    It is read in ranges if the file object can seek.
    """
    _check_binary(file, "read")
    if isinstance(file, io.IOBase) and file in _read_ahead:
        file = _read_ahead[file]
    elif not (hasattr(file, "seekable") and file.seekable()):
        data = file.read()
        try:
            return _core.checkpoint.open_buffer(data, options), lambda: None
        except CorruptError:
            if not isinstance(file, io.IOBase):
                raise
            file = _read_ahead.setdefault(file, io.BytesIO(data))
    start = file.tell()
    file.seek(0, os.SEEK_END)
    size = max(file.tell() - start, 0)
    if start > 0 and size == 0:
        raise UsageError("the file object is at its end: call seek(0) to read it from its start")
    lock = threading.Lock()

    def read(offset: int, count: int) -> Any:
        with lock:
            file.seek(start + offset)
            return file.read(count)

    label = getattr(file, "name", "")
    label = os.fsencode(label) if isinstance(label, str | bytes) else b""
    try:
        part = _core.checkpoint.open_ranges(read, label, size, options)
    except CorruptError:
        whole, size = size, _core.checkpoint.first_size(read, size)
        if size == whole:
            raise
        part = _core.checkpoint.open_ranges(read, label, size, options)
    return part, lambda: file.seek(start + size)
