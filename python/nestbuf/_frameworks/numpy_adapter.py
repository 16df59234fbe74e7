"""NumPy's arrays. The extension reads the common ones by itself: see src/frameworks."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from .._errors import UnsupportedError
from . import host, numpy_holders
from .holders import Generator
from .interface import ArrayInfo, Deferred, Framework, Memo, Recipe, SavedArray
from .memory import Memory
from .type_rows import Leaf, Stored


def _storable(array: Any) -> tuple[Any, str]:
    """A view whose dtype the format has, and the element type if that hides the array's own."""
    dtype, order = array.dtype, array.dtype.byteorder.replace("|", "=")
    if dtype.kind in "mM":
        return array.view(f"{order}i8"), dtype.name
    if dtype.kind in "SU" and dtype.itemsize:
        element_type, unit = ("str", f"{order}u4") if dtype.kind == "U" else ("bytes", "u1")
        return array[..., None].view(unit), element_type
    if host.native_dtype(dtype) is not None:
        return array, ""
    if not host.is_narrow(dtype):
        raise UnsupportedError(f"an array of dtype {dtype} has no faithful bytes: convert it")
    return array.view("u1"), dtype.name


def _recipe(dtype: str, parameter: str, big_endian: bool) -> Recipe:
    def make(array: Any) -> Any:
        array = host.reinterpret(array, parameter)
        return array.astype(array.dtype.newbyteorder(">")) if big_endian else array

    return host.via_host(dtype, make if parameter or big_endian else None)


class NumPy(Framework):
    name = "numpy"
    array_class = "ndarray"
    type_names = ("numpy.ndarray", "")
    live = numpy_holders.ROWS
    memory = Memory()
    is_mutable = True
    has_element_types = True

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(
            Leaf("numpy.ndarray", place, self.encode, host.decode_ndarray, is_array=True)
            for place in ("numpy:ndarray", "numpy:memmap")
        )

    def describe(self, array: Any) -> ArrayInfo:
        array, _ = _storable(array)
        identity = array.ctypes.data, array.dtype, array.shape, array.strides
        return ArrayInfo(array.dtype.name, array.shape, identity, strides=array.strides)

    def reader(self, array: Any) -> Callable[[int, int], Any]:
        return host.piece_reader(_storable(array)[0], host.fetch_host)

    def encode(self, array: Any) -> Stored:
        elements, element_type = _storable(host.import_numpy().asarray(array))
        name = "numpy.ndarray" if element_type else ""
        if array.dtype.byteorder != ">":
            return Stored(elements, element_type, "", name)
        info = self.describe(elements)
        swapped = Deferred(info.dtype, info.dims, self.reader(elements), info.identity)
        swapped = swapped._replace(strides=info.strides, address=(0, elements.ctypes.data))
        return Stored(swapped, element_type, "big-endian", name)

    def recipe(self, saved: SavedArray, device: Any, like: Any, memo: Memo) -> Recipe:
        return memo.once(_recipe, saved.dtype, saved.element_type, saved.has_flag("big-endian"))

    def is_direct(self, array: Any) -> bool:
        return True

    def why_unwritable(self, array: Any) -> str | None:
        return None if array.flags.writeable or not array.size else "the template is read-only"

    def write(self, array: Any, saved: SavedArray, source: Any) -> Any:
        array[...] = host.reinterpret(host.read_to_host(source, saved.dtype), saved.element_type)
        return array

    def global_generator(self) -> Generator:
        return numpy_holders.global_generator()

    def layout(self, array: Any) -> Hashable:
        flags = array.flags
        return array.strides, flags.writeable, flags.aligned

    def extent(self, array: Any) -> tuple[int, int] | None:
        start = array.__array_interface__["data"][0]
        if array.flags.forc:
            return start, start + array.nbytes
        spans = [(dim - 1) * step for dim, step in zip(array.shape, array.strides, strict=True)]
        below = sum(span for span in spans if span < 0)
        return start + below, start + sum(spans) - below + array.itemsize

    def bare(self, array: Any) -> Any:
        return host.import_numpy().asarray(array)

    def dress(self, bare: Any, cls: type, extras: dict[str, Any]) -> Any:
        array = bare.view(cls)
        for name, value in extras.items():
            object.__setattr__(array, name, value)
        return array

    def namespace(self, array: Any) -> Any:
        numpy = host.import_numpy()
        return numpy.ma if hasattr(array, "mask") else numpy

    def name_of_class(self, cls: Any) -> str | None:
        name = cls.__name__.rstrip("_")
        if cls.__module__ not in ("numpy", "ml_dtypes") or not host.native_dtype(name):
            return None
        return f"numpy.{name}" if host.numpy_dtype(name).type is cls else None

    def class_named(self, name: str) -> Any:
        module, _, dtype = name.rpartition(".")
        return host.numpy_dtype(dtype).type if module == "numpy" else None


NUMPY = NumPy()
