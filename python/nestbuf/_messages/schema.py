"""Messages: the leaves of a state, flat, for a reader that has its schema."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, TypeAlias

from .. import _core
from .._errors import UsageError
from .._limits import Limits
from .._values import encoding, stand_ins
from .._values.saved_classes import classes_in
from .leaves import loader_maker, write_over

Bytes: TypeAlias = Any
"""Any contiguous buffer: bytes, a bytearray, a memoryview, an mmap or an array."""


def _own_classes(example: Any) -> list[type]:
    """Those that a reader has to be given, since a name does not lead to them."""
    return [
        cls
        for cls in classes_in(example)
        if cls not in (list, tuple, dict)
        and not stand_ins.is_stand_in(cls)
        and (issubclass(cls, enum.Enum) or encoding.classify(cls) is not None)
    ]


class Schema:
    """The structure of a state, and the dtype and dims of each leaf. Immutable and thread-safe.

    example: a state, or a signature whose `TensorSpec`s may leave dims unknown.
    framework, device: what arrays are decoded to, as for `load`. By default, what they were.

    A state that does not fit raises `StructureError` with its path: nothing is cast. A message that
    is damaged, cut off or of another schema raises `CorruptError`. Two schemas are equal if they
    read each other's messages.
    """

    __slots__ = ("__weakref__", "_native", "_options")
    _native: _core.messages.Schema
    _options: tuple[str | None, Any, tuple[type, ...]]

    def __init__(self, example: Any, *, framework: str | None = None, device: Any = None) -> None:
        self._options = framework, device, tuple(_own_classes(example))
        self._native = _core.messages.Schema.of(example, loader_maker(*self._options))
        if framework is None:
            self._native.learn(example)

    @classmethod
    def from_bytes(
        cls,
        data: Bytes,
        *,
        framework: str | None = None,
        device: Any = None,
        types: Iterable[type] = (),
        limits: Limits | None = None,
    ) -> Schema:
        """The inverse of `to_bytes`. The options are those of `load`."""
        schema = cls.__new__(cls)
        schema._options = framework, device, tuple(types)
        schema._native = _core.messages.Schema.load(data, loader_maker(*schema._options), limits)
        return schema

    def to_bytes(self) -> bytes:
        """The schema itself, for a reader in any process or language."""
        return self._native.dump()

    @property
    def digest(self) -> str:
        """32 hex digits, which equal schemas share."""
        return self._native.digest()

    @property
    def size(self) -> int | None:
        """The bytes of every message, or None if there are strings, bytes or unknown dims."""
        return self._native.size()

    @staticmethod
    def size_of(buffer: Bytes) -> int:
        """The bytes of the message that a longer buffer starts with."""
        return _core.messages.Schema.size_of(buffer)

    def encode(self, state: Any) -> bytes:
        """One message."""
        return self._native.encode(state)

    def encode_into(self, buffer: Bytes, state: Any) -> int:
        """Writes a message at the start of `buffer` and returns its size, or writes nothing."""
        return self._native.encode_into(buffer, state)

    def decode(self, data: Bytes, *, copy: bool = True, out: Any = None) -> Any:
        """The state in exactly one message. It is copied and then checked, so a writer may race.

        copy: if false, arrays are views of `data`, which must not change while they are in use.
        out: a state whose arrays are overwritten and whose mutable containers are updated, as by
            `restore` in place. It is left as it was if the message is damaged or does not fit.
        """
        if out is None:
            return self._native.decode(data) if copy else self._native.view(data)
        if not copy:
            raise UsageError("out= takes a copy, so it does not go with copy=False")
        if self._native.decode_into(data, out):
            return out
        return write_over(out, self._native.decode(data))

    def decode_batch(self, messages: Iterable[Bytes] | Bytes, *, out: Any = None) -> Any:
        """One state whose arrays stack those of the messages. Strings become lists.

        messages: any iterable of them, or one buffer that holds them end to end.
        out: an earlier batch of this size, to overwrite as `decode` does.
        """
        if isinstance(messages, list | tuple) or getattr(messages, "dtype", None) == "object":
            messages = tuple(messages)
        else:
            try:
                messages = memoryview(messages).cast("B")  # type: ignore[arg-type]
            except TypeError:
                messages = tuple(messages)
        batch = self._native.decode_batch(messages, out)
        return batch if out is None or batch is out else write_over(out, batch)

    def encode_batch(self, batch: Any) -> list[bytes]:
        """The inverse of `decode_batch`."""
        return self._native.encode_batch(batch)

    def __eq__(self, other: object) -> bool:
        return self.digest == other.digest if isinstance(other, Schema) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Schema({self._native.describe()})"

    def __getstate__(self) -> tuple[Any, ...]:
        return self.to_bytes(), *self._options

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._options = state[1:]
        self._native = _core.messages.Schema.load(state[0], loader_maker(*self._options), None)
