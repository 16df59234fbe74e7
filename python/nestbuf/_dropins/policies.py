"""What the drop-in modules count as a node, and how they rebuild one.

A rule's static data, where it has any, is the container itself: see python/src/dropins/pairing.hpp.
"""

from __future__ import annotations

import sys
from collections import ChainMap, Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Mapping, MappingView, MutableMapping, Sequence
from types import MappingProxyType
from typing import Any

from .. import _core
from .._core import Policy, Rule
from .._trees import registry, rules

Classify = Callable[[type], Rule | None]

# The rule has a name because the core lets any sequence match a tuple that has none.
_TUPLE = Rule("tuple", "tuple")
_COMPOSITE = "<composite>"
_BUILT_IN: dict[type, Rule] = {list: rules.LIST, tuple: _TUPLE, dict: rules.DICT}


def derives(cls: type, module: str, name: str) -> bool:
    """Imports nothing: until its module is loaded, a class has no subclasses."""
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(cls, base)


def _is_proxy(cls: type) -> bool:
    return derives(cls, "wrapt", "ObjectProxy") or derives(cls, "wrapt", "BaseObjectProxy")


def unwrapped(value: Any) -> Any:
    while _is_proxy(type(value)):
        value = value.__wrapped__
    return value


def tuple_fields(cls: type) -> tuple[str, ...] | None:
    """None unless the class is a namedtuple."""
    fields = getattr(cls, "_fields", None) if issubclass(cls, tuple) else None
    if isinstance(fields, Sequence) and all(isinstance(field, str) for field in fields):
        return tuple(map(str, fields))
    return None


def _own_name(cls: type) -> str:
    """A name that only this class has, so that it matches no other class of the same name."""
    return f"{id(cls):x}"


def _with_itself(node: Any) -> tuple[Any, Any]:
    return node, node


def _fill_mapping(cls: Any, template: Any, items: dict[Any, Any]) -> Any:
    mapping = cls()
    for key, value in items.items():
        mapping[key] = value
    if isinstance(template, defaultdict):
        mapping.default_factory = template.default_factory
    return mapping


def _construct_mapping(cls: Any, template: Any, items: dict[Any, Any]) -> Any:
    if issubclass(cls, Counter | ChainMap | MappingProxyType):  # These would misread pairs.
        return cls(items)
    pairs = iter(items.items())
    if isinstance(template, defaultdict):
        return cls(template.default_factory, pairs)
    try:
        return cls(pairs)
    except TypeError as error:
        raise TypeError(
            f"Error creating an object of type {cls}: a read-only mapping, and any in "
            f"nestbuf.tree, must accept an iterable of key-value pairs ({error})"
        ) from error


def _join_ordered(cls: Any, template: Any, items: dict[Any, Any]) -> Any:
    mapping = OrderedDict(items)
    vars(mapping).update(vars(template))  # Such as the `_metadata` of a PyTorch state dict.
    return mapping


def _mapping_rule(cls: type, fill: bool) -> Rule:
    if cls is OrderedDict:
        return Rule("dict", split=_with_itself, join=_join_ordered)
    return Rule(
        "dict",
        split=_with_itself if issubclass(cls, defaultdict) else None,
        join=_fill_mapping if fill and issubclass(cls, MutableMapping) else _construct_mapping,
    )


def _attrs_rule(cls: Any, by_keyword: bool) -> Rule:
    fields = list(cls.__attrs_attrs__)
    keywords = {
        position: getattr(field, "alias", None) or field.name.lstrip("_")
        for position, field in enumerate(fields)
        if by_keyword or getattr(field, "kw_only", False)
    }

    def join(cls: Any, static: None, values: tuple[Any, ...]) -> Any:
        positional = [value for position, value in enumerate(values) if position not in keywords]
        return cls(*positional, **{name: values[position] for position, name in keywords.items()})

    return Rule("record", _own_name(cls), fields=[field.name for field in fields], join=join)


def _protocol_rule(cls: type) -> Rule:
    return Rule(
        "tuple",
        _own_name(cls),
        split=lambda node: (node.__tf_flatten__()[1], node),
        join=lambda cls, node, children: node.__tf_unflatten__(node.__tf_flatten__()[0], children),
    )


def _container_rule(cls: type, tensorflow: bool) -> Rule | None:
    if cls in _BUILT_IN:
        return _BUILT_IN[cls]
    registered = registry.registry.get(cls)
    if registered is not None and registered.kind == "composite":
        return None
    if issubclass(cls, Mapping):
        return _mapping_rule(cls, fill=tensorflow)
    if hasattr(cls, "__attrs_attrs__"):
        return _attrs_rule(cls, by_keyword=not tensorflow)
    if (fields := tuple_fields(cls)) is not None:
        return Rule("record", cls.__name__, fields=fields, join=lambda cls, _, items: cls(*items))
    if issubclass(cls, list):
        return Rule("list", join=lambda cls, _, items: cls(items))
    if tensorflow and hasattr(cls, "__tf_flatten__") and hasattr(cls, "__tf_unflatten__"):
        return _protocol_rule(cls)
    if issubclass(cls, MappingView | range):
        return Rule("tuple", _own_name(cls), join=lambda cls, _, items: list(items))
    text = (str, bytes) if tensorflow else (str, bytes, bytearray)
    if issubclass(cls, Sequence) and not issubclass(cls, text):
        return Rule("tuple", _own_name(cls), join=lambda cls, _, items: cls(list(items)))
    return None


