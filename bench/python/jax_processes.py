"""A manager in two JAX processes, with checksums and fsync on, against Orbax with its defaults.

Files are read from the page cache. Each save is a new step; deleting it is not timed.
"""

from __future__ import annotations

import argparse
import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import workloads
from harness import Call, Report, medians

PROCESSES = 2


def compare(folder: Path, rounds: int) -> None:
    import jax
    import orbax.checkpoint as ocp
    from jax.experimental.multihost_utils import sync_global_devices

    import nestbuf

    mesh = jax.make_mesh((PROCESSES,), ("x",))
    report = Report("jax", "orbax-checkpoint") if jax.process_index() == 0 else None
    ours, theirs = nestbuf.CheckpointManager(folder / "ours"), ocp.StandardCheckpointer()
    steps = itertools.count(1)

    def sharding(*spec: str | None) -> Any:
        return jax.NamedSharding(mesh, jax.P(*spec))

    def spread(matrix: Any) -> Any:
        return jax.make_array_from_callback(matrix.shape, sharding("x"), matrix.__getitem__)

    def together(label: str, calls: Mapping[str, Call], before: Mapping[str, Call]) -> None:
        times: dict[str, list[float]] = {name: [] for name in calls}
        for _, name in itertools.product(range(rounds), calls):
            before.get(name, os.sync)()
            sync_global_devices("before")
            start = time.perf_counter()
            jax.block_until_ready(calls[name]())
            sync_global_devices("after")
            times[name].append(time.perf_counter() - start)
        if report is not None:
            report.speedup(f"{label}, {PROCESSES} JAX processes", medians(times), 1)

    def clean_theirs() -> None:
        if jax.process_index() == 0:
            shutil.rmtree(folder / "theirs", ignore_errors=True)
        os.sync()

    state = {key: spread(x.reshape(512, -1)) for key, x in workloads.big().items()}
    saves: dict[str, Call] = {
        "nestbuf": lambda: (ours.save(next(steps), state), ours.wait()),
        "Orbax": lambda: (theirs.save(folder / "theirs", state), theirs.wait_until_finished()),
    }
    cleaning: dict[str, Call] = {
        "nestbuf": lambda: (ours.rewind(0), os.sync()),
        "Orbax": clean_theirs,
    }
    together("save of big", saves, cleaning)

    def restores(place: Any) -> dict[str, Call]:
        like = {k: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place) for k, x in state.items()}
        return {
            "nestbuf": lambda: ours.restore(like),
            "Orbax": lambda: theirs.restore(folder / "theirs", like),
        }

    together("restore of big", restores(sharding("x")), {})
    together("restore, split the other way", restores(sharding(None, "x")), {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--process", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.process:
        import jax

        rank, address, folder = options.process
        jax.distributed.initialize(address, PROCESSES, int(rank), coordinator_bind_address=address)
        compare(Path(folder).resolve(), options.rounds)
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    # gRPC would go through a proxy even to reach this machine.
    env = {name: text for name, text in os.environ.items() if "proxy" not in name.lower()}
    with tempfile.TemporaryDirectory(dir=".") as folder:
        command = [sys.executable, *sys.argv, "--process"]
        processes = [
            subprocess.Popen([*command, str(rank), address, folder], env=env)
            for rank in range(PROCESSES)
        ]
        sys.exit(max(abs(process.wait()) for process in processes))


if __name__ == "__main__":
    main()
