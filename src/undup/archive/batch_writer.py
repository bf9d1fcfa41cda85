"""Stores the kept documents of a run as a batch."""

import hashlib
import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.archive.batches import DOCUMENT_COLUMNS, BatchHeader
from undup.archive.block_file import BlockFileWriter, decode_stored_files, encode_stored_file
from undup.archive.catalog import ArchiveCatalog
from undup.archive.document_file import KEPT_POSITION, POSITION, SOURCE, Documents, write_documents
from undup.archive.identity import InputIdentity
from undup.archive.manifest import Batch
from undup.config.reader_options import ReaderOptions
from undup.corpus.catalog import Catalog
from undup.corpus.reader import encode_json
from undup.engine.executor import ColumnBatch, Dataset, Executor
from undup.engine.stage import Stage
from undup.kernels.arrays import I32, I64, U64, Bools, compute_offsets

_MEMORY_PER_TOKEN = 32


class KeptDocuments(NamedTuple):
    """The result of a run, as far as an index stores it."""

    catalog: Catalog
    reader_options: ReaderOptions
    is_kept: Bools
    """For each document except the references."""
    keepers: I64
    """The keeper of each drop."""


class _ShardTask(NamedTuple):
    shard: int
    first_position: int
    first_kept_position: int
    is_kept: Bools
    sources: I32
    """Of the kept documents."""


def write_batch(
    executor: Executor,
    writer: BlockFileWriter,
    name: str,
    identity: InputIdentity,
    kept: KeptDocuments,
) -> Batch:
    catalog, positions = kept.catalog, np.flatnonzero(kept.is_kept)
    metadata, dataset = catalog.document_metadata, catalog.dataset
    files = [file for file in catalog.files if not file.is_reference]
    file_offsets = catalog.file_offsets[: len(files) + 1]
    used_sources, sources = np.unique(metadata.source_indices[positions], return_inverse=True)
    header = BatchHeader(
        kept.reader_options.to_dict(),
        [metadata.source_names[source] for source in used_sources.tolist()],
        [file.to_dict() for file in files],
        file_offsets.tolist(),
        positions.searchsorted(file_offsets).tolist(),
    )
    offsets = compute_offsets(dataset.get_shard_lengths("text_token_count")).tolist()
    kept_offsets = positions.searchsorted(offsets).tolist()
    tasks = [
        _ShardTask(
            shard,
            offsets[shard],
            kept_offsets[shard],
            kept.is_kept[offsets[shard] : offsets[shard + 1]],
            sources[kept_offsets[shard] : kept_offsets[shard + 1]].astype(np.int32),
        )
        for shard in np.flatnonzero(np.diff(kept_offsets)).tolist()
    ]
    stage = _WriteDocumentsStage(writer, dataset.select_columns(*DOCUMENT_COLUMNS), tasks)
    parts = decode_stored_files(executor.run_stage(stage))

    names = [header.source_names, [file.name for file in files], header.file_offsets]
    digest = hashlib.sha256(json.dumps(names).encode())
    for values in (positions, sources.astype(np.int32), identity.content_hashes[positions]):
        digest.update(values.ravel().data)
    keeper_hashes = dict(sorted(_list_keeper_hashes(kept).items()))
    return Batch(
        name,
        digest.hexdigest(),
        len(positions),
        len(kept.is_kept),
        int(dataset.read_column("text_character_count")[positions].sum()),
        identity.input_checksum,
        identity.files_checksum,
        identity.output_directory,
        {batch_name: len(hashes) for batch_name, hashes in keeper_hashes.items()},
        writer.write_arrays("header", [encode_json(vars(header)), *keeper_hashes.values()]),
        parts,
    )


def _list_keeper_hashes(kept: KeptDocuments) -> dict[str, U64]:
    """Return, by batch name, the low content hash of each drop's keeper in that batch."""
    if not isinstance(catalog := kept.catalog, ArchiveCatalog):
        return {}
    input_count, store = len(catalog.input_catalog), catalog.store
    keepers = np.sort(kept.keepers[kept.keepers >= input_count])
    hashes = catalog.dataset.read_column("text_content_hash")[2 * keepers]
    ranges = store.split_positions(catalog.positions[keepers - input_count])
    return {store.batches[index].name: hashes[rows] for index, rows in ranges}


@dataclass
class _WriteDocumentsStage(Stage[_ShardTask]):
    name = "write_index-documents"
    writer: BlockFileWriter
    dataset: Dataset
    tasks: list[_ShardTask]

    @property
    def has_side_effects(self) -> bool:
        return True

    def estimate_memory_bytes(self, task: _ShardTask) -> int:
        return _MEMORY_PER_TOKEN * int(self.dataset.get_shard_lengths("text_tokens")[task.shard])

    def run_task(self, task: _ShardTask) -> ColumnBatch:
        documents = Documents.from_columns(
            {column: self.dataset.read_shard(column, task.shard) for column in DOCUMENT_COLUMNS}
        )
        # The shard's last documents can be references.
        is_kept = np.pad(task.is_kept, (0, documents.fields.shape[1] - len(task.is_kept)))
        documents = documents.select_documents(is_kept)
        documents.fields[POSITION] = task.first_position + np.flatnonzero(is_kept)
        documents.fields[KEPT_POSITION] = task.first_kept_position + np.arange(len(task.sources))
        documents.fields[SOURCE] = task.sources
        return encode_stored_file(
            write_documents(self.writer, f"documents-{task.shard}", documents)
        )
