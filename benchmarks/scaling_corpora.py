"""Seeded corpora of any size, as `<source>/<file>.jsonl`."""

import argparse
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import orjson

VOCABULARY_SIZE = 50_000
DOCUMENTS_PER_FILE = 10_000
PROSE_WORDS = 400
DUPLICATE_FRACTION = 0.1

_TABLE_BITS = 22
_MAX_WORD_BYTES = 12
# Alphabets as (first code point, letters). Upper and lower case move together.
_ALPHABETS = [
    *[(ord("a"), 26), (ord("A"), 26), (ord("0"), 10), (0x430, 32), (0x410, 32)],
    *[(0x3041, 86), (0x30A1, 90), (0x4E00, 20_992), (0xAC00, 11_172)],
]


def write_substituted_copy(corpus: Path, directory: Path, shift: int) -> None:
    """Add a copy of the corpus in which every letter is rotated by `shift` (a Caesar cipher).

    Its documents overlap each other as the originals do, and other shifts' hardly at all.
    """
    table = np.arange(0x110000, dtype="<u4")
    for first_code_point, letter_count in _ALPHABETS:
        table[first_code_point : first_code_point + letter_count] = np.roll(
            table[first_code_point : first_code_point + letter_count], -shift
        )
    for path in sorted(corpus.glob("*/*.jsonl")):
        target = directory / f"{path.parent.name}-{shift}" / path.name
        target.parent.mkdir(parents=True, exist_ok=True)
        with path.open("rb") as lines, target.open("wb") as output_file:
            for record in map(orjson.loads, lines):
                code_points = np.frombuffer(record["text"].encode("utf-32-le"), "<u4")
                record["text"] = table.take(code_points).tobytes().decode("utf-32-le")
                output_file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


def append_prose(directory: Path, target_bytes: int) -> None:
    """Grow `directory` to `target_bytes` of text from one vocabulary, 10% of it near-copies."""
    (directory / "prose").mkdir(parents=True, exist_ok=True)
    file_sizes = [path.stat().st_size for path in directory.glob("prose/*.jsonl")]
    while sum(file_sizes) < target_bytes:
        rng = np.random.default_rng([1, len(file_sizes)])
        words = _generate_prose(rng)
        duplicate_count = int(DOCUMENTS_PER_FILE * DUPLICATE_FRACTION)
        words[-duplicate_count:] = _replace_words(words[:duplicate_count], rng)
        file_sizes.append(
            (directory / "prose" / f"{len(file_sizes):05}.jsonl").write_bytes(_encode_jsonl(words))
        )


def generate_prose_texts(seed: int) -> list[str]:
    """Return `DOCUMENTS_PER_FILE` texts like those of `append_prose`, and distinct from them."""
    lines = _encode_jsonl(_generate_prose(np.random.default_rng([3, seed]))).splitlines()
    return [orjson.loads(line)["text"] for line in lines]


def _generate_prose(rng: np.random.Generator) -> np.ndarray:
    """Sample a Markov chain whose words and transitions both follow Zipf's law.

    As in natural language, the fraction of unseen n-grams falls as the corpus grows.
    """
    word_table, successor_table = _build_zipf_table(1.0), _build_zipf_table(1.3)
    words = np.empty((PROSE_WORDS, DOCUMENTS_PER_FILE), np.uint64)
    previous_words = rng.choice(word_table, DOCUMENTS_PER_FILE)
    for row in words:
        pair = (
            previous_words * VOCABULARY_SIZE + rng.choice(successor_table, DOCUMENTS_PER_FILE) + 1
        )
        pair *= np.uint64(0x9E3779B97F4A7C15)
        pair = (pair ^ pair >> 32) * np.uint64(0xD6E8FEB86659FD93)
        previous_words = row[:] = word_table[pair >> (64 - _TABLE_BITS)]
    return words.T.astype(np.int64)


