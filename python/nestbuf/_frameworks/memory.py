"""How a framework's arrays are taken apart into bytes, and made again as views of one memory."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

HOST = "host"


class Placement(NamedTuple):
    """Where in a memory the values of an array lie."""

    array: Any
    offset: int
    """In bytes."""
    order: tuple[int, ...]
    """Its axes, the slowest first."""

    def strides(self, item: int) -> list[int]:
        strides = [0] * len(self.order)
        for axis in reversed(self.order):
            strides[axis] = item
            item *= self.array.shape[axis]
        return strides


class Memory:
    """For ndarrays. A memory is a flat array of bytes, and on the host always an ndarray."""

    def device_of(self, array: Any) -> Hashable | None:
        """Equal for arrays that can share memory. None if this one has none."""
        return HOST

    def can_start_at(self, array: Any, offset: int) -> bool:
        return True

    def bytes_in_order(self, array: Any, order: tuple[int, ...]) -> Any:
        """A memory that holds just this array. If it has that order, the memory is its own."""
        return array.transpose(order).ravel().view("u1")

    def allocate(self, beside: Any, size: int) -> Any:
        """A new memory on the device of the array `beside`, aligned as loaded tensors are."""
        import numpy

        room = numpy.zeros(size + 64, numpy.uint8)
        return room[-room.ctypes.data % 64 :][:size]

    def views_of(self, memory: Any, places: Sequence[Placement]) -> list[Any]:
        """For each place, an array like its own that lies there."""
        import numpy

        return [
            numpy.ndarray(
                p.array.shape, p.array.dtype, memory, p.offset, p.strides(p.array.itemsize)
            )
            for p in places
        ]
