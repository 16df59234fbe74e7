"""A restore in place leaves the objects of a template wholly old or wholly new."""

import dataclasses
import io
import signal
import types
from collections import OrderedDict, namedtuple

import attrs
import numpy as np
import pytest
import torch
from checkpoint_support import restore

import nestbuf
from nestbuf._frameworks.torch_adapter import TORCH


@pytest.mark.parametrize("options", [{}, {"allow_mismatched": True}])
def test_a_model_on_meta_is_refused_in_place(options):
    saved, model = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2, device="meta")
    with pytest.raises(nestbuf.RestoreError, match=r"meta device.*assign=True"):
        restore(saved.state_dict(), model.state_dict(), in_place=True, **options)
    model.load_state_dict(restore(saved.state_dict(), model.state_dict()).state, assign=True)
    assert model.weight.equal(saved.weight)


@pytest.mark.parametrize(
    "frozen",
    [
        dataclasses.make_dataclass("Frozen", ["w", "step"], frozen=True),
        attrs.make_class("Frozen", ["w", "step"], frozen=True),
        namedtuple("Frozen", "w step"),
        lambda w, step: types.MappingProxyType({"w": w, "step": step}),
    ],
)
def test_a_frozen_root_is_refused_unless_all_that_changes_is_mutable(frozen):
    w, saved = np.zeros(2), frozen(np.ones(2), 1000)
    assert not restore(saved, frozen(w, 0), in_place=True, dry_run=True).report
    with pytest.raises(nestbuf.RestoreError, match="put it in a dict"):
        restore(saved, frozen(w, 0), in_place=True)
    assert not w.any()
    like = frozen(w, 1000)
    assert restore(saved, like, in_place=True).state is like and w.all()
    held = [frozen(np.zeros(2), 0)]
    restore([saved], held, in_place=True)
    assert nestbuf.structural_equal(held, [saved])


def test_an_empty_root_takes_the_items_of_any_saved_container():
    for saved, like, wanted in [(OrderedDict(a=1), {}, {"a": 1}), ((1, 2), [], [1, 2])]:
        restore(saved, like, in_place=True)
        assert like == wanted


@pytest.fixture
def register():
    classes = []

    def register(cls, flatten, unflatten):
        nestbuf.register_node(cls, flatten, unflatten)
        classes.append(cls)

    yield register
    for cls in classes:
        nestbuf.unregister_node(cls)


class Counter:
    def __init__(self, w, step):
        self.w, self.step = w, step
        self.read = lambda: self.step


@pytest.mark.parametrize(
    ("flatten", "unflatten"),
    [
        (lambda x: ([x.w, x.step], None), lambda _, parts: Counter(*parts)),
        (lambda x: ([{"w": x.w, "step": x.step}], None), lambda _, parts: Counter(**parts[0])),
        (lambda x: ([x.w * 2, x.step], None), lambda _, parts: Counter(parts[0] / 2, parts[1])),
    ],
    ids=["own parts", "a temporary dict", "a temporary array"],
)
def test_a_registered_object_takes_its_state_in_place(register, flatten, unflatten):
    register(Counter, flatten, unflatten)
    counter = Counter(np.zeros(2), 0)
    assert restore(Counter(np.ones(2), 5), counter, in_place=True).state is counter
    assert (counter.w.tolist(), counter.step) == ([1, 1], 5)
    counter.step += 1
    assert counter.read() == 6


