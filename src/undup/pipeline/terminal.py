"""Terminal output. Text from a user's files must pass through `escape_line`."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO

STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}

# Controls, line separators, the overrides of text direction, and lone surrogates.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_line(text: str) -> str:
    """Replace control characters, line breaks included, with escape sequences."""
    return _UNSAFE_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_lines(text: str) -> str:
    """Like `escape_line`, but keep line breaks."""
    return "\n".join(map(escape_line, text.split("\n")))


def print_to_stderr(line: str) -> None:
    """Print to standard error, where progress and errors go."""
    print(line, file=sys.stderr, flush=True)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_color() -> bool:
    return is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")


def apply_style(text: str, style: str) -> str:
    """Wrap `text` in the ANSI code of `STYLES[style]`, if standard output supports color."""
    return f"\x1b[{STYLES[style]}m{text}\x1b[0m" if has_color() else text


def format_table(
    header: Sequence[str], rows: Iterable[Sequence[str | int]], left_aligned_count: int = 1
) -> str:
    """Escape and align the cells. Columns after the first `left_aligned_count` align right."""
    lines = [[_format_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(compute_display_width, column)) for column in zip(*lines, strict=True)]

    def pad_cell(column: int, cell: str) -> str:
        padding = " " * (widths[column] - compute_display_width(cell))
        return cell + padding if column < left_aligned_count else padding + cell

    header_line, *body = (
        "  ".join(pad_cell(*item) for item in enumerate(line)).rstrip() for line in lines
    )
    return "\n".join([apply_style(header_line, "bold"), *body])


def compute_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def _format_cell(value: str | int) -> str:
    return escape_line(value) if isinstance(value, str) else f"{value:,}"
