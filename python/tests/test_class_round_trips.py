"""Objects of the user's classes come back as they were, or are refused with the cause."""

import collections
import copy
import dataclasses
import enum
import functools
import io
import json
import pickle
import random

import attrs
import numpy as np
import pytest
import torch

import nestbuf
from nestbuf import cache_key, dumps, loads

STATIC = {"static": True}


def mapped(tree, f=lambda leaf: leaf):
    return nestbuf.tree_map(f, tree, dataclass_is_leaf=False)


def every_way(value):
    """What an identity map, a load by class and a load into a template give."""
    data = dumps(value)
    return mapped(value), loads(data, types=[type(value)]), loads(data, like=value)


@dataclasses.dataclass
class Image:
    pixels: np.ndarray

    def __post_init__(self):
        self.pixels /= 255


def test_post_init_does_not_run_again():
    image = Image(np.array([255.0]))
    assert [each.pixels.tolist() for each in (*every_way(image), image)] == [[1.0]] * 4
    assert mapped(image, lambda x: x + 1).pixels.tolist() == [2.0]


def test_converters_and_validators_do_not_run_again():
    @attrs.frozen(cache_hash=True)
    class Rate:
        value: float = attrs.field(converter=lambda x: x / 2, validator=attrs.validators.gt(0))

        @functools.cached_property
        def double(self):
            return 2 * self.value

    rate = Rate(4)
    assert (hash(rate), rate.double) == (hash(Rate(4)), 4)
    assert cache_key(rate) == cache_key(Rate(4))
    assert {*every_way(rate)} == {rate}
    negative = mapped(rate, lambda x: -x)
    assert (negative.value, negative.double) == (-2, -4) and hash(negative) != hash(rate)


def test_the_setter_of_a_field_does_not_convert_again():
    class Halved:
        def __get__(self, owner, cls):
            return 0.0 if owner is None else owner._value

        def __set__(self, owner, value):
            owner._value = value / 2

    @dataclasses.dataclass
    class Gain:
        value: float = Halved()

    assert [each.value for each in every_way(Gain(8.0))] == [4.0] * 3


def test_trees_with_different_attributes_still_pair():
    @dataclasses.dataclass
    class Seeded:
        x: int
        seed: dataclasses.InitVar[int]

        def __post_init__(self, seed):
            self.noise = np.full(2, seed)

    total = nestbuf.tree_map(int.__add__, Seeded(1, 5), Seeded(2, 6), dataclass_is_leaf=False)
    assert (total.x, total.noise.tolist()) == (3, [5, 5])


def test_a_pickled_descriptor_keeps_attributes():
    image = Image(np.ones(1))
    image.source = "camera"
    leaves, descriptor = nestbuf.tree_flatten(image, dataclass_is_leaf=False)
    assert pickle.loads(pickle.dumps(descriptor)).unflatten(leaves).source == "camera"


def _generate(rng):
    """An object of a new class, which alters its arguments and has undeclared attributes."""
    kind = rng.choice(["dataclass", "attrs", "namedtuple", "dict", "reduced dict"])
    slots, frozen = rng.random() < 0.5, rng.random() < 0.5
    names = rng.sample(["a", "b", "c"], rng.randint(1, 3))
    metadata = {name: STATIC if rng.random() < 0.3 else {} for name in names}

    def alter(self, seed=0):
        object.__setattr__(self, names[0], getattr(self, names[0]) + seed + 1)

    def new(cls, *values):
        return tuple.__new__(cls, [value + 1 for value in values])

    def init(self, items):
        dict.__init__(self, {key: value + 1 for key, value in items.items()})

    members, arguments = {}, [rng.randrange(100) for _ in names]
    if kind == "dataclass":
        fields = [(name, int, dataclasses.field(metadata=metadata[name])) for name in names]
        if rng.random() < 0.5:
            fields.append(("seed", dataclasses.InitVar[int]))
            arguments.append(7)
        options = {"namespace": {"__post_init__": alter}, "slots": slots, "frozen": frozen}
        base = dataclasses.make_dataclass("Base", fields, **options)
    elif kind == "attrs":
        fields = {n: attrs.field(converter=lambda x: x + 1, metadata=metadata[n]) for n in names}
        base = attrs.make_class("Base", fields, slots=slots, frozen=frozen)
    elif kind == "namedtuple":
        base, members, slots = collections.namedtuple("Base", names), {"__new__": new}, False
    else:
        base, members = dict, {"__init__": init}
        arguments = [dict(zip(names, arguments, strict=True))]
        if kind == "reduced dict":
            members["__reduce__"] = lambda self: (type(self), (dict(self),))
    if slots:
        members["__slots__"] = ("extra", "unset")
    value = type("Generated", (base,), members)(*arguments)
    if rng.random() < 0.8:
        object.__setattr__(value, "extra", rng.choice([3, "text", (1, [2])]))
    return kind, value


