"""Kept Parquet and Arrow files have the input's types and values, and `verify` checks them."""

import datetime
import decimal
import io
import struct

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import undup
from undup.corpus.formats.thrift import decode_struct, encode_struct
from undup.validation.table_values import find_table_difference

TEXTS = ["first example text", "first example text", "another document", "a third one"]
KEEP_MASK = np.array([True, False, True, True])
FAR_DATES = [datetime.datetime(year, 12, 31, 1, 2, 3, 456789) for year in (9999, 2000, 1, 1969)]
NAN = float("nan")
COLUMNS = {
    "float": pa.array([NAN, 1.0, -0.0, None]),
    "half": pa.array(np.array([NAN, 1, -2, 3], np.float16)),
    "nested_nan": pa.array([[{"x": NAN}], [], None, [None, {"x": None}]]),
    "map": pa.array([[("k", NAN)], [], None, [("j", 1.0)]], pa.map_(pa.string(), pa.float64())),
    "unsigned": pa.array([2**64 - 1, 0, 1, None], pa.uint64()),
    "decimal": pa.array([decimal.Decimal(value) for value in ("-1.5", "0", "2.5", "1")]),
    "zoned": pa.array([1, 2, 3, None], pa.timestamp("us", "+09:00")),
    "duration": pa.array([1, 2, 3, None], pa.duration("s")),
    "null": pa.nulls(4),
    "vector": pa.array([[1, 2]] * 4, pa.list_(pa.int8(), 2)),
    "view": pa.array(["a" * 20, "b", None, "c"], pa.string_view()),
    "json": pa.array(["{}", "1", None, "[]"], pa.json_()),
    "category": pa.DictionaryArray.from_arrays([2, 1, 0, None], ["z", "y", "x", "w"], ordered=True),
}


def run_and_verify(cli, input_path, **options):
    output_directory = input_path.parent / "out"
    result = undup.run(input_path, output_directory, **options)
    assert result.summary["total"]["dropped"] == 1
    assert cli("verify", output_directory).exit_status == 0
    return output_directory / "kept" / input_path.name


def write_int96(destination, column, **options):
    table = pa.table({"text": TEXTS[: len(column)], "time": column})
    pq.write_table(table, destination, use_deprecated_int96_timestamps=True, **options)
    return destination


def read_footer(path):
    data = path.read_bytes()
    return data[-8 - int.from_bytes(data[-8:-4], "little") : -8]


@pytest.mark.parametrize("use_dictionary", [False, True])
@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: [{"at": value}, None]])
def test_int96_dates_outside_nanosecond_range_are_preserved(tmp_path, cli, wrap, use_dictionary):
    values = [wrap(date) for date in FAR_DATES]
    input_path = write_int96(tmp_path / "a.parquet", values, use_dictionary=use_dictionary)
    kept_path = run_and_verify(cli, input_path)
    kept = pq.read_table(kept_path, coerce_int96_timestamp_unit="us")
    assert kept["time"].to_pylist() == [values[0], *values[2:]]
    assert pq.read_metadata(kept_path).schema.column(1).physical_type == "INT96"


def test_int96_with_year_9999_and_nanoseconds_is_preserved(tmp_path, cli):
    options = {"compression": "none", "use_dictionary": False}
    input_path = write_int96(tmp_path / "a.parquet", FAR_DATES, **options)
    original, precise = (struct.pack("<qi", 3723456789000 + ns, 5373484) for ns in (0, 123))
    assert original in input_path.read_bytes()
    input_path.write_bytes(input_path.read_bytes().replace(original, precise))
    assert precise in run_and_verify(cli, input_path).read_bytes()


def test_verify_detects_int96_overflow(tmp_path, cli):
    input_path = write_int96(tmp_path / "a.parquet", FAR_DATES)
    kept_path = run_and_verify(cli, input_path)
    overflowed = pq.read_table(input_path).filter(KEEP_MASK)
    pq.write_table(overflowed, kept_path, use_deprecated_int96_timestamps=True)
    result = cli("verify", tmp_path / "out")
    assert result.exit_status == 1 and "column 'time' differs" in result.stdout + result.stderr


def test_parquet_types_that_arrow_lacks_are_preserved(tmp_path, cli):
    input_path = tmp_path / "a.parquet"
    duckdb.execute(
        f"""copy (select unnest({TEXTS}) as text, interval 3 day as span, uuid() as uuid,
        timetz '01:02:03+00' as zoned, -1.5::decimal(4, 1) as price, map {{'a': 1}} as counts,
        'infinity'::timestamp as never, 4000000000::uinteger as large) to '{input_path}'"""
    )
    kept_path = run_and_verify(cli, input_path)
    assert duckdb.sql(f"from '{kept_path}'").types == duckdb.sql(f"from '{input_path}'").types
    query = "select columns(*)::varchar from '{}' where large > 3000000000 and price < 0"
    expected, actual = (
        duckdb.sql(query.format(path)).fetchall() for path in (input_path, kept_path)
    )
    assert actual == [expected[0], *expected[2:]]


