"""Tells which of an optimizer's parameters each saved one is.

PyTorch numbers parameters by position, so the numbers shift as a model changes. Saved names settle
the matter. Without them, a group that lists its parameters in its model's order is taken to have
done so when it was saved, and the saved weights show what that order was.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

from .holders import Path, Saved

Dims: TypeAlias = "tuple[int, ...] | None"
Pairing: TypeAlias = "list[list[tuple[int, int] | None]]"
"""For each parameter of each group, its saved group and its position there. None if it is new."""

_WRAPPER_STEPS = {"module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}


class Unknowable(Exception):
    """The text says why."""


class SavedGroup(NamedTuple):
    numbers: list[int]
    names: list[str] | None
    has_state: list[bool]
    dims: list[Dims]
    """Of each parameter, where its moments show them."""


class _Listing:
    """One saved state dict, as it was before any rename."""

    def __init__(self, saved: Saved) -> None:
        self.saved, self.names = saved, saved.names()
        self.index_of = {name: index for index, name in enumerate(self.names)}
        self.kept: set[int] = set()
        """The entries that the template still has. Any other may be a parameter that is gone."""
        is_sorted = self.names == sorted(self.names, key=str)
        self.is_in_order = not (is_sorted and saved.is_plain())
        """False if a tool may have sorted it."""


class _Spot(NamedTuple):
    """Where a parameter is in the template's weights, and where it was in the saved ones."""

    name: Hashable
    rank: int
    listing: _Listing | None
    entry: int | None

    @property
    def saved_rank(self) -> int:
        assert self.listing is not None and self.entry is not None
        return self.entry if self.listing.is_in_order else self.rank


class _Candidate(NamedTuple):
    """What a saved group held, or may have held if it has no position in today's."""

    position: int | None
    dims: Dims = None
    place: tuple[_Listing, int] | None = None


def pair(groups: list[Any], saved_groups: list[SavedGroup], saved: Saved) -> Pairing:
    """`groups` are an optimizer's `param_groups`. Raises `Unknowable`."""
    found = _find_spots([each for group in groups for each in group["params"]], saved)
    spots = [[found.get(id(each)) for each in group["params"]] for group in groups]
    is_named = all(len(g.get("param_names", ())) == len(g["params"]) for g in groups)
    if not is_named or any(group.names is None for group in saved_groups):
        return _by_order(spots, saved_groups)

    wanted = [
        list(map(_saved_name, group.get("param_names", ()), row))
        for group, row in zip(groups, spots, strict=True)
    ]
    had = [list(map(_bare, group.names or ())) for group in saved_groups]
    places = {name: (g, nth) for g, names in enumerate(had) for nth, name in enumerate(names)}
    asked = [name for names in wanted for name in names if name is not None]
    is_unique = len(places) == sum(map(len, had)) and len(set(asked)) == len(asked)
    if is_unique and not places.keys().isdisjoint(asked):
        return [[None if name is None else places.get(name) for name in row] for row in wanted]
    # Two modules use the same names, or all names have another prefix.
    pairing = _by_order(spots, saved_groups)
    for name, place in zip(itertools.chain(*wanted), itertools.chain(*pairing), strict=True):
        if name is not None and place is not None:
            old = had[place[0]][place[1]]
            if not (f".{old}".endswith(f".{name}") or f".{name}".endswith(f".{old}")):
                raise Unknowable(f"it has {name} where {old} was saved")
    return pairing


def _bare(name: Hashable) -> str:
    return ".".join(step for step in str(name).split(".") if step not in _WRAPPER_STEPS)


def _saved_name(name: str, spot: _Spot | None) -> str | None:
    """What a parameter was called before the renames. None if they leave it without weights."""
    name = _bare(name)
    if spot is None or spot.listing is None:
        return name
    if spot.entry is None:
        return None if spot.name in spot.listing.index_of else name
    now, then = _bare(spot.name), _bare(spot.listing.names[spot.entry])
    if f".{name}".endswith(f".{now}"):
        return name.removesuffix(now) + then
    if now.endswith(f".{name}"):  # The names are those within a submodule.
        return then.split(".", now.count(".") - name.count("."))[-1]
    return name


