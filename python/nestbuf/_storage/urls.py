"""Objects at fsspec URLs. fsspec is imported by the first call that is given one.

What a store or its client raises becomes an `OSError` that names the URL.
"""

from __future__ import annotations

import contextlib
import errno
import io
import os
import posixpath
import re
import sys
import threading
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, TypeAlias

from .._errors import UsageError
from .read_ahead import ReadAhead

StorageOptions: TypeAlias = "Mapping[str, Any] | None"
Read: TypeAlias = Callable[[int, int], "bytes | memoryview"]
Write: TypeAlias = Callable[[bytes], None]

# The last protocol may follow others, as in "simplecache::s3://bucket/key".
_URL = re.compile(r"(?:\w+::)*[A-Za-z][A-Za-z0-9+.-]+://")
_ERRNOS: dict[type, int] = {
    FileExistsError: errno.EEXIST,
    FileNotFoundError: errno.ENOENT,
    IsADirectoryError: errno.EISDIR,
    PermissionError: errno.EACCES,
    TimeoutError: errno.ETIMEDOUT,
}


def is_url(file: object) -> bool:
    return isinstance(file, str | bytes | os.PathLike) and bool(_URL.match(os.fsdecode(file)))


def _secrets_in(url: str) -> list[tuple[int, int]]:
    """The places of a password and of a query, which may sign the URL, with their `:` or `?`.

    A `pathlib.Path` has lost a slash. On the web, a user's name may be a token itself.
    """
    patterns = [
        r"(?i)\bhttps?:/+([^/?]*@)",
        r":/+[^/:@]*(:(?:[^/]*|(?!\d+/)[^@]*))(?=@)",
        r"(\?[\w.-]+=.*)",
        r"(?i)\bhttps?:/[^?]*(\?.*)",
    ]
    return [found.span(1) for pattern in patterns for found in re.finditer(pattern, url, re.DOTALL)]


def label(url: str) -> str:
    """For messages: without its secrets."""
    hidden = {place for span in _secrets_in(url) for place in range(*span)}
    return "".join(letter for place, letter in enumerate(url) if place not in hidden)


def _redacted(text: str, url: str) -> str:
    """A client's message, which may quote any piece of the URL in any encoding."""
    text = text.replace(url, label(url))
    secrets = [url[start:end].strip(":?@") for start, end in _secrets_in(url)]
    # Short values of a query, such as a version number, would match by chance.
    pieces = [piece for secret in secrets for piece in re.split("[&=:]", secret) if len(piece) > 5]
    for piece in filter(None, secrets + pieces):
        plain = urllib.parse.unquote(piece)
        for form in (piece, plain, urllib.parse.quote(plain), urllib.parse.quote(plain, safe="")):
            text = text.replace(form, "***")
    return text


def _raise_for(url: str, error: Exception, cause: Exception) -> NoReturn:
    """The client's own error is left out if it could show a secret."""
    if not _secrets_in(url):
        raise error from cause
    try:
        raise error from None
    finally:
        error.__context__ = None


