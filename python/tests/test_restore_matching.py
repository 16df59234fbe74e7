"""What a template takes from the saved state, and what it keeps, by every way of restoring."""

import dataclasses
import enum
import functools
import io
import types
from collections import OrderedDict, defaultdict

import attrs
import numpy as np
import pytest
import torch
from checkpoint_support import restore
from flax_versions import needs_nnx

import nestbuf

Mode = enum.Enum("Mode", "TRAIN EVAL")


@pytest.fixture(params=["load", "restore", "in_place", "manager", "manager in_place"])
def fit(request, tmp_path):
    """Each way into a template, as `fit(saved, like) -> state`."""

    def through_manager(saved, like):
        with nestbuf.CheckpointManager(tmp_path, durable=False) as manager:
            manager.save(len(manager.steps()), saved)
            return manager.restore(like, in_place="in_place" in request.param)[1]

    def fit(saved, like):
        saved, like = {"x": saved}, {"x": like}
        if "manager" in request.param:
            state = through_manager(saved, like)
        elif request.param == "load":
            state = nestbuf.loads(nestbuf.dumps(saved), like)
        else:
            state = restore(saved, like, in_place=request.param == "in_place").state
        assert (state is like) == ("in_place" in request.param)
        return state["x"]

    return fit


@dataclasses.dataclass
class Quantized:
    codes: np.ndarray
    scale: float = dataclasses.field(metadata={"static": True})
    round: object = dataclasses.field(default=round, metadata={"static": True})


class Table(dict):
    pass


def table(items, **attributes):
    result = Table(items)
    vars(result).update(attributes)
    return result


def test_static_fields_must_agree_but_for_functions(fit):
    like = Quantized(np.zeros(2), 1.0, lambda x: x)
    with pytest.raises(nestbuf.RestoreError, match=r"x/scale: .* 0\.5, the template has 1\.0"):
        fit(Quantized(np.ones(2), 0.5), like)
    assert not like.codes.any()
    state = fit(Quantized(np.ones(2), 1.0, lambda x: 0), like)
    assert state.codes.all() and state.round is like.round


def test_allowing_mismatches_keeps_the_templates_static_field():
    saved, like = Quantized(np.ones(2), 0.5), Quantized(np.zeros(2), 1.0)
    state, report = restore(saved, like, allow_mismatched=True)
    assert (state.scale, state.codes.tolist()) == (1.0, [1, 1])
    assert [path for path, _ in report.mismatched] == [("scale",)]


def test_the_static_data_of_a_registered_class_must_agree(fit, request):
    class Tagged(types.SimpleNamespace):
        pass

    nestbuf.register_node(Tagged, lambda x: ([x.n], x.unit), lambda u, p: Tagged(n=p[0], unit=u))
    request.addfinalizer(lambda: nestbuf.unregister_node(Tagged))
    with pytest.raises(nestbuf.RestoreError, match='static data "m", the template has null'):
        fit(Tagged(n=1, unit="m"), Tagged(n=0, unit=None))


def test_a_layer_without_a_bias_grows_none():
    import equinox
    import jax

    def linear(**options):
        return equinox.nn.Linear(2, 2, key=jax.random.key(0), **options)

    with pytest.raises(nestbuf.RestoreError, match="use_bias"):
        restore(linear(), linear(use_bias=False))
    assert restore(linear(), linear(use_bias=False), allow_mismatched=True).state.bias is None


@pytest.mark.parametrize("items", [{}, {"n": 0}])
def test_a_dicts_attributes_are_the_saved_ones(fit, items):
    saved = table({"n": 1}, epoch=7, mode=Mode.EVAL, hooks=[1, print], log=print)
    state = fit(saved, table(items, epoch=0, mode=Mode.TRAIN, hooks=[0, len], log=len, stale=1))
    assert (type(state), state) == (Table, {"n": 1})
    assert vars(state) == {"epoch": 7, "mode": Mode.EVAL, "hooks": [1, len], "log": len}


def test_an_ordered_dict_has_the_saved_order(fit):
    for keys in ("abc", [Mode.TRAIN, Mode.EVAL]):
        saved = OrderedDict((key, np.full(1, n)) for n, key in enumerate(reversed(keys)))
        state = fit(saved, OrderedDict((key, np.full(1, -1)) for key in keys))
        assert list(state.items()) == list(saved.items())


def test_a_key_that_was_not_saved_keeps_its_place():
    like = OrderedDict(a=0, new=0, b=0)
    state = restore(OrderedDict(b=1, a=2), like, allow_missing=True).state
    assert list(state.items()) == [("b", 1), ("new", 0), ("a", 2)]


class Versioned(torch.nn.Linear):
    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *arguments):
        self.loaded_version = metadata.get("version")
        super()._load_from_state_dict(state, prefix, metadata, *arguments)


def test_a_module_sees_the_version_that_was_saved(fit):
    old, model = Versioned(1, 1), Versioned(1, 1)
    old._version = 1
    model.load_state_dict(fit(old.state_dict(), model.state_dict()))
    assert model.loaded_version == 1


def test_a_module_that_was_not_saved_keeps_its_version():
    old, model = (torch.nn.Sequential(*(Versioned(1, 1) for _ in range(n))) for n in (1, 2))
    old[0]._version = 1
    model.load_state_dict(restore(old.state_dict(), model.state_dict(), allow_missing=True).state)
    assert [layer.loaded_version for layer in model] == [1, 2]


@pytest.mark.parametrize("items", [{}, {"a": 0}])
@pytest.mark.parametrize("factory", [None, list, lambda: 0])
def test_a_defaultdict_has_the_templates_factory(fit, items, factory):
    state = fit(defaultdict(factory, a=1), defaultdict(lambda: 5, items))
    assert (state["a"], state["other"]) == (1, 5)


