"""What the examples of the documentation assume. A new example is supported by an entry here."""

import gzip
import shutil
from pathlib import Path

from samples import generate_text, write_jsonl

import undup
from undup.demo import DEMO_CORPUS_DIRECTORY

QUESTIONS = [generate_text(seed, 30) for seed in range(4)]
TEXTS = [generate_text(9), generate_text(9), f"{generate_text(8)} {QUESTIONS[0]}"]


def write_corpus(path):
    """Write the demo corpus, with sources that the examples name and one in Chinese."""
    shutil.copytree(DEMO_CORPUS_DIRECTORY, path)
    write_jsonl(path / "books/book.jsonl", TEXTS)
    write_jsonl(path / "chinese/text.jsonl", ["".join(map(chr, range(0x4E00, 0x5E00)))])


def write_batch(path):
    write_jsonl(path / f"web/{path.name}.jsonl", [TEXTS[0], generate_text(path.name)])


def write_finished_run(path):
    undup.run(DEMO_CORPUS_DIRECTORY, path)


def write_questions(path):
    write_jsonl(path, [{"question": question, "answer": 42} for question in QUESTIONS])
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(path.read_bytes()))


def write_overrides(path):
    write_jsonl(path, [{"id": "sea-wall", "action": "drop"}])


def write_labelled_sets(path):
    write_jsonl(path / "set.jsonl", [{"text": text, "group": TEXTS.index(text)} for text in TEXTS])


INPUT_WRITERS = {
    **dict.fromkeys(["corpus", "CORPUS", "bench", "BENCH", "BENCH_CORPUS", "WEB"], write_corpus),
    **dict.fromkeys(["batch", "january", "february"], write_batch),
    **dict.fromkeys(["out", "OUT"], write_finished_run),
    **dict.fromkeys(
        ["test.jsonl", "gsm8k.jsonl", "humaneval.jsonl", "humaneval.jsonl.gz"], write_questions
    ),
    "overrides.jsonl": write_overrides,
    "LABELLED": write_labelled_sets,
    "scratch": Path.mkdir,
}
"""By path. Each is written when an example first reads it, unless it exists."""

PLACEHOLDERS = {
    "INPUT...": "corpus",
    "BENCHMARK": "test.jsonl",
    "RUN...": "out",
    "COMMAND": "run",
    "FILE": "overrides.jsonl",
    "ID": "sea-wall",
    "/mnt/fast": "scratch",
}

VARIABLE_FACTORIES = {
    "undup": lambda: undup,
    "texts": lambda: TEXTS,
    "labels": lambda: ["news", "web", "web"],
    "dataset": lambda: {"text": TEXTS},
    "questions": lambda: QUESTIONS[1:],
    "result": lambda: undup.dedup(TEXTS),
}
"""The variables that a Python block may use without defining them."""

ONE_ROUND = "--rounds 1 --no-warm-up"
BENCHMARK_OVERRIDES = {
    "benchmarks.compare": f"{ONE_ROUND} --tools undup rensa-tuned",
    "benchmarks.decontamination": f"{ONE_ROUND} --large-items 10 --decon-python=",
    "benchmarks.dry_run": "",
    "benchmarks.eligibility": "",
    "benchmarks.floors": "",
    "benchmarks.incremental": f"{ONE_ROUND} --batch-size 50kB --datatrove-size 0",
    "benchmarks.projection": "",
    "benchmarks.scaling": "--tables families --documents 20",
    "benchmarks.scaling_corpora": "--gigabytes 0.001",
    "benchmarks.scorecard": "--tables labelled --guards source --peers rensa-tuned",
    "benchmarks.scorecard.sample": "",
    "benchmarks.shapes": f"{ONE_ROUND} --cases dedup",
    "benchmarks.workers": ONE_ROUND,
}
"""Options that follow the documented ones, and reduce a benchmark to a few small runs."""

UNEXECUTED_COMMANDS = {
    "python3 -m venv": "it creates an environment",
    ". .venv/bin/activate": "it changes the shell's environment",
    "pip install": "it downloads packages",
    "scripts/test": "it runs these tests",
    ".ci/run": "it runs these tests",
    "pytest": "it runs other tests",
    "ruff": ".ci/run runs it",
    "mypy": ".ci/run runs it",
    "lint-imports": ".ci/run runs it",
    "python -m benchmarks.corpus": "it downloads Debian and PyPI packages",
    "python -m benchmarks.startup": "it compiles every kernel into an empty cache",
    "undup audit --study": "it needs downloaded books; test_audit_study.py runs it if they exist",
}
"""The reason for each prefix, without `.venv/bin/`. These commands' arguments are still checked."""

UNEXECUTED_SECTIONS = {("recipes.md", "Slurm with Ray"): "it needs a Slurm cluster"}
"""The syntax of their blocks, and the arguments of the undup commands in them, are checked."""
