"""A function's parameters, and how their values count."""

from __future__ import annotations

import contextlib
import contextvars
import enum
import os
import pathlib
import stat
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._annotations import signature_of
from .._core import caching
from .._errors import UnsupportedError
from .contents import Omitted

_CHUNK_BYTES = 4 << 20

# The files of the cached calls that were made within the one that is running.
_inner_files: contextvars.ContextVar[set[pathlib.Path]] = contextvars.ContextVar("inner_files")


class Argument(enum.Enum):
    OMITTED = enum.auto()


class Parameters:
    """Binds a call's arguments, so that `f(1)` and `f(x=1)` agree."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            listed = list(signature_of(function).parameters.values())
        except ValueError:
            listed = list(signature_of(lambda *args, **kwargs: None).parameters.values())
        rest = [p for p in listed if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        named = [p for p in listed if p not in rest]
        # The signature is then that of an inner function, whose defaults a wrapper may overrule.
        is_hidden = hasattr(function, "__wrapped__")
        self.is_hidden = is_hidden or type(function) is not types.FunctionType
        """Whether code that is not the function's own, or that cannot be read, gets the values."""
        defaults = {p.name: p.default for p in named if p.default is not p.empty}
        self.names = tuple(p.name for p in (*named, *rest))
        self.more = next((p.name for p in rest if p.kind is p.VAR_KEYWORD), None)
        self.signature = (
            tuple(p.name for p in named),
            dict.fromkeys(defaults, Argument.OMITTED) if is_hidden else defaults,
            sum(p.kind is p.POSITIONAL_ONLY for p in named),
            sum(p.kind is not p.KEYWORD_ONLY for p in named),
            any(p.kind is p.VAR_POSITIONAL for p in rest),
            self.more is not None,
        )
        """As `caching.bind` takes it."""

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        values = caching.bind(self.signature, args, kwargs)
        if values is None:
            # The function will say what is wrong, unless it takes more than it shows.
            return {**dict(zip(self.signature[0], args, strict=False)), "*": args, "**": kwargs}
        return dict(zip(self.names, values, strict=True))


def omitted_by(paths: Iterable[str]) -> Omitted:
    """From paths such as "self.connection" or "config/verbose"."""
    root: Any = {}
    for path in sorted(paths, key=len, reverse=True):
        *steps, last = path.replace("/", ".").split(".")
        level = root
        for step in steps:
            level = level.setdefault(step, {})
        level[last] = None
    return root  # type: ignore[no-any-return]


def paths_in(value: Any) -> set[pathlib.Path]:
    """Of a value that `file_digests` has taken."""
    if value is None or value is Argument.OMITTED:
        return set()
    if isinstance(value, list | tuple | Mapping):
        return set().union(*map(paths_in, value.values() if isinstance(value, Mapping) else value))
    return {pathlib.Path(os.path.abspath(os.path.expanduser(os.fsdecode(value))))}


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


def file_digests(value: Any, above: tuple[tuple[int, int], ...] = ()) -> Any:
    """Of the contents of a file, of all in a folder, or of each path in a collection."""
    if value is None or value is Argument.OMITTED:
        return None
    if isinstance(value, list | tuple | Mapping):
        items = value.values() if isinstance(value, Mapping) else value
        return [file_digests(item) for item in items]
    if not isinstance(value, str | bytes | os.PathLike) or "://" in os.fsdecode(value):
        raise UnsupportedError("files= takes local paths, and lists, tuples and dicts of them")
    path = os.path.expanduser(os.fsdecode(value))
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    if stat.S_ISDIR(status.st_mode):
        if (place := (status.st_dev, status.st_ino)) in above:
            return above.index(place)
        names = sorted(os.listdir(path))
        return {name: file_digests(os.path.join(path, name), (*above, place)) for name in names}
    if not stat.S_ISREG(status.st_mode):
        raise UnsupportedError(f"{path} is neither a file nor a folder")
    with open(path, "rb") as file:
        return tuple(map(caching.digest, iter(lambda: file.read(_CHUNK_BYTES), b"")))
