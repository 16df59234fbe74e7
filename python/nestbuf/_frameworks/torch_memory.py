"""The storages behind PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._errors import UnsupportedError
from .memory import HOST, Memory, Placement


def check_storage(tensor: Any) -> None:
    """Sharded training shrinks storages under live tensors, and PyTorch does not check for it."""
    # The storages of other backends, such as XLA, do not tell their sizes.
    if tensor.device.type not in ("cpu", "cuda", "mps", "xpu") or tensor.numel() == 0:
        return
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((dim - 1) * stride for dim, stride in axes)
    if (last + 1) * tensor.element_size() > tensor.untyped_storage().nbytes():
        raise UnsupportedError("the tensor's storage was freed or shrunk")


class TorchMemory(Memory):
    def __init__(self, is_on_host: Callable[[Any], bool]) -> None:
        self._is_on_host = is_on_host

    def device_of(self, array: Any) -> Hashable | None:
        if array.is_meta:
            return None
        return HOST if self._is_on_host(array) else str(array.device)

    def can_start_at(self, array: Any, offset: int) -> bool:
        return bool(offset % array.element_size() == 0)

    def bytes_in_order(self, array: Any, order: tuple[int, ...]) -> Any:
        import torch

        # As integers, elements of any dtype can be copied, and keep every bit.
        integers = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
        data = array.detach().view(integers.get(array.element_size(), array.dtype))
        data = data.permute(order).contiguous()
        flat = data.as_strided((data.numel(),), (1,)).view(torch.uint8)
        return flat.numpy() if self._is_on_host(array) else flat

    def allocate(self, beside: Any, size: int) -> Any:
        import torch

        if self._is_on_host(beside):
            return super().allocate(beside, size)
        return torch.zeros(size, dtype=torch.uint8, device=beside.device)

    def views_of(self, memory: Any, places: Sequence[Placement]) -> list[Any]:
        import torch

        flat = memory if isinstance(memory, torch.Tensor) else torch.from_numpy(memory)
        storage, views = flat.untyped_storage(), []
        for place in places:
            old = place.array
            start = (flat.storage_offset() + place.offset) // old.element_size()
            view = torch.empty(0, dtype=old.dtype, device=old.device)
            view.set_(storage, start, old.shape, place.strides(1))
            if isinstance(old, torch.nn.Parameter):
                view = torch.nn.Parameter(view, requires_grad=False)
            vars(view).update(vars(old))
            views.append(view.requires_grad_(old.requires_grad))
        return views
