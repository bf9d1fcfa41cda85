"""Reading and writing small files in batches gives the same result as one file at a time."""

import os
import random

import numpy as np
import pytest
from readers import (
    LARGE_TASK_MEMORY,
    SMALL_TASK_MEMORY,
    LoadedCorpus,
    format_jsonl,
    generate_text,
    load_records,
    read_corpus,
    write_file,
)
from samples import generate_text as generate_prose
from samples import read_tree

from undup.corpus.formats import streams
from undup.errors import InputError
from undup.pipeline.output_stage import KeptFileWriter
from undup.storage import small_files
from undup.storage.staging import StagedOutput

JSONL_VARIANTS = [
    lambda text: text.removesuffix("\n"),
    lambda text: text.replace("\n", "\r\n\n"),
    lambda text: "\ufeff" + text,
    lambda text: "\n" + text,
    lambda text: text.replace('"text"', '"content"'),
    lambda text: '{"about": "this file"}\n' + text,
    lambda text: '{"text": "cut sho\n' + text,
    lambda text: b'{"\xff": 1, "text": "a"}\n' + text.encode(),
    lambda text: "[" + ",".join(text.splitlines()) + "]",
    lambda text: '{"text":""}\n' * 20,
    lambda text: "",
]
TEXT_VARIANTS = [lambda text: "", lambda text: "\ufeff" + text, lambda text: '{"' + text]


def create_small_files(directory, seed):
    rng = random.Random(seed)
    for index in range(100):
        records = [{"id": index, "text": generate_text(rng, 5)} for _ in range(rng.randint(1, 3))]
        for name, text, variants in (
            (f"a/{index:02}.jsonl", format_jsonl(records), JSONL_VARIANTS),
            (f"b/{index:02} é.txt", records[0]["text"], TEXT_VARIANTS),
        ):
            write_file(directory / name, rng.choice(variants)(text) if rng.random() < 0.4 else text)


def read_and_write_corpus(directory, output_directory, task_memory):
    corpus = read_corpus(directory, task_memory=task_memory, on_bad_record="keep")
    is_kept = np.random.default_rng(0).random(len(corpus.documents)) < 0.7
    requested_texts = corpus.catalog.write_kept(
        corpus.executor, is_kept, KeptFileWriter(StagedOutput(str(output_directory))), [3, 250]
    )
    catalog = corpus.catalog
    read_results = (
        corpus.texts,
        corpus.ids,
        catalog.file_offsets.tolist(),
        catalog.bad_records.examples,
    )
    return read_results, requested_texts, read_tree(output_directory)


@pytest.mark.parametrize(
    ("seed", "task_memory"),
    [(0, LARGE_TASK_MEMORY), (1, LARGE_TASK_MEMORY), (2, SMALL_TASK_MEMORY)],
)
def test_batched_reading_equals_reading_each_file(tmp_path, monkeypatch, seed, task_memory):
    create_small_files(tmp_path / "in", seed)
    batched_result = read_and_write_corpus(tmp_path / "in", tmp_path / "batched", task_memory)
    monkeypatch.setattr(streams, "_MAX_SMALL_FILE_BYTES", -1)
    assert batched_result == read_and_write_corpus(
        tmp_path / "in", tmp_path / "streamed", task_memory
    )
    assert len(batched_result[2]) > 150


@pytest.mark.parametrize("text", ["ONE", "one two", "o"])
def test_one_modified_file_among_many_is_rejected(tmp_path, text):
    paths = [write_file(tmp_path / f"in/{index:02}.txt", "one") for index in range(40)]
    corpus = read_corpus(tmp_path / "in")
    os.utime(write_file(paths[7], text), ns=(1, 1))
    assert LoadedCorpus(corpus.corpus).catalog.dataset.read_column("text_sizes").tolist()[6:9] == [
        3,
        len(text),
        3,
    ]
    with pytest.raises(InputError, match=r"07\.txt has changed"):
        target = KeptFileWriter(StagedOutput(str(tmp_path / "out")))
        corpus.catalog.write_kept(corpus.executor, corpus.documents >= 0, target)


def test_each_small_text_file_gets_a_marker_file(tmp_path, cli):
    for index in range(80):
        write_file(tmp_path / f"in/{index % 2}/{index:02}.txt", generate_prose(index % 70))
    assert cli("run", tmp_path / "in", "-o", tmp_path / "out").exit_status == 0
    markers = {path.name[:2]: load_records(path) for path in tmp_path.glob("out/markers/*/*")}
    keepers = [[row["keeper_file"] for row in markers[f"{index:02}"]] for index in range(80)]
    assert keepers == [[]] * 70 + [[f"{index % 2}/{index:02}.txt"] for index in range(10)]
    assert len(read_tree(tmp_path / "out/kept")) == 70
    assert cli("verify", tmp_path / "out").exit_status == 0
    assert cli("run", tmp_path / "in", "-o", tmp_path / "out").exit_status == 0


def test_write_files_uses_default_mode_and_raises_on_failure(tmp_path):
    paths = [str(tmp_path / str(index)) for index in range(8)]
    os.mkdir(paths[5])
    with pytest.raises(IsADirectoryError):
        small_files.write_files(paths, np.ones(len(paths), np.uint8), np.arange(len(paths) + 1))
    write_file(tmp_path / "default_mode", "")
    assert os.stat(paths[0]).st_mode == (tmp_path / "default_mode").stat().st_mode
