"""The datatrove filter step, in datatrove's own executor."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datatrove.executor import LocalPipelineExecutor
from datatrove.io import DataFolder
from datatrove.pipeline.filters import LambdaFilter
from datatrove.pipeline.readers import JsonlReader, ParquetReader
from datatrove.pipeline.writers import JsonlWriter
from samples import generate_text, take_first_words, write_jsonl

import undup
from undup import InputError, UndupError
from undup.datatrove import MarkerFilter

A, B, C = (generate_text(seed) for seed in range(3))
FILE_TEXTS = [[A, "", A, B, take_first_words(C, 60)], [B, C, C], [generate_text(3)]]
KEPT_NUMBERS = [0, 3, 11, 20]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DataFolder.clear_instance_cache()  # It maps relative paths to an earlier test's directory.


def write_corpus(extension="jsonl"):
    """Write records with equal ids and an inherited `file_path`, after a blank line in JSONL."""
    Path("corpus").mkdir()
    for index, texts in enumerate(FILE_TEXTS):
        records = [
            {"id": "same", "text": text, "number": 10 * index + row, "file_path": "earlier.warc"}
            for row, text in enumerate(texts)
        ]
        path = Path(f"corpus/{index}.{extension}")
        if extension == "parquet":
            pq.write_table(pa.Table.from_pylist(records), path)
        else:
            path.write_text("\n" + write_jsonl(path, records).read_text())
    return undup.run("corpus", "out", markers_only=True)


def run_pipeline(*steps, tasks=1, workers=1):
    pipeline = [*steps, JsonlWriter("filtered", compression=None)]
    LocalPipelineExecutor(pipeline, tasks=tasks, workers=workers, logging_dir="logs").run()
    return read_numbers("filtered")


def read_numbers(directory):
    lines = (line for path in Path(directory).iterdir() for line in path.read_text().splitlines())
    metadata = [json.loads(line)["metadata"] for line in lines]
    assert all(entry.keys() == {"number", "file_path"} for entry in metadata)
    return sorted(entry["number"] for entry in metadata)


@pytest.mark.parametrize(
    ("extension", "tasks", "workers"),
    [("jsonl", 1, 1), ("jsonl", 2, 2), ("jsonl", 5, 1), ("parquet", 1, 1), ("parquet", 3, 1)],
)
def test_result_is_independent_of_task_count(extension, tasks, workers):
    write_corpus(extension)
    reader = (JsonlReader if extension == "jsonl" else ParquetReader)("corpus")
    step = MarkerFilter(reader, "out", JsonlWriter("dropped", compression=None))
    assert run_pipeline(reader, step, tasks=tasks, workers=workers) == KEPT_NUMBERS
    assert read_numbers("dropped") == [2, 4, 10, 12]


def test_earlier_steps_may_edit_and_remove_documents():
    def edit_document(document):
        document.text = document.text.upper()
        return document.metadata["number"] != 11

    write_corpus()
    reader = JsonlReader("corpus", skip=1)
    assert run_pipeline(reader, LambdaFilter(edit_document), MarkerFilter(reader, "out")) == [3, 20]


def test_overrides_are_applied():
    write_corpus()
    undup.apply("out", overrides=[{"file": "0.jsonl", "row": 2, "action": "keep"}])
    reader = JsonlReader("corpus")
    assert run_pipeline(reader, MarkerFilter(reader, "out")) == sorted([2, *KEPT_NUMBERS])


def test_decontamination_markers_are_applied():
    write_corpus()
    undup.decontaminate("corpus", {"quiz": [take_first_words(C, 30)]}, "clean", markers_only=True)
    reader = JsonlReader("corpus")
    assert run_pipeline(reader, MarkerFilter(reader, "clean")) == [0, 2, 3, 10, 20]


@pytest.mark.parametrize(
    ("path", "text_key", "message"),
    [
        ("corpus/new.jsonl", "text", "is not an input of the run"),
        ("corpus/1.jsonl", "text", "has changed since the run"),
        ("unrelated.jsonl", "file_path", "text_key"),
    ],
)
def test_other_input_raises_input_error(path, text_key, message):
    write_corpus()
    write_jsonl(Path(path), [A])
    reader = JsonlReader("corpus", text_key=text_key)
    with pytest.raises(InputError, match=message):
        run_pipeline(reader, MarkerFilter(reader, "out"))


def test_invalid_arguments_raise_errors():
    write_corpus()
    reader = JsonlReader("corpus")
    with pytest.raises(InputError, match="use a file reader"):
        MarkerFilter("corpus", "out")
    with pytest.raises(InputError, match="holds no finished run"):
        MarkerFilter(reader, "corpus")
    with pytest.raises(InputError, match="Put the reader"):
        run_pipeline(JsonlReader("corpus"), MarkerFilter(reader, "out"))
    with pytest.raises(InputError, match="already has a MarkerFilter"):
        MarkerFilter(reader, "out")
    Path("out/markers/1.jsonl.parquet").unlink()
    with pytest.raises(UndupError, match="is missing"):
        MarkerFilter(JsonlReader("corpus"), "out")