def _memory(tensor: Any) -> Hashable:
    with contextlib.suppress(AttributeError, RuntimeError, ValueError):
        if address := tensor.data_ptr():
            return address, tuple(tensor.shape)
    return id(tensor)


def _find_spots(parameters: list[Any], saved: Saved) -> dict[int, _Spot]:
    """By id, for the parameters that are among the template's weights."""
    tables = sorted(saved.weights(), key=lambda table: -len(table.tensors))  # A whole comes first.
    if "unexpected" not in saved.allows and not any(table.saved.names() for table in tables):
        return {}  # No model was saved.
    ids = set(map(id, parameters))
    by_memory = {_memory(each): id(each) for each in parameters}
    listings: dict[Path, _Listing] = {}

    def locate(place: Saved) -> tuple[_Listing | None, int | None]:
        if (origin := place.origin()) is None:
            return None, None
        container, key = origin
        if container.path not in listings:
            listings[container.path] = _Listing(container)
        return listings[container.path], listings[container.path].index_of[key]

    spots: dict[int, _Spot] = {}
    ranks = itertools.count()
    for tensors, place in tables:
        home = next((locate(place[name])[0] for name in place.names()), None)
        for (name, tensor), rank in zip(tensors.items(), ranks, strict=False):
            listing, entry = locate(place[name])
            key = id(tensor) if id(tensor) in ids else by_memory.get(_memory(tensor))
            if key is None:
                if listing is not None and entry is not None:
                    listing.kept.add(entry)
                continue
            # A tied parameter is listed under the first of its names, then as now.
            spot = spots.setdefault(key, _Spot(name, rank, listing or home, entry))
            if entry is not None and (
                spot.entry is None or (listing is spot.listing and entry < spot.entry)
            ):
                spots[key] = spot._replace(listing=listing, entry=entry)
    for spot in spots.values():
        if spot.listing is not None and spot.entry is not None:
            spot.listing.kept.add(spot.entry)
    return spots


def _by_order(spots: list[list[_Spot | None]], saved_groups: list[SavedGroup]) -> Pairing:
    added = spots[len(saved_groups) :]
    if len(spots) < len(saved_groups) or not all(map(_is_new, itertools.chain(*added))):
        raise Unknowable(f"it has {len(spots)} groups, and {len(saved_groups)} were saved")
    pairing: Pairing = []
    spans: dict[_Listing, tuple[int, int, int]] = {}
    for nth, (row, group) in enumerate(zip(spots, saved_groups, strict=False)):
        positions, first = _pair_group(row, group, f"group {nth}")
        pairing.append([None if each is None else (nth, each) for each in positions])
        if first is None:
            continue
        # Groups that each have a stretch of the model may have been made by a loop over it.
        listing, then = first
        ranks = [spot.rank for spot in row if spot and spot.listing is listing]
        if listing in spans:
            low, high, before = spans[listing]
            if (high < min(ranks) and before > then) or (max(ranks) < low and before < then):
                raise Unknowable(f"the layers of group {nth} and an earlier one have swapped")
        spans[listing] = min(ranks), max(ranks), then
    pairing.extend([None for _ in row] for row in added)
    return pairing


def _is_new(spot: _Spot | None) -> bool:
    return spot is not None and spot.entry is None


def _is_unchanged(row: list[_Spot | None]) -> bool:
    """Whether the models have these parameters, in the order that they had."""
    last: dict[_Listing | None, int] = {}
    for spot in sorted(filter(None, row), key=lambda spot: spot.rank):
        if spot.entry is None or spot.saved_rank < last.get(spot.listing, 0):
            return False
        last[spot.listing] = spot.saved_rank
    return True


