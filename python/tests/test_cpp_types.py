"""C++'s standard types cross to Python and back.

standard_types_test.cpp checks that C++ saves these values as this very file, and loads it.
"""

import dataclasses
import enum
import pathlib

import numpy as np

import nestbuf

FILE = pathlib.Path(__file__).parents[2] / "tests/restore/standard_types.nestbuf"
Phase = enum.Enum("Phase", "solid liquid")
Disc = dataclasses.make_dataclass("Disc", ["radius"])

STATE = (
    {"Disc": Disc(1)},  # A variant.
    Disc(2),  # A unique_ptr.
    {(2, "a"), (1, "b")},
    np.array([True, False]),
    np.array([False, True, True]),  # A bitset.
    np.timedelta64(1500, "ms"),
    np.datetime64("1970-01-02", "s"),
    pathlib.Path("runs/a"),
    {1: 1, 2**64 - 1: 2},
    Phase.liquid,
    {Phase.liquid: 3},
    {np.timedelta64(5, "s"): 4},
)


def test_the_file_loads_as_pythons_own_types():
    loaded = nestbuf.load(FILE, types=[Phase, Disc])
    for found, expected in zip(loaded, STATE, strict=True):
        assert type(found) is type(expected)
        np.testing.assert_equal(found, expected)
    assert nestbuf.cache_key(loaded) == nestbuf.cache_key(STATE)


def test_python_saves_the_same_bytes():
    assert nestbuf.dumps(STATE) == FILE.read_bytes()
    assert nestbuf.dumps(nestbuf.load(FILE)) == FILE.read_bytes()
