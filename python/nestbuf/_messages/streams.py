"""States of any shapes over a pipe or a socket. Each schema is sent once."""

from __future__ import annotations

import errno
import io
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from .._errors import UsageError
from .._limits import Limits
from .._storage import files
from .leaves import loader_maker


def _not_a_stream(file: Any) -> TypeError:
    hint = ""
    if hasattr(file, "send_bytes"):  # An end of `multiprocessing.Pipe`.
        hint = ": open its fileno() with closefd=False"
    return TypeError(
        f"expected a binary file object or a socket, not a {type(file).__name__}{hint}"
    )


def _reader(file: Any) -> Callable[[int], bytes]:
    if isinstance(file, io.TextIOBase):
        raise UsageError("the file is open in text mode: open it with 'rb'")
    # `read1` returns what has come, so a timeout loses nothing that was read before it.
    names = ("recv",) if hasattr(file, "sendall") else ("read1", "read")
    read_some = next((getattr(file, name) for name in names if hasattr(file, name)), None)
    if read_some is None:
        raise _not_a_stream(file)

    def read(size: int) -> bytes:
        data: bytes | None = read_some(size)
        if data == b"" and "read" in names and hasattr(file, "read"):
            data = file.read(1)  # `read1` does not tell the end from a read that would block.
        if data is None:
            raise BlockingIOError(errno.EAGAIN, "no more of the message has come yet")
        return data

    return read


def _writer(file: Any) -> Callable[[bytes], object]:
    if not hasattr(file, "sendall") and not hasattr(file, "write"):
        raise _not_a_stream(file)
    write: Callable[[bytes], object]
    write = file.sendall if hasattr(file, "sendall") else files.writer(file)
    if not hasattr(file, "flush"):
        return write

    def write_and_flush(data: bytes) -> None:  # A buffered file fails only when it is flushed.
        write(data)
        file.flush()

    return write_and_flush


class Sender:
    """The writing end of a stream. Thread-safe. A stream has one sender at a time.

    file: a binary file object or a socket, which it does not close.

    Leaving a `with` block calls `close`, unless an exception leaves it. The stream then stays
    without an end, as it does if the sender is dropped, and its receiver raises `CorruptError`.
    """

    def __init__(self, file: Any) -> None:
        self._native: _core.messages.Sender | None = _core.messages.Sender(_writer(file))
        self._lock = threading.Lock()
        self._process = os.getpid()

    def send(self, state: Any) -> None:
        """Writes one message, and flushes the file. After a write has failed, each call raises."""
        self._check_process()
        with self._lock:
            if (native := self._native) is None:
                raise UsageError("the sender is closed")
            native.send(state)

    def close(self) -> None:
        """Writes the stream's end, which tells the receiver that it has every message.

        The file is flushed and stays open. After a write has failed, it raises and writes nothing.
        """
        self._check_process()
        with self._lock:
            if (native := self._native) is not None:
                native.close()

    def __enter__(self) -> Sender:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._native = None  # Without the lock, which a thread may hold in a blocked write.

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise UsageError("a Sender belongs to the process that made it: make one in each")


class Receiver:
    """An iterator over the states of a stream, each as soon as it has come. Thread-safe.

    file: a binary file object or a socket, which it does not close.
    framework, device, types, limits: as for `load`. It runs no code from the peer.
    max_message_bytes, max_schemas, max_schema_bytes: what a peer can make it hold. The last is for
        all schemas together. Passing one raises `LimitError`.
    stop_at_end: stop at the end of the first stream, as on a socket that stays open. Otherwise it
        reads on until the file stops, and so through streams that are joined.

    Damage raises `CorruptError`, as does each later call. So does a stream that its sender did not
    close, after all of its whole messages. After a timeout it goes on where it was.
    """

    def __init__(
        self,
        file: Any,
        *,
        framework: str | None = None,
        device: Any = None,
        types: Iterable[type] = (),
        max_message_bytes: int = 1 << 30,
        max_schemas: int = 1024,
        max_schema_bytes: int = 16 << 20,
        limits: Limits | None = None,
        stop_at_end: bool = False,
    ) -> None:
        bounds = max_message_bytes, max_schemas, max_schema_bytes
        if not all(type(bound) is int and 0 <= bound < 2**64 for bound in bounds):
            raise UsageError(f"the bounds of a receiver are counts, not {bounds}")
        make_loader = loader_maker(framework, device, types)
        self._native = _core.messages.Receiver(
            _reader(file), make_loader, *bounds, limits, bool(stop_at_end)
        )
        self._lock = threading.Lock()

    def __iter__(self) -> Receiver:
        return self

    def __next__(self) -> Any:
        with self._lock:
            received = self._native.receive()
        if received is None:
            raise StopIteration
        return received[0]
