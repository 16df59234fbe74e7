"""How a state becomes a nest of scalars and tensors, for hashing and for saving alike."""

from __future__ import annotations

import contextvars
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

from .. import _core
from .._annotations import is_class
from .._core import Rule
from .._errors import UnsupportedError, UsageError
from .._frameworks import FRAMEWORKS, framework_of
from .._frameworks.holders import Holder
from .._frameworks.interface import Deferred, Framework
from .._frameworks.type_rows import Leaf, Node, Stored, locate
from .._specs import UNKNOWN, TensorSpec
from .._trees import pytrees, registry
from .._trees.dict_subclasses import dict_subclass_rule, is_constructed
from .._trees.records import record_of
from . import functions, known_types, libraries, live, numpy_types, records, stand_ins, static_code
from .guards import checked_rule
from .substitute_keys import StandIns

T = TypeVar("T")

Encoded: TypeAlias = tuple[Any, ...]
"""The stored value, its type name, its attributes, and what stands for the type in this process.
A note may follow."""

Encoder: TypeAlias = Callable[[Any, bool], Encoded | None]
"""Given a leaf, and whether it is in static data."""

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
meta_as_spec = contextvars.ContextVar("meta_as_spec", default=False)
"""Whether a template's tensor on `meta` is a spec, and so takes one that was saved on `meta`."""
_registered: dict[type, Leaf] = {}
_rows: weakref.WeakKeyDictionary[type, Leaf | None] = weakref.WeakKeyDictionary()


def split_name(type_name: str) -> tuple[str, str]:
    """A name and its parameter: "enum[Color]" gives "enum" and "Color"."""
    name, _, parameter = type_name.partition("[")
    return name, parameter.removesuffix("]")


def _takes(place: str | type, cls: type, subclasses: bool = False) -> bool:
    base = locate(place, False) if isinstance(place, str) else place
    return base is cls or (subclasses and base is not None and issubclass(cls, base))


def _leaves() -> Iterator[Leaf]:
    yield from known_types.LEAVES
    for framework in FRAMEWORKS.values():
        yield from framework.leaves


def _nodes() -> Iterator[Node]:
    yield from known_types.NODES
    for framework in FRAMEWORKS.values():
        yield from framework.nodes


def _find_row(cls: type) -> Leaf | None:
    if cls in _registered:
        return _registered[cls]
    if _takes("numpy:generic", cls, True) and cls.__module__ in ("numpy", "ml_dtypes"):
        return numpy_types.scalar_row("generic")
    rows = (*_leaves(), *libraries.leaves(cls.__module__))
    return next((row for row in rows if _takes(row.place, cls, row.subclasses)), None)


def leaf_named(name: str) -> Leaf | None:
    """The row for a type name without its parameter."""
    for row in (*_registered.values(), *_leaves(), *libraries.leaves(name)):
        if row.name == name:
            return row
    module, _, dtype = name.partition(".")
    return numpy_types.scalar_row(dtype) if module == "numpy" else None


def node_named(type_name: str) -> Node | None:
    """The row for a container's type name, unless it has the rule that the tree functions use."""
    name, parameter = split_name(type_name)
    if name == "flax.nnx.Variable":
        return Node("flax.nnx:Variable", known_types.variable_rule(parameter))
    for framework in FRAMEWORKS.values():
        if (row := framework.composite) is not None and row.rule.name == type_name:
            return Node(row.place, _or_stand_in(row.rule))
    rows = (*_nodes(), *known_types.FILE_NODES, *libraries.nodes(name), *libraries.values(name))
    return next((row for row in rows if row.rule.name == type_name), None)


def library_rule(cls: type) -> Rule | None:
    """For a data library's class, such as `DataFrame`. Only `EXPANDING` takes those apart."""
    if cls in _registered:
        return None
    return next((row.rule for row in libraries.values(cls.__module__) if row.place is cls), None)


def _library_rule_of(leaf: Any) -> Rule | None:
    row = _row_of(type(leaf))
    if row is None:
        return library_rule(type(leaf))
    return libraries.rule_for_array(leaf) if row.name == "numpy.ndarray" else None


def is_opaque(cls: type) -> bool:
    """Whether its objects are neither containers nor leaves that have an encoding."""
    return cls not in _SCALARS and _row_of(cls) is None and not EXPANDING.is_node(cls)


def holder_of(cls: type) -> type[Holder] | None:
    """For a class of live objects. One that is a container or has an encoding is none."""
    return live.holder_for(cls) if is_opaque(cls) else None


