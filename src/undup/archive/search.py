"""Selects and loads the archived documents that a run has to compare.

The copies of the run's documents come from the content tables. With those loaded, the search's own
candidate generation runs once against the segments, and names the rest. The search proper then
finds the same candidates, with their tokens present.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from undup.archive.batches import BatchStore
from undup.archive.catalog import ArchiveCatalog
from undup.archive.manifest import Segment
from undup.archive.segments import ArchiveLookup, SegmentSet, count_distinct_texts
from undup.config.rule import Rule
from undup.corpus.catalog import Catalog
from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.engine.scoped_executor import open_scope
from undup.index.inverted_index import build_index
from undup.join import eligibility
from undup.join.budget import get_search_budget
from undup.join.candidates import find_candidates
from undup.kernels.arrays import I64
from undup.text.fingerprints import FingerprintScheme


def select_segments(segments: Sequence[Segment], batch_count: int) -> tuple[Segment, ...]:
    """Return the first segments, as far as they are current and within `batch_count` batches."""
    rule, selected = eligibility.ELIGIBILITY_RULE, []
    for segment in segments:
        layout, batch_count = segment.fingerprints.layout, batch_count - segment.batch_count
        limits = layout.max_list_length, layout.head_length
        if batch_count < 0 or limits != (rule.max_rare_holders, rule.first_holder_count):
            break
        selected.append(segment)
    return tuple(selected)


def load_compared_documents(
    executor: Executor, catalog: Catalog, store: BatchStore, segments: Sequence[Segment], rule: Rule
) -> tuple[ArchiveCatalog, ArchiveLookup | None]:
    """Return the catalog to search, and its base index.

    If the segments cannot answer for exactly the batches of `store` under `rule`, every document
    is loaded, and there is no base index.
    """
    segments = select_segments(segments, len(store.batches))
    is_covered = sum(segment.batch_count for segment in segments) == len(store.batches)
    if not (is_covered and FingerprintScheme.from_rule(rule).has_anchors):
        reads, options = store.plan_batch_reads(), rule.get_tokenizer_options()
        return ArchiveCatalog(executor, "all", catalog, store, reads, options), None
    segment_set = SegmentSet(store, segments)
    load_ranks = partial(_load_ranks, catalog, store, segment_set, rule)
    copies = segment_set.find_copies(executor, catalog.dataset)
    with open_scope(executor, "archive") as scope:
        candidates = _find_candidates(scope, *load_ranks(scope, copies), rule)
    return load_ranks(executor, np.union1d(copies, candidates))


def _load_ranks(
    input_catalog: Catalog,
    store: BatchStore,
    segment_set: SegmentSet,
    rule: Rule,
    executor: Executor,
    ranks: I64,
) -> tuple[ArchiveCatalog, ArchiveLookup]:
    positions = segment_set.read_positions(ranks)
    reads, options = store.plan_reads(np.sort(positions)), rule.get_tokenizer_options()
    catalog = ArchiveCatalog(executor, "selected", input_catalog, store, reads, options)
    metadata, loaded = catalog.document_metadata, slice(len(input_catalog), None)
    counts = count_distinct_texts(
        catalog.dataset.read_column("text_content_hash").reshape(-1, 2)[loaded],
        metadata.source_indices[loaded],
        len(metadata.source_names),
    )
    return catalog, segment_set.create_base_index(metadata, ranks, positions, counts)


def _find_candidates(
    executor: Executor, catalog: ArchiveCatalog, base: ArchiveLookup, rule: Rule
) -> I64:
    """Return the ranks of the candidates that are not loaded."""
    index = build_index(executor, catalog.dataset, catalog.document_metadata, rule, base)
    dataset = find_candidates(executor, index, get_search_budget(rule)).dataset
    task = partial(_list_unloaded_ranks, dataset, base.first_id)
    ranks: I64 = executor.map_tasks("count_overlaps-ranks", task, range(len(dataset))).read_column(
        "ranks"
    )
    return ranks


def _list_unloaded_ranks(dataset: Dataset, first_id: int, shard: int) -> ColumnBatch:
    ids = dataset.read_shard("candidates", shard)
    return {"ranks": np.unique(ids[ids >= first_id]).astype(np.int64) - first_id}
