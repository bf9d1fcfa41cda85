"""The archive as a finished run saw it, from the `index` entry of its summary."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from undup.archive.batches import BatchStore
from undup.archive.catalog import ArchiveCatalog
from undup.archive.manifest import Manifest, find_manifest
from undup.archive.texts import ArchivedRecords, fetch_archived_texts
from undup.config.rule import TokenizerOptions
from undup.corpus.catalog import Catalog
from undup.engine.executor import Executor
from undup.errors import InputError
from undup.kernels.arrays import I64
from undup.schemas.texts import Text, UnavailableText

IndexDescription = Mapping[str, Any]


def read_run_manifest(description: IndexDescription) -> Manifest:
    """Raises InputError if the index is no longer where the run used it."""
    if (manifest := find_manifest(description["location"])) is None:
        raise InputError(
            f"The run's index is no longer in {description['location']}. Move it back or link to "
            "it from there, or run undup again with its new location."
        )
    return manifest


def open_compared_batches(description: IndexDescription) -> BatchStore:
    """Raises InputError if the index no longer has those batches as they were."""
    location, compared = description["location"], description["batches"]
    batches = (
        {batch.name: batch for batch in read_run_manifest(description).batches} if compared else {}
    )
    for name, digest in compared.items():
        if name not in batches or batches[name].digest != digest:
            change = "replaced" if name in batches else "removed"
            raise InputError(
                f"The batch {name!r} of the index {location} has been {change} since the run, "
                "which was compared with it. Run undup again."
            )
    return BatchStore(location, [batches[name] for name in compared])


def attach_archive(
    executor: Executor, catalog: Catalog, description: IndexDescription, options: TokenizerOptions
) -> ArchiveCatalog:
    """Load every document that the run was compared with."""
    store = open_compared_batches(description)
    return ArchiveCatalog(executor, "all", catalog, store, store.plan_batch_reads(), options)


def find_positions(store: BatchStore, file_names: Sequence[str], rows: Sequence[int]) -> I64:
    """Return the distinct positions of the locations that are in archived files, ascending."""
    starts = {name: store.find_file_start(name) for name in set(file_names)}
    locations = ((starts[name], row) for name, row in zip(file_names, rows, strict=True))
    return np.unique(np.array([start + row for start, row in locations if start is not None], int))


def fetch_text(
    executor: Executor,
    description: IndexDescription,
    options: TokenizerOptions,
    location: tuple[str, int],
    stage_name: str,
) -> Text:
    """Return the text of the archived document at a (file name, row) `location`."""
    try:
        store = open_compared_batches(description)
    except InputError as error:
        return UnavailableText(str(error))
    positions = find_positions(store, [location[0]], [location[1]])
    dataset = store.load_documents(executor, stage_name, store.plan_reads(positions))
    if not len(dataset.read_column("archive_positions")):
        return UnavailableText("The index has no such document.")
    records = ArchivedRecords(
        positions,
        dataset.read_column("archive_kept_positions"),
        dataset.read_column("record_spans").reshape(-1, 2),
        dataset.read_column("text_content_hash")[::2],
    )
    return fetch_archived_texts(executor, store, records, options)[0]
