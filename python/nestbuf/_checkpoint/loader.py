"""What the extension asks of Python while it turns a nest into objects: see src/checkpoint."""

from __future__ import annotations

import enum
import functools
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sized
from typing import Any, TypeAlias

from .._errors import CorruptError, Error, StructureError, UsageError
from .._frameworks import placement
from .._frameworks.placement import Recipe
from .._specs import UNKNOWN, TensorSpec
from .._values import encoding
from .._values.saved_classes import Classes, member_decoder

LeafType: TypeAlias = tuple[str, str, "str | None"]
"""A type name, its attributes, and a tensor's dtype."""

_FRAMEWORKS = {
    "": "numpy",
    "numpy.ndarray": "numpy",
    "torch.Tensor": "torch",
    "torch.nn.Parameter": "torch",
    "jax.Array": "jax",
    "jax.random.key": "jax",
    "jax.ShapeDtypeStruct": "jax",
}


def _meaning(type_name: str) -> str:
    """What the elements stand for, where their dtype does not say."""
    name, parameter = encoding.split_name(type_name)
    return parameter if name in _FRAMEWORKS and name != "jax.random.key" else type_name


def _is_numpy_scalar(type_name: str) -> bool:
    return type_name.startswith("numpy.") and type_name != "numpy.dtype"


def _is_a(leaf: Any, module: str, name: str) -> bool:
    return isinstance(leaf, getattr(sys.modules.get(module), name, ()))


