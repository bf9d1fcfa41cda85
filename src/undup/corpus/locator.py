"""Finds a document's file, row and id, without any array that has a value for each document."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from undup.engine.dataset import Dataset
from undup.errors import InputError
from undup.kernels.arrays import I32, I64, compute_offsets

ID_COLUMNS = ("id_offsets", "id_bytes")


@dataclass(frozen=True)
class DocumentLocator:
    """The part of a `Catalog` that is small enough to broadcast."""

    ids: Dataset
    file_offsets: I64
    shard_offsets: I64
    archived_rows: I64 = field(default_factory=lambda: np.empty(0, np.int64))
    """The rows of the last documents, of whose files only some rows are present."""

    def locate_documents(self, documents: I64) -> tuple[I64, I64]:
        """Return the file index and the row of each document."""
        file_indices, rows = locate_in_ranges(self.file_offsets, documents)
        if archived_count := len(self.archived_rows):
            indices = np.asarray(documents, np.int64) - (self.file_offsets[-1] - archived_count)
            rows[indices >= 0] = self.archived_rows[indices[indices >= 0]]
        return file_indices, rows

    def find_documents(self, file_indices: I64, rows: I64) -> I64:
        """Invert `locate_documents`. The result is -1 for a file index or a row that is absent."""
        documents = self.file_offsets[file_indices] + rows
        first_archived = self.file_offsets[-1] - len(self.archived_rows)
        archived = np.flatnonzero(self.file_offsets[file_indices] >= first_archived)
        if len(archived) and len(self.archived_rows):
            stored_files, _ = self.locate_documents(
                np.arange(first_archived, self.file_offsets[-1])
            )
            row_limit = int(self.archived_rows.max()) + 1
            keys = file_indices[archived] * row_limit + rows[archived]
            indices = (stored_files * row_limit + self.archived_rows).searchsorted(keys)
            documents[archived] = first_archived + indices
        documents[(documents < 0) | (documents >= self.file_offsets[-1])] = -1
        is_present = documents >= 0
        found_files, found_rows = self.locate_documents(documents[is_present])
        is_present[is_present] = (found_files == file_indices[is_present]) & (
            found_rows == rows[is_present]
        )
        return np.where(is_present, documents, -1)

    def get_ids(self, documents: I64) -> pa.Array:
        """Return the ids of `documents` as strings, with null for a missing or empty id."""
        shards, indices = locate_in_ranges(self.shard_offsets, documents)
        bounds = self.ids.read_ranges("id_offsets", shards, indices, indices + 2)
        starts, stops = bounds[0::2].copy(), bounds[1::2].copy()
        data = self.ids.read_ranges("id_bytes", shards, starts, stops)
        validity = np.packbits(stops > starts, bitorder="little")
        arrays = validity, _compute_id_offsets(stops - starts), data
        return pa.Array.from_buffers(pa.string(), len(shards), list(map(pa.py_buffer, arrays)))


def locate_in_ranges(offsets: I64, documents: I64) -> tuple[I64, I64]:
    """Return the range of `offsets` that contains each document, and its index in that range."""
    documents = np.asarray(documents, np.int64)
    range_indices = offsets.searchsorted(documents, "right") - 1
    return range_indices, documents - offsets[range_indices]


def _compute_id_offsets(id_sizes: I64) -> I32:
    """Return the 32-bit offsets of an Arrow string array."""
    offsets = compute_offsets(id_sizes)
    if offsets[-1] > np.iinfo(np.int32).max:
        raise InputError("The ids exceed 2 GiB in total. Name another field with --id-field.")
    return offsets.astype(np.int32)
