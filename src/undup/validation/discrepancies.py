"""Detection of discrepancies between a saved run and its input."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from undup.engine.executor import Executor
from undup.kernels.arrays import I64, Bools
from undup.matching.agreement import find_disagreements
from undup.matching.comparison import DUPLICATE, HELD, Comparisons
from undup.output.checksum import CHECKSUM_KEY, compute_documents_checksum
from undup.output.columns import wrap_booleans
from undup.output.decision_tables import LOCATION_FIELDS, LocationColumns
from undup.output.saved_run import SavedRun
from undup.output.stored_decisions import StoredDecisions, find_invalid_measures
from undup.output.summary import count_sources
from undup.schemas.decisions import DecidedPairs
from undup.validation.tokenized_corpus import TokenizedCorpus

_RULE_DEPENDENT_COUNTS = ("characters", "dropped_characters")
"""They depend on which fields are compared."""


class DiscrepancyFinder:
    """Each `find_*` method yields one message for every discrepancy of its type."""

    def __init__(self, executor: Executor, saved_run: SavedRun) -> None:
        self._executor, self._saved_run = executor, saved_run
        marker_tables = list(saved_run.iterate_marker_tables())
        self._stored = StoredDecisions.from_saved_run(saved_run, marker_tables)
        self.catalog = saved_run.read_catalog(executor)
        character_counts = self.catalog.dataset.read_column("text_character_count")
        self.decisions = self._stored.to_decisions(self.catalog, character_counts)
        """The rule's decisions."""
        self.overridden = self._stored.locate_overrides(self.catalog)
        self.final_decisions = self.overridden.override_decisions(self.decisions)

    @cached_property
    def corpus(self) -> TokenizedCorpus:
        """Available only for a run with the current rule."""
        dataset, metadata = self.catalog.dataset, self.catalog.document_metadata
        return TokenizedCorpus(self._executor, dataset, metadata, self._saved_run.rule)

    def find_wrong_identifiers(self) -> Iterator[str]:
        dropped, held = self.decisions.dropped, self.decisions.held
        locations = LocationColumns(self.catalog)
        for table, pairs in ((self._stored.markers, dropped), (self._stored.held, held)):
            expected_columns = {"dup_doc": wrap_booleans(np.full(len(table), pairs is dropped))}
            for prefix, documents in (("", pairs.document), ("keeper_", pairs.keeper)):
                names = (prefix + name for name in LOCATION_FIELDS)
                expected_columns |= zip(names, locations.get_columns(documents), strict=True)
            for name, expected in expected_columns.items():
                is_wrong = _mask_differences(table[name].combine_chunks(), expected)
                message = f"its {name} is not the input's"
                yield from self.format_messages(pairs.document[is_wrong], message)
        documents, row_counts = np.unique(
            np.append(dropped.document, held.document), return_counts=True
        )
        yield from self.format_messages(documents[row_counts > 1], "it has more than one row")

    def find_misfiled_markers(self) -> Iterator[str]:
        documents, marker_counts = self.decisions.dropped.document, self._stored.marker_counts
        marker_files = np.repeat(np.arange(len(marker_counts)), marker_counts)
        is_wrong = self.catalog.locate_documents(documents)[0] != marker_files
        message = "its marker is among those of another file"
        return self.format_messages(documents[is_wrong], message)

    def find_invalid_keepers(self) -> Iterator[str]:
        for pairs in (self.decisions.dropped, self.decisions.held):
            for is_violated, message in self._check_keeper_constraints(pairs):
                yield from self.format_messages(pairs.document[is_violated], message)

    def find_invalid_measures(self) -> Iterator[str]:
        for pairs in (self.decisions.dropped, self.decisions.held):
            documents = pairs.document[find_invalid_measures(pairs)]
            message = "its kind or one of its measures is invalid"
            yield from self.format_messages(documents, message)

    def find_wrong_decisions(
        self, dropped_comparisons: Comparisons, held_comparisons: Comparisons
    ) -> Iterator[str]:
        """The arguments are the stored pairs, compared again from their texts."""
        for pairs, comparisons, verdict in (
            (self.decisions.dropped, dropped_comparisons, DUPLICATE),
            (self.decisions.held, held_comparisons, HELD),
        ):
            for index, message in find_disagreements(pairs, comparisons, verdict):
                yield from self.format_messages(pairs.document[index : index + 1], message)

    def find_wrong_counts(self) -> Iterator[str]:
        summary = self._saved_run.summary
        recounted = count_sources(self.final_decisions, self.catalog.document_metadata)
        stored_sources, actual_sources = summary["sources"], recounted["sources"]
        names = chain(
            actual_sources, (name for name in stored_sources if name not in actual_sources)
        )
        source_rows = (
            (f"source {name}", stored_sources.get(name, {}), actual_sources.get(name, {}))
            for name in names
        )
        total_row = "the total", summary["total"], recounted["total"]
        for label, stored, actual in chain([total_row], source_rows):
            keys = list(actual or stored)
            if not self._saved_run.has_current_rule:
                keys = [key for key in stored or actual if key not in _RULE_DEPENDENT_COUNTS]
            for key in [key for key in keys if stored.get(key) != actual.get(key)][:1]:
                stored_value, actual_value = stored.get(key), actual.get(key)
                yield f"{label}: {key} is {stored_value} in the summary, but {actual_value} now"
        if summary["overrides"] != (actual_counts := self.overridden.count_actions()):
            yield f"overrides is {summary['overrides']} in the summary, but {actual_counts} now"
        dropped = np.flatnonzero(~self.final_decisions.is_kept)
        if summary[CHECKSUM_KEY] != compute_documents_checksum(dropped, self.catalog.file_offsets):
            yield "the markers drop other rows than those of the summary's checksum"

    def find_kept_copies(self) -> Iterator[str]:
        corpus = self.corpus
        kept = np.flatnonzero(self.decisions.is_kept & corpus.has_text)
        kept = kept[np.argsort(corpus.ranks[kept])]
        copies = np.delete(kept, np.unique(corpus.representatives[kept], return_index=True)[1])
        copies = copies[~corpus.metadata.is_reference[copies]]
        message = "it is kept, though an earlier kept document has its words"
        return self.format_messages(copies, message)

    def find_undeclared_misses(self, documents: I64, keepers: I64) -> Iterator[str]:
        """Report the `documents`, which duplicate `keepers`, that are not declared unproven."""
        for document, location in zip(documents, self._format_locations(keepers), strict=True):
            if not self.decisions.is_unproven[document]:
                message = f"it is kept, but duplicates {location}"
                yield from self.format_messages(np.array([document]), message)

    def _check_keeper_constraints(self, pairs: DecidedPairs) -> Iterator[tuple[Bools, str]]:
        """Yield, for each constraint, a mask of the `pairs` that violate it and a message."""
        metadata, documents, keepers = self.catalog.document_metadata, pairs.document, pairs.keeper
        yield ~self.decisions.is_kept[keepers], "its keeper is dropped"
        yield metadata.is_reference[documents], "it is a reference"
        if not self._saved_run.has_current_rule:
            return
        corpus, rule = self.corpus, self.corpus.rule
        is_copy = corpus.representatives[documents] == corpus.representatives[keepers]
        yield corpus.ranks[keepers] >= corpus.ranks[documents], "its keeper does not rank before it"
        crosses_split = metadata.crosses_split(documents, keepers)
        yield crosses_split, "its keeper is outside its evaluation split"
        yield corpus.mask_sources(rule.exempt)[documents] & ~is_copy, "its source is exempt"
        if rule.max_ratio is not None:
            max_token_counts = float(rule.max_ratio) * corpus.token_counts[documents]
            is_too_long = corpus.token_counts[keepers] > max_token_counts
            yield is_too_long, "its keeper is longer than max-ratio allows"

    def format_messages(self, documents: I64, message: str) -> Iterator[str]:
        return (f"{location}: {message}" for location in self._format_locations(documents))

    def _format_locations(self, documents: I64) -> Iterator[str]:
        for file_index, row in zip(*self.catalog.locate_documents(documents), strict=True):
            yield f"{self.catalog.files[file_index].name}:{row}"


def _mask_differences(actual: pa.Array, expected: pa.Array) -> Bools:
    if actual.equals(expected):
        return np.zeros(len(actual), np.bool_)
    value_pairs = zip(actual.to_pylist(), expected.to_pylist(), strict=True)
    return np.array([left != right for left, right in value_pairs])
