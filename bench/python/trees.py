"""The tree functions against the faster of jax.tree_util and optree."""

from __future__ import annotations

import itertools
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import optree
from harness import Report, medians
from jax import tree_util
from workloads import STRUCTURES

import nestbuf

FLATTEN = {
    "nestbuf": nestbuf.tree_flatten,
    "jax": tree_util.tree_flatten,
    "optree": optree.tree_flatten,
}
MAP = {"nestbuf": nestbuf.tree_map, "jax": tree_util.tree_map, "optree": optree.tree_map}
serials = itertools.count(1_000_000)


def rekeyed(tree: Any, make_key: Callable[[str], str]) -> Any:
    if isinstance(tree, dict):
        return type(tree)((make_key(key), rekeyed(child, make_key)) for key, child in tree.items())
    if isinstance(tree, list | tuple):
        return type(tree)(rekeyed(child, make_key) for child in tree)
    return tree


def fresh_key(key: str) -> str:
    return key.encode().decode()


def unseen_key(key: str) -> str:
    """Differs in every dict, and sorts as the original does."""
    return f"{key} {next(serials)}"


def compare_once_each(
    report: Report, label: str, tree: Any, make_key: Callable[[str], str], target: float
) -> None:
    """Flattens each of many trees once, so that no key object is met twice."""
    count = max(1, 5000 // len(nestbuf.tree_leaves(tree)))
    samples: dict[str, list[float]] = {name: [] for name in FLATTEN}
    for _ in range(21):
        for name, flatten in FLATTEN.items():
            trees = [rekeyed(tree, make_key) for _ in range(count)]
            start = time.perf_counter()
            for each in trees:
                flatten(each)
            samples[name].append((time.perf_counter() - start) / count)
    report.speedup(label, medians(samples), target)


def compare(report: Report, name: str, tree: Any) -> None:
    def row(label: str, target: float, bind: Callable[[str], Callable[[], object]]) -> None:
        peers = {peer: bind(peer) for peer in ("jax", "optree")}
        report.compare(f"{label}, {name}", bind("nestbuf"), peers, target)

    def flatten(library: str) -> Callable[[], object]:
        return partial(FLATTEN[library], tree)

    def unflatten(library: str) -> Callable[[], object]:
        leaves, descriptor = FLATTEN[library](tree)
        return partial(descriptor.unflatten, leaves)

    def identity(leaf: Any) -> Any:
        return leaf

    def map_one(library: str) -> Callable[[], object]:
        return partial(MAP[library], identity, tree)

    def first(a: Any, b: Any) -> Any:
        return a

    def map_two(library: str) -> Callable[[], object]:
        return partial(MAP[library], first, tree, STRUCTURES[name]())

    row("flatten", 3, flatten)
    row("unflatten", 1, unflatten)
    row("map", 2, map_one)
    row("map of two trees", 2, map_two)
    compare_once_each(report, f"flatten, fresh keys, {name}", tree, fresh_key, 1.5)
    compare_once_each(report, f"flatten, unseen keys, {name}", tree, unseen_key, 0.8)


def main() -> None:
    report = Report("jax", "optree")
    for name, make in STRUCTURES.items():
        compare(report, name, make())
    state = OrderedDict(STRUCTURES["wide"]())  # As `state_dict()` returns it.
    compare_once_each(report, "flatten, fresh keys, OrderedDict", state, fresh_key, 1.5)


if __name__ == "__main__":
    main()
