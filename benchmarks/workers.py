"""Time undup on more and more workers, stage by stage, and estimate its serial fraction."""

import argparse
import json
from functools import partial
from pathlib import Path

from benchmarks.timing import (
    Measurements,
    add_timing_arguments,
    create_scratch_directory,
    format_markdown_table,
    measure_interleaved,
)
from benchmarks.tools import TOOLS


def compute_serial_fraction(speedup: float, worker_count: int) -> float:
    """Return the Karp–Flatt metric, the experimentally determined serial fraction."""
    return (1 / speedup - 1 / worker_count) / (1 - 1 / worker_count)


def format_scaling_table(measurements: dict[int, Measurements]) -> str:
    rows = []
    for worker_count, measurement in measurements.items():
        speedup, usage = measurements[1].compute_time_ratio(measurement), measurement.median
        serial_cell = (
            f"{compute_serial_fraction(speedup, worker_count):.0%}" if worker_count > 1 else ""
        )
        rows.append(
            [
                str(worker_count),
                f"{usage.wall_seconds:.2f}",
                f"{usage.cpu_seconds:.2f}",
                f"{speedup:.2f}",
                serial_cell,
            ]
        )
    return format_markdown_table(
        ["Workers", "Wall s", "CPU s", "Speed-up", "Serial fraction"], rows
    )


def format_stage_table(measurements: dict[int, Measurements]) -> str:
    """Tabulate the last round's stages. Each lasts until the next one starts."""
    columns = []
    for measurement in measurements.values():
        seconds = json.loads((measurement.output_directory / ".undup" / "stats.json").read_text())[
            "seconds"
        ]
        columns.append(
            {
                **seconds,
                "start-up and exit": measurement.rounds[-1].wall_seconds - sum(seconds.values()),
            }
        )
    stages = dict.fromkeys(stage for column in columns for stage in column)
    rows = [[stage, *(f"{column.get(stage, 0):.2f}" for column in columns)] for stage in stages]
    return format_markdown_table(
        ["Stage", *(f"Seconds on {worker_count}" for worker_count in measurements)], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.workers", description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument(
        "--workers",
        dest="worker_counts",
        metavar="N",
        type=int,
        nargs="+",
        default=[2],
        help="compared with 1",
    )
    add_timing_arguments(parser)
    arguments = parser.parse_args()
    worker_counts = sorted({1, *arguments.worker_counts})
    command = partial(TOOLS["undup"].build_command, arguments.corpus)
    factories = {
        f"undup on {count}": partial(command, worker_count=count) for count in worker_counts
    }
    with create_scratch_directory(arguments) as scratch_directory:
        results = measure_interleaved(factories, arguments, Path(scratch_directory))
        measurements = dict(zip(worker_counts, results.values(), strict=True))
        print(format_scaling_table(measurements), format_stage_table(measurements), sep="\n\n")


if __name__ == "__main__":
    main()
