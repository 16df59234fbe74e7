"""JAX's registry of containers. Old versions have it as a dict, and new ones answer questions."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any


def _all_classes() -> Iterator[type]:
    pending: list[type] = [object]
    seen: set[int] = set()
    while pending:
        cls = pending.pop()
        if id(cls) not in seen:
            seen.add(id(cls))
            pending += type.__subclasses__(cls)
            yield cls


def _module() -> Any:
    """None until JAX is imported."""
    return sys.modules.get("jax._src.tree_util")


def _as_dict() -> Any:
    return getattr(_module(), "_registry", None)


def has(cls: type) -> bool:
    if (entries := _as_dict()) is not None:
        return cls in entries
    registry = getattr(_module(), "default_registry", None)
    is_namedtuple = issubclass(cls, tuple) and hasattr(cls, "_fields")  # JAX takes these unasked.
    return registry is not None and not is_namedtuple and registry.is_node(cls)


def classes() -> Iterable[type]:
    if _module() is None:
        return ()
    return _as_dict() or filter(has, _all_classes())


def split(node: Any) -> tuple[Iterable[tuple[Any, Any]], Any]:
    pairs, static = _module().default_registry.flatten_one_level_with_keys(node)
    return pairs, static


def join(cls: type, static: Any, children: list[Any]) -> Any:
    if (entries := _as_dict()) is not None:
        return entries[cls].from_iter(static, tuple(children))
    trees = sys.modules["jax"].tree_util
    leaves = [trees.tree_structure(0)] * len(children)
    make = trees.PyTreeDef.from_node_data_and_children
    return make(trees.default_registry, (cls, static), leaves).unflatten(children)
