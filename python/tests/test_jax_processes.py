"""One manager in the processes of a `jax.distributed` job. jax_job.py has most of the checks."""

import signal

import numpy as np
from jax_launch import free_port, run_together

import nestbuf


def test_two_processes_save_a_run_which_one_or_three_resume(tmp_path, s3):
    port = free_port()
    run_together("jax_job.py", [["save_a_run", tmp_path, port, "2", rank] for rank in "01"])
    manager = nestbuf.CheckpointManager(tmp_path / "run")
    step, state = manager.restore(framework="numpy")
    assert (step, manager.steps()) == (4, [3, 4])
    assert np.array_equal(state["grid"], np.arange(12 * 24).reshape(12, 24) + 4)

    port = free_port()
    ranks = [["resume", tmp_path, port, "3", rank] for rank in "012"]
    run_together("jax_job.py", ranks, statuses=[0, 0, -signal.SIGKILL])
