"""The partitioned join against the plain reference."""

import dataclasses
import random

import numpy as np
import pytest
import reference
from corpora import generate_corpus, generate_rule
from reference_fingerprints import Holders
from reference_guard import list_ngrams
from samples import generate_text
from text_search import deduplicate_texts

from undup.config.rule import GUARDS, Rule
from undup.engine.executors.local_executor import LocalExecutor
from undup.join.budget import SearchBudget
from undup.schemas.decisions import KINDS

LARGE_BUDGET = SearchBudget(max_comparisons=10**6, min_comparisons=10**6)
TINY_BUDGET = SearchBudget(
    base_postings=6,
    postings_per_ngram=0,
    extra_postings=2,
    max_list_length=4,
    truncated_list_length=2,
    max_candidates=3,
    max_comparisons=2,
)


def get_keepers(pairs):
    return dict(zip(pairs.document.tolist(), pairs.keeper.tolist(), strict=True))


def generate_case(seed, guard):
    rng = random.Random(f"{seed} {guard}")
    texts, sources = generate_corpus(rng, rng.choice([20, 80]), parts=rng.random() < 0.25)
    references = rng.sample(range(len(texts)), rng.choice([0, 0, 8]))
    return texts, sources, generate_rule(rng, guard), references


def assert_same_drops(decisions, expected):
    keepers = get_keepers(decisions.dropped)
    assert keepers.keys() == expected.dropped.keys()
    assert all(keeper in expected.dropped[document] for document, keeper in keepers.items())
    assert np.flatnonzero(~decisions.is_kept).tolist() == sorted(keepers)
    assert not decisions.is_unproven.any()


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("seed", range(40))
def test_drops_equal_reference(seed, guard):
    case = generate_case(seed, guard)
    expected = reference.deduplicate_corpus(*case)
    decisions = deduplicate_texts(*case, budget=LARGE_BUDGET)
    assert_same_drops(decisions, expected)
    assert set(decisions.held.document.tolist()) == expected.held
    # Without extra postings, completeness depends on the shortest prefix being correct.
    decisions = deduplicate_texts(*case, budget=LARGE_BUDGET._replace(extra_postings=-(10**6)))
    assert_same_drops(decisions, expected)
    assert set(decisions.held.document.tolist()) == expected.held


