"""The cache of `cached(directory=...)`: a folder for each function, and a file for each result.

It takes no locks. A file appears by a rename and is checked when it is read, so the worst that
another process can cause is a miss.
"""

from __future__ import annotations

import contextlib
import enum
import inspect
import json
import os
import re
from collections.abc import Callable
from typing import Any

from .._checkpoint import save_load
from .._core import caching, checkpoint
from .._errors import UnsupportedError
from .._values import encoding
from . import steps
from .bytecode import summarize
from .calls import Call, Trace
from .contents import contents_of
from .folder import Folder, read_small
from .origins import find_named, name_of, script_of
from .results import Result
from .stored_objects import Known, Packer, Unpacker, is_plain

_COMPARED = 32  # The most entries among which one is sought to explain a miss.
_DECODED_BYTES = 1 << 20  # Of the files whose values are remembered.
_LOAD_OPTIONS = save_load.load_options(True, 0, None, None)


def folder_of(function: Callable[..., Any], directory: str) -> str:
    """Functions of one name are told apart by their script, and lambdas by their code."""
    inner = inspect.unwrap(getattr(function, "func", function))
    name = name_of(inner if hasattr(inner, "__name__") else type(inner))
    script = script_of(getattr(inner, "__globals__", {})) if name.startswith("__main__:") else None
    place = script and os.path.relpath(os.path.realpath(script), os.path.realpath(directory))
    code = steps.ARE_KNOWN and name.endswith("<lambda>") and summarize(inner.__code__).digest
    label = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip(".-")[-100:]
    return os.path.join(directory, f"{label}-{caching.digest(repr((name, place, code)))[:8]}")


def _seal(call: Call, state: Any, is_packed: bool) -> tuple[str, dict[str, type]]:
    """A digest that an entry matches only if it loads as it was stored, and the classes in it.

    A file's own checksums would pass one that was edited and saved again, or renamed.
    """
    _, digest, classes, _ = caching.survey(state, "content", False, encoding.encode, False)
    names = {cls: name_of(cls) for cls in dict.fromkeys(classes)}
    seal = caching.digest(repr((call.digest, is_packed, digest, *names.values())))
    return seal, {name: cls for cls, name in names.items()}


def _looks(result: Any) -> Any:
    """All that a function could tell of it, but for how its arrays lie in memory."""
    contents = contents_of(result)
    return contents.digest, contents.definitions, contents.orders


def _is_users(cls: Any) -> bool:
    """Whether `load` takes it in `types`."""
    is_class = issubclass(type(cls), type)  # `isinstance` would wake a lazy module.
    return is_class and (issubclass(cls, enum.Enum) or bool(encoding.classify(cls)))


class DiskCache:
    def __init__(self, folder: str, maxsize: int | None, max_bytes: int | None) -> None:
        self._folder = Folder(folder, maxsize, max_bytes)
        self._maxsize = maxsize
        self._classes: dict[str, type] = {}  # Those of results, some of which no module names.
        self._last: Trace | None = None
        # The bytes of some small entries, each with a maker of copies of what they hold. A hit
        # still reads its file, but need not decode the same bytes again.
        self._decoded: dict[str, tuple[bytes, Callable[[], Any] | None]] = {}
        self._decoded_bytes = 0

    def _file(self, call: Call) -> str:
        return f"{self._folder.path}/{call.digest}.nestbuf"

    def find(self, call: Call) -> tuple[tuple[Any, ...], str]:
        """The result in a tuple of one; or else none, and why."""
        last, self._last = self._last, call.trace
        try:
            return self._try_load(call, self._file(call))
        except (FileNotFoundError, NotADirectoryError):
            return (), call.trace.explain(last or self._nearest(call.trace))

    def _try_load(self, call: Call, file: str) -> tuple[tuple[Any, ...], str]:
        try:
            return self._load(call, file)
        except (FileNotFoundError, NotADirectoryError):
            raise
        except Exception as error:  # Each library refuses bad parts with errors of its own.
            return (), f"the entry cannot be read: {error}"

    def _load(self, call: Call, file: str) -> tuple[tuple[Any, ...], str]:
        data = read_small(file)
        known, make = self._decoded.get(call.digest, (None, None))
        if make is not None and data == known:
            return (make(),), ""
        if data is None:
            part = checkpoint.open_file(os.fsencode(file), _LOAD_OPTIONS)
        else:
            part = checkpoint.open_buffer(data, _LOAD_OPTIONS)
        notes = part.metadata()
        names, is_packed = notes.get("classes", "").splitlines(), "packed" in notes
        classes: list[Any] = [
            found if (found := find_named(name)) is not None else self._classes.get(name)
            for name in names
        ]
        result = save_load.load_part(part, None, (), None, None, filter(_is_users, classes))
        if _seal(call, result, is_packed)[0] != notes.get("seal"):
            return (), "the entry does not load with the values, classes and devices that it had"
        if is_packed:
            return (Unpacker(Known(call.reach)).run(result),), ""
        if data is not None and not classes:  # A class may be defined again before the next hit.
            self._decoded_bytes += len(data) * (known is None)
            if self._decoded_bytes > _DECODED_BYTES:
                self._decoded, self._decoded_bytes = {}, 0
            # Only an entry that is hit again is worth a copy.
            make = None if known is None else Result(result, (), False).copier() or (lambda: result)
            self._decoded[call.digest] = data, make
        return (result,), ""

    def _nearest(self, trace: Trace) -> Trace | None:
        """The most similar of the calls whose entries other processes used last."""
        traces = []
        with contextlib.suppress(OSError):
            for file in self._folder.newest(_COMPARED):
                with contextlib.suppress(Exception), save_load.open(file) as reader:
                    arguments, reached = json.loads(reader.metadata["call"])
                    traces.append(Trace({**arguments}, {**reached}, {}))
        return min(traces, key=lambda before: len(trace.differences(before)), default=None)

    def store(self, call: Call, result: Result) -> None:
        if self._maxsize == 0:
            return
        is_packed = not is_plain(result.value)
        try:
            state = Packer(Known(call.reach)).run(result.value) if is_packed else result.value
        except RecursionError:
            raise UnsupportedError("its objects are nested too deep") from None
        seal, classes = _seal(call, state, is_packed)
        self._classes.update(classes)
        notes = {
            "seal": seal,
            "classes": "\n".join(classes),
            "call": json.dumps(call.trace[:2]),
            **({"packed": ""} if is_packed else {}),
        }
        is_new = not os.path.exists(file := self._file(call))
        os.makedirs(self._folder.path, exist_ok=True)
        # After a power cut, a torn file is only a miss.
        written = self._folder.draft() if is_packed else file
        save_load.save(written, state, durable=False, metadata=notes)
        if is_packed:
            self._publish(call, written, result.value)
        self._folder.add(file, is_new)

    def _publish(self, call: Call, draft: str, value: Any) -> None:
        """A draft becomes the entry if what it loads as cannot be told from the value."""
        try:
            found, why = self._try_load(call, draft)
            if not found or _looks(found[0]) != _looks(value):
                raise UnsupportedError(why or "a file would not give it back as it is")
            os.replace(draft, self._file(call))
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)

    def size(self) -> int:
        return self._folder.size()

    def clear(self) -> None:
        self._last, self._decoded = None, {}
        self._folder.clear()
