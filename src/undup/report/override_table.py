"""The page's section that lists a run's overrides."""

import pyarrow as pa

from undup.report.cards import format_label
from undup.report.markup import Content, render_name, render_tag
from undup.report.number_formats import format_count
from undup.report.tables import TableColumn, render_table
from undup.storage.layout import OVERRIDES_FILE

MAX_LISTED_OVERRIDES = 1000


def render_overrides(overrides: pa.Table | None) -> Content:
    if not overrides:
        return None
    columns = [
        TableColumn(title, lambda text: text and render_name(text), is_numeric=False)
        for title in ("Action", "Document", "Id", "The rule's decision")
    ]
    rows = (
        (
            row["action"],
            _format_position(row["file"], row["row"]),
            row["id"] and format_label(row["id"]),
            f"dropped for {_format_position(row['keeper_file'], row['keeper_row'])}"
            if row["keeper_file"]
            else "kept",
        )
        for row in overrides[:MAX_LISTED_OVERRIDES].to_pylist()
    )
    introduction = f"The counts on this page include {format_count(len(overrides), 'override')}."
    if len(overrides) > MAX_LISTED_OVERRIDES:
        introduction += f" These are the first {MAX_LISTED_OVERRIDES:,}; {OVERRIDES_FILE} has all."
    return render_tag("p", introduction), render_table(columns, rows)


def _format_position(file: str, row: int) -> str:
    return f"{format_label(file)}:{row}"
