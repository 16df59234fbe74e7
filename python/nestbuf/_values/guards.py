"""Turns what a class raises, when it is given values from a file, into nestbuf's errors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._core import Rule
from .._errors import CorruptError, Error, StructureError, UnsupportedError


def checked(name: str, decode: Callable[..., Any]) -> Callable[..., Any]:
    """For the built-in types, which fail only on what no writer wrote."""

    def call(*stored: Any) -> Any:
        try:
            return decode(*stored)
        except (Error, MemoryError):
            raise
        except ImportError as error:
            raise UnsupportedError(f"loading a {name} needs a library: {error}") from error
        except Exception as error:
            raise CorruptError(f"malformed: this is no {name!r}: {error!r:.200}") from error

    return call


def fitted(name: str, make: Callable[..., Any]) -> Callable[..., Any]:
    """For the caller's classes, which may have changed since the file was written."""

    def call(*stored: Any) -> Any:
        try:
            return make(*stored)
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise StructureError(
                f"the saved {name} does not fit its class: {error!r:.200}"
            ) from error

    return call


@functools.cache
def checked_rule(rule: Rule) -> Rule:
    """The rule of a built-in container, whose join a template calls with saved children."""
    assert rule.join is not None
    join = checked(rule.name, rule.join)
    return Rule(
        rule.kind, rule.name, fields=rule.fields, ordered=rule.ordered, split=rule.split, join=join
    )
