"""`nestbuf.cached`, with a directory."""

import collections
import dataclasses
import enum
import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import value_samples

import nestbuf
from nestbuf import cache_key, cached


@pytest.fixture
def on_disk(tmp_path):
    return functools.partial(cached, directory=tmp_path)


def entries(folder):
    return sorted(folder.glob("*/*.nestbuf"))


def make(factor):
    def scale(x):
        return factor * x

    return scale


def make_constant(value):
    return lambda: value


def define(source):
    namespace = {"__name__": "module"}
    exec(source, namespace)
    return namespace["f"]


def test_results_outlive_the_function_object(on_disk):
    first, second = on_disk()(make(2)), on_disk()(make(2))
    first(np.arange(3))[0] = 99
    second(x=np.arange(3))[1] = 99
    assert second(np.arange(3)).tolist() == [0, 2, 4]
    assert (first.cache_info(), second.cache_info()) == ((0, 1, None, 1), (2, 0, None, 1))
    second.cache_clear()
    assert first.cache_info().currsize == 0


def test_closures_of_one_function_have_entries_of_their_own(on_disk):
    assert [on_disk()(make(n))(1) for n in (2, 3, 2.0)] == [2, 3, 2]
    assert on_disk()(make(np.array([4])))(1) == 4
    assert on_disk(leaves="signature")(make(np.array([5])))(1) == 5
    assert on_disk(leaves="signature")(make(np.array([6])))(1) == 6
    factor = 2
    f = on_disk()(lambda x: factor * x)
    assert f(1) == 2
    factor = 3
    assert f(1) == 3
    assert f.explain_miss().endswith("<lambda>.factor changed")


def test_the_key_covers_code_defaults_and_version(on_disk):
    def misses(source, **options):
        f = on_disk(**options)(define(source))
        f(1)
        return f.cache_info().misses

    sources = [
        "def f(x): return x + 1",
        "def f(x): return x - 1",
        "def f(x): return x + 1.0",
        "def f(x, y=1): return x + y",
        "def f(x, y=2): return x + y",
        "def f(x): return (lambda: x + 1)()",
        "def f(x): return (lambda: x + 2)()",
        "def f(x): return min([x])",
        "def f(x): return max([x])",
    ]
    assert [misses(source) for source in sources * 2] == [1] * len(sources) + [0] * len(sources)
    assert misses("# A comment.\n\n" + sources[0]) == 0
    assert [misses(sources[0], version=version) for version in (1, "1", 1)] == [1, 1, 0]


@dataclasses.dataclass
class Scaler:
    factor: int

    def scale(self, x):
        return self.factor * x


def test_functions_as_arguments_and_other_callables(on_disk):
    apply = on_disk()(lambda function, x: function(x))
    functions = [make(2), make(3), abs, np.negative, Scaler(4).scale, Scaler(5).scale]
    functions += [functools.partial(max, 6), functools.cache(make(7)), cached(make(8))]
    for _ in range(2):
        assert [apply(function, 1) for function in functions] == [2, 3, 1, -1, 4, 5, 6, 7, 8]
    assert apply.cache_info().hits == len(functions)
    assert [on_disk()(Scaler(n).scale)(1) for n in (2, 3)] == [2, 3]


def test_recursion_sentinels_and_modules_in_closures(on_disk):
    import math

    missing = object()

    @on_disk()
    def factorial(n, start=missing):
        return math.prod([n, factorial(n - 1)]) if n else 1 if start is missing else start

    assert (factorial(5), factorial(6), factorial(0, 7)) == (120, 720, 7)
    assert factorial.cache_info()[:2] == (1, 8)


FAST, EXACT = object(), object()


def test_global_sentinels_are_never_taken_for_one_another(on_disk):
    def choose(mode):
        return lambda: mode is FAST

    assert [on_disk()(choose(mode))() for mode in (FAST, EXACT)] == [True, False]
    is_fast = on_disk()(lambda mode: mode is FAST)
    assert is_fast(FAST)
    with pytest.raises(nestbuf.UnsupportedError, match="at mode: no rule"):
        is_fast(object())


def test_what_cannot_be_named_in_another_process_is_refused(on_disk):
    with pytest.raises(nestbuf.UnsupportedError, match=r"scale\.factor: an iterator"):
        on_disk()(make(iter([])))(1)
    with pytest.raises(nestbuf.UsageError, match="identity"):
        on_disk(leaves="identity")
    with pytest.raises(nestbuf.UsageError, match="directory"):
        cached(version=2)


