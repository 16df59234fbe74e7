"""Gives a template's own containers what a restored copy of them holds.

The arrays are the executor's business. What is left are scalars, immutable arrays and attributes.
A container takes them through its `_Update`, and one that has none is replaced in its parent.
"""

from __future__ import annotations

import contextlib
import functools
from collections import OrderedDict, deque
from collections.abc import Callable, Generator, Hashable, MutableMapping
from typing import Any, NamedTuple, TypeAlias

from .. import _core
from .._core import Rule
from .._frameworks import framework_of
from .._trees import attributes
from .._values import encoding
from .containers import is_variable

_Update: TypeAlias = Callable[[Any, Any], None]
"""`(old, new)`, of one class: makes `old` hold what `new` does."""


class Refusal(NamedTuple):
    path: tuple[Hashable, ...]
    reason: str


class _Outcome(NamedTuple):
    result: Any
    """What the parent is to hold."""
    changed: bool
    """Whether anything at or below it differs, apart from the elements of arrays."""


class WriteBack:
    """First `check`, which changes nothing, and then `apply`."""

    def __init__(self, template: Any) -> None:
        self._template = template
        self._applies = False
        self._caches_of: Callable[[type], set[str]] = functools.cache(attributes.caches_of)
        self._updated: dict[int, tuple[Any, Any, bool]] = {}
        self._numbers: dict[int, tuple[Any, Any]] = {}
        self._refusal: Refusal | None = None
        self._open: list[tuple[_core.Descriptor, int]] = []
        self.runs_users_code = False
        """Whether a container may copy its children as it is made. It must then be made again
        once the arrays are written."""

    def check(self, new: Any) -> Refusal | None:
        if self._walk(new) is not self._template and self._refusal is None:
            return Refusal(
                (),
                f"this {type(self._template).__name__} cannot take the saved values in place: put "
                "it in a dict or list, or leave out in_place and go on with the result",
            )
        return self._refusal

    def apply(self, new: Any) -> None:
        self._applies = True
        self._walk(new)

    def _walk(self, new: Any) -> Any:
        # An empty root has no parent in which a saved container of another class could replace it.
        if type(self._template) is dict and isinstance(new, dict):
            new = dict(dict.items(new) if not isinstance(new, OrderedDict) else new)
        elif type(self._template) is list and isinstance(new, list | tuple | deque):
            new = list(new)
        self._numbers.clear()
        visits = [self._visit(self._template, new)]
        outcome: Any = None
        while visits:
            try:
                visits.append(self._visit(*visits[-1].send(outcome)))
                outcome = None
            except StopIteration as done:
                visits.pop()
                outcome = done.value
        return outcome.result

    def _visit(self, old: Any, new: Any) -> Generator[tuple[Any, Any], _Outcome, _Outcome]:
        """Yields each pair of children and is sent its outcome, so depth needs no recursion."""
        if old is new or type(old) is not type(new):
            return _Outcome(new, old is not new)
        if self._parts_from_twin(old, new):
            return _Outcome(new, True)
        rule = encoding.rule_in_files(old)
        if rule is None:
            framework = framework_of(old)
            if framework is not None and framework.is_mutable and framework.is_composite(old):
                return _Outcome(old, False)  # A sparse tensor, whose parts were overwritten.
            return _Outcome(new, True)

        self.runs_users_code |= rule.match_static
        (olds, old_structure), (children, structure) = _one_level(old), _one_level(new)
        changed = is_stale = old_structure != structure
        if len(olds) == len(children):
            for index, child in enumerate(olds):
                if child is not children[index]:
                    self._open.append((old_structure, index))
                    children[index], below = yield child, children[index]
                    self._open.pop()
                    changed |= below
                    is_stale |= children[index] is not child
        if changed and not is_stale and rule.match_static:
            # A flatten function may hand out copies, and a change to those reaches nothing.
            is_stale = any(a is not b for a, b in zip(olds, _one_level(old)[0], strict=True))

        update = _update_for(old, new, rule)
        if not self._applies:
            if update is not None:
                self._note(old, new, is_stale)
        elif is_stale:
            new = structure.unflatten(children)
            if update is not None:
                update(old, new)
        result = old if update is not None or not is_stale else new
        if self._applies and rule.name:
            attributes.forget(result, self._caches_of(type(result)))
        return _Outcome(result, changed)

    def _parts_from_twin(self, old: Any, new: Any) -> bool:
        """Whether a list of numbers has taken other values at an earlier path, and so is to be
        replaced at this one. A fresh `SequentialLR` shares such a list with its first scheduler."""
        if type(new) is not list or not all(isinstance(item, int | float) for item in new):
            return False
        _, first = self._numbers.setdefault(id(old), (old, new))
        return first is not new and not _core.hashing.equal(first, new, False, "content")

    def _note(self, old: Any, new: Any, is_stale: bool) -> None:
        """A container that the template has at two paths can take only one set of values."""
        _, first, was_stale = self._updated.setdefault(id(old), (old, new, is_stale))
        if first is new or not (is_stale or was_stale) or self._refusal is not None:
            return
        if not _core.hashing.equal(first, new, False, "content"):
            path = tuple(key for level, index in self._open for key in level.paths()[index])
            reason = "the template has this container twice, but the saved values for it differ"
            self._refusal = Refusal(path, reason)


