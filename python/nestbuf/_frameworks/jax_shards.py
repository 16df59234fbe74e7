"""Reads a JAX array from the shards that this process holds, and makes one of such shards.

Indexing the array itself would run a program on all of its devices for each piece, which is slow,
is refused for explicit axes, and gives wrong values if other processes have some of the devices.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from .._errors import UnsupportedError
from . import host

Bounds: TypeAlias = tuple[tuple[int, int], ...]
"""The start and the stop on each axis."""


def _size(bounds: Bounds) -> int:
    return math.prod(stop - start for start, stop in bounds)


def _bounds(index: tuple[slice, ...], dims: tuple[int, ...]) -> Bounds:
    return tuple(axis.indices(dim)[:2] for axis, dim in zip(index, dims, strict=True))


@functools.lru_cache(maxsize=256)
def _holders(sharding: Any, dims: tuple[int, ...]) -> dict[Bounds, list[int]]:
    """For each distinct shard, the processes that have a replica of it."""
    holders: dict[Bounds, set[int]] = {}
    for device, index in sharding.devices_indices_map(dims).items():
        holders.setdefault(_bounds(index, dims), set()).add(device.process_index)
    return {bounds: sorted(processes) for bounds, processes in holders.items()}


def _box(bounds: Bounds) -> tuple[list[int], list[int]]:
    return [start for start, _ in bounds], [stop - start for start, stop in bounds]


def own_boxes(sharding: Any, dims: tuple[int, ...]) -> list[tuple[list[int], list[int]]]:
    """A `Recipe.boxes`: the distinct shards of this process."""
    indices = sharding.addressable_devices_indices_map(dims).values()
    return list(map(_box, dict.fromkeys(_bounds(index, dims) for index in indices)))


def shard_reader(source: Any, dtype: str, parameter: str) -> Callable[[Any], Any]:
    """From a shard's index to its saved elements. Replicas are read once."""

    @functools.cache
    def read(bounds: Bounds) -> Any:
        return host.reinterpret(source.read_box(*_box(bounds), host.host_dtype(dtype)), parameter)

    return lambda index: read(_bounds(index, source.dims))


class _Box:
    """A part of an array that is not read yet. It can be indexed as `host.piece_reader` does."""

    def __init__(self, dtype: Any, bounds: Bounds, axis: int = 0) -> None:
        self.dtype, self.bounds, self._axis = dtype, bounds, axis
        self.shape = tuple(stop - start for start, stop in bounds[axis:])

    def __getitem__(self, index: int | slice) -> _Box:
        axis = self._axis
        rows = (index.start, index.stop) if isinstance(index, slice) else (index, index + 1)
        bounds = (*self.bounds[:axis], rows, *self.bounds[axis + 1 :])
        return _Box(self.dtype, bounds, axis if isinstance(index, slice) else axis + 1)


def host_view(array: Any) -> Any:
    """The elements of an array, or a shard, that lies on one device of the host."""
    numpy = host.import_numpy()
    data = numpy.asarray(array)
    return data if host.native_dtype(data.dtype) else data.view(numpy.uint8)


class Shards:
    """Looks at the array only once its elements are needed."""

    def __init__(self, array: Any) -> None:
        self._array = array

    @functools.cached_property
    def _held(self) -> dict[Bounds, Any]:
        """One replica of each shard: an ndarray if it is on the host, or else a JAX array."""
        array, held = self._array, {}
        for shard in array.addressable_shards:
            bounds = _bounds(shard.index, array.shape)
            if bounds not in held:
                held[bounds] = (
                    host.import_numpy().asarray(shard.data) if is_on_host(shard) else shard.data
                )
        return held

    def check(self, is_read: bool) -> None:
        """A `Deferred.check`. A template's array is replaced, and so need not be readable."""
        if is_read and sum(map(_size, self._held)) != self._array.size:
            raise UnsupportedError(
                "other processes hold parts of this JAX array: have all of them save it with a "
                "CheckpointManager, or gather it first"
            )

    def to_write(self, turn: int) -> list[tuple[tuple[int, ...], Any]]:
        """A `Deferred.shards`."""
        import jax

        holders, shards = _holders(self._array.sharding, self._array.shape), []
        for bounds, data in self._held.items():
            if (
                _size(bounds)
                and holders[bounds][turn % len(holders[bounds])] == jax.process_index()
            ):
                offsets = tuple(start for start, _ in bounds)
                shards.append((offsets, data if isinstance(data, jax.Array) else host_view(data)))
        return shards

    def whole(self) -> Any:
        """The elements as an ndarray, if one shard on the host has them all. Otherwise None."""
        data = self._held.get(tuple((0, dim) for dim in self._array.shape))
        return host_view(data) if isinstance(data, host.import_numpy().ndarray) else None

    def read(self, offset: int, size: int) -> Any:
        everything = _Box(self._array.dtype, tuple((0, dim) for dim in self._array.shape))
        return host.piece_reader(everything, self._fetch)(offset, size)

    def _fetch(self, box: _Box) -> Any:
        out = host.import_numpy().empty([stop - start for start, stop in box.bounds], box.dtype)
        for bounds, data in self._held.items():
            axes = zip(box.bounds, bounds, strict=True)
            shared = tuple((max(a[0], b[0]), min(a[1], b[1])) for a, b in axes)
            if all(start < stop for start, stop in shared):
                out[_within(box.bounds, shared)] = _slice(data, _within(bounds, shared))
        return out


def is_on_host(shard: Any) -> bool:
    return bool(shard.device.platform == "cpu")


def current_mesh() -> Any:
    """The one that the caller has set, or None. JAX 0.6 has no public way to ask."""
    import jax

    private = getattr(sys.modules.get("jax._src.mesh"), "get_concrete_mesh", lambda: None)
    mesh = getattr(jax.sharding, "get_mesh", private)()
    return None if mesh is None or mesh.empty else mesh


def _slice(data: Any, index: tuple[slice, ...]) -> Any:
    import jax

    # The caller's mesh would refuse an array on one device.
    if isinstance(data, jax.Array) and hasattr(jax, "set_mesh"):
        with jax.set_mesh(None):
            return data[index]
    if not isinstance(data, jax.Array) or (mesh := current_mesh()) is None:
        return data[index]
    set_mesh = vars(jax.sharding)["set_mesh"]  # That of JAX 0.6 is no context manager.
    set_mesh(None)
    try:
        return data[index]
    finally:
        set_mesh(mesh)


def _within(outer: Bounds, inner: Bounds) -> tuple[slice, ...]:
    axes = zip(outer, inner, strict=True)
    return tuple(slice(start - origin, stop - origin) for (origin, _), (start, stop) in axes)
