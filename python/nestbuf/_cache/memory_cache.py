"""The cache of `cached` without a directory.

It takes no locks, so a fork or a signal handler cannot find one held. Each step on its dict is
atomic, and the worst that another thread can cause is a miss.
"""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from .._errors import UnsupportedError
from .calls import Call, Trace
from .results import Result


class Entry(NamedTuple):
    """The extension reads the first three."""

    value: Any
    copy: Callable[[], Any] | None
    """Makes what a hit gets. With None, that is `value`."""
    pinned: dict[str, Any]
    """The definitions in the result, by the names that they had in its key."""
    trace: Trace


class MemoryCache:
    def __init__(self, maxsize: int | None, share: bool) -> None:
        self._maxsize = maxsize
        self._share = share
        self.entries: OrderedDict[str, Entry] = OrderedDict()  # The least recently used first.

    def find(self, call: Call) -> tuple[tuple[Any, ...], str]:
        """The result in a tuple of one; or else none, and why."""
        entry = self.entries.get(call.digest)
        if entry is None:
            with contextlib.suppress(RuntimeError):  # Another thread changed the entries.
                entry = next(reversed(self.entries.values()), None)
            return (), call.trace.explain(entry and entry.trace)
        for name, definition in entry.pinned.items():
            if call.reach.name_for(definition) != name:
                return (), f"{name} was defined again"
        with contextlib.suppress(KeyError):
            self.entries.move_to_end(call.digest)
        return (entry.value if entry.copy is None else entry.copy(),), ""

    def store(self, call: Call, result: Result) -> None:
        if self._maxsize == 0:
            return
        try:
            copy = None if self._share else result.copier()
        except UnsupportedError:
            raise
        except Exception as error:
            raise UnsupportedError(f"it cannot be copied, so pass share=True: {error!r}") from error
        names = {call.reach.name_for(each): each for each in result.definitions}
        pinned = {name: each for name, each in names.items() if name}
        self.entries[call.digest] = Entry(None if copy else result.value, copy, pinned, call.trace)
        with contextlib.suppress(KeyError):
            self.entries.move_to_end(call.digest)
            while self._maxsize is not None and len(self.entries) > self._maxsize:
                self.entries.popitem(last=False)

    def size(self) -> int:
        return len(self.entries)

    def clear(self) -> None:
        self.entries.clear()
