"""An optimizer's saved state goes to the parameters that it belongs to, or is refused."""

import io
import itertools
import warnings

import pytest

import nestbuf

torch = pytest.importorskip("torch")
nn = torch.nn
LENIENT = {"allow_missing": True, "allow_unexpected": True}


def layers(order, bias=False):
    return nn.ModuleDict({name: nn.Linear(2, 2, bias=bias) for name in order})


def by_kind(model):
    return [{"params": [p for p in model.parameters() if p.dim() == rank]} for rank in (2, 1)]


def by_layer(model):
    return [{"params": layer.parameters()} for layer in model.values()]


def named_by_layer(model):
    return [{"params": x.named_parameters(name), "lr": ord(name)} for name, x in model.items()]


def run(model, listed=nn.Module.parameters, optimizer=torch.optim.Adam):
    return {"a_optimizer": optimizer(listed(model)), "model": model}


def saved(state):
    """After a step. Each parameter's first moment is then a tenth of the parameter."""
    optimizer = state["a_optimizer"]
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = parameter.detach().clone() if parameter.requires_grad else None
    rates = [group["lr"] for group in optimizer.param_groups]
    for group in optimizer.param_groups:
        group["lr"] = 0.0
    optimizer.step()
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group["lr"] = rate
    return nestbuf.dumps(state)


def restore(data, state, **options):
    return nestbuf.restore(io.BytesIO(data), state, in_place=True, **options).report


def with_own_moments(state, model=None):
    """The names of the parameters that have state. It must be their own."""
    held, names = state["a_optimizer"].state, []
    for name, parameter in (model or state["model"]).named_parameters():
        if parameter in held:
            assert torch.allclose(held[parameter]["exp_avg"], parameter / 10), name
            names.append(name.removesuffix(".weight"))
    assert all(isinstance(key, nn.Parameter) for key in held)
    return names


@pytest.mark.parametrize("listed", [nn.Module.parameters, nn.Module.named_parameters])
def test_layers_are_reordered_added_and_removed(listed):
    data = saved(run(layers("qkv"), listed))
    for order in (*itertools.permutations("qkvn", 3), "k", "n", "qnkv"):
        state = run(layers(order), listed)
        names = state["a_optimizer"].param_groups[0].get("param_names")
        options = {"allow_missing": "n" in order, "allow_unexpected": not {*order} >= {*"qkv"}}
        report = restore(data, state, **options)
        assert with_own_moments(state) == [name for name in order if name != "n"]
        assert state["a_optimizer"].param_groups[0].get("param_names") == names
        assert any(path[0] == "a_optimizer" for path in report.missing) == ("n" in order)


@pytest.mark.parametrize("listed", [nn.Module.parameters, nn.Module.named_parameters])
@pytest.mark.parametrize(
    ("order", "renames", "expected"),
    [
        ("kx", {"model/q": "model/x"}, "kx"),
        ("qk", {"model/q": "model/k", "model/k": "model/q"}, "qk"),
        ("qkx", {"model/k": "model/x"}, "qx"),
        ("qk", {"model/q": "model/old"}, "k"),
    ],
)
def test_moments_follow_renamed_weights(listed, order, renames, expected):
    state = run(layers(order), listed)
    renames = renames | {"a_optimizer": "moved"}
    template = {"model": state["model"], "moved": state["a_optimizer"]}
    restore(saved(run(layers("qk"), listed)), template, renames=renames, **LENIENT)
    assert with_own_moments(state) == list(expected)


def trainable(model):
    return [each for each in model.parameters() if each.requires_grad]


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("listed", [nn.Module.parameters, trainable, by_kind])
def test_tied_and_frozen_parameters_buffers_and_groups(listed, device):
    def make(order):
        model = layers(order, bias=True)
        model.update({name: nn.BatchNorm1d(2) for name in order if name in "bc"})
        model["t"].weight = model["q"].weight
        model["f"].requires_grad_(False)
        return run(model, listed)

    data = saved(make("qfbkct"))
    with torch.device(device):
        state = make("tckfq")
    restore(data, state, allow_unexpected=True)
    assert with_own_moments(state) == ["t", "t.bias", "c", "c.bias", "k", "k.bias", "q.bias"]


