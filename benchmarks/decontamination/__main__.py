"""Plant benchmark items in real documents, and print each tool's recall, false flags and time.

The other tools only write a report, while undup also writes the kept documents.
"""

import argparse
import json
import random
import sys
from collections import Counter
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.decontamination import planting
from benchmarks.timing import (
    add_timing_arguments,
    create_scratch_directory,
    format_markdown_table,
    measure_command,
    measure_interleaved,
)
from benchmarks.tools import Command

UNDUP, NGRAM_FILTER, DECON, DEDUPLICATION = "undup", "13-gram filter", "decon", "`undup run`"
RECALL_LABELS = ("verbatim", "reformatted", "edited", "item without instruction")
FALSE_FLAG_LABELS = (planting.UNPLANTED, "instruction only")
DECON_SCRIPT = "import decon, sys; decon.detect(decon.Config(*sys.argv[1:]))"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.decontamination", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory of SOURCE/*.jsonl")
    parser.add_argument("benchmarks", type=Path, nargs="+", help="JSONL with a question or prompt")
    parser.add_argument("--megabytes", type=float, default=200, help="of the corpus to use (200)")
    parser.add_argument("--decon-python", help="an interpreter that has `decontaminate` installed")
    parser.add_argument("--large-items", type=int, default=100_000, help="in the memory test")
    parser.add_argument("--seed", type=int, default=0)
    add_timing_arguments(parser)
    parser.set_defaults(rounds=3)
    return parser.parse_args()


def write_inputs(arguments: argparse.Namespace, directory: Path) -> tuple[dict, dict]:
    """Write the scenarios `plain`, `instruction` and `large`. Return the first two's labels."""
    rng = random.Random(arguments.seed)
    documents = planting.sample_documents(arguments.corpus, arguments.megabytes * 1e6)
    questions = {p.name.split(".")[0]: planting.read_questions(p) for p in arguments.benchmarks}
    all_questions = [question for values in questions.values() for question in values]
    planting.write_benchmarks(directory / "plain/benchmarks", questions)
    planting.write_benchmarks(
        directory / "instruction/benchmarks",
        {"instructed": [planting.INSTRUCTION + question for question in all_questions[::2]]},
    )
    large_items = planting.generate_items(documents, arguments.large_items, rng)
    planting.write_records(directory / "large/benchmarks/large.jsonl", large_items)
    (directory / "large/corpus").symlink_to(directory / "plain/corpus")
    plain = planting.plant_texts(planting.list_item_passages(all_questions, rng), documents, rng)
    plain += ((planting.UNPLANTED, document) for document in documents)
    passages = planting.list_instruction_passages(all_questions[::2], all_questions[1::2])
    return (
        planting.write_corpus(directory / "plain/corpus", plain),
        planting.write_corpus(
            directory / "instruction/corpus", planting.plant_texts(passages, documents, rng)
        ),
    )


def build_command(tool: str, decon_python: str, scenario: Path, output_directory: Path) -> Command:
    corpus, benchmarks, out = (
        str(scenario / "corpus"),
        scenario / "benchmarks",
        str(output_directory),
    )
    against = [f"--against={path}" for path in sorted(benchmarks.iterdir())]
    filter_script = str(Path(__file__).with_name("run_ngram_filter.py"))
    argv = {
        UNDUP: [sys.executable, "-m", "undup", "decontaminate", corpus, *against, "-o", out],
        DEDUPLICATION: [sys.executable, "-m", "undup", "run", corpus, "-o", out],
        NGRAM_FILTER: [sys.executable, filter_script, corpus, str(benchmarks), out],
        DECON: [decon_python, "-c", DECON_SCRIPT, corpus, str(benchmarks), out],
    }
    return Command(argv[tool])


def count_flags(tool: str, output_directory: Path, labels: dict) -> Counter:
    """Count the flagged documents by label."""
    if tool == UNDUP:
        markers = pq.read_table(output_directory / "markers").to_pylist()
        flagged = {(marker["file"], marker["row"]) for marker in markers}
    else:
        paths = output_directory.rglob("*.jsonl")
        rows = (json.loads(line) for path in paths for line in path.open())
        flagged = {(Path(row["training_file"]).name, row["training_line"]) for row in rows}
    return Counter(labels[position] for position in flagged)


def main() -> None:
    arguments = parse_arguments()
    tools = [UNDUP, NGRAM_FILTER, *[DECON] * bool(arguments.decon_python), DEDUPLICATION]
    with create_scratch_directory(arguments) as name:
        directory = Path(name)
        with Pool(1) as pool:  # A child's peak memory includes that of this process.
            plain_labels, instruction_labels = pool.apply(write_inputs, (arguments, directory))
        totals = Counter(plain_labels.values()) + Counter(instruction_labels.values())
        commands = {tool: partial(build_command, tool, arguments.decon_python) for tool in tools}
        factories = {tool: partial(commands[tool], directory / "plain") for tool in tools}
        measurements = measure_interleaved(factories, arguments, directory, (NGRAM_FILTER, DECON))
        rows = []
        for tool, measurement in measurements.items():
            cells = [""] * len(totals)
            if tool != DEDUPLICATION:
                output_directory = directory / f"instruction-{len(rows)}"
                measure_command(commands[tool](directory / "instruction", output_directory))
                counts = count_flags(tool, measurement.output_directory, plain_labels)
                counts += count_flags(tool, output_directory, instruction_labels)
                cells = [f"{counts[label] / totals[label]:.1%}" for label in RECALL_LABELS]
                cells += (f"{counts[label]:,}" for label in FALSE_FLAG_LABELS)
            usage = measurement.median
            rows.append([tool, *cells, f"{usage.wall_seconds:.1f}", f"{usage.cpu_seconds:.1f}"])
        large = measure_command(commands[UNDUP](directory / "large", directory / "large-out"))
        size_bytes = sum(path.stat().st_size for path in (directory / "plain/corpus").iterdir())
    header = ["Tool", *RECALL_LABELS, *FALSE_FLAG_LABELS, "seconds", "CPU seconds"]
    print(f"{size_bytes / 1e6:.0f} MB. Documents: {dict(totals)}\n")
    print(format_markdown_table(header, rows))
    print(
        f"\n{arguments.large_items:,} items: {large.wall_seconds:.1f} s, "
        f"{large.cpu_seconds:.1f} CPU s, {large.peak_bytes / 1e6:.0f} MB at the peak."
    )


if __name__ == "__main__":
    main()
