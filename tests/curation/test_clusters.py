import csv
import gzip
import io
import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import generate_text, write_jsonl
from small_runs import rewrite_rows, write_corpus

import undup

TEXTS = [generate_text(seed, 30) + ' "a,}"\nend' for seed in (1, 2, 1, 3, 1, 2, 4)]
RECORDS = [{"id": str(index), "text": text} for index, text in enumerate(TEXTS)]
EXPECTED = [
    RECORDS[index] | {"cluster_size": size} for index, size in ((0, 3), (1, 2), (3, 1), (6, 1))
]


def encode_csv(records, **options):
    writer = csv.DictWriter(buffer := io.StringIO(), ["id", "text"], **options)
    writer.writeheader()
    writer.writerows(records)
    return buffer.getvalue()


def decode_csv(text, **options):
    rows = csv.DictReader(io.StringIO(text), **options)
    return [row | {"cluster_size": int(row["cluster_size"])} for row in rows]


def encode_jsonl(records):
    return "\r\n\n".join(map(json.dumps, records)).encode()


def decode_jsonl(data):
    return [json.loads(line) for line in data.splitlines() if line]


def encode_table(records, open_writer):
    table, buffer = pa.Table.from_pylist(records), io.BytesIO()
    with open_writer(buffer, table.schema) as writer:
        for batch in table.to_batches(3):
            writer.write_batch(batch)
    return buffer.getvalue()


CODECS = {
    "a.jsonl": (encode_jsonl, decode_jsonl),
    "a.jsonl.gz": (
        lambda records: gzip.compress(encode_jsonl(records)),
        lambda data: decode_jsonl(gzip.decompress(data)),
    ),
    "a.json": (lambda records: json.dumps(records, indent=2).encode(), json.loads),
    "wrapped.json": (
        lambda records: json.dumps({"data": records}).encode(),
        lambda data: json.loads(data)["data"],
    ),
    "a.csv": (
        lambda records: ("Title\n\n" + encode_csv(records, delimiter=";")).encode("utf-8-sig"),
        lambda data: decode_csv(data.decode("utf-8-sig").removeprefix("Title\n\n"), delimiter=";"),
    ),
    "a.tsv": (
        lambda records: encode_csv(records, delimiter="\t", quoting=csv.QUOTE_ALL).encode("utf-16"),
        lambda data: decode_csv(data.decode("utf-16"), delimiter="\t"),
    ),
    "a.parquet": (
        lambda records: encode_table(records, pq.ParquetWriter),
        lambda data: pq.read_table(pa.BufferReader(data)).to_pylist(),
    ),
    "a.arrow": (
        lambda records: encode_table(records, pa.ipc.new_file),
        lambda data: pa.ipc.open_file(data).read_all().to_pylist(),
    ),
}


def test_clusters_list_each_keeper_with_its_sources(tmp_path):
    result = undup.run(write_corpus(tmp_path / "corpus"), tmp_path / "out")
    assert pq.read_table(tmp_path / "out/clusters.parquet").equals(result.clusters)
    assert [tuple(row.values()) for row in result.clusters.to_pylist()] == [
        ("books-0", "books", "books/books.jsonl", 0, 4, ["books", "quotes"], [1, 3]),
        ("forms-3", "forms", "forms/forms.jsonl", 3, 2, ["forms"], [2]),
        ("news-0", "news", "news/news.jsonl", 0, 4, ["news", "quotes"], [3, 1]),
    ]


def test_clusters_in_memory():
    clusters = undup.dedup(TEXTS).clusters
    assert clusters.select(["row", "cluster_size"]).to_pydict() == {
        "row": [0, 1],
        "cluster_size": [3, 2],
    }
    assert undup.dedup(TEXTS[:2]).clusters.equals(clusters[:0])


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("block_bytes", [37, 4 << 20])
def test_annotate_adds_sizes_in_every_format(cli, tmp_path, monkeypatch, name, block_bytes):
    for module in ("writer", "formats.stream_annotation"):
        monkeypatch.setattr(f"undup.corpus.{module}.WRITE_BLOCK_BYTES", block_bytes)
    (encode, decode), output = CODECS[name], tmp_path / "out"
    (tmp_path / name).write_bytes(encode(RECORDS))
    completed = cli("run", tmp_path / name, "-o", output, "--annotate")
    assert completed.exit_status == 0, completed.stderr
    kept_bytes = (output / "kept" / name).read_bytes()
    assert decode(kept_bytes) == EXPECTED
    assert cli("verify", output).exit_status == 0
    undup.apply(output)
    assert (output / "kept" / name).read_bytes() == kept_bytes


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.parquet"])
def test_annotate_follows_overrides_and_covers_files_without_drops(cli, tmp_path, name):
    (encode, decode), output = CODECS[name], tmp_path / "out"
    (tmp_path / name).write_bytes(encode(RECORDS))
    undup.run(tmp_path / name, output, annotate=True, markers_only=True)
    undup.apply(output, overrides=[{"id": index, "action": "keep"} for index in (2, 4, 5)])
    expected = [record | {"cluster_size": 1} for record in RECORDS]
    assert decode((output / "kept" / name).read_bytes()) == expected
    undup.apply(output, overrides=[{"id": 0, "action": "drop"}, {"id": 5, "action": "drop"}])
    expected = [RECORDS[1] | {"cluster_size": 2}, *expected[2:5], expected[6]]
    assert decode((output / "kept" / name).read_bytes()) == expected
    assert cli("verify", output).exit_status == 0