@pytest.mark.parametrize("seed", range(9))
def test_drops_in_large_clusters_equal_reference(seed):
    rng = random.Random(seed)
    texts, sources = generate_corpus(rng, 250, cluster_sizes=[3, 130, 200])
    rule = Rule(
        prefer=tuple(rng.sample("ad", seed % 2)), exempt=tuple(rng.sample("ad", seed % 3 // 2))
    )
    expected = reference.deduplicate_corpus(texts, sources, rule)
    decisions = deduplicate_texts(texts, sources, rule, budget=LARGE_BUDGET)
    assert_same_drops(decisions, expected)
    assert set(decisions.held.document.tolist()) == expected.held


@pytest.mark.parametrize("word_count", [40, 200])
def test_template_instances_are_proven_with_linear_work(word_count):
    words, postings_read = generate_text(0, word_count).split(), []
    for count in (1000, 4000):
        texts = [
            " ".join([*words[:20], generate_text(1 + n, 3), *words[20:]]) for n in range(count)
        ]
        decisions = deduplicate_texts(texts)
        assert decisions.is_kept.all()
        assert len(decisions.held.document) == count - 1
        assert not decisions.is_unproven.any()
        postings_read.append(decisions.postings_read)
    assert postings_read[1] <= 4.5 * postings_read[0]


@pytest.mark.parametrize("word_count", [60, 200])
def test_large_cluster_within_template_is_dropped(word_count):
    template = generate_text(0, word_count)
    instances = [f"{template} {generate_text(1 + n, 16)}" for n in range(500)]
    payload = generate_text(1000, 12)
    variants = [f"{template} {payload} at {10 + n // 50}:{10 + n % 50}" for n in range(200)]
    decisions = deduplicate_texts(instances + variants)
    assert np.flatnonzero(decisions.is_kept).tolist() == list(range(501))


@pytest.mark.parametrize(("reference_count", "word_count"), [(120, 130), (127, 128), (300, 12)])
def test_reference_is_found_across_length_classes(reference_count, word_count):
    words = generate_text(0, 300).split()
    texts = [" ".join(words[:reference_count]), " ".join(words[:word_count])]
    assert get_keepers(deduplicate_texts(texts, reference=[0]).dropped) == {1: 0}


@pytest.mark.parametrize("seed", range(30))
def test_exhausted_budget_keeps_document_as_unproven(seed):
    texts, sources, rule, _ = generate_case(seed, GUARDS[seed % len(GUARDS)])
    rule = dataclasses.replace(rule, prefer=(), exempt=())
    decisions = deduplicate_texts(texts, sources, rule, budget=TINY_BUDGET)
    documents = [reference.Document(*pair, rule) for pair in zip(texts, sources, strict=True)]
    corpus = reference.compute_corpus_statistics(
        [document for document in documents if not document.is_blank], rule
    )
    keepers, kept, holders = get_keepers(decisions.dropped), [], Holders(rule)
    for index in sorted(range(len(texts)), key=lambda index: -len(documents[index].tokens)):
        a = documents[index]
        eligible = holders.find_eligible(a.fingerprints, a.source)
        if all(other.content != a.content for other in documents[:index]):
            holders.add_document(index, a.fingerprints, is_last_tier=True)
        qualifying = [
            other
            for other in kept
            if (not a.is_blank and documents[other].content == a.content)
            or (
                other in eligible
                and reference.is_contained(documents[other], a, rule)
                and reference.guard_passes(a, documents[other], corpus, rule)
            )
        ]
        if index not in keepers:
            assert decisions.is_unproven[index] or not qualifying
            kept.append(index)
        elif all(other.content != a.content for other in documents[:index]):
            assert keepers[index] in qualifying
        assert decisions.is_kept[keepers.get(index, index)]


@pytest.mark.parametrize("seed", range(12))
def test_decisions_are_independent_of_partitioning(seed):
    texts, sources, rule, references = generate_case(seed, "source")
    budget = TINY_BUDGET if seed % 2 else SearchBudget()
    results = []
    for executor in (
        LocalExecutor(1),
        LocalExecutor(7, task_memory_bytes=40_000),
        LocalExecutor(2, task_memory_bytes=4_000),
    ):
        decisions = deduplicate_texts(texts, sources, rule, references, budget, executor=executor)
        results.append(dataclasses.asdict(decisions))
    np.testing.assert_equal(results[1:], [results[0]] * 2)


@pytest.mark.parametrize("seed", range(10))
def test_measures_equal_reference(seed):
    texts, sources, rule, references = generate_case(seed, "source")
    decisions = deduplicate_texts(texts, sources, rule, references)
    documents = [reference.Document(*pair, rule) for pair in zip(texts, sources, strict=True)]
    assert len(decisions.dropped.document)
    for pairs in (decisions.dropped, decisions.held):
        for row, (document, keeper) in enumerate(get_keepers(pairs).items()):
            a, b = documents[document], documents[keeper]
            shared, kind = len(a.ngrams & b.ngrams), KINDS[pairs.kind[row]]
            assert pairs.novel_words[row] == len(set(a.tokens) - set(b.tokens))
            assert (kind == "copy") == (a.content == b.content)
            if kind != "copy":
                assert pairs.containment[row] == shared / len(a.ngrams)
                assert pairs.jaccard[row] == shared / len(a.ngrams | b.ngrams)
                assert (kind == "excerpt") == (
                    tuple(a.tokens) in list_ngrams(b.tokens, len(a.tokens))
                )


@pytest.mark.parametrize("texts", [[], [""], ["", " "], ["one"]])
def test_corpus_without_ngrams_is_kept(texts):
    assert deduplicate_texts(texts).is_kept.tolist() == [True] * len(texts)


def test_text_quoted_with_a_mark_on_each_line_is_dropped():
    """The marks leave 5/6 of the n-grams intact, but only about half of the anchors."""
    texts = [generate_text(seed, 600) for seed in range(20)]
    quotations = [
        " ".join(f"> {word}" if index % 12 == 0 else word for index, word in enumerate(words))
        for words in map(str.split, texts)
    ]
    assert get_keepers(deduplicate_texts(quotations + texts).dropped) == {
        20 + index: index for index in range(20)
    }


def test_long_chain_is_resolved_completely():
    tokens = generate_text(0, 30_000).split()
    windows = [" ".join(tokens[start : start + 100]) for start in range(0, 29_900, 10)]
    decisions = deduplicate_texts(windows, rule=Rule(guard="off"))
    assert np.flatnonzero(decisions.is_kept).tolist() == list(range(0, len(windows), 3))
    assert not decisions.is_unproven.any()


def generate_half_containers(text, copies):
    """Longer documents, each with half of the text."""
    tokens = text.split()
    halves = [tokens[: len(tokens) // 2 + 2], tokens[len(tokens) // 2 :]] * copies
    return [" ".join([*half, generate_text(100 + n, 200)]) for n, half in enumerate(halves)]


@pytest.mark.parametrize(
    "budget", [SearchBudget(), SearchBudget(max_list_length=0)], ids=["complete", "truncated"]
)
def test_keeper_is_found_despite_hash_collision(text_with_hash_collision, budget):
    text = f"{text_with_hash_collision} {generate_text(0)}"
    decisions = deduplicate_texts(
        [f"{text} more", text, *generate_half_containers(generate_text(0), 4)], budget=budget
    )
    assert get_keepers(decisions.dropped) == {1: 0}
