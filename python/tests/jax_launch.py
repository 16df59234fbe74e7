"""Starts the programs of the tests that need JAX set up in a way of their own."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


def run_together(script, argument_lists, statuses=None):
    program = [sys.executable, Path(__file__).with_name(script)]
    # gRPC would go through a proxy even to reach this machine.
    env = {name: text for name, text in os.environ.items() if "proxy" not in name.lower()}
    with contextlib.ExitStack() as stack:
        processes = []
        for arguments in argument_lists:
            processes.append(stack.enter_context(subprocess.Popen([*program, *arguments], env=env)))
            stack.callback(processes[-1].kill)
        waiting = dict(zip(processes, statuses or [0] * len(processes), strict=True))
        deadline = time.monotonic() + 200
        while waiting:  # Those that wait for a failed one would do so for minutes.
            for process in [each for each in waiting if each.poll() is not None]:
                assert process.returncode == waiting.pop(process)
            assert time.monotonic() < deadline
            time.sleep(0.02)