class Loader:
    """For one call. Equal recipes are one object, which keeps tied leaves tied."""

    spec = TensorSpec
    unknown = UNKNOWN

    def __init__(
        self,
        framework: str | None,
        device: Any,
        types: Iterable[type],
        file: str = "",
        template: Any = None,
    ) -> None:
        if framework not in (None, "numpy", "torch", "jax"):
            raise UsageError(f"framework is 'numpy', 'torch', 'jax' or None, not {framework!r}")
        if framework == "numpy" and str(device) not in ("None", "cpu"):
            raise UsageError(f"NumPy has no device {device!r}")
        self.framework = framework
        self._device = device
        self._file = file
        self.classes = Classes(types, template)
        self._known: dict[Hashable, Any] = {}
        self._placed: dict[Any, Any] = {}

    def _once(self, make: Callable[..., Any], *arguments: Any) -> Any:
        # Not the bound method: a cycle would keep arrays alive until the collector next runs.
        key = getattr(make, "__func__", make), arguments
        if key not in self._known:
            self._known[key] = make(*arguments)
        return self._known[key]

    def _framework_for(self, type_name: str) -> str | None:
        """None for what is no array."""
        name, parameter = encoding.split_name(type_name)
        saved = _FRAMEWORKS.get(name)
        if saved is None:
            return None
        wanted = self.framework or (saved if placement.is_installed(saved) else "numpy")
        # Text and dates are NumPy's alone, and so are the dtypes of ml_dtypes but for JAX.
        if parameter and name != "jax.random.key" and not (wanted == saved == "jax"):
            return "numpy"
        return wanted

    def _torch_device(self, attributes: str, like: Any) -> Any:
        import torch

        if self._device is not None:
            return torch.device(self._device)
        if isinstance(like, torch.Tensor) and not like.is_meta:
            return like.device
        return placement.torch_device(attributes.partition(" ")[0])

    def _jax_device(self, attributes: str, like: Any) -> Any:
        if self._device is not None:
            return placement.jax_device(self._device)
        if hasattr(like, "sharding"):
            return like.sharding if getattr(like, "committed", True) else None
        return placement.saved_jax_device(attributes.partition(" ")[0])

    def streams(self, type_name: str, attributes: str) -> bool:
        """Whether such a tensor goes to a device, so that the file is not to be read at once."""
        if self._device is None and self.framework != "jax" and attributes.startswith("cpu"):
            return False
        framework = self._framework_for(type_name)
        if framework == "torch":
            return not placement.is_host(self._torch_device(attributes, None))
        return framework == "jax" and not placement.is_jax_host(self._jax_device(attributes, None))

    def _array(self, type_name: str, attributes: str, dtype: str, like: Any = None) -> Any:
        framework = self._framework_for(type_name)
        name, parameter = encoding.split_name(type_name)
        flags, is_key = attributes.split(), name == "jax.random.key"
        if framework == "torch":
            role = name == "torch.nn.Parameter", "requires_grad" in flags
            return self._once(
                self._torch_recipe, dtype, self._torch_device(attributes, like), *role
            )
        if framework == "jax":
            weak = "weak_type" in flags or bool(getattr(like, "weak_type", False))
            device = self._jax_device(attributes, like)
            return self._once(placement.jax_recipe, dtype, device, parameter, is_key, weak)
        if framework == "numpy":
            parameter = "" if is_key else parameter
            return self._once(placement.numpy_recipe, dtype, parameter, "big-endian" in flags)
        return self._once(placement.via_host, dtype, self._once(self.classes.decoder, type_name))

    def _torch_recipe(self, dtype: str, device: Any, is_parameter: bool, grad: bool) -> Recipe:
        return placement.torch_recipe(dtype, device, is_parameter, grad, self._placed)

    def leaf(self, saved: LeafType) -> Any:
        type_name, attributes, dtype = saved
        if dtype is not None:
            return self._array(type_name, attributes, dtype)
        if not type_name:
            return Recipe(None, None)
        if type_name in ("torch.Tensor", "torch.nn.Parameter"):
            if self._framework_for(type_name) != "torch":
                return Recipe(None, None)
            role = type_name == "torch.nn.Parameter", "requires_grad" in attributes.split()
            return Recipe(None, functools.partial(_meta_tensor, role))
        return Recipe(None, self._once(self.classes.decoder, type_name))

    def container(self, kind: str, name: str, ordered: bool, fields: tuple[str, ...] | None) -> Any:
        plain = name == "torch.sparse" and self._framework_for("torch.Tensor") != "torch"
        return self._once(self.classes.joiner, kind, name, ordered, fields, plain)

    def add_place(self, error: BaseException, path: tuple[Any, ...], shown: str) -> None:
        if isinstance(error, Error) and error.file is None:
            error.path, error.file = path, self._file or None
            error.args = (f"{self._file}{': ' if self._file else ''}at {shown}: {error.reason}",)

    # The rest serves templates.

    @staticmethod
    def is_direct(array: Any) -> bool:
        """Whether the core may write to the memory that it sees of a template's array."""
        if _is_a(array, "torch", "Tensor"):
            return placement.is_host(array.device)
        return _is_a(array, "numpy", "ndarray")

    def fit(self, saved: LeafType, wanted: LeafType, like: Any, in_place: bool) -> Any:
        """The recipe for a saved leaf that the core has matched with the template's `like`."""
        (saved_name, _, dtype), (name, attributes, like_dtype) = saved, wanted
        if name.startswith("jax.ShapeDtypeStruct["):
            name = encoding.split_name(name)[1]
        misfit = f"saved a {saved_name or 'plain value'}, the template has a {name or 'plain one'}"
        if like_dtype is None and not (name and name in _FRAMEWORKS):
            if dtype is not None or not name:
                return self.leaf(saved)
            if _is_numpy_scalar(name) and (not saved_name or _is_numpy_scalar(saved_name)):
                return self.leaf(saved)  # The template's type might round it.
            if saved_name not in ("", name):
                raise StructureError(misfit)
            if isinstance(like, enum.Enum) and name.startswith("enum["):
                return Recipe(None, member_decoder(type(like)))
            return self.leaf((name, attributes, None))
        if dtype is None:
            return self.leaf(saved)
        if _meaning(saved_name) != _meaning(name):
            raise StructureError(misfit)
        if (
            in_place
            and like_dtype is not None
            and (_is_a(like, "torch", "Tensor") or _is_a(like, "numpy", "ndarray"))
        ):
            return Recipe(None, functools.partial(_overwrite, like, dtype, name))
        return self._array(name, attributes, dtype, like)

    @staticmethod
    def fill(empty: Any, saved: Any) -> Any:
        """The saved items in the template's kind of container, where that can hold them."""
        rule = encoding.classify(type(empty))
        is_ready = type(saved) is type(empty) and type(empty) not in (defaultdict, deque)
        if rule is None or rule.join is None or is_ready:
            return saved
        if not isinstance(saved, Mapping if rule.kind == "dict" else (list, tuple, deque)):
            return saved
        static = None if rule.split is None else rule.split(empty)[1]
        filled = rule.join(type(empty), static, dict(saved) if rule.kind == "dict" else list(saved))
        return filled if not isinstance(filled, Sized) or len(filled) == len(saved) else saved


def _meta_tensor(role: tuple[bool, bool], spec: Any) -> Any:
    if not isinstance(spec, TensorSpec) or spec.dims is None or None in spec.dims:
        raise CorruptError("malformed: a PyTorch tensor has neither elements nor dims")
    return placement.meta_tensor(spec, *role)


def _overwrite(array: Any, dtype: str, type_name: str, source: Any) -> Any:
    """For an array that the core cannot write to: on a device, conjugated or big-endian."""
    if type_name.startswith("torch."):
        return placement.stream_into(array, source)
    parameter = encoding.split_name(type_name)[1]
    array[...] = placement.reinterpret(placement.read_to_host(source, dtype), parameter)
    return array
