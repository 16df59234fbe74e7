"""The names by which pickles refer to nestbuf's classes and functions.

A pickle is stored data. New ones name no module but `nestbuf` itself, so private modules are free
to move. Those of release 0.1 name the private modules that it had.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Iterable
from typing import Any

from ._cache import wrapper
from ._checkpoint.comparing import differences
from ._trees.attributes import carry
from ._trees.registry import restore_descriptor
from ._values import functions, stand_ins

# The functions that rebuild objects whose classes are private, by their names in new pickles.
_REBUILDERS = {
    "_unpickle_descriptor": restore_descriptor,
    "_unpickle_container": stand_ins.rebuild,
    "_unpickle_text": stand_ins.text,
    "_unpickle_member": stand_ins.member,
    "_unpickle_attributes": carry,
    "_unpickle_function": functions.function_for,
    "_unpickle_differences": differences,
    "_unpickle_cached": wrapper.from_function,
    "_unpickle_cached_twin": wrapper.from_twin,
    "_unsaved_factory": stand_ins.unsaved_factory,
}

# The modules of release 0.1, with the names that its pickles look for in each.
_RELEASE_0_1 = {
    "_batch": "ravel stack unstack",
    "_cached": "CachedFunction CacheInfo cached",
    "_checkpoint": "Limits dumps load loads open restore save",
    "_convert": "convert",
    "_keys": "is_callable_with structural_equal structural_hash to_signature",
    "_manager": "CheckpointManager",
    "_modules": "module_leaves module_leaves_with_path",
    "_nodes": "register_composite register_dataclass register_node register_node_class "
    "restore_descriptor unregister_node",
    "_plain": "Text _rebuild",
    "_reader": "Reader",
    "_restore": "Restored RestoreError RestoreReport",
    "_trees": "tree_broadcast tree_flatten_with_path tree_leaves_with_path tree_map_with_path "
    "tree_reduce tree_transpose",
    "_values": "register_leaf unregister_leaf",
}


def publish(package: dict[str, Any], public_names: Iterable[str]) -> None:
    """Makes both kinds of pickle work. `package` is the globals of `nestbuf`."""
    for name, function in _REBUILDERS.items():
        function.__qualname__ = name
        package[name] = function
    for name in [*public_names, *_REBUILDERS]:
        if getattr(package[name], "__module__", "").startswith("nestbuf._"):
            package[name].__module__ = "nestbuf"

    known = package | {
        "restore_descriptor": restore_descriptor,
        "Text": stand_ins.Text,
        "_rebuild": stand_ins.rebuild,
    }
    for old, names in _RELEASE_0_1.items():
        module = sys.modules.setdefault(f"nestbuf.{old}", types.ModuleType(f"nestbuf.{old}"))
        vars(module).update({name: known[name] for name in names.split()})