@cache
def _build_zipf_table(exponent: float) -> np.ndarray:
    """Return a table whose uniformly sampled entries are Zipf-distributed ranks."""
    cumulative_weights = np.cumsum(np.arange(1, VOCABULARY_SIZE + 1) ** -exponent)
    quantiles = (np.arange(1 << _TABLE_BITS) + 0.5) / (1 << _TABLE_BITS)
    return np.searchsorted(cumulative_weights / cumulative_weights[-1], quantiles).astype(np.uint64)


def _replace_words(words: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace 1% of `words` at random."""
    replacements = rng.integers(VOCABULARY_SIZE, size=words.shape)
    return np.where(rng.random(words.shape) < 0.01, replacements, words)


def _generate_near_copies(rng: np.random.Generator, batch_count: int) -> Iterator[np.ndarray]:
    text = rng.integers(VOCABULARY_SIZE, size=300)
    for _ in range(batch_count):
        yield _replace_words(np.tile(text, (DOCUMENTS_PER_FILE, 1)), rng)


def _generate_template_instances(
    rng: np.random.Generator, batch_count: int
) -> Iterator[np.ndarray]:
    words = np.tile(rng.integers(VOCABULARY_SIZE, size=203), (DOCUMENTS_PER_FILE, 1))
    for _ in range(batch_count):
        words[:, 100:103] = rng.integers(VOCABULARY_SIZE, size=(DOCUMENTS_PER_FILE, 3))
        yield words


def _generate_sliding_windows(rng: np.random.Generator, batch_count: int) -> Iterator[np.ndarray]:
    text = rng.integers(VOCABULARY_SIZE, size=batch_count * DOCUMENTS_PER_FILE * 20 + 200)
    windows = np.lib.stride_tricks.sliding_window_view(text, 200)[::20]
    for batch in range(batch_count):
        yield windows[batch * DOCUMENTS_PER_FILE : (batch + 1) * DOCUMENTS_PER_FILE]


FAMILIES: dict[str, Callable[[np.random.Generator, int], Iterator[np.ndarray]]] = {
    "Near-copies": _generate_near_copies,
    "One template": _generate_template_instances,
    "Sliding windows": _generate_sliding_windows,
}


def write_family(directory: Path, family: str, document_count: int) -> None:
    (directory / "family").mkdir(parents=True)
    batches = FAMILIES[family](np.random.default_rng(2), -(-document_count // DOCUMENTS_PER_FILE))
    for file_index, words in enumerate(batches):
        lines = _encode_jsonl(words[: document_count - file_index * DOCUMENTS_PER_FILE])
        (directory / "family" / f"{file_index:05}.jsonl").write_bytes(lines)


def _encode_jsonl(words: np.ndarray) -> bytes:
    """Encode each row of word ids as one JSONL record."""
    padded = np.pad(words, [(0, 0), (1, 1)], constant_values=(VOCABULARY_SIZE, VOCABULARY_SIZE + 1))
    return _build_spellings()[padded].tobytes().translate(None, b"\0")


@cache
def _build_spellings() -> np.ndarray:
    """Return the bytes of each word id, frequent words shorter, then a record's two delimiters."""
    digits = bytes.maketrans(b"0123456789", b"aeioulnrst")
    words = [b"%c%d " % (b"bcdfghk"[rank % 7], rank) for rank in range(VOCABULARY_SIZE)]
    words = [word.translate(digits) for word in words]
    words = [word if rank < 100 else b"pm" + word for rank, word in enumerate(words)]
    return np.array([*words, b'{"text": "', b'"}\n'], f"S{_MAX_WORD_BYTES}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling_corpora", description=__doc__)
    parser.add_argument("output_directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--gigabytes", type=float, default=1, help="of one vocabulary (1)")
    parser.add_argument(
        "--rotate", type=Path, metavar="CORPUS", help="write five rotated copies of it instead"
    )
    arguments = parser.parse_args()
    if arguments.rotate:
        for shift in range(5):
            write_substituted_copy(arguments.rotate, arguments.output_directory, shift)
    else:
        append_prose(arguments.output_directory, int(arguments.gigabytes * 1e9))


if __name__ == "__main__":
    main()
