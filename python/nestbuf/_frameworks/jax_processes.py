"""`Processes` over the coordination service of `jax.distributed`.

Its client is private to JAX. The public collectives would not do: they run on the devices, where a
background save would race with the training step, and they wait for a dead process without limit.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def _reaching_the_service() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("DEADLINE_EXCEEDED"):
            raise ConnectionError(f"JAX's coordination service failed: {error}") from error


class JaxProcesses:
    def __init__(self, state: Any) -> None:
        self.rank: int = state.process_id
        self.count: int = state.num_processes
        self._client = state.client

    def put(self, key: str, text: str) -> None:
        with _reaching_the_service():
            self._client.key_value_set(key, text)

    def take(self, key: str, seconds: float) -> str | None:
        with _reaching_the_service():
            text: str = self._client.blocking_key_value_get(key, max(int(seconds * 1000), 1))
            self._client.key_value_delete(key)
            return text
        return None


_parents_clients: list[object] = []


def _state() -> Any:
    return getattr(sys.modules.get("jax._src.distributed"), "global_state", None)


# A forked child, such as a data loader's worker, is no process of the job.
os.register_at_fork(
    after_in_child=lambda: _parents_clients.append(getattr(_state(), "client", None))
)


def current() -> JaxProcesses | None:
    state = _state()
    if state is None or state.client is None or state.client in _parents_clients:
        return None
    return JaxProcesses(state) if state.num_processes > 1 else None
