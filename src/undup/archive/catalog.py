"""A run's catalog, extended by documents of a saved index as its last references."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undup.archive.batches import (
    DOCUMENT_COLUMNS,
    BatchStore,
    PartRead,
    format_file_name,
    read_archive_column,
)
from undup.archive.texts import ArchivedRecords, fetch_archived_texts
from undup.config.rule import TokenizerOptions
from undup.corpus.annotation import ClusterAnnotation
from undup.corpus.catalog import Catalog
from undup.corpus.discovery.files import File
from undup.corpus.locator import ID_COLUMNS, DocumentLocator, locate_in_ranges
from undup.corpus.write_requests import OutputOpener
from undup.engine.executor import Executor
from undup.errors import InputError
from undup.kernels.arrays import I32, I64, Bools, compute_offsets
from undup.schemas.document_metadata import EVALUATION_SPLITS, DocumentMetadata
from undup.schemas.texts import Text

_NO_DOCUMENTS = np.empty(0, np.int64)
_BYTES_PER_DOCUMENT = 48


class ArchiveCatalog(Catalog):
    """`files` ends with the archived files that have a loaded document, named `BATCH::FILE`."""

    def __init__(
        self,
        executor: Executor,
        name: str,
        catalog: Catalog,
        store: BatchStore,
        reads: Sequence[PartRead],
        tokenizer_options: TokenizerOptions,
    ) -> None:
        """Load the documents of `reads`, in a stage whose name ends with `name`."""
        self.store, self.input_catalog, self._tokenizer_options = store, catalog, tokenizer_options
        self.max_decoded_bytes: int | None = None
        """Limits the size of the archived files that `fetch_texts` reads from their start."""
        self.dataset = store.load_documents(
            executor, name, reads, catalog.dataset.select_columns(*DOCUMENT_COLUMNS)
        )
        self.positions = read_archive_column(self.dataset, "archive_positions")
        count = len(self.positions)
        executor.reserve_driver_memory(
            _BYTES_PER_DOCUMENT * count, f"Loading {count:,} documents of the index"
        )
        files, file_sizes, rows = self._list_files()
        if clashes := {file.name for file in files} & {file.name for file in catalog.files}:
            raise InputError(f"The input {min(clashes)} is named like a file of the index.")
        self.files = (*catalog.files, *files)
        self.file_offsets = compute_offsets(np.append(np.diff(catalog.file_offsets), file_sizes))
        self._shard_offsets = compute_offsets(self.dataset.get_shard_lengths("text_token_count"))
        self.locator = DocumentLocator(
            self.dataset.select_columns(*ID_COLUMNS), self.file_offsets, self._shard_offsets, rows
        )
        self.document_metadata = self._extend_metadata(catalog.document_metadata)
        self.text_fields, self.bad_records = catalog.text_fields, catalog.bad_records
        self._field_usage = catalog._field_usage

    def count_conflicts(self) -> int:
        return self.input_catalog.count_conflicts()

    def fetch_texts(self, executor: Executor, documents: I64) -> list[Text]:
        """An archived document whose file cannot be read gets an `UnavailableText`."""
        is_archived = documents >= len(self.input_catalog)
        texts = iter(self.input_catalog.fetch_texts(executor, documents[~is_archived]))
        archived = self._fetch_archived_texts(executor, np.unique(documents[is_archived]))
        return [archived[d] if d in archived else next(texts) for d in documents.tolist()]

    def write_kept(
        self,
        executor: Executor,
        is_kept: Bools,
        target: OutputOpener,
        requested_documents: I64 = _NO_DOCUMENTS,
        annotation: ClusterAnnotation | None = None,
    ) -> dict[int, Text]:
        input_count, requested = len(self.input_catalog), np.unique(requested_documents)
        if annotation:
            stop = annotation.keepers.searchsorted(input_count)
            annotation = replace(
                annotation, keepers=annotation.keepers[:stop], sizes=annotation.sizes[:stop]
            )
        texts = self.input_catalog.write_kept(
            executor, is_kept[:input_count], target, requested[requested < input_count], annotation
        )
        return texts | self._fetch_archived_texts(executor, requested[requested >= input_count])

    def _fetch_archived_texts(self, executor: Executor, documents: I64) -> dict[int, Text]:
        if not len(documents):
            return {}
        shards, indices = locate_in_ranges(self._shard_offsets, documents)
        hashes = self.dataset.read_ranges("text_content_hash", shards, 2 * indices, 2 * indices + 1)
        texts = fetch_archived_texts(
            executor,
            self.store,
            ArchivedRecords(
                self.positions[documents - len(self.input_catalog)],
                self.dataset.read_ranges("archive_kept_positions", shards, indices, indices + 1),
                self._read_spans(documents),
                hashes,
            ),
            self._tokenizer_options,
            self.max_decoded_bytes,
        )
        return dict(zip(documents.tolist(), texts, strict=True))

    def _list_files(self) -> tuple[list[File], I64, I64]:
        """Return the archived files, their loaded document counts, and each document's row."""
        files, sizes, rows = [], [_NO_DOCUMENTS], [_NO_DOCUMENTS]
        for batch_index, selection in self.store.split_positions(self.positions):
            batch, header = self.store.batches[batch_index], self.store.read_header(batch_index)
            file_indices, batch_rows = self.store.locate_positions(
                batch_index, self.positions[selection]
            )
            counts = np.bincount(file_indices)
            for index in np.flatnonzero(counts).tolist():
                stored = header.files[index]
                name = format_file_name(batch.name, stored["file"])
                files.append(
                    File(name, name, 0, "", stored["source"], True, "memory", split=stored["split"])
                )
            sizes.append(counts[counts > 0])
            rows.append(batch_rows)
        return files, np.concatenate(sizes), np.concatenate(rows)

    def _extend_metadata(self, metadata: DocumentMetadata) -> DocumentMetadata:
        codes = {name: code for code, name in enumerate(metadata.source_names)}
        sources = np.append(metadata.source_indices, self.store.read_sources(self.dataset, codes))
        names, count = sorted(codes), len(self.positions)
        index_by_code = np.argsort([codes[name] for name in names]).astype(np.int32)
        keep_by_ranks = metadata.keep_by_ranks
        return DocumentMetadata(
            index_by_code[sources],
            np.append(metadata.is_reference, np.ones(count, np.bool_)),
            tuple(names),
            self._extend_splits(sources, len(names)),
            np.pad(keep_by_ranks, (0, count)) if len(keep_by_ranks) else keep_by_ranks,
            count,
        )

    def _extend_splits(self, sources: I32, source_count: int) -> I32:
        """An archived document joins the input's split of the same name and source, if any."""
        catalog, splits = self.input_catalog, self.input_catalog.document_metadata.evaluation_splits
        is_in_split = np.array([file.split in EVALUATION_SPLITS for file in self.files])
        if not (len(splits) or is_in_split.any()):
            return splits
        splits = np.pad(splits, (0, len(sources) - len(splits)))
        # Outside the files of a split, it is the source field that names one.
        from_field = np.repeat(~is_in_split, np.diff(self.file_offsets)) & (splits > 0)
        splits_by_source = np.zeros(source_count, np.int32)
        splits_by_source[sources[from_field]] = splits[from_field]
        splits[len(catalog) :] = splits_by_source[sources[len(catalog) :]]
        numbers, next_number = dict[tuple[str | None, str], int](), int(splits.max()) + 1
        for index in np.flatnonzero(is_in_split & (np.diff(self.file_offsets) > 0)).tolist():
            file, (start, stop) = self.files[index], self.file_offsets[index : index + 2]
            number = splits[start] if start < len(catalog) else next_number + len(numbers)
            splits[start:stop] = numbers.setdefault((file.split, file.source), number)
        return splits
