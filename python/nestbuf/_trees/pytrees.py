"""Rules for the classes that a framework's own registry of containers knows."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

from .._core import Rule
from .._frameworks import FRAMEWORKS
from .._frameworks.interface import Framework
from .records import record_of
from .static_data import own_static

_NEVER_REGISTERED_LATER = ("builtins", "numpy", "jaxlib", "torch")


def owner_of(cls: type) -> Framework | None:
    """The framework that has the class in its registry."""
    return next((each for each in FRAMEWORKS.values() if each.is_pytree_class(cls)), None)


def name_of(cls: type) -> str:
    return f"pytree[{cls.__name__}]"


def join(framework: Framework, cls: type, static: Any, children: Any) -> Any:
    """`children` are in the framework's order, in a sequence or a dict."""
    ordered = list(children.values() if isinstance(children, dict) else children)
    return framework.pytree_join(cls, own_static(static), ordered)


def _form_of(keys: list[Any]) -> tuple[str, list[Hashable]]:
    """The kind of container that has such keys, and its path steps."""
    kinds = {type(key).__name__ for key in keys}
    for kind, classes, attribute in (
        ("record", {"GetAttrKey"}, "name"),
        ("dict", {"DictKey", "MappingKey"}, "key"),
    ):
        steps = [getattr(key, attribute) for key in keys] if kinds <= classes else []
        if steps and set(map(type, steps)) <= {str, int} and len(set(steps)) == len(steps):
            return kind, steps
    return "tuple", []


def rule_of(framework: Framework, node: Any) -> Rule:
    """For this one node, whose children have the keys that it was registered with, if any."""
    pairs, static = framework.pytree_split(node)
    pairs = list(pairs)
    kind, steps = _form_of([key for key, _ in pairs])
    children = tuple(child for _, child in pairs)
    # The rule outlives the walk, in a descriptor, and must not keep the children alive.
    parts = [(dict(zip(steps, children, strict=True)) if kind == "dict" else children, static)]

    def split(_: Any) -> tuple[Any, Any]:
        source, static = parts.pop()
        return source, own_static(static)

    fields: Any = steps if kind == "record" else ()
    joiner = functools.partial(join, framework)
    return Rule(
        kind, name_of(type(node)), fields=fields, split=split, join=joiner, match_static=True
    )


def following(framework: Framework, cls: type, otherwise: Rule | None) -> Rule | None:
    """For the tree functions. It asks for each object, as a class may be registered late."""
    record = record_of(otherwise)
    if otherwise is not None and (record is None or record.is_tuple):
        return otherwise
    is_foreign = str(cls.__module__).partition(".")[0] in _NEVER_REGISTERED_LATER
    if is_foreign and not framework.is_pytree_class(cls):
        return otherwise

    def choose(node: Any) -> Rule | None:
        return rule_of(framework, node) if framework.is_pytree_class(type(node)) else otherwise

    # No node has this field, so a pickled descriptor is refused rather than misread.
    return Rule("record", fields=("",), choose=choose)
