"""Print the scorecard: `python -m benchmarks.scorecard LABELLED BENCH WEB`."""

import argparse
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.scorecard import planted, real
from benchmarks.scorecard.scoring import LabelledDocument, Score, compute_score, write_corpus
from benchmarks.scorecard.tables import Cells, print_table, replace_cells
from benchmarks.tools import Tool, add_python_argument, get_tool
from undup.config.rule import GUARDS

PEERS = ["rensa-tuned", "rensa-plain", "rensa-characters", "daft", "datatrove"]
TABLES = ("labelled", "real", "planted")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, help="the directory of the labelled sets")
    parser.add_argument("bench", type=Path, help="the bench corpus")
    parser.add_argument("web", type=Path, help="the web corpus")
    parser.add_argument("--prose", default="news", help="the bench source to plant families in")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--guards", nargs="+", choices=GUARDS, default=GUARDS)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--update", type=Path, metavar="PAGE", help="write the values into PAGE")
    add_python_argument(parser)
    return parser.parse_args()


def run_tools(documents: list[LabelledDocument], tools: Sequence[Tool]) -> list[set[int]]:
    """Return the indices of the documents that each tool drops."""
    with tempfile.TemporaryDirectory() as directory:
        write_corpus(corpus := Path(directory, "corpus"), documents)
        return [
            {int(record_id) for _, record_id in tool.run_untimed(corpus, Path(directory, str(i)))}
            for i, tool in enumerate(tools)
        ]


def format_score(score: Score) -> str:
    recall = "-" if score.recall is None else f"{score.recall:.1f}"
    return f"{recall} / {score.lost:.1f}"


def print_real_table(title: str, corpora: Iterable[real.Corpus], tools: Sequence[Tool]) -> Cells:
    """Each corpus is run by itself. The last column is for the first tool."""

    def iterate_rows() -> Iterator[list[str]]:
        for name, documents, scored_source in corpora:
            indices = [i for i, d in enumerate(documents) if scored_source in (None, d.source)]
            scores = [compute_score(documents, indices, d) for d in run_tools(documents, tools)]
            yield [
                name,
                f"{len(indices):,}",
                *map(format_score, scores),
                f"{scores[0].dropped:.1f}",
            ]

    header = ["documents", *(tool.label for tool in tools), "dropped"]
    return print_table(f"{title}: recall / lost, in percent", header, iterate_rows())


def print_planted_tables(arguments: argparse.Namespace, tools: Sequence[Tool]) -> Cells:
    prose = list(real.read_records(arguments.bench / arguments.prose).values())
    generator = planted.FamilyGenerator(prose, arguments.seed)
    kinds = planted.DUPLICATE_KINDS + planted.DISTINCT_KINDS
    documents = [
        LabelledDocument(f"{kind}-{size}", content, text)
        for kind in kinds
        for size in planted.FAMILY_SIZES
        for content, text in planted.generate_families(generator, kind, size)
    ]
    drops = run_tools(documents, tools)

    def format_error(kind: str, sizes: Iterable[int], dropped: set[int]) -> str:
        sources = {f"{kind}-{size}" for size in sizes}
        indices = [i for i, document in enumerate(documents) if document.source in sources]
        score = compute_score(documents, indices, dropped)
        is_duplicate_kind = kind in planted.DUPLICATE_KINDS and score.recall is not None
        return f"{100 - (score.recall or 0) if is_duplicate_kind else score.lost:.0f}"

    title = "Planted families: duplicates left, then distinct documents lost, in percent"
    rows = ([k, *(format_error(k, planted.FAMILY_SIZES, d) for d in drops)] for k in kinds)
    cells = print_table(title, (tool.label for tool in tools), rows)
    rows = ([k, *(format_error(k, [n], drops[0]) for n in planted.FAMILY_SIZES)] for k in kinds)
    return cells | print_table(
        f"The same for {tools[0].label}, by family size", planted.FAMILY_SIZES, rows
    )


def main() -> None:
    arguments = parse_arguments()
    tools = [Tool(g, "undup", ("--guard", g, "--markers-only")) for g in arguments.guards]
    tools += [get_tool(name, arguments.python) for name in arguments.peers]
    cells: Cells = {}
    if "labelled" in arguments.tables:
        cells |= print_real_table(
            "Labelled sets", real.read_labelled_sets(arguments.labelled), tools
        )
    if "real" in arguments.tables:
        cells |= print_real_table(
            "Real sources", real.read_sources(arguments.bench, arguments.web), tools
        )
    if "planted" in arguments.tables:
        cells |= print_planted_tables(arguments, tools)
    if page := arguments.update:
        page.write_text(replace_cells(page.read_text("utf-8"), cells), "utf-8")


if __name__ == "__main__":
    main()
