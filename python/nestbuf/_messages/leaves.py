"""What messages do otherwise than checkpoints on the way from and to Python objects."""

from __future__ import annotations

import functools
import io
import operator
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from .._checkpoint.loader import LeafType, Loader
from .._checkpoint.save_load import dumps, restore
from .._frameworks import host
from .._values import encoding, enums

_ENUM = "enum["
_NUMBER = "number"
"""The type name of a tensor of rank 0 that stands for a number, such as a `numpy.float32`."""


@functools.lru_cache(64)
def _is_numpy_number(cls: type) -> bool:
    return cls.__module__ == "numpy" and _core.values.dtype_bits(cls.__name__.rstrip("_")) > 0


def _encode_leaf(leaf: Any, in_static: bool) -> encoding.Encoded | None:
    """A file widens NumPy's numbers, but a message holds them as they are."""
    if not in_static and _is_numpy_number(type(leaf)):  # type: ignore[arg-type]
        return host.import_numpy().asarray(leaf), _NUMBER, "", None
    encoded = encoding.encode_for_file(leaf, in_static)
    if encoded and not in_static and encoded[1].startswith(_ENUM):
        # A schema has no notes, so the attributes of an enum's field have its members' values.
        return *encoded[:2], enums.values_beside(leaf), encoded[3]
    return encoded


_core.messages.set_leaf_encoder(_encode_leaf)


class _MessageLoader(Loader):
    def leaf(self, saved: LeafType) -> Any:
        name, attributes, dtype = saved
        if name.startswith(_ENUM) and dtype is None:
            return self.noted_scalar(saved, attributes)
        if name != _NUMBER or dtype is None:
            return super().leaf(saved)
        recipe = Loader("numpy", None, ()).leaf(("", "", dtype))
        return recipe if recipe.make else recipe._replace(make=operator.itemgetter(()))


def loader_maker(framework: str | None, device: Any, types: Iterable[type]) -> Callable[[], Loader]:
    """Checks the options at once."""
    make = functools.partial(_MessageLoader, framework, device, tuple(types))
    make()
    return make


def write_over(out: Any, state: Any) -> Any:
    """For what the extension cannot write to: other frameworks' arrays, and other containers."""
    return restore(io.BytesIO(dumps(state)), out, in_place=True).state
