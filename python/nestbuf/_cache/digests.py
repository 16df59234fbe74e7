"""Digests, equality and signatures of states."""

from __future__ import annotations

import types
import weakref
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from .. import _core
from .._errors import UnsupportedError
from .._specs import UNKNOWN
from .._values import encoding
from .._values.encoding import Encoded
from .contents import contents_of
from .objects import is_definition

LeafMode: TypeAlias = Literal["content", "signature", "identity"]


def by_identity(thing: object) -> Encoded:
    """The key keeps `thing` alive, so that no other object takes its address."""
    named = thing if isinstance(thing, type | types.FunctionType) else type(thing)
    return f"{named.__qualname__} at {id(thing):#x}", "object", "", thing


class _Definitions(list[Any]):
    """Keeps alive the classes and functions in an object, which count by identity in a key."""


# Equal keys need the very same token, which lives for as long as one of them does.
_tokens: weakref.WeakValueDictionary[tuple[int, ...], _Definitions] = weakref.WeakValueDictionary()


def _by_state(thing: object) -> Encoded:
    try:
        contents = contents_of(thing, is_logical=True)
    except UnsupportedError as error:
        if error.path:
            raise UnsupportedError(
                f"in its {'/'.join(map(str, error.path))}: {error.reason}"
            ) from None
        raise
    held = contents.definitions
    token = _tokens.setdefault(tuple(map(id, held)), _Definitions(held))
    return f"{type(thing).__qualname__} {contents.digest}", "object", "", token


def encode_in_process(leaf: Any, in_static: bool) -> Encoded | None:
    try:
        return encoding.encode(leaf)
    except UnsupportedError:
        if is_definition(leaf) and type(leaf) is not object:
            return by_identity(leaf)
        if not encoding.is_opaque(type(leaf)) or type(leaf) is object:
            raise
    try:
        return _by_state(leaf)
    except UnsupportedError:
        if in_static and callable(leaf):
            return by_identity(leaf)
        raise


def _encode_compared(leaf: Any, in_static: bool) -> Encoded | None:
    cls = type(leaf)
    is_taken_apart = not in_static and (encoding.holder_of(cls) or encoding.rule_in_files(leaf))
    return encoding.encode(leaf) if is_taken_apart else encode_in_process(leaf, in_static)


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
    A live object, such as a module, counts as the state that a save would take of it.
    Raises `UnsupportedError` with the path of each leaf that cannot be hashed faithfully.
    """
    return _core.hashing.hash(state, _flag(check_types), leaves, encoding.encode)


def structural_equal(
    a: Any, b: Any, check_types: bool = False, leaves: LeafMode = "content"
) -> bool:
    """The relation that `structural_hash` stands for, found by comparing the states themselves."""
    return _core.hashing.equal(a, b, _flag(check_types), leaves, _encode_compared)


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