def _observed(value):
    names = ("a", "b", "c", "extra", "unset")
    items = dict(value) if isinstance(value, dict) else None
    return type(value), items, [getattr(value, name, "absent") for name in names]


@pytest.mark.parametrize("seed", range(4))
def test_generated_classes_agree_with_pickle(seed, monkeypatch):
    rng = random.Random(seed)
    for _ in range(50):
        kind, value = _generate(rng)
        cls, wanted = type(value), _observed(value)
        monkeypatch.setitem(globals(), "Generated", cls)
        # For these kinds pickle itself runs a constructor again, or drops a subclass's slots.
        if kind == "dict" or not (isinstance(value, tuple | dict) or hasattr(cls, "__slots__")):
            assert _observed(pickle.loads(pickle.dumps(value))) == wanted
        if registers := kind == "dataclass" and rng.random() < 0.5:
            nestbuf.register_dataclass(cls)
        try:
            assert [_observed(each) for each in (*every_way(value), value)] == [wanted] * 4
            assert dumps(loads(dumps(value))) == dumps(value)
            key = cache_key(value)
            object.__setattr__(value, "extra", "changed")
            assert cache_key(value) != key
        finally:
            if registers:
                nestbuf.unregister_node(cls)


def test_a_dict_that_pickles_its_own_way_keeps_its_data_and_remakes_the_rest():
    class Indexed(dict):
        def __init__(self, items, unit="m"):
            super().__init__(items)
            self.unit, self.find = unit, self.get

        def __reduce__(self):
            return Indexed, (dict(self), self.unit)

    for found in every_way(Indexed({"a": 1}, "km")):
        assert (found, found.unit) == ({"a": 1}, "km") and found.find.__self__ is found


def test_an_output_of_transformers_comes_back():
    from transformers.modeling_outputs import CausalLMOutput

    for found in every_way(CausalLMOutput(logits=torch.ones(2))):
        assert found.logits is found["logits"] and found.loss is None


def test_the_attributes_of_a_tensor_are_saved_and_counted():
    weight = torch.nn.Parameter(torch.ones(2, 3).T)
    key = cache_key(weight)
    weight.scale, weight.about = 0.5, {"tags": ["no decay", None]}
    assert cache_key(weight) != key
    for found in (loads(dumps(weight)), loads(dumps(weight), like=torch.zeros(3, 2))):
        assert vars(found) == vars(weight) and found.equal(weight)
    target = torch.zeros(3, 2)
    with pytest.raises(nestbuf.RestoreError, match="scale"):
        nestbuf.restore(nestbuf.open(io.BytesIO(dumps([weight]))), [target], in_place=True)
    assert not target.any()


@pytest.mark.parametrize("tensor", [torch.ones(2), torch.eye(2).to_sparse()])
def test_an_attribute_of_a_tensor_that_cannot_be_saved_is_refused(tensor):
    tensor.main_grad = torch.ones(2)
    for call in (dumps, cache_key):
        with pytest.raises(nestbuf.UnsupportedError, match=r"at w: .*main_grad"):
            call({"w": tensor})


@dataclasses.dataclass
class Holder:
    part: object = dataclasses.field(metadata=STATIC)


class Scaler:
    def __init__(self, scale):
        self.scales = [scale]

    def __call__(self, x):
        return x * self.scales[0]


@pytest.mark.parametrize(
    "part", [torch.nn.Linear(1, 1), Scaler(np.ones(2)), functools.partial(torch.nn.Linear(1, 1))]
)
def test_a_callable_with_weights_in_a_static_field_is_refused(part):
    with pytest.raises(nestbuf.UnsupportedError, match="in its static data, at part"):
        dumps(Holder(part))


def test_a_train_state_with_multi_steps_takes_its_optimizer_from_the_template():
    import jax
    import optax
    from flax.training.train_state import TrainState

    def fresh():
        tx = optax.MultiSteps(optax.sgd(0.5), every_k_schedule=2)
        return TrainState.create(apply_fn=jax.nn.relu, params={"w": jax.numpy.ones(2)}, tx=tx)

    grads, template = {"w": jax.numpy.ones(2)}, fresh()
    resumed = loads(dumps(fresh().apply_gradients(grads=grads)), like=template)
    assert resumed.tx is template.tx
    assert resumed.apply_gradients(grads=grads).params["w"].tolist() == [0.5, 0.5]


def test_a_defaultdict_without_its_factory_says_so():
    data = dumps(collections.defaultdict(lambda: 5, a=1))
    assert loads(data, like=collections.defaultdict(lambda: 6, a=0))["b"] == 6
    found = loads(data)
    with pytest.raises(KeyError, match="factory was a function"):
        found["b"]
    assert dumps(pickle.loads(pickle.dumps(found))) == data


class Act(str, enum.Enum):
    GELU = "ge;lu%3B"
    LONG = "x" * 2000


