"""Restoring into a changed model, and onto a stand-in for a device."""

import argparse
import dataclasses
import enum
import io
import pathlib
from collections import defaultdict, deque, namedtuple

import numpy as np
import pytest
import torch
from checkpoint_support import CountingFile, assert_identical

import nestbuf
from nestbuf._frameworks import torch_adapter

Point = namedtuple("Point", "x y")
Mode = enum.Enum("Mode", "TRAIN EVAL")


@dataclasses.dataclass
class Run:
    step: int
    weight: np.ndarray


def restore(saved, like, **options):
    return nestbuf.restore(io.BytesIO(nestbuf.dumps(saved)), like, **options)


def damaged(state, leaf):
    data = bytearray(nestbuf.dumps(state))
    data[data.index(leaf.numpy().tobytes())] ^= 1
    return io.BytesIO(data)


@pytest.fixture(params=["host", "device"])
def place(request, monkeypatch):
    """With "device", CPU tensors take the path that those of a GPU do, in pieces of 1,000 bytes."""
    if request.param == "device":
        monkeypatch.setattr(torch_adapter.TORCH, "is_host", lambda device: False)
        monkeypatch.setattr(torch_adapter, "PIECE_BYTES", 1000)
    return request.param


def test_the_result_has_the_templates_types_and_the_template_is_unchanged():
    saved = {"run": {"weight": torch.ones(2), "step": 5}, "at": [1.0, 2.0], "t": np.ones(1, "f4")}
    weight = torch.nn.Parameter(torch.zeros(1))
    like = {"at": (0.0, 0.0), "run": Run(0, np.zeros(2, "f4")), "t": weight}
    state, report = restore(saved, like)
    wanted = {
        "at": (1.0, 2.0),
        "run": Run(5, np.ones(2, "f4")),
        "t": torch.nn.Parameter(weight + 1),
    }
    assert_identical(state, wanted)
    assert (report.ok, report.restored, like["run"].step, weight.item()) == (True, 5, 0, 0)


def test_a_changed_model_takes_what_fits():
    saved = {"model": {"encoder": {"w": np.ones(2)}, "head": np.ones(3), "old": 1}, "opt": 0}
    like = {"body": {"w": np.zeros(2, np.float32), "new": np.zeros(1)}, "head": np.zeros(5)}
    options = {"allow_missing": True, "allow_unexpected": True, "allow_mismatched": True}
    state, report = restore(
        saved, like, subtree="model", renames={"encoder": ("body",)}, cast=True, **options
    )
    assert_identical(state["body"]["w"], np.ones(2, np.float32))
    assert state["head"] is like["head"] and state["body"]["new"] is like["body"]["new"]
    assert (report.missing, report.unexpected) == ([("body", "new")], [("old",)])
    assert report.mismatched == [(("head",), "saved float64[3], the template has float64[5]")]
    assert report.cast == [("body", "w")]
    assert "cast: body/w" in str(report)


def test_a_subtree_reads_only_its_tensors():
    file = CountingFile(nestbuf.dumps({"opt": np.zeros(1 << 20), "model": np.ones(2)}))
    assert nestbuf.restore(file, np.zeros(2), subtree="model").state.tolist() == [1, 1]
    assert sum(file.reads) < 2000


def test_a_dry_run_reports_and_changes_nothing(place):
    like = {"w": torch.zeros(2), "step": 0}
    state, report = restore({"w": torch.ones(2), "step": 1}, like, in_place=True, dry_run=True)
    assert state is like and report.ok and report.restored == 2
    assert not restore({"w": torch.ones(3)}, like, in_place=True, dry_run=True).report.ok
    assert_identical(like, {"w": torch.zeros(2), "step": 0})


@pytest.mark.parametrize("in_place", [False, True])
def test_casts_are_explicit_and_never_wrap(place, in_place):
    like = [torch.zeros(1, dtype=torch.bfloat16), torch.zeros(1, dtype=torch.int8)]
    with pytest.raises(nestbuf.RestoreError, match="allow a cast"):
        restore([torch.ones(1), torch.tensor([3])], like, in_place=in_place)
    with pytest.raises(nestbuf.RestoreError, match="mismatched: 1"):
        restore([torch.ones(1), torch.tensor([300])], like, in_place=in_place, cast=True)
    assert like[0].item() == 0
    state = restore([torch.ones(1), torch.tensor([3])], like, in_place=in_place, cast=True).state
    assert_identical(state, [torch.ones(1, dtype=torch.bfloat16), torch.tensor([3]).char()])


