"""The study's three profiles for converting books to documents, and its tokenizer."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from undup.audit.ngrams import build_bigram_sets, build_ngram_sets
from undup.audit.study.books import BOOK_IDS, Book
from undup.audit.unit_sets import UnitSets
from undup.config.audit_settings import NgramKind
from undup.errors import InputError
from undup.kernels.arrays import I32

LANGUAGES = tuple(BOOK_IDS)


@dataclass(frozen=True)
class StudyProfile:
    languages: tuple[str, ...]
    min_characters: int
    max_characters: int | None
    max_documents_per_book: int | None
    token_pattern: str


PROFILE_A = StudyProfile(("en",), 40, None, None, "[a-z']+")
PROFILE_B = StudyProfile(LANGUAGES, 120, 200, 400, "[a-z'\xc0-\xff]+")
PROFILE_C = StudyProfile(LANGUAGES, 120, 1200, 240, PROFILE_B.token_pattern)


@dataclass(frozen=True)
class StudyDocuments:
    texts: list[str]
    book: I32
    language: I32


def build_documents(books: list[Book], profile: StudyProfile) -> StudyDocuments:
    texts: list[str] = []
    labels: list[tuple[int, int]] = []
    for book_index, book in enumerate(book for book in books if book.language in profile.languages):
        paragraphs = [text for text in book.paragraphs if len(text) >= profile.min_characters]
        if len(paragraphs) < 2:
            raise InputError(
                f"{book.file} has fewer than 2 usable paragraphs. Fetch the whole book."
            )
        texts += [
            text[: profile.max_characters] for text in paragraphs[: profile.max_documents_per_book]
        ]
        labels += [(book_index, LANGUAGES.index(book.language))] * (len(texts) - len(labels))
    return StudyDocuments(texts, *np.array(labels, np.int32).T.copy())


class StudyTokenizer:
    """Builds units by the study's rules. Text outside the Latin-1 letters has no tokens."""

    def __init__(self, profile: StudyProfile) -> None:
        self._find_tokens = re.compile(profile.token_pattern).findall
        self._get_token_id = defaultdict[str, int](count(1).__next__).__getitem__

    def build_sets(self, texts: list[str], kind: NgramKind) -> UnitSets:
        if kind == "bigrams":
            return build_bigram_sets([normalize_study_text(text) for text in texts])
        tokens = [self._find_tokens(text.lower()) for text in texts]
        lengths = np.array([len(text_tokens) for text_tokens in tokens], np.int64)
        token_ids = np.fromiter(map(self._get_token_id, chain.from_iterable(tokens)), np.uint32)
        return build_ngram_sets(token_ids, lengths.cumsum(), lengths, 3)


def normalize_study_text(text: str) -> str:
    return " ".join(text.lower().split())
