import collections
import dataclasses
import pickle
import time

import attrs
import numpy as np
import pytest
import torch

import nestbuf
from nestbuf import tree_leaves, tree_leaves_with_path, tree_map, tree_structure


def double(leaf):
    return leaf * 2


@dataclasses.dataclass
class Box:
    content: object
    label: object = None


def register_box(**options):
    nestbuf.register_node(
        Box,
        lambda box: (box.content, box.label),
        lambda label, content: Box(content, label),
        **options,
    )


@pytest.fixture
def box():
    yield
    nestbuf.unregister_node(Box)
    assert tree_leaves(Box([1])) == [Box([1])]


@pytest.mark.parametrize(
    "tree",
    [
        collections.Counter({2: 1}),
        collections.OrderedDict(b=1, a=2),
        collections.defaultdict(list, b=1, a=2),
        collections.defaultdict(None, a=2),
        collections.deque([1, 2], maxlen=3),
        torch.ones(2).max(0),
    ],
    ids=lambda tree: type(tree).__name__,
)
def test_containers_come_back_as_they_were(tree):
    leaves, descriptor = nestbuf.tree_flatten(tree)
    assert len(leaves) == len(tree)
    assert repr(pickle.loads(pickle.dumps(descriptor)).unflatten(leaves)) == repr(tree)


def test_other_collections_are_leaves():
    leaves = ["ab", b"ab", {1}, range(2), torch.Size([2]), time.gmtime(0), collections.UserDict()]
    assert tree_leaves(leaves) == leaves


def test_an_ordered_dict_flattens_sorted_and_keeps_its_order():
    tree = collections.OrderedDict(a=1, b=2, c=3)
    tree.move_to_end("a")
    assert tree_leaves(tree) == [1, 2, 3]
    assert list(tree_map(double, tree).items()) == [("b", 4), ("c", 6), ("a", 2)]
    assert tree_map(max, {"a": 0, "b": 0, "c": 9}, tree) == {"a": 1, "b": 2, "c": 9}


def test_a_state_dict_keeps_its_metadata():
    state = torch.nn.BatchNorm1d(2).state_dict()
    mapped = tree_map(torch.clone, state)
    assert type(mapped) is type(state) and list(mapped) == list(state)
    assert mapped._metadata == state._metadata
    assert tree_structure(mapped) == tree_structure(state)


def test_dict_subclasses_keep_their_attributes():
    class Named(dict):
        __slots__ = ("name",)

        def __init__(self, name, **items):
            super().__init__(items)
            self.name = name

    mapped = tree_map(double, Named("n", a=1))
    assert (type(mapped), mapped.name, mapped) == (Named, "n", {"a": 2})


