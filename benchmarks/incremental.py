"""Time a small batch against saved indexes, against `--reference`, and against datatrove's index.

The batch is generated prose. A tenth of it is planted: copies, excerpts and one-word edits of
documents from all over the archive. undup must drop every one of those for a keeper there.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from benchmarks.timing import (
    CommandFactory,
    add_timing_arguments,
    create_scratch_directory,
    format_markdown_table,
    get_corpus_bytes,
    measure_command,
    measure_interleaved,
)
from benchmarks.tools import TOOLS, Command, add_python_argument, get_tool

DEFAULT_ARCHIVE_BYTES = (10**9, 10**10)
PLANTED_INTERVAL = 10
MIN_PLANTED_WORDS = 100
MAX_SAMPLING_ATTEMPTS = 10_000
BATCH_NAME, BATCH_SOURCE = "batch", "new"
BATCH_FILE_COUNT = 4
"""datatrove reads a file on one core, so the batch has several."""
COLUMNS = ["Archive", "Command", "Seconds", "× first", "Peak GB", "Planted found"]


@dataclass(frozen=True)
class Case:
    archive_label: str
    command_label: str
    create_command: CommandFactory
    planted_count: int


def write_batch(directory: Path, kept_directory: Path, size_bytes: int) -> int:
    """Plant every `PLANTED_INTERVAL`th row, and return their number."""
    from benchmarks.scaling_corpora import generate_prose_texts

    rng, lines, total_bytes = random.Random(0), [], 0
    paths = sorted(path for path in kept_directory.rglob("*.jsonl") if path.stat().st_size)
    for text in (text for seed in count() for text in generate_prose_texts(seed)):
        if total_bytes >= size_bytes:
            break
        row = len(lines)
        if row % PLANTED_INTERVAL == 0:
            words = sample_words(paths, rng)
            middle = len(words) // 2
            excerpt, edit = (
                words[middle // 2 :][:middle],
                [*words[:middle], "edited", *words[middle + 1 :]],
            )
            text = " ".join([words, excerpt, edit][row // PLANTED_INTERVAL % 3])
        lines.append(json.dumps({"id": str(row), "text": text}) + "\n")
        total_bytes += len(lines[-1])
    (directory / BATCH_SOURCE).mkdir(parents=True)
    for index in range(BATCH_FILE_COUNT):
        (directory / BATCH_SOURCE / f"{index}.jsonl").write_text(
            "".join(lines[index::BATCH_FILE_COUNT])
        )
    return -(-len(lines) // PLANTED_INTERVAL)


def sample_words(paths: list[Path], rng: random.Random) -> list[str]:
    """Return the words of the document that follows a random byte of a random file."""
    for _ in range(MAX_SAMPLING_ATTEMPTS):
        with rng.choice(paths).open("rb") as file:
            file.seek(rng.randrange(file.seek(0, 2)))
            file.readline()
            text = json.loads(file.readline() or "{}").get("text", "")
        if len(words := text.split()) >= MIN_PLANTED_WORDS:
            return words
    raise ValueError(f"the archive has too few texts of {MIN_PLANTED_WORDS} words")


def generate_archive(directory: Path, size_bytes: int) -> None:
    from benchmarks.scaling_corpora import append_prose

    append_prose(directory, size_bytes)


def run_in_subprocess(function, *arguments):
    """Keep NumPy out of this process, whose memory Linux counts in each command's peak."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def count_planted_drops(output_directory: Path) -> int:
    """For undup, only drops whose keeper is outside the batch count."""
    from benchmarks.tools import read_dropped_ids
    from undup.output.saved_run import open_saved_run

    if (output_directory / "dropped.txt").exists():
        ids = [name for _, name in read_dropped_ids(output_directory)]
    else:
        markers = open_saved_run(str(output_directory)).read_markers().to_pylist()
        ids = [marker["id"] for marker in markers if marker["keeper_source"] != BATCH_SOURCE]
    return sum(int(name) % PLANTED_INTERVAL == 0 for name in ids)


