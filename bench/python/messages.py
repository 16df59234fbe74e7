"""Messages, batches and logs against msgspec and pickle, and the plain calls on small states."""

from __future__ import annotations

import itertools
import mmap
import os
import pickle
import tempfile
from typing import Any

import msgspec
import numpy as np
import optree
from harness import Report

import nestbuf

BATCH, RECORDS = 64, 1_000_000


def small(step: int = 1) -> dict[str, Any]:
    state = {"pos": np.full(3, step, np.float32), "vel": np.ones(3, np.float32)}
    return {"state": state, "reward": 0.5, "done": False, "info": {"step": step}}


# The peer knows the structure too: it sends an array's bare bytes, and needs no hook.
ENCODE, DECODE = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode
FLOAT32 = np.dtype(np.float32)


def msgspec_encode(x: dict[str, Any]) -> bytes:
    return ENCODE({**x, "state": {"pos": x["state"]["pos"].data, "vel": x["state"]["vel"].data}})


def msgspec_decode(data: bytes) -> Any:
    x = DECODE(data)
    state = x["state"]
    state["pos"] = np.frombuffer(state["pos"], FLOAT32)
    state["vel"] = np.frombuffer(state["vel"], FLOAT32)
    return x


def msgspec_batch(messages: list[bytes]) -> Any:
    rows = [msgspec_decode(message) for message in messages]
    return {
        "state": {key: np.array([row["state"][key] for row in rows]) for key in ("pos", "vel")},
        "reward": np.array([row["reward"] for row in rows]),
        "done": np.array([row["done"] for row in rows]),
        "info": {"step": np.array([row["info"]["step"] for row in rows])},
    }


def compare(report: Report, label: str, ours: Any, name: str, peer: Any, target: float) -> None:
    assert nestbuf.structural_equal(ours(), peer())
    report.compare(label, ours, {name: peer}, target)


def compare_messages(report: Report) -> None:
    x, schema = small(), nestbuf.Schema(small())
    for name, target, peer in (
        ("msgspec", 2, lambda: msgspec_decode(msgspec_encode(x))),
        ("pickle 5", 5, lambda: pickle.loads(pickle.dumps(x, 5))),
    ):
        label = f"encode and decode, small, against {name}"
        compare(report, label, lambda: schema.decode(schema.encode(x)), name, peer, target)
    states = [small(step) for step in range(BATCH)]
    ours, theirs = list(map(schema.encode, states)), list(map(msgspec_encode, states))
    compare(
        report,
        "64 messages to a batch",
        lambda: schema.decode_batch(ours),
        "msgspec with NumPy",
        lambda: msgspec_batch(theirs),
        10,
    )


def compare_logs(report: Report, folder: str) -> None:
    """The peer maps its file, has its offsets in a list, and checks nothing."""
    offsets = [0]
    with nestbuf.Log(f"{folder}/ours", "a") as log, open(f"{folder}/theirs", "wb") as file:
        for state in map(small, range(RECORDS)):
            log.append(state)
            offsets.append(offsets[-1] + file.write(msgspec_encode(state)))
    samples = np.random.default_rng(0).integers(RECORDS, size=(20_000, BATCH))
    our_samples, their_samples = itertools.cycle(samples), itertools.cycle(samples)
    with nestbuf.Log(f"{folder}/ours") as log, open(f"{folder}/theirs", "rb") as file:
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)

        def peer() -> Any:
            records = next(their_samples).tolist()
            return msgspec_batch([data[offsets[i] : offsets[i + 1]] for i in records])

        label = "64 random records of a log of a million"
        compare(report, label, lambda: log[next(our_samples)], "msgspec with NumPy", peer, 10)


def compare_plain_calls(report: Report) -> None:
    data, pickled = nestbuf.dumps(small()), pickle.dumps(small(), 5)
    compare(
        report,
        "loads, small",
        lambda: nestbuf.loads(data),
        "pickle 5",
        lambda: pickle.loads(pickled),
        1,
    )
    states = [small(step) for step in range(BATCH)]
    compare(
        report,
        "stack of 64, small",
        lambda: nestbuf.stack(states),
        "optree with np.array",
        lambda: optree.tree_map(lambda *leaves: np.array(leaves), *states),
        1.5,
    )


def main() -> None:
    report = Report("msgspec", "numpy", "optree")
    compare_messages(report)
    with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
        compare_logs(report, folder)
    compare_plain_calls(report)


if __name__ == "__main__":
    main()
