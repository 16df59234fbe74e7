"""Names in S3, where an object appears only when its upload is completed."""

from __future__ import annotations

import contextlib
import errno
import mmap
import queue
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from .s3_clients import Clients, clients_for, os_errors
from .stores import (
    CONNECTIONS,
    HEAD_SIZE,
    TAIL_SIZE,
    Draft,
    Entry,
    OneRequest,
    StoredObject,
    error_code,
)

T = TypeVar("T")

PART_SIZE = 8 << 20
PARTS_IN_FLIGHT = 32
_PIECE_SIZE = 256 << 10


class _Task(Generic[T]):
    """A call on a thread of its own. A pool would refuse it once Python begins to exit."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._error: BaseException | None = None
        self._done = threading.Event()
        threading.Thread(target=self._run, args=[call], name="nestbuf", daemon=True).start()

    def _run(self, call: Callable[[], T]) -> None:
        try:
            self._value = call()
        except BaseException as error:
            self._error = error
        self._done.set()

    def result(self) -> T:
        self._done.wait()
        if self._error is not None:
            raise self._error
        return self._value


def part_size(least: int, size: int) -> int:
    """S3 takes 10,000 parts. Some are spare, for an object that is larger than expected."""
    return max(least, -(-size // 9000))


class S3Entry(Entry):
    def __init__(self, url: str, store: Any, path: str) -> None:
        super().__init__(url, store, path)
        self.bucket, self.key, self._version = store.split_path(path)

    def clients(self) -> Clients | None:
        # obstore refuses some keys, such as those with two slashes in a row.
        if re.search(r"(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f-\x9f\ud800-\udfff]", self.key):
            return None
        return clients_for(self.store, self.bucket)

    def open(self) -> StoredObject:
        """Once the object is replaced, a read fails or gives the old bytes."""
        if clients := self.clients():
            try:
                return self._open_with(clients.reader)
            except (FileNotFoundError, PermissionError):
                raise
            except OSError:
                pass  # An empty object has no range to ask for.
        self.store.invalidate_cache(self.path)
        file = self.open_file()

        def fetch(offset: int, count: int) -> list[bytes]:
            return [file.cache.fetcher(offset, offset + count)]  # Unlike `read`, has no position.

        connections = self.store.s3.meta.config.max_pool_connections
        return StoredObject(self.url, file.size, fetch, min(connections, CONNECTIONS))

    def _open_with(self, client: Any) -> StoredObject:
        """Asks for both ends at once, and learns the size and the version from the answers."""
        key = self.key
        pin = {"version": self._version} if self._version else {}

        def get_end(span: object) -> tuple[Any, bytes]:
            with os_errors():
                answer = client.get(key, options={"range": span, **pin})
                return answer.meta, answer.bytes().to_bytes()

        def fetch(offset: int, count: int) -> Iterator[Any]:
            with os_errors():
                answer = client.get(key, options={"range": (offset, offset + count), **pin})
                yield from answer.stream(min_chunk_size=_PIECE_SIZE)

        start = _Task(lambda: get_end((0, HEAD_SIZE)))
        try:
            details, tail = get_end({"suffix": TAIL_SIZE})
        finally:
            with contextlib.suppress(OSError):
                start.result()
        first_details, head = start.result()
        if self.store.version_aware and details["version"]:
            pin["version"] = details["version"]
        elif details["e_tag"]:
            pin["if_match"] = details["e_tag"]
        found = StoredObject(self.url, details["size"], fetch, CONNECTIONS)
        found.head, found.tail = head if first_details == details else None, tail
        return found

    def draft(self, put: str) -> Draft:
        if not self.key:
            raise IsADirectoryError("Is a bucket")
        if "?versionId=" in self.url:
            raise OSError(errno.EROFS, "one version of an object cannot be written")
        if put == "exclusive":
            return _IfAbsent(self, mode="create")
        return _Upload(self, put == "replace")

    def copy_from(self, path: str, has_begun: Callable[[], None] = lambda: None) -> None:
        try:
            self.store.cp_file(path, self.path)
        except OSError:
            with contextlib.suppress(OSError):  # A large copy is an upload too.
                self.abort(self.uploads())
            raise

    def expect_no_folder(self) -> None:
        """An object of a folder's name would hide the step or the run in it."""
        query = {"Bucket": self.bucket, "Prefix": self.key.rstrip("/") + "/", "MaxKeys": 2}
        with contextlib.suppress(PermissionError):  # Saving takes no permission to list.
            found = self.store.call_s3("list_objects_v2", **query).get("Contents", ())
            if any(each["Key"] != query["Prefix"] for each in found):
                raise IsADirectoryError("Is a folder")

    def stamp(self) -> object:
        """Changes when the object is replaced. None if there is no object."""
        with contextlib.suppress(FileNotFoundError):
            found = self.store.call_s3("head_object", Bucket=self.bucket, Key=self.key)
            return found["ETag"], found["LastModified"]
        return None

    def _uploads_under(self, prefix: str, is_folder: bool) -> Iterator[dict[str, Any]]:
        query = {"Bucket": self.bucket, "Prefix": prefix}
        while True:
            page = self.store.call_s3("list_multipart_uploads", **query)
            is_minio = "MinIO" in page["ResponseMetadata"]["HTTPHeaders"].get("server", "")
            if is_minio and is_folder and query["Prefix"]:
                query["Prefix"] = ""  # It takes a prefix for a whole key.
                continue
            yield from (each for each in page.get("Uploads", ()) if each["Key"].startswith(prefix))
            if not page.get("IsTruncated"):
                return
            query |= {
                "KeyMarker": page["NextKeyMarker"],
                "UploadIdMarker": page["NextUploadIdMarker"],
            }

    def uploads(self) -> list[dict[str, Any]]:
        """The unfinished ones to this name. Empty if they cannot be listed."""
        with contextlib.suppress(OSError):
            return [u for u in self._uploads_under(self.key, False) if u["Key"] == self.key]
        return []

    def abort(self, uploads: Iterable[dict[str, Any]]) -> None:
        for upload in uploads:
            which = {"Bucket": self.bucket, "Key": upload["Key"], "UploadId": upload["UploadId"]}
            with contextlib.suppress(FileNotFoundError):
                self.store.call_s3("abort_multipart_upload", **which)

    def abort_uploads(self, is_dead: Callable[[str], bool]) -> None:
        prefix = self.key.rstrip("/") + "/" if self.key else ""
        try:
            found = [(u["Key"][len(prefix) :], u) for u in self._uploads_under(prefix, True)]
            self.abort(upload for name, upload in found if "/" not in name and is_dead(name))
        except OSError as error:  # If it is refused, only a lifecycle rule can clear them.
            if not isinstance(error, PermissionError) and error.errno != errno.ENOSYS:
                raise


