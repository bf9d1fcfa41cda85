"""The write stage: copies each file without its dropped records, and returns requested texts."""

import itertools
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus.discovery.files import TABLE_FORMATS, File
from undup.corpus.formats.byte_ranges import find_invalid_utf8, get_padded_buffer
from undup.corpus.formats.compression import get_codec
from undup.corpus.formats.encoding import UTF8, make_encoder
from undup.corpus.formats.json_syntax import JsonValuesSyntax
from undup.corpus.formats.stream_annotation import NO_INSERTIONS, Insertions, StreamAnnotator
from undup.corpus.formats.stream_reader import build_batch_from_spans, read_layout, read_spans
from undup.corpus.formats.streams import (
    DecodedStream,
    copy_raw_file,
    is_small_file,
    open_raw,
    read_small_files,
)
from undup.corpus.records.documents import ParsedBatch
from undup.corpus.write_requests import (
    WRITE_BLOCK_BYTES,
    BulkWriter,
    OrderedWriter,
    OutputOpener,
    WriteRequest,
    build_step_output,
)
from undup.engine.executor import Step
from undup.errors import InputError
from undup.kernels.arrays import I64, U8, Bools, compute_offsets
from undup.kernels.copying import gather_ranges
from undup.schemas.texts import Text

_COPIED_BLOCK_BYTES = 1 << 20
"""A block of a plain file stays in the CPU cache between its read and its write."""
_BLOCKS_PER_PROGRESS_STEP = 64
_END_OF_FILE = np.iinfo(np.int64).max
_WHOLE_FILE_SPANS = np.array([[0, _END_OF_FILE]])


def execute_requests(
    reader_options: ReaderOptions, target: OutputOpener | None, requests: list[WriteRequest]
) -> Iterator[Step]:
    """Run one write task, whose last step outputs the texts. Without `target`, only fetch them."""
    texts: list[Text] = []
    is_pending = [target is not None and request.has_output_file for request in requests]
    if isinstance(target, BulkWriter):
        bulk_indices = [
            index
            for index, request in enumerate(requests)
            if is_pending[index] and _can_write_in_bulk(request.file) and not request.annotation
        ]
        is_written = _write_in_bulk(reader_options, [requests[i] for i in bulk_indices], target)
        for index in itertools.compress(bulk_indices, is_written):
            is_pending[index] = False
        if is_written.any():
            written_indices = itertools.compress(bulk_indices, is_written)
            yield partial(build_step_output, sum(requests[i].file.size for i in written_indices))
    for request, needs_write in zip(requests, is_pending, strict=True):
        if needs_write or len(request.requested_spans):
            _check_unchanged(request.file)
            file_target = target if needs_write else None
            texts += yield from _execute_request(reader_options, request, file_target)
    yield partial(build_step_output, 0, texts)


def _check_unchanged(file: File) -> None:
    if change := file.detect_change():
        raise InputError(f"{file.url} {change} during the run. Run undup again.")


def _can_write_in_bulk(file: File) -> bool:
    return is_small_file(file) and file.format not in TABLE_FORMATS


def _write_in_bulk(
    reader_options: ReaderOptions, requests: list[WriteRequest], target: BulkWriter
) -> Bools:
    """Write small files with one call to `target`. Returns which of `requests` were written."""
    data, file_spans, is_writable = read_small_files([request.file for request in requests])
    has_drops = np.array([len(request.dropped_spans) > 0 for request in requests], bool)
    # A transcoded file's spans are not offsets in its stored bytes.
    filtered = np.flatnonzero(is_writable & has_drops)
    is_transcoded = find_invalid_utf8(data, file_spans[filtered, 0], file_spans[filtered, 1])
    is_writable[filtered] = ~is_transcoded
    requests = list(itertools.compress(requests, is_writable))
    for request in requests:
        _check_unchanged(request.file)
    if requests:
        file_starts, file_stops = file_spans[is_writable].T
        kept_spans = [_compute_kept_spans(reader_options, request) for request in requests]
        span_counts = np.array([len(spans) for spans in kept_spans])
        file_sizes = np.repeat(file_stops - file_starts, span_counts)
        spans = np.minimum(np.concatenate(kept_spans), file_sizes[:, None])
        starts, stops = (bounds + np.repeat(file_starts, span_counts) for bounds in spans.T)
        output_offsets = compute_offsets(stops - starts)[compute_offsets(span_counts)]
        files = [request.file for request in requests]
        target.write_all(files, gather_ranges(data, starts, stops), output_offsets)
    return is_writable


def _execute_request(
    reader_options: ReaderOptions, request: WriteRequest, target: OutputOpener | None
) -> Generator[Step, None, list[Text]]:
    file, requested_spans, requested_bytes = request.file, request.requested_spans, None
    if target and not request.changes_file:
        with target(file) as writer:
            copy_raw_file(file, writer)
        yield partial(build_step_output, file.size)
        target = None
    if not (target or len(requested_spans)):
        return []
    if file.format in TABLE_FORMATS:
        from undup.corpus.formats.table_writer import fetch_row_texts, write_kept_rows

        if target:
            return (yield from write_kept_rows(reader_options, request, target))
        return fetch_row_texts(reader_options, request)
    if target and (file.format, file.compression) == ("wet", "gzip"):
        requested_bytes = _write_members(request, target)
        yield partial(build_step_output, file.size)
    elif target:
        kept_spans = _compute_kept_spans(reader_options, request)
        requested_bytes = yield from _write_spans(reader_options, request, kept_spans, target)
    if not len(requested_spans):
        return []
    if requested_bytes is None:
        requested_bytes = read_spans(file, requested_spans)
    batch = build_batch_from_spans(file, reader_options, requested_spans, requested_bytes)
    return list(map(ParsedBatch(batch).get_text, range(len(requested_spans))))


