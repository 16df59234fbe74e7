"""Converting between formats."""

from __future__ import annotations

import warnings
from typing import Any

from .. import _core
from .._storage import files
from .._storage.files import FilePath
from .._storage.urls import StorageOptions
from .progress import Progress, listener_for
from .reader import KeyPath
from .run_options import checked_count
from .save_load import open_base


def convert(
    source: FilePath,
    target: FilePath,
    *,
    subtree: KeyPath = (),
    lossy: bool = False,
    replace: bool = False,
    compress: bool = False,
    max_shard_size: int | None = None,
    base: Any = None,
    progress: Progress = None,
    storage_options: StorageOptions = None,
) -> None:
    """Does what `nestbuf convert` does, with a warning for what the target does not keep.

    The source is a `.nestbuf`, safetensors, JSON, `.npz`, `.npy` or PyTorch file, or an index of
    shards. PyTorch's files go through `torch.load(weights_only=True)`. The ending of the target's
    name picks its format. Either may be a URL, and `storage_options` go to the stores of both.

    With `lossy`, what that format cannot hold is approximated or left out, rather than refused.
    With `replace`, a target such as `model.safetensors.index.json` removes the `model.safetensors`
    beside it, and the reverse. Without it, such a file with other tensors is refused.
    With `compress`, a `.nestbuf` target is compressed. A source that is a delta is applied to
    `base`, as by `load`. `max_shard_size` is in bytes, for a target that is an index of shards.
    """
    names = files.location(source, storage_options), files.target(target, storage_options)
    flags = bool(lossy), bool(replace), bool(compress)
    shard_size = checked_count("max_shard_size", max_shard_size, 1)
    rest = open_base(base, storage_options, None), listener_for(progress, "converting")
    for loss in _core.checkpoint.convert(*names, subtree, *flags, shard_size, *rest):
        warnings.warn(loss, stacklevel=2)
