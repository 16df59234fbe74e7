"""pandas' frames, series, indexes, arrays and scalars."""

# mypy: disable-error-code="import-untyped, import-not-found"

from __future__ import annotations

import contextlib
from typing import Any

import numpy
import pandas
from pandas.tseries.frequencies import to_offset

from ..._errors import UnsupportedError
from ..._frameworks.type_rows import Leaf, Node
from .pandas_columns import (
    MASKED,
    join_index,
    join_values,
    join_zone,
    split_values,
    split_zone,
    values_of,
)
from .parts import Parts, composite, owned

# pandas warns about a frame with more than 100 blocks, and each column that is loaded is one.
_MAX_BLOCKS = 50
_INDEX_CLASSES = (
    pandas.Index,
    pandas.CategoricalIndex,
    pandas.DatetimeIndex,
    pandas.IntervalIndex,
    pandas.MultiIndex,
    pandas.PeriodIndex,
    pandas.RangeIndex,
    pandas.TimedeltaIndex,
)
_ARRAY_CLASSES = (
    *dict.fromkeys(MASKED.values()),
    pandas.Categorical,
    pandas.arrays.ArrowExtensionArray,
    pandas.arrays.ArrowStringArray,
    pandas.arrays.IntervalArray,
    pandas.arrays.PeriodArray,
    pandas.arrays.StringArray,
)


def _split_level(level: Any, codes: Any) -> Parts:
    """Only the labels that are used, sorted if they can be, as `from_arrays` has them."""
    used = pandas.unique(codes[codes >= 0])
    with contextlib.suppress(TypeError):
        used = used[level.take(used).argsort()]
    new_codes = numpy.full(len(level) + 1, -1, numpy.int64)  # The last is for the code -1.
    new_codes[used] = numpy.arange(len(used))
    narrow = new_codes.astype(numpy.min_scalar_type(-len(used) - 1))
    return {**_split_flat(level.take(used)), "codes": narrow[codes]}


def _frequency(index: Any) -> str | None:
    if not isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex) or index.freq is None:
        return None
    with contextlib.suppress(ValueError):
        if to_offset(index.freqstr) == index.freq:
            return str(index.freqstr)
    raise UnsupportedError(
        f"its frequency {index.freq!r} has no name: set the index's freq to None"
    )


def _split_flat(index: Any) -> Parts:
    return {"values": split_values(values_of(index)), "frequency": _frequency(index)}


def _join_flat(parts: Parts) -> Any:
    index = join_index(parts["values"])
    return index if parts["frequency"] is None else type(index)(index, freq=parts["frequency"])


def _split_index(index: Any) -> Parts:
    if type(index) not in _INDEX_CLASSES:
        raise UnsupportedError(f"no rule for its index, a {type(index).__name__}: convert it")
    if type(index) is pandas.MultiIndex:
        levels = list(map(_split_level, index.levels, index.codes))
        return {"names": list(index.names), "levels": levels}
    if type(index) is pandas.RangeIndex:
        start, step = index.start if len(index) else 0, index.step if len(index) > 1 else 1
        return {"name": index.name, "range": (start, start + step * len(index), step)}
    return {"name": index.name, **_split_flat(index)}


def _join_index(cls: type, parts: Parts) -> Any:
    if "levels" in parts:
        labels = list(map(_join_flat, parts["levels"]))
        codes = [owned(level["codes"]) for level in parts["levels"]]
        return pandas.MultiIndex(labels, codes, names=parts["names"])
    if "range" in parts:
        return pandas.RangeIndex(*parts["range"], name=parts["name"])
    index = _join_flat(parts)
    index.name = parts["name"]
    return index


def _split_labels(data: Any) -> Parts:
    """What a series and a frame have alike."""
    return {
        "index": _split_index(data.index),
        "attrs": data.attrs,
        "allows_duplicate_labels": data.flags.allows_duplicate_labels,
    }


def _join_labels(data: Any, parts: Parts) -> Any:
    data.index = _join_index(pandas.Index, parts["index"])
    data.attrs = parts["attrs"]
    data.flags.allows_duplicate_labels = parts["allows_duplicate_labels"]
    return data


def _series(parts: Parts) -> Any:
    values = join_values(parts)
    return pandas.Series(values, dtype=values.dtype, copy=False)


def _split_series(series: Any) -> Parts:
    return {"name": series.name, "values": split_values(values_of(series)), **_split_labels(series)}


def _join_series(cls: type, parts: Parts) -> Any:
    series = _series(parts["values"])
    series.name = parts["name"]
    return _join_labels(series, parts)


def _split_frame(frame: Any) -> Parts:
    data = []
    for label, column in frame.items():
        try:
            data.append(split_values(values_of(column)))
        except UnsupportedError as error:
            raise UnsupportedError(f"in the column {label!r}, {error.reason}") from None
    return {"columns": _split_index(frame.columns), "data": data, **_split_labels(frame)}


def _join_frame(cls: type, parts: Parts) -> Any:
    data = dict(enumerate(map(_series, parts["data"])))
    if len(set(map(len, data.values()))) > 1:
        raise ValueError("the columns differ in length")
    index = None if data else _join_index(pandas.Index, parts["index"])
    frame = pandas.DataFrame(data, index, copy=len(data) > _MAX_BLOCKS)
    frame.columns = _join_index(pandas.Index, parts["columns"])
    return _join_labels(frame, parts)


def _join_timestamp(cls: Any, parts: Parts) -> Any:
    if type(parts["utc"]) is not numpy.datetime64:
        raise TypeError("no time is stored")
    stamp, zone = cls(parts["utc"]), join_zone(parts["zone"])
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


def _node(cls: type, split: Any, join: Any) -> Node:
    return Node(cls, composite(f"pandas.{cls.__name__}", split, join))


LEAVES = (
    Leaf("pandas.NA", type(pandas.NA), lambda _: "pandas.NA", lambda *_: pandas.NA),
    Leaf("pandas.NaT", type(pandas.NaT), lambda _: "pandas.NaT", lambda *_: pandas.NaT),
)
VALUES = (
    _node(pandas.DataFrame, _split_frame, _join_frame),
    _node(pandas.Series, _split_series, _join_series),
    *(_node(cls, _split_index, _join_index) for cls in _INDEX_CLASSES),
    *(_node(cls, split_values, lambda _, parts: join_values(parts)) for cls in _ARRAY_CLASSES),
)
NODES = (
    _node(pandas.Timestamp, lambda t: {"utc": t.asm8, "zone": split_zone(t.tz)}, _join_timestamp),
    _node(pandas.Timedelta, lambda t: {"span": t.asm8}, lambda cls, parts: cls(parts["span"])),
    _node(
        pandas.Period,
        lambda period: {"ordinal": period.ordinal, "frequency": period.freqstr},
        lambda cls, parts: cls(ordinal=parts["ordinal"], freq=parts["frequency"]),
    ),
    _node(
        pandas.Interval,
        lambda span: {"left": span.left, "right": span.right, "closed": span.closed},
        lambda cls, parts: cls(parts["left"], parts["right"], parts["closed"]),
    ),
)
