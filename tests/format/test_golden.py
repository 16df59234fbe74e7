"""The format page describes what the library writes, and gives the digests that it gives."""

from pathlib import Path

import pytest
from reference import File

GOLDEN = Path(__file__).parent / "v1"
ROWS = [line.split() for line in (GOLDEN / "digests.txt").read_text().splitlines()]


@pytest.mark.parametrize(("name", "strictness", "mode", "digest"), ROWS)
def test_second_reader_gives_the_pinned_digest(name, strictness, mode, digest):
    assert File((GOLDEN / name).read_bytes()).digest(int(strictness), int(mode)) == digest


def test_second_reader_finds_the_metadata():
    file = File((GOLDEN / "structures.nestbuf").read_bytes())
    assert file.metadata == {b"": b"", b"run": "\u00e9".encode()}


def test_second_reader_finds_the_notes():
    file = File((GOLDEN.parent / "release-0.2/notes.nestbuf").read_bytes())
    assert file.notes == {0: b"view=0,0,32", 2: b"order=1,0;view=0,0,32", 3: b"value=s:a%3Bb"}


def test_second_reader_counts_element_types_and_sparse_shapes():
    import numpy as np
    import torch

    import nestbuf

    state = [np.ones(2, "m8[s]"), np.datetime64(1, "D"), np.array(["a"]), torch.eye(2).to_sparse()]
    assert File(nestbuf.dumps(state)).digest(0, 0) == f"{nestbuf.structural_hash(state):032x}"
