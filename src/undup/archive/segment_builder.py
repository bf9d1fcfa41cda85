"""Builds a segment from stored documents, with the stages that index the references of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from undup.archive.batches import BatchStore
from undup.archive.block_file import (
    BlockFileWriter,
    decode_stored_files,
    encode_stored_file,
    transpose_bytes,
)
from undup.archive.key_table import (
    ALL_FLAGS,
    FLAG_BITS,
    IS_COUNTED,
    IS_COUNTED_IN_SOURCE,
    IS_HOLDER,
    RANK_BITS,
    encode_blocks,
)
from undup.archive.manifest import KeyLayout, KeyTable, Segment
from undup.archive.segments import RANKS_PER_BLOCK, SegmentSet, count_distinct_texts
from undup.config.rule import Rule
from undup.corpus.reader import encode_json
from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.engine.shuffle import Partition, Shuffle
from undup.engine.stage import Stage
from undup.errors import InputError
from undup.index.base_index import unpack_postings
from undup.index.inverted_index import InvertedIndex, build_index
from undup.index.posting_keys import HASH_BITS, PostingFormat
from undup.index.ranking import COUNTS_IN_CORPUS, COUNTS_IN_SOURCE, HOLDS_NGRAMS, ROLE_BITS
from undup.join import eligibility
from undup.kernels.arrays import I64, U64, Array, compute_offsets
from undup.schemas.document_metadata import DocumentMetadata

MAX_SEGMENT_DOCUMENTS = 1 << RANK_BITS
_POSTINGS_PER_BLOCK = 64
"""The most that a block has on average. A lookup reads one block."""
_SUFFIX_BITS = 26
"""So at most one lookup in a million finds the entry of another hash."""
_HASHES_PER_BUCKET = 1 << 17
_MEMORY_PER_SHUFFLED_BYTE = 12
_BYTES_PER_DOCUMENT = 48


def build_segment(
    executor: Executor,
    writer: BlockFileWriter,
    store: BatchStore,
    earlier_segments: Sequence[Segment],
    ngram: int,
) -> Segment:
    """Index the batches of `store` that `earlier_segments` do not cover."""
    first_batch = sum(segment.batch_count for segment in earlier_segments)
    document_count = sum(batch.document_count for batch in store.batches[first_batch:])
    if document_count > MAX_SEGMENT_DOCUMENTS:
        raise InputError(f"A batch can have {MAX_SEGMENT_DOCUMENTS:,} documents. Split this one.")
    executor.reserve_driver_memory(
        _BYTES_PER_DOCUMENT * document_count, f"Indexing {document_count:,} documents"
    )
    dataset = _load_with_earlier_copies(executor, store, earlier_segments, first_batch)
    names: dict[str, int] = {}
    sources = store.read_sources(dataset, names)
    metadata = DocumentMetadata(
        sources, np.ones(len(sources), np.bool_), tuple(names), archived_count=len(sources)
    )
    index = build_index(executor, dataset, metadata, Rule(ngram=ngram))

    copy_count = len(sources) - document_count
    order = copy_count + np.argsort(-index.token_counts[copy_count:], kind="stable")
    positions = dataset.read_column("archive_positions")[order] - store.batch_offsets[first_batch]
    header = writer.write_arrays("header", _iterate_header(index, order, positions))
    # An earlier copy has no role here. It only takes the roles of its copies in this segment.
    ranked_roles = np.zeros(len(sources), np.int64)
    roles = index.document_columns.read_column("attributes")[order] & (1 << ROLE_BITS) - 1
    ranked_roles[order] = np.arange(document_count) << ROLE_BITS | roles
    documents = executor.broadcast_arrays(
        "ranks", {"ranked_roles": ranked_roles, "sources_by_rank": sources[order]}
    )
    index.tokenized = dataset = dataset.select_columns("text_content_hash")
    contents = _write_contents(executor, writer, dataset, documents, document_count)

    rule, bucket_bits = eligibility.ELIGIBILITY_RULE, index.posting_format.bucket_bits
    layout = KeyLayout(
        *_choose_key_bits(index.partitions.posting_count, bucket_bits),
        document_count,
        len(names),
        rule.max_rare_holders,
        rule.first_holder_count,
    )
    partitions = index.postings.consume_partitions(index.compute_reducer_bytes(executor) // 2)
    stage = _WriteKeysStage(
        "write_index-fingerprints",
        writer,
        layout,
        bucket_bits,
        documents,
        index.posting_format,
        partitions,
    )
    del partitions
    fingerprints = KeyTable(layout, decode_stored_files(executor.run_stage(stage)))
    return Segment(len(store.batches) - first_batch, header, fingerprints, contents)


def _load_with_earlier_copies(
    executor: Executor, store: BatchStore, earlier_segments: Sequence[Segment], first_batch: int
) -> Dataset:
    """A text counts once, so a document whose copy is in an earlier segment must find it."""
    reads = store.plan_batch_reads(first_batch)
    dataset = store.load_documents(executor, "batches", reads)
    if not (earlier_segments and reads):
        return dataset
    segments = SegmentSet(store, earlier_segments)
    if not len(ranks := segments.find_copies(executor, dataset)):
        return dataset
    del dataset
    copy_reads = store.plan_reads(np.sort(segments.read_positions(ranks)))
    return store.load_documents(executor, "copies", copy_reads + reads)


def _iterate_header(index: InvertedIndex, order: I64, positions: I64) -> Iterator[Array]:
    metadata, copy_count = index.metadata, len(index.token_counts) - len(order)
    by_source, corpus_count = index.distinct_counts
    if copy_count:
        hashes = index.tokenized.read_column("text_content_hash").reshape(-1, 2)[:copy_count]
        earlier = count_distinct_texts(hashes, metadata.source_indices[:copy_count], len(by_source))
        by_source, corpus_count = by_source - earlier.by_source, corpus_count - earlier.corpus
    yield encode_json(
        {
            "source_names": metadata.source_names,
            "source_counts": by_source.tolist(),
            "corpus_count": corpus_count,
        }
    )
    for values in np.unique(index.token_counts[order], return_counts=True):
        yield values[::-1].astype("<i8")
    for start in range(0, len(order), RANKS_PER_BLOCK):
        yield transpose_bytes(np.diff(positions[start : start + RANKS_PER_BLOCK], prepend=0))


def _choose_key_bits(posting_count: int, bucket_bits: int) -> tuple[int, int]:
    """Return the block bits and the suffix bits. A bucket of the shuffle has whole blocks."""
    block_bits = max((posting_count // _POSTINGS_PER_BLOCK).bit_length(), bucket_bits)
    return block_bits, min(_SUFFIX_BITS, HASH_BITS - block_bits)


def _write_contents(
    executor: Executor, writer: BlockFileWriter, dataset: Dataset, documents: Dataset, count: int
) -> KeyTable:
    bucket_bits = max((count // _HASHES_PER_BUCKET).bit_length(), 1)
    shuffle = Shuffle("contents", {"hashes": np.uint64, "postings": np.int64}, 1 << bucket_bits)
    offsets = compute_offsets(dataset.get_shard_lengths("text_content_hash") // 2).tolist()
    emit = partial(_emit_contents, shuffle, bucket_bits, dataset, documents)
    tasks = list(enumerate(offsets[:-1]))
    if not tasks:
        return KeyTable(KeyLayout(1, _SUFFIX_BITS, 0, 1, 0, 0), ())
    runs, _ = shuffle.merge_runs(
        executor, executor.map_tasks("hash_documents-contents", emit, tasks)
    )
    layout = KeyLayout(*_choose_key_bits(count, bucket_bits), count, 1, count, 0)
    partitions = runs.consume_partitions(executor.task_memory_bytes // _MEMORY_PER_SHUFFLED_BYTE)
    stage = _WriteKeysStage(
        "write_index-contents", writer, layout, bucket_bits, documents, None, partitions
    )
    return KeyTable(layout, decode_stored_files(executor.run_stage(stage)))


def _emit_contents(
    shuffle: Shuffle, bucket_bits: int, dataset: Dataset, documents: Dataset, task: tuple[int, int]
) -> ColumnBatch:
    shard, first_document = task
    hashes = dataset.read_shard("text_content_hash", shard)[::2]
    values = documents.read_shard("ranked_roles")[first_document:][: len(hashes)]
    rows = np.flatnonzero((hashes != 0) & (values & COUNTS_IN_SOURCE != 0))
    return shuffle.sort_rows(
        (hashes[rows] >> np.uint64(64 - bucket_bits)).view(np.int64),
        {"hashes": hashes[rows], "postings": values[rows] >> ROLE_BITS << FLAG_BITS | ALL_FLAGS},
    )


@dataclass
class _WriteKeysStage(Stage[Partition]):
    """Each task writes one part of a key table."""

    name: str
    writer: BlockFileWriter
    layout: KeyLayout
    bucket_bits: int
    documents: Dataset
    posting_format: PostingFormat | None
    """None for the shuffle of content hashes."""
    tasks: list[Partition]

    @property
    def has_side_effects(self) -> bool:
        return True

    def estimate_memory_bytes(self, task: Partition) -> int:
        return _MEMORY_PER_SHUFFLED_BYTE * task.size_bytes

    def run_task(self, task: Partition) -> ColumnBatch:
        shift = self.layout.block_bits - self.bucket_bits
        blocks = range(task.start_bucket << shift, task.stop_bucket << shift)
        sources = self.documents.read_shard("sources_by_rank")
        data, offsets = encode_blocks(self.layout, blocks, *self._read_postings(task), sources)
        suffix = f"{'fingerprints' if self.posting_format else 'contents'}-{task.index}"
        return encode_stored_file(self.writer.write_blocks(suffix, data, offsets, blocks.start))

    def _read_postings(self, task: Partition) -> tuple[U64, I64]:
        if not self.posting_format:
            hashes, offsets = task.read_buckets("hashes", "values")
            return hashes[: offsets[-1]], task.read_buckets("postings", "run")[0][: offsets[-1]]
        hashes, is_anchor, documents = unpack_postings(
            self.posting_format.read_postings(task), task.start_bucket
        )
        values = self.documents.read_shard("ranked_roles").take(documents)
        roles = values.astype(np.uint8)
        flags = (
            (roles >> is_anchor & HOLDS_NGRAMS != 0) * np.uint8(IS_HOLDER)
            | (roles & COUNTS_IN_CORPUS != 0) * np.uint8(IS_COUNTED)
            | (roles & COUNTS_IN_SOURCE != 0) * np.uint8(IS_COUNTED_IN_SOURCE)
        )
        postings = values >> ROLE_BITS << FLAG_BITS | flags
        return (hashes, postings) if flags.all() else (hashes[flags != 0], postings[flags != 0])
