"""Reads signatures and annotations, even if they name what only a type checker imports.

From Python 3.14 on, `inspect` evaluates annotations by default, and raises for such a name.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable
from types import GenericAlias
from typing import Any, TypeGuard

_SIGNATURE_OPTIONS: dict[str, Any] = {}
_ANNOTATION_OPTIONS: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _SIGNATURE_OPTIONS["annotation_format"] = _ANNOTATION_OPTIONS["format"] = Format.FORWARDREF


def is_class(thing: object) -> TypeGuard[type[Any]]:
    """In Python 3.10, `isinstance` alone takes an annotation such as `list[int]` for a class."""
    return isinstance(thing, type) and not isinstance(thing, GenericAlias)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function, **_SIGNATURE_OPTIONS)


def annotations_of(cls: type) -> dict[str, Any]:
    """Those of the class itself, without its bases."""
    return inspect.get_annotations(cls, **_ANNOTATION_OPTIONS)


def lazy_annotations_of(thing: Any) -> dict[str, Any] | None:
    """Those of a class from Python 3.14 on, if they can all be evaluated."""
    if sys.version_info < (3, 14) or not isinstance(thing, type):
        return None
    if vars(thing).get("__annotate_func__"):
        with contextlib.suppress(Exception):
            inspect.get_annotations(thing)
    return vars(thing).get("__annotations_cache__")
