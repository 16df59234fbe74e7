"""The DCP backend in one process: what a state may hold, planners, and refusals."""

import dataclasses
import enum
import io
import pickle
import subprocess
import sys
from collections import Counter, OrderedDict
from pathlib import Path

import numpy as np
import pytest

import nestbuf

torch = pytest.importorskip("torch")
dcp = pytest.importorskip("torch.distributed.checkpoint")
backend = pytest.importorskip("nestbuf.distributed")
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@dataclasses.dataclass
class Config:
    width: int
    level: Level


def save(state, folder, **options):
    dcp.save(state, storage_writer=backend.Writer(folder, durable=False), **options)


def load(state, folder, planner=None, **options):
    dcp.load(state, storage_reader=backend.Reader(folder, **options), planner=planner)
    return state


def fails(message):
    return pytest.raises(dcp.CheckpointException, match=message)


def sample(n):
    return {
        "model": OrderedDict(z=torch.full((2, 3), n, dtype=torch.bfloat16), a=torch.tensor(n)),
        "state": {0: {"m": torch.full((2,), n), "step": n}, 1: n, None: n, (2, "x"): n, "3": n},
        "odd keys": {Level.LOW: n, Path("a/b"): torch.tensor([n])},
        "milestones": Counter({30: n}),
        "groups": [{"betas": (0.9, n), "params": [n] * n}, [torch.tensor(n), n], {}],
        "rng": ("MT19937", np.full(2, n, dtype=np.uint32), torch.full((2,), n)),
        "config": Config(n, Level(n)),
        "empty": {"dict": {}, "list": [], "tensor": torch.ones(0, 2)},
        "big": 2**80 + n,
    }


def test_values_and_keys_come_back_with_no_pickle(tmp_path, monkeypatch):
    for module, name in [(pickle, "loads"), (pickle, "load"), (torch, "load"), (torch, "save")]:
        monkeypatch.delattr(module, name)
    save(sample(1), tmp_path)
    joined = nestbuf.load(tmp_path, types=[Config, Level])
    assert nestbuf.dumps(joined) == nestbuf.dumps(sample(1))
    assert nestbuf.dumps(load(sample(2), tmp_path)) == nestbuf.dumps(sample(1))


def test_a_registered_leaf_is_a_value(tmp_path):
    nestbuf.register_leaf(io.BytesIO, io.BytesIO.getvalue, io.BytesIO)
    try:
        save({"blob": io.BytesIO(b"abc")}, tmp_path)
        assert load({"blob": io.BytesIO()}, tmp_path)["blob"].read() == b"abc"
    finally:
        nestbuf.unregister_leaf(io.BytesIO)


def test_an_unsupported_value_is_refused_before_any_file(tmp_path):
    with fails("at hook.*no rule for builtins.object"):
        save({"w": torch.ones(2), "hook": object()}, tmp_path)
    with fails("at w: a shard is a dense tensor"):
        save({"w": torch.ones(2, device="meta")}, tmp_path)
    with pytest.raises(nestbuf.UsageError, match="use_collectives"):
        save({"w": torch.ones(2)}, tmp_path, use_collectives=False)
    with fails("at a: a nested state needs"):
        save({"a": {1: 2}}, tmp_path, planner=dcp.DefaultSavePlanner(flatten_state_dict=False))
    assert not list(tmp_path.iterdir())


def test_a_save_never_spoils_or_hides_behind_a_step(tmp_path):
    with nestbuf.CheckpointManager(tmp_path) as run:
        run.save(5, {"w": torch.ones(2), "array": np.ones(2)})
    with fails("holds the steps of a run"):
        save({"w": torch.zeros(2)}, tmp_path)
    with fails("already holds a checkpoint"):
        save({"w": torch.zeros(2)}, tmp_path / "step-00000005")
    assert load({"w": torch.zeros(2)}, tmp_path)["w"].tolist() == [1, 1]
    with fails("what is saved is no PyTorch tensor"):
        load({"array": torch.zeros(2)}, tmp_path)


def test_an_incomplete_folder_says_so(tmp_path):
    with fails("incomplete"):
        load({"w": torch.ones(2)}, tmp_path)
    save({"w": torch.ones(2)}, tmp_path)
    (tmp_path / "index.nestbuf").unlink()
    with fails("index.nestbuf: the step is incomplete"):
        load({"w": torch.ones(2)}, tmp_path)


def test_a_run_resumes_from_its_newest_complete_step(tmp_path):
    for step in (1, 2, 3):
        save({"step": step}, tmp_path / f"step-{step:08}")
    (tmp_path / "step-00000003/index.nestbuf").unlink()
    with pytest.warns(UserWarning, match="step-00000003 is incomplete"):
        assert load({"step": 0}, tmp_path) == {"step": 2}
    (tmp_path / "step-00000002/index.nestbuf").write_bytes(b"")
    with pytest.warns(UserWarning, match="incomplete"), fails("step-00000002/index.nestbuf"):
        load({"step": 0}, tmp_path)


