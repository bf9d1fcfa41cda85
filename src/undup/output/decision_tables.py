"""Decisions as Arrow tables: the rows of markers and of held pairs."""

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from undup.kernels.arrays import I32, I64, Array
from undup.output.columns import StringTable, wrap_booleans, wrap_numbers
from undup.output.reason_column import ReasonColumn
from undup.schemas.decisions import KINDS, DecidedPairs, Decisions

if TYPE_CHECKING:
    from undup.corpus.catalog import Catalog

ROWS_PER_BATCH = 1 << 16
"""The rows that are built at a time, and so those of a Parquet row group."""

LOCATION_FIELDS = {"id": pa.string(), "source": pa.string(), "file": pa.string(), "row": pa.int64()}
MARKER_SCHEMA = pa.schema(
    {
        **LOCATION_FIELDS,
        **{f"keeper_{name}": data_type for name, data_type in LOCATION_FIELDS.items()},
        "kind": pa.string(),
        "containment": pa.float64(),
        "jaccard": pa.float64(),
        "novel_words": pa.int32(),
        "dup_doc": pa.bool_(),
        "reason": pa.string(),
    }
)
HELD_SCHEMA = pa.schema([*MARKER_SCHEMA, ("unproven", pa.bool_())])
OVERRIDE_SCHEMA = pa.schema([*MARKER_SCHEMA, ("action", pa.string())])
NO_OVERRIDES = pa.Table.from_batches([], OVERRIDE_SCHEMA)

SourceLookup = Callable[[I64], I32]
"""Returns the source index of each document."""


class LocationColumns:
    """The `LOCATION_FIELDS` of documents. Thread-safe, and valid while the executor is open."""

    def __init__(self, catalog: "Catalog") -> None:
        self._locator = catalog.locator
        self._get_sources: SourceLookup | None = catalog.document_metadata.source_indices.take
        self._files = StringTable([file.name for file in catalog.files])
        self.source_names = StringTable(catalog.document_metadata.source_names)

    def replace_sources(self, get_sources: SourceLookup | None) -> "LocationColumns":
        """Return a copy with another source lookup. With None, it is small enough to broadcast."""
        locations = copy.copy(self)
        locations._get_sources = get_sources
        return locations

    def get_sources(self, documents: I64) -> I32:
        assert self._get_sources
        return self._get_sources(documents)

    def get_columns(self, documents: I64) -> list[pa.Array]:
        files, rows = self._locator.locate_documents(documents)
        return [
            self._locator.get_ids(documents),
            self.source_names.select_strings(self.get_sources(documents)),
            self._files.select_strings(files),
            wrap_numbers(rows, np.int64),
        ]


def _iterate_batches(row_count: int) -> Iterator[slice]:
    return (
        slice(first, min(first + ROWS_PER_BATCH, row_count))
        for first in range(0, row_count, ROWS_PER_BATCH)
    )


class DecisionTables:
    """Builds marker and held rows. Thread-safe, and valid while the executor is open."""

    def __init__(self, locations: LocationColumns, reasons: ReasonColumn) -> None:
        self._locations, self._reasons, self._kinds = locations, reasons, StringTable(KINDS)

    def iterate_markers(self, dropped: DecidedPairs) -> Iterator[pa.Table]:
        for batch in _iterate_batches(len(dropped.document)):
            columns = self._build_pair_columns(dropped, batch)
            is_duplicate = wrap_booleans(np.ones(batch.stop - batch.start, np.bool_))
            reason = self._reasons.build_array(dropped, batch)
            yield pa.Table.from_arrays([*columns, is_duplicate, reason], schema=MARKER_SCHEMA)

    def iterate_held(self, held: DecidedPairs, unproven: I64) -> Iterator[pa.Table]:
        """The held pairs, and then the other `unproven` documents, which have no keeper."""
        is_unproven = np.isin(held.document, unproven)
        for batch in _iterate_batches(len(held.document)):
            reason = self._reasons.build_array(held, batch)
            yield _build_held_table(
                self._build_pair_columns(held, batch), reason, is_unproven[batch]
            )
        unmatched = np.setdiff1d(unproven, held.document, assume_unique=True)
        for batch in _iterate_batches(len(unmatched)):
            count = batch.stop - batch.start
            nulls = [
                pa.nulls(count, data_type)
                for data_type in MARKER_SCHEMA.types[len(LOCATION_FIELDS) : -2]
            ]
            columns = [*self._locations.get_columns(unmatched[batch]), *nulls]
            yield _build_held_table(columns, pa.nulls(count, pa.string()), np.ones(count, np.bool_))

    def build_tables(self, decisions: Decisions) -> tuple[pa.Table, pa.Table]:
        """All the markers, and all of `held`."""
        markers = self.iterate_markers(decisions.dropped)
        held = self.iterate_held(decisions.held, np.flatnonzero(decisions.is_unproven))
        return concatenate_tables(markers, MARKER_SCHEMA), concatenate_tables(held, HELD_SCHEMA)

    def _build_pair_columns(self, pairs: DecidedPairs, batch: slice) -> list[pa.Array]:
        return [
            *self._locations.get_columns(pairs.document[batch]),
            *self._locations.get_columns(pairs.keeper[batch]),
            self._kinds.select_strings(pairs.kind[batch]),
            wrap_numbers(pairs.containment[batch], np.float64),
            wrap_numbers(pairs.jaccard[batch], np.float64),
            wrap_numbers(pairs.novel_words[batch], np.int32),
        ]


def concatenate_tables(tables: Iterator[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables([pa.Table.from_batches([], schema), *tables])


def _build_held_table(columns: list[pa.Array], reason: pa.Array, unproven: Array) -> pa.Table:
    is_duplicate = wrap_booleans(np.zeros_like(unproven))
    return pa.Table.from_arrays(
        [*columns, is_duplicate, reason, wrap_booleans(unproven)], schema=HELD_SCHEMA
    )