def _compute_kept_spans(reader_options: ReaderOptions, request: WriteRequest) -> I64:
    """Return the complement of the dropped spans, which has headers, blank lines and brackets."""
    dropped_spans, first_kept_offset = request.dropped_spans, request.first_kept_offset
    if not len(dropped_spans):
        return _WHOLE_FILE_SPANS
    spans = np.concatenate([[0], dropped_spans.ravel(), [_END_OF_FILE]]).reshape(-1, 2)
    if first_kept_offset is not None and _is_json_array(request.file, reader_options):
        # Omit the comma that precedes the array's new first record.
        spans[dropped_spans[:, 0].searchsorted(first_kept_offset), 0] = first_kept_offset + 1
    return spans


def _is_json_array(file: File, reader_options: ReaderOptions) -> bool:
    syntax = read_layout(file, reader_options).syntax
    return isinstance(syntax, JsonValuesSyntax) and syntax.is_array


def _write_spans(
    reader_options: ReaderOptions, request: WriteRequest, kept_spans: I64, target: OutputOpener
) -> Generator[Step, None, U8 | None]:
    """Copy `kept_spans` of the file to `target`, with the input's encoding and compression.

    For a compressed or transcoded file, returns the bytes of the requested spans, to avoid
    decoding it twice. Returns None for a plain file, which supports random access.
    """
    file, annotation = request.file, request.annotation
    annotator = annotation and StreamAnnotator(file, reader_options, kept_spans, annotation)

    def take_insertions(offset: int, size: int) -> Insertions:
        return annotator.take_insertions(offset, offset + size) if annotator else NO_INSERTIONS

    with ExitStack() as stack:
        stream = stack.enter_context(DecodedStream(file))
        writer = stack.enter_context(target(file))
        if stream.is_plain:
            offset, block_count = 0, 0
            while size := stream.fill_buffer(
                block := get_padded_buffer("copied", _COPIED_BLOCK_BYTES)[:_COPIED_BLOCK_BYTES]
            ):
                insertions = take_insertions(offset, size)
                writer.write(_edit_block(block, offset, size, kept_spans, insertions))
                offset, block_count = offset + size, block_count + 1
                if block_count % _BLOCKS_PER_PROGRESS_STEP == 0:
                    yield partial(build_step_output, _BLOCKS_PER_PROGRESS_STEP * size)
            return None
        compress = get_codec(file.compression).compress if file.compression else bytes
        if stream.encoding == UTF8:
            ordered_writer = OrderedWriter(writer.write)
        else:  # A block can end within a character, so encoding is sequential.
            encode, compress_encoded = make_encoder(stream.encoding), compress
            ordered_writer = OrderedWriter(
                lambda block: writer.write(compress_encoded(encode(block)))
            )
            compress = bytes
        offset, reported_offset, requested_blocks = 0, 0, [np.empty(0, np.uint8)]
        while size := stream.fill_buffer(block := np.empty(WRITE_BLOCK_BYTES, np.uint8)):
            requested_blocks.append(_gather_spans(block, offset, size, request.requested_spans))
            compute = partial(
                _compress_spans,
                compress,
                block,
                offset,
                size,
                kept_spans,
                take_insertions(offset, size),
            )
            offset, stored_offset = offset + size, stream.get_stored_offset()
            yield ordered_writer.create_step(compute, stored_offset - reported_offset)
            reported_offset = stored_offset
        ordered_writer.wait_for_steps()
        return np.concatenate(requested_blocks)


def _write_members(request: WriteRequest, target: OutputOpener) -> U8:
    """Write a gzip file with the input's members, and return the bytes of the requested spans."""
    from undup.corpus.formats.gzip_members import copy_members

    with open_raw(request.file) as raw, target(request.file) as writer:
        blocks = copy_members(raw, request.dropped_spans, writer.write, request.requested_spans)
        return np.frombuffer(b"".join(blocks), np.uint8)


def _compress_spans(
    compress: Callable[[memoryview], bytes],
    block: U8,
    offset: int,
    size: int,
    spans: I64,
    insertions: Insertions,
) -> bytes:
    return compress(_edit_block(block, offset, size, spans, insertions))


def _edit_block(
    block: U8, offset: int, size: int, spans: I64, insertions: Insertions
) -> memoryview:
    """Return the output for `block`, which may be in a scratch buffer."""
    buffer = get_padded_buffer("kept", size)
    return insertions.insert_into(_gather_spans(block, offset, size, spans, buffer)).data


def _gather_spans(block: U8, offset: int, size: int, spans: I64, buffer: U8 | None = None) -> U8:
    """Return the bytes of `block[:size]` that are inside the ascending `spans`.

    `spans` are offsets in the stream, in which the block starts at `offset`.
    """
    bounds = spans.ravel()
    start_index = bounds.searchsorted(offset, "right") // 2
    stop_index = (bounds.searchsorted(offset + size) + 1) // 2
    block_spans = (spans[start_index:stop_index] - offset).clip(0, size)
    return gather_ranges(block, block_spans[:, 0], block_spans[:, 1], buffer)
