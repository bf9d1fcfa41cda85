"""Groups one bucket's postings by fingerprint, and scans each group in rank order.

Most fingerprints occur once, and are skipped after one pass through a hash table. The postings of
the others are the bucket's *members*, and each such fingerprint is a *group*.
"""

from typing import NamedTuple

import numpy as np

from undup.index.base_index import BasePostings
from undup.index.boilerplate import BoilerplateThresholds
from undup.index.posting_keys import get_anchor_bit
from undup.index.ranking import (
    COUNTS_IN_CORPUS,
    COUNTS_IN_SOURCE,
    EXHAUSTIVE,
    HOLDS_NGRAMS,
    QUERIES_NGRAMS,
    ROLE_BITS,
)
from undup.kernels.arrays import I32, I64, U16, U32, U64, Array, get_scratch_buffer
from undup.kernels.chained_hash_table import (
    ChainedTableBuffers,
    allocate_chained_buffers,
    find_last_index,
    find_previous_index,
)
from undup.kernels.hash_table import HashTable
from undup.kernels.intrinsics import BLOCK_SIZE, mask_less_than, multiply_fold, select_branchless
from undup.kernels.jit import compile_helper, compile_inline, i64, u32, u64
from undup.kernels.masks import append_bit_indices, make_prefix_mask
from undup.schemas.annotations import BOILERPLATE, CORPUS_BOILERPLATE, DOCUMENT_FREQUENCY_MASK

_NOT_LISTED = 2**32 - 1
_DIGIT_BITS = 11
_GENERATION_STEP = 1 << 32
_SIGNATURE_MULTIPLIER = np.uint64(0xA0761D6478BD642F)


class ListLimits(NamedTuple):
    """A query reads a list completely up to the first length, and otherwise only its head."""

    max_rare_length: int
    common_head_length: int
    max_exhaustive_length: int
    exhaustive_head_length: int
    """The last two apply to documents with the role `EXHAUSTIVE`."""


class DocumentAttributes(NamedTuple):
    """Indexed by document id."""

    attributes: Array
    source_indices: I32


class BucketMembers(NamedTuple):
    """Scratch, by member. Members are in order of document id."""

    postings: U32
    groups: U32
    attributes: I64
    list_positions: U32
    """The member's position in its group's posting list, or `_NOT_LISTED`."""
    earlier_counts: U32
    """How many documents precede it in that list, or 0 if it is not queried."""
    signatures: U32
    """A hash of the set of documents that its query reads."""
    order: U32
    unsorted_order: U32


class BucketGroups(NamedTuple):
    """Scratch, by group."""

    first_postings: U32
    states: U64
    """`signature << 32 | length` of the posting list so far."""
    head_signatures: U32
    last_documents: I64
    frequencies: U32
    read_lengths: U32
    """The longest prefix of the posting list that a query may read."""
    list_starts: U32
    base_rows: U32
    annotations: U16


class BucketWorkspace(NamedTuple):
    table_buffers: ChainedTableBuffers
    documents: I64
    posting_values: U32
    """These two are indexed by posting."""
    members: BucketMembers
    groups: BucketGroups
    digit_counts: U32
    source_counters: I64
    """By source: a count plus the generation of the group counted. The last is that generation."""


def allocate_bucket_workspace(max_bucket_size: int, source_count: int) -> BucketWorkspace:
    capacity = max_bucket_size + BLOCK_SIZE
    narrow = iter(get_scratch_buffer("counters", 14 * capacity, np.uint32).reshape(14, -1))
    documents, attributes, last_documents, states = get_scratch_buffer(
        "keys", 4 * capacity, np.int64
    ).reshape(4, -1)
    members = BucketMembers(
        next(narrow),
        next(narrow),
        attributes,
        next(narrow),
        next(narrow),
        next(narrow),
        next(narrow),
        next(narrow),
    )
    groups = BucketGroups(
        next(narrow),
        states.view(np.uint64),
        next(narrow),
        last_documents,
        next(narrow),
        next(narrow),
        next(narrow),
        next(narrow),
        get_scratch_buffer("group_annotations", capacity, np.uint16),
    )
    return BucketWorkspace(
        allocate_chained_buffers("bucket", capacity),
        documents,
        next(narrow),
        members,
        groups,
        np.empty(1 << _DIGIT_BITS, np.uint32),
        np.zeros(source_count + 1, np.int64),
    )


