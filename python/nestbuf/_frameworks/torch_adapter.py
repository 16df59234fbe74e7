"""PyTorch's tensors. The extension reads the common ones by itself: see src/frameworks."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any

from .. import _core
from .._core import Rule
from .._errors import CorruptError, StructureError, UnsupportedError, UsageError
from .._specs import TensorSpec
from . import host, torch_attributes, torch_holders
from .holders import Generator
from .interface import ArrayInfo, Deferred, Framework, Memo, Recipe, SavedArray
from .torch_memory import TorchMemory, check_storage
from .torch_sparse import SPARSE, sparse_layout
from .type_rows import Leaf, Node, Stored, construct, rebuild

PIECE_BYTES = 32 << 20
"""The size of the host buffer through which a tensor reaches its device."""


@functools.cache
def _torch() -> Any:
    import torch

    _core.values.meet_torch(torch.Tensor, torch.nn.Parameter, torch.strided)
    return torch


def torch_dtype(name: str) -> Any:
    import torch

    dtype = vars(torch).get("float4_e2m1fn_x2" if name == "float4_e2m1fn" else name)
    if not isinstance(dtype, torch.dtype):
        raise UnsupportedError(f"PyTorch has no dtype {name}: pass framework='numpy'")
    return dtype


def torch_dims(dtype: str, dims: tuple[Any, ...]) -> tuple[int, ...]:
    if not host.is_packed(dtype):
        return dims
    if not dims or dims[-1] % 2:
        raise UnsupportedError("PyTorch packs float4 in pairs, but the last dim is odd")
    return (*dims[:-1], dims[-1] // 2)


def _decode_dtype(cls: type, name: str, parameter: str) -> Any:
    dtype = vars(_torch()).get(name)
    if not isinstance(dtype, cls):
        raise UnsupportedError(f"this PyTorch has no dtype {name!r}")
    return dtype


def callers_stream(device: Any) -> Callable[[], contextlib.AbstractContextManager[Any]]:
    """Worker threads have CUDA streams of their own, which would not wait for the caller's work."""
    if device.type != "cuda":
        return contextlib.nullcontext
    cuda = _torch().cuda
    stream = cuda.current_stream(device)

    @contextlib.contextmanager
    def entered() -> Iterator[None]:
        # Leaving a stream selects the device that was current before, and makes a context on it.
        # On a new thread that would be the first device. Leaving a device makes no context.
        with cuda.device(device), cuda.stream(stream):
            yield

    return entered


def _fetcher(device: Any) -> Callable[[Any], Any]:
    torch, stream = _torch(), callers_stream(device)

    def fetch(block: Any) -> Any:
        with stream():
            dtype, is_pinned = block.dtype, block.is_cuda
            copy = torch.empty(block.shape, dtype=dtype, device="cpu", pin_memory=is_pinned)
            copy.copy_(block)
        return copy.reshape(-1).view(torch.uint8).numpy()

    return fetch


@functools.lru_cache(maxsize=64)
def _requested_device(requested: Any) -> Any:
    torch = _torch()
    try:
        torch.empty(0, device=torch.device(requested))
    except (AssertionError, ImportError, RuntimeError) as error:
        raise UsageError(f"PyTorch has no device {requested!r}: {error!s:.200}") from error
    return torch.device(requested)


def saved_device(place: str) -> Any:
    """The device that a tensor was saved from if this machine has it, or else the CPU."""
    import torch

    kind, _, index = place.partition(":")
    if kind in ("cuda", "mps", "xpu") and index.isdecimal():
        backend = getattr(torch, kind, None)
        if backend is not None and int(index) < backend.device_count():
            return torch.device(kind, int(index))
    return torch.device("cpu")


def _stream_into(tensor: Any, source: Any) -> Any:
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


def _with_role(tensor: Any, is_parameter: bool, requires_grad: bool) -> Any:
    import torch

    requires_grad = requires_grad and (tensor.is_floating_point() or tensor.is_complex())
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.detach().requires_grad_(requires_grad)


