"""Reading Parquet and Arrow files, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from undup.config.reader_options import ReaderOptions
from undup.corpus.batch import MIN_RECORD_BYTES, Batch, FileRun
from undup.corpus.discovery.files import File, FileRange
from undup.corpus.formats.arrow_tree import ArrowRecords, estimate_batch_bytes, split_batch
from undup.corpus.formats.streams import open_raw
from undup.corpus.records.fields import Field, FieldSelection, FieldSelectionError, select_fields
from undup.errors import InputError
from undup.kernels.arrays import I64, compute_offsets
from undup.storage import paths as storage

_INITIAL_BATCH_ROWS = 16
_STRING_TYPES = (pa.string(), pa.large_string())
_FILE_MAGIC = b"ARROW1"


class RowBatch(NamedTuple):
    """Consecutive rows of a file, starting at its row index `first_row`."""

    first_row: int
    batch: pa.RecordBatch


class TableReader:
    """An open Parquet or Arrow file. An Arrow file counts as one row group."""

    def __init__(self, file: File, source: Any, **parquet_options: Any) -> None:
        self.file, self.source = file, source
        self.parquet: Any = None
        self.ipc: Any = None
        if file.format == "parquet":
            self.parquet = pq.ParquetFile(
                source, pre_buffer=False, buffer_size=1 << 20, **parquet_options
            )
            self.schema, metadata = self.parquet.schema_arrow, self.parquet.metadata
            row_counts = [
                metadata.row_group(row_group).num_rows
                for row_group in range(metadata.num_row_groups)
            ]
            self.row_group_offsets = compute_offsets(np.array(row_counts, np.int64))
        else:
            is_file_format = source.read(len(_FILE_MAGIC)) == _FILE_MAGIC
            source.seek(0)
            options = pa.ipc.IpcReadOptions(use_threads=False)
            open_ipc = pa.ipc.open_file if is_file_format else pa.ipc.open_stream
            self.ipc = open_ipc(source, options=options)
            self.schema = self.ipc.schema
            self.row_group_offsets = np.array([0, np.iinfo(np.int64).max])

    def select_fields(self, reader_options: ReaderOptions) -> FieldSelection:
        try:
            fields = select_fields(tuple(self.schema.names), reader_options)
        except FieldSelectionError as error:
            raise InputError(f"{self.file.url}: {error}.") from None
        return replace(fields, text=tuple(filter(self._may_have_field, fields.text)))

    def _may_have_field(self, field: Field) -> bool:
        """Return False for an optional member that its column lacks, to avoid reading that."""
        if not field.is_optional or len(field.path) == 1:
            return True
        root, member = field.path[:2]
        return any(
            member in column.type.names
            if pa.types.is_struct(column.type)
            else column.type not in _STRING_TYPES
            for column in self.schema
            if column.name == root
        )

    def read_rows(
        self, row_groups: range | I64, batch_bytes: int, fields: FieldSelection | None = None
    ) -> Iterator[RowBatch]:
        """Yield batches of about `batch_bytes`, with the columns of `fields` or all columns."""
        columns = [name for name in fields.columns if name in self.schema.names] if fields else None
        for row_group in row_groups:
            first_row = int(self.row_group_offsets[row_group])
            batches = (
                self._read_ipc_batches(columns)
                if self.ipc
                else self._read_row_group(int(row_group), batch_bytes, columns)
            )
            with translate_arrow_errors(self.file):
                for batch in batches:
                    for part in split_batch(batch, batch_bytes):
                        yield RowBatch(first_row, part)
                        first_row += len(part)

    def _read_ipc_batches(self, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        batches: Any = self.ipc
        if isinstance(batches, pa.ipc.RecordBatchFileReader):
            batches = map(batches.get_batch, range(batches.num_record_batches))
        for batch in batches:
            batch.validate(full=False)
            indices = [i for i, name in enumerate(batch.schema.names) if name in (columns or ())]
            yield batch.select(indices) if columns else batch

    def _read_row_group(
        self, row_group: int, batch_bytes: int, columns: list[str] | None
    ) -> Iterator[Any]:
        """Size each batch from the previous one: encoded sizes understate repeated text."""
        parquet: Any = self.parquet
        metadata = parquet.metadata.row_group(row_group)
        max_row_count = max(batch_bytes * metadata.num_rows // max(metadata.total_byte_size, 1), 1)
        max_row_count = min(max_row_count, batch_bytes // MIN_RECORD_BYTES + 1)
        row_count = min(max_row_count, _INITIAL_BATCH_ROWS)
        for batch in parquet.iter_batches(row_count, [row_group], columns, use_threads=False):
            row_count = min(
                max_row_count,
                64 * row_count,
                batch_bytes * len(batch) // max(estimate_batch_bytes(batch), 1) + 1,
            )
            parquet.reader.set_batch_size(row_count)
            yield batch


@contextmanager
def open_table(file: File) -> Iterator[TableReader]:
    with open_raw(file) as raw:
        source = raw if storage.is_url(file.url) else pa.OSFile(storage.to_local_path(file.url))
        with source:
            with translate_arrow_errors(file):
                table = TableReader(file, source)
            yield table


@contextmanager
def translate_arrow_errors(file: File) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(
            f"{file.url} is truncated, corrupt or not {file.format.title()} "
            f"({str(error).strip().rstrip('.')}). Download or write it again."
        ) from None


def build_batch_from_rows(
    file_run: FileRun, fields: FieldSelection, rows: RowBatch, stored_bytes: int = 0
) -> Batch:
    row_indices = np.arange(rows.first_row, rows.first_row + len(rows.batch))
    return Batch(
        ArrowRecords(rows.batch),
        fields,
        [file_run],
        np.column_stack([row_indices, row_indices + 1]),
        stored_bytes,
    )


def read_table_batches(
    file_range: FileRange, reader_options: ReaderOptions, batch_bytes: int
) -> Iterator[Batch]:
    """Read the row groups of `file_range`, whose byte offsets are scaled to row group indices."""
    file = file_range.file
    with open_table(file) as table:
        if not table.schema.names:
            return
        fields = table.select_fields(reader_options)
        row_group_count = len(table.row_group_offsets) - 1
        start, stop = (
            -(-offset * row_group_count // file.size)
            for offset in (file_range.start, file_range.stop)
        )
        for rows in table.read_rows(range(start, stop), batch_bytes, fields):
            stored_bytes = file.size * len(rows.batch) // int(table.row_group_offsets[-1])
            yield build_batch_from_rows(
                FileRun(file_range.file_index, file, len(rows.batch)), fields, rows, stored_bytes
            )


def select_local_indices(row_indices: I64, rows: RowBatch) -> I64:
    """Return those of the ascending `row_indices` that are in `rows`, relative to its start."""
    start, stop = row_indices.searchsorted([rows.first_row, rows.first_row + len(rows.batch)])
    return row_indices[start:stop] - rows.first_row
