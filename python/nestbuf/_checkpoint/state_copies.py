"""Warns of a template in which a restore in place would fill a copy of an object's state."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from .. import _core
from .._frameworks import FRAMEWORKS
from .._frameworks.holders import Path

_DEPTH = 3
"""Such a dict lies near the root, and a walk of all the template would slow every restore."""


def warn_of_copies(like: Any) -> None:
    """For a public function to call. Whether its caller goes on to load the dict cannot be told."""
    rules = [each.fresh_state_of for each in FRAMEWORKS.values() if sys.modules.get(each.name)]
    if not any(rules):
        return
    found = [
        f"{kind} at {_core.describe_path(path)}"
        for path, state in _dicts(like, ())
        for rule in rules
        if rule and (kind := rule(state))
    ]
    if found:
        warnings.warn(
            f"the template has the state_dict() of a new {' and of a new '.join(found)}. A restore "
            "in place fills such a dict, but does not reach the object: put the object itself in "
            "the state, or pass the restored dict to its load_state_dict",
            stacklevel=3,
        )


def _dicts(node: Any, path: Path) -> Iterator[tuple[Path, dict[Any, Any]]]:
    if dataclasses.is_dataclass(node):
        node = getattr(node, "__dict__", {})
    elif isinstance(node, dict):
        yield path, node
    if len(path) == _DEPTH or not isinstance(node, dict | list | tuple):
        return
    classes = set(map(type, dict.values(node) if isinstance(node, dict) else node))
    if inner := set(filter(_may_hold_dicts, classes)):
        for key, child in dict.items(node) if isinstance(node, dict) else enumerate(node):
            if type(child) in inner:
                yield from _dicts(child, (*path, key))


def _may_hold_dicts(cls: type) -> bool:
    return issubclass(cls, dict | list | tuple) or dataclasses.is_dataclass(cls)
