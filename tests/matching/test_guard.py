"""The guard's kernels against the plain reference, on pairs generated near its thresholds."""

import random
from collections import Counter
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import reference
import reference_guard

from undup.config.rule import Rule
from undup.matching.comparison import DUPLICATE
from undup.matching.document_batch import DocumentBatch
from undup.matching.pair_comparison import search_pairs
from undup.matching.parameters import SourceMatchParameters
from undup.schemas.annotations import (
    BOILERPLATE,
    CORPUS_BOILERPLATE,
    DOCUMENT_FREQUENCY_MASK,
)
from undup.schemas.decisions import EXCERPT
from undup.schemas.reasons import REASON_DESCRIPTIONS, unpack_evidence
from undup.schemas.texts import Texts
from undup.text.tokenizer import tokenize_texts

REASON_NAMES = list(REASON_DESCRIPTIONS)
WORDS = ["".join(letters) for letters in product("bcdfghklpqrvxz", repeat=3)]
DATE_WORDS = ["3", "17,", "2024", "12:30", "9:05", "2024-05-01", "May", "jan.", "PM", "Mon,", "年"]


class ComparedPair(NamedTuple):
    seed: int
    expected_reason: str
    reason: str
    is_duplicate: bool
    is_duplicate_without_reason: bool
    is_excerpt_kind: bool
    has_evidence_in_bounds: bool


def generate_vocabulary(rng):
    size = rng.choice([4, 12, 60, 2000, 2000, 2000])
    classes = [WORDS, list(map(str, range(size))), list("=+()<"), list("กขคงจฉชซ"), DATE_WORDS]
    classes.append(["not", "isn't", "не", "不", "two", "five", "half"])
    weights = [10, *rng.choices([0, 0, 1, 6], k=3), *rng.choices([0, 0, 0.3, 2], k=2)]
    return [rng.choice(tokens) for tokens in rng.choices(classes, weights, k=size)]


