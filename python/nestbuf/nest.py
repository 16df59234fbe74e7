"""TensorFlow's `nest` module: `from nestbuf import nest`.

Sequences, mappings (in sorted key order), their views, attrs instances and objects with
`__tf_flatten__` are nodes. With `expand_composites`, so are TensorFlow's composite tensors and
their specs, and the classes given to `nestbuf.register_composite`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ._core import dropins as _native
from ._dropins import errors as _errors
from ._dropins import operations as _ops
from ._dropins.policies import EXPANDED as _EXPANDED
from ._dropins.policies import NEST as _NEST
from ._dropins.policies import tuple_fields as _tuple_fields
from ._dropins.policies import unwrapped as _unwrapped

__all__ = [
    "IF_SHALLOW_IS_SEQ_INPUT_MUST_BE_SEQ",
    "INPUT_TREE_SMALLER_THAN_SHALLOW_TREE",
    "SHALLOW_TREE_HAS_INVALID_KEYS",
    "STRUCTURES_HAVE_MISMATCHING_LENGTHS",
    "STRUCTURES_HAVE_MISMATCHING_TYPES",
    "assert_same_structure",
    "assert_shallow_structure",
    "flatten",
    "flatten_dict_items",
    "flatten_up_to",
    "flatten_with_joined_string_paths",
    "flatten_with_tuple_paths",
    "flatten_with_tuple_paths_up_to",
    "get_traverse_shallow_structure",
    "is_attrs",
    "is_mapping",
    "is_namedtuple",
    "is_nested",
    "is_nested_or_composite",
    "is_sequence",
    "is_sequence_or_composite",
    "list_to_tuple",
    "map_structure",
    "map_structure_up_to",
    "map_structure_with_paths",
    "map_structure_with_tuple_paths",
    "map_structure_with_tuple_paths_up_to",
    "pack_sequence_as",
    "same_namedtuples",
    "yield_flat_paths",
]

IF_SHALLOW_IS_SEQ_INPUT_MUST_BE_SEQ = _errors.INPUT_IS_LEAF
INPUT_TREE_SMALLER_THAN_SHALLOW_TREE = _errors.INPUT_SMALLER
SHALLOW_TREE_HAS_INVALID_KEYS = _errors.INVALID_KEYS
STRUCTURES_HAVE_MISMATCHING_LENGTHS = _errors.MISMATCHING_LENGTHS
STRUCTURES_HAVE_MISMATCHING_TYPES = _errors.MISMATCHING_TYPES


def is_nested(seq: Any) -> bool:
    """Whether this is a node. A composite is not."""
    return _native.is_node(_NEST, seq)


def is_nested_or_composite(seq: Any) -> bool:
    """Whether this is a node under `expand_composites`."""
    return _native.is_node(_EXPANDED, seq)


def is_mapping(obj: Any) -> bool:
    return isinstance(obj, Mapping)


def is_attrs(obj: Any) -> bool:
    """Whether this is an instance of an attrs class."""
    return hasattr(obj.__class__, "__attrs_attrs__")


def is_namedtuple(instance: Any, strict: bool = False) -> bool:
    """Whether this is a tuple with string `_fields`. `strict` excludes a namedtuple's subclass."""
    cls = type(_unwrapped(instance))
    return _tuple_fields(cls) is not None and (not strict or cls.__base__ is tuple)


def same_namedtuples(a: Any, b: Any) -> bool:
    """Whether two namedtuples have one class name and the same fields in the same order."""
    first, second = type(_unwrapped(a)), type(_unwrapped(b))
    if _tuple_fields(first) is None or _tuple_fields(second) is None:
        raise RuntimeError("Expected namedtuple-like objects, which have _fields")
    return first.__name__ == second.__name__ and _tuple_fields(first) == _tuple_fields(second)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves, in a new list."""
    return (_EXPANDED if expand_composites else _NEST).leaves(structure)


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """A copy of `structure` with these leaves. Its mappings keep their class and key order."""
    return _ops.pack(_EXPANDED if expand_composites else _NEST, structure, flat_sequence)


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises TypeError where containers differ in type, and ValueError for any other difference.

    Without `check_types`, neither types nor keys count.
    """
    _ops.assert_same(_EXPANDED if expand_composites else _NEST, nest1, nest2, check_types)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    **kwargs: Any,
) -> Any:
    """A copy of the first structure, with `func` of the leaves that all have at each place."""
    if kwargs or not structure or not callable(func):
        valid = "`check_types` and `expand_composites`"
        raise _errors.bad_map_call(func, len(structure), kwargs, valid)
    return _native.map(_EXPANDED if expand_composites else _NEST, func, structure, check_types)


