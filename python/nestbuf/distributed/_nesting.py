"""Undoes what DCP's planners do to a state.

They flatten it into entries, each named by its path with dots between. On the way they turn every
key of a mapping into text, and drop the classes of mappings and those that are empty.
"""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.distributed.checkpoint import state_dict_loader, state_dict_saver

from .. import _core
from .._checkpoint.loader import Loader
from .._errors import Error, UnsupportedError
from .._values import encoding

Steps: TypeAlias = "tuple[str | int, ...]"
"""A path as DCP has it: text for a mapping's key, and an integer for a list's index."""

_KEPT_CLASSES = (OrderedDict, Counter)
_MAPPINGS = (
    "",
    "OrderedDict",
    "Counter",
    "defaultdict",
    "types.MappingProxyType",
    "flax.FrozenDict",
)
TENSOR_TYPES = ("torch.Tensor", "torch.nn.Parameter")


def call_in_progress() -> Mapping[str, Any]:
    """The variables of the `dcp.save` or `dcp.load` that is calling, or none.

    DCP hands a writer only the flattened state, and a reader a state whose objects it has removed.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = frame.f_globals.get("__name__")
        is_dcp = module in (state_dict_saver.__name__, state_dict_loader.__name__)
        if is_dcp and {"state_dict", "planner"} <= frame.f_locals.keys():
            return dict(frame.f_locals)
        frame = frame.f_back
    return {}


class Outline(NamedTuple):
    """A container that DCP flattens. Its items map a step to the real key and what is under it."""

    cls: type
    items: dict[str | int, tuple[Any, Outline | None]]

    def merge(self, other: Outline) -> None:
        """Ranks may hold different parts of a state."""
        for step, (key, inner) in other.items.items():
            mine = self.items.setdefault(step, (key, inner))[1]
            if mine is not inner and mine is not None and inner is not None:
                mine.merge(inner)

    def is_hollow(self) -> bool:
        return all(inner is not None and inner.is_hollow() for _, inner in self.items.values())

    def keys(self) -> dict[Any, Any]:
        """The real keys, nested, with None for each entry."""
        return {key: inner and inner.keys() for key, inner in self.items.values()}

    def survives_flattening(self) -> bool:
        return bool(self.items) and all(
            step == key and (inner is None or inner.survives_flattening())
            for step, (key, inner) in self.items.items()
        )


def outline_of(value: Any) -> Outline | None:
    """None for an entry."""
    if isinstance(value, Mapping):
        cls = type(value) if type(value) in _KEPT_CLASSES else dict
        outline = Outline(cls, {str(key): (key, outline_of(item)) for key, item in value.items()})
        if len(outline.items) < len(value):
            raise UnsupportedError(
                f"DCP would give two of these keys one name: {list(value)!r:.200}"
            )
        return outline
    if not isinstance(value, list):
        return None
    inner = [outline_of(item) for item in value]
    if not any(inner) and not any(isinstance(item, torch.Tensor) for item in value):
        return None
    return Outline(list, {index: (index, item) for index, item in enumerate(inner)})


def merged(outlines: Iterable[Outline | None]) -> Outline | None:
    """It may change them."""
    whole = None
    for outline in outlines:
        if whole is None:
            whole = outline
        elif outline is not None and outline != whole:
            whole.merge(outline)
    return whole


class _Branch(dict["str | int", Any]):
    """A container under construction, told by its class from an entry that is a dict."""


def _finish(branch: _Branch, outline: Outline | None) -> Any:
    is_list = any(type(step) is int for step in branch)
    if outline is None or (branch and is_list != (outline.cls is list)):
        outline = Outline(list if is_list else dict, {})
    items = {}
    for step, (key, inner) in outline.items.items():
        if step in branch:
            item = branch.pop(step)
            items[key] = _finish(item, inner) if type(item) is _Branch else item
        elif inner is not None and inner.is_hollow():
            items[key] = _finish(_Branch(), inner)
    if branch and outline.items and not outline.survives_flattening():
        reason = (
            "the planner has renamed entries, so their keys are text and empty dicts stay behind"
        )
        warnings.warn(reason, stacklevel=1)
    for step, item in branch.items():  # Named by a planner of the user's.
        items[step] = _finish(item, None) if type(item) is _Branch else item
    if outline.cls is not list:
        return outline.cls(items)
    # A list of which a planner has left out some items.
    has_gaps = max(items, default=-1) >= len(items)
    return items if has_gaps else [items[index] for index in range(len(items))]


def nest(entries: Mapping[Steps, Any], outline: Outline | None) -> Any:
    """The state that had these entries."""
    root = _Branch()
    for steps, value in entries.items():
        branch = root
        for step in steps[:-1]:
            branch = branch.setdefault(step, _Branch())
            if type(branch) is not _Branch:
                break
        if type(branch) is not _Branch or steps[-1] in branch:
            raise ValueError(f"the ranks disagree on the containers that lead to {steps}")
        branch[steps[-1]] = value
    return _finish(root, outline)


class Entry(NamedTuple):
    steps: Steps
    path: tuple[Any, ...]  # In the saved state.
    part: _core.checkpoint.Part


def _is_mapping(part: _core.checkpoint.Part) -> bool:
    name, parameter = encoding.split_name(part.type_name)
    return part.kind == "dict" and (parameter if name == "keyed" else name) in _MAPPINGS


def _is_flattened(part: _core.checkpoint.Part) -> bool:
    if part.kind != "list" or part.type_name:
        return _is_mapping(part)
    items = (part.at((index,)) for index in range(part.size))
    return any(item.type_name in TENSOR_TYPES or _is_flattened(item) for item in items)


def _steps_of(part: _core.checkpoint.Part, loader: Loader) -> Mapping[Any, str | int]:
    if part.kind == "list":
        return {index: index for index in range(part.size)}
    keys = part.keys()
    steps = {key: str(key) for key in keys}
    if part.type_name.startswith("keyed["):
        # Keys that cannot be made keep their stored names. DCP reports those that it then misses.
        with contextlib.suppress(Error):
            steps.update((encoding.stand_in_for(key), str(key)) for key in part.static(loader)[0])
    return steps


def entries_in(
    part: _core.checkpoint.Part, loader: Loader, steps: Steps = (), path: tuple[Any, ...] = ()
) -> Iterator[Entry]:
    """What DCP would flatten a saved state into."""
    if not _is_flattened(part):
        yield Entry(steps, path, part)
        return
    for key, step in _steps_of(part, loader).items():
        yield from entries_in(part.at((key,)), loader, (*steps, step), (*path, key))


class Places:
    """Finds entries in a state by their steps, without changing it."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self._keys: dict[int, dict[str, Any]] = {}

    def _key(self, node: Any, step: str | int) -> Any:
        if not isinstance(node, Mapping):
            return step
        if id(node) not in self._keys:
            self._keys[id(node)] = {str(key): key for key in node}
        return self._keys[id(node)][str(step)]

    def find(self, steps: Steps) -> tuple[Any, Any] | None:
        """The container and the key."""
        node = self._state
        try:
            for step in steps[:-1]:
                node = node[self._key(node, step)]
            return node, self._key(node, steps[-1])
        except (LookupError, TypeError):
            return None

    def has_text_keys(self, steps: Steps) -> bool:
        """Whether the steps of an entry that was found are its real keys."""
        places = (self.find(steps[: depth + 1]) for depth in range(len(steps)))
        return all(place and place[1] == step for place, step in zip(places, steps, strict=True))
