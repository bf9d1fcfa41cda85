"""One table of documents in a Python, Arrow or dataframe object, presented as a file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from undup.config.reader_options import ReaderOptions
from undup.corpus.batch import MIN_RECORD_BYTES, Batch, FileRun, RawRecords
from undup.corpus.dataframes import (
    Column,
    convert_to_column,
    get_column_names,
    get_columns,
    is_table,
)
from undup.corpus.discovery.files import File
from undup.corpus.formats.arrow_tree import ArrowRecords, split_batch
from undup.corpus.formats.byte_ranges import PADDING_BYTES
from undup.corpus.formats.json_syntax import JsonLinesSyntax
from undup.corpus.formats.stream_reader import ByteRecords
from undup.corpus.records.documents import ParsedBatch
from undup.corpus.records.fields import (
    TEXT_FIELD_NAME,
    Field,
    FieldSelection,
    FieldSelectionError,
    extend_fields,
    select_default_fields,
    select_fields,
)
from undup.errors import InputError
from undup.kernels.arrays import I64, compute_offsets
from undup.schemas.texts import Text

Columns = dict[str, Column]

_ARGUMENT_PREFIX = "given "
"""Distinguishes the columns made from the `ids` and `sources` arguments from the data's own."""
_MISSING = object()
_ESTIMATED_OBJECT_BYTES = 4096
_FETCH_BATCH_BYTES = 64 << 20
_MAX_ARROW_CHUNKS = 4
_FIELD_DETECTION_ROWS = 100


@dataclass(frozen=True)
class MemoryTable:
    file: File
    columns: Columns
    """The columns that `fields` reads, all of the same length."""
    fields: FieldSelection
    document_sizes: I64
    """The estimated size of each document in bytes."""

    def read_batches(
        self, file_index: int, start: int, stop: int, batch_bytes: int
    ) -> Iterator[Batch]:
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return self._iterate_batches(file_index, columns, start, batch_bytes)

    def fetch_texts(self, rows: Sequence[int]) -> Iterator[Text]:
        columns = {name: _take_rows(column, rows) for name, column in self.columns.items()}
        for batch in self._iterate_batches(0, columns, 0, _FETCH_BATCH_BYTES) if rows else ():
            yield from map(ParsedBatch(batch).get_text, range(len(batch.spans)))

    def _iterate_batches(
        self, file_index: int, columns: Columns, first_row: int, batch_bytes: int
    ) -> Iterator[Batch]:
        for records, row_count in _convert_to_records(columns, batch_bytes):
            spans = np.arange(first_row, first_row + row_count)[:, None] + np.arange(2)
            yield Batch(records, self.fields, [FileRun(file_index, self.file, row_count)], spans)
            first_row += row_count


def open_memory_table(
    file: File, data: Any, sources: Any, ids: Any, reader_options: ReaderOptions
) -> MemoryTable:
    """Wrap `data`. `sources` and `ids` are each None, or one value per document."""
    try:
        fields, columns = _select_columns(data, reader_options)
    except FieldSelectionError as error:
        raise InputError(f"{file.name}: {error}.") from None
    document_count = len(next(iter(columns.values())))
    for name, values in (("sources", sources), ("ids", ids)):
        if values is not None:
            columns[_ARGUMENT_PREFIX + name] = _format_labels(convert_to_column(values, name))
            field = Field(name, (_ARGUMENT_PREFIX + name,), is_optional=True)
            fields = replace(fields, id=field) if name == "ids" else replace(fields, source=field)
    for name, column in columns.items():
        if len(column) != document_count:
            raise InputError(
                f"There are {document_count:,} documents, but {len(column):,} "
                f"{name.removeprefix(_ARGUMENT_PREFIX)}. Pass one for each document."
            )
    sizes = np.sum([_estimate_sizes(column) for column in columns.values()], axis=0)
    sizes += MIN_RECORD_BYTES
    return MemoryTable(replace(file, size=int(sizes.sum())), columns, fields, sizes)


def _select_columns(data: Any, reader_options: ReaderOptions) -> tuple[FieldSelection, Columns]:
    """Return the fields to read and their columns. Other columns are not converted."""
    if is_table(data):
        table = get_columns(data)
    else:
        column = convert_to_column(data, "texts")
        if not len(column):
            return select_default_fields(ReaderOptions()), {TEXT_FIELD_NAME: []}
        if isinstance(column, list) and isinstance(column[0], Mapping):
            return _transpose_dictionaries(column, reader_options)
        table = {TEXT_FIELD_NAME: column}
        if not isinstance(column, list) and pa.types.is_struct(column.type):
            table = dict(zip(column.type.names, column.flatten(), strict=True))
    fields = select_fields(get_column_names(data if is_table(data) else table), reader_options)
    columns = {
        name: convert_to_column(table[name], name) for name in fields.columns if name in table
    }
    label_names = {f.path[0] for f in (fields.id, fields.source) if f and len(f.path) == 1}
    for name in label_names.intersection(columns).difference(f.path[0] for f in fields.text):
        columns[name] = _format_labels(columns[name])
    return fields, columns


