"""Reading and writing Common Crawl's WET files."""

import gzip
import sys

import pytest
from samples import generate_text, write_jsonl
from wet_files import read_wet, write_wet

import undup
from undup.config.reader_options import ReaderOptions
from undup.corpus.discovery.files import File, FileRange
from undup.corpus.formats.stream_reader import read_stream_batches
from undup.corpus.records.documents import ParsedBatch
from undup.errors import InputError

NESTED_RECORD = "é\r\n\r\nWARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 1\r\n\r\nx\r\n\r\n"
LARGE_TEXT = generate_text(3, 200_000)
TEXTS = [generate_text(1), generate_text(1), "", NESTED_RECORD, LARGE_TEXT, LARGE_TEXT, "end\n"]
PAGES = [(f"https://example.com/{row}", text) for row, text in enumerate(TEXTS)]
KEPT_PAGES = [PAGES[row] for row in (0, 2, 3, 4, 6)]


@pytest.mark.parametrize("name", ["a.warc.wet.gz", "a.wet"])
def test_run_apply_verify_and_explain(cli, tmp_path, name):
    path, output = write_wet(tmp_path / name, PAGES), tmp_path / "out"
    result = undup.run(path, output, markers_only=True)
    assert result.decisions.select(["id", "row", "keeper_id"]).to_pylist() == [
        {"id": PAGES[row][0], "row": row, "keeper_id": PAGES[row - 1][0]} for row in (1, 5)
    ]
    undup.apply(output)
    assert read_wet(output / "kept" / name) == KEPT_PAGES
    assert cli("verify", output).exit_status == 0
    assert PAGES[0][0] in cli("explain", output, PAGES[1][0]).stdout
    write_wet(output / "kept" / name, PAGES[:1])
    assert cli("verify", output).exit_status == 1


def test_single_member_with_padding_equals_the_plain_file(tmp_path):
    plain = write_wet(tmp_path / "a.wet", PAGES)
    (tmp_path / "b.wet.gz").write_bytes(gzip.compress(plain.read_bytes(), 1) + bytes(100))
    undup.run(plain, tmp_path / "a")
    page = undup.run(tmp_path / "b.wet.gz", tmp_path / "b").report()
    kept = gzip.decompress((tmp_path / "b/kept/b.wet.gz").read_bytes())
    assert kept == (tmp_path / "a/kept/a.wet").read_bytes()
    assert generate_text(1, 3) in page


def test_records_do_not_depend_on_the_buffer_size(tmp_path):
    path = write_wet(tmp_path / "a.wet", PAGES[:4] * 2)
    path.write_bytes(path.read_bytes() * 2)  # Concatenated files have several warcinfo records.
    size = path.stat().st_size
    file_range = FileRange(0, File("a.wet", str(path), size, "", "a", False, "wet"), 0, size)
    for batch_bytes in [1, *range(256, 1500, 7), 1 << 20]:
        texts = []
        for batch in read_stream_batches([file_range], ReaderOptions(), batch_bytes):
            texts += map(ParsedBatch(batch).get_text, range(len(batch.spans)))
        assert texts == TEXTS[:4] * 4


def test_headers_are_fields_and_text_field_does_not_apply(tmp_path):
    pages = [("https://a.test/", TEXTS[0], {"Language": "eng"}), ("https://b.test/", TEXTS[0])]
    inputs = [
        write_wet(tmp_path / "crawl.wet", pages),
        write_jsonl(tmp_path / "other.jsonl", [{"body": TEXTS[0], "Language": "deu"}]),
    ]
    result = undup.run(inputs, tmp_path / "out", source_field="Language", text_field="body")
    assert set(result.summary["sources"]) == {"eng", "crawl", "deu"}
    assert result.keep.sum() == 1


def test_keep_by_reads_a_header(tmp_path):
    pages = [
        (f"https://example.com/{year}", TEXTS[0], {"WARC-Date": f"{year}-01-01T00:00:00Z"})
        for year in (2020, 2024, 2022)
    ]
    path = write_wet(tmp_path / "a.wet.gz", pages)
    result = undup.run(path, tmp_path / "out", keep_by="WARC-Date:desc")
    assert result.keep.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[:-10], r"line \d+: this WARC record is truncated"),
        (lambda data: data[: data.rindex(b"Content-Length")], "truncated"),
        (lambda data: data + b"other bytes\r\n", "truncated"),
        (lambda data: data.replace(b"Length: 839", b"Length: 800", 1), "Content-Length is wrong"),
        (lambda data: data.replace(b"\r\n", b"\n"), "line endings"),
        (lambda data: data.replace(b"\r\n", b"\n", 3), "line endings"),
        (lambda data: data.replace(b": conversion", b": response"), "not extracted text"),
        (lambda data: b"<html>Slow down</html>", "not a WET file"),
    ],
)
def test_corrupt_file_raises_input_error(tmp_path, corrupt, message):
    path = write_wet(tmp_path / "a.wet", PAGES[:2])
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        undup.run(path, tmp_path / "out", on_bad_record="drop")


def test_invalid_utf8_is_a_bad_record(tmp_path):
    path = write_wet(tmp_path / "a.wet.gz", [("https://a.test/", b"caf\xe9 au lait"), PAGES[0]])
    with pytest.raises(InputError, match="not UTF-8") as error:
        undup.run(path, tmp_path / "out")
    assert "encoding" not in str(error.value).rpartition(":")[2]
    undup.run(path, tmp_path / "out", on_bad_record="drop")
    assert read_wet(tmp_path / "out/kept/a.wet.gz") == PAGES[:1]


def test_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastwarc", None)
    with pytest.raises(InputError, match="`wet` extra"):
        undup.run(write_wet(tmp_path / "a.wet", PAGES[:1]), tmp_path / "out")
