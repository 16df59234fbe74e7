"""The C++ library's `Storage` over URLs. Whatever a client raises becomes an `OSError`."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import IO, Any

from .._errors import UsageError
from . import urls
from .s3 import S3Entry
from .stores import Draft, Entry, StoredObject
from .urls import StorageOptions, named


def _discard(draft: Draft) -> None:
    """A store that failed the write may fail this too. The first error says more."""
    with contextlib.suppress(Exception):
        draft.discard()


class _NamedDraft:
    def __init__(self, url: str, draft: Draft) -> None:
        self._url, self._draft = url, draft

    def expect(self, size: int, /) -> None:
        with named(self._url):
            self._draft.expect(size)

    def write(self, data: bytes, /) -> None:
        with named(self._url):
            self._draft.write(data)


class UrlStorage:
    """Its paths are whole URLs."""

    label = staticmethod(urls.label)

    def __init__(self, storage_options: StorageOptions) -> None:
        self._options = storage_options

    def _entry(self, url: str) -> Entry:
        store, path = urls.locate(url, self._options)
        is_s3 = isinstance(store, getattr(sys.modules.get("s3fs"), "S3FileSystem", ()))
        return (S3Entry if is_s3 else Entry)(url, store, path)

    def list(self, folder: str, /) -> Iterable[str]:
        entry = self._entry(folder)
        with named(folder):
            return entry.names()

    def open(self, url: str, /) -> StoredObject | None:
        """None for a folder too, since only some clients can tell that from a missing object."""
        entry = self._entry(url)
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), named(url):
            return entry.open()
        return None

    def write(self, url: str, fill: Callable[[Any], None], put: str, /) -> bool:
        if re.match(r"(?i)(\w+::)*\w*cached?::", url):
            raise UsageError(
                f"{urls.label(url)}: the cache would go on to give the old object: save past it"
            )
        entry = self._entry(url)
        with named(url):
            draft = entry.draft(put)
        is_discarded = False
        try:
            try:
                fill(_NamedDraft(url, draft))
                with named(url):
                    draft.commit()
            except BaseException:
                _discard(draft)
                is_discarded = True
                raise
        except BaseException as error:
            if not is_discarded:  # A Ctrl-C that came along with the error has cut that short.
                _discard(draft)
            if put == "exclusive" and isinstance(error, FileExistsError):
                return False
            raise
        finally:
            entry.store.invalidate_cache(entry.path)  # The program may use the same client.
        return True

    def share(self, source: str, url: str, /) -> None:
        entry, path = self._entry(url), self._entry(source).path
        with named(url):
            if not entry.is_in_bucket():
                entry.store.makedirs(entry.path.rpartition("/")[0], exist_ok=True)
            entry.copy_from(path)

    def remove(self, url: str, /) -> None:
        entry = self._entry(url)
        with contextlib.suppress(FileNotFoundError), named(url):
            entry.remove()

    def abort_uploads(self, folder: str, is_dead: Callable[[str], bool], /) -> None:
        entry = self._entry(folder)
        with named(folder):
            entry.abort_uploads(is_dead)

    def download(self, url: str) -> IO[bytes]:
        """Into a temporary file that has no name."""
        import tempfile
        from concurrent.futures import ThreadPoolExecutor

        entry = self._entry(url)
        with named(url):
            found = entry.open()
        file = tempfile.TemporaryFile()  # noqa: SIM115

        def fetch(offset: int) -> None:
            for piece in found.pieces(offset, min(found.batch_size, found.size - offset)):
                rest = memoryview(piece)
                while rest:
                    count = os.pwrite(file.fileno(), rest, offset)
                    rest, offset = rest[count:], offset + count

        with ThreadPoolExecutor(found.concurrency) as pool:
            list(pool.map(fetch, range(0, found.size, found.batch_size)))
        return file
