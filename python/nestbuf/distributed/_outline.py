"""Puts a state together again after a save planner has flattened it.

A planner names each entry by its path with dots between. On the way it turns every key of a mapping
into text, and drops the classes and attributes of mappings, and the mappings that are empty.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .._checkpoint import save_load
from .._errors import UnsupportedError, UsageError
from .._values import encoding, stand_ins
from ._storage import Steps, is_flattened, name_of


class Form(NamedTuple):
    """What a mapping is apart from its items. It pickles, whatever the mapping's class."""

    name: str = ""
    ordered: bool = False
    static: bytes = b""
    """The file of an empty mapping that has its static data."""


def _holding(name: str, ordered: bool, static: Any, items: Any) -> Any:
    return stand_ins.rebuild(("dict", name, ordered, None), static, items)


def _pack(static: Any) -> bytes:
    return b"" if static is None else save_load.dumps(_holding("nestbuf.Form", False, static, {}))


def _unpack(packed: bytes) -> Any:
    holder = save_load.loads(packed) if packed else None
    return None if holder is None else holder.__nestbuf_rule__.split(holder)[1]


def _form_of(mapping: Mapping[Any, Any]) -> Form:
    rule = None if type(mapping) is dict else encoding.classify(type(mapping))
    if rule is None or rule.kind != "dict":
        return Form()
    return Form(rule.name, rule.ordered, _pack(rule.split and rule.split(mapping)[1]))


def _united(mine: Any, theirs: Any, steps: Steps) -> Any:
    """The stages of a pipeline each have the `_metadata` of their own modules."""
    if mine is None or theirs is None:
        return theirs if mine is None else mine
    if isinstance(mine, dict) and isinstance(theirs, dict):
        for key in theirs.keys():  # noqa: SIM118 - A record's stand-in is not iterable.
            mine[key] = _united(mine.get(key), theirs[key], steps)
    elif _pack(mine) != _pack(theirs):
        raise UnsupportedError(
            f"at {name_of(steps)}: an attribute is {mine!r:.100} on one rank and {theirs!r:.100} "
            "on another. Only an item can be stored for each rank"
        )
    return mine


class Outline:
    """A container that DCP flattens. Its items map a step to the real key and what is under it."""

    def __init__(
        self, form: Form | None, items: dict[str | int, tuple[Any, Outline | None]]
    ) -> None:
        self.form = form  # None for a list.
        self.items = items

    def merge(self, other: Outline, steps: Steps = ()) -> None:
        """Ranks may hold different parts of a state."""
        if self.form and other.form and self.form.static != other.form.static:
            static = _united(_unpack(self.form.static), _unpack(other.form.static), steps)
            self.form = (self.form if self.form.name else other.form)._replace(static=_pack(static))
        for step, (key, inner) in other.items.items():
            mine = self.items.setdefault(step, (key, inner))[1]
            if mine is not inner and mine is not None and inner is not None:
                mine.merge(inner, (*steps, step))

    def is_hollow(self) -> bool:
        return all(inner is not None and inner.is_hollow() for _, inner in self.items.values())

    def keys(self) -> dict[Any, Any]:
        """The real keys, nested, with None for each entry."""
        return {key: inner and inner.keys() for key, inner in self.items.values()}

    def walk(self) -> Iterator[Outline]:
        yield self
        for _, inner in self.items.values():
            yield from inner.walk() if inner else ()

    @functools.cached_property
    def shape(self) -> Hashable:
        """What is left of it in the entries' steps."""
        return frozenset(
            (step, inner and inner.shape)
            for step, (_, inner) in self.items.items()
            if inner is None or not inner.is_hollow()
        )


def outline_of(value: Any) -> Outline | None:
    """None for an entry."""
    if isinstance(value, Mapping):
        items: dict[str | int, tuple[Any, Outline | None]] = {}
        for key, item in value.items():
            items[str(key)] = key, outline_of(item)
        if len(items) < len(value):
            raise UnsupportedError(
                f"DCP would give two of these keys one name: {list(value)!r:.200}"
            )
        return Outline(_form_of(value), items)
    if not is_flattened(value):
        return None
    return Outline(None, {index: (index, outline_of(item)) for index, item in enumerate(value)})


def outline_of_root(state: Mapping[Any, Any], given: Mapping[Any, Any]) -> Outline:
    """DCP has copied the mapping that it was `given` into a plain dict."""
    outline = outline_of(state)
    assert outline is not None
    outline.form = _form_of(given)
    return outline


class _Branch(dict["str | int", Any]):
    """A container under construction, told by its class from an entry that is a dict."""

    @functools.cached_property
    def shape(self) -> Hashable:
        return frozenset(
            (step, item.shape if type(item) is _Branch else None) for step, item in self.items()
        )


class _Builder:
    def __init__(self, root: Outline) -> None:
        self._root = root

    @functools.cached_property
    def _by_shape(self) -> dict[Hashable, list[Outline]]:
        found: dict[Hashable, list[Outline]] = {}
        for outline in self._root.walk():
            found.setdefault(outline.shape, []).append(outline)
        return found

    @functools.cached_property
    def _other_keys(self) -> set[str | int]:
        """The steps that stand for a key that is no text."""
        items = (item for outline in self._root.walk() for item in outline.items.items())
        return {step for step, (key, _) in items if step != key}

    def _moved(self, branch: _Branch) -> Outline | None:
        """A container that a planner of the user's has renamed is known by what is in it."""
        first, *others = self._by_shape.get(branch.shape, [None])
        alike = (o and first and (o.form, o.keys()) == (first.form, first.keys()) for o in others)
        return first if all(alike) else None

    def build(self, branch: _Branch, outline: Outline | None, steps: Steps) -> Any:
        is_list = any(type(step) is int for step in branch)
        outline = outline or self._moved(branch)
        if outline is None or (branch and is_list != (outline.form is None)):
            outline = Outline(None if is_list else Form(), {})
        items = {}
        for step, (key, inner) in outline.items.items():
            if step in branch:
                items[key] = self._item(branch.pop(step), inner, (*steps, step))
            elif inner is not None and inner.is_hollow():
                items[key] = self.build(_Branch(), inner, (*steps, step))
        for step, item in branch.items():
            if step in self._other_keys:
                raise UnsupportedError(
                    f"at {name_of((*steps, step))}: the planner has changed the container of this "
                    "key, which is no string, so the key cannot be told from its text"
                )
            items[step] = self._item(item, None, (*steps, step))
        if outline.form is None:
            has_gaps = max(items, default=-1) >= len(items)  # A planner has left out some items.
            return items if has_gaps else [items[index] for index in range(len(items))]
        name, ordered, static = outline.form
        return _holding(name, ordered, _unpack(static), items) if name else items

    def _item(self, item: Any, outline: Outline | None, steps: Steps) -> Any:
        return self.build(item, outline, steps) if type(item) is _Branch else item


def nest(entries: Mapping[Steps, Any], outlines: Iterable[Outline]) -> Any:
    """The state that had these entries. The outlines are the ranks', and it changes them."""
    root = _Branch()
    for steps, value in entries.items():
        branch = root
        for step in steps[:-1]:
            branch = branch.setdefault(step, _Branch())
            if type(branch) is not _Branch:
                break
        if type(branch) is not _Branch or steps[-1] in branch:
            raise UsageError(f"the ranks disagree on the containers that lead to {name_of(steps)}")
        branch[steps[-1]] = value
    whole, *others = outlines
    for outline in others:
        whole.merge(outline)
    return _Builder(whole).build(root, whole, ())
