"""Comparison of a kept Parquet or Arrow file with the schema and values of its input's kept rows.

Rows are read and selected here without the run's reader or writer, so their errors are detected.
"""

from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from undup.corpus.formats.parquet_footer import SPARK_SCHEMA_KEY, read_metadata_without_arrow_schema
from undup.kernels.arrays import I64, Bools
from undup.output.columns import wrap_numbers

_BATCH_BYTES = 4 << 20
_MAX_BATCH_ROW_COUNT = 1024
_IMPLIED_LOGICAL_TYPES = {"Int(bitWidth=32, isSigned=true)", "Int(bitWidth=64, isSigned=true)"}


def find_table_difference(
    file_format: str,
    input_file: BinaryIO,
    kept_file: BinaryIO,
    is_kept: Bools,
    added_columns: Mapping[str, I64],
) -> str | None:
    """Describe the first difference.

    `is_kept` and each of `added_columns` have one element for each row of `input_file`.
    """
    if file_format != "parquet":
        return _compare_tables(
            _append_columns(_read_ipc(input_file), added_columns), _read_ipc(kept_file), is_kept
        )
    expected_schema, actual_schema = (pq.read_schema(file) for file in (input_file, kept_file))
    expected_types, actual_types = _read_parquet_types(input_file), _read_parquet_types(kept_file)
    expected_schema = _append_fields(expected_schema, added_columns)
    expected_types += [(name, "INT64") for name in added_columns]
    if difference := _compare_schemas(expected_schema, actual_schema):
        return difference
    for (path, expected_type), (_, actual_type) in zip(expected_types, actual_types, strict=True):
        if expected_type != actual_type:
            return f"column {path!r} has type {actual_type} instead of {expected_type}"
    # Nanoseconds overflow outside 1677 to 2262, and milliseconds truncate. Together they are exact.
    has_int96 = any(column_type == "INT96" for _, column_type in expected_types)
    for unit in ("ms", "ns") if has_int96 else ("ns",):
        expected = _append_columns(_read_parquet(input_file, unit), added_columns)
        if difference := _compare_tables(expected, _read_parquet(kept_file, unit), is_kept):
            return difference
    return None


def _append_fields(schema: pa.Schema, columns: Mapping[str, I64]) -> pa.Schema:
    if not columns:
        return schema
    metadata = dict(schema.metadata or {})
    metadata.pop(SPARK_SCHEMA_KEY, None)  # It lists the columns, so the writer changes it.
    return pa.schema([*schema, *((name, pa.int64()) for name in columns)], metadata)


def _append_columns(
    reader: pa.RecordBatchReader, columns: Mapping[str, I64]
) -> pa.RecordBatchReader:
    def iterate_batches() -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in reader:
            stop = start + len(batch)
            for name, values in columns.items():
                batch = batch.append_column(name, wrap_numbers(values[start:stop], np.int64))
            start = stop
            yield batch

    if not columns:
        return reader
    return pa.RecordBatchReader.from_batches(
        _append_fields(reader.schema, columns), iterate_batches()
    )


def _read_parquet_types(file: BinaryIO) -> list[tuple[str, str]]:
    """Each column's path, and its logical type or else its physical type."""
    column_types = []
    for column in pq.read_metadata(file).schema:
        logical_type = str(column.logical_type)
        is_implied = logical_type == "None" or logical_type in _IMPLIED_LOGICAL_TYPES
        column_types.append((column.path, column.physical_type if is_implied else logical_type))
    return column_types


def _read_parquet(file: BinaryIO, int96_unit: str) -> pa.RecordBatchReader:
    # pyarrow cannot read a null fixed-size list, except as an ordinary list.
    has_fixed_size_list = any("fixed_size_list" in str(f.type) for f in pq.read_schema(file))
    metadata = read_metadata_without_arrow_schema(file) if has_fixed_size_list else None
    parquet = pq.ParquetFile(
        file,
        metadata=metadata,
        coerce_int96_timestamp_unit=int96_unit,
        pre_buffer=False,
        buffer_size=1 << 20,
    )

    def iterate_batches() -> Iterator[pa.RecordBatch]:
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            row_count = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
            batch_size = min(row_count + 1, _MAX_BATCH_ROW_COUNT)
            yield from parquet.iter_batches(batch_size, [index], use_threads=False)

    return pa.RecordBatchReader.from_batches(parquet.schema_arrow, iterate_batches())


