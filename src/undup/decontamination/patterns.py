"""The forms in which each item of one benchmark is searched for."""

import math
import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from undup.config.decontamination import ContaminationRule
from undup.decontamination.evidence import (
    Evidence,
    SharedText,
    collect_evidence,
    find_shared_text,
    select_verbatim_ranges,
)
from undup.decontamination.items import Benchmark, Item
from undup.decontamination.ngram_keys import (
    HASH_MASK,
    NGRAM_LENGTH,
    SEED_LENGTH,
    build_keys,
    hash_ranges,
    hash_sequences,
)
from undup.decontamination.search import Patterns
from undup.decontamination.sequences import Sequences, concatenate_sequences, tokenize_strings
from undup.errors import InputError
from undup.kernels.arrays import F64, I64, U64, Bools
from undup.text.characters import CharacterClass, classify_character
from undup.text.token_classes import LETTER

WINDOW_FACTOR = 2
"""A passage has at most this many times the tokens of its item."""

_PUNCTUATION = string.punctuation + "‘’"
_PUNCTUATION_EDITS: list[Mapping[int, int | None]] = [
    str.maketrans("", "", _PUNCTUATION),
    str.maketrans("", "", _PUNCTUATION.replace("_", "")),
    str.maketrans(_PUNCTUATION, " " * len(_PUNCTUATION)),
]
_SIGNIFICANT_PUNCTUATION = re.compile(r"[+=^<]|[!-/:-@\[-`{-~‘’](?<=[^ \n].)[^\W_]|[-*/] *\d")
"""Punctuation whose removal may change a token."""
_WORDS_PER_SIGNIFICANT_PUNCTUATION = 25
"""With less punctuation than this, a copy without any is within the default threshold."""


class Forms(NamedTuple):
    """Each matches a document or turn that has exactly its tokens."""

    hashes: U64
    items: I64
    lengths: I64
    prompt_lengths: I64
    """The tokens before the answer."""


class BenchmarkPatterns(NamedTuple):
    patterns: Patterns
    pattern_items: I64
    seed_keys: U64
    forms: Forms
    word_counts: F64
    """By item: the length of its question."""


class _Candidates(NamedTuple):
    """Token sequences that may become patterns. The first are the questions, in item order."""

    sequences: Sequences
    items: I64
    allows_verbatim: Bools

    def add_texts(
        self, texts: Sequence[tuple[int, str]], rule: ContaminationRule, allows_verbatim: Bools
    ) -> "_Candidates":
        """Add the (item, text) pairs whose tokens are new for their item.

        `allows_verbatim` is indexed by item.
        """
        sequences = tokenize_strings([text for _, text in texts], rule.get_tokenizer_options())
        items = np.array([item for item, _ in texts], np.int64)
        keys = np.concatenate([hash_sequences(self.sequences), hash_sequences(sequences)])
        keys += np.concatenate([self.items, items]).astype(np.uint64)
        new = np.sort(np.unique(keys, return_index=True)[1]) - len(self.items)
        new = new[new >= 0]
        return _Candidates(
            concatenate_sequences([self.sequences, sequences.select_sequences(new)]),
            np.concatenate([self.items, items[new]]),
            np.concatenate([self.allows_verbatim, allows_verbatim[items[new]]]),
        )


class _Analysis(NamedTuple):
    shared: SharedText
    evidence: Evidence
    is_scored: Bools
    """By candidate: whether it has enough evidence to be matched with changes."""


def build_patterns(benchmark: Benchmark, rule: ContaminationRule) -> BenchmarkPatterns:
    """Raises `InputError` if no question has an n-gram."""
    items = benchmark.items
    questions = tokenize_strings([item.question for item in items], rule.get_tokenizer_options())
    if questions.get_lengths().max(initial=0) < NGRAM_LENGTH:
        raise InputError(
            f"The benchmark {benchmark.name} has no usable item: no question in "
            f"{', '.join(map(repr, benchmark.fields.question))} has {NGRAM_LENGTH} words. "
            f"Name the question's field with --item-question {benchmark.name}=FIELD."
        )
    question_hashes = hash_sequences(questions).tolist()
    group_by_key: dict[tuple[int, frozenset[str]], int] = {}
    keys = zip(question_hashes, (frozenset(item.choices) for item in items), strict=True)
    groups = np.array([group_by_key.setdefault(key, len(group_by_key)) for key in keys])
    group_counts = Counter(question_hash for question_hash, _ in group_by_key)
    is_unique = np.array([group_counts[question_hash] == 1 for question_hash in question_hashes])
    del group_by_key
    tokens_per_word = _estimate_tokens_per_word(items, questions)
    min_counts = np.ceil(rule.min_shared * tokens_per_word).astype(np.int64)

    lengths = questions.get_lengths()
    is_long = lengths >= min_counts + NGRAM_LENGTH - 1

    variants = _list_variants(items, np.flatnonzero(is_long), _WORDS_PER_SIGNIFICANT_PUNCTUATION)
    candidates = _Candidates(questions, np.arange(len(items)), is_unique)
    candidates = candidates.add_texts(variants, rule, is_unique)
    analysis = _analyze_candidates(candidates, groups, min_counts)
    is_weak, candidate_count = ~analysis.is_scored[: len(items)], len(candidates.items)
    # A weak item must occur unchanged, so any punctuation matters.
    variants = _list_variants(items, np.flatnonzero(is_weak & is_long), math.inf)
    weak_items = np.flatnonzero(is_weak).tolist()
    texts = [(index, text) for index in weak_items for text in _append_choices(items[index])]
    if variants or texts:
        candidates = candidates.add_texts(variants, rule, is_unique)
        candidates = candidates.add_texts(texts, rule, np.ones_like(is_unique))
    if len(candidates.items) > candidate_count:
        del analysis
        analysis = _analyze_candidates(candidates, groups, min_counts)
    # A question that other items ask with other choices is not its item.
    texts += [(index, items[index].question) for index in weak_items if is_unique[index]]
    return BenchmarkPatterns(
        *_select_patterns(candidates, analysis, min_counts[candidates.items], rule.threshold),
        _build_forms(items, [(index, text) for index, text in texts if lengths[index]], rule),
        lengths / tokens_per_word,
    )


