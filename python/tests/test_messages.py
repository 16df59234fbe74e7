"""Schemas and batches. tests/message has the same rules in C++, down to each flipped bit."""

import collections
import dataclasses
import datetime
import enum
import io
import itertools
import mmap
import os
import pickle
import signal

import numpy as np
import pytest
import torch

import nestbuf
from nestbuf import Schema, TensorSpec

TimeStep = collections.namedtuple("TimeStep", "kind reward")


class Kind(enum.Enum):
    FIRST = 1
    LAST = 2


@dataclasses.dataclass
class Pose:
    vel: np.ndarray
    pos: np.ndarray


def small(step=1):
    state = {"pos": np.arange(3, dtype="f4") + step, "vel": np.full(3, step, "f4")}
    return {"state": state, "reward": step / 2, "done": step % 2 == 1, "info": {"step": step}}


def same(a, b):
    classes = [[type(leaf) for leaf in nestbuf.tree_leaves(x)] for x in (a, b)]
    return nestbuf.structural_equal(a, b, check_types=True) and classes[0] == classes[1]


STATES = [
    small(),
    None,
    [(), {}, "h\xe9\udc80", b"\0", 2**100, 1j, np.float32(0.1), np.bool_(1), np.uint64(2**63)],
    TimeStep(Kind.LAST, datetime.timedelta(1)),
    Pose(np.zeros((0, 2)), np.arange(6).reshape(2, 3).T),
    collections.deque([np.array(1.5), np.array(["2020"], "M8[s]"), np.ones(2000, "u2")], 4),
    {(1, 2): torch.ones(2, dtype=torch.bfloat16), 3: torch.arange(3)},
]


@pytest.mark.parametrize("state", STATES, ids=range(len(STATES)))
def test_a_state_comes_back_as_it_was(state):
    original = Schema(state)
    for schema in original, pickle.loads(pickle.dumps(original)):
        assert schema == original
        for copy in True, True, False:
            assert same(schema.decode(original.encode(state), copy=copy), state)


def test_a_signature_takes_any_size_and_jax_arrays_come_back():
    import jax

    schema = Schema({"x": TensorSpec("float32", (None, 2))}, framework="jax")
    for rows in 0, 3, 1:
        state = {"x": jax.numpy.ones((rows, 2))}
        assert same(schema.decode(schema.encode(state)), state)
    assert schema.size is None
    assert Schema(nestbuf.to_signature(small())) == Schema(small(2))


def test_a_record_and_a_dict_read_each_other():
    pose = Pose(np.zeros(1), np.ones(2))
    assert Schema(pose).encode(pose) == Schema(vars(pose)).encode(vars(pose))
    assert same(
        Schema.from_bytes(Schema(pose).to_bytes(), types=[Pose]).decode(
            Schema(pose).encode(vars(pose))
        ),
        pose,
    )


@pytest.mark.parametrize(
    ("example", "other"),
    [
        (0.5, 1),
        (1, True),
        (1, 2**63),
        (np.float32(1), 1.0),
        (np.zeros(2, "f4"), np.zeros(2)),
        (np.zeros(2), np.zeros((1, 2))),
        (np.zeros(2, "i8"), np.zeros(2, "M8[s]")),
        ("a", Kind.FIRST),
        (None, 0),
        ([1], [1, 2]),
    ],
)
def test_a_misfit_is_refused_with_its_path(example, other):
    with pytest.raises(nestbuf.StructureError) as caught:
        Schema({"a": [example]}).encode({"a": [other]})
    assert caught.value.path == ("a", 0)


def test_each_way_to_encode_gives_the_same_bytes():
    state = {"b": [np.eye(2), (None, [])], "a": {"x": True}, 3: -1}
    quick, general = Schema(state), Schema.from_bytes(Schema(state).to_bytes())
    assert quick.encode(state) == general.encode(state)
    assert quick.encode(dict(reversed(state.items()))) == general.encode(state)
    with pytest.raises(nestbuf.StructureError, match="lacks the key"):
        quick.encode(state | {"a": {"y": True}})


def test_damage_and_other_schemas_are_refused():
    schema = Schema(small())
    message = schema.encode(small())
    flipped = message[:-9] + bytes([message[-9] ^ 1]) + message[-8:]
    for bad in message[:-8], flipped, message * 2, b"", Schema([1]).encode([1]):
        for call in schema.decode, lambda data: schema.decode(data, copy=False):
            with pytest.raises(nestbuf.CorruptError):
                call(bad)


