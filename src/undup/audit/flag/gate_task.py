"""The task that applies both gates to the candidate pairs of one document partition."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from undup.audit.document_frequency import FrequencyIndex, PopulationSizes
from undup.audit.flag.duplicate_groups import DuplicateGroups
from undup.audit.flag.overlap import count_dense_overlaps
from undup.audit.flag.verdicts import MeasuredGroupPairs, VerdictAccumulator
from undup.audit.frequency_table import FrequencyTable, read_frequency_index
from undup.audit.gates import DocumentCollection, is_eligible
from undup.audit.ngram_index import read_token_ranges
from undup.audit.ngrams import build_ngram_sets
from undup.audit.unit_sets import IndexPairs, UnitSets, compute_dice
from undup.config.audit_settings import FlagSettings
from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.engine.limits import reserve_memory
from undup.index.inverted_index import InvertedIndex
from undup.kernels.arrays import I32, I64, compute_batch_boundaries, compute_offsets

_BYTES_PER_TOKEN = 96
_BYTES_PER_CANDIDATE = 160
_MAX_BATCH_CANDIDATES = 1 << 21
"""Larger arrays are allocated from new pages, whose faults cost more than the computation."""
_TOKEN_COLUMNS = ("shards", "stored_offsets", "stored_sizes", "token_counts")
_GROUP_COLUMNS = ("text_ids", "source", "documents", "offsets")


@dataclass(frozen=True)
class CandidatePartition:
    documents: I64
    candidate_counts: I32
    """These two describe the documents of the partition that have candidates."""
    shard_offsets: I64
    """Where each shard of the candidates starts, relative to the partition's first candidate."""
    repost_pairs: IndexPairs
    """Pairs of duplicate groups."""


