"""Has PyTorch unpickle what `torch.save` wrote, always with `weights_only=True`."""

from __future__ import annotations

import contextlib
import pickle
import re
import threading
from typing import IO, Any, NamedTuple

from .._errors import UnsupportedError
from . import pickled_arrays
from .torch_adapter import TORCH

_allowing = threading.Lock()  # What PyTorch's loader allows is a setting of the whole process.


def require_torch() -> Any:
    """PyTorch, if this release of it can read files safely."""
    if not TORCH.is_installed():
        raise UnsupportedError("reading a PyTorch file needs torch: install it")
    import torch

    if torch.__version__ < "2.6":
        raise UnsupportedError("before PyTorch 2.6, weights_only can run a file's code")
    return torch


def load(file: IO[bytes], device: str) -> Any:
    torch = require_torch()
    with _allowing:
        try:
            return _load(torch, file, device)
        except UnsupportedError as error:
            if "GLOBAL numpy." not in error.reason:
                raise
        with torch.serialization.safe_globals(list(pickled_arrays.GLOBALS)):
            return pickled_arrays.with_arrays(_load(torch, file, device), {})


def _load(torch: Any, file: IO[bytes], device: str) -> Any:
    file.seek(0)
    try:
        return torch.load(file, map_location=device, weights_only=True, mmap=False)
    except pickle.UnpicklingError as error:
        # Only the first sentence of the cause is kept. The rest advises to drop the protection.
        cause = re.split(r"\.\s|\n", str(error.__context__ or error))[0]
        reason = f"PyTorch's weights_only loader refuses it: {cause:.300}"
        if "GLOBAL" in cause:
            reason += ". If you trust the file, load it with PyTorch and pass that to nestbuf.save"
        raise UnsupportedError(reason) from None
    finally:
        # A load that fails leaves its device behind, for whatever this thread unpickles next.
        with contextlib.suppress(AttributeError):
            torch.serialization._serialization_tls.map_location = None


class StoredView(NamedTuple):
    """Where a file has the elements of a tensor that was loaded onto the meta device, in bytes."""

    storage: int
    """The offset of its storage in the file."""
    start: int
    item_size: int
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    is_row_major: bool


def stored_view(leaf: Any) -> StoredView | None:
    """None unless it is a plain, dense tensor whose values are the stored ones as they are."""
    import torch

    if type(leaf) not in (torch.Tensor, torch.nn.Parameter) or leaf.layout != torch.strided:
        return None
    if leaf.is_nested or leaf.is_quantized or leaf.is_conj() or leaf.is_neg():
        return None
    item = leaf.element_size()
    return StoredView(
        getattr(leaf.untyped_storage(), "_checkpoint_offset", -1),
        leaf.storage_offset() * item,
        item,
        tuple(leaf.shape),
        tuple(stride * item for stride in leaf.stride()),
        leaf.is_contiguous(),
    )
