"""From a loaded tensor to an array of NumPy, PyTorch or JAX, on the host or on a device."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core
from .._errors import CorruptError, UnsupportedError
from . import arrays

PIECE_BYTES = 32 << 20
"""The host memory through which a PyTorch tensor reaches its device."""


class Recipe(NamedTuple):
    dtype: Any
    """Of the ndarray that a tensor is read into. With None, `make` gets a `Source` to read."""
    make: Callable[[Any], Any] | None
    """Takes that, or a scalar. With None, that is the result."""


def is_installed(module: str) -> bool:
    if module in sys.modules:
        return sys.modules[module] is not None
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def _bytes_dtype(name: str) -> Any:
    import numpy

    return numpy.dtype(f"u{max(_core.values.dtype_bits(name) // 8, 1)}")


def host_dtype(name: str) -> Any:
    """Without ml_dtypes, a dtype that NumPy lacks is a structure whose one field has the bits."""
    import numpy

    with contextlib.suppress(ImportError, AttributeError):
        return arrays.numpy_dtype(name)
    return numpy.dtype([(name, _bytes_dtype(name))])


def _is_packed(dtype: str) -> bool:
    return _core.values.dtype_bits(dtype) < 8


def read_to_host(source: Any, dtype: str) -> Any:
    """Packed elements get a byte each, as in ml_dtypes. The first is in a byte's low bits."""
    import numpy

    data = numpy.empty(source.nbytes, numpy.uint8)
    source.read(0, data)
    if _is_packed(dtype):
        bits = numpy.unpackbits(data, bitorder="little").reshape(-1, _core.values.dtype_bits(dtype))
        data = numpy.packbits(bits, axis=1, bitorder="little")
    return data.view(host_dtype(dtype)).reshape(source.dims)


def via_host(dtype: str, make: Callable[[Any], Any] | None, streams: bool = False) -> Recipe:
    """`make` gets an ndarray. With `streams`, each is read only once the last has been made."""
    if not streams and not _is_packed(dtype):
        return Recipe(host_dtype(dtype), make)
    return Recipe(None, lambda source: (make or (lambda x: x))(read_to_host(source, dtype)))


def reinterpret(array: Any, parameter: str) -> Any:
    if not parameter:
        return array
    if not parameter.startswith(("str", "bytes", "datetime64", "timedelta64")):
        dtype = host_dtype(parameter) if re.fullmatch(r"[a-z][a-z0-9_]*", parameter) else None
        if dtype is None or not dtype.itemsize == array.itemsize == 1:
            raise CorruptError(f"malformed: {array.dtype} cannot hold {parameter!r}")
        return array.view(dtype)
    try:
        return arrays.decode_ndarray(type(array), array, parameter)
    except (AttributeError, ImportError, IndexError, TypeError, ValueError) as error:
        raise CorruptError(f"malformed: {array.dtype} cannot hold {parameter!r}") from error


def numpy_recipe(dtype: str, parameter: str, big_endian: bool) -> Recipe:
    def make(array: Any) -> Any:
        array = reinterpret(array, parameter)
        return array.astype(array.dtype.newbyteorder(">")) if big_endian else array

    return via_host(dtype, make if parameter or big_endian else None)


def is_host(device: Any) -> bool:
    """Of a PyTorch device."""
    return bool(device.type == "cpu")


def torch_device(place: str) -> Any:
    """The device that a tensor was saved from if this machine has it, or else the CPU."""
    import torch

    kind, _, index = place.partition(":")
    if kind in ("cuda", "mps", "xpu") and index.isdecimal():
        backend = getattr(torch, kind, None)
        if backend is not None and int(index) < backend.device_count():
            return torch.device(kind, int(index))
    return torch.device("cpu")


def torch_dtype(name: str) -> Any:
    import torch

    dtype = vars(torch).get("float4_e2m1fn_x2" if name == "float4_e2m1fn" else name)
    if not isinstance(dtype, torch.dtype):
        raise UnsupportedError(f"PyTorch has no dtype {name}: pass framework='numpy'")
    return dtype


