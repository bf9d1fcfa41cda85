"""References and evaluation splits: what they protect, and the leakage that is reported."""

import json
import random

import pytest
import reference
from corpora import generate_corpus, generate_rule
from samples import generate_text
from text_search import deduplicate_texts

import undup
from undup.config.rule import GUARDS
from undup.join.budget import SearchBudget

UNLIMITED_BUDGET = SearchBudget(
    extra_postings=10**6,
    max_comparisons=10**6,
    min_comparisons=10**6,
)


def write_texts(path, texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def get_drops(result):
    return {(row["file"], row["row"]): row["keeper_file"] for row in result.decisions.to_pylist()}


@pytest.mark.parametrize("seed", range(60))
def test_drops_with_splits_equal_the_reference(seed):
    rng = random.Random(seed)
    texts, sources = generate_corpus(rng, 60, parts=False)
    splits = rng.choices([None, "train", "validation", "test"], k=len(texts))
    references = rng.sample(range(len(texts)), rng.choice([0, 8]))
    case = texts, sources, generate_rule(rng, GUARDS[seed % len(GUARDS)]), references
    expected = reference.deduplicate_corpus(*case, splits=splits)
    dropped = deduplicate_texts(*case, budget=UNLIMITED_BUDGET, splits=splits).dropped
    keepers = dict(zip(dropped.document.tolist(), dropped.keeper.tolist(), strict=True))
    assert keepers.keys() == expected.dropped.keys()
    assert all(keeper in expected.dropped[document] for document, keeper in keepers.items())


def test_evaluation_rows_are_dropped_only_within_their_split(tmp_path, cli):
    shared, extended, repeated = generate_text(1), generate_text(2), generate_text(3)
    write_texts(tmp_path / "data/test.jsonl", [shared, extended, repeated, repeated])
    write_texts(tmp_path / "data/validation.jsonl", [shared, f"{extended} and more", shared])
    write_texts(tmp_path / "data/train.jsonl", [f"{extended} ending", shared, generate_text(4)])
    result = undup.run(tmp_path / "data", tmp_path / "out")
    assert get_drops(result) == {
        ("test.jsonl", 3): "test.jsonl",
        ("validation.jsonl", 2): "validation.jsonl",
        ("train.jsonl", 0): "test.jsonl",
        ("train.jsonl", 1): "test.jsonl",
    }
    assert result.summary["leakage"] == [
        {"evaluation_source": "test", "other_source": "train", "dropped": 2, "kept_copies": 0},
        {"evaluation_source": "validation", "other_source": "test", "dropped": 0, "kept_copies": 1},
    ]
    assert cli("verify", tmp_path / "out").exit_status == 0
    output = cli("run", tmp_path / "data", "-o", tmp_path / "out").stdout
    assert "Leakage: dropped 2 documents of train for a keeper in test." in output


def test_reference_documents_count_in_frames(tmp_path, cli):
    rng, template = random.Random(0), generate_text(5, 150)
    prompts = [f"{template} translate w{rng.random()} to w{rng.random()}" for _ in range(205)]
    write_texts(tmp_path / "old/a.jsonl", prompts[:200])
    write_texts(tmp_path / "batch/a.jsonl", prompts[200:])
    result = undup.run(tmp_path / "batch", tmp_path / "out", reference=tmp_path / "old")
    assert result.keep.tolist() == [True] * 5
    assert cli("verify", tmp_path / "out").exit_status == 0
