"""Annotations may name what only a type checker imports, from Python 3.14 on without quotes."""

import enum
import sys
import types

import pytest

import nestbuf

SOURCE = """
import dataclasses, enum

class Mode(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Config:
    hidden: Absent
    mode: Mode | None

class Table(dict):
    def __init__(self, items: Absent):
        super().__init__(items)

    def __reduce__(self):
        return Table, (dict(self),)

def scale(config: Config, by: Absent = 2) -> Absent:
    return Config(config.hidden * by, config.mode)

def make_adder(amount: Absent):
    def add(x: Absent) -> Absent:
        return x + amount
    return add
"""
IS_LAZY = sys.version_info >= (3, 14)


@pytest.fixture(params=["quoted", "lazy"] if IS_LAZY else ["quoted"])
def user(request, monkeypatch):
    module = types.ModuleType("annotated")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    first = "from __future__ import annotations" if request.param == "quoted" else ""
    exec(first + SOURCE, vars(module))
    return module


def test_a_records_enum_is_found_beside_an_unknown_name(user):
    config = user.Config(1, user.Mode.FAST)
    loaded = nestbuf.loads(nestbuf.dumps(config), types=[user.Config])
    assert loaded == config and isinstance(loaded.mode, enum.Enum)


def test_a_dict_subclass_is_rebuilt(user):
    mapped = nestbuf.tree_map(lambda x: x + 1, user.Table({"a": 1}))
    assert type(mapped) is user.Table and mapped == {"a": 2}


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_function_is_cached(user, on_disk, tmp_path):
    scale = nestbuf.cached(directory=tmp_path if on_disk else None)(user.scale)
    for _ in range(3):
        assert scale(user.Config(3, user.Mode.FAST)) == user.Config(6, user.Mode.FAST)
    assert scale.cache_info().hits == 2


def test_a_cached_function_returns_a_closure_and_is_called_by_another(user):
    user.make_adder = nestbuf.cached(user.make_adder)
    exec("def outer(x): return make_adder(2)(x)", vars(user))
    outer = nestbuf.cached(user.outer)
    assert [outer(1), outer(1), outer(2)] == [3, 3, 4]
    assert outer.cache_info().hits == 1


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_generic_alias_counts_with_its_arguments(on_disk, tmp_path):
    """Python 3.10 takes `list[int]` for a class, whose name is that of `list`."""
    scope = {"__name__": "user"}
    exec("def show(hint): return f'{hint} {HINT}'", scope)
    show = nestbuf.cached(directory=tmp_path if on_disk else None)(scope["show"])
    for given, held in [(int, int), (str, int), (str, str), (int, int)]:
        scope["HINT"] = dict[str, held]
        assert show(list[given]) == f"{list[given]} {dict[str, held]}"
    assert show.cache_info().hits == 1
    assert nestbuf.cache_key(list[int]) == nestbuf.cache_key(list[int])
    assert nestbuf.cache_key(list[int]) != nestbuf.cache_key(list[str])
    with pytest.raises(TypeError, match="expected a class"):
        nestbuf.register_leaf(set[int], sorted)
