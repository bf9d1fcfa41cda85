"""Stored overrides, and the conversion between the rule's markers and those after the overrides.

The marker files always list what is dropped. `overrides.parquet` keeps each marker that an override
replaced, so the rule's decisions can still be verified, explained and restored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from undup.kernels.arrays import I64
from undup.matching.agreement import take_pairs
from undup.output.columns import StringTable, escape_name, wrap_booleans
from undup.output.decision_tables import LOCATION_FIELDS, MARKER_SCHEMA
from undup.output.override_file import DROP, KEEP
from undup.schemas.decisions import Decisions

OVERRIDE_KIND, OVERRIDE_REASON = "override", "an override drops it"


@dataclass(frozen=True)
class OverriddenDocuments:
    """Ascending document indices."""

    kept: I64
    dropped: I64

    def count_actions(self) -> dict[str, int]:
        """Return the summary's `overrides`."""
        return {KEEP: len(self.kept), DROP: len(self.dropped)}

    def override_decisions(self, decisions: Decisions) -> Decisions:
        """Update `is_kept`, and remove the overridden documents from the dropped pairs."""
        is_kept, pairs = decisions.is_kept.copy(), decisions.dropped
        is_kept[self.kept], is_kept[self.dropped] = True, False
        is_overridden = np.isin(pairs.document, np.append(self.kept, self.dropped))
        return replace(
            decisions, is_kept=is_kept, dropped=take_pairs(pairs, np.flatnonzero(~is_overridden))
        )


def repeat_string(value: str, count: int) -> pa.Array:
    return StringTable([value]).select_strings(np.zeros(count, np.int64))


def select_rows(table: pa.Table, column: str, value: str) -> pa.Table:
    return table.filter(pc.equal(table[column], repeat_string(value, 1)[0]))


def exclude_override_markers(markers: pa.Table) -> pa.Table:
    is_override = pc.is_in(markers["kind"], repeat_string(OVERRIDE_KIND, 1))
    return markers.filter(pc.invert(is_override))


def build_override_markers(locations: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Table:
    """Return the markers of documents that overrides drop, given their `LOCATION_FIELDS`."""
    count = len(locations[0])
    columns = {field.name: pa.nulls(count, field.type) for field in MARKER_SCHEMA}
    columns |= zip(LOCATION_FIELDS, locations, strict=True)
    columns["kind"] = repeat_string(OVERRIDE_KIND, count)
    columns["reason"] = repeat_string(OVERRIDE_REASON, count)
    columns["dup_doc"] = wrap_booleans(np.ones(count, np.bool_))
    return pa.Table.from_arrays([*columns.values()], schema=MARKER_SCHEMA)


def override_markers(
    rule_markers: Sequence[pa.Table], file_names: Sequence[str], overrides: pa.Table
) -> list[pa.Table]:
    """Return each input file's markers after `overrides`. An unchanged table is not copied."""
    drops = select_rows(overrides, "action", DROP)
    added = build_override_markers(drops.select(list(LOCATION_FIELDS)).columns)
    return _replace_markers(rule_markers, file_names, overrides, added)


def restore_rule_markers(
    markers: Sequence[pa.Table], file_names: Sequence[str], overrides: pa.Table
) -> list[pa.Table]:
    """Invert `override_markers`."""
    added = overrides.filter(pc.is_valid(overrides["keeper_file"])).select(MARKER_SCHEMA.names)
    return _replace_markers(markers, file_names, overrides, added)


def _replace_markers(
    markers: Sequence[pa.Table], file_names: Sequence[str], removed: pa.Table, added: pa.Table
) -> list[pa.Table]:
    affected_names = set(pc.unique(removed["file"]).to_pylist())

    def replace_rows(table: pa.Table, name: str) -> pa.Table:
        if name not in affected_names:
            return table
        removed_rows = select_rows(removed, "file", name)["row"].combine_chunks()
        remaining = table.filter(pc.invert(pc.is_in(table["row"], removed_rows)))
        return pa.concat_tables([remaining, select_rows(added, "file", name)]).sort_by("row")

    return [*map(replace_rows, markers, map(escape_name, file_names))]
