"""Ordinary objects in keys, the frameworks' modes, and results that are the caller's own."""

import collections
import dataclasses
import pickle
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
from jax_versions import enable_x64
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from test_cached_code import cache  # noqa: F401

from nestbuf import UnsupportedError, cache_key, cached, to_signature

# ruff: noqa: F811

X = np.random.default_rng(0).random((20, 3))


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __getstate__(self):
        return {}


class Slotted:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


class Items(list):
    pass


class Tagged(np.ndarray):
    pass


def ring(value):
    first = Plain(value=value)
    first.next = Plain(next=first)
    return first


def chain(value):
    for _ in range(3000):
        value = Plain(next=value)
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Plain(a=[np.full(2, n)]),
        Slotted,
        ring,
        chain,
        lambda n: Items([n]),
        lambda n: Plain(table={int: n}, members={abs}),
        lambda n: Plain(queue=collections.deque(maxlen=n), table={int: 0}),
        lambda n: np.full(2, n).view(Tagged),
        lambda n: Plain(lock=threading.Lock(), n=n),
        lambda n: Plain(n=n).__init__,
        np.random.default_rng,
    ],
)
def test_an_object_counts_by_its_state(make, monkeypatch):
    monkeypatch.delattr(pickle, "dumps")
    assert cache_key([make(1)]) == cache_key([make(1)]) != cache_key([make(2)])


def test_an_object_counts_by_its_class_and_is_refused_with_a_path():
    assert cache_key(type("Plain", (), {})()) != cache_key(Plain())
    with pytest.raises(UnsupportedError, match="at a: in its parts/1: an iterator"):
        cache_key({"a": Plain(parts=[0, iter([])])})


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), Ridge()),
        RandomForestRegressor(3, random_state=0),
        KNeighborsRegressor(2),
        SVR(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_fitted_estimators(estimator, cache):
    predict = cache(lambda model, x: model.predict(x))
    for column in (0, 1, 0, 1):
        model = clone(estimator).fit(X, X[:, column])
        assert (predict(model, X) == model.predict(X)).all()
    assert predict.cache_info()[:2] == (2, 2)
    # Fitting an SVR draws a seed that it does not use.
    fit = cached(ignore="numpy.random")(lambda column: clone(estimator).fit(X, X[:, column]))
    for _ in range(3):
        fitted = fit(1)
        assert (fitted.predict(X) == model.predict(X)).all()
        fitted.fit(X, X[:, 2])
    assert fit.cache_info().hits == 2


def test_a_method_of_a_module(cache):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))

        def forward(self, x):
            return self.layers(x)

        @cache
        @torch.no_grad()
        def embed(self, x):
            return self(x)

    net, x = Net().eval(), torch.arange(4.0).reshape(2, 2)
    changes = [
        lambda: None,
        lambda: net.load_state_dict(Net().state_dict()),
        lambda: net.layers[1].running_mean.add_(1),
        lambda: net.layers[0].register_forward_hook(lambda module, x, y: y + 1),
    ]
    for count, change in enumerate(changes, 1):
        change()
        assert torch.equal(net.embed(x), net(x)) and torch.equal(net.embed(x), net(x))
        assert net.embed.cache_info()[:2] == (count, count), net.embed.explain_miss()


def test_gradients_attributes_and_optimizers_count(cache):
    layer = torch.nn.Linear(1, 1)
    optimizer = torch.optim.Adam(layer.parameters())
    of_module = cache(lambda module: module.weight.grad.item())
    of_tensor = cache(lambda tensor: (tensor.grad.item(), tensor.tag))
    steps = cache(lambda adam: [int(state["step"]) for state in adam.state.values()])
    for step in (1, 2):
        layer(torch.ones(1)).backward()
        optimizer.step()
        for layer.weight.tag in "aba":
            assert (of_module(layer), of_tensor(layer.weight)) == (step, (step, layer.weight.tag))
            assert steps(optimizer) == [step, step]
    assert of_tensor.cache_info().hits == steps.cache_info().hits == 2


@pytest.mark.filterwarnings("ignore:the result was not cached")
def test_modes_count(cache):
    layer, x = torch.nn.Linear(1, 1), torch.ones(1, 1)
    apply = cache(lambda x: layer(x))
    for mode in (torch.no_grad(), torch.inference_mode(), torch.autocast("cpu")):
        with torch.no_grad(), mode:
            assert apply(x).dtype == apply(x).dtype == layer(x).dtype
        assert apply(x).grad_fn is not None and apply(x).dtype == torch.float32
    ones = cache(lambda n: jnp.ones(n))
    for is_wide in (False, True, False):
        with enable_x64(is_wide):
            assert ones(1).dtype == jnp.ones(1).dtype
    divide = cache(lambda x: 1 / x)
    with np.errstate(divide="ignore"):
        divide(np.zeros(1))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        divide(np.zeros(1))


