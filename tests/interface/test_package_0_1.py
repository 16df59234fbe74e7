"""The calls that the user docs of release 0.1 show bind to the same parameters and defaults.

package_0_1.txt has a line for each name in those docs: `name`, `name(parameters)` or `name < base`.
The name of a parameter before `/` is free, and so is a default of `...`. The drop-ins are pinned
whole, since the docs promise every public function of their originals, with the same parameters.

Change a line only for a break that users gain from, and give that break its line in CHANGELOG.md.
"""

import inspect
import pkgutil
from pathlib import Path

import pytest

import nestbuf

LINES = Path(__file__).with_name("package_0_1.txt").read_text().splitlines()
Kind = inspect.Parameter


def find(name):
    return pkgutil.resolve_name(name if name.startswith("builtins.") else f"nestbuf.{name}")


def check_parameters(old, new):
    for position, before in enumerate(old.values()):
        if before.kind in (Kind.VAR_POSITIONAL, Kind.VAR_KEYWORD):
            assert before.kind in [now.kind for now in new.values()]
            continue
        now = new[before.name] if before.kind is Kind.KEYWORD_ONLY else list(new.values())[position]
        assert now.kind in (before.kind, Kind.POSITIONAL_OR_KEYWORD)
        assert now.name == before.name or before.kind is Kind.POSITIONAL_ONLY
        if before.default is not Kind.empty:
            assert now.default is not Kind.empty
            assert before.default is ... or now.default == before.default

    def required(parameters):
        variadic = Kind.VAR_POSITIONAL, Kind.VAR_KEYWORD
        return sum(p.default is Kind.empty and p.kind not in variadic for p in parameters.values())

    assert required(new) <= required(old)


def parameters(text):
    return inspect.signature(eval(f"lambda {text}: None")).parameters


@pytest.mark.parametrize("module", ["nest", "data_nest", "tree", "distributed", ""])
def test_the_interface_is_kept(module):
    modules = {"nest", "data_nest", "tree", "distributed"}
    lines = [line for line in LINES if ({line.split(".")[0]} & modules or {""}) == {module}]
    assert lines
    for line in lines:
        name, _, base = line.partition(" < ")
        name, is_call, listed = name.partition("(")
        print(line)
        found = find(name)
        if base:
            assert issubclass(found, find(base))
        if is_call:
            check_parameters(parameters(listed[:-1]), inspect.signature(found).parameters)


def test_what_calls_return_has_the_members_that_the_docs_show(tmp_path):
    function = nestbuf.cached()(lambda x: x)
    assert function(1) == function.__wrapped__(1) and isinstance(function.explain_miss(), str)
    info = function.cache_info()
    assert (info.hits, info.misses, info.currsize) == (0, 1, 1)
    assert info.maxsize == function.cache_parameters()["maxsize"] == 128
    function.cache_clear()

    nestbuf.save(tmp_path / "a.nestbuf", {"a": 1})
    state, report = nestbuf.restore(tmp_path / "a.nestbuf", {"a": 0, "b": 2}, allow_missing=True)
    assert state == {"a": 1, "b": 2} and report.ok and report.missing == [("b",)]


@pytest.mark.parametrize("changed", ["b, a=1", "a, b=2", "a, *, b=1", "a, b=1, *, c", "a"])
def test_a_break_is_noticed(changed):
    check_parameters(parameters("a, b=1"), parameters("a, b=1, c=2"))
    with pytest.raises((AssertionError, IndexError)):
        check_parameters(parameters("a, b=1"), parameters(changed))
