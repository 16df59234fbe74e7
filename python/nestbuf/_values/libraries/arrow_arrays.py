"""Arrow's types and arrays as parts.

An array is its mask, if it has nulls, and its values without the nulls. So neither its chunks, nor
the array that it is a slice of, nor the bytes under a null leave a trace.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

from __future__ import annotations

from typing import Any

import numpy
import pyarrow
from pyarrow import types

from ..._errors import UnsupportedError
from .parts import Parts, borrowed, offsets_of

_LISTS = {
    "list": "list_",
    "large_list": "large_list",
    "list_view": "list_view",
    "large_list_view": "large_list_view",
}
_DECIMALS = ("decimal32", "decimal64", "decimal128", "decimal256")
_TEXTS = ("string", "large_string", "string_view")
_BINARIES = ("binary", "large_binary", "binary_view")


def _family(type_: Any) -> str:
    """The name of a type without its parameters."""
    if isinstance(type_, pyarrow.BaseExtensionType):
        return "extension"
    return str(type_).partition("<")[0].partition("[")[0].partition("(")[0]


def split_field(field: Any) -> tuple[Any, ...]:
    return field.name, split_type(field.type), field.nullable, field.metadata or None


def join_field(parts: Any) -> Any:
    name, type_, nullable, metadata = parts
    return pyarrow.field(name, join_type(type_), nullable, metadata)


def split_type(type_: Any) -> tuple[Any, ...]:
    """Not Arrow's own serialization, which names extension classes for the reader to construct."""
    family = _family(type_)
    if family in _LISTS:
        return family, split_field(type_.value_field)
    if family in _DECIMALS:
        return family, type_.precision, type_.scale
    match family:
        case "timestamp":
            return family, type_.unit, type_.tz
        case "fixed_size_binary" if type_.byte_width:
            return family, type_.byte_width
        case "fixed_size_list" if type_.list_size:
            return family, split_field(type_.value_field), type_.list_size
        case "struct" if type_.num_fields:
            return family, *map(split_field, type_)
        case "map":
            fields = split_field(type_.key_field), split_field(type_.item_field)
            return family, *fields, type_.keys_sorted
        case "dictionary":
            return family, split_type(type_.index_type), split_type(type_.value_type), type_.ordered
    try:
        pyarrow.type_for_alias(str(type_))
    except ValueError:
        raise UnsupportedError(f"no rule for the Arrow type {type_}: cast it") from None
    return (str(type_),)


def join_type(parts: Any) -> Any:
    family, *rest = parts
    if family in _LISTS:
        return getattr(pyarrow, _LISTS[family])(join_field(*rest))
    if family in (*_DECIMALS, "timestamp"):
        return getattr(pyarrow, family)(*rest)
    match family:
        case "fixed_size_binary":
            return pyarrow.binary(*rest)
        case "fixed_size_list":
            return pyarrow.list_(join_field(rest[0]), rest[1])
        case "struct":
            return pyarrow.struct(list(map(join_field, rest)))
        case "map":
            return pyarrow.map_(join_field(rest[0]), join_field(rest[1]), rest[2])
        case "dictionary":
            return pyarrow.dictionary(join_type(rest[0]), join_type(rest[1]), rest[2])
    return pyarrow.type_for_alias(family)


def _elements(array: Any, buffer: int, dtype: Any, start: int, count: int) -> Any:
    if count == 0:
        return numpy.empty((0, *numpy.dtype(dtype).shape), numpy.dtype(dtype).base)
    offset = start * numpy.dtype(dtype).itemsize
    return numpy.frombuffer(array.buffers()[buffer].slice(offset), dtype, count)


def _fixed_dtype(type_: Any) -> Any:
    width = type_.bit_width // 8
    if types.is_floating(type_) or types.is_unsigned_integer(type_):
        return numpy.dtype(f"{'f' if types.is_floating(type_) else 'u'}{width}")
    if types.is_integer(type_) or (types.is_temporal(type_) and width <= 8):
        return numpy.dtype(f"i{width}")
    return numpy.dtype(("u1", (width,)))


def _wide_type(type_: Any) -> Any:
    """Strings are stored with 64-bit offsets, whichever of Arrow's three layouts they have."""
    family = _family(type_)
    if family in _TEXTS:
        return pyarrow.large_string()
    return pyarrow.large_binary() if family in _BINARIES else type_


