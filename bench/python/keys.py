"""Cache keys against JAX's flatten and joblib.hash, and caches against joblib's and lru_cache."""

from __future__ import annotations

import functools
import itertools
import tempfile
from typing import Any

import jax
import joblib
import numpy as np
import pandas
import torch
import workloads
from harness import Report, measure, one_core

import nestbuf


def jax_signature(tree: Any) -> int:
    leaves, structure = jax.tree_util.tree_flatten(tree)
    specs = [(x.shape, x.dtype) if hasattr(x, "shape") else x for x in leaves]
    return hash((structure, tuple(specs)))


def compare_signatures(report: Report, name: str, tree: Any, target: float = 3) -> None:
    report.compare(
        f"signature key, {name}",
        lambda: hash(nestbuf.cache_key(tree, "signature")),
        {"jax": lambda: jax_signature(tree)},
        target,
    )


def compare_contents(report: Report, name: str, tree: Any, target: float = 20) -> None:
    report.compare(
        f"content key, {name}",
        lambda: hash(nestbuf.cache_key(tree)),
        {"joblib": lambda: joblib.hash(tree)},
        target,
        rounds=5,
    )


OFFSET = 1


def shift(x: Any) -> Any:
    return x + OFFSET


def double(x: Any) -> Any:
    """It reaches a helper and a global, which every hit has to check."""
    return 2 * shift(x)


def compare_hits(report: Report) -> None:
    ours, theirs = nestbuf.cached(double), functools.lru_cache(double)
    assert ours(7) == theirs(7)
    times = measure({"nestbuf": lambda: ours(7), "lru_cache": lambda: theirs(7)})
    report.cost("memory hit on one integer / lru_cache", times, 5)
    with tempfile.TemporaryDirectory() as folder:
        stored = nestbuf.cached(directory=folder)(double)
        peer = joblib.Memory(folder, verbose=0).cache(double)
        for name, x in (("an integer", 7), ("an array", np.arange(16.0))):
            # The cache remembers how a megabyte of entries decodes, which is no help among 2,000.
            for count, target in ((1, 3), (200, 3), (2000, 0)):
                label = "small disk hit" if count == 1 else f"the same among {count:,}"
                arguments = [x + n for n in range(count)]
                calls = [map(f, itertools.cycle(arguments)).__next__ for f in (stored, peer)]
                for call in calls * count:
                    call()
                report.compare(f"{label}, {name}", calls[0], {"joblib": calls[1]}, target)


def compare_misses(report: Report, entries: int = 10_000) -> None:
    """Each round has enough misses to include the folder's occasional listing."""
    with tempfile.TemporaryDirectory() as folder:
        calls = {}
        for name, maxsize in (("full", entries), ("with room", None)):
            function = nestbuf.cached(maxsize, directory=f"{folder}/{name}")(double)
            calls[name] = map(function, itertools.count()).__next__
            for _ in range(entries):
                calls[name]()
        times = measure(calls, rounds=3, batch=0.7)
        report.cost("miss among 10,000 entries, full / with room", times, 1.25)


def cleaned(frame: Any) -> Any:
    return frame.dropna()


def compare_frames(report: Report) -> None:
    """A million rows with a text column, as the argument and as the result."""
    random, rows = np.random.default_rng(0), 1_000_000
    names = [f"user {number}" for number in random.integers(10**6, size=rows)]
    frame = pandas.DataFrame({"id": np.arange(rows), "score": random.random(rows), "name": names})
    compare_contents(report, "frame", frame, 10)
    with tempfile.TemporaryDirectory() as folder:
        ours = nestbuf.cached(directory=f"{folder}/nestbuf")(cleaned)
        theirs = joblib.Memory(f"{folder}/joblib", verbose=0).cache(cleaned)
        assert ours(frame).equals(theirs(frame))
        peers = {"joblib": lambda: theirs(frame)}
        report.compare("disk hit, frame", lambda: ours(frame), peers, 3, rounds=5)
        assert ours.cache_info().misses == 1


def main() -> None:
    report = Report("jax", "joblib", "numpy", "torch")
    for name, make in workloads.STRUCTURES.items():
        compare_signatures(report, name, make())
    compare_signatures(report, "train of PyTorch", workloads.train(lambda: torch.zeros(2, 2)))
    compare_signatures(report, "train of JAX", workloads.train(lambda: jax.numpy.zeros((2, 2))), 4)
    compare_hits(report)
    compare_misses(report)
    with one_core():
        compare_contents(report, "big, one thread", workloads.big(), 0)
    compare_contents(report, "big", workloads.big())
    compare_contents(report, "many", workloads.many())
    compare_frames(report)


if __name__ == "__main__":
    main()
