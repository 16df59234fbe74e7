"""Digests, equality, cache keys and signatures."""

import collections
import copy
import dataclasses
import gc
import pathlib
import pickle
import subprocess
import sys
import threading
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import value_samples
from hypothesis import given, settings
from hypothesis import strategies as st

import nestbuf
from nestbuf import (
    UNKNOWN,
    TensorSpec,
    cache_key,
    is_callable_with,
    structural_equal,
    structural_hash,
    to_signature,
)
from nestbuf._frameworks import host
from nestbuf._frameworks.interface import Deferred

MODES = ("content", "signature", "identity")
GOLDEN = pathlib.Path(__file__).parents[2] / "tests/format/v1/digests.txt"


def golden(file, strictness, mode):
    for line in GOLDEN.read_text().splitlines():
        if line.startswith(f"{file}.nestbuf {strictness} {MODES.index(mode)} "):
            return int(line.split()[-1], 16)
    raise LookupError(file)


def golden_scalars():
    return [
        *(None, False, True, 0, -1, 2**64 - 1),
        int.from_bytes(b"0123456789ab\xff", "little", signed=True),
        *(-0.0, 0.1, float("inf"), float("nan"), 1 - 2j, "", "\xe9\n", "x" * 256, "x" * 257),
        *(b"\xff", pathlib.Path("/data"), UNKNOWN),
        *(TensorSpec("int8"), TensorSpec("float32", (None, 3), "x")),
    ]


class Sparse:
    pass


@pytest.fixture
def golden_structures():
    point = collections.namedtuple("Point", "y x")(1, 2)
    nestbuf.register_composite(Sparse, lambda _: ((1, 2), {"shape": (3, 4)}), lambda *_: Sparse())
    yield {
        "uniform": [point] * 3,
        "empty": ([], (), {}, collections.namedtuple("Nothing", "")()),
        "ordered": collections.OrderedDict(b=1, a=2),
        "sparse": Sparse(),
        "keys": {(1, "a"): 0, b"b": 1, "0": 2, 2: 3, True: 4, -0.5: 5, None: 6},
    }
    nestbuf.unregister_node(Sparse)


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("check_types", [False, True])
def test_digests_are_those_of_cpp(check_types, mode, golden_structures):
    states = {"leaf": 7, "scalars": golden_scalars(), "structures": golden_structures}
    for file, state in states.items():
        assert structural_hash(state, check_types, mode) == golden(file, int(check_types), mode)


class Packed:
    """Stands for the packed floats, which no framework has all of."""