def _read_ipc(file: BinaryIO) -> pa.RecordBatchReader:
    is_random_access = file.read(6) == b"ARROW1"
    file.seek(0)
    if not is_random_access:
        return pa.ipc.open_stream(file)
    reader = pa.ipc.open_file(file)
    batches = map(reader.get_batch, range(reader.num_record_batches))
    return pa.RecordBatchReader.from_batches(reader.schema, batches)


def _compare_schemas(expected: pa.Schema, actual: pa.Schema) -> str | None:
    if not expected.equals(actual):
        return "the schema differs"
    has_metadata = (expected.metadata or {}).items() <= (actual.metadata or {}).items()
    return None if has_metadata else "the metadata differs"


def _compare_tables(source: Any, kept: Any, is_kept: Bools) -> str | None:
    if difference := _compare_schemas(source.schema, kept.schema):
        return difference
    actual_batches = filter(len, kept)
    actual_batch, row_index = None, 0
    for expected_batch in _select_rows(source, is_kept):
        while len(expected_batch):
            actual_batch = actual_batch or next(actual_batches, None)
            if actual_batch is None:
                return f"it ends after {row_index:,} rows"
            row_count = min(len(expected_batch), len(actual_batch))
            for index, name in enumerate(source.schema.names):
                columns = expected_batch[index][:row_count], actual_batch[index][:row_count]
                if not _are_arrays_equal(*columns):
                    last_index = row_index + row_count - 1
                    return f"column {name!r} differs within rows {row_index:,} to {last_index:,}"
            expected_batch, actual_batch = expected_batch[row_count:], actual_batch[row_count:]
            row_index += row_count
    has_extra_rows = actual_batch or next(actual_batches, None)
    return f"it has more than {row_index:,} rows" if has_extra_rows else None


def _select_rows(batches: Iterator[pa.RecordBatch], is_kept: Bools) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        mask, is_kept = is_kept[: len(batch)], is_kept[len(batch) :]
        ranges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
        if len(ranges):
            yield pa.concat_batches([batch[start:stop] for start, stop in ranges.tolist()])


def _are_arrays_equal(expected: pa.Array, actual: pa.Array) -> bool:
    """Unlike `Array.equals`, this compares floats by their bits and dictionaries by value."""
    data_type = expected.type
    if isinstance(data_type, pa.BaseExtensionType):
        return _are_arrays_equal(expected.storage, actual.storage)
    if pa.types.is_floating(data_type):
        bits_type = pa.type_for_alias(f"uint{data_type.bit_width}")
        return bool(expected.view(bits_type).equals(actual.view(bits_type)))
    if expected.equals(actual):
        return True
    if pa.types.is_dictionary(data_type):
        return _are_arrays_equal(expected.dictionary_decode(), actual.dictionary_decode())
    if pa.types.is_struct(data_type):
        children = map(_are_arrays_equal, expected.flatten(), actual.flatten())
        return expected.is_null().equals(actual.is_null()) and all(children)
    if pa.types.is_map(data_type):
        list_type = pa.list_(data_type.field(0))
        return _are_arrays_equal(expected.cast(list_type), actual.cast(list_type))
    if pa.types.is_union(data_type) or pa.types.is_run_end_encoded(data_type):
        return repr(expected.to_pylist()) == repr(actual.to_pylist())
    if pa.types.is_nested(data_type):
        has_equal_lengths = pc.list_value_length(expected).equals(pc.list_value_length(actual))
        return has_equal_lengths and _are_arrays_equal(expected.flatten(), actual.flatten())
    return False
