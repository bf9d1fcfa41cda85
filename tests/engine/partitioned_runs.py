"""A small corpus with every kind of decision, and runs that split it into many tasks."""

import gzip
import json
import os
import random
import sys
from pathlib import Path
from unittest.mock import patch

from samples import generate_text, take_first_words, write_jsonl
from toy_pipeline import limit_cache

import undup
from undup.cli.main import main
from undup.engine.executors import local_executor
from undup.engine.memory_plan import MemoryPlan
from undup.storage import paths as storage
from undup.storage.listing import list_files

SMALL_TASK_BYTES = 1 << 20


def write_corpus(directory):
    texts = [generate_text(seed, 40 + seed) for seed in range(150)]
    texts += texts[:20] + [take_first_words(text, 60) for text in texts[100:130]]
    texts += [f"{text} {generate_text(-seed, 5)}" for seed, text in enumerate(texts[50:80], 1)]
    texts += [text.replace(f" {text.split()[30]} ", " ", 1) for text in texts[130:150]]
    template = generate_text("template", 100)
    texts += [f"{template} {generate_text(seed + 0.5, 12)}" for seed in range(40)]
    tokens = generate_text("chain", 1000).split()
    texts += [" ".join(tokens[start : start + 100]) for start in range(0, 900, 15)]
    random.Random(0).shuffle(texts)
    for index in range(5):
        path = write_jsonl(directory / f"source{index % 3}" / f"{index}.jsonl", texts[index::5])
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    return directory


def run_in_small_tasks(
    corpus,
    output_directory,
    task_memory_bytes=SMALL_TASK_BYTES,
    workers=2,
    cache_bytes=50_000,
    **options,
):
    plan = MemoryPlan(workers, task_memory_bytes)
    with (
        patch.object(local_executor, "compute_memory_plan", return_value=plan),
        limit_cache(cache_bytes),
    ):
        return undup.run([str(corpus)], str(output_directory), workers=workers, **options)


def run_batches(corpus, directory, **options):
    """Run two sources as batches of a saved index, and return the second's drops and keepers."""
    for name in ("source0", "source1"):
        result = undup.run(
            f"{corpus}/{name}", directory / name, index=directory / "index", **options
        )
    assert result.summary["index"]["dropped"]
    return result.decisions.select(["id", "keeper_id", "reason"]).to_pylist()


def read_outputs(output_directory):
    """Return the bytes of the markers and the kept files, by relative path."""
    names = (entry.name for entry in list_files(str(output_directory)))
    return {
        name: storage.read_bytes(f"{output_directory}/{name}")
        for name in names
        if name.startswith(("markers/", "kept/"))
    }


def run_audit_commands(corpus, output_directory, *options):
    for command, own_options in [("audit", ["--sample", "20", "--pairs", "4"]), ("flag", [])]:
        arguments = [command, corpus, "-o", f"{output_directory}/{command}", *own_options, *options]
        assert main([*map(str, arguments), "--quiet"]) == 0


def read_audit_outputs(output_directory):
    """Return the results of `run_audit_commands`, without the locations of the inputs."""
    outputs = {"flags.parquet": storage.read_bytes(f"{output_directory}/flag/flags.parquet")}
    for name in ("audit/audit.json", "flag/flags.json"):
        outputs[name] = json.loads(storage.read_bytes(f"{output_directory}/{name}"))
        del outputs[name]["inputs"], outputs[name]["listed_inputs"]
    return outputs


def build_script_call(name, *arguments):
    """Return the `subprocess.run` keywords that run the script `name` of this directory."""
    directory = Path(__file__).parent
    tests_directory = directory.parent
    paths = [
        directory,
        tests_directory,
        tests_directory / "support",
        Path(undup.__file__).parents[1],
    ]
    return {
        "args": [sys.executable, str(directory / name), *map(str, arguments)],
        "env": os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
    }
