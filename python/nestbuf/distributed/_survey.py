"""What the ranks find out about their entries before a save, and what the coordinator makes of it.

DCP takes a name that several ranks have for a replica, and knows nothing of tied tensors.
"""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.planner import WriteItem, WriteItemType

from .. import _core
from .._cache.digests import structural_hash
from .._checkpoint import save_load
from .._errors import UnsupportedError
from .._frameworks import torch_attributes
from .._frameworks.torch_adapter import TORCH
from .._limits import Limits
from ._storage import at, check_storage


class Look(NamedTuple):
    """What a tensor is besides its dtype, dims and elements."""

    is_parameter: bool = False
    requires_grad: bool = False
    note: str = ""
    attributes: str = ""
    """Its Python attributes, as `torch_attributes` encodes them."""


class Survey(NamedTuple):
    """One rank's entries, by name."""

    digests: dict[str, Hashable]
    """Of all entries. None for one that is sharded, or if there is no other rank."""
    firsts: dict[str, str]
    """For each tensor with elements, the first that has the very same shards."""
    looks: dict[str, Look]


class Orders(NamedTuple):
    """What the coordinator tells one rank, over and above the planner's plan."""

    token: int
    rank: int
    dropped: frozenset[str]
    """Not to be written as the plan says."""
    led: frozenset[str]
    """To be written as the state's, since this is the lowest of ranks that differ."""
    own: frozenset[str]
    """To be kept in the rank's part, since the lowest rank has another value."""
    partial: list[str]
    """The names that this rank has and another lacks."""


def is_empty(item: WriteItem) -> bool:
    return item.tensor_data is not None and 0 in item.tensor_data.chunk.sizes


def attributes_word(tensor: Any) -> str:
    """The attributes of a subclass, such as `DTensor`, are its own workings and not state."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return torch_attributes.encode(tensor) if is_plain else ""


def stores_as_it_is(planner: Any) -> bool:
    """Whether the planner leaves objects as they are, and so need not pickle a value for us."""
    return all(
        getattr(type(planner), method, None) is getattr(DefaultSavePlanner, method)
        for method in ("resolve_data", "transform_object")
    )


def unpickled(data: io.BytesIO) -> Any:
    """The value that a planner of the user's has just pickled in this process."""
    try:
        return torch.load(io.BytesIO(data.getvalue()), weights_only=False)
    except Exception as error:
        reason = "a value is stored as itself, so the planner must give what torch.save makes of it"
        raise UnsupportedError(reason) from error


def _object_of(item: WriteItem, planner: Any) -> Any:
    if isinstance(planner, DefaultSavePlanner):
        return planner.lookup_object(item.index)
    data = planner.resolve_data(item)
    return unpickled(data) if item.tensor_data is None else data


def _digest(name: str, value: Any, limits: Limits | None) -> Hashable:
    if isinstance(value, torch.Tensor):
        return structural_hash({name: value.detach()})
    # A file names the device of each tensor in it, so such values count as different.
    return structural_hash(save_load.dumps({name: value}, limits=limits))


def _notes(tensors: dict[str, torch.Tensor], sharded: set[str]) -> dict[str, str]:
    """The order of a shard's axes is the whole tensor's, but its place in memory is not."""
    notes = dict(zip(tensors, _core.checkpoint.notes_of(list(tensors.values())), strict=True))
    for name in sharded & notes.keys():
        notes[name] = ";".join(e for e in notes[name].split(";") if not e.startswith("view="))
    return notes


def survey(items: list[WriteItem], planner: Any, compare: bool, limits: Limits | None) -> Survey:
    digests: dict[str, Hashable] = {}
    tensors: dict[str, torch.Tensor] = {}
    shards: dict[str, list[Hashable]] = {}
    # Another planner may transform one of two tied tensors, or make each tensor on demand.
    sees_memory = stores_as_it_is(planner)
    kept = []  # So that no address is used twice.
    for item in items:
        name = item.index.fqn
        with at(name):
            value = _object_of(item, planner)
            if sees_memory and item.tensor_data is not None and not is_empty(item):
                check_storage(value)
                kept.append(value)
                tensors.setdefault(name, value)
                place = item.tensor_data.chunk.offsets, item.tensor_data.size
                shards.setdefault(name, []).append((TORCH.describe(value).identity, place))
        is_compared = compare and item.type is not WriteItemType.SHARD
        digests[name] = _digest(name, value, limits) if is_compared else None
    sharded = {item.index.fqn for item in items if item.type is WriteItemType.SHARD}
    notes, looks = _notes({name: t.detach() for name, t in tensors.items()}, sharded), {}
    for name in digests:
        whole = getattr(planner, "state_dict", {}).get(name)
        if isinstance(whole, torch.Tensor):
            is_parameter = isinstance(whole, torch.nn.Parameter)
            with at(name):
                word = attributes_word(whole)
            look = Look(is_parameter, whole.requires_grad, notes.get(name, ""), word)
            looks.update({name: look} if any(look) else {})
    firsts: dict[Hashable, str] = {}
    ties = {name: firsts.setdefault(tuple(views), name) for name, views in shards.items()}
    return Survey(digests, ties, looks)


def _ties(surveys: list[Survey]) -> dict[str, str]:
    firsts: dict[str, str] = {}
    for each in surveys:
        for name, first in each.firsts.items():
            if firsts.setdefault(name, first) != first:
                firsts[name] = name
    # A name is taken from any rank that has it, so a tie must hold on all that have either.
    holders = Counter(name for each in surveys for name in each.firsts)
    return {
        name: first
        for name, first in firsts.items()
        if name != first and holders[name] == holders[first]
    }


class Findings:
    """What follows from the surveys of all ranks."""

    def __init__(self, surveys: list[Survey]) -> None:
        self._surveys = surveys
        self.ties = _ties(surveys)
        self.looks: dict[str, Look] = {}
        self.differing: set[str] = set()
        self._lowest: dict[str, int] = {}
        memories: dict[Hashable, int] = {}  # Each rank has numbered its own.
        for rank, each in enumerate(surveys):
            for name, digest in each.digests.items():
                if digest != surveys[self._lowest.setdefault(name, rank)].digests[name]:
                    self.differing.add(name)
            for name, look in each.looks.items():
                if name not in self.looks:
                    if view := re.search(r"view=\d+", look.note):
                        number = memories.setdefault((rank, view[0]), len(memories))
                        look = look._replace(note=look.note.replace(view[0], f"view={number}"))
                    self.looks[name] = look
        holders = Counter(name for each in surveys for name in each.digests)
        self.partial = {name for name, count in holders.items() if count < len(surveys)}
        self._dropped = frozenset(self.ties.keys() | self.differing)

    def orders(self, rank: int, token: int) -> Orders:
        digests = self._surveys[rank].digests
        lowest = {name: self._lowest[name] for name in self.differing & digests.keys()}
        return Orders(
            token,
            rank,
            self._dropped,
            frozenset(name for name in lowest if lowest[name] == rank and name not in self.ties),
            frozenset(n for n in lowest if digests[n] != self._surveys[lowest[n]].digests[n]),
            sorted(self.partial & digests.keys()),
        )
