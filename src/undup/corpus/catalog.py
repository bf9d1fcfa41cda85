"""The id, source and file position of each document. Texts are read again on request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Protocol

import numpy as np
import pyarrow as pa

from undup.config.reader_options import ReaderOptions
from undup.corpus.annotation import ClusterAnnotation
from undup.corpus.discovery.files import File
from undup.corpus.discovery.splits import detect_source_splits
from undup.corpus.formats.byte_ranges import expand_ranges
from undup.corpus.locator import ID_COLUMNS, DocumentLocator, locate_in_ranges
from undup.corpus.reader import MAX_BAD_RECORD_EXAMPLES, BatchMetadata, format_locations
from undup.corpus.records.field_usage import (
    FieldUsage,
    count_conflicting_prompts,
    merge_field_usage,
)
from undup.corpus.write_requests import NO_SPANS, OutputOpener, WriteRequest
from undup.engine.executor import Dataset, Executor
from undup.errors import InputError
from undup.kernels.arrays import I32, I64, Bools, compute_offsets
from undup.schemas.document_metadata import DocumentMetadata, number_evaluation_splits
from undup.schemas.texts import Text

_NO_DOCUMENTS = np.empty(0, np.int64)


class RecordProvider(Protocol):
    """The origin of a catalog's records: files, or an object in memory."""

    @property
    def files(self) -> Sequence[File]: ...

    @property
    def reader_options(self) -> ReaderOptions: ...

    def execute_requests(
        self, executor: Executor, requests: list[WriteRequest], target: OutputOpener | None
    ) -> list[Text]:
        """Return the requested texts in order and, given a `target`, write the kept records."""


@dataclass(frozen=True)
class BadRecord:
    file: str
    row: int
    message: str


@dataclass(frozen=True)
class BadRecords:
    """The records that could not be parsed. Each counts as a document without tokens."""

    documents: I64
    examples: tuple[BadRecord, ...]
    """The first `MAX_BAD_RECORD_EXAMPLES` of them."""

    def __len__(self) -> int:
        return len(self.documents)


