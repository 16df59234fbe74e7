"""Saving from a CUDA device and loading to one. Without such a device it measures nothing."""

from __future__ import annotations

import itertools
import tempfile
from pathlib import Path

import safetensors.torch
import torch
import workloads
from harness import Call, Report, in_turn

import nestbuf

DEVICE = "cuda"
ROUNDS = 7


def stall(report: Report, folder: Path, state: dict[str, torch.Tensor]) -> None:
    pinned = {key: torch.empty(x.shape, dtype=x.dtype, pin_memory=True) for key, x in state.items()}
    steps = itertools.count()

    def bare_copy() -> None:
        for key, tensor in state.items():
            pinned[key].copy_(tensor, non_blocking=True)
        torch.cuda.synchronize()

    with nestbuf.CheckpointManager(folder / "run", keep=1) as manager:
        calls: dict[str, Call] = {
            "nestbuf": lambda: manager.save(next(steps), state),
            "pinned copy": bare_copy,
        }
        times = in_turn(calls, ROUNDS, manager.wait)
    report.cost("stall of a background save of big", times, 1.2)


def load(report: Report, folder: Path, state: dict[str, torch.Tensor]) -> None:
    ours, theirs = folder / "a.nestbuf", folder / "a.safetensors"
    nestbuf.save(ours, state)
    safetensors.torch.save_file(state, theirs)
    calls: dict[str, Call] = {
        "nestbuf": lambda: (nestbuf.load(ours, device=DEVICE), torch.cuda.synchronize()),
        "safetensors": lambda: (
            safetensors.torch.load_file(theirs, DEVICE),
            torch.cuda.synchronize(),
        ),
    }
    report.speedup("load of big to the device", in_turn(calls, ROUNDS), 1.5)


def main() -> None:
    if not torch.cuda.is_available():
        print("There is no CUDA device.")
        return
    report = Report("torch", "safetensors")
    state = {key: torch.from_numpy(x).to(DEVICE) for key, x in workloads.big().items()}
    with tempfile.TemporaryDirectory(dir=".") as folder:
        stall(report, Path(folder), state)
        load(report, Path(folder), state)


if __name__ == "__main__":
    main()
