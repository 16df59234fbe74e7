import enum
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, Protocol, TypeAlias, final

_IsLeaf: TypeAlias = Callable[[Any], object] | None

__version__: str

@final
class Descriptor:
    """The structure of a tree, without its leaves. Immutable, hashable and picklable."""

    @property
    def num_leaves(self) -> int:
        """The number of leaves."""
    @property
    def type(self) -> Any:
        """The class of the root, or None for a leaf."""
    def unflatten(self, leaves: Iterable[Any], /) -> Any:
        """A tree of this structure with these leaves."""
    def flatten_up_to(self, tree: Any) -> list[Any]:
        """For each leaf of this structure, the subtree that `tree` has there."""
    def paths(self) -> list[tuple[Any, ...]]:
        """The path of each leaf: a tuple of keys, field names and indices."""
    def keys(self) -> list[Any]:
        """The root's keys, field names or indices, in flatten order."""
    def children(self) -> list[Descriptor]:
        """The descriptors of the root's children, in flatten order."""

def tree_flatten(
    tree: Any,
    /,
    is_leaf: _IsLeaf = None,
    *,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> tuple[list[Any], Descriptor]:
    """The list of the tree's leaves, and its descriptor. Dicts go in sorted key order."""

def tree_leaves(
    tree: Any,
    /,
    is_leaf: _IsLeaf = None,
    *,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> list[Any]:
    """The list of the tree's leaves. Dicts go in sorted key order."""

def tree_structure(
    tree: Any,
    /,
    is_leaf: _IsLeaf = None,
    *,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> Descriptor:
    """The tree's descriptor."""

def tree_unflatten(descriptor: Descriptor, leaves: Iterable[Any], /) -> Any:
    """A tree of this structure with these leaves."""

def tree_map(
    f: Callable[..., Any],
    tree: Any,
    /,
    *rest: Any,
    is_leaf: _IsLeaf = None,
    none_is_leaf: bool = True,
    dataclass_is_leaf: bool = True,
    registry: str | None = None,
) -> Any:
    """A tree like the first, of `f` on each leaf and on what the others have there."""

@final
class CacheKey:
    """What `cache_key` returns. Immutable and hashable."""

def cache_key(
    state: Any,
    /,
    leaves: Literal["content", "signature", "identity"] = "content",
    *,
    ignore_dict_order: bool = False,
) -> CacheKey:
    """A hashable snapshot of the state, for use in this process.

    It counts all that `check_types` does, and also dict order, devices, `requires_grad`,
    and classes and functions by identity. It keeps arrays alive only by 'identity'.
    """

# What follows serves the package itself.

@final
class Rule:
    """How the objects of a class are taken apart and rebuilt.

    kind: "list", "tuple", "dict", "record" or "composite".
    name: the type name in the C++ descriptor.
    fields: of a record; read by position from a tuple, and from anything else as attributes.
    ordered: whether a dict's insertion order is part of its value.
    split: `node -> (source of the children, static data or None)`. By default the source is the
        node. A composite's source is its one child.
    join: `(class, static data, children) -> node`, where the children are a new list, a new dict, a
        composite's one child, or else a tuple. By default that is the node.
    match_static: whether nodes pair only if they have one class and equal static data.
    choose: `object -> its rule, or None for a leaf`, where the class does not decide.

    Policies keep rules, so a rule that refers to its class keeps the class alive.
    """

    def __init__(
        self,
        kind: str,
        name: str = "",
        *,
        fields: Iterable[str] = (),
        ordered: bool = False,
        split: Callable[[Any], tuple[Any, Any]] | None = None,
        join: Callable[[Any, Any, Any], Any] | None = None,
        match_static: bool = False,
        choose: Callable[[Any], Rule | None] | None = None,
    ) -> None: ...
    @property
    def kind(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def fields(self) -> tuple[str, ...]: ...
    @property
    def ordered(self) -> bool: ...
    @property
    def match_static(self) -> bool: ...
    @property
    def split(self) -> Callable[[Any], tuple[Any, Any]] | None: ...
    @property
    def join(self) -> Callable[[Any, Any, Any], Any] | None: ...

@final
class Policy:
    """A rule for each class, asked for once."""

    def is_node(self, cls: type, /) -> bool: ...
    def flatten(self, tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[Any], Descriptor]: ...
    def leaves(self, tree: Any, is_leaf: _IsLeaf = None) -> list[Any]: ...

class dropins:
    """A submodule. python/src/dropins/pairing.hpp describes the checks."""

    class Check(enum.Enum):
        SAME = 0
        SHALLOW = 1
        SHALLOW_BY_KEY = 2
        DATA_SHALLOW = 3
        TREE_SHALLOW = 4
        TREE_PATHS = 5

    @staticmethod
    def pair(descriptor: Descriptor, tree: Any, check: Check, check_types: bool) -> Any:
        """A list of what the tree has at each leaf, or else the first `Fault`."""
    @staticmethod
    def pack(policy: Policy, structure: Any, flat: Sequence[Any]) -> Any: ...
    @staticmethod
    def map(
        policy: Policy,
        function: Callable[..., Any],
        structures: tuple[Any, ...],
        check_types: object,
    ) -> Any: ...
    @staticmethod
    def is_node(policy: Policy, value: Any) -> bool: ...
    @staticmethod
    def items(policy: Policy, value: Any) -> list[tuple[Any, Any]] | None:
        """Each key and child in flatten order. None for a leaf."""
    @staticmethod
    def rebuild(policy: Policy, node: Any, children: Iterable[Any]) -> Any:
        """A container like `node`, of children in flatten order."""

def make_policy(
    name: str,
    classify: Callable[[type], Rule | None],
    sort: Callable[[tuple[Hashable, ...]], Sequence[int]],
    *,
    comparable_keys: bool = False,
) -> Policy:
    """A policy that lives as long as the process.

    name: "module:global", where pickle finds it.
    sort: the indices of a dict's keys in flatten order; asked only if one is not built in.
    comparable_keys: also show `sort` built-in keys that Python may not order, so that it can raise.
    """

def map_static(f: Callable[[Any], Any], static: Any, /) -> Any: ...
def describe_path(keys: tuple[Hashable, ...], /) -> str: ...
def run_command(arguments: list[bytes], /) -> int: ...
def stack_columns(descriptor: Descriptor, trees: tuple[Any, ...], /) -> list[Any]: ...
def forget_classes() -> None: ...
def walk_memo() -> dict[int, Any]: ...
def set_tree_policy(
    none_is_leaf: bool, dataclass_is_leaf: bool, registry: str | None, policy: Policy, /
) -> None: ...
def restore_descriptor(policy: Policy, items: tuple[Any, ...], /) -> Descriptor: ...

_Encode: TypeAlias = Callable[[Any, bool], tuple[Any, str, str, object] | None]

def hand_over(**members: object) -> None: ...

class values:
    @staticmethod
    def dtype_bits(name: str, /) -> int: ...
    @staticmethod
    def is_key(key: object, /) -> bool: ...
    @staticmethod
    def meet_jax(array: type, /) -> None: ...
    @staticmethod
    def meet_numpy(ndarray: type, /) -> None: ...
    @staticmethod
    def meet_torch(tensor: type, parameter: type, strided: object, /) -> None: ...

class hashing:
    @staticmethod
    def hash(state: Any, check_types: bool, leaves: str, encode: _Encode, /) -> int: ...
    @staticmethod
    def equal(
        a: Any, b: Any, check_types: bool, leaves: str, encode: _Encode | None = None, /
    ) -> bool:
        """With an `encode`, live objects stand for their states."""
    @staticmethod
    def to_signature(args: Any, names: tuple[str, ...], encode: _Encode, /) -> Any: ...
    @staticmethod
    def is_callable_with(signature: Any, args: Any, encode: _Encode, /) -> bool: ...
    @staticmethod
    def explain(now: CacheKey, before: CacheKey, names: tuple[str, ...], /) -> str | None: ...

class caching:
    class Front:
        """Calling it returns `self._call(args, kwargs)`, unless `self._shortcut` has the result.

        That is None or `(signature, guards, {scalar key: digest}, {digest: entry}, [hits, ...])`.
        """

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    @staticmethod
    def survey(
        state: Any, leaves: str, any_order: bool, encode: _Encode, explains: bool, /
    ) -> tuple[CacheKey, str, tuple[Any, ...], list[Any]]:
        """A key, its digest without what counts by identity, those objects, and the arrays."""
    @staticmethod
    def objects_in(state: Any, /) -> list[Any]:
        """All but the scalars and tuples of a state that has no cycle, as often as each occurs."""
    @staticmethod
    def digest(text: str | bytes, /) -> str: ...
    @staticmethod
    def bind(
        signature: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any], /
    ) -> tuple[Any, ...] | None:
        """A value for each name, then `*args` and `**kwargs`. None if the call does not fit.

        A signature has the names, their defaults by name, how many are positional only and how
        many may be positional, and whether there are `*args` and `**kwargs`.
        """
    @staticmethod
    def scalar_key(
        signature: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any], /
    ) -> int | bytes | None: ...
    @staticmethod
    def holds(guards: list[tuple[Any, ...]], /) -> bool:
        """Whether each guard still finds the very same objects. A guard is one of:

        `(dict or class, name, value)` and `(cell, None, value)`, with no value for an absent one;
        `(dict or class, None, size)`; `(class, ..., bases)`; `(function, code, defaults, by name)`.
        """

class checkpoint:
    """A `loader` is a `_loader.Loader`. File names are as `os.fsencode` gives them."""

    class SaveOptions:
        def __init__(
            self,
            metadata: dict[str, str],
            durable: bool,
            threads: int,
            limits: Any,
            progress: Any,
            compress: bool,
            base: Any,
            /,
        ) -> None:
            """`base` is None, a `Part`, or a tuple around live state."""

    class LoadOptions:
        def __init__(
            self, verify: bool, threads: int, limits: Any, progress: Any, base: Any, /
        ) -> None: ...

    class Snapshot:
        """Copies of the states of several files. One thread at a time may use it."""

        def reserve(self, size: int, /) -> None: ...
        def take(self, states: dict[str, Any], options: checkpoint.SaveOptions, /) -> None: ...
        def write(self, key: str, file: bytes, metadata: dict[str, str], /) -> None: ...

    MAGIC: bytes

    @staticmethod
    def temporary_name() -> str: ...
    @staticmethod
    def is_temporary_name(name: str, /) -> bool: ...
    @staticmethod
    def sync(file_or_folder: bytes, /) -> None: ...
    @staticmethod
    def write_checksums(folder: bytes, names: list[bytes], /) -> None: ...
    @staticmethod
    def verify_checksums(folder: bytes, /) -> None: ...

    class Source:
        """A tensor that has not been read."""

        dims: tuple[int, ...]
        nbytes: int
        def read(self, offset: int, out: Any, /) -> None: ...
        def read_box(self, offsets: list[int], dims: list[int], dtype: Any, /) -> Any: ...

    class Part:
        """An open file, or a subtree of one."""

        kind: str
        type_name: str
        attributes: str
        size: int
        file: str
        def describe(self) -> str: ...
        def metadata(self) -> dict[str, str]: ...
        @property
        def has_checksums(self) -> bool: ...
        def verify(self) -> None: ...
        def at(
            self, path: str | tuple[Any, ...], /, by_prefix: bool = False
        ) -> checkpoint.Part: ...
        def cast(self, dtype: str, type_names: set[str], /) -> checkpoint.Part:
            """With the floating-point tensors that have these type names converted."""
        def keys(self) -> list[Any]: ...
        def spec(self) -> tuple[str, tuple[int, ...]] | None: ...
        def load(self, loader: Any, mapped: bool, /) -> Any: ...
        def static(self, loader: Any, /) -> Any: ...
        def rows(self, loader: Any, first: int, count: int, /) -> Any: ...

    class Storage(Protocol):
        """The C++ library's `Storage`, in Python. Each method may raise `OSError`."""

        def list(self, folder: str, /) -> Iterable[str]: ...
        def open(self, path: str, /) -> Any:
            """None, or an object with `size`, `batch_size`, `concurrency` and `pieces(offset,
            count)`, which gives those bytes as any number of buffers."""
        def write(self, path: str, fill: Callable[[Any], None], put: str, /) -> bool:
            """`fill` takes an object with `expect` and `write`. `put` names a `Storage::Put`."""
        def share(self, source: str, path: str, /) -> None: ...
        def abort_uploads(self, folder: str, is_dead: Callable[[str], bool], /) -> None: ...
        def remove(self, path: str, /) -> None: ...
        def label(self, path: str, /) -> str: ...

    Location: TypeAlias = bytes | tuple[checkpoint.Storage, str]
    """A local path, or a path in a storage."""

    class ShardedSave:
        """The coordinator's side of one save. Making it begins the attempt."""

        def __init__(
            self,
            folder: checkpoint.Location,
            options: dict[str, int | None],
            saving: checkpoint.SaveOptions,
            /,
        ) -> None: ...
        @property
        def token(self) -> int: ...
        def set_ranks(self, count: int, differing: list[str], partial: list[str], /) -> None: ...
        def commit(
            self,
            state: Any,
            encode: Callable[[Any, bool], Any],
            sharded: dict[str, Any],
            parts: list[Any],
            metric: float | None,
            live: list[int],
            options: checkpoint.SaveOptions,
            /,
        ) -> None:
            """`sharded` has the leaves that stand for each tensor. `encode` makes specs of them.

            A part is its digest and its slices, each a name, a leaf in the part, offsets and dims.
            The attempts whose tokens are in `live` are not cleared away.
            """
        def abandon(self) -> None: ...
        def take_warnings(self) -> list[str]: ...

    class Shards:
        """A step whose parts are opened when they are needed."""

        def __init__(
            self, folder: checkpoint.Location, options: checkpoint.LoadOptions, /
        ) -> None: ...
        def root(self) -> checkpoint.Part: ...
        def identity(self) -> tuple[int, int]: ...
        def verify_share(self, nth: int, count: int, /) -> None: ...
        def ranks(self) -> tuple[int, list[str], list[str]]:
            """The index's fields `ranks`, `differing` and `partial`."""
        def part(self, number: int, /) -> checkpoint.Part: ...
        def untied(self, path: tuple[Any, ...], /) -> int:
            """Equal for tied tensors."""
        def read(self, boxes: list[Any], /) -> None:
            """A box is a tensor's path, offsets, dims, and a buffer to fill, or None to verify."""

    class Manager:
        def __init__(
            self,
            folder: checkpoint.Location,
            options: dict[str, int | None],
            saving: checkpoint.SaveOptions,
            /,
        ) -> None: ...
        def save(
            self,
            step: int,
            state: Any,
            metric: float | None,
            saving: checkpoint.SaveOptions,
            call: Any,
            division: Any,
            /,
        ) -> None: ...
        def reserve(self, state: Any, saving: checkpoint.SaveOptions, division: Any, /) -> None: ...
        def lock(self) -> None: ...
        def is_saving(self) -> bool: ...
        def wait(self) -> None: ...
        def close(self) -> None: ...
        def steps(self) -> list[int]: ...
        def best_step(self) -> int | None: ...
        def history(self) -> list[tuple[Any, ...]]: ...
        def rewind(self, step: int, /) -> None: ...
        def delete(self, step: int, /) -> None: ...
        def read(
            self,
            label: bytes,
            step: int | None,
            use: Callable[[int, checkpoint.Part], None],
            damage: type[Exception],
            options: checkpoint.LoadOptions,
            /,
        ) -> None:
            """Offers `use` that step, or each from the newest on until it raises no `damage`."""
        def step_folder(self, step: int, /) -> bytes: ...
        def take_warnings(self) -> list[str]: ...

    @staticmethod
    def save_file(file: Location, state: Any, options: SaveOptions, /) -> None: ...
    @staticmethod
    def save_stream(
        write: Callable[[bytes], None], state: Any, options: SaveOptions, /
    ) -> None: ...
    @staticmethod
    def save_bytes(state: Any, options: SaveOptions, /) -> bytes: ...
    @staticmethod
    def holds_state(part: Part, state: Any, /) -> bool: ...
    @staticmethod
    def keeping_signal_action(number: int, change: Callable[[], object], /) -> None: ...
    @staticmethod
    def newest_step(run: Location, /) -> tuple[int | None, list[str]]:
        """That has an index; and warnings."""
    @staticmethod
    def step_name(step: int, /) -> str: ...
    @staticmethod
    def notes_of(tensors: list[Any], /) -> list[str]: ...
    @staticmethod
    def transfer(sources: list[Any], targets: list[Any], /) -> tuple[int, str] | None:
        """Overwrites host tensors as a restore would, or returns a fault and its number."""
    @staticmethod
    def write_part(
        folder: Location, token: int, number: int, tensors: dict[Any, Any], options: SaveOptions, /
    ) -> tuple[tuple[int, int], list[int]]:
        """Returns the part's digest, and the leaf of each tensor in it."""
    @staticmethod
    def open_file(file: Location, options: LoadOptions, /) -> Part: ...
    @staticmethod
    def load_plain(data: bytes, loader: Any, /) -> tuple[Any] | None: ...
    @staticmethod
    def open_shared(data: Any, options: checkpoint.LoadOptions, /) -> checkpoint.Part: ...
    @staticmethod
    def first_size(read: Callable[[int, int], Any], size: int, /) -> int: ...
    @staticmethod
    def open_buffer(data: Any, options: LoadOptions, /) -> Part: ...
    @staticmethod
    def open_ranges(
        read: Callable[[int, int], Any], name: bytes, size: int, options: LoadOptions, /
    ) -> Part:
        """`read(offset, count)` returns up to that many bytes, and none only at the end."""
    @staticmethod
    def diff(
        a: Any, b: Any, subtree: Any, check_types: bool, options: checkpoint.LoadOptions, /
    ) -> list[tuple[Any, Any, str, tuple[Any, ...]]]:
        """Of parts or states: each path, status, line of text, and the figures if there are any."""
    @staticmethod
    def outline(
        part: Part, renames: list[tuple[Any, Any]], sketch: Any, /
    ) -> dict[tuple[Any, ...], Any]:
        """By path: a container's keys in a list, a tensor's dtype and dims, or None."""
    @staticmethod
    def restore(
        part: Part, like: Any, hooks: Any, options: dict[str, Any], /
    ) -> tuple[tuple[Any, ...], str | None]:
        """The fields of the report, and why the restore failed if it did."""
    @staticmethod
    def convert(
        source: checkpoint.Location,
        target: checkpoint.Location,
        subtree: object,
        lossy: bool,
        replace: bool,
        compress: bool,
        max_shard_size: int,
        base: Any,
        progress: Any,
        /,
    ) -> list[str]: ...

class messages:
    """python/src/messages. `make_loader()` gives a `Loader`."""

    @staticmethod
    def set_leaf_encoder(encode: Callable[[Any, bool], Any], /) -> None: ...

    class Schema:
        @staticmethod
        def of(example: Any, make_loader: Callable[[], Any], /) -> messages.Schema: ...
        @staticmethod
        def load(data: Any, make_loader: Callable[[], Any], limits: Any, /) -> messages.Schema: ...
        @staticmethod
        def size_of(data: Any, /) -> int: ...
        def learn(self, state: Any, /) -> None: ...
        def dump(self) -> bytes: ...
        def digest(self) -> str: ...
        def size(self) -> int | None: ...
        def describe(self) -> str: ...
        def encode(self, state: Any, /) -> bytes: ...
        def encode_into(self, buffer: Any, state: Any, /) -> int: ...
        def encode_batch(self, batch: Any, /) -> list[bytes]: ...
        def decode(self, data: Any, /) -> Any: ...
        def view(self, data: Any, /) -> Any: ...
        def decode_into(self, data: Any, out: Any, /) -> bool: ...
        def decode_batch(self, messages: Any, out: Any, /) -> Any:
            """Returns `out` if it could write to that, and else a new batch."""

    class Sender:
        def __init__(self, write: Callable[[bytes], object], /) -> None: ...
        def send(self, state: Any, /) -> None: ...
        def close(self) -> None: ...

    class Receiver:
        def __init__(
            self,
            read: Callable[[int], bytes],
            make_loader: Callable[[], Any],
            message_bytes: int,
            schemas: int,
            schema_bytes: int,
            limits: Any,
            stop_at_end: bool,
            /,
        ) -> None: ...
        def receive(self) -> tuple[Any] | None: ...

    class Log:
        def __init__(
            self, name: bytes, appends: bool, make_loader: Callable[[], Any], limits: Any, /
        ) -> None: ...
        def size(self) -> int: ...
        def sync(self) -> None: ...
        def close(self) -> None: ...
        def verify(self) -> None: ...
        def append(self, state: Any, /) -> int: ...
        def read(self, record: Any, /) -> Any: ...
        def batch(self, records: tuple[Any, ...], out: Any, /) -> Any: ...
