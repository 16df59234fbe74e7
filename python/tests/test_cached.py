"""`nestbuf.cached`, in memory."""

import dataclasses
import functools
import inspect
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nestbuf
from nestbuf import cached
from nestbuf._cache import steps


@cached
def identity(x):
    """Returns it."""
    return x


def test_it_has_the_interface_of_lru_cache():
    assert (identity.__name__, identity.__doc__) == ("identity", "Returns it.")
    assert identity.__wrapped__(1) == 1
    assert list(inspect.signature(identity).parameters) == ["x"]
    assert identity.cache_parameters() == {"maxsize": 128, "typed": True}
    assert pickle.loads(pickle.dumps(identity)) is identity


@pytest.mark.parametrize("maxsize", [None, -1, 0, 1, 3])
def test_it_counts_and_evicts_as_lru_cache_does(maxsize):
    ours, theirs = cached(maxsize)(str), functools.lru_cache(maxsize)(str)
    for step, number in enumerate(np.random.default_rng(0).integers(0, 6, 200).tolist()):
        assert ours(number) == theirs(number)
        assert ours.cache_info() == theirs.cache_info()
        if step == 100:
            ours.cache_clear()
            theirs.cache_clear()


def test_arguments_are_bound_to_the_signature():
    @cached
    def f(a, /, x, y=2, *rest, z=3, **more):
        return a, x, y, rest, z, more

    assert f(0, 1) == f(0, x=1) == f(0, 1, 2) == f(0, z=3, y=2, x=1)
    for args, kwargs in (((0, 1, 2, 3), {}), ((0, 1), {"a": 1}), ((0, 1), {"z": 3.0})):
        assert f(*args, **kwargs) == f.__wrapped__(*args, **kwargs)
    assert f.cache_info().misses == 4
    with pytest.raises(TypeError, match=r"f\(\) missing 1 required positional argument: 'x'"):
        f(0)
    assert cached(lambda: [])() == []


def test_a_wrapper_may_overrule_defaults_and_take_more():
    def inner(x, y=1):
        return x + y

    @cached
    @functools.wraps(inner)
    def outer(x, y=10, scale=1):
        return scale * inner(x, y)

    assert [outer(0), outer(x=0), outer(0, 1), outer(0, scale=2)] == [10, 10, 1, 20]
    assert outer.cache_info().hits == 1


def test_a_default_needs_no_rule():
    missing = object()
    f = cached(lambda x=missing: x)
    assert f() is f(missing) is missing
    with pytest.raises(nestbuf.UnsupportedError, match="at x/k: no rule for builtins"):
        f({"k": object()})


def test_changed_arguments_miss():
    total = cached(lambda state: sum(state["d"]) + state["a"].sum())
    state = {"d": [1], "a": np.zeros(2)}
    assert total(state) == total(state) == 1
    state["d"].append(1)
    assert total(state) == 2
    state["a"][1] = 1
    assert total(state) == 3
    assert total.cache_info().hits == 1


def test_methods():
    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        @cached
        def scale(self, x):
            return self.factor * x

        @classmethod
        @cached
        def name(cls):
            return cls.__name__

    @dataclasses.dataclass
    class Config(Scaler):
        factor: int

    assert [Scaler(n).scale(1) for n in range(5)] == list(range(5))
    two = Scaler(2)
    assert two.scale(3) == Scaler.scale(two, x=3) == 6
    assert two.scale.cache_info().hits == 1
    config = Config(2)
    assert config.scale(3) == Config(2).scale(3) == 6
    config.factor = 3
    assert (config.scale(3), Scaler.scale.cache_info().hits) == (9, 2)
    assert (Scaler.name(), Config.name()) == ("Scaler", "Config")


def test_it_explains_its_last_miss():
    f = cached(lambda x, train=True: None)
    assert f.explain_miss() == ""
    first, second = (dataclasses.make_dataclass("Config", [("x", int, n)]) for n in range(2))
    for args, explanation in [
        (([1, np.zeros((4, 3))],), "there is no earlier call to compare with"),
        (([1, np.zeros((8, 3))],), "x/1: dims [8,3], was [4,3]"),
        (([1, np.ones((8, 3))],), "x/1: other elements"),
        (([1.0, np.ones((8, 3))], False), "x/0: 1.0, was 1; train: false, was true"),
        ((first(1), False), "x: a record Config, was a list"),
    ]:
        f(*args)
        assert f.explain_miss() == explanation
    f(second(1), False)
    assert "Config.x changed" in f.explain_miss()
    f.cache_clear()
    assert f.explain_miss() == ""


def test_options():
    by_signature = cached(leaves="signature", ignore_dict_order=True, share=True)(lambda x: [x])
    assert by_signature({"a": np.ones(2), "b": 1}) is by_signature({"b": 1, "a": np.zeros(2)})
    with pytest.raises(nestbuf.UsageError, match="leaves must be"):
        cached(leaves="shape")
    with pytest.raises(TypeError):
        cached("cache/")


def test_an_exception_is_not_cached():
    divisors = [0, 2]
    f = cached(ignore="divisors")(lambda: 1 / divisors.pop(0))
    with pytest.raises(ZeroDivisionError):
        f()
    assert f() == f() == 0.5


def test_what_can_be_used_once_is_refused():
    async def coroutine():
        pass

    def generator():
        yield

    for function in (coroutine, generator):
        with pytest.raises(nestbuf.UsageError, match="only once"):
            cached(function)


@pytest.mark.parametrize("mode", ["content", "identity"])
def test_arguments_are_let_go(mode):
    f = cached(1, mode)(len)
    array = np.ones(2)
    watcher = weakref.ref(array)
    f(array)
    del array
    assert (watcher() is not None) == (mode == "identity")
    f(np.ones(3))
    assert watcher() is None


def test_the_function_may_call_and_clear_its_cache():
    @cached(None)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert fibonacci(100) == 354224848179261915075
    clearing = cached(lambda: clearing.cache_clear())
    clearing()
    assert clearing.cache_info().currsize == 0


def test_threads():
    f = cached(3)(lambda array: int(array[0]))
    arrays = [np.full(1 << 16, n % 5) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(f, arrays)) == [n % 5 for n in range(200)]
    hits, misses, _, size = f.cache_info()
    assert (hits + misses, size) == (200, 3)


@pytest.mark.parametrize("on_disk", [False, True])
def test_nothing_is_kept_on_a_python_whose_bytecode_is_unknown(on_disk, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "ARE_KNOWN", False)
    f = cached(directory=tmp_path if on_disk else None)(lambda x: x + 1)
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="not cached.*bytecode of cpython") as caught:
            assert f(1) == 2
    assert caught[0].filename == __file__ and "bytecode" in f.explain_miss()
    hits, misses, _, size = f.cache_info()
    assert (hits, misses, size) == (0, 3, 0) and not any(tmp_path.iterdir())