def test_views_share_the_buffer_and_copies_do_not():
    schema, buffer = Schema(small()), bytearray(100)
    size = schema.encode_into(buffer, small())
    assert size == schema.size == Schema.size_of(buffer) == 72
    view = schema.decode(memoryview(buffer)[:size], copy=False)
    copy = schema.decode(memoryview(buffer)[:size])
    schema.encode_into(buffer, small(5))
    assert (view["state"]["vel"][0], copy["state"]["vel"][0]) == (5, 1)
    with pytest.raises(BufferError):
        buffer.clear()
    assert not schema.decode(schema.encode(small()), copy=False)["state"]["pos"].flags.writeable
    with pytest.raises(nestbuf.UsageError, match="needs 72 bytes"):
        schema.encode_into(bytearray(71), small())


def test_out_is_overwritten_or_left_alone():
    schema, out = Schema(small()), small()
    position = out["state"]["pos"]
    assert schema.decode(schema.encode(small(4)), out=out) is out
    assert same(out, small(4))
    assert out["state"]["pos"] is position
    out["state"]["vel"].flags.writeable = False
    with pytest.raises(nestbuf.UsageError, match="state/vel"):
        schema.decode(schema.encode(small(6)), out=out)
    assert same(out, small(4))

    state, held = [TimeStep(1, torch.ones(2))], torch.zeros(2)
    out = [TimeStep(0, held)]
    assert same(Schema(state).decode(Schema(state).encode(state), out=out), state)
    assert held.tolist() == [1, 1]


def test_a_batch_is_the_stack_and_goes_back():
    states = [small(step) | {"n": np.float32(step), "none": None} for step in range(4)]
    schema, expected = Schema(states[0]), nestbuf.stack(states)
    messages = [schema.encode(state) for state in states]
    for given in messages, iter(messages), b"".join(messages), map(memoryview, messages):
        assert same(schema.decode_batch(given), expected)
    assert schema.encode_batch(expected) == messages
    assert schema.decode_batch([])["state"]["pos"].shape == (0, 3)
    for zeros in np.zeros_like, lambda x: torch.from_numpy(np.zeros_like(x)):
        out = nestbuf.tree_map(zeros, expected, none_is_leaf=False)
        reward = out["reward"]
        assert nestbuf.structural_equal(schema.decode_batch(messages, out=out), expected)
        assert reward.tolist() == [0, 0.5, 1, 1.5]


@pytest.mark.parametrize(
    "members",
    [
        list(enum.IntEnum("Move", "LEFT RIGHT")),
        list(enum.Enum("Act", {"GELU": "ge;lu", "value": "=."}, type=str)),
        list(map(enum.IntFlag("Access", "READ WRITE"), [1, 3])),
    ],
)
def test_a_member_without_its_class_equals_its_value(members):
    writer = Schema({"a": members[0]})
    reader = Schema.from_bytes(writer.to_bytes())
    messages, values = [writer.encode({"a": m}) for m in members], [m.value for m in members]
    for _ in range(3):
        assert [reader.decode(each)["a"] for each in messages] == values
        assert [writer.encode(reader.decode(each)) for each in messages] == messages
        assert reader.decode_batch(messages) == {"a": values}
        assert writer.decode(messages[1])["a"] is members[1]


@pytest.mark.parametrize("base", [enum.Enum, enum.IntEnum])
def test_members_without_their_class_can_be_sent_on(base):
    moves = base("Move", "LEFT RIGHT")
    states = [{"a": member} for member in moves]
    for _ in range(2):
        pipe = io.BytesIO()
        with nestbuf.Sender(pipe) as sender:
            for state in states:
                sender.send(state)
        states = list(nestbuf.Receiver(io.BytesIO(pipe.getvalue())))
        found = [state["a"] for state in states]
        assert found == ([1, 2] if base is enum.IntEnum else ["Move.LEFT", "Move.RIGHT"])


def test_a_member_of_a_large_enum_needs_its_class():
    large = enum.IntEnum("Large", [f"M{n}" for n in range(500)])
    writer = Schema(large.M0)
    message = writer.encode(large.M7)
    assert Schema.from_bytes(writer.to_bytes(), types=[large]).decode(message) is large.M7
    with pytest.raises(nestbuf.UnsupportedError, match="pass its enum in types="):
        Schema.from_bytes(writer.to_bytes()).decode(message)


def test_a_batch_has_lists_for_text():
    schema = Schema(TimeStep(Kind.FIRST, 0.0), framework="torch")
    messages = [schema.encode(TimeStep(kind, 1.0)) for kind in Kind]
    for _ in range(3):
        batch = schema.decode_batch(messages)
        assert same(batch, TimeStep(list(Kind), torch.ones(2, dtype=torch.float64)))
        assert schema.encode_batch(batch) == messages
        assert schema.decode(messages[1]) == TimeStep(Kind.LAST, 1.0)


