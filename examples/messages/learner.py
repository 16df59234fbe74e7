"""Learns from a C++ simulator: logs what it sees, samples batches, and sends weights back.

usage: learner.py SIMULATOR LOG, where SIMULATOR is the program built from simulator.cpp.
The first rounds come through a pipe, and the others through shared memory.
"""

import contextlib
import itertools
import mmap
import subprocess
import sys
import tempfile

import numpy as np

import nestbuf

ROUNDS, STEPS_PER_ROUND = 5, 64
# The paths and dtypes of the simulator's struct, so each side reads the other's messages.
SCHEMA = nestbuf.Schema(
    {"pos": np.zeros(3, np.float32), "best_push": np.float32(0), "reward": 0.0, "step": 0}
)


@contextlib.contextmanager
def started(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as simulator:
        receiver = nestbuf.Receiver(simulator.stdout)
        with simulator.stdin, nestbuf.Sender(simulator.stdin) as sender:
            yield sender, receiver
        if list(receiver):  # This waits for the end of the simulator's stream.
            raise RuntimeError("the simulator sent more than was asked for")


def through_pipe(program, weights):
    with started(program) as (sender, receiver):
        for _ in range(ROUNDS):
            sender.send(weights)
            yield list(itertools.islice(receiver, STEPS_PER_ROUND))


def through_shared_memory(program, weights):
    size = SCHEMA.size
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(STEPS_PER_ROUND * size)
        shared = memoryview(mmap.mmap(file.fileno(), 0))
        with started(program, file.name) as (sender, receiver):
            for _ in range(ROUNDS):
                sender.send(weights)
                count = next(receiver)
                yield [SCHEMA.decode(shared[i * size : (i + 1) * size]) for i in range(count)]


def main(program, log_file):
    random = np.random.default_rng(0)
    weights = {"w": np.zeros(3, np.float32)}
    with nestbuf.Log(log_file, "a") as log:
        for transport in through_pipe, through_shared_memory:
            for observations in transport(program, weights):
                for observation in observations:
                    log.append(observation)
                batch = log[random.integers(len(log), size=128)]
                error = batch["pos"] @ weights["w"] - batch["best_push"]
                weights["w"] -= 0.5 * error @ batch["pos"] / len(error)
                reward = nestbuf.stack(observations)["reward"].mean()
                print(f"{transport.__name__}: {len(log)} records, reward {reward:.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
