"""Receives the replies to a document partition's postings, and plans its documents' queries."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.engine.dataset import ColumnBatch, Dataset
from undup.engine.shuffle import Partition
from undup.engine.stage import Stage
from undup.index.partitions import BYTES_PER_POSTING
from undup.index.posting_lists import REFERENCE_WIDTH
from undup.index.ranking import EXHAUSTIVE, QUERIES_NGRAMS, ROLE_BITS
from undup.join.budget import SearchBudget
from undup.join.eligibility import EligibilityRule, compute_max_missing
from undup.join.query_planning import (
    PlanningWorkspace,
    Query,
    SelectedLists,
    allocate_lists,
    allocate_planning_workspace,
    plan_query,
)
from undup.kernels.arrays import I32, I64, U16, U32, U64, Array, get_scratch_buffer
from undup.kernels.intrinsics import BLOCK_SIZE, bit_count, mask_any_bits, prefetch_element
from undup.kernels.jit import compile_helper, compile_kernel, i64, u16, u32, u64
from undup.kernels.masks import count_bits_before
from undup.matching.parameters import SourceMatchParameters, get_document_parameters
from undup.schemas.annotations import HAS_LIST

(
    DOCUMENT,
    RANK_KEY,
    LIST_COUNT,
    POSTING_COUNT,
    MIN_OVERLAP,
    MIN_RARE_OVERLAP,
    MIN_VOTES,
    IS_PROVEN,
) = range(8)
QUERY_WIDTH = 8
"""The fields of a row of the column `queries`, and their count."""


class _PartitionDocuments(NamedTuple):
    attributes: Array
    ngram_counts: I32
    fingerprint_counts: I32
    buckets: Array
    first_document: int
    source_parameters: SourceMatchParameters


class _Replies(NamedTuple):
    """In the order of the partition's run of postings."""

    annotations: U16
    references: U32
    bucket_shards: I32
    cursors: U32
    """By bucket: the index of its next annotation."""
    reference_masks: U64
    reference_ranks: I32
    """By block of annotations: a mask of those that have a reference, and how many precede it."""
    indices: U32
    """Scratch: the index of the annotation of each fingerprint of one document."""


class _SelectionOutput(NamedTuple):
    annotations: U16
    queries: I64
    lists: SelectedLists


@dataclass
class SelectListsStage(Stage[tuple[Partition, I32]]):
    """A task is a partition's replies and its documents' sources.

    It returns the `annotations` in document order, the `queries`, and their `SelectedLists`.
    """

    name = "select_lists"
    document_columns: Dataset
    partition_offsets: I64
    bucket_shards: I32
    source_parameters: SourceMatchParameters
    rule: EligibilityRule
    budget: SearchBudget
    tasks: list[tuple[Partition, I32]]

    def estimate_memory_bytes(self, task: tuple[Partition, I32]) -> int:
        return BYTES_PER_POSTING * int(
            self.document_columns.get_shard_lengths("buckets")[task[0].index]
        )

    def run_task(self, task: tuple[Partition, I32]) -> ColumnBatch:
        partition, source_indices = task
        attributes, ngram_counts, fingerprint_counts, buckets = (
            self.document_columns.read_shard(column, partition.index)
            for column in _PartitionDocuments._fields[:4]
        )
        parameters = self.source_parameters._replace(source_indices=source_indices)
        documents = _PartitionDocuments(
            attributes,
            ngram_counts,
            fingerprint_counts,
            buckets,
            int(self.partition_offsets[partition.index]),
            parameters,
        )
        annotations, _ = partition.read_buckets("annotations", "annotations")
        references, offsets = partition.read_buckets("references", "run")
        block_count, max_count = (
            len(buckets) // BLOCK_SIZE + 1,
            int(fingerprint_counts.max(initial=0)),
        )
        replies = _Replies(
            annotations,
            references[: offsets[-1]].reshape(-1, REFERENCE_WIDTH),
            self.bucket_shards,
            np.zeros(len(self.bucket_shards), np.uint32),
            get_scratch_buffer("reference_masks", block_count, np.uint64),
            get_scratch_buffer("reference_ranks", block_count, np.int32),
            get_scratch_buffer("positions", max_count, np.uint32),
        )
        output = _SelectionOutput(
            get_scratch_buffer("buckets", len(buckets), np.uint16),
            get_scratch_buffer("values", (2 * len(attributes) + 1) * QUERY_WIDTH, np.int64).reshape(
                -1, QUERY_WIDTH
            ),
            allocate_lists("words", len(replies.references) + 1),
        )
        workspace = allocate_planning_workspace(max_count, self.rule)
        query_count, list_count = _select_lists(
            documents, replies, self.rule, self.budget, workspace, output
        )
        queries = output.queries[:query_count]
        return {
            "annotations": output.annotations,
            "queries": queries.ravel(),
            "totals": np.array([list_count, queries[:, POSTING_COUNT].sum()], np.int64),
            **{
                f"list_{field}": values[:list_count]
                for field, values in output.lists._asdict().items()
            },
        }


