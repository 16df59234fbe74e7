"""Each limit of docs/guarantees.md at each entry point, in little memory and time."""

import collections
import contextlib
import dataclasses
import io
import resource
import signal
import types
from pathlib import Path

import numpy as np
import pytest
from checkpoint_support import run_python

import nestbuf
from nestbuf import LimitError, Limits, data_nest, nest, tree

Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass
class Record:
    a: object
    b: object


class Static:
    def __init__(self, data):
        self.data = data


@pytest.fixture(autouse=True)
def static_is_a_node():
    nestbuf.register_node(Static, lambda node: ([], node.data), lambda data, _: Static(data))
    yield
    nestbuf.unregister_node(Static)


@contextlib.contextmanager
def capped():
    """To 400 MiB more than the process has, and to so much CPU time that only a runaway fails."""

    def give_up(*_):
        pytest.fail("the call used 20 seconds of CPU time")

    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    handler = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, 20)
    resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def refused(call, make, limit):
    # No local variable holds the input, which pytest would try to print after a failure.
    with capped():
        try:
            call(make())
            outcome = "no error"
        except Exception as error:
            outcome = f"{type(error).__name__}: {error}"
            if isinstance(error, LimitError) and limit in str(error):
                return
    pytest.fail(outcome, pytrace=False)


def repeated(wrap, times, x=0):
    for _ in range(times):
        x = wrap(x)
    return x


def doubled(x=0):
    return repeated(lambda x: Pair(x, x), 60, x)


def deep(levels, x=0):
    return repeated(lambda x: [x], levels, x)


SMALL = nestbuf.dumps([0])
STORING = {
    "save": lambda x: nestbuf.save(io.BytesIO(), x),
    "dumps": nestbuf.dumps,
    "template": lambda x: nestbuf.loads(SMALL, like=x),
    "restore": lambda x: nestbuf.restore(io.BytesIO(SMALL), x, in_place=True),
    "cache_key": nestbuf.cache_key,
    "cached": lambda x: nestbuf.cached(lambda _: 0)(x),
    "hash": lambda x: nestbuf.structural_hash(x, check_types=True),
    "equal": lambda x: nestbuf.structural_equal(0, x, check_types=True),
    "is_callable_with": lambda x: nestbuf.is_callable_with(0, x),
}
WALKING = {
    **STORING,
    "to_signature": nestbuf.to_signature,
    "tree_flatten": nestbuf.tree_flatten,
    "is_leaf": lambda x: nestbuf.tree_leaves(x, callable),
    "tree_map": lambda x: nestbuf.tree_map(id, x),
    "tree_broadcast": lambda x: nestbuf.tree_broadcast(0, x),
    "stack": lambda x: nestbuf.stack([x, x]),
    "unstack": nestbuf.unstack,
    "ravel": nestbuf.ravel,
    "nest.flatten": nest.flatten,
    "nest.pack_sequence_as": lambda x: nest.pack_sequence_as(x, []),
    "data_nest.flatten": data_nest.flatten,
    "tree.map_structure": lambda x: tree.map_structure(id, x),
}
WALKING_IN_PYTHON = {
    "traverse": lambda x: tree.traverse(lambda _: None, x),
    "list_to_tuple": nest.list_to_tuple,
    "get_traverse_shallow_structure": lambda x: nest.get_traverse_shallow_structure(
        lambda _: True, x
    ),
    "assert_same_structure": lambda x: nest.assert_same_structure([0], x),
    "module_leaves_with_path": lambda x: nestbuf.module_leaves_with_path(
        types.SimpleNamespace(x=x), is_module=types.SimpleNamespace
    ),
}


@pytest.mark.parametrize("name", [*WALKING, *WALKING_IN_PYTHON])
def test_shared_subtrees_are_refused_long_before_they_are_expanded(name):
    call = {**WALKING, **WALKING_IN_PYTHON}[name]
    refused(call, doubled, "max_leaves is 16000000")
    refused(call, lambda: doubled(()), "max_nodes is 16000000")


@pytest.mark.parametrize("name", WALKING)
def test_a_tree_is_refused_past_the_default_depth(name):
    refused(WALKING[name], lambda: repeated(lambda x: (x,), 1001), "max_depth is 1000")


def test_one_leaf_too_many_is_refused():
    refused(nestbuf.dumps, lambda: [[0] * 4000] * 4000 + [0], "max_leaves is 16000000")


SHARING = {
    "lists": lambda: repeated(lambda x: [x, x], 60),
    "empty lists": lambda: repeated(lambda x: [x, x], 60, []),
    "wide and shallow": lambda: repeated(lambda x: [x] * 4, 15),
    "crossed": lambda: repeated(lambda x: ([*x], [*x[::-1]]), 60, (0, 0)),
    "dicts": lambda: repeated(lambda x: {"a": x, "b": x}, 60),
    "dataclasses": lambda: repeated(lambda x: Record(x, x), 60),
    "sets": lambda: repeated(lambda x: frozenset([(x, x)]), 60),
    "a key": lambda: {repeated(lambda x: frozenset([(x, x)]), 60): 0},
    "a static field": lambda: Static(doubled()),
    "static fields": lambda: repeated(lambda x: Static([x, x]), 30),
    "modules": lambda: repeated(lambda x: types.SimpleNamespace(a=x, b=x), 60),
}


@pytest.mark.parametrize("kind", SHARING)
def test_every_kind_of_sharing_is_refused(kind):
    refused(nestbuf.dumps, SHARING[kind], "limit")


