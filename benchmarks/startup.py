"""Time undup's fixed costs: its help, a run on 1,000 documents, and the first run's compile."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from benchmarks.timing import (
    add_timing_arguments,
    create_scratch_directory,
    format_markdown_table,
    measure_command,
    measure_interleaved,
)
from benchmarks.tools import TOOLS, Command

DOCUMENT_COUNT = 1000


def write_sample(corpus: Path, directory: Path) -> Path:
    """Write `DOCUMENT_COUNT` documents, evenly spaced through the corpus, under their sources."""
    step = max(sum(1 for _ in _read_records(corpus)) // DOCUMENT_COUNT, 1)
    for source, line in islice(_read_records(corpus), 0, step * DOCUMENT_COUNT, step):
        (directory / source).mkdir(parents=True, exist_ok=True)
        with open(directory / source / "000.jsonl", "ab") as file:
            file.write(line)
    return directory


def _read_records(corpus: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(corpus.glob("*/*.jsonl")):
        with open(path, "rb") as lines:
            yield from ((path.parent.name, line) for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__)
    parser.add_argument("corpus", type=Path, help="where the documents come from")
    add_timing_arguments(parser)
    arguments = parser.parse_args()
    with create_scratch_directory(arguments) as scratch_path:
        scratch_directory = Path(scratch_path)
        build_run_command = partial(
            TOOLS["undup"].build_command,
            write_sample(arguments.corpus, scratch_directory / "in"),
            worker_count=2,
        )
        factories = {
            "`undup --help`": lambda _: Command([sys.executable, "-m", "undup", "--help"]),
            f"`undup run`, {DOCUMENT_COUNT:,} documents": build_run_command,
        }
        measurements = measure_interleaved(factories, arguments, scratch_directory)
        usages = {label: measurement.median for label, measurement in measurements.items()}
        cold_command = replace(
            build_run_command(scratch_directory / "cold"),
            environment={"NUMBA_CACHE_DIR": f"{scratch_directory}/cache"},
        )
        usages["The same, compiling every kernel (one run)"] = measure_command(cold_command)
    rows = [
        [label, f"{usage.wall_seconds:.2f}", f"{usage.cpu_seconds:.2f}"]
        for label, usage in usages.items()
    ]
    print(format_markdown_table(["Command", "Wall s", "CPU s"], rows))


if __name__ == "__main__":
    main()
