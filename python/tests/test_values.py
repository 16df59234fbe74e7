"""The conversion of Python values that hashing and saving share."""

import collections
import dataclasses
import datetime as dt
import functools
import os
import subprocess
import sys
import zoneinfo

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
import value_samples as samples
from flax_versions import needs_nnx, needs_nnx_variables
from hypothesis import given, settings
from hypothesis import strategies as st

import nestbuf
from nestbuf import cache_key, structural_equal, structural_hash
from nestbuf._frameworks import FRAMEWORKS, host
from nestbuf._frameworks.interface import Deferred
from nestbuf._values import encoding


def test_no_two_samples_share_a_key_and_each_is_repeatable():
    seen = {}
    for first, second in zip(samples.everything(), samples.everything(), strict=True):
        key = cache_key(first)
        assert key == cache_key(second), first
        assert structural_equal(first, second, check_types=True), first
        assert structural_hash(first, True) == structural_hash(second, True), first
        assert seen.setdefault(key, first) is first


def test_signatures_of_arrays_count_all_but_the_elements():
    arrays = [
        jnp.zeros(()),
        jnp.asarray(0.0),
        jnp.zeros(1),
        jnp.zeros((), int),
        jnp.zeros((), jnp.int4),
    ]
    arrays += [
        np.zeros((), "f4"),
        np.zeros((), ">f4"),
        torch.zeros(()),
        torch.zeros((), device="meta"),
    ]
    arrays += [torch.zeros((), requires_grad=True), torch.nn.Parameter(torch.zeros(()))]
    assert len({cache_key(array, "signature") for array in arrays * 2}) == len(arrays)


def decoded(leaf):
    stored, type_name, *_ = encoding.encode(leaf)
    if isinstance(stored, Deferred):
        stored = stored.whole()
    name, parameter = encoding.split_name(type_name)
    row = encoding.leaf_named(name)
    return row.decode(row.find() or type(leaf), stored, parameter)


def test_each_row_decodes_what_it_encoded():
    for leaf in samples.named_leaves():
        back = decoded(leaf)
        assert type(back) is type(leaf), leaf
        assert cache_key(back) == cache_key(leaf), leaf
        if isinstance(leaf, np.generic | np.ndarray):
            assert (back.dtype, back.tobytes()) == (leaf.dtype, leaf.tobytes())
        else:
            assert back == leaf


def test_a_named_time_zone_counts():
    try:
        paris, rome = zoneinfo.ZoneInfo("Europe/Paris"), zoneinfo.ZoneInfo("Europe/Rome")
    except zoneinfo.ZoneInfoNotFoundError:
        pytest.skip("no time zone database")
    night = dt.datetime(2024, 10, 27, 2, 30, tzinfo=paris, fold=1)
    assert cache_key(night) != cache_key(night.replace(tzinfo=rome))
    assert (decoded(night).tzinfo, decoded(night).utcoffset()) == (paris, night.utcoffset())


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int32", "float16", "bfloat16", "float8_e4m3fn", "float32"]
)
def test_frameworks_agree_on_content(dtype):
    values = np.arange(6).reshape(2, 3)
    array = values.astype(host.numpy_dtype(dtype))
    tensor = torch.tensor(values).to(getattr(torch, dtype))
    assert structural_hash(array) == structural_hash(tensor) == structural_hash(jnp.asarray(array))
    assert structural_hash(array, True) != structural_hash(tensor, True)


def test_layout_does_not_count(tmp_path):
    base = np.arange(3 * 500 * 400, dtype="f4").reshape(3, 500, 400)
    mapped = np.memmap(tmp_path / "array", "f4", "w+", shape=base.shape)
    mapped[:] = base
    assert cache_key(mapped) == cache_key(base) == cache_key(np.asfortranarray(base))
    for view in (base.T, base[::-1, ::3], np.broadcast_to(base[0, 0], (900, 400))):
        assert cache_key(view) == cache_key(view.copy())
        assert structural_hash(view.astype(">f4")) == structural_hash(view)
    tensor = torch.from_numpy(base)
    for view in (tensor.permute(2, 0, 1), tensor[1:, ::3], tensor[0, 0].expand(9, 400)):
        assert cache_key(view) == cache_key(view.contiguous())
        assert structural_hash(view) == structural_hash(view.numpy())


def test_conjugate_and_negative_bits_are_resolved():
    tensor = torch.randn(700, 900, dtype=torch.complex64).T
    for lazy in (tensor.conj(), tensor.conj().imag):
        plain = lazy.resolve_conj().resolve_neg()
        assert cache_key(lazy) == cache_key(plain)
        assert structural_equal(lazy, plain)
    both = [tensor, tensor.conj(), tensor.conj()]
    assert structural_hash(both) == structural_hash([t.resolve_conj() for t in both])


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(1, 4), max_size=4), st.data())
def test_a_deferred_array_gives_any_range_of_its_bytes(dims, data):
    array = np.arange(np.prod(dims, dtype=int), dtype="<i4").reshape(dims).T
    offset = data.draw(st.integers(0, array.nbytes - 1))
    size = data.draw(st.integers(1, array.nbytes - offset))
    tensor = torch.from_numpy(array)
    swapped = encoding.encode(array.astype(">i4"))[0].read
    for read in (swapped, FRAMEWORKS["torch"].reader(tensor)):
        assert bytes(read(offset, size)) == array.tobytes()[offset : offset + size]


