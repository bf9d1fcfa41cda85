"""How well a tool did, from the list of documents that it dropped.

*Duplicates left* are the survivors that `--tokenizer whitespace --guard off` drops when it is run
on the survivors. A *wrong drop* is a dropped document of which no survivor holds half the n-grams.
That is counted here on an inverted index of every n-gram, with whitespace tokens
but without its search.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

import undup
from undup.config.rule import Rule, TokenizerOptions
from undup.kernels.arrays import compute_offsets
from undup.schemas.texts import Texts
from undup.text.tokenizer import tokenize_texts

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
PROBE_NGRAM_COUNT, PROBE_LIST_COUNT, CANDIDATE_COUNT = 24, 8, 4


@dataclass(frozen=True)
class Score:
    dropped: int
    remaining_duplicates: int
    wrong_drops: int


class Scorer:
    """Holds about 3 bytes for each byte of the corpus."""

    def __init__(self, corpus: Path) -> None:
        self.files = sorted(corpus.glob("*/*.jsonl"))
        self.document_keys: list[tuple[str, str]] = []
        self.tokens: list[np.ndarray] = []
        for path in self.files:
            records = [orjson.loads(line) for line in _read_lines(path)]
            self.document_keys += [(path.parent.name, str(record["id"])) for record in records]
            tokens = tokenize_texts(
                Texts.from_strings(record["text"] for record in records),
                TokenizerOptions("whitespace"),
            )
            self.tokens += map(tokens.get_tokens, range(len(records)))
        if len(set(self.document_keys)) < len(self.document_keys):
            raise ValueError("scoring needs ids that are unique within each source")
        self.document_mask = np.uint64((1 << len(self.document_keys).bit_length()) - 1)
        keys = [
            self._hash_ngrams(document) | np.uint64(document)
            for document in range(len(self.document_keys))
        ]
        self.postings = np.concatenate(keys)
        self.postings.sort()

    def compute_score(self, dropped: set[tuple[str, str]], scratch_directory: Path) -> Score:
        is_dropped = np.array([key in dropped for key in self.document_keys])
        if is_dropped.sum() != len(dropped):
            raise ValueError("the tool dropped documents that are not in this corpus")
        return Score(
            len(dropped),
            self._count_remaining_duplicates(is_dropped, scratch_directory),
            self.count_wrong_drops(is_dropped),
        )

    def count_wrong_drops(self, is_dropped: np.ndarray) -> int:
        postings = self.postings[~is_dropped[self.postings & self.document_mask]]
        short_survivors = {
            tokens.tobytes()
            for tokens in compress(self.tokens, ~is_dropped)
            if len(tokens) < Rule.ngram
        }
        return sum(
            not self._is_half_contained(self._hash_ngrams(document), postings)
            if len(self.tokens[document]) >= Rule.ngram
            else self.tokens[document].tobytes() not in short_survivors
            for document in np.flatnonzero(is_dropped)
        )

    def _count_remaining_duplicates(self, is_dropped: np.ndarray, scratch_directory: Path) -> int:
        is_kept = iter((~is_dropped).tolist())
        with TemporaryDirectory(dir=scratch_directory) as directory:
            for path in self.files:
                target = Path(directory, "survivors", path.parent.name, path.name)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(b"".join(compress(_read_lines(path), is_kept)))
            rerun = undup.run(
                f"{directory}/survivors",
                f"{directory}/out",
                tokenizer="whitespace",
                guard="off",
                markers_only=True,
            )
        return rerun.summary["total"]["dropped"]

    def _hash_ngrams(self, document: int) -> np.ndarray:
        """Return the distinct n-gram hashes, with the low bits cleared for a document index."""
        tokens = self.tokens[document]
        hashes = np.zeros(max(len(tokens) - Rule.ngram + 1, 0), np.uint64)
        for offset in range(Rule.ngram):
            hashes = (hashes + tokens[offset : offset + len(hashes)]) * MULTIPLIER
        hashes &= ~self.document_mask
        hashes.sort()
        return hashes[np.diff(hashes, prepend=np.uint64(1)) != 0]

    def _is_half_contained(self, ngrams: np.ndarray, postings: np.ndarray) -> bool:
        """Return whether one survivor has half of `ngrams`. Likely candidates are tried first."""
        candidates, hit_counts = np.unique(
            self._find_documents(ngrams[:PROBE_NGRAM_COUNT], postings, PROBE_LIST_COUNT),
            return_counts=True,
        )
        for survivor in candidates[np.argsort(-hit_counts)[:CANDIDATE_COUNT]]:
            shared = np.intersect1d(ngrams, self._hash_ngrams(survivor), assume_unique=True)
            if 2 * len(shared) >= len(ngrams):
                return True
        documents = self._find_documents(ngrams, postings, len(ngrams)).astype(np.int64)
        return bool(2 * np.bincount(documents).max(initial=0) >= len(ngrams))

    def _find_documents(
        self, ngrams: np.ndarray, postings: np.ndarray, max_list_count: int
    ) -> np.ndarray:
        """Concatenate the `max_list_count` shortest non-empty posting lists of `ngrams`."""
        starts = postings.searchsorted(ngrams)
        sizes = postings.searchsorted(ngrams | self.document_mask, "right") - starts
        selected_lists = np.argsort(sizes)[np.count_nonzero(sizes == 0) :][:max_list_count]
        offsets = compute_offsets(sizes[selected_lists])
        indices = np.repeat(
            starts[selected_lists] - offsets[:-1], sizes[selected_lists]
        ) + np.arange(offsets[-1])
        return postings[indices] & self.document_mask


def _read_lines(path: Path) -> Iterator[bytes]:
    with open(path, "rb") as lines:
        yield from lines
