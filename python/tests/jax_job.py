"""What each process of a `jax.distributed` job checks. test_jax_processes.py starts them."""

import os
import signal
import sys
import threading
import time
import warnings
from collections import OrderedDict
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

import nestbuf
from nestbuf._checkpoint.rounds import Call

MIB = 1 << 20
ARRAYS = {
    "rows": np.arange(12 * 100_000, dtype=np.float32).reshape(12, -1),
    "grid": np.arange(12 * 24, dtype=np.int32).reshape(12, 24),
    "half": np.arange(24).astype(ml_dtypes.bfloat16).reshape(12, 2),
    "narrow": (np.arange(24) % 7).astype(ml_dtypes.int4).reshape(12, 2),
    "copy 1": np.full(MIB // 4, 1, np.float32),
    "copy 2": np.full(MIB // 4, 2, np.float32),
    "scalar": np.array(3, np.int32),
    "empty": np.zeros((12, 0), np.float32),
}


def spread(values, *spec):
    mesh = jax.make_mesh((jax.process_count(), jax.local_device_count()), ("x", "y"))
    sharding = NamedSharding(mesh, PartitionSpec(*spec))
    return jax.make_array_from_callback(values.shape, sharding, lambda index: values[index])


def state_of(step, specs):
    state = {
        name: spread(x + x.dtype.type(step), *specs.get(name, ())) for name, x in ARRAYS.items()
    }
    zeros = np.zeros(64, np.float32)  # JAX may give both arrays and all shards this one memory.
    sharding = spread(np.zeros(64 * jax.device_count()), ("x", "y")).sharding
    shape = (64 * jax.device_count(),)
    state["zeros"] = [jax.make_array_from_callback(shape, sharding, lambda _: zeros) for _ in "ab"]
    keys = jax.random.wrap_key_data(spread(np.full((12, 2), step, np.uint32), "x"))
    return state | {"tied": state["rows"], "keys": keys, "host": np.full(3, step), "step": step}


def check(state, step):
    for name, values in ARRAYS.items():
        for shard in state[name].addressable_shards:
            assert np.array_equal(shard.data, (values + values.dtype.type(step))[shard.index]), name
    assert state["step"] == step and (state["host"] == step).all()
    assert (jax.random.key_data(state["keys"]).addressable_data(0) == step).all()


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def in_step(manager, work=lambda: None):
    """Has process 0 alone do some work, while the others wait."""
    manager.lock()
    if jax.process_index() == 0:
        work()
    manager.lock()


class Live:
    def __init__(self, state, refuses=False):
        self.state, self.refuses = state, refuses

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        assert not self.refuses
        self.state = state


def save_a_run(folder):
    rank, specs = jax.process_index(), {"rows": ["x"], "grid": ["y", "x"], "narrow": ["x"]}
    manager = nestbuf.CheckpointManager(folder / "run", keep=3)
    assert manager.restore() == (None, None)
    for step in (1, 2, 3, 4):
        manager.save(step, state_of(step, specs), metric=step)
    assert manager.steps() == [2, 3, 4] and manager.best_step() == 2
    sizes = [part.stat().st_size for part in sorted(manager.step_folder(4).glob("part-*"))]
    assert all(abs(size - ARRAYS["rows"].nbytes / 2 - MIB) < 10_000 for size in sizes[:2]), sizes

    like = state_of(0, specs)
    manager.restore(like)  # The first reads modules too.
    before = bytes_read()
    step, state = manager.restore(like)
    read = bytes_read() - before
    assert read < ARRAYS["rows"].nbytes / 2 + 2.2 * MIB, read
    check(state, 4)
    assert step == 4 and state["tied"] is state["rows"]
    assert all(state[name].sharding == like[name].sharding for name in ARRAYS)

    before = bytes_read()
    assert manager.open_latest()[0] == 4
    read = bytes_read() - before
    assert 0.3 * sum(sizes) < read < 0.7 * sum(sizes), read  # Each verifies a share.

    def cast(name, dtype):
        wanted = jax.ShapeDtypeStruct(like[name].shape, dtype, sharding=like[name].sharding)
        return nestbuf.restore(manager.step_folder(4), wanted, subtree=name, cast=True).state

    cast("grid", np.int16)
    before = bytes_read()
    for shard in cast("rows", ml_dtypes.bfloat16).addressable_shards:
        expected = (ARRAYS["rows"] + 4)[shard.index].astype(ml_dtypes.bfloat16)
        assert np.array_equal(shard.data, expected)
    assert bytes_read() - before < ARRAYS["rows"].nbytes / 2 + 0.2 * MIB
    with pytest.raises(nestbuf.RestoreError, match="in the shard at"):
        cast("rows", np.float16)

    live = Live(dict(like, half=like["grid"]))
    manager.restore(live, in_place=True)
    check(live.state, 4)
    assert live.state["rows"].sharding == like["rows"].sharding
    with pytest.raises(nestbuf.Error, match="failed to load its state"):
        manager.restore(Live(like, refuses=rank == 1), in_place=True)

    noted = OrderedDict()
    noted.mean = like["rows"]
    unlike = spread(ARRAYS["grid"], *[None] * rank, "x")
    for odd, error, words in (
        ({"at": noted}, nestbuf.UnsupportedError, "at at"),
        ({"at": rank}, nestbuf.UnsupportedError, "at at: processes 0 and 1 have different values"),
        ({str(rank): 0}, nestbuf.UsageError, "different structures"),
        ({"at": unlike}, nestbuf.UsageError, "at at: slices overlap .* how this tensor is sharded"),
        ({"at": object() if rank else 0}, nestbuf.UnsupportedError, "at at: no rule"),
    ):
        with pytest.raises(error, match=words):
            manager.save(5, like | odd)
            manager.wait()
    with pytest.raises(nestbuf.UsageError, match=r"calls save\(5\), but process 1 save\(6\)"):
        manager.save(5 + rank, like)
    with pytest.raises(ValueError if rank else RuntimeError, match="could not convert"):
        manager.save(5, like, metric="low" if rank else 1)
    with pytest.raises(nestbuf.UsageError, match="not -1"):
        manager.delete(3 if rank else -1)
    with pytest.raises(nestbuf.UsageError, match="already saved"):
        manager.save(4, like)

    if (child := os.fork()) == 0:
        os._exit(nestbuf.CheckpointManager(folder / "run").restore(0, subtree="step")[1])
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4

    with nestbuf.CheckpointManager("s3://bucket/run", keep=1) as remote:
        for step in (1, 2):
            remote.save(step, state_of(step, specs))
        check(remote.restore(state_of(0, specs | {"rows": [None, "x"]}))[1], 2)
        assert remote.steps() == [2]

    # The name is the same in both, but leads each to a copy of its own.
    (own := folder / f"machine-{rank}").mkdir()
    nestbuf.CheckpointManager(own / "run", jax_distributed=False).save(1, rank)
    os.chdir(own)
    with pytest.raises(nestbuf.UsageError, match="processes 0 and 1 find different checkpoints"):
        nestbuf.CheckpointManager("/proc/self/cwd/run").restore()

    def damage_what_only_process_1_reads():
        (part,) = manager.step_folder(4).glob("part-00001-*")
        data = bytearray(part.read_bytes())
        data[data.index((ARRAYS["rows"][-1] + 4).tobytes())] ^= 1
        part.write_bytes(data)

    in_step(manager, damage_what_only_process_1_reads)
    with pytest.raises(nestbuf.CorruptError, match="at rows"):
        manager.restore(like, in_place=True, step=4)
    check(like, 0)
    with warnings.catch_warnings(record=True):
        assert manager.restore(0, subtree="step") == (3, 3)
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        assert manager.restore(like, in_place=True)[0] == 3
    check(like, 3)
    assert rank > 0 or "step 4" in str(told[0].message)
    manager.rewind(3)
    manager.delete(2)
    manager.save(4, state_of(4, specs))  # Python ends while this is under way.


def resume(folder):
    specs = {"rows": [None, "y"], "grid": [("x", "y")], "half": ["x", "y"], "narrow": ["x"]}
    timeout = 100 if jax.process_index() else 8  # So that the others hear of it from process 0.
    manager = nestbuf.CheckpointManager(folder / "run", process_timeout=timeout)
    patient = nestbuf.CheckpointManager(folder / "run")
    wanted = {name: x for name, x in state_of(0, specs).items() if name != "zeros"}
    wanted["zeros"] = [np.ones(256, np.float32) for _ in "ab"]
    step, state = patient.restore(wanted)
    check(state, 4)
    assert step == 4 and not np.any(state["zeros"])

    def agree_or_die(call, *work):
        if jax.process_index() == 2 and threading.current_thread() is not threading.main_thread():
            os.kill(os.getpid(), signal.SIGKILL)
        return agree(call, *work)

    agree, Call.agree = Call.agree, agree_or_die
    manager.save(5, state)
    while manager.is_saving():
        time.sleep(0.01)
    waits = []
    Call._take = lambda *given: waits.append(given)
    with pytest.raises(TimeoutError, match=r"process 2 has not come to save\(5\) within 8 s"):
        manager.save(6, state)
    assert not waits
    assert manager.steps() == [3, 4]
    if jax.process_index() == 0:
        assert [each.name for each in (folder / "run").glob("*5*")] == []
        while not (folder / "told").exists():  # The service ends with this process.
            time.sleep(0.01)
    (folder / "told").touch()
    os._exit(0)  # JAX would wait for the dead process.


if __name__ == "__main__":
    job, folder, port, count, rank = sys.argv[1:]
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_cpu_collectives_implementation", None)  # Nothing here may need any.
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, int(count), int(rank), coordinator_bind_address=address)
    sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(1))
    globals()[job](Path(folder))
