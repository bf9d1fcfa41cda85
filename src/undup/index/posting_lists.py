"""The reduce side of indexing: builds posting lists, and replies to every posting.

The reply to a posting is its fingerprint's annotation. If the document is queried and an earlier
one has the fingerprint, the annotation has `HAS_LIST`, and the posting also gets a list reference.
The fingerprints of one passage mostly have the same list, so its signature lets a query read it
once. Replies are shuffled by document partition, and arrive there in the order of its run.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.engine.dataset import ColumnBatch, Dataset
from undup.engine.executor import Executor
from undup.engine.shuffle import Partition, Shuffle, ShuffledRuns
from undup.engine.stage import Stage
from undup.index.base_index import BaseIndex, BasePostings, unpack_postings
from undup.index.boilerplate import BoilerplateThresholds, compute_boilerplate_thresholds
from undup.index.bucket_grouping import (
    BucketWorkspace,
    DocumentAttributes,
    ListLimits,
    allocate_bucket_workspace,
    annotate_groups,
    collect_members,
    scan_members,
    sort_members,
)
from undup.index.inverted_index import InvertedIndex, estimate_reducer_memory
from undup.index.posting_keys import PackedPostings, PostingFormat, unpack_bucket
from undup.kernels.arrays import I32, I64, U16, U32, Array, compute_offsets, get_scratch_buffer
from undup.kernels.chained_hash_table import find_first_occurrences
from undup.kernels.copying import scatter_ranges
from undup.kernels.intrinsics import select_branchless
from undup.kernels.jit import compile_helper, compile_kernel, i64, u64
from undup.schemas.annotations import HAS_LIST

EARLIER_COUNT, LIST_SIGNATURE, LIST_START = range(3)
REFERENCE_WIDTH = 3
"""The fields of a list reference, and their count."""
_BASE_MEMORY_FACTOR = 8
"""With a base index, a reducer also holds the earlier holders of each of its fingerprints."""


class PostingLists(NamedTuple):
    lists: Dataset
    """The column `lists` has document ids, in rank order within each list."""
    bucket_shards: I32
    """By bucket: the shard that has its lists."""
    replies: ShuffledRuns
    """The `annotations` and `references`, with one bucket for each document partition."""


def build_posting_lists(
    executor: Executor, index: InvertedIndex, limits: ListLimits
) -> PostingLists:
    """Reduce `index.postings`, which frees them."""
    document_count = len(index.token_counts)
    broadcast_bytes = document_count * (
        index.document_columns.get_dtype("attributes").itemsize
        + index.metadata.source_indices.itemsize
    )
    executor.reserve_driver_memory(broadcast_bytes, f"Indexing {document_count:,} documents")
    boundaries = index.postings.compute_boundaries(
        index.compute_reducer_bytes(executor) // (_BASE_MEMORY_FACTOR if index.base else 1)
    )
    shuffle = Shuffle(
        "replies", {"annotations": np.uint16, "references": np.uint32}, len(index.partitions)
    )
    replies, lists = shuffle.merge_runs(
        executor,
        executor.run_stage(
            _BuildListsStage(
                index.posting_format,
                index.broadcast_attributes(executor, "document_attributes"),
                index.partitions.offsets,
                compute_boilerplate_thresholds(index.distinct_counts, index.rule),
                limits,
                index.base,
                shuffle,
                index.postings.consume_partitions(boundaries=boundaries),
            )
        ),
    )
    executor.reserve_driver_memory(-broadcast_bytes, "")
    bucket_shards = np.repeat(np.arange(len(boundaries) - 1, dtype=np.int32), np.diff(boundaries))
    return PostingLists(lists, bucket_shards, replies)


class _ReducerOutput(NamedTuple):
    """Replies are in the order of the postings. A cell is one bucket of one document partition."""

    lists: Array
    annotations: U16
    references: U32
    annotation_cell_sizes: I64
    reference_cell_sizes: I64


@dataclass
class _BuildListsStage(Stage[Partition]):
    name = "build_lists"
    posting_format: PostingFormat
    documents: Dataset
    partition_offsets: I64
    thresholds: BoilerplateThresholds
    limits: ListLimits
    base: BaseIndex | None
    shuffle: Shuffle
    tasks: list[Partition]

    def estimate_memory_bytes(self, task: Partition) -> int:
        return estimate_reducer_memory(task.size_bytes)

    def run_task(self, task: Partition) -> ColumnBatch:
        postings = self.posting_format.read_postings(task)
        size, bucket_sizes = int(postings.bucket_offsets[-1]), np.diff(postings.bucket_offsets)
        base, id_limit = BasePostings.create_empty(), self.partition_offsets[-1]
        if self.base:
            base = self.base.look_up_postings(unpack_postings(postings, task.start_bucket))
            id_limit = self.base.id_limit
        id_type = np.uint32 if id_limit <= 1 << 32 else np.int64
        output = _ReducerOutput(
            get_scratch_buffer("words", size + len(base.holders) + 1, id_type),
            get_scratch_buffer("buckets", size, np.uint16),
            get_scratch_buffer("run", REFERENCE_WIDTH * (size + 1), np.uint32),
            *np.zeros((2, len(bucket_sizes), self.shuffle.bucket_count), np.int64),
        )
        documents = DocumentAttributes(*map(self.documents.read_shard, DocumentAttributes._fields))
        workspace = allocate_bucket_workspace(
            int(bucket_sizes.max()), len(self.thresholds.by_source)
        )
        list_size = _build_lists(
            postings,
            documents,
            self.partition_offsets,
            self.thresholds,
            self.limits,
            base,
            workspace,
            output,
        )
        run = self.shuffle.build_run(
            {
                "annotations": _transpose_cells(
                    output.annotations, output.annotation_cell_sizes, "annotations"
                ),
                "references": _transpose_cells(
                    output.references, REFERENCE_WIDTH * output.reference_cell_sizes, "values"
                ),
            }
        )
        return run | {"lists": output.lists[:list_size]}


def _transpose_cells(values: Array, cell_sizes: I64, buffer_name: str) -> tuple[Array, I64]:
    """Reorder cells by document partition. Also returns the offset of each partition."""
    starts = compute_offsets(cell_sizes.ravel())[:-1].reshape(cell_sizes.shape).T.ravel()
    sizes = cell_sizes.T.ravel()
    offsets = compute_offsets(sizes)
    transposed = get_scratch_buffer(buffer_name, offsets[-1], values.dtype.type)
    scatter_ranges(values, starts, sizes, transposed, offsets[:-1])
    return transposed, offsets[:: len(cell_sizes)]


@compile_kernel
def _build_lists(
    postings: PackedPostings,
    documents: DocumentAttributes,
    partition_offsets: I64,
    thresholds: BoilerplateThresholds,
    limits: ListLimits,
    base: BasePostings,
    workspace: BucketWorkspace,
    output: _ReducerOutput,
) -> int:
    """Fill `output`, and return the used length of `output.lists`."""
    list_size = reference_count = 0
    for bucket in range(len(postings.bucket_offsets) - 1):
        size = unpack_bucket(
            postings, bucket, workspace.table_buffers.table.keys, workspace.documents
        )
        table = find_first_occurrences(workspace.table_buffers, size)
        start = postings.bucket_offsets[bucket]
        base_rows = base.rows[start : start + size]
        member_count, group_count = collect_members(
            size, min(thresholds.minimum, 2), documents.attributes, base_rows, workspace
        )
        sort_members(member_count, workspace)
        scan_members(member_count, group_count, postings.bucket_bits, limits, base, workspace)
        annotate_groups(group_count, table, documents, thresholds, base, workspace)
        list_size = _write_lists(member_count, group_count, workspace, output.lists, list_size)
        if len(base_rows):
            _write_base_holders(group_count, base, workspace, output.lists)
        _count_cells(
            workspace.documents[:size], partition_offsets, output.annotation_cell_sizes[bucket]
        )
        count = _write_replies(
            member_count,
            workspace,
            output.annotations[start : start + size],
            output.references[REFERENCE_WIDTH * reference_count :],
        )
        _count_cells(
            workspace.documents[:count], partition_offsets, output.reference_cell_sizes[bucket]
        )
        reference_count += count
    return list_size


@compile_helper
def _write_lists(
    member_count: int, group_count: int, workspace: BucketWorkspace, lists: Array, size: int
) -> int:
    """Append the prefix of each list that is read to `lists[:size]`, and return the new size.

    To avoid a branch, the other members are written to the slot after the end.
    """
    members, groups = workspace.members, workspace.groups
    for group in range(group_count):
        groups.list_starts[group] = size
        size += groups.read_lengths[group]
    for member in range(member_count):
        group, position = members.groups[member], members.list_positions[member]
        target = select_branchless(
            position < groups.read_lengths[group], i64(groups.list_starts[group]) + position, size
        )
        lists[u64(target)] = workspace.documents[members.postings[member]]
    return size


@compile_helper
def _write_base_holders(
    group_count: int, base: BasePostings, workspace: BucketWorkspace, lists: Array
) -> None:
    """Fill the start of each list, which `_write_lists` has left for them."""
    groups = workspace.groups
    for group in range(group_count):
        row = groups.base_rows[group]
        holders = base.holders[base.holder_offsets[row] : base.holder_offsets[row + 1]]
        for position in range(min(len(holders), groups.read_lengths[group])):
            lists[groups.list_starts[group] + position] = holders[position]


@compile_helper
def _write_replies(
    member_count: int, workspace: BucketWorkspace, annotations: U16, references: U32
) -> int:
    """Return the reference count, and compact `workspace.documents` to those that have one."""
    members, groups, count = workspace.members, workspace.groups, 0
    for posting in range(len(annotations)):
        annotations[posting] = 1
    for member in range(member_count):
        posting, group, earlier_count = (
            members.postings[member],
            members.groups[member],
            members.earlier_counts[member],
        )
        annotations[posting] = groups.annotations[group] | HAS_LIST * (earlier_count > 0)
        row = REFERENCE_WIDTH * count
        references[u64(row + EARLIER_COUNT)] = earlier_count
        references[u64(row + LIST_SIGNATURE)] = members.signatures[member]
        references[u64(row + LIST_START)] = groups.list_starts[group]
        workspace.documents[u64(count)] = workspace.documents[posting]
        count += earlier_count > 0
    return count


@compile_helper
def _count_cells(documents: I64, partition_offsets: I64, cell_sizes: I64) -> None:
    """Count the ascending `documents` by partition."""
    start = 0
    for partition in range(len(cell_sizes)):
        stop, limit = start, partition_offsets[partition + 1]
        while stop + 8 <= len(documents) and documents[u64(stop + 7)] < limit:
            stop += 8
        while stop < len(documents) and documents[u64(stop)] < limit:
            stop += 1
        cell_sizes[partition], start = stop - start, stop
