"""HTML tables that page.js sorts by any column."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from undup.report.markup import Content, Html, render_tag
from undup.report.number_formats import format_number


@dataclass(frozen=True)
class TableColumn:
    title: str
    format_value: Callable[[Any], Content] = format_number
    """Rows sort by the unformatted value, and None sorts last."""
    is_numeric: bool = True

    @property
    def css_class(self) -> str:
        return "numeric" if self.is_numeric else "text"


@dataclass(frozen=True)
class CellValue:
    """A value that is displayed as `content`, and not by its column's `format_value`."""

    value: float
    content: Content


def render_table(
    columns: Sequence[TableColumn],
    rows: Iterable[Sequence[Any]],
    footer: Sequence[Content] | None = None,
    sorted_by: str | None = None,
) -> Html:
    """`sorted_by` is the title of the column by which `rows` are in descending order."""
    header_cells = (
        render_tag(
            "th",
            render_tag("button", column.title, type="button"),
            scope="col",
            class_=column.css_class,
            aria_sort="descending" if column.title == sorted_by else None,
        )
        for column in columns
    )
    footer_cells = (
        render_tag("td", cell, class_=column.css_class)
        for column, cell in zip(columns, footer or (), strict=False)
    )
    table = render_tag(
        "table",
        render_tag("thead", render_tag("tr", header_cells)),
        render_tag("tbody", (render_tag("tr", map(_render_cell, columns, row)) for row in rows)),
        render_tag("tfoot", render_tag("tr", footer_cells)) if footer else None,
    )
    return render_tag("div", table, class_="table", tabindex=0)


def _render_cell(column: TableColumn, value: Any) -> Html:
    cell = value if isinstance(value, CellValue) else CellValue(value, column.format_value(value))
    css_class = column.css_class + (" empty" if cell.value is None or cell.value == 0 else "")
    return render_tag("td", cell.content, class_=css_class, data_value=cell.value)
