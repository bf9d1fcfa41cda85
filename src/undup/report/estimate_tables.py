"""Tables of the drops that another setting would spare, with links to sampled examples."""

from collections.abc import Sequence

from undup.matching.parameters import FRACTION_TOLERANCE
from undup.report.cards import Card
from undup.report.charts import render_figure
from undup.report.estimates import Setting, SettingEstimate
from undup.report.markup import Content, Html, render_name, render_tag
from undup.report.number_formats import format_count, format_number, format_percent
from undup.report.tables import CellValue, TableColumn, render_table
from undup.report.view_links import render_view_link
from undup.schemas.document_metadata import DocumentMetadata

_TITLES = {
    "threshold": "What a higher --threshold would spare",
    "max-ratio": "What --max-ratio would spare",
}
_DESCRIPTIONS = {
    "threshold": "Drops whose containment is under each threshold.",
    "max-ratio": "Drops whose keeper has over so many times their words. Such a keeper is often "
    "the worse copy, such as a whole web page or a compilation.",
}
_CAVEAT = (
    "A new run usually spares fewer, since a document may have a copy or another keeper. "
    "The counts link to examples."
)


def render_estimate(
    estimate: SettingEstimate, metadata: DocumentMetadata, cards: Sequence[Card]
) -> Html:
    setting, values = estimate.setting, estimate.values
    names = [metadata.source_names[source] for source in estimate.sources]
    sources_with_examples = {
        value: {card.document.source for card in cards if _is_spared(card, setting, value)}
        for value in values
    }

    def render_count(count: int, source: str | None, value: int) -> Content:
        sources = sources_with_examples[value]
        if not (sources if source is None else source in sources):
            return format_number(count)
        filters = (
            {"containment": f"under-{value}"} if setting == "threshold" else {"ratio": str(value)}
        )
        return render_view_link(format_number(count), source, kind="dropped", **filters)

    def build_row(source: str, counts: list[int]) -> list[str | CellValue]:
        cells = zip(counts, values, strict=True)
        return [
            source,
            *(CellValue(count, render_count(count, source, value)) for count, value in cells),
        ]

    rows: list[Sequence[object]] = [*map(build_row, names, estimate.source_counts.tolist())]
    other_counts = estimate.total_counts - estimate.source_counts.sum(axis=0)
    if other_counts.any():
        rows.append(["(other sources)", *other_counts.tolist()])
    columns = [
        TableColumn("Source", render_name, is_numeric=False),
        *(TableColumn(_format_value(setting, value)) for value in values),
    ]
    total_counts = estimate.total_counts.tolist()
    totals = map(render_count, total_counts, [None] * len(values), values)
    top_fraction = format_percent(int(estimate.source_counts[0, -1]) / total_counts[-1])
    caption = (
        f"{_DESCRIPTIONS[setting]} At {_format_value(setting, values[-1])} that is "
        f"{format_count(total_counts[-1], 'drop')}, ",
        render_tag("b", f"{top_fraction} of them in ", render_name(names[0])),
        f". {_CAVEAT}",
    )
    table = render_table(columns, rows, ["All sources", *totals])
    return render_figure(_TITLES[setting], caption, render_tag("div", table, class_="estimate"))


def _format_value(setting: Setting, value: int) -> str:
    return str(value / 100) if setting == "threshold" else str(value)


def _is_spared(card: Card, setting: Setting, value: int) -> bool:
    if card.kind == "held":
        return False
    if setting == "threshold":
        return card.containment < value / 100 - FRACTION_TOLERANCE
    document, keeper = card.document.highlighted.document, card.keeper.highlighted.document
    return keeper.token_count > value * document.token_count
