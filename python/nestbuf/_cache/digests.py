"""Digests, equality and signatures of states."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from .. import _core
from .._errors import UnsupportedError
from .._frameworks.type_rows import locate
from .._specs import UNKNOWN
from .._values import encoding
from .._values.encoding import Encoded

LeafMode: TypeAlias = Literal["content", "signature", "identity"]


def by_identity(thing: object) -> Encoded:
    """The key keeps `thing` alive, so that no other object takes its address."""
    named = thing if isinstance(thing, type | types.FunctionType) else type(thing)
    return f"{named.__qualname__} at {id(thing):#x}", "object", "", thing


def is_code(leaf: object) -> bool:
    """Whether it is a function or class. Other callables have state that may change."""
    if isinstance(leaf, types.BuiltinFunctionType):
        return isinstance(leaf.__self__, types.ModuleType | type | None)
    return isinstance(leaf, type | types.FunctionType) or type(leaf) is locate("numpy:ufunc", False)


def encode_in_process(leaf: Any, in_static: bool) -> Encoded | None:
    try:
        return encoding.encode(leaf)
    except UnsupportedError:
        if is_code(leaf) or (in_static and callable(leaf)):
            return by_identity(leaf)
        raise


def _encode_argument(leaf: Any, in_static: bool) -> Encoded | None:
    try:
        return encoding.encode(leaf)
    except UnsupportedError:
        return by_identity(leaf) if in_static else (UNKNOWN, "", "", None)


def _flag(check_types: object) -> bool:
    if isinstance(check_types, str):
        raise TypeError(f"check_types is true or false: did you mean leaves={check_types!r}?")
    return bool(check_types)


def structural_hash(state: Any, check_types: bool = False, leaves: LeafMode = "content") -> int:
    """A 128-bit digest of the state's (path, leaf) pairs: that of its file, and of C++.

    `check_types` also counts the types of containers and leaves by name, static data, empty
    containers and an OrderedDict's order. Arrays count by their `leaves` mode: "content" (dtype,
    dims and values), "signature" (dtype and dims) or "identity" (the object, while it lives).
    Raises `UnsupportedError` with the path of each leaf that cannot be hashed faithfully.
    """
    return _core.hashing.hash(state, _flag(check_types), leaves, encoding.encode)


def structural_equal(
    a: Any, b: Any, check_types: bool = False, leaves: LeafMode = "content"
) -> bool:
    """The relation that `structural_hash` stands for, found by comparing the states themselves."""
    return _core.hashing.equal(a, b, _flag(check_types), leaves)


def to_signature(args: Any, arg_names: Sequence[str] = ()) -> Any:
    """`args` with each array replaced by a `TensorSpec` that is named after its path.

    Scalars and specs stay, and a leaf of any other type becomes `UNKNOWN`. `arg_names`, one for
    each item of a list or tuple, replace the first step of the paths.
    """
    if isinstance(arg_names, str):
        raise TypeError("arg_names must be a sequence of names, not one string")
    return _core.hashing.to_signature(args, tuple(arg_names), _encode_argument)


def is_callable_with(signature: Any, args: Any) -> bool:
    """Whether `args` have the signature's containers and keys, and each leaf fits.

    A spec takes an array or spec of its dtype that has all of its known dims; a scalar takes the
    same type and bits; `UNKNOWN` takes whatever `to_signature` would mark so.
    """
    return _core.hashing.is_callable_with(signature, args, _encode_argument)
