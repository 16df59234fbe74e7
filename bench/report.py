"""Joins the rows that the benchmarks printed into one table and one chart.

usage: report.py FOLDER, which has NAME.txt for each benchmark and gets figures.md and figures.svg.
A row is `measure | result | target | detail`. A result such as `3.10x` is a speed-up.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from matplotlib import pyplot

SECTIONS = {
    "trees": "Python trees",
    "dropins": "Drop-ins",
    "keys": "Cache keys",
    "checkpoints": "Checkpoints",
    "compress": "Compression and deltas",
    "distributed": "Sharded checkpoints",
    "jax_processes": "JAX on two processes",
    "trainers": "Trainers",
    "buckets": "Buckets",
    "convert": "Converting",
    "messages": "Messages in Python",
    "structs": "Messages in C++",
    "core": "C++ core",
    "structures": "C++ structures",
    "bodies": "A million C++ structs",
    "scaling": "Limits and growth",
}
CHARTED = {
    "flatten, train": "tree_flatten (JAX, optree)",
    "unflatten, train": "unflatten (JAX, optree)",
    "map, train": "tree_map (JAX, optree)",
    "nest.map_structure, train": "map_structure (tf.nest, dm-tree)",
    "signature key, train": "signature key (JAX)",
    "content key, big": "content key, 512 MiB (joblib)",
    "durable save of big": "durable save, 512 MiB (safetensors)",
    "load of big in a new process, idle machine": "verified load, new process (safetensors)",
    "verified load of big": "verified load, repeated (safetensors, torch.load)",
    "verified load of big, against mapping": "the same (safetensors' unverified mapping)",
    "save of many": "save 100,000 tensors (safetensors)",
    "load of many": "load them (safetensors)",
    "open many, read one leaf": "open them and read one (safetensors)",
}


def read_rows(file: Path) -> list[list[str]]:
    rows = ([cell.strip() for cell in line.split("|")] for line in file.read_text().splitlines())
    return [row for row in rows if len(row) == 4]


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = os.uname()
    processor = f"{len(os.sched_getaffinity(0))} cores of {', '.join(set(names))}"
    return f"{processor} ({system.machine}), Linux {system.release.split('-')[0]}"


def table(sections: dict[str, list[list[str]]]) -> str:
    lines = [
        "# Figures",
        "",
        f"Written by `./dev bench` on {machine()}, Python {sys.version.split()[0]}.",
        "[Performance](performance.md) has the method. A result such as 3x is a speed-up over the",
        "fastest peer in its row, so under 1x the peer wins. It is the median over rounds, and the",
        "lowest and the highest round follow in parentheses.",
        "",
        "| Measure | Result | Target | Detail |",
        "|---|---|---|---|",
    ]
    for title, rows in sections.items():
        versions = "; ".join(row[3] for row in rows if row[0] == "versions")
        lines.append(f"| **{title}** | | | {versions} |")
        lines += (f"| {' | '.join(row)} |" for row in rows if row[0] != "versions")
    return "\n".join(lines) + "\n"


def chart(rows: list[list[str]], file: Path) -> None:
    results = {measure: result for measure, result, _, _ in rows}
    ratios = {
        CHARTED[name]: float(results[name].split("x")[0]) for name in CHARTED if name in results
    }
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "nestbuf"})
    figure, axes = pyplot.subplots(figsize=(9, 4.2), layout="constrained")
    colors = ["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colors)
    axes.bar_label(bars, [f"{ratio:.2g}x" for ratio in ratios.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="Speed-up over the fastest peer. Left of 1, the peer wins.")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.13)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, metadata={"Date": None})


def main(folder: Path) -> None:
    files = {title: folder / f"{name}.txt" for name, title in SECTIONS.items()}
    sections = {title: read_rows(file) for title, file in files.items() if file.exists()}
    (folder / "figures.md").write_text(table(sections))
    chart([row for rows in sections.values() for row in rows], folder / "figures.svg")
    print(f"The table and the chart are {folder}/figures.md and figures.svg.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
