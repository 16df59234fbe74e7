"""The C++ simulator and the Python learner of examples/messages, together."""

import os
import pathlib
import subprocess
import sys

import nestbuf

ROOT = pathlib.Path(__file__).parents[2]
SIMULATOR = pathlib.Path("examples/messages/simulator")


def simulator():
    """From the build that NESTBUF_BUILD names, or else from that of `./dev test gcc`."""
    build = pathlib.Path(os.environ.get("NESTBUF_BUILD", ROOT / "build-dev" / "gcc"))
    if not (build / "build.ninja").exists():
        build = ROOT / "build-dev" / "example"
        if not (build / "build.ninja").exists():
            options = ["-Dtests=false", "-Dexamples=true", "-Doptimization=0"]
            subprocess.run(["meson", "setup", build, ROOT, *options], check=True)
    subprocess.run(["ninja", "-C", build, SIMULATOR], check=True)
    return build / SIMULATOR


def test_the_learner_learns_from_the_simulator(tmp_path):
    command = [sys.executable, ROOT / "examples/messages/learner.py", simulator(), tmp_path / "log"]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    transports = [line.partition(":")[0] for line in lines]
    assert transports == ["through_pipe"] * 5 + ["through_shared_memory"] * 5
    rewards = [float(line.split()[-1]) for line in lines]
    assert rewards[0] < -1 < rewards[4] < rewards[-1] <= 0
    assert rewards[-1] > -0.01
    log = nestbuf.Log(tmp_path / "log")
    assert log[:]["step"].tolist() == 2 * list(range(320))