def _meta_tensor(spec: Any, is_parameter: bool, requires_grad: bool) -> Any:
    import torch

    if not isinstance(spec, TensorSpec) or spec.dims is None or None in spec.dims:
        raise CorruptError("malformed: a PyTorch tensor has neither elements nor dims")
    dims = torch_dims(spec.dtype, spec.dims)
    try:
        tensor = torch.empty(dims, dtype=torch_dtype(spec.dtype), device="meta")
    except RuntimeError as error:
        raise CorruptError(f"malformed: PyTorch has no such tensor: {error!s:.200}") from error
    return _with_role(tensor, is_parameter, requires_grad)


class _Placed:
    """The tensors that one load has put on devices, so that ties hold there too."""

    def __init__(self) -> None:
        self.tensors: dict[tuple[Any, Any], Any] = {}


def _recipe(
    name: str, device: Any, is_parameter: bool, requires_grad: bool, so_far: _Placed
) -> Recipe:
    import torch

    dtype, placed = torch_dtype(name), so_far.tensors

    def from_source(source: Any) -> Any:
        if (source, device) not in placed:
            tensor = torch.empty(torch_dims(name, source.dims), dtype=dtype, device=device)
            placed[source, device] = tensor if tensor.is_meta else _stream_into(tensor, source)
        return _with_role(placed[source, device], is_parameter, requires_grad)

    if not TORCH.is_host(device) or host.is_packed(name):
        return Recipe(None, from_source)
    numpy_has_it = not name.startswith(("bfloat", "float8"))
    wrap = torch.from_numpy if numpy_has_it else lambda array: torch.from_numpy(array).view(dtype)
    carrier = host.host_dtype(name) if numpy_has_it else host.bytes_dtype(name)
    if is_parameter or requires_grad:
        return Recipe(carrier, lambda array: _with_role(wrap(array), is_parameter, requires_grad))
    return Recipe(carrier, wrap)


def _role(saved: SavedArray) -> tuple[bool, bool]:
    return saved.name == "torch.nn.Parameter", saved.has_flag("requires_grad")


def _holds_pairs(tensor: Any) -> bool:
    """Whether each of its elements is two of the format's."""
    return str(tensor.dtype) == "torch.float4_e2m1fn_x2" and tensor.dim() > 0


def _address(tensor: Any) -> int:
    """Some backends give every tensor a null address, and a tensor under `vmap` has none."""
    try:
        return int(tensor.data_ptr()) or id(tensor)
    except RuntimeError:
        return id(tensor)


def _place_in_memory(tensor: Any) -> tuple[int, int] | None:
    """A `Deferred.address`, on the devices whose pointers are addresses of bytes."""
    is_linear = tensor.device.type in ("cuda", "xpu") and _address(tensor) != id(tensor)
    return (1 + tensor.device.index, tensor.data_ptr()) if is_linear else None


def _matmul_precision(torch: Any) -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:  # It was set for each backend apart.
        backends = torch.backends.cuda, torch.backends.mkldnn
        return " ".join(backend.matmul.fp32_precision for backend in backends)