@contextlib.contextmanager
def _named(url: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        number = getattr(error, "errno", None) or _ERRNOS.get(type(error), errno.EIO)
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if type(error).__name__ == "FileExpired":  # From s3fs, which may not be installed.
            number, reason = errno.ESTALE, "the object was replaced while it was open"
        elif number == errno.ENOENT and reason in url:  # Often no more than the path.
            reason = "No such object"
        _raise_for(url, OSError(number, _redacted(reason, url), label(url)), error)


def _locate(url: str, storage_options: StorageOptions) -> tuple[Any, str]:
    """The store, and the path in it."""
    try:
        import fsspec  # type: ignore[import-untyped]
    except ImportError as error:
        advice = "a URL needs the package fsspec: pip install 'nestbuf[fsspec]'"
        raise ImportError(f"{label(url)}: {advice}", name="fsspec") from error
    if "::" in url.rpartition("://")[2]:
        raise UsageError(f"{label(url)}: a name cannot hold '::', at which fsspec would cut it off")
    # Schemes ignore case, but fsspec knows them in lower case only.
    scheme, separator, rest = url.partition("://")
    try:
        store, path = fsspec.core.url_to_fs(
            scheme.lower() + separator + rest, **(storage_options or {})
        )
    except ImportError as error:  # fsspec's message names the package to install.
        _raise_for(url, ImportError(_redacted(f"{url}: {error}", url)), error)
    except (ValueError, TypeError) as error:
        _raise_for(url, UsageError(_redacted(f"{url}: {error}", url)), error)
    except Exception:  # Some clients connect at once.
        with _named(url):
            raise
    return store, path


def local_path(url: str, storage_options: StorageOptions = None) -> str | None:
    """The path of a URL that leads to this machine's files, such as `file://`. Otherwise None."""
    if not re.match(r"(?i)(dir::)*(file|local)://", url):
        return None
    store, path = _locate(url, storage_options)
    while store.protocol == "dir":
        store, path = store.fs, posixpath.join(store.path, path)
    return str(path)


def names(url: str, storage_options: StorageOptions = None) -> list[str]:
    """The entries of a folder, sorted. Empty if there is no such folder."""
    store, path = _locate(url, storage_options)
    with _named(url):
        store.invalidate_cache(path)
        try:
            entries = store.ls(path, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
    # An object is listed as its own entry, and so is the marker that some tools give a folder.
    inside = {entry.rstrip("/") for entry in entries if entry.strip("/") != path.strip("/")}
    return sorted(entry.rpartition("/")[2] for entry in inside)


def _open_object(store: Any, path: str) -> Any:
    store.invalidate_cache(path)  # An old listing would give an old size and version.
    try:
        file = store.open(path, "rb", cache_type="none")
    except (FileNotFoundError, ValueError):  # The latter is for a whole bucket.
        if not store.isdir(path):
            raise
    else:
        if getattr(file, "details", {}).get("type") != "directory":
            # memory:// gives all readers the same file object, and so one position.
            return io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else file
    raise IsADirectoryError("Is a folder")


def ranges(url: str, storage_options: StorageOptions = None) -> tuple[Read, int]:
    """A thread-safe `read(offset, count)` and the object's size.

    Raises `FileNotFoundError` or `IsADirectoryError`. Once the object is replaced, a read from S3
    fails. One from another store may give the new bytes, so the caller must verify checksums.
    """
    store, path = _locate(url, storage_options)
    with _named(url):
        file = _open_object(store, path)
        size: int = file.seek(0, os.SEEK_END)
    lock = threading.Lock()

    def fetch(offset: int, count: int) -> Any:
        with lock, _named(url):
            file.seek(offset)
            return file.read(count)

    return ReadAhead(fetch, size), size


class _Upload:
    """To S3, where an object appears only when its upload is completed."""

    def __init__(self, store: Any, path: str) -> None:
        # With `autocommit`, dropping the file would publish whatever it has been given so far.
        # Without, the public `open` would keep it for the store's next transaction.
        self._file = store._open(path, "wb", autocommit=False)

    def write(self, data: bytes) -> None:
        file = self._file
        if not file.fs.fixed_upload_size:
            file.blocksize = part_size(file.blocksize, file.tell())
        file.write(data)

    def commit(self) -> None:
        self._file.autocommit = True  # What fits in one part then takes one request.
        self._file.close()

    def discard(self) -> None:
        self._file.closed = True  # Or it would upload its buffer when it is dropped.
        self._file.discard()


def part_size(least: int, written: int) -> int:
    """S3 takes 10,000 parts of up to 5 GiB. These reach 5 TiB in under 9,000."""
    return max(least, min(written // 1024, 5 << 30))


class _Move:
    """To any other store: a file beside the target, which then takes its place."""

    def __init__(self, store: Any, path: str) -> None:
        if store.isdir(path):
            raise IsADirectoryError("Is a folder")
        folder, slash, _ = path.rpartition("/")
        self._store, self._path = store, path
        self._temporary = f"{folder}{slash}.nestbuf-{os.urandom(8).hex()}.tmp"
        try:
            self._file = store.open(self._temporary, "wb")
        except FileNotFoundError:  # This store has real folders.
            store.makedirs(folder, exist_ok=True)
            self._file = store.open(self._temporary, "wb")

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def commit(self) -> None:
        from fsspec import AbstractFileSystem

        self._file.close()
        if type(self._store).mv is not AbstractFileSystem.mv:
            self._store.mv(self._temporary, self._path)
            return
        # The default `mv` does the same, but takes a name with brackets for a pattern.
        self._store.cp_file(self._temporary, self._path)
        self._store.rm_file(self._temporary)

    def discard(self) -> None:
        with contextlib.suppress(Exception):
            self._file.close()
        self._store.rm_file(self._temporary)


@contextlib.contextmanager
def replacing(url: str, storage_options: StorageOptions = None) -> Iterator[Write]:
    """Gives a `write(data)`. The object is replaced only if the block ends without an exception."""
    if re.match(r"(?i)(\w+::)*\w*cached?::", url):
        raise UsageError(
            f"{label(url)}: the cache would go on to give the old object: save past it"
        )
    store, path = _locate(url, storage_options)
    is_s3 = isinstance(store, getattr(sys.modules.get("s3fs"), "S3FileSystem", ()))
    with _named(url):
        target = _Upload(store, path) if is_s3 else _Move(store, path)

    def write(data: bytes) -> None:
        with _named(url):
            target.write(data)

    try:
        yield write
        with _named(url):
            target.commit()
    except BaseException:
        # A store that failed the write may fail this too. The first error says more.
        with contextlib.suppress(Exception):
            target.discard()
        raise


class UrlStorage:
    """The C++ library's `Storage` over fsspec. Its paths are whole URLs."""

    label = staticmethod(label)

    def __init__(self, storage_options: StorageOptions) -> None:
        self._options = storage_options

    def list(self, folder: str, /) -> Iterable[str]:
        return names(folder, self._options)

    def open(self, url: str, /) -> tuple[Read, int] | None:
        try:
            return ranges(url, self._options)
        except FileNotFoundError:
            return None

    def write(self, url: str, fill: Callable[[Write], None], exclusive: bool, /) -> bool:
        if not exclusive:
            with replacing(url, self._options) as write:
                fill(write)
            return True
        store, path = _locate(url, self._options)
        # The clients of buckets can put an object on the condition that there is none.
        if store.async_impl:
            data = io.BytesIO()
            fill(lambda piece: data.writelines([piece]))
            with contextlib.suppress(FileExistsError), _named(url):
                store.pipe_file(path, data.getvalue(), mode="create")
                return True
            return False
        try:
            with replacing(url, self._options) as write:
                fill(write)
                with _named(url):
                    if store.exists(path):
                        raise FileExistsError
        except FileExistsError:
            return False
        return True

    def remove(self, url: str, /) -> None:
        store, path = _locate(url, self._options)
        with contextlib.suppress(FileNotFoundError), _named(url):
            store.invalidate_cache(path)
            if not url.endswith("/"):
                store.rm_file(path)
            elif store.isdir(path) and not store.ls(path):
                store.rmdir(path)