def _transpose_dictionaries(
    rows: list[Any], reader_options: ReaderOptions
) -> tuple[FieldSelection, Columns]:
    """Implement `_select_columns` for a list of records."""
    rows = [row if isinstance(row, Mapping) else {} for row in rows]
    first_keys = dict.fromkeys(str(key) for row in rows[:_FIELD_DETECTION_ROWS] for key in row)
    fields = select_fields(tuple(first_keys), reader_options)
    all_keys = dict.fromkeys(chain.from_iterable(rows))
    fields = extend_fields(fields, [key for key in all_keys if isinstance(key, str)])
    columns = {name: [row.get(name, _MISSING) for row in rows] for name in fields.columns}
    required_names = {field.path[0] for field in fields.main_fields}
    return fields, {
        name: values
        for name, values in columns.items()
        if name in required_names or any(value is not _MISSING for value in values)
    }


def _format_labels(column: Column) -> Column:
    """Convert ids or sources to strings, so that their batch need not be serialized as JSON."""
    if not isinstance(column, list):
        return column
    return [value if type(value) is str else _format_label(value) for value in column]


def _format_label(value: object) -> str:
    is_missing = value is None or type(value).__name__ == "NAType" or str(value) == "nan"
    return "" if is_missing else str(value)


def _estimate_sizes(column: Column) -> I64:
    if not isinstance(column, list):
        return np.full(len(column), column.nbytes // max(len(column), 1))
    sizes = (len(value) if isinstance(value, str) else _ESTIMATED_OBJECT_BYTES for value in column)
    return np.fromiter(sizes, np.int64, len(column))


def _take_rows(column: Column, rows: Sequence[int]) -> Column:
    if isinstance(column, list):
        return [column[row] for row in rows]
    return pa.chunked_array(
        [chunk for row in rows for chunk in column.slice(row, 1).chunks], column.type
    )


def _convert_to_records(columns: Columns, batch_bytes: int) -> Iterator[tuple[RawRecords, int]]:
    """Yield (records, row count): as Arrow for Arrow columns and lists of strings, else as JSON."""
    try:
        arrays = [_convert_to_arrow(column) for column in columns.values()]
    except TypeError:
        records = _convert_to_json(columns)
        yield records, len(records.spans)
        return
    for record_batch in pa.Table.from_arrays(arrays, list(columns)).to_batches():
        for batch in split_batch(record_batch, batch_bytes):
            yield ArrowRecords(batch), len(batch)


def _convert_to_arrow(column: Column) -> Any:
    """Raises `TypeError` for a list with a value that is not a string.

    `pa.array` is avoided: it rejects lone surrogates, and caches a UTF-8 copy in each string.
    """
    if not isinstance(column, list):
        return column.combine_chunks() if column.num_chunks > _MAX_ARROW_CHUNKS else column
    data, offsets = _encode_strings(column)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(column), buffers)


def _convert_to_json(columns: Columns) -> ByteRecords:
    lists = [
        column if isinstance(column, list) else column.to_pylist() for column in columns.values()
    ]
    encode = json.JSONEncoder(ensure_ascii=False, skipkeys=True, default=_make_serializable).encode
    lines = [
        encode(
            {name: value for name, value in zip(columns, row, strict=True) if value is not _MISSING}
        )
        for row in zip(*lists, strict=True)
    ]
    data, offsets = _encode_strings([*lines, " " * PADDING_BYTES])
    spans = np.column_stack([offsets[:-2], offsets[1:-1]])
    return ByteRecords(JsonLinesSyntax(), np.frombuffer(data, np.uint8), spans)


def _encode_strings(strings: list[str]) -> tuple[bytes, I64]:
    """Return the concatenated UTF-8 encodings of `strings`, and their offsets."""
    encoded = list(map(str.encode, strings, repeat("utf-8"), repeat("surrogatepass")))
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return b"".join(encoded), compute_offsets(sizes)


def _make_serializable(value: Any) -> object:
    """Convert `value` to a JSON type. An unknown object becomes a list, which is invalid text."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return None if type(value).__name__ in ("NAType", "NaTType") else [str(value)]
