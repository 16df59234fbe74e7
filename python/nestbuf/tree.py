"""dm-tree's `tree` module: `from nestbuf import tree`.

Sequences other than text and bytes, mappings (in sorted key order), their views and attrs
instances are nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, Union

from ._core import dropins as _native
from ._dropins import errors as _errors
from ._dropins import operations as _ops
from ._dropins.policies import TREE as _TREE

__all__ = [
    "MAP_TO_NONE",
    "Structure",
    "StructureKV",
    "assert_same_structure",
    "flatten",
    "flatten_up_to",
    "flatten_with_path",
    "flatten_with_path_up_to",
    "is_nested",
    "map_structure",
    "map_structure_up_to",
    "map_structure_with_path",
    "map_structure_with_path_up_to",
    "traverse",
    "traverse_with_path",
    "unflatten_as",
]

K = TypeVar("K")
V = TypeVar("V")
StructureKV = Union[Sequence["StructureKV[K, V]"], Mapping[K, "StructureKV[K, V]"], V]  # noqa: UP007
Structure = StructureKV[str, V]

MAP_TO_NONE = object()
"""What a callback of `traverse` returns to put None in place of a subtree."""


def is_nested(structure: Any) -> bool:
    """Whether this is a node."""
    return _native.is_node(_TREE, structure)


def flatten(structure: Any) -> list[Any]:
    """The leaves, in a new list."""
    return _TREE.leaves(structure)


def flatten_with_path(structure: Any) -> list[tuple[_ops.Path, Any]]:
    """Each leaf, after its path: a tuple of keys, field names and indices."""
    return _ops.with_paths(_TREE, structure)


def unflatten_as(structure: Any, flat_sequence: Any) -> Any:
    """A copy of `structure` with these leaves. Its mappings keep their class and key order."""
    return _ops.pack(_TREE, structure, flat_sequence)


def assert_same_structure(a: Any, b: Any, check_types: bool = True) -> None:
    """Raises TypeError where containers differ in type, and ValueError for any other difference.

    Without `check_types`, neither types nor keys count.
    """
    _ops.assert_same(_TREE, a, b, check_types)


def map_structure(
    func: Callable[..., Any], *structures: Any, check_types: bool = True, **kwargs: Any
) -> Any:
    """A copy of the first structure, with `func` of the leaves that all have at each place."""
    if kwargs or not structures or not callable(func):
        raise _errors.bad_map_call(func, len(structures), kwargs, "`check_types`")
    return _native.map(_TREE, func, structures, check_types)


def flatten_up_to(
    shallow_structure: Any, input_structure: Any, check_types: bool = True
) -> list[Any]:
    """What `input_structure` has at each leaf of `shallow_structure`."""
    shallow = _ops.Shallow(_TREE, shallow_structure)
    return shallow.subtrees(input_structure, _ops.Check.TREE_SHALLOW, check_types)


def flatten_with_path_up_to(
    shallow_structure: Any, input_structure: Any, check_types: bool = True
) -> list[tuple[_ops.Path, Any]]:
    """As `flatten_up_to`, with each item after its path."""
    shallow = _ops.Shallow(_TREE, shallow_structure)
    found = shallow.subtrees(input_structure, _ops.Check.TREE_SHALLOW, check_types, name_path=True)
    return list(zip(shallow.descriptor.paths(), found, strict=True))


def _map_up_to(
    template: Any, func: Callable[..., Any], structures: tuple[Any, ...], with_path: bool
) -> Any:
    if not structures:
        raise ValueError("Must provide at least one structure")
    shallow = _ops.Shallow(_TREE, template)
    columns = [shallow.subtrees(each, _ops.Check.TREE_PATHS, False) for each in structures]
    if with_path:
        columns.insert(0, shallow.descriptor.paths())
    return shallow.descriptor.unflatten(_ops.call_on_rows(func, columns))


def map_structure_up_to(
    shallow_structure: Any, func: Callable[..., Any], *structures: Any, **kwargs: Any
) -> Any:
    """A copy of `shallow_structure`, with `func` of what the others have at each of its paths.

    Whatever else they hold is dropped. Types are not checked, and keywords are ignored.
    """
    return _map_up_to(shallow_structure, func, structures, with_path=False)


def map_structure_with_path_up_to(
    shallow_structure: Any, func: Callable[..., Any], *structures: Any, **kwargs: Any
) -> Any:
    """As `map_structure_up_to`, with the path as the first argument of `func`."""
    return _map_up_to(shallow_structure, func, structures, with_path=True)


def map_structure_with_path(func: Callable[..., Any], *structures: Any, **kwargs: Any) -> Any:
    """`map_structure_with_path_up_to` the first structure."""
    return _map_up_to(structures[0] if structures else None, func, structures, with_path=True)


def _traverse(
    walk: _ops.Walk, fn: Callable[..., Any], path: _ops.Path, value: Any, top_down: bool
) -> Any:
    replacement = fn(path, value) if top_down else None
    if replacement is None and (items := walk.items(value)) is not None:
        children = [_traverse(walk, fn, (*path, key), child, top_down) for key, child in items]
        value = _native.rebuild(_TREE, value, children)
    if not top_down:
        replacement = fn(path, value)
    if replacement is None:
        return value
    return None if replacement is MAP_TO_NONE else replacement


def traverse(fn: Callable[[Any], Any], structure: Any, top_down: bool = True) -> Any:
    """A copy in which `fn` has seen every subtree, and replaced those for which it gave no None.

    Top down, a replacement is not entered. Bottom up, `fn` sees a node with its new children.
    """
    return _traverse(
        _ops.Walk(_TREE, structure), lambda path, value: fn(value), (), structure, top_down
    )


def traverse_with_path(
    fn: Callable[[_ops.Path, Any], Any], structure: Any, top_down: bool = True
) -> Any:
    """As `traverse`, with the path as the first argument of `fn`."""
    return _traverse(_ops.Walk(_TREE, structure), fn, (), structure, top_down)


# Private names that other libraries use.

_IF_SHALLOW_IS_SEQ_INPUT_MUST_BE_SEQ = _errors.INPUT_IS_LEAF
_SHALLOW_TREE_HAS_INVALID_KEYS = _errors.INVALID_KEYS
_STRUCTURES_HAVE_MISMATCHING_LENGTHS = _errors.MISMATCHING_LENGTHS
_STRUCTURES_HAVE_MISMATCHING_TYPES = _errors.MISMATCHING_TYPES


def _sequence_like(instance: Any, args: Iterable[Any]) -> Any:
    return _ops.sequence_like(_TREE, instance, args)


def _yield_sorted_items(iterable: Any) -> Iterator[tuple[Any, Any]]:
    return _ops.sorted_items(_TREE, iterable)


def _yield_value(iterable: Any) -> Iterator[Any]:
    return (value for _, value in _yield_sorted_items(iterable))


def _assert_shallow_structure(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> None:
    flatten_up_to(shallow_tree, input_tree, check_types)
