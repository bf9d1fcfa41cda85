"""The interface of the byte-stream formats, and its implementations for plain text."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus.formats.byte_constants import CARRIAGE_RETURN, NEWLINE
from undup.corpus.formats.byte_ranges import find_invalid_utf8
from undup.corpus.formats.json_split import split_lines
from undup.corpus.formats.stream_buffer import RecordSplitter, StreamBuffer
from undup.corpus.formats.tree import KIND, MALFORMED, RecordTree
from undup.corpus.records.fields import TEXT_FIELD_NAME, Field, FieldSelection
from undup.errors import InputError
from undup.kernels.arrays import I64, U8

INVALID_UTF8_MESSAGE = "this is not UTF-8. Save the file as UTF-8, or set --encoding"
JSON_START = b'{"'
LOOKAHEAD_BYTES = 1 << 18
"""The prefix of a file that may decide its layout. It does not depend on the memory limit."""


class RecordSyntax(RecordSplitter, Protocol):
    """A format's parser. It is immutable and comparable: equal layouts can share a batch."""

    def parse_records(self, data: U8, spans: I64, columns: tuple[str, ...]) -> RecordTree:
        """Parse the records at `spans` of padded `data`, with at least the fields `columns`."""

    def describe_error(self, record: bytes) -> str:
        """Return the cause and remedy for a malformed `record` that is valid UTF-8."""

    def check_trailing_data(self, buffer: StreamBuffer) -> None:
        """Raise `InputError` if the bytes after the last record are invalid."""


@dataclass(frozen=True)
class FileLayout:
    syntax: RecordSyntax
    fields: FieldSelection
    header_offset: int = field(default=0, compare=False)
    """Where a CSV header starts in the stream."""


def parse_and_validate(
    syntax: RecordSyntax, data: U8, spans: I64, columns: tuple[str, ...]
) -> RecordTree:
    """Parse the records, and mark those with invalid UTF-8 as `MALFORMED`."""
    tree = syntax.parse_records(data, spans, columns)
    is_invalid = find_invalid_utf8(data, spans[:, 0].copy(), spans[:, 1].copy())
    tree.nodes[tree.roots[is_invalid], KIND] = MALFORMED
    return tree


@dataclass(frozen=True)
class WholeFileSyntax:
    """A text file is one document."""

    def split_records(self, buffer: StreamBuffer, position: int, spans: I64) -> tuple[int, int]:
        if not buffer.is_final or position > buffer.size:
            return 0, position
        spans[0] = position, buffer.size
        return 1, buffer.size + 1  # Past the end, so that an empty file gives one record too.

    def parse_records(self, data: U8, spans: I64, columns: tuple[str, ...]) -> RecordTree:
        return RecordTree.from_strings(data, spans[:, 0], spans[:, 1], TEXT_FIELD_NAME)

    def describe_error(self, record: bytes) -> str:
        return INVALID_UTF8_MESSAGE

    def check_trailing_data(self, buffer: StreamBuffer) -> None:
        pass


@dataclass(frozen=True)
class TextLinesSyntax(WholeFileSyntax):
    """Each line that is not blank is one document."""

    terminator: int = NEWLINE

    def split_records(self, buffer: StreamBuffer, position: int, spans: I64) -> tuple[int, int]:
        return split_lines(
            buffer.data, position, buffer.size, buffer.is_final, self.terminator, spans
        )

    def parse_records(self, data: U8, spans: I64, columns: tuple[str, ...]) -> RecordTree:
        stops = spans[:, 1] - (data[spans[:, 1] - 1] == NEWLINE)
        stops -= data[stops - 1] == CARRIAGE_RETURN
        return super().parse_records(data, np.column_stack([spans[:, 0], stops]), columns)


TEXT_LAYOUT = FileLayout(
    WholeFileSyntax(),
    FieldSelection((Field(TEXT_FIELD_NAME, (TEXT_FIELD_NAME,)),), Field("id", ("id",), True), None),
)


def read_text_layout(buffer: StreamBuffer, reader_options: ReaderOptions) -> FileLayout:
    if buffer.read_first_block().startswith(JSON_START) and reader_options.format is None:
        first_block = buffer.data[: buffer.size].tobytes()
        if b'}\n{"' in first_block or b'}\r\n{"' in first_block:
            raise InputError(
                f"{buffer.file.url} looks like JSON Lines, but by its extension it would be read "
                "as one document. Set --format jsonl, or --format text."
            )
    return TEXT_LAYOUT


def read_lines_layout(buffer: StreamBuffer, reader_options: ReaderOptions) -> FileLayout:
    """A carriage return ends a line only in a file without line feeds."""
    buffer.read_first_block()
    head = buffer.read_head(LOOKAHEAD_BYTES)
    has_only_carriage_returns = CARRIAGE_RETURN in head[:-1] and NEWLINE not in head
    terminator = CARRIAGE_RETURN if has_only_carriage_returns else NEWLINE
    return FileLayout(TextLinesSyntax(terminator), TEXT_LAYOUT.fields)