def test_tracers_are_neither_keyed_nor_kept(cache):
    constant, double = cache(lambda n: jnp.ones(n) * 2), cache(lambda x: 2 * x)
    for _ in range(2):
        assert jax.jit(lambda x: double(x) + constant(1))(jnp.ones(1)) == 4
        assert torch.vmap(double)(torch.ones(2, 1)).tolist() == [[2], [2]]
    assert constant.cache_info().currsize == double.cache_info().currsize == 0
    assert constant(1).tolist() == [2]


def test_an_argument_that_needs_gradients_is_not_kept_as_a_result():
    same = cached(lambda x: x.contiguous())
    for _ in range(2):
        x = torch.ones(1, requires_grad=True)
        with pytest.warns(RuntimeWarning, match="autograd"):
            same(x).backward()
        assert x.grad == 1


@dataclasses.dataclass
class Record:
    values: list


@pytest.mark.parametrize(
    ("make", "inner"),
    [
        (lambda: np.zeros(2), lambda r: r),
        (lambda: (torch.zeros(2),), lambda r: r[0]),
        (lambda: {"a": Record([0])}, lambda r: r["a"].values),
        (lambda: Items([bytearray(1), threading.Lock()]), lambda r: r[0]),
        (lambda: np.array([[0], None], object), lambda r: r[0]),
        (lambda: pd.Series([0, 0]), lambda r: r),
        (lambda: pd.DataFrame({"a": [[0], []]}), lambda r: r["a"][0]),
        (lambda: (lambda state: lambda: state)([0]), lambda r: r()),
        (lambda: Record([(lambda state: lambda: state)([0]), len]), lambda r: r.values[0]()),
    ],
)
def test_a_result_is_the_callers_own(make, inner):
    f = cached(make)
    for _ in range(4):
        values = inner(f())
        assert values[0] == 0
        values[0] = 1
    assert f.cache_info().hits == 3
    shared = cached(share=True)(make)
    assert shared() is shared()


def test_a_frame_counts_as_a_default_and_as_an_argument(cache):
    frame = pd.DataFrame({"n": [1, 2], "text": ["a", "b"], "kind": pd.Categorical(["x", "y"])})
    show = cache(lambda table=frame: table.to_csv())
    for column, value in [("n", 1), ("n", 5), ("text", "c"), ("kind", "y")]:
        frame.loc[0, column] = value
        assert show() == show() == frame.to_csv()
    assert show.cache_info()[:2] == (4, 4), show.explain_miss()


def test_the_quick_description_of_a_tensor_agrees_with_its_attributes():
    dtypes = torch.float32, torch.bfloat16, torch.int8, torch.bool, torch.complex64
    tensors = [torch.zeros(dims, dtype=dtype) for dims in [(), (2,), (2,) * 9] for dtype in dtypes]
    tensors += [torch.zeros(2, device="meta"), torch.zeros(2).to_sparse()]
    assert len({cache_key(each, "signature") for each in tensors}) == len(tensors)
    assert [to_signature(each).dims for each in tensors[:-1]] == [x.shape for x in tensors[:-1]]
    names = [to_signature(each).dtype for each in tensors[:5]]
    assert names == ["float32", "bfloat16", "int8", "bool", "complex64"]
    assert cache_key(tensors[0].resize_(2), "signature") == cache_key(tensors[5], "signature")


def test_a_result_does_not_view_an_argument():
    head, x = cached(lambda x: x[:2]), np.zeros(3)
    head(x)
    x += 1
    assert head(np.zeros(3)).tolist() == [0, 0] and head.cache_info().hits == 1


def test_what_has_no_copy_is_shared():
    def build(n):
        jitted = jax.jit(lambda x: x + n)
        return [jitted, jitted.lower(1.0).compile(), lambda: n, threading.Lock(), object()]

    f = cached(build)
    first, second = f(1), f(1)
    assert first is not second and all(a is b for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize("wrap", [iter, lambda x: (n for n in x), lambda x: map(abs, x)])
def test_what_is_used_up_is_not_kept(wrap, cache):
    f = cache(lambda: {"items": wrap([1, 2])})
    assert list(f()["items"]) == list(f()["items"]) == [1, 2]
    assert f.cache_info().currsize == 0