class Catalog:
    """A view of the read stage's dataset by document index, which follows file and row order."""

    def __init__(self, provider: RecordProvider, dataset: Dataset) -> None:
        self.dataset, self.files, self._provider = dataset, provider.files, provider
        self._shard_offsets = compute_offsets(dataset.get_shard_lengths("record_spans") // 2)
        record_counts = np.zeros(len(self.files), np.int64)
        run_files = dataset.read_column("run_file_index")
        np.add.at(record_counts, run_files, dataset.read_column("run_record_count"))
        self.file_offsets = compute_offsets(record_counts)
        """The index of each file's first document, followed by the document count."""
        ids = dataset.select_columns(*ID_COLUMNS)
        self.locator = DocumentLocator(ids, self.file_offsets, self._shard_offsets)
        batches = [
            BatchMetadata.from_array(dataset.read_shard("batch_metadata", shard))
            for shard in range(len(dataset))
        ]
        self.text_fields = tuple(dict.fromkeys(f for batch in batches for f in batch.text_fields))
        """Every field that text was read from, in any file."""
        self.document_metadata = self._build_metadata([batch.source_labels for batch in batches])
        self.bad_records = self._collect_bad_records([e for batch in batches for e in batch.errors])

    def __len__(self) -> int:
        return int(self.file_offsets[-1])

    @property
    def answer_fields(self) -> tuple[str, ...]:
        """The `text_fields` that held an answer in any record."""
        return self._field_usage.answer_fields

    @property
    def ignored_fields(self) -> tuple[str, ...]:
        """The top-level fields that were compared in no record."""
        return self._field_usage.ignored_fields

    def count_conflicts(self) -> int:
        """Count the prompts that occur with several distinct answers, references included."""
        return count_conflicting_prompts(self.dataset.read_column("example_hashes").reshape(-1, 2))

    @cached_property
    def _field_usage(self) -> FieldUsage:
        shards = range(len(self.dataset))
        return merge_field_usage(self.dataset.read_shard("field_usage", shard) for shard in shards)

    def locate_documents(self, documents: I64) -> tuple[I64, I64]:
        """Return the file index and the row of each document."""
        return self.locator.locate_documents(documents)

    def get_ids(self, documents: I64) -> pa.Array:
        """Return the ids of `documents` as strings, with null for a missing or empty id."""
        return self.locator.get_ids(documents)

    def check_named_fields(self) -> None:
        """Raise `InputError` if no record has the field that an option names."""
        if not len(self) or self._provider.reader_options.fields_are_optional:
            return
        for name in self._provider.reader_options.answer_fields:
            if name not in self.text_fields:
                raise InputError(f"No record has the field {name!r}. Check --answer-field.")
        if sort_keys := self._provider.reader_options.parse_sort_keys():
            from undup.corpus.keep_by import check_fields_have_values

            check_fields_have_values(sort_keys, self.dataset)
        id_field = self._provider.reader_options.id_field
        if id_field not in (None, "id") and not self.dataset.get_shard_lengths("id_bytes").any():
            raise InputError(f"No record has the field {id_field!r}. Check --id-field.")

    def find_by_id(self, document_id: str) -> I64:
        """Return the indices of the documents whose id is `document_id`."""
        query = np.frombuffer(document_id.encode("utf-8", "replace"), np.uint8)
        matches = [_NO_DOCUMENTS]
        for shard in range(len(self.dataset) if document_id else 0):
            offsets = self.dataset.read_shard("id_offsets", shard)
            data = self.dataset.read_shard("id_bytes", shard)
            candidates = np.flatnonzero(np.diff(offsets) == len(query))
            ids = data[expand_ranges(offsets[candidates], np.full(len(candidates), len(query)))]
            is_equal = (ids.reshape(-1, len(query)) == query).all(axis=1)
            matches.append(candidates[is_equal] + self._shard_offsets[shard])
        return np.concatenate(matches)

    def fetch_texts(self, executor: Executor, documents: I64) -> list[Text]:
        """Read the texts of up to a few thousand `documents` from the input again."""
        requested, inverse = np.unique(np.asarray(documents, np.int64), return_inverse=True)
        file_indices = np.unique(self.locate_documents(requested)[0])
        requests = self._build_requests(file_indices, requested, _NO_DOCUMENTS)
        texts = self._provider.execute_requests(executor, requests, None)
        return [texts[index] for index in inverse]

    def write_kept(
        self,
        executor: Executor,
        is_kept: Bools,
        target: OutputOpener,
        requested_documents: I64 = _NO_DOCUMENTS,
        annotation: ClusterAnnotation | None = None,
    ) -> dict[int, Text]:
        """Write every file except the references, and return the texts of `requested_documents`.

        `target` is not called for a text file that is dropped. The bytes written depend only on
        the input, `is_kept` and `annotation`.
        """
        dropped = np.flatnonzero(~is_kept)
        if self._provider.reader_options.on_bad_record == "drop":
            dropped = np.union1d(dropped, self.bad_records.documents)
        requested = np.unique(np.asarray(requested_documents, np.int64))
        requests = self._build_requests(np.arange(len(self.files)), requested, dropped)
        if annotation:
            starts = self._read_spans(annotation.keepers)[:, 0].copy()
            bounds = pairwise(annotation.keepers.searchsorted(self.file_offsets).tolist())
            annotations = (
                ClusterAnnotation(annotation.field, starts[low:high], annotation.sizes[low:high])
                for low, high in bounds
            )
            requests = [replace(request, annotation=next(annotations)) for request in requests]
        texts = self._provider.execute_requests(executor, requests, target)
        return dict(zip(requested.tolist(), texts, strict=True))

    def _read_spans(self, documents: I64) -> I64:
        shards, indices = locate_in_ranges(self._shard_offsets, documents)
        bounds = self.dataset.read_ranges("record_spans", shards, 2 * indices, 2 * indices + 2)
        return bounds.reshape(-1, 2)

    def _build_requests(
        self, file_indices: I64, requested: I64, dropped: I64
    ) -> list[WriteRequest]:
        requested_spans, dropped_spans = map(self._read_spans_by_file, (requested, dropped))
        first_kept_offsets = self._find_first_kept_offsets(dropped)
        return [
            WriteRequest(
                self.files[index],
                requested_spans.get(index, NO_SPANS),
                dropped_spans.get(index, NO_SPANS),
                first_kept_offsets.get(index),
            )
            for index in file_indices.tolist()
        ]

    def _read_spans_by_file(self, documents: I64) -> dict[int, I64]:
        """Return the spans of the ascending `documents` by file index, omitting empty entries."""
        spans, offsets = self._read_spans(documents), documents.searchsorted(self.file_offsets)
        file_indices = np.flatnonzero(np.diff(offsets)).tolist()
        return {index: spans[offsets[index] : offsets[index + 1]] for index in file_indices}

    def _find_first_kept_offsets(self, dropped: I64) -> dict[int, int]:
        """Return, by file index, where the first kept record starts if it is not in row 0."""
        file_indices, rows = self.locate_documents(dropped)
        is_leading = rows == np.arange(len(rows)) - file_indices.searchsorted(file_indices)
        starts, stops = self.file_offsets[:-1], self.file_offsets[1:]
        first_kept = starts + np.bincount(file_indices[is_leading], minlength=len(self.files))
        affected_files = np.flatnonzero((first_kept > starts) & (first_kept < stops))
        offsets = self._read_spans(first_kept[affected_files])[:, 0]
        return dict(zip(affected_files.tolist(), offsets.tolist(), strict=True))

    def _build_metadata(self, labels_by_shard: list[list[str]]) -> DocumentMetadata:
        """Assign each document the source in its source field or, if that is empty, its file's."""
        get_source_name = self._provider.reader_options.get_source_name
        record_counts = np.diff(self.file_offsets)
        code_by_name: dict[str, int] = {}

        def intern_name(name: str) -> int:
            return code_by_name.setdefault(name, len(code_by_name)) if name else -1

        file_codes = np.array([intern_name(file.source) for file in self.files], np.int32)
        codes = np.repeat(file_codes, record_counts)
        for shard, labels in enumerate(labels_by_shard):
            if labels:
                shard_names = (_replace_surrogates(get_source_name(label)) for label in labels)
                label_codes = np.array([intern_name(name) for name in shard_names])
                field_codes = label_codes[self.dataset.read_shard("source_code", shard)]
                shard_codes = codes[self._shard_offsets[shard] : self._shard_offsets[shard + 1]]
                shard_codes[field_codes >= 0] = field_codes[field_codes >= 0]
        names = sorted(code_by_name)
        if any(labels_by_shard):  # The source field can replace a file's source in all records.
            document_counts = np.bincount(codes, minlength=len(code_by_name))
            names = [name for name in names if document_counts[code_by_name[name]]]
        index_by_code = np.zeros(len(code_by_name), np.int32)
        index_by_code[[code_by_name[name] for name in names]] = np.arange(len(names))
        source_indices = index_by_code[codes]
        return DocumentMetadata(
            source_indices,
            np.repeat(np.array([file.is_reference for file in self.files]), record_counts),
            tuple(names),
            self._number_splits(source_indices, names if any(labels_by_shard) else []),
            self._compute_keep_by_ranks(),
        )

    def _compute_keep_by_ranks(self) -> I32:
        if not (len(self) and (sort_keys := self._provider.reader_options.parse_sort_keys())):
            return np.empty(0, np.int32)
        from undup.corpus.keep_by import compute_sort_ranks

        return compute_sort_ranks(sort_keys, self.dataset, self.files)

    def _number_splits(self, source_indices: I32, field_source_names: list[str]) -> I32:
        """Return each document's evaluation split: its file's, or else its source field's."""
        record_counts = np.diff(self.file_offsets)
        file_splits = [(file.split, file.source) for file in self.files]
        field_splits = detect_source_splits(field_source_names)
        # Stored format 1, which is read with `strict_records`, had no splits.
        if not any(field_splits) or self._provider.reader_options.strict_records:
            return number_evaluation_splits(file_splits, record_counts)
        splits = [*file_splits, *zip(field_splits, field_source_names, strict=True)]
        numbers = number_evaluation_splits(splits, np.ones(len(splits), np.int64))
        file_numbers = np.repeat(numbers[: len(file_splits)], record_counts)
        return np.where(file_numbers, file_numbers, numbers[len(file_splits) :][source_indices])

    def _collect_bad_records(self, errors: list[tuple[int, str]]) -> BadRecords:
        """`errors` is the concatenation of every batch's `BatchMetadata.errors`."""
        bases = np.repeat(self._shard_offsets[:-1], self.dataset.get_shard_lengths("bad_record"))
        documents = self.dataset.read_column("bad_record") + bases
        file_indices, rows = self.locate_documents(documents[:MAX_BAD_RECORD_EXAMPLES])
        examples: list[BadRecord] = []
        for file_index, group in groupby(range(len(file_indices)), file_indices.__getitem__):
            file, error_indices = self.files[file_index], list(group)
            locations = format_locations(file, [errors[index][0] for index in error_indices])
            for index, location in zip(error_indices, locations, strict=True):
                message = f"{location}: {errors[index][1]}."
                examples.append(BadRecord(file.name, int(rows[index]), message))
        if examples and len(documents) == len(self):
            raise InputError(f"No record could be read. {examples[0].message}")
        if examples and self._provider.reader_options.on_bad_record == "drop":
            self._check_files_have_valid_records(documents, examples)
        return BadRecords(documents, tuple(examples))

    def _check_files_have_valid_records(self, bad: I64, examples: list[BadRecord]) -> None:
        """Refuse to drop all records of a file, which indicates a different format or schema."""
        record_counts = np.diff(self.file_offsets)
        bad_counts = np.diff(bad.searchsorted(self.file_offsets))
        for index in np.flatnonzero((bad_counts == record_counts) & (record_counts > 1))[:1]:
            file = self.files[index]
            cause = next((f" {item.message}" for item in examples if item.file == file.name), "")
            raise InputError(
                f"None of the {record_counts[index]:,} records in {file.url} could be read, so "
                f"all would be lost. Fix or exclude the file.{cause}"
            )


def _replace_surrogates(label: str) -> str:
    return label.encode("utf-8", "replace").decode()
