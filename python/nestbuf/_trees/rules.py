"""How the containers that Python and its common libraries define are taken apart and rebuilt."""

from __future__ import annotations

from collections import OrderedDict, deque
from typing import Any

from .._core import Rule
from . import records
from .dict_subclasses import dict_subclass_rule

LIST = Rule("list")
TUPLE = Rule("tuple")
DICT = Rule("dict")
NONE = Rule("record", "None", join=lambda cls, static, children: None)
_DEQUE = Rule(
    "list",
    "deque",
    split=lambda items: (items, items.maxlen),
    join=lambda cls, maxlen, children: deque(children, maxlen),
)


def _join_ordered(cls: Any, attributes: dict[str, Any] | None, items: dict[Any, Any]) -> Any:
    result = OrderedDict(items)
    if attributes:
        vars(result).update(attributes)
    return result


_ORDERED = Rule(
    "dict",
    "OrderedDict",
    ordered=True,
    split=lambda mapping: (mapping, vars(mapping).copy() or None),
    join=_join_ordered,
)
_EXACT = {list: LIST, tuple: TUPLE, dict: DICT, deque: _DEQUE, OrderedDict: _ORDERED}


def standard_rule(cls: type) -> Rule | None:
    """The rule of a class that is a node without being registered."""
    if cls in _EXACT:
        return _EXACT[cls]
    if isinstance(own := vars(cls).get("__nestbuf_rule__"), Rule):  # See _values/stand_ins.py.
        return own
    if issubclass(cls, dict):
        return dict_subclass_rule(cls)
    if issubclass(cls, tuple):
        return _tuple_subclass_rule(cls)
    if hasattr(cls, "__attrs_attrs__"):
        return records.attrs_rule(cls)
    return None


def _tuple_subclass_rule(cls: Any) -> Rule | None:
    fields = getattr(cls, "_fields", None)
    if isinstance(fields, tuple) and all(isinstance(field, str) for field in fields):
        return records.named_tuple_rule(cls)
    # A struct sequence, such as `torch.max` returns, unless it has fields that iterating hides.
    if getattr(cls, "n_fields", -1) == getattr(cls, "n_sequence_fields", None):
        return Rule("tuple", cls.__name__, join=lambda cls, static, children: cls(children))
    return None
