"""State that a cached function reads or changes besides the values of its arguments."""

import functools
import importlib
import logging
import random
import sys
import threading

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.linear_model import Ridge
from test_cached_code import cache, project  # noqa: F401

from nestbuf import cache_key, cached

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("source", "is_named"),
    [
        ("def f(): return os.environ['APP_MODE']", True),
        ("def f(): return os.environ.get('APP_MODE', 'a')", True),
        ("def f(): return os.getenv('APP_MODE')", True),
        ("def f(): return 'APP_NEW' in os.environ", True),
        ("def g():\n import os\n return os.getenv('APP_MODE')\ndef f(): return g()", True),
        ("def f(end='MODE'): return os.getenv('APP_' + end)", False),
        ("def f(end='MODE'): return os.environ[f'APP_{end}']", False),
        ("from os import getenv as read\ndef f(): return read('APP_MODE')", False),
        ("def f(): return os.path.expandvars('$APP_MODE')", False),
    ],
)
def test_the_environment_counts(source, is_named, cache, project, monkeypatch, tmp_path):
    app = project(f"import os\n{source}")
    f, ignoring = cache(app.f), cached(ignore="os.environ")(app.f)
    monkeypatch.setenv("APP_MODE", "first")
    first = f()
    assert f() == f() == ignoring() == first
    monkeypatch.setenv("APP_MODE", "second")
    monkeypatch.setenv("APP_NEW", "")
    assert f() == app.f() != first == ignoring()
    assert "the environment" in f.explain_miss()
    monkeypatch.setenv("APP_OTHER", "1")
    f()
    assert f.cache_info().misses == (2 if is_named else 3)


@pytest.mark.parametrize(
    ("name", "seed", "draw"),
    [
        ("random", random.seed, lambda: random.random()),
        ("numpy.random", np.random.seed, lambda: np.random.rand()),
        ("torch.random", torch.manual_seed, lambda: torch.rand(()).item()),
    ],
)
def test_a_draw_from_a_global_generator_is_not_kept(name, seed, draw, cache):
    seed(0)
    expected = [draw(), draw()]
    f = cache(draw)
    for _ in range(2):
        seed(0)
        with pytest.warns(RuntimeWarning, match=rf"ignore=\['{name}'\]"):
            assert [f(), f()] == expected
    ignoring = cache(draw, ignore=name)
    assert ignoring() == ignoring()


def test_a_draw_by_a_package_that_is_being_imported_does_not_count(tmp_path, monkeypatch):
    (tmp_path / "drawing.py").write_text("import random\nrandom.random()")
    monkeypatch.syspath_prepend(tmp_path)
    load = cached(lambda name: importlib.import_module(name).__name__)
    load("drawing")
    del sys.modules["drawing"]
    assert load.cache_info().currsize == 1


def test_the_generators_can_be_watched_under_a_transformation():
    scale = cached(lambda: 2.0)
    assert torch.func.grad(lambda x: x * scale())(torch.ones(())) == 2


@pytest.mark.parametrize(
    "source",
    [
        "n = 0\ndef f():\n global n\n n += 1\n return n",
        "n = 0\ndef g():\n global n\n n = n + 1\ndef f():\n g()\n return n",
        "class N:\n n = 0\ndef f():\n N.n += 1\n return N.n",
        "def make(n):\n def f():\n  nonlocal n\n  n += 1\n  return n\n return f\nf = make(0)",
        "n = []\ndef f():\n n.append(1)\n return sum(n)",
        "n = [3, 2, 1]\ndef f(): return n.pop()",
    ],
)
def test_a_result_that_depends_on_earlier_calls_is_not_kept(source, cache, project):
    f = cache(project(source).f)
    assert [f(), f(), f()] == [1, 2, 3]
    assert ".n and uses it" in f.explain_miss()


def test_a_counter_that_is_only_printed_causes_no_miss(cache, project):
    f = cache(project("n = 0\ndef f(x):\n global n\n n += 1\n print(f'call {n}')\n return x").f)
    assert [f(x) for x in (1, 2, 1, 2)] == [1, 2, 1, 2]
    assert f.cache_info().misses == 2


def test_a_call_that_changes_an_object_is_not_kept(cache):
    x = np.eye(2)
    fit = cache(lambda model: model.fit(x, x[0]).score(x, x[0]))
    for model in (Ridge(), Ridge()):
        fit(model)
        assert hasattr(model, "coef_")
    assert "changes its argument model" in fit.explain_miss()
    for model in (Ridge(), Ridge()):
        cache(model.fit)(x, x[0])
        assert hasattr(model, "coef_")


def test_filling_a_cached_property_is_no_change(cache):
    class Data:
        @functools.cached_property
        def rows(self):
            return [1, 2]

    total = cache(lambda data: sum(data.rows))
    assert total(Data()) == total(Data()) == 3
    assert total.cache_info().hits == 1


def test_a_hit_never_holds_another_calls_lock_or_logger():
    hold = cached(lambda thing: [thing])
    for thing in (threading.Lock(), threading.Lock(), *map(logging.getLogger, "ab")):
        assert hold(thing)[0] is thing


def coo(*rows):
    return scipy.sparse.coo_array((np.ones(len(rows)), (rows, [0] * len(rows))), shape=(2, 1))


def test_values_under_a_mask_and_the_order_of_entries_count(cache):
    masked = [np.ma.array([1, n], mask=[False, True]) for n in (2, 3)]
    data, rows = cache(lambda x: x.data.tolist()), cache(lambda x: x.row.tolist())
    for _ in range(2):
        assert [data(each) for each in masked] == [[1, 2], [1, 3]]
        assert [rows(coo(0, 1)), rows(coo(1, 0))] == [[0, 1], [1, 0]]
    assert data.cache_info().hits == rows.cache_info().hits == 2
    assert cache_key(masked[0]) == cache_key(masked[1])


def test_a_disk_hit_does_not_sum_duplicates(tmp_path):
    f = cached(directory=tmp_path)(lambda *rows: {"edges": coo(*rows)})
    for _ in range(2):
        assert f(0, 1)["edges"].nnz == 2
        with pytest.warns(RuntimeWarning, match="duplicates"):
            assert f(1, 1)["edges"].nnz == 2
    assert f.cache_info().hits == 1
