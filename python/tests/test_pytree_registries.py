"""Classes that JAX's and PyTorch's own registries know, with no second registration."""

import dataclasses
import io
import pickle

import numpy as np
import pytest

import nestbuf

jax = pytest.importorskip("jax")
torch = pytest.importorskip("torch")
jnp, jtu = jax.numpy, jax.tree_util


def restored_both_ways(state, make_template):
    data = nestbuf.dumps(state)
    yield nestbuf.loads(data, like=make_template())
    live = {"x": make_template()}
    nestbuf.restore(io.BytesIO(nestbuf.dumps({"x": state})), live, in_place=True)
    yield live["x"]


def test_equinox_with_state_and_activations():
    import equinox as eqx

    class Net(eqx.Module):
        norm: eqx.nn.BatchNorm
        layers: list

        def __init__(self, key):
            self.norm = eqx.nn.BatchNorm(2, "batch", mode="ema")
            self.layers = [eqx.nn.MLP(2, 2, 2, 0, key=key), jax.nn.tanh]

    def make(seed):
        return eqx.nn.make_with_state(Net)(jax.random.key(seed))

    model, state = make(0)
    saved = model, state.set(model.norm.ema_state_index, (np.ones(2, "f4"),) * 2)
    copies = [*restored_both_ways(saved, lambda: make(1))]
    loaded = nestbuf.loads(nestbuf.dumps(saved))
    assert type(loaded[1]) is eqx.nn.State and "template" in repr(loaded[0].layers[1])
    assert nestbuf.structural_hash(loaded) == nestbuf.structural_hash(saved)
    for each in copies:
        assert jax.tree.structure(each) == jax.tree.structure(saved)
        assert all(map(np.array_equal, jax.tree.leaves(each), jax.tree.leaves(saved)))


@dataclasses.dataclass(frozen=True)
class Layer:
    w: jax.Array
    name: str
    act: object


jtu.register_dataclass(Layer, ["w"], ["name", "act"])


def test_meta_fields_and_partials():
    def make(n):
        return [
            Layer(jnp.full(2, n), f"layer {n}", jnp.negative),
            jtu.Partial(jnp.add, jnp.int32(n)),
        ]

    for layer, add in restored_both_ways(make(3), lambda: make(0)):
        assert (layer.name, layer.act(layer.w).tolist(), add(1)) == ("layer 3", [-3, -3], 4)
    assert type(nestbuf.loads(nestbuf.dumps(make(3)))[1]).__name__ == "pytree[Partial]"
    # A meta field that holds a value is a child, as it was in the first release.
    plain = dataclasses.make_dataclass("Layer", ["w", "name", "act"])
    assert nestbuf.dumps(Layer(1, "a", None)) == nestbuf.dumps(plain(1, "a", None))


class Pair:
    def __init__(self, b, a, unit):
        self.b, self.a, self.unit = b, a, unit


@pytest.mark.parametrize("framework", ["jax", "torch"])
@pytest.mark.parametrize("keys", ["attributes", "mapping", None])
def test_a_registered_class(framework, keys):
    from torch.utils import _pytree

    cls = type(f"Pair_{framework}_{keys}", (Pair,), {})
    state = cls(np.ones(2), [1.5], "m")
    with pytest.raises(nestbuf.UnsupportedError):
        nestbuf.dumps(state)
    assert nestbuf.tree_leaves(state, registry=framework) == [state]

    library, mapping = (jtu, jtu.DictKey) if framework == "jax" else (_pytree, _pytree.MappingKey)
    key = library.GetAttrKey if keys == "attributes" else mapping
    split = lambda p: ([p.b, p.a], p.unit)  # noqa: E731
    keyed = keys and (lambda p: ([(key("b"), p.b), (key("a"), p.a)], p.unit))
    if framework == "jax":
        jtu.register_pytree_node(cls, split, lambda unit, xs: cls(*xs, unit), keyed)
    else:
        join = lambda xs, unit: cls(*xs, unit)  # noqa: E731
        _pytree.register_pytree_node(cls, split, join, flatten_with_keys_fn=keyed)

    data = nestbuf.dumps(state)
    copies = [nestbuf.loads(data), nestbuf.loads(data, types=[cls])]
    for each in *copies, *restored_both_ways(state, lambda: cls(np.zeros(2), [0.0], "m")):
        assert (type(each), each.b.tolist(), each.a, each.unit) == (cls, [1, 1], [1.5], "m")
        assert nestbuf.structural_equal(each, state, True)
    assert nestbuf.loads(data, subtree=("a" if keys else 1,)) == [1.5]
    with pytest.raises(nestbuf.RestoreError, match="static"):
        nestbuf.loads(data, like=cls(np.zeros(2), [0.0], "km"))
    doubled = nestbuf.tree_map(lambda x, y: x + y, state, state, registry=framework)
    assert (doubled.b.tolist(), doubled.a, doubled.unit) == ([2, 2], [3.0], "m")
    # To a cache, an attribute that the registration leaves out still counts.
    state.extra = 1
    assert nestbuf.cache_key(state) != nestbuf.cache_key(copies[0])


def test_the_tree_functions_enter_a_train_state_on_request():
    import optax
    from flax.training.train_state import TrainState

    state = TrainState.create(apply_fn=abs, params={"w": jnp.ones(2)}, tx=optax.adam(0.1))
    assert nestbuf.tree_leaves(state) == [state]
    moved = nestbuf.tree_map(lambda x: x + 1, state, registry="jax")
    assert jax.tree.structure(moved) == jax.tree.structure(state)
    assert (moved.step, moved.params["w"].tolist(), moved.apply_fn) == (1, [2, 2], abs)
    pairs = nestbuf.tree_leaves_with_path(state, registry="jax")
    assert [id(leaf) for _, leaf in pairs] == list(map(id, jax.tree.leaves(state)))
    assert pairs[1][0] == ("params", "w")
    assert nestbuf.stack([state, moved], registry="jax").params["w"].shape == (2, 2)
    structure = nestbuf.tree_structure({"a": [1]}, registry="jax")
    assert pickle.loads(pickle.dumps(structure)) == structure
    with pytest.raises(nestbuf.UsageError, match="'jax'"):
        nestbuf.tree_leaves(state, registry="optree")


def test_a_batch_encoding_and_the_version_of_torch():
    from transformers import BatchEncoding

    def make(n):
        return {"batch": BatchEncoding({"ids": torch.full((2,), n)}), "v": torch.__version__}

    loaded = nestbuf.loads(nestbuf.dumps(make(3)))
    for each in loaded, *restored_both_ways(make(3), lambda: make(0)):
        assert type(each["batch"]) is BatchEncoding and each["batch"].ids.tolist() == [3, 3]
        assert type(each["v"]) is type(torch.__version__) and each["v"] > "1.10"
