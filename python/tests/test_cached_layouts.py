"""Values that are equal, and have one digest, but that a function can tell apart."""

import collections
import dataclasses
import importlib.util
import random
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from packaging.specifiers import SpecifierSet
from scipy import sparse
from sklearn import cluster, ensemble, linear_model, neighbors, preprocessing
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from test_cached_code import cache, project  # noqa: F401

import nestbuf
from nestbuf import cached, structural_hash
from nestbuf._cache import disk_cache

# ruff: noqa: F811


def grid():
    return np.arange(4.0).reshape(2, 2)


def locked(array):
    array.flags.writeable = False
    return array


def twice(value):
    return [value, value]


def csr(data, indices):
    return sparse.csr_array((data, indices, [0, len(data)]), shape=(1, 2))


def coo(*rows):
    return sparse.coo_array((np.ones(len(rows)), (rows, [0] * len(rows))), shape=(2, 1))


def dok(*rows):
    made = sparse.dok_array((2, 1))
    for row in rows:
        made[row, 0] = 1
    return made


def series(index=None, **attributes):
    made = pd.Series([1, 2], index)
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def coded(labels):
    return pd.DataFrame({"a": pd.Categorical.from_codes([0], labels)})


def levels(labels):
    return pd.MultiIndex.from_product([labels, [0]])


DAYS = ["2020-01-01", "2020-01-02"]


@dataclasses.dataclass
class Record:
    values: object


class Plain:
    def __init__(self, values):
        self.values = values


# Each has two makers of values, and what tells those apart.
LAYOUTS = {
    "order": (grid, lambda: np.asfortranarray(grid()), lambda x: x.ravel("K").tolist()),
    "view": (lambda: np.ones(2), lambda: np.ones(4)[::2], lambda x: x.ravel().base is None),
    "read-only": (grid, lambda: locked(grid()), lambda x: x.flags.writeable),
    "tensor": (lambda: torch.eye(2), lambda: torch.eye(2).T, lambda x: x.is_contiguous()),
    "in an object": (
        lambda: Plain(grid()),
        lambda: Plain(locked(grid())),
        lambda x: x.values.flags.writeable,
    ),
    "frame's array": (
        lambda: pd.DataFrame(grid(), copy=False),
        lambda: pd.DataFrame(np.asfortranarray(grid()), copy=False),
        lambda x: x.to_numpy().ravel("K").tolist(),
    ),
    "overlap": (
        lambda: [np.ones(2), np.ones(2)],
        lambda: [(x := np.ones(3))[:2], x[1:]],
        lambda x: np.shares_memory(*x),
    ),
}
VALUES = {
    "list twice": (lambda: twice([1]), lambda: [[1], [1]], lambda x: x[0] is x[1]),
    "array twice": (lambda: twice(grid()), lambda: [grid(), grid()], lambda x: x[0] is x[1]),
    "record twice": (
        lambda: twice(Record(1)),
        lambda: [Record(1), Record(1)],
        lambda x: x[0] is x[1],
    ),
    "set": (lambda: set([0, 8]), lambda: set([8, 0]), list),  # noqa: C405
    "nested set": (
        lambda: Record({1: frozenset([0, 8])}),
        lambda: Record({1: frozenset([8, 0])}),
        lambda x: list(x.values[1]),
    ),
    "set in a cell": (
        lambda: pd.Series([set([0, 8])]),  # noqa: C405
        lambda: pd.Series([set([8, 0])]),  # noqa: C405
        lambda x: list(x[0]),
    ),
    "csr order": (lambda: csr([1, 2], [0, 1]), lambda: csr([2, 1], [1, 0]), lambda x: x.data[0]),
    "csr duplicates": (lambda: csr([2], [0]), lambda: csr([1, 1], [0, 0]), lambda x: x.nnz),
    "second of two": (
        lambda: [coo(0), coo(0, 1)],
        lambda: [coo(0), coo(1, 0)],
        lambda x: x[1].row.tolist(),
    ),
    "dok order": (lambda: dok(0, 1), lambda: dok(1, 0), lambda x: int(next(iter(x.keys()))[0])),
    "no mask": (
        lambda: np.ma.array([1]),
        lambda: np.ma.array([1], mask=[0]),
        lambda x: x.mask.ndim,
    ),
    "unused level": (
        lambda: series(levels([1, 2])),
        lambda: series(levels([1, 2, 3])[:2]),
        lambda x: x.index.levshape,
    ),
    "range": (
        lambda: series(pd.RangeIndex(0, 3, 2)),
        lambda: series(pd.RangeIndex(0, 4, 2)),
        lambda x: x.index.stop,
    ),
    "categories' frequency": (
        lambda: coded(pd.date_range(*DAYS)),
        lambda: coded(pd.date_range(*DAYS)._with_freq(None)),
        lambda x: x["a"].cat.categories.freqstr,
    ),
    "frame's attribute": (lambda: series(unit="m"), lambda: series(unit="s"), lambda x: x.unit),
    "chunks": (
        lambda: pa.table({"a": pa.chunked_array([[1, 2]])}),
        lambda: pa.table({"a": pa.chunked_array([[1], [2]])}),
        lambda x: len(x.to_batches()),
    ),
}
STORED = {
    "masked": (
        lambda: np.ma.array([1, 2], mask=[0, 1]),
        lambda: np.ma.array([1, 3], mask=[0, 1]),
        lambda x: x.data.tolist(),
    ),
    "attrs": (series, lambda: series(attrs={"a": 1}), lambda x: x.attrs),
    "flags": (
        series,
        lambda: series().set_flags(allows_duplicate_labels=False),
        lambda x: x.flags.allows_duplicate_labels,
    ),
    "frequency": (
        lambda: series(pd.date_range(*DAYS)),
        lambda: series(pd.to_datetime(DAYS)),
        lambda x: x.index.freqstr,
    ),
    "unused category": (
        lambda: coded(["a"]),
        lambda: coded(["a", "b"]),
        lambda x: len(x["a"].cat.categories),
    ),
}
CASES = LAYOUTS | VALUES | STORED


