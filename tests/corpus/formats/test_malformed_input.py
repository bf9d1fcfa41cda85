"""Format variants give the same documents, and invalid input an error with its location."""

import gzip
import json

import pyarrow as pa
import pytest
from readers import (
    CODECS,
    LARGE_TASK_MEMORY,
    SMALL_TASK_MEMORY,
    format_jsonl,
    read_corpus,
    save_records,
    serialize_table,
    write_file,
)

from undup.corpus.formats import stream_buffer
from undup.errors import InputError

ONE, TWO = '{"id": 1, "text": "one"}', '{"id": "b", "text": "two"}'
INDENTED = [json.dumps(json.loads(line), indent=2) for line in (ONE, TWO)]

# Each file's content, and the expected content after its first record is dropped.
VARIANT_FILES = {
    "mark.jsonl": (f"\ufeff{ONE}\n{TWO}\n", f"\ufeff{TWO}\n"),
    "crlf.JSONL": (f"{ONE}\r\n{TWO}\r\n", f"{TWO}\r\n"),
    "blank.ndjson": (f"\n{ONE}\n \r\n\n{TWO}", f"\n \r\n\n{TWO}"),
    "lines.json": (f"{ONE}\n{TWO}\n", f"{TWO}\n"),
    "array.jsonl": (f"\ufeff [{ONE} , {TWO}]\n", f"\ufeff [  {TWO}]\n".replace("[ ", "[")),
    "indented.json": ("\n".join(INDENTED), "\n" + INDENTED[1]),
    "case.jsonl": ('{"ID":1,"Text":"one"}\n{"Text":"two","ID":"b"}', '{"Text":"two","ID":"b"}'),
    "excel.csv": ("\ufeffId;Text \r\n1;one\r\n;\r\nb;two\r\n", "\ufeffId;Text \r\n;\r\nb;two\r\n"),
    "hint.csv": ("sep=|\nid|text\n1|one\nb|two", "sep=|\nid|text\nb|two"),
    "typed.CSV": ('text, id,\n"one", 1,\n\ntwo, "b" \n', 'text, id,\n\ntwo, "b" \n'),
    "commas.tsv": ("id\ta,b\ttext\n1\t,\tone\nb\t\ttwo\n", "id\ta,b\ttext\nb\t\ttwo\n"),
}


@pytest.mark.parametrize("name", VARIANT_FILES)
def test_format_variant_is_read_and_kept_byte_for_byte(tmp_path, name):
    corpus = read_corpus(write_file(tmp_path / name, VARIANT_FILES[name][0]))
    assert (corpus.texts, corpus.ids) == (["one", "two"], ["1", "b"])
    corpus.write_kept(tmp_path / "out", [0])
    assert (tmp_path / "out" / name).read_bytes() == VARIANT_FILES[name][1].encode()


def test_ids_may_be_of_any_type_or_missing(tmp_path):
    ids = ["a", 7, 1.5, None, float("nan"), "", {"$oid": "5f"}, "\ud800한", "a"]
    records = [*({"id": record_id, "text": "t"} for record_id in ids), {"text": "t"}]
    corpus = read_corpus(
        write_file(tmp_path / "a.jsonl", format_jsonl(records)), task_memory=SMALL_TASK_MEMORY
    )
    assert corpus.ids == ["a", "7", "1.5", None, None, None, "$oid 5f", "\ufffd한", "a", None]
    assert corpus.catalog.find_by_id("a").tolist() == [0, 8]


def test_quotes_in_unquoted_tsv_are_text(tmp_path):
    texts = ['"Hi" she said', '"never closed', 'a 5" disk', "plain"]
    path = write_file(tmp_path / "a.tsv", "text\tid\n" + "".join(f"{text}\t0\n" for text in texts))
    assert read_corpus(path).texts == texts


@pytest.mark.parametrize("task_memory", [LARGE_TASK_MEMORY, SMALL_TASK_MEMORY])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("row", ["{text}\t{id}", "{id}\t{text}", "{id}\t{text}\tx\t"])
def test_quote_closed_in_later_row_does_not_merge_rows(tmp_path, row, line_end, task_memory):
    texts = ['"It began', "long " * 200, 'and ended"', '"Hi" she said', '"So', 'there"'] * 20
    rows = [
        row.format(id=index, text=text) + line_end * (1 + index % 2)
        for index, text in enumerate(texts)
    ]
    header = row.format(id="id", text="text") + line_end
    corpus = read_corpus(
        write_file(tmp_path / "a.tsv", header + "".join(rows)), task_memory=task_memory
    )
    assert corpus.texts == texts
    corpus.write_kept(tmp_path / "out", [0])
    kept = header + "".join(rows[1:])
    assert (tmp_path / "out/a.tsv").read_bytes() == kept.encode()


def test_quote_closed_in_another_column_does_not_merge_rows(tmp_path):
    corpus = read_corpus(write_file(tmp_path / "a.tsv", 'text\tid\n"open\t1\nplain\t2"\n'))
    assert (corpus.texts, corpus.ids) == (['"open', "plain"], ["1", '2"'])