@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_racing_writer_never_gives_a_wrong_value():
    schema = Schema(np.zeros(3000))
    memory = mmap.mmap(-1, schema.size)
    schema.encode_into(memory, np.zeros(3000))
    if (writer := os.fork()) == 0:
        for step in range(10**6):
            schema.encode_into(memory, np.full(3000, float(step)))
        os._exit(0)
    try:
        seen = set()
        while len(seen) < 20:
            try:
                values = schema.decode(memory)
            except nestbuf.CorruptError:
                continue
            assert values.min() == values.max()
            seen.add(values[0])
    finally:
        os.kill(writer, signal.SIGKILL)
        os.waitpid(writer, 0)


@pytest.mark.parametrize(
    "column",
    [
        [1, 2],
        [True, False],
        [0.5, np.float64(1)],
        [np.float16(1), np.float16(2)],
        [2**63, 2**63],
        [np.ones((2, 0)), np.ones((2, 0))],
        [np.eye(2), np.arange(4.0).reshape(2, 2).T],
        [np.ones(2, ">f4"), np.ones(2, ">f4")],
        [np.timedelta64(1, "s"), np.timedelta64(2, "s")],
    ],
)
def test_stack_gives_what_numpy_does(column):
    stacked, expected = nestbuf.stack(column), np.stack(column)
    assert (stacked.dtype, stacked.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize("make", [datetime.timedelta, lambda n: np.datetime64(n, "s")])
def test_a_number_that_stands_for_something_keeps_its_type_in_a_batch(make):
    schema = nestbuf.Schema({"at": make(0)})
    messages = [schema.encode({"at": make(n)}) for n in (1, 2)]
    for _ in range(2):  # The first batch is built in another way than later ones.
        batch = schema.decode_batch(messages)
        assert repr(batch) == repr({"at": [make(1), make(2)]})
    assert schema.encode_batch(batch) == messages
    with pytest.raises(nestbuf.StructureError, match="at at"):
        schema.encode_batch({"at": np.int64([1, 2])})


@pytest.mark.parametrize("value", [{1, 2}, frozenset("a"), range(3), torch.Size([2])], ids=repr)
def test_a_batch_refuses_a_container_that_cannot_hold_columns(value, tmp_path):
    state = {"x": 0.5, "held": value}
    schema = Schema(state)
    with nestbuf.Log(tmp_path / "log", "a") as log:
        log.append(state)
        for batch in lambda: schema.decode_batch([schema.encode(state)]), lambda: log[[0, 0]]:
            with pytest.raises(nestbuf.UnsupportedError, match="cannot stack the items") as caught:
                batch()
            assert caught.value.path[0] == "held"
        assert log[0] == state


def test_a_batch_takes_messages_from_an_array_of_objects():
    schema = nestbuf.Schema(0)
    kept = np.array([schema.encode(n) for n in range(4)], object)
    assert schema.decode_batch(kept[[3, 1]]).tolist() == [3, 1]


def test_views_of_one_array_are_refused_as_out_just_when_they_overlap():
    state = [np.full((2, 2), 1.0), np.full((2, 2), 2.0)]
    schema = nestbuf.Schema(state)
    message = schema.encode(state)
    grid = np.zeros((3, 4))
    rows = slice(0, 2), slice(1, 3), slice(None, None, -2)
    columns = slice(0, 2), slice(1, 3), slice(2, 4), slice(0, 4, 2), slice(3, 0, -2)
    views = [grid[row, column] for row in rows for column in columns]
    for a, b in itertools.product(views, [*views, *(view.T for view in views)]):
        grid[:] = 0
        if np.shares_memory(a, b):
            with pytest.raises(nestbuf.UsageError, match="shares memory"):
                schema.decode(message, out=[a, b])
            assert not grid.any()
        else:
            np.testing.assert_equal(schema.decode(message, out=[a, b]), state)


def test_one_container_at_two_paths_is_refused_as_out():
    state = [np.ones(1), {"step": 1}, {"step": 2}]
    schema = nestbuf.Schema(state)
    out = [np.zeros(1), *[{"step": 0}] * 2]
    with pytest.raises(nestbuf.UsageError, match=r"at 2/step.*another path"):
        schema.decode(schema.encode(state), out=out)
    np.testing.assert_equal(out, [np.zeros(1), {"step": 0}, {"step": 0}])
