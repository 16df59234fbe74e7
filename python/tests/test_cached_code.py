"""What a cached function reaches in the user's project, in memory and on disk."""

import importlib
import itertools
import linecache
import pathlib
import random
import sys
import textwrap
import types

import numpy as np
import pytest

import nestbuf


@pytest.fixture(params=["memory", "disk"])
def cache(request, tmp_path):
    directory = tmp_path / "cache" if request.param == "disk" else None
    return lambda function, **options: nestbuf.cached(directory=directory, **options)(function)


@pytest.fixture
def project(monkeypatch):
    """Runs source in a module, which it makes if there is none."""

    def run(source, name="app"):
        if name not in sys.modules:
            monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        exec(textwrap.dedent(source), vars(sys.modules[name]))
        return sys.modules[name]

    project = run("K = 1\nUNUSED = 1\ndef g(x): return x + K", "helpers")
    assert project.g(1) == 2
    return run


CLASS = "class C:\n k = 1\n def m(self): return 1\n @property\n def p(self): return 1\n"
DECORATOR = """
import functools
def twice(g):
    @functools.wraps(g)
    def wrapper(*args): return 2 * g(*args)
    return wrapper
"""
EDITS = {
    "global": ("K = 1\ndef f(x): return K", "K = 2", "app.K"),
    "type of a global": ("K = 1\ndef f(x): return repr(K)", "K = 1.0", "app.K"),
    "item": ("K = {'a': [1]}\ndef f(x): return K['a'][0]", "K['a'][0] = 2", "app.K"),
    "array": ("import numpy\nK = numpy.ones(2)\ndef f(x): return K.sum()", "K[0] = 3", "app.K"),
    "helper": ("def g(): return 1\ndef f(x): return g()", "def g(): return 2", "app.g"),
    "shadowed builtin": ("def f(x): return abs(x)", "abs = lambda x: 7", "app.f"),
    "comprehension": ("K = 1\ndef f(x): return [K for _ in 'a']", "K = 2", "app.K"),
    "helper's default": (
        "def g(k=1): return k\ndef f(x): return g()",
        "g.__defaults__ = (2,)",
        "app.g.k",
    ),
    "own default": ("D = [1]\ndef f(x, *, d=D): return d[0]", "D[0] = 2", "d/0"),
    "own code": ("def f(x): return 1", "f.__code__ = (lambda x: 2).__code__", "app.f"),
    "attribute": ("def g(): 0\ng.k = 1\ndef f(x): return g.k", "g.k = 2", "app.g.k"),
    "closure": (
        "def make(k): return lambda x: k\nf = make(1)",
        "f.__closure__[0].cell_contents = 2",
        ".k changed",
    ),
    "other module": ("import helpers\ndef f(x): return helpers.g(x)", "helpers.K = 2", "helpers.K"),
    "import within": (
        "def f(x):\n from helpers import K, g\n return g(x)",
        "import helpers; helpers.K = 2",
        "helpers.K",
    ),
    "module within": (
        "def f(x):\n import helpers as h\n return h.g(x)",
        "import helpers; helpers.g = abs",
        "helpers.g",
    ),
    "import_module": (
        "import importlib\ndef f(x): return importlib.import_module('helpers').g(x)",
        "import helpers; helpers.K = 2",
        "helpers.K",
    ),
    "__import__": (
        "def f(x): return __import__('helpers').K",
        "import helpers; helpers.K = 2",
        "helpers.K",
    ),
    "sys.modules": (
        "import sys\ndef f(x): return sys.modules['helpers'].K",
        "import helpers; helpers.K = 2",
        "helpers.K",
    ),
    "own module": ("import sys\nK = 1\ndef f(x): return sys.modules[__name__].K", "K = 2", "app.K"),
    "getattr": (
        "import helpers\ndef f(x): return getattr(helpers, 'K')",
        "helpers.K = 2",
        "helpers.K",
    ),
    "globals()": ("K = 1\ndef f(x): return globals()['K']", "K = 2", "app.K"),
    "method": (CLASS + "def f(x): return C().m()", "C.m = lambda self: 2", "app.C"),
    "class attribute": (CLASS + "def f(x): return C.k", "C.k = 2", "app.C.k"),
    "property": (CLASS + "def f(x): return C().p", "C.p = property(lambda s: 2)", "app.C.p"),
    "base": (CLASS + "class D(C): 0\ndef f(x): return D().k", "C.k = 2", "app.C.k"),
    "override": (CLASS + "class D(C): 0\ndef f(x): return D().k", "D.k = 2", "app.D"),
    "instance": (CLASS + "c = C()\ndef f(x): return c.k", "c.k = 2", "app.c"),
    "argument's method": (CLASS + "X = C()\ndef f(x): return x.m()", "C.m = lambda s: 2", "app.C"),
    "dataclass's method": (
        "import dataclasses\nK = 1\n@dataclasses.dataclass\nclass D:\n a: int\n"
        " def m(self): return K\nX = D(1)\ndef f(x): return x.m()",
        "K = 2",
        "app.K",
    ),
    "argument's global": ("K = 1\nX = lambda: K\ndef f(x): return x()", "K = 2", "app.K"),
    "enum": (
        "import enum\nclass E(enum.Enum): A = 1\nX = E.A\ndef f(x): return x.value",
        "class E(enum.Enum): A = 2\nX = E.A",
        "app.E.A",
    ),
    "table of functions": (
        "K = 1\nT = {int: lambda: K}\ndef f(x): return T[int]()",
        "K = 2",
        "app.K",
    ),
    "decorator": (
        DECORATOR + "@twice\ndef g(): return 1\ndef f(x): return g()",
        "@twice\ndef g(): return 2",
        "app.g",
    ),
    "under a decorator": (DECORATOR + "K = 1\n@twice\ndef f(x): return K", "K = 2", "app.K"),
    "context manager": (
        "import contextlib\nK = 1\n@contextlib.contextmanager\ndef g(): yield K\n"
        "def f(x):\n with g() as k: return k",
        "K = 2",
        "app.K",
    ),
    "partial": (
        "import functools\nK = 1\ng = functools.partial(lambda a: a + K, 1)\ndef f(x): return g()",
        "K = 2",
        "app.K",
    ),
    "single dispatch": (
        "import functools\n@functools.singledispatch\ndef g(x): return 1\ndef f(x): return g(x)",
        "g.register(int, lambda x: 2)",
        "app.g",
    ),
    "cached helper": (
        "import nestbuf\nK = 1\n@nestbuf.cached\ndef g(): return K\ndef f(x): return g()",
        "K = 2",
        "app.K",
    ),
    "which object": (
        CLASS + "A, B = C(), C()\nX = A\ndef f(x): return x is A",
        "X = B",
        "x changed",
    ),
    "which sentinel": (
        "A, B = object(), object()\nX = A\ndef f(x): return (x is A, x is B)",
        "X = B",
        "x changed",
    ),
    "beside a counter": (
        "S = {'k': 1, 'calls': 0}\ndef f(x):\n S['calls'] += 1\n return S['k']",
        "S['k'] = 2",
        "app.S",
    ),
    "a helper that looks like a tally": (
        "class P:\n def update(self, d): d['k'] = 1\np = P()\n"
        "def f(x):\n d = {}\n p.update(d)\n return d['k']",
        "P.update = lambda self, d: d.update(k=2)",
        "app.P",
    ),
    "subclass": (
        "class B: 0\nclass C(B): k = 1\ndef f(x): return [c.k for c in B.__subclasses__()]",
        "class D(B): k = 2",
        "app.B.__subclasses__",
    ),
    "code of a subclass": (
        "class B: 0\nclass C(B): 0\nclass D(C): k = 1\nX = B\n"
        "def f(x): return x.__subclasses__()[0].__subclasses__()[0].k",
        "D.k = 2",
        "app.D.k",
    ),
    "decimal context": (
        "import decimal\ndef f(x): return str(decimal.Decimal(1) / 3)",
        "decimal.getcontext().prec = 3",
        "modes of decimal",
    ),
}


