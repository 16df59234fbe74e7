"""What `dcp.load` does to a live state, in one process: all that was saved, or nothing."""

import argparse
import collections
import dataclasses
import enum
import functools
import signal
import sys
import types

import numpy as np
import pytest

import nestbuf

torch = pytest.importorskip("torch")
dcp = pytest.importorskip("torch.distributed.checkpoint")
backend = pytest.importorskip("nestbuf.distributed")
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def save(state, folder):
    dcp.save(state, storage_writer=backend.Writer(folder, durable=False))


def load(state, folder, planner=None, **options):
    dcp.load(state, storage_reader=backend.Reader(folder, **options), planner=planner)
    return state


def fails(message):
    return pytest.raises(dcp.CheckpointException, match=message)


@pytest.fixture(params=["held", "read twice"])
def any_size(request, monkeypatch):
    if request.param == "read twice":
        monkeypatch.setattr("nestbuf.distributed._reader._HELD_BYTES", 0)


class Act(str, enum.Enum):
    GELU = "gelu"
    RELU = "relu"


class Tagged(dict):
    pass


class Slotted(dict):
    __slots__ = ("tag",)


@pytest.mark.parametrize("cls", [Tagged, Slotted, collections.OrderedDict])
def test_a_mapping_gets_its_saved_attributes(tmp_path, cls):
    def state(n, tag):
        inner, root = cls({1: torch.tensor([n])}), cls(n=n)
        inner.tag, root.tag, root["inner"] = tag, n, inner
        return root

    save(state(1, Act.GELU), tmp_path)
    live = state(0, Act.RELU)
    inner = live["inner"]
    for loaded in (load(live, tmp_path), nestbuf.load(tmp_path, types=[cls, Act])):
        assert (loaded.tag, loaded["inner"].tag, loaded["inner"][1]) == (1, Act.GELU, 1)
        assert type(loaded["inner"]) is cls
    assert live["inner"] is inner


def test_an_ordered_dict_gets_its_saved_order(tmp_path):
    def state(keys):
        return collections.OrderedDict((k, collections.OrderedDict.fromkeys(keys, 1)) for k in keys)

    save(state("cab"), tmp_path)
    assert load(state("abc"), tmp_path) == state("cab")


def test_a_factory_and_a_namespace_are_no_obstacle(tmp_path):
    def state(n):
        return {"counts": collections.defaultdict(lambda: n, a=n), "args": argparse.Namespace(n=n)}

    save(state(1), tmp_path)
    loaded = load(state(2), tmp_path)
    assert (loaded["counts"]["a"], loaded["counts"]["new"], loaded["args"].n) == (1, 2, 1)


def test_functions_come_from_the_state(tmp_path):
    @dataclasses.dataclass
    class Layer:
        width: int
        activation: object = dataclasses.field(metadata={"static": True})

    def state(n):
        counts = collections.defaultdict(lambda: collections.defaultdict(lambda: n))
        pair = (n, collections.defaultdict(lambda: n, a=n))
        return {"layer": Layer(n, lambda: n), "counts": counts, "pair": pair}

    saved = state(1)
    assert saved["counts"]["a"]["b"] == 1
    save(saved, tmp_path)
    loaded = load(state(2), tmp_path)
    assert (loaded["layer"].width, loaded["layer"].activation()) == (1, 2)
    assert (loaded["counts"]["a"]["b"], loaded["counts"]["a"]["new"]) == (1, 2)
    assert (loaded["pair"][1]["a"], loaded["pair"][1]["new"]) == (1, 2)


def test_a_cached_property_is_computed_anew(tmp_path):
    class Weights(dict):
        @functools.cached_property
        def total(self):
            return self["w"].sum().item()

    save({"x": Weights(w=torch.ones(2))}, tmp_path)
    live = Weights(w=torch.zeros(2))
    assert live.total == 0
    assert load({"x": live}, tmp_path)["x"].total == 2


