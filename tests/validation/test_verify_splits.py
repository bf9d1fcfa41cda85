"""`verify` applies the protection of evaluation splits."""

import random

import pytest
from samples import generate_text, take_first_words, write_jsonl
from small_runs import rewrite_rows

import undup
from undup.validation.nearest_keepers import MAX_NEAREST_KEEPERS


def run_splits(tmp_path, references=(), **texts_by_split):
    for split, texts in texts_by_split.items():
        write_jsonl(tmp_path / f"corpus/{split}.jsonl", texts)
    settings = {"reference": write_jsonl(tmp_path / "old.jsonl", references)} if references else {}
    return undup.run(tmp_path / "corpus", tmp_path / "out", markers_only=True, **settings)


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_splits_verify_and_rebuild_same_page(cli, tmp_path, seed):
    generator = random.Random(seed)
    texts = [generate_text(text_seed, length) for text_seed in range(6) for length in (30, 60, 70)]
    splits = {name: generator.choices(texts, k=12) for name in ("train", "validation", "test")}
    result = run_splits(tmp_path, generator.choices(texts, k=seed % 2 * 3), **splits)
    assert any(row["kept_copies"] for row in result.summary["leakage"])
    cli_result = cli("verify", tmp_path / "out")
    assert cli_result.exit_status == 0, cli_result.stdout
    assert result.report(seed=0) == result.report()


def test_marker_across_splits_fails(cli, tmp_path):
    run_splits(tmp_path, test=[generate_text(1)], validation=[generate_text(1), generate_text(1)])
    keeper = {"keeper_file": "test.jsonl", "keeper_row": 0}
    rewrite_rows(tmp_path / "out/markers/validation.jsonl.parquet", lambda rows: [rows[0] | keeper])
    cli_result = cli("verify", tmp_path / "out")
    assert cli_result.exit_status == 1
    assert "validation.jsonl:1: its keeper is outside its evaluation split" in cli_result.stdout


def test_duplicate_kept_within_split_is_miss(cli, tmp_path):
    """Nearer keepers in another split must not displace the one in the same split."""
    excerpt = take_first_words(generate_text(1), 40)
    containers = [
        f"{excerpt} {generate_text(f'test {index}')}" for index in range(MAX_NEAREST_KEEPERS + 1)
    ]
    run_splits(tmp_path, test=containers, validation=[generate_text(1), excerpt, generate_text(1)])
    rewrite_rows(tmp_path / "out/markers/validation.jsonl.parquet", lambda _: [])
    output = cli("verify", tmp_path / "out").stdout
    assert "validation.jsonl:1: it is kept, but duplicates validation.jsonl:0" in output
    assert "validation.jsonl:2: it is kept, though an earlier kept document" in output