@pytest.mark.parametrize("case", EDITS)
def test_a_change_to_what_is_reached_is_a_miss(case, cache, project):
    source, edit, culprit = EDITS[case]
    app = project(f"X = 1\n{source}")
    f = cache(app.f)
    with importlib.import_module("decimal").localcontext():
        before = [f(app.X) for _ in range(3)]
        assert f.cache_info()[:2] == (2, 1), f.explain_miss()
        project(edit)
        assert f(app.X) == f(app.X) == app.f(app.X) != before[0]
    assert f.cache_info()[:2] == (3, 2)
    assert culprit in f.explain_miss()


def test_an_edit_elsewhere_is_a_hit(cache, project):
    source = "import helpers\ndef g(): return 1\ndef f(x): return g() + helpers.g(x)"
    app = project(source)
    f = cache(app.f)
    f(1)
    for edit in ("helpers.UNUSED = 2", "def other(): 0", "\n# Why.\ndef g():\n # How.\n return 1"):
        project(edit)
        assert f(1) == 3
    assert f.cache_info().misses == 1


COUNTERS = [
    "n = 0\ndef count():\n global n\n n += 1",
    "n = 0\ndef count():\n global n\n n = n + 1",
    "n = []\ndef count(): n.append(len(n))",
    "n = {}\ndef count(): n['a'] = n.get('a', 0) + 1",
    "import itertools\nn = itertools.count()\ndef count(): return next(n)",
    "class N:\n n = 0\ndef count(): N.n += 1",
    "class N:\n n = 0\n def add(self): self.n += 1\ncount = N().add",
    "def count(): count.n += 1\ncount.n = 0",
    "def make(n):\n def count():\n  nonlocal n\n  n += 1\n return count\ncount = make(0)",
    "import logging, threading\nlog, lock = logging.getLogger('a'), threading.Lock()\n"
    "def count():\n with lock: log.debug('called')",
]