class _IfAbsent(OneRequest):
    def commit(self) -> None:
        for pause in (0.25, 1, 4, 0):
            try:
                return super().commit()
            except OSError as error:  # s3fs knows the refusal only in AWS's own words.
                if error_code(error) == "PreconditionFailed":
                    raise FileExistsError from error
                # Another request for this name is under way, which may be this client's own.
                if error_code(error) != "ConditionalRequestConflict" or not pause:
                    raise
            time.sleep(pause)


class _Upload:
    """One request for a small object, and an upload in parts for any other.

    If it `replaces` an object, it then aborts the uploads to this name that had begun before, dead
    or not. One that is alive loses nothing by that: it counts as done, and replaced at once.
    """

    def __init__(self, entry: S3Entry, replaces: bool) -> None:
        self._entry = entry
        self._part_size = entry.store.storage_options.get("default_block_size") or PART_SIZE
        self._draft: OneRequest | _Parts | _PartsInTurn = OneRequest(entry)
        self._written = 0
        self._earlier = _Task(entry.uploads) if replaces else None
        self._no_folder = _Task(entry.expect_no_folder) if replaces else None
        self._stamp: _Task[object] | None = None

    def expect(self, size: int) -> None:
        self._part_size = part_size(self._part_size, size)
        self._grow_to(size)

    def write(self, data: bytes) -> None:
        self._written += len(data)
        self._grow_to(self._written)
        self._draft.write(data)

    def _grow_to(self, size: int) -> None:
        small, entry = self._draft, self._entry
        if size <= self._part_size or not isinstance(small, OneRequest):
            return
        if clients := entry.clients():
            self._draft = _Parts(entry, clients.writer, self._part_size)
        else:
            self._draft = _PartsInTurn(entry, self._part_size)
        if self._earlier:
            self._stamp = _Task(entry.stamp)
        for piece in small.pieces:
            self._draft.write(piece)

    def commit(self) -> None:
        if self._no_folder:
            self._no_folder.result()
        uploads = self._earlier.result() if self._earlier else []
        self._draft.commit() if isinstance(self._draft, OneRequest) else self._complete()
        with contextlib.suppress(OSError):
            self._entry.abort(uploads)

    def _complete(self) -> None:
        """The upload is gone if a rival aborted it, or if the client had to ask a second time."""
        known: list[object] = []
        with contextlib.suppress(OSError):
            known = [None, self._stamp.result() if self._stamp else None]
        try:
            self._draft.commit()
        except FileNotFoundError:
            if not known or self._entry.stamp() in known:
                raise

    def discard(self) -> None:
        self._draft.discard()


