"""Fingerprints and eligibility in plain Python. `docs/rule.md` states the same in prose."""

import math
from collections import defaultdict

from undup.schemas.texts import Texts
from undup.text.tokenizer import tokenize_texts

MIN_LONG_TOKENS = 128
MAX_RARE_HOLDERS = 80


def is_exhaustive(rule, source):
    return rule.get_guard(source) == "off" or rule.ngram < 3 or rule.min_shared + rule.ngram <= 12


def uses_anchors(rule):
    return not any(is_exhaustive(rule, source) for source in ("", *rule.sources))


def list_anchor_positions(text, rule):
    """Of each 7 consecutive 6-grams, select those with the smallest key, a hash of their tokens."""
    batch = tokenize_texts(Texts.from_strings([text]), rule.get_tokenizer_options())
    hashes = batch.get_tokens(0).tolist()
    keys = [
        sum(
            value * 0x9E3779B1 ** (6 - index)
            for index, value in enumerate(hashes[start : start + 6])
        )
        % 2**32
        for start in range(len(hashes) - 5)
    ]
    windows = [range(start, start + 7) for start in range(len(keys) - 6)]
    minima = [min(keys[window.start : window.stop]) for window in windows]
    return sorted(
        {
            p
            for window, minimum in zip(windows, minima, strict=True)
            for p in window
            if keys[p] == minimum
        }
    )


def index_first_positions(tokens, size, positions, tag=()):
    first_positions = {}
    for position in positions:
        first_positions.setdefault((*tag, *tokens[position : position + size]), position)
    return first_positions


class Fingerprints:
    """`ngrams` and `anchors` map each fingerprint to its first position, in order of position."""

    def __init__(self, text, tokens, rule):
        positions = range(len(tokens) - rule.ngram + 1)
        self.is_long = uses_anchors(rule) and len(tokens) >= MIN_LONG_TOKENS
        sampled = [p for p in positions if not self.is_long or p < 8 or p >= len(positions) - 8]
        self.ngrams = index_first_positions(tokens, rule.ngram, sampled)
        anchor_positions = list_anchor_positions(text, rule) if uses_anchors(rule) else []
        self.anchors = index_first_positions(tokens, 6, anchor_positions, tag=[None])
        self.all = [*self.ngrams, *self.anchors]


def scale_count(count, fraction):
    return max(math.floor(count * fraction + 1e-9), 1)


def find_eligible_by(fingerprints, holders, max_missing, threshold):
    """Return the earlier documents that are eligible by one kind of fingerprint."""
    rare = [holders[f] for f in fingerprints if len(holders[f]) <= MAX_RARE_HOLDERS]
    common = [holders[f] for f in fingerprints if len(holders[f]) > MAX_RARE_HOLDERS]

    def is_eligible(keeper):
        overlap = sum(keeper in documents for documents in rare)
        votes = sum(keeper in documents[:2] for documents in common)
        return len(rare) - overlap <= max_missing and (
            overlap >= scale_count(len(rare), 2 / 5 * threshold)
            or votes >= max(len(common) // 4, 1)
            or any(keeper in documents[:2] for documents in sorted(common, key=len)[:4])
        )

    return set(filter(is_eligible, set().union(*rare, *(documents[:2] for documents in common))))


class Holders:
    """For each fingerprint, the documents so far that have it and could be keepers, by rank."""

    def __init__(self, rule):
        self.rule, self.documents, self.by_fingerprint = rule, set(), defaultdict(list)

    def add_document(self, index, fingerprints, is_last_tier):
        self.documents.add(index)
        ngrams = [] if fingerprints.is_long else fingerprints.ngrams
        anchors = fingerprints.anchors if fingerprints.is_long or not is_last_tier else []
        for fingerprint in [*ngrams, *anchors]:
            self.by_fingerprint[fingerprint].append(index)

    def find_eligible(self, fingerprints, source):
        if is_exhaustive(self.rule, source):
            return set(self.documents)
        threshold, (anchors, ngrams) = (
            self.rule.get_threshold(source),
            (fingerprints.anchors, fingerprints.ngrams),
        )
        max_missing = len(anchors) - scale_count(len(anchors), 2 / 5 * threshold)
        eligible = find_eligible_by(anchors, self.by_fingerprint, max_missing, threshold)
        if not fingerprints.is_long:
            min_overlap = max(math.ceil(len(ngrams) * threshold - 1e-9), self.rule.min_shared)
            eligible |= find_eligible_by(
                ngrams, self.by_fingerprint, len(ngrams) - min_overlap, threshold
            )
        return eligible
