"""Every format gives the same documents, and is written back in its input format."""

import datetime
import decimal
import gc
import random
import uuid

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from readers import (
    LARGE_TASK_MEMORY,
    SMALL_TASK_MEMORY,
    LoadedCorpus,
    format_jsonl,
    generate_text,
    load_records,
    load_table,
    read_corpus,
    save_records,
    serialize_table,
    write_file,
)

from undup.corpus.batch import Batch
from undup.corpus.corpus import reopen_corpus
from undup.corpus.formats.stream_buffer import StreamBuffer
from undup.corpus.formats.tree import RecordTree
from undup.errors import InputError

FILE_NAMES = """
    a.jsonl a.ndjson a.jsonl.gz a.jsonl.zst a.jsonl.bz2 a.jsonl.xz a.json a.json.gz
    a.csv a.csv.gz a.tsv a.parquet a.arrow a.feather
""".split()  # noqa: SIM905


def generate_records(seed, record_count=120):
    rng = random.Random(seed)
    return [
        {
            "id": f"r{row}",
            "note": generate_text(rng, 4),
            "text": generate_text(rng, 300 if row == 9 else 40),
        }
        for row in range(record_count)
    ]


@pytest.mark.parametrize("task_memory", [LARGE_TASK_MEMORY, SMALL_TASK_MEMORY])
@pytest.mark.parametrize("name", FILE_NAMES)
def test_records_are_read_and_kept_unchanged(tmp_path, name, task_memory):
    records = generate_records(name)
    corpus = read_corpus(save_records(tmp_path / name, records), task_memory=task_memory, workers=3)
    assert corpus.texts == [record["text"] for record in records]
    assert corpus.ids == [record["id"] for record in records]

    rows = range(len(records))
    sampled_rows = random.Random(task_memory).sample(rows, 50)
    for dropped in ([], [0], [0, 1, 3], [119], sampled_rows, list(rows)[:-1], list(rows)):
        texts = corpus.write_kept(tmp_path / "out", dropped, requested=[9, 0, 119])
        assert load_records(tmp_path / "out" / name) == [
            records[row] for row in rows if row not in dropped
        ]
        assert texts == {row: records[row]["text"] for row in (0, 9, 119)}


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.jsonl.zst", "a.parquet"])
def test_large_kept_file_is_independent_of_worker_count(tmp_path, name):
    records = [{"text": f"{row} " * 2000} for row in range(2200)]
    path, dropped = save_records(tmp_path / name, records), list(range(0, 2200, 3))
    for output_directory, workers, task_memory in (
        ("one", 1, LARGE_TASK_MEMORY),
        ("many", 5, 1 << 22),
    ):
        texts = read_corpus(path, workers=workers, task_memory=task_memory).write_kept(
            tmp_path / output_directory, dropped, range(2200)
        )
        assert list(texts.values()) == [record["text"] for record in records]
    assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "many" / name).read_bytes()
    assert load_records(tmp_path / "one" / name) == [
        item for row, item in enumerate(records) if row % 3
    ]


@pytest.mark.parametrize("task_memory", [LARGE_TASK_MEMORY, SMALL_TASK_MEMORY])
def test_small_files_of_mixed_formats_keep_their_order(tmp_path, task_memory):
    rng, expected = random.Random(1), []
    for index in range(80):
        extension = rng.choice(["jsonl"] * 5 + ["txt"] * 4 + ["csv", "json", "parquet", "jsonl.gz"])
        path, records = (
            tmp_path / f"in/{index:02}.{extension}",
            generate_records(index, rng.randint(1, 3)),
        )
        if extension == "txt":
            write_file(path, (records := records[:1])[0]["text"])
        else:
            save_records(path, records)
        expected += [(index, row, record["text"]) for row, record in enumerate(records)]
    corpus = read_corpus(tmp_path / "in", task_memory=task_memory)
    assert (
        list(zip(*corpus.catalog.locate_documents(corpus.documents), corpus.texts, strict=True))
        == expected
    )
    selected = [expected[index] for index in (70, 3, 3, 41)]
    assert corpus.corpus.fetch_texts_at(corpus.executor, [entry[:2] for entry in selected]) == [
        entry[2] for entry in selected
    ]


