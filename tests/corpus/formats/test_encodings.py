"""Files in UTF-16, UTF-32 and Windows-1252 give the same documents, and keep their encoding."""

import gzip

import pytest
from readers import LARGE_TASK_MEMORY, SMALL_TASK_MEMORY, read_corpus, write_file

from undup.corpus import writer
from undup.corpus.formats import encoding
from undup.errors import InputError

TEXTS = ["plain", "Été à Noël", "“5 €” – it’s naïve", "Größe"]
TEMPLATES = {
    "a.csv": ("id,text\r\n", "1,{}\r\n"),
    "a.tsv": ("text\tid\r\n", "{}\t1\r\n"),
    "a.jsonl": ("", '{{"text": "{}"}}\r\n'),
}
ENCODINGS = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp1252"]


def encode_file(name, texts, codec):
    header, row = TEMPLATES[name]
    bom = "\ufeff" if codec.startswith("utf") else ""
    return (bom + header + "".join(map(row.format, texts))).encode(codec)


@pytest.mark.parametrize("codec", ENCODINGS)
@pytest.mark.parametrize("name", TEMPLATES)
def test_kept_file_equals_input_without_dropped_records(tmp_path, name, codec):
    data, expected = encode_file(name, TEXTS, codec), encode_file(name, TEXTS[::2], codec)
    for path, stored in (
        (f"1{name}", data),
        (f"2{name}", data),
        (f"{name}.gz", gzip.compress(data)),
    ):
        write_file(tmp_path / "in" / path, stored)
    corpus = read_corpus(tmp_path / "in")
    assert corpus.texts == TEXTS * 3
    corpus.write_kept(tmp_path / "out", list(range(1, 12, 2)))
    assert (tmp_path / "out" / f"1{name}").read_bytes() == expected
    assert gzip.decompress((tmp_path / "out" / f"{name}.gz").read_bytes()) == expected


@pytest.mark.parametrize("codec", ENCODINGS)
def test_text_files_are_decoded_and_copied(tmp_path, codec):
    bom = "\ufeff" if codec.startswith("utf") else ""
    paths = [
        write_file(tmp_path / f"in/{index}.txt", (bom + text).encode(codec))
        for index, text in enumerate(TEXTS)
    ]
    corpus = read_corpus(tmp_path / "in")
    assert corpus.texts == TEXTS
    corpus.write_kept(tmp_path / "out")
    assert all((tmp_path / "out" / path.name).read_bytes() == path.read_bytes() for path in paths)


@pytest.mark.parametrize("task_memory", [LARGE_TASK_MEMORY, SMALL_TASK_MEMORY])
@pytest.mark.parametrize("prefix", ["", "a"])
def test_character_split_across_blocks_is_decoded(tmp_path, monkeypatch, task_memory, prefix):
    monkeypatch.setattr(encoding, "BLOCK_BYTES", 1001)
    monkeypatch.setattr(writer, "WRITE_BLOCK_BYTES", 1003)
    texts = [prefix + "😀" * 20_000, *(f"{row} 漢😊" for row in range(300))]
    corpus = read_corpus(
        write_file(tmp_path / "a.jsonl", encode_file("a.jsonl", texts, "utf-16-le")),
        task_memory=task_memory,
    )
    assert corpus.texts == texts
    corpus.write_kept(tmp_path / "out", [5])
    del texts[5]
    assert (tmp_path / "out/a.jsonl").read_bytes() == encode_file("a.jsonl", texts, "utf-16-le")


@pytest.mark.parametrize("name", TEMPLATES)
def test_windows_1252_is_found_after_a_long_ascii_prefix(tmp_path, name):
    texts = ["plain text " * 100] * 200 + ["café"]
    assert (
        read_corpus(write_file(tmp_path / name, encode_file(name, texts, "cp1252"))).texts == texts
    )


@pytest.mark.parametrize("gap_rows", [0, 20_000])
@pytest.mark.parametrize("corrupt_first", [False, True])
def test_corrupt_utf8_is_not_read_as_windows_1252(tmp_path, gap_rows, corrupt_first):
    rows = [b"1,caf\xc3\n", *[b"2,plain\n"] * gap_rows, "3,naïve\n".encode()]
    data = b"id,text\n" + b"".join(rows if corrupt_first else rows[::-1])
    line = 2 if corrupt_first else gap_rows + 3
    with pytest.raises(InputError, match=f"line {line}: this is not UTF-8"):
        read_corpus(write_file(tmp_path / "a.csv", data))


def test_corrupt_utf16_is_rejected_with_its_line(tmp_path):
    data = encode_file("a.csv", ["plain"] * 10_000, "utf-16-le") + b"a"
    with pytest.raises(InputError, match="line 10002: this is not valid utf-16-le"):
        read_corpus(write_file(tmp_path / "a.csv", data), on_bad_record="drop")


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("cp1251", "Привет мир как дела"),
        ("gbk", "今天天气很好我们去公园"),
        ("cp932", "こんにちは世界です"),
    ],
)
def test_other_code_pages_require_the_encoding_option(tmp_path, codec, text):
    path = write_file(tmp_path / "a.csv", encode_file("a.csv", [text, text], codec))
    with pytest.raises(InputError, match=r"line 2: .*--encoding"):
        read_corpus(path)
    corpus = read_corpus(path, encoding=codec)
    assert corpus.texts == [text, text]
    corpus.write_kept(tmp_path / "out", [1])
    assert (tmp_path / "out/a.csv").read_bytes() == encode_file("a.csv", [text], codec)


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_without_byte_order_mark_requires_the_encoding_option(tmp_path, codec):
    for name in ("a.txt", "b.txt"):
        write_file(tmp_path / name, "plain text".encode(codec))
    with pytest.raises(InputError, match=f"--encoding {codec}"):
        read_corpus(tmp_path)
    assert read_corpus(tmp_path, encoding=codec).texts == ["plain text"] * 2
