"""Builds the postings of a corpus: finds its copies, and shuffles its fingerprints by hash."""

from dataclasses import dataclass, replace

from undup.config.rule import Rule
from undup.engine.dataset import Dataset
from undup.engine.executor import Executor
from undup.engine.memory_plan import compute_task_size
from undup.engine.shuffle import ShuffledRuns
from undup.index.base_index import BaseIndex
from undup.index.copies import Copies, DistinctCounts, find_copies
from undup.index.partitions import (
    BYTES_PER_POSTING,
    DocumentPartitions,
    DocumentReader,
    plan_partitions,
)
from undup.index.posting_keys import PostingFormat
from undup.index.postings import EmitPostingsStage
from undup.index.ranking import HAS_POSTINGS, Ranking, slice_columns
from undup.kernels.arrays import I32
from undup.schemas.document_metadata import DocumentMetadata
from undup.schemas.texts import Texts
from undup.text.fingerprints import MIN_LONG_TOKENS, FingerprintScheme
from undup.text.tokenize_batch import tokenize_batch

_BYTES_PER_DOCUMENT = 4
"""The token counts. The tiers take as much again, but are freed before the broadcast."""
_BYTES_PER_COPY = 48
_BYTES_PER_KEY = 8
_MIN_REDUCER_POSTINGS = 1 << 20


@dataclass
class InvertedIndex:
    tokenized: Dataset
    metadata: DocumentMetadata
    rule: Rule
    token_counts: I32
    copies: Copies
    distinct_counts: DistinctCounts
    partitions: DocumentPartitions
    posting_format: PostingFormat
    postings: ShuffledRuns
    document_columns: Dataset
    """The other columns of `EmitPostingsStage`. Stages remove those that they read last."""
    base: BaseIndex | None

    def compute_reducer_bytes(self, executor: Executor) -> int:
        """Return the size of a partition of `postings` that one task should process."""
        max_postings = executor.task_memory_bytes // BYTES_PER_POSTING
        return _BYTES_PER_KEY * compute_task_size(
            self.partitions.posting_count, max_postings, _MIN_REDUCER_POSTINGS
        )

    def broadcast_attributes(self, executor: Executor, name: str) -> Dataset:
        """Return the `attributes` and `source_indices` of all documents, for reducers."""
        attributes = self.document_columns.read_column("attributes")
        if self.base:  # It lists and counts its own documents, which only need their annotations.
            attributes[len(attributes) - self.metadata.archived_count :] &= ~HAS_POSTINGS
        return executor.broadcast_arrays(
            name, {"attributes": attributes, "source_indices": self.metadata.source_indices}
        )


def estimate_reducer_memory(partition_bytes: int) -> int:
    return BYTES_PER_POSTING * partition_bytes // _BYTES_PER_KEY


def build_index(
    executor: Executor,
    tokenized: Dataset,
    metadata: DocumentMetadata,
    rule: Rule,
    base: BaseIndex | None = None,
) -> InvertedIndex:
    """Index the output of `tokenize_batch`. With the guard off, every n-gram gets a posting."""
    if not len(tokenized):
        empty_batch = tokenize_batch(Texts.from_strings([]), rule.get_tokenizer_options())
        tokenized = executor.broadcast_arrays("empty_corpus", empty_batch)
    document_count = len(metadata.source_indices)
    executor.reserve_driver_memory(
        _BYTES_PER_DOCUMENT * document_count, f"Ranking {document_count:,} documents"
    )
    token_counts: I32 = tokenized.read_column("text_token_count")
    tiers = metadata.compute_rank_tiers(rule.prefer)
    ranking = Ranking.from_columns(token_counts, tiers, metadata.source_names, rule)
    scheme = FingerprintScheme.from_rule(rule)
    is_all_short = ranking.max_token_count < MIN_LONG_TOKENS
    if metadata.archived_count == document_count:  # The documents of later runs will query them.
        ranking = replace(ranking, last_tier=ranking.last_tier + 1)
    if is_all_short and ranking.first_tier == ranking.last_tier and not base:
        scheme = scheme._replace(has_anchors=False)  # No document would be found by them.
    partitions = plan_partitions(token_counts, scheme, executor.task_memory_bytes)
    columns = slice_columns(partitions, token_counts, tiers, metadata)
    reader = DocumentReader.from_dataset(tokenized)

    copies, distinct_counts = find_copies(executor, reader, ranking, columns)
    copy_count = len(copies.documents)
    executor.reserve_driver_memory(_BYTES_PER_COPY * copy_count, f"Listing {copy_count:,} copies")
    copy_offsets = copies.documents.searchsorted(partitions.offsets)
    tasks = [
        (partition, copies.select_rows(slice(*copy_offsets[index : index + 2])))
        for index, partition in enumerate(columns)
    ]
    posting_format = PostingFormat.from_counts(
        partitions.posting_count, document_count, executor.task_memory_bytes
    )
    stage = EmitPostingsStage(reader, ranking, scheme, posting_format, tasks)
    postings, document_columns = posting_format.shuffle.merge_runs(
        executor, executor.run_stage(stage)
    )
    return InvertedIndex(
        tokenized,
        metadata,
        rule,
        token_counts,
        copies,
        base.add_distinct_counts(distinct_counts) if base else distinct_counts,
        partitions,
        posting_format,
        postings,
        document_columns,
        base,
    )