def _is_spec(cls: type) -> bool:
    framework = "tensorflow.python.framework"
    return derives(cls, f"{framework}.type_spec", "TypeSpec") and not (
        derives(cls, f"{framework}.tensor_spec", "TensorSpec")
        or derives(cls, "tensorflow.python.ops.resource_variable_ops", "VariableSpec")
    )


def _is_composite_tensor(cls: type) -> bool:
    return derives(
        cls, "tensorflow.python.framework.composite_tensor", "CompositeTensor"
    ) and not derives(cls, "tensorflow.python.ops.variables", "Variable")


def _spec_of(value: Any) -> Any:
    return value if _is_spec(type(value)) else value._type_spec


def _composite(step: str, components: Callable[[Any], Any], build: Callable[..., Any]) -> Rule:
    return Rule(
        "record",
        _COMPOSITE,
        fields=[step],
        split=lambda value: ((components(value),), value),
        join=lambda cls, value, children: build(value, children[0]),
        match_static=True,
    )


def _choose_tensorflow_composite(value: Any) -> Rule:
    spec = _spec_of(value)
    return _composite(
        spec.value_type.__name__,
        lambda value: spec._component_specs if value is spec else spec._to_components(value),
        lambda value, components: spec._from_components(components),
    )


_TENSORFLOW_COMPOSITE = Rule("tuple", choose=_choose_tensorflow_composite)


def _composite_rule(cls: type) -> Rule | None:
    rule: Any = registry.registry.get(cls)
    if rule is not None and rule.kind == "composite":
        return _composite(
            rule.name,
            lambda value: rule.split(value)[0],
            lambda value, components: rule.join(type(value), rule.split(value)[1], components),
        )
    return _TENSORFLOW_COMPOSITE if _is_composite_tensor(cls) or _is_spec(cls) else None


def composite_spec(value: Any) -> Any:
    """What must agree for two composites to match."""
    value = unwrapped(value)
    rule: Any = registry.registry.get(type(value))
    if rule is not None and rule.kind == "composite":
        return type(value), rule.split(value)[1]
    return _spec_of(value)._without_tensor_names()


def composites_match(first: Any, second: Any) -> bool:
    if _is_spec(type(first)) and _is_spec(type(second)):
        return True  # TensorFlow compares only the structure of their components.
    a, b = composite_spec(first), composite_spec(second)
    if isinstance(a, tuple) or isinstance(b, tuple):
        return isinstance(a, tuple) and isinstance(b, tuple) and bool(a == b)
    return a.most_specific_common_supertype([b]) is not None


def _rewrap(proxy: Any, value: Any) -> Any:
    return type(proxy)(_rewrap(proxy.__wrapped__, value)) if _is_proxy(type(proxy)) else value


def _proxy_rule(proxy: Any, classify: Classify) -> Rule | None:
    """A wrapt proxy, such as tf.Module puts around dicts and tuples, acts as what it wraps."""
    inner = unwrapped(proxy)
    rule = classify(type(inner))
    if rule is None:
        return None
    if rule is _TENSORFLOW_COMPOSITE:
        rule = _choose_tensorflow_composite(inner)
    split, join, kind = rule.split, rule.join, rule.kind
    source, static = split(inner) if split else (inner, None)

    def join_proxy(cls: Any, proxy: Any, children: Any) -> Any:
        value = join(type(inner), static, children) if join else children
        return value if kind == "record" else _rewrap(proxy, value)

    return Rule(
        kind,
        rule.name,
        fields=rule.fields,
        split=lambda proxy: (source, proxy),
        join=join_proxy,
        match_static=rule.name == _COMPOSITE,
    )


def classify_nest(cls: type) -> Rule | None:
    return _container_rule(cls, tensorflow=True)


def classify_expanded(cls: type) -> Rule | None:
    return _composite_rule(cls) or classify_nest(cls)


def _classify_data(cls: type) -> Rule | None:
    sparse = derives(cls, "tensorflow.python.framework.sparse_tensor", "SparseTensorValue")
    return None if sparse or issubclass(cls, list) else classify_nest(cls)


def _sort_keys(keys: tuple[Hashable, ...]) -> list[int]:
    sortable: Any = keys
    try:
        return sorted(range(len(keys)), key=sortable.__getitem__)
    except TypeError as error:
        raise TypeError(f"nest only supports dicts with sortable keys. {error}") from None


def with_proxies(classify: Classify) -> Classify:
    proxy = Rule("tuple", choose=lambda value: _proxy_rule(value, classify))
    return lambda cls: proxy if _is_proxy(cls) else classify(cls)


def _make_policy(name: str, classify: Classify) -> Policy:
    return _core.make_policy(
        f"{__name__}:{name}", with_proxies(classify), _sort_keys, comparable_keys=True
    )


NEST = _make_policy("NEST", classify_nest)
EXPANDED = _make_policy("EXPANDED", classify_expanded)
DATA = _make_policy("DATA", _classify_data)
TREE = _make_policy("TREE", lambda cls: _container_rule(cls, tensorflow=False))
