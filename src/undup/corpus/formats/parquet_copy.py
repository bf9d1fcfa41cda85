"""Reading and writing a Parquet file's rows as physical values, under the input's own schema."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from undup.corpus.formats.parquet_footer import ParquetConcatenator, ParquetFooter
from undup.corpus.formats.table_reader import TableReader
from undup.errors import InputError

_MAX_INDEXED_VALUE_SIZE = 256
"""Columns with larger mean values get no dictionary or statistics, which would only cost time."""
_ORDER_PRESERVING_TYPES = {"NONE", "STRING", "ENUM", "JSON", "UUID", "DATE", "TIME", "TIMESTAMP"}
_CODEC_NAMES = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}


class ParquetCopy:
    """`physical_table` has the rows of `table` in the form that `encode_rows` accepts."""

    def __init__(self, table: TableReader, added_field: pa.Field | None = None) -> None:
        """The written rows must have `added_field`, an int64 column, after the others."""
        self._metadata = table.parquet.metadata
        self._footer = ParquetFooter(table.source)
        if added_field:
            self._footer.append_int64_column(added_field)
        # The dictionary page holds a categorical column's order and its unused categories.
        leaf_types = (leaf for field in table.schema for leaf in _iterate_leaf_types(field.type))
        self._categorical_indices = [
            index for index, leaf in enumerate(leaf_types) if pa.types.is_dictionary(leaf)
        ]
        self.physical_table = TableReader(
            table.file,
            table.source,
            metadata=self._footer.physical_metadata,
            read_dictionary=self._categorical_indices,
        )
        self._schema, self._options = self.physical_table.schema, self._choose_encodings()
        if added_field:
            self._schema = self._schema.append(added_field)
            for key in ("use_dictionary", "write_statistics"):
                self._options[key].append(added_field.name)

    def encode_rows(self, rows: pa.Table) -> pa.Buffer:
        """Return `rows` as a Parquet file. Threads can call this concurrently."""
        stream = pa.BufferOutputStream()
        with pq.ParquetWriter(stream, self._schema, store_schema=False, **self._options) as writer:
            if len(rows):  # `datasets` cannot load a file whose first row group is empty.
                writer.write_table(rows)
        return stream.getvalue()

    @contextmanager
    def open_writer(self, sink: BinaryIO) -> Iterator[Callable[[pa.Buffer], None]]:
        """Yield a function that appends a result of `encode_rows` to the file in `sink`."""
        empty_file = self.encode_rows(pa.Table.from_batches([], self._schema))
        concatenator = ParquetConcatenator(sink, empty_file)
        yield concatenator.append_file
        concatenator.write_footer(self._footer)

    def _choose_encodings(self) -> dict[str, Any]:
        row_group = self._metadata.row_group(0)
        chunks = [row_group.column(index) for index in range(row_group.num_columns)]
        dictionary_paths, statistics_paths = [], []
        for index, (chunk, path) in enumerate(zip(chunks, self._get_output_paths(), strict=True)):
            is_short = chunk.total_uncompressed_size <= _MAX_INDEXED_VALUE_SIZE * chunk.num_values
            if is_short or index in self._categorical_indices:
                dictionary_paths.append(path)
            if is_short and _has_physical_sort_order(self._metadata.schema.column(index)):
                statistics_paths.append(path)
        codec = max(chunks, key=lambda chunk: chunk.total_compressed_size).compression
        return {
            "compression": _CODEC_NAMES.get(codec, codec),
            "use_dictionary": dictionary_paths,
            "write_statistics": statistics_paths,
        }

    def _get_output_paths(self) -> list[str]:
        """pyarrow's path for each column. Raises InputError unless its pages fit the input's."""
        empty_file = io.BytesIO()
        pq.ParquetWriter(empty_file, self.physical_table.schema, store_schema=False).close()
        output_columns = list(pq.read_metadata(empty_file).schema)
        input_columns = self._footer.physical_metadata.schema
        for input_column, output_column in zip(input_columns, output_columns, strict=True):
            if _get_page_layout(input_column) != _get_page_layout(output_column):
                raise InputError(
                    f"{self.physical_table.file.url}: column {input_column.path!r} cannot be "
                    "written unchanged. Run with --markers-only."
                )
        return [column.path for column in output_columns]


def _get_page_layout(column: pq.ColumnSchema) -> tuple[str, int, int]:
    return column.physical_type, column.max_definition_level, column.max_repetition_level


def _has_physical_sort_order(column: pq.ColumnSchema) -> bool:
    """Whether the minimum and maximum of the physical values are those of the logical values."""
    if column.logical_type.type in ("INT", "DECIMAL"):
        is_unsigned = column.converted_type.startswith("UINT")
        return column.physical_type in ("INT32", "INT64") and not is_unsigned
    return column.physical_type != "INT96" and column.logical_type.type in _ORDER_PRESERVING_TYPES


def _iterate_leaf_types(data_type: pa.DataType) -> Iterator[pa.DataType]:
    """One type for each Parquet column."""
    data_type = getattr(data_type, "storage_type", data_type)
    if not data_type.num_fields:
        yield data_type
    for index in range(data_type.num_fields):
        yield from _iterate_leaf_types(data_type.field(index).type)