@compile_kernel
def _select_lists(
    documents: _PartitionDocuments,
    replies: _Replies,
    rule: EligibilityRule,
    budget: SearchBudget,
    workspace: PlanningWorkspace,
    output: _SelectionOutput,
) -> tuple[int, int]:
    """Fill `output`, and return the number of queries and the number of lists."""
    _index_replies(documents.buckets, replies)
    offset = query_count = list_count = 0
    for document in range(len(documents.attributes)):
        attributes, count = documents.attributes[document], documents.fingerprint_counts[document]
        buckets, annotations = (
            documents.buckets[offset : offset + count],
            output.annotations[offset : offset + count],
        )
        offset += count
        for index in range(len(buckets)):
            replies.indices[index] = reply = replies.cursors[buckets[index]]
            annotations[index], replies.cursors[buckets[index]] = (
                replies.annotations[reply],
                reply + 1,
            )
            prefetch_element(replies.annotations, reply + 32)  # Too many streams for the hardware.
        parameters, ngram_count = (
            get_document_parameters(documents.source_parameters, document),
            documents.ngram_counts[document],
        )
        for is_anchor in range(2):
            start, stop = (
                (i64(ngram_count), i64(count)) if is_anchor else (i64(0), i64(ngram_count))
            )
            max_missing = compute_max_missing(stop - start, is_anchor == 1, parameters, rule)
            if (
                not attributes & QUERIES_NGRAMS << is_anchor
                or _count_novel(annotations[start:stop]) > max_missing
            ):
                continue
            probe_count = _collect_probes(annotations, buckets, start, stop, replies, workspace)
            query = Query(
                stop - start,
                max_missing,
                probe_count,
                is_anchor == 1,
                attributes & EXHAUSTIVE != 0,
                parameters,
            )
            plan = plan_query(
                query, replies.references, rule, budget, workspace, output.lists, list_count
            )
            row = output.queries[query_count]
            row[DOCUMENT], row[RANK_KEY] = (
                documents.first_document + document,
                attributes >> ROLE_BITS,
            )
            row[LIST_COUNT], row[POSTING_COUNT], row[IS_PROVEN] = plan.list_count, 0, plan.is_proven
            row[MIN_OVERLAP], row[MIN_RARE_OVERLAP], row[MIN_VOTES] = (
                plan.min_overlap,
                plan.min_rare_overlap,
                plan.min_votes,
            )
            for length in output.lists.lengths[list_count : list_count + plan.list_count]:
                row[POSTING_COUNT] += length
            query_count, list_count = (
                query_count + (plan.list_count > 0),
                list_count + plan.list_count,
            )
        for index in range(len(annotations)):
            annotations[index] &= ~u16(HAS_LIST)
    return query_count, list_count


@compile_helper
def _index_replies(buckets: Array, replies: _Replies) -> None:
    """Fill `cursors`, `reference_masks` and `reference_ranks`."""
    cursors, total = replies.cursors, 0
    for posting in range(len(buckets)):
        cursors[buckets[posting]] += 1
    for bucket in range(len(cursors)):
        cursors[bucket], total = total, total + cursors[bucket]
    total = 0
    for block in range(len(replies.reference_masks)):
        replies.reference_masks[block] = mask = mask_any_bits(
            replies.annotations, block * BLOCK_SIZE, HAS_LIST
        )
        replies.reference_ranks[block], total = total, total + bit_count(mask)


@compile_helper
def _count_novel(annotations: U16) -> int:
    count: int = u32(0)
    for index in range(len(annotations)):
        count = u32(count + (u16(annotations[index] & u16(HAS_LIST)) == u16(0)))
    return count


@compile_helper
def _collect_probes(
    annotations: U16,
    buckets: Array,
    start: int,
    stop: int,
    replies: _Replies,
    workspace: PlanningWorkspace,
) -> int:
    """List the fingerprints `start:stop` that have a reference, and return their count."""
    count = 0
    for index in range(u64(start), u64(stop)):
        row = count_bits_before(
            replies.reference_masks, replies.reference_ranks, u64(replies.indices[index])
        )
        workspace.probe_references[u64(count)] = row
        workspace.probe_shards[u64(count)] = replies.bucket_shards[buckets[index]]
        prefetch_element(replies.references, REFERENCE_WIDTH * row)
        count += annotations[index] & HAS_LIST != 0
    return count
