"""A saved run's markers and held pairs, converted to `Decisions` on the current catalog."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from undup.corpus.catalog import Catalog
from undup.errors import UndupError
from undup.kernels.arrays import I32, I64, Array, Bools
from undup.output.columns import StringTable, wrap_booleans, wrap_numbers
from undup.output.override_file import DROP, KEEP
from undup.output.overrides import OverriddenDocuments, select_rows
from undup.output.saved_run import SavedRun
from undup.schemas.decisions import KINDS, DecidedPairs, Decisions
from undup.schemas.reasons import REASONS


@dataclass(frozen=True)
class StoredDecisions:
    """The rule's decisions, and separately the overrides."""

    markers: pa.Table
    held: pa.Table
    unproven: pa.Table
    marker_counts: list[int]
    """The number of rows in each marker file."""
    overrides: pa.Table

    @classmethod
    def from_saved_run(cls, saved_run: SavedRun, tables: Sequence[pa.Table]) -> "StoredDecisions":
        """`tables` are the run's marker files."""
        return cls.from_tables(
            saved_run.restore_rule_markers(tables), saved_run.read_held(), saved_run.overrides
        )

    @classmethod
    def from_tables(
        cls, tables: Sequence[pa.Table], held_table: pa.Table, overrides: pa.Table
    ) -> "StoredDecisions":
        """`held_table` is the content of `held.parquet`."""
        held = held_table.filter(pc.is_valid(held_table["keeper_file"]))
        unproven = held_table.filter(held_table["unproven"])
        return cls(pa.concat_tables(tables), held, unproven, [*map(len, tables)], overrides)

    def locate_overrides(self, catalog: Catalog) -> OverriddenDocuments:
        tables = (select_rows(self.overrides, "action", action) for action in (KEEP, DROP))
        return OverriddenDocuments(*(_locate_documents(table, "", catalog) for table in tables))

    def to_decisions(self, catalog: Catalog, character_counts: I32) -> Decisions:
        """Raises UndupError if a row names a document that the inputs do not have."""
        dropped, held = _parse_pairs(self.markers, catalog), _parse_pairs(self.held, catalog)
        is_kept, unproven = np.ones(len(catalog), np.bool_), np.zeros(len(catalog), np.bool_)
        is_kept[dropped.document] = False
        unproven[_locate_documents(self.unproven, "", catalog)] = True
        return Decisions(dropped, held, is_kept, unproven, character_counts, postings_read=0)


def locate_keepers(marker_tables: Iterable[pa.Table], catalog: Catalog) -> I64:
    """Return each marker's keeper, omitting those that are not in a file of `catalog`."""
    rows = pa.concat_tables(table.select(["keeper_file", "keeper_row"]) for table in marker_tables)
    is_listed = find_indices(rows["keeper_file"], [file.name for file in catalog.files]) >= 0
    return _locate_documents(rows.filter(wrap_booleans(is_listed)), "keeper_", catalog)


def find_invalid_measures(pairs: DecidedPairs) -> Bools:
    """Return a mask of the pairs whose kind or measures no rule can produce."""
    is_valid = (pairs.kind < len(KINDS)) & (pairs.novel_words >= 0)
    for fraction in (pairs.containment, pairs.jaccard):
        is_valid &= (fraction >= 0) & (fraction <= 1)
    return ~is_valid


def _parse_pairs(rows: pa.Table, catalog: Catalog) -> DecidedPairs:
    return DecidedPairs(
        document=_locate_documents(rows, "", catalog),
        keeper=_locate_documents(rows, "keeper_", catalog),
        kind=find_indices(rows["kind"], KINDS).astype(np.uint8),
        containment=convert_to_numpy(rows["containment"], np.float64),
        jaccard=convert_to_numpy(rows["jaccard"], np.float64),
        novel_words=convert_to_numpy(rows["novel_words"], np.int32),
        reason=find_indices(_strip_evidence(rows["reason"]), REASONS).astype(np.uint8),
        evidence=np.zeros(len(rows), np.uint64),
    )


def _strip_evidence(reasons: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(reasons, "(?s)(: |, at word ).*", "", max_replacements=1)


def _locate_documents(rows: pa.Table, prefix: str, catalog: Catalog) -> I64:
    names = rows[f"{prefix}file"]
    file_indices = find_indices(names, [file.name for file in catalog.files])
    row_indices = convert_to_numpy(rows[f"{prefix}row"], np.int64)
    documents = catalog.locator.find_documents(file_indices, row_indices)
    for index in np.flatnonzero(documents < 0):
        location = f"{names[int(index)].as_py()}:{row_indices[index]}"
        raise UndupError(f"A marker names {location}, which is not in the input.")
    return documents


def find_indices(column: pa.ChunkedArray, names: Sequence[str]) -> I64:
    known = StringTable(names).select_strings(np.arange(len(names)))
    return convert_to_numpy(pc.index_in(column, known), np.int64)


def convert_to_numpy(column: pa.ChunkedArray, dtype: type[np.generic]) -> Array:
    """A null becomes -1, which no check accepts. Arrow's own conversions would import pandas."""
    minus_one = wrap_numbers(np.array([-1]), np.int64).cast(column.type)[0]
    chunks = map(np.from_dlpack, pc.coalesce(column, minus_one).chunks)
    return np.concatenate([np.empty(0, dtype), *chunks], dtype=dtype)
