"""Converts texts to sets of word n-grams or character bigrams, hashed as the index hashes them."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from undup.audit.unit_sets import UnitSets
from undup.config.rule import TokenizerName, TokenizerOptions
from undup.kernels.arrays import I64, U32, U64, Array, compute_batch_boundaries
from undup.kernels.jit import compile_kernel
from undup.report.highlighting import join_segments
from undup.schemas.texts import Text, Texts
from undup.text.ngrams import NgramWorkspace, allocate_ngram_workspace, index_ngrams
from undup.text.tokenizer import tokenize_texts

_BATCH_CHARACTERS = 1 << 20


def build_word_sets(
    texts: Sequence[Text], ngram: int, tokenizer: TokenizerName = TokenizerOptions.name
) -> UnitSets:
    tokens = tokenize_texts(Texts.from_strings(texts), TokenizerOptions(tokenizer))
    return build_ngram_sets(tokens.hashes, tokens.offsets[1:], tokens.token_counts, ngram)


def build_bigram_sets(normalized_texts: Sequence[str]) -> UnitSets:
    lengths, batches = np.array([len(text) for text in normalized_texts], np.int64), []
    for start, stop in pairwise(compute_batch_boundaries(lengths, _BATCH_CHARACTERS)):
        encoded = "".join(normalized_texts[start:stop]).encode("utf-32-le", "surrogatepass")
        code_points, batch_lengths = np.frombuffer(encoded, np.uint32), lengths[start:stop]
        batches.append(build_ngram_sets(code_points, batch_lengths.cumsum(), batch_lengths, 2))
    return UnitSets.concatenate_sets(*batches)


def build_ngram_sets(symbols: U32, stops: I64, lengths: Array, ngram: int) -> UnitSets:
    """Document `d` is the `lengths[d]` symbols (tokens or code points) that end at `stops[d]`."""
    workspace = allocate_ngram_workspace("unit sets", int(lengths.max(initial=0)))
    units, offsets = np.empty(lengths.sum(), np.uint64), np.zeros(len(stops) + 1, np.int64)
    symbols = np.require(symbols, np.uint32, ["C", "W"])
    starts = (stops - lengths).astype(np.int64)
    _collect_units(symbols, starts, stops.astype(np.int64), ngram, workspace, units, offsets)
    return UnitSets(units[: offsets[-1]].copy(), offsets)


def normalize_text(text: Text, tokenizer: TokenizerName = TokenizerOptions.name) -> str:
    """Casefold and collapse whitespace. The unicode tokenizer also composes characters (NFC)."""
    normalized = " ".join(join_segments(text).casefold().split())
    return unicodedata.normalize("NFC", normalized) if tokenizer == "unicode" else normalized


def assign_text_ids(texts: Iterable[str]) -> I64:
    """Return, for each text, the index of its first occurrence."""
    first_indices: dict[str, int] = {}
    text_ids = [first_indices.setdefault(text, index) for index, text in enumerate(texts)]
    return np.array(text_ids, np.int64)


@compile_kernel
def _collect_units(
    symbols: U32,
    starts: I64,
    stops: I64,
    ngram: int,
    workspace: NgramWorkspace,
    units: U64,
    offsets: I64,
) -> None:
    """Write the distinct n-gram hashes of each document to `units`, delimited by `offsets`."""
    for document in range(len(starts)):
        hashes = index_ngrams(symbols[starts[document] : stops[document]], ngram, workspace).hashes
        for index in range(len(hashes)):
            units[offsets[document] + index] = hashes[index]
        offsets[document + 1] = offsets[document] + len(hashes)
