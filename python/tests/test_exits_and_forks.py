"""A process that ends or forks while other threads are in the extension."""

import subprocess
import sys

import pytest

# Starts a daemon thread for each kind of call, and goes on once each has been through its call.
BUSY = """
import io, os, sys, threading, time
import numpy as np
import nestbuf

os.chdir(sys.argv[1])
large = {"w": np.ones(1 << 20), "step": 1}
data = nestbuf.dumps(large)
nestbuf.save("in.nestbuf", large, durable=False)
reader = nestbuf.open("in.nestbuf")
pause = lambda *_: time.sleep(0.001)

class Node: pass
class Leaf: pass
class Mortal:
    __del__ = pause
class SlowFile(io.BytesIO):
    def read(self, size=-1):
        pause()
        return super().read(size)

nestbuf.register_node(Node, lambda _: ([], pause()), lambda *_: pause())
nestbuf.register_leaf(Leaf, pause)

CALLS = [
    lambda: nestbuf.save("out.nestbuf", large, durable=False, threads=2, progress=pause),
    lambda: nestbuf.save(io.BytesIO(), large, threads=2),
    lambda: nestbuf.load("in.nestbuf", threads=2, progress=pause),
    lambda: nestbuf.load(SlowFile(data), threads=2),
    lambda: nestbuf.loads(data, like=large),
    lambda: reader["w"],
    lambda: nestbuf.structural_hash(large),
    lambda: nestbuf.cache_key([Leaf()]),
    lambda: nestbuf.tree_map(pause, [Node(), 1]),
    lambda: nestbuf.tree_map(id, nestbuf.tree_map(lambda _: Mortal(), [1, 2])),
    lambda: nestbuf.nest.map_structure(pause, {"a": 1}),
]

def start(calls):
    ready = threading.Semaphore(0)
    def repeat(call):
        call()
        ready.release()
        while True:
            call()
    for call in calls:
        threading.Thread(target=repeat, args=[call], daemon=True).start()
    for call in calls:
        assert ready.acquire(timeout=60)
"""


def run(script, folder):
    command = [sys.executable, "-c", BUSY + script, str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("lingers", [False, True])
def test_python_ends_while_daemon_threads_are_in_calls(tmp_path, lingers):
    script = f"""
start([*CALLS, lambda: nestbuf.cached(pause)(1)])
class Last:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)  # Every thread gets to ask for the GIL.
sys.last = Last() if {lingers} else None
"""
    run(script, tmp_path)


def test_a_call_that_is_made_while_python_ends_finishes(tmp_path):
    script = """
class Last:
    def __del__(self):
        assert sys.is_finalizing()
        os.write(1, b"%d" % nestbuf.load(SlowFile(data), threads=2)["w"].sum())
import gc
gc.disable()
last = Last()
last.cycle = last
del last
gc.enable()
"""
    assert run(script, tmp_path) == str(1 << 20)


def test_a_child_works_that_was_forked_while_threads_were_in_calls(tmp_path):
    script = """
import signal, warnings
warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about forking with threads.
start(CALLS)
for _ in range(5):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        for call in CALLS:
            call()
        os._exit(0 if nestbuf.structural_equal(nestbuf.load("out.nestbuf"), large) else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
    run(script, tmp_path)
