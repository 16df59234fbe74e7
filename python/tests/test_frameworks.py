"""A fourth framework, defined here, works wherever the other three do once it has an adapter."""

import sys
import types

import numpy as np
import pytest

import nestbuf
from nestbuf._frameworks import FRAMEWORKS, ambient_modes, framework_of, host
from nestbuf._frameworks.interface import ArrayInfo, Framework


class Vector:
    """Its elements are a list of Python integers, which no fast path can read."""

    dtype = "int64"

    def __init__(self, items):
        self.items = list(items)
        self.shape, self.ndim = (len(self.items),), 1
        self.changes = 0


class Toy(Framework):
    name = "toy"
    array_class = "Vector"
    type_names = ("toy.Vector",)
    is_mutable = True

    def describe(self, array):
        return ArrayInfo("int64", array.shape, id(array.items))

    def reader(self, array):
        return host.piece_reader(np.array(array.items, np.int64), host.fetch_host)

    def recipe(self, saved, device, like, memo):
        return memo.once(host.via_host, saved.dtype, from_ndarray)

    def write(self, array, saved, source):
        array.items[:] = host.read_to_host(source, saved.dtype).tolist()
        return array

    def mark_changed(self, array):
        array.changes += 1


def from_ndarray(array):
    return Vector(array.tolist())


@pytest.fixture
def toy(monkeypatch):
    module = types.ModuleType("toy")
    module.Vector = Vector
    module.ravel = lambda vector: vector
    module.concatenate = lambda vectors: Vector(x for vector in vectors for x in vector.items)
    monkeypatch.setitem(sys.modules, "toy", module)
    monkeypatch.setitem(FRAMEWORKS, "toy", Toy())


def test_it_is_saved_and_loaded_with_its_ties(toy, tmp_path):
    tied = Vector([1, 2, 3])
    nestbuf.save(tmp_path / "a.nestbuf", {"a": tied, "b": tied, "c": Vector([1, 2, 3])})
    state = nestbuf.load(tmp_path / "a.nestbuf")
    assert type(state["a"]) is Vector and state["a"].items == [1, 2, 3]
    assert state["a"] is state["b"] and state["a"] is not state["c"]
    assert nestbuf.open(tmp_path / "a.nestbuf")["c"].items == [1, 2, 3]


def test_it_converts_to_and_from_other_frameworks(toy):
    assert nestbuf.loads(nestbuf.dumps(Vector([4])), framework="numpy").tolist() == [4]
    assert nestbuf.loads(nestbuf.dumps(np.arange(2)), framework="toy").items == [0, 1]
    assert nestbuf.loads(nestbuf.dumps([np.arange(2)]), [Vector([7, 7])])[0].items == [0, 1]


def test_it_is_restored_in_place(toy, tmp_path):
    nestbuf.save(tmp_path / "a.nestbuf", {"w": Vector([1, 2])})
    like = {"w": (vector := Vector([0, 0]))}
    nestbuf.restore(tmp_path / "a.nestbuf", like, in_place=True)
    assert like["w"] is vector and vector.items == [1, 2] and vector.changes == 1
    with pytest.raises(nestbuf.RestoreError, match="w"):
        nestbuf.restore(tmp_path / "a.nestbuf", {"w": Vector([0])}, in_place=True)


def test_it_is_hashed_and_cached_by_content(toy):
    assert nestbuf.structural_hash(Vector([1])) == nestbuf.structural_hash(Vector([1]))
    assert nestbuf.structural_hash(Vector([1])) != nestbuf.structural_hash(Vector([2]))
    assert nestbuf.to_signature(Vector([1, 2])) == nestbuf.TensorSpec("int64", (2,))
    total = nestbuf.cached()(lambda vector: sum(vector.items))
    assert [total(Vector(items)) for items in ([1, 2], [1, 2], [1, 3])] == [3, 3, 4]
    assert total.cache_info().hits == 1


def test_it_is_batched(toy):
    assert nestbuf.ravel({"a": Vector([1]), "b": Vector([2, 3])})[0].items == [1, 2, 3]


def test_the_adapters_describe_an_array_alike():
    import jax.numpy as jnp
    import torch

    array = np.zeros((2, 3), np.float32).T
    for each in (array, torch.from_numpy(array), jnp.asarray(array)):
        info = framework_of(each).describe(each)
        assert (info.dtype, info.dims, info.has_storage) == ("float32", (3, 2), True)
        assert info.strides == (None if info.sharding else (4, 12))
    assert not FRAMEWORKS["torch"].describe(torch.empty(1, device="meta")).has_storage
    assert framework_of([1.0]) is None


def test_ambient_modes_are_noticed():
    import jax
    import torch
    from jax_versions import enable_x64

    seen = {usual := ambient_modes()}
    modes = [
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
        lambda: enable_x64(True),
        lambda: jax.default_matmul_precision("bfloat16"),
    ]
    for mode in modes:
        with mode():
            seen.add(ambient_modes())
    assert len(seen) == len(modes) + 1 and ambient_modes() == usual
