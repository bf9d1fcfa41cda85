"""A finished run, read back from OUT."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from undup.config.rule import Rule
from undup.corpus.catalog import Catalog
from undup.corpus.corpus import Corpus, open_corpus, reopen_corpus
from undup.engine.executor import Executor
from undup.engine.spill_directory import list_written_directories
from undup.errors import InputError, UndupError
from undup.kernels.arrays import I64
from undup.output import migration
from undup.output.checksum import CHECKSUM_KEY, compute_rows_checksum
from undup.output.clusters import CLUSTER_SCHEMA
from undup.output.columns import escape_name
from undup.output.decision_tables import (
    HELD_SCHEMA,
    MARKER_SCHEMA,
    NO_OVERRIDES,
    OVERRIDE_SCHEMA,
    concatenate_tables,
)
from undup.output.markers import encode_empty_markers
from undup.output.source_counts import compact_if_counts
from undup.output.summary import Summary, get_quoted_index, parse_rule
from undup.redaction import redact_url
from undup.storage import paths as storage
from undup.storage.layout import (
    CLUSTERS_FILE,
    HELD_FILE,
    OVERRIDES_FILE,
    SUMMARY_FILE,
    assign_marker_paths,
)
from undup.text.tokenize_batch import bind_tokenizer

_RERUN_ADVICE = "Run undup again, into another directory."
_REQUIRED_KEYS = {
    *("format_version", "rule", "reading", "inputs", "passed_over", "total", "sources"),
    *("companions", "bad_records", CHECKSUM_KEY),
}
_EMPTY_MARKERS = concatenate_tables(iter([]), MARKER_SCHEMA)


@dataclass(frozen=True)
class SavedRun:
    output_directory: str
    stored_summary: Summary
    """As in `summary.json`, in the format of the version that wrote it."""

    @cached_property
    def summary(self) -> Summary:
        return migration.migrate_summary(self.stored_summary)

    @property
    def is_decontamination(self) -> bool:
        """If so, `SavedDecontamination` reads the markers, and `rule` does not apply."""
        return "benchmarks" in self.stored_summary

    @property
    def has_current_rule(self) -> bool:
        return migration.has_current_rule(self.summary)

    @cached_property
    def rule(self) -> Rule:
        return parse_rule(self.summary["rule"])

    @cached_property
    def corpus(self) -> Corpus:
        """The inputs. Raises if they have changed since the run."""
        return reopen_corpus(self.summary)

    def read_catalog(self, executor: Executor) -> Catalog:
        """Read and tokenize the inputs and the references, and load the run's saved index."""
        return attach_index(executor, self.read_file_catalog(executor), self.summary)

    def read_file_catalog(self, executor: Executor) -> Catalog:
        """Read and tokenize the inputs and the references."""
        tokenize = bind_tokenizer(self.rule.get_tokenizer_options())
        catalog = self.corpus.read_catalog(executor, tokenize)
        migration.migrate_catalog(self.summary, catalog)
        return catalog

    def read_input_catalog(self, executor: Executor, *, has_tokens: bool = False) -> Catalog:
        """Locate the inputs' records, without reading the references."""
        input_files = tuple(file for file in self.corpus.files if not file.is_reference)
        tokenize = bind_tokenizer(self.rule.get_tokenizer_options()) if has_tokens else lambda _: {}
        catalog = replace(self.corpus, files=input_files).read_catalog(executor, tokenize)
        migration.migrate_catalog(self.summary, catalog)
        return catalog

    def read_markers(self, name: str | None = None) -> pa.Table:
        """The markers of the input file of this name, or of all of them in order."""
        if name is not None:
            return self._read_table(self.marker_paths[name], MARKER_SCHEMA)
        return concatenate_tables(filter(len, self.iterate_marker_tables()), MARKER_SCHEMA)

    def iterate_marker_tables(self) -> Iterator[pa.Table]:
        return map(self.read_markers, self._list_input_names())

    def read_held(self) -> pa.Table:
        return self._read_table(HELD_FILE, HELD_SCHEMA)

    def read_clusters(self) -> pa.Table:
        return self._read_table(CLUSTERS_FILE, CLUSTER_SCHEMA)

    @cached_property
    def overrides(self) -> pa.Table:
        """The content of `overrides.parquet`, which exists only if the summary counts any."""
        if not any(self.summary.get("overrides", {}).values()):
            return NO_OVERRIDES
        return self._read_table(OVERRIDES_FILE, OVERRIDE_SCHEMA)

    def restore_rule_markers(self, marker_tables: Sequence[pa.Table]) -> list[pa.Table]:
        """Return each input file's markers as they were before any override."""
        from undup.output.overrides import restore_rule_markers  # Imports pyarrow.compute.

        return restore_rule_markers(marker_tables, self._list_input_names(), self.overrides)

    def read_tables(self) -> tuple[pa.Table, pa.Table]:
        """Return the markers and `held`. Raises UndupError if they were replaced or edited."""
        self.check_current()
        files = list(self.iterate_marker_tables())
        self.get_dropped_rows(files)
        return concatenate_tables(filter(len, files), MARKER_SCHEMA), self.read_held()

    def check_current(self) -> None:
        ignored_keys = {"markers_only": None}
        if (
            open_saved_run(self.output_directory).summary | ignored_keys
            != self.summary | ignored_keys
        ):
            raise UndupError(f"{self.output_directory} now holds another run.")

    def check_nothing_added(self, work_dir: str | os.PathLike[str] | None) -> None:
        """Refuse a data file that the run's directories and patterns have gained since."""
        corpus, excluded_directories = (
            self.corpus,
            list_written_directories(self.output_directory, work_dir),
        )
        if "index" in self.summary:
            excluded_directories.append(self.summary["index"]["location"])
        known_urls = {redact_url(file.url) for file in corpus.files}
        known_urls |= {redact_url(file.url) for file in corpus.skipped_files}
        for location in corpus.listed_locations:
            files = open_corpus(
                [location],
                reader_options=corpus.reader_options,
                excluded_directories=excluded_directories,
            ).files
            if added_urls := [file.url for file in files if redact_url(file.url) not in known_urls]:
                suffix = f", with {len(added_urls) - 1:,} more" if len(added_urls) > 1 else ""
                raise InputError(
                    f"{added_urls[0]} has been added since the run{suffix}. "
                    "Run undup again, or move what is new out of the input."
                )

    def get_dropped_rows(self, marker_tables: Iterable[pa.Table]) -> list[I64]:
        """Return each input file's dropped rows, after checking their count and checksum."""
        dropped = list(map(self._extract_rows, self._list_input_names(), marker_tables))
        marker_count, summary_count = sum(map(len, dropped)), self.summary["total"]["dropped"]
        if marker_count != summary_count:
            raise UndupError(
                f"The markers in {self.output_directory} drop {marker_count:,} documents, "
                f"but its summary says {summary_count:,}. `undup verify` shows which differ. "
                f"{_RERUN_ADVICE}"
            )
        if self.summary[CHECKSUM_KEY] != compute_rows_checksum(enumerate(dropped)):
            raise UndupError(
                f"The markers in {self.output_directory} drop other rows than its run did. "
                f"`undup verify` shows which. {_RERUN_ADVICE}"
            )
        return dropped

    def _extract_rows(self, name: str, markers: pa.Table) -> I64:
        if not len(markers):
            return np.empty(0, np.int64)
        location, rows = (
            storage.join_path(self.output_directory, self.marker_paths[name]),
            markers["row"],
        )
        if markers["file"][0].as_py() != escape_name(name):
            raise UndupError(f"{location} holds the markers of another file. {_RERUN_ADVICE}")
        if rows.null_count:
            raise UndupError(f"{location} has a marker without a row. {_RERUN_ADVICE}")
        return np.unique(np.concatenate([np.from_dlpack(chunk) for chunk in rows.chunks]))

    @cached_property
    def marker_paths(self) -> dict[str, str]:
        """The path within OUT of each input's marker file, by the input's name."""
        return assign_marker_paths(self._list_input_names(), self.summary["format_version"])

    def _list_input_names(self) -> list[str]:
        return [file["file"] for file in self.summary["inputs"] if not file["reference"]]

    def _read_table(self, name: str, schema: pa.Schema) -> pa.Table:
        location = storage.join_path(self.output_directory, name)
        remedy = "Run undup again to make it."
        try:
            data = storage.read_bytes(location)
        except FileNotFoundError:
            raise UndupError(f"{location} is missing. {remedy}") from None
        if schema is MARKER_SCHEMA and data == encode_empty_markers():
            return _EMPTY_MARKERS
        try:
            table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
            table = migration.migrate_markers(self.summary, table)
            return table if table.schema == schema else table.select(schema.names).cast(schema)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise UndupError(f"{location} is damaged ({error}). Remove it. {remedy}") from None


