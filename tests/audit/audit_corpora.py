"""Seeded corpora with templates and copies, and a reference implementation of units and frames."""

import random
from collections import Counter

from samples import write_jsonl


def generate_mixed_corpus(seed, document_count=90):
    """Return (source, text) pairs. The small vocabulary makes chance overlaps common."""
    rng = random.Random(seed)
    syllables = [f"{consonant}{vowel}" for consonant in "bcdfgßж" for vowel in "aeiouy"]
    vocabulary = syllables[: rng.choice((6, 15, 42))]

    def draw_words(max_count):
        return rng.choices(vocabulary, k=rng.randrange(max_count + 1))

    templates = {source: draw_words(30) for source in ("big", "mid", "tiny")}
    documents = []
    for source in rng.choices(list(templates), (12, 6, 1), k=document_count):
        original = rng.choice(documents)[1].split() if documents else []
        edited = [rng.choice(vocabulary) if rng.random() < 0.05 else word for word in original]
        words = rng.choice(
            [
                draw_words(50),
                draw_words(4),
                original,
                edited,
                original[: len(original) // 2],
                original[:8] * 9,
                templates[source] + draw_words(15),
            ]
        )
        text = rng.choice((" ", " \n")).join(words)
        documents.append((source, text.upper() if rng.random() < 0.1 else text))
    return documents


def write_corpus(directory, documents):
    """Write one file, to be read with `--source-field source`. A document's id is its index."""
    records = (
        {"id": index, "source": source, "text": text}
        for index, (source, text) in enumerate(documents)
    )
    return write_jsonl(directory / "corpus.jsonl", records)


def casefold_text(text):
    return " ".join(text.casefold().split())


def extract_units(text, kind="words"):
    text = casefold_text(text)
    symbols, size = (text.split(), 3) if kind == "words" else (text, 2)
    return {tuple(symbols[start : start + size]) for start in range(len(symbols) - size + 1)}


def get_distinct_texts(documents, source=None):
    return {casefold_text(text) for name, text in documents if source in (None, name)} - {""}


def count_units(texts, kind="words"):
    return Counter(unit for text in texts for unit in extract_units(text, kind))


def compute_frame(texts, share, min_frequency, kind="words"):
    return {
        unit
        for unit, frequency in count_units(texts, kind).items()
        if frequency >= min_frequency and frequency / len(texts) >= share
    }
