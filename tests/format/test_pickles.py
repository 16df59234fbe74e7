"""Pickles that release 0.1 wrote are stored data. They name its private modules, and must load.

A `CacheKey`, a `Reader` and a `CheckpointManager` could not be pickled, so only their classes are
among the samples.
"""

import pickle
import re
from pathlib import Path

import pickle_samples as samples
import pytest

import nestbuf

FOLDER = Path(__file__).parent / "pickles-0.1"


def load(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_descriptors():
    with samples.registered():
        tree = samples.containers()
        for descriptor, policy in zip(load("descriptors"), samples.POLICIES, strict=True):
            leaves, wanted = nestbuf.tree_flatten(tree, **policy)
            assert descriptor == wanted and hash(descriptor) == hash(wanted)
            rebuilt = descriptor.unflatten(leaves)
            assert rebuilt == tree and repr(rebuilt) == repr(tree)
            assert rebuilt["ordered"]._metadata == {"version": 1}
            assert rebuilt["subclass"].note == "n"
    assert load("leaf_descriptor").unflatten([7]) == 7


def test_stand_ins():
    point, config, table, mode, sequence, fields, keyed, whole = loaded = load("stand_ins")
    assert (point.x, point["y"], config.rate, fields.f) == (1, 2, 0.5, 20)
    assert (table, mode, sequence, keyed) == ({"k": 3}, "Mode.EVAL", (19,), {"k": 21})
    assert whole.components == [22]
    classes = [samples.Point, samples.Config, samples.Table, samples.Mode]
    with samples.registered():
        assert nestbuf.loads(nestbuf.dumps(loaded), types=classes) == samples.typed_state()


def test_signatures_limits_and_counts():
    named, bare, unknown = load("signature")
    assert named == nestbuf.TensorSpec("float32", (None, 3), "x")
    assert bare == nestbuf.TensorSpec("bfloat16") and unknown is nestbuf.UNKNOWN
    assert load("limits") == nestbuf.Limits(max_depth=5, max_leaves=60, max_nodes=700)
    info = load("cache_info")
    assert type(info) is nestbuf.CacheInfo
    assert (info.hits, info.misses, info.maxsize, info.currsize) == (1, 2, 3, 4)


def test_errors():
    for error, name in zip(load("errors"), samples.ERRORS, strict=True):
        assert type(error) is getattr(nestbuf, name)
        assert (str(error), error.reason, error.path, error.file) == ("why", "why", None, None)
    corrupt, structure = load("corrupt_error"), load("structure_error")
    assert type(corrupt) is nestbuf.CorruptError and corrupt.offset == 100
    assert type(structure) is nestbuf.StructureError and structure.path == ("a",)
    assert str(structure) == f"at a: {structure.reason}"
    assert type(load("drop_in_error")) is nestbuf.DepthError


def test_reports():
    state, report = restored = load("restored")
    assert type(restored) is nestbuf.Restored and type(report) is nestbuf.RestoreReport
    assert state == {"a": 1} and report.ok and "missing: new" in str(report)
    assert (report.missing, report.unexpected) == ([("new",)], [("old",)])
    assert (report.cast, report.filled) == ([("c",)], [("f",)])
    assert [path for path, reason in report.mismatched] == [("m",)]
    error = load("restore_error")
    assert type(error) is nestbuf.RestoreError
    assert not error.report.ok and error.report.missing == [("new",)]


def test_functions_and_classes():
    assert load("functions") == {name: getattr(nestbuf, name) for name in samples.FUNCTIONS}
    drop_ins = load("drop_ins")
    assert {module for module, name in drop_ins} == {"nest", "data_nest", "tree"}
    for (module, name), function in drop_ins.items():
        assert function is getattr(getattr(nestbuf, module), name)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_the_sharded_writer_and_reader(tmp_path, monkeypatch):
    import torch
    import torch.distributed.checkpoint as dcp

    monkeypatch.chdir(tmp_path)
    writer, reader, latest_step = load("distributed")
    dcp.save({"w": torch.ones(2)}, storage_writer=writer)
    state = {"w": torch.zeros(2)}
    dcp.load(state, storage_reader=reader)
    assert state["w"].tolist() == [1, 1] and latest_step("run") == 3
    assert nestbuf.open("run").metadata == {"by": "me"}


@pytest.mark.parametrize("name", sorted(file.stem for file in FOLDER.iterdir()))
def test_new_pickles_name_no_private_module(name):
    with samples.registered():
        data = pickle.dumps(load(name))
        assert not re.findall(rb"nestbuf[\w.]*\._\w+", data)
        assert type(pickle.loads(data)) is type(load(name))
