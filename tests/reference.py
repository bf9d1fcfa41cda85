"""The whole rule in plain Python sets: slow, and short enough to check by reading."""

import math
import string
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from reference_fingerprints import Fingerprints, Holders
from reference_guard import CorpusStatistics, guard_passes, list_ngrams
from reference_tokenizer import normalize_for_copies, tokenize_text

from undup.config.rule import Rule

MIN_FUZZY_PART_TOKENS = 12
EVALUATION_SPLITS = ("test", "validation")
DEFAULT_RULE = Rule()


def compute_min_count(count, fraction):
    return math.ceil(count * fraction - 1e-9)


def get_exact_parts(segments):
    """Return the answers and attachments, without trailing whitespace and with CRLF as LF."""
    normalized = (
        (name, text.rstrip(string.whitespace).replace("\r\n", "\n"))
        for name, text in segments
        if name and name.endswith(" (exact)")
    )
    return tuple((name, text) for name, text in normalized if text)


class Document:
    def __init__(self, text, source, rule):
        segments = [(None, text)] if isinstance(text, str) else text
        self.source = source
        named_tokens = tuple(
            (name, token)
            for name, part in segments
            for token in tokenize_text(part, rule.tokenizer)
        )
        self.exact_parts = get_exact_parts(segments)
        words = named_tokens
        if rule.tokenizer == "unicode":
            words = tuple(
                (name, word)
                for name, part in segments
                for word in normalize_for_copies(part).split()
            )
        self.is_blank = not words
        self.content = words, self.exact_parts
        self.tokens = [token for _, token in named_tokens]
        self.ngrams = set(list_ngrams(self.tokens, rule.ngram))
        self.fingerprints = Fingerprints(text, self.tokens, rule)
        self.parts = {name: [] for name, _ in segments}
        for name, token in named_tokens:
            self.parts.setdefault(name, []).append(token)


@dataclass
class Result:
    dropped: dict = field(default_factory=dict)
    """For each dropped document, every kept document that may be named as its keeper."""
    held: set = field(default_factory=set)


def find_boilerplate(documents, rule):
    frequencies = count_document_frequencies(documents)
    distinct_texts = len({document.content for document in documents})
    min_frequency = max(compute_min_count(distinct_texts, rule.frame_share), rule.frame_min)
    return {gram for gram, count in frequencies.items() if count >= min_frequency}


def count_document_frequencies(documents):
    distinct_texts = {document.content: document for document in documents}
    return Counter(
        gram for document in distinct_texts.values() for gram in document.fingerprints.all
    )


def compute_corpus_statistics(documents, rule):
    """Return the document frequencies and boilerplate of `documents`, which the guard uses."""
    by_source = defaultdict(list)
    for document in documents:
        by_source[document.source].append(document)
    corpus_boilerplate = find_boilerplate(documents, rule)
    boilerplate = corpus_boilerplate.union(
        *(find_boilerplate(group, rule) for group in by_source.values())
    )
    return CorpusStatistics(count_document_frequencies(documents), corpus_boilerplate, boilerplate)


def contains_part(part, keeper_part, threshold, ngram):
    if len(part) < max(MIN_FUZZY_PART_TOKENS, ngram):
        return part == keeper_part
    ngrams = set(list_ngrams(part, ngram))
    return len(ngrams & set(list_ngrams(keeper_part, ngram))) >= compute_min_count(
        len(ngrams), threshold
    )


def is_contained(keeper, document, rule):
    threshold = rule.get_threshold(document.source)
    return (
        document.exact_parts == keeper.exact_parts
        and len(document.ngrams & keeper.ngrams)
        >= max(compute_min_count(len(document.ngrams), threshold), rule.min_shared)
        and (rule.max_ratio is None or len(keeper.tokens) <= rule.max_ratio * len(document.tokens))
        and all(
            contains_part(part, keeper.parts.get(name, []), threshold, rule.ngram)
            for name, part in document.parts.items()
            if name is not None
        )
    )


def deduplicate_corpus(texts, sources=None, rule=DEFAULT_RULE, reference=(), splits=(), keep_by=()):
    """`keep_by` has a (value of each document, direction) pair for each field."""
    sources = [""] * len(texts) if sources is None else sources
    splits = splits or [None] * len(texts)
    reference = set(reference)
    documents = [Document(*pair, rule) for pair in zip(texts, sources, strict=True)]
    indices = [index for index, document in enumerate(documents) if not document.is_blank]
    evaluation = {
        n: (splits[n], sources[n]) for n in range(len(texts)) if splits[n] in EVALUATION_SPLITS
    }
    corpus = compute_corpus_statistics([documents[index] for index in indices], rule)

    def compute_rank(index):
        document = documents[index]
        if index in reference:
            tier = (0,)
        elif index in evaluation:
            tier = (1, evaluation[index])
        else:
            tier = (2, [*rule.prefer, document.source].index(document.source))
        values = [
            (1,)
            if column[index] is None or index in reference
            else (0, -column[index] if direction == "desc" else column[index])
            for column, direction in keep_by
        ]
        return tier, values, -len(document.tokens), index

    def may_keep(keeper, index):
        """A document of an evaluation split is dropped only for a keeper in the same split."""
        return index not in evaluation or evaluation.get(keeper) == evaluation[index]

    result, kept, first_copy, first_in_split, representatives = Result(), [], {}, {}, {}
    last_tier = max((compute_rank(index)[0] for index in range(len(texts))), default=None)
    holders, droppable = Holders(rule), set()
    for index in sorted(indices, key=compute_rank):
        document = documents[index]
        first = first_copy.setdefault(document.content, index)
        if not may_keep(first, index):
            first = first_in_split.setdefault((document.content, evaluation[index]), index)
        representatives[index] = first
        kept_copies = {other for other in kept if representatives[other] == first}
        if index in reference:
            keepers = set()
        elif kept_copies or document.source in rule.exempt:
            keepers = kept_copies
        elif first != index:
            keepers = result.dropped[first]
        else:
            containers = [
                keeper
                for keeper in holders.find_eligible(document.fingerprints, document.source)
                & {*kept}
                if may_keep(keeper, index) and is_contained(documents[keeper], document, rule)
            ]
            keepers = {
                keeper
                for keeper in containers
                if guard_passes(document, documents[keeper], corpus, rule)
            }
            if containers and not keepers:
                result.held.add(index)
        is_exempt_copy = document.source in rule.exempt and index not in reference
        if first == index or (is_exempt_copy and first in droppable):
            droppable.discard(first)  # Only the first exempt copy can replace it.
            holders.add_document(index, document.fingerprints, compute_rank(index)[0] == last_tier)
        if first == index and index not in reference and document.source not in rule.exempt:
            droppable.add(index)
        if keepers:
            result.dropped[index] = keepers
        else:
            kept.append(index)
    return result
