"""The files that a cached function is given, as path objects and as file objects."""

import dataclasses
import io
import os
import pathlib
import types

import pytest
from test_cached_code import cache, project  # noqa: F401

import nestbuf
from nestbuf._cache import files

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@dataclasses.dataclass
class Config:
    path: pathlib.Path


class Place:
    def __init__(self, path):
        self.text = str(path)

    def __fspath__(self):
        return self.text


def text_of(path):
    with open(path) as file:
        return file.read()


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (lambda p: p, lambda x: x.read_text()),
        (lambda p: p.parent, lambda x: (x / "x").read_text()),
        (lambda p: {"all": [p]}, lambda x: text_of(x["all"][0])),
        (lambda p: {p: 1}, lambda x: text_of(*x)),
        (lambda p: {p}, lambda x: text_of(*x)),
        (lambda p: {int: p}, lambda x: text_of(x[int])),
        (lambda p: types.SimpleNamespace(at=Config(p)), lambda x: text_of(x.at.path)),
        (pathlib.PurePosixPath, text_of),
        (Place, text_of),
    ],
)
def test_a_path_counts_by_its_file(hold, read, cache, tmp_path):
    f, file = cache(read), tmp_path / "x"  # Its folder holds the cache too.
    for text in "aaba":
        file.write_text(text)
        assert f(hold(file)) == text
    assert f.cache_info()[:2] == (2, 2) and f.explain_miss().startswith("the file in ")


@pytest.mark.parametrize(
    "source",
    [
        "DATA = Path('x')\ndef f(): return DATA.read_text()",
        "DATA = [Path('x')]\ndef f(): return DATA[0].read_text()",
        "class C: root = Path()\ndef f(): return (C.root / 'x').read_text()",
        "def f(path=Path('x')): return path.read_text()",
    ],
)
def test_so_does_one_in_a_variable(source, cache, project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    f = cache(project(f"from pathlib import Path\n{source}").f, ignore="os.getcwd")
    for text in "aaaba":
        (tmp_path / "x").write_text(text)
        assert f() == text
    assert f.cache_info()[:2] == (3, 2)


def test_a_file_may_be_missing_or_read_by_nestbuf(cache, tmp_path):
    exists, file = cache(lambda path: path.exists()), tmp_path / "x"
    assert not exists(file) and not exists(file)
    restore = cache(lambda path: nestbuf.restore(path, [0]).state)
    for number in 1, 2:
        nestbuf.save(file, [number])
        assert exists(file) and restore(file) == [number]
    assert exists.cache_info().hits == 1


def test_files_that_are_ignored_or_cannot_be_read_by_the_code_do_not_count(cache, tmp_path):
    file = tmp_path / "x"
    functions = [
        cache(lambda path: path.name),
        cache(lambda path: path.read_text(), ignore="path"),
        cache(lambda path: [path.read_text()], ignore="io.open"),
    ]
    for text in "ab":
        file.write_text(text)
        assert [f(file) for f in functions] == ["x", "a", ["a"]]
    assert [f.cache_info().hits for f in functions] == [1, 1, 1]


def test_an_output_that_is_lost_is_written_again(cache, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    source.write_text("a")
    copy = cache(lambda source, output: output.write_text(source.read_text()))
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="the file in output changed while"):
            copy(source, output)
        assert copy(source, output) == copy(source, output) == 1 and output.read_text() == "a"
        output.unlink()
    assert copy.cache_info()[:2] == (3, 3)


@pytest.mark.parametrize("bound", ["_MAX_ENTRIES", "_MAX_FOLDER_BYTES"])
def test_a_large_folder_is_hashed_only_on_request(bound, cache, tmp_path, monkeypatch):
    (folder := tmp_path / "data").mkdir()
    monkeypatch.setattr(files, bound, 1)
    unnamed = cache(lambda folder: (folder / "x").read_text())
    named = cache(lambda folder: [(folder / "x").read_text()], files="folder")
    alone = cache(text_of)
    for text in "aa", "aa", "bb":
        (folder / "x").write_text(text)
        with pytest.warns(RuntimeWarning, match="too many or too large"):
            assert [unnamed(folder)] == named(folder) == [alone(folder / "x")] == [text]
    assert [f.cache_info().hits for f in (unnamed, named, alone)] == [0, 1, 1]


def test_a_pipe_is_not_read(cache, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for path, words in (pipe, "neither a file nor a folder"), (Place("a://b"), "not local"):
        exists = cache(lambda path: os.path.exists(path))
        with pytest.warns(RuntimeWarning, match=words):
            assert exists(path) == (path is pipe)
        assert exists.cache_info().currsize == 0
        with pytest.raises(nestbuf.UnsupportedError, match="at path"):
            cache(lambda path: 0, files="path")(path)


def test_a_file_that_cannot_be_read_counts_by_its_name_and_mode(cache, tmp_path):
    def describe(file):
        if not file.closed:
            print("called", file=file)
        return file.name, file.mode, file.closed, file.encoding

    f, opened = cache(describe), []
    for name, mode, encoding in [("a", "w", "utf-8"), ("b", "w", "utf-8"), ("b", "a", "ascii")]:
        with open(tmp_path / name, mode, encoding=encoding) as file:
            assert f(file) == f(file) == describe(file)
        opened.append(file)
    assert list(map(f, opened)) == list(map(describe, opened))
    assert f.cache_info()[:2] == (3, 6)


class Sink(io.RawIOBase):
    def __init__(self, width):
        self.width = width


def test_a_file_of_the_users_class_counts_by_its_attributes(cache):
    width = cache(lambda sink: sink.width)
    assert [width(Sink(n)) for n in (1, 2, 1)] == [1, 2, 1] and width.cache_info().hits == 1


@pytest.mark.parametrize("given", ["part*.csv", "**/*.csv", "part"])
def test_a_pattern_or_a_stem_stands_for_its_files(tmp_path, given):
    @nestbuf.cached(files=["pattern"])
    def read(pattern):
        with open(os.path.join(pattern.rpartition("/data/")[0], "data", "part1.csv")) as file:
            return file.read()

    (tmp_path / "data").mkdir()
    for text in ("old", "new", "new"):
        (tmp_path / "data/part1.csv").write_text(text)
        assert read(f"{tmp_path}/data/{given}") == text
    assert read.cache_info().hits == 1
