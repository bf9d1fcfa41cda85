import gzip
import json
import os
import random
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from samples import generate_text, write_jsonl
from small_runs import replace_word, rewrite_rows, write_corpus
from text_search import tokenize_corpus

import undup
from undup.config.rule import Rule
from undup.engine.executors.local_executor import LocalExecutor
from undup.join.decision import find_duplicates
from undup.matching.comparison import DUPLICATE
from undup.text.fingerprints import FingerprintScheme
from undup.validation import nearest_keepers, tokenized_corpus
from undup.validation.missed_duplicates import MissRateEstimate
from undup.validation.pair_verification import recompare_pairs
from undup.validation.query_ngrams import build_query_table
from undup.validation.recount import recount_annotations, select_counted_documents


@pytest.fixture
def output_directory(tmp_path):
    undup.run([str(write_corpus(tmp_path / "corpus"))], str(tmp_path / "out"))
    return tmp_path / "out"


def run_failing_verify(cli, output_directory):
    cli_result = cli("verify", output_directory)
    assert cli_result.exit_status == 1
    return cli_result.stdout + cli_result.stderr


def test_unmodified_run_passes(output_directory, cli):
    cli_result = cli("verify", output_directory)
    assert (cli_result.exit_status, cli_result.stdout.count("  ok  ")) == (0, 8)
    assert "every marker (7) and held pair (19)" in cli_result.stdout
    assert "Miss rate: 0% (no sampling error" in cli_result.stdout
    assert "95% interval 0.00% to 27.75%" in cli("verify", output_directory, "--sample", 10).stdout
    assert "Miss rate: undef" in cli("verify", output_directory, "--sample", 0).stdout


@pytest.mark.parametrize(
    "options",
    [
        ["--guard", "off", "--markers-only"],
        ["--guard", "strict", "--ngram", 2],
        ["--guard", "corpus", "--threshold", 0.5],
        ["--prefer", "quotes", "--exempt", "news"],
        ["--max-ratio", 5],
        ["--source-field", "id"],
    ],
)
def test_unmodified_run_passes_with_other_settings(tmp_path, cli, options):
    old = write_jsonl(
        tmp_path / "old.jsonl", [generate_text(0), generate_text(0), generate_text("unquoted", 110)]
    )
    corpus = write_corpus(tmp_path / "corpus")
    assert cli("run", corpus, "-o", tmp_path / "out", "--reference", old, *options).exit_status == 0
    cli_result = cli("verify", tmp_path / "out")
    assert cli_result.exit_status == 0, cli_result.stdout


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"containment": 0.9}, "containment is recorded as 0.9"),
        ({"jaccard": None}, "jaccard is recorded as -1"),
        ({"novel_words": 7}, "novel_words is recorded as 7"),
        ({"kind": "copy"}, "kind is recorded as 'copy'"),
        ({"kind": "\x1b"}, "kind is recorded as an unknown value"),
        ({"id": "other"}, "its id is not the input's"),
        ({"keeper_source": "forms"}, "its keeper_source is not the input's"),
        ({"dup_doc": False}, "its dup_doc is not"),
        ({"keeper_row": 3}, "its keeper does not contain it"),
        ({"keeper_row": 1}, "its keeper is dropped"),
        ({"row": 0, "keeper_row": 2}, "does not rank before it"),
        ({"row": 1}, "more than one row"),
        ({"row": 99}, "news/news.jsonl:99, which is not in the input"),
        ({"keeper_file": None}, "not in the input"),
    ],
)
def test_modified_marker_fails(output_directory, cli, change, expected_message):
    rewrite_rows(
        output_directory / "markers/news/news.jsonl.parquet",
        lambda rows: [rows[0], rows[1] | change],
    )
    assert expected_message in run_failing_verify(cli, output_directory)


