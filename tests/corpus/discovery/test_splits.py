"""Train, validation and test splits, as detected from names."""

import pytest
from readers import save_records, write_file
from samples import generate_text

import undup
from undup.config.reader_options import ReaderOptions
from undup.corpus.corpus import open_corpus
from undup.corpus.discovery.splits import detect_source_splits


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def detect_splits(names, inputs=("in",), **reader_options):
    for name in names:
        write_file(f"in/{name}", '{"text": "a"}\n')
    files = open_corpus(inputs, reader_options=ReaderOptions(**reader_options)).files
    return {file.url.partition("/in/")[2]: (file.source, file.split) for file in files}


@pytest.mark.parametrize(
    "expected",
    [
        {
            "train.jsonl": ("train", "train"),
            "test.jsonl": ("test", "test"),
            "dev.csv.gz": ("dev", "validation"),
            "other.jsonl": ("in", None),
        },
        {
            "data/train-00000-of-00002.parquet": ("data/train", "train"),
            "data/train-00001-of-00002.parquet": ("data/train", "train"),
            "data/test-00000-of-00001.parquet": ("data/test", "test"),
        },
        {
            "en/c4-train.00000-of-01024.json.gz": ("en/train", "train"),
            "en/c4-validation.00000-of-00008.json.gz": ("en/validation", "validation"),
            "web-dev/0.jsonl": ("web-dev", None),
        },
        {
            "train_test/train.jsonl": ("train_test/train", "train"),
            "train_test/test.jsonl": ("train_test/test", "test"),
            "gsm/test.jsonl": ("gsm", "test"),
        },
        {
            "mnli/train-0-of-1.jsonl": ("mnli/train", "train"),
            "mnli/test_matched-0-of-1-3d4c.jsonl": ("mnli/test_matched", "test"),
            "mnli/test_mismatched-0-of-1-f7df.jsonl": ("mnli/test_mismatched", "test"),
        },
        {
            "trainData.jsonl": ("train", "train"),
            "devset.jsonl": ("dev", "validation"),
            "HOLDOUT.jsonl": ("holdout", "test"),
        },
        {"wiki.train.txt": ("train", "train"), "wiki.test.txt": ("test", "test")},
        {"train/0.jsonl": ("train", "train"), "test/0.jsonl": ("test", "test")},
        {"train/pos/1.txt": ("train/pos", "train"), "test/pos/1.txt": ("test/pos", "test")},
    ],
)
def test_each_split_is_a_source(expected):
    assert detect_splits(expected) == expected


@pytest.mark.parametrize(
    "names",
    [
        ["train.py", "test.py", "test/test_x.py", "train/model.py"],
        ["test/expected.txt", "dev/notes.txt"],
        ["how-to-train.txt", "blood-test.txt"],
        ["test.jsonl", "contest.jsonl", "trains.jsonl"],
    ],
)
def test_other_names_have_no_split(names):
    assert {split for _, split in detect_splits(names).values()} == {None}


def test_files_given_separately_are_splits():
    expected = {
        "a/train-00000-of-00001.jsonl": ("train", "train"),
        "b/gsm_test.jsonl": ("gsm_test", "test"),
    }
    assert detect_splits(expected, [f"in/{name}" for name in expected]) == expected


def test_source_depth_does_not_merge_splits():
    expected = {"a/b/train.txt": ("a/train", "train"), "a/test/0.txt": ("a/test", "test")}
    assert detect_splits(expected, source_depth=1, format="lines") == expected


@pytest.mark.parametrize(
    ("source_names", "expected"),
    [
        (["Test", "train", "web-dev", "news"], ["test", "train", None, None]),
        (["test_sft", "train_sft"], ["test", "train"]),
        (["dev", "news"], [None, None]),
    ],
)
def test_detect_source_splits_requires_several_splits(source_names, expected):
    assert detect_source_splits(source_names) == expected


def test_source_field_splits_protect_evaluation_rows(cli):
    text = generate_text(1)
    texts, splits = [f"{text} and more", text, text, text], ["train", "test", "test", "dev"]
    expected = [False, True, False, True]
    assert undup.dedup(texts, splits).keep.tolist() == expected
    records = [{"text": text, "split": split} for text, split in zip(texts, splits, strict=True)]
    result = undup.run(save_records("in/a.jsonl", records), "out", source_field="split")
    assert result.keep.tolist() == expected
    assert [row["other_source"] for row in result.summary["leakage"]] == ["test", "train"]
    assert cli("verify", "out").exit_status == 0
