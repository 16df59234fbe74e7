"""The `nest` module of tf.data: `from nestbuf import data_nest as nest`.

It differs from `nestbuf.nest` in that lists and SparseTensorValues are leaves.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._core import dropins as _native
from ._dropins import errors as _errors
from ._dropins import operations as _ops
from ._dropins.policies import DATA as _DATA

__all__ = [
    "assert_same_structure",
    "assert_shallow_structure",
    "flatten",
    "flatten_up_to",
    "is_nested",
    "is_sequence",
    "map_structure",
    "map_structure_up_to",
    "pack_sequence_as",
]


def is_nested(structure: Any) -> bool:
    """Whether this is a node. A list is not."""
    return _native.is_node(_DATA, structure)


is_sequence = is_nested


def flatten(structure: Any) -> list[Any]:
    """The leaves, in a new list."""
    return _DATA.leaves(structure)


def pack_sequence_as(structure: Any, flat_sequence: Any) -> Any:
    """A copy of `structure` with these leaves, which may come in a list."""
    return _ops.pack(_DATA, structure, flat_sequence)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raises TypeError where containers differ in type, and ValueError for any other difference."""
    _ops.assert_same(_DATA, nest1, nest2, check_types)


def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, **kwargs: Any
) -> Any:
    """A copy of the first structure, with `func` of the leaves that all have at each place."""
    if kwargs or not structure or not callable(func):
        raise _errors.bad_map_call(func, len(structure), kwargs, "`check_types`")
    return _native.map(_DATA, func, structure, check_types)


def assert_shallow_structure(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> None:
    """Raises unless `input_tree` is `shallow_tree` with anything in place of its leaves.

    Each container must be an instance of its shallow counterpart's class. Without `check_types`,
    that is not checked, and of a dict only the length is.
    """
    _ops.Shallow(_DATA, shallow_tree).subtrees(input_tree, _ops.Check.DATA_SHALLOW, check_types)


def flatten_up_to(shallow_tree: Any, input_tree: Any) -> list[Any]:
    """What `input_tree` has at each leaf of `shallow_tree`."""
    return _ops.Shallow(_DATA, shallow_tree).subtrees(input_tree, _ops.Check.DATA_SHALLOW, True)


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any) -> Any:
    """A copy of `shallow_tree`, with `func` of what the inputs have at each of its leaves."""
    if not inputs:
        raise ValueError("Cannot map over no sequences")
    shallow = _ops.Shallow(_DATA, shallow_tree)
    columns = [shallow.subtrees(tree, _ops.Check.DATA_SHALLOW, True) for tree in inputs]
    return shallow.descriptor.unflatten(_ops.call_on_rows(func, columns))