def attach_index(executor: Executor, catalog: Catalog, summary: Summary) -> Catalog:
    """Add to `catalog` all archived documents that the run of `summary` was compared with."""
    if not get_quoted_index(summary):
        return catalog
    from undup.archive.saved_runs import attach_archive

    options = parse_rule(summary["rule"]).get_tokenizer_options()
    extended = attach_archive(executor, catalog, summary["index"], options)
    catalog.dataset = catalog.dataset.exclude_columns("text_tokens")
    return extended


def open_saved_run(output_directory: str) -> SavedRun:
    location = storage.join_path(storage.make_absolute(output_directory), SUMMARY_FILE)
    try:
        summary = json.loads(storage.read_bytes(location), object_hook=compact_if_counts)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{output_directory} holds no finished run: it has no {SUMMARY_FILE}. "
            "Give the OUT of `undup run`."
        ) from None
    except ValueError as error:
        raise InputError(f"{location} is damaged ({error}). Remove it, and run again.") from None
    is_complete = isinstance(summary, dict) and summary.keys() >= _REQUIRED_KEYS
    if not is_complete or summary["format_version"] not in migration.READABLE_FORMAT_VERSIONS:
        raise InputError(
            f"{location} is not from this version of undup or an earlier one. Run undup again."
        )
    return SavedRun(storage.make_absolute(output_directory), summary)
