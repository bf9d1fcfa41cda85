"""Detecting whether a tab-separated file was written with quoting.

This matters only for an ambiguous row: a quote opens a cell, a later line closes it, and each of
the lines is also a valid row.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from undup.corpus.discovery.files import File
from undup.corpus.formats.byte_constants import TAB
from undup.corpus.formats.byte_ranges import PADDING_BYTES, make_readonly
from undup.corpus.formats.csv_scan import CsvDialect, split_rows
from undup.corpus.formats.streams import DecodedStream

AMBIGUOUS_ROW_MESSAGE = (
    "a cell opens with a quote that a later line closes, yet each of these lines is a row by "
    "itself. If they are one row, put the header's first name in quotes. If they are several, "
    'put that cell in quotes, and write " as ""'
)

_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 20, 1 << 14
_DECISIVE_MARGIN = 10
_CELL_PATTERN = rb'(?: *+"(?:[^"]++|"")*+" *+|[^"\t]*+)'


@lru_cache(maxsize=64)
def detect_quoting(file: File, column_count: int) -> bool | None:
    """Decide by a majority vote of the first rows that contain a quote. None if undecided."""
    row_pattern = rb"%b(?:\t%b){%d}\s*" % (_CELL_PATTERN, _CELL_PATTERN, column_count - 1)
    match_quoted_row = re.compile(row_pattern).fullmatch
    vote_margin = 0
    for row in _sample_rows_with_quotes(file):
        vote_margin += _needs_quoting(row, column_count) if match_quoted_row(row) else -1
        if abs(vote_margin) == _DECISIVE_MARGIN:
            break
    if column_count == 1:  # Every line is a valid row, so that is no evidence against quoting.
        return True if vote_margin >= 0 else None
    return vote_margin > 0 if vote_margin else None


def _needs_quoting(row: bytes, column_count: int) -> bool:
    """Whether `row` has an escaped quote, or a line that would be a bad record by itself."""
    lines = (line.split(b"\t") for line in row.splitlines() if line.strip())
    return b'""' in row or any(
        len(cells) < column_count or any(cells[column_count:]) for cells in lines
    )


def _sample_rows_with_quotes(file: File) -> Iterator[bytes]:
    """The sample size is constant, so that the result does not depend on the memory limit."""
    data, text = np.empty((2, _SAMPLE_BYTES + PADDING_BYTES), np.uint8)
    with DecodedStream(file) as stream:
        size = stream.fill_buffer(data[:_SAMPLE_BYTES])
    is_final, spans = size < _SAMPLE_BYTES, np.empty((_SAMPLE_ROWS, 2), np.int64)
    row_count, _, _ = split_rows(
        make_readonly(data), 0, size, is_final, CsvDialect(TAB), text, spans
    )
    sample = data[:size].tobytes()
    rows = (sample[start:stop] for start, stop in spans[:row_count].tolist())
    return (row for row in rows if b'"' in row)