def test_removed_marker_is_miss(output_directory, cli):
    rewrite_rows(output_directory / "markers/news/news.jsonl.parquet", lambda rows: [])
    output = run_failing_verify(cli, output_directory)
    assert "news/news.jsonl:1: it is kept, though an earlier kept document has its words" in output
    assert "news/news.jsonl:2: it is kept, but duplicates news/news.jsonl:0" in output
    assert "dropped is 7 in the summary, but 5 now" in output


def test_marker_on_held_document_fails(output_directory, cli):
    row = pq.read_table(output_directory / "held.parquet").to_pylist()[0] | {"dup_doc": True}
    rewrite_rows(output_directory / "held.parquet", lambda rows: rows[1:])
    rewrite_rows(output_directory / "markers/forms/forms.jsonl.parquet", lambda rows: [row, *rows])
    assert "the guard holds it" in run_failing_verify(cli, output_directory)


def test_markers_in_wrong_file_fail(output_directory, cli):
    full, empty = (
        output_directory / f"markers/{name}/{name}.jsonl.parquet" for name in ("news", "books")
    )
    shutil.copy(full, output_directory / "swap")
    shutil.copy(empty, full)
    shutil.move(output_directory / "swap", empty)
    assert "another file" in run_failing_verify(cli, output_directory)


@pytest.mark.parametrize(
    "name", ["markers/books/books.jsonl.parquet", "held.parquet", "kept/news/news.jsonl"]
)
def test_missing_file_fails(output_directory, cli, name):
    (output_directory / name).unlink()
    assert name in run_failing_verify(cli, output_directory)


@pytest.mark.parametrize(
    "change", [lambda data: data[:-200], lambda data: data + data, lambda data: data.swapcase()]
)
def test_modified_kept_file_fails(output_directory, cli, change):
    path = output_directory / "kept/news/news.jsonl"
    path.write_bytes(change(path.read_bytes()))
    assert "kept/news/news.jsonl" in run_failing_verify(cli, output_directory)


@pytest.mark.parametrize("preserves_mtime", [False, True])
@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("news", b"zeppelin", b"zep elin"),
        ("books", b"too short", b"too shirt"),
        ("news", b"news-1", b"news-9"),
        ("news", b'{"id": "news-1"', b'["id": "news-1"'),
    ],
)
def test_modified_input_fails(output_directory, cli, preserves_mtime, source, old, new):
    path = output_directory.parent / "corpus" / source / f"{source}.jsonl"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + (0 if preserves_mtime else 10**9)))
    assert f"{source}.jsonl" in run_failing_verify(cli, output_directory)