def test_attributes_that_mirror_items_follow_them():
    class Own(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    class Mirrored(dict):
        def __init__(self, **items):
            super().__init__(items)
            vars(self).update(items)

    for cls in (Own, Mirrored):
        mapped = tree_map(double, cls(a=1))
        assert mapped.a == mapped["a"] == 2


def test_a_dict_subclass_that_pickles_its_own_way_is_constructed():
    class Indexed(dict):
        def __init__(self, items):
            super().__init__(items)
            self.total = sum(self.values())

        def __reduce__(self):
            return Indexed, (dict(self),)

    assert tree_map(double, Indexed({"a": 1, "b": 2})).total == 6


def test_a_named_tuple_subclass_with_its_own_constructor():
    class Square(collections.namedtuple("Size", "w h")):
        def __new__(cls, side):
            return super().__new__(cls, side, side)

    assert tree_map(double, Square(1)) == Square(2)


def test_attrs():
    @attrs.frozen(kw_only=True)
    class Layer:
        w: int = attrs.field(converter=lambda value: value + 1)
        _hidden: int
        late: int = attrs.field(init=False, default=5)

    layer = Layer(w=0, hidden=3)
    assert tree_leaves_with_path(layer) == [(("w",), 1), (("_hidden",), 3), (("late",), 5)]
    assert attrs.astuple(tree_map(double, layer)) == (2, 6, 10)
    assert tree_leaves(Layer) == [Layer]


def test_a_dataclass_is_a_node_on_request(box):
    assert tree_leaves(Box(1, 2)) == [Box(1, 2)]
    expected = [(("content",), 1), (("label",), 2)]
    assert tree_leaves_with_path(Box(1, 2), dataclass_is_leaf=False) == expected
    nestbuf.register_dataclass(Box)
    assert tree_leaves_with_path(Box(1, 2)) == expected


def test_static_and_derived_fields_of_a_dataclass():
    @nestbuf.register_dataclass
    @dataclasses.dataclass(frozen=True)
    class State:
        step: int
        name: str = dataclasses.field(metadata={"static": True})
        apply: object = dataclasses.field(default=abs, metadata={"pytree_node": False})

        def __post_init__(self):
            object.__setattr__(self, "next_step", self.step + 1)

    mapped = tree_map(double, State(2, "a"))
    assert mapped == State(4, "a") and mapped.next_step == 3  # It is passed on, not made anew.
    with pytest.raises(nestbuf.StructureError, match=r"static data .*'a'.* against .*'b'"):
        tree_map(max, State(1, "a"), State(1, "b"))


def test_dataclasses_that_only_look_alike_do_not_pair():
    other = dataclasses.make_dataclass("Box", ["content", "label"])
    with pytest.raises(nestbuf.StructureTypeError):
        tree_map(max, Box(1, 2), other(1, 2), dataclass_is_leaf=False)


@pytest.mark.parametrize(
    ("options", "content", "paths"),
    [
        ({}, (1, 2), [(0,), (1,)]),
        ({"fields": ["v", "u"]}, (1, 2), [("v",), ("u",)]),
        ({"mapping": True}, {"v": 2, "u": 1}, [("u",), ("v",)]),
    ],
)
def test_registered_nodes(box, options, content, paths):
    register_box(**options)
    tree = Box(content, "label")
    assert tree_leaves_with_path(tree) == list(zip(paths, [1, 2], strict=True))
    assert tree_map(double, tree) == Box(tree_map(double, content), "label")
    descriptor = tree_structure(tree)
    assert pickle.loads(pickle.dumps(descriptor)) == descriptor
    assert descriptor != tree_structure(Box(content, "other"))


def test_a_composite_adds_no_path_step(box):
    nestbuf.register_composite(Box, lambda b: (b.content, b.label), lambda s, c: Box(c, s))
    tree = [Box({"values": 1}, (3, 3)), Box(2)]
    assert tree_leaves_with_path(tree) == [((0, "values"), 1), ((1,), 2)]
    assert tree_map(double, tree) == [Box({"values": 2}, (3, 3)), Box(4)]


def test_a_class_with_the_methods_of_jax():
    @nestbuf.register_node_class
    class Pair(list):
        def tree_flatten(self):
            return iter(self), None

        @classmethod
        def tree_unflatten(cls, static, children):
            return cls(children)

    mapped = tree_map(double, Pair([1, 2]))
    assert type(mapped) is Pair and mapped == [2, 4]


@pytest.mark.parametrize("static", [np.ones(2), (torch.ones(2),), [bytearray(1)]])
def test_static_data_that_cannot_be_compared_is_refused_at_once(box, static):
    register_box()
    with pytest.raises(nestbuf.UnsupportedError, match="at a/0: static data cannot hold"):
        tree_structure({"a": [Box([1], static)]})


def test_static_data_is_not_shared(box):
    register_box()
    label = ["a"]
    descriptor = tree_structure(Box([1], label))
    label.append("b")
    descriptor.unflatten([1]).label.append("c")
    assert descriptor.unflatten([1]).label == ["a"]


def test_bad_registrations(box):
    register_box(fields=["only"])
    with pytest.raises(nestbuf.UsageError, match="already registered"):
        register_box()
    with pytest.raises(nestbuf.UsageError, match="at 0: Box has 1 field but 2 items"):
        tree_leaves([Box([1, 2])])
    with pytest.raises(nestbuf.UsageError, match="mapping=True"):
        tree_leaves(Box({"only": 1}))
    with pytest.raises(nestbuf.UsageError, match="built in"):
        nestbuf.register_node(dict, tuple, dict)
    with pytest.raises(nestbuf.UsageError, match="not registered"):
        nestbuf.unregister_node(set)


def test_a_descriptor_outlives_its_registration():
    register_box()
    descriptor = tree_structure(Box([1]))
    pickled = pickle.dumps(descriptor)
    nestbuf.unregister_node(Box)
    assert descriptor.unflatten([2]) == Box((2,))
    with pytest.raises(nestbuf.UsageError, match="register it first"):
        pickle.loads(pickled)
