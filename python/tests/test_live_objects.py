"""Modules, optimizers, schedulers, loaders and generators in a state, as themselves."""

import copy
import io
import random
import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

import nestbuf

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "state.nestbuf"


class Tied(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.embed = nn.Embedding(16, width)
        self.mix = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.Dropout(0.3))
        self.head = nn.Linear(width, 16, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.mix(self.embed(tokens)))


def new_run(seed, optimizer=torch.optim.AdamW, dtype=torch.float32, device="cpu"):
    from torchdata.stateful_dataloader import StatefulDataLoader

    torch.manual_seed(seed), random.seed(seed), np.random.seed(seed)
    with torch.device(device):
        model = Tied().to(dtype)
    optimizer = optimizer(model.parameters(), lr=0.01)
    rates = torch.optim.lr_scheduler
    parts = [rates.LinearLR(optimizer, 0.5), rates.MultiStepLR(optimizer, [2, 4])]
    return {
        "a_rng": nestbuf.GlobalRandomState(),
        "model": model,
        "optimizer": optimizer,
        "scheduler": rates.SequentialLR(optimizer, parts, [3]),
        "scaler": torch.amp.GradScaler("cpu", growth_interval=3, enabled=dtype == torch.float32),
        "loader": StatefulDataLoader(range(16), batch_size=4, shuffle=True),
        "noise": (torch.Generator().manual_seed(seed), random.Random(seed)),
        "numpy": [np.random.default_rng(seed), np.random.RandomState(seed)],
        "step": 0,
    }


def train(run, until):
    while run["step"] < until:
        for tokens in run["loader"]:
            draws = [random, np.random, run["noise"][1], *run["numpy"], *run["numpy"][0].spawn(1)]
            weight = sum(each.random() for each in draws) + torch.rand(
                (), generator=run["noise"][0]
            )
            loss = nn.functional.cross_entropy(run["model"](tokens), (tokens + 1) % 16) * weight
            run["optimizer"].zero_grad()
            run["scaler"].scale(loss).backward()
            run["scaler"].step(run["optimizer"])
            run["scaler"].update()
            run["scheduler"].step()
            run["step"] += 1
            if run["step"] == until:
                break


@pytest.mark.parametrize(
    ("stop", "options", "fresh"),
    [
        (0, {}, {}),
        (4, {}, {}),
        (6, {}, {}),
        (6, {}, {"device": "meta"}),
        (5, {"optimizer": torch.optim.NAdam, "dtype": torch.bfloat16}, {}),
        (5, {"optimizer": torch.optim.Adafactor}, {}),
    ],
)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(tmp_path, stop, options, fresh):
    class SavingAt:
        def step(self):
            scheduler.step()
            if run["step"] + 1 == stop:
                manager.save(stop, run | {"scheduler": scheduler, "step": stop})

    run = new_run(0, **options)
    with nestbuf.CheckpointManager(tmp_path) as manager:
        if stop == 0:
            manager.save(0, run)
        scheduler, run["scheduler"] = run["scheduler"], SavingAt()
        train(run, 11)
        unbroken = nestbuf.structural_hash(run | {"scheduler": scheduler})

        resumed = new_run(1, **options, **fresh)
        objects = dict(resumed)
        step, result = manager.restore(like=resumed, in_place=True)
    assert step == resumed["step"] == stop and result is resumed
    assert all(resumed[name] is objects[name] for name in objects if name != "step")
    assert resumed["model"].head.weight is resumed["model"].embed.weight
    train(resumed, 11)
    assert nestbuf.structural_hash(resumed) == unbroken


def test_an_object_is_saved_and_hashed_as_its_state(file):
    model = Tied()
    optimizer = torch.optim.Adam(model.parameters())
    live = {"model": model, "optimizer": optimizer}
    plain = {name: each.state_dict() for name, each in live.items()}
    assert nestbuf.dumps(live) == nestbuf.dumps(plain)
    assert nestbuf.structural_hash(live, True) == nestbuf.structural_hash(plain, True)
    assert nestbuf.structural_equal(live, plain) and not nestbuf.structural_equal(model, Tied())
    # A function's result depends on more than the state.
    assert nestbuf.cache_key(nn.Dropout(0.1)) != nestbuf.cache_key(nn.Dropout(0.2))
    nestbuf.save(file, live)
    with pytest.raises(nestbuf.UsageError, match="in_place=True"):
        nestbuf.load(file, like=live)


