"""The state of JAX, Flax and Optax."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
from checkpoint_support import assert_identical, round_trip, run_python
from flax.core import FrozenDict
from flax.training.train_state import TrainState
from flax_versions import needs_nnx_variables, nnx

import nestbuf
from nestbuf._frameworks.jax_adapter import JAX

ARRAYS = {
    "float32": lambda: jnp.arange(6.0).reshape(2, 3),
    "bfloat16": lambda: jnp.ones(2, jnp.bfloat16),
    "int4": lambda: jnp.ones(2, jnp.int4),
    "0-d and empty": lambda: [jnp.int32(3), jnp.zeros((0, 2))],
    "weak": lambda: [jnp.asarray(1.0), jnp.full(2, 3)],
    "keys": lambda: [jax.random.split(jax.random.key(1)), jax.random.key(2, impl="rbg")],
    "raw key": lambda: jax.random.PRNGKey(1),
    "FrozenDict": lambda: FrozenDict({"b": {"w": jnp.ones(2)}, "a": 1}),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_it_comes_back(name):
    state = ARRAYS[name]()
    assert_identical(round_trip(state), state)
    assert_identical(round_trip(state, like=state), state)


def test_wide_dtypes_are_not_narrowed():
    loaded = round_trip(np.array([2**40]), framework="jax")
    assert isinstance(loaded, jax.Array)
    assert np.asarray(loaded).tolist() == [2**40]


def test_the_caller_names_the_framework():
    state = [np.ones(2, np.float32), torch.ones(2), jnp.ones(2)]
    for name, wanted in zip(("numpy", "torch", "jax"), state, strict=True):
        assert_identical(round_trip(state, framework=name, device="cpu"), [wanted] * 3)
    assert round_trip(jax.random.key(7), framework="numpy").tolist() == [0, 7]


def test_a_key_differs_from_its_data_and_from_a_key_of_another_generator():
    key = jax.random.key(7, impl="rbg")
    data = jax.random.key_data(key)
    values = key, data, jax.random.wrap_key_data(data, impl="unsafe_rbg")
    assert len({str(nestbuf.structural_hash(value)) for value in values}) == 3
    assert not nestbuf.structural_equal(key, data)


def _train_state(seed):
    params = {"w": jax.random.normal(jax.random.key(seed), (2, 2))}
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(0.1))
    return TrainState.create(apply_fn=lambda: seed, params=params, tx=optimizer)


def test_a_train_state_takes_its_functions_from_the_template():
    trained = _train_state(1)
    trained = jax.jit(lambda state: state.apply_gradients(grads=state.params))(trained)
    fresh = _train_state(2)
    assert type(fresh.step) is int
    restored = round_trip(trained, like=fresh)
    assert (restored.apply_fn, restored.tx) == (fresh.apply_fn, fresh.tx)
    assert_identical(restored, trained.replace(apply_fn=fresh.apply_fn, tx=fresh.tx))
    assert restored.step.dtype == jnp.int32
    assert type(restored.opt_state[0]) is optax.EmptyState


def test_a_train_state_is_readable_with_no_template():
    state = _train_state(1)
    plain = round_trip(state)
    assert_identical(plain.params, state.params)
    assert type(plain["opt_state"][1][0]).__name__ == "ScaleByAdamState"
    assert_identical(round_trip(plain, like=state), state)


def test_abstract_arrays_serve_as_a_template():
    state = {"key": jax.random.key(3), "w": jnp.ones((2, 3), jnp.bfloat16)}
    abstract = jax.eval_shape(lambda: state)
    assert_identical(round_trip(state, like=abstract), state)
    assert round_trip(abstract) == abstract


def test_a_key_does_not_pass_for_plain_integers():
    with pytest.raises(nestbuf.RestoreError, match=r"saved a jax\.random\.key"):
        round_trip(jax.random.key(1), like=jnp.zeros(2, jnp.uint32))


def _nnx_model(seed):
    rngs = nnx.Rngs(seed)
    return nnx.Sequential(
        nnx.Linear(2, 2, rngs=rngs), nnx.BatchNorm(2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    )


@pytest.mark.parametrize("with_template", [False, True])
@needs_nnx_variables
def test_an_nnx_state_updates_another_model(with_template):
    saved, other = _nnx_model(1), _nnx_model(2)
    loaded = round_trip(nnx.state(saved), like=nnx.state(other) if with_template else None)
    assert type(loaded) is nnx.State
    assert jax.tree.structure(loaded) == jax.tree.structure(nnx.state(saved))
    nnx.update(other, loaded)
    assert_identical(other(jnp.eye(2)), saved(jnp.eye(2)))


@needs_nnx_variables
def test_an_nnx_state_is_restored_in_place_or_from_an_abstract_model(tmp_path):
    saved, other = _nnx_model(1), _nnx_model(2)
    nestbuf.save(tmp_path / "a.nestbuf", nnx.state(saved))
    graph, abstract = nnx.split(nnx.eval_shape(lambda: _nnx_model(3)))
    merged = nnx.merge(graph, nestbuf.load(tmp_path / "a.nestbuf", like=abstract))
    nestbuf.restore(tmp_path / "a.nestbuf", state := nnx.state(other), in_place=True)
    nnx.update(other, state)
    assert_identical([other(jnp.eye(2)), merged(jnp.eye(2))], [saved(jnp.eye(2))] * 2)


@needs_nnx_variables
def test_nnx_modules_and_optimizers_are_live_objects(tmp_path):
    import optax

    def make(seed):
        model = _nnx_model(seed)
        return {"model": model, "optimizer": nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)}

    file, saved = tmp_path / "a.nestbuf", make(1)
    saved["optimizer"].update(saved["model"], nnx.state(saved["model"], nnx.Param))
    nestbuf.save(file, saved)
    assert file.read_bytes() == nestbuf.dumps({name: nnx.state(x) for name, x in saved.items()})
    for state in make(2), nnx.eval_shape(lambda: make(3)):
        model, kernel = state["model"], state["model"].layers[0].kernel
        nestbuf.restore(file, state, in_place=True)
        assert state["model"] is model and model.layers[0].kernel is kernel
        assert nestbuf.dumps(state) == file.read_bytes()
    assert_identical(model(jnp.eye(2)), saved["model"](jnp.eye(2)))

    for other in nnx.Sequential(nnx.Linear(2, 3, rngs=nnx.Rngs(0))), nnx.Dropout(0.5):
        before = nestbuf.dumps(other)
        with pytest.raises(nestbuf.RestoreError):
            nestbuf.restore(file, other, subtree="model", in_place=True)
        assert nestbuf.dumps(other) == before


def test_arrays_are_replaced_in_place_not_overwritten(tmp_path):
    nestbuf.save(tmp_path / "a.nestbuf", {"w": jnp.ones(2)})
    like = {"w": (before := jnp.zeros(2))}
    nestbuf.restore(tmp_path / "a.nestbuf", like, in_place=True)
    assert (like["w"].tolist(), before.tolist()) == ([1, 1], [0, 0])


def test_arrays_go_to_a_stand_in_device_one_by_one(monkeypatch):
    monkeypatch.setattr(JAX, "is_host", lambda device: False)
    state = {name: make() for name, make in ARRAYS.items()}
    assert_identical(round_trip(state, device="cpu"), state)


def test_arrays_take_the_templates_sharding():
    code = """
        import os
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
        import jax, nestbuf, numpy as np
        devices = jax.devices("cpu")
        rows = jax.NamedSharding(jax.sharding.Mesh(devices, "x"), jax.sharding.PartitionSpec("x"))
        values = np.arange(8, dtype=np.float32)
        data = nestbuf.dumps([jax.device_put(values, rows), jax.device_put(values, devices[1])])
        assert nestbuf.loads(data)[1].devices() == {devices[1]}
        like = [jax.device_put(0 * values, rows), jax.ShapeDtypeStruct((8,), "f4", sharding=rows)]
        for array in nestbuf.loads(data, like):
            assert array.sharding == rows and array.tolist() == values.tolist()
    """
    run_python(code)
