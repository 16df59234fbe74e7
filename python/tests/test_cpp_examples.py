"""The examples in which a C++ program and a Python script work together."""

import os
import pathlib
import signal
import subprocess
import sys

import nestbuf

ROOT = pathlib.Path(__file__).parents[2]


def built(program):
    """From the build that NESTBUF_BUILD names, or else from that of `./dev test gcc`."""
    build = pathlib.Path(os.environ.get("NESTBUF_BUILD", ROOT / "build-dev" / "gcc"))
    if not (build / "build.ninja").exists():
        build = ROOT / "build-dev" / "example"
        if not (build / "build.ninja").exists():
            options = ["-Dtests=false", "-Dexamples=true", "-Doptimization=0"]
            subprocess.run(["meson", "setup", build, ROOT, *options], check=True)
    subprocess.run(["ninja", "-C", build, program], check=True)
    return build / program


def test_the_learner_learns_from_the_simulator(tmp_path):
    simulator = built("examples/messages/simulator")
    command = [sys.executable, ROOT / "examples/messages/learner.py", simulator, tmp_path / "log"]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    transports = [line.partition(":")[0] for line in lines]
    assert transports == ["through_pipe"] * 5 + ["through_shared_memory"] * 5
    rewards = [float(line.split()[-1]) for line in lines]
    assert rewards[0] < -1 < rewards[4] < rewards[-1] <= 0
    assert rewards[-1] > -0.01
    log = nestbuf.Log(tmp_path / "log")
    assert log[:]["step"].tolist() == 2 * list(range(320))


def test_the_disk_resumes_bit_for_bit_and_is_plotted(tmp_path):
    disk = built("examples/simulation/disk")
    killed, straight, image = tmp_path / "killed", tmp_path / "straight", tmp_path / "disk.png"
    for _ in range(2):
        with subprocess.Popen([disk, killed, str(10**9)], stdout=subprocess.PIPE) as process:
            # A save waits for the one before it, so after two, one is done and one is under way.
            lines = [process.stdout.readline() for _ in range(3)]
            process.kill()
        assert lines[-1].startswith(b"step")
        assert process.returncode == -signal.SIGKILL
    reached = nestbuf.load(killed).step
    assert reached >= 50

    def run(folder):
        command = [disk, folder, str(reached + 110)]
        return subprocess.check_output(command, text=True, timeout=300).splitlines()

    resumed, whole = run(killed), run(straight)
    assert (resumed[0], whole[0]) == (f"starting at step {reached}", "starting at step 0")
    assert resumed[-1] == whole[-1]
    assert resumed[-1].startswith("digest")

    world = nestbuf.load(killed)
    assert world.grains.mass.dtype == "float32"
    assert world.swallowed
    assert sorted([*world.grains.id.tolist(), *world.swallowed]) == list(range(2000))
    plot = [sys.executable, ROOT / "examples/simulation/plot.py", killed, image]
    assert f"{len(world.grains.id)} grains" in subprocess.check_output(plot, text=True, timeout=300)
    assert image.read_bytes().startswith(b"\x89PNG")
