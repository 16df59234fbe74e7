"""Flax's NNX objects, such as modules, optimizers and `Rngs`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .holders import Holder, Live, Path, Saved, Stage
from .type_rows import locate


class _Nnx(Holder):
    stage = Stage.WEIGHTS

    def state(self) -> Any:
        return locate("flax.nnx:state", False)(self.live)

    def template(self, saved: Saved) -> Any:
        self.before = self.state()
        return self.before

    def misfits(self, state: Any) -> Iterator[tuple[Path, str]]:
        if state and not self.before:  # An empty template takes anything.
            yield (), f"state is saved here, but this {type(self.live).__name__} has none"

    def load(self, state: Any) -> None:
        locate("flax.nnx:update", False)(self.live, state)


# Their base class was `Object` before it was `Pytree`.
ROWS = (Live("flax.nnx:Pytree", _Nnx), Live("flax.nnx:Object", _Nnx))
