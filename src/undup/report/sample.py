"""Seeded sampling of the page's decisions, stratified by source and by kind or reason."""

from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest

import numpy as np

from undup.errors import InputError
from undup.kernels.arrays import I32, I64, U8, Array, Bools
from undup.kernels.runs import compute_run_positions
from undup.report.estimates import SettingEstimate, estimate_spared_drops
from undup.report.folding import compute_fair_limit
from undup.schemas.decisions import DecidedPairs, Decisions
from undup.schemas.document_metadata import DocumentMetadata

DEFAULT_SAMPLE_SIZE = 1000
MAX_CLUSTER_COUNT = 8
MAX_SOURCE_COUNT = 2000
"""The page lists and samples the sources with the most dropped and held documents, ties by name."""
_RETAINED_BYTES_PER_CHARACTER = 10
"""For every sampled document."""
_WORKING_BYTES_PER_CHARACTER = 24
"""In addition, for the one document that is being highlighted."""
_MIN_PAIRS_PER_SOURCE = 8
_MAX_MEAN_PAIR_CHARACTERS = 20_000
"""Bounds the time to fill a sample of long documents, beyond `_MIN_PAIRS_PER_SOURCE` a source."""


@dataclass(frozen=True)
class DecisionSample:
    dropped_indices: I64
    """Indices into `Decisions.dropped`, in round-robin order over the sources."""
    held_indices: I64
    cluster_keepers: I64
    """The keepers of the largest clusters, by descending size."""
    paired_documents: I64
    """The documents and keepers of the sampled pairs, in input order."""
    documents: I64
    """The union of `paired_documents` and `cluster_keepers`, in input order."""
    estimates: list[SettingEstimate]
    """Counted over all drops. The sample has examples for them."""
    size: int
    per_source: int | None
    seed: int
    omitted_pair_count: int
    """The number of pairs that were drawn, but exceeded the memory limit."""


def select_sample(
    decisions: Decisions,
    metadata: DocumentMetadata,
    token_counts: I32,
    size: int = DEFAULT_SAMPLE_SIZE,
    seed: int = 0,
    per_source: int | None = None,
    memory_bytes: int = 1 << 62,
) -> DecisionSample:
    """Select up to `size` pairs, or more if needed to show one drop of every listed source.

    `per_source` limits a source's drops, and its held pairs to half as many. By default, each
    source gets as many as fill the sample.
    """
    validate_sample_options(size, seed, per_source)
    estimates = estimate_spared_drops(decisions.dropped, metadata, token_counts)
    dropped_indices, held_indices = _draw_pairs(
        decisions, metadata.source_indices, estimates, size, per_source, seed
    )
    dropped_pairs = _get_pair_rows(decisions.dropped, dropped_indices)
    pairs = np.concatenate([dropped_pairs, _get_pair_rows(decisions.held, held_indices)])
    # Drops and held pairs take turns, so that a limit reduces both in proportion.
    positions = [
        np.arange(count) / max(count, 1) for count in map(len, (dropped_indices, held_indices))
    ]
    order = np.argsort(np.concatenate(positions), kind="stable")
    if per_source is None:
        order = _limit_text_length(order, pairs, decisions.character_counts, metadata, size)
    budget = _SampleBudget(decisions.character_counts, memory_bytes)
    is_selected = np.zeros(len(pairs), np.bool_)
    is_selected[order] = budget.reserve_rows(pairs[order])
    cluster_keepers = _find_largest_clusters(decisions)
    cluster_keepers = cluster_keepers[budget.reserve_rows(cluster_keepers[:, None])]
    paired_documents = np.unique(pairs[is_selected])
    return DecisionSample(
        dropped_indices=dropped_indices[is_selected[: len(dropped_indices)]],
        held_indices=held_indices[is_selected[len(dropped_indices) :]],
        cluster_keepers=cluster_keepers,
        paired_documents=paired_documents,
        documents=np.union1d(paired_documents, cluster_keepers),
        estimates=estimates,
        size=size,
        per_source=per_source,
        seed=seed,
        omitted_pair_count=len(order) - int(is_selected.sum()),
    )


def validate_sample_options(
    size: int = DEFAULT_SAMPLE_SIZE, seed: int = 0, per_source: int | None = None
) -> None:
    options = [("size", size, 1), ("seed", seed, 0)]
    if per_source is not None:
        options.append(("per-source", per_source, 1))
    for name, value, minimum in options:
        if not isinstance(value, int) or value < minimum:
            raise InputError(f"{name} is {value!r}; use a whole number of at least {minimum}.")


def _get_pair_rows(pairs: DecidedPairs, indices: I64) -> I64:
    return np.column_stack([pairs.document[indices], pairs.keeper[indices]])