def stream_into(tensor: Any, source: Any) -> Any:
    """Overwrites a PyTorch tensor on any device, a piece at a time."""
    import torch

    if source.nbytes == 0:
        return tensor
    data = tensor.detach()
    is_direct = data.is_contiguous() and not data.is_conj() and not data.is_neg()
    target = data if is_direct else torch.empty(data.shape, dtype=data.dtype, device=data.device)
    flat = target.as_strided((target.numel(),), (1,)).view(torch.uint8)
    size = min(source.nbytes, PIECE_BYTES)
    staging = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=data.is_cuda)
    for offset in range(0, source.nbytes, size):
        piece = staging[: source.nbytes - offset]
        source.read(offset, piece.numpy())
        flat[offset : offset + size].copy_(piece)
    if not is_direct:
        data.copy_(target)
    return tensor


def torch_dims(dtype: str, dims: tuple[int, ...]) -> tuple[int, ...]:
    if not _is_packed(dtype):
        return dims
    if not dims or dims[-1] % 2:
        raise UnsupportedError("PyTorch packs float4 in pairs, but the last dim is odd")
    return (*dims[:-1], dims[-1] // 2)


def _with_role(tensor: Any, is_parameter: bool, requires_grad: bool) -> Any:
    import torch

    requires_grad = requires_grad and (tensor.is_floating_point() or tensor.is_complex())
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.detach().requires_grad_(requires_grad)


def meta_tensor(spec: Any, is_parameter: bool, requires_grad: bool) -> Any:
    import torch

    dims = torch_dims(spec.dtype, spec.dims)
    try:
        tensor = torch.empty(dims, dtype=torch_dtype(spec.dtype), device="meta")
    except RuntimeError as error:
        raise CorruptError(f"malformed: PyTorch has no such tensor: {error!s:.200}") from error
    return _with_role(tensor, is_parameter, requires_grad)


def torch_recipe(
    name: str, device: Any, is_parameter: bool, requires_grad: bool, placed: dict[Any, Any]
) -> Recipe:
    """`placed` remembers what is on a device already, so that ties hold there too."""
    import torch

    dtype = torch_dtype(name)

    def from_source(source: Any) -> Any:
        if (source, device) not in placed:
            tensor = torch.empty(torch_dims(name, source.dims), dtype=dtype, device=device)
            placed[source, device] = tensor if tensor.is_meta else stream_into(tensor, source)
        return _with_role(placed[source, device], is_parameter, requires_grad)

    if not is_host(device) or _is_packed(name):
        return Recipe(None, from_source)
    numpy_has_it = not name.startswith(("bfloat", "float8"))
    wrap = torch.from_numpy if numpy_has_it else lambda array: torch.from_numpy(array).view(dtype)
    carrier = host_dtype(name) if numpy_has_it else _bytes_dtype(name)
    if is_parameter or requires_grad:
        return Recipe(carrier, lambda array: _with_role(wrap(array), is_parameter, requires_grad))
    return Recipe(carrier, wrap)


def jax_device(device: Any) -> Any:
    """From a name such as "gpu:1". A device or a sharding stays as it is."""
    import jax

    if not isinstance(device, str):
        return device
    platform, _, index = device.partition(":")
    return jax.local_devices(backend=platform)[int(index or 0)]


def saved_jax_device(place: str) -> Any:
    """The device that an array was saved from, or None for the default one."""
    import jax

    default, *others = jax.local_devices()
    if default.platform != "cpu":
        others += jax.local_devices(backend="cpu")
    return next((device for device in others if place == f"{device.platform}:{device.id}"), None)


def is_jax_host(device: Any) -> bool:
    import jax

    devices = getattr(device, "device_set", None) or [device or jax.local_devices()[0]]
    return all(each.platform == "cpu" for each in devices)


def jax_recipe(dtype: str, device: Any, parameter: str, is_key: bool, weak: bool) -> Recipe:
    import jax
    import jax.experimental

    # Otherwise JAX would narrow these without a word.
    is_wide = dtype in ("int64", "uint64", "float64", "complex128")
    enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]
    widened: Any = functools.partial(enable_x64, True) if is_wide else contextlib.nullcontext

    def make(data: Any) -> Any:
        if is_key:
            try:
                data = arrays.decode_jax_key(jax.Array, data, parameter)
            except (TypeError, ValueError) as error:
                raise UnsupportedError(f"JAX cannot make this PRNG key: {error}") from error
            return jax.device_put(data, device)
        with widened():
            array = jax.device_put(reinterpret(data, parameter), device).block_until_ready()
            if weak:
                convert = jax.lax.convert_element_type_p.bind
                array = convert(array, new_dtype=array.dtype, weak_type=True, sharding=None)
        return array

    return via_host(dtype, make, streams=not is_jax_host(device))