def _one_level(node: Any) -> tuple[list[Any], _core.Descriptor]:
    policy = encoding.TEMPLATE if encoding.is_opaque(type(node)) else encoding.EXPANDING
    return policy.flatten(node, lambda child: child is not node)


def _update_for(old: Any, new: Any, rule: Rule) -> _Update | None:
    """None for what is immutable, or keeps its state where only its own code reaches."""
    cls = type(old)
    if is_variable(rule):
        return _update_variable
    if isinstance(old, dict):
        return update_dict if cls.__hash__ is None else None
    if isinstance(old, list | set) or (isinstance(old, deque) and old.maxlen == new.maxlen):
        return _update_items
    if rule.name in ("argparse.Namespace", "types.SimpleNamespace"):
        return _update_attributes
    if isinstance(old, MutableMapping) and not rule.match_static:
        return _update_mapping
    return _update_object if rule.match_static and _is_plain_object(cls) else None


def _is_plain_object(cls: Any) -> bool:
    """Whether its attributes are all of its state, and it lets them be set."""
    if hasattr(cls, "__dataclass_params__"):
        is_frozen = cls.__dataclass_params__.frozen
    elif hasattr(cls, "__attrs_attrs__"):
        is_frozen = "frozen" in cls.__setattr__.__name__
    else:
        is_value = cls.__hash__ not in (None, object.__hash__)
        is_frozen = is_value or cls.__setattr__ is not object.__setattr__
    return cls.__new__ is object.__new__ and not is_frozen


def _update_attributes(old: Any, new: Any) -> None:
    """Past `__setattr__`, whose validators could fail halfway and converters would run again."""
    if hasattr(old, "__dict__") and vars(new) is not new:
        vars(old).update(vars(new))
    for name in attributes.slots_of(type(old)):
        try:
            object.__setattr__(old, name, object.__getattribute__(new, name))
        except AttributeError:  # The slot is empty in `new`.
            with contextlib.suppress(AttributeError):
                object.__delattr__(old, name)


def _update_object(old: Any, new: Any) -> None:
    _update_attributes(old, new)
    if hasattr(old, "__dict__"):
        # A method or closure that the constructor bound to `new` then sees the state of `old`.
        object.__setattr__(new, "__dict__", vars(old))


def update_dict(old: Any, new: Any) -> None:
    """Gives `old` the items, order and attributes of `new`, which has all of its keys."""
    base: Any = OrderedDict if isinstance(old, OrderedDict) else dict
    for key, child in base.items(new):
        base.__setitem__(old, key, child)
        if base is OrderedDict:
            base.move_to_end(old, key)
    if type(old) is not dict:
        for name in getattr(old, "__dict__", {}).keys() - getattr(new, "__dict__", {}).keys():
            del vars(old)[name]
        _update_attributes(old, new)


def _update_mapping(old: Any, new: Any) -> None:
    for key, child in new.items():
        old[key] = child


def _update_items(old: Any, new: Any) -> None:
    old.clear()
    (old.update if isinstance(old, set) else old.extend)(new)
    if type(old) not in (list, set, deque):
        _update_attributes(old, new)


def _update_variable(old: Any, new: Any) -> None:
    old.update_from_state(new)
