"""JAX's arrays and PRNG keys. The extension describes the common arrays by itself."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

from .. import _core
from .._errors import UnsupportedError, UsageError
from .._specs import TensorSpec
from . import host, jax_holders, jax_processes, jax_pytrees
from .interface import ArrayInfo, Deferred, Framework, Memo, Recipe, SavedArray
from .jax_shards import Shards, current_mesh, host_view, own_boxes, shard_reader
from .processes import Processes
from .type_rows import Leaf, Stored, locate

_KEY = "jax.random.key"
_STRUCT = "jax.ShapeDtypeStruct"
_MODES = (
    "jax_enable_x64",
    "jax_default_device",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_numpy_dtype_promotion",
    "jax_threefry_partitionable",
    "jax_numpy_rank_promotion",
)


@functools.lru_cache(maxsize=256)
def place_of(sharding: Any, dims: tuple[int, ...] | None = None) -> str | None:
    """The attribute that says where an array is. For several devices, None unless given `dims`."""
    first, *others = sorted(sharding.device_set, key=lambda device: device.id)
    place = f"{first.platform}:{first.id}"
    if others:
        if dims is None:
            return None
        if getattr(getattr(sharding, "spec", None), "unreduced", None):
            raise UnsupportedError("the JAX array's shards are partial sums: reshard it first")
        shards = sharding.devices_indices_map(dims).items()
        layout = {device.id: index for device, index in shards}
        place = f"sharded:{place}:{_core.hashing.hash(layout, False, 'content', _no_leaf):032x}"
    kind = sharding.memory_kind  # JAX 0.6 calls a CPU's own memory "unpinned_host".
    is_default = kind in (None, "device") or kind == _default_memory(first)
    return place if is_default else f"{place}:{kind}"


def _default_memory(device: Any) -> str:
    """The devices of other processes need not tell theirs."""
    import jax

    return str(jax.local_devices(backend=device.client)[0].default_memory().kind)


def _no_leaf(leaf: Any, in_static: bool) -> None:
    raise UnsupportedError(f"its sharding has a {type(leaf).__name__} for an index")


def _refuse_tracer(tracer: Any) -> None:
    raise UnsupportedError("a JAX tracer has no value")


def _decode_key(cls: type, data: Any, impl: str) -> Any:
    import jax

    return jax.random.wrap_key_data(jax.numpy.asarray(data), impl=impl)


def _encode_struct(struct: Any) -> Stored:
    """Where the format lacks the dtype, the type name of such an array is the parameter."""
    import jax

    if not jax.numpy.issubdtype(struct.dtype, jax.dtypes.prng_key):
        if host.native_dtype(struct.dtype) is None and host.is_narrow(struct.dtype):
            return Stored(TensorSpec("uint8", struct.shape), f"jax.Array[{struct.dtype.name}]")
        return Stored(TensorSpec(struct.dtype, struct.shape))
    names = []

    def unwrap(keys: Any) -> Any:
        names.append(f"jax.random.key[{jax.random.key_impl(keys)}]")
        return jax.random.key_data(keys)

    data = jax.eval_shape(unwrap, struct)
    return Stored(TensorSpec(data.dtype, data.shape), names[0])


def _decode_struct(cls: Any, spec: TensorSpec, parameter: str) -> Any:
    import jax

    struct = cls(spec.dims, host.numpy_dtype(spec.dtype))
    if not parameter:
        return struct
    if parameter.startswith("jax.Array["):
        return cls(spec.dims, host.numpy_dtype(parameter.removeprefix("jax.Array[")[:-1]))
    impl = parameter.removeprefix("jax.random.key[").removesuffix("]")
    return jax.eval_shape(lambda data: _decode_key(cls, data, impl), struct)


def _saved_device(place: str) -> Any:
    """The device that an array was saved from, or None for the default one."""
    import jax

    default, *others = jax.local_devices()
    if default.platform != "cpu":
        others += jax.local_devices(backend="cpu")
    return next((device for device in others if place == f"{device.platform}:{device.id}"), None)


def _concrete(sharding: Any) -> Any:
    """The shardings from `eval_shape` name no devices, and stand for the mesh that is set."""
    import jax

    mesh = getattr(sharding, "mesh", None)
    if not isinstance(mesh, jax.sharding.AbstractMesh):
        return sharding
    if mesh.empty:
        return None
    if (current := current_mesh()) is None or current.shape != mesh.shape:
        raise UsageError("the template's sharding names no devices: restore under jax.set_mesh")
    return jax.sharding.NamedSharding(current, sharding.spec)


def _put(data: Any, device: Any) -> Any:
    """Across processes, `device_put` would first gather every process's copy to compare them."""
    import jax

    if getattr(device, "is_fully_addressable", True):
        return jax.device_put(data, device)
    return jax.make_array_from_callback(data.shape, device, lambda index: data[index])


def _recipe(dtype: str, device: Any, parameter: str, is_key: bool, weak: bool) -> Recipe:
    import jax
    import jax.experimental

    # Outside its 64-bit mode, JAX silently narrows these dtypes.
    is_wide = dtype in ("int64", "uint64", "float64", "complex128")
    enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]
    widened: Any = functools.partial(enable_x64, True) if is_wide else contextlib.nullcontext

    def make(data: Any) -> Any:
        if is_key:
            try:
                data = _decode_key(jax.Array, data, parameter)
            except (TypeError, ValueError) as error:
                raise UnsupportedError(f"JAX cannot make this PRNG key: {error}") from error
            return _put(data, device)
        return finish(lambda: _put(host.reinterpret(data, parameter), device))

    def make_from_shards(source: Any) -> Any:
        read = shard_reader(source, dtype, parameter)
        return finish(lambda: jax.make_array_from_callback(source.dims, device, read))

    def finish(put: Callable[[], Any]) -> Any:
        with widened():
            array = put().block_until_ready()
            if weak:
                convert = jax.lax.convert_element_type_p.bind
                array = convert(array, new_dtype=array.dtype, weak_type=True, sharding=None)
        return array

    if getattr(device, "is_fully_addressable", True) or is_key or host.is_packed(dtype):
        return host.via_host(dtype, make, streams=not JAX.is_host(device))
    return Recipe(None, make_from_shards, functools.partial(own_boxes, device))