def test_shared_modules_have_too_many_paths_but_few_leaves():
    options = {"is_module": types.SimpleNamespace}
    make = SHARING["modules"]
    refused(lambda x: nestbuf.module_leaves_with_path(x, **options), make, "max_leaves")
    count = len(nestbuf.module_leaves(make(), **options))
    assert count == 60


def test_a_large_tree_is_not_refused_for_what_is_leaf_hides():
    hidden = [doubled()]
    count = len(nestbuf.tree_leaves([hidden, [[[0]] * 300] * 300], lambda x: x is hidden))
    assert count == 90_001


def test_a_large_tree_within_the_limits_is_walked_once():
    seen = []
    nestbuf.tree_leaves([[()] * 300] * 300, seen.append)
    assert len(seen) == 1 + 300 + 90_000
    assert nestbuf.tree_leaves([[(1,), (2,)] * 500] * 600) == [1, 2] * 300_000


def test_unstacking_counts_the_leaves_that_it_would_make():
    refused(nestbuf.unstack, lambda: np.zeros((16_000_001, 0)), "max_leaves")


def named(length):
    return collections.namedtuple("N" * length, "a")(0)


FIXED = {
    "key": (lambda: {"k" * 65537: 0}, "limit of 65536 bytes"),
    "bytes key": (lambda: {b"k" * 65537: 0}, "limit of 65536 bytes"),
    "tuple key": (lambda: {("k" * 40000,) * 2: 0}, "limit of 65536 bytes"),
    "rank": (lambda: [nestbuf.TensorSpec("int8", (1,) * 65)], "limit of 64"),
    "type name": (lambda: named(1025), "limit of 1024 bytes"),
}


@pytest.mark.parametrize("name", STORING)
@pytest.mark.parametrize("limit", FIXED)
def test_the_limits_of_the_format_are_named(limit, name):
    refused(STORING[name], *FIXED[limit])


def test_a_tensor_past_a_limit_is_refused_with_its_path():
    torch = pytest.importorskip("torch")
    for call in STORING.values():
        refused(call, lambda: {"w": torch.zeros([1] * 65)}, "w: rank 65 is past")
    refused(nestbuf.dumps, lambda: np.broadcast_to(np.int8(0), (1 << 60,)), "128 TiB")


def test_what_is_exactly_at_a_limit_loads():
    state = {"k" * 65536: named(1024), "deep": deep(999)}
    assert nestbuf.structural_equal(nestbuf.loads(nestbuf.dumps(state)), state)


@pytest.mark.parametrize("depth", [3, 1003, 2000])
def test_a_given_depth_is_honoured(tmp_path, depth):
    file, limits = tmp_path / "deep.nestbuf", Limits(max_depth=depth)
    saved, template = deep(depth - 1, Record(7, 8)), deep(depth - 1, Record(0, 0))
    nestbuf.save(file, saved, durable=False, limits=limits)
    data = nestbuf.dumps(saved, limits=limits)
    assert file.read_bytes() == data
    for state in (
        nestbuf.load(file, types=[Record], limits=limits),
        nestbuf.load(file, template, limits=limits),
        nestbuf.restore(nestbuf.open(file, limits=limits), template).state,
        nestbuf.restore(file, template, in_place=True, limits=limits).state,
        template,
    ):
        assert nestbuf.dumps(state, limits=limits) == data
    remedy = f"max_depth is {depth}; raise it in Limits"
    refused(lambda x: nestbuf.save(file, x, limits=limits), lambda: [saved], remedy)
    assert file.read_bytes() == data


def test_a_given_count_of_leaves_is_honoured():
    limits = Limits(max_leaves=3)
    assert nestbuf.loads(nestbuf.dumps([[1], 2, 3], limits=limits), limits=limits) == [[1], 2, 3]
    refused(lambda x: nestbuf.dumps(x, limits=limits), lambda: [0] * 4, "max_leaves is 3; raise")


class Counted:
    """A leaf that counts how often it is encoded."""

    count = 0

    def encode(self):
        Counted.count += 1
        return 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: frozenset([x]),
        lambda x: frozenset([x, (Counted(),)]),
        lambda x: frozenset([(x, 1), Counted(), frozenset([2])]),
    ],
)
def test_sets_within_sets_take_linear_work(wrap):
    def work(levels):
        Counted.count = 0
        with capped():
            nestbuf.dumps(repeated(wrap, levels, Counted()))
        return Counted.count

    nestbuf.register_leaf(Counted, Counted.encode)
    try:
        assert work(400) <= 5 * work(100)
    finally:
        nestbuf.unregister_leaf(Counted)


def test_sets_within_sets_keep_the_digests_of_the_first_release():
    state = repeated(lambda x: frozenset([x, (1, "a"), (x, None), 2.5, frozenset("ab"), 2**70]), 5)
    assert (
        nestbuf.structural_hash([state, {state: 1}], check_types=True)
        == 0x3957F5F719CB3137C95BBF2AC9C539FE
    )


def test_the_dims_and_strides_of_arrays_do_not_leak():
    code = """
        import nestbuf, numpy
        def resident():
            return int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) << 10
        state = [numpy.zeros((1,) * 5), numpy.zeros((2, 2, 2)).T] * 500
        for rounds in 10, 100:
            before = resident()
            for _ in range(rounds):
                nestbuf.cache_key(state), nestbuf.cache_key(state, "signature")
        print(resident() - before)
    """
    assert int(run_python(code)) < 1 << 20