def test_wrappers_do_not_change_the_names(file, tmp_path):
    import torch.distributed as dist

    def wrapped():
        model = Tied()
        model.mix = torch.compile(model.mix, backend="eager")
        return torch.compile(nn.parallel.DistributedDataParallel(model), backend="eager")

    dist.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        plain, source, target = Tied(), wrapped(), wrapped()
        nestbuf.save(file, source)
        for model in plain, target:
            nestbuf.restore(file, model, in_place=True)
            assert all(map(torch.equal, model.parameters(), source.parameters()))
            assert nestbuf.dumps(model) == file.read_bytes()
    finally:
        dist.destroy_process_group()


def observers():
    from torch.ao import quantization

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        per_channel = quantization.default_per_channel_weight_fake_quant()
        return nn.Sequential(nn.Linear(3, 3), quantization.MinMaxObserver(), per_channel)


@pytest.mark.parametrize("make", [observers, lambda: nn.Sequential(nn.LazyLinear(2))])
def test_a_module_grows_its_own_tensors(file, make):
    source, target = make(), make()
    source(torch.randn(5, 3))
    nestbuf.save(file, source)
    nestbuf.restore(file, target, in_place=True)
    assert nestbuf.dumps(target) == nestbuf.dumps(source)


class Versioned(nn.Linear):
    """Its first version called the bias `offset`."""

    _version = 2
    words = ()

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata["version"] == 1:
            state[f"{prefix}bias"] = state.pop(f"{prefix}offset")
        super()._load_from_state_dict(state, prefix, metadata, *rest)

    def get_extra_state(self):
        return list(self.words)

    def set_extra_state(self, words):
        if "bad" in words:
            raise ValueError("a bad word")
        self.words = words


def test_a_modules_upgrade_code_and_extra_state(file):
    old = Versioned(2, 2).state_dict()
    old["offset"], old["_extra_state"], old._metadata[""]["version"] = old.pop("bias"), ["a"], 1
    nestbuf.save(file, old)
    model = Versioned(2, 2)
    nestbuf.restore(file, model, in_place=True)
    assert model.bias.equal(old["offset"]) and model.weight.equal(old["weight"])
    assert model.words == ["a"]


class Shifted(nn.Sequential):
    """Its first version had the layers in another order."""

    _version = 2

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        if metadata["version"] == 1:
            names = [f"{prefix}{nth}.weight" for nth in range(3)]
            state.update(zip(names, [state[names[nth - 1]].t() for nth in range(3)], strict=True))
        super()._load_from_state_dict(state, prefix, metadata, *rest)


def test_upgrade_code_may_move_tensors_between_names(file):
    def make():
        return nn.Sequential(Shifted(*(nn.Linear(2, 2) for _ in range(3))), Versioned(2, 2))

    old, model, expected = make().state_dict(), make(), make()
    old._metadata["0"]["version"] = 1
    before = nestbuf.dumps(model)
    nestbuf.save(file, old)
    expected.load_state_dict(old)
    old["1._extra_state"] = ["bad"]
    with pytest.raises(nestbuf.RestoreError, match="a bad word"):
        nestbuf.restore(io.BytesIO(nestbuf.dumps(old)), model, in_place=True)
    assert nestbuf.dumps(model) == before
    nestbuf.restore(file, model, in_place=True)
    assert nestbuf.diff(model, expected) == []


def spoil_extra_state(saved):
    saved["z"]["_extra_state"] = ["bad"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s["model"].pop("mix.1.bias"), "missing: model/mix.1.bias"),
        (lambda s: s["model"].update({"mix.1.running_var": torch.ones(3)}), "running_var: saved"),
        (lambda s: s["optimizer"]["state"][1].update(exp_avg=torch.ones(3)), "1/exp_avg: saved"),
        (lambda s: s["optimizer"]["param_groups"][0]["params"].pop(), "5 parameters, and 4 were"),
        (lambda s: s["optimizer"]["param_groups"][0].pop("betas"), "0/betas"),
        (lambda s: s["scheduler"].pop("last_epoch"), "no SequentialLR"),
        (lambda s: s["scaler"].pop("growth_interval"), "GradScaler refused"),
        (lambda s: s["noise"][0].update(state=torch.ones(3)), "noise/0: the Generator refused"),
        (lambda s: s.pop("loader"), "missing: loader"),
        (spoil_extra_state, "a bad word"),
    ],
)
def test_a_restore_that_fails_changes_nothing(file, spoil, message):
    source = new_run(0) | {"observers": observers(), "z": Versioned(2, 2)}
    train(source, 2), source["observers"](torch.randn(5, 3))
    saved = nestbuf.loads(nestbuf.dumps(source))
    spoil(saved)
    nestbuf.save(file, saved)
    run = new_run(1) | {"observers": observers(), "z": Versioned(2, 2)}
    before = nestbuf.dumps(run)
    with pytest.raises(nestbuf.RestoreError, match=message):
        nestbuf.restore(file, run, in_place=True)
    assert nestbuf.dumps(run) == before