@pytest.mark.parametrize("counter", COUNTERS)
def test_state_that_the_function_changes_causes_no_miss(counter, cache, project):
    app = project(f"{counter}\ndef f(x): count(); return x\ndef g(x): count(); return -x")
    f, g = cache(app.f), cache(app.g)
    for x in [1, 2, 3] * 3:
        assert (f(x), g(x)) == (x, -x)
    assert f.cache_info().misses == g.cache_info().misses == 3


def test_a_tally_that_is_never_read_does_not_count(cache):
    calls = []

    class Model:
        def __init__(self):
            self.calls, self.k, self.position = 0, 2, 0

        @cache
        def scale(self, x):
            calls.append(x)
            self.calls += 1
            return self.factor() * x

        @cache
        def step(self):
            self.position += 1
            return self.where()

        def factor(self):
            return self.k

        def where(self):
            return self.position

    model = Model()
    assert model.scale(1) == 2
    calls.append("other")
    assert (model.scale(1), model.calls) == (2, 1)
    model.k = 3
    assert model.scale(1) == 3
    assert [model.step() for _ in range(3)] == [1, 2, 3]


def test_a_call_that_draws_from_a_generator_is_not_kept(cache):
    draw = cache(lambda generator: float(generator.random()))
    for make in (np.random.default_rng, np.random.RandomState, random.Random):
        for ours, theirs in [(make(0), make(0)) for _ in range(2)]:
            assert [draw(ours), draw(ours)] == [theirs.random(), theirs.random()]


def test_what_cannot_be_keyed_is_refused_or_ignored(cache, project):
    app = project(
        """
        import sqlite3
        DB = sqlite3.connect(":memory:")
        class Store:
            def __init__(self): self.parts, self.k = {"db": [DB]}, 1
        def f(store, verbose=DB, **more): return store.k * DB.execute("select 2").fetchone()[0]
        """
    )
    store = app.Store()
    with pytest.raises(nestbuf.UnsupportedError, match=r"at store/parts/db/0: .*'store.parts'"):
        cache(app.f)(store)
    with pytest.raises(nestbuf.UnsupportedError, match=r"at app\.DB: .*ignore=\['DB'\]"):
        cache(app.f, ignore=["store.parts", "verbose"])(store)
    f = cache(app.f, ignore=["store.parts", "verbose", "DB", "log"])
    assert f(store) == f(store, True) == f(store, log=iter([])) == 2
    store.k = 2
    assert (f(store), f.cache_info().misses) == (4, 2)
    with pytest.raises(nestbuf.UnsupportedError, match="at x: an iterator"):
        cache(lambda x: sum(x))(iter([1]))
    with pytest.raises(nestbuf.UsageError, match="'verbos', which is no parameter"):
        cache(lambda verbose: 0, ignore="verbos")(1)
    app.DB.close()