def test_a_constructor_that_refuses_the_saved_values_changes_nothing(register):
    register(Counter, lambda x: ([x.w, x.step], None), lambda _, p: Counter(p[0], 1 // p[1]))
    like = Counter(np.zeros(2), 1)
    with pytest.raises(ZeroDivisionError):
        restore(Counter(np.ones(2), 0), like, in_place=True)
    assert not like.w.any()


def test_a_chain_as_deep_as_the_limit_is_restored_in_place():
    def chain(n):
        links = [{"n": n, "w": np.full(1, n)}]
        while len(links) < nestbuf.Limits().max_depth:
            links.append({"n": n, "next": links[-1]})
        return links

    links = chain(0)
    restore(chain(1)[-1], links[-1], in_place=True)
    assert all(link["n"] == 1 for link in links) and links[0]["w"] == 1


@pytest.mark.filterwarnings("ignore:the template has the state_dict")
def test_a_warmup_schedule_is_restored_in_place():
    def schedule(steps):
        optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.0)
        kinds = torch.optim.lr_scheduler
        phases = [kinds.LinearLR(optimizer, total_iters=2), kinds.CosineAnnealingLR(optimizer, 9)]
        scheduler = kinds.SequentialLR(optimizer, phases, [2])
        for _ in range(steps):
            optimizer.step()
            scheduler.step()
        return scheduler

    saved, live = schedule(4).state_dict(), schedule(0)
    state = live.state_dict()
    restore(saved, state, in_place=True)
    live.load_state_dict(state)
    assert live.state_dict() == saved


def test_a_container_at_two_paths_refuses_values_that_differ():
    shared = {"n": 0}
    with pytest.raises(nestbuf.RestoreError, match="b: the template has this container twice"):
        restore({"a": {"n": 1}, "b": {"n": 0}}, {"a": shared, "b": shared}, in_place=True)
    assert shared == {"n": 0}
    restore({"a": {"n": 1}, "b": {"n": 1}}, {"a": shared, "b": shared}, in_place=True)
    assert shared == {"n": 1}


@pytest.mark.parametrize("verify_first", [True, False])
@pytest.mark.parametrize("on_host", [True, False])
def test_ctrl_c_at_any_read_leaves_the_state_wholly_old_or_new(monkeypatch, on_host, verify_first):
    monkeypatch.setattr(TORCH, "is_host", lambda device: on_host)

    def make(n):
        return {"step": n, "a": torch.full((3 << 18,), n * 1.0), "b": torch.full((2,), n * 2.0)}

    class Interrupted(io.BytesIO):
        def seek(self, *place):
            self.left -= 1
            if self.left == 0:
                signal.raise_signal(signal.SIGINT)
            return super().seek(*place)

    data, steps = nestbuf.dumps(make(1)), set()
    for count in range(1, 100):
        file, state = Interrupted(data), make(0)
        file.left = count
        try:
            nestbuf.restore(file, state, in_place=True, verify_first=verify_first)
        except KeyboardInterrupt:
            assert nestbuf.structural_equal(state, make(state["step"]))
            steps.add(state["step"])
        else:
            break
    assert file.left > 0 and steps == {0, 1}
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def freed(tensor):
    tensor.untyped_storage().resize_(0)
    return tensor


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "make",
    [
        lambda: freed(torch.zeros(4, dtype=torch.complex64)),
        lambda: freed(torch.zeros(4, dtype=torch.complex64)).conj(),
        lambda: torch.zeros(1, dtype=torch.complex64).expand(4).conj(),
        lambda: read_only(np.zeros(4, ">c8")),
    ],
    ids=["freed", "freed and conjugated", "broadcast", "read-only"],
)
def test_an_array_that_cannot_be_written_is_found_before_any_write(make):
    like = {"a": np.zeros(1), "w": make()}
    with pytest.raises(nestbuf.Error, match="w: "):
        restore({"a": np.ones(1), "w": np.ones(4, "c8")}, like, in_place=True)
    assert like["a"] == 0


def test_a_sparse_tensor_is_overwritten():
    like = (torch.eye(2).to_sparse(),)
    restore([(torch.eye(2) * 3).to_sparse()], like, in_place=True)
    assert like[0].to_dense().equal(torch.eye(2) * 3)


def test_a_manager_falls_back_past_a_damaged_step_in_place(tmp_path):
    def make(n):
        return {"a": np.full(9, n + 0.25), "b": np.full(9, n + 0.5), "step": n}

    def damage(step):
        for part in manager.step_folder(step).iterdir():
            data = part.read_bytes()
            part.write_bytes(data.replace(make(step)["b"].tobytes(), bytes(72)))

    with nestbuf.CheckpointManager(tmp_path) as manager:
        manager.save(1, make(1))
        manager.save(2, make(2))
    damage(2)
    like = make(0)
    array = like["a"]
    with pytest.warns(UserWarning, match="step-00000002"):
        step, state = manager.restore(like, in_place=True)
    assert step == 1 and state is like and like["a"] is array
    assert nestbuf.structural_equal(like, make(1))
    damage(1)
    like = make(0)
    with pytest.raises(nestbuf.CorruptError), pytest.warns(UserWarning):
        manager.restore(like, in_place=True)
    assert nestbuf.structural_equal(like, make(0))


@pytest.mark.parametrize(
    ("options", "readings"),
    [({}, 1), ({"like": True}, 1), ({"like": True, "in_place": True}, 2)],
)
def test_a_manager_reads_a_step_once_into_new_memory(tmp_path, options, readings):
    def bytes_read():
        with open("/proc/self/io") as counters:
            return int(counters.readline().split()[1])

    state = {"w": np.ones(1 << 20)}
    with nestbuf.CheckpointManager(tmp_path, durable=False) as manager:
        manager.save(1, state)
    before = bytes_read()
    manager.restore(**options | ({"like": state} if options else {}))
    assert (bytes_read() - before) / state["w"].nbytes == pytest.approx(readings, abs=0.1)