def test_dropped_text_file_is_not_written(tmp_path):
    for name, text in {"a.txt": "\ufeffone\r\n", "b.md": "two", "c.txt": "", "104": "four"}.items():
        write_file(tmp_path / "in" / name, text)
    corpus = read_corpus(tmp_path / "in")
    assert corpus.texts == ["four", "one\r\n", "two", ""]
    corpus.write_kept(tmp_path / "out", [2])
    kept = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert kept == {"104": b"four", "a.txt": b"\xef\xbb\xbfone\r\n", "c.txt": b""}


@pytest.mark.parametrize("task_memory", [LARGE_TASK_MEMORY, SMALL_TASK_MEMORY])
def test_text_files_of_any_size_are_read_and_kept_whole(tmp_path, task_memory):
    rng = random.Random(0)
    texts = [*(generate_text(rng, 100) for _ in range(40)), '{"a": 1}', "long " * 60_000]
    boms = rng.choices(["", "\ufeff"], [3, 1], k=len(texts))
    paths = [
        write_file(tmp_path / "in" / f"{index:02}.txt", bom + text)
        for index, (bom, text) in enumerate(zip(boms, texts, strict=True))
    ]
    corpus = read_corpus(tmp_path / "in", task_memory=task_memory)
    assert corpus.texts == texts
    corpus.write_kept(tmp_path / "out")
    assert all((tmp_path / "out" / path.name).read_bytes() == path.read_bytes() for path in paths)


def test_text_file_that_grew_after_listing_is_read_completely(tmp_path):
    path = write_file(tmp_path / "a.txt", "one")
    listed_corpus = read_corpus(path).corpus
    write_file(path, "one two three")
    assert (
        LoadedCorpus(listed_corpus).catalog.dataset.read_column("text_bytes").tobytes()
        == b"one two three"
    )
    path.unlink()
    with pytest.raises(InputError, match="cannot be read"):
        LoadedCorpus(listed_corpus)


@pytest.mark.parametrize("extension", [".parquet", ".arrow", ".feather"])
@pytest.mark.parametrize(
    "data_type",
    [pa.large_string(), pa.string_view(), pa.dictionary(pa.int16(), pa.string()), pa.binary()],
)
def test_tables_keep_their_schema_and_values(tmp_path, extension, data_type):
    texts = [f"text number {row % 11} of a few" for row in range(30)]
    columns = {
        "text": pa.array(texts).cast(data_type),
        "id": pa.array([None, *range(29)], pa.uint8()),
        "when": pa.array([datetime.datetime(2020, 1, 1)] * 30, pa.timestamp("ns", "UTC")),
        "price": [decimal.Decimal("1.50")] * 30,
        "tags": pa.array([[("a", 1)]] * 30, pa.map_(pa.string(), pa.int8())),
        "scores": [[0.5, None]] * 30,
    }
    path = write_file(
        tmp_path / f"a{extension}",
        serialize_table(pa.table(columns, metadata={"k": "v"}), extension),
    )
    corpus = read_corpus(path)
    assert (corpus.texts, corpus.ids) == (texts, [None, *map(str, range(29))])
    corpus.write_kept(tmp_path / "out", [0, 8, 29])
    before, after = load_table(path), load_table(tmp_path / "out" / path.name)
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after.to_pylist() == [
        record for row, record in enumerate(before.to_pylist()) if row not in (0, 8, 29)
    ]


@pytest.mark.parametrize("compression", ["NONE", "SNAPPY", "ZSTD", "GZIP", "LZ4"])
def test_parquet_keeps_its_compression(tmp_path, compression):
    pq.write_table(pa.table({"text": ["a", "b"]}), tmp_path / "a.parquet", compression=compression)
    read_corpus(tmp_path / "a.parquet").write_kept(tmp_path / "out", [0])
    before, after = (
        pq.read_metadata(directory / "a.parquet").row_group(0).column(0).compression
        for directory in (tmp_path, tmp_path / "out")
    )
    assert after == before


def test_dictionary_encoded_parquet_batches_stay_small(tmp_path):
    pq.write_table(pa.table({"text": ["word " * 2000] * 3000}), tmp_path / "a.parquet")
    dataset = read_corpus(tmp_path / "a.parquet", task_memory=1 << 22).catalog.dataset
    assert dataset.get_shard_lengths("text_bytes").max() < 1 << 20


