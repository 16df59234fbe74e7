"""PyTorch's sparse tensors, which are stored as their indices and values."""

from __future__ import annotations

from typing import Any

from .._core import Rule
from .._errors import UnsupportedError
from .torch_attributes import own_attributes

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


def _split(tensor: Any) -> tuple[Any, Any]:
    import torch

    if names := list(own_attributes(tensor)):
        raise UnsupportedError(
            f"a sparse tensor's attribute {names[0]!r} cannot be saved: detach it"
        )
    layout = sparse_layout(tensor) or ""
    parts = {part.lstrip("_"): getattr(tensor.detach(), part)() for part in _SPARSE_PARTS[layout]}
    coalesced = layout == "sparse_coo" and tensor.is_coalesced()
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    return parts, (layout, tuple(tensor.shape), coalesced, tensor.requires_grad, is_parameter)


def _join(cls: type, static: Any, parts: dict[str, Any]) -> Any:
    import torch

    layout, shape, coalesced, requires_grad, is_parameter = static
    tensors = [torch.as_tensor(parts[part.lstrip("_")]) for part in _SPARSE_PARTS[layout]]
    options = {"is_coalesced": coalesced} if layout == "sparse_coo" else {}
    tensor = getattr(torch, f"{layout}_tensor")(*tensors, shape, check_invariants=True, **options)
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


SPARSE = Rule("composite", "torch.sparse", split=_split, join=_join)
