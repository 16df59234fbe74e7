"""The digest of any value: data as in `cache_key`, and other objects by their class and state."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping
from typing import Any, NamedTuple, TypeAlias

from .._core import CacheKey, caching
from .._errors import UnsupportedError
from .._frameworks import framework_of, is_traced
from .._frameworks.interface import Framework
from .._values import encoding
from .._values.encoding import Encoded
from .layouts import unstored_parts
from .objects import COLLECTIONS, SCALARS, is_definition, state_of

Omitted: TypeAlias = "dict[str, Omitted | None]"
"""The items and attributes to leave out. Each name leads to None, or to those further down."""
Hidden: TypeAlias = Mapping[int, Container[str]]
"""By the address of an object, attributes that it is taken not to have."""


class TracedError(UnsupportedError):
    """The value stands for an array while a framework traces a function."""


class Contents(NamedTuple):
    digest: str
    """It means the same in every process, and numbers the definitions that it refers to."""
    definitions: list[Any]
    """The classes, functions and modules that it holds or has instances of."""
    objects: list[Any]
    """The other objects that counted by their state."""
    arrays: list[Any]
    keys: list[CacheKey]
    """First that of the value itself. They keep alive the arrays that count by identity."""


class _Part(NamedTuple):
    """An object that waits for its turn, so that neither cycles nor depth need recursion."""

    value: Any
    leaves: str
    omitted: Omitted | None = None
    parent: _Part | None = None
    step: Any = None

    def path(self) -> tuple[Any, ...]:
        steps, part = [], self
        while part.parent is not None:
            steps += [] if type(part.step) is tuple else [part.step]
            part = part.parent
        return tuple(reversed(steps))


class _Walk:
    """The extension reads whole containers, unless the walk `is_careful`. That is slower, but
    knows every path and takes what the extension does not, such as a dict with classes for keys.
    """

    def __init__(self, is_careful: bool, is_logical: bool, hidden: Hidden | None) -> None:
        self._is_careful, self._is_logical, self._hidden = is_careful, is_logical, hidden
        self._numbers: dict[int, int] = {}
        self._extras: dict[int, int] = {}
        self._pending: list[_Part] = []
        self._digests: list[Any] = []
        self._definitions: list[Any] = []
        self._arrays: list[Any] = []
        self._keys: list[CacheKey] = []
        self.part: _Part | None = None

    def _define(self, thing: Any) -> int:
        if id(thing) not in self._numbers:
            self._definitions.append(thing)
        return self._numbers.setdefault(id(thing), -len(self._definitions))

    def _refer(self, part: _Part) -> int:
        if id(part.value) not in self._numbers:
            if is_definition(part.value):
                return self._define(part.value)
            self._numbers[id(part.value)] = len(self._pending)
            self._pending.append(part)
        return self._numbers[id(part.value)]

    def _encode(self, leaf: Any, in_static: bool) -> Encoded | None:
        if not isinstance(leaf, type) and not encoding.is_opaque(type(leaf)):
            encoded = encoding.encode(leaf)
            if encoded is None and not self._is_logical and (parts := unstored_parts(leaf)):
                leaves = "content" if self.part is None else self.part.leaves
                if leaves == "content":
                    self._digests.append(self._refer(_Part(parts, leaves, None, self.part, ())))
            return encoded
        return self._refer(_Part(leaf, "content", None, self.part, ())), "object", "", None

    def _read(
        self, value: Any, leaves: str, any_order: bool = False, is_root: bool = False
    ) -> None:
        key, digest, classes, arrays = caching.survey(
            value, leaves, any_order, self._encode, is_root
        )
        self._keys.append(key)
        self._digests += digest, *map(self._define, classes)
        if arrays:
            self._arrays += arrays
            for cls, sample in {type(array): array for array in arrays}.items():
                self._digests.append(self._define(cls))
                framework = framework_of(sample)
                if framework is not None and framework.has_extras:
                    self._read_extras(framework, cls, arrays, leaves)

    def _read_extras(self, framework: Framework, cls: type, arrays: list[Any], leaves: str) -> None:
        for index, array in enumerate(arrays):
            if type(array) is cls and (extras := framework.extras(array)) is not None:
                # They are remembered by their array, since they may lead back to it.
                if (number := self._extras.get(id(array))) is None:
                    number = self._refer(_Part(extras, leaves, None, self.part, ()))
                self._digests.append((index, self._extras.setdefault(id(array), number)))

    def _visit(self, part: _Part) -> None:
        self.part, value, leaves = part, part.value, part.leaves
        if is_traced(value):
            raise TracedError("a tracer has no value")
        is_opaque = encoding.is_opaque(type(value))
        if not is_opaque and not (self._is_careful or part.omitted):
            return self._read(value, leaves)
        if not (is_opaque or isinstance(value, COLLECTIONS) or dataclasses.is_dataclass(value)):
            try:
                if not part.omitted:
                    return self._read(value, leaves)
            except UnsupportedError:
                if (framework := framework_of(value)) and not framework.has_element_types:
                    raise
        state, omitted = state_of(value), part.omitted or {}
        if self._hidden and (hidden := self._hidden.get(id(value))):
            state = {step: child for step, child in state.items() if step not in hidden}
        self._digests.append(self._define(type(value)))
        if not (self._is_careful or omitted):
            return self._read(state, "content")
        steps = []
        for step, child in state.items():
            below = omitted.get(str(step), {})
            if below is not None:
                inner = _Part(child, "content" if is_opaque else leaves, below, part, step)
                steps.append((step, child if type(child) in SCALARS else [self._refer(inner)]))
        return self._read(steps, "content")

    def run(self, value: Any, leaves: str, any_order: bool, omitted: Omitted | None) -> Contents:
        self.part = root = _Part(value, leaves, omitted)
        if self._is_careful or omitted:
            self._read([self._refer(root)], leaves, False, True)
        else:
            self._read((value,), leaves, any_order, True)
        for part in self._pending:
            self._visit(part)
        digest = caching.digest(repr(self._digests))
        objects = [part.value for part in self._pending]
        return Contents(digest, self._definitions, objects, self._arrays, self._keys)


def contents_of(
    value: Any,
    leaves: str = "content",
    any_order: bool = False,
    omitted: Omitted | None = None,
    *,
    is_logical: bool = False,
    hidden: Hidden | None = None,
) -> Contents:
    """`leaves` is for the arrays in containers. Those in other objects count by content.
    With `is_logical`, the `unstored_parts` of values do not count.

    Raises `UnsupportedError`, whose path starts at the value, or `LimitError`.
    """
    walk = _Walk(False, is_logical, hidden)
    try:
        return walk.run(value, leaves, any_order, omitted)
    except RecursionError:  # Objects may refer to one another, but plain data has its limits.
        if type(value) in COLLECTIONS and walk.part is not None and walk.part.parent is None:
            raise
    except (UnsupportedError, RuntimeError):  # PyTorch raises the second under `vmap`.
        pass
    walk = _Walk(True, is_logical, hidden)
    try:
        return walk.run(value, leaves, any_order, omitted)
    except UnsupportedError as error:
        error.path = () if walk.part is None else walk.part.path()
        raise


def refuse_sentinel(value: Any, sentinel: object) -> None:
    """Raises the error for a bare `object()`, if it lies in the value's own containers."""

    def encode(leaf: Any, in_static: bool) -> Encoded | None:
        return encoding.encode(leaf) if leaf is sentinel else (None, "", "", None)

    caching.survey(value, "signature", False, encode, False)


def refusal(error: UnsupportedError, name: str, ignored: str) -> UnsupportedError:
    """The error of `contents_of` for the argument or variable of this name."""
    path = (name, *(error.path or ()))
    hint = f"To leave it out of the key, pass ignore=[{ignored!r}]"
    refused = type(error)(f"at {'/'.join(map(str, path))}: {error.reason}. {hint}")
    refused.path, refused.reason = path, error.reason
    return refused
