"""NumPy's arrays that no one tensor can hold: those of objects or records, and masked ones."""

from __future__ import annotations

import operator
from typing import Any

import numpy

from ..._errors import UnsupportedError
from ..._frameworks.type_rows import Leaf, Node
from .parts import Parts, borrowed, composite, join_text, owned, split_text

# The most bytes of a record that may belong to no field. It bounds what a file can have allocated.
_MAX_PADDING = 4096


def split_objects(array: Any) -> Parts:
    """Strings are packed together, so that a column of a million is not a million leaves."""
    items = array.ravel().tolist()
    if set(map(type, items)) <= {str}:
        return {"shape": array.shape, "is_text": None, "text": split_text(items), "others": []}
    is_text = numpy.fromiter(map(type, items), object, len(items)) == numpy.array(str, object)
    return {
        "shape": array.shape,
        "is_text": is_text,
        "text": split_text(array.ravel()[is_text].tolist()),
        "others": array.ravel()[~is_text].tolist(),
    }


def join_objects(cls: type, parts: Parts) -> Any:
    array = numpy.fromiter(join_text(parts["text"]), object)
    if parts["is_text"] is not None:
        is_text, others = borrowed(parts["is_text"], bool), numpy.fromiter(parts["others"], object)
        if len(array) != is_text.sum() or len(array) + len(others) != len(is_text):
            raise ValueError("the number of objects is wrong")
        texts, array = array, numpy.empty(len(is_text), object)
        array[is_text], array[~is_text] = texts, others
    return array.reshape(parts["shape"])


def _split_records(array: Any) -> Parts:
    dtype = array.dtype
    if dtype.names is None or len(dtype.fields) != len(dtype.names) or dtype.metadata:
        raise UnsupportedError(f"the dtype {dtype} has titles, metadata or no fields: convert it")
    if not dtype.names or dtype.itemsize > _MAX_PADDING + sum(
        dtype[n].itemsize for n in dtype.names
    ):
        raise UnsupportedError("its records are mostly padding: use numpy's repack_fields")
    plain = numpy.asarray(array)
    return {
        "shape": array.shape,
        "fields": {name: plain[name] for name in dtype.names},
        "layout": [(name, dtype.fields[name][1]) for name in dtype.names],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }


def _join_records(cls: type, parts: Parts) -> Any:
    shape = tuple(parts["shape"])
    names, offsets = zip(*parts["layout"], strict=True)
    fields = [borrowed(parts["fields"][name]) for name in names]
    formats = [numpy.dtype((field.dtype, field.shape[len(shape) :])) for field in fields]
    itemsize = operator.index(parts["itemsize"])
    is_padded = itemsize > _MAX_PADDING + sum(each.itemsize for each in formats)
    if is_padded or any(field.shape[: len(shape)] != shape for field in fields):
        raise ValueError("the fields do not fit the records")
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize}
    array = numpy.zeros(shape, numpy.dtype(layout, align=bool(parts["aligned"])))
    for name, field in zip(names, fields, strict=True):
        array[name] = field
    return array.view(numpy.recarray) if cls is numpy.recarray else array


def _split_masked(array: Any) -> Parts:
    if array.baseclass not in (numpy.ndarray, numpy.memmap):
        raise UnsupportedError(f"it masks a {array.baseclass.__name__}: convert it")
    fill = numpy.asarray(array.view().fill_value)  # Reading it from the array would set it there.
    usual = numpy.asarray(numpy.ma.empty(0, array.dtype).fill_value)
    is_usual = fill.dtype == usual.dtype and repr(fill.tolist()) == repr(usual.tolist())
    return {
        "data": numpy.asarray(array.data),
        "mask": numpy.ma.getmaskarray(array),
        "fill_value": None if is_usual else fill,
        "hard_mask": bool(array.hardmask),
    }


def _join_masked(cls: Any, parts: Parts) -> Any:
    data, fill = owned(parts["data"]), parts["fill_value"]
    mask = owned(parts["mask"], numpy.ma.make_mask_descr(data.dtype))
    if mask.shape != data.shape:
        raise ValueError("the mask does not fit the data")
    fill = None if fill is None else owned(fill)
    return cls(data, mask, fill_value=fill, hard_mask=bool(parts["hard_mask"]))


OBJECTS = composite("numpy.objects", split_objects, join_objects)
RECORDS = composite("numpy.records", _split_records, _join_records)


LEAVES = (
    Leaf("numpy.ma.masked", type(numpy.ma.masked), lambda _: "masked", lambda *_: numpy.ma.masked),
)
VALUES = (
    Node(numpy.ndarray, OBJECTS),
    Node(numpy.ndarray, RECORDS),
    Node(numpy.recarray, composite("numpy.recarray", _split_records, _join_records)),
    Node(numpy.ma.MaskedArray, composite("numpy.ma.MaskedArray", _split_masked, _join_masked)),
)
