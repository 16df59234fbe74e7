"""What the extension asks of Python while it turns a nest into objects: see src/checkpoint."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

from .._errors import Error, StructureError, UsageError
from .._frameworks import FRAMEWORKS, framework_of, framework_that_saves, host
from .._frameworks.interface import Framework, Memo, Recipe, SavedArray
from .._frameworks.numpy_adapter import NUMPY
from .._specs import UNKNOWN, TensorSpec
from .._values import encoding
from .._values.saved_classes import Classes, member_decoder
from .layouts import lay_out

LeafType: TypeAlias = tuple[str, str, "str | None"]
"""A type name, its attributes, and a tensor's dtype."""


def _saved_array(type_name: str, attributes: str, dtype: str | None) -> SavedArray:
    name, parameter = encoding.split_name(type_name)
    framework = framework_that_saves(name)
    element_type = "" if framework is None else framework.element_type(name, parameter)
    return SavedArray(name, parameter, element_type, attributes, dtype or "")


def _meaning(saved: SavedArray) -> Hashable:
    """What the elements stand for, where their dtype does not say."""
    is_numbers = framework_that_saves(saved.name) and saved.parameter == saved.element_type
    return saved.element_type if is_numbers else (saved.name, saved.parameter)


def _misfit(saved_name: str, name: str) -> StructureError:
    return StructureError(
        f"saved a {saved_name or 'plain value'}, the template has a {name or 'plain one'}"
    )


@functools.lru_cache(maxsize=256)
def _asked_for(saved: LeafType, wanted: LeafType) -> tuple[str, SavedArray | None]:
    """The type name that a template's leaf asks for, and the array if a tensor is to be one."""
    (saved_name, _, dtype), (name, attributes, like_dtype) = saved, wanted
    if (framework := framework_that_saves(encoding.split_name(name)[0])) is not None:
        name = framework.described_type(name)
    if dtype is None or (like_dtype is None and not (name and framework)):
        return name, None
    array = _saved_array(name, attributes, dtype)
    if _meaning(_saved_array(*saved)) != _meaning(array):
        raise _misfit(saved_name, name)
    return name, array


def _is_numpy_scalar(type_name: str) -> bool:
    return type_name.startswith("numpy.") and type_name != "numpy.dtype"


