"""What real training state holds comes back with its type, key order and bits."""

import argparse
import copy
import dataclasses
import datetime
import enum
import pathlib
import pickle
import random
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import torch
from checkpoint_support import assert_identical, round_trip, run_python
from hypothesis import given, settings
from hypothesis import strategies as st

import nestbuf


class Mode(enum.Enum):
    TRAIN = 1
    EVAL = 2


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


Point = namedtuple("Point", "y x")
Empty = namedtuple("Empty", "")


@dataclasses.dataclass
class Config:
    rate: float
    mode: Mode


VALUES = {
    "scalars": [None, True, False, 0, -(2**63), 2**63, 2**64, 1.5, 1 - 2j, "", b"\0\xff"],
    "any string": {"a\0b": "\ud800", "\udfff\ud800": "\ud83d\ude00", "\U0001f600": "é" * 300},
    "keys": {"b.c": 1, "": 2, "a/b": 3, 7: 4, None: 5, 0.5: 6, b"x": 7, (1, "a"): 8, False: 9},
    "other keys": {pathlib.Path("b"): 1, np.int64(3): 2, 2**70: 3, frozenset([1]): 4},
    "empty containers": {"list": [], "tuple": (), "dict": {}, "nested": [[()]]},
    "Counter": Counter({30: 1, 10: 2}),
    "OrderedDict": OrderedDict(z=1, a=2),
    "state_dict": torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)).state_dict(),
    "defaultdict": defaultdict(list, b=[1]),
    "0-d tensor": torch.tensor(3.0),
    "empty tensors": [torch.empty(0, 3), torch.empty(0, dtype=torch.bfloat16), np.empty((2, 0))],
    "0-d bfloat16": torch.tensor(3.0, dtype=torch.bfloat16),
    "Parameter": [torch.nn.Parameter(torch.ones(2), grad) for grad in (True, False)],
    "requires_grad": torch.ones(2, requires_grad=True),
    "conjugate": torch.tensor([1 + 2j]).conj(),
    "negated": torch.tensor([1 + 2j]).conj().imag,
    "float4": torch.arange(6, dtype=torch.uint8).reshape(2, 3).view(torch.float4_e2m1fn_x2),
    "torch dtypes": [torch.ones(2, dtype=t) for t in (torch.bool, torch.uint16, torch.half)],
    "torch values": [torch.bfloat16, torch.Size([2, 3]), torch.device("cuda", 1)],
    "torch RNG": torch.get_rng_state(),
    "Python RNG": random.Random(1).getstate(),
    "NumPy RNG": np.random.RandomState(1).get_state(),
    "NumPy scalars": [np.float64(1), np.uint64(2**64 - 1), np.bool_(True), np.float16("nan")],
    "other scalars": [np.str_("a"), np.datetime64("2024-01-02"), ml_dtypes.bfloat16(1.5)],
    "NumPy arrays": [np.array(3), np.arange(3, dtype=">i4"), np.arange(6)[::-2], np.ones(1, "c8")],
    "other arrays": [np.array(["a", "bc"]), np.array([1], "M8[ns]"), np.ones(2, ml_dtypes.int4)],
    "Namespace": [argparse.Namespace(rate=0.1, tags=["a"]), types.SimpleNamespace(a=1)],
    "paths": [pathlib.Path("/a/b"), pathlib.PureWindowsPath("c:/a")],
    "sets": [{3, "a", (1, 2)}, frozenset([1]), set()],
    "range": [range(1, 10, 3), slice(None, 2)],
    "deque": [deque([1, 2], maxlen=5), deque()],
    "datetime": [
        datetime.datetime(2024, 1, 2, 3, 4, 5, 6),
        datetime.datetime(2024, 1, 2, tzinfo=datetime.timezone.utc),
        datetime.date(2024, 1, 2),
        datetime.timedelta(days=-1, microseconds=1),
    ],
    "numbers": [Decimal("1.10"), Fraction(1, 3)],
    "classes": [np.float32, np.dtype("int8"), float],
    "spec": [nestbuf.TensorSpec("float32", (None, 2), "x"), nestbuf.UNKNOWN],
}
OWN = {"config": Config(0.1, Mode.EVAL), "at": [Point(1, 2), Empty()], Mode.TRAIN: Access(3)}


@pytest.mark.parametrize("name", VALUES)
def test_it_comes_back_with_no_template(name):
    assert_identical(round_trip(VALUES[name]), VALUES[name])


@pytest.mark.parametrize("name", VALUES)
def test_it_comes_back_through_a_template(name):
    assert_identical(round_trip(VALUES[name], like=VALUES[name]), VALUES[name])


_KEYS = st.text() | st.integers() | st.none() | st.binary() | st.tuples(st.integers(0, 3))
_SCALARS = _KEYS | st.floats() | st.booleans() | st.text(st.characters(), max_size=4)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.recursive(_SCALARS, lambda s: st.lists(s) | st.tuples(s, s) | st.dictionaries(_KEYS, s)))
def test_random_states_come_back(state):
    assert_identical(round_trip(state), state)


def test_a_deep_state_comes_back():
    state = 1
    for _ in range(990):
        state = [state]
    assert nestbuf.dumps(round_trip(state)) == nestbuf.dumps(state)


def test_sparse_and_meta_tensors_come_back():
    sparse, meta = round_trip([torch.eye(3).to_sparse(), torch.empty(2, 3, device="meta")])
    assert sparse.is_sparse and sparse.to_dense().equal(torch.eye(3))
    assert meta.is_meta and meta.shape == (2, 3)


