"""NumPy's random generators."""

from __future__ import annotations

from typing import Any

from . import host
from .holders import Generator, Live


class _BitGenerator(Generator):
    """Its seed sequence is state too, since it decides what `spawn` gives."""

    @property
    def _bits(self) -> Any:
        return getattr(self.live, "bit_generator", self.live)

    def state(self) -> Any:
        state, seeds = dict(self._bits.state), getattr(self._bits, "seed_seq", None)
        if seeds is not None and type(seeds) is host.import_numpy().random.SeedSequence:
            state["seed_sequence"] = seeds.state
        return state

    def load(self, state: Any) -> None:
        numpy, state = host.import_numpy(), dict(state)
        seeds = state.pop("seed_sequence", None)
        if seeds is None or numpy.__version__.startswith("1."):  # There it cannot be replaced.
            self._bits.state = state
        else:
            self._bits.__setstate__((state, numpy.random.SeedSequence(**seeds)))


class _RandomState(Generator):
    def state(self) -> Any:
        return self.live.get_state(legacy=False)

    def load(self, state: Any) -> None:
        self.live.set_state(state)


ROWS = (
    Live("numpy.random:Generator", _BitGenerator),
    Live("numpy.random:BitGenerator", _BitGenerator),
    Live("numpy.random:RandomState", _RandomState),
)


def global_generator() -> Generator:
    return _RandomState(host.import_numpy().random)
