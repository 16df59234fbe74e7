"""The manager among signals, workers and exits."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import nestbuf
from nestbuf import CheckpointManager

PRELUDE = """
import multiprocessing, os, resource, signal, sys
import nestbuf, numpy as np
folder, state = sys.argv[1], {"w": np.ones(1 << 20)}
def terminate(done, total):
    signal.raise_signal(signal.SIGTERM)
"""


def run(tmp_path, code):
    script = tmp_path / "program.py"
    script.write_text(PRELUDE + textwrap.dedent(code))
    command = [sys.executable, script, tmp_path / "run"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return result, CheckpointManager(tmp_path / "run").steps()


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize(
    ("call", "steps"),
    [("save(2, state)", [1, 2]), ("save(1, state)", [1]), ("wait()", [1]), ("close()", [1])],
)
def test_a_signal_handler_may_call_the_manager_during_a_save(tmp_path, background, call, steps):
    code = f"""
        manager = nestbuf.CheckpointManager(folder, background={background}, durable=False)
        def handler(number, frame):
            manager.{call}
            sys.exit(7)
        signal.signal(signal.SIGTERM, handler)
        manager.save(1, state, progress=terminate)
    """
    result, saved = run(tmp_path, code)
    assert (result.returncode, result.stderr, saved) == (7, "", steps)


def test_a_handler_cannot_pass_another_state_off_as_saved(tmp_path):
    code = """
        manager = nestbuf.CheckpointManager(folder, durable=False)
        signal.signal(signal.SIGTERM, lambda *_: manager.save(1, "other"))
        manager.save(1, state, progress=terminate)
    """
    result, saved = run(tmp_path, code)
    assert "already saved" in result.stderr and saved == [1]


def test_ctrl_c_cancels_a_save_and_native_handlers_stay(tmp_path):
    code = """
        import faulthandler
        signal.signal(signal.SIGTERM, lambda *_: print("handled"))
        faulthandler.register(signal.SIGTERM, chain=True)
        manager = nestbuf.CheckpointManager(folder, durable=False)
        try:
            manager.save(1, state, progress=lambda *_: signal.raise_signal(signal.SIGINT))
        except KeyboardInterrupt:
            terminate(0, 0)
    """
    result, saved = run(tmp_path, code)
    assert (result.stdout, saved) == ("handled\n", [])
    assert "most recent call first" in result.stderr


def test_a_workers_step_is_there_when_it_has_ended(tmp_path):
    code = """
        kept = []
        def work(step):
            kept.append(nestbuf.CheckpointManager(folder))
            kept[0].save(step, state)
        def start(method, target, *arguments):
            worker = multiprocessing.get_context(method).Process(target=target, args=arguments)
            worker.start()
            worker.join()
        if __name__ == "__main__":
            start("fork", nestbuf.CheckpointManager(folder).save, 0, state)
            for step, method in enumerate(["fork", "forkserver", "spawn"], 1):
                start(method, work, step)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(work, [4])
    """
    result, saved = run(tmp_path, code)
    assert (result.returncode, result.stderr, saved) == (0, "", [0, 1, 2, 3, 4])


@pytest.mark.parametrize("ending", ["pass", "del manager", "sys.exit(0)", "manager.restore()"])
def test_a_failed_last_save_fails_the_program(tmp_path, ending):
    code = f"""
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        manager = nestbuf.CheckpointManager(folder, durable=False)
        manager.save(1, 1)
        manager.save(2, state)
        {ending}
    """
    result, saved = run(tmp_path, code)
    assert (result.returncode, saved) == (1, [1]) and "File too large" in result.stderr


def test_a_save_from_an_exit_handler_is_finished(tmp_path):
    code = """
        import atexit
        atexit.register(lambda: manager.save(1, state))
        manager = nestbuf.CheckpointManager(folder)
    """
    result, saved = run(tmp_path, code)
    assert (result.returncode, saved) == (0, [1])


def test_a_run_of_release_0_1_is_continued(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "tests/format/v1/run", tmp_path / "run")
    with CheckpointManager(tmp_path / "run", keep=2, incremental=True) as manager:
        step, state = manager.restore()
        manager.save(step + 1, state)
        assert manager.steps() == [2, 3]
        assert nestbuf.dumps(manager.restore()[1]) == nestbuf.dumps(manager.restore(step=2)[1])
    assert not manager.step_folder(1).exists()
    assert all(part.stat().st_nlink == 2 for part in manager.step_folder(3).glob("part-*"))