@dataclass(frozen=True)
class GateTask:
    tokenized: Dataset
    document_columns: Dataset
    group_columns: Dataset
    candidates: Dataset
    frames: Dataset
    sizes: PopulationSizes
    settings: FlagSettings
    task_memory_bytes: int

    @classmethod
    def from_candidates(
        cls,
        executor: Executor,
        candidates: Dataset,
        index: InvertedIndex,
        ngram_counts: I32,
        table: FrequencyTable,
        verdicts: VerdictAccumulator,
    ) -> "GateTask":
        groups, (shards, starts, stops) = verdicts.groups, read_token_ranges(index)
        token_columns = shards, starts, (stops - starts).astype(np.int32), index.token_counts
        by_document: ColumnBatch = dict(zip(_TOKEN_COLUMNS, token_columns, strict=True))
        by_document |= {"set_sizes": ngram_counts}
        by_group = {name: getattr(groups, name) for name in _GROUP_COLUMNS}
        by_group |= {"set_sizes": verdicts.set_sizes}
        return cls(
            tokenized=index.tokenized,
            document_columns=executor.broadcast_arrays("flag-documents", by_document),
            group_columns=executor.broadcast_arrays("flag-groups", by_group),
            candidates=candidates,
            frames=table.dataset,
            sizes=table.sizes,
            settings=verdicts.settings,
            task_memory_bytes=executor.task_memory_bytes,
        )

    def __call__(self, partition: CandidatePartition) -> ColumnBatch:
        columns = {name: self.group_columns.read_shard(name) for name in _GROUP_COLUMNS}
        groups = DuplicateGroups(**columns, copies_once=self.settings.copies_once)
        set_sizes = self.group_columns.read_shard("set_sizes")
        verdicts = VerdictAccumulator(groups, set_sizes, len(self.sizes.per_source), self.settings)
        index = read_frequency_index(self.frames, self.sizes)
        first, second = partition.repost_pairs
        verdicts.add_pairs(self._measure_residues(first, second, set_sizes[first], index))
        for earlier, later, shared_counts in self._iterate_eligible_pairs(partition):
            pairs, first, second = groups.expand_text_pairs(earlier, later)
            verdicts.add_pairs(self._measure_residues(first, second, shared_counts[pairs], index))
        return verdicts.to_batch()

    def _iterate_eligible_pairs(
        self, partition: CandidatePartition
    ) -> Iterator[tuple[I64, I64, I64]]:
        """Yield batches of (earlier-ranked document, later, overlap) that pass the first gate."""
        set_sizes = self.document_columns.read_shard("set_sizes").astype(np.int64)
        stored_sizes = self.document_columns.read_shard("stored_sizes")
        min_dice = self.settings.gates.dice
        for earlier, later in self._iterate_candidates(partition):
            # The length filter: an overlap is at most the size of the smaller set.
            size_sums = set_sizes[earlier] + set_sizes[later]
            max_dice = compute_dice(np.minimum(set_sizes[earlier], set_sizes[later]), size_sums)
            possible = is_eligible(max_dice, min_dice)
            earlier, later, size_sums = earlier[possible], later[possible], size_sums[possible]
            shared_counts = np.empty(len(later), np.int64)
            for indices, documents, pairs in self._iterate_blocks(earlier, later, stored_sizes):
                shared_counts[indices] = count_dense_overlaps(self._read_sets(documents), *pairs)
            eligible = is_eligible(compute_dice(shared_counts, size_sums), min_dice)
            yield earlier[eligible], later[eligible], shared_counts[eligible]

    def _iterate_candidates(self, partition: CandidatePartition) -> Iterator[IndexPairs]:
        """Yield the partition's candidates in batches of (earlier-ranked document, later one)."""
        counts, shard_offsets = partition.candidate_counts, partition.shard_offsets
        offsets = compute_offsets(counts)
        batch_size = min(self.task_memory_bytes // _BYTES_PER_CANDIDATE, _MAX_BATCH_CANDIDATES)
        for start, stop in pairwise(compute_batch_boundaries(counts, batch_size)):
            edges = shard_offsets.clip(offsets[start], offsets[stop])
            shards = np.flatnonzero(np.diff(edges))
            starts, stops = (edges[edge] - shard_offsets[shards] for edge in (shards, shards + 1))
            yield (
                self.candidates.read_ranges("candidates", shards, starts, stops).astype(np.int64),
                np.repeat(partition.documents[start:stop], counts[start:stop]),
            )

    def _measure_residues(
        self, first: I64, second: I64, shared_counts: I64, index: FrequencyIndex
    ) -> MeasuredGroupPairs:
        """`first` and `second` are duplicate groups."""
        settings, residues = self.settings, shared_counts.copy()
        if settings.level != "none" and len(shared_counts):
            documents, sources = map(self.group_columns.read_shard, ("text_ids", "source"))
            stored_sizes = self.document_columns.read_shard("stored_sizes")[documents]
            for indices, groups, pairs in self._iterate_blocks(first, second, stored_sizes):
                block = DocumentCollection(
                    self._read_sets(documents[groups]), sources[groups], index
                )
                residual = block.remove_frame(settings.level, settings.framing)
                residues[indices] = count_dense_overlaps(residual, *pairs)
        return MeasuredGroupPairs(first, second, shared_counts, residues)

    def _iterate_blocks(
        self, first: I64, second: I64, token_counts: I32
    ) -> Iterator[tuple[I64, I64, IndexPairs]]:
        """Split pairs by `first` into blocks whose texts fit in memory.

        Yields a block's indices among the pairs, its distinct items, and its pairs as indices into
        those items. All of `second` comes from one partition, which is known to fit.
        """
        item_count, max_tokens = len(token_counts), self.task_memory_bytes // (2 * _BYTES_PER_TOKEN)
        firsts, local_indices = _find_distinct(item_count, first), np.empty(item_count, np.int64)
        for start, stop in pairwise(compute_batch_boundaries(token_counts[firsts], max_tokens)):
            indices = np.flatnonzero((firsts[start] <= first) & (first <= firsts[stop - 1]))
            items = _find_distinct(item_count, firsts[start:stop], second[indices])
            local_indices[items] = np.arange(len(items))
            size_bytes = _BYTES_PER_TOKEN * int(token_counts[items].sum(dtype=np.int64))
            with reserve_memory(size_bytes, "Comparing long documents"):
                pairs = local_indices[first[indices]], local_indices[second[indices]]
                yield indices, items, pairs

    def _read_sets(self, documents: I64) -> UnitSets:
        shards, starts, sizes, token_counts = (
            self.document_columns.read_shard(name)[documents] for name in _TOKEN_COLUMNS
        )
        tokens = self.tokenized.read_ranges(
            "text_tokens", shards.astype(np.int64), starts, starts + sizes
        )
        stops = sizes.cumsum(dtype=np.int64)
        return build_ngram_sets(tokens, stops, token_counts, self.settings.ngram)


def _find_distinct(upper_bound: int, *arrays: I64) -> I64:
    """Like `np.unique` for values below `upper_bound`, with a bitmap in place of a sort."""
    is_present = np.zeros(upper_bound, np.bool_)
    for values in arrays:
        is_present[values] = True
    return np.flatnonzero(is_present)
