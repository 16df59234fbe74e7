"""pandas, Arrow, SciPy and NumPy's other arrays, in keys and in files."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from checkpoint_support import run_python
from scipy import sparse

import nestbuf
from nestbuf import cache_key, dumps, loads, structural_hash

TIMES = pd.date_range("2024-03-30", periods=3, freq="D")
WORDS = ["a", None, "é\0b"]
COLUMNS = {
    "int": pd.Series([1, 2, 3]),
    "float": pd.Series([1, np.nan, 3], dtype="float32"),
    "objects": pd.Series(["a", None, (1, [2.5])], dtype=object),
    "object text": pd.Series(["a", "", "\ud800"], dtype=object),
    "str": pd.Series(WORDS, dtype="str"),
    "python strings": pd.Series(WORDS, dtype="string[python]"),
    "arrow strings": pd.Series(WORDS, dtype="string[pyarrow]"),
    "nullable int": pd.Series([1, None, 3], dtype="Int16"),
    "nullable float": pd.Series([1, None, 3], dtype="Float64"),
    "nullable bool": pd.Series([True, None, False], dtype="boolean"),
    "categorical": pd.Series(pd.Categorical(["b", None, "a"], ["b", "a", "c"])),
    "ordered": pd.Series(pd.Categorical(["b", None, "a"], ["b", "a", "c"], ordered=True)),
    "bins": pd.Series(pd.cut([1, 5, 9], 2)),
    "naive": pd.Series(TIMES),
    "seconds": pd.Series(TIMES.as_unit("s")),
    "UTC": pd.Series(TIMES.tz_localize("UTC")),
    "zoned": pd.Series(TIMES.tz_localize("UTC").tz_convert("Europe/Paris")),
    "spans": pd.Series(TIMES - TIMES[0]),
    "periods": pd.Series(TIMES.to_period("D")),
    "intervals": pd.Series(pd.interval_range(0, 3)),
    "arrow": pd.Series([[1], None, [2, None]], dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
    "scalars": pd.Series([pd.NA, pd.NaT, [TIMES[0], TIMES[1] - TIMES[0]]], dtype=object),
}
INDEXES = {
    "range": pd.RangeIndex(2, 8, 2, name="row"),
    "frequency": TIMES.tz_localize("Asia/Tokyo"),
    "tuples": pd.Index([(1, 2), (3, 4), (5,)], tupleize_cols=False),
    "multi": pd.MultiIndex.from_arrays([["b", "a", None], TIMES], names=["x", (1, 2)]),
    **{name: pd.Index(COLUMNS[name]) for name in ("str", "ordered", "periods", "intervals")},
}
ARROW = [
    pa.array([1, None, 3], pa.uint8()),
    pa.array([1, None, 3], pa.int8()),
    pa.array([1.5, None, 3.5]),
    pa.array([True, None, False]),
    pa.nulls(3),
    *(pa.array(WORDS, kind) for kind in (pa.string(), pa.large_binary(), pa.string_view())),
    pa.array([b"ab", None, b"cd"], pa.binary(2)),
    pa.array([decimal.Decimal("1.5"), None, decimal.Decimal(2)]),
    pa.array([datetime.date(2024, 1, 2), None, datetime.date(2024, 1, 3)]),
    *(pa.array([1, None, 3], pa.timestamp(unit, "UTC")) for unit in ("s", "ms")),
    pa.array([1, None, 3], pa.duration("s")),
    *(
        pa.array([["a", None], None, ["b", "c"]], kind(pa.string()))
        for kind in (pa.list_, pa.large_list, pa.list_view, lambda item: pa.list_(item, 2))
    ),
    pa.array([{"x": 1, "y": [None]}, None, {"x": None, "y": [2]}]),
    pa.array([[("k", 1)], None, [("a", 2), ("b", None)]], pa.map_(pa.string(), pa.int8())),
    pa.array(WORDS).dictionary_encode(),
]
DENSE = np.array([[0, 1.5], [2, 0], [0, 0], [3, 4]])
SPARSE = [
    getattr(sparse, f"{format}_{family}")(DENSE)
    for format in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for family in ("array", "matrix")
]
RECORD = np.dtype([("id", ">i2"), ("at", "f4", (2,)), ("more", [("name", "U2")])], align=True)
RECORDS = np.array([(1, (2, 3), ("ab",)), (4, (5, 6), ("",))], RECORD)
NUMPY = [
    RECORDS,
    RECORDS[["at", "id"]],
    RECORDS[:0],
    RECORDS.view(np.recarray),
    np.array([(1, "x")], [("a", "i1"), ("b", "O")]),
    np.array([["a", 1], [None, {"b": 2.5}]], object),
    np.array("alone", object),
    np.empty((0, 2), object),
    np.ma.array([1, 2], mask=[0, 1], dtype="i1"),
    np.ma.array([1, 2], mask=[0, 1], dtype="i1", fill_value=7, hard_mask=True),
    np.ma.array(["a", 2], mask=[0, 1], dtype=object),
    np.ma.array(np.ones(2, "i4,f4"), mask=[(0, 1), (0, 0)]),
]


def keys(value):
    return cache_key(value), structural_hash(value), dumps(value)


def back(value, **options):
    found = loads(dumps(value), **options)
    assert type(found) is type(value) and keys(found)[:2] == keys(value)[:2]
    return found


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_comes_back_and_a_slice_counts_by_its_values(name):
    column = COLUMNS[name].rename(name)
    pd.testing.assert_series_equal(back(column), column, check_exact=True)
    tail = column[1:].reset_index(drop=True)
    assert keys(tail) == keys(column.take([1, 2]).reset_index(drop=True))
    pd.testing.assert_series_equal(back(column[:0]), column[:0])


@pytest.mark.parametrize("name", INDEXES)
def test_a_frame_comes_back_with_its_index(name):
    index = INDEXES[name]
    pd.testing.assert_index_equal(back(index), index, exact=True)
    frame = pd.DataFrame(COLUMNS).set_axis(index)
    frame.attrs["unit"] = "m"
    for each in (frame, frame[[]], frame[["int", "int"]].T):
        found = back(each)
        pd.testing.assert_frame_equal(found, each, check_exact=True)
        assert found.attrs == each.attrs


def test_different_values_have_different_keys():
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "yz"]})
    frames = [
        frame,
        frame.assign(b=["xy", "z"]),
        frame.rename(columns={"a": "c"}),
        frame.rename_axis("row"),
        frame[["b", "a"]],
        frame.set_axis([1, 0]),
    ]
    values = [*COLUMNS.values(), *INDEXES.values(), *frames, *ARROW, *SPARSE, *NUMPY]
    assert len(set(map(cache_key, values))) == len(values)
    assert len(set(map(structural_hash, [*frames, *ARROW]))) == len(frames) + len(ARROW)


@pytest.mark.parametrize("dtype", ["i8", "O", "U1", "i4,f4"])
def test_a_masked_array_keeps_what_lies_under_its_mask(dtype):
    first, second = (np.ma.array(np.array([1, n]).astype(dtype), mask=[0, 1]) for n in (2, 3))
    loaded = nestbuf.loads(nestbuf.dumps(first))
    assert (loaded.data.tolist(), loaded.tolist()) == (first.data.tolist(), first.tolist())
    assert structural_hash(loaded) == structural_hash(first) != structural_hash(second)


def test_what_is_null_or_unused_does_not_count():
    mask = np.array([False, True])
    for make in (
        lambda data: pd.arrays.IntegerArray(data, mask),
        lambda data: pa.array(data, mask=mask),
    ):
        assert keys(make(np.array([1, 2]))) == keys(make(np.array([1, 3])))
    index = pd.MultiIndex.from_product([["b", "a"], [1, 2]])
    assert keys(index[2:]) == keys(pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]))
    padded = np.full(RECORDS.nbytes, 255, "u1").view(RECORD)
    padded[...] = RECORDS
    assert keys(padded) == keys(RECORDS)


def test_columns_that_shared_memory_are_separate_once_loaded():
    frame = pd.DataFrame({"a": [1, 2]})
    first, second = loads(dumps([frame, frame.copy(deep=False)]))
    first.iloc[0, 0] = 9
    assert second["a"].tolist() == [1, 2]


@pytest.mark.parametrize("array", ARROW, ids=lambda array: str(array.type))
def test_arrow_comes_back_whatever_its_chunks(array):
    table = pa.table({"x": array}, metadata={"k": "v"})
    for each in (array, array[:0], array[2:], table, table.to_batches()[0], table["x"]):
        assert back(each).equals(each)
    assert back(table).schema.metadata == {b"k": b"v"}
    pieces = pa.chunked_array([array[:1], array[:0], array[1:]])
    assert keys(pieces) == keys(table["x"])
    assert keys(array[2:]) == keys(pa.concat_arrays([array[2:]]))
    assert len(back(pa.chunked_array([], array.type))) == 0


@pytest.mark.parametrize("matrix", SPARSE, ids=lambda matrix: type(matrix).__name__)
def test_a_sparse_array_comes_back(matrix):
    assert (back(matrix).toarray() == DENSE).all()


def test_the_order_and_duplicates_of_sparse_entries_do_not_count():
    rows = sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    entries = sparse.coo_array(([1.0, 2.0, 3.0], ([0, 0, 0], [1, 0, 1])), shape=(1, 2))
    for messy in (rows, entries):
        assert keys(messy) == keys(type(messy)(np.array([[2.0, 4.0]])))
        assert messy.data.tolist() == [1, 2, 3]
    assert structural_hash(sparse.coo_array((1, 2))) != structural_hash(sparse.coo_array((1, 9)))


@pytest.mark.parametrize("array", NUMPY)
def test_numpys_other_arrays_come_back(array):
    found = back(array)
    assert (found.dtype, found.shape, repr(found)) == (array.dtype, array.shape, repr(array))


def test_they_come_back_for_another_framework_and_have_signatures():
    frame = pd.DataFrame(COLUMNS)
    pd.testing.assert_frame_equal(back(frame, framework="torch"), frame)
    for value in (frame, ARROW[0], SPARSE[0], RECORDS, NUMPY[-1]):
        assert nestbuf.is_callable_with(nestbuf.to_signature(value), value)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_template_takes_the_saved_value_whole(in_place):
    def state(rows):
        frame = pd.DataFrame({"n": range(rows), "text": "x" * rows})
        return {"frame": frame, "table": pa.table({"n": range(rows)}), "step": rows}

    template = state(1)
    old_frame = template["frame"]
    found, _ = nestbuf.restore(io.BytesIO(dumps(state(3))), template, in_place=in_place)
    assert keys(found) == keys(state(3))
    assert keys(old_frame) == keys(state(1)["frame"])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (pd.DataFrame({"s": pd.arrays.SparseArray([1])}), "in the column 's', no rule"),
        (pd.Series([object()]), "no rule for builtins.object"),
        (pa.table({"u": pa.array([bytes(16)], pa.uuid())}), "no rule for the Arrow type"),
        (type("Frame", (pd.DataFrame,), {})(), "no rule for"),
    ],
)
def test_what_cannot_be_stored_is_refused_with_its_path(value, message):
    with pytest.raises(nestbuf.UnsupportedError, match=f"at x.*{message}"):
        dumps({"x": value})


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("names", [("a", "b"), ("温度", "é")])
def test_convert_takes_records(tmp_path, names):
    records = np.array([(1, 2.5)], list(zip(names, ("i2", "f4"), strict=True)))
    np.save(tmp_path / "a.npy", records)
    nestbuf.convert(tmp_path / "a.npy", tmp_path / "a.nestbuf")
    assert keys(nestbuf.load(tmp_path / "a.nestbuf")) == keys(records)


def test_without_its_library_a_value_keeps_its_parts(tmp_path):
    nestbuf.save(tmp_path / "a.nestbuf", [pd.DataFrame(COLUMNS), ARROW, SPARSE])
    code = """
        import nestbuf
        state = nestbuf.load(sys.argv[1])
        assert nestbuf.dumps(state) == open(sys.argv[1], "rb").read()
        print(state[0].components["data"][0]["plain"])
    """
    printed = run_python(code, tmp_path / "a.nestbuf", blocked=["pandas", "pyarrow", "scipy"])
    assert printed.strip() == "[1 2 3]"
