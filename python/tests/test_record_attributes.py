"""What a record holds besides its fields is hashed and saved, or refused."""

import collections
import dataclasses
import threading

import numpy as np
import pytest

import nestbuf
from nestbuf import cache_key, dumps, loads


@dataclasses.dataclass
class Buffer:
    size: int
    label: str = dataclasses.field(default="a", metadata={"static": True})

    def __post_init__(self):
        self.rows, self.count = np.zeros(self.size), 0


def test_attributes_come_back_by_every_route(tmp_path):
    buffer = Buffer(2)
    buffer.rows[0], buffer.count = 5, 1
    data, target = dumps(buffer), Buffer(2)
    nestbuf.save(tmp_path / "file", buffer)
    nestbuf.restore(tmp_path / "file", target, in_place=True)
    for found in (loads(data, types=[Buffer]), loads(data, like=Buffer(2)), target):
        assert type(found) is Buffer
        assert (found.size, found.label, found.rows.tolist(), found.count) == (2, "a", [5, 0], 1)
    assert dumps(loads(data)) == data


def test_a_template_without_the_attribute_does_not_fit():
    buffer = Buffer(2)
    buffer.note = "added later"
    with pytest.raises(nestbuf.RestoreError, match="note"):
        loads(dumps(buffer), like=Buffer(2))


def test_attributes_of_a_namedtuple_count():
    class Point(collections.namedtuple("Point", "x")):
        pass

    point = Point(1)
    point.unit = "m"
    assert cache_key(point) != cache_key(Point(1))
    found = loads(dumps(point), types=[Point])
    assert (found, found.unit) == ((1,), "m")


def test_an_unsupported_attribute_is_refused_until_the_class_is_a_registered_node():
    @dataclasses.dataclass
    class Guarded:
        def __post_init__(self):
            self.lock = threading.Lock()

    with pytest.raises(nestbuf.UnsupportedError, match="at lock: no rule"):
        dumps(Guarded())
    nestbuf.register_dataclass(Guarded)
    with pytest.raises(nestbuf.UnsupportedError, match="at lock: no rule"):
        dumps(Guarded())
    nestbuf.unregister_node(Guarded)
    nestbuf.register_node(Guarded, lambda _: ((), None), lambda *_: Guarded())
    assert cache_key(Guarded()) == cache_key(Guarded())
    nestbuf.unregister_node(Guarded)


def test_a_dataclass_that_is_also_a_list_is_refused():
    @dataclasses.dataclass
    class Batch(list):
        name: str

    with pytest.raises(nestbuf.UnsupportedError, match="no rule"):
        dumps(Batch("a"))
