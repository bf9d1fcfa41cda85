import bz2
import gzip
import json
import lzma

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import generate_text, read_tree, take_first_words, write_jsonl

import undup
from undup import api

TEXTS = [
    take_first_words(generate_text(1), 50),
    generate_text(1),
    generate_text(2),
    generate_text(2),
]
SOURCES = ["notes", "books", "books", "web"]
KEEP = [False, True, True, False]
TABLE_FORMATS = {
    "arrow": pa.table,
    "pandas": lambda columns: pd.DataFrame(columns, index=[9, 7, 7, 0]),
    "polars": pl.DataFrame,
    "datasets": datasets.Dataset.from_dict,
}


@pytest.fixture
def corpus(tmp_path):
    return write_jsonl(tmp_path / "corpus.jsonl", TEXTS)


def test_dedup_result_has_mask_decisions_summary_and_report(tmp_path):
    result = undup.dedup(TEXTS, sources=SOURCES, ids=list("abcd"))
    assert result.keep.tolist() == KEEP
    assert result.filter(TEXTS) == TEXTS[1:3]
    assert result.decisions.select(["id", "source", "keeper_row", "kind"]).to_pydict() == {
        "id": ["a", "d"],
        "source": ["notes", "web"],
        "keeper_row": [1, 2],
        "kind": ["excerpt", "copy"],
    }
    assert result.summary["sources"]["web"]["dropped"] == 1
    assert repr(result) == "Result(documents=4, dropped=2, held=0, unproven=0, sources=3)"
    assert result.report(tmp_path / "page.html") == (tmp_path / "page.html").read_text()
    assert result.report(seed=1) != result.report()
    assert "<iframe" in result._repr_html_()


def test_report_is_lazy_and_survives_input_mutation(monkeypatch):
    expected = undup.dedup(TEXTS)
    expected = expected.report(), expected.report(seed=1)
    texts, data = list(TEXTS), bytearray("".join(TEXTS).encode())
    offsets = pa.array(TEXTS).buffers()[1]
    column = pa.StringArray.from_buffers(len(TEXTS), offsets, pa.py_buffer(data))
    with monkeypatch.context() as patch:
        patch.setattr("undup.report.build.render_page", None)
        list_result, column_result = undup.dedup(texts), undup.dedup(column)
    texts.clear()
    data[:] = b"x" * len(data)
    assert (list_result.report(), list_result.report(seed=1)) == expected
    assert column_result.report() == expected[0]
    with pytest.raises(undup.InputError, match="changed since the run"):
        column_result.report(seed=1)


@pytest.mark.parametrize("library", TABLE_FORMATS)
def test_filter_preserves_table_type(library):
    table = TABLE_FORMATS[library]({"text": TEXTS, "row": list(range(4))})
    kept = undup.dedup(table).filter(table)
    assert type(kept) is type(table)
    assert np.array(kept["row"]).tolist() == [1, 2]
    column = table["text"]
    assert list(map(str, undup.dedup(column).filter(column))) == TEXTS[1:3]


def test_filter_refuses_other_length():
    with pytest.raises(undup.InputError, match="3 rows"):
        undup.dedup(TEXTS).filter(TEXTS[:3])


def test_dedup_accepts_empty_input_and_blank_texts():
    for texts in ([], ["", " "]):
        result = undup.dedup(texts)
        assert (result.filter(texts), len(result.decisions), len(result.held)) == (texts, 0, 0)


def test_settings_keywords_are_validated():
    assert undup.dedup(TEXTS, SOURCES, prefer="web").keep.tolist() == [False, True, False, True]
    with pytest.raises(undup.InputError, match="Did you mean 'threshold'"):
        undup.dedup(TEXTS, treshold=0.5)
    with pytest.raises(undup.InputError, match="Did you mean 'notes'"):
        undup.dedup(TEXTS, SOURCES, exempt=["note"])


def test_run_equals_command(cli, corpus, tmp_path, capsys):
    result = undup.run(corpus, tmp_path / "python", threshold=0.9)
    assert capsys.readouterr() == ("", "")
    cli("run", corpus, "-o", tmp_path / "command", "--threshold", 0.9)
    written = read_tree(tmp_path / "command")
    assert read_tree(tmp_path / "python") == written
    assert result.summary == json.loads(written["summary.json"])
    assert result.report().encode() == written["report.html"]
    assert result.keep.tolist() == KEEP
    assert {"read", "write"} <= set(result.stats["seconds"])


def test_keep_mask_excludes_references(corpus, tmp_path):
    old = write_jsonl(tmp_path / "before.jsonl", [generate_text(2)])
    result = undup.run([corpus], tmp_path / "out", reference=old, markers_only=True)
    applied = undup.apply(tmp_path / "out")
    assert result.keep.tolist() == applied.keep.tolist() == [False, True, False, False]
    assert result.decisions == applied.decisions


def test_result_refuses_decisions_of_later_run(corpus, tmp_path, monkeypatch):
    small = undup.run(corpus, tmp_path / "out")
    monkeypatch.setattr(api, "MAX_ROWS_IN_MEMORY", 1)
    assert undup.run(corpus, tmp_path / "out").decisions == small.decisions
    large = undup.run(corpus, tmp_path / "out")
    undup.run(corpus, tmp_path / "out", min_shared=100)
    assert len(small.decisions) == 2
    with pytest.raises(undup.UndupError, match="another run"):
        len(large.decisions)