class Loader:
    """Chooses how each leaf and container of one load is made. See `Recipe` and `Memo`."""

    spec = TensorSpec
    unknown = UNKNOWN
    lay_out = staticmethod(lay_out)

    def __init__(
        self,
        framework: str | None,
        device: Any,
        types: Iterable[type],
        file: str = "",
        template: Any = None,
    ) -> None:
        if framework not in (None, *FRAMEWORKS):
            names = ", ".join(map(repr, FRAMEWORKS))
            raise UsageError(f"framework is {names} or None, not {framework!r}")
        if framework is not None:
            FRAMEWORKS[framework].check_device(device)
        self.framework = framework
        self._device = device
        self._file = file
        self.classes = Classes(types, template)
        self._memo = Memo()
        self._makers: dict[SavedArray, Framework | None] = {}

    def _framework_for(self, saved: SavedArray) -> Framework | None:
        """The framework that makes such an array. None for what is no array."""
        own = framework_that_saves(saved.name)
        if own is None:
            return None
        if self.framework is not None:
            wanted = FRAMEWORKS[self.framework]
        elif own.is_installed():
            wanted = own
        elif str(self._device) in ("None", "cpu"):
            wanted = NUMPY
        else:
            raise UsageError(
                f"{own.name} is not installed, and NumPy has no device {self._device!r}"
            )
        # NumPy can hold every element type, such as text or dates. Others hold only their own.
        if saved.element_type and not (wanted is own and own.has_element_types):
            return NUMPY
        return wanted

    def streams(self, type_name: str, attributes: str) -> bool:
        """Whether such a tensor goes to a device, so that the file is not to be read at once."""
        if self._device is None and self.framework is None and attributes.startswith("cpu"):
            return False
        saved = _saved_array(type_name, attributes, None)
        framework = self._framework_for(saved)
        if framework is None:
            return False
        return not framework.is_host(framework.device_for(self._device, saved.device, None))

    def _decoder(self, type_name: str) -> Callable[[Any], Any] | None:
        return self._memo.once(self.classes.decoder, type_name)

    def _array(self, type_name: str, saved: SavedArray, like: Any = None) -> Recipe:
        if saved not in self._makers:
            self._makers[saved] = self._framework_for(saved)
        if (framework := self._makers[saved]) is None:
            return self._memo.once(host.via_host, saved.dtype, self._decoder(type_name))
        device = framework.device_for(self._device, saved.device, like)
        return framework.recipe(saved, device, like, self._memo)

    def leaf(self, leaf_type: LeafType) -> Recipe:
        type_name, _, dtype = leaf_type
        if dtype is None and not type_name:
            return Recipe(None, None)
        saved = _saved_array(*leaf_type)
        if dtype is not None:
            return self._array(type_name, saved)
        own = framework_that_saves(saved.name)
        make = own.placeholder(saved) if own and own is self._framework_for(saved) else None
        return Recipe(None, make or self._decoder(type_name))

    def noted_scalar(self, leaf_type: LeafType, note: str) -> Recipe:
        if not leaf_type[0].startswith("enum["):
            return self.leaf(leaf_type)
        return Recipe(None, self._memo.once(self.classes.decoder, leaf_type[0], note))

    def container(self, kind: str, name: str, ordered: bool, fields: tuple[str, ...] | None) -> Any:
        # Only its own framework can make a composite array. For another, it stays in parts.
        plain = any(
            each.composite is not None
            and each.composite.rule.name == name
            and not (self.framework in (None, each.name) and each.is_installed())
            for each in FRAMEWORKS.values()
        )
        return self._memo.once(self.classes.joiner, kind, name, ordered, fields, plain)

    def add_place(self, error: BaseException, path: tuple[Any, ...], shown: str) -> None:
        if isinstance(error, Error) and error.file is None:
            error.path, error.file = path, self._file or None
            error.args = (f"{self._file}{': ' if self._file else ''}at {shown}: {error.reason}",)

    # The rest serves templates.

    def fit(
        self,
        saved: LeafType,
        wanted: LeafType,
        like: Any,
        writes: bool,
        note: str = "",
        in_place: bool = False,
    ) -> Any:
        """The recipe for a saved leaf that the core has matched with the template's `like`.

        `note` is the saved leaf's. With `writes`, the recipe is to overwrite `like`.
        """
        (saved_name, _, dtype), (_, attributes, like_dtype) = saved, wanted
        name, array = _asked_for(saved, wanted)
        if array is not None:
            if saved[1] != attributes and (own := framework_that_saves(array.name)) is not None:
                restored = own.restored_attributes(saved[1], attributes, in_place)
                array = array._replace(attributes=restored)
            owner = framework_of(like) if writes and like_dtype is not None else None
            if owner is not None and owner.is_mutable:
                return Recipe(None, functools.partial(owner.write, like, array))
            return self._array(name, array, like)
        is_array = like_dtype is not None or framework_that_saves(encoding.split_name(name)[0])
        if dtype is not None or is_array or not name:
            return self.leaf(saved) if dtype else self.noted_scalar(saved, note)
        if _is_numpy_scalar(name) and (not saved_name or _is_numpy_scalar(saved_name)):
            return self.leaf(saved)  # The template's type might round it.
        if saved_name not in ("", name):
            raise _misfit(saved_name, name)
        if isinstance(like, enum.Enum) and name.startswith("enum["):
            return Recipe(None, member_decoder(type(like)))
        return self.noted_scalar((name, attributes, None), note)
