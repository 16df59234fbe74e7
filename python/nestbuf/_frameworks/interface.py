"""What the rest of the package may ask about an array, and the records in which it is told."""

from __future__ import annotations

import abc
import importlib.util
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

from .._errors import UnsupportedError, UsageError
from .._specs import TensorSpec
from .holders import Generator, Live
from .memory import Memory
from .processes import Processes
from .type_rows import Leaf, Node, Stored

T = TypeVar("T")


class ArrayInfo(NamedTuple):
    """What a dense array is, apart from the values of its elements."""

    dtype: str
    """The format's name for it, such as "float32"."""
    dims: tuple[int, ...]
    identity: Hashable
    """Equal for arrays that are tied, which means that they are the very same elements."""
    device: str = ""
    """As files name it, such as "cuda:0". It has no space in it."""
    strides: tuple[int, ...] | None = None
    """In bytes. None if the framework does not show its layout."""
    sharding: Any = None
    """The framework's own account of how the array is spread over devices, if it has one."""
    has_storage: bool = True
    """False for an array that has only a dtype and dims."""


class Deferred(NamedTuple):
    """An array whose bytes are fetched only when needed."""

    dtype: str
    dims: tuple[int, ...]
    read: Callable[[int, int], Any]
    """`(offset, size)` to a buffer of these row-major bytes."""
    identity: Hashable
    """Equal for tied arrays."""
    whole: Callable[[], Any] | None = None
    """Returns all of it as an ndarray if that takes no copy, or else None."""
    check: Callable[[bool], None] | None = None
    """Raises `UnsupportedError` if its elements are not there. It is told whether they are to be
    read; if not, the array is a template that is restored in place."""
    strides: tuple[int, ...] | None = None
    """In bytes, so that its layout is saved."""
    address: tuple[int, int] | None = None
    """A number for its device, 0 for the host, and where it starts there. With this and `strides`,
    the memory that it shares with other arrays is saved."""
    shards: Callable[[int], list[tuple[tuple[int, ...], Any]]] | None = None
    """If it is spread over several processes: the offsets and the arrays of the shards that this
    one is to write. The number that it is given decides which holder of a replica writes that."""


class SavedArray(NamedTuple):
    """What a file or a template says about the kind of array to make. Any framework may get it."""

    name: str
    """The type name without its parameter, such as "torch.nn.Parameter"."""
    parameter: str
    element_type: str
    """What the elements stand for if the format has no dtype for it, such as "datetime64[s]"."""
    attributes: str
    """Words that `encode` chose: first the device, then flags such as "requires_grad"."""
    dtype: str

    @property
    def device(self) -> str:
        return self.attributes.partition(" ")[0]

    def has_flag(self, flag: str) -> bool:
        return flag in self.attributes.split()


class Recipe(NamedTuple):
    """How the extension turns a stored value into an object."""

    dtype: Any
    """The dtype of the ndarray that a tensor is read into. With None, `make` gets a `Source`."""
    make: Callable[[Any], Any] | None
    """Takes the ndarray, the `Source` or a scalar. With None, that value is the result."""
    boxes: Callable[[tuple[int, ...]], Iterable[tuple[list[int], list[int]]]] | None = None
    """If `make` reads only boxes of its `Source`: from the dims, the offsets and dims of each."""