@pytest.mark.parametrize("mode", MODES[:2])
def test_digests_of_tensors_are_those_of_cpp(mode):
    def counting(dtype, dims):
        size = np.prod(dims, dtype=int) * nestbuf._core.values.dtype_bits(dtype) // 8
        data = (np.arange(size) % (2 if dtype == "bool" else 251)).astype(np.uint8)
        if host.native_dtype(dtype):
            return data.view(host.numpy_dtype(dtype)).reshape(dims)
        packed = Packed()
        packed.stored = Deferred(dtype, dims, lambda *_: data, dtype)
        return packed

    dtypes = ["bool", "bfloat16", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
    dtypes += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    dtypes += ["float16", "float32", "float64", "complex64", "complex128"]
    dtypes += [f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
    dtypes += [f"float8_{name}" for name in ("e4m3", "e3m4", "e4m3b11fnuz")]
    state = {dtype: counting(dtype, (2, 4)) for dtype in dtypes}
    tied = counting("int16", (40,))
    state["tied"] = tied, torch.from_numpy(tied)
    state.update(scalar=counting("float32", ()), empty=counting("int8", (3, 0)))

    def encode(leaf, in_static):
        return (
            (leaf.stored, "", "", None)
            if type(leaf) is Packed
            else nestbuf._values.encoding.encode(leaf)
        )

    for check_types in (False, True):
        digest = nestbuf._core.hashing.hash(state, check_types, mode, encode)
        assert digest == golden("tensors", int(check_types), mode)


def wrappers():
    return [lambda x: x, lambda x: (x,), lambda x: {"a": [1, (x,)]}]


@pytest.mark.parametrize("mode", MODES)
def test_scalars_count_by_type_and_bits_at_any_depth(mode):
    for wrap in wrappers():
        values = [wrap(x) for x in (0, False, 0.0, -0.0, 0j, None, "", b"")]
        assert len({cache_key(value, mode) for value in values}) == len(values)
        assert len({structural_hash(value, leaves=mode) for value in values}) == len(values)
        assert cache_key(wrap(float("nan")), mode) == cache_key(wrap(float("nan")), mode)
        assert structural_equal(wrap(float("nan")), wrap(float("nan")), leaves=mode)


def test_containers_count_by_strictness():
    assert {cache_key({"d": [1]}): "found"}[cache_key({"d": [1]})] == "found"
    for values in ([[], (), {}], [[1, 2], (1, 2), {0: 1, 1: 2}]):
        assert len({structural_hash(value) for value in values}) == 1
        assert len({structural_hash(value, check_types=True) for value in values}) == 3
        assert len({cache_key(value) for value in values}) == 3
    ab, ba = {"a": 1, "b": 2}, {"b": 2, "a": 1}
    assert structural_equal(ab, ba, check_types=True)
    assert cache_key(ab) != cache_key(ba)
    assert cache_key(ab, ignore_dict_order=True) == cache_key(ba, ignore_dict_order=True)
    ordered = [cache_key(collections.OrderedDict(d), ignore_dict_order=True) for d in (ab, ba)]
    assert ordered[0] != ordered[1]


def test_a_key_counts_the_class_and_a_digest_its_name():
    first, second = (dataclasses.make_dataclass("Config", ["x"]) for _ in range(2))
    assert structural_hash(first(1), True) == structural_hash(second(1), True)
    assert cache_key(first(1)) == cache_key(first(1)) != cache_key(second(1))
    assert cache_key([first, len, np.sin]) == cache_key([first, len, np.sin])
    assert cache_key(first) != cache_key(second)
    # A key keeps a function alive, or the next would take its address.
    assert len({cache_key(lambda: 0) for _ in range(10)}) == 10
    with pytest.raises(nestbuf.UnsupportedError):
        structural_hash(len)


@pytest.mark.parametrize("make", [np.array, torch.tensor, jnp.array])
def test_modes(make):
    x, equal, other, longer = make([1, 2]), make([1, 2]), make([1, 3]), make([1, 2, 3])
    for mode, alike in (("identity", 1), ("content", 2), ("signature", 3)):
        expected = [True] * alike + [False] * (4 - alike)
        arrays = x, equal, other, longer
        assert [cache_key(x, mode) == cache_key(y, leaves=mode) for y in arrays] == expected
        assert [structural_equal(x, y, leaves=mode) for y in arrays] == expected
        digest = structural_hash(x, leaves=mode)
        assert [digest == structural_hash(y, leaves=mode) for y in arrays] == expected


def test_every_byte_counts_and_a_key_is_a_snapshot():
    array = np.zeros(5 << 20, np.uint8)
    before = cache_key(array)
    for index in (0, (1 << 20) - 1, 1 << 20, 3_000_001, -1):
        array[index] = 1
        assert cache_key(array) != before
        array[index] = 0
    assert cache_key(array) == before == copy.deepcopy(before)
    with pytest.raises(TypeError):
        pickle.dumps(before)


leaves = st.sampled_from([0, False, 0.0, "a", None])
trees = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.lists(inner, max_size=2).map(tuple)
        | st.dictionaries(st.sampled_from([0, 1, "a"]), inner, max_size=2)
    ),
    max_leaves=3,
)


def pairs(tree, path=()):
    if not isinstance(tree, list | tuple | dict):
        return {(path, repr(tree))}
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {pair for key, child in items for pair in pairs(child, (*path, key))}


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(trees, trees)
def test_against_a_model(a, b):
    same_paths = pairs(a) == pairs(b)
    assert structural_equal(a, b) == (structural_hash(a) == structural_hash(b)) == same_paths
    assert (cache_key(a) == cache_key(b)) == (repr(a) == repr(b))