def _row_of(cls: type) -> Leaf | None:
    try:
        return _rows[cls]
    except KeyError:
        return _rows.setdefault(cls, _find_row(cls))


def encode(leaf: Any, in_static: bool = False) -> Encoded | None:
    """Raises `UnsupportedError` for a leaf with no faithful encoding. None for a container."""
    cls = type(leaf)
    row = _row_of(cls)
    if (row is None or row.name == "numpy.ndarray") and _library_rule_of(leaf) is not None:
        return None
    if row is None:
        if cls in _SCALARS:
            return leaf, "", "", None
        hint = "pass its state_dict(), or " if hasattr(cls, "state_dict") else ""
        hint = "use nestbuf.distributed, or " if hasattr(cls, "full_tensor") else hint
        hint = "pass str() of it, or " if isinstance(leaf, str) else hint
        raise UnsupportedError(
            f"no rule for {cls.__module__}.{cls.__qualname__}: {hint}"
            "use nestbuf.register_leaf or nestbuf.register_node"
        )
    stored = row.encode(leaf)
    # The extension encodes most arrays by itself, and gives them no token.
    token = None if row.is_array else cls
    if type(stored) is not Stored:
        return None if row.is_array else (stored, row.name, "", token)
    name = row.name if stored.name is None else stored.name
    full_name = f"{name}[{stored.parameter}]" if stored.parameter else name
    encoded = stored.value, full_name, stored.attributes, token
    return (*encoded, stored.note) if stored.note else encoded


def encode_for_file(leaf: Any, in_static: bool) -> Encoded | None:
    """A function in static data is left out, for a template to supply."""
    left_out = UNKNOWN, "callable", "", None
    if in_static and leaf is UNKNOWN:  # It is what a load without a template made of a function.
        return left_out
    try:
        return encode(leaf)
    except UnsupportedError:
        if in_static and static_code.is_code(leaf):
            return left_out
        raise


def encode_for_save(leaf: Any, in_static: bool) -> Encoded | None:
    """A live object is refused, upon which the extension flattens the state again by `LIVE`."""
    try:
        return encode_for_file(leaf, in_static)
    except UnsupportedError:
        if not in_static and (holder := holder_of(type(leaf))) is not None:
            holder(leaf).settle()
        raise


def encode_for_template(leaf: Any, in_static: bool) -> Encoded | None:
    """A data library's value counts as None, and so is replaced by the whole of the saved one.

    Its parts are not the caller's to write to, and their sizes depend on its contents.
    A tensor on `meta` counts as an array, which nothing reads, since the core ties no specs.
    """
    encoded = encode_for_file(leaf, in_static)
    is_spec = encoded is not None and type(encoded[0]) is TensorSpec and not meta_as_spec.get()
    if encoded and is_spec and (owner := framework_of(leaf)) is not None and owner.is_mutable:
        info = owner.describe(leaf)
        return Deferred(info.dtype, info.dims, owner.reader(leaf), info.identity), *encoded[1:]
    return (None, "", "", None) if encoded is None and _library_rule_of(leaf) else encoded


def register_leaf(
    cls: type[T],
    encode: Callable[[T], Any],
    decode: Callable[[Any], T] | None = None,
    *,
    name: str | None = None,
) -> None:
    """Lets objects of exactly this class be hashed and saved, as leaves.

    `encode(leaf)` returns a scalar or an array that says all there is to the leaf; for several
    parts use `register_node`. `decode` undoes it on loading, and gets an array as NumPy's.
    `name` stands for the class in files and digests, and defaults to its own.
    """
    if not is_class(cls):
        raise TypeError(f"expected a class, not a {type(cls).__name__}")
    if not callable(encode) or not (decode is None or callable(decode)):
        raise TypeError("encode and decode must be callable")
    name = name or cls.__name__
    if cls in (*_SCALARS, list, tuple, dict) or any(_takes(row.place, cls) for row in _leaves()):
        raise UsageError(f"{cls.__name__} is built in and cannot be registered")
    if cls in _registered:
        raise UsageError(f"{cls.__name__} is already registered: call unregister_leaf first")
    if "[" in name or leaf_named(name) is not None:
        raise UsageError(f"the name {name!r} is taken or has a bracket: pass another as name=")
    _registered[cls] = Leaf(
        name,
        cls,
        functools.partial(_encode_registered, encode),
        None if decode is None else functools.partial(_decode_registered, decode),
    )
    _forget_classes()


