"""Draws the newest checkpoint that disk.cpp saved.

usage: plot.py FOLDER IMAGE
"""

import sys

from matplotlib.figure import Figure

import nestbuf


def main(folder: str, image: str) -> None:
    world = nestbuf.load(folder)
    grains = world.grains  # Each field is one NumPy array.

    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xlabel="x (au)", ylabel="y (au)")
    for code, name in enumerate(grains.species["names"]):
        chosen = grains.species["codes"] == code
        axes.scatter(grains.at.x[chosen], grains.at.y[chosen], 2 * grains.mass[chosen], label=name)
    title = f"After {world.time}: {len(grains.id)} grains, {len(world.swallowed)} swallowed"
    axes.set_title(title)
    axes.legend(loc="upper right")
    figure.savefig(image)
    print(title)


if __name__ == "__main__":
    main(*sys.argv[1:])
