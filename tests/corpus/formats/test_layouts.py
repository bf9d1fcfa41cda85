"""CSV titles and short rows, JSON wrappers and strings, and one document per line."""

import json

import pytest
from readers import LARGE_TASK_MEMORY, SMALL_TASK_MEMORY, read_corpus, write_file

from undup.errors import InputError

ONE, TWO = '{"text": "one"}', '{"text": "two"}'

# The file name, then the text before the first record, that record, and the text after it.
LAYOUTS = [
    ("a.csv", "Report 2024\n\nid,text\n", "1,one\n", "2,two\n"),
    ("a.csv", "Report, final;;\r\n;;\r\nid;text;n\r\n", "1;one;\r\n", "2;two;\r\n"),
    ("a.csv", "Exported by,Ann\nDate,2024\n,\nid,text\n", "1,one\n", "2,two\n"),
    ("a.csv", "Content,,\nid,text,n\n", "1,one,\n", "2,two,\n"),
    ("a.csv", "Report\ntext\n", "one\n", "two\n"),
    ("a.tsv", "Keys\t\tBody\nid\tn\ttext\n", "1\t1\tone\n", "2\t2\ttwo\n"),
    ("a.csv", "id,text,note,date\n", "1,one\n", "2,two,x"),
    ("a.csv", "id,note,text,note,id\n", "1,a,one,b,1\n", "2,a,two,b,2\n"),
    ("a.json", '{"data": [', f"{ONE},", f" {TWO}]}}"),
    ("a.json", '\ufeff{\n "é": {"data": []},\n "posts": [', f"\n{ONE},", f'{TWO}\n], "n": [2]}}\n'),
    ("a.json", '{"tags": ["a"], "texts": [', '"one",', '"two"]}'),
    ("a.json", "[", '"one",', ' "two"]'),
    ("a.jsonl", "", '"one"\n', '"two"\n'),
    ("a.jsonl", "", f"{ONE}\r", f"{TWO}\r"),
    ("a.json", "", '{\r "text": "one"\r}', '\r{\r "text": "two"\r}'),
]


@pytest.mark.parametrize("task_memory", [LARGE_TASK_MEMORY, SMALL_TASK_MEMORY])
@pytest.mark.parametrize(("name", "prefix", "first_record", "suffix"), LAYOUTS)
def test_layout_is_read_and_written_back(tmp_path, name, prefix, first_record, suffix, task_memory):
    corpus = read_corpus(
        write_file(tmp_path / name, prefix + first_record + suffix), task_memory=task_memory
    )
    assert corpus.texts == ["one", "two"]
    corpus.write_kept(tmp_path / "out", [0])
    assert (tmp_path / "out" / name).read_bytes() == (prefix + suffix).encode()


def test_row_without_its_text_cell_is_an_empty_document(tmp_path):
    corpus = read_corpus(write_file(tmp_path / "a.csv", "id,text\n1,one\n2\n3,three\n"))
    assert (corpus.texts, corpus.ids) == (["one", "", "three"], ["1", "2", "3"])


def test_missing_trailing_cell_equals_an_empty_one(tmp_path):
    path = write_file(tmp_path / "a.csv", "text,note\none two\none two,\n")
    short_row, full_row = read_corpus(path, text_fields=("text", "note")).texts
    assert short_row == full_row


def test_large_wrapper_is_streamed(tmp_path):
    records = [{"text": f"record {row} " * 20} for row in range(3000)]
    corpus = read_corpus(
        write_file(tmp_path / "a.json", json.dumps({"data": records, "n": 1})), task_memory=1 << 20
    )
    corpus.write_kept(tmp_path / "out", list(range(2999)))
    assert json.loads((tmp_path / "out/a.json").read_text()) == {"data": records[-1:], "n": 1}


@pytest.mark.parametrize(
    "template", ['{{"text": "a", "data": [{}]}}', '{{"data": [{}], "text": "a"}}']
)
def test_record_with_an_array_is_not_a_wrapper(tmp_path, template):
    assert read_corpus(write_file(tmp_path / "a.json", template.format(ONE))).texts == ["a"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "id,type,body\n1,text,hello\n2,text,bye\n", "line 1: .*'type', 'body'"),
        ("a.json", f'{{"train": [{ONE}], "test": [{TWO}]}}', "the member 'test'"),
        ("a.json", f'{{"data": [{ONE}]', "truncated"),
        ("a.json", f'{{"data": [{ONE}]}}\n{{"data": [{TWO}]}}', "line 1: .*'data'"),
        ("a.json", '{"data": [{"caption": "a"}]}', "'caption'"),
        ("a.json", '["one",\n5]', "line 2: this is not a string"),
    ],
)
def test_ambiguous_layout_is_rejected(tmp_path, name, data, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write_file(tmp_path / name, data))


@pytest.mark.parametrize(
    ("name", "data", "bad_rows"),
    [
        ("a.csv", "text,note\none\ntwo,x\n", [0]),
        ("a.json", '["one", "two"]', [0, 1]),
        ("a.json", f'{{"data": [{ONE}, {TWO}]}}', [0]),
    ],
)
def test_strict_records_keeps_the_bad_records_of_format_1(tmp_path, name, data, bad_rows):
    inputs = write_file(tmp_path / name, data), write_file(tmp_path / "b.jsonl", ONE)
    corpus = read_corpus(*inputs, strict_records=True, on_bad_record="keep")
    assert corpus.catalog.bad_records.documents.tolist() == bad_rows


@pytest.mark.parametrize("task_memory", [LARGE_TASK_MEMORY, SMALL_TASK_MEMORY])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_lines_format_reads_one_document_per_line(tmp_path, line_end, codec, task_memory):
    texts = [f'{{"line {row}, é' for row in range(1000)]

    def encode_lines(kept):
        return f"\ufeff{line_end}{line_end.join(kept)}".encode(codec)

    corpus = read_corpus(
        write_file(tmp_path / "a.txt", encode_lines(texts)), format="lines", task_memory=task_memory
    )
    assert corpus.texts == texts
    corpus.write_kept(tmp_path / "out", list(range(0, 1000, 2)))
    assert (tmp_path / "out/a.txt").read_bytes() == encode_lines(texts[1::2])


def test_carriage_return_within_a_line_does_not_split_it(tmp_path):
    assert read_corpus(write_file(tmp_path / "a.txt", "a\rb\nc\n"), format="lines").texts == [
        "a\rb",
        "c",
    ]
