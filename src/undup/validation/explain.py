"""The `explain` command's lookup of documents, with their keepers and texts."""

from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from undup.config.suggestions import suggest_name
from undup.corpus.catalog import Catalog
from undup.engine.executor import Executor
from undup.errors import InputError, UndupError
from undup.kernels.arrays import I64
from undup.kernels.runs import mask_run_starts
from undup.output.columns import escape_name
from undup.output.saved_run import SavedRun, attach_index
from undup.output.stored_decisions import StoredDecisions
from undup.schemas.document_metadata import EVALUATION_SPLITS
from undup.schemas.texts import Text
from undup.validation.decision_record import (
    DecisionRecord,
    DocumentLocation,
    KeeperMatch,
    build_decision_record,
    filter_decisions,
    parse_pairs,
)
from undup.validation.ignored_fields import FieldDifference, find_ignored_differences
from undup.validation.nearest_keepers import find_nearest_keepers
from undup.validation.tokenized_corpus import TokenizedCorpus

MAX_RECORD_COUNT = 5
MAX_LISTED_LOCATIONS = 20
SMALL_CORPUS_BYTES = 100_000_000
"""A smaller corpus is always searched in full for an id, since reading it is cheap."""


@dataclass(frozen=True)
class Explanation:
    records: list[DecisionRecord]
    other_locations: list[DocumentLocation]
    """Up to `MAX_LISTED_LOCATIONS` further documents that have the id."""
    match_count: int
    is_complete: bool
    """False if only the markers, and not the inputs, were searched for the id."""
    ignored_differences: dict[DocumentLocation, list[FieldDifference]] = field(default_factory=dict)
    """By document: the ignored fields in which it differs from its keeper."""
    evaluation_files: frozenset[str] = frozenset()
    """The stored names of the files that belong to an evaluation split."""


def explain_documents(
    executor: Executor, saved_run: SavedRun, query: str, thorough: bool
) -> Explanation:
    """Explain the documents whose id is `query` or, if there are none, the one at `file:row`."""
    explanation = _find_records(executor, saved_run, query, thorough)
    evaluation_files = (file for file in saved_run.corpus.files if file.split in EVALUATION_SPLITS)
    return replace(
        explanation,
        ignored_differences=find_ignored_differences(executor, saved_run, explanation.records),
        evaluation_files=frozenset(escape_name(file.name) for file in evaluation_files),
    )


def _find_records(
    executor: Executor, saved_run: SavedRun, query: str, thorough: bool
) -> Explanation:
    marker_tables = list(saved_run.iterate_marker_tables())
    saved_run.get_dropped_rows(marker_tables)  # Raises if the markers do not match the checksum.
    stored = StoredDecisions.from_saved_run(saved_run, marker_tables)
    locations = _find_stored_locations(stored, query)
    is_keeper_id = any(map(len, filter_decisions(stored, keeper_id=query)))
    is_position = all(location.id != query for location in locations)
    is_small = saved_run.corpus.size_bytes < SMALL_CORPUS_BYTES
    if not locations or thorough or is_keeper_id or (is_small and not is_position):
        return _CorpusSearch(executor, saved_run, stored).explain_query(query)
    records = [build_decision_record(stored, location) for location in locations[:MAX_RECORD_COUNT]]
    return Explanation(
        records=_attach_texts(executor, saved_run, records),
        other_locations=locations[MAX_RECORD_COUNT:][:MAX_LISTED_LOCATIONS],
        match_count=len(locations),
        is_complete=is_position,
    )


def _find_stored_locations(stored: StoredDecisions, query: str) -> list[DocumentLocation]:
    """Find the dropped and held documents whose id, or else whose position, is `query`."""
    tables = filter_decisions(stored, id=query)
    if not any(map(len, tables)) and (position := _parse_position(query)):
        tables = filter_decisions(stored, file=position[0], row=position[1])
    return [location for table in tables for location, _ in parse_pairs(table)]


def _parse_position(query: str) -> tuple[str, int] | None:
    file, _, row = query.rpartition(":")
    return (file, int(row)) if file and row.isdecimal() and len(row) < 18 else None


