"""The processes of one job, as the framework that joined them shows them."""

from __future__ import annotations

from typing import Protocol


class Processes(Protocol):
    """They leave each other messages under keys, each of which is used once. Thread-safe."""

    rank: int
    count: int

    def put(self, key: str, text: str) -> None: ...

    def take(self, key: str, seconds: float) -> str | None:
        """Removes and returns a message, or None if it does not come in that time."""
