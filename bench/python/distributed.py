"""The DCP backend, with checksums on, against DCP's own files; and the cost of a large index.

Files are read from the page cache. Each save makes a new folder; deleting it is not timed.
"""

from __future__ import annotations

import ctypes
import functools
import multiprocessing
import os
import shutil
import statistics
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import workloads
from harness import Call, Report, Times, duration, medians, run_parts
from torch.distributed.checkpoint.metadata import MetadataIndex, TensorProperties
from torch.distributed.checkpoint.storage import WriteResult
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

import nestbuf
from nestbuf.distributed import Reader, Writer
from nestbuf.distributed._survey import Survey
from nestbuf.distributed._writer import Written

FORK = multiprocessing.get_context("fork")
RANKS = 2
TENSORS = 1000
INDEX_RANKS = (128, 256, 512, 1024)


def in_processes(*jobs: Call) -> Any:
    """Runs each job in a process of its own, and returns the result of the first."""
    results = FORK.SimpleQueue()
    first = FORK.Process(target=lambda: results.put(jobs[0]()))
    processes = [first, *(FORK.Process(target=job) for job in jobs[1:])]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise RuntimeError("a process failed")
    return results.get()


def together(calls: Mapping[str, Call], rounds: int, before: Call) -> Times:
    """The median seconds of each call, from when all ranks start until all are done."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            before()
            dist.barrier()
            start = time.perf_counter()
            call()
            dist.barrier()
            times[name].append(time.perf_counter() - start)
    return medians(times)


def big_on_rank(rank: int, folder: Path, rounds: int) -> dict[str, Times]:
    torch.set_num_threads(1)  # As torchrun has it.
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))

    def sharded(dim: int) -> dict[str, Any]:
        matrices = {key: torch.from_numpy(x).view(512, -1) for key, x in workloads.big().items()}
        return {
            key: distribute_tensor(matrix, mesh, [Shard(dim)], src_data_rank=None).clone()
            for key, matrix in matrices.items()
        }

    def clean() -> None:
        if rank == 0:
            for name in ("ours", "theirs"):
                shutil.rmtree(folder / name, ignore_errors=True)
            os.sync()

    def saves(sync: bool) -> dict[str, Call]:
        return {
            "nestbuf": lambda: dcp.save(
                state, storage_writer=Writer(folder / "ours", durable=sync)
            ),
            "FileSystemWriter": lambda: dcp.save(
                state, storage_writer=dcp.FileSystemWriter(folder / "theirs", sync_files=sync)
            ),
        }

    loads: dict[str, Call] = {
        "nestbuf": lambda: dcp.load(state, storage_reader=Reader(folder / "ours")),
        "FileSystemReader": lambda: dcp.load(
            state, storage_reader=dcp.FileSystemReader(folder / "theirs")
        ),
    }
    state = sharded(0)
    times = {
        "durable save of big": together(saves(True), rounds, clean),
        "save of big without fsync": together(saves(False), rounds, clean),
    }
    together({"clean": clean} | saves(True), 1, os.sync)
    times["load of big"] = together(loads, rounds, os.sync)
    once = Reader(folder / "ours", verify_first=False)
    unchecked = loads | {"nestbuf": lambda: dcp.load(state, storage_reader=once)}
    times["load of big, not verified first"] = together(unchecked, rounds, os.sync)
    state = sharded(1)
    times["load of big, split the other way"] = together(loads, rounds, os.sync)
    dist.destroy_process_group()
    return times


def big(report: Report, folder: Path, rounds: int) -> None:
    jobs = (functools.partial(big_on_rank, rank, folder, rounds) for rank in range(RANKS))
    for label, times in in_processes(*jobs).items():
        report.speedup(f"{label}, {RANKS} ranks", times, 1)


def cost_of(call: Call) -> tuple[float, int]:
    """Seconds, and the bytes by which resident memory peaked."""

    def status(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) << 10

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = status("VmRSS:"), time.perf_counter()
    call()
    return time.perf_counter() - start, status("VmHWM:") - before


def write_index(folder: Path, ranks: int) -> tuple[float, int]:
    """Each rank has one row of every tensor. Only the coordinator's last step is measured."""
    for name in ("one", "step"):
        shutil.rmtree(folder / name, ignore_errors=True)
    names = workloads.expert_keys(TENSORS)
    state = {name: torch.zeros(1, 16) for name in names}
    dcp.save(state, storage_writer=(recorder := Recorder(folder / "one")), no_dist=True)
    part = recorder.written
    (stored,) = (folder / "one").glob("part-*")
    writer = Writer(folder / "step")
    token = writer._begin([Survey({}, {}, {})])[0].token
    results = []
    for rank in range(ranks):
        os.link(stored, folder / f"step/part-{rank:05}-{token:016x}.nestbuf")
        rows = [(name, leaf, (rank, 0), dims) for name, leaf, _, dims in part.rows]
        results.append([WriteResult(MetadataIndex(""), 0, part._replace(rows=rows))])
    whole = dcp.TensorStorageMetadata(TensorProperties(), torch.Size([ranks, 16]), [])
    metadata = dcp.Metadata(dict.fromkeys(names, whole))
    return cost_of(lambda: writer.finish(metadata, results))


class Recorder(Writer):
    written: Written

    def finish(self, metadata: dcp.Metadata, results: list[list[WriteResult]]) -> None:
        self.written = results[0][0].storage_data


def index(report: Report, folder: Path, rounds: int) -> None:
    costs: dict[str, list[tuple[float, int]]] = {}
    for ranks in INDEX_RANKS:
        step = folder / "step"
        jobs: dict[str, Call] = {
            "write the index": functools.partial(write_index, folder, ranks),
            "open the index": functools.partial(cost_of, Reader(step).read_metadata),
            "open it and all parts": functools.partial(
                cost_of, functools.partial(nestbuf.open, step)
            ),
        }
        for label, job in jobs.items():
            runs = [in_processes(job) for _ in range(min(rounds, 3))]
            costs.setdefault(label, []).append(statistics.median_low(runs))
    for label, series in costs.items():
        first_time, first_memory = series[0]
        for ranks, (seconds, memory) in zip(INDEX_RANKS, series, strict=True):
            growth = max(seconds / first_time, memory / first_memory) / (ranks / INDEX_RANKS[0])
            result = f"{duration(seconds)}, {memory >> 20} MiB"
            detail = f"for each rank, {growth:.2f} times the cost at {INDEX_RANKS[0]}"
            report.line(
                f"{label}, {ranks} x {TENSORS} slices", result, "linear", detail, growth <= 1.5
            )


def main() -> None:
    parts = {"big": big, "index": index}
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.filterwarnings("ignore", "torch.distributed is disabled")
    run_parts(__doc__, parts, 7, "torch")


if __name__ == "__main__":
    main()