@pytest.mark.parametrize(
    "member",
    [
        Act.GELU,
        enum.IntEnum("Level", {"HIGH": 2**70}).HIGH,
        enum.IntFlag("Access", "READ WRITE")(3),
        enum.Enum("Rate", {"LOW": 0.1}, type=float).LOW,
        enum.Enum("Magic", {"ZIP": b"PK"}, type=bytes).ZIP,
    ],
)
def test_a_member_without_its_class_equals_its_value(member):
    data = dumps([member])
    found = loads(data)
    assert found == [member.value] == loads(data, like=found)
    assert not isinstance(member, str) or loads(data, like=["other"]) == found
    assert str(found[0]) == str(member.value)
    assert isinstance(member, bytes) or json.dumps(found) == json.dumps([member.value])
    for same in (found, copy.deepcopy(found), pickle.loads(pickle.dumps(found))):
        assert dumps(same) == data
        assert loads(dumps(same), types=[type(member)])[0] is member


def test_a_member_in_a_key_or_in_static_data_equals_its_value_too():
    level = enum.IntEnum("Level", "LOW HIGH")
    static = dataclasses.field(metadata={"static": True})
    layer = dataclasses.make_dataclass("Layer", [("act", str, static)])
    state = {"rates": {Act.GELU: 1, level.HIGH: 2}, "layer": layer(Act.GELU)}
    found = loads(data := dumps(state))
    assert found["rates"] == {Act.GELU.value: 1, 2: 2}
    assert found["layer"]._static == {"act": Act.GELU.value}
    assert dumps(found) == data
    assert [*loads(data, types=[Act, level])["rates"]] == [Act.GELU, level.HIGH]
    renumbered = enum.IntEnum("Level", "HIGH LOW")  # A member is known by its name alone.
    assert nestbuf.structural_equal({level.LOW: 0}, {renumbered.LOW: 0}, check_types=True)
    digest = functools.partial(nestbuf.structural_hash, check_types=True)
    assert digest({level.LOW: 0}) == digest({renumbered.LOW: 0})
    assert loads(dumps({level.LOW: 1}), like={renumbered.LOW: 0}) == {renumbered.LOW: 1}


def test_a_member_whose_value_is_too_long_needs_its_class():
    assert loads(dumps(Act.LONG), types=[Act]) is Act.LONG
    with pytest.raises(nestbuf.UnsupportedError, match=r"at a: .* pass its enum in types="):
        loads(dumps({"a": Act.LONG}))


def _version(*fields, **options):
    return dataclasses.make_dataclass("Config", fields, **options)


def test_fields_that_a_class_has_gained_get_their_defaults():
    data = dumps(_version("rate")(0.1))
    tags = dataclasses.field(default_factory=list)
    unit = dataclasses.field(default="m", metadata=STATIC)
    gained = _version(
        ("depth", int, 2), ("rate", float, 1), ("tags", list, tags), ("unit", str, unit)
    )
    assert loads(data, types=[gained]) == gained(rate=0.1)
    half = attrs.field(default=attrs.Factory(lambda c: c.rate, takes_self=True), converter=str)
    gained = attrs.make_class("Config", {"rate": attrs.field(), "label": half})
    assert loads(data, types=[gained]) == gained(0.1)
    gained = collections.namedtuple("Config", "rate depth", defaults=[2])
    assert loads(data, types=[gained]) == gained(0.1)


def test_what_post_init_sets_is_made_if_it_was_not_saved():
    data = dumps(_version("pixels")(np.ones(2)))

    @dataclasses.dataclass
    class Config:
        pixels: np.ndarray
        size: int = dataclasses.field(init=False)

        def __post_init__(self):
            self.pixels /= 255
            self.size = len(self.pixels)
            self.describe()

        def describe(self):
            object.__setattr__(self, "rank", self.pixels.ndim)

    found = loads(data, types=[Config])
    assert (found.pixels.tolist(), found.size, found.rank) == ([1, 1], 2, 1)


def test_nothing_is_made_from_a_field_that_post_init_changed_twice():
    @dataclasses.dataclass
    class Config:
        pixels: np.ndarray

        def __post_init__(self):
            self.pixels /= 255
            self.mean = self.pixels.mean()

    with pytest.raises(nestbuf.StructureError, match=r"'mean' of Config .* a second time"):
        loads(dumps(_version("pixels")(np.ones(2))), types=[Config])


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (_version("rate", "depth", "width"), "'width' of Config was not saved and has no default"),
        (
            _version("depth", ("lr", float, 1.0)),
            "no field 'rate', and its field 'lr' was not saved",
        ),
        (_version("depth"), "no field 'rate'"),
        (_version("rate", slots=True), "no field 'depth'"),
        (type("Config", (dict,), {}), "saved as a record, but its class is a dict"),
    ],
)
def test_a_class_that_cannot_be_built_is_an_error_that_names_the_field(cls, message):
    with pytest.raises(nestbuf.StructureError, match=f"at c: .*{message}"):
        loads(dumps({"c": _version("rate", "depth")(0.1, 2)}), types=[cls])
