"""Tensors whose bytes do not say their value, and devices that are not there."""

import contextlib
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from checkpoint_support import run_python

import nestbuf
from nestbuf._frameworks import torch_adapter
from nestbuf.distributed import Reader, Writer

TENSORS = {
    "plain": lambda: torch.ones(4, 4),
    "parameter": lambda: torch.nn.Parameter(torch.ones(4, 4)),
    "slice": lambda: torch.ones(8, 4)[4:].T,
    "conjugate": lambda: torch.ones(4, 4, dtype=torch.complex64).conj(),
    "negative": lambda: torch.ones(4, 4, dtype=torch.complex64).conj().imag,
    "float4": lambda: torch.ones(4, 4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
    "sparse": lambda: torch.ones(4, 4).to_sparse(),
}


def _shrunk(kind, size):
    tensor = TENSORS[kind]()
    (tensor._values() if tensor.is_sparse else tensor).untyped_storage().resize_(size)
    return {"layer": {"weight": tensor}}


@pytest.mark.parametrize("size", [0, 8])
@pytest.mark.parametrize("kind", TENSORS)
def test_a_short_storage_is_an_error_with_its_path(kind, size, tmp_path):
    state, sound = _shrunk(kind, size), {"layer": {"weight": TENSORS[kind]()}}
    file = tmp_path / "sound.nestbuf"
    nestbuf.save(file, sound)
    ways = [
        lambda: nestbuf.save(tmp_path / "a.nestbuf", state),
        lambda: nestbuf.CheckpointManager(tmp_path / "run", background=True).save(1, state),
        lambda: nestbuf.structural_hash(state),
        lambda: nestbuf.structural_equal(sound, state),
        lambda: nestbuf.cache_key(state),
        lambda: nestbuf.restore(file, state, in_place=True),
    ]
    for way in ways:
        with pytest.raises(nestbuf.Error, match=r"layer/weight.*freed or shrunk"):
            way()
    # These read none of its elements.
    assert nestbuf.structural_equal(state, sound, leaves="signature")
    assert nestbuf.structural_equal(nestbuf.load(file, like=state), sound)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("kind", ["plain", "slice"])
def test_a_short_storage_is_an_error_through_dcp(kind, tmp_path):
    dcp.save({"layer": {"weight": TENSORS[kind]()}}, storage_writer=Writer(tmp_path / "sound"))
    errors = nestbuf.Error, dcp.CheckpointException
    with pytest.raises(errors, match=r"layer.weight.*freed or shrunk"):
        dcp.save(_shrunk(kind, 0), storage_writer=Writer(tmp_path / "short"))
    with pytest.raises(errors, match=r"layer.weight.*freed or shrunk"):
        dcp.load(_shrunk(kind, 0), storage_reader=Reader(tmp_path / "sound"))


def _sparse(size, **options):
    return torch.sparse_coo_tensor([[1]], [1.0], (size,), check_invariants=True, **options)


def _command(*arguments):
    command = [sys.executable, "-m", "nestbuf", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_unit_and_a_sparse_shape_are_part_of_the_value(tmp_path):
    ones = np.ones(2, np.int64)
    pairs = [
        (ones.view("m8[s]"), ones.view("m8[D]")),
        (ones.view("m8[s]"), ones.view("M8[s]")),
        (ones.view("M8[s]"), ones),
        (np.timedelta64(1, "s"), np.timedelta64(1, "D")),
        (np.array([-1], ml_dtypes.int4), np.array([15], ml_dtypes.uint4)),
        (np.array(["a"]), np.array([[97]], np.uint32)),
        (_sparse(2), _sparse(9)),
        (_sparse(2), {"indices": _sparse(2)._indices(), "values": torch.ones(1)}),
    ]
    for a, b in pairs:
        assert not nestbuf.structural_equal(a, b)
        assert nestbuf.structural_hash(a) != nestbuf.structural_hash(b)
    files = tmp_path / "a.nestbuf", tmp_path / "b.nestbuf"
    for file, state in zip(files, zip(*pairs, strict=True), strict=True):
        nestbuf.save(file, state)
    assert f"{len(pairs)} changed" in _command("diff", *files).stdout
    assert f"{nestbuf.structural_hash(state):032x}" in _command("hash", files[1]).stdout


def test_a_sparse_tensors_flags_are_no_part_of_its_value():
    a, b = _sparse(2), _sparse(2, requires_grad=True)
    assert nestbuf.structural_equal(a, b)
    assert nestbuf.structural_hash(a) == nestbuf.structural_hash(b)


def test_a_cuda_stream_is_entered_and_left_on_its_own_device(monkeypatch):
    """Leaving a stream selects the device that was current before it, which makes a context."""
    events = []

    @contextlib.contextmanager
    def recorded(thing):
        events.append(f"enter {thing}")
        yield
        events.append(f"leave {thing}")

    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: "stream")
    monkeypatch.setattr(torch.cuda, "device", recorded)
    monkeypatch.setattr(torch.cuda, "stream", recorded)
    with torch_adapter.callers_stream(torch.device("cuda:1"))():
        pass
    assert events == ["enter cuda:1", "enter stream", "leave stream", "leave cuda:1"]


@pytest.mark.parametrize("device", ["cuda:99", "cpu:x", "no such kind"])
def test_a_device_that_is_asked_for_must_be_there(device):
    import jax.numpy as jnp

    for array in (torch.ones(1), jnp.ones(1)):
        with pytest.raises(nestbuf.UsageError, match="no device"):
            nestbuf.loads(nestbuf.dumps(array), device=device)


def test_numpy_stands_in_for_a_missing_framework_only_on_the_host(tmp_path):
    weight = torch.arange(6.0).reshape(2, 3)
    nestbuf.save(tmp_path / "a.nestbuf", [weight, weight.T])
    code = """
        import nestbuf, numpy, pytest
        a, b = nestbuf.load(sys.argv[1], device="cpu")
        assert b[1].tolist() == [1, 4] and numpy.shares_memory(a, b)
        with pytest.raises(nestbuf.UsageError, match="torch is not installed"):
            nestbuf.load(sys.argv[1], device="cuda:0")
    """
    run_python(code, tmp_path / "a.nestbuf", blocked=["torch"])
