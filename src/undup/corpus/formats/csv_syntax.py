"""The record syntax of CSV and TSV, and the detection of their header and dialect."""

import re
import string
from dataclasses import dataclass, replace

import numpy as np

from undup.config.reader_options import BenchmarkReaderOptions, ReaderOptions
from undup.corpus.formats.byte_constants import TAB
from undup.corpus.formats.byte_ranges import get_padded_buffer, hash_field_name, make_readonly
from undup.corpus.formats.csv_scan import CsvDialect, parse_rows, split_rows
from undup.corpus.formats.stream_buffer import StreamBuffer
from undup.corpus.formats.syntax import INVALID_UTF8_MESSAGE, FileLayout
from undup.corpus.formats.tree import (
    MISSING_NODE,
    NODE_COLUMN_COUNT,
    START,
    STOP,
    RecordTree,
    decode_utf8,
)
from undup.corpus.formats.tsv_quoting import AMBIGUOUS_ROW_MESSAGE, detect_quoting
from undup.corpus.records.fields import (
    FieldSelection,
    FieldSelectionError,
    select_default_fields,
    select_fields,
)
from undup.errors import InputError
from undup.kernels.arrays import I64, U8

_SEPARATORS = {"csv": b",;\t|", "tsv": b"\t,;|"}
_EXCEL_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n])"?(\r\n|\r|\n)', re.IGNORECASE)
_MAX_HEADER_BYTES = 1 << 20
_MAX_TITLE_ROWS = 30
_MIN_CHOICE_COUNT = 3


@dataclass(frozen=True)
class CsvSyntax:
    dialect: CsvDialect
    header: tuple[str, ...] = ()

    def split_records(self, buffer: StreamBuffer, position: int, spans: I64) -> tuple[int, int]:
        text = get_padded_buffer("record text", buffer.size - position)
        data, size, is_final = buffer.data, buffer.size, buffer.is_final
        row_count, position, is_ambiguous = split_rows(
            data, position, size, is_final, self.dialect, text, spans
        )
        if not is_ambiguous:
            return row_count, position
        dialect = self._resolve_quoting(buffer, position)
        added_count, position, _ = split_rows(
            data, position, size, is_final, dialect, text, spans[row_count:]
        )
        return row_count + added_count, position

    def parse_records(self, data: U8, spans: I64, columns: tuple[str, ...]) -> RecordTree:
        keys = [hash_field_name(name) if name in columns else 0 for name in self.header]
        return self._build_tree(data, spans, np.array(keys, np.int64))

    def parse_cells(self, row: bytes) -> list[str]:
        """Return the cells of `row`, without trailing blank cells."""
        data = get_padded_buffer("one row", len(row))
        data[: len(row)] = np.frombuffer(row, np.uint8)
        keys = np.ones(row.count(self.dialect.separator) + 1, np.int64)
        tree = self._build_tree(data, np.array([[0, len(row)]]), keys)
        cells = [
            decode_utf8(tree.data[start:stop]) for start, stop in tree.nodes[2:, [START, STOP]]
        ]
        while cells and not cells[-1].strip():
            cells.pop()
        return cells

    def describe_error(self, record: bytes) -> str:
        cell_count = len(self.parse_cells(record[:_MAX_HEADER_BYTES]))
        column_count = len(self.header)
        advice = "Put a cell in quotes if it has a separator, quote or line end"
        if record.count(b'"') % 2 or cell_count == column_count:
            return f'a quote is not closed, or text follows it. {advice}, and write " as ""'
        noun = "cell" if cell_count == 1 else "cells"
        return f"this row has {cell_count} {noun}, and the header {column_count}. {advice}"

    def check_trailing_data(self, buffer: StreamBuffer) -> None:
        pass

    def _resolve_quoting(self, buffer: StreamBuffer, position: int) -> CsvDialect:
        """Return the dialect that resolves the ambiguous row at `position`, or raise."""
        uses_quoting = detect_quoting(buffer.file, len(self.header))
        if uses_quoting is None:
            raise InputError(f"{buffer.format_location(position)}: {AMBIGUOUS_ROW_MESSAGE}.")
        if uses_quoting:
            return self.dialect._replace(ambiguous_cell_count=0)
        return self.dialect._replace(splits_ambiguous_rows=True)

    def _build_tree(self, data: U8, spans: I64, keys: I64) -> RecordTree:
        size = int(spans[-1, 1] - spans[0, 0])
        text, roots = get_padded_buffer("record text", size), np.empty(len(spans), np.int64)
        nodes = np.empty(
            (1 + len(spans) * (1 + np.count_nonzero(keys)), NODE_COLUMN_COUNT), np.int64
        )
        nodes[0] = MISSING_NODE
        node_count = parse_rows(make_readonly(data), spans, self.dialect, keys, text, nodes, roots)
        return RecordTree(text[:size], nodes[:node_count], roots)


