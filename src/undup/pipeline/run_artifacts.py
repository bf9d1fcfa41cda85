"""The decisions of a run, and their conversion to a summary, tables and a page."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from undup.config.reader_options import ReaderOptions
from undup.config.rule import Rule
from undup.corpus.catalog import Catalog
from undup.corpus.corpus import Corpus
from undup.corpus.discovery.files import File
from undup.corpus.reader import TextProcessor
from undup.engine.executor import Executor
from undup.engine.memory_plan import MIN_TASK_MEMORY_BYTES
from undup.kernels.arrays import I64, Bools
from undup.output.checksum import CHECKSUM_KEY, compute_documents_checksum
from undup.output.decision_tables import DecisionTables, LocationColumns
from undup.output.leakage import count_leakage
from undup.output.reason_column import QuotedPairs, ReasonColumn, select_quoted_pairs
from undup.output.summary import (
    FORMAT_VERSION,
    Summary,
    count_sources,
    describe_bad_records,
    describe_rule,
)
from undup.report.build import build_page
from undup.report.evidence import GuardInputs, SampleEvidence
from undup.report.sample import DecisionSample
from undup.schemas.decisions import Decisions
from undup.schemas.texts import Text, UnavailableText
from undup.version import VERSION


class ReadableCorpus(Protocol):
    """A corpus, in files or in memory."""

    @property
    def size_bytes(self) -> int: ...

    @property
    def reader_options(self) -> ReaderOptions: ...

    def to_dict(self) -> dict[str, Any]: ...

    def read_catalog(self, executor: Executor, process_texts: TextProcessor) -> Catalog: ...


@dataclass(frozen=True)
class RunArtifacts:
    """Valid only while `executor` is open."""

    executor: Executor
    corpus: ReadableCorpus
    rule: Rule
    catalog: Catalog
    decisions: Decisions
    sample: DecisionSample
    """The decisions that the page shows."""
    guard_inputs: GuardInputs
    index_description: dict[str, Any] | None = None

    def build_summary(self, markers_only: bool, annotate_field: str | None = None) -> Summary:
        dropped = self.decisions.dropped.document
        return {
            "format_version": FORMAT_VERSION,
            "version": VERSION,
            "markers_only": markers_only,
            "annotate": annotate_field,
            CHECKSUM_KEY: compute_documents_checksum(dropped, self.catalog.file_offsets),
            "rule": describe_rule(self.rule),
            **count_sources(self.decisions, self.catalog.document_metadata),
            "overrides": {"keep": 0, "drop": 0},
            "leakage": count_leakage(self.decisions, self.catalog.document_metadata),
            "text_fields": list(self.catalog.text_fields),
            "answer_fields": list(self.catalog.answer_fields),
            "ignored_fields": list(self.catalog.ignored_fields),
            "conflicts": self.catalog.count_conflicts(),
            "bad_records": describe_bad_records(self.catalog),
            **({"index": self.index_description} if self.index_description else {}),
            **self.corpus.to_dict(),
        }

    def get_keep_mask(self) -> Bools:
        return compute_keep_mask(
            self.catalog, self.corpus.reader_options, self.decisions.dropped.document
        )

    def get_max_row_count(self) -> int:
        """Return an upper bound on the rows of `materialize_tables`."""
        decisions = self.decisions
        return (
            len(decisions.dropped.document)
            + len(decisions.held.document)
            + int(decisions.is_unproven.sum())
        )

    def materialize_tables(self, reasons: ReasonColumn) -> Callable[[], tuple[pa.Table, pa.Table]]:
        """Build the marker and held tables, and return a getter that outlives the executor."""
        tables = DecisionTables(LocationColumns(self.catalog), reasons).build_tables(self.decisions)
        return lambda: tables

    def get_stats(self) -> dict[str, Any]:
        return {
            "workers": self.executor.worker_count,
            "postings_read": int(self.decisions.postings_read),
            "scratch_bytes": int(self.executor.spilled_bytes),
            "driver_bytes": self.executor.driver_bytes,
            "stages": list(map(asdict, self.executor.stage_stats)),
            "shuffles": list(map(asdict, self.executor.shuffle_stats)),
        }

    @cached_property
    def _quoted_pairs(self) -> QuotedPairs:
        return select_quoted_pairs(self.decisions)

    def list_required_texts(self) -> I64:
        """Return the documents whose texts `bind_page` and `build_reasons` require."""
        return np.union1d(self.sample.documents, self._quoted_pairs.documents)

    def fetch_texts(self) -> dict[int, Text]:
        documents = self.list_required_texts()
        texts = self.catalog.fetch_texts(self.executor, documents)
        return dict(zip(documents.tolist(), texts, strict=True))

    def build_reasons(self, texts: Mapping[int, Text]) -> ReasonColumn:
        pairs = self._quoted_pairs
        if self.index_description:
            keepers = pairs.documents[:, 1].tolist()
            has_text = np.array([not isinstance(texts[k], UnavailableText) for k in keepers], bool)
            pairs = QuotedPairs(**{name: values[has_text] for name, values in vars(pairs).items()})
        return ReasonColumn(pairs, texts, self.rule.get_tokenizer_options())

    def bind_page(self, summary: Summary, texts: Mapping[int, Text]) -> Callable[[], str]:
        """Return a function that builds the page. It outlives the executor."""
        evidence = SampleEvidence(self.catalog, self.rule, self.sample, texts, self.guard_inputs)
        metadata = self.catalog.document_metadata
        return partial(build_page, summary, self.decisions, metadata, self.sample, evidence)

    def prepare_page_and_reasons(self, summary: Summary) -> tuple[Callable[[], str], ReasonColumn]:
        texts = self.fetch_texts()
        return self.bind_page(summary, texts), self.build_reasons(texts)


def add_index_location(corpus: Corpus, location: str | None) -> Corpus:
    """Add a saved index to what limits the permissions of OUT, which quotes its documents."""
    if location is None:
        return corpus
    return replace(corpus, files=(*corpus.files, File(location, location, 0, "", "", True, "json")))


def get_page_memory(executor: Executor) -> int:
    """Return the bytes available to the page's texts: the tasks' memory, which is idle by then."""
    return max(executor.worker_count * executor.large_task_memory_bytes, MIN_TASK_MEMORY_BYTES)


def compute_content_checksum(catalog: Catalog) -> str:
    """Return a hash of every document's content hash, in input order, without archived ones."""
    hashes = catalog.dataset.read_column("text_content_hash")
    return hashlib.sha256(
        hashes[: len(hashes) - 2 * catalog.document_metadata.archived_count].data
    ).hexdigest()


def compute_keep_mask(catalog: Catalog, reader_options: ReaderOptions, dropped: I64) -> Bools:
    """Return, for each document except references, whether it is written to `kept/`."""
    is_kept = np.ones(len(catalog), np.bool_)
    is_kept[dropped] = False
    is_kept[catalog.bad_records.documents] = reader_options.on_bad_record != "drop"
    mask: Bools = is_kept[~catalog.document_metadata.is_reference]
    return mask
