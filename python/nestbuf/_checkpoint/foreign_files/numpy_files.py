"""`.npy` and `.npz` files."""

from __future__ import annotations

import io
import math
from collections.abc import Hashable
from typing import Any

import numpy
from numpy.lib import format as npy

from ..._errors import CorruptError, Error, UnsupportedError, WrongFormatError
from ..._frameworks import host
from .archive import Archive, trailing_data
from .source import Elements, Extent, StandIns

# More than the largest header that NumPy agrees to parse.
_HEADER_ROOM = 1 << 14
_NO_DTYPE = (
    "NumPy did not store the dtype, only the size of an element, as it does for bfloat16 and "
    "float8: load the array, view it as its dtype and pass it to nestbuf.save"
)


class StoredArray:
    """Stands for an array whose elements are still in its file."""

    def __init__(self, dtype: Any, shape: tuple[int, ...]) -> None:
        self.dtype, self.shape = dtype, shape


def _as_version_2(header: io.BytesIO) -> io.BytesIO:
    """Version 3 differs only in that the names of a record's fields are UTF-8, not Latin-1."""
    size = int.from_bytes(header.read(4), "little")
    text = header.read(size).decode().encode("ascii", "backslashreplace")
    return io.BytesIO(len(text).to_bytes(4, "little") + text)


def _lacks_dtype(dtype: Any) -> bool:
    if dtype.names is None:
        return bool(dtype.kind == "V")
    return any(_lacks_dtype(dtype[name].base) for name in dtype.names)


def _read_header(header: io.BytesIO) -> tuple[tuple[int, ...], bool, Any]:
    format: Any = npy
    version = format.read_magic(header)
    if version not in ((1, 0), (2, 0), (3, 0)):
        raise UnsupportedError(f"version {version[0]}.{version[1]} of the .npy format is unknown")
    read = format.read_array_header_1_0 if version == (1, 0) else format.read_array_header_2_0
    if b"'descr': '<f1'" in header.getvalue()[:32]:  # NumPy cannot read its own float8_e5m2.
        raise UnsupportedError(_NO_DTYPE)
    dims, is_fortran, dtype = read(_as_version_2(header) if version == (3, 0) else header)
    if dtype.hasobject:
        raise UnsupportedError("it holds pickled Python objects, and unpickling could run code")
    if _lacks_dtype(dtype):
        raise UnsupportedError(_NO_DTYPE)
    if any(dim < 0 for dim in dims):
        raise CorruptError(f"its shape is {dims}")
    return dims, is_fortran, dtype


def read_npy(extent: Extent, stand_ins: StandIns) -> Any:
    header = io.BytesIO(extent.read(0, _HEADER_ROOM))
    dims, is_fortran, dtype = _read_header(header)
    start, size = header.tell(), math.prod(dims) * dtype.itemsize
    if start + size > extent.size:
        raise CorruptError(f"it is cut off: it has {extent.size} of {start + size} bytes")
    if start + size < extent.size:
        raise trailing_data("the array", start + size, extent.size)
    if size == 0 or dtype.byteorder == ">" or host.native_dtype(dtype) is None:
        return numpy.ndarray(
            dims, dtype, extent.read(start, size), order="F" if is_fortran else "C"
        )
    strides = tuple(dtype.itemsize * math.prod(dims[:axis]) for axis in range(len(dims)))
    array = StoredArray(dtype, dims)
    stand_ins.add(
        array, Elements(extent, start, dtype.itemsize, dims, strides if is_fortran else None)
    )
    return array


def read_npz(archive: Archive, subtree: tuple[Hashable, ...], stand_ins: StandIns) -> Any:
    """As in NumPy, a member that is no array gives its bytes. One outside `subtree` gives None."""
    names = list(archive.entries)
    is_named_npz = archive.source.name.lower().endswith(".npz")
    if names and not is_named_npz and not any(name.endswith(".npy") for name in names):
        raise WrongFormatError(
            f"this zip archive is not NumPy's or PyTorch's: its first member is {names[0]!r}"
        )
    state: dict[str, Any] = {}
    for name in names:
        key = name.removesuffix(".npy")
        if key in state:
            raise UnsupportedError(f"the members {key!r} and {key + '.npy'!r} have one name")
        state[key] = None
        if subtree and not f"{key}.".startswith(f"{str(subtree[0]).removesuffix('.')}."):
            continue
        member = archive.member(name)
        try:
            is_array = member.read(0, len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
            state[key] = read_npy(member, stand_ins) if is_array else member.read(0, member.size)
        except ValueError as error:
            cls = type(error) if isinstance(error, Error) else CorruptError
            raise cls(f"cannot read the array {key!r}: {error!s:.300}") from None
    return state
