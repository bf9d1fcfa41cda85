"""datatrove's four MinHash stages on its local executor: 5-grams, 14 bands of 8, spaCy's words."""

import orjson
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.hashing import HashConfig

from benchmarks.peers.common import SHARD_GLOB, DriverOptions, parse_options

SMALL_CORPUS = 100_000_000


def build_stages(options: DriverOptions) -> list[tuple[list, int]]:
    """Return each stage's steps and its number of tasks."""
    config = minhash.MinhashConfig(hash_config=HashConfig(precision=64, hash_fc="xxhash"))
    signatures, pairs, remove, removed = (
        str(options.output_directory / "work" / name)
        for name in ("signatures", "pairs", "remove", "removed")
    )
    readers = [JsonlReader(str(options.corpus), glob_pattern=SHARD_GLOB) for _ in range(2)]
    dedup_filter = minhash.MinhashDedupFilter(
        remove, exclusion_writer=JsonlWriter(removed, compression=None)
    )
    index = options.index_directory and str(options.index_directory)
    find_pairs = minhash.MinhashDedupBuckets(
        signatures,
        pairs,
        index_folder=index,
        config=config,
        only_dedup_in_index=False,
        create_index_name=index and options.corpus.name,
    )
    # Few tasks, since each pays for its own tokenizer; a multiple of the workers evens the load.
    is_small_corpus = sum(path.stat().st_size for path in options.files) < SMALL_CORPUS
    tasks = options.worker_count * (1 if is_small_corpus else 4)
    return [
        ([readers[0], minhash.MinhashDedupSignature(signatures, config=config)], tasks),
        ([find_pairs], config.num_buckets),
        ([minhash.MinhashDedupCluster(pairs, remove, config=config)], 1),
        (
            [
                readers[1],
                dedup_filter,
                JsonlWriter(str(options.output_directory / "kept"), compression=None),
            ],
            tasks,
        ),
    ]


def main() -> None:
    options = parse_options(has_index=True)
    for stage_index, (steps, tasks) in enumerate(build_stages(options)):
        LocalPipelineExecutor(
            steps,
            tasks=tasks,
            workers=min(tasks, options.worker_count),
            logging_dir=str(options.output_directory / "work" / f"log{stage_index}"),
            start_method="fork",  # So that the workers' CPU time is charged to this process.
        ).run()
    with open(options.output_directory / "dropped.txt", "w", encoding="utf-8") as dropped_lines:
        for path in sorted((options.output_directory / "work" / "removed").glob("*.jsonl")):
            for record in map(orjson.loads, path.read_bytes().splitlines()):
                dropped_lines.write(
                    f"{record['metadata']['file_path'].split('/')[-2]}\t{record['id']}\n"
                )


if __name__ == "__main__":
    main()