def test_every_format_is_checked(tmp_path, cli):
    corpus, output_directory = tmp_path / "corpus", tmp_path / "out"
    corpus.mkdir()

    def generate_texts(seed):
        return [generate_text(seed), generate_text(seed, 60), generate_text("everywhere")]

    chats = [
        {"messages": [{"role": "user", "content": text}]} for text in generate_texts("chat") * 2
    ]
    write_jsonl(corpus / "chat.jsonl", chats)
    lines = "".join(json.dumps({"text": text}) + "\n" for text in generate_texts("gz")) + "broken\n"
    (corpus / "lines.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    (corpus / "sheet.csv").write_text("\n".join(["text", *generate_texts("csv")]))
    pq.write_table(pa.table({"text": generate_texts("table")}), corpus / "table.parquet")
    for index, text in enumerate(generate_texts("file")):
        (corpus / f"text{index}.txt").write_text(text)
    assert cli("run", corpus, "-o", output_directory, "--on-bad-record", "drop").exit_status == 0
    assert cli("verify", output_directory, "--workers", 1).exit_status == 0
    for position in ("chat.jsonl:3", "lines.jsonl.gz:1", "table.parquet:1", "text1.txt:0"):
        assert "DROPPED" in cli("explain", output_directory, position).stdout
    assert "could not be read" in cli("explain", output_directory, "lines.jsonl.gz:3").stdout
    shutil.copy(corpus / "text1.txt", output_directory / "kept")
    shutil.copy(corpus / "table.parquet", output_directory / "kept")
    output = run_failing_verify(cli, output_directory)
    assert "kept/text1.txt is there" in output and "kept/table.parquet is not" in output


def test_modified_summary_fails(output_directory, cli):
    summary = json.loads((output_directory / "summary.json").read_text())
    summary["sources"]["forms"]["held"] = 0
    (output_directory / "summary.json").write_text(json.dumps(summary))
    assert "source forms: held is 0 in the summary, but 19 now" in run_failing_verify(
        cli, output_directory
    )


def test_confidence_interval_matches_wilson_score():
    assert MissRateEstimate(10**6, 100, 10, 0).confidence_interval == pytest.approx(
        (0.0552, 0.1744), abs=1e-4
    )


def generate_block_corpus(seed):
    """Texts made of shared blocks, with copies, in three sources and a reference."""
    generator = random.Random(seed)
    blocks = [
        generate_text(f"{seed} {index}", generator.choice([3, 12, 40, 70])) for index in range(14)
    ]
    texts = [" ".join(generator.sample(blocks, generator.randrange(5))) for _ in range(70)]
    texts += [replace_word(text, 1, "other") for text in generator.sample(texts, 10) if text]
    texts += generator.choices(texts, k=15)
    rule = Rule(frame_min=generator.choice([3, 8]), ngram=generator.choice([2, 3]), prefer=("b",))
    return texts, generator.choices("abc", k=len(texts)), rule, range(4)


def build_corpus(texts, sources, rule, references):
    executor = LocalExecutor(2, task_memory_bytes=60_000)
    return tokenized_corpus.TokenizedCorpus(
        executor, *tokenize_corpus(executor, texts, sources, rule, references), rule
    )


@pytest.mark.parametrize("seed", range(8))
def test_recount_matches_index_annotations(seed, monkeypatch):
    monkeypatch.setattr(tokenized_corpus, "TOKENS_PER_BATCH", 500)
    texts, sources, rule, references = generate_block_corpus(seed)
    corpus, documents = build_corpus(texts, sources, rule, references), np.arange(len(texts))
    batch = corpus.create_subset("all", documents).read_batch(documents)
    query_table, executor = (
        build_query_table(batch, FingerprintScheme.from_rule(rule)),
        LocalExecutor(),
    )
    _, evidence = find_duplicates(
        executor, *tokenize_corpus(executor, texts, sources, rule, references), rule
    )
    expected = np.concatenate(evidence.read_annotations(executor, documents))
    assert (
        recount_annotations(query_table, select_counted_documents(corpus)).tolist()
        == expected.tolist()
    )


@pytest.mark.parametrize("seed", range(8))
def test_nearest_keepers_match_reference(seed, monkeypatch):
    monkeypatch.setattr(nearest_keepers, "SCANNED_TOKENS_PER_TASK", 1500)
    texts, sources, rule, references = generate_block_corpus(seed)
    corpus = build_corpus(texts, sources, rule, references)
    expected = reference.deduplicate_corpus(texts, sources, rule, references)
    is_kept = np.array([index not in expected.dropped for index in range(len(texts))])
    nearest = nearest_keepers.find_nearest_keepers(corpus, np.arange(4, len(texts)), is_kept)
    ngrams = [reference.Document(text, "", rule).ngrams for text in texts]
    is_duplicate = (
        recompare_pairs(
            corpus, select_counted_documents(corpus), nearest.document, nearest.keeper
        ).verdict
        == DUPLICATE
    )
    for index in range(4, len(texts)):
        earlier = np.flatnonzero(is_kept & (corpus.ranks < corpus.ranks[index]))
        shared = sorted(
            filter(None, (len(ngrams[index] & ngrams[other]) for other in earlier)), reverse=True
        )
        assert (
            nearest.shared_counts[nearest.document == index].tolist()
            == shared[: nearest_keepers.MAX_NEAREST_KEEPERS]
        )
        if corpus.representatives[index] == index:
            candidates = set(nearest.keeper[nearest.document == index])
            keepers = set(nearest.keeper[(nearest.document == index) & is_duplicate])
            assert keepers == expected.dropped.get(index, set()) & candidates
