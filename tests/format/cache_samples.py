"""The functions whose results release-0.2/cache holds. Run with a folder, this fills it."""

import importlib
import sys

import numpy as np

import nestbuf


class Fit:
    """An ordinary object, which an entry holds as a description."""

    def __init__(self, size):
        self.sizes = {size, 8}
        self.again = self


def table(size):
    return {"squares": np.arange(size, dtype="i2") ** 2, "size": size}


def fit(size):
    return Fit(size)


def freeze(folder):
    for function in table, fit:
        for size in 2, 3:
            nestbuf.cached(function, directory=folder)(size)


if __name__ == "__main__":  # Under its own name, which the functions' folders record.
    importlib.import_module("cache_samples").freeze(sys.argv[1])
