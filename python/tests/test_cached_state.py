"""State that a cached function reads or changes besides the values of its arguments."""

import ast
import functools
import importlib
import logging
import random
import sys
import threading

import numpy as np
import pandas
import pytest
import torch
from sklearn.linear_model import Ridge
from test_cached_code import cache, project  # noqa: F401

from nestbuf import cached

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
    load = cached(ignore="importlib.import_module")(lambda x: importlib.import_module(x).__name__)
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
        "import itertools\nn = itertools.count(1)\ndef f(): return next(n)",
        "import itertools\nn = itertools.count(1)\ndef g(): return next(n)\n"
        "def f():\n out = []\n out.append(g())\n return out[0]",
        "n = {'k': 0}\ndef f():\n n['k'] += 1\n return n['k']",
        "n = {'k': 0}\ndef f():\n n['k'] += 1\n return sum(n.values())",
        "n = {}\ndef f(k=0):\n n[k] = n.get(k, 0) + 1\n return n[k]",
        "n = {}\ndef f(k=0):\n now = n.get(k, 0) + 1\n n[k] = now\n return now",
        "n = {}\ndef f(): return n.setdefault(len(n), len(n) + 1)",
        "import collections\nn = collections.defaultdict(list)\n"
        "def f(k=0):\n n[k].append(0)\n return len(n[k])",
        "n = {}\ndef f(k=0):\n row = n.setdefault(k, [])\n row.append(0)\n return len(row)",
        "import types\nn = types.SimpleNamespace(k=0)\n"
        "def f():\n n.k += 1\n return int(repr(n)[-2])",
        "n = 0\ndef f():\n global n\n n += 1\n out = {}\n out['n'] = n\n return sum(out.values())",
        "n = 0\ndef f():\n global n\n n += 1\n return globals()['n']",
        "import io\nn = 0\ndef f():\n global n\n n += 1\n out = io.StringIO()\n"
        " print(n, file=out)\n return int(out.getvalue())",
        "import threading\nn, L = 0, threading.Lock()\n"
        "def f():\n global n\n with L:\n  n += 1\n  return n",
        "n = 0\ndef g():\n global n\n n += 1\n yield n\ndef f(): return sum(g())",
        "n = [0]\ndef f():\n n[0] += 1\n return n[0]",
        "import numpy\nn = numpy.zeros(1)\ndef f():\n numpy.add(n, 1, out=n)\n return n.T[0]",
        "n = 0\ndef f():\n global n\n n = (n * 1 + 1) % 7\n return n",
        "n = None\ndef f():\n global n\n last = n or 0\n n = last + 1\n return last + 1",
        "class N:\n k = 0\n def draw(self):\n  self.k += 1\n  return self.k\n"
        "n = N()\ndef f(): return n.draw()",
        "def f():\n f.n = getattr(f, 'n', 0) + 1\n return f.n",
        "def g(n=[0]):\n n[0] += 1\n return n[0]\ndef f(): return g()",
    ],
)
def test_a_result_that_depends_on_earlier_calls_is_not_kept(source, cache, project):
    f = cache(project(source).f)
    with pytest.warns(RuntimeWarning, match="was not cached"):
        assert [f(), f(), f()] == [1, 2, 3]
    assert ".n and uses it" in f.explain_miss()


MEMOS = [
    "M = None\ndef f(x):\n global M\n if M is None: M = {'k': K}\n return M['k'] * x",
    "M = {}\ndef f(x):\n if x not in M: M[x] = K * x\n return M[x]",
    "M = {}\ndef f(x):\n try: return M[x]\n except KeyError: M[x] = K * x\n return M[x]",
    "M = {}\ndef f(x):\n if M.get('k') is None: M['k'] = K\n return M['k'] * x",
    "class C:\n def __init__(self): self.k, self.memo = None, {}\n def get(self, x):\n"
    "  if self.k is None: self.k = K\n  if x not in self.memo: self.memo[x] = self.k * x\n"
    "  return self.memo[x]\nM = C()\ndef f(x): return M.get(x)",
    "M = {}\ndef f(x): return M.setdefault(x, K * x)",
    "import types\nM = types.SimpleNamespace(k=None)\n"
    "def f(x):\n if M.k is None: M.k = K\n return M.k * x",
    "import functools\nclass C:\n @functools.cached_property\n def k(self): return K\n"
    "M = C()\ndef f(x): return M.k * x",
]


@pytest.mark.filterwarnings("ignore:the result was not cached")
@pytest.mark.parametrize(
    "source",
    [
        *MEMOS,
        "M = {}\ndef f(x):\n was = x in M\n if not was: M[x] = K * x\n return M[x], was",
        "M = None\ndef f(x):\n global M\n if M is None and x > 1: M = K\n return M",
        "M = {}\ndef f(x): return M.setdefault(x % 1, x)",
        "S = {}\ndef f(x):\n if x in S: return 'again'\n S[x] = x\n return 'new'",
        "S = None\ndef f(x):\n global S\n y = x\n if S is None: S = y\n return x - S",
        "def g(): 0\ndef f(x):\n if hasattr(g, 'warm'): return x\n g.warm = True",
    ],
)
def test_a_memo_never_causes_a_wrong_hit(source, cache, project):
    def results(wrap):
        for calls in ([1, 2, 1, 2], [2, 1, 1]):  # Each starts as a new process would.
            f = wrap(project(source).f)
            for k in (2, 3) if calls[0] == 1 else (3,):
                project(f"K = {k}")
                yield from map(f, calls)

    assert list(results(cache)) == list(results(lambda f: f))


