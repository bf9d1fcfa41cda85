"""Plan a run on a much larger corpus without running it, with the engine's own planning functions.

The corpus is assumed to be a multiple of the one in a finished run: documents, shuffled bytes and
task seconds grow linearly. Every figure is calculated.
"""

import argparse
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from benchmarks.timing import format_markdown_table
from undup.config.reader_options import ReaderOptions
from undup.config.resources import format_size, parse_size
from undup.corpus.reader import ReadPlan
from undup.engine.memory_plan import MAX_TASK_MEMORY_BYTES, compute_task_size
from undup.engine.shuffle import CELLS_PER_COUNT, MEMORY_PER_MERGED_BYTE, plan_merge_rounds
from undup.index.copies import DOCUMENTS_PER_BUCKET
from undup.index.partitions import BYTES_PER_POSTING
from undup.index.posting_keys import PostingFormat


@dataclass(frozen=True)
class ShufflePlan:
    name: str
    run_count: int
    bucket_count: int
    reducer_count: int
    column_count: int
    size_bytes: int

    def count_requests(self, task_memory_bytes: int) -> tuple[int, int, int]:
        """Return the merge tasks, the largest fan-in and the read requests.

        A task makes two requests for each column of each run: for offsets, and for values.
        """
        run_count, merge_task_count, request_count = self.run_count, 0, 0
        fan_ins = plan_merge_rounds(run_count)
        for fan_in in fan_ins:
            task_count = math.ceil(self.size_bytes * MEMORY_PER_MERGED_BYTE / task_memory_bytes)
            task_count = max(task_count, math.ceil(run_count / fan_in))
            request_count += 2 * task_count * fan_in + run_count * self._count_chunks(fan_in)
            merge_task_count += task_count
            run_count = math.ceil(run_count / fan_in)
        request_count += run_count * (2 * self.reducer_count + self._count_chunks(run_count))
        return merge_task_count, max([run_count, *fan_ins]), request_count * self.column_count

    def _count_chunks(self, run_count: int) -> int:
        """Count the reads of one run's offsets that measure the buckets."""
        return math.ceil(self.bucket_count * run_count / CELLS_PER_COUNT)


def plan_shuffles(
    stats: Mapping, scale: float, document_count: int, task_memory_bytes: int
) -> list[ShufflePlan]:
    measured = {shuffle["name"]: shuffle for shuffle in stats["shuffles"]}
    posting_count = int(measured["postings"]["size_bytes"] // 8 * scale)
    task_postings = compute_task_size(posting_count, task_memory_bytes // BYTES_PER_POSTING)
    task_count = math.ceil(posting_count / task_postings)
    posting_shuffle = PostingFormat.from_counts(
        posting_count, document_count, task_memory_bytes
    ).shuffle
    copy_buckets = document_count // DOCUMENTS_PER_BUCKET + 1

    def scale_shuffle(name: str, bucket_count: int, reducer_count: int) -> ShufflePlan:
        size_bytes, column_count = measured[name]["size_bytes"], measured[name]["column_count"]
        return ShufflePlan(
            name, task_count, bucket_count, reducer_count, column_count, int(size_bytes * scale)
        )

    posting_bytes = 12 if "high_ids" in posting_shuffle.schema else 8
    return [
        scale_shuffle("content_hashes", copy_buckets, copy_buckets),
        ShufflePlan(
            "postings",
            task_count,
            posting_shuffle.bucket_count,
            task_count,
            len(posting_shuffle.schema),
            posting_count * posting_bytes,
        ),
        scale_shuffle("replies", task_count, task_count),
    ]


def format_dry_run(summary: Mapping, stats: Mapping, corpus_bytes: int, task_bytes: int) -> str:
    scale = corpus_bytes / sum(file["size"] for file in summary["inputs"])
    document_count = int(summary["total"]["documents"] * scale)
    executor = SimpleNamespace(task_memory_bytes=task_bytes)
    batch_bytes = ReadPlan.from_executor(executor, ReaderOptions(), dict, corpus_bytes).batch_bytes
    core_hours = sum(stage["task_seconds"] for stage in stats["stages"]) * scale / 3600
    shuffle_rows = [
        [
            f"`{plan.name}`",
            format_size(plan.size_bytes),
            *(f"{count:,}" for count in (plan.run_count, plan.reducer_count)),
            *(f"{count:,}" for count in plan.count_requests(task_bytes)),
        ]
        for plan in plan_shuffles(stats, scale, document_count, task_bytes)
    ]
    header = ["Shuffle", "Size", "Map tasks", "Reduce tasks", "Merge tasks", "Fan-in", "Requests"]
    return (
        f"{format_size(corpus_bytes)}: {document_count:,} documents in "
        f"{corpus_bytes // batch_bytes:,} shards, {core_hours:,.0f} core hours, and "
        f"{format_size(stats['driver_bytes'] * scale)} reserved by the driver.\n\n"
        + format_markdown_table(header, shuffle_rows)
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.dry_run", description=__doc__)
    parser.add_argument("output_directory", metavar="OUT", type=Path, help="of a finished run")
    parser.add_argument("--sizes", nargs="+", type=parse_size, default=[10**12, 10**14])
    parser.add_argument("--task-memory", type=parse_size, default=MAX_TASK_MEMORY_BYTES)
    arguments = parser.parse_args()
    summary = json.loads((arguments.output_directory / "summary.json").read_text())
    stats = json.loads((arguments.output_directory / ".undup" / "stats.json").read_text())
    for corpus_bytes in arguments.sizes:
        print(format_dry_run(summary, stats, corpus_bytes, arguments.task_memory), end="\n\n")


if __name__ == "__main__":
    main()