def test_targets_of_any_layout_and_dtype_are_filled(tmp_path):
    values = torch.arange(6.0).reshape(2, 3)
    packed = torch.arange(6, dtype=torch.uint8).reshape(2, 3).view(torch.float4_e2m1fn_x2)
    saved = dict.fromkeys("abcde", values) | {"t": values.T, "z": values * 1j, "packed": packed}
    save(saved, tmp_path)
    tied, weight = torch.zeros(2, 3), torch.nn.Parameter(torch.zeros(2, 3))
    state = {
        "a": tied,
        "b": tied,
        "c": torch.zeros(3, 2).T,
        "d": torch.zeros(2, 3, dtype=torch.float64),
        "e": weight,
        "t": torch.zeros(3, 2),
        "z": torch.zeros(2, 3, dtype=torch.complex64).conj(),
        "packed": torch.zeros(2, 3, dtype=torch.uint8).view(packed.dtype),
    }
    version = weight._version
    load(state, tmp_path)
    assert weight._version > version
    assert torch.equal(state.pop("packed").view(torch.uint8), packed.view(torch.uint8))
    assert {key: x.tolist() for key, x in state.items()} == {k: saved[k].tolist() for k in state}
    with fails("Size mismatch"):
        load({"a": torch.zeros(3, 2)}, tmp_path)


def test_a_planner_may_rename_entries(tmp_path):
    class Saving(dcp.DefaultSavePlanner):
        def set_up_planner(self, state_dict, storage_meta=None, is_coordinator=False):
            super().set_up_planner({"new": state_dict}, storage_meta, is_coordinator)

    class Loading(dcp.DefaultLoadPlanner):
        def load_bytes(self, read_item, value):
            seen.append(read_item.dest_index.fqn)
            super().load_bytes(read_item, value)

    seen, weight = [], torch.ones(2)
    save({"a": weight, "b": weight, "n": 1}, tmp_path, planner=Saving())
    state = {"new": {"a": torch.zeros(2), "b": torch.zeros(2), "n": 0}}
    load(state, tmp_path, Loading())
    assert nestbuf.structural_equal(state, {"new": {"a": weight, "b": weight, "n": 1}})
    assert seen == ["new.n"]


def test_a_cached_plan_saves_new_values(tmp_path):
    class Caching(dcp.DefaultSavePlanner):
        """DCP keeps plans under the name of the class."""

    for n in range(3):
        state = {"a": {7: torch.tensor([n]), 8: n}}
        save(state, tmp_path / str(n), planner=Caching(enable_plan_caching=True))
        assert nestbuf.structural_equal(nestbuf.load(tmp_path / str(n)), state)


def test_outside_the_calls_that_it_knows_the_backend_refuses(tmp_path):
    planner = dcp.DefaultSavePlanner()
    planner.set_up_planner({"a": {1: 2}})
    message = f"only within dcp.save.*this is PyTorch {torch.__version__[:3]}"
    with pytest.raises(nestbuf.UnsupportedError, match=message):
        backend.Writer(tmp_path).prepare_local_plan(planner.create_local_plan())
    save({"n": 1}, tmp_path)
    reader = backend.Reader(tmp_path)
    assert list(reader.read_metadata().state_dict_metadata) == ["n"]
    with pytest.raises(nestbuf.UnsupportedError, match=message):
        reader.prepare_local_plan(dcp.LoadPlan([]))


def test_a_tensor_that_no_rank_wrote_is_not_committed(tmp_path):
    class Forgetful(dcp.DefaultSavePlanner):
        def finish_plan(self, new_plan):
            return dataclasses.replace(new_plan, items=[])

    with fails("at w: no part has a slice"):
        save({"w": torch.ones(2)}, tmp_path, planner=Forgetful())
    assert not (tmp_path / "index.nestbuf").exists()


def test_a_planner_may_transform_values(tmp_path):
    class Doubling(dcp.DefaultSavePlanner):
        def transform_object(self, write_item, object):
            return super().transform_object(write_item, object * 2)

    save({"n": 2, "w": torch.ones(1)}, tmp_path, planner=Doubling())
    assert nestbuf.structural_equal(nestbuf.load(tmp_path), {"n": 4, "w": torch.full((1,), 2.0)})


def test_the_depth_limit_is_honoured(tmp_path):
    def chain(depth, leaf):
        for _ in range(depth):
            leaf = {"a": leaf}
        return leaf

    def save_within(depth, state, name):
        limits = nestbuf.Limits(max_depth=depth)
        dcp.save(state, storage_writer=backend.Writer(tmp_path / name, limits=limits))

    with fails("max_depth"):
        save_within(4, chain(5, torch.ones(1)), "low")
    save_within(5, chain(5, torch.ones(1)), "exact")
    with pytest.raises(nestbuf.LimitError, match="max_depth"):
        backend.Reader(tmp_path / "exact", limits=nestbuf.Limits(max_depth=4)).read_metadata()

    before = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)  # DCP flattens by recursion.
    try:
        with fails("max_depth"):
            save(chain(1100, torch.ones(1)), tmp_path / "default")
        save_within(1100, chain(1100, torch.ones(1)), "high")
        weight = torch.zeros(1)
        load(chain(1100, weight), tmp_path / "high", limits=nestbuf.Limits(max_depth=1100))
        assert weight == 1
    finally:
        sys.setrecursionlimit(before)


