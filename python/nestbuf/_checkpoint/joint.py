"""A manager's saves and restores when several processes make them together. See docs/jax.md."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar

from .. import _core
from .._errors import CorruptError, UsageError
from .._frameworks.interface import Deferred
from .._specs import TensorSpec
from .._values import encoding
from .rounds import Call

T = TypeVar("T")

Use: TypeAlias = Callable[[_core.checkpoint.Part, Callable[[], None] | None], T]
"""Reads a step. One that changes the caller's state calls its second argument before it does."""


class Division:
    """Takes the arrays that are spread over processes out of a state, as the extension walks it."""

    def __init__(self) -> None:
        self._spread: dict[int, tuple[Any, Deferred]] = {}

    def encode(self, leaf: Any, in_static: bool) -> encoding.Encoded | None:
        encoded = encoding.encode_for_save(leaf, in_static)
        if encoded is None or in_static:  # Static data has no shards, so a spread array is refused.
            return encoded
        if type(array := encoded[0]) is not Deferred or array.shards is None:
            return encoded
        self._spread[id(leaf)] = leaf, array
        return TensorSpec(array.dtype, array.dims), *encoded[1:]

    def divide(
        self, leaves: list[Any]
    ) -> tuple[dict[int, int], list[tuple[int, tuple[int, ...]]], list[Any]]:
        """Returns the ties, the places and the shards. A leaf is named by its index in `leaves`.

        The ties map each spread leaf to the first that is the same array, which may be itself.
        This process is to write the shards. Each has a place, which is its leaf and its offsets.
        """
        arrays = {n: self._spread[id(x)][1] for n, x in enumerate(leaves) if id(x) in self._spread}
        firsts: dict[Hashable, int] = {}
        ties = {leaf: firsts.setdefault(array.identity, leaf) for leaf, array in arrays.items()}
        # Replicas take turns, the largest arrays first, so that all processes write about as much.
        order = sorted(firsts.values(), key=lambda leaf: -math.prod(arrays[leaf].dims))
        places, shards = [], []
        for turn, leaf in enumerate(order):
            for offsets, shard in arrays[leaf].shards(turn):  # type: ignore[misc]
                places.append((leaf, offsets))
                shards.append(shard)
        return ties, places, shards


def read(
    call: Call,
    falls_back: bool,
    verifies: bool,
    use: Use[T],
    offer: Callable[[Callable[[int, _core.checkpoint.Part], T]], tuple[int, T] | None],
    open_step: Callable[[int], _core.checkpoint.Shards],
) -> tuple[int, T] | None:
    """The leader's manager `offer`s its steps, and all open each that it names.

    A step counts only if every process could read what it needs of it. With `verifies`, all of
    the step must be intact, and each process checks an equal share of it.
    """

    def ready() -> None:
        call.agree()
        call.is_awaited = True  # A live object may still fail to load.

    def open_part(step: int) -> _core.checkpoint.Part:
        def compare(identities: list[Any]) -> None:
            for rank, identity in enumerate(identities):
                if list(identity) != list(identities[0]):
                    raise UsageError(
                        f"processes 0 and {rank} find different checkpoints as step {step} of "
                        f"{call.run}. All must read one folder, and nobody may replace the step"
                    )

        shards = open_step(step)
        call.agree(shards.identity, compare)
        call.is_awaited = True
        if verifies:
            shards.verify_share(call.rank, call.count)
        return shards.root()

    def try_step(step: int) -> T:
        call.is_awaited = True
        try:
            with call:
                result = use(open_part(step), ready)
                call.agree()
                return result
        except CorruptError:
            call.is_awaited = falls_back
            raise

    def lead(step: int, part: _core.checkpoint.Part) -> T:
        call.agree(decide=lambda _: step)
        return try_step(step)

    if call.rank == 0:
        return offer(lead) or call.agree()
    while (step := call.agree()) is not None:
        try:
            return step, try_step(step)
        except CorruptError:
            if not falls_back:
                raise
    return None
