"""Time undup on other shapes of corpus and on other formats, against a sample of the corpus.

Tuned rensa gets the same input, unless its driver does not read that format. "Per byte" compares
undup with itself on the sample, per byte of JSONL. Small text files are not compared in that way:
their time depends on the number of files, not on their bytes.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.timing import (
    CommandFactory,
    Measurements,
    add_timing_arguments,
    create_scratch_directory,
    format_markdown_table,
    get_corpus_bytes,
    measure_interleaved,
)
from benchmarks.tools import PEER_ENVIRONMENT, TOOLS, Command, add_python_argument, get_tool

SHAPES = {
    "sample": "The sample, as JSONL",
    "short": "Documents of 15 words",
    "long": "Documents of 5 million characters",
    "cjk": "Chinese and Japanese",
    "duplicates": "90% duplicates",
    "files": "Thousands of files",
}
FORMATS = {
    "parquet": "Parquet",
    "zstd": "JSONL, zstd",
    "gzip": "JSONL, gzip",
    "csv": "CSV",
    "chat": "Chat records",
    "dedup": "`undup.dedup`, Arrow",
}
CASES = SHAPES | FORMATS | {"text": "Small text files"}
CASES_WITHOUT_PEER = ("gzip", "csv", "text")
HEADER = [
    *("Corpus", "MB as JSONL", "undup s", "CPU s", "Peak MB", "Per byte ÷ sample"),
    *("Tuned rensa s", "rensa ÷ undup"),
]
DEDUP_SCRIPT = """
import sys, pyarrow as pa, undup
table = pa.ipc.open_file(pa.memory_map(sys.argv[1])).read_all()
undup.dedup(table["text"], sources=table["source"], workers=int(sys.argv[2]))
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.shapes", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory of <source>/<file>.jsonl")
    parser.add_argument(
        "--megabytes", type=float, default=300, help="the sample's size (300), or inf for all"
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--workers", dest="worker_count", metavar="N", type=int, default=2)
    parser.add_argument("--no-rensa", action="store_true", help="time undup alone")
    parser.add_argument(
        "--keep", type=Path, help="a directory that keeps the corpora for next time"
    )
    add_python_argument(parser)
    add_timing_arguments(parser)
    return parser.parse_args()


def write_corpora(*arguments: object) -> None:
    """Runs in a subprocess, to keep this process's memory out of the measured peaks."""
    from benchmarks import reshape

    reshape.write_missing_corpora(*arguments)


def create_undup_factory(case: str, corpus: Path, worker_count: int) -> CommandFactory:
    if case == "dedup":
        return lambda _: Command(
            [sys.executable, "-c", DEDUP_SCRIPT, str(corpus), str(worker_count)]
        )
    command = partial(TOOLS["undup"].build_command, corpus, worker_count=worker_count)
    if case != "text":
        return command
    # The last round's output stays, since ext4 creates files slowly after many deletions.
    round_indices = count()
    return lambda output_directory: command(
        output_directory.with_name(f"text-{next(round_indices)}")
    )


def create_rensa_factory(case: str, corpus: Path, arguments: argparse.Namespace) -> CommandFactory:
    rensa = get_tool("rensa-tuned-characters" if case == "cjk" else "rensa-tuned", arguments.python)
    if case != "dedup":
        return partial(rensa.build_command, corpus, worker_count=arguments.worker_count)
    driver = "benchmarks.peers.run_rensa_in_memory"
    return lambda _: Command(
        [rensa.python, "-m", driver, str(corpus), str(arguments.worker_count)],
        PEER_ENVIRONMENT | {"RAYON_NUM_THREADS": "1"},
    )


def create_factories(
    cases: list[str], corpora: Path, arguments: argparse.Namespace
) -> dict[str, CommandFactory]:
    factories = {}
    rensa = None if arguments.no_rensa else get_tool("rensa-tuned", arguments.python)
    peer_description = f"rensa {rensa.get_version()}" if rensa else "undup alone"
    print(f"{peer_description}; medians of {arguments.rounds} interleaved rounds.\n")
    for case in cases:
        factories[case] = create_undup_factory(case, corpora / case, arguments.worker_count)
        if rensa and case not in CASES_WITHOUT_PEER:
            factories[f"rensa on {case}"] = create_rensa_factory(case, corpora / case, arguments)
    return factories


def format_row(case: str, measurements: dict[str, Measurements], corpora: Path) -> list[str]:
    undup, rensa = measurements[case], measurements.get(f"rensa on {case}")
    usage = undup.median
    undup_cells = [
        f"{usage.wall_seconds:.2f}",
        f"{usage.cpu_seconds:.2f}",
        f"{usage.peak_bytes / 1e6:,.0f}",
    ]
    if case == "text":
        file_count = sum(1 for _ in (corpora / case).glob("*/*"))
        return [f"{file_count:,} small text files", "", *undup_cells, "", "", ""]
    corpus_bytes = get_corpus_bytes(corpora / (case if case in SHAPES else "sample"))
    per_byte = (
        undup.compute_time_ratio(measurements["sample"])
        * get_corpus_bytes(corpora / "sample")
        / corpus_bytes
    )
    rensa_cells = (
        [f"{rensa.median.wall_seconds:.2f}", f"{rensa.compute_time_ratio(undup):.2f}"]
        if rensa
        else ["", ""]
    )
    return [
        CASES[case],
        f"{corpus_bytes / 1e6:,.0f}",
        *undup_cells,
        f"{per_byte:.2f}",
        *rensa_cells,
    ]


def main() -> None:
    arguments = parse_arguments()
    cases = list(dict.fromkeys(["sample", *arguments.cases]))
    with create_scratch_directory(arguments) as scratch_path:
        scratch_directory, megabytes = Path(scratch_path), arguments.megabytes
        corpora = (
            arguments.keep or scratch_directory
        ) / f"{arguments.corpus.resolve().name}-{megabytes:g}"
        corpora.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1) as executor:
            executor.submit(
                write_corpora, cases, arguments.corpus, megabytes * 1e6, corpora
            ).result()
        measurements = measure_interleaved(
            create_factories(cases, corpora, arguments), arguments, scratch_directory
        )
        print(
            format_markdown_table(
                HEADER, [format_row(case, measurements, corpora) for case in cases]
            )
        )


if __name__ == "__main__":
    main()
