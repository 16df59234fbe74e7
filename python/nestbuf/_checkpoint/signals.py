"""Holds Python's signal handlers back while a call cannot be entered again, or left halfway."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .. import _core

_SIGNALS = sorted(map(int, signal.valid_signals()))


def _set_handler(number: int, handler: Callable[[int, FrameType | None], Any]) -> None:
    """Changes only Python's side. A native library may have put its own handler before it."""
    _core.checkpoint.keeping_signal_action(number, lambda: signal.signal(number, handler))


@contextlib.contextmanager
def handlers_postponed(*, ctrl_c: bool = False) -> Iterator[None]:
    """A signal that arrives in the block is handled when the block ends.

    Ctrl-C still raises at once, unless `ctrl_c` has it wait as well.
    """
    if threading.current_thread() is not threading.main_thread():  # Only that one runs handlers.
        yield
        return
    arrived: dict[int, FrameType | None] = {}

    def deliver(number: int, handler: Callable[[int, FrameType | None], Any]) -> None:
        if number in arrived:
            handler(number, arrived.pop(number))

    # All handlers are back before the first one runs, and each runs even if another raises.
    with contextlib.ExitStack() as deliveries, contextlib.ExitStack() as swaps:
        for number in _SIGNALS:
            handler = signal.getsignal(number)
            if callable(handler) and (ctrl_c or handler is not signal.default_int_handler):
                deliveries.callback(deliver, number, handler)
                swaps.callback(_set_handler, number, handler)
                _set_handler(number, arrived.__setitem__)
        yield