def unregister_leaf(cls: type) -> None:
    """Undoes `register_leaf`."""
    if _registered.pop(cls, None) is None:
        raise UsageError(f"{cls.__name__} is not registered")
    _forget_classes()


def _forget_classes() -> None:
    _rows.clear()
    _core.forget_classes()


def _encode_registered(user_encode: Callable[[Any], Any], leaf: Any) -> Stored:
    value = user_encode(leaf)
    cls = type(value)
    inner = encode(value) if cls in _SCALARS or (_row_of(cls) and cls is not type(leaf)) else None
    if inner is None:
        raise UnsupportedError(
            f"the encode function of {type(leaf).__name__} returned a {cls.__name__}, "
            "not a scalar or an array"
        )
    return Stored(inner[0], inner[1], inner[2])


def _decode_registered(decode: Callable[[Any], Any], cls: type, value: Any, inner: str) -> Any:
    name, parameter = split_name(inner)
    row = leaf_named(name)
    if row is not None and row.decode is not None and row.find() is not None:
        value = row.decode(row.find(), value, parameter)
    return decode(value)


def _is_data(value: object) -> bool:
    """Whether it is anything but code, or an object that has no encoding."""
    leaves = POLICY.leaves(value)
    return not any(is_opaque(type(leaf)) or is_class(leaf) for leaf in leaves)


def classify(cls: type) -> Rule | None:
    """The rule of a class, or None if its objects are leaves."""
    if cls in _registered or cls is TensorSpec or _takes("enum:Enum", cls, True):
        return None
    rule = registry.registry.get(cls) or _built_in_rule(cls)
    record = record_of(rule)
    return None if record is not None and record.holds_more else rule


def _built_in_rule(cls: type) -> Rule | None:
    if library_rule(cls) is not None:  # One of SciPy's classes is also a dict.
        return None
    if _takes("flax.nnx:Variable", cls, True):
        return known_types.variable_rule(cls.__name__)
    for row in (*_nodes(), *libraries.nodes(cls.__module__)):
        if _takes(row.place, cls):
            return checked_rule(row.rule)
    if issubclass(cls, dict) and is_constructed(cls) and not stand_ins.is_stand_in(cls):
        return dict_subclass_rule(cls, _is_data)
    return registry.classify(cls, dataclass_is_leaf=False)


def _classify_whole(cls: type) -> Rule | None:
    rule = classify(cls)
    record = record_of(rule)
    return records.whole_rule(record) if record is not None and record.is_open else rule


def _is_set(node: Any) -> bool:
    cls = type(node)
    return cls in (set, frozenset) and cls not in _registered and cls not in registry.registry


def keyed_rule(rule: Rule) -> Rule:
    """The rule for a dict that has a key which the format cannot hold."""

    def split(node: Any) -> tuple[Any, Any]:
        source, static = (node, None) if rule.split is None else rule.split(node)
        items = {stand_in_for(key): source[key] for key in source}
        if len(items) != len(source):
            raise UnsupportedError("two of the dict's keys would be stored alike")
        return items, (tuple(in_key_order(source)), static)

    def join(cls: type, static: Any, children: dict[Any, Any]) -> Any:
        keys = {stand_in_for(key): key for key in static[0]}
        items = {keys[stand_in]: child for stand_in, child in children.items()}
        return items if rule.join is None else rule.join(cls, static[1], items)

    return Rule("dict", f"keyed[{rule.name}]", ordered=rule.ordered, split=split, join=join)


@functools.cache
def _or_stand_in(rule: Rule) -> Rule:
    """No composite array can hold the specs of a signature, so a stand-in holds those."""

    def join(cls: type, static: Any, parts: dict[str, Any]) -> Any:
        maker: Any = checked_rule(rule)
        if any(isinstance(part, TensorSpec) for part in parts.values()):
            holder = stand_ins.container_class("composite", rule.name, False, None)
            cls, maker = holder, holder.__nestbuf_rule__
        return maker.join(cls, static, parts)

    return Rule("composite", rule.name, split=rule.split, join=join)


def _classify_array(cls: type) -> Rule | None:
    """For a class some of whose arrays are composites, a rule that chooses for each array."""
    for framework in FRAMEWORKS.values():
        rows = (row for row in framework.leaves if row.is_array)
        if framework.composite is not None and any(_takes(row.place, cls) for row in rows):
            rule, is_composite = _or_stand_in(framework.composite.rule), framework.is_composite
            return Rule("composite", choose=lambda x: rule if is_composite(x) else None)  # noqa: B023
    return None