class PyTorch(Framework):
    name = "torch"
    array_class = "Tensor"
    type_names = ("torch.Tensor", "torch.nn.Parameter")
    nodes = (Node("torch:Size", Rule("tuple", "torch.Size", join=rebuild)),)
    live = torch_holders.ROWS
    fresh_state_of = staticmethod(torch_holders.fresh_state_of)
    composite = Node("torch:Tensor", SPARSE)
    memory = TorchMemory(lambda array: TORCH.is_host(array.device))
    is_mutable = True
    has_extras = True
    usual_modes = (True, False, "torch.float32", "cpu", "highest", False)

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return (
            Leaf("torch.Tensor", "torch:Tensor", self.encode, None, is_array=True),
            Leaf("torch.nn.Parameter", "torch:nn.Parameter", self.encode, None, is_array=True),
            Leaf(
                "torch.dtype", "torch:dtype", lambda d: str(d).removeprefix("torch."), _decode_dtype
            ),
            Leaf("torch.device", "torch:device", str, construct),
            Leaf("torch.TorchVersion", "torch.torch_version:TorchVersion", str, construct),
        )

    def describe(self, array: Any) -> ArrayInfo:
        if array.is_nested or array.layout != _torch().strided:
            raise UnsupportedError("a nested or MKL-DNN tensor has no row-major bytes: convert it")
        dtype, dims = host.native_dtype(array.dtype), tuple(array.shape)
        if _holds_pairs(array):
            dtype, dims = "float4_e2m1fn", (*dims[:-1], 2 * dims[-1])
        if dtype is None:
            raise UnsupportedError(f"the format has no dtype for {array.dtype}: convert the tensor")
        device = str(array.device)
        strides = tuple(stride * array.element_size() for stride in array.stride())
        # A tensor on meta has no address, but it has a storage object, which its views share.
        place = (
            (array.untyped_storage()._cdata, array.storage_offset())
            if array.is_meta
            else _address(array)
        )
        identity = device, place, dtype, dims, strides, array.is_conj(), array.is_neg()
        return ArrayInfo(dtype, dims, identity, device, strides, has_storage=not array.is_meta)

    def is_composite(self, array: Any) -> bool:
        return sparse_layout(array) is not None

    def restored_attributes(self, saved: str, wanted: str, in_place: bool) -> str:
        word, own = torch_attributes.word_in(saved), torch_attributes.word_in(wanted)
        if word in ("", own):
            return wanted
        if in_place:
            found = torch_attributes.decode(word)
            raise StructureError(f"the template's tensor lacks the saved attributes {found}")
        return f"{wanted.removesuffix(own).rstrip()} {word}"

    def reader(self, array: Any) -> Callable[[int, int], Any]:
        data = array.detach().view(_torch().uint8) if _holds_pairs(array) else array.detach()
        return host.piece_reader(data, _fetcher(data.device))

    def encode(self, array: Any) -> Stored | None:
        if self.is_composite(array):
            return None
        info = self.describe(array)
        attributes = f"{info.device} requires_grad" if array.requires_grad else info.device
        attributes = f"{attributes} {torch_attributes.encode(array)}".rstrip()
        if not info.has_storage:
            return Stored(TensorSpec(info.dtype, info.dims), attributes=attributes)
        is_packed = _holds_pairs(array)
        holds_its_values = not (is_packed or array.is_conj() or array.is_neg())
        if array.is_cpu and holds_its_values:
            return Stored(array.detach(), attributes=attributes)
        elements = Deferred(
            info.dtype,
            info.dims,
            self.reader(array),
            info.identity,
            check=lambda is_read: check_storage(array),
            strides=None if is_packed else info.strides,
            address=_place_in_memory(array) if holds_its_values else None,
        )
        return Stored(elements, attributes=attributes)

    def check_device(self, device: Any) -> None:
        """PyTorch checks it when the first tensor is made."""

    def device_for(self, requested: Any, saved: str, like: Any) -> Any:
        if requested is not None:
            return _requested_device(requested)
        return like.device if self.owns(like) and not like.is_meta else saved_device(saved)

    def is_host(self, device: Any) -> bool:
        return bool(device.type == "cpu")

    def recipe(self, saved: SavedArray, device: Any, like: Any, memo: Memo) -> Recipe:
        recipe = memo.once(_recipe, saved.dtype, device, *_role(saved), memo.once(_Placed))
        word = torch_attributes.word_in(saved.attributes)
        if not word:
            return recipe
        return Recipe(recipe.dtype, memo.once(torch_attributes.setting, word, recipe.make))

    def placeholder(self, saved: SavedArray) -> Callable[[Any], Any]:
        def make(spec: Any) -> Any:
            return _meta_tensor(spec, *_role(saved))

        word = torch_attributes.word_in(saved.attributes)
        return torch_attributes.setting(word, make) if word else make

    def is_direct(self, array: Any) -> bool:
        return self.is_host(array.device)

    def why_unwritable(self, array: Any) -> str | None:
        if array.is_meta:
            return (
                "the template's tensor is on the meta device, and has no memory to write to: pass "
                "the module itself, or call its to_empty() first, or leave out in_place and pass "
                "the result to load_state_dict(assign=True)"
            )
        axes = zip(array.shape, array.stride(), strict=True)
        if array.numel() and any(dim > 1 and stride == 0 for dim, stride in axes):
            return "the template's tensor is a broadcast, whose elements share memory"
        return None

    def write(self, array: Any, saved: SavedArray, source: Any) -> Any:
        with _torch().inference_mode(array.is_inference()):
            return _stream_into(array, source)

    def mark_changed(self, array: Any) -> None:
        if not array.is_inference():
            _torch().autograd.graph.increment_version(array)

    def copy(self, array: Any) -> Any:
        return array.detach().clone()

    def global_generator(self) -> Generator:
        return torch_holders.GlobalGenerators(_torch())

    def has_history(self, array: Any) -> bool:
        return array.grad_fn is not None

    def is_traced(self, value: object) -> bool:
        return self.owns(value) and _torch()._C._functorch.is_functorch_wrapped_tensor(value)

    def extras(self, array: Any) -> dict[str, Any] | None:
        gradient = array.grad if array.is_leaf or array.retains_grad else None
        return None if gradient is None and not vars(array) else {**vars(array), "grad": gradient}

    def layout(self, array: Any) -> Hashable:
        strides = array.stride() if array.layout == _torch().strided else None
        return strides, array.is_conj(), array.is_neg(), array.is_inference(), array.is_leaf

    def extent(self, array: Any) -> tuple[int, int] | None:
        if array.layout != _torch().strided or not array.numel() or _address(array) == id(array):
            return None
        last = sum((dim - 1) * step for dim, step in zip(array.shape, array.stride(), strict=True))
        return array.data_ptr(), array.data_ptr() + (last + 1) * array.element_size()

    def bare(self, array: Any) -> Any:
        torch = _torch()
        if type(array).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return None
        with torch._C.DisableTorchFunctionSubclass():
            return torch.Tensor._make_subclass(torch.Tensor, array, array.requires_grad)

    def dress(self, bare: Any, cls: type, extras: dict[str, Any]) -> Any:
        tensor = _torch().Tensor._make_subclass(cls, bare, bare.requires_grad)
        tensor.grad = extras.pop("grad", None)
        vars(tensor).update(extras)
        return tensor

    def pytree_classes(self) -> Collection[type]:
        return getattr(sys.modules.get("torch.utils._pytree"), "SUPPORTED_NODES", ())

    def pytree_split(self, node: Any) -> tuple[Iterable[tuple[Any, Any]], Any]:
        entry = sys.modules["torch.utils._pytree"].SUPPORTED_NODES[type(node)]
        children, static = entry.flatten_fn(node)
        if entry.flatten_with_keys_fn is None:
            return [(None, child) for child in children], static
        return entry.flatten_with_keys_fn(node)[0], static

    def pytree_join(self, cls: type, static: Any, children: list[Any]) -> Any:
        entry = sys.modules["torch.utils._pytree"].SUPPORTED_NODES[cls]
        return entry.unflatten_fn(children, static)

    def ambient_modes(self) -> Hashable:
        torch = _torch()
        autocast = tuple(
            f"{kind} {torch.get_autocast_dtype(kind)}"
            for kind in ("cpu", "cuda", "mps", "xpu")
            if torch.is_autocast_enabled(kind)
        )
        return (
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            str(torch.get_default_dtype()),
            str(torch.get_default_device()),
            _matmul_precision(torch),
            torch.are_deterministic_algorithms_enabled(),
            *autocast,
        )


TORCH: PyTorch = PyTorch()