def test_a_file_counts_by_its_contents(cache, tmp_path):
    (folder := tmp_path / "data").mkdir()
    read = cache(lambda path: [p.read_text() for p in [*path.glob("*")] or [path]], files="path")
    for text in "aaba":
        (folder / "x").write_text(text)
        assert read(folder / "x") == read(folder) == [text]
    assert read.cache_info()[:2] == (4, 4)
    with pytest.raises(nestbuf.UsageError, match="no parameter"):
        cache(lambda path: 0, files="file")


def test_the_files_of_an_inner_function_are_never_stale(cache, tmp_path):
    (folder := tmp_path / "data").mkdir()
    read = cache(lambda path: path.read_text(), files="path")
    unnamed = cache(lambda folder: read(pathlib.Path(folder, "x")))
    outermost = cache(lambda folder: [unnamed(folder)])
    named = cache(lambda folder: (read(folder / "x"),), files="folder")
    for text in "aab":
        (folder / "x").write_text(text)
        assert named(folder) == (text,)
        with pytest.warns(RuntimeWarning, match="data/x: name that in files="):
            assert outermost(str(folder)) == [text]
    assert named.cache_info()[:2] == (1, 2)


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: [2, 1], lambda x: x.sort()),
        (lambda: np.ones(2), lambda x: x.fill(0)),
        (lambda: {"a": [1]}, lambda x: x["a"].clear()),
    ],
)
def test_a_call_that_changes_an_argument_is_not_kept(make, change, cache):
    f = cache(lambda skipped, x: change(x), ignore="skipped")
    first, second = make(), make()
    f(1, first)
    f(1, second)
    assert repr(second) == repr(first) != repr(make())
    assert "changes its argument x" in f.explain_miss()


def test_an_installed_package_counts_by_its_version(project, tmp_path, monkeypatch):
    app, results = project("def f(x):\n import sold\n return sold.K"), []
    cache = nestbuf.cached(directory=tmp_path)
    for version, value in [(1, 1), (1, 2), (2, 3)]:
        site = tmp_path / f"site{value}"
        (info := site / f"goods-{version}.dist-info").mkdir(parents=True)
        (info / "RECORD").write_text("sold.py,,\n")
        (site / "sold.py").write_text(f"K = {value}")
        monkeypatch.syspath_prepend(site)
        monkeypatch.delitem(sys.modules, "sold", raising=False)
        f = cache(app.f)
        results.append(f(1))
    sys.modules.pop("sold")
    assert results == [1, 1, 3]
    assert f.explain_miss() == "the version of sold changed"


class Generated:
    """A project in files, whose edits are loaded again as a notebook's `autoreload` would."""

    REACHED = ("weight", "offset", "power", "member", "factor", "bias")
    ELSEWHERE = ("unused", "comment")
    SOURCES = {  # noqa: RUF012
        "gen_tools": """
            import enum, functools
            {blank}# {comment}
            WEIGHT, UNUSED = {weight}, {unused}
            class Level(enum.Enum):
                HIGH = {member}
            class Box:
                def __init__(self, *parts): self.items, self.more, self.tags = parts
                def total(self): return sum(self.items) + {offset}
            def shifted(function):
                @functools.wraps(function)
                def wrapper(x): return function(x) + {bias}
                return wrapper
            @shifted
            def lift(x): return x ** {power} * WEIGHT  # {comment}
            def other(): return {unused}
            """,
        "gen_main": """
            import sys, torch, gen_tools
            from gen_tools import Level
            TABLE, calls = {{"k": 1}}, []
            def make(factor): return lambda x: x * factor
            {blank}scale = make({factor})
            def f(array, box, n=1):
                calls.append(n)
                value = scale(gen_tools.lift(n)) + box.total() + Level.HIGH.value + TABLE["k"]
                mode = torch.is_grad_enabled(), (torch.ones(1, 1) @ torch.ones(1, 1)).dtype
                mode += array.strides, array.flags.writeable, box.items is box.more, sys.argv[0]
                result = {{"view": array[:2], "sum": array + value, "mode": [str(mode)]}}
                return {{**result, "tags": box.tags, "first": next(iter(box.tags))}}
            """,
    }

    def __init__(self, folder):
        self.folder, self.values = folder, dict.fromkeys(self.REACHED + self.ELSEWHERE, 1)

    def load(self):
        for name, source in self.SOURCES.items():
            text = textwrap.dedent(source).format(
                blank="\n" * self.values["comment"], **self.values
            )
            (file := self.folder / f"{name}.py").write_text(text)
            module = sys.modules.setdefault(name, types.ModuleType(name))
            module.__file__ = str(file)
            exec(compile(text, file, "exec"), vars(module))
        linecache.clearcache()
        return sys.modules["gen_main"], sys.modules["gen_tools"]


