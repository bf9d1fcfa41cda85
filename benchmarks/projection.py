"""Calculate undup's speed-up on many cores, from the task times of a run on one worker.

Stages run one after another, so the projected time is the serial time plus, for each stage,
Graham's upper bound for a greedy schedule. It ignores contention for memory, the disk and the GIL.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.timing import create_scratch_directory, format_markdown_table, measure_command
from benchmarks.tools import TOOLS


def project_stage_seconds(stage: Mapping, core_count: int) -> float:
    """Bound the time of a stage from its work and its span, the longest sequential path."""
    return (stage["task_seconds"] - stage["span_seconds"]) / core_count + stage["span_seconds"]


def format_projection(
    stats: Mapping, wall_seconds: float, core_counts: Sequence[int] = (16, 64)
) -> str:
    """Tabulate `stats` of a one-worker run. Waiting for the device at the end is listed apart."""
    core_counts, stages_by_kind = [1, *core_counts], defaultdict(list)
    for stage in stats["stages"]:
        stages_by_kind[stage["name"].partition("-")[0]].append(stage)
    sync_seconds = stats["seconds"].get("sync", 0)
    task_seconds = sum(stage["task_seconds"] for stage in stats["stages"])
    serial_seconds = wall_seconds - task_seconds - sync_seconds
    rows, totals = [], [serial_seconds] * len(core_counts)
    for kind, stages in stages_by_kind.items():
        seconds = [
            sum(project_stage_seconds(stage, core_count) for stage in stages)
            for core_count in core_counts
        ]
        totals = [total + amount for total, amount in zip(totals, seconds, strict=True)]
        task_count = sum(stage["task_count"] for stage in stages)
        rows.append([f"`{kind}`", f"{task_count:,}", *(f"{amount:.2f}" for amount in seconds)])
    rows += [
        ["Serial", "", *[f"{serial_seconds:.2f}"] * len(core_counts)],
        ["Total", "", *(f"{total:.2f}" for total in totals)],
        ["Speed-up", "", *(f"{totals[0] / total:.1f}" for total in totals)],
    ]
    header = ["Stage", "Tasks", "Seconds on 1", *(f"on {count}" for count in core_counts[1:])]
    return (
        f"{format_markdown_table(header, rows)}\n\n"
        f"Serial fraction: {serial_seconds / totals[0]:.1%}. Final sync: {sync_seconds:.2f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.projection", description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cores", type=int, nargs="+", default=[16, 64], help="to project to")
    parser.add_argument("--scratch", dest="scratch_directory", metavar="DIRECTORY", type=Path)
    arguments = parser.parse_args()
    with create_scratch_directory(arguments) as scratch_directory:
        output_directory = Path(scratch_directory, "out")
        usage = measure_command(TOOLS["undup"].build_command(arguments.corpus, output_directory, 1))
        stats = json.loads((output_directory / ".undup" / "stats.json").read_text())
    print(format_projection(stats, usage.wall_seconds, arguments.cores))


if __name__ == "__main__":
    main()
