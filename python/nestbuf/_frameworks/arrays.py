"""Arrays of NumPy, PyTorch and JAX as tensors. The common ones never get here: see arrays.cpp."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from .. import _core
from .._errors import UnsupportedError
from .._specs import TensorSpec
from .._values import stand_ins


class Stored(NamedTuple):
    """An encoding that has more than a value."""

    value: Any
    parameter: str = ""
    """Follows the type's name, in brackets."""
    attributes: str = ""
    name: str | None = None
    """Replaces the type's name."""


class Deferred(NamedTuple):
    """An array whose bytes are fetched only when needed."""

    dtype: str
    dims: tuple[int, ...]
    read: Callable[[int, int], Any]
    """`(offset, size)` to a buffer of these row-major bytes."""
    identity: Hashable
    """Equal for tied arrays."""
    whole: Callable[[], Any] | None = None
    """All of it as an ndarray, if that takes no copy."""


@functools.cache
def _numpy() -> Any:
    import numpy

    _core.values.meet_numpy(numpy.ndarray)
    return numpy


@functools.cache
def _torch() -> Any:
    import torch

    _core.values.meet_torch(torch.Tensor, torch.nn.Parameter, torch.strided)
    return torch


@functools.lru_cache(maxsize=256)
def native_dtype(dtype: Any) -> str | None:
    """The name of a framework's dtype, if the format has it with the same bytes."""
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    return name if _core.values.dtype_bits(name) >= 8 else None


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


