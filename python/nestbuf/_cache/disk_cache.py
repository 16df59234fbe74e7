"""The cache of `cached(directory=...)`: a folder for each function, and a file for each result.

It takes no locks. A file appears by a rename and is checked when it is read, so the worst that
another process can cause is a miss.
"""

from __future__ import annotations

import contextlib
import enum
import os
import re
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _core
from .._checkpoint import save_load
from .._core import CacheKey
from .._errors import Error
from .._storage.files import local_name
from .._values import encoding
from .arguments import Arguments
from .fingerprint import Fingerprinter, find_named, name_of, portable_digest

_ENTRY = re.compile(r"[0-9a-f]{32}\.nestbuf")
_LEFTOVER = re.compile(r"\.nestbuf-\d+\.tmp")  # Release 0.1 left these when it was killed.
_ABANDONED_AFTER = 3600  # Seconds.
_SHARES = 64


def _types_of(result: Any) -> tuple[str, tuple[type, ...]]:
    """A digest of all but the elements, which have checksums, and the classes that it counts."""
    key = _core.hashing.key(result, "signature", False, encoding.encode, None)
    return portable_digest(key), _core.hashing.portable(key)[1]


def _touch(file: Path) -> None:
    # The file system's own clock is too coarse to order calls.
    now = time.time_ns()
    with contextlib.suppress(OSError):
        os.utime(file, ns=(now, now))


class DiskCache:
    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        directory: str | os.PathLike[str],
        version: Any,
        maxsize: int | None,
        max_bytes: int | None,
    ) -> None:
        name = name_of(getattr(function, "func", function))
        label = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip(".-")[-100:]
        local_name(directory, "a disk cache")
        directory = Path(directory).expanduser().absolute()
        self._folder = directory / f"{label}-{Fingerprinter().digest(name)[:8]}"
        self._function = function
        self._arguments = arguments
        self._version = version
        self._maxsize = maxsize
        self._max_bytes = max_bytes
        self._classes: dict[str, type] = {}  # Those of results, some of which no module names.
        self._last: tuple[str, CacheKey] | None = None
        # What may be stored before the folder is listed again.
        self._files_left = self._bytes_left = 0
        self._lock = threading.Lock()
        self.hits = self.misses = 0
        self.explanation = ""

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # On each call, since a closure's variables can change.
        encoder = Fingerprinter()
        code = encoder.digest({"function": self._function, "version": self._version})
        key = self._arguments.key(self._arguments.bind(args, kwargs), encoder.encode, ())
        file = self._folder / f"{encoder.digest((code, portable_digest(key)))}.nestbuf"
        last, self._last = self._last, (code, key)
        found, fault = self._load(file)
        with self._lock:
            if found:
                self.hits += 1
                return found[0]
            self.misses += 1
        self.explanation = fault or self._explain(code, key, last)
        result = self._function(*args, **kwargs)
        if not self._arguments.may_keep(result):
            return result
        try:
            self._store(file, result)
        except (Error, OSError) as error:
            warnings.warn(f"the result was not cached: {error}", RuntimeWarning, stacklevel=3)
        return result

    def _explain(self, code: str, key: CacheKey, last: tuple[str, CacheKey] | None) -> str:
        if last is not None and last[0] != code:
            return "the function's closure or defaults changed"
        if last is not None and last[1] == key:
            return "the entry was removed, or never stored"
        return self._arguments.explain(key, None if last is None else last[1])

    def _load(self, file: Path) -> tuple[tuple[Any, ...], str]:
        """The result in a tuple of one; or else none, and what is wrong with a file that exists."""
        try:
            with save_load.open(file) as reader:
                notes = reader.metadata
            if notes.get("key") != file.stem:
                return (), "the file is that of another entry"
            names = notes.get("classes", "").splitlines()
            classes: list[Any] = [find_named(name) or self._classes.get(name) for name in names]
            result = save_load.load(file, types=filter(_is_users, classes))
            if _types_of(result)[0] != notes.get("types"):
                return (), "the entry does not load with the classes and devices that it had"
        except (FileNotFoundError, NotADirectoryError):
            return (), ""
        except (Error, OSError) as error:
            return (), f"the entry cannot be read: {error}"
        _touch(file)
        return (result,), ""

    def _store(self, file: Path, result: Any) -> None:
        if self._maxsize == 0:
            return
        digest, classes = _types_of(result)
        named = {name_of(cls): cls for cls in classes}
        self._classes.update(named)
        notes = {"key": file.stem, "types": digest, "classes": "\n".join(named)}
        self._folder.mkdir(parents=True, exist_ok=True)
        # After a power cut, a torn file is only a miss.
        save_load.save(file, result, durable=False, metadata=notes)
        _touch(file)
        self._files_left -= 1
        with contextlib.suppress(FileNotFoundError):
            self._bytes_left -= file.stat().st_size
        if self._files_left < 0 or self._bytes_left < 0:
            self._trim()

    def _files(self, pattern: re.Pattern[str]) -> list[tuple[os.stat_result, str]]:
        found = []
        with contextlib.suppress(FileNotFoundError), os.scandir(self._folder) as entries:
            for entry in entries:
                if pattern.fullmatch(entry.name):
                    with contextlib.suppress(FileNotFoundError):
                        found.append((entry.stat(), entry.path))
        return found

    def _trim(self) -> None:
        count = size = 0
        for status, path in sorted(self._files(_ENTRY), key=lambda file: -file[0].st_mtime_ns):
            too_large = self._max_bytes is not None and size + status.st_size > self._max_bytes
            if too_large or count == self._maxsize:
                Path(path).unlink(missing_ok=True)
            else:
                count, size = count + 1, size + status.st_size
        # Only a share of the room, as other processes may be filling it too.
        files = count if self._maxsize is None else min(count, self._maxsize - count)
        self._files_left = files // _SHARES
        self._bytes_left = size if self._max_bytes is None else (self._max_bytes - size) // _SHARES
        self._clear_leftovers()

    def _clear_leftovers(self) -> None:
        for status, path in self._files(_LEFTOVER):
            if time.time() - status.st_mtime > _ABANDONED_AFTER:
                Path(path).unlink(missing_ok=True)

    def size(self) -> int:
        return len(self._files(_ENTRY))

    def clear(self) -> None:
        with self._lock:
            self.hits, self.misses, self.explanation, self._last = 0, 0, "", None
        for _, path in self._files(_ENTRY):
            Path(path).unlink(missing_ok=True)
        self._clear_leftovers()


def _is_users(cls: Any) -> bool:
    """Whether `load` takes it in `types`."""
    return isinstance(cls, type) and (issubclass(cls, enum.Enum) or bool(encoding.classify(cls)))