def _draw_pairs(
    decisions: Decisions,
    sources: I32,
    estimates: list[SettingEstimate],
    size: int,
    per_source: int | None,
    seed: int,
) -> tuple[I64, I64]:
    """Return indices of dropped and of held pairs. A fifth of `size` is reserved for the held."""
    generator = np.random.default_rng(seed)
    dropped, held = decisions.dropped, decisions.held
    affected_counts = np.bincount(sources[np.append(dropped.document, np.unique(held.document))])
    listed_sources = np.argsort(-affected_counts, kind="stable")[:MAX_SOURCE_COUNT]
    dropped_by_source = _sample_by_source(
        sources[dropped.document], dropped.kind, listed_sources, size, per_source, generator
    )
    held_per_source = per_source and -(-per_source // 2)
    held_by_source = _sample_by_source(
        sources[held.document], held.reason, listed_sources, size, held_per_source, generator
    )
    dropped_indices, held_indices = map(_interleave_arrays, (dropped_by_source, held_by_source))
    held_indices = held_indices[: max(size // 5, size - len(dropped_indices))]
    source_count = len(dropped_by_source)
    if per_source is None:
        # The estimates link to examples, which follow the first drop of every source.
        examples = [estimate.example_indices for estimate in estimates]
        indices = np.concatenate([dropped_indices[:source_count], *examples, dropped_indices])
        dropped_indices = np.array([*dict.fromkeys(indices.tolist())], np.int64)
    return dropped_indices[: max(size - len(held_indices), source_count)], held_indices


def _limit_text_length(
    order: I64, pairs: I64, character_counts: I32, metadata: DocumentMetadata, size: int
) -> I64:
    """Remove from `order` the pairs that would fill the sample with more text than it can show."""
    lengths = character_counts[pairs[order]].sum(axis=1, dtype=np.int64)
    sources = metadata.source_indices[pairs[order, 0]]
    by_source = np.argsort(sources, kind="stable")
    is_optional = np.empty(len(order), np.bool_)
    is_optional[by_source] = compute_run_positions(sources[by_source]) >= _MIN_PAIRS_PER_SOURCE
    optional_lengths = np.cumsum(lengths * is_optional)
    return order[~is_optional | (optional_lengths <= size * _MAX_MEAN_PAIR_CHARACTERS)]


class _SampleBudget:
    """Tracks the estimated memory of the sampled documents against `memory_bytes`."""

    def __init__(self, character_counts: I32, memory_bytes: int) -> None:
        self._character_counts, self._memory_bytes = character_counts, memory_bytes
        self._reserved_documents: set[int] = set()
        self._total_length = self._max_length = 0

    def reserve_rows(self, rows: I64) -> Bools:
        """Reserve memory for each row of documents in order. Returns a mask of those that fit."""
        return np.array([self._reserve_documents(set(row)) for row in rows.tolist()], np.bool_)

    def _reserve_documents(self, documents: set[int]) -> bool:
        new_documents = documents - self._reserved_documents
        lengths = [int(self._character_counts[document]) for document in new_documents]
        total_length = self._total_length + sum(lengths)
        max_length = max([self._max_length, *lengths])
        retained_bytes = _RETAINED_BYTES_PER_CHARACTER * total_length
        if retained_bytes + _WORKING_BYTES_PER_CHARACTER * max_length > self._memory_bytes:
            return False
        self._total_length, self._max_length = total_length, max_length
        self._reserved_documents |= new_documents
        return True


def _find_largest_clusters(decisions: Decisions) -> I64:
    """Return the keepers of `MAX_CLUSTER_COUNT` clusters.

    Half are ranked by their drops alone. Otherwise templates, which have many held pairs, would
    displace a compilation that causes many drops.
    """
    drop_keepers = decisions.dropped.keeper
    keepers, sizes = np.unique(np.append(drop_keepers, decisions.held.keeper), return_counts=True)
    dropped_counts = np.bincount(keepers.searchsorted(drop_keepers), minlength=len(keepers))
    top_by_drops = np.argsort(-dropped_counts, kind="stable")[: MAX_CLUSTER_COUNT // 2]
    is_ranked_by_size = np.ones(len(keepers), np.bool_)
    is_ranked_by_size[top_by_drops] = dropped_counts[top_by_drops] == 0
    selected = np.lexsort((-sizes, is_ranked_by_size))[:MAX_CLUSTER_COUNT]
    largest: I64 = keepers[selected[np.argsort(-sizes[selected], kind="stable")]]
    return largest


def _sample_by_source(
    sources: Array,
    categories: U8,
    listed_sources: I64,
    size: int,
    per_source: int | None,
    generator: np.random.Generator,
) -> list[I64]:
    """Draw pair indices from each listed source, alternating between its `categories`.

    Returns one array for each source that has pairs, in random order. Each has up to `per_source`
    indices or, if that is None, as many as make `size` in total.
    """
    category_count, pair_counts = int(categories.max(initial=0)) + 1, np.bincount(sources)
    present_sources = np.intersect1d(np.flatnonzero(pair_counts), listed_sources)
    limit = per_source or compute_fair_limit(pair_counts[present_sources].tolist(), size) + 1
    strata = sources.astype(np.int64) * category_count + categories
    order = np.argsort(strata, kind="stable")
    sorted_strata = strata[order]

    def sample_source(source: int) -> I64:
        offsets = sorted_strata.searchsorted(
            source * category_count + np.arange(category_count + 1)
        )
        samples = [
            generator.choice(order[start:stop], min(limit, stop - start), replace=False)
            for start, stop in pairwise(offsets.tolist())
            if start < stop
        ]
        # Category 0 is the copies, which are the least informative, so it comes last.
        return _interleave_arrays(samples[::-1])[:limit]

    return [*map(sample_source, generator.permutation(present_sources).tolist())]


def _interleave_arrays(arrays: list[I64]) -> I64:
    """Merge `arrays` in round-robin order."""
    items = chain.from_iterable(zip_longest(*(array.tolist() for array in arrays)))
    return np.array([item for item in items if item is not None], np.int64)
