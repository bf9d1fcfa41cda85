"""Time undup beside its peers on one corpus, score what each dropped, and print the table."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.timing import (
    Measurements,
    add_timing_arguments,
    create_scratch_directory,
    format_markdown_table,
    get_corpus_bytes,
    measure_interleaved,
)
from benchmarks.tools import TOOLS, add_python_argument, get_tool, read_dropped_ids

DEFAULT_TOOLS = ["undup", "rensa-tuned", "rensa-plain", "daft", "datatrove"]
SINGLE_ROUND_TOOLS = ["datatrove"]
TIME_COLUMNS = ["Wall s", "Range", "CPU s", "Peak MB", "Time ÷ first"]
SCORE_COLUMNS = ["Dropped", "Duplicates left", "Wrong drops"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory of <source>/<file>.jsonl")
    parser.add_argument("--tools", nargs="*", choices=TOOLS, default=DEFAULT_TOOLS)
    parser.add_argument("--workers", dest="worker_count", metavar="N", type=int, default=2)
    parser.add_argument(
        "--finished",
        action="append",
        default=[],
        metavar="TOOL=OUT",
        help="score this output of an earlier run, instead of running and timing the tool",
    )
    parser.add_argument("--no-score", action="store_true", help="only time the tools")
    add_python_argument(parser)
    add_timing_arguments(parser)
    return parser.parse_args()


def format_time_cells(measurements: dict[str, Measurements], name: str) -> list[str]:
    if name not in measurements:
        return ["not timed", *[""] * (len(TIME_COLUMNS) - 1)]
    usage, wall_times = (
        measurements[name].median,
        [usage.wall_seconds for usage in measurements[name].rounds],
    )
    time_range = (
        f"{min(wall_times):.1f}–{max(wall_times):.1f}" if len(wall_times) > 1 else "one run"
    )
    ratio = measurements[name].compute_time_ratio(next(iter(measurements.values())))
    return [
        f"{usage.wall_seconds:,.1f}",
        time_range,
        f"{usage.cpu_seconds:,.1f}",
        f"{usage.peak_bytes / 1e6:,.0f}",
        f"{ratio:.2f}",
    ]


def compute_score_cells(
    corpus: Path, output_directories: dict[str, Path], scratch_directory: Path
) -> dict[str, list[str]]:
    from benchmarks.score import Scorer  # Imported late to keep this process's memory low.

    scorer = Scorer(corpus)
    scores = {
        name: scorer.compute_score(read_dropped_ids(output_directory), scratch_directory)
        for name, output_directory in output_directories.items()
    }
    return {
        name: [f"{score.dropped:,}", f"{score.remaining_duplicates:,}", f"{score.wrong_drops:,}"]
        for name, score in scores.items()
    }


def main() -> None:
    arguments = parse_arguments()
    corpus, worker_count = arguments.corpus, arguments.worker_count
    finished = {
        name: Path(output_directory)
        for name, output_directory in (entry.split("=", 1) for entry in arguments.finished)
    }
    tools = {name: get_tool(name, arguments.python) for name in [*arguments.tools, *finished]}
    pending_tools = {name: tool for name, tool in tools.items() if name not in finished}
    versions = {tool.package: tool.get_version() for tool in pending_tools.values()}
    factories = {
        name: partial(tool.build_command, corpus, worker_count=worker_count)
        for name, tool in pending_tools.items()
    }
    with create_scratch_directory(arguments) as scratch_directory:
        measurements = measure_interleaved(
            factories, arguments, Path(scratch_directory), SINGLE_ROUND_TOOLS
        )
        output_directories = {
            name: entry.output_directory for name, entry in measurements.items()
        } | finished
        scores = (
            {}
            if arguments.no_score
            else compute_score_cells(corpus, output_directories, Path(scratch_directory))
        )
    megabytes = get_corpus_bytes(corpus) / 1e6
    description = f"{megabytes:,.0f} MB of JSONL on {worker_count} workers"
    version_list = ", ".join(f"{package} {version}" for package, version in versions.items())
    print(f"{description}; medians of {arguments.rounds} interleaved rounds. {version_list}\n")
    rows = [
        [tool.label, *format_time_cells(measurements, name), *scores.get(name, [])]
        for name, tool in tools.items()
    ]
    print(format_markdown_table(["Tool", *TIME_COLUMNS, *(SCORE_COLUMNS if scores else [])], rows))


if __name__ == "__main__":
    main()