def test_in_place_reaches_a_model_through_its_state_dict(place):
    saved, model = torch.nn.Linear(40, 30), torch.nn.Linear(40, 30)
    address = model.weight.data_ptr()
    restore(saved.state_dict(), model.state_dict(), in_place=True)
    assert model.weight.data_ptr() == address
    assert_identical(model.state_dict(), saved.state_dict())


def test_in_place_updates_mutable_containers_and_replaces_the_others():
    def make(n):
        return {
            "run": Run(n, np.full(2, n)),
            "args": argparse.Namespace(rate=n),
            "nested": ([n], Point(n, np.full(1, n))),
            "losses": deque([n] * n, maxlen=3),
            "tags": set(range(n)),
            "state": {0: {"m": np.ones(1)}} if n else {},
        }

    like = make(0)
    kept = dict(like)
    inner, array = like["nested"][0], like["nested"][1].y
    assert restore(make(2), like, in_place=True).state is like
    assert_identical(like, make(2))
    assert [key for key in like if like[key] is not kept[key]] == ["nested"]
    assert like["nested"][0] is inner and like["nested"][1].y is array


def test_in_place_writes_through_any_layout(place):
    values = np.arange(6).reshape(2, 3)
    like = [
        torch.zeros(3, 2, dtype=torch.int64).T,
        torch.zeros(2, dtype=torch.complex64).conj(),
        np.zeros((2, 3), ">i8"),
        np.zeros((2, 3), "M8[s]"),
    ]
    before = list(like)
    saved = [values, np.array([1j, 2], "c8"), values, values.astype("M8[s]")]
    restore(saved, like, in_place=True)
    assert [array.tolist() for array in before] == [array.tolist() for array in saved]


