"""Prefixes of dotted names, `dtype=`, `diff`, and looking at a run."""

import datetime
import io
import json
import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pytest

import nestbuf

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture
def file(tmp_path):
    return tmp_path / "state.nestbuf"


def body():
    return nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.BatchNorm1d(2)))


def named(**modules):
    return nn.Sequential(OrderedDict(modules))


def test_a_prefix_is_a_subtree(file, tmp_path):
    model = named(body=body(), body2=nn.Linear(2, 1))
    nestbuf.save(file, {"model": model})
    for path in "model/body", "model/body.", ("model", "body"):
        part = nestbuf.load(file, subtree=path)
        assert nestbuf.structural_equal(part, model.body, check_types=True)
    assert nestbuf.load(file, subtree="model/body/1/0/bias").equal(model.body[1][0].bias)
    with nestbuf.open(file) as reader:
        layer = reader.at("model/body.0")
        assert list(layer) == ["weight", "bias"] and "body" not in reader["model"]
        assert (layer.at("weight").shape, layer.at("weight").dtype) == ((2, 2), "float32")
        assert not hasattr(layer, "shape")
    with pytest.raises(nestbuf.NotFoundError):
        nestbuf.load(file, subtree="model/bod")
    other = body()
    nestbuf.restore(file, other, subtree="model/body", in_place=True)
    assert not nestbuf.diff(other, model.body)

    np.savez(tmp_path / "a.npz", **{"h.0": np.ones(2), "h.1": np.zeros(1), "g": np.ones(1)})
    nestbuf.convert(tmp_path / "a.npz", file, subtree="h")
    assert nestbuf.structural_equal(nestbuf.load(file), {"0": np.ones(2), "1": np.zeros(1)})


@pytest.mark.parametrize(
    ("saved", "wanted", "renames"),
    [
        (lambda: named(enc=body()), lambda: named(encoder=body()), {"enc": "encoder"}),
        (lambda: named(enc=body()), body, {"enc.": ""}),
        (body, lambda: named(transformer=body()), {"": "transformer"}),
        (body, lambda: {"model": named(a=named(b=body()))}, {"": "model/a.b."}),
        (lambda: {"old": named(enc=body())}, lambda: {"new": body()}, {"old/enc": "new"}),
        (
            lambda: named(enc=body()),
            lambda: named(a=nn.Linear(2, 2), b=named(c=nn.Sequential(nn.BatchNorm1d(2)))),
            {"enc": "b", "enc/0": "a", "enc.1": "b.c"},
        ),
    ],
)
def test_renames_move_prefixes(file, saved, wanted, renames):
    def tensors(state):
        module = next(iter(state.values())) if isinstance(state, dict) else state
        return list(module.state_dict().values())

    source, target = saved(), wanted()
    nestbuf.save(file, source)
    plain = nestbuf.restore(file, nestbuf.loads(nestbuf.dumps(target)), renames=renames).state
    nestbuf.restore(file, target, renames=renames, in_place=True)
    assert all(a.equal(b) for a, b in zip(tensors(source), tensors(target), strict=True))
    assert nestbuf.structural_equal(plain, target)


@pytest.mark.parametrize("dtype", ["bfloat16", torch.bfloat16])
def test_floats_are_converted_as_they_load(file, dtype):
    w = torch.randn(3, 2, 2, 2).to(memory_format=torch.channels_last)
    nestbuf.save(file, {"w": w, "tied": w, "n": torch.tensor([257]), "rate": np.float32(0.1)})
    state = nestbuf.load(file, dtype=dtype)
    assert state["w"].equal(w.bfloat16()) and state["w"].stride() == w.stride()
    assert state["tied"].data_ptr() == state["w"].data_ptr()
    assert state["n"].tolist() == [257] and state["rate"] == np.float32(0.1)
    assert nestbuf.load(file, dtype=np.float64, framework="numpy")["w"].dtype == np.float64
    with pytest.raises(nestbuf.StructureError, match="at big: "):
        nestbuf.loads(nestbuf.dumps({"big": np.float32([1e6])}), dtype=np.dtype("float16"))
    for wrong in "int8", "half a float":
        with pytest.raises(nestbuf.UsageError, match="dtype"):
            nestbuf.load(file, dtype=wrong)


def test_diff_takes_files_readers_and_states(file):
    before = {"p.w": np.float32([1, 2, 10]), "old": 1, "same": np.ones(1 << 12)}
    after = {"p.w": np.float32([1, 3, 20]), "new": [1, 2], "same": np.ones(1 << 12)}
    nestbuf.save(file, before)
    for first in file, str(file), nestbuf.open(file), io.BytesIO(file.read_bytes()), before:
        assert nestbuf.diff(first, after) == nestbuf.diff(before, after)
    changed, removed, added = found = nestbuf.diff(file, after)
    assert (changed.path, changed.changed, changed.max_abs, changed.max_rel) == (("p.w",), 2, 10, 1)
    assert (removed.status, added.status, added.changed) == ("removed", "added", None)
    assert str(found).splitlines()[1] == "- old  1"
    assert [each.path for each in nestbuf.diff(file, after, subtree="p")] == [("p", "w")]
    assert not nestbuf.diff([1], (1,)) and nestbuf.diff([1], (1,), check_types=True)

    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    with pytest.raises(nestbuf.CorruptError):
        nestbuf.diff(file, io.BytesIO(data))


def test_a_damaged_tensor_is_noticed_through_a_prefix_and_a_cast():
    data = bytearray(nestbuf.dumps({"a.w": np.ones(1 << 12)}))
    data[len(data) // 2] ^= 1
    part = nestbuf.open(io.BytesIO(data)).at("a")
    for read in part.load, part.verify, lambda: nestbuf.loads(data, dtype="float32"):
        with pytest.raises(nestbuf.CorruptError, match=r"a\.w"):
            read()


def test_the_history_of_a_run(tmp_path):
    start = datetime.datetime.now(datetime.timezone.utc)
    with nestbuf.CheckpointManager(tmp_path) as manager:
        assert manager.history() == []
        for step, metric in (1, 0.5), (2, 0.25), (3, None):
            manager.save(step, {"w": np.ones(step)}, metric=metric, metadata={"at": str(step)})
        steps = manager.history()
    assert [(s.step, s.metric, s.is_best) for s in steps] == [
        (1, 0.5, False),
        (2, 0.25, True),
        (3, None, False),
    ]
    assert abs(steps[0].time - start) < datetime.timedelta(hours=1)
    assert steps[2].size == sum(f.stat().st_size for f in manager.step_folder(3).iterdir())
    assert steps[2].metadata == {"at": "3"} and not steps[2].damage
    command = [sys.executable, "-m", "nestbuf", "ls", tmp_path, "--json"]
    listed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert [s["size"] for s in listed["steps"]] == [s.size for s in steps]


def test_true_draws_a_bar(file, capsys):
    pytest.importorskip("tqdm")
    state = {"w": np.ones(1 << 18)}
    for label, call in {
        "saving": lambda: nestbuf.save(file, state, progress=True),
        "reading": lambda: nestbuf.load(file, progress=True),
        "restoring": lambda: nestbuf.restore(file, state, in_place=True, progress=True),
        "converting": lambda: nestbuf.convert(file, file, progress=True),
    }.items():
        call()
        assert f"{label}:" in capsys.readouterr().err
    nestbuf.load(file, progress=False)
    assert not capsys.readouterr().err
