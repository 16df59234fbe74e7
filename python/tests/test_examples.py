"""Each training example is killed, resumed in a new process, and ends as if it never had been."""

import pathlib
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import nestbuf

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples" / "python"

# Runs a script, and has it killed on the spot once it has printed a line that starts so.
KILLED_AT = """
import os, runpy, signal, sys
line, sys.argv = sys.argv[1], sys.argv[2:]
def print_or_die(text, **options):
    if text.startswith(line):
        os.kill(os.getpid(), signal.SIGKILL)
runpy.run_path(sys.argv[0], {"print": print_or_die}, "__main__")
"""


def run(*arguments, status=0):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stdout.splitlines()


def last_step(folder, step=30):
    return nestbuf.dumps(nestbuf.load(folder / f"step-{step:08}"))


@pytest.mark.parametrize("name", ["train_torch.py", "train_flax.py"])
def test_a_killed_run_ends_bit_identical(tmp_path, name):
    script, whole, killed = EXAMPLES / name, tmp_path / "whole", tmp_path / "killed"
    with ThreadPoolExecutor() as pool:
        uninterrupted = pool.submit(run, script, whole)
        # The save of step 15 has just begun in the background.
        run("-c", KILLED_AT, "step 15:", script, killed, status=-signal.SIGKILL)
        resumed, losses = run(script, killed), uninterrupted.result()
    assert len(losses) == 30
    assert resumed in (losses[10:], losses[15:])
    assert last_step(killed) == last_step(whole)
    assert sorted(path.name for path in killed.iterdir()) == [
        ".lock",
        "step-00000025",
        "step-00000030",
    ]


# Imports PyTorch once, and forks each life of the run from there.
PREEMPTED = """
import os, random, runpy, signal, sys, time
import nestbuf, torch._dynamo  # The optimizer would import it in each life.
script, whole, stopped = sys.argv[1:]

def live(folder, stop=None):
    output, input = os.pipe()
    if (child := os.fork()) == 0:
        os.dup2(input, 1)
        torch.set_num_threads(1)
        os._exit(runpy.run_path(script)["main"](folder))
    os.close(input)
    with open(output) as lines:
        last = "".join(lines.readline() for _ in range(choices.randint(1, 30))).splitlines()[-1:]
        if stop:
            time.sleep(choices.uniform(0, 0.005))
            os.kill(child, stop)
        last = ["", *last, *lines][-1]
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), last

choices = random.Random(0)
assert live(whole)[0] == 0
for _ in range(100):
    status, last = live(stopped, choices.choice([signal.SIGTERM, signal.SIGKILL]))
    if status == 0:
        break
    if status == 128 + signal.SIGTERM:  # It has saved the very step that it got to.
        assert os.path.exists(f"{stopped}/step-{int(last[5:].split(':')[0]):08}/index.nestbuf")
    print(status, flush=True)
"""


def test_a_run_that_is_stopped_at_random_ends_bit_identical_and_tidy(tmp_path):
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    statuses = run("-c", PREEMPTED, EXAMPLES / "train_preemptible.py", whole, stopped)
    assert {"143", "-9"} <= set(statuses) <= {"143", "-9", "-15"}
    assert last_step(stopped, 200) == last_step(whole, 200)
    lock, *steps = sorted(stopped.iterdir())
    assert lock.name == ".lock" and len(steps) in (
        2,
        3,
    )  # A kill may come before the last deletion.
    for step in steps:
        assert sorted(file.name[:10] for file in step.iterdir()) == ["index.nest", "part-00000"]
