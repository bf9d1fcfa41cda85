"""`undup flag` against brute force."""

import json
import random
from itertools import combinations

import numpy as np
import pyarrow.parquet as pq
import pytest
from audit_corpora import (
    casefold_text,
    compute_frame,
    extract_units,
    generate_mixed_corpus,
    get_distinct_texts,
    write_corpus,
)
from samples import generate_text, write_jsonl
from text_search import index_texts
from toy_pipeline import limit_cache

from undup.audit.flag import bigrams
from undup.audit.flag.gate_task import GateTask
from undup.audit.flag.overlap import count_dense_overlaps
from undup.audit.flag.token_ngrams import flag_words
from undup.audit.unit_sets import UnitSets
from undup.config.audit_settings import FRAME_LEVELS, FlagSettings
from undup.engine.executors.local_executor import LocalExecutor
from undup.errors import InputError


@pytest.fixture
def run_flag(cli, tmp_path):
    def run_command(documents, *options, expected_status=0):
        corpus, output_directory = write_corpus(tmp_path, documents), tmp_path / "out"
        cli_result = cli(
            "flag", corpus, "-o", output_directory, "--source-field", "source", "-q", *options
        )
        assert cli_result.exit_status == expected_status, cli_result.stderr
        if expected_status:
            assert not (output_directory / "flags.parquet").exists()
            return cli_result.stderr
        rows = pq.read_table(output_directory / "flags.parquet").to_pylist()
        return rows, json.loads((output_directory / "flags.json").read_text())

    return run_command


def flag_by_brute_force(documents, kind, level, gates, framing):
    """Map every repost and eligible pair (earlier, later) to its Dice, residue and verdict."""
    frames = {
        source: compute_frame(
            get_distinct_texts(documents, None if level == "corpus" else source), *framing, kind
        )
        for source, _ in documents
    }
    sets, measures = [extract_units(text, kind) for _, text in documents], {}
    for first, second in combinations(range(len(documents)), 2):
        (first_source, first_text), (second_source, second_text), shared = (
            documents[first],
            documents[second],
            sets[first] & sets[second],
        )
        dice = 2 * len(shared) / (len(sets[first]) + len(sets[second]) or 1)
        residue = len(
            shared if level == "none" else shared - frames[first_source] - frames[second_source]
        )
        if casefold_text(first_text) == casefold_text(second_text) != "":
            measures[first, second] = dice, residue, "repost"
        elif dice >= gates[0]:
            is_short = min(len(sets[first]), len(sets[second])) < gates[1]
            verdict = "fires" if residue >= gates[1] else "too short" if is_short else "low residue"
            measures[first, second] = dice, residue, verdict
    return measures


def index_pairs(rows):
    return {
        (row["other_row"], row["row"]): (row["dice"], row["residue"], row["verdict"])
        for row in rows
    }


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("level", FRAME_LEVELS)
@pytest.mark.parametrize("kind", ["words", "bigrams"])
def test_flag_matches_brute_force(run_flag, kind, level, seed):
    rng, documents = random.Random(f"{level}{seed}"), generate_mixed_corpus(seed)
    gates = rng.choice((0.1, 0.3, 0.5, 0.7, 1.0)), rng.choice((0, 1, 4, 10))
    framing = rng.choice((0.05, 0.1, 0.3)), rng.choice((1, 3, 8))
    options = ["--units", kind, "--level", level, "--dice", gates[0], "--residue", gates[1]]
    options += ["--frame-share", framing[0], "--frame-min", framing[1]]
    expected = flag_by_brute_force(documents, kind, level, gates, framing)
    rows, summary = run_flag(documents, *options, "--eligible")
    assert index_pairs(rows) == expected and len(rows) == len(expected)
    assert [(row["row"], row["other_row"]) for row in rows] == sorted(
        pair[::-1] for pair in expected
    )
    for source, counts in [(None, summary["total"]), *summary["sources"].items()]:
        verdicts = [
            verdict
            for (first, second), (*_, verdict) in expected.items()
            if source in (None, documents[first][0], documents[second][0])
        ]
        assert (counts["reposts"], counts["fires"]) == (
            verdicts.count("repost"),
            verdicts.count("fires"),
        )
        assert counts["eligible"] == len(verdicts) - verdicts.count("repost")
        assert counts["too_short"] == verdicts.count("too short")
    firing = {
        pair: measures for pair, measures in expected.items() if measures[2] in ("repost", "fires")
    }
    assert index_pairs(run_flag(documents, *options)[0]) == firing