def test_a_tensors_attributes_are_saved_and_must_agree(tmp_path):
    def state(n, scale):
        codes = torch.full((2,), n)
        codes.scale = scale
        return {"codes": codes}

    save(state(1, 0.5), tmp_path / "a")
    assert nestbuf.load(tmp_path / "a")["codes"].scale == 0.5
    assert load(state(0, 0.5), tmp_path / "a")["codes"].tolist() == [1, 1]
    live = state(0, 1.0)
    with fails("at codes: .* lacks the saved attributes"):
        load(live, tmp_path / "a")
    assert live["codes"].tolist() == [0, 0]
    with fails("at codes: the tensor's attribute 'scale'"):
        save(state(1, torch.ones(2)), tmp_path / "b")


@pytest.mark.parametrize("way", ["stateful", "nested", "root", "async"])
def test_a_modules_upgrade_code_runs(tmp_path, way):
    class New(torch.nn.Linear):
        _version = 2

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.came_from = metadata["version"]
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    old, new = torch.nn.Linear(2, 2), New(2, 2)
    if way == "async":
        dcp.async_save({"m": old}, storage_writer=backend.Writer(tmp_path)).result()
    else:
        save(old.state_dict() if way == "root" else {"m": old}, tmp_path)
    if way == "root":
        new.load_state_dict(load(new.state_dict(), tmp_path))
    elif way == "nested":
        new.load_state_dict(load({"m": new.state_dict()}, tmp_path)["m"])
    else:
        load({"m": new}, tmp_path)
    assert new.came_from == 1


@pytest.mark.parametrize("stepped", [None, "bias"])
def test_an_optimizer_takes_the_state_that_it_lacks(tmp_path, stepped):
    def make():
        model = torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
        return {"model": model, "optimizer": torch.optim.Adam(model.parameters(), fused=True)}

    def train(run):
        run["optimizer"].zero_grad()
        run["model"](torch.arange(27.0).reshape(1, 3, 3, 3)).sin().sum().backward()
        run["optimizer"].step()

    unbroken, resumed = make(), make()
    torch.optim.lr_scheduler.StepLR(unbroken["optimizer"], 9)
    train(unbroken)
    save(unbroken, tmp_path)
    if stepped:
        resumed["model"].bias.sum().backward()
        resumed["optimizer"].step()
    load(resumed, tmp_path)
    train(unbroken)
    train(resumed)
    for name, part in resumed.items():
        assert nestbuf.structural_equal(part.state_dict(), unbroken[name].state_dict())


def test_what_is_empty_takes_what_was_saved(tmp_path):
    weight = torch.ones(2)
    saved = {"ema": {"a": weight, 2: weight}, "list": [weight], "none": {"x": 1}, "best": weight}
    save(saved, tmp_path)
    loaded = load({"ema": {}, "list": [], "none": None, "best": 0}, tmp_path)
    assert nestbuf.structural_equal(loaded, saved)
    assert loaded["ema"]["a"] is loaded["ema"][2]


def test_a_scheduler_gets_all_of_its_milestones(tmp_path):
    def make(milestones):
        optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
        return torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones, 0.5)

    save({"scheduler": make([1, 2, 3])}, tmp_path)
    resumed = load({"scheduler": make([2])}, tmp_path)["scheduler"]
    for _ in range(4):
        resumed.optimizer.step()
        resumed.step()
    assert resumed.get_last_lr() == [0.125]
    with fails("Missing key"):
        load({"scheduler": make([2, 9])}, tmp_path)


def test_a_container_without_tensors_is_taken_whole(tmp_path):
    def state(*epochs):
        seen = collections.defaultdict(lambda: collections.defaultdict(lambda: 7))
        for n in epochs:
            seen[n]["x"] = n
        return {
            "w": torch.zeros(1),
            "losses": [n / 2 for n in epochs],
            "history": [{"loss": n} for n in epochs],
            "best": {n: n for n in epochs},
            "recent": collections.OrderedDict((n, n) for n in epochs),
            "seen": seen,
        }

    save({"run": state(3, 1, 2)}, tmp_path)
    loaded = load({"run": state(1)}, tmp_path)["run"]
    assert loaded == state(3, 1, 2)
    assert list(loaded["best"]) == list(loaded["recent"]) == [3, 1, 2]
    assert loaded["seen"][3]["new"] == 7