def _pair_group(
    row: list[_Spot | None], group: SavedGroup, label: str
) -> tuple[list[int | None], tuple[_Listing, int] | None]:
    """The saved position of each parameter, and where the first saved one was in its model."""
    size = len(group.numbers)
    if len(row) == size and _is_unchanged(row):
        firsts = ((spot.listing, spot.saved_rank) for spot in row if spot and spot.listing)
        return list(range(size)), next(firsts, None)

    candidates = list(_candidates(row, label))
    options = _align(candidates, group.dims)
    if options is None:
        if len(row) != size:
            raise Unknowable(f"{label} has {len(row)} parameters, and {size} were saved")
        # The saved weights do not show the optimizer's order: frozen ones may have been left out,
        # or pruning may have moved some. Positions will do if nothing speaks against them.
        dims = {each.position: each.dims for each in candidates}
        may_lack = _is_unchanged([spot for spot in row if not _is_new(spot)])
        for nth, spot in enumerate(row):
            is_other = dims.get(nth) is not None and group.dims[nth] not in (None, dims[nth])
            if is_other or (_is_new(spot) and (group.has_state[nth] or not may_lack)):
                raise Unknowable(f"{label} was saved with other parameters")
        return list(range(size)), None

    positions: list[int | None] = [None] * len(row)
    for candidate, bits in zip(candidates, options, strict=True):
        if candidate.position is not None:
            if bits.bit_count() > 1:
                raise Unknowable(f"it is not known which of the weights that are gone {label} had")
            positions[candidate.position] = bits.bit_length() - 1
    starts = (each.place for each, bits in zip(candidates, options, strict=True) if bits & 1)
    return positions, next(starts, None)


def _candidates(row: list[_Spot | None], label: str) -> Iterator[_Candidate]:
    """In the order that the group would have had them. Those outside any model keep their turn."""
    seen: set[_Listing] = set()
    placed = [(nth, spot) for nth, spot in enumerate(row) if spot is None or spot.listing]
    for listing, items in itertools.groupby(placed, lambda x: x[1].listing if x[1] else None):
        if listing is None:
            yield from (_Candidate(nth) for nth, _ in items)
            continue
        run = [(nth, spot) for nth, spot in items if spot]
        if listing in seen or any(a.rank >= b.rank for (_, a), (_, b) in itertools.pairwise(run)):
            raise Unknowable(f"{label} does not list its parameters in the order of their model")
        if not listing.is_in_order:
            raise Unknowable("the saved weights are sorted by name, which hides their order")
        seen.add(listing)
        positions = {spot.entry: nth for nth, spot in run}
        for entry, name in enumerate(listing.names):
            dims = listing.saved[name].dims
            if entry in positions or (entry not in listing.kept and dims is not None):
                yield _Candidate(positions.get(entry), dims, (listing, entry))


def _align(candidates: list[_Candidate], slots: list[Dims]) -> list[int] | None:
    """The slots that each candidate can have, as bits, if they fill all slots in their order.

    One with a position must have a slot. None if there is no such way.
    """
    by_dims: dict[Dims, int] = {None: 0}
    for nth, dims in enumerate(slots):
        by_dims[dims] = by_dims.get(dims, 0) | 1 << nth
    end = 1 << len(slots)
    # In `ahead` and `behind`, bit n says that n slots may lie before this point.
    ahead, reachable = 1, []
    for each in candidates:
        fits = end - 1 if each.dims is None else by_dims.get(each.dims, 0) | by_dims[None]
        reachable.append(ahead & fits)
        ahead = reachable[-1] << 1 | (ahead if each.position is None else 0)
    if not ahead & end:
        return None
    behind, options = end, []
    for each, bits in zip(reversed(candidates), reversed(reachable), strict=True):
        options.append(bits & behind >> 1)
        behind = options[-1] | (behind if each.position is None else 0)
    return options[::-1]


def pair_groups(pairing: Pairing, saved_count: int) -> list[int]:
    """The saved group whose settings each group takes. A new one gets a number beyond them."""
    had = [[place[0] for place in row if place] for row in pairing]
    sources = {nth: nth for nth, groups in enumerate(had) if nth in groups}
    for choices in (had, [[nth] for nth in range(min(saved_count, len(had)))]):
        for nth, groups in enumerate(choices):
            if nth not in sources:
                taken = set(sources.values())
                sources.update((nth, each) for each in groups[::-1] if each not in taken)
    beyond = itertools.count(saved_count)
    return [sources[nth] if nth in sources else next(beyond) for nth in range(len(had))]
