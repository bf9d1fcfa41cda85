"""Inserting the cluster size into JSON and CSV records, whose other bytes stay unchanged."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus.annotation import ClusterAnnotation, build_no_fields_error, check_field_is_new
from undup.corpus.discovery.files import File, FileRange
from undup.corpus.formats.csv_syntax import CsvSyntax
from undup.corpus.formats.json_syntax import JsonLinesSyntax
from undup.corpus.formats.stream_reader import (
    ByteRecords,
    read_layout,
    read_spans,
    read_stream_batches,
)
from undup.corpus.formats.syntax import parse_and_validate
from undup.corpus.formats.tree import END, OBJECT
from undup.corpus.write_requests import WRITE_BLOCK_BYTES
from undup.kernels.arrays import I64, U8, Bools, compute_offsets
from undup.kernels.copying import gather_ranges


class Insertions(NamedTuple):
    """Byte `data[i]` is inserted before the offset `offsets[i]`. The offsets are ascending."""

    offsets: I64
    data: U8

    def insert_into(self, block: U8) -> U8:
        return np.insert(block, self.offsets, self.data) if len(self.data) else block


NO_INSERTIONS = Insertions(np.empty(0, np.int64), np.empty(0, np.uint8))


class StreamAnnotator:
    """Reads a file's records ahead of the writer, which copies `kept_spans` block by block."""

    def __init__(
        self,
        file: File,
        reader_options: ReaderOptions,
        kept_spans: I64,
        annotation: ClusterAnnotation,
    ) -> None:
        self._file, self._reader_options, self._annotation = file, reader_options, annotation
        self._kept_starts, self._kept_stops = kept_spans.T.copy()
        self._output_offsets = compute_offsets(self._kept_stops - self._kept_starts)
        self._batches, self._pending = self._iterate_batches(), NO_INSERTIONS
        self._scanned_offset = -1

    def take_insertions(self, start: int, stop: int) -> Insertions:
        """Return the insertions into the kept bytes of the stream's next block, `start:stop`."""
        while self._scanned_offset <= stop and (batch := next(self._batches, None)):
            self._scanned_offset, insertions = batch
            self._pending = Insertions(
                np.append(self._pending.offsets, insertions.offsets),
                np.append(self._pending.data, insertions.data),
            )
        offsets, data = self._pending
        count = offsets.searchsorted(stop)
        self._pending = Insertions(offsets[count:], data[count:])
        output_offsets = self._count_kept_bytes(np.append(start, offsets[:count]))
        return Insertions(output_offsets[1:] - output_offsets[0], data[:count])

    def _find_spans(self, offsets: I64) -> I64:
        spans: I64 = self._kept_starts.searchsorted(offsets, "right") - 1
        return spans

    def _count_kept_bytes(self, offsets: I64) -> I64:
        spans = self._find_spans(offsets)
        lengths = np.minimum(offsets, self._kept_stops[spans]) - self._kept_starts[spans]
        byte_counts: I64 = self._output_offsets[spans] + lengths
        return byte_counts

    def _iterate_batches(self) -> Iterator[tuple[int, Insertions]]:
        """Yield the offset up to which the file has been scanned, and the new insertions."""
        file, field = self._file, self._annotation.field
        layout = read_layout(file, self._reader_options)
        syntax = layout.syntax
        if isinstance(syntax, CsvSyntax):
            # The first column, unlike the last, has the same position in short and ragged rows.
            separator = chr(syntax.dialect.separator) + " " * syntax.dialect.skips_initial_space
            template = "{}" + separator
            if syntax.header:
                check_field_is_new(field, syntax.header, file.url)
                yield layout.header_offset, self._extend_header(layout.header_offset, separator)
        elif isinstance(syntax, JsonLinesSyntax) and not syntax.has_strings:
            template = f',"{field}":{{}}'
        else:
            raise build_no_fields_error(file)
        file_ranges = [FileRange(0, file, 0, file.size)]
        for batch in read_stream_batches(file_ranges, self._reader_options, WRITE_BLOCK_BYTES):
            assert isinstance(batch.records, ByteRecords)
            starts = batch.spans[:, 0]
            offsets, has_field = starts, np.ones(len(starts), np.bool_)
            is_empty = ~has_field
            if isinstance(syntax, JsonLinesSyntax):
                lengths, has_field, is_empty = self._find_object_ends(batch.records)
                offsets = starts + lengths
            has_field &= offsets < self._kept_stops[self._find_spans(offsets)]
            sizes = self._annotation.get_sizes(starts[has_field])
            insertions = _format_sizes(template, offsets[has_field], sizes, is_empty[has_field])
            yield int(batch.spans[-1, 1]), insertions

    def _extend_header(self, offset: int, separator: str) -> Insertions:
        """A quote at the start of a TSV header declares the file's quoting, so it is repeated."""
        is_quoted = read_spans(self._file, np.array([[offset, offset + 1]]))[0] == ord('"')
        cell = f'"{self._annotation.field}"' if is_quoted else self._annotation.field
        data = np.frombuffer((cell + separator).encode(), np.uint8)
        return Insertions(np.full(len(data), offset), data)

    def _find_object_ends(self, records: ByteRecords) -> tuple[I64, Bools, Bools]:
        """Return where each record's members end, whether it is an object, and if it is empty."""
        field, data = self._annotation.field, records.data
        tree = parse_and_validate(records.syntax, data, records.spans, (field,))
        is_object = tree.get_kinds(tree.roots) == OBJECT
        if tree.find_members(tree.roots[is_object], field).any():
            check_field_is_new(field, [field], self._file.url)
        starts, ends = records.spans.T.copy()
        closing_braces = _skip_whitespace_backward(data, ends[is_object]) - 1
        ends[is_object] = _skip_whitespace_backward(data, closing_braces)
        return ends - starts, is_object, tree.nodes[tree.roots, END] == tree.roots + 1


def _skip_whitespace_backward(data: U8, stops: I64) -> I64:
    """Each of `stops` must have a byte that is not whitespace before it."""
    stops, indices = stops.copy(), np.arange(len(stops))
    while len(indices := indices[data[stops[indices] - 1] <= ord(" ")]):
        stops[indices] -= 1
    return stops


def _format_sizes(template: str, offsets: I64, sizes: I64, omits_comma: Bools) -> Insertions:
    distinct_sizes, codes = np.unique(sizes, return_inverse=True)
    fragments = [template.replace("{}", str(size)).encode() for size in distinct_sizes.tolist()]
    bounds = compute_offsets(np.array([len(fragment) for fragment in fragments], np.int64))
    starts, stops = bounds[codes] + omits_comma, bounds[codes + 1]
    data = gather_ranges(np.frombuffer(b"".join(fragments), np.uint8), starts, stops)
    return Insertions(np.repeat(offsets, stops - starts), data)
