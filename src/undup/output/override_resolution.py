"""Resolving a user's overrides to documents, and merging them with the stored ones."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from undup.config.suggestions import suggest_name
from undup.corpus.catalog import Catalog
from undup.errors import InputError
from undup.kernels.arrays import I64
from undup.output.columns import StringTable, escape_name, wrap_numbers
from undup.output.decision_tables import ROWS_PER_BATCH, LocationColumns
from undup.output.override_file import DROP, KEEP, OverrideRequest
from undup.output.overrides import OverriddenDocuments, build_override_markers
from undup.schemas.decisions import Decisions

_MAX_LISTED_DOCUMENTS = 5


def resolve_actions(
    requests: Sequence[OverrideRequest], catalog: Catalog, drops_bad_records: bool
) -> dict[int, str]:
    """Return the action by document index. Raises InputError for a request that is invalid."""
    locator, actions = _DocumentLocator(catalog, requests), dict[int, str]()
    excluded_records = set(catalog.bad_records.documents.tolist() if drops_bad_records else ())
    for request in requests:
        document = locator.locate_document(request)
        if catalog.document_metadata.is_reference[document]:
            problem = "is a reference, which is never dropped or written. Remove the override"
        elif document in excluded_records and request.action == KEEP:
            problem = "is a bad record. To keep it, run again with --on-bad-record keep"
        elif actions.setdefault(document, request.action) != request.action:
            problem = "is both kept and dropped by the overrides. Remove one of them"
        else:
            continue
        raise request.build_error(f"{format_positions(catalog, [document])} {problem}.")
    return {key: action for key, action in actions.items() if key not in excluded_records}


def merge_overrides(
    stored: OverriddenDocuments, actions: Mapping[int, str], decisions: Decisions, catalog: Catalog
) -> OverriddenDocuments:
    """Apply `actions` after `stored`, and omit those that agree with the rule's `decisions`.

    Raises InputError if a document that the rule drops would lose its keeper.
    """
    merged = dict.fromkeys(stored.kept.tolist(), KEEP) | dict.fromkeys(
        stored.dropped.tolist(), DROP
    )
    merged |= actions
    kept, dropped = (
        np.array(sorted(key for key, value in merged.items() if value == action), np.int64)
        for action in (KEEP, DROP)
    )
    pairs = decisions.dropped
    has_dropped_keeper = np.isin(pairs.keeper, dropped)
    is_orphan = has_dropped_keeper & ~np.isin(pairs.document, np.append(kept, dropped))
    for keeper in pairs.keeper[is_orphan][:1].tolist():
        orphans = pairs.document[is_orphan & (pairs.keeper == keeper)].tolist()
        raise InputError(
            f"Dropping {format_positions(catalog, [keeper])} would leave its duplicates without "
            f"a keeper: {format_positions(catalog, orphans)}. Add an override that keeps or drops "
            "each of them, or keep the document."
        )
    is_effective = decisions.is_kept[dropped] | np.isin(dropped, pairs.document[has_dropped_keeper])
    return OverriddenDocuments(kept[~decisions.is_kept[kept]], dropped[is_effective])


def build_override_table(
    overridden: OverriddenDocuments, rule_markers: pa.Table, rule_dropped: I64, catalog: Catalog
) -> pa.Table:
    """Return the content of `overrides.parquet`. `rule_dropped` has each marker's document."""
    documents = np.append(overridden.kept, overridden.dropped)
    marker_indices = np.flatnonzero(np.isin(rule_dropped, documents))
    unmarked = np.setdiff1d(documents, rule_dropped)
    table = pa.concat_tables(
        [
            rule_markers.take(wrap_numbers(marker_indices, np.int64)),
            build_override_markers(LocationColumns(catalog).get_columns(unmarked)),
        ]
    )
    documents = np.append(rule_dropped[marker_indices], unmarked)
    action_codes = np.isin(documents, overridden.dropped).astype(np.int64)
    table = table.append_column("action", StringTable([KEEP, DROP]).select_strings(action_codes))
    return table.take(wrap_numbers(np.argsort(documents), np.int64))


def format_positions(catalog: Catalog, documents: Sequence[int]) -> str:
    file_indices, rows = catalog.locate_documents(np.array(documents[:_MAX_LISTED_DOCUMENTS]))
    positions = [
        f"{catalog.files[i].name}:{row}" for i, row in zip(file_indices, rows, strict=True)
    ]
    omitted_count = len(documents) - len(positions)
    return ", ".join(positions) + (f" and {omitted_count:,} more" if omitted_count else "")


class _DocumentLocator:
    """A file name or an id matches as written, or else after normalization."""

    def __init__(self, catalog: Catalog, requests: Sequence[OverrideRequest]) -> None:
        self._catalog = catalog
        self._file_indices = {escape_name(f.name): i for i, f in enumerate(catalog.files)}
        self._file_indices_by_key = defaultdict(list)
        for name, index in self._file_indices.items():
            self._file_indices_by_key[_normalize_path(name)].append(index)
        ids = {text for request in requests for text in (request.id, request.id.strip()) if text}
        self._documents_by_id = _find_documents_by_id(catalog, sorted(ids))

    def locate_document(self, request: OverrideRequest) -> int:
        start, stop = self._get_file_range(request) if request.file else (0, len(self._catalog))
        if request.row is not None:
            if request.row >= stop - start:
                raise request.build_error(
                    f"row is {request.row}, but {request.file} has {stop - start:,} rows, "
                    "counted from 0."
                )
            start, stop = start + request.row, start + request.row + 1
        if not request.id:
            return start
        by_id = self._documents_by_id
        matches = by_id.get(request.id) or by_id.get(request.id.strip(), [])
        matches = [document for document in matches if start <= document < stop]
        is_reference = self._catalog.document_metadata.is_reference
        matches = [document for document in matches if not is_reference[document]] or matches[:1]
        if len(matches) > 1:
            raise request.build_error(
                f"several documents have the id {request.id!r}: "
                f"{format_positions(self._catalog, matches)}. Name one by file and row."
            )
        if not matches:
            scope = f" in {request.file}" if request.file else ""
            scope += "" if request.row is None else f" at row {request.row}"
            raise request.build_error(f"no document{scope} has the id {request.id!r}.")
        return matches[0]

    def _get_file_range(self, request: OverrideRequest) -> tuple[int, int]:
        name = escape_name(request.file)
        similar_indices = self._file_indices_by_key.get(_normalize_path(name), [])
        if name in self._file_indices or len(similar_indices) == 1:
            index = self._file_indices.get(name, similar_indices[0])
            start, stop = self._catalog.file_offsets[index : index + 2].tolist()
            return start, stop
        suggestion = suggest_name(name, list(self._file_indices))
        raise request.build_error(f"the run has no file {name!r}. {suggestion}")


def _normalize_path(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./")


def _find_documents_by_id(catalog: Catalog, ids: Sequence[str]) -> dict[str, list[int]]:
    """Look up all `ids` in one scan."""
    requested_ids = StringTable(ids).select_strings(np.arange(len(ids)))
    documents_by_id = defaultdict(list)
    for start in range(0, len(catalog) if ids else 0, ROWS_PER_BATCH):
        batch_ids = catalog.get_ids(np.arange(start, min(start + ROWS_PER_BATCH, len(catalog))))
        indices = pc.indices_nonzero(pc.is_in(batch_ids, requested_ids))
        for index, text in zip(
            indices.to_pylist(), batch_ids.take(indices).to_pylist(), strict=True
        ):
            documents_by_id[text].append(start + index)
    return documents_by_id
