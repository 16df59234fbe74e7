"""Every use of a private part of `torch.distributed.checkpoint` (DCP). Tested on PyTorch 2.13.

DCP hands a storage backend less than it needs to be right: a flattened state whose keys are text,
and with plan caching the plans of an earlier save. The rest is taken from the variables of the DCP
functions that are calling. Where those are not as expected, the save or load is refused.
"""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata
from torch.distributed.checkpoint.planner import SavePlan

from .._errors import UnsupportedError

TESTED_ON = "2.13"

_SAVER = "torch.distributed.checkpoint.state_dict_saver"
_LOADER = "torch.distributed.checkpoint.state_dict_loader"
_UTILS = "torch.distributed.checkpoint.utils"


class Call(NamedTuple):
    """The `dcp.save` or `dcp.load` that is running on this thread."""

    state: Any
    """What the planner gets: a new dict, with the `state_dict()` of each `Stateful` object."""
    given: Any
    """What the user passed."""
    planner: Any
    rank: int
    ranks: int


def _frame_of(module: str, function: str) -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_code.co_name, frame.f_globals.get("__name__")) != (function, module):
        frame = frame.f_back
    return frame


def _unexpected(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"nestbuf.distributed found no {what}. It works only within dcp.save, dcp.async_save and "
        f"dcp.load, and is tested on PyTorch {TESTED_ON}; this is PyTorch {torch.__version__}"
    )


def _variable(module: str, function: str, name: str) -> Any:
    frame = _frame_of(module, function)
    value = None if frame is None else frame.f_locals.get(name)
    if value is None:
        raise _unexpected(f"caller {function} that has a {name}")
    return value


def _attribute(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise _unexpected(f"{type(owner).__name__}.{name}")
    return getattr(owner, name)


def _call(module: str, public: str, private: str) -> Call:
    state, planner, group = (
        _variable(module, private, name) for name in ("state_dict", "planner", "distW")
    )
    # The deprecated `save_state_dict` and `load_state_dict` pass the state on as it is.
    given = _variable(module, public, "state_dict") if _frame_of(module, public) else state
    rank, ranks = _attribute(group, "get_rank")(), _attribute(group, "get_world_size")()
    return Call(state, given, planner, rank, ranks)


def save_in_progress() -> Call:
    return _call(_SAVER, "save", "_save_state_dict")


def is_loading() -> bool:
    return _frame_of(_LOADER, "_load_state_dict") is not None


def load_in_progress() -> Call:
    return _call(_LOADER, "load", "_load_state_dict")


def whole_local_plan(plan: SavePlan, planner: Any) -> SavePlan:
    """A planner that caches plans gives an empty one where nothing has changed."""
    return plan if plan.usable else _attribute(planner, "plan")


def gathered_plans() -> list[Any]:
    """On the coordinator, the plans as the ranks sent them. A planner may drop `storage_data`."""
    return list(_variable(_UTILS, "reduce_scatter", "all_data"))


def scattered_plan() -> SavePlan:
    """This rank's plan as the coordinator sent it. A planner may put a cached one in its place."""
    return _variable(_SAVER, "_save_state_dict", "central_plan")  # type: ignore[no-any-return]


def local_chunk(tensor: Any) -> ChunkStorageMetadata:
    """Where this rank's shard of a `DTensor` lies."""
    return _attribute(tensor, "__create_chunk_list__")()[0]  # type: ignore[no-any-return]


@contextlib.contextmanager
def ctrl_c_held() -> Iterator[None]:
    """A Ctrl-C from now on takes effect when `dcp.load` returns.

    Only after the reader is done does DCP hand the values to the user's objects, and it would skip
    that on all ranks if one raised. It has no hook there, so its frame is traced. If a debugger is
    tracing already, Ctrl-C is held only until the block ends.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    arrived: list[FrameType | None] = []

    def hold(number: int, frame: FrameType | None) -> None:
        arrived.append(frame)

    def release() -> None:
        if signal.getsignal(signal.SIGINT) is hold:
            signal.signal(signal.SIGINT, handler)
        if arrived:
            handler(signal.SIGINT, arrived.pop())

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            sys.settrace(None)
            release()
        return trace

    load = _frame_of(_LOADER, "load") if sys.gettrace() is None else None
    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        if load is None:
            release()
        else:
            load.f_trace, load.f_trace_lines = trace, False
            sys.settrace(lambda *_: None)
