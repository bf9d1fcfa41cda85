"""Common Crawl's WET format: a WARC file in which each `conversion` record is a page's text."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus.formats.byte_ranges import PADDING_BYTES, hash_field_name
from undup.corpus.formats.stream_buffer import StreamBuffer
from undup.corpus.formats.syntax import FileLayout
from undup.corpus.formats.tree import (
    END,
    KEY,
    KIND,
    MISSING_NODE,
    NODE_COLUMN_COUNT,
    OBJECT,
    PARENT,
    START,
    STOP,
    STRING,
    RecordTree,
)
from undup.corpus.records.fields import TEXT_FIELD_NAME, select_default_fields
from undup.errors import InputError
from undup.kernels.arrays import I64, U8, compute_offsets

if TYPE_CHECKING:
    from fastwarc.warc import WarcRecord

_HEADER_TERMINATOR = b"\r\n\r\n"
_MAX_HEADER_BYTES = 1 << 16
_URL_HEADER = b"WARC-Target-URI"
_URL_FIELD_NAMES = ("id", "url")
_RECORD_TYPE_MESSAGE = (
    "this record's WARC-Type is not conversion, warcinfo or metadata, so it is not extracted text. "
    "Use the crawl's WET files, or extract the text first"
)
_CORRUPT_RECORD_MESSAGE = (
    "this WARC record is truncated, or its Content-Length is wrong, as it is after an edit of the "
    "text or of the line endings. Download or write the file again"
)


@dataclass(frozen=True)
class WetSyntax:
    """A record's span ends where the next record starts. Only `conversion` records have one."""

    def split_records(self, buffer: StreamBuffer, position: int, spans: I64) -> tuple[int, int]:
        from fastwarc.warc import WarcRecordType

        block = buffer.data[position : buffer.size].tobytes()
        rows: list[tuple[int, int, int]] = []
        try:
            rows.extend(
                (record.stream_pos, record.content_length, int(record.record_type))
                for record in islice(_iterate_records(block), len(spans) + 1)
            )
        except OSError:
            start, content_bytes, _ = rows[-1] if rows else (0, 0, 0)
            # A header that the end of the buffer cuts is parsed again after the next read.
            if buffer.is_final or len(block) > start + content_bytes + 2 * _MAX_HEADER_BYTES:
                _raise_error(buffer, position + start, _CORRUPT_RECORD_MESSAGE)
        if not rows:
            return 0, position
        if buffer.is_final and len(rows) <= len(spans):
            start, content_bytes, _ = rows[-1]
            terminator = block.find(_HEADER_TERMINATOR, start)
            if terminator < 0 or terminator + len(_HEADER_TERMINATOR) + content_bytes > len(block):
                _raise_error(buffer, position + start, _CORRUPT_RECORD_MESSAGE)
            rows.append((len(block), 0, 0))
        table = np.array(rows, np.int64)
        bounds, types = table[:, 0] + position, table[:-1, 2]
        is_document = types == int(WarcRecordType.conversion)
        is_metadata = np.isin(types, [int(WarcRecordType.warcinfo), int(WarcRecordType.metadata)])
        for index in np.flatnonzero(~(is_document | is_metadata))[:1]:
            is_corrupt = types[index] == int(WarcRecordType.unknown)
            message = _CORRUPT_RECORD_MESSAGE if is_corrupt else _RECORD_TYPE_MESSAGE
            _raise_error(buffer, bounds[index], message)
        record_count = int(is_document.sum())
        spans[:record_count] = np.column_stack([bounds[:-1], bounds[1:]])[is_document]
        if not record_count and buffer.is_final and bounds[-1] < buffer.size:
            return self.split_records(buffer, int(bounds[-1]), spans)
        return record_count, int(bounds[-1])

    def parse_records(self, data: U8, spans: I64, columns: tuple[str, ...]) -> RecordTree:
        """`text` is the payload, `id` and `url` are the target URI, and other names are headers."""
        from fastwarc.warc import WarcRecordType

        block = data[spans[0, 0] : spans[-1, 1]].tobytes()
        names = [name for name in columns if name != TEXT_FIELD_NAME]
        keys = [_URL_HEADER if name in _URL_FIELD_NAMES else name.encode() for name in names]
        terminators, content_sizes, values = [], [], []
        for record in _iterate_records(block, WarcRecordType.conversion):
            terminators.append(block.find(_HEADER_TERMINATOR, record.stream_pos))
            content_sizes.append(record.content_length)
            get_header = record.headers.get_bytes
            # WARC 1.0 encloses a URI in angle brackets, which Common Crawl omits.
            values += [(get_header(key) or b"").strip(b"<>") for key in keys]
        offsets = len(block) + compute_offsets(np.fromiter(map(len, values), np.int64, len(values)))
        text_starts = np.array(terminators) + len(_HEADER_TERMINATOR)
        shape = len(spans), len(names)
        return _build_tree(
            np.frombuffer(b"".join(chain([block], values, [bytes(PADDING_BYTES)])), np.uint8),
            [TEXT_FIELD_NAME, *names],
            np.column_stack([text_starts, offsets[:-1].reshape(shape)]),
            np.column_stack([text_starts + content_sizes, offsets[1:].reshape(shape)]),
        )

    def describe_error(self, record: bytes) -> str:
        return "this record is not UTF-8, which WET requires. Fix it"

    def check_trailing_data(self, buffer: StreamBuffer) -> None:
        pass


def read_wet_layout(buffer: StreamBuffer, reader_options: ReaderOptions) -> FileLayout:
    try:
        import fastwarc  # noqa: F401
    except ImportError:
        raise InputError(
            f"{buffer.file.url} is a WET file, which needs FastWARC. Install undup's `wet` extra."
        ) from None
    head = buffer.read_first_block().lstrip()
    if head and not head.startswith(b"WARC/"):
        raise InputError(
            f"{buffer.file.url} is not a WET file: it does not start with 'WARC/'. "
            "Download it again, or set --format."
        )
    fields = select_default_fields(replace(reader_options, text_fields=(), answer_fields=()))
    return FileLayout(WetSyntax(), fields)


def _iterate_records(block: bytes, record_type: int | None = None) -> Iterator["WarcRecord"]:
    from fastwarc.warc import ArchiveIterator, WarcRecordType

    return ArchiveIterator(
        io.BytesIO(block),
        record_type or WarcRecordType.any_type,  # type: ignore[arg-type]
        parse_http=False,
        max_header_len=_MAX_HEADER_BYTES,
        stream_detect=False,
    )


def _raise_error(buffer: StreamBuffer, position: int, message: str) -> NoReturn:
    raise InputError(f"{buffer.format_location(position)}: {message}.") from None


def _build_tree(data: U8, names: list[str], starts: I64, stops: I64) -> RecordTree:
    """Build records of string fields. `starts` and `stops` have a column for each of `names`."""
    record_size = len(names) + 1
    nodes = np.zeros((len(starts) * record_size + 1, NODE_COLUMN_COUNT), np.int64)
    nodes[0] = MISSING_NODE
    nodes[1:, END] = np.arange(2, len(nodes) + 1)
    roots = np.arange(1, len(nodes), record_size)
    nodes[roots, KIND], nodes[roots, END] = OBJECT, roots + record_size
    fields = nodes[1:].reshape(len(starts), record_size, NODE_COLUMN_COUNT)[:, 1:]
    fields[..., KIND], fields[..., PARENT] = STRING, roots[:, None]
    fields[..., KEY] = [hash_field_name(name) for name in names]
    fields[..., START], fields[..., STOP] = starts, stops
    return RecordTree(data, nodes, roots)