class Split(enum.Enum):
    TRAIN = 1


def test_results_come_back_with_their_types(on_disk, tmp_path):
    def compute():
        return [Scaler(np.float32(2)), {Split.TRAIN: {1, 2}}, None, collections.Counter("aab")]

    on_disk()(compute)()
    again = on_disk()(compute)
    assert cache_key(again()) == cache_key(compute())
    assert again.cache_info().hits == 1
    assert len(nestbuf.load(*entries(tmp_path))) == 4


def test_every_supported_type_is_a_hit(on_disk):
    for index, expected in enumerate(value_samples.everything()):
        f = on_disk(None, ignore="value", version=index)(make_constant(expected))
        f()
        assert cache_key(f()) == cache_key(expected)
        assert f.cache_info() == (1, 1, None, index + 1), (expected, f.explain_miss())


def test_a_result_whose_class_is_not_at_hand_is_a_miss(on_disk):
    def compute():
        return collections.namedtuple("Local", "x")(1)

    on_disk()(compute)()
    again = on_disk()(compute)
    first = again()
    assert "does not load with the values, classes" in again.explain_miss()
    assert type(again()) is type(first)
    assert again.cache_info()[:2] == (1, 1)


def test_a_damaged_entry_is_a_miss(on_disk, tmp_path):
    f = on_disk()(make(np.arange(100)))
    f(2)
    (other,) = entries(tmp_path)
    f(1)
    (file,) = set(entries(tmp_path)) - {other}
    good = file.read_bytes()
    for _ in range(4):
        result = f(1)
        assert result[1] == 1
        result[1] = 0
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in (0, 99, len(good) - 99)]
    for count, damaged in enumerate([*flipped, good[:-1], b"", other.read_bytes()], 3):
        file.write_bytes(damaged)
        assert f(1).tolist() == list(range(100))
        assert f.cache_info().misses == count
        assert f.explain_miss().startswith(("the entry cannot be read", "the entry does not load"))
        assert file.read_bytes() == good


def test_a_result_that_cannot_be_stored_is_still_returned(on_disk, tmp_path):
    with pytest.warns(
        RuntimeWarning, match="not cached: at 0: the function does not reach"
    ) as caught:
        assert len(on_disk()(lambda: [object()])()) == 1
    assert caught[0].filename == __file__
    (tmp_path / "file").touch()
    with pytest.warns(RuntimeWarning, match="Not a directory"):
        assert cached(directory=tmp_path / "file")(make(2))(2) == 4


@pytest.mark.parametrize("bound", [{"maxsize": 3}, {"maxsize": None, "max_bytes": 350_000}])
def test_the_least_recently_used_go(on_disk, tmp_path, bound):
    f = on_disk(**bound)(lambda n: np.full(100_000, n, np.uint8))
    for n in (1, 2, 3, 1, 4):
        f(n)
    assert sorted(nestbuf.load(file)[0] for file in entries(tmp_path)) == [1, 3, 4]


def test_only_its_own_files_are_removed(on_disk, tmp_path):
    f = on_disk(max_bytes=10_000)(lambda n: np.zeros(n))
    f(1)
    folder = entries(tmp_path)[0].parent
    for name in (".nestbuf-1.tmp", ".nestbuf-2.tmp", "notes.txt"):
        (folder / name).touch()
        if "2" not in name:
            os.utime(folder / name, (0, 0))
    f(10_000)
    assert f.cache_info().currsize == 1
    f.cache_clear()
    assert sorted(os.listdir(folder)) == [".nestbuf-2.tmp", "notes.txt"]
    os.utime(folder / ".nestbuf-2.tmp", (0, 0))
    f.cache_clear()
    assert os.listdir(folder) == ["notes.txt"]


SCRIPT = """
import sys, numpy, nestbuf

@nestbuf.cached(int(sys.argv[2]), directory=sys.argv[1])
def f(n, names):
    return numpy.full(20_000, n) if "a" in {"a", "b", "c"} else None

for step in range(60):
    assert (f(step % 6, {"x", "y", "z"}) == step % 6).all()
print(f.cache_info().misses)
"""


def test_processes_share_a_directory(tmp_path):
    def start(maxsize):
        command = [sys.executable, "-W", "error", "-c", SCRIPT, tmp_path, str(maxsize)]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    for process in [start(3) for _ in range(3)]:
        process.communicate()
        assert process.returncode == 0
    assert len(entries(tmp_path)) <= 3
    assert int(start(6).communicate()[0]) >= 3
    assert int(start(6).communicate()[0]) == 0
