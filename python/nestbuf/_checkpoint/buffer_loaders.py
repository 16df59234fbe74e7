"""The loaders of `loads`: one that all plain states share, and one that keeps views."""

from __future__ import annotations

import functools
from typing import Any

from .loader import LeafType, Loader

PLAIN = Loader(None, None, ())
"""Only for states that name no type, whose recipes depend on nothing but the dtype."""
PLAIN.leaf = functools.cache(PLAIN.leaf)  # type: ignore[method-assign]


class ViewLoader(Loader):
    """For tensors that lie in the caller's buffer."""

    is_writable = False

    def leaf(self, saved: LeafType) -> Any:
        recipe = super().leaf(saved)
        if recipe.dtype is None:
            return recipe
        return self._memo.once(_guarded, recipe, self.is_writable)


def _guarded(recipe: Any, is_writable: bool) -> Any:
    def make(array: Any) -> Any:
        if recipe.make is None:
            array.flags.writeable = is_writable
            return array
        # Other frameworks have no read-only arrays, and need aligned elements.
        return recipe.make(array if is_writable and array.flags.aligned else array.copy())

    return recipe if is_writable and recipe.make is None else recipe._replace(make=make)
