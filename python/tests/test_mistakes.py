"""Slips that would pass unnoticed, or fail far from their cause."""

import collections
import dataclasses
import io
import sys

import numpy as np
import pytest
import torch

import nestbuf


def test_a_namedtuple_without_its_class_does_not_unpack_to_its_field_names():
    step = nestbuf.loads(nestbuf.dumps(collections.namedtuple("Step", "s a")(1, 2)))
    with pytest.raises(TypeError, match="types="):
        _, _ = step
    assert dict(step) == {"s": 1, "a": 2}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nestbuf.save("a.safetensors", {}), "cannot be named"),
        (lambda: nestbuf.save("memory://a.json", {}), "cannot be named"),
        (lambda: nestbuf.save("simplecache::memory://a", {}), "old object"),
        (lambda: nestbuf.save("a", {}, {"run": "a"}), "metadata"),
        (lambda: nestbuf.structural_hash({}, "signature"), "leaves='signature'"),
        (lambda: nestbuf.cached("folder"), "directory="),
        (lambda: nestbuf.CheckpointManager("run").save({}, 1), "step first"),
        (lambda: nestbuf.dumps(type("Half", (), {"state_dict": dict})()), "state_dict"),
        (lambda: nestbuf.dumps(type("Name", (str,), {})("a")), r"str\(\)"),
        (lambda: nestbuf.open(io.BytesIO(nestbuf.dumps(np.eye(2))))[:, 0], "only rows"),
    ],
)
def test_the_error_says_what_was_meant(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((TypeError, nestbuf.Error), match=message):
        call()
    assert not list(tmp_path.iterdir())


def test_a_file_object_that_was_not_rewound():
    file = io.BytesIO()
    nestbuf.save(file, {})
    with pytest.raises(nestbuf.UsageError, match="seek"):
        nestbuf.load(file)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_cache_never_sends_gradients_to_an_earlier_argument(on_disk, tmp_path):
    double = nestbuf.cached(directory=tmp_path if on_disk else None)(lambda x: {"y": 2 * x})
    for _ in range(2):
        x = torch.ones(1, requires_grad=True)
        with pytest.warns(RuntimeWarning, match="autograd"):
            double(x)["y"].backward()
        assert x.grad == 2


def test_a_disk_cache_keeps_more_than_one_in_memory(tmp_path):
    assert nestbuf.cached(abs).cache_info().maxsize == 128
    assert nestbuf.cached(directory=tmp_path)(abs).cache_info().maxsize is None
    assert nestbuf.cached(128, directory=tmp_path)(abs).cache_info().maxsize == 128


def test_a_disk_cache_returns_a_class_as_it_is_defined_now(tmp_path, monkeypatch):
    module = sys.modules[__name__]
    compute = nestbuf.cached(directory=tmp_path)(lambda: globals()["Result"](1))
    for _ in range(2):
        cls = dataclasses.make_dataclass("Result", ["x"])
        cls.__module__ = __name__
        monkeypatch.setattr(module, "Result", cls, raising=False)
        assert compute() == cls(1)
    assert compute.cache_info().hits == 1


def test_a_restore_that_matches_nothing_warns():
    def restore(**options):
        return nestbuf.restore(io.BytesIO(nestbuf.dumps({"module.w": 1})), {"w": 0}, **options)

    with pytest.warns(UserWarning, match="nothing was restored"):
        restore(allow_missing=True, allow_unexpected=True)
    assert not restore(dry_run=True).report
    assert restore(renames={("module.w",): ("w",)}).report


def test_an_empty_deque_keeps_its_bound():
    data = nestbuf.dumps([collections.deque([1], 5)])
    assert nestbuf.loads(data, [collections.deque(maxlen=9)])[0].maxlen == 9


def test_a_part_can_be_converted(tmp_path):
    nestbuf.save(tmp_path / "a.nestbuf", {"params": {"w": np.ones(2)}, "step": 1})
    nestbuf.convert(tmp_path / "a.nestbuf", tmp_path / "b.nestbuf", subtree="params")
    assert list(nestbuf.load(tmp_path / "b.nestbuf")) == ["w"]
