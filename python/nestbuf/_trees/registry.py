"""What the tree functions count as a node: the registry, and the policies that consult it."""

from __future__ import annotations

import dataclasses
import enum
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import pairwise, repeat
from typing import Any, TypeVar

from .. import _core
from .._annotations import is_class
from .._core import Descriptor, Policy, Rule
from .._errors import UnsupportedError, UsageError
from .._frameworks import FRAMEWORKS
from . import pytrees, records, rules
from .static_data import own_static

T = TypeVar("T")
Class = TypeVar("Class", bound=type)

registry: dict[type, Rule] = {}
"""By exact class. Whoever changes it calls `_core.forget_classes`."""


def _check_unregistered(cls: type) -> None:
    if not is_class(cls):
        raise TypeError(f"expected a class, not a {type(cls).__name__}")
    if cls in (list, tuple, dict, type(None)):
        raise UsageError(f"{cls.__name__} is built in and cannot be registered")
    if cls in registry:
        raise UsageError(f"{cls.__name__} is already registered: call unregister_node first")


def _register(
    cls: type[T],
    kind: str,
    name: str | None,
    flatten: Callable[[T], tuple[Any, Any]],
    unflatten: Callable[[Any, Any], T],
    fields: Iterable[str] = (),
) -> None:
    _check_unregistered(cls)
    if not (callable(flatten) and callable(unflatten)):
        raise TypeError("flatten and unflatten must be callable")

    def split(node: T) -> Any:
        parts: Any = flatten(node)
        if not isinstance(parts, tuple | list) or len(parts) != 2:
            raise UsageError(
                f"the flatten function of {cls.__name__} must return (children, static data)"
            )
        children, static = parts
        if kind in ("tuple", "record"):
            if isinstance(children, Mapping):
                raise UsageError(
                    f"register {cls.__name__} with mapping=True: it has keyed children"
                )
            children = tuple(children)
        return children, own_static(static)

    registry[cls] = Rule(
        kind,
        name or cls.__name__,
        fields=fields,
        split=split,
        join=lambda cls, static, children: unflatten(own_static(static), children),
        match_static=True,
    )
    _core.forget_classes()


def register_node(
    cls: type[T],
    flatten: Callable[[T], tuple[Any, Any]],
    unflatten: Callable[[Any, Any], T],
    *,
    fields: Sequence[str] | None = None,
    mapping: bool = False,
    name: str | None = None,
) -> None:
    """Makes nodes of the objects of exactly this class.

    `flatten(node)` returns `(children, static)`, and `unflatten(static, children)` undoes it. The
    children's path steps are their indices, or `fields`; with `mapping`, the children are a dict.
    `name` stands for the class in files and messages, and defaults to its own.
    """
    if fields is not None and mapping:
        raise UsageError("a node has either fields or a mapping of children")
    if fields is not None and (isinstance(fields, str) or len(set(fields)) != len(fields)):
        raise UsageError("fields must be a sequence of distinct names")
    kind = "dict" if mapping else "tuple" if fields is None else "record"
    _register(cls, kind, name, flatten, unflatten, fields or ())


def register_composite(
    cls: type[T],
    flatten: Callable[[T], tuple[Any, Any]],
    unflatten: Callable[[Any, Any], T],
    *,
    name: str | None = None,
) -> None:
    """Registers a value that is made of others, such as a sparse tensor.

    `flatten(value)` returns `(components, static)`, and `unflatten(static, components)` undoes it.
    The components are any tree, and the composite adds no step to their paths.
    """
    _register(cls, "composite", name, flatten, unflatten)


def register_node_class(cls: Class) -> Class:
    """A decorator for a class that has `tree_flatten` and `tree_unflatten`, as in JAX."""
    node: Any = cls
    register_node(node, node.tree_flatten, node.tree_unflatten)
    return cls


def register_dataclass(cls: Class, *, name: str | None = None) -> Class:
    """Makes a dataclass a node whatever `dataclass_is_leaf` says. Also a decorator."""
    _check_unregistered(cls)
    registry[cls] = records.dataclass_rule(cls, name or cls.__name__)
    _core.forget_classes()
    return cls


def unregister_node(cls: type) -> None:
    """Undoes any registration of the class. Existing descriptors still rebuild it."""
    if registry.pop(cls, None) is None:
        raise UsageError(f"{cls.__name__} is not registered")
    _core.forget_classes()


def classify(cls: type, none_is_leaf: bool = True, dataclass_is_leaf: bool = True) -> Rule | None:
    """The rule of a class, or None if its objects are leaves."""
    if cls is type(None):
        return None if none_is_leaf else rules.NONE
    rule = registry.get(cls) or rules.standard_rule(cls)
    if rule is None and not dataclass_is_leaf and dataclasses.is_dataclass(cls):
        return records.dataclass_rule(cls, cls.__name__)
    return rule


def rank(key: Any, known: dict[int, Any] | None = None) -> tuple[Any, ...]:
    """Carries the order of built-in keys over to their subclasses, and puts all others last.

    `known` has the ranks of the tuples and sets met so far, so that shared ones are ranked once.
    """
    if key is None:
        return (0,)
    for family, base in enumerate((numbers.Real, str, bytes), 1):
        if isinstance(key, base):
            return family, key
    if isinstance(key, tuple | frozenset):
        known = {} if known is None else known
        if id(key) not in known:
            ranks = list(map(rank, key, repeat(known)))
            known[id(key)] = key, (4, ranks) if isinstance(key, tuple) else (5, sorted(ranks))
        return known[id(key)][1]  # type: ignore[no-any-return]
    if is_class(key):
        return 6, key.__module__, key.__qualname__
    cls = type(key)
    has_order = cls.__lt__ is not object.__lt__  # type: ignore[operator]
    by_name = isinstance(key, enum.Enum) and not has_order
    return 7, cls.__module__, cls.__qualname__, str(key.name) if by_name else key


def sort_keys(keys: tuple[Hashable, ...]) -> list[int]:
    """The indices of the keys in flatten order, which never depends on insertion order."""
    ranks = list(map(rank, keys, repeat({})))
    try:
        order = sorted(range(len(keys)), key=ranks.__getitem__)
        if all(ranks[a] < ranks[b] for a, b in pairwise(order)):
            return order
    except TypeError as error:
        raise UnsupportedError(f"a dict's keys have no order: {error}") from error
    raise UnsupportedError("a dict's keys have no order: of two, neither is less than the other")


def _make_policy(name: str, options: tuple[bool, bool], framework: str | None) -> Policy:
    def rule_of(cls: type) -> Rule | None:
        rule = classify(cls, *options)
        if framework is None or cls in registry:
            return rule
        return pytrees.following(FRAMEWORKS[framework], cls, rule)

    policy = _core.make_policy(name, rule_of, sort_keys)
    _core.set_tree_policy(*options, framework, policy)
    return policy


# Pickled descriptors refer to these names.
_OPTIONS = {
    "PLAIN": (True, True),
    "WITH_NONE": (False, True),
    "WITH_DATACLASSES": (True, False),
    "WITH_BOTH": (False, False),
}
_POLICIES = {
    name + suffix: _make_policy(name + suffix, options, framework)
    for name, options in _OPTIONS.items()
    for suffix, framework in (("", None), (" jax", "jax"), (" torch", "torch"))
}
PLAIN = _POLICIES["PLAIN"]


def restore_descriptor(policy: str, items: list[Any]) -> Descriptor:
    """Unpickles a descriptor. Pickles of release 0.1 have a module before the policy's name."""
    return _core.restore_descriptor(_POLICIES[policy.rpartition(":")[2]], tuple(items))