def _fresh_memory(size: int) -> mmap.mmap:
    """In huge pages, since touching small ones takes a third of a save's processor time."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


class _Parts:
    """Feeds obstore's `put`, which sends many parts at once, and aborts after any error.

    That the upload is gone is raised only by `commit`.
    """

    def __init__(self, entry: S3Entry, client: Any, size: int) -> None:
        # At last, whether to complete.
        self._pieces: queue.Queue[memoryview | bool] = queue.Queue(1)
        self._part = _fresh_memory(size)
        self._is_open, self._has_failed = True, False
        count = entry.store.storage_options.get("max_concurrency", PARTS_IN_FLIGHT)
        self._task = _Task(lambda: self._send(client, entry.key, size, count))

    def _taken(self) -> Iterator[memoryview]:
        while not isinstance(piece := self._pieces.get(), bool):
            yield piece
        if not piece:
            raise InterruptedError("the save was given up")

    def _send(self, client: Any, key: str, size: int, count: int) -> None:
        pieces = self._taken()
        try:
            with os_errors():
                client.put(key, pieces, chunk_size=size, max_concurrency=count)
        except BaseException as error:
            self._has_failed = not isinstance(error, FileNotFoundError)
            with contextlib.suppress(InterruptedError):
                for _ in pieces:  # So that `write` never waits for room in vain.
                    pass
            raise

    def _finish(self, completes: bool) -> None:
        if self._is_open:
            self._pieces.put(completes)
            self._is_open = False
        self._task.result()

    def write(self, data: bytes) -> None:
        if self._has_failed:
            self._finish(False)
        rest = memoryview(data)
        while rest:
            rest = rest[self._part.write(rest[: len(self._part) - self._part.tell()]) :]
            if self._part.tell() == len(self._part):
                self._pieces.put(memoryview(self._part))
                self._part = _fresh_memory(len(self._part))

    def commit(self) -> None:
        if self._part.tell():
            self._pieces.put(memoryview(self._part)[: self._part.tell()])
        self._finish(True)

    def discard(self) -> None:
        self._finish(False)


class _PartsInTurn:
    """The same, through a file of s3fs."""

    def __init__(self, entry: S3Entry, size: int) -> None:
        self._file = entry.store.open(entry.path, "wb", block_size=size)
        self._file.autocommit = False  # Or dropping the file would publish what it has so far.
        self._gone: FileNotFoundError | None = None

    def write(self, data: bytes) -> None:
        """s3fs sends all that it holds once that fills a part, so it is given no more."""
        rest, size = memoryview(data), self._file.blocksize
        try:
            while rest and self._gone is None:
                rest = rest[self._file.write(rest[: size - self._file.tell() % size]) :]
        except FileNotFoundError as error:
            self._gone = error

    def commit(self) -> None:
        if self._gone is not None:
            self._file.closed = True
            raise self._gone
        self._file.autocommit = True
        self._file.close()

    def discard(self) -> None:
        self._file.closed = True  # Or it would upload its buffer when it is dropped.
        self._file.discard()
