"""Copies of a set that iterate in the same order as the set.

That order follows from the size of the set's table and from the order in which members that collide
were added. Python shows neither, so a way to make the set is found by trial.
"""

from __future__ import annotations

import itertools
import random
import sys
from typing import Any, NamedTuple

from .._errors import UnsupportedError

_TRIALS = 300
_MEMBERS_IN_ALL_TRIALS = 4_000_000


class Recipe(NamedTuple):
    members: list[Any]
    """In the order in which to add them."""
    is_presized: bool
    """Whether the table gets its size at once, or grows as they are added."""

    def make(self, cls: Any) -> Any:
        return cls(dict.fromkeys(self.members) if self.is_presized else self.members)


def recipe_for(original: Any) -> Recipe:
    """Of a set or frozenset. There may be none if members were removed from it."""
    cls, wanted = type(original), list(original)
    presized = Recipe(wanted[:], True).make(cls)
    is_presized = sys.getsizeof(presized) == sys.getsizeof(original)
    recipe, rng = Recipe(wanted[:], is_presized), random.Random(0)
    for _ in range(min(_TRIALS, 1 + _MEMBERS_IN_ALL_TRIALS // (1 + len(wanted)))):
        if (found := list(recipe.make(cls))) == wanted:
            return recipe
        _reorder(recipe.members, found, wanted, rng)
    raise UnsupportedError("no copy of its set would iterate in the same order: return it sorted")


def _reorder(members: list[Any], found: list[Any], wanted: list[Any], rng: random.Random) -> None:
    """Of two neighbours that came out swapped, the one that was added first is added later."""
    place = dict(zip(map(id, found), itertools.count()))
    turn: dict[int, float] = dict(zip(map(id, members), itertools.count()))
    for left, right in itertools.pairwise(map(id, wanted)):
        if place.get(left, 0) > place.get(right, 0):
            first, second = sorted((left, right), key=turn.__getitem__)
            if rng.random() < 0.1:  # Otherwise a few members can chase one another for ever.
                turn[second] = rng.uniform(-1, len(members))
            turn[first] = rng.uniform(turn[second], len(members))
    members.sort(key=lambda member: turn[id(member)])
