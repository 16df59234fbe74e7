"""A run that is saved, loaded into fresh objects and continued has the bits of an unbroken one."""

import inspect
import io
import itertools
import random

import jax
import jax.numpy as jnp
import optax
import pytest
import torch
import torch.distributed.checkpoint as dcp
from checkpoint_support import assert_identical
from tensor_routes import SCALE
from torch import nn

import nestbuf
from nestbuf.distributed import Reader, Writer

# These follow the way of release 0.1, and pass the restored dicts to `load_state_dict`.
pytestmark = pytest.mark.filterwarnings("ignore:the template has the state_dict")


class Attention(nn.Module):
    """Its output layer is tied to its embedding."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(7, 4)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.norm, self.out = nn.LayerNorm(4), nn.Linear(4, 7)
        self.out.weight = self.embedding.weight

    def forward(self, images):
        x = self.embedding((images.flatten(1)[:, :5].abs() * 3).long() % 7)
        return self.out(self.norm(self.attention(x, x, x)[0]))


class Transposed(nn.Module):
    """One of its weights is in Fortran order, and a buffer is a view of another."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Parameter(torch.randn(3, 4).T), nn.Parameter(torch.randn(3, 4))
        self.register_buffer("mirror", self.second.detach().T)

    def forward(self, images):
        return images @ self.first @ self.second @ self.mirror


class Lookup(nn.Embedding):
    def forward(self, images):
        return super().forward((images.abs() * 3).long() % 7)


def _convolutions():
    layers = nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1), nn.GroupNorm(2, 4)
    return nn.Sequential(*layers, nn.Conv2d(4, 4, 2, groups=4))


MODELS = {
    "convolutions": _convolutions,
    "channels_last": lambda: _convolutions().to(memory_format=torch.channels_last),
    "attention": Attention,
    "transposed": Transposed,
}
# These two take only matrices, and only sparse gradients.
SPECIAL_MODELS = {"Muon": Transposed, "SparseAdam": lambda: Lookup(7, 4, sparse=True)}
OPTIMIZERS = [
    (name, mode)
    for name, cls in sorted(vars(torch.optim).items())
    if inspect.isclass(cls) and name not in ("Optimizer", "LBFGS")
    for mode in ("plain", "foreach", "fused")
    if mode == "plain" or mode in inspect.signature(cls).parameters
]


class Run:
    def __init__(self, seed, optimizer, mode, model, dtype):
        torch.manual_seed(seed)
        torch.set_default_dtype(dtype)  # Casting afterwards would part the views.
        try:
            self.model = SPECIAL_MODELS.get(optimizer, MODELS[model])()
        finally:
            torch.set_default_dtype(torch.float32)
        options = {} if mode == "plain" else {mode: True}
        if optimizer in ("SGD", "RMSprop"):
            options["momentum"] = 0.9
        self.optimizer = getattr(torch.optim, optimizer)(self.model.parameters(), 0.01, **options)
        self.dtype = dtype

    def train(self, *steps):
        for step in steps:
            images = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(step))
            self.optimizer.zero_grad()
            self.model(images.to(self.dtype)).sin().mean().backward()
            self.optimizer.step()
        return self

    def state(self):
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def take(self, state):
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        return self


def _through_torch_save(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def _by_file(state, like, folder, **options):
    nestbuf.save(folder / "a.nestbuf", state, durable=False)
    if not options:
        return nestbuf.load(folder / "a.nestbuf")
    return nestbuf.restore(folder / "a.nestbuf", like, **options).state


def _by_manager(state, like, folder, background):
    with nestbuf.CheckpointManager(folder, durable=False, background=background) as manager:
        manager.save(1, state)
        return manager.restore(like=like, in_place=background)[1]


def _by_dcp(state, like, folder):
    dcp.save(state, storage_writer=Writer(folder, durable=False))
    dcp.load(like, storage_reader=Reader(folder))
    return like


ROUTES = {
    "load": _by_file,
    "restore": lambda *given: _by_file(*given, in_place=False),
    "in place": lambda *given: _by_file(*given, in_place=True),
    "manager": lambda *given: _by_manager(*given, background=False),
    "manager in place": lambda *given: _by_manager(*given, background=True),
    "dcp": _by_dcp,
}


@pytest.fixture
def one_thread():
    """More would only wait for each other on tensors this small."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize(("optimizer", "mode"), OPTIMIZERS)
def test_pytorch_resumes(optimizer, mode, tmp_path, one_thread):
    rng = random.Random(optimizer + mode)
    choices = list(itertools.product(MODELS, (torch.float32, torch.float64, torch.bfloat16)))
    if (optimizer, mode) == ("SGD", "fused"):  # In bfloat16, PyTorch's CPU kernel writes garbage.
        choices = [choice for choice in choices if choice[1] != torch.bfloat16]
    sample = rng.sample(choices, min(SCALE, len(choices)))
    if mode == "fused":  # Those take the moments to have the layout of their weights.
        sample.append(("channels_last", torch.float32))
    for number, (model, dtype) in enumerate(sample):
        recipe = optimizer, mode, model, dtype
        saved = Run(0, *recipe).train(1, 2).state()
        wanted = Run(1, *recipe).take(_through_torch_save(saved)).train(3, 4).state()
        # With other dtypes, `load_state_dict` itself casts some optimizers' float32 scalars.
        if dtype == torch.float32:
            assert_identical(wanted, Run(0, *recipe).train(1, 2, 3, 4).state(), recipe)
        for name, route in ROUTES.items():
            fresh, folder = Run(1, *recipe), tmp_path / f"{number} {name}"
            folder.mkdir()
            if rng.random() < 0.5:  # Before a step it has no tensors to fill.
                fresh.train(9)
            fresh.take(route(saved, fresh.state(), folder)).train(3, 4)
            assert_identical(fresh.state(), wanted, (*recipe, name))


OPTAX = {
    "adamw": lambda: optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(0.1)),
    "adafactor": lambda: optax.adafactor(0.1, min_dim_size_to_factor=2),
    "lion": lambda: optax.lion(optax.cosine_decay_schedule(0.1, 9), mu_dtype=jnp.bfloat16),
    "noisy": lambda: optax.noisy_sgd(0.1, key=jax.random.key(1)),
    "accumulated": lambda: optax.MultiSteps(optax.inject_hyperparams(optax.sgd)(0.1, 0.9), 3),
}


@pytest.mark.parametrize("name", OPTAX)
def test_optax_resumes(name, tmp_path):
    optimizer = OPTAX[name]()

    def start(scale):
        params = {"w": scale * jnp.arange(6.0).reshape(2, 3), "b": jnp.ones(3, jnp.float32)}
        return [params, optimizer.init(params)]

    @jax.jit
    def step(state):
        updates, moments = optimizer.update(jax.tree.map(jnp.sin, state[0]), state[1], state[0])
        return [optax.apply_updates(state[0], updates), moments]

    saved = step(step(start(1)))
    for route in ("restore", "in place", "manager", "manager in place"):
        (folder := tmp_path / route).mkdir()
        resumed = ROUTES[route](saved, start(2), folder)
        assert_identical(step(step(resumed)), step(step(saved)), (route,))
