"""The part that a saved index has in `run`, `dedup` and `apply`.

A command that updates the index holds its lock throughout. It writes the index's new files, then
publishes OUT, and commits the index last, so the index never names a document that OUT lacks.
"""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from undup.archive.batch_writer import KeptDocuments
from undup.archive.batches import BatchStore
from undup.archive.catalog import ArchiveCatalog
from undup.archive.identity import InputIdentity, identify_batch
from undup.archive.integrity import check_files_complete
from undup.archive.manifest import (
    DamagedIndexError,
    Manifest,
    describe_settings,
    find_manifest,
    read_manifest,
)
from undup.archive.saved_runs import find_positions, open_compared_batches
from undup.archive.search import load_compared_documents, select_segments
from undup.archive.writer import IndexWriter, count_orphaned_drops, open_writer
from undup.config.index_options import IndexOptions
from undup.config.rule import Rule
from undup.corpus.catalog import Catalog
from undup.corpus.corpus import Corpus
from undup.engine.executor import Executor
from undup.errors import InputError, UndupError
from undup.index.base_index import BaseIndex
from undup.kernels.arrays import I64, Bools
from undup.output.input_identity import strip_wildcards
from undup.output.saved_run import SavedRun
from undup.pipeline.run_artifacts import ReadableCorpus
from undup.redaction import redact_url
from undup.schemas.decisions import Decisions
from undup.storage import paths as storage

MIN_DECODED_BYTES = 128 << 20
"""For quotations and the page, a run reads this much of the archived files that it cannot seek in,
or else as much as its own input."""
_BYTES_PER_DOCUMENT = 64