def test_several_models_a_loose_parameter_and_a_model_given_as_its_state_dict():
    def make(order, *others):
        models = nn.ModuleList(map(layers, (order, *others)))
        scale = nn.Parameter(torch.rand(2, 2))
        optimizer = torch.optim.Adam([scale, *models.parameters()])
        return {"a_optimizer": optimizer, "models": list(models), "scale": scale}, models

    state, models = make("kq", "v", "n")
    state["models"][0] = models[0].state_dict()
    restore(saved(make("qk", "uv")[0]), state, **LENIENT)
    assert with_own_moments(state, models) == ["0.k", "0.q", "1.v"]
    assert torch.allclose(
        state["a_optimizer"].state[state["scale"]]["exp_avg"], state["scale"] / 10
    )


def test_named_groups_keep_their_settings_and_need_no_model():
    data, state = saved(run(layers("qk"), named_by_layer)), run(layers("knq"), named_by_layer)
    for group in state["a_optimizer"].param_groups:
        group["lr"] = 1
    restore(data, state["model"], subtree="model", allow_missing=True)
    with pytest.raises(nestbuf.RestoreError, match="missing: param_groups/2"):
        restore(data, state["a_optimizer"], subtree="a_optimizer")
    restore(data, state["a_optimizer"], subtree="a_optimizer", allow_missing=True)
    assert with_own_moments(state) == ["k", "q"]
    assert [group["lr"] for group in state["a_optimizer"].param_groups] == [ord("k"), 1, ord("q")]
    torch.optim.lr_scheduler.StepLR(state["a_optimizer"], 1)
    with pytest.raises(nestbuf.RestoreError, match="scheduler has rates by position"):
        restore(data, state, allow_missing=True)


def test_an_optimizer_that_has_state_keeps_that_of_a_new_parameter():
    state = run(layers("knq"))
    saved(state)
    restore(saved(run(layers("qk"))), state, allow_missing=True)
    assert with_own_moments(state) == ["k", "n", "q"]


def backwards(model):
    return [*model.parameters()][::-1]


def named(name):
    return lambda model: model[name].named_parameters(name)


class WithCount(torch.optim.Adam):
    def state_dict(self):
        return super().state_dict() | {"count": 1}


class Wrapping(torch.optim.Adam):
    def state_dict(self):
        return {"inner": super().state_dict(), "param_groups": [{"params": [0]}]}

    def load_state_dict(self, state):
        super().load_state_dict(state["inner"])


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (("qk", backwards), ("kq", backwards), "in the order of their model"),
        (("qk", by_layer), ("kq", by_layer), "have swapped"),
        (("qk", by_layer), ("kn", by_layer), "have swapped"),
        (("qk", by_layer), ("k", by_layer), "1 groups, and 2 were saved"),
        (("qk", by_layer), ("qnk", by_layer), "3 groups, and 2 were saved"),
        (("qk", lambda m: m.k.parameters()), ("qk", trainable), "2 parameters, and 1 were saved"),
        (("qk", trainable), ("qkmn", lambda m: trainable(m)[2:]), "with other parameters"),
        (("qkv", lambda m: trainable(m)[1:]), ("k", trainable), "weights that are gone"),
        (("qk", named("q")), ("qk", named("k")), "k.weight where q.weight was saved"),
        (("qk", trainable, WithCount), ("kq", trainable, WithCount), "in its own way"),
        (("qk", trainable, Wrapping), ("kq", trainable, Wrapping), "in its own way"),
        (("qk", trainable, Wrapping), ("qnk", trainable, Wrapping), "with other parameters"),
    ],
)
def test_what_cannot_be_known_is_refused(before, after, message):
    data, state = saved(run(layers(before[0]), *before[1:])), run(layers(after[0]), *after[1:])
    unchanged = nestbuf.dumps(state)
    options = LENIENT | {"allow_mismatched": True}
    assert not restore(data, state, dry_run=True, **options)
    with pytest.raises(nestbuf.RestoreError, match=f"a_optimizer: .*{message}"):
        restore(data, state, **options)
    assert nestbuf.dumps(state) == unchanged


