"""The manifest of the files that undup wrote into OUT, and which of them are still unmodified.

A local file is identified by its size and CRC-32, not by its timestamps, so a copy of OUT is
recognized. An object in a store is identified by its size and version stamp, such as its ETag.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from undup.errors import InputError
from undup.storage import listing
from undup.storage import paths as storage
from undup.storage.durable_replace import replace_file_durably
from undup.storage.layout import list_parent_directories
from undup.storage.listing import FileEntry

_MANIFEST_NAME = "files.json"
MANIFEST_PATH = f"{storage.STATE_DIRECTORY}/{_MANIFEST_NAME}"

_READ_BYTES = 1 << 18
_SYMLINK_SIZE = -1

FileVersion = tuple[int, int | str | None]
"""A size in bytes, with a CRC-32, a store's version stamp, or None if only the size is known."""

Manifest = dict[str, list[FileVersion]]
"""The versions that each path in OUT may have: two while the file is being replaced."""


@dataclass(frozen=True)
class DirectoryScan:
    """The files under some top-level names of OUT."""

    output_directory: str
    manifest: Manifest
    managed_files: dict[str, FileEntry]
    """The files that undup may replace or remove."""
    unmanaged_files: list[str]
    """The files that undup did not write, or that have been modified since."""

    def check_conflicts(self, new_paths: Iterable[str]) -> None:
        """Raise `InputError` if writing files at `new_paths` would destroy an unmanaged file."""
        if not self.unmanaged_files:
            return
        new_files = set(new_paths)
        occupied_paths = new_files | list_parent_directories(new_files)
        for path in self.unmanaged_files:
            if path in occupied_paths or not new_files.isdisjoint(list_parent_directories([path])):
                location = storage.join_path(self.output_directory, path)
                if path in self.manifest and not os.path.islink(location):
                    raise InputError(
                        f"{location} has changed since undup wrote it, and would be replaced. "
                        "Move it, choose another OUT, or use --overwrite to discard the changes."
                    )
                raise InputError(
                    f"{location} already exists, and was not written by undup. "
                    "Move it, or choose another OUT."
                )


def scan_directory(
    output_directory: str,
    top_level_names: Iterable[str],
    overwrite: bool,
    verified_files: Mapping[str, FileEntry] | None = None,
) -> DirectoryScan:
    """Classify the files under `top_level_names`. With `overwrite`, modified files are managed.

    A file whose entry equals the one in `verified_files`, from an earlier scan, is not read again.
    """
    manifest, managed_files, unmanaged_files = read_manifest(output_directory), {}, []
    for top_level_name in top_level_names:
        for path, entry in list_entries(output_directory, top_level_name).items():
            is_listed = path in manifest and entry.size != _SYMLINK_SIZE
            if is_listed and (
                overwrite
                or (verified_files and verified_files.get(path) == entry)
                or _is_unmodified(storage.join_path(output_directory, path), entry, manifest[path])
            ):
                managed_files[path] = entry
            else:
                unmanaged_files.append(path)
    return DirectoryScan(output_directory, manifest, managed_files, sorted(unmanaged_files))


def _is_unmodified(location: str, entry: FileEntry, versions: Iterable[FileVersion]) -> bool:
    for size, checksum in versions:
        if size != entry.size:
            continue
        if isinstance(checksum, int):
            if checksum == compute_file_crc32(location):
                return True
        # A store's stamp says nothing about a copy that was downloaded from the store.
        elif checksum in (None, entry.version) or not storage.is_url(location):
            return True
    return False


def compute_file_crc32(location: str) -> int:
    from isal.isal_zlib import crc32

    checksum = 0
    with storage.open_reader(location) as reader:
        while block := reader.read(_READ_BYTES):
            checksum = crc32(block, checksum)
    return checksum


def list_entries(output_directory: str, top_level_name: str) -> dict[str, FileEntry]:
    """Return the file `top_level_name`, or the files under it, by their paths within OUT."""
    location = storage.join_path(output_directory, top_level_name)
    if os.path.islink(location):  # Undup creates no symlinks, and this one may lead to the input.
        return {top_level_name: FileEntry(location, _SYMLINK_SIZE, "")}
    try:
        entry = listing.stat_file(location)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if entry:
        return {top_level_name: entry}
    return {f"{top_level_name}/{entry.name}": entry for entry in listing.list_files(location)}


def read_manifest(output_directory: str) -> Manifest:
    """Return an empty manifest if OUT has no readable one. Format 1 stored only sizes."""
    location = storage.join_path(output_directory, MANIFEST_PATH)
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError, ValueError, TypeError):
        return {
            path: [(item, None) if isinstance(item, int) else (item[0], item[1]) for item in items]
            for path, items in dict(json.loads(storage.read_bytes(location))).items()
        }
    return {}


def write_manifest(output_directory: str, manifest: Manifest) -> None:
    """Replace the manifest atomically and durably."""
    directory = storage.join_path(output_directory, storage.STATE_DIRECTORY)
    replace_file_durably(directory, _MANIFEST_NAME, json.dumps(manifest).encode())