def _estimate_tokens_per_word(items: Sequence[Item], questions: Sequences) -> F64:
    """A word is about two Han or kana tokens, or four letters of a script such as Thai."""
    texts = {
        index: item.question for index, item in enumerate(items) if not item.question.isascii()
    }
    letters = dict.fromkeys(
        ord(character)
        for character in set().union(*texts.values())
        if character.isalpha() and classify_character(character) == CharacterClass.STANDALONE
    )
    extra_counts = np.zeros(len(items))
    for index, text in texts.items() if letters else ():
        thai_count = np.count_nonzero(questions.get_tokens(index) & LETTER)
        extra_counts[index] = len(text) - len(text.translate(letters)) + 2 * thai_count
    tokens_per_word: F64 = 1 + extra_counts / questions.get_lengths().clip(1)
    return tokens_per_word


def _list_variants(
    items: Sequence[Item], indices: I64, max_words_per_punctuation: float
) -> list[tuple[int, str]]:
    """Return the selected questions as they read once their punctuation is deleted or blanked."""
    variants = []
    for index in indices.tolist():
        question = items[index].question
        count = len(_SIGNIFICANT_PUNCTUATION.findall(question))
        if count and count * max_words_per_punctuation > len(question.split()):
            texts = dict.fromkeys(map(question.translate, _PUNCTUATION_EDITS))
            variants += [(index, text) for text in texts]
    return variants


def _append_choices(item: Item) -> list[str]:
    """Return the question followed by its choices: without labels, lettered and numbered."""
    label_lists = ([""] * len(item.choices), string.ascii_uppercase, range(1, 100))
    return [
        "\n".join([item.question, *map("{}: {}".format, labels, item.choices)])
        for labels in (label_lists if item.choices else ())
    ]


def _build_forms(
    items: Sequence[Item], prompts: Sequence[tuple[int, str]], rule: ContaminationRule
) -> Forms:
    """Return a form for each (item, text) of `prompts`, and then for each with its answer."""
    texts = [text for _, text in prompts]
    texts += [f"{text}\n{items[index].answer}" for index, text in prompts]
    sequences = tokenize_strings(texts, rule.get_tokenizer_options())
    form_items, lengths = (
        np.array([index for index, _ in prompts], np.int64),
        sequences.get_lengths(),
    )
    return Forms(
        hash_sequences(sequences),
        np.tile(form_items, 2),
        lengths,
        np.tile(lengths[: len(prompts)], 2),
    )


def _analyze_candidates(candidates: _Candidates, groups: I64, min_counts: I64) -> _Analysis:
    shared = find_shared_text(candidates.sequences, groups[candidates.items])
    evidence = collect_evidence(candidates.sequences, shared.is_shared)
    has_enough = evidence.ngrams.get_lengths() >= min_counts[candidates.items]
    return _Analysis(shared, evidence, has_enough & evidence.has_seed)


def _select_patterns(
    candidates: _Candidates, analysis: _Analysis, min_counts: I64, threshold: float
) -> tuple[Patterns, I64, U64]:
    """Return the scored and the verbatim candidates as patterns, their items and their seeds."""
    sequences, (shared, evidence, is_scored) = candidates.sequences, analysis
    ranges = select_verbatim_ranges(sequences.offsets, shared, min_counts + NGRAM_LENGTH - 1)
    is_verbatim = ~is_scored & candidates.allows_verbatim & (ranges.seed_positions >= 0)
    is_selected = is_scored | is_verbatim
    labels, seed_positions = np.cumsum(is_selected) - 1, ranges.seed_positions[is_verbatim]
    is_excluded = shared.is_shared | np.repeat(~is_scored, sequences.get_lengths())
    verbatim_keys = hash_ranges(sequences.tokens, seed_positions, seed_positions + SEED_LENGTH)
    verbatim_keys = verbatim_keys & HASH_MASK | labels[is_verbatim].astype(np.uint64)
    keys = np.concatenate([build_keys(sequences, SEED_LENGTH, labels, is_excluded), verbatim_keys])

    starts = np.where(is_scored, sequences.offsets[:-1], ranges.starts)
    stops = np.where(is_scored, sequences.offsets[1:], ranges.stops)
    counts, evidence_starts = (
        evidence.ngrams.get_lengths() * is_scored,
        evidence.ngrams.offsets[:-1],
    )
    # Rounding first keeps a product such as 0.7 * 10 from exceeding its exact value.
    required_counts = np.ceil((threshold * counts).round(6)).astype(np.int64).clip(min_counts)
    patterns = Patterns(
        sequences.select_ranges(starts[is_selected], stops[is_selected]),
        evidence.ngrams.select_ranges(
            evidence_starts[is_selected], (evidence_starts + counts)[is_selected]
        ),
        (required_counts * is_scored)[is_selected],
        WINDOW_FACTOR * evidence.extents[is_selected],
        ((ranges.seed_positions - starts) * is_verbatim)[is_selected],
    )
    return patterns, candidates.items[is_selected], keys
