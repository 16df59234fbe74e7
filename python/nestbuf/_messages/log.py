"""A file of numbered records."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from .. import _core
from .._errors import UsageError
from .._limits import Limits
from .._storage import files
from .leaves import loader_maker, write_over


class Log:
    """States of any shapes in a local file, by number. Thread-safe.

    mode: "r" to read, or "a" to append too. "a" creates the file if there is none, and keeps other
        writers out. Any number of readers see each record once it is whole.
    framework, device, types, limits: as for `load`. It runs no code from the file.

    Reading a damaged record raises `CorruptError`, and leaves the others readable. In a forked
    child, and as an unpickled copy, a log only reads.
    """

    def __init__(
        self,
        file: files.FilePath,
        mode: Literal["r", "a"] = "r",
        *,
        framework: str | None = None,
        device: Any = None,
        types: Iterable[type] = (),
        limits: Limits | None = None,
    ) -> None:
        if mode not in ("r", "a"):
            raise UsageError(f"mode is 'r' or 'a', not {mode!r}")
        name, types = files.local_name(file, "a log"), tuple(types)
        self._path = os.path.abspath(name)
        self._options = {"framework": framework, "device": device, "types": types, "limits": limits}
        self._native: _core.messages.Log | None = _core.messages.Log(
            name, mode == "a", loader_maker(framework, device, types), limits
        )

    def _open(self) -> _core.messages.Log:
        if self._native is None:
            raise UsageError("the log is closed")
        return self._native

    def append(self, state: Any) -> int:
        """Returns the record's number. From then on the record survives a kill of this process."""
        return self._open().append(state)

    def sync(self) -> None:
        """Makes the records so far survive a power cut too."""
        self._open().sync()

    def __len__(self) -> int:
        return self._open().size()

    def __getitem__(self, key: Any) -> Any:
        """One record by its number, or a `batch` for a slice, a list or an array of numbers."""
        if isinstance(key, slice):
            return self.batch(range(*key.indices(len(self))))
        if isinstance(key, list | tuple | range) or getattr(key, "ndim", 0) > 0:
            return self.batch(key)
        return self._open().read(key)

    def batch(self, records: Iterable[int], *, out: Any = None) -> Any:
        """These records as `Schema.decode_batch` stacks them. Each must fit the first's schema."""
        numbers = records.tolist() if hasattr(records, "tolist") else records
        batch = self._open().batch(tuple(numbers), out)
        return batch if out is None or batch is out else write_over(out, batch)

    def __iter__(self) -> Iterator[Any]:
        """The records that there are when it starts."""
        return map(self.__getitem__, range(len(self)))

    def verify(self) -> None:
        """Reads the whole file. Raises `CorruptError` for its first damage, or a cut-off record."""
        self._open().verify()

    def close(self) -> None:
        """Lets another writer in. Records that were read stay valid."""
        native, self._native = self._native, None
        if native is not None:
            native.close()

    def __enter__(self) -> Log:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        return self._path, self._options

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        Log.__init__(self, state[0], **state[1])
