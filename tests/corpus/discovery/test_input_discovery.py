"""Which files are read, under what names and sources, and which inputs are refused."""

import json
import os
import pickle

import pytest
from readers import write_file

from undup.config.reader_options import ReaderOptions
from undup.corpus.corpus import open_corpus, reopen_corpus
from undup.errors import InputError
from undup.storage import listing


@pytest.fixture
def create_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *names: [write_file(tmp_path / name, '{"text": "a"}\n') for name in names]


def list_names_and_sources(*inputs, **options):
    return [(file.name, file.source) for file in open_corpus(inputs, **options).files]


def test_source_is_the_parent_directory(create_files):
    create_files("in/top.jsonl", "in/cp/arxiv/0.jsonl.gz", "in/cp/law/0.parquet")
    assert list_names_and_sources("in/") == [
        ("cp/arxiv/0.jsonl.gz", "cp/arxiv"),
        ("cp/law/0.parquet", "cp/law"),
        ("top.jsonl", "in"),
    ]
    truncated_sources = list_names_and_sources(
        "mix=in", reader_options=ReaderOptions(source_depth=1)
    )
    assert [source for _, source in truncated_sources] == ["cp", "cp", "mix"]


def test_multiple_inputs_are_prefixed_and_sorted_by_name(create_files):
    create_files("web/0.jsonl", "code/0.jsonl", "news.jsonl.zst", "x.csv", "old/0.jsonl")
    assert list_names_and_sources(
        "web", "news.jsonl.zst", "git=code", "sheet=x.csv", references=["old"]
    ) == [
        ("git/0.jsonl", "git"),
        ("news.jsonl.zst", "news"),
        ("sheet/x.csv", "sheet"),
        ("web/0.jsonl", "web"),
        ("old/0.jsonl", "old"),
    ]


def test_reference_is_renamed_on_collision_with_an_input(create_files):
    create_files("new/a.jsonl", "old/a.jsonl")
    files = open_corpus(["new/a.jsonl"], ["old/a.jsonl"]).files
    assert [(f.name, f.is_reference) for f in files] == [
        ("a.jsonl", False),
        ("reference/a.jsonl", True),
    ]


def test_patterns_are_expanded_but_existing_paths_are_literal(create_files):
    create_files("in/a/0.jsonl", "in/a/0.csv", "in/b/1.jsonl", "x [1]/0.jsonl", "lang=en/0.jsonl")
    assert list_names_and_sources("in/**/*.jsonl") == [("a/0.jsonl", "a"), ("b/1.jsonl", "b")]
    assert list_names_and_sources("in/[b]") == [("b/1.jsonl", "b")]
    assert (
        list_names_and_sources("x [1]")
        == list_names_and_sources("x [1]/*.jsonl")
        == [("0.jsonl", "x [1]")]
    )
    assert (
        list_names_and_sources("lang=en")
        == list_names_and_sources("lang=en/*")
        == [("0.jsonl", "lang=en")]
    )
    assert list_names_and_sources("n=lang=en") == [("0.jsonl", "n")]


def test_output_directory_is_excluded_from_inputs(create_files):
    create_files("in/a.jsonl", "in/out/kept/a.jsonl", "in/outer/a.jsonl")
    os.symlink("out/kept", "in/link")
    assert [name for name, _ in list_names_and_sources("in", excluded_directories=["in/out"])] == [
        "a.jsonl",
        "outer/a.jsonl",
    ]
    with pytest.raises(InputError, match="lies in the output"):
        list_names_and_sources("in/link", excluded_directories=["in/out"])


@pytest.mark.parametrize(
    ("inputs", "references", "message"),
    [
        (["nowhere"], [], "nowhere does not exist"),
        (["a/*.csv"], [], "matches no file"),
        (["notes"], [], "no data files.*train.dat.*--format"),
        (["a/d", "b/d"], [], "would collide"),
        (["a/d/0.jsonl", "0.jsonl=b"], [], "would collide"),
        (["a", "a/d/0.jsonl"], [], "only once"),
        (["a/d"], ["a"], "only once"),
        (["../up=a"], [], "not a valid input name"),
    ],
)
def test_invalid_inputs_raise_input_error(create_files, inputs, references, message):
    create_files("a/d/0.jsonl", "b/d/0.jsonl", "notes/README", "notes/train.dat")
    with pytest.raises(InputError, match=message):
        open_corpus(inputs, references)


def test_reopen_corpus_restores_description_unless_a_file_changed(create_files):
    path, _, _ = create_files("in/a.jsonl.gz", "in/README", "old.csv")
    corpus = open_corpus(["in"], ["old.csv"], ReaderOptions(("a", "b.c"), source_depth=1))
    description = json.loads(json.dumps(corpus.to_dict()))
    assert reopen_corpus(description) == pickle.loads(pickle.dumps(corpus)) == corpus
    os.utime(path, ns=(1, 1))
    assert (
        open_corpus(["in"], ["old.csv"], corpus.reader_options).compute_fingerprint()
        != corpus.compute_fingerprint()
    )
    with pytest.raises(InputError, match=r"a\.jsonl\.gz has changed"):
        reopen_corpus(description)


def list_skipped_paths(*inputs, **options):
    corpus = open_corpus(inputs, **options)
    return [os.path.relpath(file.url) for file in corpus.skipped_files if file.reason != "hidden"]


def test_unmanaged_files_in_nested_output_are_reported_as_skipped(create_files, cli):
    create_files("in/a/0.jsonl", "in/b/0.jsonl")
    assert list_skipped_paths("in", excluded_directories=["in/a"]) == ["in/a/0.jsonl"]
    cli("run", "in", "-o", "in/a")
    create_files("in/work/1.jsonl")
    assert list_skipped_paths("in", excluded_directories=["in/a", "in/work"]) == ["in/a/0.jsonl"]


def test_previous_output_is_read_only_if_its_kept_directory_is_named(create_files, cli):
    create_files("in/a/0.jsonl", "in/b/kept/0.jsonl")
    inputs = list_names_and_sources("in")
    cli("run", "in", "-o", "in/out")
    assert list_names_and_sources("in") == list_names_and_sources("in/**/*.jsonl") == inputs
    assert list_skipped_paths("in/**/*.jsonl") == ["in/out/kept"]
    assert (
        len(list_names_and_sources("in/out/kept")) == len(list_names_and_sources("in/o*/kept")) == 2
    )
    with pytest.raises(InputError, match="name its kept/ directory"):
        list_names_and_sources("in/out")


@pytest.mark.parametrize("query", ["download=true", "X-Amz-Credential=secret/eu&Signature=a.csv"])
def test_query_string_is_not_part_of_the_file_name(monkeypatch, query):
    url = f"https://data.invalid/corpus/my%20news.jsonl.gz?{query}"
    monkeypatch.setattr(listing, "stat_file", lambda location: listing.FileEntry(location, 10, "1"))
    corpus = open_corpus([url])
    (file,) = corpus.files
    assert (file.name, file.source, file.url) == ("my news.jsonl.gz", "my news", url)
    assert (file.format, file.compression) == ("json", "gzip")
    assert "secret" not in json.dumps(corpus.to_dict())
