"""NumPy's numbers inside a file of `torch.save`, such as the Hugging Face Trainer's random state.

NumPy's own constructors would let a file make objects out of raw pointers. So the unpickler gets
these stand-ins under NumPy's names, and they make only arrays and scalars of plain numbers.
"""

from __future__ import annotations

import pickle
import re
from typing import Any

from . import host


class _DType:
    def __init__(self, code: Any, *flags: Any) -> None:
        if type(code) is not str or not re.fullmatch(r"[biufc]\d\d?", code):
            raise pickle.UnpicklingError(f"it holds a NumPy array of {code!r:.20}, not of numbers")
        self.dtype = host.import_numpy().dtype(code)

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _numbers(dtype: _DType, data: bytes) -> Any:
    stored = host.import_numpy().frombuffer(data, dtype.dtype)
    return stored.astype(stored.dtype.newbyteorder("="))


class _Array:
    def __init__(self, *empty: Any) -> None:
        """The pickle makes an empty array, and then sets its state."""

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, is_fortran, data = state
        self.array = _numbers(dtype, data).reshape(shape, order="F" if is_fortran else "C")


def _scalar(dtype: _DType, data: bytes) -> Any:
    return _numbers(dtype, data).reshape(())[()]


GLOBALS = (
    (_DType, "numpy.dtype"),
    (_Array, "numpy.ndarray"),
    *((_Array, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
    *((_scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    # How protocol 2 writes the elements of an empty array.
    (lambda: b"", "builtins.bytes"),
)


def with_arrays(state: Any, done: dict[int, tuple[Any, Any]]) -> Any:
    """Puts NumPy's objects in the place of the stand-ins. `done` starts empty."""
    if isinstance(state, _Array | _DType):
        return state.array if isinstance(state, _Array) else state.dtype
    if id(state) in done:
        return done[id(state)][1]
    done[id(state)] = state, state
    if type(state) is tuple:
        done[id(state)] = state, tuple(with_arrays(item, done) for item in state)
    elif isinstance(state, dict | list):
        for key in list(state) if isinstance(state, dict) else range(len(state)):
            state[key] = with_arrays(state[key], done)
    return done[id(state)][1]
