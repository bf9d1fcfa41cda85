"""rensa's R-MinHash: word 5-grams, 128 permutations, 16 bands of 8, one process a worker.

`plain` hands it joined strings, as most users do. `tuned` hashes the shingles in NumPy and hands
over one flat buffer; its words are split at ASCII non-alphanumerics, and only ASCII is lowercased.
`characters` is `plain` for scripts without spaces: each character is a word.
`tuned-characters` is `tuned` for those scripts: each code point is a word, without case folding.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from rensa import RMinHash

from benchmarks.peers.common import (
    PERMUTATION_COUNT,
    SHINGLE_SIZE,
    compute_band_keys,
    parse_options,
    write_output,
)
from benchmarks.peers.shards import CHUNK_BYTES, read_text_chunks

SEED = 42
LOWERCASE_TABLE = bytes(
    byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() else 0
    for byte in range(256)
)
BASE, SHINGLE_MULTIPLIER = 0x9E3779B97F4A7C15, np.uint64(0xD6E8FEB86659FD93)
pack_signature = struct.Struct(f"{PERMUTATION_COUNT}I").pack


@cache
def _compute_powers(bits: int) -> list[np.ndarray]:
    """Return the first `2**bits` powers of the hash's base, and of its inverse."""
    return [np.full(1 << bits, base, np.uint64).cumprod() for base in (BASE, pow(BASE, -1, 2**64))]


def _hash_words(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and polynomial hash of each run of bytes that are not 0."""
    is_word_byte = data != 0
    starts = np.flatnonzero(is_word_byte[1:] > is_word_byte[:-1]) + 1
    if not len(starts):
        return starts, np.empty(0, np.uint64)
    powers, inverse_powers = _compute_powers(max(len(data), 4 * CHUNK_BYTES).bit_length())
    words = np.add.reduceat(data * powers[: len(data)], starts) * inverse_powers[starts]
    words ^= words >> np.uint64(32)
    return starts, words


def sketch_tuned(encoded: list[bytes]) -> tuple:
    data = np.frombuffer(b"\0".join([b"", *encoded, b""]).translate(LOWERCASE_TABLE), np.uint8)
    starts, words = _hash_words(data)
    document_starts = np.searchsorted(starts, np.cumsum([0, *(len(text) + 1 for text in encoded)]))
    return _sketch_words(words, document_starts)


def sketch_tuned_characters(texts: list[str]) -> tuple:
    code_points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
    return _sketch_words(code_points.astype(np.uint64), np.cumsum([0, *map(len, texts)]))


def _sketch_words(words: np.ndarray, document_starts: np.ndarray) -> tuple:
    shingle_count = max(len(words) - SHINGLE_SIZE + 1, 0)
    shingles = words[:shingle_count].copy()
    for offset in range(1, SHINGLE_SIZE):
        shingles *= SHINGLE_MULTIPLIER
        shingles += words[offset : offset + shingle_count]
    is_within_document = np.ones(len(words), bool)
    crossing = (document_starts[1:, None] - np.arange(1, SHINGLE_SIZE)).ravel()
    is_within_document[crossing[crossing >= 0]] = False
    counts = np.maximum(np.diff(document_starts) - SHINGLE_SIZE + 1, 0)
    offsets = np.concatenate([[0], counts.cumsum()]).astype(np.uint64)
    flat_hashes = shingles[is_within_document[:shingle_count]]
    return RMinHash.digest_matrix_from_flat_token_hashes(
        flat_hashes, offsets, PERMUTATION_COUNT, SEED
    ), counts > 0


def sketch_plain(texts: list[str], split: Callable[[str], list[str]] = str.split) -> tuple:
    shingle_sets = []
    for text in texts:
        words = split(text.lower())
        shifted = [words, *(words[offset:] for offset in range(1, SHINGLE_SIZE))]
        shingle_sets.append(list(map(" ".join, zip(*shifted, strict=False))))
    eligible = np.array([bool(shingles) for shingles in shingle_sets])
    return RMinHash.digest_matrix_from_token_sets(shingle_sets, PERMUTATION_COUNT, SEED), eligible


SKETCHES = {
    "tuned": (sketch_tuned, bytes),
    "tuned-characters": (sketch_tuned_characters, str),
    "plain": (sketch_plain, str),
    "characters": (partial(sketch_plain, split=list), str),
}
"""Each mode's function, and the type of the texts that it takes."""


def sketch_file(mode: str, path: Path) -> tuple[np.ndarray, np.ndarray]:
    sketch, text_type = SKETCHES[mode]
    return sketch_chunks(sketch, read_text_chunks(path, text_type))


def sketch_chunks(sketch: Callable, chunks: Iterable[Sequence]) -> tuple[np.ndarray, np.ndarray]:
    """Return the band keys of every text, and which texts have shingles."""
    rows, eligible = [], [np.empty(0, bool)]
    for matrix, has_shingles in map(sketch, chunks):
        rows += [pack_signature(*row) for row in matrix.to_rows()]
        eligible.append(has_shingles)
    return compute_band_keys(np.frombuffer(b"".join(rows), np.uint32)), np.concatenate(eligible)


def main() -> None:
    options = parse_options(list(SKETCHES))
    pool = get_context("fork").Pool(options.worker_count)
    write_output(options, pool.map(partial(sketch_file, options.mode), options.files, 1), pool.imap)
    pool.close()
    pool.join()


if __name__ == "__main__":
    main()