def test_a_url_is_a_folder_too(tmp_path):
    pytest.importorskip("fsspec")
    url = f"memory://{tmp_path.name}/step"
    weight = torch.arange(700_001.0)
    save({"w": weight, "n": {1: np.ones(2)}}, url)
    state = load({"w": weight * 0, "n": {1: None}}, url)
    assert nestbuf.structural_equal(state, {"w": weight, "n": {1: np.ones(2)}})
    with fails("already holds a checkpoint"):
        save({}, url)


def test_metadata_is_stored_and_a_writer_can_go_to_another_process(tmp_path):
    writer = pickle.loads(pickle.dumps(backend.Writer("unused", metadata={"run": "a"})))
    dcp.save({"n": 1}, storage_writer=writer, checkpoint_id=tmp_path)
    assert nestbuf.open(tmp_path).metadata == {"run": "a"}


def test_the_backend_is_imported_on_first_use():
    check = "import sys, nestbuf; assert not {'torch', 'nestbuf.distributed'} & set(sys.modules)"
    subprocess.check_call([sys.executable, "-c", check])
    assert nestbuf.__getattr__("distributed") is backend


Phase = enum.Enum("Phase", "WARM COOL")


def test_classes_come_from_the_state_or_the_load_fails(tmp_path):
    save({"a": {"phase": Phase.COOL}, "config": Config(1, Level.LOW)}, tmp_path)
    state = load({"a": {"phase": Phase.WARM}, "config": Config(2, Level.HIGH)}, tmp_path)
    assert state == {"a": {"phase": Phase.COOL}, "config": Config(1, Level.LOW)}
    with fails("at a.phase: pass types="):
        load({"a": {"phase": None}}, tmp_path)
    assert load({"a": {"phase": None}}, tmp_path, types=[Phase])["a"]["phase"] is Phase.COOL


def test_steps_go_by_number(tmp_path):
    assert backend.latest_step(tmp_path / "absent") is None
    for step in (9, 10):
        dcp.save({"n": step}, storage_writer=backend.Writer(tmp_path, step=step))
    assert backend.latest_step(tmp_path) == 10
    assert load({"n": 0}, tmp_path, step=9) == {"n": 9}
    save({"n": 11}, tmp_path / "step-11")
    with pytest.warns(UserWarning, match="step-11 is passed over"):
        assert load({"n": 0}, tmp_path) == {"n": 10}


def test_one_writer_serves_saves_that_overlap(tmp_path):
    writer = backend.Writer("unused", durable=False)
    saves = [
        dcp.async_save(
            {"v": torch.tensor(n)}, storage_writer=writer, checkpoint_id=tmp_path / str(n)
        )
        for n in range(4)
    ]
    for n, future in enumerate(saves):
        future.result()
        assert nestbuf.load(tmp_path / str(n))["v"] == n


def test_a_checkpoint_in_pytorchs_format_is_named_and_left_alone(tmp_path):
    dcp.save({"n": 1}, checkpoint_id=tmp_path)
    with pytest.raises(nestbuf.WrongFormatError, match="FileSystemReader"):
        nestbuf.load(tmp_path)
    with fails("already holds a checkpoint"):
        save({"n": 2}, tmp_path)


def test_keys_survive_a_planner_or_the_save_fails(tmp_path):
    class Changing(dcp.DefaultSavePlanner):
        def set_up_planner(self, state_dict, storage_meta=None, is_coordinator=False):
            super().set_up_planner({"new": state_dict}, storage_meta, is_coordinator)
            self.state_dict.pop("new.items.0")

    save({"items": [torch.ones(1), torch.ones(1)], "o": {0: 1}}, tmp_path, planner=Changing())
    assert nestbuf.load(tmp_path)["new"]["o"] == {0: 1}
    with fails("at new.items.1: the planner has changed"):
        save({"items": {0: 1, 1: 2}}, tmp_path / "keys", planner=Changing())
    with fails("Missing key"):
        load({"new": {"items": [torch.zeros(1), torch.zeros(1)]}}, tmp_path)
    with fails("one name"):
        save({"a": {1: {"x": 1}, "1": {"y": 2}}}, tmp_path / "other")


def test_a_small_index_cannot_ask_for_endless_names(tmp_path):
    state = dict.fromkeys(range(1000))
    for _ in range(10):
        state = {"k" * 60_000: state}
    with nestbuf.CheckpointManager(tmp_path) as run:
        run.save(1, state)
    with pytest.raises(nestbuf.LimitError, match="too long"):
        backend.Reader(tmp_path).read_metadata()
