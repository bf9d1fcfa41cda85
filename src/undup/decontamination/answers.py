"""Whether a document has an item's answer near the passage that has its question."""

import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undup.config.rule import TokenizerOptions
from undup.decontamination.items import Item
from undup.decontamination.ngram_keys import NGRAM_LENGTH
from undup.decontamination.sequences import Sequences, iterate_ngrams, tokenize_strings
from undup.kernels.arrays import I64, U32, compute_offsets

MAX_SHORT_ANSWER_TOKENS = 10
"""A short answer must occur unchanged. Of a longer one, half of the n-grams must occur."""
MAX_DISTANCE_TOKENS = 300
_MAX_LABEL_TOKENS = 3
"""The most tokens before a choice's text, and between "answer" and a choice's letter."""
_MAX_ALIAS_WORDS = 5
_ANSWER_WORDS = ("answer", "答案")


@dataclass(frozen=True)
class AnswerKey:
    """The texts `offsets[i]:offsets[i + 1]` are item `i`'s choices, then its answers."""

    texts: Sequences
    offsets: I64
    choice_counts: I64
    answer_words: Sequences

    @classmethod
    def from_items(cls, items: Sequence[Item], options: TokenizerOptions) -> "AnswerKey":
        texts = [(*item.choices, *_list_answers(item)) for item in items]
        return cls(
            tokenize_strings([text for item_texts in texts for text in item_texts], options),
            compute_offsets(np.fromiter(map(len, texts), np.int64, len(texts))),
            np.array([len(item.choices) for item in items], np.int64),
            tokenize_strings(_ANSWER_WORDS, options),
        )

    def measure_answer(self, item: int, tokens: U32, start: int, stop: int) -> int:
        """Return the length of the answer to the passage `tokens[start:stop]`, or 0 if absent."""
        texts = [self.texts.get_tokens(index) for index in range(*self.offsets[item : item + 2])]
        choices, answers = texts[: self.choice_counts[item]], texts[self.choice_counts[item] :]
        stop = _skip_choices(tokens, stop, choices)
        if choices and len(answers) == 2 and self._has_letter(tokens[stop:], answers.pop()):
            return 1
        for answer in answers:
            distance = MAX_DISTANCE_TOKENS + 2 * len(answer)
            if len(answer) <= MAX_SHORT_ANSWER_TOKENS:
                is_present = _find_tokens(tokens[stop : stop + distance], answer) >= 0
            else:
                ngrams = set(iterate_ngrams(answer, NGRAM_LENGTH))
                nearby = set(iterate_ngrams(tokens[max(start - distance, 0) : start], NGRAM_LENGTH))
                nearby |= set(iterate_ngrams(tokens[stop : stop + distance], NGRAM_LENGTH))
                is_present = 2 * len(ngrams & nearby) >= len(ngrams)
            if is_present and len(answer):
                return len(answer)
        return 0

    def _has_letter(self, tokens: U32, letter: U32) -> bool:
        """The letter counts if it is all that follows, or comes right after a word for "answer"."""
        for index in range(len(_ANSWER_WORDS)):
            word = self.answer_words.get_tokens(index)
            if (position := _find_tokens(tokens[:MAX_DISTANCE_TOKENS], word)) >= 0:
                following = tokens[position + len(word) :][:_MAX_LABEL_TOKENS]
                return _find_tokens(following, letter) >= 0
        return np.array_equal(tokens, letter)


def _list_answers(item: Item) -> list[str]:
    """Return the correct choice and its letter, each of a list of aliases, or the one answer."""
    correct_choice = item.find_correct_choice() if item.choices else None
    if correct_choice is not None:
        return [item.choices[correct_choice], string.ascii_uppercase[correct_choice:][:1]]
    lines = item.answer.splitlines()
    is_list = all(line[:1].isalnum() and line.count(" ") < _MAX_ALIAS_WORDS for line in lines)
    return lines if is_list and not item.choices else [item.answer]


def _skip_choices(tokens: U32, start: int, choices: Sequence[U32]) -> int:
    """Return the position after the choices that are listed from `start`, if there are several."""
    stop, listed_count = start, 0
    for choice in choices:
        position = _find_tokens(tokens[stop : stop + _MAX_LABEL_TOKENS + len(choice)], choice)
        if position >= 0:
            stop, listed_count = stop + position + len(choice), listed_count + 1
    return stop if listed_count > 1 else start


def _find_tokens(tokens: U32, query: U32) -> int:
    """Return the first position of `query` in `tokens`, or -1."""
    return tokens.tobytes().find(query.tobytes()) // tokens.itemsize