def test_filter_accepts_column_mappings_and_iterators():
    columns = {"text": TEXTS, "a": [0, 1, 2, 3], "b": SOURCES, "c": KEEP}
    result = undup.dedup(columns)
    assert result.filter(columns) == {name: values[1:3] for name, values in columns.items()}
    assert result.filter(iter(TEXTS)) == TEXTS[1:3]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda array: array,
        lambda array: pa.chunked_array([array[:2], array[2:]]),
        lambda array: pa.table({"text": array}),
        lambda array: pa.record_batch({"text": array}),
    ],
)
def test_filter_accepts_arrow_string_views(wrap):
    data, kept = (wrap(pa.array(list(texts), pa.string_view())) for texts in ("aabcb", "abc"))
    assert undup.dedup(data).filter(data).equals(kept)


def test_settings_accept_numpy_scalars_and_numeric_sources():
    overrides = {1: {"threshold": np.float32(0.5)}}
    rule = undup.dedup(TEXTS, [1, 1, 2, 2], ngram=np.int64(2), per_source=overrides).summary["rule"]
    assert (rule["ngram"], rule["sources"]["1"]["threshold"]) == (2, 0.5)


@pytest.mark.parametrize("setting", ["min_shared", "frame_min"])
def test_count_settings_accept_int32_maximum_only(setting):
    assert not undup.dedup(TEXTS, **{setting: 2**31 - 1}).keep[3]
    with pytest.raises(undup.InputError, match="use at most"):
        undup.dedup(TEXTS, **{setting: 10**20})


def test_errors_name_keywords_instead_of_options():
    with pytest.raises(undup.InputError, match=r'with text_field, .* on_bad_record="keep" or'):
        undup.dedup(["a", 7])
    with pytest.raises(undup.InputError, match=r"^prefer names '--prefer'"):
        undup.dedup(["a"], prefer="--prefer")


def test_apply_refuses_foreign_summary(tmp_path):
    (tmp_path / "summary.json").write_text('{"format_version": 1}')
    with pytest.raises(undup.InputError, match="not from this version"):
        undup.apply(tmp_path)


@pytest.mark.parametrize("name", ["0.jsonl", "0.csv"])
@pytest.mark.parametrize(("codec", "extension"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_misnamed_archive_is_refused_instead_of_dropped(corpus, tmp_path, name, codec, extension):
    (tmp_path / name).write_bytes(codec.compress(corpus.read_bytes()))
    with pytest.raises(undup.InputError, match=f"Add .{extension} to the name"):
        undup.run([corpus, tmp_path / name], tmp_path / "out", on_bad_record="drop")


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
def test_reference_may_lack_source_field(cli, tmp_path, extension):
    def save_table(name, **columns):
        frame, path = pl.DataFrame(columns), tmp_path / f"{name}.{extension}"
        getattr(frame, f"write_{extension.replace('jsonl', 'ndjson')}")(path)
        return path

    new, output_directory = (
        save_table("new", text=[generate_text(1), generate_text(2)], site=["x", "y"]),
        tmp_path / "out",
    )
    old = [
        save_table("bare", text=[generate_text(1)]),
        save_table("full", text=[generate_text(2)], site=["z"]),
    ]
    result = undup.run(new, output_directory, source_field="site", reference=old)
    assert result.decisions["keeper_source"].to_pylist() == ["bare", "z"]
    assert (
        cli("verify", output_directory).exit_status
        == cli("explain", output_directory, f"{new.name}:0").exit_status
        == 0
    )
    with pytest.raises(undup.InputError, match="no field 'site'"):
        undup.run(old, tmp_path / "other", source_field="site")


def test_reference_bad_records_do_not_reduce_kept_count(cli, corpus, tmp_path):
    (old := tmp_path / "old.jsonl").write_text('{"text": "a"}\n{"text": 1}\n')
    completed = cli(
        "run", corpus, "-o", tmp_path / "out", "--reference", old, "--on-bad-record", "drop"
    )
    assert "Kept 2 of 4" in completed.stdout


def test_file_of_only_bad_records_is_not_dropped(corpus, tmp_path):
    (other := tmp_path / "other.jsonl").write_text('{"body": "a"}\n{"body": "b"}\n')
    with pytest.raises(undup.InputError, match=r"None of the 2 records .* 'body'"):
        undup.run([corpus, other], tmp_path / "out", on_bad_record="drop")
    assert undup.run([corpus, other], tmp_path / "out", on_bad_record="keep").keep[-2:].all()


@pytest.mark.parametrize("image_location", ["content part", "field", "stored file"])
def test_chat_with_another_image_is_kept(image_location):
    def build_record(image):
        question = [{"type": "text", "text": generate_text(1, 60)}]
        extra_fields = {"image": image}
        if image_location == "content part":
            question, extra_fields = (
                [*question, {"type": "image_url", "image_url": {"url": image}}],
                {},
            )
        if image_location == "stored file":
            extra_fields = {"image": {"bytes": b"\x89" + image.encode(), "path": None}}
        answer = [{"type": "text", "text": generate_text(2, 60)}]
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return {"messages": turns, **extra_fields}

    table = pa.Table.from_pylist([build_record(image) for image in ("a.png", "b.png", "a.png")])
    assert undup.dedup(table).keep.tolist() == [True, True, False]


def test_report_omits_pairs_above_memory_limit():
    book = generate_text(3, 400_000)
    texts = [*TEXTS, book, take_first_words(book, 30)]
    large_limit, small_limit = (undup.dedup(texts, memory=limit) for limit in ("4GB", "500MB"))
    assert large_limit.keep.tolist() == small_limit.keep.tolist() == [*KEEP, True, False]
    assert "3 drops" in large_limit.report() and "leaves out" not in large_limit.report()
    assert "2 drops" in small_limit.report() and "leaves out 1 sampled pair" in small_limit.report()
