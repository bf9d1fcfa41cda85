"""Reading the byte-stream formats (JSON, CSV, TSV and text) in batches of records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus.batch import MIN_RECORD_BYTES, Batch, FileRun, RecordChunk
from undup.corpus.discovery.files import File, FileRange
from undup.corpus.formats.byte_ranges import PADDING_BYTES, find_invalid_utf8
from undup.corpus.formats.csv_syntax import read_csv_layout
from undup.corpus.formats.json_syntax import JsonLinesSyntax, read_json_layout
from undup.corpus.formats.small_file_reader import group_small_files
from undup.corpus.formats.stream_buffer import HEAD_BYTES, StreamBuffer
from undup.corpus.formats.streams import DecodedStream
from undup.corpus.formats.syntax import (
    INVALID_UTF8_MESSAGE,
    FileLayout,
    RecordSyntax,
    TextLinesSyntax,
    parse_and_validate,
    read_lines_layout,
    read_text_layout,
)
from undup.corpus.formats.tree import RecordTree
from undup.corpus.formats.wet_syntax import WetSyntax, read_wet_layout
from undup.corpus.records.fields import FieldSelection
from undup.kernels.arrays import I64, U8, compute_offsets

_LAYOUT_READERS = {
    "json": read_json_layout,
    "csv": read_csv_layout,
    "tsv": read_csv_layout,
    "text": read_text_layout,
    "lines": read_lines_layout,
    "wet": read_wet_layout,
}
_LAYOUT_BLOCK_BYTES = 1 << 14
_PADDING = np.zeros(PADDING_BYTES, np.uint8)


@dataclass(frozen=True)
class ByteRecords:
    """The `RawRecords` of a byte-stream format: `spans` of padded `data`."""

    syntax: RecordSyntax
    data: U8
    spans: I64

    @property
    def size_bytes(self) -> int:
        return int(self.spans[-1, 1] - self.spans[0, 0])

    def parse_trees(self, fields: FieldSelection) -> tuple[RecordTree, RecordTree]:
        tree = parse_and_validate(self.syntax, self.data, self.spans, fields.columns)
        return tree, tree

    def describe_error(self, record_index: int) -> str:
        start, stop = self.spans[record_index]
        is_invalid = find_invalid_utf8(self.data, np.array([start]), np.array([stop]))[0]
        if is_invalid and not isinstance(self.syntax, WetSyntax):  # WET ignores --encoding.
            return INVALID_UTF8_MESSAGE
        return self.syntax.describe_error(self.data[start:stop].tobytes())

    def get_start_offset(self, record_index: int) -> int:
        start, stop = self.spans[record_index]
        head = self.data[start : min(stop, start + HEAD_BYTES)].tobytes()
        return len(head) - len(head.lstrip(b", \t\r\n"))


def read_stream_batches(
    file_ranges: Iterable[FileRange], reader_options: ReaderOptions, batch_bytes: int
) -> Iterator[Batch]:
    """Yield batches of about `batch_bytes`. Small files with equal layouts share a batch."""
    pending_chunks: list[RecordChunk] = []
    pending_bytes = 0
    for item in group_small_files(file_ranges, reader_options, batch_bytes // 2):
        chunks = (
            _read_chunks(item, reader_options, batch_bytes)
            if isinstance(item, FileRange)
            else [item]
        )
        for chunk in chunks:
            if pending_chunks and (
                chunk.weighted_size > batch_bytes // 4 or chunk.layout != pending_chunks[0].layout
            ):
                yield _merge_chunks(pending_chunks)
                pending_chunks, pending_bytes = [], 0
            pending_chunks.append(chunk)
            pending_bytes += chunk.weighted_size
            if pending_bytes > batch_bytes // 4:
                yield _merge_chunks(pending_chunks)
                pending_chunks, pending_bytes = [], 0
    if pending_chunks:
        yield _merge_chunks(pending_chunks)


def read_layout(file: File, reader_options: ReaderOptions) -> FileLayout:
    with DecodedStream(file) as stream:
        return _detect_layout(StreamBuffer(stream, _LAYOUT_BLOCK_BYTES), reader_options)


def read_spans(file: File, spans: I64) -> U8:
    """Return the concatenated bytes at the ascending `spans` of `file`."""
    with DecodedStream(file) as stream:
        return stream.read_spans(spans)


def build_batch_from_spans(
    file: File, reader_options: ReaderOptions, spans: I64, data: U8
) -> Batch:
    """Build a batch of the records at `spans` of `file`, given `data` from `read_spans`."""
    layout, offsets = read_layout(file, reader_options), compute_offsets(spans[:, 1] - spans[:, 0])
    local_spans = np.column_stack([offsets[:-1], offsets[1:]])
    records = ByteRecords(layout.syntax, np.concatenate([data, _PADDING]), local_spans)
    return Batch(records, layout.fields, [FileRun(0, file, len(spans))], spans)


def _detect_layout(buffer: StreamBuffer, reader_options: ReaderOptions) -> FileLayout:
    return _LAYOUT_READERS[buffer.file.format](buffer, reader_options)


def _read_chunks(
    file_range: FileRange, reader_options: ReaderOptions, batch_bytes: int
) -> Iterator[RecordChunk]:
    """Yield the records that start within `file_range`.

    Only a plain file of lines can be split at any offset. For any other file, the first range reads
    every record, and the other ranges none.
    """
    file = file_range.file
    max_record_count = 1 if file.format == "text" else batch_bytes // MIN_RECORD_BYTES + 1
    with DecodedStream(file) as stream:
        buffer = StreamBuffer(stream, _LAYOUT_BLOCK_BYTES if file_range.start else batch_bytes)
        layout = _detect_layout(buffer, reader_options)
        is_splittable = stream.is_plain and layout.syntax in (JsonLinesSyntax(), TextLinesSyntax())
        is_partial_range = is_splittable and file_range.stop - file_range.start < file.size
        if file_range.start and not is_partial_range:
            return
        buffer.block_bytes = batch_bytes
        buffer.stop = file_range.stop if is_partial_range else file.size
        if file_range.start:
            buffer.seek_to_line(file_range.start, file_range.stop)
        reported_offset = file_range.start
        while not (is_partial_range and buffer.offset + buffer.position >= file_range.stop):
            spans, buffer.position = buffer.peek_records(
                layout.syntax, min(max_record_count, buffer.size + 1)
            )
            if is_partial_range:
                spans = spans[: spans[:, 0].searchsorted(file_range.stop - buffer.offset)]
            if not len(spans):
                layout.syntax.check_trailing_data(buffer)
                break
            stored_offset = stream.get_stored_offset()
            file_runs = [FileRun(file_range.file_index, file, len(spans))]
            yield RecordChunk(
                layout,
                buffer.data,
                spans.copy(),
                spans + buffer.offset,
                file_runs,
                stored_offset - reported_offset,
            )
            reported_offset = stored_offset


def _merge_chunks(chunks: list[RecordChunk]) -> Batch:
    layout, data = chunks[0].layout, chunks[0].data
    spans = np.concatenate([chunk.spans for chunk in chunks])
    if len(chunks) > 1:
        record_counts = np.array([len(chunk.spans) for chunk in chunks])
        record_offsets = compute_offsets(record_counts)
        starts, stops = spans[record_offsets[:-1], 0], spans[record_offsets[1:] - 1, 1]
        ranges = zip(chunks, starts.tolist(), stops.tolist(), strict=True)
        data = np.concatenate(
            [*(chunk.data[start:stop] for chunk, start, stop in ranges), _PADDING]
        )
        spans += np.repeat(compute_offsets(stops - starts)[:-1] - starts, record_counts)[:, None]
    return Batch(
        ByteRecords(layout.syntax, data, spans),
        layout.fields,
        [run for chunk in chunks for run in chunk.file_runs],
        np.concatenate([chunk.file_spans for chunk in chunks]),
        sum(chunk.stored_bytes for chunk in chunks),
    )