@pytest.mark.parametrize("is_compliant", [False, True])
def test_parquet_keeps_schema_metadata_and_categories(tmp_path, cli, is_compliant):
    input_path = tmp_path / "a.parquet"
    table = pa.table({"text": TEXTS, **COLUMNS}, metadata={"license": "CC0"})
    pq.write_table(table, input_path, row_group_size=2, use_compliant_nested_type=is_compliant)
    kept_path = run_and_verify(cli, input_path)
    expected, actual = pq.read_table(input_path), pq.read_table(kept_path)
    assert pq.read_metadata(kept_path).schema.equals(pq.read_metadata(input_path).schema)
    assert actual.schema.equals(expected.schema, check_metadata=True)
    assert repr(actual.to_pylist()) == repr([expected.to_pylist()[row] for row in (0, 2, 3)])
    assert actual["category"].chunk(0).dictionary.to_pylist() == ["z", "y", "x", "w"]
    assert encode_struct(decode_struct(read_footer(input_path))) == read_footer(input_path)


def test_null_fixed_size_list_is_preserved(tmp_path, cli):
    vectors = pl.Series([[1, 2], [3, 4], None, [5, 6]], dtype=pl.Array(pl.Int8, 2))
    frame = pl.DataFrame({"text": TEXTS, "vector": vectors})
    frame.write_parquet(tmp_path / "a.parquet")
    assert pl.read_parquet(run_and_verify(cli, tmp_path / "a.parquet")).equals(
        frame.filter(KEEP_MASK)
    )


def test_arrow_file_keeps_values_and_footer_metadata(tmp_path, cli):
    table = pa.table({"text": TEXTS, **COLUMNS})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema, metadata={"k": "v"}) as writer:
        writer.write_table(table)
    kept = pa.ipc.open_file(run_and_verify(cli, tmp_path / "a.arrow"))
    assert kept.metadata == {b"k": b"v"}
    assert repr(kept.read_all().to_pylist()) == repr([table.to_pylist()[row] for row in (0, 2, 3)])


@pytest.mark.parametrize(
    ("kept_values", "expected"),
    [
        ([[NAN], [], [0.0]], None),
        ([[NAN], None, [0.0]], "column 'x' differs within rows 0 to 2"),
        ([[1.0], [], [0.0]], "column 'x' differs within rows 0 to 2"),
        ([[NAN], []], "it ends after 2 rows"),
        ([[NAN], [], [0.0], []], "it has more than 3 rows"),
        ([1, 2, 3], "the schema differs"),
    ],
)
def test_find_table_difference_describes_first_difference(kept_values, expected):
    files = io.BytesIO(), io.BytesIO()
    for file, values in zip(files, ([[NAN], [5.0], [], [0.0]], kept_values), strict=True):
        pq.write_table(pa.table({"x": values}), file)
    assert find_table_difference("parquet", *files, KEEP_MASK, {}) == expected


@pytest.mark.parametrize("loader", ["parquet", "arrow"])
def test_shard_without_kept_rows_loads_in_datasets(tmp_path, cli, loader):
    import datasets

    (tmp_path / "corpus").mkdir()
    for name, texts in (("a", TEXTS[1:]), ("b", TEXTS[:1])):
        path, table = tmp_path / "corpus" / f"{name}.{loader}", pa.table({"text": texts})
        open_writer = pq.ParquetWriter if loader == "parquet" else pa.ipc.new_stream
        with open_writer(path, table.schema) as writer:
            writer.write_table(table)
    run_and_verify(cli, tmp_path / "corpus")
    paths = [str(path) for path in sorted((tmp_path / "out/kept").rglob(f"*.{loader}"))]
    assert len(paths) == 2
    for ordered_paths in (paths, paths[::-1]):
        dataset = datasets.load_dataset(loader, data_files=ordered_paths, cache_dir=tmp_path / "hf")
        assert list(dataset["train"]["text"]) == TEXTS[1:]


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_separately_encoded_row_groups_form_one_file(tmp_path, cli, monkeypatch, compression):
    monkeypatch.setattr("undup.corpus.formats.table_writer._ROW_GROUP_BYTES", 1)
    table = pa.table({"text": TEXTS, "tags": [["a"], [], None, ["b", "a"]], "score": [4, 3, 2, 1]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=1, compression=compression)
    kept_path = run_and_verify(cli, tmp_path / "a.parquet", workers=2)
    expected = table.filter(KEEP_MASK).to_pylist()
    metadata = pq.read_metadata(kept_path)
    assert (metadata.num_row_groups, metadata.num_rows) == (3, 3)
    assert pq.read_table(kept_path).to_pylist() == expected
    assert pl.read_parquet(kept_path).to_dicts() == expected
    matching_rows = duckdb.read_parquet(str(kept_path)).filter("score = 1").fetchall()
    assert matching_rows == [tuple(expected[-1].values())]
