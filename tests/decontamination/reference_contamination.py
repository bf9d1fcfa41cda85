"""docs/decontaminate.md in plain Python, for one benchmark of questions and plain documents.

It omits choices, punctuation variants, unspaced scripts and generic items, which have examples.
"""

import math
from collections import Counter
from fractions import Fraction

from reference_tokenizer import tokenize_with_kinds

NGRAM_LENGTH, SEED_LENGTH = 3, 6


def list_tokens(text):
    tokens = tokenize_with_kinds(text)
    return tuple(token for token, kind in tokens if kind != "symbol" or token in "+=^<×÷")


def list_ngrams(tokens, length):
    return [tokens[start : start + length] for start in range(len(tokens) - length + 1)]


def count_items(items, length):
    return Counter(ngram for item in set(items) for ngram in set(list_ngrams(item, length)))


def find_covered_positions(tokens, length, counts, min_count):
    ngrams = enumerate(list_ngrams(tokens, length))
    starts = [start for start, ngram in ngrams if counts[ngram] >= min_count]
    return {start + shift for start in starts for shift in range(length)}


def list_own_ngrams(tokens, length, shared_positions):
    """Return the (start, n-gram) pairs without a shared token."""
    return [
        (start, ngram)
        for start, ngram in enumerate(list_ngrams(tokens, length))
        if shared_positions.isdisjoint(range(start, start + length))
    ]


def count_in_best_passage(document, evidence, seeds, window_length):
    windows = (document[start : start + window_length] for start in range(len(document)))
    return max(
        (
            len(evidence.intersection(list_ngrams(window, NGRAM_LENGTH)))
            for window in windows
            if seeds.intersection(list_ngrams(window, SEED_LENGTH))
        ),
        default=0,
    )


def trim_template(item, template_positions, min_length):
    own = [position for position in range(len(item)) if position not in template_positions]
    trimmed = item[own[0] : own[-1] + 1] if own else ()
    return trimmed if len(trimmed) >= min_length else item


def find_matches(texts, questions, threshold=0.75, min_shared=8):
    """Return the score by (document, item), and the items that are too short."""
    documents, items = list(map(list_tokens, texts)), list(map(list_tokens, questions))
    min_count = 3 if len(set(items)) > 2 else 2
    min_template_count = max(min_count, math.ceil(0.2 * len(set(items))))
    ngram_counts, seed_counts = count_items(items, NGRAM_LENGTH), count_items(items, SEED_LENGTH)
    scores, short_items, min_length = {}, [], min_shared + NGRAM_LENGTH - 1
    for index, item in enumerate(items):
        template = find_covered_positions(item, NGRAM_LENGTH, ngram_counts, min_template_count)
        shared = template | find_covered_positions(item, SEED_LENGTH, seed_counts, min_count)
        own_ngrams = list_own_ngrams(item, NGRAM_LENGTH, shared)
        evidence = {ngram for _, ngram in own_ngrams}
        seeds = {seed for _, seed in list_own_ngrams(item, SEED_LENGTH, shared)}
        if seeds and len(evidence) >= min_shared:
            window_length = 2 * (own_ngrams[-1][0] + NGRAM_LENGTH - own_ngrams[0][0])
            for row, document in enumerate(documents):
                count = count_in_best_passage(document, evidence, seeds, window_length)
                if count >= max(min_shared, Fraction(str(threshold)) * len(evidence)):
                    scores[row, index] = count / len(evidence)
            continue
        text = trim_template(item, template, min_length)
        is_identifiable = len(text) >= min_length and any(
            seed_counts[seed] < min_template_count for seed in list_ngrams(text, SEED_LENGTH)
        )
        short_items += [index] * (not is_identifiable)
        for row, document in enumerate(documents):
            if document == item != () or (
                is_identifiable and text in list_ngrams(document, len(text))
            ):
                scores[row, index] = 1.0
    return scores, short_items
