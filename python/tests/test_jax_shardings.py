"""JAX arrays on several devices and in several processes. jax_programs.py has the checks."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path


def _run_together(*argument_lists):
    program = [sys.executable, Path(__file__).with_name("jax_programs.py")]
    # gRPC would go through a proxy even to reach this machine.
    env = {name: text for name, text in os.environ.items() if "proxy" not in name.lower()}
    with contextlib.ExitStack() as stack:
        processes = []
        for arguments in argument_lists:
            process = subprocess.Popen(
                [*program, *arguments], stderr=subprocess.PIPE, text=True, env=env
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            errors = process.communicate(timeout=200)[1]
            assert process.returncode == 0, errors


def test_every_sharding_is_saved_hashed_and_restored(tmp_path):
    _run_together(["shardings", tmp_path])


def test_an_array_that_no_process_holds_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    _run_together(*(["two_processes", tmp_path, port, rank] for rank in "01"))
