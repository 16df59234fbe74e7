"""Files with correct checksums, where a leaf is not what its type name says."""

import numpy as np
import pytest

import nestbuf
from nestbuf._values import encoding, stand_ins


@pytest.mark.parametrize(
    ("type_name", "stored"),
    [
        ("bytearray", 10**8),
        ("numpy.bytes", 10**8),
        ("numpy.str", 1),
        ("numpy.float32", np.zeros(2)),
        ("numpy.datetime64[ns],V100000000,M8[ns]", b""),
        ("numpy.dtype", "f8,f8"),
        ("decimal.Decimal", 1),
        ("datetime.timedelta", np.zeros(2)),
        ("numpy.ndarray[object]", np.zeros(2)),
        ("numpy.ndarray[finfo]", np.zeros(2)),
        ("numpy.ndarray[datetime64,(1]", np.zeros(2)),
        ("torch.Tensor", nestbuf.TensorSpec("float32", (2**62, 2**62))),
    ],
)
def test_it_is_refused_with_its_path(monkeypatch, type_name, stored):
    with monkeypatch.context() as patch:
        patch.setattr(encoding, "encode", lambda leaf: (stored, type_name, "", None))
        data = nestbuf.dumps({"x": object()})
    with pytest.raises(nestbuf.CorruptError, match="at x: malformed"):
        nestbuf.loads(data)


def test_a_template_refuses_children_that_its_container_cannot_have():
    form = "record", "range", False, ("start", "stop", "step")
    data = nestbuf.dumps(stand_ins.rebuild(form, None, {"start": 0, "stop": 1, "step": 0}))
    with pytest.raises(nestbuf.CorruptError, match="this is no 'range'"):
        nestbuf.loads(data, like=range(2))


def test_a_template_refuses_attributes_whose_names_are_not_strings():
    class Table(dict):
        pass

    data = nestbuf.dumps(stand_ins.rebuild(("dict", "Table", False, None), {1: 2}, {"a": 1}))
    with pytest.raises(nestbuf.StructureError, match="does not fit"):
        nestbuf.loads(data, like=Table(a=0))


def test_a_template_refuses_attributes_that_its_class_has_no_room_for():
    class Table(dict):
        __slots__ = ()

    mirrors = {None: ["a"]}
    data = nestbuf.dumps(stand_ins.rebuild(("dict", "Table", False, None), mirrors, {"a": 1}))
    with pytest.raises(nestbuf.StructureError, match="the saved Table does not fit"):
        nestbuf.loads(data, like=Table(a=0))
