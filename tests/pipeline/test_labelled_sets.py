"""The default rule's error rates on the scorecard's labelled sets, and how they are computed."""

import random
from functools import cache

import pytest
from shared_data import get_shared_corpus

import undup
from benchmarks.scorecard.real import read_labelled_sets
from benchmarks.scorecard.sample import format_unshared_spans, select_markers
from benchmarks.scorecard.scoring import LabelledDocument, Score, compute_score
from benchmarks.scorecard.tables import print_table, replace_cells


@cache
def read_documents_by_set():
    corpora = read_labelled_sets(get_shared_corpus("labelled"))
    return {corpus.name: corpus.documents for corpus in corpora}


@pytest.mark.parametrize(
    ("name", "min_recall", "max_lost"),
    [
        ("abstracts", 98, 0.5),
        ("citations", 78, 0.5),
        ("extractors", 95, 0.5),
        ("markdown", 96, 0.5),
        ("ocr", 20, 0.5),
        ("thai", 96, 0.5),
        ("gsm_symbolic", 0, 0.5),
        ("go", 0, 5),
        ("licences", 0, 10),
    ],
)
def test_default_rule_meets_targets(name, min_recall, max_lost):
    documents = read_documents_by_set()[name]
    dropped = undup.dedup([document.text for document in documents]).decisions["row"].to_pylist()
    score = compute_score(documents, range(len(documents)), set(dropped))
    assert (score.recall or 0) >= min_recall
    assert score.lost <= max_lost


def test_score_counts_remaining_duplicates_and_lost_contents():
    documents = [LabelledDocument("source", content, "") for content in "aaabbcdd"]
    assert compute_score(documents, range(8), {1, 3, 4}) == Score(50, 25, 37.5)
    assert compute_score(documents, [5], set()) == Score(None, 0, 0)


def test_sample_draws_equally_from_each_source():
    markers = [{"run": 0, "source": source} for source in "a" * 50 + "b" * 9 + "c"]
    selected = select_markers(markers, 7, random.Random(0))
    assert "".join(marker["source"] for marker in selected) == "aaabbbc"


def test_sample_quotes_unshared_words():
    assert format_unshared_spans([*"abcXdefY"], [*"abcZdef"]) == "b c «X» ¦ e f «Y»$"


def test_update_replaces_only_measured_cells():
    cells = print_table("Title", ["source"], [["go", "1"]])
    page = "|  | source | peer |\n|---|---|---|\n| go | 2 | 3 |\n\n| Set | source |\n| go | 4 |"
    assert replace_cells(page, cells) == page.replace("| 2 |", "| 1 |")