@pytest.mark.parametrize(
    "listed",
    [
        backwards,
        by_layer,
        named_by_layer,
        lambda model: by_layer(model)[::-1],
        lambda model: [{"params": []}, {"params": model.parameters()}],
        lambda model: [pair for layer in model.values() for pair in layer.named_parameters()],
    ],
)
@pytest.mark.parametrize("optimizer", [torch.optim.Adam, WithCount, Wrapping])
def test_an_unchanged_model_may_list_its_parameters_in_any_way(listed, optimizer):
    data, state = (
        saved(run(layers("qkv"), listed, optimizer)),
        run(layers("qkv"), listed, optimizer),
    )
    restore(data, state)
    assert nestbuf.dumps(state) == data


def test_an_unchanged_model_whose_saved_weights_are_sorted_pruned_partial_or_absent():
    from torch.nn.utils import prune

    source, state = run(layers("qkv")), run(layers("qkv"))
    data = saved(source | {"model": dict(sorted(source["model"].state_dict().items()))})
    restore(data, state)
    assert with_own_moments(state) == ["q", "k", "v"]
    with pytest.raises(nestbuf.RestoreError, match="sorted by name"):
        restore(data, run(layers("qv")), allow_unexpected=True)

    state["a_optimizer"].state.clear()
    restore(saved({"a_optimizer": run(source["model"])["a_optimizer"]}), state, allow_missing=True)
    assert with_own_moments(state) == ["q", "k", "v"]

    source, state = run(layers("qkv")), run(layers("qkv"))
    source["model"].q.requires_grad_(False)
    weights = {name: p for name, p in source["model"].named_parameters() if p.requires_grad}
    weights["extra"], state["model"].extra = torch.ones(()), nn.Buffer(torch.ones(()))
    restore(data := saved(source | {"model": weights}), state, allow_missing=True)
    assert with_own_moments(state) == ["k", "v"]
    with pytest.raises(nestbuf.RestoreError, match="with other parameters"):
        restore(data, run(layers("qvk")), **LENIENT)

    source, state = run(nn.Linear(2, 2)), run(nn.Linear(2, 2))
    prune.remove(prune.identity(source["model"], "weight"), "weight")
    restore(saved(source), state)
    assert with_own_moments(state) == ["weight", "bias"]


@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda model: nn.ModuleDict({"net": model})])
def test_names_may_have_another_prefix(wrap):
    state = run(layers("kq"), lambda model: wrap(model).named_parameters())
    restore(saved(run(layers("qk"), nn.Module.named_parameters)), state)
    assert with_own_moments(state) == ["k", "q"]


def test_a_new_objects_state_dict_is_filled_with_a_warning(tmp_path):
    def make():
        state = run(layers("qk"))
        return state | {"rates": torch.optim.lr_scheduler.StepLR(state["a_optimizer"], 1)}

    def dicts(state):
        return {name: each.state_dict() for name, each in state.items()}

    source, state = make(), make()
    data = saved(source)
    message = "new optimizer at a_optimizer and of a new scheduler at rates.*load_state_dict"
    with nestbuf.CheckpointManager(tmp_path) as manager, pytest.warns(match=message) as caught:
        manager.restore(like=dicts(state), in_place=True)
    with pytest.warns(match=message) as again:
        restore(data, filled := dicts(state))
    assert caught[0].filename == again[0].filename == __file__
    state["a_optimizer"].load_state_dict(filled["a_optimizer"])
    assert with_own_moments(state) == ["q", "k"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        nestbuf.loads(data, like=dicts(make()))
        restore(data, make())


def test_a_manager_takes_allowances_and_refuses_live_objects_from_the_first_run_on(tmp_path):
    source, state = run(layers("qk")), run(layers("nk"))
    saved(source)
    with nestbuf.CheckpointManager(tmp_path) as manager:
        for step in (1, 2):
            with pytest.raises(nestbuf.UsageError, match="in_place=True"):
                manager.restore(like=state)
            with pytest.raises(nestbuf.UsageError, match="allow_missing needs a template"):
                manager.restore(allow_missing=True)
            manager.save(step, source)
        assert manager.restore(like=state, in_place=True, **LENIENT)[0] == 2
        like = {"k.weight": torch.zeros(2, 2, dtype=torch.float64), "q.weight": torch.zeros(1)}
        _, weights = manager.restore(like, subtree="model", cast=True, allow_mismatched=True)
    assert with_own_moments(state) == ["k"]
    assert weights["k.weight"].equal(source["model"].k.weight.double())