def test_a_jax_array_can_be_read_in_pieces():
    array = np.arange(24).reshape(2, 3, 4).astype(ml_dtypes.bfloat16)
    assert bytes(encoding.encode(jnp.asarray(array))[0].read(3, 40)) == array.tobytes()[3:43]


def test_packed_floats_count_each_element():
    packed = torch.arange(6, dtype=torch.uint8).reshape(2, 3).view(torch.float4_e2m1fn_x2)
    assert nestbuf.to_signature(packed) == nestbuf.TensorSpec("float4_e2m1fn", (2, 6))
    assert structural_hash(packed) != structural_hash(packed.view(torch.uint8))


SCRIPT = """
import jax, nestbuf, numpy, torch
from nestbuf import cache_key

state = [numpy.ones(2), torch.nn.Parameter(torch.ones(2)), jax.numpy.asarray(1.0), set("abcdef")]
# The first array of each framework takes the general path, and all others the fast one.
assert cache_key(state, "signature") == cache_key(state, "signature")
print(nestbuf.structural_hash(state, True))

host = numpy.arange(16, dtype="f4").reshape(4, 4)
mesh = jax.sharding.Mesh(jax.devices(), "x")
specs = [jax.sharding.PartitionSpec(*axes) for axes in ((), ("x",), (None, "x"))]
places = [*jax.devices(), *(jax.sharding.NamedSharding(mesh, spec) for spec in specs)]
arrays = [jax.device_put(host, place) for place in places * 2]
assert {nestbuf.structural_hash(array) for array in arrays} == {nestbuf.structural_hash(host)}
for mode in ("content", "signature"):
    assert len({cache_key(array, mode) for array in arrays}) == len(places) == 5
"""


def test_in_a_new_process_with_two_jax_devices():
    flags = "--xla_force_host_platform_device_count=2"
    environment = {**os.environ, "PYTHONHASHSEED": "7", "XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    state = [np.ones(2), torch.nn.Parameter(torch.ones(2)), jnp.asarray(1.0), set("fedcba")]
    assert int(output) == structural_hash(state, True)


class Opaque:
    def __init__(self, value=None):
        self.value = value


class Text(str):
    pass


class Subtensor(torch.Tensor):
    pass


def test_unsupported_leaves_are_reported_together():
    state = {"a": [1, Opaque()], "b": {"c": np.zeros(1, "V2")}, "d": 2}
    with pytest.raises(nestbuf.UnsupportedError) as caught:
        structural_hash(state)
    first, second = str(caught.value).splitlines()
    assert caught.value.path == ("a", 1)
    assert first.startswith("at a/1: no rule for test_values.Opaque")
    assert "nestbuf.register_leaf" in first
    assert second.startswith("at b/c: an array of dtype |V2")
    with pytest.raises(TypeError, match=r"and 950 more$"):
        structural_hash([Opaque()] * 1000)


@pytest.mark.parametrize(
    "make",
    [
        object,
        lambda: np.array([object()]),
        lambda: np.zeros(1, "i4,V4"),
        lambda: np.zeros(1, "i4,f4")[0],
        lambda: np.dtype("i4,f4"),
        lambda: np.zeros(1, np.longdouble),
        lambda: np.longdouble(1),
        lambda: torch.empty(1, dtype=torch.int4),
        lambda: {Opaque(): 1},
        lambda: {samples.Color.RED: 1, "Color.RED": 2},
    ],
)
def test_what_has_no_faithful_encoding_is_refused(make):
    for mode in ("content", "signature", "identity"):
        with pytest.raises(nestbuf.UnsupportedError) as caught:
            cache_key({"here": make()}, mode)
        assert caught.value.path[0] == "here"


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Text(n),
        lambda n: torch.utils.data.SequentialSampler(range(n)),
        lambda n: [n].append,
        lambda n: {Opaque(n)},
    ],
)
def test_an_ordinary_object_has_a_key_but_is_not_saved(make):
    assert cache_key(make(0)) == cache_key(make(0)) != cache_key(make(1))
    with pytest.raises(nestbuf.UnsupportedError) as caught:
        nestbuf.dumps({"here": make(0)})
    assert caught.value.path[0] == "here"


def test_a_tensor_of_another_class_is_keyed_by_its_values_too():
    tensor = torch.zeros(1).as_subclass(Subtensor)
    before = cache_key(tensor)
    assert before == cache_key(tensor) != cache_key(tensor.add_(1))
    with pytest.raises(nestbuf.UnsupportedError, match="at here"):
        nestbuf.dumps({"here": tensor})


