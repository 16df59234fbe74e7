"""The values of a pandas column or index as parts, each under the name of its kind."""

# mypy: disable-error-code="import-untyped, import-not-found"

from __future__ import annotations

import datetime
import zoneinfo
from typing import Any

import numpy
import pandas

from ..._errors import UnsupportedError
from .numpy_arrays import join_objects, split_objects
from .parts import Parts, borrowed, join_text, owned, split_text

MASKED = {
    "b": pandas.arrays.BooleanArray,
    "f": pandas.arrays.FloatingArray,
    "i": pandas.arrays.IntegerArray,
    "u": pandas.arrays.IntegerArray,
}


def split_zone(zone: Any) -> Any:
    if zone is None:
        return None
    if type(zone) is datetime.timezone:
        offset, name = zone.utcoffset(None), zone.tzname(None)
        return "fixed", offset, *([] if datetime.timezone(offset).tzname(None) == name else [name])
    if type(zone) is zoneinfo.ZoneInfo and zone.key is not None:
        return "zoneinfo", zone.key
    if type(zone).__module__.partition(".")[0] == "pytz":  # The default before pandas 3.
        return ("pytz", zone.zone) if zone.zone else ("fixed", zone.utcoffset(None))
    raise UnsupportedError(f"its time zone {zone!r} has no name: use tz_convert with a ZoneInfo")


def join_zone(parts: Any) -> Any:
    match parts:
        case None:
            return None
        case ("fixed", *arguments):
            return datetime.timezone(*arguments)
        case ("zoneinfo", key):
            return zoneinfo.ZoneInfo(key)
        case ("pytz", name):
            import pytz

            return pytz.timezone(name)
    raise ValueError("no such kind of time zone")


def _split_strings(array: Any) -> Parts:
    if array.dtype.storage != "python":
        from .arrow_arrays import split_array

        return split_array(array.__arrow_array__())
    valid = ~array.isna()
    texts = numpy.asarray(array, object)[valid].tolist()
    return {"valid": None if valid.all() else valid, **split_text(texts)}


def _join_strings(parts: Parts) -> Any:
    storage, text = parts["storage"], parts["text"]
    dtype = pandas.StringDtype(storage, *([numpy.nan] if parts["missing_is_nan"] else []))
    if storage != "python":
        import pyarrow

        from .arrow_arrays import join_array

        return dtype.__from_arrow__(join_array(pyarrow.large_string(), text))
    values = numpy.fromiter(join_text(text), object)
    if text["valid"] is not None:
        valid = borrowed(text["valid"], bool)
        texts, values = values, numpy.full(len(valid), None)
        values[valid] = texts
    return pandas.array(values, dtype)


def values_of(labelled: Any) -> Any:
    """Those of a series or an index, with no copy: an ndarray, or else an extension array."""
    return labelled.to_numpy() if isinstance(labelled.dtype, numpy.dtype) else labelled.array


def split_values(values: Any) -> Parts:
    dtype = values.dtype
    if isinstance(dtype, numpy.dtype):
        values = numpy.asarray(values)
        return {"objects": split_objects(values)} if dtype.kind == "O" else {"plain": values}
    if type(values) in MASKED.values():
        data = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return {"nullable": {"data": data, "mask": values.isna()}}
    match type(dtype):
        case pandas.StringDtype:
            is_nan = dtype.na_value is not pandas.NA
            text = _split_strings(values)
            return {"strings": {"storage": dtype.storage, "missing_is_nan": is_nan, "text": text}}
        case pandas.CategoricalDtype:
            categories = split_values(values_of(dtype.categories))
            ordered = bool(dtype.ordered)
            return {"coded": {"codes": values.codes, "categories": categories, "ordered": ordered}}
        case pandas.DatetimeTZDtype:
            utc = values.tz_convert(None).to_numpy()
            return {"zoned": {"utc": utc, "zone": split_zone(dtype.tz)}}
        case pandas.PeriodDtype:
            return {"periods": {"ordinals": values.asi8, "dtype": dtype.name}}
        case pandas.IntervalDtype:
            left, right = (split_values(values_of(side)) for side in (values.left, values.right))
            return {"intervals": {"left": left, "right": right, "closed": values.closed}}
        case pandas.ArrowDtype:
            from .arrow_tables import split_column

            return {"arrow": split_column(values.__arrow_array__())}
    raise UnsupportedError(f"no rule for the pandas dtype {dtype}: convert it with astype")


def join_index(parts: Parts) -> Any:
    values = join_values(parts)
    return pandas.Index(values, values.dtype, copy=False, tupleize_cols=False)


def join_values(tagged: Parts) -> Any:
    ((kind, parts),) = tagged.items()
    match kind:
        case "plain":
            return owned(parts)
        case "objects":
            return join_objects(numpy.ndarray, parts)
        case "nullable":
            data = owned(parts["data"])
            return MASKED[data.dtype.kind](data, owned(parts["mask"], bool))
        case "strings":
            return _join_strings(parts)
        case "coded":
            dtype = pandas.CategoricalDtype(join_index(parts["categories"]), parts["ordered"])
            return pandas.Categorical.from_codes(owned(parts["codes"]), dtype=dtype)
        case "zoned":
            utc = pandas.array(owned(parts["utc"]), copy=False).tz_localize("UTC")
            return utc.tz_convert(join_zone(parts["zone"]))
        case "periods":
            dtype = pandas.PeriodDtype(parts["dtype"])
            return pandas.arrays.PeriodArray(owned(parts["ordinals"], "i8"), dtype=dtype)
        case "intervals":
            left, right = join_index(parts["left"]), join_index(parts["right"])
            return pandas.arrays.IntervalArray.from_arrays(left, right, parts["closed"])
        case "arrow":
            from .arrow_tables import join_column

            return pandas.arrays.ArrowExtensionArray(join_column(object, parts))
    raise ValueError(f"{kind!r:.100} is no kind of column")
