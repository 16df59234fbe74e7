"""The Python attributes of a tensor, such as `weight.scale`.

They are one word of its leaf's attributes: `set=`, then a dict as a literal, quoted as in a URL.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._errors import CorruptError, UnsupportedError

_PREFIX = "set="
_MAX_LENGTH = 960  # A leaf's attributes have 1,024 bytes, and begin with the device.
# What compilers and libraries note for themselves. It says nothing about the tensor's value.
_BOOKKEEPING = ("_dynamo_", "_has_dynamo_", "_is_hf_initialized", "_fsdp_flattened")


def own_attributes(tensor: Any) -> dict[str, Any]:
    return {k: v for k, v in sorted(vars(tensor).items()) if not k.startswith(_BOOKKEEPING)}


def _is_literal(value: object, depth: int = 0) -> bool:
    if type(value) is dict:
        value = list(value.items())
    if type(value) is list or type(value) is tuple:
        return depth < 8 and all(_is_literal(item, depth + 1) for item in value)
    if type(value) is float:
        return value - value == 0  # There is no literal for infinity or NaN.
    return value is None or type(value) in (bool, int, str, bytes)


def _is_reserved(name: object) -> bool:
    """Whether an attribute of this name would hide a method, which no file may do."""
    import torch

    return type(name) is not str or hasattr(torch.nn.Parameter, name)


def encode(tensor: Any) -> str:
    """The word, or nothing if the tensor has no attributes."""
    if not vars(tensor):
        return ""
    from urllib.parse import quote

    found = own_attributes(tensor)
    word = ""
    for count, (name, value) in enumerate(found.items(), 1):
        if _is_literal(value):
            word = _PREFIX + quote(repr(dict(list(found.items())[:count])), safe="'{}[](),:")
        if not _is_literal(value) or len(word) > _MAX_LENGTH or _is_reserved(name):
            raise UnsupportedError(
                f"the tensor's attribute {name!r} is not a small, plain value: "
                "save it beside the tensor, and pass tensor.detach(), which has no attributes"
            )
    return word


def word_in(attributes: str) -> str:
    return next((word for word in attributes.split() if word.startswith(_PREFIX)), "")


def decode(word: str) -> dict[str, Any]:
    import ast
    from urllib.parse import unquote

    try:
        found = ast.literal_eval(unquote(word.removeprefix(_PREFIX)))
    except (MemoryError, OverflowError, RecursionError, SyntaxError, TypeError, ValueError):
        found = None
    if type(found) is not dict or any(map(_is_reserved, found)):
        raise CorruptError("malformed: a tensor's attributes cannot be read")
    return found


def setting(word: str, make: Any) -> Callable[[Any], Any]:
    """`make`, followed by giving the new tensor the attributes in `word`."""

    def make_and_set(stored: Any) -> Any:
        tensor = make(stored)
        vars(tensor).update(decode(word))
        return tensor

    return make_and_set