@pytest.mark.parametrize("name", ["a.tsv", "a.tsv.gz"])
@pytest.mark.parametrize("quoting_evidence", ["two\nlines", 'a 5" disk', "a\ttab"])
def test_quoted_multiline_cell_resembling_rows_is_not_split(tmp_path, name, quoting_evidence):
    texts = ["if so:\n\tstop", *["plain"] * 500, quoting_evidence, "else:\n\tgo"]
    path = save_records(
        tmp_path / name, [{"id": row, "text": text} for row, text in enumerate(texts)]
    )
    assert (
        read_corpus(path).texts == read_corpus(path, task_memory=SMALL_TASK_MEMORY).texts == texts
    )


def test_single_column_accepts_quoted_multiline_cells(tmp_path):
    texts = ["one\ntwo", "plain", "three\n\nfour"]
    assert (
        read_corpus(save_records(tmp_path / "a.tsv", [{"text": text} for text in texts])).texts
        == texts
    )


def test_ambiguous_tsv_row_is_rejected_and_suggested_fixes_work(tmp_path):
    data = 'id\ttext\n0\tfirst\n1\t"open\n2\tshut"\n'
    with pytest.raises(InputError, match="line 3: a cell opens with a quote that a later line"):
        read_corpus(write_file(tmp_path / "a.tsv", data), on_bad_record="drop")
    single_row_path = write_file(tmp_path / "one.tsv", data.replace("id", '"id"'))
    multiple_rows_path = write_file(tmp_path / "several.tsv", data.replace('"open', '"""open"'))
    assert read_corpus(single_row_path).texts == ["first", "open\n2\tshut"]
    assert read_corpus(multiple_rows_path).texts == ["first", '"open', 'shut"']


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.json", "a.csv", "a.parquet"])
def test_record_larger_than_block_is_read(tmp_path, name):
    records = [{"text": text} for text in ("long, " * 500_000, "short", "é" * 100_000, "end")]
    assert read_corpus(
        save_records(tmp_path / name, records), task_memory=SMALL_TASK_MEMORY
    ).texts == [record["text"] for record in records]


def test_empty_files_are_written_unchanged(tmp_path):
    empty_files = {
        "a.jsonl": "",
        "b.jsonl.zst": "",
        "c.json": " [ ]\n",
        "d.csv": "id,text\n",
        "e.csv": "",
    }
    for name, data in {**empty_files, "f.jsonl": ONE}.items():
        write_file(tmp_path / "in" / name, data)
    corpus = read_corpus(tmp_path / "in")
    corpus.write_kept(tmp_path / "out")
    assert corpus.texts == ["one"]
    assert {name: (tmp_path / "out" / name).read_text() for name in empty_files} == empty_files


INVALID_FILES = [
    ("a.jsonl", f'{ONE}\n\n{{"text": "cut\n{TWO}', "line 3: this is not valid JSON"),
    ("a.jsonl", f'{ONE}\n{{"body": "x", "n": 1}}', "line 2: .* 'text' .*'body', 'n'.*--text-field"),
    ("a.jsonl", '{"body": "x"}\n' * 300, "line 1: there is no field 'text'"),
    ("a.jsonl", f'{ONE}\n{{"text": 5}}', "line 2: 'text' is a number"),
    ("a.jsonl", f'{ONE}\n{{"text": ["a"]}}', "line 2: 'text' is a list"),
    ("a.jsonl", f'{ONE}\n"text"', "line 2: this is not an object"),
    ("a.jsonl", f"{ONE},\n{TWO}", "line 1: .*comma"),
    ("a.jsonl", f"```json\n{ONE}\n```", "line 1: .*code fence"),
    ("a.jsonl", '{"text": "a", "b": ' + "[" * 5000 + "]" * 5000 + "}", "line 1: .*nested"),
    ("a.jsonl", '{"content": "a", "messages": []}', "line 1: .*'content' or 'messages'"),
    ("a.jsonl", '{"messages": "[]"}', "line 1: 'messages' is a string"),
    ("a.jsonl", "\n\n", "no records"),
    ("a.jsonl.gz", ONE, "line 1: .*is not gzip"),
    ("a.json", f"[\n{ONE},\n{TWO}", "line 2: .*truncated"),
    ("a.json", f'[\n{ONE},\n{{"text": nope}}\n]', "line 3: this is not valid JSON"),
    ("a.json", f"[{ONE}]\n[{TWO}]", "line 1: more follows"),
    ("a.json", f"[{ONE},\n]", "line 1: .*comma"),
    ("a.csv", 'id,text\n1,"a\nb"\n2,well, no', "line 4: this row has 3 cells, and the header 2"),
    ("a.csv", "id,text\n1,broken\nin two", "line 3: this row has 1 cell,"),
    ("a.csv", 'id,text\n1,"open\n2,b\n', "line 2: a quote is not closed"),
    ("a.tsv", 'text\n"open\nshut"\na 5" disk\n', "line 2: a cell opens with a quote"),
    ("a.csv", "text,text\na,b", "line 1: several fields"),
    ("a.txt", "naïve caf".encode() + b"\xc3", "line 1: this is not UTF-8"),
    ("a.txt", "text".encode("utf-16") + b"a", "byte-order mark of UTF-16"),
    ("a.jsonl", '{"text": "é"}\n{"text": "'.encode() + b'\xe9"}', "line 2: this is not UTF-8"),
    ("a.txt", CODECS[".gz"][0](b"text"), "is compressed"),
    ("a.txt", f"{ONE}\n{TWO}\n", "looks like JSON Lines"),
    ("a.parquet", b"PAR1 not really", "truncated, corrupt or not Parquet"),
    ("a.parquet", b"", "truncated, corrupt or not Parquet"),
    ("a.parquet", serialize_table(pa.table({"body": ["a"]}), ".parquet"), "'text'.*'body'"),
    (
        "a.parquet",
        serialize_table(pa.table({"text": [1]}), ".parquet"),
        "row 0: 'text' is a number",
    ),
    (
        "a.parquet",
        serialize_table(pa.table({"text": [b"a", b"\xff"]}), ".parquet"),
        "row 1: .*UTF-8",
    ),
    ("a.arrow", serialize_table(pa.table({"text": ["a" * 99] * 20}), ".arrow")[:-99], "truncated"),
]