@pytest.mark.parametrize("case", CASES)
def test_arguments_that_can_be_told_apart_have_keys_of_their_own(case, cache):
    *makers, look = CASES[case]
    expected, f = [look(make()) for make in makers], cache(lambda x: look(x))
    assert expected[0] != expected[1]
    assert [f(make()) for make in makers * 2] == expected * 2
    assert f.cache_info().hits == 2, f.explain_miss()
    if case not in (*STORED, "in an object"):
        assert len({structural_hash(make()) for make in makers}) == 1


@pytest.mark.parametrize("case", [*VALUES, *STORED, "order", "tensor"])
def test_a_hit_cannot_be_told_from_the_result(case, cache):
    *makers, look = CASES[case]
    f = cache(lambda n: makers[n]())
    assert [look(f(n)) for n in (0, 1) * 3] == [look(make()) for make in makers] * 3
    assert f.cache_info().hits == 4, f.explain_miss()


SHARED = [1]


def test_an_argument_may_be_another_or_a_global(cache):
    f, own = cache(lambda a, b: (a is b, a is SHARED)), [1]
    for a, b in [(own, own), (own, [1]), (SHARED, own), (SHARED, SHARED)] * 2:
        assert f(a, b) == (a is b, a is SHARED)
    assert f.cache_info().hits == 4


def test_a_set_comes_back_in_its_order_or_is_not_kept(cache):
    def make(size, removed=0):
        rng = random.Random(size)
        members = {rng.getrandbits(60) for _ in range(size)}
        for member in sorted(members)[:removed]:
            members.discard(member)
        return members if size % 2 else [frozenset(iter(members))]

    f, sizes = cache(make), range(0, 120, 13)
    assert [repr(f(size)) for size in [*sizes] * 3] == [repr(make(size)) for size in sizes] * 3
    assert f.cache_info().misses == len(sizes)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="return it sorted"):
            assert list(f(199, 170)) == list(make(199, 170))


@pytest.mark.parametrize(
    "body",
    [
        "return list(getattr(x, 'VALUES'.lower()))",
        "name = 'VALUES'.lower()\n return list(getattr(x, name, ''))",
        "return '{0.values}'.format(x)",
        "match x:\n  case object(values=found): return list(found)",
        "return (list if x else len)(x.values)",
    ],
)
def test_the_order_of_a_set_counts_however_the_code_gets_at_it(body, project):
    plain = project(f"def f(x):\n {body}").f
    f, given = cached(plain), [Plain(set(members)) for members in ([0, 8], [8, 0])]
    assert list(map(f, given)) == list(map(plain, given))


def test_the_order_of_a_private_set_in_a_packages_object_counts():
    def holding(members):
        thing = SpecifierSet()
        thing._specs = frozenset(members)
        return thing

    def plain(thing):
        return list(thing)

    given = [holding(members) for members in ([0, 8], [8, 0])]
    assert list(map(cached(plain), given)) == list(map(plain, given)) == [[0, 8], [8, 0]]


def test_the_order_of_a_modules_bookkeeping_does_not_count():
    def module_with(names):
        module = torch.nn.Module()
        module._non_persistent_buffers_set = set(names)
        return module

    training = cached(lambda module: module.training)
    assert training(module_with([0, 8])) == training(module_with([8, 0]))
    assert training.cache_info().hits == 1


class Image(torch.Tensor):
    pass


class Tagged(np.ndarray):
    pass


