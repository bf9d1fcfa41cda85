"""Runs the audit's instruments with the study's profiles and settings."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from undup.audit.calibration import CalibrationPool
from undup.audit.dilution import compute_blind_band, compute_dilution, compute_dilution_points
from undup.audit.document_frequency import build_frequency_index
from undup.audit.gates import DocumentCollection
from undup.audit.nesting import compute_nesting
from undup.audit.ngrams import assign_text_ids
from undup.audit.nulls import NullCorpus, run_null_instruments
from undup.audit.register import run_register_instruments
from undup.audit.result_types import RegisterResult
from undup.audit.serialization import AUDIT_FORMAT_VERSION
from undup.audit.study.books import Book, read_books
from undup.audit.study.profiles import (
    LANGUAGES,
    PROFILE_A,
    PROFILE_B,
    PROFILE_C,
    StudyTokenizer,
    build_documents,
    normalize_study_text,
)
from undup.audit.study.reference import compare_with_reference
from undup.audit.study.result_types import (
    BookFrames,
    BookRow,
    CommunityResult,
    NullRuns,
    StudyFrames,
    StudyMeasurements,
    StudyRegisters,
    StudyResult,
    SweepStep,
)
from undup.audit.synthetic_copies import make_copies
from undup.audit.unit_sets import UnitSets
from undup.config.audit_settings import (
    NGRAM_KINDS,
    Framing,
    Gates,
    InjectionDesign,
    NgramKind,
    NullDesign,
)
from undup.kernels.arrays import I32, Bools

_NESTING_SHARES = (0.005, 0.01, 0.02)
_DILUTION_FRAMING = Framing(0.01)
_GUARD_FRAMING = Framing(0.05)
_SWEEP_BOOK_COUNTS = (1, 2, 4, 8)
_NULL_SEED_COUNT = 20
_REGISTERS = {
    "it": "cari amici del forum grazie per avere scelto questa rubrica settimanale ricordate di "
    "leggere il regolamento prima di rispondere e di citare sempre le vostre fonti a presto gente",
    "en": "dear friends of the forum thank you for choosing this weekly column please remember to "
    "read our rules before replying and always cite your sources see everybody soon folks",
}


def run_study(books_directory: Path, seed: int = 0) -> StudyResult:
    books = read_books(books_directory)
    result: StudyMeasurements = {
        "format_version": AUDIT_FORMAT_VERSION,
        "subject": "study",
        "seed": seed,
        "books": [{"file": book.file, "sha256": book.sha256} for book in books],
        "frames": _measure_frames(books),
        "registers": _measure_registers(books, seed),
        "nulls": _measure_nulls(books, seed),
    }
    return {**result, "reference": compare_with_reference(result)}


def _measure_frames(books: list[Book]) -> StudyFrames:
    documents, tokenizer = build_documents(books, PROFILE_A), StudyTokenizer(PROFILE_A)
    sets = {kind: tokenizer.build_sets(documents.texts, kind) for kind in NGRAM_KINDS}
    words, bigrams = (_measure_book_frames(sets[kind], documents.book) for kind in NGRAM_KINDS)
    pools: list[BookRow] = [
        {
            "book": books[book_index].file,
            "documents": size,
            "share": size / len(documents.texts),
            "words": words[book_index],
            "bigrams": bigrams[book_index],
        }
        for book_index, size in enumerate(np.bincount(documents.book).tolist())
    ]
    return {
        "documents": len(documents.texts),
        "frame_share": _DILUTION_FRAMING.share,
        "pools": pools,
        "sweep": {
            kind: [
                _measure_pooled_frame(sets[kind], documents.book >= book_count, book_count)
                for book_count in _SWEEP_BOOK_COUNTS
            ]
            for kind in NGRAM_KINDS
        },
    }


def _measure_book_frames(sets: UnitSets, book: I32) -> list[BookFrames]:
    index = build_frequency_index(sets, book)
    nestings = {share: compute_nesting(index, Framing(share)) for share in _NESTING_SHARES}
    dilution = compute_dilution(index.frequencies, _DILUTION_FRAMING)
    return [
        {
            "nesting": [
                {"frame_share": share, **nesting.to_row(book_index)}
                for share, nesting in nestings.items()
            ],
            "dilution": {**dilution.to_row(book_index), "points": points},
        }
        for book_index, points in enumerate(compute_dilution_points(index, _DILUTION_FRAMING))
    ]


def _measure_pooled_frame(sets: UnitSets, is_outside_pool: Bools, book_count: int) -> SweepStep:
    index = build_frequency_index(sets, is_outside_pool.astype(np.int32))
    share = float(index.frequencies.sizes.shares[0])
    return {
        "books": book_count,
        "share": share,
        **compute_nesting(index, _DILUTION_FRAMING).to_row(0),
    }


def _measure_registers(books: list[Book], seed: int) -> StudyRegisters:
    documents, tokenizer, gates = (
        build_documents(books, PROFILE_B),
        StudyTokenizer(PROFILE_B),
        Gates(),
    )
    corpora = {
        kind: DocumentCollection.from_corpus(
            tokenizer.build_sets(documents.texts, kind), documents.language
        )
        for kind in NGRAM_KINDS
    }

    def measure_register(language_index: int, kind: NgramKind) -> RegisterResult:
        members = corpora[kind].select_documents(
            np.flatnonzero(documents.language == language_index)
        )
        register = tokenizer.build_sets([_REGISTERS[LANGUAGES[language_index]]], kind)[0]
        rng = np.random.default_rng([seed, language_index, NGRAM_KINDS.index(kind)])
        return run_register_instruments(members, register, InjectionDesign(), gates, rng)

    def measure_community(language_index: int) -> CommunityResult:
        sizes = corpora["words"].frequency_index.frequencies.sizes
        return {
            "documents": int(sizes.per_source[language_index]),
            "share": float(sizes.shares[language_index]),
            "blind_band": compute_blind_band(sizes, language_index, _GUARD_FRAMING),
            "words": measure_register(language_index, "words"),
            "bigrams": measure_register(language_index, "bigrams"),
        }

    return {
        "documents": len(documents.texts),
        "frame_share": _GUARD_FRAMING.share,
        "dice": gates.dice,
        "residue": gates.residue,
        "communities": {
            language: measure_community(LANGUAGES.index(language)) for language in _REGISTERS
        },
    }


def _measure_nulls(books: list[Book], seed: int) -> NullRuns:
    documents, tokenizer, design = (
        build_documents(books, PROFILE_C),
        StudyTokenizer(PROFILE_C),
        NullDesign(),
    )
    original_sets = {kind: tokenizer.build_sets(documents.texts, kind) for kind in NGRAM_KINDS}
    normalized = [normalize_study_text(text) for text in documents.texts]
    runs = []
    for run_index in range(_NULL_SEED_COUNT):
        rng = np.random.default_rng([seed, run_index])
        originals, copies = make_copies(documents.texts, design, rng)
        words, bigrams = (
            UnitSets.concatenate_sets(original_sets[kind], tokenizer.build_sets(copies, kind))
            for kind in NGRAM_KINDS
        )
        texts = normalized + [normalize_study_text(text) for text in copies]
        language, book = (
            np.append(labels, labels[originals]) for labels in (documents.language, documents.book)
        )
        pool = CalibrationPool(bigrams, np.array([len(text) for text in texts]), language, book)
        corpus = NullCorpus(
            DocumentCollection.from_corpus(words, language), pool, assign_text_ids(texts)
        )
        runs.append(
            run_null_instruments(
                corpus, corpus.find_pairs(Gates(), design), _DILUTION_FRAMING, design, rng
            )
        )
    return {"seeds": _NULL_SEED_COUNT, "mean": _average_results(runs), "runs": runs}


def _average_results(values: list[Any]) -> Any:
    """Average results of one shape elementwise. A boolean becomes the fraction that is true."""
    if isinstance(values[0], dict):
        return {key: _average_results([value[key] for value in values]) for key in values[0]}
    if isinstance(values[0], list):
        return [_average_results(list(column)) for column in zip(*values, strict=True)]
    defined = [value for value in values if value is not None]
    return fmean(defined) if len(set(defined)) > 1 else next(iter(defined), None)
