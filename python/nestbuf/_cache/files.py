"""The files that count in a key: those that `files=` names, and those that path objects lead to."""

from __future__ import annotations

import contextlib
import contextvars
import glob
import os
import pathlib
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .._core import caching
from .._errors import UnsupportedError
from .arguments import Argument
from .contents import refusal

OPENING = "io.open"
"""What `ignore` calls the files that are not named in `files=`."""

_CHUNK_BYTES = 4 << 20
# Past these, hashing what nobody asked for could take longer than the function does.
_MAX_ENTRIES, _MAX_FOLDER_BYTES = 10_000, 1 << 30

# The files of the cached calls that were made within the one that is running.
_inner_files: contextvars.ContextVar[set[pathlib.Path]] = contextvars.ContextVar("inner_files")

# Where cached functions keep their results, and the folders that may be made to hold those.
_cache_folders: set[str] = set()
_above_caches: set[str] = set()


def leave_out(cache_folder: str) -> None:
    """Keeps a function's results from changing the digest of a folder that holds them."""
    path = pathlib.Path(os.path.realpath(cache_folder))
    _cache_folders.add(str(path))
    _above_caches.update(map(str, path.parents))


def report_files(paths: set[pathlib.Path]) -> None:
    """Tells the cached call that is running, if any, that its result may depend on them."""
    _inner_files.get(set()).update(paths)


@contextlib.contextmanager
def reported_files() -> Iterator[set[pathlib.Path]]:
    """Gathers what is reported meanwhile, and passes it on to the call around this one."""
    paths: set[pathlib.Path] = set()
    token = _inner_files.set(paths)
    try:
        yield paths
    finally:
        _inner_files.reset(token)
        report_files(paths)


def is_within(path: pathlib.Path, others: set[pathlib.Path]) -> bool:
    return bool(others) and not others.isdisjoint((path, *path.parents))


def _paths_in(value: Any) -> Iterator[pathlib.Path]:
    if isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _paths_in(item)
    elif isinstance(value, str | bytes | os.PathLike) and "://" not in (text := os.fsdecode(value)):
        if text:
            yield pathlib.Path(os.path.expanduser(text)).absolute()
    elif value is not None and value is not Argument.OMITTED:
        raise UnsupportedError("only local paths, and lists, tuples and dicts of them, can be read")


class _Entry(NamedTuple):
    name: str
    """Below the path that was given, and so empty for that itself."""
    kind: str
    file: str = ""
    size: int = 0


def _entries(path: str, name: str, above: tuple[tuple[int, int], ...]) -> Iterator[_Entry]:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        yield _Entry(name, "absent")
        return
    if stat.S_ISREG(status.st_mode):
        yield _Entry(name, "file", path, status.st_size)
    elif not stat.S_ISDIR(status.st_mode):
        raise UnsupportedError(f"{path} is neither a file nor a folder")
    elif (place := (status.st_dev, status.st_ino)) in above:
        yield _Entry(name, f"a link to level {above.index(place)}")
    elif (real := os.path.realpath(path)) not in _cache_folders or not above:
        if real not in _above_caches or not above:
            yield _Entry(name, "folder")
        for child in sorted(os.listdir(path)):
            yield from _entries(os.path.join(path, child), f"{name}/{child}", (*above, place))


def _named_entries(path: str) -> Iterator[_Entry]:
    """A path that leads to nothing may be a pattern, or a name that the function completes."""
    yield from _entries(path, "", ())
    if not os.path.lexists(path):
        matches = {*glob.glob(path, recursive=True), *glob.glob(f"{glob.escape(path)}*")}
        for match in sorted(matches):
            yield from _entries(match, os.path.relpath(match, os.path.dirname(path)), ())


def _digest(entries: Iterable[_Entry]) -> str:
    parts: list[Any] = []
    for entry in entries:
        parts.append((entry.name, entry.kind))
        if entry.file:
            with open(entry.file, "rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    parts.append(caching.digest(chunk))
    return caching.digest(ascii(parts))


def _bounded_digests(paths: Iterable[pathlib.Path]) -> dict[pathlib.Path, str]:
    """Reads no file unless all are within the bounds."""
    listed: dict[pathlib.Path, list[_Entry]] = {}
    count = size = 0
    for path in dict.fromkeys(paths):
        for entry in _entries(str(path), "", ()):
            listed.setdefault(path, []).append(entry)
            count, size = count + 1, size + (entry.size if entry.name else 0)
            if count > _MAX_ENTRIES or size > _MAX_FOLDER_BYTES:
                raise UnsupportedError(f"with {path}, the files are too many or too large to hash")
    return {path: _digest(entries) for path, entries in listed.items()}


class Files:
    """Those of one call."""

    def __init__(self, named: Mapping[str, Any], held: Mapping[str, list[Any]]) -> None:
        """`named` has the values of the parameters in `files=`, and `held` the path objects in
        each argument and variable. Raises `UnsupportedError` only for the first.
        """
        self._named: dict[str, list[pathlib.Path]] = {}
        self._held: dict[str, list[pathlib.Path]] = {}
        self.fault = ""
        """Why some path objects could not be read. No result may then be kept."""
        for name, value in named.items():
            with _refusing(name):
                self._named[name] = list(_paths_in(value))
        covered = {_normal(path) for paths in self._named.values() for path in paths}
        for name, objects in held.items():
            try:
                paths = sorted(set(_paths_in(objects)), key=str)
            except Exception as error:  # A remote path may refuse in any way.
                self.fault = f"a path in {name} is not local ({error})"
                continue
            if paths := [path for path in paths if not is_within(_normal(path), covered)]:
                self._held[name] = paths
        self.paths = covered.union(*(map(_normal, paths) for paths in self._held.values()))

    def digests(self) -> dict[str, str]:
        """Of what the files hold now, by the names that explain a miss."""
        found: dict[str, list[str]] = {}
        for name, paths in self._named.items():
            with _refusing(name):
                found[name] = [_digest(_named_entries(str(path))) for path in paths]
        try:
            read = _bounded_digests(path for paths in self._held.values() for path in paths)
        except (OSError, ValueError) as error:
            self.fault = str(error)
        else:
            found.update({name: [read[x] for x in paths] for name, paths in self._held.items()})
        digests = {f"the file in {name}": caching.digest(repr(x)) for name, x in found.items()}
        return digests | ({"the files that cannot be read": ""} if self.fault else {})


def _normal(path: pathlib.Path) -> pathlib.Path:
    return pathlib.Path(os.path.normpath(path))


@contextlib.contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise refusal(error, name, name) from None
