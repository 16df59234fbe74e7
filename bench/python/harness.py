"""Times nestbuf and its peers in turn, and prints each ratio beside its target."""

from __future__ import annotations

import argparse
import gc
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from itertools import repeat
from pathlib import Path

Call = Callable[[], object]


class Seconds(float):
    """The median of some rounds, which it keeps."""

    rounds: Sequence[float]

    def __new__(cls, rounds: Sequence[float]) -> Seconds:
        self = super().__new__(cls, statistics.median(rounds))
        self.rounds = rounds
        return self

    def __getnewargs__(self) -> tuple[Sequence[float]]:
        return (self.rounds,)


Times = Mapping[str, Seconds]


def medians(rounds: Mapping[str, Sequence[float]]) -> Times:
    return {name: Seconds(each) for name, each in rounds.items()}


def ratio_of(above: Seconds, below: Seconds) -> tuple[float, str]:
    """Takes the ratio within each round. Gives the median, and the lowest and highest as text."""
    each = [a / b for a, b in zip(above.rounds, below.rounds, strict=True)]
    return statistics.median(each), f"({min(each):.3g} to {max(each):.3g})"


def seconds_per_call(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in repeat(None, count):
        call()
    return (time.perf_counter() - start) / count


def measure(calls: Mapping[str, Call], rounds: int = 11, batch: float = 0.01) -> Times:
    """The median seconds of each call. A round runs each in turn, for about `batch` seconds."""
    counts = {}
    for name, call in calls.items():
        call()  # Or else what only the first call does, such as an import, would set the count.
        count = 1
        while (each := seconds_per_call(call, count)) * count < batch / 4:
            count *= 4
        counts[name] = max(1, round(batch / each))
    times: dict[str, list[float]] = {name: [] for name in calls}
    gc.collect()
    for _ in range(rounds):
        for name, call in calls.items():
            times[name].append(seconds_per_call(call, counts[name]))
    return medians(times)


def in_turn(calls: Mapping[str, Call], rounds: int, after: Call = lambda: None) -> Times:
    """The median seconds of each call. Neither `after` nor freeing a result is timed."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(rounds):
        for name, call in list(calls.items())[:: -1 if turn % 2 else 1]:  # No one is always first.
            start = time.perf_counter()
            result = call()
            times[name].append(time.perf_counter() - start)
            del result
            after()
    return medians(times)


def evict(folder: Path) -> None:
    """Drops the folder's files from the page cache."""
    for path in folder.iterdir():
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def one_core() -> Iterator[None]:
    """nestbuf starts a thread for each core that it may use."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def durations(times: Times) -> str:
    return ", ".join(f"{name} {duration(seconds)}" for name, seconds in times.items())


class Report:
    """Prints a row for each measure, in the form that report.py reads."""

    def __init__(self, *distributions: str) -> None:
        versions = ", ".join(f"{name} {metadata.version(name)}" for name in distributions)
        if versions:
            self.line("versions", "", "", versions)

    def line(self, label: str, result: str, target: str, detail: str, met: bool = True) -> None:
        target += "" if met else " **missed**"
        print(f"{label:<48} | {result:<22} | {target:<20} | {detail}", flush=True)

    def speedup(self, label: str, times: Times, target: float = 0) -> None:
        """`target` is the least speed-up of "nestbuf" over the fastest of the others, if any."""
        fastest = min(times[name] for name in times if name != "nestbuf")
        ratio, spread = ratio_of(fastest, times["nestbuf"])
        result, wanted = f"{ratio:.3g}x {spread}", f"{target:g}x" if target else ""
        self.line(label, result, wanted, durations(times), ratio >= target)

    def cost(self, label: str, times: Times, limit: float = 0) -> None:
        """The first time may be at most `limit` times the second, if there is a limit."""
        ratio, spread = ratio_of(*times.values())
        result, wanted = f"{ratio:.3g} {spread} of the time", f"at most {limit:g}" if limit else ""
        self.line(label, result, wanted, durations(times), not limit or ratio <= limit)

    def compare(
        self, label: str, ours: Call, peers: Mapping[str, Call], target: float, rounds: int = 11
    ) -> None:
        self.speedup(label, measure({"nestbuf": ours, **peers}, rounds), target)


def run_parts(
    description: str | None,
    parts: Mapping[str, Callable[[Report, Path, int], None]],
    rounds: int,
    *distributions: str,
) -> None:
    """Runs the parts that the command line names, each in a new folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--folder", default=".", help="on the disk to measure")
    parser.add_argument("--rounds", type=int, default=rounds)
    options = parser.parse_args()
    report = Report(*distributions)
    for name in options.only:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            parts[name](report, Path(folder).resolve(), options.rounds)