def test_bad_calls():
    for call in (cache_key, structural_hash, lambda x, leaves: structural_equal(x, x, 0, leaves)):
        for mode in ("contents", None):
            with pytest.raises(nestbuf.UsageError, match="leaves must be"):
                call(1, leaves=mode)
    with pytest.raises(TypeError, match="unexpected argument 'mode'"):
        cache_key(1, mode="content")
    with pytest.raises(TypeError):
        nestbuf.CacheKey()
    cycle = {}
    cycle["me"] = cycle
    with pytest.raises(nestbuf.DepthError, match="at me"):
        cache_key(cycle)


@pytest.mark.parametrize("make", [np.ones, torch.ones, jnp.ones, lambda n: np.ones(n, ">f4")])
def test_only_a_key_by_identity_keeps_arrays_alive(make):
    array = make(3)
    watcher = weakref.ref(array)
    kept = [cache_key([array]), cache_key([array], "signature"), to_signature([array])]
    structural_hash({"a": array}, True)
    structural_equal([array], [array])
    with pytest.raises(nestbuf.UnsupportedError):
        cache_key([array, object()])
    key = cache_key([array], "identity")
    del array
    assert watcher() is not None
    del key
    assert watcher() is None
    assert len(kept) == 3


def test_a_key_in_a_cycle_is_collected():
    def function():
        pass

    function.key = cache_key(function)
    watcher = weakref.ref(function)
    del function
    gc.collect()
    assert watcher() is None


def test_an_encoder_may_raise_reenter_or_change_the_state():
    class Meddler:
        pass

    def meddle(leaf):
        state.clear()
        tensor.data = torch.zeros(1)
        return structural_hash([np.arange(3)]) // divisor

    nestbuf.register_leaf(Meddler, meddle)
    try:
        tensor, divisor = torch.ones(1 << 18), 1
        state = [tensor, Meddler(), np.ones(2)]
        expected = [np.ones(1 << 18, "f4"), structural_hash([np.arange(3)]), np.ones(2)]
        assert structural_hash(state) == structural_hash(expected)
        divisor = 0
        with pytest.raises(ZeroDivisionError):
            structural_hash([Meddler()])
    finally:
        nestbuf.unregister_leaf(Meddler)


