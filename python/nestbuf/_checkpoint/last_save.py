"""Sees a manager's last background save through, when the manager is dropped or Python exits.

The library itself waits for a save to a local folder. But a save to a URL needs the threads of the
store's client, and a joint save needs the job's coordination service. Python takes both down at
exit, so such a save is `watch`ed, and is waited for before that.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import threading
import time
import warnings
from collections.abc import Iterator

from .. import _core

_watched: set[_core.checkpoint.Manager] = set()
_is_exiting = False


@contextlib.contextmanager
def turn(native: _core.checkpoint.Manager, stacklevel: int = 4) -> Iterator[None]:
    """Waits for the save in flight where Ctrl-C can stop the wait. Passes on the warnings."""
    while native.is_saving():
        time.sleep(0.002)
    try:
        yield
    finally:
        for line in native.take_warnings():
            warnings.warn(line, stacklevel=stacklevel)


def _settle(native: _core.checkpoint.Manager) -> None:
    """The error of a failed save is left with the library, which makes it the exit status."""
    with turn(native):
        _watched.discard(native)


def dropped(native: _core.checkpoint.Manager) -> None:
    """A manager's finalizer. The garbage collector may call it on a thread that the save needs."""
    is_main = threading.get_ident() == threading.main_thread().ident
    if is_main or native not in _watched or not native.is_saving():
        _settle(native)
    else:
        _thread.start_new_thread(_settle, (native,))  # `Thread` takes locks that may be held.


def _at_exit() -> None:
    global _is_exiting
    _is_exiting = True
    for native in _watched.copy():
        _settle(native)


@functools.cache
def _hook_exit() -> bool:
    """Returns False if it is too late. Python closes all thread pools before it runs `atexit`."""
    try:
        import concurrent.futures.thread  # noqa: F401  (Its hook must come first, to run last.)

        threading._register_atexit(_at_exit)  # type: ignore[attr-defined]
    except RuntimeError:
        return False
    return True


@contextlib.contextmanager
def watch(native: _core.checkpoint.Manager) -> Iterator[None]:
    """Around the start of a save. Once Python is exiting, this waits for the save to end."""
    is_hooked = _hook_exit()
    _watched.add(native)
    try:
        yield
    finally:
        if _is_exiting or not is_hooked:
            _settle(native)
