"""Operations on the elements of a tree's arrays.

Each array's own framework does the work, so devices, gradients and tracing carry through. A number
counts as a NumPy array of rank 0, and None stays None. Nothing is converted to another dtype.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import Any

from .._core import Descriptor, stack_columns, tree_flatten
from .._errors import Error, LimitError, StructureError, UnsupportedError, UsageError
from .._frameworks import framework_of
from .._limits import Limits
from .functions import IsLeaf, split_each


def _as_array(leaf: Any) -> tuple[Any, Any]:
    """The module that has `stack` and `concatenate` for a leaf, and the leaf as its array."""
    if (framework := framework_of(leaf)) is not None:
        return framework.namespace(leaf), leaf
    import numpy

    if isinstance(leaf, int | float | complex | numpy.generic):
        array = numpy.asarray(leaf)
        if array.dtype.hasobject:
            raise UnsupportedError("the integer does not fit in 64 bits")
        return numpy, array
    raise UnsupportedError(f"expected an array or a number, found a {type(leaf).__name__}")


def _describe(leaf: Any) -> str:
    if leaf is None:
        return "None"
    module, array = _as_array(leaf)
    dtype = str(array.dtype).rpartition(".")[2]
    return f"{module.__name__} {dtype}{list(array.shape)}"


def _check_axis(axis: int, rank: int) -> None:
    if not -rank <= axis < rank:
        raise UsageError(f"there is no axis {axis} in a batch of rank {rank}")


def _each(descriptor: Descriptor, items: Iterable[Any], f: Callable[[Any], Any]) -> list[Any]:
    """`f` of each item, with the path of its leaf in nestbuf's errors."""
    results: list[Any] = []
    for item in items:
        try:
            results.append(f(item))
        except Error as error:
            raise error.at(descriptor.paths()[len(results)]) from None
    return results


def stack(
    trees: Iterable[Any],
    axis: int = 0,
    *,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> Any:
    """One tree whose arrays join those of `trees` along a new axis."""
    trees = tuple(trees)
    if not trees:
        raise UsageError("cannot stack: there are no trees")
    _, descriptor = tree_flatten(
        trees[0],
        is_leaf,
        none_is_leaf=none_is_leaf,
        dataclass_is_leaf=dataclass_is_leaf,
        registry=registry,
    )

    def join(column: Any) -> Any:
        if type(column) is not tuple:
            return column  # The extension has stacked it.
        parts: list[Any] = [(None, None) if leaf is None else _as_array(leaf) for leaf in column]
        module, first = parts[0]
        for index, (other, array) in enumerate(parts):
            if other is not module or (
                module and (array.dtype != first.dtype or array.shape != first.shape)
            ):
                raise UsageError(
                    f"cannot stack {_describe(array)} of tree {index} on {_describe(first)}"
                )
        if module is None:
            return None
        _check_axis(axis, first.ndim + 1)
        return module.stack([array for _, array in parts], axis)

    columns: Iterable[Any] | None = None
    if axis == 0:
        # `split_each` raises the same error again, with the index of the tree in its path.
        with contextlib.suppress(StructureError):
            columns = stack_columns(descriptor, trees)
    if columns is None:
        columns = zip(*split_each(descriptor, trees, lambda index: (index,)), strict=True)
    return descriptor.unflatten(_each(descriptor, columns, join))


def unstack(
    tree: Any,
    axis: int = 0,
    *,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> list[Any]:
    """One tree of views for each index along `axis`, where all arrays must have one size."""
    leaves, descriptor = tree_flatten(
        tree,
        is_leaf,
        none_is_leaf=none_is_leaf,
        dataclass_is_leaf=dataclass_is_leaf,
        registry=registry,
    )
    size: int | None = None

    def split(leaf: Any) -> list[Any] | None:
        nonlocal size
        if leaf is None:
            return None
        _, array = _as_array(leaf)
        _check_axis(axis, array.ndim)
        if size is not None and array.shape[axis] != size:
            raise UsageError(
                f"cannot unstack {_describe(array)}: earlier arrays have size {size} "
                f"along axis {axis}"
            )
        size = array.shape[axis]
        if array.shape[axis] * len(leaves) > Limits.max_leaves:
            raise LimitError(
                f"too many leaves to unstack: the limit max_leaves is {Limits.max_leaves}"
            )
        before = (slice(None),) * (axis % array.ndim)
        return [array[(*before, index, ...)] for index in range(array.shape[axis])]

    columns = _each(descriptor, leaves, split)
    if size is None:
        raise UsageError("cannot unstack: no array gives the size of the batch")
    return [
        descriptor.unflatten([column and column[index] for column in columns])
        for index in range(size)
    ]


def ravel(
    tree: Any,
    *,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> tuple[Any, Callable[[Any], Any]]:
    """A new vector of all the elements, and a function that makes such a tree of any such vector.

    The arrays must have one framework and dtype; without any, the vector is NumPy's float32.
    The function's results are views of its vector, and it keeps no leaf of `tree` alive.
    """
    import numpy

    leaves, descriptor = tree_flatten(
        tree,
        is_leaf,
        none_is_leaf=none_is_leaf,
        dataclass_is_leaf=dataclass_is_leaf,
        registry=registry,
    )
    module = None
    parts: list[Any] = []

    def add(leaf: Any) -> tuple[int, ...] | None:
        nonlocal module
        if leaf is None:
            return None
        other, array = _as_array(leaf)
        if parts and (other is not module or array.dtype != parts[0].dtype):
            raise UsageError(
                f"cannot ravel {_describe(array)} after {_describe(parts[0])}: "
                "select the leaves of one framework and dtype first"
            )
        module = other
        parts.append(array)
        return tuple(array.shape)

    shapes = _each(descriptor, leaves, add)
    total = sum(math.prod(part.shape) for part in parts)

    def unravel(vector: Any) -> Any:
        if tuple(_as_array(vector)[1].shape) != (total,):
            raise UsageError(f"cannot unravel {_describe(vector)}: the tree needs shape [{total}]")
        views, end = [], 0
        for shape in shapes:
            start, end = end, end + (0 if shape is None else math.prod(shape))
            views.append(None if shape is None else vector[start:end].reshape(shape))
        return descriptor.unflatten(views)

    if module is None:
        return numpy.zeros(0, numpy.float32), unravel
    return module.concatenate([module.ravel(part) for part in parts]), unravel
