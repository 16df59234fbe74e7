"""The digest of any value: data as in `cache_key`, and other objects by their class and state."""

from __future__ import annotations

import dataclasses
import enum
import os
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._annotations import is_class
from .._core import CacheKey, caching
from .._errors import UnsupportedError
from .._frameworks import framework_of, is_traced
from .._frameworks.interface import Framework
from .._values import encoding
from .._values.encoding import Encoded
from .flow import ANY
from .objects import COLLECTIONS, SCALARS, in_order, is_definition, state_of
from .origins import is_installed
from .unstored import library_of, unstored_parts

Omitted: TypeAlias = "dict[str, Omitted | None]"
"""The items and attributes to leave out. Each name leads to None, or to those further down."""
Hidden: TypeAlias = Mapping[int, Container[str]]
"""By the address of an object, attributes that it is taken not to have."""

# The sets of names whose order does not reach a result by way of their package's own code, each
# with the name under which other code reads it. Objects that hold them can hit in another process.
_UNORDERED = {
    name: name
    for name in (
        "_non_persistent_buffers_set",  # Of PyTorch's modules. The rest is of Transformers' models.
        *("_keep_in_fp32_modules", "_keep_in_fp32_modules_strict", "_no_split_modules"),
        *("_keys_to_ignore_on_load_missing", "_keys_to_ignore_on_load_unexpected"),
        *("_keys_to_ignore_on_save", "_skip_keys_device_placement"),
    )
} | {"__pydantic_fields_set__": "model_fields_set"}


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
    mutable: list[Any]
    """The containers, arrays and objects in it that can change, and so are more than a value."""
    layout: str
    """A digest of how its arrays lie in memory."""
    orders: list[tuple[str | None, str]]
    """For each set, the attribute that holds it and a digest of its order. The name is None for the
    value itself, and `flow.ANY` if code could get at the order without using a name."""
    paths: list[Any]
    """The path objects in it."""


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


def _is_sortable(member: Any) -> bool:
    """Whether sorting such members gives one order, whichever they had."""
    if type(member) is tuple:
        return all(map(_is_sortable, member))
    return type(member) in (str, bytes, int) or isinstance(member, enum.Enum) or is_class(member)


def _holders(thing: Any, state: dict[Any, Any]) -> dict[int, str]:
    """The attributes that hold sets, but for those whose order a package's own code may show."""
    names = {id(x): name for name, x in state.items() if type(x) in (set, frozenset)}
    if not names or isinstance(thing, COLLECTIONS):
        return {}
    if any(map(is_installed, type(thing).__mro__[:-1])):
        return {at: _UNORDERED[name] for at, name in names.items() if name in _UNORDERED}
    return {at: name for at, name in names.items() if type(name) is str}


def _is_joblibs(file: Any) -> bool:
    """Whether joblib made it to send an array to this worker. Its name is new each time."""
    return file in getattr(sys.modules.get("joblib._memmapping_reducer"), "JOBLIB_MMAPS", ())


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
        self._mutable: list[Any] = []
        self._layouts: list[Any] = []
        self._orders: list[tuple[str | None, str]] = []
        self._holders: dict[int, str | None] = {}
        self._paths: list[Any] = []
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
        if not is_class(leaf) and not encoding.is_opaque(type(leaf)):
            return encoding.encode(leaf)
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
        if not self._is_logical:
            self._read_unstored(caching.objects_in(value), arrays, leaves)

    def _read_unstored(self, things: list[Any], arrays: list[Any], leaves: str) -> None:
        for index, thing in enumerate(things):
            cls = type(thing)
            if cls is list or cls is dict:
                self._mutable.append(thing)
                continue
            if cls is set or cls is frozenset:
                self._read_order(thing, encoding.in_key_order)
            if encoding.is_opaque(cls):
                continue
            framework, is_data = framework_of(thing), library_of(cls) is not None
            if framework is None and isinstance(thing, os.PathLike):
                self._paths.append(thing)
            if leaves != "content" and (framework or is_data):
                continue
            if framework.is_mutable if framework else cls.__hash__ is None:
                self._mutable.append(thing)
            if framework is not None:
                self._layouts.append(framework.layout(thing))
                if cls.__name__ == "memmap" and not _is_joblibs(thing.filename):
                    self._layouts.append(str(thing.filename))
            elif is_data:  # The columns of a frame are among the arrays.
                self._layouts += [each.strides for each in arrays if hasattr(each, "strides")]
                arrays = []
            if is_data and (parts := unstored_parts(thing)):
                self._read_later(index, thing, parts, leaves)

    def _read_order(self, members: Any, sort: Callable[[Any], Any]) -> None:
        if len(members) < 2:
            return
        order = list(members)
        if set(map(type, order)) != {str}:
            ranks = {id(member): rank for rank, member in enumerate(sort(members))}
            order = [ranks[id(member)] for member in order]
        holder = self._holders.pop(id(members), ANY) if all(map(_is_sortable, members)) else ANY
        self._orders.append((holder, caching.digest(ascii(order))))

    def _read_later(self, index: int, owner: Any, parts: dict[str, Any], leaves: str) -> None:
        """They are remembered by their owner, since they may lead back to it."""
        if (number := self._extras.get(id(owner))) is None:
            number = self._refer(_Part(parts, leaves, None, self.part, ()))
        self._digests.append((index, self._extras.setdefault(id(owner), number)))

    def _read_extras(self, framework: Framework, cls: type, arrays: list[Any], leaves: str) -> None:
        for index, array in enumerate(arrays):
            if type(array) is cls and (extras := framework.extras(array)) is not None:
                self._read_later(index, array, extras, leaves)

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
        if is_opaque and isinstance(value, os.PathLike):
            self._paths.append(value)
        if not self._is_logical:
            self._holders.update(_holders(value, state) if is_opaque else {})
            if isinstance(value, set | frozenset):
                self._read_order(value, in_order)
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
        self._holders[id(value)] = None
        if self._is_careful or omitted:
            self._read([self._refer(root)], leaves, False, True)
        else:
            self._read((value,), leaves, any_order, True)
        for part in self._pending:
            self._visit(part)
        if len(set(addresses := list(map(id, self._mutable)))) < len(addresses):
            firsts: dict[int, int] = {}
            self._digests.append(list(map(firsts.setdefault, addresses, range(len(addresses)))))
        digest = caching.digest(repr(self._digests))
        objects = [part.value for part in self._pending]
        layout = caching.digest(repr(self._layouts)) if self._layouts else ""
        unstored = self._mutable + objects, layout, self._orders, self._paths
        return Contents(digest, self._definitions, objects, self._arrays, self._keys, *unstored)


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
    With `is_logical`, only what a file would hold of the data counts.

    Raises `UnsupportedError`, whose path starts at the value, or `LimitError`.
    """
    if type(value) in SCALARS and (type(value) is not str or value.isascii()):  # For speed.
        key, digest, _, _ = caching.survey((value,), leaves, False, encoding.encode, True)
        return Contents(digest, [], [], [], [key], [], "", [], [])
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


def overlaps(arrays: Sequence[Any]) -> list[tuple[int, int, int]]:
    """For each array that may share memory with another: its number, that one's, and the offset."""
    if len(arrays) < 2:
        return []
    extents = []
    for number, array in enumerate(arrays):
        if (framework := framework_of(array)) and (extent := framework.extent(array)):
            extents.append((extent[0], number, extent[1]))
    found, first, origin, end = [], 0, 0, 0
    for start, number, stop in sorted(extents):
        if start < end:
            found.append((number, first, start - origin))
        else:
            first, origin = number, start
        end = max(end, stop)
    return sorted(found)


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
