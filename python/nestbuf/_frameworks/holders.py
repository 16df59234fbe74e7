"""Live objects: those that hand their state out and take it back, such as modules and generators.

A `Holder` speaks one object's protocol. In a restore it is asked, in this order, for a `template`,
then for `misfits` of the restored state, and last to `load` it.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

Path: TypeAlias = tuple[Hashable, ...]


class Saved(Protocol):
    """One place in the saved state, which a holder fits its template to."""

    @property
    def path(self) -> Path: ...

    @property
    def allows(self) -> frozenset[str]:
        """Those of "missing", "unexpected" and "mismatched" that the caller allows."""

    @property
    def dims(self) -> tuple[int, ...] | None:
        """None unless a tensor is saved here."""

    @property
    def dtype(self) -> str | None: ...

    def names(self) -> list[Any]:
        """The keys of the container that is saved here, if one is."""

    def __getitem__(self, key: Hashable) -> Saved: ...

    def origin(self) -> tuple[Saved, Hashable] | None:
        """The container and the key of the leaf that is saved here, before any rename."""

    def is_plain(self) -> bool:
        """For a container from `origin`: whether it is a plain dict, list or tuple."""

    def scalars(self) -> list[Any] | None:
        """Reads the list of scalars that is saved here, if one is."""

    def weights(self) -> list[Weights]:
        """Those of all models in the template. Only an optimizer may ask."""

    def anything(self, own: Any) -> Any:
        """A template that takes whatever is saved here. No array of `own` is written to."""

    def anew(self, array: Any) -> Any:
        """Marks a template's array as one to be replaced by a new one, and not written to."""


class Weights(NamedTuple):
    """A model's arrays, by name and in its order, and the place that they are restored from."""

    tensors: dict[Any, Any]
    saved: Saved


class Stage(enum.IntEnum):
    """The order of loading. Any other object may draw random numbers as it loads."""

    WEIGHTS = 0
    OPTIMIZERS = 1
    OTHERS = 2
    GENERATORS = 3


class Holder:
    """For any object with `state_dict` and `load_state_dict`. It serves one save or restore."""

    stage = Stage.OTHERS
    is_tried_first = False
    """Whether it is loaded before any array is overwritten, and undone if anything fails. That
    is not for unknown code, which may read the restored weights or add to what the object has."""
    hint = ""
    """Added to the error if the template does not fit."""

    def __init__(self, live: Any) -> None:
        self.live = live
        self.before: Any = None
        """The state when `template` was called. None if the object had none to give."""

    def settle(self) -> None:
        """Does now whatever taking its state would do to the state of other objects."""

    def state(self) -> Any:
        return self.live.state_dict()

    def template(self, saved: Saved) -> Any:
        try:
            self.before = self.state()
        except Exception:  # One that has not run yet need not have a state.
            return None
        return saved.anything(self.before)

    def weights(self) -> dict[Any, Any]:
        """By name, the arrays among which an optimizer may find its parameters."""
        return {}

    def misfits(self, state: Any) -> Iterator[tuple[Path, str]]:
        """The arrays that `state` shares with the template have not been written yet."""
        return iter(())

    def load(self, state: Any) -> None:
        self.live.load_state_dict(state)

    def try_load(self, state: Any) -> None:
        """The call that `is_tried_first` asks for. Undoing it uses this too."""
        self.load(state)

    def undoer(self, copy: Callable[[Any], Any]) -> Callable[[], None]:
        """What takes the next `try_load` back. `copy` copies all of a state that it may change."""
        state, attributes = copy(self.before), dict(getattr(self.live, "__dict__", {}))

        def undo() -> None:
            try:
                if state is not None:
                    self.try_load(state)
            finally:
                if hasattr(self.live, "__dict__"):
                    vars(self.live).clear()
                    vars(self.live).update(attributes)

        return undo


class Generator(Holder):
    """For a random generator. Loading the same state twice does no harm."""

    stage = Stage.GENERATORS
    is_tried_first = True

    def position(self) -> Hashable:
        """It changes as numbers are drawn, and is quick to get and to compare."""
        return _comparable(self.state())


def _comparable(state: Any) -> Hashable:
    if isinstance(state, dict):
        return tuple(map(_comparable, state.values()))
    return bytes(state.tobytes()) if hasattr(state, "tobytes") else repr(state)


class Live(NamedTuple):
    """A row for a class and its subclasses."""

    place: str | type
    holder: type[Holder]
