"""Nested state: restructuring, checkpoints and cache keys."""

import importlib as _importlib
import typing as _typing

from . import _extension, _pickles, data_nest, nest, tree
from ._cache.decorator import CachedFunction, CacheInfo, cached
from ._cache.digests import is_callable_with, structural_equal, structural_hash, to_signature
from ._checkpoint.comparing import Difference, diff
from ._checkpoint.conversion import convert
from ._checkpoint.manager import CheckpointManager
from ._checkpoint.reader import Reader
from ._checkpoint.restoring import Restored, RestoreError, RestoreReport
from ._checkpoint.save_load import dumps, load, loads, open, restore, save
from ._checkpoint.step_info import StepInfo
from ._core import (
    CacheKey,
    Descriptor,
    __version__,
    cache_key,
    tree_flatten,
    tree_leaves,
    tree_map,
    tree_structure,
    tree_unflatten,
)
from ._dropins.module_walk import module_leaves, module_leaves_with_path
from ._errors import (
    CorruptError,
    DepthError,
    Error,
    LimitError,
    NewerFormatError,
    NotFoundError,
    StructureError,
    StructureTypeError,
    UnsupportedError,
    UsageError,
    WrongFormatError,
)
from ._limits import Limits
from ._messages.log import Log
from ._messages.schema import Schema
from ._messages.streams import Receiver, Sender
from ._specs import UNKNOWN, TensorSpec
from ._trees.batching import ravel, stack, unstack
from ._trees.functions import (
    tree_broadcast,
    tree_flatten_with_path,
    tree_leaves_with_path,
    tree_map_with_path,
    tree_reduce,
    tree_transpose,
)
from ._trees.registry import (
    register_composite,
    register_dataclass,
    register_node,
    register_node_class,
    unregister_node,
)
from ._values.encoding import register_leaf, unregister_leaf
from ._values.live import GlobalRandomState

__all__ = [
    "UNKNOWN",
    "CacheInfo",
    "CacheKey",
    "CachedFunction",
    "CheckpointManager",
    "CorruptError",
    "DepthError",
    "Descriptor",
    "Difference",
    "Error",
    "GlobalRandomState",
    "LimitError",
    "Limits",
    "Log",
    "NewerFormatError",
    "NotFoundError",
    "Reader",
    "Receiver",
    "RestoreError",
    "RestoreReport",
    "Restored",
    "Schema",
    "Sender",
    "StepInfo",
    "StructureError",
    "StructureTypeError",
    "TensorSpec",
    "UnsupportedError",
    "UsageError",
    "WrongFormatError",
    "__version__",
    "cache_key",
    "cached",
    "convert",
    "data_nest",
    "diff",
    "dumps",
    "is_callable_with",
    "load",
    "loads",
    "module_leaves",
    "module_leaves_with_path",
    "nest",
    "open",
    "ravel",
    "register_composite",
    "register_dataclass",
    "register_leaf",
    "register_node",
    "register_node_class",
    "restore",
    "save",
    "stack",
    "structural_equal",
    "structural_hash",
    "to_signature",
    "tree",
    "tree_broadcast",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_with_path",
    "tree_reduce",
    "tree_structure",
    "tree_transpose",
    "tree_unflatten",
    "unregister_leaf",
    "unregister_node",
    "unstack",
]

_extension.connect()
_pickles.publish(globals(), __all__)

if _typing.TYPE_CHECKING:
    from . import distributed as distributed
    from . import integrations as integrations
else:

    def __getattr__(name: str) -> object:
        # They import PyTorch, so they wait until they are used.
        if name in ("distributed", "integrations"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
