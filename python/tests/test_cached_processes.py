"""Cached functions in scripts, workers, forks and notebooks."""

import os
import pickle
import subprocess
import sys

import nestbuf


def run(script, source, *args):
    script.write_text(source)
    command = [sys.executable, "-B", script, *args]
    done = subprocess.run(command, capture_output=True, text=True, cwd=script.parent, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


SCRIPT = """
import sys, nestbuf, helpers
calls = 0

@nestbuf.cached(directory="cache")
def load(x, y=0):
    global calls
    calls += 1
    return helpers.scale(x)

if sys.argv[1] == "clear":
    load.cache_clear()
else:
    print(load(int(sys.argv[1])), calls, load.explain_miss())
"""


def test_scripts_explain_misses_and_clear_only_their_own(tmp_path):
    first, second, helpers = (tmp_path / f"{name}.py" for name in ("a", "b", "helpers"))
    helpers.write_text("def scale(x): return 2 * x")
    assert run(first, SCRIPT, "1") == "2 1 there is no earlier call to compare with"
    assert run(first, SCRIPT, "2") == "4 1 x changed"
    run(second, SCRIPT, "clear")
    helpers.write_text("# A comment.\nOTHER = 1\ndef scale(x): return 2 * x")
    assert run(first, "# Another.\n" + SCRIPT, "1") == "2 0"
    helpers.write_text("def scale(x): return 3 * x")
    assert run(first, SCRIPT, "2") == "6 1 helpers.scale changed"


WORKERS = """
import dataclasses, multiprocessing, pickle, joblib, nestbuf, numpy

@dataclasses.dataclass
class Config:
    k: int

@nestbuf.cached(directory="cache")
def power(config, n):
    return config.k * power(config, n - 1) if n else 1

@nestbuf.cached
def square(x):
    return x * x

@nestbuf.cached(directory="cache")
def look(x):
    return type(x).__name__, x.flags.writeable

if __name__ == "__main__":
    assert pickle.loads(pickle.dumps(square)) is square
    parallel = joblib.Parallel(2, max_nbytes=100)
    print(parallel(joblib.delayed(power)(Config(2), n) for n in range(4)))
    print(parallel(joblib.delayed(f)(3) for f in (square, nestbuf.cached(lambda x: -x))))
    for _ in range(2):  # Each time, joblib maps the array from another file.
        assert parallel([joblib.delayed(look)(numpy.ones(99))]) == [("memmap", False)]
    assert look(numpy.ones(99)) == ("ndarray", True) and look.cache_info().currsize == 2
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(power, (Config(3), 2)), pool.map(square, [2, 3]))
    print(power(Config(2), 3), power(Config(3), 2), power.cache_info().misses, power.explain_miss())
"""


def test_workers_share_entries_with_their_script(tmp_path):
    lines = run(tmp_path / "main.py", WORKERS).splitlines()
    assert lines == ["[1, 2, 4, 8]", "[9, -3]", "9 [4, 9]", "8 9 0"]


SETS = """
import nestbuf
STOP, cached = set("abcdefgh"), nestbuf.cached(directory="cache")

class Filter:
    def __init__(self): self.words = frozenset("stuvwxyz")

@cached
def blind(tags, other):
    return sorted(tags), len(tags), "a" in STOP, "z" in other.words, set(map(str, range(99)))

@cached
def listed(tags):
    return list(tags), [*STOP]

tags = set("ijklmnopq")
assert blind(tags, Filter()) == blind.__wrapped__(tags, Filter())
assert listed(tags) == listed.__wrapped__(tags)
print(blind.cache_info().hits, listed.cache_info().hits)
"""


def test_a_set_of_strings_hits_in_another_process_unless_its_order_shows(tmp_path, monkeypatch):
    for seed, hits in [("1", "0 0"), ("2", "1 0"), ("1", "1 1")]:
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        assert run(tmp_path / "main.py", SETS) == hits


LATE = """
import nestbuf

@nestbuf.cached(directory="cache")
def make():
    from packaging.tags import Tag
    return Tag("a", "b", "c")

print(make(), make.cache_info().hits)
"""


def test_an_object_is_a_hit_before_its_package_is_imported(tmp_path):
    assert [run(tmp_path / "main.py", LATE) for _ in range(2)] == ["a-b-c 0", "a-b-c 1"]


def test_a_function_that_keeps_its_name_pickles_too(tmp_path):
    basename = nestbuf.cached(directory=tmp_path)(os.path.basename)
    basename("a/b")
    again = pickle.loads(pickle.dumps(basename))
    assert (again("a/b"), again.cache_info().hits) == ("b", 1)


FORKS = """
import itertools, os, signal, sys, threading, nestbuf
sys.setswitchinterval(1e-5)
functions = [nestbuf.cached(4, directory=folder)(lambda x: [x]) for folder in (None, "cache")]

def work(f):
    for n in itertools.count():
        f(n % 6)

for f in functions:
    f(0)
    threading.Thread(target=work, args=[f], daemon=True).start()
for n in range(20):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(any(f(n) != [n] for f in functions))
    assert os.waitpid(child, 0)[1] == 0
"""


def test_the_child_of_a_fork_works_whatever_other_threads_were_doing(tmp_path):
    run(tmp_path / "main.py", FORKS)


NOTEBOOK = '''
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
definition = """
@nestbuf.cached(directory=folder)
def f(x):
    return helper(x) * K
"""
for folder in (None, "cache"):
    seen = []
    for cell in [
        f"import nestbuf\\nfolder, K = {folder!r}, 1\\ndef helper(x): return x + 1" + definition,
        "other = 5\\nother",
        "# Run again.\\ndef helper(x): return x + 1",
        "def helper(x): return x + 2",
        "K = 10",
        definition,
    ]:
        shell.run_cell(cell, store_history=True).raise_error()
        seen.append(shell.ev("f(1), f.cache_info().misses"))
    print("seen", seen)
'''


def test_a_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    lines = [line for line in run(tmp_path / "main.py", NOTEBOOK).splitlines() if "seen" in line]
    start = "seen [(2, 1), (2, 1), (2, 1), (3, 2), (30, 3)"
    assert lines == [f"{start}, (30, 1)]", f"{start}, (30, 0)]"]
