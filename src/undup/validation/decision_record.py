"""Lookup of one document's decision in a run's markers and held pairs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from undup.output.columns import StringTable, wrap_numbers
from undup.output.overrides import repeat_string
from undup.output.stored_decisions import StoredDecisions
from undup.schemas.texts import Text

MAX_LISTED_MEMBERS = 8
"""Applies separately to a cluster's dropped and held documents."""


@dataclass(frozen=True)
class DocumentLocation:
    file: str
    row: int
    source: str
    id: str | None


@dataclass(frozen=True)
class KeeperMatch:
    """A document's keeper or, if `kind` is None, the kept document with the highest containment."""

    keeper: DocumentLocation
    containment: float
    kind: str | None = None
    jaccard: float = 0
    novel_words: int = 0
    reason: str | None = None
    """None in the markers of format 1."""
    is_held: bool = False


@dataclass(frozen=True)
class ClusterMembers:
    """The documents dropped for one keeper, or those held against it."""

    count: int
    examples: list[tuple[DocumentLocation, KeeperMatch]]


@dataclass(frozen=True)
class DecisionRecord:
    location: DocumentLocation
    match: KeeperMatch | None
    is_unproven: bool
    dropped_members: ClusterMembers
    held_members: ClusterMembers
    is_reference: bool = False
    bad_record_policy: str | None = None
    """The value of `--on-bad-record` if the record could not be parsed."""
    override: str | None = None
    """The action of the document's override. The other fields describe the rule's decision."""
    texts: tuple[Text, ...] = ()
    """The document's text, followed by the keeper's if there is a `match`."""


def build_decision_record(stored: StoredDecisions, location: DocumentLocation) -> DecisionRecord:
    """The result has no `texts`."""
    tables = filter_decisions(stored, file=location.file, row=location.row)
    match = next((match for table in tables for _, match in parse_pairs(table)), None)
    unproven_rows = _filter_table(stored.unproven, file=location.file, row=location.row)
    members = filter_decisions(stored, keeper_file=location.file, keeper_row=location.row)
    dropped_members, held_members = (
        ClusterMembers(len(table), parse_pairs(table[:MAX_LISTED_MEMBERS]))
        for table in (_exclude_overridden(table, stored.overrides) for table in members)
    )
    actions = _filter_table(stored.overrides, file=location.file, row=location.row)["action"]
    return DecisionRecord(
        location,
        match,
        len(unproven_rows) > 0,
        dropped_members,
        held_members,
        override=next(iter(actions.to_pylist()), None),
    )


def _exclude_overridden(table: pa.Table, overrides: pa.Table) -> pa.Table:
    def format_positions(rows: pa.Table) -> pa.Array:
        parts = rows["file"], rows["row"].cast(pa.string()), repeat_string(":", 1)[0]
        return pc.binary_join_element_wise(*parts).combine_chunks()

    if not len(overrides):
        return table
    return table.filter(pc.invert(pc.is_in(format_positions(table), format_positions(overrides))))


def filter_decisions(stored: StoredDecisions, **column_values: str | int) -> list[pa.Table]:
    """Return the markers and the held pairs whose columns equal `column_values`."""
    return [_filter_table(table, **column_values) for table in (stored.markers, stored.held)]


def parse_pairs(table: pa.Table) -> list[tuple[DocumentLocation, KeeperMatch]]:
    pairs = []
    for row in table.to_pylist():
        document, keeper = (
            DocumentLocation(*(row[prefix + key] for key in ("file", "row", "source", "id")))
            for prefix in ("", "keeper_")
        )
        measures = {
            key: row[key] for key in ("containment", "kind", "jaccard", "novel_words", "reason")
        }
        pairs.append((document, KeeperMatch(keeper, **measures, is_held=not row["dup_doc"])))
    return pairs


def _filter_table(table: pa.Table, **column_values: str | int) -> pa.Table:
    """Scalars are built from buffers, since Arrow's conversion of Python values imports pandas."""
    for column, value in column_values.items():
        if isinstance(value, str):
            scalar = StringTable([value]).select_strings(np.arange(1))[0]
        else:
            scalar = wrap_numbers(np.array([value]), np.int64)[0]
        table = table.filter(pc.equal(table[column], scalar))
    return table