def test_references_are_not_written(tmp_path):
    records = generate_records(0, 5)
    for name in ("a.jsonl", "b.parquet"):
        save_records(tmp_path / "in" / name, records)
    corpus = read_corpus(
        tmp_path / "in", references=[save_records(tmp_path / "old.jsonl", records)]
    )
    output_directory = tmp_path / "out"
    corpus.write_kept(output_directory, [5, 9])
    assert {path.name: load_records(path) for path in output_directory.iterdir()} == {
        "a.jsonl": records,
        "b.parquet": records[1:4],
    }


def test_file_modified_before_writing_is_rejected(tmp_path):
    corpus = read_corpus(save_records(tmp_path / "a.jsonl", generate_records(0, 3)))
    save_records(tmp_path / "a.jsonl", generate_records(1, 4))
    with pytest.raises(InputError, match=r"a\.jsonl has changed"):
        corpus.write_kept(tmp_path / "out", [1])
    assert not (tmp_path / "out" / "a.jsonl").exists()


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zst", "a.parquet", "a.arrow"])
def test_urls_are_read_like_paths(tmp_path, name):
    records, directory = generate_records(2), f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe(
        f"{directory}/news/{name}", save_records(tmp_path / name, records).read_bytes()
    )
    fsspec.filesystem("memory").pipe(
        f"{directory}/other.jsonl", format_jsonl([{"text": "x"}]).encode()
    )
    assert [file.name for file in read_corpus(directory).corpus.files] == [
        f"news/{name}",
        "other.jsonl",
    ]
    corpus = read_corpus(f"{directory}/*/a.*")
    assert (corpus.texts, set(corpus.sources)) == ([item["text"] for item in records], {"news"})
    corpus.write_kept(tmp_path / "out", [0])
    assert load_records(tmp_path / "out/news" / name) == records[1:]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json.gz", "a.csv", "a.parquet"])
def test_batches_are_freed_without_the_cycle_collector(tmp_path, name):
    path = save_records(tmp_path / name, generate_records(0))
    read_corpus(path)  # Compilation creates reference cycles.
    gc.collect()
    gc.disable()
    try:
        read_corpus(path, task_memory=SMALL_TASK_MEMORY, text_fields=("text", "note")).write_kept(
            tmp_path / "out", [1], [2]
        )
        assert not [
            item for item in gc.get_objects() if type(item) in (Batch, RecordTree, StreamBuffer)
        ]
    finally:
        gc.enable()


def test_kept_saved_dataset_loads_from_disk(tmp_path):
    datasets = pytest.importorskip("datasets")
    records = generate_records(0, 6)
    splits = datasets.DatasetDict(train=datasets.Dataset.from_list(records))
    splits.save_to_disk(tmp_path / "in", num_shards={"train": 2})
    corpus = LoadedCorpus(reopen_corpus(read_corpus(tmp_path / "in").corpus.to_dict()))
    corpus.write_kept(tmp_path / "out", [0, 1, 2, 4])
    assert datasets.load_from_disk(tmp_path / "out")["train"].to_list() == [records[3], records[5]]


@pytest.mark.parametrize(
    ("data_type", "expected"),
    [
        (pa.uuid(), [str(uuid.UUID("ff" * 16)), str(uuid.UUID("61" * 16)), None]),
        (pa.binary(16), ["ff" * 16, "a" * 16, None]),
        (pa.binary(), ["ff" * 16, "a" * 16, None]),
    ],
)
def test_binary_ids_are_converted_to_text(tmp_path, data_type, expected):
    ids = pa.array([b"\xff" * 16, b"a" * 16, None], data_type)
    pq.write_table(pa.table({"id": ids, "text": list("abc")}), tmp_path / "a.parquet")
    corpus = read_corpus(tmp_path / "a.parquet")
    assert (corpus.ids, corpus.texts) == (expected, list("abc"))


def test_binary_values_outside_text_and_source_are_accepted(tmp_path):
    chat = [{"role": "user", "content": "What is this?"}]
    records = [
        {"messages": chat, "images": [b"\xff" * size], "meta": {"set": "web", "hash": b"\xff"}}
        for size in (100, 101, 100)
    ]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    corpus = read_corpus(tmp_path / "a.parquet", source_field="meta.set")
    assert corpus.texts[0] == corpus.texts[2] != corpus.texts[1]
    assert corpus.sources == ["web"] * 3


def test_invalid_utf8_in_text_column_is_a_bad_record(tmp_path):
    pq.write_table(pa.table({"id": [b"\xff"] * 2, "text": [b"a", b"\xff"]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 1: this is not UTF-8"):
        read_corpus(tmp_path / "a.parquet")
