"""What test_jax_shardings.py runs in processes of their own, as JAX fixes its devices at start."""

import itertools
import random
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jax_versions import IS_OLD, set_mesh
from tensor_routes import SCALE

import nestbuf
from nestbuf._frameworks import jax_shards

# Below 1 MiB; above it with rows that straddle chunks; and with rows longer than a chunk.
SHAPES = (4, 8, 4), (12, 100, 292), (4, 4, 70_000)


def _specs():
    parts = None, "x", "y", ("x", "y"), ("y", "x")
    for spec in itertools.product(parts, repeat=3):
        names = [name for part in spec if part for name in part]
        if len(names) == len(set(names)):
            yield PartitionSpec(*spec)


def _check(values, sharding, folder):
    array, file = jax.device_put(values, sharding), folder / "a.nestbuf"
    assert nestbuf.structural_hash(array) == nestbuf.structural_hash(values), sharding
    nestbuf.save(file, [array, array], durable=False)
    assert nestbuf.load(file, framework="numpy")[1].tobytes() == values.tobytes(), sharding
    blank = jax.device_put(np.zeros_like(values), sharding)
    abstract = jax.ShapeDtypeStruct(values.shape, values.dtype, sharding=sharding)
    for found in nestbuf.restore(file, [blank, abstract], in_place=True).state:
        assert found.sharding == sharding
        for shard in found.addressable_shards:
            assert np.asarray(shard.data).tobytes() == values[shard.index].tobytes(), sharding


def shardings(folder):
    jax.config.update("jax_num_cpu_devices", 4)
    rng, numbers = random.Random(0), np.random.default_rng(0)
    dtypes = np.float32, jax.numpy.bfloat16, np.bool_, jax.numpy.int4, np.complex64
    arrays = {shape: numbers.integers(0, 7, shape) for shape in SHAPES}
    device = jax.devices()[0]
    kinds = [device.default_memory().kind]  # In JAX 0.6, a CPU has no other.
    kinds += {memory.kind for memory in device.addressable_memories()} & {"pinned_host"}
    for types in itertools.product((AxisType.Auto, AxisType.Explicit), repeat=2):
        if IS_OLD and len(set(types)) > 1:  # It cannot spread one dimension over both kinds.
            continue
        mesh = jax.make_mesh((2, 2), ("x", "y"), axis_types=types)
        for spec in _specs():
            for shape in SHAPES if SCALE > 1 else [rng.choice(SHAPES)]:
                memory = rng.choice(kinds)
                sharding = NamedSharding(mesh, spec, memory_kind=memory)
                _check(arrays[shape].astype(rng.choice(dtypes)), sharding, folder)

    rows, everywhere = NamedSharding(mesh, PartitionSpec("x")), NamedSharding(mesh, PartitionSpec())
    _check(np.zeros((0, 3), np.float32), rows, folder)
    _check(np.array(3, np.int32), everywhere, folder)
    with set_mesh(mesh):
        _check(arrays[SHAPES[1]].astype(np.float32), rows, folder)
        keys = jax.device_put(jax.random.split(jax.random.key(1), 4), rows)
        state = [keys, jax.device_put(jax.numpy.full(4, 2.0), rows)]
        for like in (state, jax.eval_shape(lambda x: x, state)):
            found = nestbuf.loads(nestbuf.dumps(state), like=like)
            assert nestbuf.cache_key(found) == nestbuf.cache_key(state)
        left = jax.device_put(
            np.ones((2, 2), np.float32), NamedSharding(mesh, PartitionSpec(None, "x"))
        )
        partial = jax.numpy.dot(left, left.T, out_sharding=PartitionSpec(unreduced={"x"}))
        with pytest.raises(nestbuf.UnsupportedError, match="partial sums"):
            nestbuf.dumps(partial)

    # Work is linear if each element leaves its shard once.
    fetched, fetch = [], jax_shards.Shards._fetch
    jax_shards.Shards._fetch = lambda self, box: fetched.append(fetch(self, box)) or fetched[-1]
    values = arrays[SHAPES[2]].astype(np.float32)
    nestbuf.dumps(jax.device_put(values, NamedSharding(mesh, PartitionSpec(None, "x", "y"))))
    assert sum(piece.size for piece in fetched) == values.size

    jax_shards.is_on_host = lambda shard: False  # The CPU stands in for an accelerator.
    with set_mesh(mesh):
        _check(arrays[SHAPES[1]].astype(np.float32), rows, folder)


def two_processes(folder, port, rank):
    jax.config.update("jax_cpu_collectives_implementation", None)  # Nothing here may need any.
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
    mesh, file = jax.make_mesh((2,), ("x",)), folder / f"{rank}.nestbuf"

    def spread(values, *spec):
        sharding = NamedSharding(mesh, PartitionSpec(*spec))
        return jax.make_array_from_callback(values.shape, sharding, lambda index: values[index])

    for columns in (2, 262_144):
        values = np.arange(4 * columns, dtype=np.float32).reshape(4, columns)
        state = {"w": spread(values, "x")}
        for way in (
            lambda state: nestbuf.save(folder / "refused.nestbuf", state),
            lambda state: nestbuf.CheckpointManager(folder / rank, jax_distributed=False).save(
                1, state
            ),
            lambda state: nestbuf.structural_equal(state, state),
            nestbuf.structural_hash,
            nestbuf.cache_key,
        ):
            with pytest.raises(nestbuf.UnsupportedError, match="at w: other processes hold"):
                way(state)
        assert not (folder / "refused.nestbuf").exists()

        nestbuf.save(file, {"w": spread(values)})  # Each process has a whole replica.
        assert np.array_equal(nestbuf.load(file)["w"], values)
        for in_place in (False, True):
            like = {"w": spread(0 * values, "x")}
            (shard,) = nestbuf.restore(file, like, in_place=in_place).state["w"].addressable_shards
            assert shard.data.shape[0] == 2 and np.array_equal(shard.data, values[shard.index])


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