def test_dry_runs_and_objects_that_were_not_saved(file):
    source, run = new_run(0), new_run(1)
    nestbuf.save(file, {"model": source["model"], "scaler": {}})
    before = nestbuf.dumps(run)
    assert not nestbuf.restore(file, run, in_place=True, dry_run=True).report
    assert nestbuf.dumps(run) == before
    options = {"allow_missing": True, "allow_unexpected": True}
    del run["scaler"]
    report = nestbuf.restore(file, run, in_place=True, **options).report
    assert ("optimizer",) in report.missing and report.unexpected == [("scaler",)]
    assert nestbuf.structural_equal(run["model"], source["model"])


def test_an_optimizer_starts_afresh_for_a_layer_that_has_changed(file):
    def make(classes):
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, classes))
        return [model, torch.optim.Adam(model.parameters())]

    source, (model, optimizer) = make(2), make(3)
    source[0](torch.ones(2)).sum().backward(), source[1].step()
    nestbuf.save(file, source)
    nestbuf.restore(file, [model, optimizer], in_place=True, allow_mismatched=True)
    assert list(map(id, optimizer.state)) == list(map(id, model[0].parameters()))


def test_what_a_model_on_meta_cannot_get(file):
    untied = Tied()
    untied.head.weight = nn.Parameter(torch.zeros(16, 8))
    nestbuf.save(file, untied)
    with torch.device("meta"):
        model, table = Tied(), torch.ones(2)
    with pytest.raises(nestbuf.RestoreError, match="tensor twice"):
        nestbuf.restore(file, model, in_place=True)
    nestbuf.save(file, Tied())
    model.register_buffer("table", table, persistent=False)
    with pytest.raises(nestbuf.RestoreError, match="table is on meta"):
        nestbuf.restore(file, model, in_place=True)
    assert model.head.weight.is_meta
    assert nestbuf.restore(file, model, in_place=True, allow_missing=True).report.missing
    assert not model.head.weight.is_meta


@dataclass
class Settings:
    decay: float


class Average:
    def __init__(self, seed):
        self.weights = np.random.default_rng(seed).random(1 << 19)
        self.history = [0.5] * seed
        self.counts = defaultdict(lambda: 7, {seed: 1})
        self.settings, self.generator = Settings(seed / 4), random.Random(seed)

    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, state):
        self.weights[...] = 0
        self.weights += state.pop("weights")
        vars(self).update(state)


def test_any_object_with_the_protocol_and_no_second_copy_of_a_module(file):
    @dataclass(frozen=True)
    class Run:
        average: Average
        model: nn.Module

    source, run = (Run(Average(seed), nn.Linear(1024, 1024)) for seed in (3, 1))
    nestbuf.save(file, source)
    given = []
    run.model.register_load_state_dict_pre_hook(lambda _, state, *rest: given.append(state))
    nestbuf.restore(file, run, in_place=True)
    assert [state["weight"].data_ptr() for state in given] == [run.model.weight.data_ptr()]
    assert nestbuf.dumps(run) == nestbuf.dumps(source)
    assert run.average.settings == Settings(0.75) and run.average.counts["new"] == 7
    assert run.average.generator.random() == source.average.generator.random()


def test_an_unknown_object_is_loaded_once_and_after_the_weights(file):
    class Master:
        def __init__(self, model):
            self.model, self.seen = model, []

        def state_dict(self):
            return {"step": 1}

        def load_state_dict(self, state):
            self.seen.append((state["step"], self.model.weight.tolist()))

    source, model = nn.Linear(2, 2), nn.Linear(2, 2)
    nestbuf.save(file, [Master(source), source])
    nestbuf.restore(file, [master := Master(model), model], in_place=True)
    assert master.seen == [(1, source.weight.tolist())]
    nestbuf.save(file, [{}, source, {}, {"step": 2}, random.Random(1)])
    state = [master, model, Master(model), last := Master(model), noise := random.Random(2)]
    with pytest.raises(nestbuf.Error, match=r"at 0: the Master failed.*but this object and 2 is"):
        nestbuf.restore(file, state, in_place=True)
    assert last.seen[0][0] == 2 and noise.random() == random.Random(1).random()


def test_an_optimizer_that_has_state_is_overwritten_and_an_object_may_occur_twice(file):
    run = new_run(0)
    train(run, 2)
    state = {"model": run["model"], "again": run["model"], "optimizer": run["optimizer"]}
    nestbuf.save(file, state)
    moment = run["optimizer"].state[run["model"].head.weight]["exp_avg"]
    saved = copy.deepcopy(moment)
    train(run, 4)
    nestbuf.restore(file, state, in_place=True)
    assert moment.equal(saved) and nestbuf.dumps(state) == file.read_bytes()