@compile_helper
def collect_members(
    size: int, min_group_size: int, attributes: Array, base_rows: U32, workspace: BucketWorkspace
) -> tuple[int, int]:
    """List the members of a bucket whose first occurrences are known, and number its groups.

    Returns the member count and the group count. `min_group_size` is 1 or 2. `base_rows` is the
    bucket's range of `BasePostings.rows`.
    """
    members, values = workspace.members, workspace.posting_values
    first_indices, masks = (
        workspace.table_buffers.first_indices,
        workspace.table_buffers.first_occurrence_masks,
    )
    later_count = member_count = group_count = 0
    for block in range(0, size, BLOCK_SIZE):
        is_later = make_prefix_mask(size - block) ^ masks[u64(block // BLOCK_SIZE)]
        later_count = append_bit_indices(members.order, later_count, block, is_later)
    for posting in range(size):
        values[posting] = 1
    for posting in range(len(base_rows)):
        values[posting] += base_rows[posting] != 0
    for index in range(later_count):
        values[first_indices[members.order[index]]] = 2
    for block in range(0, size, BLOCK_SIZE):
        is_singleton = (
            mask_less_than(values, block, min_group_size) & masks[u64(block // BLOCK_SIZE)]
        )
        member_count = append_bit_indices(
            members.postings, member_count, block, make_prefix_mask(size - block) ^ is_singleton
        )
    for member in range(member_count):
        posting = members.postings[member]
        values[posting], workspace.groups.first_postings[u64(group_count)] = group_count, posting
        members.groups[member] = values[first_indices[posting]]
        group_count += first_indices[posting] == posting
    for member in range(member_count):
        members.attributes[member] = attributes[u64(workspace.documents[members.postings[member]])]
    groups = workspace.groups
    for group in range(group_count):
        groups.base_rows[group] = base_rows[groups.first_postings[group]] if len(base_rows) else 0
    return member_count, group_count


@compile_helper
def sort_members(count: int, workspace: BucketWorkspace) -> None:
    """Fill `order` with the members in rank order: an LSD radix sort on the bits that differ."""
    attributes, order, unsorted = (
        workspace.members.attributes,
        workspace.members.order,
        workspace.members.unsorted_order,
    )
    counts, differing_bits, shift, mask = (
        workspace.digit_counts,
        0,
        ROLE_BITS,
        (1 << _DIGIT_BITS) - 1,
    )
    for member in range(count):
        order[member] = member
        differing_bits |= attributes[member] ^ attributes[0]
    while shift < 64 and differing_bits >> shift:
        if differing_bits >> shift & mask:
            for digit in range(len(counts)):
                counts[digit] = 0
            for member in range(count):
                counts[u64(attributes[member] >> shift & mask)] += 1
                unsorted[member] = order[member]
            total = 0
            for digit in range(len(counts)):
                counts[digit], total = total, total + counts[digit]
            for index in range(count):
                member_digit = u64(attributes[unsorted[index]] >> shift & mask)
                order[counts[member_digit]] = unsorted[index]
                counts[member_digit] += 1
        shift += _DIGIT_BITS


@compile_helper
def scan_members(
    member_count: int,
    group_count: int,
    bucket_bits: int,
    limits: ListLimits,
    base: BasePostings,
    workspace: BucketWorkspace,
) -> None:
    """Count each group's documents in rank order, and record what precedes each member."""
    members, groups, keys = workspace.members, workspace.groups, workspace.table_buffers.table.keys
    for group in range(group_count):
        row = groups.base_rows[group]
        groups.states[group] = u64(base.signatures[row]) << u64(32) | u64(base.holder_counts[row])
        groups.head_signatures[group] = base.head_signatures[row]
        groups.frequencies[group] = base.frequencies[row]
        groups.read_lengths[group], groups.last_documents[group] = 0, -1
    for index in range(member_count):
        member = members.order[index]
        posting, group, attributes = (
            members.postings[member],
            members.groups[member],
            members.attributes[member],
        )
        document, roles = (
            workspace.documents[posting],
            attributes >> get_anchor_bit(keys[posting], bucket_bits),
        )
        is_holder = roles & HOLDS_NGRAMS != 0
        increment = (
            multiply_fold(~u64(document), _SIGNATURE_MULTIPLIER) << u64(32) | u64(1)
        ) * u64(is_holder)
        if groups.last_documents[group] == document:
            # Two fingerprints of the document collide. It must not precede itself, or count twice.
            groups.states[group] -= increment
            groups.frequencies[group] -= attributes & COUNTS_IN_CORPUS != 0
        state = groups.states[group]
        groups.states[group], groups.last_documents[group] = state + increment, document
        groups.frequencies[group] += attributes & COUNTS_IN_CORPUS != 0
        length, signature = i64(u32(state)), i64(state >> u64(32))
        members.list_positions[member] = select_branchless(is_holder, length, _NOT_LISTED)
        groups.head_signatures[group] = select_branchless(
            length <= limits.common_head_length, signature, i64(groups.head_signatures[group])
        )
        members.earlier_counts[member] = length = length * (roles & QUERIES_NGRAMS != 0)
        if attributes & EXHAUSTIVE:
            if length > limits.max_exhaustive_length:
                length = min(length, limits.exhaustive_head_length)
        else:
            is_common = length > limits.max_rare_length
            length = select_branchless(is_common, limits.common_head_length, length)
            signature = select_branchless(is_common, i64(groups.head_signatures[group]), signature)
        members.signatures[member] = signature
        groups.read_lengths[group] = max(i64(groups.read_lengths[group]), length)


@compile_helper
def annotate_groups(
    group_count: int,
    table: HashTable,
    documents: DocumentAttributes,
    thresholds: BoilerplateThresholds,
    base: BasePostings,
    workspace: BucketWorkspace,
) -> None:
    groups = workspace.groups
    for group in range(group_count):
        frequency = i64(groups.frequencies[group])
        flags = (CORPUS_BOILERPLATE | BOILERPLATE) * (frequency >= thresholds.corpus)
        # A frequency in a source is at most that in the corpus.
        if thresholds.minimum <= frequency < thresholds.corpus:
            flags = BOILERPLATE * _is_source_boilerplate(
                group, table, documents, thresholds.by_source, base, workspace
            )
        groups.annotations[group] = min(frequency, DOCUMENT_FREQUENCY_MASK) | flags


@compile_inline
def _is_source_boilerplate(
    group: int,
    table: HashTable,
    documents: DocumentAttributes,
    thresholds: I64,
    base: BasePostings,
    workspace: BucketWorkspace,
) -> bool:
    """Scan the postings of `group` backward until one source reaches its threshold."""
    key, row = table.keys[workspace.groups.first_postings[group]], workspace.groups.base_rows[group]
    counters, posting = (
        workspace.source_counters,
        find_last_index(workspace.table_buffers, table, key),
    )
    counters[-1] = generation = counters[-1] + _GENERATION_STEP
    for index in range(base.source_offsets[row], base.source_offsets[row + 1]):
        source = u32(base.sources[index])
        counters[source] = max(counters[source], generation) + base.source_frequencies[index]
        if counters[source] - generation >= thresholds[source]:
            return True
    while posting >= 0:
        document = u64(workspace.documents[u64(posting)])
        source, is_counted = (
            u32(documents.source_indices[document]),
            documents.attributes[document] & COUNTS_IN_SOURCE != 0,
        )
        counters[source] = counter = max(counters[source], generation) + is_counted
        if counter - generation >= thresholds[source]:
            return True
        posting = find_previous_index(workspace.table_buffers, key, posting)
    return False
