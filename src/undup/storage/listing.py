"""Listing files and their metadata under a local path or a URL."""

import glob as local_glob
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import starmap
from operator import attrgetter
from stat import S_ISDIR
from typing import Any, NamedTuple

from undup.errors import InputError
from undup.storage import paths as storage
from undup.storage.remote_errors import create_range_error

_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "sha", "mtime", "LastModified", "created")

_NamedDirEntry = tuple[str, os.DirEntry[str]]
"""A local file's path relative to the listed directory, and its directory entry."""


class FileEntry(NamedTuple):
    """A file's metadata. `version` is its modification time, or a store's ETag or equivalent."""

    name: str
    size: int
    version: str


def stat_file(location: str) -> FileEntry | None:
    """Return the entry of a file, or None for a directory. May raise `FileNotFoundError`."""
    if not storage.is_url(location):
        status = os.stat(storage.to_local_path(location))
        return None if S_ISDIR(status.st_mode) else _create_local_entry(location, status)
    with storage.open_filesystem(location) as (filesystem, path):
        details = filesystem.info(path)
    if details["type"] == "directory":
        return None
    if details["size"] is None:
        raise create_range_error(location)
    return _create_remote_entry(location, details)


def check_directory(location: str, role: str) -> None:
    """Raise `InputError` if `location` or an ancestor is a file. `role` names the argument."""
    ancestor = directory = storage.make_absolute(location)
    if storage.is_url(directory):
        try:
            is_usable = stat_file(directory) is None
        except FileNotFoundError:
            is_usable = True
    else:
        ancestor = (
            directory if os.path.lexists(directory) else storage.find_existing_ancestor(directory)
        )
        is_usable = os.path.isdir(ancestor)
    if not is_usable:
        problem = "is a file" if ancestor == directory else f"is under the file {ancestor}"
        raise InputError(f"{location} {problem}. {role} must be a directory.")


def expand_glob(pattern: str) -> list[str]:
    """Return the sorted locations of the matching files and directories. `**` is recursive."""
    if not storage.is_url(pattern):
        return sorted(local_glob.glob(storage.to_local_path(pattern), recursive=True))
    with storage.open_filesystem(pattern) as (filesystem, path):
        return sorted(filesystem.unstrip_protocol(match) for match in filesystem.glob(path))


def list_files(directory: str, *, follow_links: bool = False) -> list[FileEntry]:
    """List the files under `directory` recursively, sorted by relative path.

    A missing directory has none. A symlink that is broken or not followed is listed as a file.
    """
    if storage.is_url(directory):
        entries = _list_remote_files(directory)
    else:
        children = _walk_directory(
            storage.to_local_path(directory), "", () if follow_links else None
        )
        entries = starmap(_create_local_entry, _stat_entries(children, follow_links))
    return sorted(entries, key=attrgetter("name"))


def list_file_sizes(directory: str, known_sizes: Mapping[str, int] | None = None) -> dict[str, int]:
    """Map the names of `list_files` to their sizes. Local files in `known_sizes` skip `stat`."""
    if storage.is_url(directory):
        return {entry.name: entry.size for entry in _list_remote_files(directory)}
    sizes, children_to_stat = {}, []
    for name, child in _walk_directory(storage.to_local_path(directory), "", None):
        if known_sizes and name in known_sizes:
            sizes[name] = known_sizes[name]
        else:
            children_to_stat.append((name, child))
    return sizes | {name: status.st_size for name, status in _stat_entries(children_to_stat, False)}


def remove_tree(directory: str) -> None:
    """Remove `directory` recursively, if it exists."""
    storage.remove_files(
        *(storage.join_path(directory, name) for name in list_file_sizes(directory))
    )
    storage.remove_empty_directories(directory)


def _list_remote_files(url: str) -> Iterator[FileEntry]:
    with suppress(FileNotFoundError), storage.open_filesystem(url) as (filesystem, path):
        prefix = path.rstrip("/") + "/"
        for name, details in filesystem.find(path, detail=True).items():
            if name.startswith(prefix) and not name.endswith("/"):
                yield _create_remote_entry(name.removeprefix(prefix), details)


def _walk_directory(
    directory: str, prefix: str, ancestors: tuple[str, ...] | None
) -> Iterator[_NamedDirEntry]:
    """Yield the files under `directory`, with `prefix` prepended to their relative paths.

    Symlinks are followed unless `ancestors` is None. It holds the real paths of the directories
    being visited, to detect cycles.
    """
    follow_links = ancestors is not None
    if ancestors is not None:
        if (real_path := os.path.realpath(directory)) in ancestors:
            return
        ancestors = (*ancestors, real_path)
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(directory) as children:
        for child in children:
            if child.is_dir(follow_symlinks=follow_links):
                yield from _walk_directory(child.path, f"{prefix}{child.name}/", ancestors)
            else:
                yield prefix + child.name, child


def _stat_entries(
    children: Iterable[_NamedDirEntry], follow_links: bool
) -> Iterator[tuple[str, os.stat_result]]:
    for name, child in children:
        try:
            yield name, child.stat(follow_symlinks=follow_links and child.is_file())
        except FileNotFoundError:
            continue


def _create_local_entry(name: str, status: os.stat_result) -> FileEntry:
    return FileEntry(name, status.st_size, str(status.st_mtime_ns))


def _create_remote_entry(name: str, details: dict[str, Any]) -> FileEntry:
    version = next((details[key] for key in _VERSION_KEYS if details.get(key)), "")
    return FileEntry(name, int(details["size"] or 0), str(version))