def yield_flat_paths(nest: Any, expand_composites: bool = False) -> Iterator[_ops.Path]:
    """The path of each leaf: a tuple of keys, field names and indices."""
    yield from (_EXPANDED if expand_composites else _NEST).flatten(nest)[1].paths()


def flatten_with_tuple_paths(
    structure: Any, expand_composites: bool = False
) -> list[tuple[_ops.Path, Any]]:
    """Each leaf, after its path."""
    return _ops.with_paths(_EXPANDED if expand_composites else _NEST, structure)


def flatten_with_joined_string_paths(
    structure: Any, separator: str = "/", expand_composites: bool = False
) -> list[tuple[str, Any]]:
    """Each leaf, after its path as text. Nothing is escaped, so two paths may read alike."""
    pairs = flatten_with_tuple_paths(structure, expand_composites)
    return [(separator.join(map(str, path)), leaf) for path, leaf in pairs]


def _shallow(structure: Any, expand_composites: bool) -> _ops.Shallow:
    return _ops.Shallow(_EXPANDED if expand_composites else _NEST, structure)


def _columns(shallow: _ops.Shallow, inputs: tuple[Any, ...], check_types: bool) -> list[list[Any]]:
    """As in TensorFlow, the inputs are all checked by position and then read by key."""
    if not inputs:
        raise ValueError("Cannot map over no sequences")
    for tree in inputs:
        shallow.subtrees(tree, _ops.Check.SHALLOW, check_types)
    return [shallow.subtrees(tree, _ops.Check.SHALLOW_BY_KEY, check_types) for tree in inputs]