def test_autograd_learns_of_a_change_in_place():
    weight = torch.ones(2, requires_grad=True)
    loss = (weight * weight).sum()
    restore([torch.zeros(2)], [weight], in_place=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_damaged_file_changes_nothing(place):
    saved = {"a": torch.ones(2), "b": torch.full((9,), 1.2345), "step": 1}
    like = {"a": torch.zeros(2), "b": torch.zeros(9), "step": 0}
    with pytest.raises(nestbuf.CorruptError, match="at b"):
        nestbuf.restore(damaged(saved, saved["b"]), like, in_place=True)
    assert_identical(like, {"a": torch.zeros(2), "b": torch.zeros(9), "step": 0})


def test_a_tied_template_refuses_values_that_differ(place):
    weight = torch.zeros(2)
    with pytest.raises(nestbuf.RestoreError, match="differ"):
        restore([torch.ones(2), torch.full((2,), 2.0)], [weight, weight.detach()], in_place=True)
    assert weight.tolist() == [0, 0]
    restore([torch.ones(2), torch.ones(2)], [weight, weight.detach()], in_place=True)
    assert weight.tolist() == [1, 1]


def test_a_read_only_template_is_a_mismatch():
    with pytest.raises(nestbuf.RestoreError, match="read-only"):
        restore([np.ones(2)], [np.broadcast_to(0.0, 2)], in_place=True)


def test_what_is_empty_or_none_takes_what_was_saved(place):
    saved = {"opt": {0: Point(torch.ones(1), Mode.EVAL)}, "best": [1.5], "seen": {"a": 1}}
    saved |= {"mode": Mode.EVAL, "at": Point(1, 2)}
    like = {"opt": {}, "best": None, "seen": defaultdict(list)}
    like |= {"mode": Mode.TRAIN, "at": Point(0, 0)}
    state, report = restore(saved, like)
    assert_identical(state, saved | {"seen": defaultdict(list, a=1)})
    assert state["seen"].default_factory is list
    assert report.filled == [("opt",), ("best",), ("seen",)]


def test_specs_and_meta_tensors_stand_for_tensors():
    like = [nestbuf.TensorSpec("float32", (None,)), torch.empty(2, device="meta")]
    assert_identical(restore([torch.ones(3), np.ones(2, "f4")], like).state[1], torch.ones(2))


@pytest.mark.filterwarnings("ignore:nothing was restored")
def test_leaves_of_another_type_are_listed_with_the_other_faults():
    saved = {"mode": enum.Enum("Mode", "TUNE").TUNE, "when": np.zeros(1, "M8[ns]"), "p": Mode.EVAL}
    like = {"mode": Mode.TRAIN, "when": np.zeros(1, "M8[s]"), "p": pathlib.Path(), "new": 0}
    report = restore(saved, like, dry_run=True).report
    assert sorted(path for path, _ in report.mismatched) == [("mode",), ("p",), ("when",)]
    assert (report.missing, report.restored) == ([("new",)], 0)
    assert_identical(restore(saved, like, allow_missing=True, allow_mismatched=True).state, like)


def test_a_scalar_is_not_rounded_to_the_templates_type():
    assert_identical(restore([0.1, "a"], [np.float32(0), pathlib.Path()]).state[0], 0.1)


def test_a_readers_options_apply():
    reader = nestbuf.open(io.BytesIO(nestbuf.dumps({"a": [np.ones(1)]})), framework="torch")
    assert_identical(nestbuf.restore(reader["a"], [np.zeros(1)]).state, [torch.ones(1).double()])


def test_tensors_reach_a_device_through_a_bounded_buffer(place, monkeypatch):
    weight = torch.nn.Parameter(torch.rand(30, 40).bfloat16())
    state = {"w": weight, "tied": weight.detach(), "n": np.arange(3), "step": torch.tensor(1)}
    sizes, read = [], nestbuf._core.checkpoint.Source.read
    monkeypatch.setattr(
        nestbuf._core.checkpoint.Source,
        "read",
        lambda source, offset, out: (sizes.append(out.nbytes), read(source, offset, out)),
    )
    for like in (None, state):
        loaded = nestbuf.loads(nestbuf.dumps(state), like, device="cpu")
        assert_identical(loaded, state)
        assert loaded["w"].data_ptr() == loaded["tied"].data_ptr()
    assert sorted(sizes) == (sorted([1000, 1000, 400, 8] * 2) if place == "device" else [])


def test_the_caller_names_the_device():
    assert nestbuf.loads(nestbuf.dumps([torch.ones(2)]), device="meta")[0].is_meta


def test_a_device_that_is_not_there_gives_way_to_the_cpu():
    assert torch_adapter.saved_device("cuda:1000") == torch_adapter.saved_device("os:0")
    assert torch_adapter.saved_device("cuda:1000").type == "cpu"


@pytest.mark.parametrize("in_place", [False, True])
def test_a_name_tied_to_a_mismatched_tensor_is_mismatched_too(tmp_path, in_place):
    file = tmp_path / "a.nestbuf"
    nestbuf.save(file, {"embed": np.ones(2), "bias": np.ones(1)})
    grown = np.zeros(3)
    like = {"head": grown, "embed": grown, "bias": np.zeros(1)}
    with pytest.raises(nestbuf.RestoreError, match=r"mismatched: head: saved float64\[2\]"):
        nestbuf.restore(file, like, allow_missing=True, in_place=in_place)
    state, report = nestbuf.restore(file, like, allow_mismatched=True, in_place=in_place)
    assert not report.missing and len(report.mismatched) == 2
    assert state["head"] is state["embed"] and not state["head"].any() and state["bias"] == 1
    with pytest.raises(nestbuf.RestoreError, match="missing: head"):
        nestbuf.restore(file, like | {"head": np.zeros(3)}, allow_mismatched=True)


@dataclasses.dataclass
class Phases:
    unresolved: "Absent" = None  # noqa: F821
    current: "Mode | None" = None
    past: list[Mode] = dataclasses.field(default_factory=list)


@pytest.mark.parametrize("options", [{"types": [Phases]}, {"like": Phases()}])
def test_an_enum_is_found_in_the_annotations_of_a_record(options):
    saved = Phases(None, Mode.EVAL, [Mode.TRAIN])
    assert nestbuf.loads(nestbuf.dumps(saved), **options) == saved