@pytest.mark.parametrize("call", [structural_hash, cache_key])
def test_a_large_hash_lets_other_threads_run(call):
    array = np.ones(32 << 20, np.uint8)
    call(array)
    go, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a call that lets go of the GIL lets the thread run.
    try:
        thread.start()
        go.set()
        assert any(call(array) and ran.is_set() for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_to_signature():
    args = (np.zeros((4, 3), "f4"), {"mask": torch.zeros(2).bool(), "on": True, "log": object()})
    assert to_signature(args, ["x", "options"]) == (
        TensorSpec(np.float32, (4, 3), "x"),
        {"mask": TensorSpec(torch.bool, [2], "options/mask"), "on": True, "log": UNKNOWN},
    )
    assert to_signature([jnp.zeros(1)]) == [TensorSpec(jnp.float32, (1,), "0")]
    assert is_callable_with(pickle.loads(pickle.dumps(to_signature(args))), args)
    with pytest.raises(nestbuf.UsageError, match="1 name for 2 arguments"):
        to_signature(args, ["x"])
    for dtype, dims in (("float", ()), ("float32", (-1,))):
        with pytest.raises(nestbuf.UsageError):
            TensorSpec(dtype, dims)


def test_is_callable_with():
    signature = (TensorSpec("float32", (None, 3)), {"on": True, "log": UNKNOWN})
    x, options = np.zeros((9, 3), "f4"), {"log": print, "on": True}
    for fits in (x, torch.zeros(1, 3), jnp.zeros((2, 3)), TensorSpec("float32", (5, 3))):
        assert is_callable_with(signature, (fits, options))
    for misfit in (x.T, x[0], x.astype("f8"), 1.0, TensorSpec("float32")):
        assert not is_callable_with(signature, (misfit, options))
    for misfit in ({**options, "on": 1}, {**options, "log": 1}, {"on": True}):
        assert not is_callable_with(signature, (x, misfit))
    assert not is_callable_with(signature, [x, options])
    assert is_callable_with(TensorSpec("float32"), x)


def test_a_state_and_its_file_have_one_digest(tmp_path):
    state, file = value_samples.everything(), tmp_path / "state.nestbuf"
    nestbuf.save(file, state, durable=False)
    for flags in ([], ["--check-types"]):
        output = subprocess.check_output([sys.executable, "-m", "nestbuf", "hash", file, *flags])
        assert int(output[:32], 16) == structural_hash(state, check_types=bool(flags))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("method", ["to_sparse", "to_sparse_csr"])
def test_the_signature_of_a_sparse_tensor(method):
    def sparse(dense):
        return {"x": getattr(dense, method)()}

    signature = nestbuf.to_signature(sparse(torch.eye(3)))
    assert signature["x"].components["values"] == nestbuf.TensorSpec("float32", [3], "x/values")
    assert nestbuf.is_callable_with(signature, sparse(2 * torch.eye(3)))
    for other in (sparse(torch.eye(3, 4)), sparse(torch.eye(3).double()), {"x": torch.eye(3)}):
        assert not nestbuf.is_callable_with(signature, other)


def test_signatures_tell_every_torch_dtype_apart():
    dtypes = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    specs = {}
    for dtype in sorted(dtypes, key=str):
        tensor = torch.zeros(2, 16, dtype=torch.uint8).view(dtype)
        try:
            specs[cache_key(tensor, "signature")] = dtype
        except nestbuf.UnsupportedError:
            assert dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
            continue
        name = str(dtype).removeprefix("torch.").removesuffix("_x2")
        assert nestbuf.to_signature(tensor).dtype == name
    assert len(specs) > 15
    assert torch.uint4 not in specs.values()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_signatures_tell_torch_layouts_and_devices_apart():
    dense = torch.eye(3)
    kinds = [
        dense,
        dense.to_sparse(),
        dense.to_sparse_csr(),
        dense.to("meta"),
        dense[0],
        dense[0, 0],
    ]
    kinds += [dense.clone().requires_grad_(), torch.nn.Parameter(dense), dense[:0]]
    assert len({cache_key(tensor, "signature") for tensor in kinds}) == len(kinds)
    for refused in (dense.to_mkldnn(), torch.nested.nested_tensor(list(dense))):
        with pytest.raises(nestbuf.UnsupportedError):
            cache_key(refused, "signature")

    def row_has_the_signature_of_a_plain_one(row):
        assert cache_key(row, "signature") == cache_key(dense[0], "signature")
        return row

    torch.vmap(row_has_the_signature_of_a_plain_one)(dense)


def test_signatures_of_many_short_lived_jax_arrays_differ():
    kinds = [(size, dtype) for size in range(300) for dtype in ("f4", "i4", "u1")]
    for _ in range(2):
        for size, dtype in kinds:
            spec = nestbuf.to_signature(jax.device_put(np.zeros(size, dtype)))
            assert (spec.dtype, spec.dims) == (np.dtype(dtype).name, (size,))
    weak, strong = jnp.asarray(1.0), jnp.float32(1)
    assert cache_key(weak, "signature") != cache_key(strong, "signature")


def test_a_functionalized_sparse_tensor_has_no_dense_signature():
    dense, keys = torch.eye(3), []

    def note(tensor):
        keys.append(cache_key(tensor, "signature"))
        return torch.zeros(())

    note(dense)
    torch.func.functionalize(note)(dense)
    torch.func.functionalize(note)(dense.to_sparse())
    assert keys[0] == keys[1] != keys[2]


def test_a_signature_does_not_copy_a_lazy_clone():
    original = torch.ones(8)
    clone = original._lazy_clone()
    for _ in range(2):
        cache_key(clone, "signature")
    assert torch._C._is_cow_tensor(clone)