def test_defaultdicts_within_a_filled_one_have_the_templates_factories(fit):
    def tree():
        return defaultdict(tree)

    def make():
        return defaultdict(lambda: {"counts": defaultdict(lambda: 5), "tree": tree()})

    saved = make()
    saved[Mode.EVAL]["counts"]["seen"] += 1
    saved[Mode.EVAL]["tree"]["a"]["b"]["c"] = 1
    state = fit({"runs": saved, "mode": Mode.EVAL}, {"runs": make(), "mode": Mode.TRAIN})["runs"]
    assert state == saved
    assert state[Mode.EVAL]["counts"]["new"] == 5
    assert state[Mode.EVAL]["tree"]["a"]["b"]["new"]["newer"] == {}


def test_a_factory_is_not_called_for_plain_items(fit):
    ids = iter(range(9))
    assert fit(defaultdict(lambda: 0, a=7), defaultdict(lambda: next(ids)))["b"] == 0


@pytest.mark.parametrize("cls", [set, frozenset])
def test_a_set_drops_none_of_the_saved_items(fit, cls):
    like = cls({1, 2})
    with pytest.raises(nestbuf.StructureError, match=r"at x: .* some of them are equal"):
        fit([3, 3], like)
    assert like == {1, 2}
    assert fit([3, 4], like) == {3, 4}
    assert fit([3, 3], cls()) == [3, 3]
    assert fit([([],)], cls()) == [([],)]


@pytest.mark.parametrize("make", [torch.zeros, np.zeros])
def test_a_view_of_a_restored_array_is_not_missing(fit, make):
    w = make((2, 2))
    state = fit({"w": w + 1}, {"w": w, "tied": w[:]})
    state["w"][0, 0] = 2
    assert state["tied"].tolist() == [[2, 1], [1, 1]]
    with pytest.raises(nestbuf.RestoreError, match="missing: x/other"):
        fit({"w": w}, {"w": w, "other": make((2, 2))})


def test_a_number_in_a_template_holds_the_place_for_any_number(fit):
    saved = [0.75, 3, np.float32(0.5), torch.tensor(0.25), 1j]
    state = fit(saved, [0, float("inf"), 0, 0, 0.0])
    assert state == saved and list(map(type, state)) == list(map(type, saved))
    for saved, like in [("a", 0), (np.ones(2), 0), (0.75, False), (0.75, np.int64(0))]:
        with pytest.raises(nestbuf.RestoreError):
            fit(saved, like)


@needs_nnx
def test_a_flax_variable_takes_the_saved_metadata(fit):
    from flax import nnx

    saved = nnx.Param(np.ones(2), tag="saved", decay=0.5)
    like = nnx.Param(np.zeros(2), tag="fresh", own=1)
    state = fit(saved, like)
    assert (state[...].tolist(), state.tag, state.decay, state.own) == ([1, 1], "saved", 0.5, 1)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("define", [dataclasses.dataclass, attrs.define])
def test_a_cached_property_is_computed_anew(fit, define, frozen):
    @define(frozen=frozen)
    class Stats:
        parts: list

        @functools.cached_property
        def total(self):
            return self.parts[0].sum()

    like = Stats([np.zeros(2)])
    assert like.total == 0
    assert fit(Stats([np.ones(2)]), like).total == 2


def test_restore_takes_the_options_of_load():
    saved, told = {"w": np.ones(2), "modes": [Mode.EVAL]}, []
    like = {"w": np.zeros(2), "modes": []}
    options = {"framework": "torch", "types": [Mode], "progress": lambda *n: told.append(n)}
    state = restore(saved, like, **options).state
    assert state["w"].equal(torch.ones(2).double()) and state["modes"][0] is Mode.EVAL
    assert told[-1] == (16, 16)
    reader = nestbuf.open(io.BytesIO(nestbuf.dumps(saved)), framework="torch", device="cpu")
    assert nestbuf.restore(reader, like, device="meta").state["w"].is_meta


def test_ties_in_a_template_on_meta_are_followed(tmp_path):
    def make():
        model = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.Linear(2, 3, bias=False))
        model[1].weight = model[0].weight
        return model

    weight = torch.arange(6.0).reshape(3, 2)
    nestbuf.save(tmp_path / "a.nestbuf", {"0.weight": weight})
    with torch.device("meta"):
        model = make()
    model.load_state_dict(nestbuf.load(tmp_path / "a.nestbuf", model.state_dict()), assign=True)
    assert torch.equal(model[1].weight, weight)
    assert model[1].weight.data_ptr() == model[0].weight.data_ptr()


def test_tensors_on_meta_that_only_look_alike_are_not_tied():
    first, second = torch.empty(2, 2, device="meta"), torch.empty(2, 2, device="meta")
    for a, b in [(first[0], first[1]), (first[0], second[0]), (first[1], second[1])]:
        with pytest.raises(nestbuf.RestoreError, match="missing: b"):
            restore({"a": torch.ones(2)}, {"a": a, "b": b})


def test_a_template_on_meta_takes_a_tensor_that_was_saved_on_meta():
    state = {"a": torch.empty(2, device="meta")}
    assert restore(state, state).state["a"].is_meta


def test_a_record_without_its_functions_saves_as_the_original_did():
    @dataclasses.dataclass
    class Trained:
        step: int
        apply: object = dataclasses.field(metadata={"static": True})

    saved = nestbuf.dumps(Trained(1, lambda x: x))
    for classes in ([], [Trained]):
        assert nestbuf.dumps(nestbuf.loads(saved, types=classes)) == saved
