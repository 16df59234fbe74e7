"""NumPy's scalars and dtypes as leaves. Its arrays are the adapter's."""

from __future__ import annotations

from typing import Any

from .._errors import UnsupportedError
from .._frameworks import host
from .._frameworks.type_rows import Leaf, Stored


def _encode_scalar(scalar: Any) -> Stored:
    dtype = scalar.dtype
    if dtype.kind in "SU":
        base: Any = str if dtype.kind == "U" else bytes
        return Stored(base.__getitem__(scalar, slice(None)), name=f"numpy.{base.__name__}")
    if dtype.kind in "mM":
        return Stored(int(scalar.view("i8")), name=f"numpy.{dtype.name}")
    if host.native_dtype(dtype) is None and not host.is_narrow(dtype):
        raise UnsupportedError(f"a scalar of dtype {dtype} has no faithful bytes: convert it")
    value = scalar.item()
    # Widening a NaN may change its payload.
    if value != value and host.import_numpy().array(value, dtype).tobytes() != scalar.tobytes():
        value = scalar.tobytes()
    return Stored(value, name=f"numpy.{dtype.name}")


def _decode_scalar(name: str, value: Any, unit: str) -> Any:
    numpy = host.import_numpy()
    if name in ("str", "bytes") and type(value).__name__ == name:
        return getattr(numpy, f"{name}_")(value)
    dtype = host.numpy_dtype(f"{name}[{unit}]" if unit else name)
    if issubclass(dtype.type, numpy.flexible) or isinstance(value, numpy.ndarray):
        raise TypeError(f"a {type(value).__name__} is stored")
    if dtype.kind in "mM":
        return numpy.int64(value).view(dtype)
    if isinstance(value, bytes):
        return numpy.frombuffer(value, dtype)[0]
    return numpy.array(value, dtype)[()]


def scalar_row(dtype: str) -> Leaf:
    """Each of NumPy's scalar classes is named after its dtype."""
    return Leaf(
        f"numpy.{dtype}",
        "numpy:generic",
        _encode_scalar,
        lambda cls, value, unit: _decode_scalar(dtype, value, unit),
    )


def _encode_dtype(dtype: Any) -> str:
    text = dtype.name if dtype.isnative and dtype.kind not in "SU" else dtype.str
    if dtype.kind == "T" or dtype.type.__name__ in ("void", "record") or dtype.metadata:
        raise UnsupportedError(f"the dtype {dtype} has no name that says all of it")
    return str(text)


DTYPE = Leaf(
    "numpy.dtype",
    "numpy:dtype",
    _encode_dtype,
    lambda cls, text, _: host.numpy_dtype(text),
    subclasses=True,
)
