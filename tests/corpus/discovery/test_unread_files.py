"""Which files of a directory are read, which are copied to kept/, and which are excluded."""

import gzip
import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from readers import format_jsonl, read_corpus, save_records, write_file

from undup.config.reader_options import ReaderOptions
from undup.corpus.corpus import open_corpus, reopen_corpus
from undup.errors import InputError

RECORDS = [{"text": f"record number {index} of the shard"} for index in range(20)]
SHARD = format_jsonl(RECORDS)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(contents):
    for name, content in contents.items():
        write_file(f"in/{name}", content)


def classify_files(location="in", references=(), **reader_options):
    """Return the names that are read and copied, and the paths that are neither."""
    corpus = open_corpus([location], references, ReaderOptions(**reader_options))
    return (
        {file.name for file in corpus.files},
        {file.name for file in corpus.companions},
        {os.path.relpath(file.url, location) for file in corpus.skipped_files if not file.copied},
    )


def read_tree(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def test_side_files_of_records_are_copied_and_bookkeeping_is_excluded():
    data = {"s/0.jsonl": SHARD, "s/story.txt": "a", "s/chapter.md": "a", "t/code.py": "a"}
    side_files = dict.fromkeys(["README.md", "LICENSE.txt", "s/PACKAGES", "load.py", "a.png"], "a")
    side_files |= {"SOURCES.tsv": "name\turl\na\tb\n", "s/_SUCCESS": "", "s/state.json": "{}"}
    bookkeeping = ["s/0.jsonl.sha256", "MD5SUMS", "s/cache-1f.arrow", ".env", "s/_metadata"]
    write_files(data | side_files | dict.fromkeys([*bookkeeping, ".git/a", ".git/b.json"], "abc"))
    assert classify_files() == ({*data}, {*side_files}, {*bookkeeping, ".git"})
    copied_bytes = sum(map(len, side_files.values()))
    assert open_corpus(["in"]).to_dict()["unread"] == {
        "files": len(side_files) + 7,
        "bytes": copied_bytes + 21,
        "copied_files": len(side_files),
        "copied_bytes": copied_bytes,
    }
    assert classify_files("in/README.md")[0] == {"README.md"}


@pytest.mark.parametrize(
    "name", ["manifest.json", "sources.csv", "metadata.json", "package.json", "checksums.jsonl"]
)
def test_records_are_read_under_any_name(name):
    write_file("in/0.jsonl", SHARD)
    save_records(f"in/{name}", RECORDS)
    assert len(read_corpus("in").texts) == 2 * len(RECORDS)


@pytest.mark.parametrize(
    ("contents", "copied_names"),
    [
        ({"README.md": "a b", "x/README.md": "c d", "x/y.md": "e f", "z.ipynb": "{}"}, []),
        ({"app.py": "print(1)", "locales/en.json": '{"hello": "Hello"}'}, ["locales/en.json"]),
        ({"app.py": "print(1)", "vendor.tar.gz": b"\x1f\x8b\0"}, ["vendor.tar.gz"]),
        ({"0.jsonl": SHARD, "train.dat": SHARD, "1.jsonl.lz4": "a"}, ["train.dat", "1.jsonl.lz4"]),
    ],
)
def test_kept_directory_contains_every_file(cli, contents, copied_names):
    write_files(contents)
    assert classify_files() == (contents.keys() - copied_names, {*copied_names}, set())
    assert cli("run", "in", "-o", "out").exit_status == 0
    assert read_tree("out/kept") == read_tree("in")
    assert cli("verify", "out").exit_status == 0


def test_source_tree_is_read_without_its_settings_fixtures_and_binaries():
    code = {"index.js": "x" * 500, "tests/test_a.py": "y" * 500, "Makefile": "all:"}
    side_files = {
        "package.json": json.dumps({"name": "x" * 2000}),
        "tsconfig.json": '{\n  // A comment.\n  "strict": true\n}',
        "tests/points.csv": "x,y\n1,2\n3,4\n",
        "tests/events.jsonl": '{"x": 1}\n{"x": 2}\n',
        "bin/tool": b"\x7fELF\x02\0\0\xff",
        "lib/libz.so.1": b"\x7fELF\x02\0\0\xff",
    }
    write_files(code | side_files)
    os.symlink("missing", "in/broken.png")
    assert classify_files() == ({*code}, {*side_files}, {"broken.png"})


def test_scripts_larger_than_the_records_below_them_are_read():
    write_files({"tests/fixture.jsonl": SHARD, "a.py": "x" * len(SHARD), "b.py": "y"})
    assert classify_files()[0] == {"tests/fixture.jsonl", "a.py", "b.py"}


@pytest.mark.parametrize("name", ["part-00000", "shard.1", "rest.gz"])
def test_shard_without_an_extension_is_not_a_side_file(name):
    write_files({"0.jsonl": SHARD, name: "a"})
    assert classify_files()[0] == {"0.jsonl", name}


@pytest.mark.parametrize("name", ["metadata.json", "s/0.meta.json", "anything.json"])
@pytest.mark.parametrize("shard_name", ["s/0.jsonl", "s/0.json"])
def test_json_object_without_text_is_copied(name, shard_name):
    metadata = {"features": {"text": "string"}, "rows": 20}
    write_files({shard_name: SHARD, name: "\ufeff" + json.dumps(metadata, indent=2)})
    assert classify_files() == ({shard_name}, {name}, set())


@pytest.mark.parametrize(
    "contents",
    [
        {"a.csv": "text\n" + "a\n" * 50, "b.csv": "prose\nb\nc\n"},
        {"a.jsonl": SHARD, "b.jsonl": '{"prose": "b"}\n'},
        {"README.md": "a" * 500, "load.py": "a", "b.csv": "prose\nb\nc\n"},
        {"README.md": "a" * 500, "a/metadata.json": "{}", "b.json": '{"prose": "b"}'},
    ],
)
def test_data_without_the_text_field_is_refused(contents):
    write_files(contents)
    with pytest.raises(InputError, match=r"/b\..*--text-field"):
        read_corpus("in")


def test_format_overrides_the_extension_and_is_stored():
    data = {"train.dat": SHARD, "b.csv": SHARD, "c.txt.gz": gzip.compress(SHARD.encode())}
    side_files = {"README.md": "a", "load.py": "a", "logo.png": "a", "SOURCES.tsv": "a\tb\n"}
    write_files(data | side_files)
    assert classify_files(format="jsonl") == ({*data}, {*side_files}, set())
    corpus = read_corpus("in", format="jsonl")
    assert corpus.texts == [record["text"] for record in RECORDS] * 3
    assert reopen_corpus(json.loads(json.dumps(corpus.corpus.to_dict()))) == corpus.corpus
    with pytest.raises(InputError, match=r"train\.dat .*--format"):
        open_corpus(["in/train.dat"])


def test_parquet_with_a_codec_suffix_is_read_unless_compressed_as_a_whole():
    pq.write_table(pa.Table.from_pylist(RECORDS), "df.parquet.gzip", compression="gzip")
    assert len(read_corpus("df.parquet.gzip").texts) == len(RECORDS)
    write_file("df.parquet.gz", gzip.compress(Path("df.parquet.gzip").read_bytes()))
    with pytest.raises(InputError, match="Decompress"):
        open_corpus(["df.parquet.gz"])


def test_spark_and_datasets_temporary_files_are_excluded():
    for name in ["_temporary/0/part-0.parquet", "part-0.parquet", "d/cache-1f.arrow", "d/x.arrow"]:
        save_records(f"in/{name}", RECORDS)
    write_file("in/d/dataset_info.json", "{}")
    assert classify_files() == (
        {"part-0.parquet", "d/x.arrow"},
        {"d/dataset_info.json"},
        {"_temporary", "d/cache-1f.arrow"},
    )


@pytest.mark.parametrize("directory", ["documents", "data"])
def test_dolma_attributes_are_excluded(directory):
    save_records(f"in/{directory}/0.jsonl.gz", RECORDS)
    save_records("in/attributes/quality/0.jsonl.gz", [{"id": "1", "attributes": {"score": 1}}])
    assert classify_files()[:2] == ({f"{directory}/0.jsonl.gz"}, set())


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_delta_table_has_only_its_current_files(has_checkpoint):
    for name in ["removed", "a b", "added", "uncommitted"]:
        save_records(f"in/t/{name}.parquet", RECORDS)
    actions = [{"protocol": {"minReaderVersion": 1}}]
    actions += [{"add": {"path": path}} for path in ("removed.parquet", "a%20b.parquet")]
    if has_checkpoint:
        save_records(f"in/t/_delta_log/{0:020}.checkpoint.parquet", actions)
    else:
        write_file(f"in/t/_delta_log/{0:020}.json", format_jsonl(actions))
    actions = [{"add": {"path": "added.parquet"}}, {"remove": {"path": "removed.parquet"}}]
    write_file(f"in/t/_delta_log/{1:020}.json", format_jsonl(actions))
    assert classify_files() == (
        {"t/a b.parquet", "t/added.parquet"},
        set(),
        {"t/_delta_log", "t/removed.parquet", "t/uncommitted.parquet"},
    )
    assert classify_files("in/t")[0] == {"a b.parquet", "added.parquet"}
    action = {"add": {"path": "added.parquet", "deletionVector": {"cardinality": 1}}}
    write_file(f"in/t/_delta_log/{2:020}.json", format_jsonl([action]))
    with pytest.raises(InputError, match="deletion vectors"):
        open_corpus(["in"])


@pytest.mark.parametrize("prefix", ["s3://bucket/t/", "file:/old/t/", "/old/t/", "./"])
def test_delta_file_added_by_absolute_path_is_read(prefix):
    for name in ["x=1/a", "a"]:
        save_records(f"in/{name}.parquet", RECORDS)
    actions = [{"protocol": {"minReaderVersion": 1}}, {"add": {"path": f"{prefix}x=1/a.parquet"}}]
    write_file(f"in/_delta_log/{0:020}.json", format_jsonl(actions))
    assert classify_files()[0] == {"x=1/a.parquet"}


def test_table_under_attributes_is_copied_unless_it_is_json_records():
    write_files({"text/0.jsonl": SHARD, "attributes/a.csv": "a,b\n", "attributes/b.json": "{}"})
    assert classify_files() == ({"text/0.jsonl"}, {"attributes/a.csv", "attributes/b.json"}, set())


def test_incomplete_delta_checkpoint_is_ignored():
    for name in "ab":
        save_records(f"in/{name}.parquet", RECORDS)
    actions = [{"protocol": {"minReaderVersion": 1}}]
    actions += [{"add": {"path": f"{name}.parquet"}} for name in "ab"]
    write_file(f"in/_delta_log/{0:020}.json", format_jsonl(actions))
    save_records(f"in/_delta_log/{0:020}.checkpoint.{1:010}.{2:010}.parquet", actions[:2])
    assert classify_files()[0] == {"a.parquet", "b.parquet"}


def test_file_with_several_paths_is_read_once():
    write_files({"v2/0.jsonl": SHARD, "v2/1.jsonl": SHARD})
    os.symlink("v2", "in/latest")
    os.symlink("v2/0.jsonl", "in/a.jsonl")
    os.link("in/v2/1.jsonl", "in/z.jsonl")
    assert classify_files() == (
        {"v2/0.jsonl", "v2/1.jsonl"},
        set(),
        {"latest/0.jsonl", "latest/1.jsonl", "a.jsonl", "z.jsonl"},
    )


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_input_linked_into_a_reference_is_read_only_as_input(create_link):
    batch_path = write_file(Path("in/0.jsonl").absolute(), SHARD)
    write_file("old/1.jsonl", SHARD)
    create_link(batch_path, "old/0.jsonl")
    assert classify_files(references=["old"])[0] == {"0.jsonl", "old/1.jsonl"}


def test_modified_companion_does_not_prevent_apply(cli):
    write_files({"0.jsonl": SHARD, "README.md": "a", "logo.png": "a"})
    cli("run", "in", "-o", "out", "--markers-only")
    write_file("in/README.md", "edited")
    os.remove("in/logo.png")
    assert cli("apply", "out").exit_status == 0
    assert read_tree("out/kept") == read_tree("in")


def test_saved_dataset_gets_a_fingerprint_for_its_kept_rows():
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_list(RECORDS).save_to_disk("in")
    write_file("in/dataset_info.json", json.dumps({"splits": {"train": {"num_examples": 20}}}))
    corpus, fingerprints = read_corpus("in"), {datasets.load_from_disk("in")._fingerprint}
    for dropped_rows in ([0], [1]):
        corpus.write_kept("out", dropped_rows)
        kept = datasets.load_from_disk("out")
        expected = [record["text"] for row, record in enumerate(RECORDS) if row not in dropped_rows]
        assert list(kept.map(lambda record: {"copy": record["text"]})["copy"]) == expected
        assert kept.info.splits is None
        fingerprints.add(kept._fingerprint)
    assert len(fingerprints) == 3


def test_dataset_card_loses_only_its_row_counts():
    datasets = pytest.importorskip("datasets")
    start = "---\nlicense: mit\ndataset_info:\n  features:\n  - name: text\n    dtype: string\n"
    splits = "  splits:\n  - name: train\n    num_bytes: 1\n    num_examples: 20\n"
    end = "  download_size: 1\n---\n# Card\n  splits: one\n"
    write_file("in/README.md", start + splits + end)
    save_records("in/data/train-00000-of-00001.parquet", RECORDS)
    read_corpus("in").write_kept("out", [0])
    assert Path("out/README.md").read_text() == start + end
    assert len(datasets.load_dataset("./out", cache_dir="cache")["train"]) == 19
