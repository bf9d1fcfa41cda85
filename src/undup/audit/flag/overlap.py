"""Counts overlaps when pairs far outnumber documents, as among the documents of one template."""

import numpy as np

from undup.audit.unit_sets import OverlapCounter, UnitSets
from undup.kernels.arrays import I32, I64, U64, compute_offsets, get_scratch_buffer
from undup.kernels.equivalence_classes import find_equivalent_ngrams
from undup.kernels.hash_table import (
    HashTableBuffers,
    allocate_table_buffers,
    create_table,
    find_key,
    intern_key,
)
from undup.kernels.jit import compile_kernel, u64


def count_dense_overlaps(sets: UnitSets, first: I64, second: I64) -> I64:
    """Return `sets.count_shared(first, second)`, computed on smaller sets.

    Units that are in no `second` document are removed, and units that occur in exactly the same
    documents are merged into one weighted entry.
    """
    seconds = np.flatnonzero(np.bincount(second))
    max_unit_count = int(sets.sizes[seconds].sum())
    unit_ids = get_scratch_buffer("overlap", len(sets.units) + 1, np.int32)
    id_offsets = np.zeros_like(sets.offsets)
    buffers = allocate_table_buffers("overlap", max_unit_count)
    unit_count = _assign_unit_ids(
        sets.units, sets.offsets, seconds, max_unit_count, buffers, unit_ids, id_offsets
    )
    counter = _merge_equivalent_units(unit_ids[: id_offsets[-1]], id_offsets, unit_count)
    return counter.count_shared(first, second)


def _merge_equivalent_units(unit_ids: I32, offsets: I64, unit_count: int) -> OverlapCounter:
    representatives = find_equivalent_ngrams(unit_ids, offsets, unit_count)
    is_representative = representatives == np.arange(unit_count)
    class_ids = np.cumsum(is_representative, dtype=np.int32) - 1
    class_sizes = np.bincount(class_ids[representatives]).astype(np.int32)
    is_kept = is_representative[unit_ids]
    entry_classes = class_ids[unit_ids[is_kept]]
    return OverlapCounter(
        unit_ids=entry_classes,
        weights=class_sizes[entry_classes],
        offsets=compute_offsets(is_kept)[offsets],
        last_documents=np.full(len(class_sizes), -1, np.int32),
    )


@compile_kernel
def _assign_unit_ids(
    units: U64,
    offsets: I64,
    seconds: I64,
    max_unit_count: int,
    buffers: HashTableBuffers,
    unit_ids: I32,
    id_offsets: I64,
) -> int:
    """Assign dense ids to the units of the documents `seconds`, and return their number.

    The ids that each document has are written to `unit_ids`, delimited by `id_offsets`.
    """
    table, unit_count, entry_count = create_table(buffers, max_unit_count), 0, 0
    for second in seconds:
        for unit in units[offsets[second] : offsets[second + 1]]:
            unit_count += intern_key(table, unit, unit_count) == unit_count
    for document in range(len(offsets) - 1):
        for unit in units[offsets[document] : offsets[document + 1]]:
            unit_id = unit_ids[u64(entry_count)] = find_key(table, unit, unit_count)
            entry_count += unit_id < unit_count
        id_offsets[document + 1] = entry_count
    return unit_count