def _attach_texts(
    executor: Executor,
    saved_run: SavedRun,
    records: list[DecisionRecord],
    catalog: Catalog | None = None,
) -> list[DecisionRecord]:
    """Set `texts` and `is_reference`. Without a `catalog`, the files that have them are scanned."""
    files = saved_run.corpus.files
    file_indices = {escape_name(file.name): index for index, file in enumerate(files)}
    locations_by_record = [*map(_get_text_locations, records)]
    positions = [
        (file_indices[escape_name(location.file)], location.row)
        for locations in locations_by_record
        for location in locations
        if escape_name(location.file) in file_indices
    ]
    if catalog is None or not positions:
        texts = iter(saved_run.corpus.fetch_texts_at(executor, positions))
    else:
        documents = np.array([catalog.file_offsets[index] + row for index, row in positions])
        texts = iter(catalog.fetch_texts(executor, documents))
    stage_numbers = count()

    def get_text(location: DocumentLocation) -> Text:
        if escape_name(location.file) in file_indices:
            return next(texts)
        if "index" not in saved_run.summary:
            raise UndupError(f"A marker names {location.file}, which is not in the input.")
        from undup.archive.saved_runs import fetch_text

        return fetch_text(
            executor,
            saved_run.summary["index"],
            saved_run.rule.get_tokenizer_options(),
            (location.file, location.row),
            f"text-{next(stage_numbers)}",
        )

    return [
        replace(
            record,
            is_reference=files[file_indices[escape_name(record.location.file)]].is_reference,
            texts=tuple(map(get_text, locations)),
        )
        for record, locations in zip(records, locations_by_record, strict=True)
    ]


def _get_text_locations(record: DecisionRecord) -> list[DocumentLocation]:
    if record.bad_record_policy:
        return []
    return [record.location, record.match.keeper] if record.match else [record.location]


class _CorpusSearch:
    """A lookup that reads the whole input, and so also finds documents without a marker."""

    def __init__(self, executor: Executor, saved_run: SavedRun, stored: StoredDecisions) -> None:
        self._executor, self._saved_run, self._stored = executor, saved_run, stored
        self._catalog = saved_run.read_file_catalog(executor)

    def explain_query(self, query: str) -> Explanation:
        documents = np.asarray(self._catalog.find_by_id(query), np.int64)
        if not len(documents):
            documents = np.array([resolve_position(self._catalog, query)])
        records = self._build_records(documents[:MAX_RECORD_COUNT])
        return Explanation(
            records=_attach_texts(self._executor, self._saved_run, records, self._catalog),
            other_locations=self._get_locations(
                documents[MAX_RECORD_COUNT:][:MAX_LISTED_LOCATIONS]
            ),
            match_count=len(documents),
            is_complete=True,
        )

    def _build_records(self, documents: I64) -> list[DecisionRecord]:
        locations = self._get_locations(documents)
        records = [build_decision_record(self._stored, location) for location in locations]
        nearest = self._find_nearest_matches(documents[[not record.match for record in records]])
        bad_mask = np.isin(documents, self._catalog.bad_records.documents)
        policy = self._saved_run.corpus.reader_options.on_bad_record
        return [
            replace(record, bad_record_policy=policy)
            if is_bad
            else replace(record, match=record.match or nearest.get(document))
            for document, record, is_bad in zip(documents.tolist(), records, bad_mask, strict=True)
        ]

    def _find_nearest_matches(self, documents: I64) -> dict[int, KeeperMatch]:
        """Documents that share no n-gram with an earlier kept one are absent from the result."""
        if not len(documents) or not self._saved_run.has_current_rule:
            return {}
        self._catalog = attach_index(self._executor, self._catalog, self._saved_run.summary)
        catalog, rule = self._catalog, self._saved_run.rule
        corpus = TokenizedCorpus(self._executor, catalog.dataset, catalog.document_metadata, rule)
        is_kept = self._stored.to_decisions(catalog, corpus.character_counts).is_kept
        nearest = find_nearest_keepers(corpus, documents, is_kept)
        is_best = mask_run_starts(nearest.document)
        containments = (nearest.shared_counts[is_best] / nearest.ngram_counts[is_best]).tolist()
        matches = map(KeeperMatch, self._get_locations(nearest.keeper[is_best]), containments)
        return dict(zip(nearest.document[is_best].tolist(), matches, strict=True))

    def _get_locations(self, documents: I64) -> list[DocumentLocation]:
        catalog, metadata = self._catalog, self._catalog.document_metadata
        file_indices, rows = catalog.locate_documents(documents)
        files = [catalog.files[index].name for index in file_indices]
        sources = [metadata.source_names[index] for index in metadata.source_indices[documents]]
        ids = catalog.get_ids(documents).to_pylist()
        return [*map(DocumentLocation, files, rows.tolist(), sources, ids)]


def resolve_position(catalog: Catalog, query: str) -> int:
    """Return the document at `file:row`. `query` is known not to be an id."""
    names, position = [file.name for file in catalog.files], _parse_position(query)
    if position is None or position[0] not in names:
        suggestion = suggest_name(position[0], names) if position else ""
        raise InputError(
            f"No document has the id {query!r}. Give an id, or a file and row such as "
            f"{names[0]}:0. {suggestion}".strip()
        )
    name, row = position
    file_index = names.index(name)
    start, stop = catalog.file_offsets[file_index : file_index + 2].tolist()
    if row >= stop - start:
        raise InputError(f"{name} has {stop - start:,} rows, counted from 0; give one of them.")
    return int(start + row)