def _reader(array: Any, fetch: Callable[[Any], Any]) -> Callable[[int, int], Any]:
    """`fetch` turns a slice of the array into a contiguous, little-endian ndarray."""
    item = array.dtype.itemsize

    def read(offset: int, size: int) -> Any:
        numpy = _numpy()
        blocks = _blocks(array, offset // item, -(-(offset + size) // item))
        parts = [fetch(block).reshape(-1).view(numpy.uint8) for block in blocks]
        data = parts[0] if len(parts) == 1 else numpy.concatenate(parts)
        return data[offset % item :][:size]

    return read


def _fetch_host(block: Any) -> Any:
    return _numpy().ascontiguousarray(block, block.dtype.newbyteorder("<"))


def _is_narrow(dtype: Any) -> bool:
    """Whether it is one of ml_dtypes' that leave part of a byte unused, such as int4."""
    return bool(dtype.type.__module__ == "ml_dtypes" and dtype.itemsize == 1)


def encode_ndarray(array: Any) -> Stored:
    numpy = _numpy()
    array = numpy.asarray(array)
    dtype, order = array.dtype, array.dtype.byteorder.replace("|", "=")
    parameter = ""
    if dtype.kind in "mM":
        parameter, array = dtype.name, array.view(f"{order}i8")
    elif dtype.kind in "SU" and dtype.itemsize:
        parameter, unit = ("str", f"{order}u4") if dtype.kind == "U" else ("bytes", "u1")
        array = array[..., None].view(unit)
    elif native_dtype(dtype) is None:
        if not _is_narrow(dtype):
            raise UnsupportedError(f"an array of dtype {dtype} has no faithful bytes: convert it")
        parameter, array = dtype.name, array.view(numpy.uint8)
    if order == ">":
        identity = array.ctypes.data, array.dtype, array.shape, array.strides
        array = Deferred(array.dtype.name, array.shape, _reader(array, _fetch_host), identity)
    name = "numpy.ndarray" if parameter else ""
    return Stored(array, parameter, "big-endian" if order == ">" else "", name)


def numpy_dtype(name: str) -> Any:
    """The dtype of this name, which may be one of ml_dtypes'."""
    # NumPy's own parser also takes lists of fields, and evaluates their shapes.
    if not re.fullmatch(r"[<>|]?[A-Za-z]\w*(\[\w+\])?", name, re.ASCII):
        raise ValueError(f"{name!r:.100} is no name of a dtype")
    with contextlib.suppress(TypeError):
        return _numpy().dtype(name)
    import ml_dtypes

    return _numpy().dtype(getattr(ml_dtypes, name))


def decode_ndarray(cls: type, array: Any, parameter: str) -> Any:
    if parameter in ("str", "bytes"):
        code = "U" if parameter == "str" else "S"
        return _numpy().ascontiguousarray(array).view(f"{code}{array.shape[-1]}")[..., 0]
    return array.view(numpy_dtype(parameter)) if parameter else array


def encode_numpy_scalar(scalar: Any) -> Stored:
    dtype = scalar.dtype
    if dtype.kind in "SU":
        base: Any = str if dtype.kind == "U" else bytes
        return Stored(base.__getitem__(scalar, slice(None)), name=f"numpy.{base.__name__}")
    if dtype.kind in "mM":
        return Stored(int(scalar.view("i8")), name=f"numpy.{dtype.name}")
    if native_dtype(dtype) is None and not _is_narrow(dtype):
        raise UnsupportedError(f"a scalar of dtype {dtype} has no faithful bytes: convert it")
    value = scalar.item()
    # Widening a NaN may change its payload.
    if value != value and _numpy().array(value, dtype).tobytes() != scalar.tobytes():
        value = scalar.tobytes()
    return Stored(value, name=f"numpy.{dtype.name}")


def decode_numpy_scalar(name: str, value: Any, unit: str) -> Any:
    numpy = _numpy()
    if name in ("str", "bytes") and type(value).__name__ == name:
        return getattr(numpy, f"{name}_")(value)
    dtype = numpy_dtype(f"{name}[{unit}]" if unit else name)
    if issubclass(dtype.type, numpy.flexible) or isinstance(value, numpy.ndarray):
        raise TypeError(f"a {type(value).__name__} is stored")
    if dtype.kind in "mM":
        return numpy.int64(value).view(dtype)
    if isinstance(value, bytes):
        return numpy.frombuffer(value, dtype)[0]
    return numpy.array(value, dtype)[()]


def _torch_fetcher(device: Any) -> Callable[[Any], Any]:
    torch = _torch()
    # Worker threads have streams of their own, which would not wait for the caller's work.
    stream = torch.cuda.current_stream(device) if device.type == "cuda" else None

    def fetch(block: Any) -> Any:
        host = torch.empty(
            block.shape, dtype=block.dtype, device="cpu", pin_memory=stream is not None
        )
        with contextlib.nullcontext() if stream is None else torch.cuda.stream(stream):
            host.copy_(block)
        return host.reshape(-1).view(torch.uint8).numpy()

    return fetch


def encode_torch(tensor: Any) -> Stored | None:
    """None for a sparse tensor, which is a container."""
    torch = _torch()
    if tensor.is_nested or tensor.is_mkldnn:
        raise UnsupportedError("a nested or MKL-DNN tensor has no row-major bytes: convert it")
    if tensor.layout != torch.strided:
        return None
    attributes = f"{tensor.device} requires_grad" if tensor.requires_grad else str(tensor.device)
    dtype, dims = native_dtype(tensor.dtype), tuple(tensor.shape)
    data = tensor.detach()
    packed = str(tensor.dtype) == "torch.float4_e2m1fn_x2" and tensor.dim() > 0
    if packed:
        dtype, dims, data = "float4_e2m1fn", (*dims[:-1], 2 * dims[-1]), data.view(torch.uint8)
    if dtype is None:
        raise UnsupportedError(f"the format has no dtype for {tensor.dtype}: convert the tensor")
    if data.is_meta:
        return Stored(TensorSpec(dtype, dims), attributes=attributes)
    lazy = data.is_conj(), data.is_neg()
    if packed or any(lazy) or not data.is_cpu:
        # Some backends give every tensor a null address.
        identity = data.device, data.data_ptr() or id(tensor), dtype, dims, data.stride(), lazy
        data = Deferred(dtype, dims, _reader(data, _torch_fetcher(data.device)), identity)
    return Stored(data, attributes=attributes)


_SPARSE_PARTS = {
    "sparse_coo": ("_indices", "_values"),
    "sparse_csr": ("crow_indices", "col_indices", "values"),
    "sparse_bsr": ("crow_indices", "col_indices", "values"),
    "sparse_csc": ("ccol_indices", "row_indices", "values"),
    "sparse_bsc": ("ccol_indices", "row_indices", "values"),
}


def sparse_layout(tensor: Any) -> str | None:
    layout = str(tensor.layout).removeprefix("torch.")
    return layout if layout in _SPARSE_PARTS else None


def split_sparse(tensor: Any) -> tuple[Any, Any]:
    layout = sparse_layout(tensor) or ""
    parts = {part.lstrip("_"): getattr(tensor.detach(), part)() for part in _SPARSE_PARTS[layout]}
    coalesced = layout == "sparse_coo" and tensor.is_coalesced()
    is_parameter = isinstance(tensor, _torch().nn.Parameter)
    return parts, (layout, tuple(tensor.shape), coalesced, tensor.requires_grad, is_parameter)


def join_sparse(cls: type, static: Any, parts: dict[str, Any]) -> Any:
    torch = _torch()
    if isinstance(parts["values"], TensorSpec):  # A signature, which no tensor can hold.
        holder = stand_ins.container_class("composite", "torch.sparse", False, None)
        return holder.__nestbuf_rule__.join(holder, static, parts)
    layout, shape, coalesced, requires_grad, is_parameter = static
    tensors = [torch.as_tensor(parts[part.lstrip("_")]) for part in _SPARSE_PARTS[layout]]
    options = {"is_coalesced": coalesced} if layout == "sparse_coo" else {}
    tensor = getattr(torch, f"{layout}_tensor")(*tensors, shape, check_invariants=True, **options)
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


@functools.lru_cache(maxsize=256)
def jax_place(sharding: Any, dims: tuple[int, ...] | None = None) -> str | None:
    """The attribute that says where an array is. For several devices, None unless given `dims`."""
    first, *others = sorted(sharding.device_set, key=lambda device: device.id)
    place = f"{first.platform}:{first.id}"
    if others:
        if dims is None:
            return None
        shards = sharding.devices_indices_map(dims).items()
        layout = {device.id: index for device, index in shards}
        place = f"sharded:{place}:{_core.hashing.hash(layout, False, 'content', _no_leaf):032x}"
    return place if sharding.memory_kind in (None, "device") else f"{place}:{sharding.memory_kind}"


def _no_leaf(leaf: Any, in_static: bool) -> None:
    raise UnsupportedError(f"its sharding has a {type(leaf).__name__} for an index")


def encode_jax(array: Any) -> Stored:
    import jax

    if array.is_deleted():
        raise UnsupportedError("the JAX array was deleted or donated")
    if jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key):
        data = encode_jax(jax.random.key_data(array))
        return data._replace(parameter=str(jax.random.key_impl(array)), name="jax.random.key")
    _core.values.meet_jax(type(array))
    place = jax_place(array.sharding) or str(jax_place(array.sharding, array.shape))
    dtype = native_dtype(array.dtype)
    if dtype is None and not _is_narrow(array.dtype):
        raise UnsupportedError(f"the format has no dtype for {array.dtype}: convert the array")
    stored = dtype or "uint8"
    on_host = place.startswith("cpu")
    whole = (lambda: _numpy().asarray(array).view(stored)) if on_host else None
    deferred = Deferred(stored, array.shape, _reader(array, _fetch_host), id(array), whole)
    attributes = f"{place} weak_type" if array.weak_type else place
    return Stored(deferred, "" if dtype else array.dtype.name, attributes)


def refuse_tracer(tracer: Any) -> None:
    raise UnsupportedError("a JAX tracer has no value")


def decode_jax_key(cls: type, data: Any, impl: str) -> Any:
    import jax

    return jax.random.wrap_key_data(jax.numpy.asarray(data), impl=impl)


def encode_jax_struct(struct: Any) -> Stored:
    """That of PRNG keys describes their data, and has their type name as its parameter."""
    import jax

    if not jax.numpy.issubdtype(struct.dtype, jax.dtypes.prng_key):
        return Stored(TensorSpec(struct.dtype, struct.shape))
    names = []

    def unwrap(keys: Any) -> Any:
        names.append(f"jax.random.key[{jax.random.key_impl(keys)}]")
        return jax.random.key_data(keys)

    data = jax.eval_shape(unwrap, struct)
    return Stored(TensorSpec(data.dtype, data.shape), names[0])


def decode_jax_struct(cls: Any, spec: TensorSpec, parameter: str) -> Any:
    import jax

    struct = cls(spec.dims, numpy_dtype(spec.dtype))
    if not parameter:
        return struct
    impl = parameter.removeprefix("jax.random.key[").removesuffix("]")
    return jax.eval_shape(lambda data: decode_jax_key(cls, data, impl), struct)
