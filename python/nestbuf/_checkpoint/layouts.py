"""Gives loaded arrays the layout and the shared memory that their notes describe.

Every array arrives row-major and with its right values. It is moved into shared memory only if
what is there already agrees with it, so no note can change a value. Memory is allocated only for
arrays that overlap, and so is never larger than they are together.
"""

from __future__ import annotations

import collections
import fractions
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from .._frameworks import framework_of, framework_that_saves
from .._frameworks.memory import Memory, Placement
from .._values import encoding, notes


class Noted(NamedTuple):
    """A leaf, as the extension describes it."""

    array: Any
    type_name: str
    note: str
    tie: int
    """Equal for leaves that are one tensor in the file."""
    bits: int
    """The size of an element of that tensor, after any cast."""


class _Member(NamedTuple):
    kind: Memory
    place: Placement
    tie: int

    @property
    def end(self) -> int:
        return self.place.offset + int(self.place.array.nbytes)


def _order(leaf: Noted) -> tuple[int, ...]:
    order, rank = notes.numbers(leaf.note, "order"), leaf.array.ndim
    if order[rank:] == (rank,):  # Text is stored with one more axis, for its characters.
        order = order[:rank]
    return order if sorted(order) == list(range(rank)) else tuple(range(rank))


def _memory_and_offset(leaf: Noted) -> tuple[Hashable, int]:
    """Arrays that were cast alike still share, at offsets that are scaled to the new dtype."""
    view = notes.numbers(leaf.note, "view")
    if len(view) == 3 and view[2] > 0:
        scale = fractions.Fraction(leaf.bits, view[2])
        if (offset := view[1] * scale).denominator == 1:
            return (view[0], scale), int(offset)
    return leaf.tie, 0


def _overlapping(members: list[_Member]) -> Iterator[list[_Member]]:
    """A part of a file may lack the array that joined the others."""
    run: list[_Member] = []
    end = 0
    for member in sorted(members, key=lambda member: (member.place.offset, -member.end)):
        if run and member.place.offset >= end:
            yield run
            run = []
        run.append(member)
        end = max(end, member.end)
    yield run


def _are_from_one_save(members: list[_Member]) -> bool:
    """One save ties equal views. Two that are not tied were put together from different files."""
    ties: dict[Hashable, int] = {}
    return all(
        ties.setdefault((offset, order, tuple(array.shape), array.dtype), tie) == tie
        for _, (array, offset, order), tie in members
    )


def _place_together(members: list[_Member], made: dict[int, Any]) -> list[_Member]:
    """Puts overlapping arrays into one memory. Returns those whose bytes do not agree with it."""
    first = members[0]
    # Each array stays as well aligned as it was, up to the size of the widest dtype.
    skipped = first.place.offset % 16 if len(members) > 1 else 0
    origin, end = first.place.offset - skipped, max(member.end for member in members)
    memory = first.kind.bytes_in_order(first.place.array, first.place.order)
    if skipped or end > first.end:
        memory, head = first.kind.allocate(first.place.array, end - origin), memory
        memory[skipped : first.end - origin] = head
    filled = first.end
    placed: dict[Memory, list[Placement]] = collections.defaultdict(list)
    apart = []
    for member in members:
        array, offset, order = member.place
        fits = member.kind.can_start_at(array, offset - origin)
        if fits and member is not first:
            data = member.kind.bytes_in_order(array, order)
            target = memory[offset - origin : member.end - origin]
            known = max(filled - offset, 0)
            if fits := bool((target[:known] == data[:known]).all()):
                target[known:] = data[known:]
                filled = max(filled, member.end)
        if fits:
            placed[member.kind].append(Placement(array, offset - origin, order))
        else:
            apart.append(member)
    for kind, places in placed.items():
        for place, view in zip(places, kind.views_of(memory, places), strict=True):
            made[id(place.array)] = view
    return apart


def lay_out(leaves: list[tuple[Any, str, str, int, int]]) -> list[Any]:
    """The array for each `Noted` leaf. Leaves that had one object still have one."""
    memories: dict[Hashable, list[_Member]] = collections.defaultdict(list)
    for leaf in {id(leaf[0]): Noted(*leaf) for leaf in leaves}.values():
        is_array = framework_that_saves(encoding.split_name(leaf.type_name)[0]) is not None
        framework = framework_of(leaf.array) if is_array else None
        kind = None if framework is None else framework.memory
        if kind is not None and (device := kind.device_of(leaf.array)) is not None:
            memory, offset = _memory_and_offset(leaf)
            place = Placement(leaf.array, offset, _order(leaf))
            memories[device, memory].append(_Member(kind, place, leaf.tie))
    made: dict[int, Any] = {}
    for members in memories.values():
        for run in _overlapping(members):
            apart = _place_together(run, made) if _are_from_one_save(run) else run
            ties = collections.defaultdict(list)
            for member in apart:
                ties[member.tie].append(member._replace(place=member.place._replace(offset=0)))
            for tied in ties.values():
                _place_together(tied, made)
    return [made.get(id(leaf[0]), leaf[0]) for leaf in leaves]
