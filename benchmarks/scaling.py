"""Print the tables of docs/scaling.md: time, memory and work against the size of the corpus."""

import argparse
import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.timing import (
    Measurements,
    ResourceUsage,
    create_scratch_directory,
    format_markdown_table,
    get_corpus_bytes,
    measure_command,
)
from benchmarks.tools import TOOLS

FAMILIES = ("Near-copies", "One template", "Sliding windows")
MEMORY_LIMIT = "4GB"
COLUMNS = ["GB", "Documents", "Seconds", "× first", "Peak GB", "Spill GB", "Postings read"]
COLUMNS += ["Dropped", "Unproven"]


@dataclass(frozen=True)
class ResultRow:
    label: str
    corpus_bytes: int
    usage: ResourceUsage
    total: dict
    stats: dict

    def format_cells(self, baseline: "ResultRow") -> list[str]:
        total, stats = self.total, self.stats
        return [
            self.label,
            f"{self.corpus_bytes / 1e9:.2f}",
            f"{total['documents']:,}",
            f"{self.usage.wall_seconds:.1f}",
            f"{self.usage.wall_seconds / baseline.usage.wall_seconds:.1f}",
            f"{self.usage.peak_bytes / 1e9:.2f}",
            f"{stats['scratch_bytes'] / 1e9:.2f}",
            f"{stats['postings_read']:,}",
            f"{total['dropped'] / total['documents']:.1%}",
            f"{total['unproven'] / total['documents']:.3%}",
        ]


@dataclass(frozen=True)
class ScalingBenchmark:
    arguments: argparse.Namespace
    scratch_directory: Path

    def measure_corpus(self, label: str, corpus: Path, *options: str) -> ResultRow:
        tool, measurements = (
            replace(TOOLS["undup"], options=options),
            Measurements([], self.scratch_directory / "out"),
        )
        for _ in range(self.arguments.rounds):
            command = tool.build_command(
                corpus, measurements.output_directory, self.arguments.worker_count
            )
            measurements.rounds.append(measure_command(command))
            summary = json.loads((measurements.output_directory / "summary.json").read_text())
            stats = json.loads(
                (measurements.output_directory / ".undup" / "stats.json").read_text()
            )
            shutil.rmtree(measurements.output_directory)
            print(f"{label}: {measurements.rounds[-1]} {stats['seconds']}", file=sys.stderr)
        peak_bytes = max(usage.peak_bytes for usage in measurements.rounds)
        return ResultRow(
            label,
            get_corpus_bytes(corpus),
            replace(measurements.median, peak_bytes=peak_bytes),
            summary["total"],
            stats,
        )

    def measure_memory_limits(self) -> list[list[ResultRow]]:
        corpus = self.arguments.corpus
        limited_rows = (
            self.measure_corpus(f"`--memory {limit}`", corpus, "--memory", limit)
            for limit in self.arguments.limits
        )
        return [[self.measure_corpus("Default", corpus), *limited_rows]]

    def measure_substituted_copies(self) -> list[list[ResultRow]]:
        corpus, rows = self.scratch_directory / "corpus", []
        for count in range(1, max(self.arguments.copies) + 1):
            generate_in_subprocess(
                "write_substituted_copy", self.arguments.corpus, corpus, count - 1
            )
            if count in self.arguments.copies:
                rows.append(
                    self.measure_corpus(f"Bench × {count}", corpus, "--memory", MEMORY_LIMIT)
                )
        shutil.rmtree(corpus)
        return [rows]

    def measure_one_vocabulary(self) -> list[list[ResultRow]]:
        corpus, rows = self.scratch_directory / "corpus", []
        for gigabytes in sorted(self.arguments.gigabytes):
            generate_in_subprocess("append_prose", corpus, int(gigabytes * 1e9))
            rows.append(self.measure_corpus("One vocabulary", corpus, "--memory", MEMORY_LIMIT))
        shutil.rmtree(corpus)
        return [rows]

    def measure_families(self) -> list[list[ResultRow]]:
        return [
            [self.measure_family(name, count) for count in self.arguments.documents]
            for name in FAMILIES
        ]

    def measure_family(self, name: str, document_count: int) -> ResultRow:
        corpus = self.scratch_directory / "corpus"
        generate_in_subprocess("write_family", corpus, name, document_count)
        row = self.measure_corpus(name, corpus)
        shutil.rmtree(corpus)
        return row


TABLES = {
    "caps": ScalingBenchmark.measure_memory_limits,
    "substituted": ScalingBenchmark.measure_substituted_copies,
    "vocabulary": ScalingBenchmark.measure_one_vocabulary,
    "families": ScalingBenchmark.measure_families,
}


def generate_in_subprocess(function_name: str, *arguments: object) -> None:
    """Call a `scaling_corpora` function. Linux counts a parent's memory in its child's peak."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_call_generator, function_name, *arguments).result()


def _call_generator(function_name: str, *arguments: object) -> None:
    from benchmarks import scaling_corpora

    getattr(scaling_corpora, function_name)(*arguments)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.scaling",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("corpus", type=Path, help="for the tables caps and substituted")
    add("--tables", nargs="+", choices=TABLES, default=list(TABLES), help="which to measure")
    add("--limits", nargs="+", default=["2GB"], help="values of --memory, for the table caps")
    add("--copies", nargs="+", type=int, default=[1, 3, 10], help="of the bench corpus")
    add("--gigabytes", nargs="+", type=float, default=[1, 5, 10], help="from one vocabulary")
    add("--documents", nargs="+", type=int, default=[30_000, 300_000], help="in a family")
    add("--workers", dest="worker_count", metavar="N", type=int, default=2, help="of each run")
    add("--rounds", type=int, default=1, help="runs to take the median time of")
    add(
        "--scratch",
        dest="scratch_directory",
        metavar="DIRECTORY",
        type=Path,
        help="for corpora and outputs: 60 GB at the default sizes",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    with create_scratch_directory(arguments) as scratch_directory:
        benchmark = ScalingBenchmark(arguments, Path(scratch_directory))
        generate_in_subprocess(
            "write_family", warmup_corpus := Path(scratch_directory, "warm"), FAMILIES[0], 100_000
        )
        benchmark.measure_corpus("Compiling", warmup_corpus, "--memory", "500MB")
        for name in arguments.tables:
            rows = [
                row.format_cells(series[0]) for series in TABLES[name](benchmark) for row in series
            ]
            print(f"{name}\n\n{format_markdown_table(['Run', *COLUMNS], rows)}\n", flush=True)


if __name__ == "__main__":
    main()
