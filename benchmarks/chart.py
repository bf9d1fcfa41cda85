"""Draw the README's speed chart from the table of peers in docs/benchmarks.md."""

import argparse
from collections.abc import Iterator
from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple

TABLE_HEADER_PREFIX = "| Corpus | GB |"
TOOL_COLUMNS = {"undup s": "undup", "Tuned rensa s": "rensa, tuned"}
CAPTION = "The whole job on 2 cores, beside the fastest peer. Longer is faster."
WIDTH, LABEL_WIDTH, VALUE_WIDTH = 720, 190, 190
TOP_MARGIN, GROUP_HEIGHT, BAR_HEIGHT = 40, 50, 19
STYLE = (
    "text{font:14px system-ui,sans-serif;fill:#1f2328}.note{fill:#59636e}.undup{font-weight:600}"
    "rect{fill:#9aa4af}rect.undup{fill:#1a7f64}rect.background{fill:#fff}"
    "@media(prefers-color-scheme:dark){text{fill:#e6edf3}.note{fill:#9198a1}"
    "rect{fill:#59636e}rect.undup{fill:#3fb997}rect.background{fill:#0d1117}}"
)


class CorpusSpeeds(NamedTuple):
    label: str
    megabytes_per_second: dict[str, float]
    """By tool."""


def parse_speed_table(markdown: str) -> Iterator[CorpusSpeeds]:
    lines = dropwhile(lambda line: not line.startswith(TABLE_HEADER_PREFIX), markdown.splitlines())
    header, _, *rows = (line.strip("| ").split(" | ") for line in takewhile(bool, lines))
    for cells in (dict(zip(header, row, strict=False)) for row in rows):
        megabytes = 1000 * float(cells["GB"])
        speeds = {tool: megabytes / float(cells[column]) for column, tool in TOOL_COLUMNS.items()}
        yield CorpusSpeeds(f"{cells['Corpus']}, {cells['GB']} GB", speeds)


def render_speed_chart(markdown: str) -> str:
    """Return an SVG for light and dark themes, with a group of bars for each corpus."""
    corpora = list(parse_speed_table(markdown))
    max_speed = max(max(corpus.megabytes_per_second.values()) for corpus in corpora)
    height = TOP_MARGIN + GROUP_HEIGHT * len(corpora)
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}">',
        f"<title>{CAPTION}</title><style>{STYLE}</style>",
        f'<rect class="background" width="{WIDTH}" height="{height}" rx="6"/>',
        f'<text class="note" x="12" y="24">{CAPTION}</text>',
    ]
    for corpus_index, (label, speeds) in enumerate(corpora):
        group_top = TOP_MARGIN + corpus_index * GROUP_HEIGHT
        elements.append(f'<text x="12" y="{group_top + 24}">{escape(label)}</text>')
        for tool_index, (tool, speed) in enumerate(speeds.items()):
            css_class = "undup" if tool == "undup" else "peer"
            top = group_top + tool_index * (BAR_HEIGHT + 1)
            length = (WIDTH - LABEL_WIDTH - VALUE_WIDTH) * speed / max_speed
            elements += [
                f'<rect class="{css_class}" x="{LABEL_WIDTH}" y="{top}" width="{length:.1f}" '
                f'height="{BAR_HEIGHT}"/>',
                f'<text class="{css_class}" x="{LABEL_WIDTH + length + 8:.1f}" y="{top + 14}">'
                f"{speed:,.0f} MB/s, {tool}</text>",
            ]
    return "\n".join([*elements, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("table_path", type=Path, metavar="FILE.md")
    parser.add_argument("chart_path", type=Path, metavar="FILE.svg")
    arguments = parser.parse_args()
    chart = render_speed_chart(arguments.table_path.read_text(encoding="utf-8"))
    arguments.chart_path.write_text(chart, encoding="utf-8")


if __name__ == "__main__":
    main()
