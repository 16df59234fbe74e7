"""Stand-ins for the dict keys that the format cannot hold, such as enums and frozensets.

A stand-in is a key that the format does hold. Stand-ins also put the items of a set in order.

A container's stand-in is the flat tuple of its leaves' stand-ins. These rules decide digests, so
none may ever change.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from .. import _core
from .._core import Policy
from .._errors import DepthError, Error, LimitError, UnsupportedError
from .._trees import registry

_is_key = _core.values.is_key
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_MAX_KEY_BYTES = 65536


class _StandIn(NamedTuple):
    key: Any
    rank: tuple[Any, ...]
    fault: Error | None = None
    """Set if the key can have no stand-in."""


class _KnownSet(NamedTuple):
    owner: object
    """The set itself. Holding it keeps any other set from getting its `id`."""
    items: list[Any]
    stand_in: _StandIn


def _none_because(fault: Error) -> _StandIn:
    return _StandIn(None, (8, (0,)), fault)


def _too_long(key: object) -> _StandIn:
    limit = f"the format's limit of {_MAX_KEY_BYTES} bytes"
    return _none_because(LimitError(f"a key of type {type(key).__name__} is past {limit}"))


class StandIns:
    """Finds stand-ins, and orders sets by them.

    To order a set, every set within it must be ordered first. That is done once for a whole walk,
    from the innermost set outwards, so the time stays linear.
    """

    def __init__(
        self, policy: Policy, encode: Callable[[Any], Any], is_set: Callable[[Any], bool]
    ) -> None:
        self._policy, self._encode, self._is_set = policy, encode, is_set

    def key_for(self, key: Any) -> Hashable:
        """Raises `LimitError` for too long a key, and `UnsupportedError` if it holds an array."""
        if _is_key(key):
            return key  # type: ignore[no-any-return]
        found = self._stand_in(key, _core.walk_memo())
        if found.fault is not None:
            raise found.fault
        return found.key  # type: ignore[no-any-return]

    def in_order(self, items: Iterable[Any]) -> list[Any]:
        """The items of a set or the keys of a dict, in an order that no hash seed decides."""
        memo = _core.walk_memo()
        known = memo.get(id(items))
        return self._sorted(items, memo) if known is None else known.items

    def _sorted(self, items: Iterable[Any], memo: dict[int, _KnownSet]) -> list[Any]:
        def rank(item: Any) -> tuple[Any, str]:
            if _is_key(item):
                return registry.rank(item), type(item).__name__
            found = self._stand_in(item, memo)
            if found.fault is None:
                return found.rank, type(item).__name__
            # Text that is too long for a key is ordered by its value. Any other item without a
            # stand-in is refused later, with its path, when it is encoded.
            return (8, registry.rank(item if type(item) in (str, bytes) else None)), ""

        return sorted(items, key=rank)

    def _stand_in(self, key: Any, memo: dict[int, _KnownSet]) -> _StandIn:
        if _is_key(key):
            return _StandIn(key, registry.rank(key))
        if type(key) in (int, float, complex):
            return self._stand_in(hex(key) if type(key) is int else repr(key), memo)
        if type(key) in _SCALARS:
            return _too_long(key)
        try:
            if self._is_set(key):
                return self._learn(key, memo).stand_in
            pieces = self._pieces(key)
            if len(pieces) != 1 or pieces[0] is not key:
                return self._joined(key, pieces, memo)
            encoded = self._encode(key)
        except UnsupportedError as fault:
            return _none_because(fault)
        if encoded is not None and type(encoded[0]) in _SCALARS:
            return self._stand_in(encoded[0], memo)
        return _none_because(UnsupportedError(f"a {type(key).__name__} holds an array: no key can"))

    def _pieces(self, tree: Any) -> list[Any]:
        """The leaves of a tree, where a set counts as one leaf."""
        return self._policy.leaves(tree, self._is_set)

    def _joined(self, container: Any, pieces: list[Any], memo: dict[int, _KnownSet]) -> _StandIn:
        keys: list[Any] = []
        ranks: list[Any] = []
        for piece in pieces:
            found = self._stand_in(piece, memo)
            if found.fault is not None:
                return found
            keys += found.key if self._is_set(piece) else [found.key]
            ranks += found.rank[1] if self._is_set(piece) else [found.rank]
            if len(keys) > _MAX_KEY_BYTES:
                break
        key = tuple(keys)
        return _StandIn(key, (4, ranks)) if _is_key(key) else _too_long(container)

    def _learn(self, root: Any, memo: dict[int, _KnownSet]) -> _KnownSet:
        pending, begun = [root], set()
        while pending:
            top = pending[-1]
            if id(top) in memo:
                pending.pop()
            elif id(top) in begun:
                items = self._sorted(top, memo)
                memo[id(top)] = _KnownSet(top, items, self._joined(top, self._pieces(items), memo))
            else:
                begun.add(id(top))
                pieces = self._pieces(list(top))
                inner = [piece for piece in pieces if self._is_set(piece) and id(piece) not in memo]
                if any(id(piece) in begun for piece in inner):
                    raise DepthError("the tree contains itself")
                pending += inner
        return memo[id(root)]
