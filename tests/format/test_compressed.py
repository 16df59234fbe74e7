"""The frozen, compressed files stay readable, by the library and from the format page alone.

They were written by running this file. Another zstd may write other bytes, so they are never
compared with new ones, and never replaced.
"""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from reference import File

import nestbuf

FOLDER = Path(__file__).parent / "release-0.2/compressed"


def state(step):
    """It takes nothing from a random generator, whose numbers a later NumPy might change."""
    noise = np.arange(3000, dtype="u8") ** 3 * 2654435761 % 65521
    weights = (noise % 1024 + 0x3C00).astype("u2")
    tied = (weights + (noise % 200 == 0) * step).astype("u2").view(ml_dtypes.bfloat16)
    return {
        "tied": [tied, tied],
        "dense": (noise * 4099 % 2**24 + 0x3C000000 + noise % 5 * step).astype("u4").view("f4"),
        "ids": np.arange(500, dtype="i8"),
        "two chunks": np.arange(2**20 + 100) == 2**20 + step,
        "grown": np.full(1 + step, 7, "i2"),
        "empty": np.zeros((0, 2), "f4"),
        "step": step,
    }


def digest(value):
    return f"{nestbuf.structural_hash(value):032x}"


@pytest.mark.parametrize("is_frozen", [True, False])
def test_both_readers_give_the_state(is_frozen, tmp_path):
    folder = FOLDER if is_frozen else write_samples(tmp_path)
    whole, delta = folder / "whole.nestbuf", folder / "delta.nestbuf"
    assert digest(nestbuf.load(whole)) == digest(nestbuf.load(folder / "run")) == digest(state(0))
    assert digest(nestbuf.load(delta, base=whole)) == digest(state(1))
    first = File(whole.read_bytes())
    second = File(delta.read_bytes(), base=first)
    assert (first.digest(0, 0), second.digest(0, 0)) == (digest(state(0)), digest(state(1)))
    assert {codec for *_, codec in first.stored + second.stored} == set(range(6))
    # Release 0.1 names the first feature of the first file that it opens.
    assert second.features == [b"delta", b"codecs"]
    for file in (whole, *folder.glob("run/*/*")):
        assert File(file.read_bytes()).features == [b"codecs"]


def write_samples(folder):
    nestbuf.save(folder / "whole.nestbuf", state(0), compress=True)
    nestbuf.save(folder / "delta.nestbuf", state(1), base=state(0))
    with nestbuf.CheckpointManager(folder / "run", compress=True) as manager:
        manager.save(1, state(0))
    return folder


if __name__ == "__main__":
    FOLDER.mkdir()
    write_samples(FOLDER)