def test_a_load_may_take_some_entries_of_the_root_and_some_tensors(tmp_path):
    one = torch.ones(1)
    save({"model": {"a": one, "b": one, "n": 1}, "step": 1, "epoch": 1}, tmp_path / "a")
    assert load({"model": {"a": one * 0}}, tmp_path / "a") == {"model": {"a": one}}
    assert load({"model": {"n": 0}}, tmp_path / "a") == {"model": {"n": 1}}
    save({"step": 1, "epoch": 1}, tmp_path / "b")
    assert load({"step": 0}, tmp_path / "b") == {"step": 1}


@pytest.mark.parametrize("item", [lambda x: x, lambda x: {"w": x}])
def test_a_list_of_tensors_that_is_too_short_is_refused(tmp_path, item):
    save({"ema": [item(torch.ones(1)) for _ in range(3)]}, tmp_path)
    first = torch.zeros(1)
    with fails("at ema: the saved list has 3 items, but the state's has 1"):
        load({"ema": [item(first)]}, tmp_path)
    assert first == 0
    for blank in (None, [], [None]):
        assert len(load({"ema": blank}, tmp_path)["ema"]) == 3
    load({"ema": [item(first)]}, tmp_path, dcp.DefaultLoadPlanner(allow_partial_load=True))
    assert first == 1


@dataclasses.dataclass
class Quantized:
    codes: object
    errors: list
    bits: int = dataclasses.field(metadata={"static": True})


def test_static_fields_and_shapes_in_a_value_must_agree(tmp_path):
    save({"w": torch.ones(1), "q": Quantized(np.ones(2), [1, 2], 4), "a": np.ones(2)}, tmp_path)
    weight = torch.zeros(1)
    for state, message in [
        ({"q": Quantized(np.zeros(2), [0], 8)}, "at q.bits: saved the static field as 4"),
        ({"q": Quantized(np.zeros(3), [0], 4)}, r"at q.codes: saved float64\[2\]"),
        ({"a": np.zeros(3)}, r"at a: saved float64\[2\].*put None"),
    ]:
        with fails(message):
            load({"w": weight} | state, tmp_path)
        assert not weight.any()
    loaded = load({"q": Quantized(np.zeros(2), [0], 4), "a": None}, tmp_path)
    assert (loaded["q"].codes.sum(), loaded["q"].errors, loaded["a"].sum()) == (2, [1, 2], 2)


@pytest.mark.parametrize("cls", [dict, collections.OrderedDict])
@pytest.mark.parametrize("saved_metadata", [None, {"a": 1}])
def test_attributes_follow_the_rules_of_restore(tmp_path, cls, saved_metadata):
    def live():
        state = collections.OrderedDict(w=torch.zeros(1))
        state._metadata = {"b": 2}
        return {"m": state}

    saved = cls(w=torch.ones(1))
    if saved_metadata and cls is not dict:
        saved._metadata = saved_metadata
    save({"m": saved}, tmp_path)
    expected = vars(live()["m"] if cls is dict else saved)
    assert vars(load(live(), tmp_path)["m"]) == expected
    assert vars(nestbuf.load(tmp_path, like=live())["m"]) == expected


def test_notes_and_roles_are_stored(tmp_path):
    weight = torch.nn.Parameter(torch.arange(6.0).reshape(2, 3))
    image = torch.ones(2, 3, 2, 2).to(memory_format=torch.channels_last)
    state = {"w": weight, "t": weight.detach().T, "d": weight.detach(), "i": image, "a": Act.GELU}
    save(state, tmp_path)
    loaded = nestbuf.load(tmp_path)
    assert (type(loaded["w"]), type(loaded["d"])) == (torch.nn.Parameter, torch.Tensor)
    assert (loaded["w"].requires_grad, loaded["d"].requires_grad) == (True, False)
    assert loaded["w"].data_ptr() == loaded["d"].data_ptr() == loaded["t"].data_ptr()
    assert loaded["i"].stride() == image.stride()
    assert loaded["a"] == nestbuf.loads(nestbuf.dumps(state))["a"]