class Jax(Framework):
    name = "jax"
    array_class = "Array"
    type_names = ("jax.Array", _KEY, _STRUCT)
    has_element_types = True
    live = jax_holders.ROWS
    usual_modes = ("False", "None", "None", "threefry2x32", "standard", "True", "allow")

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return (
            Leaf("jax.core.Tracer", "jax:core.Tracer", _refuse_tracer, None, subclasses=True),
            Leaf("jax.Array", "jax:Array", self.encode, None, subclasses=True, is_array=True),
            Leaf(_KEY, "jax:Array", self.encode, _decode_key, is_array=True),
            Leaf(_STRUCT, "jax:ShapeDtypeStruct", _encode_struct, _decode_struct),
        )

    def describe(self, array: Any) -> ArrayInfo:
        dtype, dims, sharding = host.native_dtype(array.dtype), array.shape, array.sharding
        if dtype is None and not host.is_narrow(array.dtype):
            raise UnsupportedError(f"the format has no dtype for {array.dtype}: convert the array")
        place = place_of(sharding) or str(place_of(sharding, dims))
        has_storage = not array.is_deleted()
        return ArrayInfo(dtype or "uint8", dims, id(array), place, None, sharding, has_storage)

    def element_type(self, name: str, parameter: str) -> str:
        return "" if name == _KEY else parameter

    def described_type(self, type_name: str) -> str:
        return (
            type_name[len(_STRUCT) + 1 : -1] if type_name.startswith(f"{_STRUCT}[") else type_name
        )

    def reader(self, array: Any) -> Callable[[int, int], Any]:
        return Shards(array).read

    def encode(self, array: Any) -> Stored:
        import jax

        if array.is_deleted():
            raise UnsupportedError("the JAX array was deleted or donated")
        is_native = host.native_dtype(array.dtype) is not None
        if not is_native and jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key):
            data = self.encode(jax.random.key_data(array))
            return data._replace(parameter=str(jax.random.key_impl(array)), name=_KEY)
        _core.values.meet_jax(type(array))
        info = self.describe(array)
        shards = Shards(array)
        # Listing the shards costs more than hashing a small array, and most arrays have only one.
        is_plain = info.device.startswith("cpu") and array.is_fully_addressable
        whole, check = (
            (lambda: host_view(array), None) if is_plain else (shards.whole, shards.check)
        )
        elements = Deferred(info.dtype, info.dims, shards.read, info.identity, whole, check)
        if not array.is_fully_addressable and array.size > 0:
            elements = elements._replace(shards=shards.to_write)
        attributes = f"{info.device} weak_type" if array.weak_type else info.device
        return Stored(elements, "" if is_native else array.dtype.name, attributes)

    def check_device(self, device: Any) -> None:
        """JAX checks it when the first array is made."""

    def device_for(self, requested: Any, saved: str, like: Any) -> Any:
        """A device, a sharding, or None for the default device."""
        import jax

        if isinstance(requested, str):
            platform, _, index = requested.partition(":")
            try:
                return dict(enumerate(jax.local_devices(backend=platform)))[int(index or 0)]
            except (KeyError, RuntimeError, ValueError) as error:
                raise UsageError(f"JAX has no device {requested!r} in this process") from error
        if requested is not None:
            return requested
        if hasattr(like, "sharding"):
            return _concrete(like.sharding) if getattr(like, "committed", True) else None
        return _saved_device(saved)

    def is_host(self, device: Any) -> bool:
        import jax

        devices = getattr(device, "device_set", None) or [device or jax.local_devices()[0]]
        return all(each.platform == "cpu" for each in devices)

    def recipe(self, saved: SavedArray, device: Any, like: Any, memo: Memo) -> Recipe:
        weak = saved.has_flag("weak_type") or bool(getattr(like, "weak_type", False))
        return memo.once(_recipe, saved.dtype, device, saved.parameter, saved.name == _KEY, weak)

    def processes(self) -> Processes | None:
        return jax_processes.current()

    def namespace(self, array: Any) -> Any:
        return locate("jax:numpy", True)

    def is_traced(self, value: object) -> bool:
        return isinstance(value, locate("jax.core:Tracer", False) or ())

    is_pytree_class = staticmethod(jax_pytrees.has)
    pytree_classes = staticmethod(jax_pytrees.classes)
    pytree_split = staticmethod(jax_pytrees.split)
    pytree_join = staticmethod(jax_pytrees.join)

    def ambient_modes(self) -> Hashable:
        config = locate("jax:config", True)
        return tuple(str(getattr(config, mode, None)) for mode in _MODES)

    def name_of_class(self, cls: Any) -> str | None:
        is_dtype = cls is locate(f"jax.numpy:{cls.__name__}", False) and hasattr(cls, "dtype")
        return f"jax.numpy.{cls.dtype.name}" if is_dtype else None

    def class_named(self, name: str) -> Any:
        module, _, dtype = name.rpartition(".")
        if module != "jax.numpy":
            return None
        return locate(f"jax.numpy:{host.numpy_dtype(dtype).name}", True)


JAX = Jax()
