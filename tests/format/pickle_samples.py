"""The objects whose pickles are frozen in pickles-0.1, and the classes of users that those name.

The pickles name this module, so it keeps its name and its classes. To freeze the pickles of another
release, install it and run `python -c "import pickle_samples as s; s.freeze('pickles-X.Y')"` here.
"""

import collections
import contextlib
import dataclasses
import enum
import io
import pickle
import types
from pathlib import Path

import attrs
import numpy as np

import nestbuf

Point = collections.namedtuple("Point", "x y")
Mode = enum.Enum("Mode", "TRAIN EVAL", module=__name__)


@dataclasses.dataclass
class Config:
    rate: object
    name: str = dataclasses.field(default="a", metadata={"static": True})


@attrs.define
class Pair:
    left: object
    right: object


class Table(dict):
    pass


@dataclasses.dataclass
class Box:
    content: object
    label: str


class Sequence(Box):
    pass


class Fields(Box):
    pass


class Keyed(Box):
    pass


class Whole(Box):
    pass


@contextlib.contextmanager
def registered():
    def functions(cls):
        return lambda box: (box.content, box.label), lambda label, content: cls(content, label)

    nestbuf.register_node(Sequence, *functions(Sequence))
    nestbuf.register_node(Fields, *functions(Fields), fields=["f"])
    nestbuf.register_node(Keyed, *functions(Keyed), mapping=True)
    nestbuf.register_composite(Whole, *functions(Whole))
    try:
        yield
    finally:
        for cls in Sequence, Fields, Keyed, Whole:
            nestbuf.unregister_node(cls)


def containers():
    """One of each kind of node. Call it within `registered`."""
    ordered, table = collections.OrderedDict(b=1, a=2), Table(k=3)
    ordered._metadata, table.note = {"version": 1}, "n"
    return {
        "list": [4, (5, None), [], {}],
        "keys": {"z": 6, 1: 7, None: 8, (1, "a"): 9, b"b": 10, 0.5: 11},
        "ordered": ordered,
        "subclass": table,
        "default": collections.defaultdict(list, a=12),
        "deque": collections.deque([13], maxlen=4),
        "namedtuple": Point(14, 15),
        "attrs": Pair(16, 17),
        "dataclass": Config(18, "b"),
        "registered": [
            Sequence((19,), "s"),
            Fields((20,), "f"),
            Keyed({"k": 21}, "k"),
            Whole([22], "w"),
        ],
    }


POLICIES = [
    {"none_is_leaf": none, "dataclass_is_leaf": dataclass}
    for none in (True, False)
    for dataclass in (True, False)
]


def typed_state():
    """What comes back as stand-ins where the classes are not known."""
    boxes = containers()["registered"]
    return [Point(1, 2), Config(0.5, "b"), Table(k=3), Mode.EVAL, *boxes]


ERRORS = [
    "CorruptError",
    "DepthError",
    "Error",
    "LimitError",
    "NewerFormatError",
    "NotFoundError",
    "RestoreError",
    "StructureError",
    "StructureTypeError",
    "UnsupportedError",
    "UsageError",
    "WrongFormatError",
]

FUNCTIONS = [
    "cache_key",
    "cached",
    "convert",
    "dumps",
    "is_callable_with",
    "load",
    "loads",
    "module_leaves",
    "module_leaves_with_path",
    "open",
    "ravel",
    "register_composite",
    "register_dataclass",
    "register_leaf",
    "register_node",
    "register_node_class",
    "restore",
    "save",
    "stack",
    "structural_equal",
    "structural_hash",
    "to_signature",
    "tree_broadcast",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_with_path",
    "tree_reduce",
    "tree_structure",
    "tree_transpose",
    "tree_unflatten",
    "unregister_leaf",
    "unregister_node",
    "unstack",
    "CacheKey",
    "CheckpointManager",
    "Descriptor",
    "Reader",
]


def _raised(call):
    try:
        call()
    except nestbuf.Error as error:
        return error
    raise AssertionError("nothing was raised")


def _samples():
    from nestbuf import distributed

    with registered():
        yield "descriptors", [nestbuf.tree_structure(containers(), **p) for p in POLICIES]
        data = nestbuf.dumps(typed_state())
    stand_ins = nestbuf.loads(data)
    yield "stand_ins", stand_ins
    yield "leaf_descriptor", nestbuf.tree_structure(0)
    specs = nestbuf.TensorSpec("float32", (None, 3), "x"), nestbuf.TensorSpec("bfloat16")
    yield "signature", [*specs, nestbuf.UNKNOWN]
    limits = nestbuf.Limits(max_depth=5, max_leaves=60, max_nodes=700)
    yield "limits", limits
    yield "cache_info", nestbuf.CacheInfo(1, 2, 3, 4)
    yield "errors", [getattr(nestbuf, name)("why") for name in ERRORS]

    saved = nestbuf.dumps({"a": 1, "old": 2, "c": np.ones(1, "f4"), "m": np.ones(2), "f": [3]})
    like = {"a": 0, "new": 4, "c": np.zeros(1), "m": np.zeros(3), "f": None}
    allowed = dict.fromkeys(["allow_missing", "allow_unexpected", "allow_mismatched", "cast"], True)
    state, report = restored = nestbuf.restore(nestbuf.open(io.BytesIO(saved)), like, **allowed)
    yield "restored", type(restored)({"a": state["a"]}, report)
    yield "restore_error", _raised(lambda: nestbuf.loads(saved, like))
    yield "corrupt_error", _raised(lambda: nestbuf.loads(saved[:100]))
    yield "structure_error", _raised(lambda: nestbuf.tree_map(max, {"a": [0]}, {"a": [0, 1]}))
    yield "drop_in_error", _raised(lambda: nestbuf.nest.flatten(_cycle()))

    yield "functions", {name: getattr(nestbuf, name) for name in FUNCTIONS}
    yield (
        "drop_ins",
        {
            (module, name): member
            for module in ("nest", "data_nest", "tree")
            for name, member in vars(getattr(nestbuf, module)).items()
            if name in getattr(nestbuf, module).__all__
            and isinstance(member, types.FunctionType | types.BuiltinFunctionType)
        },
    )
    writer = distributed.Writer("run", step=3, durable=False, metadata={"by": "me"})
    yield "distributed", (writer, distributed.Reader("run", step=3), distributed.latest_step)


def _cycle():
    items = []
    items.append(items)
    return items


def freeze(folder):
    Path(folder).mkdir(exist_ok=True)
    for name, value in _samples():
        Path(folder, f"{name}.pickle").write_bytes(pickle.dumps(value, 4))
