"""The `progress=` of long calls: a function, or True for a tqdm bar."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Listener: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = "Listener | bool | None"


class _Bar:
    """Draws a bar for each stage of a call. tqdm closes one that an error leaves unfinished."""

    def __init__(self, label: str) -> None:
        try:
            from tqdm.auto import tqdm  # type: ignore[import-untyped, unused-ignore]
        except ImportError as error:
            raise ImportError("progress=True needs tqdm: pip install 'nestbuf[tqdm]'") from error
        self._tqdm, self._label = tqdm, label
        self._bar: Any = None

    def __call__(self, done: int, total: int) -> None:
        if self._bar is None:
            units = {"unit": "B", "unit_scale": True, "unit_divisor": 1024}
            self._bar = self._tqdm(desc=self._label, total=total, leave=False, **units)
        self._bar.total = total
        self._bar.update(done - self._bar.n)
        if done >= total:
            self._bar.close()
            self._bar = None


def listener_for(progress: Progress, label: str) -> Listener | None:
    if isinstance(progress, bool | None):
        return _Bar(label) if progress else None
    if not callable(progress):
        raise TypeError("progress must be callable, or True for a bar")
    return progress