class Memo:
    """What one load has made so far. Tied leaves stay tied only if they get the same recipe."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}

    def once(self, make: Callable[..., T], *arguments: Hashable) -> T:
        key = make, arguments
        if key not in self._made:
            self._made[key] = make(*arguments)
        return self._made[key]  # type: ignore[no-any-return]


class Framework(abc.ABC):
    """An adapter. It keeps no state, and any thread may call it.

    Only the abstract methods are needed to save, load and hash. A `Source` is a saved tensor that
    has `dims`, `nbytes` and `read(offset, out)`, which fills a buffer with its row-major bytes.
    Its `read_box(offsets, dims, dtype)` gives a part of it as a new ndarray.
    """

    name: str
    """The framework's module, and the value of `framework=` that asks for its arrays."""
    array_class: str
    """The name in that module of the class of all its arrays."""
    type_names: tuple[str, ...]
    """What files call its arrays. These are in users' digests, so none may ever change."""
    nodes: tuple[Node, ...] = ()
    """Its containers."""
    live: tuple[Live, ...] = ()
    """Its objects that hand out their state and take it back. The first row that fits counts."""
    fresh_state_of: Callable[[dict[Any, Any]], str | None] | None = None
    """The kind of new live object whose state a dict is, if filling the dict would not reach it."""
    composite: Node | None = None
    """For arrays that are stored as several dense ones, such as sparse tensors."""
    memory: Memory | None = None
    """With this, its arrays are loaded with the layouts and the shared memory that they had."""
    is_mutable = False
    """Whether `write` works. A restore in place replaces the arrays of other frameworks."""
    has_extras = False
    """Whether `extras` ever gives any."""
    usual_modes: Hashable = ()
    """The `ambient_modes` of a program that has changed none."""
    has_element_types = False
    """Whether it can make its own arrays that have a `SavedArray.element_type`."""

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        """The rows of its arrays and of its other leaves, such as dtypes."""
        place = f"{self.name}:{self.array_class}"
        return (Leaf(self.type_names[0], place, self.encode, None, is_array=True),)

    def is_installed(self) -> bool:
        if self.name in sys.modules:
            return sys.modules[self.name] is not None
        try:
            return importlib.util.find_spec(self.name) is not None
        except ImportError:
            return False

    # What an array is.

    def owns(self, value: object) -> bool:
        return isinstance(value, getattr(sys.modules.get(self.name), self.array_class, ()))

    @abc.abstractmethod
    def describe(self, array: Any) -> ArrayInfo:
        """Reads no element. Raises `UnsupportedError` if the format cannot hold the array."""

    def is_composite(self, array: Any) -> bool:
        """Whether the rule of `composite` takes this array apart, in place of `encode`."""
        return False

    def element_type(self, name: str, parameter: str) -> str:
        """The `SavedArray.element_type` of one of its `type_names` that has this parameter."""
        return parameter

    def described_type(self, type_name: str) -> str:
        """The type of the array that a template's leaf asks for. Mostly that is its own."""
        return type_name

    def restored_attributes(self, saved: str, wanted: str, in_place: bool) -> str:
        """The `SavedArray.attributes` of a restored array, given the file's and the template's.

        Raises `StructureError` if the array cannot get what was saved.
        """
        return wanted

    # Reading one.

    @abc.abstractmethod
    def reader(self, array: Any) -> Callable[[int, int], Any]:
        """A `Deferred.read` for the array, which other threads may call."""

    def encode(self, array: Any) -> Stored | None:
        """The array as it is hashed and saved. None if it `is_composite`."""
        info = self.describe(array)
        if not info.has_storage:
            return Stored(TensorSpec(info.dtype, info.dims), attributes=info.device)
        elements = Deferred(info.dtype, info.dims, self.reader(array), info.identity)
        return Stored(elements, attributes=info.device)

    # Making one.

    def check_device(self, device: Any) -> None:
        """Raises `UsageError` if the caller's `device=` cannot go with this `framework=`."""
        if str(device) not in ("None", "cpu"):
            raise UsageError(f"{self.name} has no device {device!r}")

    def device_for(self, requested: Any, saved: str, like: Any) -> Any:
        """Where a new array goes: as the caller asks, or with the template's, or where it was."""
        return None

    def is_host(self, device: Any) -> bool:
        """If not, tensors are read one at a time, so that the host never holds them all."""
        return True

    @abc.abstractmethod
    def recipe(self, saved: SavedArray, device: Any, like: Any, memo: Memo) -> Recipe:
        """How to make such arrays. `like` is the template's leaf, or None."""

    def placeholder(self, saved: SavedArray) -> Callable[[Any], Any] | None:
        """From a `TensorSpec` to an array without storage, if the framework has those."""
        return None

    # Writing into one.

    def is_direct(self, array: Any) -> bool:
        """Whether the extension may itself write to the memory that `encode` shows it."""
        return False

    def why_unwritable(self, array: Any) -> str | None:
        """Why `write` would fail or be lost. It is asked before anything is written."""
        return None

    def write(self, array: Any, saved: SavedArray, source: Any) -> Any:
        """Overwrites the array from a `Source` of its dtype and dims, and returns the array.

        Read whole MiBs at a time: the source may be a delta, whose base is this very array.
        """
        raise UnsupportedError(f"an array of {self.name} cannot be overwritten")

    def mark_changed(self, array: Any) -> None:  # noqa: B027
        """Tells the framework that the array's memory was overwritten behind its back."""

    def copy(self, array: Any) -> Any:
        """An array with the same values, which a write to `array` does not change."""
        return array.copy() if self.is_mutable else array

    def processes(self) -> Processes | None:
        """Those that the framework has joined into one job, if there are several."""
        return None

    # Computing with one.

    def global_generator(self) -> Generator | None:
        """For the generator that is used when none is given, if the framework has one."""
        return None

    def namespace(self, array: Any) -> Any:
        """The module that has `stack`, `concatenate` and `ravel` for the array, like NumPy's."""
        return sys.modules[self.name]

    def has_history(self, array: Any) -> bool:
        """Whether gradients would flow from the array to what it was computed from."""
        return False

    def is_traced(self, value: object) -> bool:
        """Whether it only stands for an array, while a transformation runs a function."""
        return False

    def extras(self, array: Any) -> dict[str, Any] | None:
        """What a function could read from the array besides its elements, such as a gradient."""
        return None

    def layout(self, array: Any) -> Hashable:
        """What a function could tell of how the array lies in memory, in built-in scalars."""
        return None

    def extent(self, array: Any) -> tuple[int, int] | None:
        """The addresses between which its elements lie, if another array could share them."""
        return None

    def bare(self, array: Any) -> Any:
        """A view that has neither its subclass nor its `extras`. None if that would lose more."""
        return None

    def dress(self, bare: Any, cls: type, extras: dict[str, Any]) -> Any:
        """The inverse of `bare`."""
        raise NotImplementedError

    def ambient_modes(self) -> Hashable:
        """The calling thread's settings that change results, as a tuple of built-in scalars."""
        return ()

    # Its own registry of containers.

    def pytree_classes(self) -> Iterable[type]:
        """The classes that are registered so far. It imports nothing, but may be slow."""
        return ()

    def is_pytree_class(self, cls: type) -> bool:
        return cls in self.pytree_classes()

    def pytree_split(self, node: Any) -> tuple[Iterable[tuple[Any, Any]], Any]:
        """The `(key, child)` pairs and the static data. A key is the framework's own, or None."""
        raise NotImplementedError

    def pytree_join(self, cls: type, static: Any, children: list[Any]) -> Any:
        raise NotImplementedError

    # Classes that stand for a dtype, such as `numpy.float32`.

    def name_of_class(self, cls: Any) -> str | None:
        """What files call such a class, or None if it is not one of this framework's."""
        return None

    def class_named(self, name: str) -> Any:
        """Undoes `name_of_class`. None if the name is another framework's."""
        return None
