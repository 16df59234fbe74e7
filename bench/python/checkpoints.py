"""Saving and loading, with checksums on, against safetensors, PyTorch and Orbax.

Files are read from the page cache unless a row says cold. Each save makes a new file; deleting it
is not timed.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import orbax.checkpoint
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
import workloads
from harness import (
    Call,
    Report,
    Times,
    evict,
    in_turn,
    medians,
    one_core,
    run_parts,
    seconds_per_call,
)

import nestbuf

PEAK_OF_A_LOAD = """
import sys, numpy, nestbuf
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
before = peak()
state = nestbuf.load(sys.argv[1])
print(peak() - before)
"""
LOAD_IN_A_NEW_PROCESS = """
import sys, time, numpy, nestbuf, safetensors.numpy
load = nestbuf.load if sys.argv[1].endswith(".nestbuf") else safetensors.numpy.load_file
start = time.perf_counter()
state = load(sys.argv[1])
print(time.perf_counter() - start)
"""


def time_saves(folder: Path, state: Any, durable: bool, rounds: int) -> Times:
    path = folder / "saved"

    def theirs() -> None:
        safetensors.numpy.save_file(state, path)
        if durable:
            with open(path, "rb") as file:
                os.fsync(file.fileno())

    def clean() -> None:
        path.unlink()
        os.sync()

    os.sync()
    calls = {"nestbuf": lambda: nestbuf.save(path, state, durable), "safetensors": theirs}
    return in_turn(calls, rounds, clean)


def loaders(folder: Path, state: Any) -> dict[str, Call]:
    nestbuf.save(folder / "a.nestbuf", state)
    safetensors.numpy.save_file(state, folder / "a.safetensors")
    os.sync()
    return {
        "nestbuf": lambda: nestbuf.load(folder / "a.nestbuf"),
        "safetensors": lambda: safetensors.numpy.load_file(folder / "a.safetensors"),
    }


def load_of_safetensors(report: Report, file: Path, name: str, rounds: int) -> None:
    """Both read the same safetensors file into arrays that own their memory."""
    calls = {
        "nestbuf": lambda: nestbuf.load(file),
        "safetensors": lambda: safetensors.numpy.load_file(file),
    }
    report.speedup(f"load of {name} from safetensors", in_turn(calls, rounds), 1)


def load_in_new_processes(folder: Path, rounds: int, pause: float) -> Times:
    """Within a pause, a virtual machine may hand its free memory back to its host."""
    times: dict[str, list[float]] = {"nestbuf": [], "safetensors": []}
    for turn in range(rounds):
        for name in list(times)[:: -1 if turn % 2 else 1]:
            time.sleep(pause)
            command = [sys.executable, "-c", LOAD_IN_A_NEW_PROCESS, folder / f"a.{name}"]
            times[name].append(float(subprocess.check_output(command)))
    return medians(times)


def new_process(report: Report, folder: Path, rounds: int) -> None:
    loaders(folder, workloads.big())
    for label, pause in (("idle machine", 4), ("after another", 0)):
        times = load_in_new_processes(folder, rounds, pause)
        report.speedup(f"load of big in a new process, {label}", times, 3)


def large(report: Report, folder: Path, name: str, state: Any, rounds: int) -> None:
    report.speedup(f"durable save of {name}", time_saves(folder, state, True, rounds), 1.1)
    torch.save({key: torch.from_numpy(array) for key, array in state.items()}, folder / "a.pt")
    calls = loaders(folder, state) | {"torch.load": lambda: torch.load(folder / "a.pt")}
    report.speedup(f"verified load of {name}", in_turn(calls, rounds), 1)
    load_of_safetensors(report, folder / "a.safetensors", name, rounds)
    peak = int(
        subprocess.check_output([sys.executable, "-c", PEAK_OF_A_LOAD, folder / "a.nestbuf"])
    )
    ratio = peak / sum(array.nbytes for array in state.values())
    label, result = f"peak memory of a load of {name}", f"{ratio:.2f} of the payload"
    report.line(label, result, "at most 1.1", "", ratio <= 1.1)


def big(report: Report, folder: Path, rounds: int) -> None:
    state = workloads.big()
    large(report, folder, "big", state, rounds)
    calls = loaders(folder, state)
    mapped = {"safetensors.torch": lambda: safetensors.torch.load_file(folder / "a.safetensors")}
    times = in_turn({"nestbuf": calls["nestbuf"], **mapped}, rounds)
    report.speedup("verified load of big, against mapping", times)
    calls["torch.load"] = lambda: torch.load(folder / "a.pt")
    with one_core():
        report.speedup("verified load of big, one thread", in_turn(calls, rounds))
        report.speedup("durable save of big, one thread", time_saves(folder, state, True, rounds))
    evict(folder)
    report.speedup("verified load of big, cold", in_turn(calls, rounds, lambda: evict(folder)))


def gpt2(report: Report, folder: Path, rounds: int) -> None:
    file = huggingface_hub.hf_hub_download("openai-community/gpt2", "model.safetensors")
    large(report, folder, "gpt2", safetensors.numpy.load_file(file), rounds)


def against_orbax(report: Report, folder: Path, rounds: int) -> None:
    state = workloads.big()
    peer = orbax.checkpoint.StandardCheckpointer()
    ours, theirs = folder.resolve() / "a.nestbuf", folder.resolve() / "orbax"

    def save_theirs() -> None:
        peer.save(theirs, state)
        peer.wait_until_finished()

    def clean() -> None:
        ours.unlink(missing_ok=True)
        shutil.rmtree(theirs, ignore_errors=True)
        os.sync()

    calls: dict[str, Call] = {"nestbuf": lambda: nestbuf.save(ours, state), "Orbax": save_theirs}
    report.speedup("durable save of big, against Orbax", in_turn(calls, rounds, clean))
    for save in calls.values():
        save()
    calls = {"nestbuf": lambda: nestbuf.load(ours), "Orbax": lambda: peer.restore(theirs, state)}
    report.speedup("verified load of big, against Orbax", in_turn(calls, rounds))


def many(report: Report, folder: Path, rounds: int) -> None:
    state = workloads.many()
    key = list(state)[len(state) // 2]

    def ours() -> Any:
        with nestbuf.open(folder / "a.nestbuf") as file:
            return file[key]

    def theirs() -> Any:
        with safetensors.safe_open(folder / "a.safetensors", "numpy") as file:
            return file.get_tensor(key)

    report.speedup("save of many", time_saves(folder, state, False, rounds), 5)
    report.speedup("load of many", in_turn(loaders(folder, state), rounds), 5)
    load_of_safetensors(report, folder / "a.safetensors", "many", rounds)
    calls = {"nestbuf": ours, "safetensors": theirs}
    report.speedup("open many, read one leaf", in_turn(calls, rounds), 20)


def bytes_written() -> int:
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def first_saves(folder: Path, state: Any, memcpy: Call, rounds: int, reserve: bool) -> Times:
    """Each round has a new manager, and the pause stands for the first steps of training."""
    times: dict[str, list[float]] = {"nestbuf": [], "memcpy": []}
    for step in range(rounds):
        with nestbuf.CheckpointManager(folder / f"first-{reserve}", keep=1) as run:
            if reserve:
                run.reserve(state)
            time.sleep(4)
            times["memcpy"].append(seconds_per_call(memcpy, 1))
            times["nestbuf"].append(seconds_per_call(partial(run.save, step, state), 1))
    return medians(times)


def manager(report: Report, folder: Path, rounds: int) -> None:
    state = workloads.big()
    source = np.concatenate(list(state.values()))
    memcpy = partial(np.copyto, source.copy(), source)
    times = first_saves(folder, state, memcpy, rounds // 3 + 1, reserve=False)
    report.cost("first background save of big / memcpy", times)
    times = first_saves(folder, state, memcpy, rounds // 3 + 1, reserve=True)
    report.cost("the same after `reserve`", times, 1.5)
    steps = iter(range(1000))
    with nestbuf.CheckpointManager(folder / "full", keep=1) as run:
        run.save(next(steps), state)
        run.wait()
        start = bytes_written()
        calls = {"nestbuf": lambda: run.save(next(steps), state), "memcpy": memcpy}
        report.cost("later background save of big / memcpy", in_turn(calls, rounds, run.wait), 1.5)
        full = (bytes_written() - start) / rounds
    with nestbuf.CheckpointManager(folder / "incremental", keep=1, incremental=True) as run:
        shares = []
        for step in range(4):
            for array in list(state.values())[::20]:
                array += 1
            start = bytes_written()
            run.save(step, state)
            run.wait()
            shares.append((bytes_written() - start) / full)
        each = ", ".join(f"{share:.1%}" for share in shares)
        label, result = "incremental step, 95% frozen", f"{shares[-1]:.1%} of the bytes"
        report.line(label, result, "at most 10%", f"steps in turn: {each}", shares[-1] <= 0.1)


def main() -> None:
    parts = {
        "process": new_process,
        "big": big,
        "gpt2": gpt2,
        "many": many,
        "orbax": against_orbax,
        "manager": manager,
    }
    run_parts(__doc__, parts, 15, "numpy", "safetensors", "torch", "orbax-checkpoint")


if __name__ == "__main__":
    main()
