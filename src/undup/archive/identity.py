"""Which batch of an index a run is: a new one, or one that it repeats and replaces."""

import hashlib
import json
import shlex
from dataclasses import dataclass

import numpy as np

from undup.archive.batches import BatchStore
from undup.archive.manifest import Batch
from undup.config.index_options import IndexOptions
from undup.corpus.catalog import Catalog
from undup.corpus.discovery.files import FileName, get_basename
from undup.corpus.discovery.nested_outputs import canonicalize_location
from undup.engine.executor import Executor
from undup.errors import InputError
from undup.kernels.arrays import U64
from undup.redaction import redact_url
from undup.storage import paths as storage
from undup.storage.layout import KEPT_DIRECTORY


@dataclass(frozen=True)
class InputIdentity:
    """What a run read, without its references, and where it writes."""

    content_hashes: U64
    """A row for each document."""
    input_checksum: str
    files_checksum: str | None
    output_directory: str | None

    @classmethod
    def from_catalog(cls, catalog: Catalog, output_directory: str | None) -> "InputIdentity":
        files = [file for file in catalog.files if not file.is_reference]
        hashes = catalog.dataset.read_column("text_content_hash").reshape(-1, 2)
        hashes = hashes[: catalog.file_offsets[len(files)]]
        input_checksum = hashlib.sha256(hashes.ravel().data).hexdigest()
        if output_directory is None:
            return cls(hashes, input_checksum, None, None)
        versions = [(_canonicalize_url(file.url), file.size, file.version) for file in files]
        files_checksum = hashlib.sha256(json.dumps(versions).encode()).hexdigest()
        return cls(hashes, input_checksum, files_checksum, _canonicalize_url(output_directory))

    def derive_name(self, first_input: str | None) -> str:
        """Name a batch after its first input's directory or file, or else after its content."""
        name = first_input and get_basename(first_input)
        if name and FileName.from_path(name).format:
            name = FileName.from_path(name).stem
        name = "".join(c if c.isprintable() and c != ":" else "_" for c in name or "").strip()
        return name or f"data-{self.input_checksum[:12]}"

    def is_same_run(self, batch: Batch) -> bool:
        """Whether it reads the same unchanged files, or writes the same texts to the same OUT."""
        return self.output_directory is not None and (
            self.files_checksum == batch.files_checksum
            or (self.input_checksum, self.output_directory)
            == (batch.input_checksum, batch.output_directory)
        )


def identify_batch(
    executor: Executor,
    store: BatchStore,
    identity: InputIdentity,
    options: IndexOptions,
    first_input: str | None,
) -> tuple[str, int]:
    """Return the run's batch name, and its index in `store.batches`, which is the end if it is new.

    Raises InputError if the run could replace another batch, or be compared with itself.
    """
    name = options.batch_name or identity.derive_name(first_input)
    names = [batch.name for batch in store.batches]
    index = names.index(name) if name in names else len(names)
    repeated = [i for i, batch in enumerate(store.batches) if identity.is_same_run(batch)]
    if repeated and index not in repeated:
        if options.batch_name and options.updates_index:
            raise InputError(
                f"These inputs are already the batch {names[repeated[0]]!r} of the index. "
                "Give that name in --batch, or first remove it with `undup index remove`."
            )
        name, index = names[repeated[0]], repeated[0]
    is_decided = repeated or index == len(names) or options.batch_name
    if not (is_decided or _is_extension(executor, store, index, identity)):
        raise InputError(
            f"The index already has a batch {name!r}, with other documents. If these are a new "
            f"batch, add --batch NAME. If they replace that one, add --batch {shlex.quote(name)}."
        )
    _check_output_is_unused(store, index, identity.output_directory)
    return name, index


def _check_output_is_unused(
    store: BatchStore, batch_index: int, output_directory: str | None
) -> None:
    """A run must not delete the kept files of another batch, whose copies it would drop."""
    owners = [
        i for i, batch in enumerate(store.batches) if batch.output_directory == output_directory
    ]
    if output_directory is None or not owners or batch_index in owners:
        return
    if _has_kept_files(output_directory):
        raise InputError(
            f"{output_directory} holds the kept documents of the index's batch "
            f"{store.batches[owners[-1]].name!r}. Choose another OUT, or first move its kept/ "
            "elsewhere. If these inputs replace that batch, give its name in --batch."
        )


def _is_extension(
    executor: Executor, store: BatchStore, batch_index: int, identity: InputIdentity
) -> bool:
    """Whether the input has the batch's texts, or all that it kept and replaces them in OUT.

    A partial overlap proves nothing: a new crawl of the same sites has one too.
    """
    batch, output_directory = store.batches[batch_index], identity.output_directory
    if batch.input_checksum == identity.input_checksum:
        return True
    if output_directory is None or output_directory != batch.output_directory:
        return False
    if not (batch.document_count and _has_kept_files(output_directory)):
        return False
    reads = BatchStore(store.location, [batch]).plan_batch_reads()
    hashes = store.load_documents(executor, "replaced", reads).read_column("text_content_hash")
    return bool(np.isin(hashes[::2], identity.content_hashes[:, 0]).all())


def _has_kept_files(output_directory: str) -> bool:
    return storage.path_exists(storage.join_path(output_directory, KEPT_DIRECTORY))


def _canonicalize_url(location: str) -> str:
    return canonicalize_location(redact_url(storage.make_absolute(location)))
