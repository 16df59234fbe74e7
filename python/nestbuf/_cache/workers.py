"""The arrays that joblib sends to its workers.

It turns a large array into a read-only map of a temporary file, which has another key than the
array. A private map of that file is an array like the one that was sent, and takes no copy.
"""

from __future__ import annotations

import mmap
import sys
from collections.abc import Callable, Container
from typing import Any

from .._core import hashing
from .._values import encoding


def sent_files() -> Container[str]:
    """Empty unless this process is a worker that has been sent such arrays."""
    return getattr(sys.modules.get("joblib._memmapping_reducer"), "JOBLIB_MMAPS", ())


def _private(array: Any) -> Any:
    numpy = sys.modules["numpy"]
    if type(array) is not numpy.memmap or type(array.base) is not mmap.mmap:
        return array
    if array.mode != "r" or array.filename not in sent_files():
        return array
    place = array.offset, array.shape, "F" if array.flags.fnc else "C"
    return numpy.asarray(numpy.memmap(array.filename, array.dtype, "c", *place))


def call_as_sent(
    answer: Callable[..., Any], plain: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """`answer(args, kwargs)`, with the arrays that were sent."""
    pairs = {id(x): (x, _private(x)) for x in (*args, *kwargs.values())}
    named = {name: pairs[id(x)][1] for name, x in kwargs.items()}
    result = answer(tuple(pairs[id(x)][1] for x in args), named)
    for given, used in pairs.values():
        if given is not used and not hashing.equal(given, used, False, "content", encoding.encode):
            return plain(*args, **kwargs)  # The caller would not see the write, so it must fail.
    return result