class IndexSession:
    """One command's use of the index. `writer` is None if it only compares."""

    def __init__(
        self,
        options: IndexOptions,
        writer: IndexWriter | None,
        manifest: Manifest,
        rule: Rule,
        corpus: ReadableCorpus,
        output_directory: str | None,
        overwrite: bool,
    ) -> None:
        self._options, self._writer, self._manifest = options, writer, manifest
        self._rule, self._reader_options = rule, corpus.reader_options
        self._output_directory, self._overwrite = output_directory, overwrite
        self._store = BatchStore(options.location, manifest.batches)
        self._settings = describe_settings(rule, corpus.reader_options)
        manifest.check_settings(options.location, self._settings)
        self._name, self._batch_index = "", 0
        self._identity: InputIdentity | None = None
        self._pending_manifest: Manifest | None = None
        self._first_input = None
        if isinstance(corpus, Corpus):
            self._first_input = _find_first_input(corpus)

    def compute_fingerprint(self) -> str:
        """Hash what a resumed run must find unchanged."""
        state = self._manifest.encode_json() + repr((self._options, bool(self._writer))).encode()
        return hashlib.sha256(state).hexdigest()

    @property
    def quoted_location(self) -> str | None:
        """The index's location, if the run could quote its documents."""
        return self._options.location if self._manifest.batches else None

    def attach_archive(
        self, executor: Executor, catalog: Catalog
    ) -> tuple[Catalog, BaseIndex | None]:
        """Identify the batch, and return `catalog` with what it needs of the batches before it."""
        self._identity = self._read_identity(executor, catalog)
        self._name, self._batch_index = identify_batch(
            executor, self._store, self._identity, self._options, self._first_input
        )
        if not self._batch_index:
            return catalog, None
        compared = self._check_earlier_batches()
        store = BatchStore(self._options.location, compared.batches)
        extended, base = load_compared_documents(
            executor, catalog, store, compared.segments, self._rule
        )
        extended.max_decoded_bytes = max(
            MIN_DECODED_BYTES, sum(file.size for file in catalog.files)
        )
        catalog.dataset = catalog.dataset.exclude_columns("text_tokens")
        return extended, base

    def extend_source_names(self, names: Collection[str]) -> Collection[str]:
        """Add the index's sources to the run's `names`, if a setting names one that they lack."""
        rule, batch_indices = self._rule, range(len(self._store.batches))
        if {*rule.prefer, *rule.exempt, *rule.sources}.issubset(names):
            return names
        return set(names).union(*(self._store.read_header(i).source_names for i in batch_indices))

    def describe_use(self, catalog: Catalog, decisions: Decisions) -> dict[str, Any]:
        """Return the summary's `index`."""
        batches, keepers = self._manifest.batches, decisions.dropped.keeper
        compared, replaced = batches[: self._batch_index], batches[self._batch_index :][:1]
        keepers = keepers[keepers >= len(catalog) - catalog.document_metadata.archived_count]
        files = np.unique(catalog.locate_documents(keepers)[0]).tolist()
        return {
            "location": redact_url(self._options.location),
            "batch": self._name,
            "update": self._options.updates_index,
            "replaces": replaced[0].input_checksum if replaced else None,
            "later_batches": [batch.name for batch in batches[self._batch_index + 1 :]],
            "batches": {batch.name: batch.digest for batch in compared},
            "documents": sum(batch.document_count for batch in compared),
            "dropped": len(keepers),
            "keeper_files": [catalog.files[index].name for index in files],
        }

    def resume_batch(
        self, executor: Executor, catalog: Catalog, description: dict[str, Any]
    ) -> None:
        """Continue a saved run. Raises InputError if the batches before it have changed."""
        self._identity = self._read_identity(executor, catalog)
        self._name, batches = description["batch"], self._manifest.batches
        index = self._manifest.find_batch(self._name)
        self._batch_index = len(batches) if index is None else index
        open_compared_batches(description)
        added = [
            b.name for b in batches[: self._batch_index] if b.name not in description["batches"]
        ]
        own_checksums = self._identity.input_checksum, description["replaces"]
        if index is not None and batches[index].input_checksum not in own_checksums:
            added.append(self._name)
        if added:
            raise InputError(
                f"The index has gained the batch {added[0]!r} since the run, which was not "
                "compared with it. Run undup again, or write the kept documents without adding "
                "them, with --no-update-index."
            )
        if list(description["batches"]) != [batch.name for batch in batches[: self._batch_index]]:
            raise InputError("The index's batches have changed their order. Run undup again.")
        self._check_earlier_batches()

    def prepare_update(
        self, executor: Executor, catalog: Catalog, is_kept: Bools, keepers: I64
    ) -> None:
        """Write the files that add the batch. `is_kept` excludes the references."""
        if not self._writer:
            return
        assert self._identity
        if self._output_directory:
            self._writer.restrict_access(
                file.url for file in catalog.files if not file.is_reference
            )
        kept = KeptDocuments(catalog, self._reader_options, is_kept, keepers)
        manifest = self._writer.put_batch(
            executor, self._settings, self._name, self._identity, kept
        )
        if self._is_replacement_changed(manifest) and not self._overwrite:
            self._check_no_orphans(self._identity, is_kept)
        self._pending_manifest = self._writer.update_segments(executor, manifest)
        self._writer.sync_files(self._pending_manifest)

    def prepare_saved_update(
        self, executor: Executor, saved_run: SavedRun, catalog: Catalog, is_kept: Bools
    ) -> None:
        """As `prepare_update`, for the markers of `saved_run` and a `catalog` of its inputs."""
        from undup.output.stored_decisions import locate_keepers

        self.resume_batch(executor, catalog, saved_run.summary["index"])
        store = BatchStore(self._options.location, self._manifest.batches[: self._batch_index])
        markers = saved_run.read_markers()
        keepers = markers.select(["keeper_file", "keeper_row"]).drop_null().to_pydict()
        reads = store.plan_reads(find_positions(store, *keepers.values()))
        options = self._rule.get_tokenizer_options()
        extended = ArchiveCatalog(executor, "keepers", catalog, store, reads, options)
        self.prepare_update(executor, extended, is_kept, locate_keepers([markers], extended))

    def announce_output(self) -> None:
        """Call this just before OUT is published."""
        if self._writer and self._pending_manifest:
            self._writer.mark_replacement(self._pending_manifest)

    def commit_update(self) -> None:
        if self._writer and self._pending_manifest:
            self._writer.commit_manifest(self._pending_manifest)

    def _read_identity(self, executor: Executor, catalog: Catalog) -> InputIdentity:
        count = len(catalog) - catalog.document_metadata.archived_count
        executor.reserve_driver_memory(_BYTES_PER_DOCUMENT * count, f"Storing {count:,} documents")
        return InputIdentity.from_catalog(catalog, self._output_directory)

    def _check_earlier_batches(self) -> Manifest:
        """Return the part of the manifest that the batch is compared with, if it is usable."""
        batches = self._manifest.batches[: self._batch_index]
        compared = Manifest({}, batches, select_segments(self._manifest.segments, len(batches)))
        check_files_complete(self._options.location, compared.iterate_files())
        if names := [batch.name for batch in batches if batch.is_being_replaced]:
            raise InputError(
                f"The replacement of the index's batch {names[0]!r} was interrupted. "
                "Repeat that command, or remove the batch with `undup index remove`."
            )
        return compared

    def _is_replacement_changed(self, manifest: Manifest) -> bool:
        """Whether `manifest` replaces this batch with other kept documents."""
        index, batches = self._batch_index, self._manifest.batches
        return index < len(batches) and batches[index].digest != manifest.batches[index].digest

    def _check_no_orphans(self, identity: InputIdentity, is_kept: Bools) -> None:
        if counts := count_orphaned_drops(self._store, self._batch_index, identity, is_kept):
            raise InputError(
                f"Later batches dropped {sum(counts.values()):,} of their documents for keepers "
                f"that {self._name!r} would no longer keep. To replace it anyway, add --overwrite, "
                f"and then run these again: {', '.join(counts)}."
            )


@contextmanager
def open_index(
    options: IndexOptions,
    rule: Rule,
    corpus: ReadableCorpus,
    output_directory: str | None,
    overwrite: bool,
    markers_only: bool = False,
) -> Iterator[IndexSession]:
    """Commits the session's update if the block succeeds."""
    options = replace(options, location=storage.make_absolute(options.location))
    is_writer = options.updates_index and not markers_only
    with open_writer(options.location) if is_writer else nullcontext() as writer:
        load_manifest = find_manifest if options.updates_index else read_manifest
        manifest = writer.manifest if writer else load_manifest(options.location) or Manifest()
        session = IndexSession(options, writer, manifest, rule, corpus, output_directory, overwrite)
        try:
            yield session
        except DamagedIndexError:
            if writer or find_manifest(options.location) == manifest:
                raise
            raise UndupError(
                f"Another command changed the index {redact_url(options.location)} during this "
                "run. Run undup again."
            ) from None
        session.commit_update()


def _find_first_input(corpus: Corpus) -> str:
    """Return the first directory or pattern that has an input, or else the first input file."""
    urls = [file.url for file in corpus.files if not file.is_reference]
    for location in corpus.listed_locations[:1]:
        directory = strip_wildcards(location)
        if any(url.startswith(f"{directory}/") for url in urls):
            return directory
    return urls[0]
