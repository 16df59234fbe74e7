"""Arrow's tables, record batches and arrays."""

# mypy: disable-error-code="import-untyped, import-not-found"

from __future__ import annotations

from typing import Any

import pyarrow

from ..._errors import UnsupportedError
from ..._frameworks.type_rows import Node
from .arrow_arrays import join_array, join_field, join_type, split_array, split_field, split_type
from .parts import Parts, composite


def split_column(array: Any) -> Parts:
    return {"type": split_type(array.type), "array": _split(array)}


def _split(array: Any) -> Parts:
    try:
        return split_array(array)
    except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError) as error:
        raise UnsupportedError(f"Arrow cannot put this {array.type} in order: {error}") from error


def join_column(cls: type, parts: Parts) -> Any:
    array = join_array(join_type(parts["type"]), parts["array"])
    is_wanted = cls is not pyarrow.ChunkedArray or isinstance(array, cls)
    return array if is_wanted else pyarrow.chunked_array([array])


def _split_table(table: Any) -> Parts:
    if table.num_rows and not table.num_columns:
        raise UnsupportedError("it has rows but no columns")
    return {
        "fields": list(map(split_field, table.schema)),
        "metadata": table.schema.metadata or None,
        "columns": list(map(_split, table.columns)),
    }


def _join_table(cls: Any, parts: Parts) -> Any:
    schema = pyarrow.schema(list(map(join_field, parts["fields"])), parts["metadata"])
    columns = [join_array(f.type, each) for f, each in zip(schema, parts["columns"], strict=True)]
    return cls.from_arrays(columns, schema=schema)


# Each type has a class of arrays, and the parts say which.
_ARRAY = composite("pyarrow.Array", split_column, join_column)
VALUES = (
    Node(pyarrow.Table, composite("pyarrow.Table", _split_table, _join_table)),
    Node(pyarrow.RecordBatch, composite("pyarrow.RecordBatch", _split_table, _join_table)),
    Node(pyarrow.ChunkedArray, composite("pyarrow.ChunkedArray", split_column, join_column)),
    *(
        Node(cls, _ARRAY)
        for cls in vars(pyarrow.lib).values()
        if isinstance(cls, type) and issubclass(cls, pyarrow.Array)
    ),
)
