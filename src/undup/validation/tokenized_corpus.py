"""The tokenized corpus with its ranks and copies, computed independently of the inverted index."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undup.config.rule import Rule
from undup.engine.executor import Dataset, Executor
from undup.kernels.arrays import I32, I64, Array, Bools, compute_batch_boundaries, compute_offsets
from undup.kernels.runs import mask_run_starts
from undup.schemas.document_metadata import DocumentMetadata
from undup.validation.query_ngrams import TokenBatch

TOKENS_PER_BATCH = 1 << 20
BYTES_PER_DOCUMENT = 120


@dataclass(frozen=True)
class DocumentSubset:
    """A sequence of documents that tasks can read, with broadcast `columns` about them."""

    tokenized: Dataset
    columns: Dataset

    def iterate_batches(self, start: int, stop: int) -> Iterator[tuple[slice, TokenBatch]]:
        token_counts = self.columns.read_shard("token_count")[start:stop]
        boundaries = start + compute_batch_boundaries(token_counts, TOKENS_PER_BATCH)
        for batch_start, batch_stop in pairwise(boundaries.tolist()):
            batch_range = slice(batch_start, batch_stop)
            yield batch_range, self.read_batch(batch_range)

    def read_batch(self, indices: slice | I64, *, includes_headers: bool = False) -> TokenBatch:
        """A record's header precedes its tokens, and has the ids and ends of its parts."""
        shards, stops = self.read_values("shard", indices), self.read_values("stop", indices)
        sizes = self.read_values("stored_size" if includes_headers else "token_count", indices)
        tokens = self.tokenized.read_ranges("text_tokens", shards, stops - sizes, stops)
        offsets = compute_offsets(sizes)
        return TokenBatch(tokens, offsets[:-1], offsets[1:])

    def read_values(self, column: str, indices: slice | I64) -> Array:
        """Return a writable copy, since Numba compiles a kernel again for read-only arrays."""
        return self.columns.read_shard(column)[indices].copy()

    def __len__(self) -> int:
        return int(self.columns.get_shard_lengths("token_count")[0])


class TokenizedCorpus:
    """Every array attribute is indexed by document."""

    def __init__(
        self, executor: Executor, dataset: Dataset, metadata: DocumentMetadata, rule: Rule
    ) -> None:
        document_count = len(metadata.source_indices)
        executor.reserve_driver_memory(
            BYTES_PER_DOCUMENT * document_count, f"Checking {document_count:,} documents"
        )
        self.executor, self.metadata, self.rule, self._dataset = executor, metadata, rule, dataset
        self.token_counts: I32 = dataset.read_column("text_token_count")
        self.character_counts: I32 = dataset.read_column("text_character_count")
        self._stored_sizes = dataset.read_column("text_size")
        self._stops = dataset.read_column("text_start") + self._stored_sizes
        shard_lengths = dataset.get_shard_lengths("text_token_count")
        self._shards = np.repeat(np.arange(len(dataset)), shard_lengths)
        self.ranks = self._compute_ranks()
        content_hashes = dataset.read_column("text_content_hash").reshape(-1, 2).T
        self.has_text: Bools = content_hashes[0] != 0
        """False for a blank document, which has no copies."""
        self.first_copies = self._find_first_equal(*content_hashes)
        """The first in rank of the document's copies."""
        self.representatives = self.first_copies
        """As `first_copies`, but for a document of an evaluation split, the first in that split."""
        crosses_split = metadata.crosses_split(np.arange(document_count), self.first_copies)
        if crosses_split.any():
            splits = metadata.evaluation_splits * crosses_split
            self.representatives = self._find_first_equal(self.first_copies, splits)

    def create_subset(self, name: str, documents: I64, **columns: Array) -> DocumentSubset:
        """Broadcast the storage locations of `documents`, and `columns`, as the dataset `name`."""
        locations = {
            "shard": self._shards[documents],
            "stop": self._stops[documents],
            "stored_size": self._stored_sizes[documents],
            "token_count": self.token_counts[documents],
        }
        broadcast = self.executor.broadcast_arrays(name, locations | columns)
        return DocumentSubset(self._dataset, broadcast)

    def mask_sources(self, names: tuple[str, ...]) -> Bools:
        """Return a mask of the documents whose source is in `names`."""
        is_named = np.array([name in names for name in self.metadata.source_names], np.bool_)
        return is_named[self.metadata.source_indices]

    def _compute_ranks(self) -> I64:
        tiers = self.metadata.compute_rank_tiers(self.rule.prefer)
        ranks = np.empty(len(tiers), np.int64)
        ranks[np.lexsort((-self.token_counts, tiers))] = np.arange(len(tiers))
        return ranks

    def _find_first_equal(self, primary_keys: Array, secondary_keys: Array) -> I64:
        """Return, for each document, the first in rank that has the same two keys."""
        order = np.lexsort((self.ranks, secondary_keys, primary_keys))
        is_first = mask_run_starts(primary_keys[order], secondary_keys[order])
        first_documents = np.empty(len(order), np.int64)
        first_documents[order] = order[is_first][np.cumsum(is_first) - 1]
        return first_documents