def _by_keys(rule: Rule, keyed: Rule, node: Any) -> Rule:
    source = node if rule.split is None else rule.split(node)[0]
    return rule if all(map(_core.values.is_key, source)) else keyed


def _classify_container(cls: type) -> Rule | None:
    rule = _classify_whole(cls) or _classify_array(cls)
    if rule is None or rule.kind != "dict":
        return rule
    return Rule("dict", choose=functools.partial(_by_keys, rule, keyed_rule(rule)))


def _file_rule(cls: type) -> Rule | None:
    return next((row.rule for row in known_types.FILE_NODES if _takes(row.place, cls)), None)


def pytree_owner(cls: type) -> Framework | None:
    """The framework whose registry decides how a class is saved, where nothing else does."""
    is_free = is_opaque(cls) and not holder_of(cls) and not _file_rule(cls)
    return pytrees.owner_of(cls) if is_free else None


def rule_in_files(node: Any) -> Rule | None:
    """As `classify`, but also for what only files and digests take apart."""
    cls = type(node)
    if (rule := classify(cls)) is not None or not is_opaque(cls):
        return rule
    owner = pytree_owner(cls)
    return _file_rule(cls) if owner is None else pytrees.rule_of(owner, node)


def _is_function(leaf: Any) -> bool:
    if is_class(leaf):
        return not known_types.is_value_class(leaf)
    is_code = is_opaque(type(leaf)) and static_code.is_code(leaf)
    return is_code and not pytrees.owner_of(type(leaf))


def _classify_for_files(cls: type, otherwise: Callable[[type], Rule | None]) -> Rule | None:
    if is_opaque(cls):  # It is asked for each object, as its class may be registered late.
        return Rule("record", choose=rule_in_files)
    record = record_of(classify(cls))
    if record is not None and not record.is_tuple and pytrees.owner_of(cls):
        return records.whole_rule(record, lambda values: functions.marked(values, _is_function))
    return otherwise(cls)


def _classify_template(cls: type) -> Rule | None:
    if holder_of(cls) is None:
        return _classify_for_files(cls, _classify_container)
    return Rule("composite", choose=lambda node: live.rule_in_template.get()(node))


def _classify_expanding(cls: type) -> Rule | None:
    if (row := _row_of(cls)) is not None and row.name == "numpy.ndarray":
        return Rule("composite", choose=libraries.rule_for_array)
    return _classify_container(cls) or library_rule(cls)


def _rule_of_state(holder: type[Holder], node: Any) -> Rule:
    """Takes a live object apart as if it were its state, so that the two give the same file."""
    state = holder(node).state()
    rule = classify(type(state))
    if rule is None or rule.kind not in ("dict", "list", "tuple"):
        raise UnsupportedError(
            f"the state_dict() of a {type(node).__name__} gave a {type(state).__name__}, not a dict"
        )
    if rule.kind == "dict":
        rule = _by_keys(rule, keyed_rule(rule), state)
    parts = (state, None) if rule.split is None else rule.split(state)
    return Rule(rule.kind, rule.name, ordered=rule.ordered, split=lambda _: parts)


def _classify_live(cls: type) -> Rule | None:
    if (holder := holder_of(cls)) is None:
        return _classify_for_files(cls, _classify_expanding)
    return Rule("dict", choose=functools.partial(_rule_of_state, holder))


# A state is first flattened by `POLICY`. If it has a composite array, or a key that the format
# lacks, it is flattened again by `EXPANDING`. So `POLICY` need not sort such keys.
POLICY = _core.make_policy(
    f"{__name__}:POLICY", _classify_whole, lambda keys: list(range(len(keys)))
)
EXPANDING = _core.make_policy(f"{__name__}:EXPANDING", _classify_expanding, registry.sort_keys)
TEMPLATE = _core.make_policy(f"{__name__}:TEMPLATE", _classify_template, registry.sort_keys)
"""As `LIVE`, but the values of data libraries stay whole: see `encode_for_template`."""
LIVE = _core.make_policy(f"{__name__}:LIVE", _classify_live, registry.sort_keys)
"""As `EXPANDING`, and live objects stand for their states and frameworks' containers for their
parts. A cache's keys must not use it, since a result can depend on more of an object than that."""

_STAND_INS = StandIns(POLICY, encode, _is_set)
stand_in_for = _STAND_INS.key_for
in_key_order = _STAND_INS.in_order