def test_own_types_come_back_through_types_or_a_template():
    assert_identical(round_trip(OWN, types=[Config, Mode, Access, Point, Empty]), OWN)
    like = {"config": Config(0.0, Mode.TRAIN), "at": [Point(0, 0), Empty()], Mode.TRAIN: Access(1)}
    assert_identical(round_trip(OWN, like=like), OWN)


def test_registered_types_come_back():
    class Money:
        def __init__(self, cents):
            self.cents = cents

    nestbuf.register_dataclass(Config)
    nestbuf.register_leaf(Money, lambda money: money.cents, Money)
    try:
        config, coins, notes = round_trip([Config(1.0, None), Money(5), Money(np.ones(2))])
    finally:
        nestbuf.unregister_node(Config)
        nestbuf.unregister_leaf(Money)
    assert config == Config(1.0, None)
    assert (coins.cents, notes.cents.tolist()) == (5, [1, 1])


def test_unknown_types_come_back_plain_and_keep_their_names():
    data = nestbuf.dumps(OWN)
    plain = nestbuf.loads(data)
    assert plain["config"] == {"rate": 0.1, "mode": "Mode.EVAL"}
    assert (type(plain["config"]).__name__, plain["config"].rate) == ("Config", 0.1)
    assert repr(plain["at"][0]) == "Point({'y': 1, 'x': 2})"
    for same in (plain, copy.deepcopy(plain), pickle.loads(pickle.dumps(plain))):
        assert nestbuf.dumps(same) == data
    assert nestbuf.tree_map(lambda n: -n, plain["at"][0]).x == -2


def test_a_class_is_matched_by_its_fields_too():
    assert type(round_trip(Point(1, 2), types=[Point, namedtuple("Point", "a")])) is Point
    assert round_trip(Point(1, 2), types=[namedtuple("Point", "x y")]) == (2, 1)


def test_two_classes_of_one_name_are_not_guessed_between():
    other = namedtuple("Point", "y x", module="elsewhere")
    with pytest.raises(nestbuf.UsageError, match="several classes are named 'Point'"):
        round_trip(Point(1, 2), types=[Point, other])


def test_a_member_that_an_enum_has_lost_is_an_error_with_its_path():
    with pytest.raises(nestbuf.StructureError, match=r"at a/0: 'Mode.EVAL' is no member of Mode"):
        round_trip({"a": [Mode.EVAL]}, types=[enum.Enum("Mode", "TRAIN")])


def _named(name, leaf):
    """The bytes of a list whose leaf or container has any type name."""

    class Carrier:
        pass

    if isinstance(leaf, list):
        nestbuf.register_node(Carrier, lambda _: (leaf, None), lambda *_: None, name=name)
        data = nestbuf.dumps([Carrier()])
        nestbuf.unregister_node(Carrier)
        return data
    return nestbuf.dumps([nestbuf._values.stand_ins.text(name, leaf)])


@pytest.mark.parametrize("name", ["this.s", "this:s", "enum[this]", "numpy.U99999999999"])
def test_no_name_in_a_file_is_imported_or_run(name):
    assert nestbuf.loads(_named(name, "echo")) == ["echo"]
    assert nestbuf.loads(_named(name, ["echo"])) == [("echo",)]
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", ["datetime.date", "type", "numpy.float32", "torch.Tensor"])
def test_a_value_that_its_type_cannot_have_is_corrupt(name):
    with pytest.raises(nestbuf.CorruptError, match="at 0: malformed"):
        nestbuf.loads(_named(name, "os.system"))


def test_unsupported_leaves_are_reported_together_before_anything_is_written(tmp_path):
    state = {"fine": 1, "hook": print, "data": [np.ones(1, np.longdouble), object()]}
    with pytest.raises(nestbuf.UnsupportedError) as caught:
        nestbuf.save(tmp_path / "a.nestbuf", state)
    assert all(path in str(caught.value) for path in ("hook", "data/0", "data/1"))
    assert not list(tmp_path.iterdir())


def test_a_pytorch_file_is_readable_with_numpy_alone(tmp_path):
    state = {
        "model": torch.nn.Linear(2, 3).state_dict(),
        "half": torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16)),
        "about": [torch.float16, torch.Size([2]), torch.eye(2).to_sparse()],
    }
    nestbuf.save(tmp_path / "a.nestbuf", state)
    code = """
        import nestbuf
        state = nestbuf.load(sys.argv[1])
        assert type(state["model"]["weight"]).__name__ == "ndarray"
        assert state["half"]["bfloat16"].tolist() == [0x3F80] * 2
        assert state["about"][:2] == ["float16", (2,)]
        assert state["about"][2].components["values"].tolist() == [1, 1]
        print(state["model"]["bias"].tolist())
    """
    printed = run_python(code, tmp_path / "a.nestbuf", blocked=["torch", "jax", "ml_dtypes"])
    assert printed.strip() == str(state["model"]["bias"].tolist())


def test_loading_as_numpy_imports_no_framework(tmp_path):
    nestbuf.save(tmp_path / "a.nestbuf", {"w": torch.ones(2, dtype=torch.bfloat16)})
    code = """
        import nestbuf
        assert "numpy" not in sys.modules
        print(nestbuf.load(sys.argv[1], framework="numpy")["w"].dtype, "torch" in sys.modules)
    """
    assert run_python(code, tmp_path / "a.nestbuf").split() == ["bfloat16", "False"]