def apply_edits(rng, words, vocabulary):
    words, sizes = list(words), rng.choice([[1], [0, 1, 1, 1, 1, 2], [0, 1, 2, 3, 4, 8, 33, 300]])
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3, 6])):
        start = rng.choice([0, len(words), len(words) // 2, *[rng.randint(0, len(words))] * 3])
        stop = start + min(rng.choice(sizes), 40)
        words[start:stop] = rng.choices(vocabulary, k=rng.choice(sizes))
    if rng.random() < 0.15 and words:
        term, replacement = rng.choice(words), rng.choice(vocabulary)
        replacement = rng.choice([replacement, replacement, ""])
        words = [replacement if word == term and rng.random() < 0.7 else word for word in words]
    if rng.random() < 0.1:
        start = rng.randint(0, len(words))
        middle, stop = start + rng.choice([1, 2, 20]), start + rng.choice([2, 3, 50])
        words[start:stop] = words[middle:stop] + words[start:middle]
    return words


def generate_cluster(rng):
    """Return variants of one text, and pages that make the variants' headers boilerplate."""
    vocabulary = generate_vocabulary(rng)
    text = rng.choices(vocabulary, k=rng.choice([6, 20, 60, 150, 400]))
    sites = [rng.choices(vocabulary, k=rng.randint(2, 12)) for _ in range(6)]
    members, kind = [text], rng.choice(["edits", "edits", "dates", "slots", "sites", "sites"])
    position = rng.choice([0, len(text) // 2, len(text)])
    for _ in range(rng.choice([1, 2, 5] if kind == "sites" else [1, 2, 5, 14, 40])):
        if kind in ("dates", "slots"):
            values = DATE_WORDS if kind == "dates" else vocabulary
            payload = rng.choices(values, k=rng.choice([1, 1, 2, 2, 3, 5, 9]))
            members.append(text[:position] + payload + text[position:])
        else:
            original = rng.choice([text, text, rng.choice(members)])
            members.append(apply_edits(rng, original, vocabulary))
    pages = []
    if kind == "sites":
        members = [rng.choice(sites) + words + rng.choice(sites) for words in members]
        pages = [[*site, word] for site in sites for word in WORDS[: rng.choice([3, 30, 30])]]
    separators = [rng.choice([" ", " ", " ", "; "]) for _ in members]
    return list(map(str.join, separators, members)), list(map(" ".join, pages))


def build_annotations(document, statistics):
    annotations = [
        min(statistics.document_frequencies[ngram], DOCUMENT_FREQUENCY_MASK)
        + CORPUS_BOILERPLATE * (ngram in statistics.corpus_boilerplate)
        + BOILERPLATE * (ngram in statistics.boilerplate)
        for ngram in document.fingerprints.all
    ]
    return np.array(annotations, np.uint16)


def compare_pair(seed, texts, documents, statistics, rule):
    annotations = [build_annotations(document, statistics) for document in documents]
    tokenized = tokenize_texts(Texts.from_strings(texts), rule.get_tokenizer_options())
    batch = DocumentBatch(
        tokenized.hashes,
        tokenized.offsets,
        tokenized.token_counts,
        np.concatenate(annotations),
        np.cumsum([0, *map(len, annotations)]),
    )
    parameters = SourceMatchParameters.from_rule(rule, [""], np.zeros(2, np.int32))
    # Only a document's first pair is measured, so the repeat takes the path that stops early.
    pairs = np.array([0, 0]), np.array([1, 1])
    verdicts, _, comparisons = search_pairs(batch, *pairs, parameters, skips_dropped=False)
    document, keeper = documents
    evidence_stops = np.add(*unpack_evidence(comparisons.evidence))[0]
    return ComparedPair(
        seed,
        reference_guard.evaluate_guard(document, keeper, statistics, rule),
        REASON_NAMES[comparisons.reason[0]],
        comparisons.verdict[0] == DUPLICATE,
        verdicts[1] == DUPLICATE,
        comparisons.kind[0] == EXCERPT,
        (evidence_stops <= [len(document.tokens), len(keeper.tokens)]).all(),
    )


@cache
def compare_random_pairs():
    pairs = []
    for seed in range(700):
        rng = random.Random(seed)
        rule = Rule(
            threshold=rng.choice([0.05, 0.4, 0.75]),
            min_shared=rng.choice([1, 10, 10, 10]),
            ngram=rng.choice([1, 2, 3, 3, 3, 3, 5, 9]),
            guard=rng.choice(["source"] * 5 + ["corpus", "corpus", "strict", "off"]),
            frame_share=rng.choice([0.001, 0.001, 0.5]),
            frame_min=rng.choice([1, 3, 8, 8]),
            tokenizer=rng.choice(["unicode"] * 4 + ["whitespace"]),
        )
        texts, pages = generate_cluster(rng)
        documents = [reference.Document(text, rng.choice("xy"), rule) for text in texts + pages]
        statistics = reference.compute_corpus_statistics(documents[rng.randint(0, 1) :], rule)
        for _ in range(min(len(texts), 8)):
            first, second = rng.sample(range(len(texts)), 2)
            document, keeper = documents[first], documents[second]
            if document.content != keeper.content and reference.is_contained(
                keeper, document, rule
            ):
                pair_texts = texts[first], texts[second]
                pairs.append(compare_pair(seed, pair_texts, (document, keeper), statistics, rule))
    return pairs


def test_reason_and_verdict_equal_reference():
    for pair in compare_random_pairs():
        assert pair.reason == pair.expected_reason, pair.seed
        assert pair.is_duplicate == (pair.reason in reference_guard.DUPLICATE_REASONS), pair.seed


def test_stopping_early_gives_the_same_verdict():
    for pair in compare_random_pairs():
        assert pair.is_duplicate_without_reason == pair.is_duplicate, pair.seed


def test_kind_is_excerpt_only_for_consecutive_tokens():
    for pair in compare_random_pairs():
        expected = pair.expected_reason in ("excerpt", "same_tokens")
        assert pair.is_excerpt_kind == expected, pair.seed


def test_evidence_is_within_both_texts():
    assert all(pair.has_evidence_in_bounds for pair in compare_random_pairs())


def test_random_pairs_cover_every_reason():
    counts = Counter(pair.reason for pair in compare_random_pairs())
    assert all(counts[name] >= 10 for name in REASON_NAMES[1:]), counts