def read_csv_layout(buffer: StreamBuffer, reader_options: ReaderOptions) -> FileLayout:
    """Read the header: the first row that names the text field and has only titles above it."""
    separators = _SEPARATORS[buffer.file.format]
    if hint := _EXCEL_SEPARATOR_LINE.match(buffer.read_first_block()):
        separators, buffer.position = hint[1], buffer.position + hint.end()
    default_syntax = CsvSyntax(CsvDialect(separators[0]))
    titles: list[bytes] = []
    follows_blank_row = False
    first_error: tuple[int, FieldSelectionError] | None = None
    while len(titles) <= _MAX_TITLE_ROWS:
        spans, next_position = buffer.peek_records(default_syntax, 1)
        if not len(spans):
            break
        start, stop = spans[0]
        follows_blank_row = follows_blank_row or start > buffer.position
        buffer.position = next_position
        try:
            if stop - start > _MAX_HEADER_BYTES:
                raise FieldSelectionError(
                    "this is too long to be a header. Start the file with the columns"
                )
            line, header_offset = buffer.data[start:stop].tobytes(), int(buffer.offset + start)
            syntax = _read_header(line, separators)
            if not syntax.header:  # A blank row, written with another separator than the default.
                follows_blank_row = True
                continue
            is_benchmark = isinstance(reader_options, BenchmarkReaderOptions)
            if is_benchmark and (header := _infer_multiple_choice_header(syntax.header)):
                buffer.position = int(start)
                fields = select_fields(header, reader_options)
                return FileLayout(replace(syntax, header=header), fields, header_offset)
            if _are_titles(titles, syntax, follows_blank_row):
                fields = select_fields(syntax.header, reader_options)
                if not _is_title_of_wider_header(buffer, syntax, separators, reader_options):
                    syntax = _limit_short_rows(syntax, fields, reader_options)
                    return FileLayout(syntax, fields, header_offset)
        except UnicodeDecodeError:
            raise InputError(f"{buffer.format_location(start)}: {INVALID_UTF8_MESSAGE}.") from None
        except FieldSelectionError as error:
            first_error = first_error or (buffer.offset + start, error)
            if error.is_ambiguous or stop - start > _MAX_HEADER_BYTES:
                first_error = buffer.offset + start, error
                break
        titles.append(line)
        follows_blank_row = False
    if first_error:
        offset, cause = first_error
        advice = "" if cause.is_ambiguous else ", or start the file with its header"
        raise InputError(f"{buffer.format_location(offset - buffer.offset)}: {cause}{advice}.")
    return FileLayout(default_syntax, select_default_fields(reader_options))


def _infer_multiple_choice_header(cells: tuple[str, ...]) -> tuple[str, ...]:
    """Return column names if `cells` is a question, its choices and the correct one's letter.

    MMLU's files have such rows and no header. A header that ends in `C,D` is not such a row.
    """
    letters = tuple(string.ascii_uppercase[: len(cells[1:-1])])
    is_item = (
        len(letters) >= _MIN_CHOICE_COUNT
        and cells[-1].strip() in letters
        and f"{cells[-2].strip()}{cells[-1].strip()}" not in string.ascii_uppercase
    )
    return ("question", *letters, "answer") if is_item else ()


def _are_titles(lines: list[bytes], syntax: CsvSyntax, follows_blank_row: bool) -> bool:
    """Whether `lines` can precede `syntax.header`, as opposed to being a header and data.

    A title has fewer cells than the header. Before a blank row, `name,value` pairs count too.
    """
    max_cell_count = max(
        sum(map(bool, syntax.header)) - 1, 2 if follows_blank_row else len(lines) == 1
    )
    return all(sum(map(bool, syntax.parse_cells(line))) <= max_cell_count for line in lines)


def _is_title_of_wider_header(
    buffer: StreamBuffer, syntax: CsvSyntax, separators: bytes, reader_options: ReaderOptions
) -> bool:
    """Whether a row of one cell, such as `Content`, is a title above a header of several."""
    if len(syntax.header) > 1 or reader_options.strict_records:
        return False
    spans, _ = buffer.peek_records(syntax, 1)
    if not len(spans) or spans[0, 1] - spans[0, 0] > _MAX_HEADER_BYTES:
        return False
    try:
        header = _read_header(buffer.data[spans[0, 0] : spans[0, 1]].tobytes(), separators).header
        select_fields(header, reader_options)
    except (FieldSelectionError, UnicodeDecodeError):
        return False
    return len(header) > 1


def _limit_short_rows(
    syntax: CsvSyntax, fields: FieldSelection, reader_options: ReaderOptions
) -> CsvSyntax:
    """Set which rows with missing trailing cells are bad records."""
    if reader_options.strict_records:
        return replace(syntax, dialect=syntax.dialect._replace(min_cell_count=len(syntax.header)))
    names = {field.path[0] for field in fields.text if not field.is_optional}
    text_column = next((index for index, name in enumerate(syntax.header) if name in names), 0)
    return replace(syntax, dialect=syntax.dialect._replace(text_column=text_column))


def _read_header(line: bytes, separators: bytes) -> CsvSyntax:
    """Parse a header with whichever of `separators` gives the highest column count."""
    present_separators = [separator for separator in separators if separator in line]
    headerless_syntaxes = [
        CsvSyntax(CsvDialect(separator, bytes([separator, ord(" ")]) in line))
        for separator in present_separators or separators[:1]
    ]
    candidates = [
        CsvSyntax(syntax.dialect, tuple(syntax.parse_cells(line))) for syntax in headerless_syntaxes
    ]
    syntax = max(candidates, key=lambda syntax: len(syntax.header))
    if syntax.dialect.separator == TAB and not line.lstrip().startswith(b'"'):
        return CsvSyntax(
            syntax.dialect._replace(ambiguous_cell_count=len(syntax.header)), syntax.header
        )
    return syntax
