"""A library's value is a composite of parts: a dict of plain arrays, scalars and more such dicts.

Equal values have equal parts, however they lie in memory. Nothing is static data, so that every
digest counts all of it. Parts that come from a file are untrusted.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy

from ..._core import Rule
from ..._specs import TensorSpec
from .. import stand_ins

Parts: TypeAlias = dict[str, Any]


class _NoElements(Exception):
    """A part is a spec, as in a signature."""


def composite(name: str, split: Callable[[Any], Parts], join: Callable[[Any, Parts], Any]) -> Rule:
    """`join` takes the class and the parts. Where those are specs, a stand-in holds them."""

    def join_parts(cls: type, static: None, parts: Parts) -> Any:
        try:
            return join(cls, parts)
        except _NoElements:
            return stand_ins.rebuild(("composite", name, False, None), None, parts)

    return Rule("composite", name, split=lambda value: (split(value), None), join=join_parts)


def borrowed(part: Any, dtype: Any = None) -> Any:
    """A part as an ndarray, whichever framework it was loaded for. It must have `dtype`."""
    if isinstance(part, TensorSpec) or stand_ins.is_stand_in(type(part)):
        raise _NoElements
    if not hasattr(part, "__array__"):
        raise TypeError(f"a {type(part).__name__} is stored in place of an array")
    array = numpy.asarray(part)
    if dtype is not None and array.dtype != dtype:
        raise TypeError(f"{array.dtype} is stored in place of {numpy.dtype(dtype)}")
    return array


def owned(part: Any, dtype: Any = None) -> Any:
    """A copy, for a value that can be written to.

    Columns that pandas shared until the first write are saved as tied arrays, and a write to one of
    the loaded columns must not show in the other.
    """
    return borrowed(part, dtype).copy()


def offsets_of(lengths: Any) -> Any:
    """Where each item starts, and then where the last one ends."""
    offsets = numpy.zeros(len(lengths) + 1, numpy.int64)
    numpy.cumsum(lengths, out=offsets[1:])
    return offsets


def split_text(texts: Sequence[str]) -> Parts:
    """Strings as Arrow lays them out."""
    whole = "".join(texts)
    pieces = texts if whole.isascii() else [text.encode(errors="surrogatepass") for text in texts]
    return {
        "offsets": offsets_of(numpy.fromiter(map(len, pieces), numpy.int64, len(pieces))),
        "bytes": numpy.frombuffer(whole.encode(errors="surrogatepass"), numpy.uint8),
    }


def join_text(parts: Parts) -> list[str]:
    offsets, data = borrowed(parts["offsets"], "i8"), borrowed(parts["bytes"], "u1").tobytes()
    if offsets[0] != 0 or offsets[-1] != len(data) or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("the offsets of the strings are out of order")
    bounds = itertools.pairwise(offsets.tolist())
    if data.isascii():
        whole = data.decode()
        return [whole[start:stop] for start, stop in bounds]
    return [data[start:stop].decode(errors="surrogatepass") for start, stop in bounds]