def test_jax_arrays_without_values_are_refused():
    with pytest.raises(nestbuf.UnsupportedError, match="tracer"):
        jax.jit(structural_hash)(1.0)
    gone = jnp.zeros(3)
    gone.delete()
    with pytest.raises(nestbuf.UnsupportedError, match="deleted"):
        structural_hash(gone)


def test_a_registered_leaf():
    nestbuf.register_leaf(Opaque, lambda leaf: leaf.value, Opaque, name="my.Opaque")
    try:
        values = [1, 2, np.ones(2), np.zeros(2), torch.ones(2), np.float32(1), ml_dtypes.int4(1)]
        assert len({cache_key(x) for value in values for x in (value, Opaque(value))}) == 14
        assert structural_hash(Opaque(np.ones(2))) == structural_hash(np.ones(2))
        assert type(decoded(Opaque(np.float32(1))).value) is np.float32
        assert nestbuf.tree_structure(Opaque(1)) == nestbuf.tree_structure(1)
        with pytest.raises(nestbuf.UnsupportedError, match=r"at 0: .* returned a list"):
            cache_key([Opaque([1])])
        for cls, name in ((Opaque, None), (Text, "my.Opaque"), (Text, "a[b]"), (np.ndarray, "x")):
            with pytest.raises(nestbuf.UsageError):
                nestbuf.register_leaf(cls, str, name=name)
    finally:
        nestbuf.unregister_leaf(Opaque)
    with pytest.raises(nestbuf.UnsupportedError):
        nestbuf.dumps(Opaque(1))


@dataclasses.dataclass
class Trainer:
    params: object
    apply: object = dataclasses.field(metadata={"pytree_node": False})


def test_a_function_in_static_data_counts_by_identity_or_is_refused():
    one, two = (Trainer(1, lambda n=n: n) for n in (1, 2))
    assert structural_hash(one) == structural_hash({"params": 1})
    assert cache_key(one) == cache_key(Trainer(1, one.apply)) != cache_key(two)
    assert not structural_equal(one, two, check_types=True)
    with pytest.raises(nestbuf.UnsupportedError, match="at 0: in its static data, at apply"):
        structural_hash([one], check_types=True)


def test_undeclared_attributes_of_a_dataclass_count():
    @dataclasses.dataclass
    class Seeded:
        seed: dataclasses.InitVar[int]

        def __post_init__(self, seed):
            self.seeds = [seed]

    @dataclasses.dataclass
    class Table:
        size: int

        def __post_init__(self):
            self.rows = np.arange(self.size)

        @functools.cached_property
        def double(self):
            return 2 * self.size

    assert cache_key(Seeded(1)) == cache_key(Seeded(1)) != cache_key(Seeded(2))
    table = Table(2)
    assert table.double == 4
    assert cache_key(table) == cache_key(Table(2))
    table.rows[0] = 7
    assert cache_key(table) != cache_key(Table(2))
    table.rows[0] = 0
    table.note = "added later"
    assert cache_key(table) != cache_key(Table(2))


def test_static_data_with_an_array_or_a_cycle_is_refused():
    mapping = collections.OrderedDict(a=1)
    mapping.extra = np.ones(2)
    with pytest.raises(nestbuf.UnsupportedError, match="at m: its static data holds an array"):
        cache_key({"m": mapping})
    mapping.extra = mapping
    with pytest.raises(nestbuf.DepthError):
        cache_key(mapping)


@needs_nnx_variables
def test_nnx_state():
    from flax import nnx

    def nnx_state(seed):
        return nnx.state(nnx.Linear(2, 3, rngs=nnx.Rngs(seed)))

    assert cache_key(nnx_state(0)) == cache_key(nnx_state(0)) != cache_key(nnx_state(1))
    assert structural_hash(nnx_state(0)) == structural_hash(nnx.to_pure_dict(nnx_state(0)))
    assert type(nestbuf.to_signature(nnx_state(0))["bias"]) is nnx.Param


@needs_nnx
def test_flax_and_optax_state():
    import optax
    from flax import core, nnx
    from flax.training import train_state

    assert cache_key(nnx.Param(1.0)) != cache_key(nnx.BatchStat(1.0))
    assert cache_key(nnx.Param(1.0)) != cache_key(nnx.Param(1.0, tag="a"))

    params = core.freeze({"layer": {"w": jnp.ones(2)}})
    assert structural_hash(params) == structural_hash(params.unfreeze())
    state = train_state.TrainState.create(apply_fn=len, params=params, tx=optax.adam(0.1))
    assert cache_key(state) == cache_key(state.replace()) != cache_key(state.replace(step=1))
    assert cache_key(state) != cache_key(state.replace(tx=optax.adam(0.2)))


@pytest.mark.parametrize("left", [0, 7996])
def test_a_tensor_whose_storage_was_shrunk_is_refused(left):
    view = torch.ones(2000)[1000:]
    view.untyped_storage().resize_(left)
    for call in (cache_key, nestbuf.dumps):
        with pytest.raises(nestbuf.UnsupportedError, match="at w: the tensor's storage was freed"):
            call({"w": view})
