"""Views from `loads`, and several checkpoints in one file object."""

import io
import os

import numpy as np
import pytest
import torch

import nestbuf


def test_views_are_as_writable_as_their_buffer():
    data = nestbuf.dumps({"a": np.arange(3), "b": torch.ones(2), "step": 1})
    state = nestbuf.loads(data, copy=False)
    assert np.shares_memory(state["a"], np.frombuffer(data, "u1"))
    assert not state["a"].flags.writeable
    state["b"] += 1
    assert nestbuf.loads(data)["b"].tolist() == [1, 1]

    buffer = bytearray(data)
    nestbuf.loads(buffer, subtree="b", copy=False)[0] = 5
    assert nestbuf.loads(buffer, verify=False)["b"].tolist() == [5, 1]
    with pytest.raises(nestbuf.CorruptError, match="at b"):
        nestbuf.loads(buffer, copy=False)


def test_two_saves_into_one_file_object_load_in_turn(tmp_path):
    inner = np.frombuffer(nestbuf.dumps([0]), "u1")
    states = [{"holds a checkpoint": inner}, [np.arange(300_000)], [np.arange(300_000)], "last"]
    with open(tmp_path / "all", "w+b") as file:
        for state in states:
            nestbuf.save(file, state)
        file.seek(0)
        for state in states:
            assert nestbuf.structural_equal(nestbuf.load(file), state)
        assert file.read() == b""
    with pytest.raises(nestbuf.CorruptError, match="several saves"):
        nestbuf.load(tmp_path / "all")


def test_two_saves_into_a_pipe_load_in_turn():
    source, sink = os.pipe()
    with open(sink, "wb") as file:
        nestbuf.save(file, [1])
        nestbuf.save(file, [2])
    with open(source, "rb") as file:
        assert [nestbuf.load(file), nestbuf.load(file)] == [[1], [2]]


def test_a_cut_second_save_leaves_the_first_readable():
    file = io.BytesIO(nestbuf.dumps([1]) + nestbuf.dumps([2])[:-5])
    assert nestbuf.load(file) == [1]
    with pytest.raises(nestbuf.CorruptError, match="cut off"):
        nestbuf.load(file)
