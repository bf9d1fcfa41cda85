"""Writing the kept rows of Parquet and Arrow files, with the input's schema."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from undup.config.reader_options import ReaderOptions
from undup.corpus.annotation import ClusterAnnotation, check_field_is_new
from undup.corpus.batch import FileRun
from undup.corpus.formats.arrow_filter import filter_rows
from undup.corpus.formats.arrow_tree import estimate_batch_bytes
from undup.corpus.formats.parquet_copy import ParquetCopy
from undup.corpus.formats.table_reader import (
    RowBatch,
    TableReader,
    build_batch_from_rows,
    open_table,
    select_local_indices,
)
from undup.corpus.records.documents import ParsedBatch
from undup.corpus.records.fields import FieldSelection
from undup.corpus.write_requests import WRITE_BLOCK_BYTES, OrderedWriter, OutputOpener, WriteRequest
from undup.engine.executor import Step
from undup.kernels.arrays import I64
from undup.schemas.texts import Text

_ROW_GROUP_BYTES = 4 * WRITE_BLOCK_BYTES


def fetch_row_texts(reader_options: ReaderOptions, request: WriteRequest) -> list[Text]:
    """Return the texts of the rows in `request.requested_spans`."""
    with open_table(request.file) as table:
        fields = table.select_fields(reader_options)
        requested_rows = request.requested_spans[:, 0].copy()
        row_groups = np.unique(table.row_group_offsets.searchsorted(requested_rows, "right") - 1)
        texts: list[Text] = []
        for rows in table.read_rows(row_groups, WRITE_BLOCK_BYTES, fields):
            texts += _extract_texts(table, fields, rows, requested_rows)
            if len(texts) == len(requested_rows):
                break
        return texts


def write_kept_rows(
    reader_options: ReaderOptions, request: WriteRequest, target: OutputOpener
) -> Generator[Step, None, list[Text]]:
    """Yield the steps that write the kept rows, and return the texts of the requested rows.

    Row groups are decoded in sequence, and filtered and encoded in parallel.
    """
    requested_rows = request.requested_spans[:, 0].copy()
    dropped_rows = request.dropped_spans[:, 0].copy()
    texts = []
    with open_table(request.file) as table, target(request.file) as sink:
        added_field = None
        if annotation := request.annotation:
            check_field_is_new(annotation.field, table.schema.names, request.file.url)
            added_field = pa.field(annotation.field, pa.int64())
        schema = table.schema.append(added_field) if added_field else table.schema
        if table.parquet and not table.row_group_offsets[-1]:
            # `ParquetCopy` takes its codec and encodings from a row group, and there may be none.
            pq.ParquetWriter(sink, schema).close()
            return []
        if table.parquet:
            # Physical values are copied, since a round trip through Arrow's types can change them.
            copy = ParquetCopy(table, added_field)
            copied_table, writer_context = copy.physical_table, copy.open_writer(sink)
            encode: Callable[[pa.Table], Any] = copy.encode_rows
        else:
            copied_table, writer_context = table, _open_ipc_writer(table, schema, sink)
            encode = _return_rows
        fields = table.select_fields(reader_options)
        # A physical value can render as other text, as a timestamp does as an integer. The
        # requested rows are then decoded again, with their logical types.
        is_single_pass = _describe_types(table, fields) == _describe_types(copied_table, fields)
        with writer_context as write:
            ordered_writer = OrderedWriter(write)
            for row_group in _build_row_groups(copied_table):
                for rows in row_group if is_single_pass else ():
                    texts += _extract_texts(table, fields, rows, requested_rows)
                row_count = sum(len(rows.batch) for rows in row_group)
                # Progress counts stored bytes, which are apportioned by rows.
                row_fraction = row_count / int(table.row_group_offsets[-1])
                yield ordered_writer.create_step(
                    partial(_encode_row_group, encode, row_group, dropped_rows, annotation),
                    int(row_fraction * request.file.size),
                )
            ordered_writer.wait_for_steps()
    return texts if is_single_pass else fetch_row_texts(reader_options, request)


def _describe_types(table: TableReader, fields: FieldSelection) -> list[str]:
    """The types of the compared columns, without the offset width, which changes no text."""
    columns = (column for column in table.schema if column.name in fields.columns)
    return [str(column.type).replace("large_", "") for column in columns]


def _return_rows(rows: pa.Table) -> pa.Table:
    """Arrow IPC is encoded by its writer, since a batch can depend on earlier dictionaries."""
    return rows


def _build_row_groups(table: TableReader) -> Iterator[list[RowBatch]]:
    """Regroup the input's batches into output row groups of about `_ROW_GROUP_BYTES`."""
    row_group: list[RowBatch] = []
    size_bytes = 0
    for rows in table.read_rows(range(len(table.row_group_offsets) - 1), WRITE_BLOCK_BYTES):
        row_group.append(rows)
        size_bytes += estimate_batch_bytes(rows.batch)
        if size_bytes >= _ROW_GROUP_BYTES:
            yield row_group
            row_group, size_bytes = [], 0
    if row_group:
        yield row_group


def _encode_row_group(
    encode: Callable[[pa.Table], Any],
    row_group: list[RowBatch],
    dropped_rows: I64,
    annotation: ClusterAnnotation | None,
) -> Any:
    if annotation:
        row_group = [_append_sizes(rows, annotation) for rows in row_group]
    batches = [
        _drop_rows(rows.batch, select_local_indices(dropped_rows, rows)) for rows in row_group
    ]
    return encode(pa.Table.from_batches(batches))


def _append_sizes(rows: RowBatch, annotation: ClusterAnnotation) -> RowBatch:
    sizes = annotation.get_sizes(rows.first_row + np.arange(len(rows.batch)))
    # `pa.array` would import pandas.
    column = pa.Array.from_buffers(pa.int64(), len(sizes), [None, pa.py_buffer(sizes)])
    return rows._replace(batch=rows.batch.append_column(annotation.field, column))


def _drop_rows(batch: pa.RecordBatch, dropped_rows: I64) -> pa.RecordBatch:
    if not len(dropped_rows):
        return batch
    keep_mask = np.ones(len(batch), np.bool_)
    keep_mask[dropped_rows] = False
    return filter_rows(batch, keep_mask)


def _extract_texts(
    table: TableReader, fields: FieldSelection, rows: RowBatch, requested_rows: I64
) -> list[Text]:
    if not len(local_indices := select_local_indices(requested_rows, rows)):
        return []
    is_requested = np.zeros(len(rows.batch), np.bool_)
    is_requested[local_indices] = True
    selected = rows._replace(batch=filter_rows(rows.batch, is_requested))
    file_run = FileRun(0, table.file, len(local_indices))
    parsed_batch = ParsedBatch(build_batch_from_rows(file_run, fields, selected))
    return list(map(parsed_batch.get_text, range(len(local_indices))))


@contextmanager
def _open_ipc_writer(
    table: TableReader, schema: pa.Schema, sink: BinaryIO
) -> Iterator[Callable[[pa.Table], None]]:
    with _create_ipc_writer(table, schema, sink) as writer:
        yield lambda rows: writer.write_table(rows) if len(rows) else None


def _create_ipc_writer(table: TableReader, schema: pa.Schema, sink: BinaryIO) -> Any:
    """Return a writer of the input's IPC format: the stream format or the file format."""
    if not isinstance(table.ipc, pa.ipc.RecordBatchFileReader):
        return pa.ipc.new_stream(sink, schema)
    # The file format forbids replacing a dictionary, so one that grows must be written as deltas.
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    return pa.ipc.new_file(sink, schema, options=options, metadata=table.ipc.metadata)
