"""Elements in the host's memory. Every framework's pass through ndarrays on their way."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from .. import _core
from .._errors import CorruptError
from .interface import Recipe


@functools.cache
def import_numpy() -> Any:
    """From then on the extension reads ndarrays by itself."""
    import numpy

    _core.values.meet_numpy(numpy.ndarray)
    return numpy


@functools.lru_cache(maxsize=256)
def native_dtype(dtype: Any) -> str | None:
    """The name of a framework's dtype, if the format has it with the same bytes."""
    name = getattr(dtype, "name", None) or str(dtype).rpartition(".")[2]
    return name if _core.values.dtype_bits(name) >= 8 else None


def is_narrow(dtype: Any) -> bool:
    """Whether it is one of ml_dtypes' that leave part of a byte unused, such as int4."""
    return bool(dtype.type.__module__ == "ml_dtypes" and dtype.itemsize == 1)


@functools.lru_cache(maxsize=256)
def numpy_dtype(name: str) -> Any:
    """The dtype of this name, which may be one of ml_dtypes'."""
    # NumPy's own parser also takes lists of fields, and evaluates their shapes.
    if not re.fullmatch(r"[<>|]?[A-Za-z]\w*(\[\w+\])?", name, re.ASCII):
        raise ValueError(f"{name!r:.100} is no name of a dtype")
    with contextlib.suppress(TypeError):
        return import_numpy().dtype(name)
    import ml_dtypes

    return import_numpy().dtype(getattr(ml_dtypes, name))


def bytes_dtype(name: str) -> Any:
    import numpy

    return numpy.dtype(f"u{max(_core.values.dtype_bits(name) // 8, 1)}")


def host_dtype(name: str) -> Any:
    """Without ml_dtypes, a dtype that NumPy lacks is a structure whose one field has the bits."""
    import numpy

    with contextlib.suppress(ImportError, AttributeError):
        return numpy_dtype(name)
    return numpy.dtype([(name, bytes_dtype(name))])


def is_packed(dtype: str) -> bool:
    return _core.values.dtype_bits(dtype) < 8


def _blocks(array: Any, start: int, stop: int) -> Iterator[Any]:
    """Slices that hold just these elements of the row-major order: two at most for each axis."""
    if start == 0 and stop == math.prod(array.shape):
        yield array
        return
    row = math.prod(array.shape[1:])
    while start < stop:
        index, skip = divmod(start, row)
        rows = 0 if skip else (stop - start) // row
        if rows:
            yield array[index : index + rows]
            start += rows * row
        else:
            end = min(stop, (index + 1) * row)
            yield from _blocks(array[index], skip, end - index * row)
            start = end


def piece_reader(array: Any, fetch: Callable[[Any], Any]) -> Callable[[int, int], Any]:
    """A `Deferred.read`. `fetch` turns a slice into a contiguous, little-endian ndarray."""
    item = array.dtype.itemsize

    def read(offset: int, size: int) -> Any:
        numpy = import_numpy()
        blocks = _blocks(array, offset // item, -(-(offset + size) // item))
        parts = [fetch(block).reshape(-1).view(numpy.uint8) for block in blocks]
        data = parts[0] if len(parts) == 1 else numpy.concatenate(parts)
        return data[offset % item :][:size]

    return read


def fetch_host(block: Any) -> Any:
    return import_numpy().ascontiguousarray(block, block.dtype.newbyteorder("<"))


def decode_ndarray(cls: type, array: Any, parameter: str) -> Any:
    if parameter in ("str", "bytes"):
        code = "U" if parameter == "str" else "S"
        return import_numpy().ascontiguousarray(array).view(f"{code}{array.shape[-1]}")[..., 0]
    return array.view(numpy_dtype(parameter)) if parameter else array


def reinterpret(array: Any, parameter: str) -> Any:
    """Views a loaded ndarray as the element type that its type name has for a parameter."""
    if not parameter:
        return array
    if not parameter.startswith(("str", "bytes", "datetime64", "timedelta64")):
        dtype = host_dtype(parameter) if re.fullmatch(r"[a-z][a-z0-9_]*", parameter) else None
        if dtype is None or not dtype.itemsize == array.itemsize == 1:
            raise CorruptError(f"malformed: {array.dtype} cannot hold {parameter!r}")
        return array.view(dtype)
    try:
        return decode_ndarray(type(array), array, parameter)
    except (AttributeError, ImportError, IndexError, TypeError, ValueError) as error:
        raise CorruptError(f"malformed: {array.dtype} cannot hold {parameter!r}") from error


def read_to_host(source: Any, dtype: str) -> Any:
    """Packed elements get a byte each, as in ml_dtypes. The first is in a byte's low bits."""
    import numpy

    data = numpy.empty(source.nbytes, numpy.uint8)
    source.read(0, data)
    if is_packed(dtype):
        bits = numpy.unpackbits(data, bitorder="little").reshape(-1, _core.values.dtype_bits(dtype))
        data = numpy.packbits(bits, axis=1, bitorder="little")
    return data.view(host_dtype(dtype)).reshape(source.dims)


def via_host(dtype: str, make: Callable[[Any], Any] | None, streams: bool = False) -> Recipe:
    """`make` gets an ndarray. With `streams`, each is read only once the last has been made."""
    if not streams and not is_packed(dtype):
        return Recipe(host_dtype(dtype), make)
    return Recipe(None, lambda source: (make or (lambda x: x))(read_to_host(source, dtype)))
