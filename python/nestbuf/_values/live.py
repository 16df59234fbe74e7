"""Which objects are live, and the random generators that belong to no framework."""

from __future__ import annotations

import contextvars
import random
import sys
from collections.abc import Callable
from typing import Any

from .._core import Rule
from .._errors import UnsupportedError
from .._frameworks import FRAMEWORKS, host
from .._frameworks.holders import Generator, Holder, Live
from .._frameworks.type_rows import locate

rule_in_template: contextvars.ContextVar[Callable[[Any], Rule | None]] = contextvars.ContextVar(
    "rule_in_template", default=lambda live: None
)
"""A restore sets this while its template has live objects."""


class _Random(Generator):
    def state(self) -> Any:
        try:
            version, words, gauss_next = self.live.getstate()
        except NotImplementedError:
            raise UnsupportedError("a SystemRandom has no state") from None
        array = host.import_numpy().array(words, "uint32")
        return {"version": version, "state": array, "gauss_next": gauss_next}

    def load(self, state: Any) -> None:
        self.live.setstate((state["version"], tuple(state["state"].tolist()), state["gauss_next"]))


class GlobalRandomState:
    """Stands, in a state, for the global generators of `random`, NumPy and PyTorch.

    It holds nothing itself: a save reads the generators, and a restore in place sets them. Those of
    PyTorch are saved if it is imported, for the CPU and for the devices that are in use.
    """

    __slots__ = ()

    def state_dict(self) -> dict[str, Any]:
        state = {"python": _Random(random).state()}
        for name, framework in FRAMEWORKS.items():
            is_used = name == "numpy" or sys.modules.get(name)
            if is_used and (generator := framework.global_generator()) is not None:
                state[name] = generator.state()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        _Random(random).load(state["python"])
        for name, framework in FRAMEWORKS.items():
            is_wanted = name in state and framework.is_installed()
            if is_wanted and (generator := framework.global_generator()) is not None:
                generator.load(state[name])

    def __repr__(self) -> str:
        return "nestbuf.GlobalRandomState()"


_ROWS = (Live(random.Random, _Random), Live(GlobalRandomState, Generator))


def holder_for(cls: type) -> type[Holder] | None:
    """None unless the objects of this class can hand out their state and take it back."""
    for row in (*_ROWS, *(row for each in FRAMEWORKS.values() for row in each.live)):
        base = locate(row.place, False) if isinstance(row.place, str) else row.place
        if base is not None and issubclass(cls, base):
            return row.holder
    has_protocol = all(callable(getattr(cls, n, None)) for n in ("state_dict", "load_state_dict"))
    return Holder if has_protocol else None