def test_annotate_keeps_bad_records_valid(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a" } \n{ }\n[1]\n{"text": \n{"text": "a"}')
    undup.run(tmp_path / "a.jsonl", tmp_path / "out", annotate_field="n", on_bad_record="keep")
    expected = '{"text": "a","n":2 } \n{"n":1 }\n[1]\n{"text": \n'
    assert (tmp_path / "out/kept/a.jsonl").read_text() == expected


def test_annotate_adds_the_column_to_empty_files(cli, tmp_path):
    write_jsonl(tmp_path / "in/a.jsonl", TEXTS)
    (tmp_path / "in/b.csv").write_text("text\n")
    pq.write_table(pa.Table.from_pylist(RECORDS)[:0], tmp_path / "in/c.parquet")
    undup.run(tmp_path / "in", tmp_path / "out", annotate=True)
    assert (tmp_path / "out/kept/b.csv").read_text() == "cluster_size,text\n"
    assert pq.read_schema(tmp_path / "out/kept/c.parquet").names == ["id", "text", "cluster_size"]
    assert cli("verify", tmp_path / "out").exit_status == 0


def test_annotate_keeps_parquet_types_and_extends_the_spark_schema(cli, tmp_path):
    spark_key = b"org.apache.spark.sql.parquet.row.metadata"
    columns = {
        "text": pa.array(TEXTS, pa.large_string()),
        "category": pa.array([*"abababa"]).dictionary_encode(),
        "time": pa.array(range(7), pa.timestamp("ns", "Asia/Tokyo")),
        "meta": [{"sizes": [index]} for index in range(7)],
    }
    table = pa.table(columns, metadata={spark_key: '{"type": "struct", "fields": []}'})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    undup.run(tmp_path / "a.parquet", tmp_path / "out", annotate=True)
    kept = pq.read_table(tmp_path / "out/kept/a.parquet")
    expected = pq.read_table(tmp_path / "a.parquet").take([0, 1, 3, 6])
    assert kept.equals(expected.append_column("cluster_size", [[3, 2, 1, 1]]))
    assert json.loads(kept.schema.metadata[spark_key])["fields"][0]["name"] == "cluster_size"
    assert cli("verify", tmp_path / "out").exit_status == 0


def test_annotate_aligns_short_csv_rows_and_skips_blank_ones(tmp_path):
    (tmp_path / "a.csv").write_text("text,note,\na\n\n,,\nb,c,\na,d\n\ne")
    undup.run(tmp_path / "a.csv", tmp_path / "out", annotate=True)
    expected = "cluster_size,text,note,\n2,a\n\n,,\n1,b,c,\n\n1,e"
    assert (tmp_path / "out/kept/a.csv").read_text() == expected


def test_verify_detects_a_wrong_cluster_size(cli, tmp_path):
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "a.parquet")
    undup.run(tmp_path / "a.parquet", tmp_path / "out", annotate=True)
    kept_path = tmp_path / "out/kept/a.parquet"
    rewrite_rows(kept_path, lambda rows: [row | {"cluster_size": 1} for row in rows])
    assert "column 'cluster_size' differs" in cli("verify", tmp_path / "out").stdout


def test_annotated_output_loads_in_datasets(tmp_path):
    dataset = datasets.Dataset.from_list(RECORDS)
    dataset.save_to_disk(tmp_path / "saved")
    undup.run(tmp_path / "saved", tmp_path / "saved-out", annotate=True)
    assert datasets.load_from_disk(tmp_path / "saved-out/kept").to_list() == EXPECTED

    dataset.to_parquet(tmp_path / "repository/train.parquet")
    features = "".join(f"  - name: {name}\n    dtype: string\n" for name in ("id", "text"))
    card = f"---\ndataset_info:\n  features:\n{features}  download_size: 1\n---\n"
    (tmp_path / "repository/README.md").write_text(card)
    undup.run(tmp_path / "repository", tmp_path / "out", annotate=True)
    loaded = datasets.load_dataset(str(tmp_path / "out/kept"), cache_dir=str(tmp_path / "cache"))
    assert loaded["train"].to_list() == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "words", "has plain texts"),
        ("a.json", '["a", "b"]', "has plain texts"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b", "cluster_size": 1}', "already has a field"),
        ("a.csv", "text,cluster_size\na,1", "already has a field"),
    ],
)
def test_annotate_refuses_input_that_cannot_take_the_field(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(undup.InputError, match=message):
        undup.run(tmp_path / name, tmp_path / "out", annotate=True)
