"""Lookups in segments. Here a document is its rank among those of all the segments.

A segment's header has its counts as JSON, its distinct token counts in descending order, the number
of documents with each, and then the documents' positions by rank, `RANKS_PER_BLOCK` in a block.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from undup.archive.batches import BatchStore
from undup.archive.block_file import BlockFile, restore_values
from undup.archive.key_table import Entries, look_up_hashes
from undup.archive.manifest import KeyTable, Segment
from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.index.base_index import BasePostings, UnpackedPostings
from undup.index.copies import DistinctCounts
from undup.kernels.arrays import I32, I64, U32, U64, compute_batch_boundaries, compute_offsets
from undup.kernels.copying import gather_ranges
from undup.schemas.document_metadata import DocumentMetadata

RANKS_PER_BLOCK = 1 << 9
HEADER_BLOCKS = 3
_ROW_SHIFT = 38
_HASHES_PER_TASK = 1 << 20
_SIGNATURE_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _SegmentView(NamedTuple):
    """A *class* is the documents of a segment that have one token count."""

    segment: Segment
    first_position: int
    class_starts: I64
    class_ranks: I64
    """By class: its first rank in the segment, and in all segments."""
    source_indices: I32
    """By source of the segment: its index in `SegmentSet.source_indices`."""

    def look_up_entries(self, location: str, table: KeyTable, hashes: U64) -> Entries:
        entries = look_up_hashes(location, table, hashes)
        if (shifts := self.class_ranks - self.class_starts).any():
            ranks = entries.holders[:, 1]
            ranks += shifts[self.class_starts.searchsorted(ranks, "right") - 1]
        return entries

    def read_positions(self, location: str, ranks: I64) -> tuple[I64, I64]:
        """Return the indices of the ascending `ranks` that are in this segment, and positions."""
        if not len(self.class_ranks):
            return ranks[:0], ranks[:0]
        classes = self.class_ranks.searchsorted(ranks, "right") - 1
        own_ranks = ranks - self.class_ranks[classes] + self.class_starts[classes]
        stops = np.append(self.class_starts[1:], self.segment.contents.layout.document_count)
        rows = np.flatnonzero((classes >= 0) & (own_ranks < stops[classes]))
        if not len(rows):
            return rows, rows
        blocks, block_rows = np.unique(own_ranks[rows] // RANKS_PER_BLOCK, return_inverse=True)
        data = BlockFile(location, self.segment.header).read_arrays(HEADER_BLOCKS + blocks)
        positions = np.concatenate([restore_values(block).cumsum() for block in data])
        indices = block_rows * RANKS_PER_BLOCK + own_ranks[rows] % RANKS_PER_BLOCK
        return rows, self.first_position + positions[indices]


class SegmentSet:
    """The `segments` that cover the first batches of `store`."""

    def __init__(self, store: BatchStore, segments: Sequence[Segment]) -> None:
        self.location = store.location
        self.source_indices: dict[str, int] = {}
        headers = [
            BlockFile(store.location, segment.header).read_arrays(range(HEADER_BLOCKS))
            for segment in segments
        ]
        token_counts, class_sizes = (
            np.concatenate([np.empty(0, np.int64), *(header[i].view("<i8") for header in headers)])
            for i in (1, 2)
        )
        order = np.argsort(-token_counts, kind="stable")
        class_ranks = np.empty_like(order)
        class_ranks[order] = compute_offsets(class_sizes[order])[:-1]
        self.document_count = int(class_sizes.sum())
        self.views: list[_SegmentView] = []
        counts = [json.loads(header[0].tobytes()) for header in headers]
        first_batches = accumulate((segment.batch_count for segment in segments), initial=0)
        for segment, header, stored in zip(segments, headers, counts, strict=True):
            sizes, names = header[2].view("<i8"), self.source_indices
            sources = [names.setdefault(name, len(names)) for name in stored["source_names"]]
            ranks, class_ranks = np.split(class_ranks, [len(sizes)])
            first_position = int(store.batch_offsets[next(first_batches)])
            self.views.append(
                _SegmentView(
                    segment,
                    first_position,
                    compute_offsets(sizes)[:-1],
                    ranks,
                    np.array(sources, np.int32),
                )
            )
        by_source = np.zeros(len(self.source_indices), np.int64)
        for view, stored in zip(self.views, counts, strict=True):
            by_source[view.source_indices] += np.array(stored["source_counts"], np.int64)
        self.distinct_counts = DistinctCounts(by_source, sum(c["corpus_count"] for c in counts))

    def read_positions(self, ranks: I64) -> I64:
        positions = np.empty_like(ranks)
        for view in self.views:
            rows, view_positions = view.read_positions(self.location, ranks)
            positions[rows] = view_positions
        return positions

    def find_copies(self, executor: Executor, dataset: Dataset) -> I64:
        """Return the ascending ranks of the copies of the documents in `dataset`.

        Those are the first of each text in each source, and rarely a document whose key collides.
        """
        lengths = dataset.get_shard_lengths("text_content_hash")
        boundaries = compute_batch_boundaries(lengths, _HASHES_PER_TASK).tolist()
        task = partial(_find_copies, self.location, self.views, dataset)
        shards = list(map(range, boundaries, boundaries[1:]))
        return np.unique(
            executor.map_tasks("load_archive-content_hashes", task, shards).read_column("ranks")
        )

    def create_base_index(
        self, metadata: DocumentMetadata, ranks: I64, positions: I64, counts: DistinctCounts
    ) -> "ArchiveLookup":
        """`metadata` ends with the documents of `ranks`, by position. `counts` is of those."""
        names = {name: index for index, name in enumerate(metadata.source_names)}
        sources = np.array([names.setdefault(n, len(names)) for n in self.source_indices], np.int32)
        by_source = np.zeros(len(names), np.int64)
        by_source[sources] = self.distinct_counts.by_source
        by_source[: len(counts.by_source)] -= counts.by_source
        document_count = len(metadata.source_indices)
        return ArchiveLookup(
            self.location,
            [view._replace(source_indices=sources[view.source_indices]) for view in self.views],
            DistinctCounts(by_source, self.distinct_counts.corpus - counts.corpus),
            ranks,
            document_count - len(ranks) + np.argsort(np.argsort(positions)),
            document_count,
            document_count + self.document_count,
        )


@dataclass(frozen=True)
class ArchiveLookup:
    """The `BaseIndex` of a saved index. A document that is not loaded has `first_id + rank`."""

    location: str
    views: list[_SegmentView]
    unloaded_counts: DistinctCounts
    loaded_ranks: I64
    loaded_ids: I64
    first_id: int
    id_limit: int

    def add_distinct_counts(self, counts: DistinctCounts) -> DistinctCounts:
        by_source = self.unloaded_counts.by_source.copy()
        by_source[: len(counts.by_source)] += counts.by_source
        return DistinctCounts(by_source, counts.corpus + self.unloaded_counts.corpus)

    def look_up_postings(self, postings: UnpackedPostings) -> BasePostings:
        hashes, rows_by_posting = np.unique(postings.hashes, return_inverse=True)
        holder_counts, frequencies = np.zeros((2, len(hashes)), np.uint32)
        holder_lists, source_lists = [], []
        for view in self.views:
            entries = view.look_up_entries(self.location, view.segment.fingerprints, hashes)
            holder_counts += entries.holder_counts
            frequencies += entries.frequencies
            holder_lists.append(entries.holders[:, 0] << _ROW_SHIFT | entries.holders[:, 1])
            entries.sources[:, 1] = view.source_indices[entries.sources[:, 1]]
            source_lists.append(entries.sources)
        holders, sources = np.concatenate(holder_lists), np.concatenate(source_lists)
        if len(self.views) > 1:
            holders.sort()
            sources = sources[np.argsort(sources[:, 0], kind="stable")]
        source_counts = np.bincount(sources[:, 0], minlength=len(hashes))
        is_found = source_counts > 0

        def select_found(values: U32 | I64) -> U32:
            return np.append(np.uint32(0), values[is_found].astype(np.uint32))

        # Each segment's first holders include those that are the first of all.
        layout = self.views[0].segment.fingerprints.layout
        starts = compute_offsets(np.bincount(holders >> _ROW_SHIFT, minlength=len(hashes)))[:-1]
        lengths = np.where(
            holder_counts > layout.max_list_length, layout.head_length, holder_counts
        )
        ranks = gather_ranges(holders, starts, starts + lengths) & (1 << _ROW_SHIFT) - 1
        offsets = compute_offsets(select_found(lengths))
        sums = np.append(np.uint32(0), _hash_ranks(ranks).cumsum(dtype=np.uint32))
        head_stops = np.minimum(offsets[1:], offsets[:-1] + layout.head_length)
        return BasePostings(
            (is_found.cumsum(dtype=np.uint32) * is_found)[rows_by_posting],
            select_found(holder_counts),
            select_found(frequencies),
            sums[offsets[1:]] - sums[offsets[:-1]],
            sums[head_stops] - sums[offsets[:-1]],
            offsets,
            self._get_ids(ranks),
            compute_offsets(select_found(source_counts)),
            sources[:, 1].astype(np.int32),
            sources[:, 2].astype(np.uint32),
        )

    def _get_ids(self, ranks: I64) -> I64:
        ids = ranks + self.first_id
        rows = np.flatnonzero(np.isin(ranks, self.loaded_ranks, kind="table"))
        ids[rows] = self.loaded_ids[self.loaded_ranks.searchsorted(ranks[rows])]
        return ids


def count_distinct_texts(content_hashes: U64, sources: I32, source_count: int) -> DistinctCounts:
    """`content_hashes` has a row for each document."""
    has_text = content_hashes[:, 0] != 0
    rows = np.column_stack([content_hashes.view(np.int64), sources])[has_text]
    by_source = np.bincount(np.unique(rows, axis=0)[:, 2], minlength=source_count)
    return DistinctCounts(by_source, len(np.unique(rows[:, :2], axis=0)))


def _hash_ranks(ranks: I64) -> U32:
    """Signatures use ranks and not ids, so that they do not depend on what is loaded."""
    hashes = (ranks + 1).view(np.uint64) * _SIGNATURE_MULTIPLIER
    hashes = (hashes ^ hashes >> np.uint64(32)) * _SIGNATURE_MULTIPLIER
    signatures: U32 = (hashes >> np.uint64(32)).astype(np.uint32)
    return signatures


def _find_copies(
    location: str, views: list[_SegmentView], dataset: Dataset, shards: range
) -> ColumnBatch:
    hashes = np.concatenate([dataset.read_shard("text_content_hash", i)[::2] for i in shards])
    hashes = np.unique(hashes[hashes != 0])
    entries = (view.look_up_entries(location, view.segment.contents, hashes) for view in views)
    return {"ranks": np.concatenate([entry.holders[:, 1] for entry in entries])}
