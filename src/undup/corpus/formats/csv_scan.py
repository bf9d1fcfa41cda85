"""Kernels that split CSV into rows, and parse rows into a `RecordTree`.

Kept rows must be the input's bytes, and CSV libraries do not report a row's byte offsets.
"""

from typing import NamedTuple

from undup.corpus.formats.byte_constants import CARRIAGE_RETURN, NEWLINE, QUOTE, SPACE, TAB
from undup.corpus.formats.json_scan import skip_whitespace
from undup.corpus.formats.tree import (
    END,
    KEY,
    KIND,
    MALFORMED,
    NAME_START,
    NAME_STOP,
    OBJECT,
    PARENT,
    START,
    STOP,
    STRING,
)
from undup.kernels.arrays import I64, U8
from undup.kernels.intrinsics import BLOCK_SIZE, copy_block, count_trailing_zeros, mask_equal
from undup.kernels.jit import compile_helper, compile_kernel, i64

# A cell's quoting. The last two start with a quote, but are read as unquoted cells.
_UNQUOTED, _QUOTED, _MISQUOTED, _UNCLOSED = range(4)


class CsvDialect(NamedTuple):
    separator: int
    skips_initial_space: bool = False
    """Whether spaces after a separator are ignored."""
    ambiguous_cell_count: int = 0
    """If nonzero, a multi-line row is ambiguous when each line has at least this many cells."""
    splits_ambiguous_rows: bool = False
    """Whether an ambiguous row ends at its first line. If not, `split_rows` stops before it."""
    min_cell_count: int = 0
    """A row with fewer cells is malformed."""
    text_column: int = 0
    """A row that ends before this column is malformed if its first cell has several words."""


@compile_kernel
def split_rows(
    data: U8, start: int, size: int, is_final: bool, dialect: CsvDialect, text: U8, spans: I64
) -> tuple[int, int, bool]:
    """Fill `spans` with the complete rows in `data[start:size]`, skipping rows of blank cells.

    `is_final` means that the file ends at `size`, and `text` is a workspace. Returns the row count,
    the start of the next row, and whether that row is ambiguous (see `CsvDialect`).
    """
    row_count = 0
    while start < size and row_count < len(spans):
        # Each cell is read from after the separator at `position`; the first has a virtual one.
        position, has_content, has_quoted_cell = start - 1, False, False
        while position < start or (position < size and data[position] == dialect.separator):
            position, text_length, quoting = _read_cell(
                data, position + 1, size, dialect, text, i64(0)
            )
            if quoting == _UNCLOSED and not is_final:
                return row_count, start, False
            # A row is blank unless a cell has a quote, or a byte above the space character.
            has_content |= quoting != _UNQUOTED
            has_quoted_cell |= quoting == _QUOTED
            while text_length and not has_content:
                text_length -= 1
                has_content = text[text_length] > SPACE
        # The byte after a line terminator must be buffered too, to distinguish CR from CRLF.
        if position + 1 >= size and not is_final:
            break
        if has_quoted_cell and dialect.ambiguous_cell_count:
            end, position = position, _find_ambiguous_line_end(data, start, position, dialect)
            if position < end and not dialect.splits_ambiguous_rows:
                return row_count, start, True
        # Consume the terminator: two bytes for CRLF, and none at the end of the file.
        is_carriage_return = position + 1 < size and data[position] == CARRIAGE_RETURN
        position += 2 if is_carriage_return and data[position + 1] == NEWLINE else position < size
        spans[row_count, 0], spans[row_count, 1] = start, position
        # The next row overwrites the span of a blank one.
        row_count, start = row_count + has_content, position
    return row_count, start, False


@compile_kernel
def parse_rows(
    data: U8, spans: I64, dialect: CsvDialect, keys: I64, text: U8, nodes: I64, roots: I64
) -> int:
    """Create a node for each row, and for each cell whose column has a nonzero entry in `keys`.

    Missing trailing cells are empty. A row is malformed if it has text past the last column or a
    stray quote, or if it may be the continuation of an unquoted cell (see `CsvDialect`).
    Tab-separated files are often written without quoting, so there a stray quote is text. Returns
    the node count.
    """
    text_offset, node_count = i64(0), i64(1)
    for row in range(len(roots)):
        position, stop, root = spans[row, 0] - 1, spans[row, 1], node_count
        node_count, column, is_malformed = node_count + 1, 0, False
        while column == 0 or (position < stop and data[position] == dialect.separator):
            position, text_end, quoting = _read_cell(
                data, position + 1, stop, dialect, text, text_offset
            )
            is_malformed |= quoting >= _MISQUOTED and dialect.separator != TAB
            if column >= len(keys):
                is_malformed |= text_end > text_offset
            elif keys[column]:
                key, end = keys[column], node_count + 1
                _set_node(nodes, node_count, i64(STRING), key, root, end, text_offset, text_end)
                text_offset, node_count = text_end, node_count + 1
            column += 1
        is_malformed |= column < dialect.min_cell_count
        if column <= dialect.text_column:  # Prose in place of an id suggests a broken line.
            is_malformed |= _has_multiword_first_cell(data, spans[row, 0], stop, dialect.separator)
        for missing_column in range(column, len(keys)):
            if keys[missing_column]:
                key, end = keys[missing_column], node_count + 1
                _set_node(nodes, node_count, i64(STRING), key, root, end, text_offset, text_offset)
                node_count += 1
        kind = MALFORMED if is_malformed else OBJECT
        _set_node(nodes, root, kind, i64(0), i64(0), node_count, text_offset, text_offset)
        roots[row] = root
    return node_count  # type: ignore[no-any-return]