def assert_shallow_structure(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raises unless `input_tree` is `shallow_tree` with anything in place of its leaves."""
    _shallow(shallow_tree, expand_composites).subtrees(input_tree, _ops.Check.SHALLOW, check_types)


def flatten_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[Any]:
    """What `input_tree` has at each leaf of `shallow_tree`."""
    return _columns(_shallow(shallow_tree, expand_composites), (input_tree,), check_types)[0]


def flatten_with_tuple_paths_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[tuple[_ops.Path, Any]]:
    """As `flatten_up_to`, with each item after its path."""
    shallow = _shallow(shallow_tree, expand_composites)
    (subtrees,) = _columns(shallow, (input_tree,), check_types)
    return list(zip(shallow.descriptor.paths(), subtrees, strict=True))


def map_structure_up_to(
    shallow_tree: Any,
    func: Callable[..., Any],
    *inputs: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    **kwargs: Any,
) -> Any:
    """A copy of `shallow_tree`, with `func(*subtrees, **kwargs)` at each leaf."""
    shallow = _shallow(shallow_tree, expand_composites)
    rows = zip(*_columns(shallow, inputs, check_types), strict=True)
    return shallow.descriptor.unflatten([func(*row, **kwargs) for row in rows])


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Any,
    func: Callable[..., Any],
    *inputs: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    **kwargs: Any,
) -> Any:
    """A copy of `shallow_tree`, with `func(path, *subtrees, **kwargs)` at each leaf."""
    shallow = _shallow(shallow_tree, expand_composites)
    rows = zip(shallow.descriptor.paths(), *_columns(shallow, inputs, check_types), strict=True)
    return shallow.descriptor.unflatten([func(*row, **kwargs) for row in rows])


def map_structure_with_tuple_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """`map_structure_with_tuple_paths_up_to` the first structure: later ones may be deeper."""
    template = structure[0] if structure else None
    return map_structure_with_tuple_paths_up_to(template, func, *structure, **kwargs)


def map_structure_with_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    """As `map_structure_with_tuple_paths`, with each path joined by slashes."""

    def with_text(path: _ops.Path, /, *values: Any, **keywords: Any) -> Any:
        return func("/".join(map(str, path)), *values, **keywords)

    return map_structure_with_tuple_paths(with_text, *structure, **kwargs)


def get_traverse_shallow_structure(
    traverse_fn: Callable[[Any], Any], structure: Any, expand_composites: bool = False
) -> Any:
    """A shallow tree of bools, cut wherever `traverse_fn` says False.

    For a node, `traverse_fn` may also return a container like it, with a bool for each child.
    """
    walk = _ops.Walk(_EXPANDED if expand_composites else _NEST, structure)
    return _traverse_shallow(walk, traverse_fn, structure)


def _traverse_shallow(walk: _ops.Walk, traverse_fn: Callable[[Any], Any], structure: Any) -> Any:
    policy = walk.policy
    verdict = traverse_fn(structure)
    items = walk.items(structure)
    if isinstance(verdict, bool):
        if items is None or not verdict:
            return verdict
        wanted = [True] * len(items)
    elif items is None:
        raise TypeError(
            f"traverse_fn returned structure: {_errors.brief(verdict)} "
            f"for non-structure: {_errors.brief(structure)}"
        )
    elif (verdicts := _native.items(policy, verdict)) is None:
        raise TypeError(f"traverse_fn returned a non-bool scalar: {_errors.brief(verdict)}")
    else:
        assert_shallow_structure(verdict, structure, expand_composites=policy is _EXPANDED)
        wanted = [each for _, each in verdicts]
    children = []
    for descend, (_, child) in zip(wanted, items, strict=True):
        if not isinstance(descend, bool):
            raise TypeError(
                f"traverse_fn didn't return a depth=1 structure of bools: {_errors.brief(verdict)}"
            )
        children.append(descend and _traverse_shallow(walk, traverse_fn, child))
    return _native.rebuild(policy, structure, children)


def list_to_tuple(structure: Any) -> Any:
    """A copy with a tuple in place of every list."""
    return _list_to_tuple(_ops.Walk(_NEST, structure), structure)


def _list_to_tuple(walk: _ops.Walk, structure: Any) -> Any:
    items = walk.items(structure)
    if items is None:
        return structure
    children = [_list_to_tuple(walk, child) for _, child in items]
    if isinstance(structure, list):
        return tuple(children)
    return _native.rebuild(_NEST, structure, children)


def flatten_dict_items(dictionary: Mapping[Any, Any]) -> dict[Any, Any]:
    """A dict in which each leaf of a nested key has the matching leaf of its value."""
    if not isinstance(dictionary, Mapping):
        raise TypeError(f"expected a dictionary or other Mapping, not {type(dictionary).__name__}")
    result = {}
    for key, value in dictionary.items():
        keys, values = (flatten(key), flatten(value)) if is_nested(key) else ([key], [value])
        if len(keys) != len(values):
            raise ValueError(
                f"Could not flatten dictionary. Key had {len(keys)} elements, but value had "
                f"{len(values)} elements. Key: {_errors.brief(keys)}, "
                f"value: {_errors.brief(values)}."
            )
        for leaf_key, leaf in zip(keys, values, strict=True):
            if leaf_key in result:
                raise ValueError(f"Could not flatten dictionary: key {leaf_key!r} is not unique.")
            result[leaf_key] = leaf
    return result


# Older and private names that other libraries use.

is_sequence = is_nested
is_sequence_or_composite = _is_nested_or_composite = is_nested_or_composite
_is_attrs, _is_mapping, _is_namedtuple = is_attrs, is_mapping, is_namedtuple
_IF_SHALLOW_IS_SEQ_INPUT_MUST_BE_SEQ = IF_SHALLOW_IS_SEQ_INPUT_MUST_BE_SEQ
_INPUT_TREE_SMALLER_THAN_SHALLOW_TREE = INPUT_TREE_SMALLER_THAN_SHALLOW_TREE
_SHALLOW_TREE_HAS_INVALID_KEYS = SHALLOW_TREE_HAS_INVALID_KEYS
_STRUCTURES_HAVE_MISMATCHING_LENGTHS = STRUCTURES_HAVE_MISMATCHING_LENGTHS
_STRUCTURES_HAVE_MISMATCHING_TYPES = STRUCTURES_HAVE_MISMATCHING_TYPES


def _sequence_like(instance: Any, args: Iterable[Any]) -> Any:
    return _ops.sequence_like(_EXPANDED, instance, args)


def _yield_sorted_items(iterable: Any) -> Iterator[tuple[Any, Any]]:
    return _ops.sorted_items(_EXPANDED, iterable)


def _yield_value(iterable: Any) -> Iterator[Any]:
    return (value for _, value in _yield_sorted_items(iterable))
