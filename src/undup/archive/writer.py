"""Changes to a saved index. New files are written and synced, and one rename commits them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from undup.archive.batch_writer import KeptDocuments, write_batch
from undup.archive.batches import BatchStore
from undup.archive.block_file import BlockFileWriter
from undup.archive.compaction import SegmentPlan, combine_plans, plan_merges
from undup.archive.identity import InputIdentity
from undup.archive.integrity import find_incomplete_files
from undup.archive.manifest import (
    DATA_DIRECTORY,
    MANIFEST_FILE,
    Batch,
    DamagedIndexError,
    Manifest,
    Segment,
    find_manifest,
    read_manifest,
)
from undup.archive.search import select_segments
from undup.archive.segment_builder import MAX_SEGMENT_DOCUMENTS, build_segment
from undup.config.rule import Rule
from undup.engine.executor import Executor
from undup.engine.scoped_executor import open_scope
from undup.errors import UndupError
from undup.kernels.arrays import Bools
from undup.redaction import redact_url
from undup.storage import listing
from undup.storage import paths as storage
from undup.storage.durability import sync_paths
from undup.storage.durable_replace import replace_file_durably
from undup.storage.lock import lock_directory
from undup.storage.permissions import UNRESTRICTED, compute_mode_mask, restrict_modes
from undup.text.fingerprints import FingerprintScheme

_DATA_FILE_PATTERN = re.compile(r"[0-9a-f]{16}\.(header|(documents|fingerprints|contents)-\d+)")


@contextmanager
def open_writer(location: str) -> Iterator["IndexWriter"]:
    """Lock the index, which may be missing. Afterwards, remove the files that it does not list."""
    is_new = find_manifest(location) is None  # Before the lock, which would touch any directory.
    if not (is_new or storage.is_url(location) or os.access(location, os.W_OK)):
        raise UndupError(
            f"The index {location} is read-only. Update a writable copy, or compare without "
            "adding, with --no-update-index."
        )
    try:
        with lock_directory(location):
            writer = IndexWriter(location, find_manifest(location))
            try:
                yield writer
            finally:
                with suppress(OSError, UndupError):  # The next writer removes what is left.
                    _remove_unlisted_files(location)
    finally:
        if is_new and not storage.is_url(location):
            with suppress(OSError):
                os.rmdir(location)


class IndexWriter:
    """The methods that take an executor write new files, and return the manifest to commit."""

    def __init__(self, location: str, manifest: Manifest | None) -> None:
        self.location, self.manifest = location, manifest or Manifest()
        self._has_manifest = manifest is not None
        self._data_directory = storage.join_path(location, DATA_DIRECTORY)

    def restrict_access(self, input_urls: Iterable[str]) -> None:
        """Make the index no more readable than `input_urls`. New files follow its directory."""
        if storage.is_url(self.location):
            return
        if (mode_mask := compute_mode_mask(input_urls, self.location)) != UNRESTRICTED:
            names = ["", *listing.list_file_sizes(self.location)]
            paths = [storage.join_path(self.location, name) for name in (*names, DATA_DIRECTORY)]
            restrict_modes(filter(os.path.exists, paths), mode_mask)

    def put_batch(
        self,
        executor: Executor,
        settings: dict[str, Any],
        name: str,
        identity: InputIdentity,
        kept: KeptDocuments,
    ) -> Manifest:
        """Add the batch `name`, or replace it where it is. `update_segments` must follow."""
        if not self._has_manifest:  # So that data files without a manifest are always damage.
            self.commit_manifest(self.manifest)
            if not storage.is_url(self.location):
                with suppress(PermissionError):
                    sync_paths(os.path.dirname(self.location))
        batch = write_batch(executor, self._create_file_writer(), name, identity, kept)
        batches, segments = self.manifest.batches, self.manifest.segments
        index = self.manifest.find_batch(name)
        if index is None:
            return Manifest(settings, (*batches, batch), segments)
        if batches[index].digest != batch.digest:
            segments = select_segments(segments, index)
        return Manifest(settings, (*batches[:index], batch, *batches[index + 1 :]), segments)

    def remove_batch(self, executor: Executor, index: int) -> Manifest:
        batches = self.manifest.batches
        remaining = batches[:index] + batches[index + 1 :]
        segments = select_segments(self.manifest.segments, index)
        manifest = Manifest(self.manifest.settings, remaining, segments)
        # Other damage must not prevent a removal. A run loads the batches that lack a segment.
        with suppress(DamagedIndexError):
            manifest = self.update_segments(executor, manifest)
        return manifest

    def compact_segments(self, executor: Executor) -> Manifest:
        """Rebuild all segments from the batches: one for the last batch, and one for the others."""
        return self.update_segments(executor, replace(self.manifest, segments=()))

    def update_segments(self, executor: Executor, manifest: Manifest) -> Manifest:
        """Index the batches that no segment covers, and merge segments of similar size.

        A segment counts a text only if no earlier batch has it. So when a batch changes, the
        caller discards the segments from that batch on.
        """
        batches, ngram = manifest.batches, manifest.settings["ngram"]
        if not FingerprintScheme.from_rule(Rule(ngram=ngram)).has_anchors:
            return manifest  # Such a run loads every document.
        existing = select_segments(manifest.segments, len(batches))
        segments: list[Segment] = []
        stop = 0
        for plan in plan_merges(_plan_segments(batches, existing), MAX_SEGMENT_DOCUMENTS):
            stop += plan.batch_count
            if plan.existing_index is not None:
                segments.append(existing[plan.existing_index])
                continue
            store, writer = BatchStore(self.location, batches[:stop]), self._create_file_writer()
            with open_scope(executor, f"segment-{stop}") as scope:
                segments.append(build_segment(scope, writer, store, segments, ngram))
        return replace(manifest, segments=tuple(segments))

    def mark_replacement(self, manifest: Manifest) -> None:
        """Flag the batches whose documents `manifest` changes, before their OUT is replaced.

        Until the commit, the index may have documents that OUT has not, so no run may use them.
        """
        batches = tuple(
            replace(old, is_being_replaced=True) if old.digest != new.digest else old
            for old, new in zip(self.manifest.batches, manifest.batches, strict=False)
        )
        if batches != self.manifest.batches:
            self.commit_manifest(replace(self.manifest, batches=batches))

    def sync_files(self, manifest: Manifest) -> None:
        """Check that the new files of `manifest` exist, and flush them."""
        new_files = set(manifest.iterate_files()) - set(self.manifest.iterate_files())
        for name in find_incomplete_files(self.location, new_files):
            raise UndupError(
                f"{name} did not arrive in {redact_url(self._data_directory)}. On a "
                "cluster, the index must be a URL or a directory that every machine shares."
            )
        if new_files:
            sync_paths(self._data_directory, [file.name for file in new_files])
            sync_paths(self.location)

    def commit_manifest(self, manifest: Manifest) -> None:
        """Any new files of `manifest` must have passed `sync_files`."""
        replace_file_durably(self.location, MANIFEST_FILE, manifest.encode_json())
        self.manifest, self._has_manifest = manifest, True

    def _create_file_writer(self) -> BlockFileWriter:
        mode = 0o777
        if not storage.is_url(self.location):
            mode = os.stat(self.location).st_mode & 0o777
            os.makedirs(self._data_directory, mode, exist_ok=True)
        return BlockFileWriter(self.location, os.urandom(8).hex(), mode & 0o666)


def count_orphaned_drops(
    store: BatchStore, batch_index: int, identity: InputIdentity, is_kept: Bools
) -> dict[str, int]:
    """Count, by later batch, the drops whose keeper a replacement of the batch does not keep."""
    name, kept_hashes = store.batches[batch_index].name, identity.content_hashes[is_kept, 0]
    counts = {
        batch.name: int(
            np.isin(store.read_keeper_hashes(index, name), kept_hashes, invert=True).sum()
        )
        for index, batch in enumerate(store.batches)
        if index > batch_index and name in batch.drop_counts
    }
    return {name: count for name, count in counts.items() if count}


def _plan_segments(batches: Sequence[Batch], existing: Sequence[Segment]) -> list[SegmentPlan]:
    """Keep `existing`, and plan one segment for the last batch and one for any others."""
    singles = [
        SegmentPlan(1, batch.character_count + batch.document_count + 1, batch.document_count)
        for batch in batches
    ]
    plans, start = [], 0
    for index, segment in enumerate(existing):
        plan = combine_plans(singles[start : start + segment.batch_count])
        plans.append(plan._replace(existing_index=index))
        start += segment.batch_count
    for index in range(start, len(batches)):
        if start < index < len(batches) - 1:
            merged = combine_plans([plans[-1], singles[index]])
            if merged.document_count <= MAX_SEGMENT_DOCUMENTS:
                plans[-1] = merged
                continue
        plans.append(singles[index])
    return plans


def _remove_unlisted_files(location: str) -> None:
    """The manifest is read again, because an interrupted commit may or may not have replaced it."""
    listed_names = {file.name for file in read_manifest(location).iterate_files()}
    directory = storage.join_path(location, DATA_DIRECTORY)
    names = filter(_DATA_FILE_PATTERN.fullmatch, listing.list_file_sizes(directory))
    for check_lease in storage.commit_checks:  # Another writer's new files are unlisted too.
        check_lease()
    storage.remove_files(*(f"{directory}/{name}" for name in names if name not in listed_names))
