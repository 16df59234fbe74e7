"""Whose memory the arrays of a reader or a load lie in."""

import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import nestbuf


@pytest.fixture
def file(tmp_path):
    nestbuf.save(tmp_path / "a.nestbuf", {"w": np.ones(10_000), "rows": [np.ones(10_000)]})
    return tmp_path / "a.nestbuf"


def is_mapped(file):
    return str(file) in Path("/proc/self/maps").read_text()


def test_an_indexed_array_is_the_callers_own(file, tmp_path):
    reader = nestbuf.open(file)
    w = reader["w"]
    w *= 2
    arrays = [reader["w"], dict(reader.items())["w"], *reader["rows"]]
    assert not is_mapped(file)
    nestbuf.save(tmp_path / "b.nestbuf", {"w": np.zeros(10_000), "rows": [np.zeros(10_000)]})
    shutil.copyfile(tmp_path / "b.nestbuf", file)
    assert all((array == 1).all() for array in arrays)
    with open(file, "wb") as out:
        nestbuf.save(out, w)
    assert (nestbuf.load(file) == 2).all()


def test_mapping_is_asked_for_by_name(file):
    with nestbuf.open(file) as reader:
        state, w = reader.mapped(), reader.at("w").mapped()
    assert is_mapped(file) and np.shares_memory(state["w"], w)
    w *= 2
    assert (nestbuf.load(file)["w"] == 1).all()


def resident():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize("way", ["load", "loads", "reader", "step"])
def test_a_small_array_holds_on_to_little(tmp_path, way):
    state = {"a": np.array([7]), "b": np.ones(40 << 20, np.uint8), "c": np.array([8])}
    path = tmp_path / "state"
    if way == "step":
        with nestbuf.CheckpointManager(path, durable=False) as manager:
            manager.save(1, state)
    else:
        nestbuf.save(path, state, durable=False)

    def small():
        if way == "loads":
            return nestbuf.loads(path.read_bytes())["a"]
        return (nestbuf.open(path).load() if way == "reader" else nestbuf.load(path))["a"]

    before = resident()
    kept = [small() for _ in range(3)]
    if "asan" not in os.environ.get("LD_PRELOAD", ""):  # The sanitizer holds back freed memory.
        assert resident() - before < 30 << 20
    assert kept == [7] * 3
