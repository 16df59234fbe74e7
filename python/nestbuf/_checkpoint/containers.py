"""What a template's containers take from the saved ones besides their children.

A dict's attributes, an `OrderedDict`'s order and a Flax variable's metadata are state, so they come
from the file. Functions are not in the file, so they come from the template.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sized
from typing import Any

from .._annotations import is_class
from .._core import Rule
from .._errors import StructureError
from .._specs import UNKNOWN
from .._values import encoding, stand_ins
from .._values.guards import fitted


def is_variable(rule: Rule) -> bool:
    return rule.name.startswith("flax.nnx.Variable[")


def adopts(cls: type) -> bool:
    """False where static data says what the children mean, and so must agree with the saved."""
    rule = encoding.classify(cls)
    if rule is None or rule.match_static:
        return False
    return rule.kind not in ("record", "composite") or is_variable(rule)


def adopt(
    node: Any, name: str, saved: Any, keys: list[Hashable], ordered: bool, *, renamed: bool
) -> Any:
    """`node` with the static data `saved`, and in the order of `keys` if both are ordered.

    `name` is the saved container's type name, and `renamed` says that its keys may have been moved.
    """
    return fitted(type(node).__name__, _adopted)(node, name, saved, keys, ordered, renamed)


def _adopted(
    node: Any, name: str, saved: Any, keys: list[Hashable], ordered: bool, renamed: bool
) -> Any:
    rule = encoding.classify(type(node))
    if rule is None or rule.split is None or rule.join is None:
        return node
    children, own = rule.split(node)
    if is_variable(rule):
        return rule.join(type(node), _variable_metadata(saved, own), children)
    if rule.kind != "dict":  # A deque's `maxlen` is a setting of the template's.
        return node
    if name.startswith("keyed["):  # Its static data begins with the keys.
        name = encoding.split_name(name)[1]
        saved = saved[-1] if isinstance(saved, tuple) and saved else None

    stored = {encoding.stand_in_for(key): key for key in children}
    order = list(children)
    if ordered and rule.ordered:
        # A key that was not saved keeps its place.
        found = (stored[key] for key in keys if key in stored)
        was_saved = set(keys)
        order = [next(found) if key in was_saved else stored[key] for key in stored]
    is_whole = not renamed and stored.keys() <= set(keys)
    static = _attributes(saved, own, children, same_class=name == rule.name, is_whole=is_whole)
    return rule.join(type(node), static, {key: children[key] for key in order})


def fill(empty: Any, saved: Any) -> Any:
    """The saved items in the template's kind of container, where that can hold them."""
    filled = fitted(type(empty).__name__, _filled)(empty, saved)
    give_factories(filled, empty)
    return filled


def give_factories(filled: Any, empty: Any) -> None:
    """Each defaultdict in `filled` whose factory was not saved gets the one that it would have had
    if it had grown in `empty`."""
    has_factory = isinstance(empty, defaultdict) and empty.default_factory is not None
    pending = [(filled, empty)] if has_factory else []
    while pending:
        node, model = pending.pop()
        for path, inner in _below(node, _lacks_factory):
            if not _lacks_factory(inner):
                continue
            grown = functools.reduce(_grown_at, path, model)
            if isinstance(grown, defaultdict) and grown.default_factory is not None:
                inner.default_factory = grown.default_factory
            pending.append((inner, grown))


def _lacks_factory(node: Any) -> bool:
    return isinstance(node, defaultdict) and node.default_factory is stand_ins.unsaved_factory


def _below(node: Any, is_leaf: Callable[[Any], bool]) -> Iterable[tuple[tuple[Any, ...], Any]]:
    leaves, structure = encoding.TEMPLATE.flatten(node, lambda x: x is not node and is_leaf(x))
    return zip(structure.paths(), leaves, strict=True)


def _grown_at(model: Any, key: Hashable) -> Any:
    """The child that `model` has or would make, or None. It does not change `model`."""
    children = dict(_below(model, lambda child: True))
    if (key,) not in children and isinstance(model, defaultdict) and model.default_factory:
        return None if _lacks_factory(model) else model.default_factory()
    return children.get((key,))


def _filled(empty: Any, saved: Any) -> Any:
    cls = type(empty)
    rule = encoding.classify(cls)
    if rule is None or rule.join is None:
        return saved
    if not isinstance(saved, Mapping if rule.kind == "dict" else (list, tuple, deque)):
        return saved
    own = None if rule.split is None else rule.split(empty)[1]
    if type(saved) is cls and rule.split is not None and rule.kind == "dict":
        children, static = rule.split(saved)
        if rule.match_static:
            return rule.join(cls, _with_functions(static, own), dict(children))
        static = _attributes(static, own, children, same_class=True, is_whole=True)
        return rule.join(cls, static, dict(children))
    try:
        filled = rule.join(cls, own, dict(saved) if rule.kind == "dict" else list(saved))
    except StructureError:  # A set cannot hold these items.
        return saved
    return filled if not isinstance(filled, Sized) or len(filled) == len(saved) else saved


def _with_functions(saved: Any, own: Any) -> Any:
    """`saved`, with each function that the file left out taken from the same path in `own`."""
    leaves, structure = encoding.EXPANDING.flatten(saved)
    if not any(leaf is UNKNOWN for leaf in leaves):
        return saved
    own_leaves, own_structure = encoding.EXPANDING.flatten(own)
    at = dict(zip(own_structure.paths(), own_leaves, strict=True))
    pairs = zip(structure.paths(), leaves, strict=True)
    return structure.unflatten([at.get(path, x) if x is UNKNOWN else x for path, x in pairs])


def _variable_metadata(saved: Any, own: dict[str, Any]) -> dict[str, Any]:
    """How a variable is held and sharded is the template's to say, as an array's device is."""
    placement = ("hijax", "ref", "eager_sharding", "out_sharding", "sharding_names")
    found = _with_functions(saved, own) if isinstance(saved, dict) else {}
    taken = {key: value for key, value in found.items() if key not in placement}
    return own | {key: value for key, value in taken.items() if value is not UNKNOWN}


def _attributes(saved: Any, own: Any, items: Any, *, same_class: bool, is_whole: bool) -> Any:
    """The static data of a dict subclass, as `_trees.rules` lays it out.

    Only a saved dict of the same class and with all of its keys speaks for every attribute. Beside
    any other, the template keeps what is not saved, such as the version of a module that is new.
    """
    if callable(own) and isinstance(saved, dict):
        own = {"default_factory": own}  # A class with a `__reduce__` may store only its factory.
    if not isinstance(saved, dict | None) or not isinstance(own, dict | None):
        return own
    own, saved = own or {}, _with_functions(saved or {}, own)
    if not same_class:
        saved = {name: value for name, value in saved.items() if name is not None and name in own}
    keeps_own = not (same_class and is_whole)
    merged = (own if keeps_own else {}) | saved
    for name, value in own.items():
        is_function = callable(value) and (name == "default_factory" or not is_class(value))
        if is_function or (name is None and value is True):
            merged[name] = value
        elif keeps_own and type(value) is type(saved.get(name)) and isinstance(value, dict):
            merged[name] = value | saved[name]
    if isinstance(merged.get(None), list):  # The names of the attributes that mirror an item.
        mirrors = {*merged[None], *(own.get(None, ()) if keeps_own else ())}
        merged[None] = [key for key in items if key in mirrors]
    return merged or None
