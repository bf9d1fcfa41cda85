"""Copying of companions, the input files that are not parsed, to `kept/`."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from undup.corpus.discovery.dataset_metadata import update_metadata
from undup.corpus.discovery.files import File, iterate_parents
from undup.corpus.discovery.inputs import InputFiles
from undup.corpus.formats.streams import copy_raw_file
from undup.corpus.write_requests import OutputOpener, WriteRequest
from undup.storage import paths as storage


class CopyRequest(NamedTuple):
    file: File
    drops_digest: str | None
    """For a dataset metadata file, a hash of the dropped rows that it describes, if any."""
    added_field: str | None
    """The field that `--annotate` adds to the records."""


def plan_copies(inputs: InputFiles, write_requests: Sequence[WriteRequest]) -> list[CopyRequest]:
    """Return a request for each companion. `write_requests` must cover every input file."""
    directories = {posixpath.dirname(name) for name in inputs.dataset_metadata}
    hashes: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
    added_field = None
    for request in write_requests:
        if directories and request.changes_file:
            name, changes = request.file.name, request.dropped_spans.tobytes()
            if annotation := request.annotation:
                added_field = annotation.field
                changes += added_field.encode() + annotation.keepers.tobytes()
                changes += annotation.sizes.tobytes()
            for directory in directories.intersection(iterate_parents(name)):
                hashes[directory].update(ascii(name).encode() + changes)
    digests = {
        name: hashes[directory].hexdigest()
        for name in inputs.dataset_metadata
        if (directory := posixpath.dirname(name)) in hashes
    }
    return [CopyRequest(file, digests.get(file.name), added_field) for file in inputs.companions]


def copy_companion(request: CopyRequest, target: OutputOpener) -> None:
    """Copy the file's current content. No result depends on it, so it may have been modified."""
    file, drops_digest, added_field = request
    with target(file) as writer:
        if drops_digest is None:
            copy_raw_file(file, writer)
        else:
            content = storage.read_bytes(file.url)
            writer.write(update_metadata(file.name, content, drops_digest, added_field))
