"""A saved state as the entries that DCP would flatten it into, and as one rank is to get them."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from .. import _core
from .._checkpoint.loader import Loader
from .._errors import Error, LimitError, UsageError
from .._frameworks.torch_adapter import TORCH, torch_dims, torch_dtype
from .._values import encoding, stand_ins
from .._values.saved_classes import classes_in
from ._storage import Steps, is_flattened, name_of

ABSENT: Any = object()
"""What a state has where it has nothing."""

# A name repeats every key above its entry, so a small index could stand for gigabytes of them.
_NAME_BYTES, _NAME_BYTES_EACH = 32 << 20, 256


class Node(NamedTuple):
    """An entry of the saved state, or a container of entries."""

    steps: Steps
    path: tuple[Any, ...] | None
    """In the step's state. None for a rank's own value, which is in that rank's part."""
    part: _core.checkpoint.Part

    @property
    def name(self) -> str:
        return name_of(self.steps)

    def tensor_spec(self) -> tuple[torch.dtype, torch.Size] | None:
        spec = self.part.spec() if self.part.type_name in TORCH.type_names else None
        return None if spec is None else (torch_dtype(spec[0]), torch.Size(torch_dims(*spec)))


class Child(NamedTuple):
    key: Any
    stored_key: Any
    """Differs from the real key if the format has no such keys."""
    node: Node


@functools.lru_cache(256)
def _names_a_mapping(type_name: str) -> bool:
    """A namespace is stored as a dict too, but is one value to DCP."""
    name, parameter = encoding.split_name(type_name)
    row = encoding.node_named(parameter if name == "keyed" else type_name)
    try:
        cls = row and row.find()
    except ImportError:
        return True
    return cls is None or issubclass(cls, Mapping)


def has_entries(part: _core.checkpoint.Part) -> bool:
    """Whether DCP flattens such a container."""
    if part.kind != "list" or part.type_name:
        return part.kind == "dict" and _names_a_mapping(part.type_name)
    items = (part.at((index,)) for index in range(part.size))
    return any(item.type_name in TORCH.type_names or has_entries(item) for item in items)


def by_step(container: Any) -> Mapping[str | int, Any]:
    """The items of a state's container. Anything else has none."""
    if isinstance(container, Mapping):
        return {str(key): item for key, item in container.items()}
    return dict(enumerate(container)) if isinstance(container, list) else {}


class Saved:
    """For one load, on one of `ranks` ranks."""

    def __init__(
        self, shards: _core.checkpoint.Shards, loader: Loader, rank: int, ranks: int
    ) -> None:
        self.shards, self.loader = shards, loader
        self.root = Node((), (), shards.root())
        self.file = self.root.part.file
        self._count, differing, partial = shards.ranks()
        self._differing, self._partial = set(differing), set(partial)
        self._rank = rank if ranks == self._count else None
        self._substitutes: set[str] = set()

    @functools.cached_property
    def _own(self) -> tuple[dict[str, _core.checkpoint.Part], set[str]]:
        """This rank's values where they are not the state's, and its names that others lack."""
        part = None if self._rank is None else self.shards.part(self._rank)
        if part is None or None not in part.keys():  # noqa: SIM118 - It is no dict.
            return {}, set()
        values, names = part.at((None, "values")), part.at((None, "names"))
        own: Any = {name: values.at((name,)) for name in values.keys()}  # noqa: SIM118
        return own, set(names.load(self.loader, False))

    @functools.cached_property
    def _uneven(self) -> set[str]:
        names = self._differing | self._partial
        return names | {name[:i] for name in names for i, dot in enumerate(name) if dot == "."}

    def is_uneven(self, node: Node) -> bool:
        """Whether the ranks that saved did not all have the same here."""
        return node.name in self._uneven

    def is_others(self, name: str) -> bool:
        """Whether this rank saved the step without this entry."""
        return self._rank is not None and name in self._partial and name not in self._own[1]

    def is_own(self, node: Node) -> bool:
        """Whether this rank saved any entry at or below it."""
        if self.is_uneven(node) and has_entries(node.part):
            return any(self.is_own(child.node) for child in self.children(node))
        return not self.is_others(node.name)

    def own(self, node: Node) -> Node:
        """The entry as this rank saved it."""
        part = self._own[0].get(node.name) if node.name in self._differing else None
        return node if part is None else Node(node.steps, None, part)

    def note_use(self, name: str) -> None:
        if name in self._differing and (self._rank is None or self.is_others(name)):
            self._substitutes.add(name)

    def tell_of_substitutes(self) -> None:
        if self._substitutes:
            warnings.warn(
                f"{self.file}: the {self._count} ranks that saved it had different values for "
                f"{sorted(self._substitutes)!s:.500}. This rank gets the lowest rank's",
                stacklevel=2,
            )

    def children(self, node: Node) -> Iterator[Child]:
        assert node.path is not None
        part = node.part
        stored: Any = range(part.size) if part.kind == "list" else part.keys()
        real = {}
        if part.type_name.startswith("keyed["):
            # Keys that cannot be made keep their stored names. DCP reports those that it misses.
            with contextlib.suppress(Error):
                real = {encoding.stand_in_for(key): key for key in part.static(self.loader)[0]}
        for stored_key in stored:
            key = real.get(stored_key, stored_key)
            steps = (*node.steps, key if part.kind == "list" else str(key))
            path = (*node.path, stored_key)
            yield Child(key, stored_key, Node(steps, path, part.at((stored_key,))))

    def holds_tensors(self, node: Node) -> bool:
        """Whether any entry at or below it is a tensor."""
        pending = [node]
        while pending:
            node = pending.pop()
            if node.part.type_name in TORCH.type_names:
                return True
            if has_entries(node.part):
                pending += (child.node for child in self.children(node))
        return False

    def entries(self, state: Any) -> dict[str, tuple[Node, bool]]:
        """By name, each with whether `state` has a value there, which takes whatever is saved."""
        entries: dict[str, tuple[Node, bool]] = {}
        room, pending = _NAME_BYTES, [(self.root, state)]
        while pending:
            node, live = pending.pop()
            is_value = not (live is ABSENT or is_flattened(live) or isinstance(live, torch.Tensor))
            if not is_value and has_entries(node.part):
                items = by_step(live)
                inner = [child.node for child in self.children(node)]
                pending += [(each, items.get(each.steps[-1], ABSENT)) for each in reversed(inner)]
                continue
            name = node.name
            room += _NAME_BYTES_EACH - len(name)
            if room < 0:
                raise LimitError(f"{self.file}: its paths are too long to be DCP's names")
            if name in entries:
                raise UsageError(f"{self.file}: DCP has one name, {name!r}, for two saved values")
            entries[name] = self.own(node), is_value
        return entries

    def with_classes(self, value: Any, node: Node) -> Any:
        """Refuses a value that was loaded without one of its classes."""
        if any(map(stand_ins.is_stand_in, classes_in(value))):
            raise UsageError(
                f"{self.file}: at {node.name}: pass types= the classes of {value!r:.200}"
            )
        return value

    def join(self, node: Node, children: Any) -> Any:
        """A container of the saved class and attributes. A mapping's keys are the stored ones."""
        if node.part.kind == "list":
            return list(children.values())
        if not node.part.type_name:
            return children
        joiner = self.loader.container("dict", node.part.type_name, False, None)
        return joiner(node.part.static(self.loader), children)