@pytest.mark.parametrize("source", MEMOS)
def test_calls_hit_once_a_memo_is_full_or_if_it_is_ignored(source, cache, project):
    f = cache(project(f"K = 2\n{source}").f)
    with pytest.warns(RuntimeWarning, match="only saves time") as caught:
        assert [f(x) for x in [1, 2] * 3] == [2, 4] * 3
    assert f.cache_info().hits >= 2
    advised = ast.literal_eval(str(caught[0].message).partition("ignore=")[2])
    f = cache(project(source).f, ignore=advised)
    assert [f(x) for x in [1, 2] * 3] == [2, 4] * 3
    assert f.cache_info().misses == 2, f.explain_miss()


def test_a_helper_under_functools_cache_is_no_memo(cache, project):
    source = "import functools\n@functools.cache\ndef g(): return 2\ndef f(x): return g() * x"
    f = cache(project(source).f)
    assert ([f(1), f(1)], f.cache_info().misses) == ([2, 2], 1)


def test_the_rest_of_a_variable_counts_beside_an_ignored_part(project):
    source = "import types\nM = types.SimpleNamespace(a=1, b=1)\ndef g(): return M.a + M.b\n"
    app = project(f"{source}def f(): return g()\ndef h(M): return g()")
    f, h = cached(ignore="M.a")(app.f), cached(ignore="M.a")(app.h)
    assert (f(), h({})) == (2, 2)
    app.M.a = 2
    assert (f(), h({})) == (2, 3)
    app.M.b = 2
    assert (f(), h({})) == (4, 4)


@pytest.mark.parametrize(
    "source",
    [
        "class C:\n n = 0\n def __call__(self, x):\n  self.n += 1\n  return 2 * x\n"
        "M = C()\ndef f(x): return M(x)",
        "import itertools\nM = itertools.count()\ndef f(x):\n print(next(M))\n return 2 * x",
    ],
)
def test_a_counter_within_an_object_causes_no_miss(source, cache, project):
    f = cache(project(source).f)
    assert [f(x) for x in (1, 2, 1, 2)] == [2, 4, 2, 4]
    assert f.cache_info().misses == 2, f.explain_miss()


@pytest.mark.parametrize(
    "module",
    [
        "importlib.import_module('help' + end)",
        "importlib.import_module(f'help{end}')",
        "__import__('help{}'.format(end))",
        "load('helpers')",
        "sys.modules['help' + end]",
    ],
)
def test_a_call_that_computes_the_name_of_a_module_is_not_kept(module, cache, project):
    imports = "import importlib, sys\nfrom importlib import import_module as load"
    f = cache(project(f"{imports}\ndef f(end='ers'): return {module}.K").f)
    for k in (1, 2):
        project(f"K = {k}", "helpers")
        with pytest.warns(RuntimeWarning, match=r"ignore=\['importlib.import_module'\]"):
            assert f() == k


def test_a_counter_that_is_only_printed_causes_no_miss(cache, project):
    f = cache(project("n = 0\ndef f(x):\n global n\n n += 1\n print(f'call {n}')\n return x").f)
    assert [f(x) for x in (1, 2, 1, 2)] == [1, 2, 1, 2]
    assert f.cache_info().misses == 2


@pytest.mark.filterwarnings("error")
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


@pytest.mark.parametrize(
    ("source", "read"),
    [
        ("import sys", "sys.argv[0]"),
        ("import sys", "sys.argv.copy()"),
        ("", "g()\ndef g():\n from sys import argv\n return argv[0]"),
        ("import logging", "logging.raiseExceptions"),
        ("from logging import Formatter", "Formatter.default_time_format"),
        ("import pandas", "pandas.options.display.precision"),
        ("import torch", "torch.backends.cudnn.benchmark"),
        ("import os", "os.path.basename('a/b')"),
    ],
)
def test_the_variables_of_installed_packages_count(source, read, cache, project, monkeypatch):
    app = project(f"{source}\ndef f(): return {read}")
    f = cache(app.f)
    first = f()
    assert f() == f() == first
    with monkeypatch.context() as patch, pandas.option_context("display.precision", 2):
        patch.setattr(sys, "argv", ["other"])
        patch.setattr(logging, "raiseExceptions", False)
        patch.setattr(logging.Formatter, "default_time_format", "%H")
        patch.setattr(torch.backends.cudnn, "benchmark", True)
        patch.setattr("os.path.basename", lambda path: "replaced")
        assert f() == f() == app.f() != first
    assert (f(), f.cache_info().misses) == (first, 2)


@pytest.mark.parametrize(
    "body",
    [
        "os.getcwd()",
        "here()",
        "pathlib.Path('x.csv').resolve()",
        "pathlib.Path('x.csv').read_text()",
        "os.path.abspath('x.csv')",
        "numpy.loadtxt('x.csv').item()",
        "list(pandas.read_csv('x.csv'))",
        "glob.glob('?')",
        "getattr(numpy, 'load' + str('txt'))('x.csv').item()",
    ],
)
def test_the_current_directory_counts_where_it_can_matter(
    body, cache, project, tmp_path, monkeypatch
):
    imports = "import glob, os, pathlib, numpy, pandas\nfrom os import getcwd as here"
    app = project(f"{imports}\ndef f(): return {body}\ndef g(): return pandas.Series([1]).sum()")
    f, g, ignoring = cache(app.f), cache(app.g), cached(ignore="os.getcwd")(app.f)
    for name in "1121":
        (tmp_path / name / name).mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        (tmp_path / name / "x.csv").write_text(name)
        assert (f(), g()) == (app.f(), 1)
        ignoring()
    assert [each.cache_info().misses for each in (f, g, ignoring)] == [2, 1, 1]
    assert f.explain_miss() == "the current directory changed"