def split_array(array: Any) -> Parts:
    """Of an array or a chunked one. Its type is not among the parts."""
    if (wide := _wide_type(array.type)) != array.type:
        array = array.cast(wide)
    if isinstance(array, pyarrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if types.is_dictionary(array.type):
        return {"indices": split_array(array.indices), "dictionary": split_array(array.dictionary)}
    if types.is_null(array.type):
        return {"valid": numpy.zeros(len(array), bool)}
    if not array.null_count:
        return {"valid": None, **_split_values(array)}
    valid = array.is_valid().to_numpy(zero_copy_only=False)
    return {"valid": valid, **_split_values(array.drop_null())}


def _split_values(array: Any) -> Parts:
    family, count = _family(array.type), len(array)
    if family in (*_TEXTS, *_BINARIES):
        offsets = _elements(array, 1, "i8", array.offset, count + 1) if count else offsets_of([])
        data = _elements(array, 2, "u1", int(offsets[0]), int(offsets[-1] - offsets[0]))
        return {"offsets": offsets - offsets[0] if offsets[0] else offsets, "bytes": data}
    if family == "map":
        array = pyarrow.ListArray.from_arrays(array.offsets, array.values)
    if family in (*_LISTS, "map"):
        lengths = array.value_lengths().to_numpy()
        return {"offsets": offsets_of(lengths), "items": split_array(array.flatten())}
    if family == "fixed_size_list":
        return {"items": split_array(array.flatten())}
    if family == "struct":
        return {"fields": list(map(split_array, array.flatten()))}
    if family == "bool":
        return {"values": array.to_numpy(zero_copy_only=False)}
    return {"values": _elements(array, 1, _fixed_dtype(array.type), array.offset, count)}


def join_array(type_: Any, parts: Parts) -> Any:
    """A valid array. It is a chunked one if its strings are too many for 32-bit offsets."""
    if types.is_dictionary(type_):
        indices = join_array(type_.index_type, parts["indices"])
        dictionary = join_array(type_.value_type, parts["dictionary"])
        return pyarrow.DictionaryArray.from_arrays(indices, dictionary, ordered=type_.ordered)
    if types.is_null(type_):
        return pyarrow.nulls(len(borrowed(parts["valid"], bool)))
    array = _join_values(_wide_type(type_), parts)
    array.validate(full=True)
    if parts["valid"] is not None:
        valid = borrowed(parts["valid"], bool)
        if valid.sum() != len(array):
            raise ValueError("the mask does not fit the values")
        array = array.take(pyarrow.array(numpy.cumsum(valid) - 1, mask=~valid))
    return array if array.type == type_ else _narrowed(array, type_)


def _narrowed(array: Any, type_: Any) -> Any:
    if array.nbytes < 2**31 or len(array) == 1:
        return array.cast(type_)
    halves = array[: len(array) // 2], array[len(array) // 2 :]
    pieces = [_narrowed(pyarrow.concat_arrays([half]), type_) for half in halves]
    return pyarrow.chunked_array([c for piece in pieces for c in getattr(piece, "chunks", [piece])])


def _buffer(array: Any) -> Any:
    return pyarrow.py_buffer(numpy.ascontiguousarray(array).reshape(-1))


def _join_values(type_: Any, parts: Parts) -> Any:
    family, make = _family(type_), pyarrow.Array.from_buffers
    if family in (*_TEXTS, *_BINARIES):
        offsets, data = borrowed(parts["offsets"], "i8"), borrowed(parts["bytes"], "u1")
        return make(type_, len(offsets[1:]), [None, _buffer(offsets), _buffer(data)])
    if family in (*_LISTS, "map"):
        offsets = borrowed(parts["offsets"], "i8")
        offsets = offsets if family.startswith("large") else offsets.astype("i4")
        bounds = (offsets[:-1], numpy.diff(offsets)) if family.endswith("view") else (offsets,)
        items = join_array(type_.field(0).type, parts["items"])
        return make(type_, len(offsets[1:]), [None, *map(_buffer, bounds)], children=[items])
    if family == "fixed_size_list":
        items = join_array(type_.value_type, parts["items"])
        return make(type_, len(items) // type_.list_size, [None], children=[items])
    if family == "struct":
        fields = [join_array(f.type, each) for f, each in zip(type_, parts["fields"], strict=True)]
        return make(type_, len(fields[0]), [None], children=fields)
    if family == "bool":
        return pyarrow.array(borrowed(parts["values"], bool))
    values = borrowed(parts["values"], _fixed_dtype(type_).base)
    return make(type_, len(values), [None, _buffer(values)])