@pytest.mark.parametrize(
    "new", [lambda n: torch.full([2], n).as_subclass(Image), lambda n: np.full(2, n).view(Tagged)]
)
def test_the_subclass_of_an_array_counts_by_elements_and_attributes(new, cache):
    def make(n, tag):
        array = new(n)
        array.tag = tag
        return array

    def look(x):
        return type(x).__name__, x.tolist(), x.tag

    cached_make, cached_look = cache(make), cache(look)
    for args in [(1, "a"), (2, "a"), (1, "b")] * 2:
        assert cached_look(make(*args)) == look(cached_make(*args)) == look(make(*args))
    assert cached_make.cache_info().hits == cached_look.cache_info().hits == 3


X = np.random.default_rng(0).random((20, 3))


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(preprocessing.FunctionTransformer(np.log1p), linear_model.Ridge()),
        make_pipeline(SelectKBest(k=2), linear_model.LogisticRegression()),
        make_pipeline(TfidfVectorizer(), linear_model.SGDClassifier(random_state=0)),
        ensemble.RandomForestClassifier(2, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=2, random_state=0),
        ensemble.HistGradientBoostingRegressor(max_iter=2, random_state=0),
        neighbors.KNeighborsClassifier(2),
        cluster.KMeans(2, random_state=0),
        GridSearchCV(linear_model.Ridge(), {"alpha": [1, 2]}, cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_fitted_estimator_is_kept_on_disk(estimator, tmp_path):
    def fit(estimator, x):
        return clone(estimator).fit(x, np.arange(20) % 2)

    x = [f"word{n % 3} text" for n in range(20)] if "Tfidf" in repr(estimator) else X
    first, again = (cached(directory=tmp_path)(fit) for _ in range(2))
    expected, found = first(estimator, x), again(estimator, x)
    assert again.cache_info().hits == 1, again.explain_miss()
    assert repr(found) == repr(expected) and (found.predict(x) == expected.predict(x)).all()


def test_objects_on_disk_keep_their_cycles_and_gradients(tmp_path):
    def build():
        layer = torch.nn.Linear(1, 1)
        layer(torch.ones(1)).backward()
        ring = Plain(collections.deque([layer], 2))
        ring.values.append(ring)
        return ring

    f = cached(directory=tmp_path, ignore="torch.random")(build)
    first, second = f(), f()
    assert f.cache_info().hits == 1 and second.values[1] is second and second.values.maxlen == 2
    assert second.values[0].weight.grad == 1 and second.values[0].bias == first.values[0].bias


@pytest.mark.parametrize(
    "packed",
    [
        ["definition", "os:system"],
        ["definition", "numpy:load"],
        ["object", "wave:Wave_read", None, [], [[], []]],
        ["object", "subprocess:Popen", None, [], [[], []]],
        ["compiled", "numpy:memmap", ["object", "builtins:tuple", None, ["x"], [[], []]], None],
        ["definition", "test_cached_layouts:LAZY"],
        ["definition", "lazy:Wave_read"],
        ["again", 7],
        [],
    ],
)
def test_a_file_cannot_name_what_the_function_does_not_reach(packed, tmp_path, monkeypatch):
    spec = importlib.util.spec_from_file_location("lazy", tmp_path / "lazy.py")
    (tmp_path / "lazy.py").write_text("import wave")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    spec.loader.exec_module(lazy := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    monkeypatch.setitem(globals(), "LAZY", lazy)
    monkeypatch.delitem(sys.modules, "wave", raising=False)
    monkeypatch.setattr(disk_cache, "_seal", lambda *_: ("", {}))  # As if it had been forged too.
    f = cached(directory=tmp_path)(lambda: Plain(np.ones(1)))
    f()
    notes = {"seal": "", "packed": "", "classes": "lazy:Wave_read\ntest_cached_layouts:LAZY"}
    nestbuf.save(next(tmp_path.glob("*/*.nestbuf")), packed, metadata=notes)
    assert f().values == 1 and "wave" not in sys.modules
    assert f.explain_miss().startswith("the entry cannot be read")


@pytest.mark.parametrize(
    "edit",
    [
        lambda state, notes: state[-1][1][0][1].fill(7),
        lambda state, notes: notes.pop("packed"),
        lambda state, notes: notes.update(classes="test_cached_layouts:X", seal=""),
        lambda state, notes: notes.update(call="[[[1, 2]], [[1, 2]]]", seal=""),
    ],
)
def test_an_entry_that_was_edited_and_saved_again_is_a_miss(edit, tmp_path):
    first, *others = (cached(directory=tmp_path)(lambda n: Plain(np.ones(n))) for _ in range(3))
    first(1)
    (file,) = tmp_path.glob("*/*.nestbuf")
    with nestbuf.open(file) as reader:
        state, notes = nestbuf.load(file), dict(reader.metadata)
    edit(state, notes)
    nestbuf.save(file, state, metadata=notes)
    for f, n in zip(others, (2, 1), strict=True):
        assert f(n).values.tolist() == [1] * n and f.cache_info().hits == 0
