"""Static data: what a node holds besides its children, and a descriptor keeps."""

from __future__ import annotations

from typing import Any

from .. import _core
from .._errors import UnsupportedError


def _comparable(item: object) -> object:
    if type(item).__hash__ is None or hasattr(item, "__dlpack__"):
        if isinstance(item, set):
            return item.copy()
        raise UnsupportedError(
            f"static data cannot hold a {type(item).__name__}: it must be hashable and no array. "
            "Make it a child, or convert it to a tuple"
        )
    return item


def own_static(static: Any) -> Any:
    """Static data that `==` can compare, and that shares no container with the caller."""
    return _core.map_static(_comparable, static)