@pytest.mark.parametrize("kind", ["words", "bigrams"])
def test_copies_once_pairs_only_first_copy(run_flag, kind):
    documents = generate_mixed_corpus(11)
    texts = [casefold_text(text) for _, text in documents]
    all_pairs = flag_by_brute_force(documents, kind, "source", (0.5, 10), (0.05, 8))
    expected = {
        (first, second): measures
        for (first, second), measures in all_pairs.items()
        if texts.index(texts[first]) == first and texts.index(texts[second]) in (first, second)
    }
    assert (
        index_pairs(run_flag(documents, "--units", kind, "--copies-once", "--eligible")[0])
        == expected
    )


def test_flag_is_independent_of_spilling(run_flag):
    documents = generate_mixed_corpus(5)
    expected = run_flag(documents)
    with limit_cache(0):
        assert run_flag(documents, "--workers", 3) == expected


def test_flag_counts_skipped_bad_records(run_flag):
    rows, summary = run_flag([("a", "yes"), ("a", True), ("a", "Yes")], "--on-bad-record", "keep")
    assert list(index_pairs(rows)) == [(0, 2)] and summary["bad_records"] == 1


def test_flag_is_independent_of_task_size():
    sources, texts = zip(*generate_mixed_corpus(3, 200), strict=True)

    def list_columns(executor):
        measures = flag_words(
            executor, index_texts(executor, texts, sources), FlagSettings()
        ).list_pairs()
        return {name: column.tolist() for name, column in vars(measures).items()}

    expected = list_columns(LocalExecutor())
    assert expected["later"] and list_columns(LocalExecutor(3, 30_000)) == expected


@pytest.mark.parametrize("level", FRAME_LEVELS)
@pytest.mark.parametrize("kind", ["words", "bigrams"])
def test_reposts_fire_in_tiny_source_and_in_flood(run_flag, kind, level):
    flood = [("forum", generate_text(1))] * 60 + [
        ("forum", f"{generate_text(1)} {index}") for index in range(30)
    ]
    documents = [
        ("tiny", generate_text(0)),
        ("tiny", generate_text(0)),
        ("tiny", "ok"),
        ("forum", "OK"),
        *flood,
    ]
    rows, summary = run_flag(documents, "--units", kind, "--level", level)
    assert {(0, 1), (2, 3), *combinations(range(4, 64), 2)} <= {
        (row["other_row"], row["row"]) for row in rows if row["fires"]
    }
    assert summary["total"]["reposts"] == 2 + 60 * 59 // 2
    assert any("bigram" in note for note in summary["notes"]) == (
        kind == "bigrams" and level != "none"
    )


def test_edited_repost_fires_in_tiny_source_with_note(run_flag):
    rows, summary = run_flag([("tiny", generate_text(0)), ("tiny", generate_text(0) + " thanks")])
    assert [row["verdict"] for row in rows] == ["fires"]
    assert "--frame-min" in summary["notes"][0]


def test_minority_template_fires_only_at_corpus_level(run_flag):
    documents = [("big", generate_text(index, 40)) for index in range(400)]
    documents += [
        ("small", f"{generate_text(999, 60)} {generate_text(index, 10)}")
        for index in range(1000, 1010)
    ]
    assert run_flag(documents, "--level", "corpus")[1]["total"]["fires"] == 45
    rows, summary = run_flag(documents)
    assert (rows, summary["total"]["eligible"], summary["total"]["fire_rate"]) == ([], 45, 0)
    assert summary["sources"]["big"]["fire_rate"] is None