@pytest.mark.parametrize("seed", range(6))
def test_generated_histories_agree_with_the_plain_function(seed, cache, tmp_path, monkeypatch):
    import torch

    for name in Generated.SOURCES:
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    rng, generated = random.Random(seed), Generated(tmp_path)
    main, tools = generated.load()
    f = cache(lambda array, box, n=1: main.f(array, box, n), maxsize=None)
    array, items, results, seen = np.zeros(3), [1], [], set()
    modes = [torch.enable_grad, torch.no_grad, lambda: torch.autocast("cpu")]
    looks = dict.fromkeys(("is_strided", "is_locked", "is_alias", "is_reversed", "argv"), False)
    for _ in range(150):
        action = rng.choice(["edit", "argument", "result", "global", "look", *["call"] * 10])
        if action == "edit":
            name = rng.choice(Generated.ELSEWHERE * 6 + Generated.REACHED)
            generated.values[name] = 3 - generated.values[name]
            main, tools = generated.load()
        elif action == "argument":
            rng.choice([array, items])[0] = rng.randrange(2)
        elif action == "global":
            main.TABLE["k"] = rng.randrange(2)
        elif action == "look":
            looks[name] = not looks[name := rng.choice(list(looks))]
        elif action == "result" and results:
            result = rng.choice(results)
            result["sum"] += 1
            if result["view"].flags.writeable:
                result["view"][1] = 1 - result["view"][1]
            result["mode"].append(None)
        else:
            n, mode, misses = rng.choice([2, 2, 2.0]), rng.choice(modes), f.cache_info().misses
            given = array.repeat(2)[::2] if looks["is_strided"] else array[:]
            given.flags.writeable = not looks["is_locked"]
            tags = {8, 0} if looks["is_reversed"] else set(range(0, 9, 8))
            parts = items, items if looks["is_alias"] else items[:], tags
            monkeypatch.setattr(sys, "argv", [looks["argv"]])
            with mode():
                results.append(f(given, n=n, box=tools.Box(*parts)))
                expected = main.f(given, tools.Box(*parts), n)
            assert list(results[-1]["tags"]) == list(tags)
            assert nestbuf.structural_equal(results[-1], expected, check_types=True)
            code = [generated.values[name] for name in Generated.REACHED]
            state = repr((code, main.TABLE, array, items, n, modes.index(mode), looks))
            assert f.cache_info().misses - misses == (state not in seen), f.explain_miss()
            seen.add(state)
    assert f.cache_info().hits > 0


def test_binding_agrees_with_python():
    def f(a, b=2, /, c=3, *rest, d, e=5, **more):
        return a, b, c, rest, d, e, more

    for plain in (f, lambda a, b=2, *, c=3: (a, b, c), lambda: ()):
        cached = nestbuf.cached(None)(plain)
        names = itertools.chain(*(itertools.combinations("abcdz", size) for size in range(3)))
        for keywords, count, _ in itertools.product(names, range(5), range(3)):
            args, kwargs = range(count), {name: ord(name) for name in keywords}
            try:
                expected = plain(*args, **kwargs)
            except TypeError:
                with pytest.raises(TypeError, match="argument"):
                    cached(*args, **kwargs)
            else:
                assert cached(*args, **kwargs) == expected
