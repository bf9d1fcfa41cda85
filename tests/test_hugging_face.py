"""`dedup` on splits and references in memory, per-input text fields, and pickled results."""

import pickle

import datasets
import pandas as pd
import pyarrow as pa
import pytest
from samples import generate_text, take_first_words, write_jsonl

import undup
from undup import InputError

A, B, C, D = (generate_text(seed) for seed in range(4))
SPLITS = {"train": [A + " " + generate_text(9, 10), B, C, C], "validation": [B, D], "test": [A, D]}


def create_dataset(texts, field="text"):
    return datasets.Dataset.from_dict({field: texts}).cast_column(field, datasets.Value("string"))


def create_splits(splits=SPLITS):
    return datasets.DatasetDict({name: create_dataset(texts) for name, texts in splits.items()})


def list_pairs(result):
    columns = ["source", "row", "keeper_source", "keeper_row"]
    return sorted(tuple(row.values()) for row in result.decisions.select(columns).to_pylist())


def test_splits_equal_split_files(tmp_path):
    for name, texts in SPLITS.items():
        write_jsonl(tmp_path / "data" / f"{name}.jsonl", texts)
    expected, result = undup.run(tmp_path / "data", tmp_path / "out"), undup.dedup(create_splits())
    assert list_pairs(result) == list_pairs(expected)
    for key in ("sources", "leakage"):
        assert result.summary[key] == expected.summary[key]
    assert take_first_words(C, 2) in result.report(seed=1)


def test_filter_selects_splits_by_name():
    splits = create_splits(SPLITS | {"unlabelled": []})
    result = undup.dedup(splits)
    kept = result.filter(datasets.DatasetDict(reversed(splits.items())))
    assert isinstance(kept, datasets.DatasetDict)
    assert {name: split["text"][:] for name, split in kept.items()} == SPLITS | {
        "train": [C],
        "unlabelled": [],
    }
    with pytest.raises(InputError, match="the split 'other', but the run had 'train'"):
        result.filter(datasets.DatasetDict(other=splits["train"]))
    with pytest.raises(InputError, match="2 rows, but the run had 4"):
        result.filter(datasets.DatasetDict(train=splits["test"]))


@pytest.mark.parametrize(
    ("create_reference", "keeper_files"),
    [
        (lambda: [A, B], ["reference"] * 2),
        (lambda: [{"text": A}, {"text": B}], ["reference"] * 2),
        (lambda: create_dataset([A, B]), ["reference"] * 2),
        (lambda: [pa.table({"text": [A]}), create_dataset([B])], ["reference/0", "reference/1"]),
        (
            lambda: {"x": create_splits({"test": [A]}), "y": create_splits({"test": [B]})},
            ["reference/x/test", "reference/y/test"],
        ),
    ],
)
def test_reference_holds_keepers_and_is_not_counted(create_reference, keeper_files):
    texts = [take_first_words(A, 60), B, C]
    result = undup.dedup(texts, ids=[7, 8, 9], reference=create_reference())
    assert result.filter(texts) == [C]
    assert result.summary["total"]["documents"] == 3
    assert result.decisions["keeper_file"].to_pylist() == keeper_files
    assert result.clusters["cluster_size"].to_pylist() == [2, 2]


def test_each_table_has_its_own_text_field():
    frame = pd.DataFrame({"body": [A, B, C], "site": "a"})
    reference = {"x": create_dataset([A], "article"), "y": create_dataset([B], "page")}
    fields = {"data": "body", "reference": "article", "reference/y": "page"}
    result = undup.dedup(frame, "site", reference=reference, text_field=fields)
    assert result.keep.tolist() == [False, False, True]


def test_each_file_input_has_its_own_text_field(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "web/0.jsonl", [{"body": text, "text": "x"} for text in (A, B, C)])
    write_jsonl(tmp_path / "mail/0.jsonl", [{"body": "y", "message": C}, {"message": D}])
    (tmp_path / "old.csv").write_text(f"page\n{A}\n")
    fields = [f"--text-field={field}" for field in ("body", "mail=message", "old=page")]
    arguments = ["web", "mail", "--reference", "old.csv", "-o", "out", "--markers-only"]
    assert cli("run", *arguments, *fields).exit_status == 0
    assert undup.apply("out").keep.tolist() == [True, True, False, True, False]
    assert cli("verify", "out").exit_status == 0
    assert take_first_words(A, 2) in cli("explain", "out", "web/0.jsonl:0").stdout
    with pytest.raises(InputError, match="no input is named 'wbe'"):
        undup.run("web", "other", text_field={"wbe": "body"})


def test_field_name_may_have_an_equals_sign():
    assert undup.dedup({"a=b": [A, A]}, text_field="a=b").keep.tolist() == [True, False]


@pytest.mark.parametrize("suffix", ["", "/0.jsonl"])
def test_references_with_equal_file_names_do_not_collide(cli, tmp_path, suffix):
    write_jsonl(tmp_path / "x/data/0.jsonl", [A])
    write_jsonl(tmp_path / "y/data/0.jsonl", [B])
    path = write_jsonl(tmp_path / "0.jsonl", [B, A, C])
    references = [f"{tmp_path}/{name}/data{suffix}" for name in "xy"]
    result = undup.run(path, tmp_path / "out", reference=references)
    directories = [name.split("/")[0] for name in result.decisions["keeper_file"].to_pylist()]
    assert directories == ["reference-2", "reference-1"]
    assert cli("verify", tmp_path / "out").exit_status == 0


@pytest.mark.parametrize("function", ["dedup", "run", "apply", "decontaminate"])
def test_result_can_be_pickled(tmp_path, function):
    path = write_jsonl(tmp_path / "a.jsonl", [A, A, B])
    if function == "dedup":
        result = undup.dedup(create_splits())
    elif function == "decontaminate":
        result = undup.decontaminate([A, B], {"quiz": [take_first_words(A, 30)]})
    else:
        result = undup.run(path, tmp_path / "out", markers_only=True)
        result = undup.apply(tmp_path / "out") if function == "apply" else result
    restored = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(result))))
    assert type(restored) is type(result)
    assert restored.keep.tolist() == result.keep.tolist()
    assert (restored.summary, restored.report()) == (result.summary, result.report())
    assert restored.decisions.equals(result.decisions)
    if function == "dedup":
        assert restored.filter(create_splits())["train"]["text"][:] == [C]
        with pytest.raises(InputError, match="unpickled"):
            restored.report(seed=1)


@pytest.mark.parametrize(
    ("create_arguments", "message"),
    [
        (lambda: {"data": [A], "reference": "old/"}, "reference names a file"),
        (lambda: {"data": [A], "reference": [__file__]}, "reference names a file"),
        (lambda: {"data": [A], "reference": {"page": [A]}}, "reference: there is no field 'text'"),
        (lambda: {"data": [A], "reference": [A, 5]}, "reference, row 1"),
        (lambda: {"data": create_splits(), "ids": range(8)}, "must each name a column"),
        (lambda: {"data": [A], "text_field": {"data": ""}}, "use a field's name"),
        (lambda: {"data": {"train": create_dataset([A]).to_iterable_dataset()}}, "not streamed"),
    ],
)
def test_invalid_arguments_raise_input_error(create_arguments, message):
    with pytest.raises(InputError, match=message):
        undup.dedup(**create_arguments())