@pytest.mark.parametrize(("name", "data", "message"), INVALID_FILES, ids=range(len(INVALID_FILES)))
def test_invalid_input_is_rejected_with_its_location(tmp_path, name, data, message):
    with pytest.raises(InputError, match=message) as raised:
        read_corpus(write_file(tmp_path / name, data), task_memory=SMALL_TASK_MEMORY)
    assert str(tmp_path / name) in str(raised.value)


@pytest.mark.parametrize("extension", CODECS)
def test_truncated_archive_is_rejected_despite_on_bad_record_keep(tmp_path, extension):
    data = CODECS[extension][0](format_jsonl({"text": str(row)} for row in range(1000)).encode())
    with pytest.raises(InputError, match=r"line \d+: the \w+ archive is truncated"):
        read_corpus(write_file(tmp_path / f"a.jsonl{extension}", data[:-5]), on_bad_record="keep")


@pytest.mark.parametrize("task_memory", [LARGE_TASK_MEMORY, SMALL_TASK_MEMORY])
def test_first_bad_line_is_reported(tmp_path, task_memory):
    path = write_file(tmp_path / "a.jsonl", f"{ONE}\n" * 1500 + f"oops\n{ONE}\n" * 1500)
    with pytest.raises(InputError, match="line 1501:"):
        read_corpus(path, task_memory=task_memory, workers=4)


@pytest.mark.parametrize("policy", ["keep", "drop"])
def test_bad_records_are_counted_listed_and_kept_or_dropped(tmp_path, policy):
    data = f'oops\n{ONE}\n\n{{"text": 1}}\n{TWO}\n' + "{}\n" * 200
    corpus = read_corpus(
        write_file(tmp_path / "a.jsonl", data), task_memory=SMALL_TASK_MEMORY, on_bad_record=policy
    )
    bad_records = corpus.catalog.bad_records
    assert corpus.texts[:5] == ["", "one", "", "two", ""]
    assert (len(bad_records), len(bad_records.examples)) == (202, 100)
    assert (bad_records.examples[1].file, bad_records.examples[1].row) == ("a.jsonl", 2)
    assert "line 4: 'text' is a number" in bad_records.examples[1].message
    corpus.write_kept(tmp_path / "out")
    kept = (tmp_path / "out/a.jsonl").read_text()
    assert kept == (data if policy == "keep" else f"{ONE}\n\n{TWO}\n")


@pytest.mark.parametrize(
    "setting", [{"text_fields": "txet"}, {"source_field": "x"}, {"id_field": "x"}]
)
def test_misspelled_field_is_rejected_despite_on_bad_record_drop(tmp_path, setting):
    with pytest.raises(InputError, match="No record"):
        read_corpus(write_file(tmp_path / "a.jsonl", ONE), on_bad_record="drop", **setting)


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.json.gz", "a.csv.gz", "a.txt.gz"])
def test_oversized_record_is_rejected_at_max_record_bytes(tmp_path, monkeypatch, name):
    monkeypatch.setattr(stream_buffer, "MAX_RECORD_BYTES", 10**6)
    start = {"a.json.gz": b'[{"text": "', "a.csv.gz": b"text\n"}.get(name, b"")
    oversized = gzip.compress(start) + gzip.compress(b"a" * 10**6) * 5000 + b"never reached"
    with pytest.raises(InputError, match="larger than 1 MB"):
        read_corpus(write_file(tmp_path / name, oversized))