def get_directory_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def prepare_cases(
    archive: Path, directory: Path, arguments: argparse.Namespace, has_datatrove: bool
) -> list[Case]:
    """Build the indexes of `archive`, print what that took, and return the commands to time."""
    label, workers = f"{get_corpus_bytes(archive) / 1e9:.2f} GB", arguments.worker_count
    index, kept, batch = directory / "index", directory / "out" / "kept", directory / BATCH_NAME

    def build_undup_command(corpus: Path, output_directory: Path, *options: str) -> Command:
        tool = replace(TOOLS["undup"], options=options)
        return tool.build_command(corpus, output_directory, workers)

    options = "--index", str(index), "--batch", "archive", "--memory", arguments.memory
    usage = measure_command(build_undup_command(archive, kept.parent, *options))
    index_bytes = get_directory_bytes(index)
    print(
        f"{label}: undup's first run took {usage.wall_seconds:.1f} s and "
        f"{usage.peak_bytes / 1e9:.2f} GB of memory. Its index has {index_bytes / 1e9:.2f} GB, "
        f"{index_bytes / get_directory_bytes(kept):.2f} of the kept files.",
        flush=True,
    )
    planted_count = run_in_subprocess(write_batch, batch, kept, arguments.batch_bytes)

    def create_index_command(output_directory: Path) -> Command:
        """Remove the previous round's batch, so that each round adds one."""
        if f'"name": "{BATCH_NAME}"' in (index / "index.json").read_text():
            command = [sys.executable, "-m", "undup", "index", "remove", str(index), BATCH_NAME]
            subprocess.run(command, check=True, capture_output=True)
        return build_undup_command(batch, output_directory, "--index", str(index))

    factories = {"undup --index": create_index_command}
    if has_datatrove:
        tool = get_tool("datatrove", arguments.python)
        tool = replace(tool, options=("--index", str(directory / "minhash")))
        usage = measure_command(tool.build_command(archive, directory / "datatrove", workers))
        shutil.rmtree(directory / "datatrove")
        print(f"{label}: datatrove's first run took {usage.wall_seconds:.1f} s.", flush=True)
        factories["datatrove"] = lambda output: tool.build_command(batch, output, workers)
    else:
        factories["undup --reference"] = lambda output: build_undup_command(
            batch, output, "--reference", str(kept)
        )
    return [Case(label, name, factory, planted_count) for name, factory in factories.items()]


def parse_arguments() -> argparse.Namespace:
    from undup.config.resources import parse_size

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--archives",
        nargs="*",
        type=Path,
        metavar="CORPUS",
        help="directories of <source>/<file>.jsonl (1 GB and 10 GB of generated prose)",
    )
    parser.add_argument("--batch-size", dest="batch_bytes", type=parse_size, default="10MB")
    parser.add_argument(
        "--datatrove-size",
        dest="datatrove_bytes",
        type=parse_size,
        default="40MB",
        help="the generated archive on which datatrove runs, or 0 for none (40MB)",
    )
    parser.add_argument("--memory", default="2GB", help="the limit for building an index (2GB)")
    parser.add_argument("--workers", dest="worker_count", metavar="N", type=int, default=2)
    add_timing_arguments(parser)
    add_python_argument(parser)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    with create_scratch_directory(arguments) as scratch_name:
        scratch, cases = Path(scratch_name), []
        archives = [*(DEFAULT_ARCHIVE_BYTES if arguments.archives is None else arguments.archives)]
        datatrove_number = len(archives)
        archives += [arguments.datatrove_bytes] if arguments.datatrove_bytes else []
        for number, archive in enumerate(archives):
            directory = scratch / f"archive-{number}"
            if isinstance(archive, int):
                run_in_subprocess(generate_archive, directory / "corpus", archive)
                archive = directory / "corpus"
            cases += prepare_cases(archive, directory, arguments, number == datatrove_number)
        by_name = {f"{i}: {c.command_label}, {c.archive_label}": c for i, c in enumerate(cases)}
        measurements = measure_interleaved(
            {name: case.create_command for name, case in by_name.items()},
            arguments,
            scratch,
            [name for name in by_name if "--reference" in name],
        )
        rows, baseline, has_misses = [], next(iter(measurements.values())), False
        for name, case in by_name.items():
            result = measurements[name]
            found_count = run_in_subprocess(count_planted_drops, result.output_directory)
            has_misses |= "--index" in name and found_count < case.planted_count
            rows.append(
                [
                    case.archive_label,
                    case.command_label,
                    f"{result.median.wall_seconds:.2f}",
                    f"{result.median.wall_seconds / baseline.median.wall_seconds:.2f}",
                    f"{result.median.peak_bytes / 1e9:.2f}",
                    f"{found_count:,} of {case.planted_count:,}",
                ]
            )
    print(f"\n{format_markdown_table(COLUMNS, rows)}")
    if has_misses:
        sys.exit("undup --index missed a planted duplicate.")


if __name__ == "__main__":
    main()