def mixed(n):
    inner = {"n": n, "args": argparse.Namespace(n=n), "list": [torch.full((2,), n), n]}
    return {"a": torch.full((9,), n), "inner": inner, "n": n, "z": torch.full((300_000,), n)}


def test_damage_leaves_the_state_as_it_was(tmp_path, any_size):
    save(mixed(1), tmp_path)
    with open(next(tmp_path.glob("part-00000-*")), "r+b") as part:
        part.seek(2_000_000)
        part.write(b"\xff")
    live = mixed(0)
    items = live["inner"]["list"]
    with fails("checksum"):
        load(live, tmp_path)
    assert nestbuf.structural_equal(live, mixed(0))
    assert live["inner"]["list"] is items


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1e6, torch.float16), (300, torch.int8), (0.9, torch.int64), (1j, torch.float32)],
)
def test_a_cast_that_does_not_fit_changes_nothing(tmp_path, any_size, value, dtype):
    save(mixed(1) | {"x": torch.tensor([0, value])}, tmp_path)
    live = mixed(0) | {"x": torch.ones(2, dtype=dtype)}
    with fails(r"at x: (saved element 1 does not fit|there is no cast)"):
        load(live, tmp_path)
    assert nestbuf.structural_equal(live, mixed(0) | {"x": torch.ones(2, dtype=dtype)})


def test_shared_elements_take_one_value_or_none(tmp_path, any_size):
    values = torch.arange(4.0).reshape(2, 2)
    save({"a": values, "b": values.clone(), "t": values.T, "c": torch.ones(2, 2)}, tmp_path)
    live = torch.zeros(2, 2)
    for state in ({"a": live, "c": live}, {"a": live, "b": live.T}, {"a": live[0].expand(2, 2)}):
        with fails("elements are shared"):
            load(state, tmp_path)
        assert not live.any()
    half = torch.zeros(2, 2, dtype=torch.bfloat16)
    with torch.inference_mode():
        spread = torch.zeros(1).expand(2, 2)
    load({"a": half, "b": half, "t": half.T, "c": spread}, tmp_path)
    assert (half.tolist(), spread.sum()) == (values.tolist(), 4)


def test_what_cannot_be_written_is_refused_first(tmp_path):
    save({"a": torch.ones(2), "m": torch.nn.Linear(2, 2), "f": {"n": 1}}, tmp_path)
    freed, first = torch.ones(2, 2), torch.zeros(2)
    freed.untyped_storage().resize_(0)
    for state, message in [
        ({"m": {"weight": freed}}, "at m.weight: .*freed"),
        ({"m": torch.nn.Linear(2, 2, device="meta")}, "at m: .*to_empty"),
        ({"f": types.MappingProxyType({"n": 0})}, "Missing key"),
    ]:
        with fails(message):
            load({"a": first} | state, tmp_path)
        assert not first.any()
    with fails("at m.weight: .*freed"):
        save({"m": {"weight": freed}}, tmp_path / "other")


@pytest.mark.parametrize("moment", ["create_local_plan", "commit_tensor"])
def test_ctrl_c_leaves_the_state_wholly_old_or_wholly_new(tmp_path, any_size, moment):
    if sys.gettrace() is not None:
        pytest.skip("under a debugger, Ctrl-C is not held until dcp.load returns")

    class Holder:
        def __init__(self, n):
            self.state = mixed(n)

        def state_dict(self):
            return dict(self.state)

        def load_state_dict(self, state):
            self.state = state

    def interrupt(self, *arguments):
        signal.raise_signal(signal.SIGINT)

    save({"held": Holder(1), "n": 1}, tmp_path)
    live, n = {"held": Holder(0), "n": 0}, int(moment == "commit_tensor")
    with pytest.raises(KeyboardInterrupt if n else dcp.CheckpointException):
        load(live, tmp_path, type("Planner", (dcp.DefaultLoadPlanner,), {moment: interrupt})())
    assert nestbuf.structural_equal([live["held"].state, live["n"]], [mixed(n), n])
    assert (signal.getsignal(signal.SIGINT), sys.gettrace()) == (signal.default_int_handler, None)
