"""The texts of archived documents, from their batch's input file, or else from its kept file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from undup.archive.batches import BatchStore
from undup.config.reader_options import ReaderOptions
from undup.config.rule import TokenizerOptions
from undup.corpus.corpus import Corpus
from undup.corpus.discovery.files import TABLE_FORMATS, File
from undup.corpus.discovery.input_discovery import restore_file
from undup.corpus.write_requests import NO_SPANS, WriteRequest
from undup.engine.executor import Executor
from undup.errors import InputError
from undup.kernels.arrays import I64, U64
from undup.schemas.texts import Text, Texts, UnavailableText
from undup.storage import listing
from undup.storage import paths as storage
from undup.storage.layout import get_kept_path
from undup.text.tokenizer import tokenize_texts

MISSING_TEXT = UnavailableText(
    "The index has no text, and the file of this document is gone or has changed."
)
_IN_MEMORY_TEXT = UnavailableText("The index has no text, and this document had no file.")
_UNREAD_TEXT = UnavailableText(
    "The file of this document was not read, to save time. undup report and undup explain read it."
)


class ArchivedRecords(NamedTuple):
    positions: I64
    """Ascending."""
    kept_positions: I64
    spans: I64
    low_hashes: U64


class _FileRequest(NamedTuple):
    batch_index: int
    file: File
    indices: I64
    """Into `ArchivedRecords`."""
    kept_rows: I64 | None
    """Set if `file` is the kept file, in which the records' spans are not known."""

    def get_decoded_bytes(self) -> int:
        file = self.file
        is_seekable = not (file.compression or file.format in TABLE_FORMATS)
        return 0 if is_seekable and self.kept_rows is None else file.size


def fetch_archived_texts(
    executor: Executor,
    store: BatchStore,
    records: ArchivedRecords,
    options: TokenizerOptions,
    max_decoded_bytes: int | None = None,
) -> list[Text]:
    """Return a text for each record, which is an `UnavailableText` unless it has the stored hash.

    Files that have to be read from their start are read up to a total of `max_decoded_bytes`.
    """
    texts: list[Text] = [MISSING_TEXT] * len(records.positions)
    groups: dict[tuple[int, bool], list[_FileRequest]] = {}
    requests, decoded_bytes = list(_plan_requests(store, records)), 0
    for request in sorted(requests, key=lambda r: r.get_decoded_bytes() / len(r.indices)):
        size = request.get_decoded_bytes()
        is_affordable = max_decoded_bytes is None or decoded_bytes + size <= max_decoded_bytes
        if request.file.format != "memory" and is_affordable:
            decoded_bytes += size
            groups.setdefault((request.batch_index, request.kept_rows is None), []).append(request)
            continue
        for index in request.indices.tolist():
            texts[index] = _IN_MEMORY_TEXT if request.file.format == "memory" else _UNREAD_TEXT
    for (batch_index, _), group in groups.items():
        reader_options = ReaderOptions(**store.read_header(batch_index).reading)
        indices = np.concatenate([request.indices for request in group])
        try:
            fetched = _read_texts(executor, reader_options, group, records.spans)
        except (InputError, OSError):  # An old batch's files must not stop this run.
            continue
        hashes = tokenize_texts(Texts.from_strings(fetched), options).content_hashes[::2]
        for row in np.flatnonzero(hashes == records.low_hashes[indices]).tolist():
            texts[indices[row]] = fetched[row]
    return texts


def _plan_requests(store: BatchStore, records: ArchivedRecords) -> Iterator[_FileRequest]:
    for batch_index, selection in store.split_positions(records.positions):
        header, batch = store.read_header(batch_index), store.batches[batch_index]
        reader_options = ReaderOptions(**header.reading)
        file_indices, _ = store.locate_positions(batch_index, records.positions[selection])
        distinct, starts = np.unique(file_indices, return_index=True)
        groups = np.split(np.arange(selection.start, selection.stop), starts[1:])
        for file_index, indices in zip(distinct.tolist(), groups, strict=True):
            file = restore_file(header.files[file_index], reader_options)
            if file.format == "memory" or _find_file(file, file.url) == file:
                yield _FileRequest(batch_index, file, indices, None)
            elif batch.output_directory:
                url = storage.join_path(batch.output_directory, get_kept_path(file.name))
                if kept_file := _find_file(file, url):
                    rows = records.kept_positions[indices] - header.kept_offsets[file_index]
                    yield _FileRequest(batch_index, kept_file, indices, rows)


def _find_file(file: File, url: str) -> File | None:
    """Return `file` as it is at `url` now, or None if it cannot be accessed."""
    try:
        entry = listing.stat_file(url)
    except (InputError, OSError):
        return None
    return entry and replace(file, url=url, size=entry.size, version=entry.version)


def _read_texts(
    executor: Executor, reader_options: ReaderOptions, requests: list[_FileRequest], spans: I64
) -> list[Text]:
    corpus = Corpus(tuple(request.file for request in requests), reader_options)
    if requests[0].kept_rows is None:
        span_requests = [WriteRequest(r.file, spans[r.indices], NO_SPANS, None) for r in requests]
        return corpus.execute_requests(executor, span_requests, None)
    positions = [
        (index, row)
        for index, request in enumerate(requests)
        for row in np.asarray(request.kept_rows).tolist()
    ]
    return corpus.fetch_texts_at(executor, positions)
