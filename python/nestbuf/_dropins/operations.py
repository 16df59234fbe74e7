"""The operations that the drop-in modules share. Each module brings its policy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

from .._core import Policy, dropins
from . import errors

Check = dropins.Check
Path = tuple[Any, ...]


def pack(policy: Policy, structure: Any, flat: Any) -> Any:
    if type(flat) is not list and type(flat) is not tuple:
        if not (isinstance(flat, list) or dropins.is_node(policy, flat)):
            raise errors.flat_is_leaf(flat)
        flat = [flat[index] for index in range(len(flat))]
    return dropins.pack(policy, structure, flat)


def assert_same(policy: Policy, first: Any, second: Any, check_types: object) -> None:
    found = dropins.pair(policy.flatten(first)[1], second, Check.SAME, bool(check_types))
    if isinstance(found, errors.Fault):
        raise errors.not_same(policy, first, second, found)


def call_on_rows(func: Callable[..., Any], columns: Sequence[Sequence[Any]]) -> list[Any]:
    # Not `map`, which would take a StopIteration from `func` for its own end.
    return [func(*row) for row in zip(*columns, strict=True)]


def with_paths(policy: Policy, structure: Any) -> list[tuple[Path, Any]]:
    leaves, descriptor = policy.flatten(structure)
    return list(zip(descriptor.paths(), leaves, strict=True))


def sequence_like(policy: Policy, instance: Any, children: Iterable[Any]) -> Any:
    if dropins.is_node(policy, instance):
        return dropins.rebuild(policy, instance, children)
    return type(instance)(children)


def sorted_items(policy: Policy, iterable: Any) -> Iterator[tuple[Any, Any]]:
    items = dropins.items(policy, iterable)
    yield from enumerate(iterable) if items is None else items


class Walk:
    """Takes nodes apart one at a time for a walk written in Python, and applies the limits."""

    _LONG = 1 << 14

    def __init__(self, policy: Policy, root: Any) -> None:
        self.policy = policy
        self._root = root
        self._steps = 0

    def items(self, node: Any) -> list[tuple[Any, Any]] | None:
        """The keys and children. A long walk raises `LimitError` if its root is too large."""
        self._steps += 1
        if self._steps == self._LONG and (fault := errors.size_fault(self.policy, self._root)):
            raise fault
        return dropins.items(self.policy, node)


class Shallow:
    """A structure whose leaves stand for subtrees of others."""

    def __init__(self, policy: Policy, structure: Any) -> None:
        self._policy = policy
        self._structure = structure
        self.descriptor = policy.flatten(structure)[1]

    def subtrees(
        self, tree: Any, check: dropins.Check, check_types: object, name_path: bool = False
    ) -> list[Any]:
        found = dropins.pair(self.descriptor, tree, check, bool(check_types))
        if isinstance(found, errors.Fault):
            raise errors.not_shallow(self._policy, check, self._structure, found, name_path)
        return cast(list[Any], found)