@compile_helper
def _has_multiword_first_cell(data: U8, start: int, stop: int, separator: int) -> bool:
    """Whether a space precedes another character in the first cell of a row."""
    for index in range(start + 1, stop):
        if data[index] == separator:
            break
        if data[index - 1] == SPACE and data[index] > SPACE:
            return True
    return False


@compile_helper
def _find_ambiguous_line_end(data: U8, position: int, stop: int, dialect: CsvDialect) -> int:
    """Return the end of the first line if every non-blank line could be a row, or else `stop`."""
    line_start, cell_count, first_line_end = position, 1, stop
    while position <= stop:
        while position + BLOCK_SIZE < stop and not _mask_cell_ends(data, position, dialect):
            position += BLOCK_SIZE
        position += count_trailing_zeros(_mask_cell_ends(data, position, dialect))
        position = position if position < stop else stop
        if position < stop and data[position] == dialect.separator:
            cell_count += 1
        elif (
            cell_count < dialect.ambiguous_cell_count
            and skip_whitespace(data, line_start, position) < position
        ):
            return stop  # This line has too few cells for a row, so the quotes join the lines.
        else:
            line_start = position + 1
            cell_count = 1
            first_line_end = position if position < first_line_end else first_line_end
        position += 1
    return first_line_end


@compile_helper
def _set_node(
    nodes: I64, node: int, kind: int, key: int, parent: int, end: int, start: int, stop: int
) -> None:
    nodes[node, KIND], nodes[node, KEY] = kind, key
    nodes[node, PARENT], nodes[node, END] = parent, end
    nodes[node, START], nodes[node, STOP] = start, stop
    nodes[node, NAME_START] = nodes[node, NAME_STOP] = 0


@compile_helper
def _read_cell(
    data: U8, start: int, stop: int, dialect: CsvDialect, text: U8, text_offset: int
) -> tuple[int, int, int]:
    """Copy a cell to `text[text_offset:]`.

    Returns the cell's end in `data`, its end in `text`, and its quoting.
    """
    position, quoting = _skip_spaces(data, start, stop), _UNQUOTED
    start = position if dialect.skips_initial_space else start
    if position < stop and data[position] == QUOTE:
        position, text_end = _read_quoted_cell(data, position + 1, stop, text, text_offset)
        position = _skip_spaces(data, position, stop)
        if position > stop:
            quoting = _UNCLOSED
        elif position == stop or _mask_cell_ends(data, position, dialect) & 1:
            return position, text_end, _QUOTED
        else:
            quoting = _MISQUOTED
    # Read the cell as unquoted, from its start. The excess of each copied block is overwritten.
    position, copied_bytes = start, BLOCK_SIZE
    while copied_bytes == BLOCK_SIZE:
        copied_bytes = count_trailing_zeros(_mask_cell_ends(data, position, dialect))
        copied_bytes = copied_bytes if copied_bytes < stop - position else stop - position
        copy_block(text, text_offset, data, position)
        position, text_offset = position + copied_bytes, text_offset + copied_bytes
    return position, text_offset, quoting


@compile_helper
def _read_quoted_cell(
    data: U8, position: int, stop: int, text: U8, text_offset: int
) -> tuple[int, int]:
    """Unescape a cell through its closing quote. Returns the new `position` and `text_offset`.

    The position exceeds `stop` if the quote is not closed.
    """
    while position < stop:
        copied_bytes = count_trailing_zeros(mask_equal(data, position, QUOTE))
        copy_block(text, text_offset, data, position)
        position, text_offset = position + copied_bytes, text_offset + copied_bytes
        if copied_bytes < BLOCK_SIZE and position < stop:
            if position + 1 == stop or data[position + 1] != QUOTE:
                return position + 1, text_offset
            position, text_offset = position + 2, text_offset + 1  # Keep one quote of the pair.
    return stop + 1, text_offset


@compile_helper
def _mask_cell_ends(data: U8, position: int, dialect: CsvDialect) -> int:
    line_ends = mask_equal(data, position, NEWLINE) | mask_equal(data, position, CARRIAGE_RETURN)
    return line_ends | mask_equal(data, position, dialect.separator)  # type: ignore[no-any-return]


@compile_helper
def _skip_spaces(data: U8, position: int, stop: int) -> int:
    while position < stop and data[position] == SPACE:
        position += 1
    return position
