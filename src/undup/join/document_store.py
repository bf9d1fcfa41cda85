"""Random access by document id to tokens and annotations, for the tasks that compare pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from undup.engine.dataset import ColumnBatch, Dataset, ShardRanges
from undup.engine.executor import Executor
from undup.engine.gather import RangeReader, prefetch_ranges
from undup.index.postings import DocumentLocations
from undup.kernels.arrays import I64, U16, compute_offsets
from undup.matching.document_batch import DocumentBatch

_LOCATION_WIDTH = len(DocumentLocations._fields)


@dataclass(frozen=True)
class _Locator:
    """Finds the stored ranges of `documents`, which are distinct, in order of id."""

    documents: I64
    partition_offsets: I64
    reader: RangeReader

    def get_location_ranges(self) -> ShardRanges:
        documents = np.sort(self.documents)
        partitions = self.partition_offsets.searchsorted(documents, "right") - 1
        starts = _LOCATION_WIDTH * (documents - self.partition_offsets[partitions])
        return ShardRanges(partitions, starts, starts + _LOCATION_WIDTH)

    def read_ranges(self) -> tuple[ShardRanges, ShardRanges, I64]:
        """Return the ranges of tokens and of annotations, and the token counts."""
        ranges = self.get_location_ranges()
        rows = self.reader.read_values(ranges, "locations", np.uint32).reshape(-1, _LOCATION_WIDTH)
        shards, starts, sizes, token_counts, fingerprint_starts, fingerprint_counts = rows.T.astype(
            np.int64, order="C"
        )
        return (
            ShardRanges(shards, starts, starts + sizes),
            ShardRanges(ranges.shards, fingerprint_starts, fingerprint_starts + fingerprint_counts),
            token_counts,
        )

    def read_token_ranges(self) -> ShardRanges:
        return self.read_ranges()[0]

    def read_annotation_ranges(self) -> ShardRanges:
        return self.read_ranges()[1]


@dataclass(frozen=True)
class BatchReader:
    """Reads one task's documents, in order of id."""

    locator: _Locator
    tokens: RangeReader
    annotations: RangeReader

    def read_batch(self) -> DocumentBatch:
        token_ranges, annotation_ranges, token_counts = self.locator.read_ranges()
        return DocumentBatch(
            self.tokens.read_values(token_ranges, "words", np.uint32),
            compute_offsets(token_ranges.stops - token_ranges.starts),
            token_counts.astype(np.int32),
            self.annotations.read_values(annotation_ranges, "values", np.uint16),
            compute_offsets(annotation_ranges.stops - annotation_ranges.starts),
        )


@dataclass(frozen=True)
class DocumentStore:
    tokenized: Dataset
    locations: Dataset
    annotations: Dataset
    partition_offsets: I64

    def prepare_readers(
        self, executor: Executor, name: str, batches: Sequence[I64]
    ) -> list[BatchReader]:
        """Return a reader for each array of distinct ids. `name` is unique in the run."""
        providers = [self._create_locator(documents).get_location_ranges for documents in batches]
        readers = prefetch_ranges(
            executor, f"{name}-locations", self.locations, "locations", providers
        )
        locators = [
            _Locator(documents, self.partition_offsets, reader)
            for documents, reader in zip(batches, readers, strict=True)
        ]
        token_readers = prefetch_ranges(
            executor,
            f"{name}-tokens",
            self.tokenized,
            "text_tokens",
            [locator.read_token_ranges for locator in locators],
        )
        annotation_readers = prefetch_ranges(
            executor,
            f"{name}-annotations",
            self.annotations,
            "annotations",
            [locator.read_annotation_ranges for locator in locators],
        )
        return list(map(BatchReader, locators, token_readers, annotation_readers))

    def read_annotations(self, executor: Executor, documents: I64) -> list[U16]:
        """Return the annotations of a few documents that have postings, by fingerprint."""
        task = partial(_read_annotations, self.annotations)
        documents, rows = np.unique(documents, return_inverse=True)
        dataset = executor.map_tasks("read_annotations", task, [self._create_locator(documents)])
        annotations, offsets = map(dataset.read_column, ("annotations", "offsets"))
        return [annotations[offsets[row] : offsets[row + 1]] for row in rows.tolist()]

    def _create_locator(self, documents: I64) -> _Locator:
        return _Locator(documents, self.partition_offsets, RangeReader(self.locations, "locations"))


def _read_annotations(annotations: Dataset, locator: _Locator) -> ColumnBatch:
    ranges = locator.read_annotation_ranges()
    return {
        "annotations": ranges.read_values(annotations, "annotations", "values", np.uint16),
        "offsets": compute_offsets(ranges.stops - ranges.starts),
    }
