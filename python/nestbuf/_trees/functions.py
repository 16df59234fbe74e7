"""The tree functions that are built on flatten, unflatten and map."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, TypeAlias

from .._core import Descriptor, tree_flatten, tree_leaves, tree_structure
from .._errors import StructureError, UsageError

IsLeaf: TypeAlias = Callable[[Any], object] | None
Path: TypeAlias = tuple[Any, ...]

_MISSING: Any = object()


def tree_flatten_with_path(
    tree: Any,
    /,
    is_leaf: IsLeaf = None,
    *,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> tuple[list[tuple[Path, Any]], Descriptor]:
    """The `(path, leaf)` pairs and the descriptor. A path is a tuple of keys or indices."""
    leaves, descriptor = tree_flatten(
        tree,
        is_leaf,
        none_is_leaf=none_is_leaf,
        dataclass_is_leaf=dataclass_is_leaf,
        registry=registry,
    )
    return list(zip(descriptor.paths(), leaves, strict=True)), descriptor


def tree_leaves_with_path(
    tree: Any,
    /,
    is_leaf: IsLeaf = None,
    *,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> list[tuple[Path, Any]]:
    """The `(path, leaf)` pairs."""
    return tree_flatten_with_path(
        tree,
        is_leaf,
        none_is_leaf=none_is_leaf,
        dataclass_is_leaf=dataclass_is_leaf,
        registry=registry,
    )[0]


def tree_map_with_path(
    f: Callable[..., Any],
    tree: Any,
    /,
    *rest: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> Any:
    """As `tree_map`, with the leaf's path as the first argument of `f`."""
    leaves, descriptor = tree_flatten(
        tree,
        is_leaf,
        none_is_leaf=none_is_leaf,
        dataclass_is_leaf=dataclass_is_leaf,
        registry=registry,
    )
    rows = zip(descriptor.paths(), leaves, *map(descriptor.flatten_up_to, rest), strict=True)
    return descriptor.unflatten([f(*row) for row in rows])


def tree_reduce(
    f: Callable[[Any, Any], Any],
    tree: Any,
    /,
    initial: Any = _MISSING,
    *,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> Any:
    """`functools.reduce` over the leaves, in flatten order."""
    leaves = tree_leaves(
        tree,
        is_leaf,
        none_is_leaf=none_is_leaf,
        dataclass_is_leaf=dataclass_is_leaf,
        registry=registry,
    )
    if initial is not _MISSING:
        return functools.reduce(f, leaves, initial)
    if not leaves:
        raise UsageError("cannot reduce a tree without leaves: give an initial value")
    return functools.reduce(f, leaves)


def split_each(
    descriptor: Descriptor, trees: Iterable[Any], path_of: Callable[[int], Path]
) -> list[list[Any]]:
    """`flatten_up_to` of each tree. The path in an error starts with that of the tree."""
    rows: list[list[Any]] = []
    for tree in trees:
        try:
            rows.append(descriptor.flatten_up_to(tree))
        except StructureError as error:
            raise error.at((*path_of(len(rows)), *(error.path or ()))) from None
    return rows


def tree_transpose(
    outer: Descriptor,
    inner: Descriptor | None,
    tree: Any,
    /,
    is_leaf: IsLeaf = None,
    *,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> Any:
    """Turns an `outer` of `inner`s into an `inner` of `outer`s: `[{"a": 1}]` into `{"a": [1]}`.

    Without `inner`, the first subtree is the model of the others, as the options flatten it.
    """
    subtrees = outer.flatten_up_to(tree)
    if inner is None:
        if not subtrees:
            raise UsageError("cannot transpose: the outer structure has no leaves, so give `inner`")
        inner = tree_structure(
            subtrees[0],
            is_leaf,
            none_is_leaf=none_is_leaf,
            dataclass_is_leaf=dataclass_is_leaf,
            registry=registry,
        )
    rows = split_each(inner, subtrees, lambda index: outer.paths()[index])
    columns = zip(*rows, strict=True) if rows else repeat((), inner.num_leaves)
    return inner.unflatten([outer.unflatten(column) for column in columns])


def tree_broadcast(
    prefix: Any,
    full: Any,
    /,
    is_leaf: IsLeaf = None,
    *,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> Any:
    """A tree like `full`, with each leaf of `prefix` repeated over the subtree it stands for."""
    options: dict[str, Any] = {
        "none_is_leaf": none_is_leaf,
        "dataclass_is_leaf": dataclass_is_leaf,
        "registry": registry,
    }
    values, shallow = tree_flatten(prefix, is_leaf, **options)
    leaves: list[Any] = []
    for value, subtree in zip(values, shallow.flatten_up_to(full), strict=True):
        leaves += repeat(value, len(tree_leaves(subtree, is_leaf, **options)))
    return tree_structure(full, is_leaf, **options).unflatten(leaves)
