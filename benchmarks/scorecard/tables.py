"""Markdown tables: printing them, and writing their values into a page that has them."""

from collections.abc import Iterable

Cells = dict[tuple[str, str], str]
"""Values by row name and column name."""


def format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def print_table(title: str, header: Iterable[object], rows: Iterable[list[str]]) -> Cells:
    column_names, cells = ["", *map(str, header)], {}
    print(f"\n{title}\n")
    print(format_row(column_names), format_row(["---"] * len(column_names)), sep="\n")
    for row in rows:
        print(format_row(row), flush=True)
        cells |= {(row[0], name): value for name, value in zip(column_names, row, strict=True)}
    return cells


def replace_cells(page: str, cells: Cells) -> str:
    """Replace the values of `page` that `cells` has. Other rows and columns are unchanged."""
    lines, column_names = page.split("\n"), None
    for index, line in enumerate(lines):
        if not line.startswith("|"):
            column_names = None
            continue
        row = [value.strip() for value in line.strip("|").split("|")]
        column_names = column_names or row
        if (row[0], column_names[0]) in cells:
            columns = zip(column_names, row, strict=True)
            lines[index] = format_row(cells.get((row[0], name), value) for name, value in columns)
    return "\n".join(lines)
