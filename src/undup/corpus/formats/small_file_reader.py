"""Reading many small text or JSON Lines files into one buffer, without a stream for each.

A file that is unusual or invalid is left to the stream reader, which also reports the errors.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus.batch import MIN_RECORD_BYTES, FileRun, RecordChunk
from undup.corpus.discovery.files import FileRange
from undup.corpus.formats.byte_constants import NEWLINE
from undup.corpus.formats.byte_ranges import find_invalid_utf8, make_readonly
from undup.corpus.formats.json_split import split_lines
from undup.corpus.formats.json_syntax import infer_jsonl_layouts
from undup.corpus.formats.stream_buffer import MAGIC_PREFIXES
from undup.corpus.formats.streams import is_small_file, read_small_files
from undup.corpus.formats.syntax import JSON_START, TEXT_LAYOUT, FileLayout
from undup.kernels.arrays import I64, U8, compute_batch_boundaries, compute_offsets

_NOT_PLAIN_TEXT = (*MAGIC_PREFIXES, JSON_START)

_SpansAndLayouts = tuple[I64, list[FileLayout | None]]
"""The record spans of several files, and each file's layout, or None if it needs a stream."""


def group_small_files(
    file_ranges: Iterable[FileRange], reader_options: ReaderOptions, max_chunk_bytes: int
) -> Iterator[RecordChunk | FileRange]:
    """Yield, in input order, chunks of small files and the ranges that need a stream."""

    def get_small_file_format(file_range: FileRange) -> str | None:
        file = file_range.file
        if reader_options.fields_are_optional:  # A wrapper object would be accepted as a record.
            return None
        return file.format if file.size <= max_chunk_bytes and is_small_file(file) else None

    for file_format, same_format_ranges in groupby(file_ranges, get_small_file_format):
        group = list(same_format_ranges)
        if file_format not in ("text", "json") or len(group) == 1:
            yield from group
            continue
        sizes = np.array([file_range.file.size for file_range in group], np.int64)
        boundaries = compute_batch_boundaries(sizes + MIN_RECORD_BYTES, max_chunk_bytes)
        for start, stop in pairwise(boundaries.tolist()):
            yield from _read_chunks(group[start:stop], reader_options, max_chunk_bytes)


def _read_chunks(
    file_ranges: list[FileRange], reader_options: ReaderOptions, max_chunk_bytes: int
) -> Iterator[RecordChunk | FileRange]:
    data, file_bounds, has_expected_size = read_small_files(
        [file_range.file for file_range in file_ranges]
    )
    if file_ranges[0].file.format == "text":
        spans, layouts = _split_text_files(data, file_bounds)
    else:
        spans, layouts = _split_jsonl_files(data, file_bounds, reader_options, max_chunk_bytes)
    starts, stops = file_bounds[:, 0].copy(), file_bounds[:, 1].copy()
    needs_stream = ~has_expected_size | find_invalid_utf8(data, starts, stops)
    has_null = (data[starts] == 0) | (data[starts + 1] == 0)  # As in UTF-16.
    needs_stream |= has_null & (stops - starts > 1)
    for file_index in np.flatnonzero(needs_stream).tolist():
        layouts[file_index] = None
    record_counts = np.diff(spans[:, 0].searchsorted(starts), append=len(spans))
    file_spans = spans - np.repeat(starts, record_counts)[:, None]
    record_offsets, stop = compute_offsets(record_counts), 0
    for layout, same_layouts in groupby(layouts):
        start, stop = stop, stop + len(list(same_layouts))
        if layout is None:
            yield from file_ranges[start:stop]
            continue
        ranges_and_counts = zip(
            file_ranges[start:stop], record_counts[start:stop].tolist(), strict=True
        )
        file_runs = [
            FileRun(file_range.file_index, file_range.file, record_count)
            for file_range, record_count in ranges_and_counts
        ]
        records = slice(record_offsets[start], record_offsets[stop])
        stored_bytes = sum(file_run.file.size for file_run in file_runs)
        yield RecordChunk(
            layout, data, spans[records], file_spans[records], file_runs, stored_bytes
        )


def _split_text_files(data: U8, file_bounds: I64) -> _SpansAndLayouts:
    starts_with = data.tobytes().startswith
    return file_bounds, [
        None if starts_with(_NOT_PLAIN_TEXT, start, stop) else TEXT_LAYOUT
        for start, stop in file_bounds.tolist()
    ]


def _split_jsonl_files(
    data: U8, file_bounds: I64, reader_options: ReaderOptions, max_chunk_bytes: int
) -> _SpansAndLayouts:
    layouts: list[FileLayout | None] = [None] * len(file_bounds)
    starts, stops = file_bounds.T
    data[stops] = NEWLINE  # Otherwise an unterminated last line would extend into the next file.
    spans = np.empty((2 * max_chunk_bytes // MIN_RECORD_BYTES + 1, 2), np.int64)
    record_count, _ = split_lines(make_readonly(data), 0, int(stops[-1]), True, NEWLINE, spans)
    if record_count == len(spans):  # Too many records for one batch.
        return spans[:0], layouts
    spans = spans[:record_count]
    spans[:, 1] = np.minimum(spans[:, 1], stops[starts.searchsorted(spans[:, 0], "right") - 1])
    object_file_indices = np.flatnonzero(
        (data[starts] == JSON_START[0]) & (data[starts + 1] == JSON_START[1])
    )
    if len(object_file_indices):
        first_line_spans = spans[spans[:, 0].searchsorted(starts[object_file_indices])]
        inferred_layouts = infer_jsonl_layouts(data, first_line_spans, reader_options)
        for file_index, layout in zip(object_file_indices, inferred_layouts, strict=True):
            layouts[file_index] = layout
    return spans, layouts