def test_pairs_include_file_row_and_id(cli, tmp_path):
    write_jsonl(tmp_path / "in/a/x.jsonl", ["", generate_text(0)])
    write_jsonl(tmp_path / "in/b\x1b[31m/y.jsonl", [{"text": generate_text(0)}])
    cli_result = cli("flag", tmp_path / "in", "-o", tmp_path / "out")
    [row] = pq.read_table(tmp_path / "out/flags.parquet").to_pylist()
    locations = [
        [row[side + key] for key in ("id", "source", "file", "row")] for side in ("other_", "")
    ]
    assert locations == [["x-1", "a", "a/x.jsonl", 1], [None, "b\x1b[31m", "b\x1b[31m/y.jsonl", 0]]
    assert "\x1b" not in cli_result.stdout + cli_result.stderr


@pytest.mark.parametrize("kind", ["words", "bigrams"])
def test_empty_documents_produce_no_pairs(run_flag, kind):
    rows, summary = run_flag([("a", ""), ("a", " "), ("b", "")], "--units", kind)
    assert rows == [] and summary["total"]["too_short_documents"] == 3


@pytest.mark.parametrize("kind", ["words", "bigrams"])
@pytest.mark.parametrize("suffix", ["", "{}"])
def test_max_pairs_fails_instead_of_truncating(run_flag, kind, suffix):
    documents = [("a", f"{generate_text(0)} {suffix.format(index)}") for index in range(50)]
    options = "--units", kind, "--level", "none", "--max-pairs"
    assert "--max-pairs" in run_flag(documents, *options, 1224, expected_status=2)
    assert len(run_flag(documents, *options, 1225)[0]) == 1225


def test_posting_limit_rejects_flood_of_near_copies(run_flag):
    documents = [("a", f"{generate_text(0)} {index}") for index in range(200)]
    assert "postings" in run_flag(documents, "--max-pairs", 10, expected_status=2)


def test_max_pairs_fails_before_all_partitions_are_compared(monkeypatch):
    compared, original_call = [], GateTask.__call__
    monkeypatch.setattr(
        GateTask, "__call__", lambda *task: compared.append(1) or original_call(*task)
    )
    texts = [f"{generate_text(index // 10, 100)} {index}" for index in range(400)]
    executor = LocalExecutor(1, 100_000)
    inverted_index = index_texts(executor, texts, ["a"] * len(texts))
    with pytest.raises(InputError, match="pairs to list"):
        flag_words(executor, inverted_index, FlagSettings(level="none", max_pairs=200))
    assert 0 < len(compared) < len(inverted_index.partitions) / 2


@pytest.mark.parametrize("seed", range(5))
def test_dense_overlaps_match_python_sets(seed):
    rng = np.random.default_rng(seed)
    blocks = np.split(np.arange(300, dtype=np.uint64), np.sort(rng.integers(300, size=30)))
    documents = [
        [unit for block in blocks if rng.random() < 0.3 for unit in block] for _ in range(25)
    ]
    sets = UnitSets.from_arrays([np.array(units, np.uint64) for units in [*documents, []]])
    first, second = rng.integers(26, size=400), rng.integers(20, 26, size=400)
    expected = [
        len({*sets[first]} & {*sets[second]}) for first, second in zip(first, second, strict=True)
    ]
    assert count_dense_overlaps(sets, first, second).tolist() == expected


def test_bigrams_reject_input_above_document_limit(run_flag, monkeypatch):
    monkeypatch.setattr(bigrams, "MAX_BIGRAM_DOCUMENTS", 2)
    assert "at most 2 documents" in run_flag(
        [("a", "x")] * 3, "--units", "bigrams", expected_status=2
    )


@pytest.mark.parametrize(
    "option", [("--dice", 0), ("--dice", "nan"), ("--residue", -1), ("--frame-share", 5)]
)
def test_flag_rejects_invalid_settings(run_flag, option):
    assert option[0][2:] in run_flag([("a", "x")], *option, expected_status=2)


def test_repost_with_hash_collision_is_listed_once(run_flag, text_with_hash_collision):
    rows, _ = run_flag(
        [("a", text_with_hash_collision), ("a", text_with_hash_collision)], "--dice", 0.2
    )
    assert len(rows) == 1
