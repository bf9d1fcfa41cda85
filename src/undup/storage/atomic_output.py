"""Publishing files in OUT, so that neither a user's file nor a complete earlier result is lost.

Files are written to a staging directory, synced, entered in the manifest and only then moved into
OUT. A kill or a power failure at any moment therefore leaves no file of unknown origin.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from undup.errors import InputError, UndupError
from undup.storage import listing
from undup.storage import paths as storage
from undup.storage.durability import sync_paths
from undup.storage.layout import list_parent_directories
from undup.storage.lock import lock_directory
from undup.storage.manifest import (
    DirectoryScan,
    FileVersion,
    Manifest,
    compute_file_crc32,
    list_entries,
    scan_directory,
    write_manifest,
)
from undup.storage.permissions import compute_mode_mask, restrict_modes
from undup.storage.staging import StagedOutput

STAGING_DIRECTORY = f"{storage.STATE_DIRECTORY}/new"
_IO_THREAD_COUNT = 16


def check_output_conflicts(
    output_directory: str, names: Sequence[str], *, overwrite: bool = False
) -> None:
    """Raise the error that `open_output` would raise for `names`, before any work is done."""
    output_directory = _resolve_directory(output_directory)
    scan_directory(output_directory, _group_by_top_level(names), overwrite).check_conflicts(names)


def write_files(
    output_directory: str,
    files: Mapping[str, bytes],
    *,
    input_urls: Iterable[str] = (),
    overwrite: bool = False,
) -> None:
    with open_output(
        output_directory, list(files), input_urls=input_urls, overwrite=overwrite
    ) as output:
        for name, data in files.items():
            output.write_file(name, data)


@contextmanager
def open_output(
    output_directory: str,
    names: Sequence[str],
    replaces: Sequence[str] = (),
    optional: Collection[str] = (),
    *,
    input_urls: Iterable[str] = (),
    overwrite: bool = False,
    on_scan: Callable[[DirectoryScan], None] = lambda scan: None,
    on_stage: Callable[[str], None] = lambda stage_name: None,
) -> Iterator[StagedOutput]:
    """Lock OUT, and publish the files written to the yielded object if the block succeeds.

    Args:
        names: The paths to publish. Each must be written unless it is in `optional`.
        replaces: Top-level names whose managed files are removed first, in this order.
        input_urls: The published files are no more readable than these.
        overwrite: Whether to replace files that were modified after undup wrote them.
        on_scan: Called under the lock with the existing files, before any is changed.
        on_stage: Called with "sync" or "publish" whenever that stage starts.
    """
    output_directory = _resolve_directory(output_directory)
    output = StagedOutput(storage.join_path(output_directory, STAGING_DIRECTORY))
    mode_mask = compute_mode_mask(input_urls, output_directory)
    top_level_names = list(_group_by_top_level([*replaces, *names]))
    with _create_directory(output_directory), lock_directory(output_directory):
        scan = scan_directory(output_directory, top_level_names, overwrite)
        on_scan(scan)
        scan.check_conflicts(names)
        restrict_modes([storage.join_path(output_directory, storage.STATE_DIRECTORY)], mode_mask)
        listing.remove_tree(output.staging_directory)
        try:
            with output.background_sync:
                yield output
                on_stage("sync")
                output.background_sync.wait_until_synced()
            versions = _collect_staged_versions(output, names, optional)
            staged_paths = [*versions, *list_parent_directories(versions)]
            restrict_modes(
                (f"{output.staging_directory}/{path}" for path in staged_paths), mode_mask
            )
            sync_paths(output.staging_directory, staged_paths)
            on_stage("publish")
            scan = scan_directory(output_directory, top_level_names, overwrite, scan.managed_files)
            scan.check_conflicts(versions)
            _publish_files(scan, versions, replaces, on_stage)
        finally:
            storage.invalidate_hub_listings()
            with suppress(OSError):
                listing.remove_tree(output.staging_directory)


def _resolve_directory(output_directory: str) -> str:
    if not os.fspath(output_directory):
        raise InputError("OUT is empty. Specify an output directory.")
    listing.check_directory(output_directory, "OUT")
    return storage.make_absolute(output_directory)


@contextmanager
def _create_directory(directory: str) -> Iterator[None]:
    """Create a missing local directory durably, and remove it afterwards if it is still empty."""
    if storage.is_url(directory) or os.path.exists(directory):
        yield
        return
    ancestor = storage.find_existing_ancestor(directory)
    os.makedirs(directory, exist_ok=True)
    try:
        yield
        with suppress(PermissionError):  # An ancestor can be writable and not readable.
            sync_paths(ancestor, list_parent_directories([os.path.relpath(directory, ancestor)]))
    finally:
        with suppress(OSError):
            os.rmdir(directory)


def _group_by_top_level(paths: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[path.partition("/")[0]].append(path)
    return groups


def _collect_staged_versions(
    output: StagedOutput, names: Sequence[str], optional: Collection[str]
) -> dict[str, FileVersion]:
    known_sizes = {name: size for name, (size, _) in output.versions.items()}
    sizes = listing.list_file_sizes(output.staging_directory, known_sizes)
    if missing_names := [name for name in names if name not in sizes and name not in optional]:
        raise UndupError(
            f"{missing_names[0]} did not arrive in {output.staging_directory}. "
            "On a cluster, OUT must be a URL or a directory that every machine shares."
        )
    # Killed tasks leave partial files.
    storage.remove_files(
        *(storage.join_path(output.staging_directory, name) for name in sizes.keys() - set(names))
    )

    def compute_version(name: str) -> FileVersion:
        location = storage.join_path(output.staging_directory, name)
        return sizes[name], None if storage.is_url(location) else compute_file_crc32(location)

    return {
        name: output.versions.get(name) or compute_version(name) for name in names if name in sizes
    }


def _publish_files(
    scan: DirectoryScan,
    versions: Mapping[str, FileVersion],
    replaces: Sequence[str],
    on_stage: Callable[[str], None],
) -> None:
    output_directory, new_paths = scan.output_directory, _group_by_top_level(versions)

    def sync_directories(directories: Collection[str] = ()) -> None:
        on_stage("sync")
        sync_paths(output_directory, directories)
        on_stage("publish")

    new_entries: Manifest = {path: [version] for path, version in versions.items()}
    replaced_entries = {
        path: scan.manifest[path] + new_entries[path]
        for path in scan.managed_files
        if path in new_entries
    }
    write_manifest(output_directory, scan.manifest | new_entries | replaced_entries)
    old_paths = _group_by_top_level(scan.managed_files)
    for name in filter(old_paths.__contains__, replaces):
        sync_directories(_remove_files(output_directory, old_paths[name]))
    # A command's JSON summary marks its result as complete, so it is moved last.
    for name in sorted(new_paths, key=lambda name: name.endswith(".json")):
        sync_directories(_move_files(output_directory, name, new_paths[name]))
    is_remote = storage.is_url(output_directory)
    if is_remote:  # A move within an object store can change an object's version.
        for name in new_paths:
            for path, entry in list_entries(output_directory, name).items():
                if path in versions:
                    new_entries[path] = [(entry.size, entry.version)]
    if scan.manifest or is_remote:
        modified_paths = set(scan.unmanaged_files)
        remaining_entries = {
            path: entry
            for path, entry in scan.manifest.items()
            if path.partition("/")[0] not in replaces or path in modified_paths
        }
        write_manifest(output_directory, remaining_entries | new_entries)


def _remove_files(output_directory: str, paths: Sequence[str]) -> list[str]:
    """Remove files and the directories that they leave empty. Returns the remaining parents."""
    locations = [storage.join_path(output_directory, path) for path in paths]
    if storage.is_url(output_directory):
        storage.remove_files(*locations)
        return []
    # Unlinking a synced file can wait for the device, as on a mount with the `discard` option.
    batches = [locations[index::_IO_THREAD_COUNT] for index in range(_IO_THREAD_COUNT)]
    with ThreadPoolExecutor(_IO_THREAD_COUNT) as pool:
        list(pool.map(lambda batch: storage.remove_files(*batch), filter(None, batches)))
    remaining_directories = []
    for directory in sorted(list_parent_directories(paths), reverse=True):
        try:
            os.rmdir(storage.join_path(output_directory, directory))
        except OSError:
            remaining_directories.append(directory)
    return remaining_directories


def _move_files(output_directory: str, top_level_name: str, paths: Sequence[str]) -> set[str]:
    """Move staged files into OUT. Returns the subdirectories whose entries changed."""

    def move_staged_path(path: str) -> None:
        source = storage.join_path(output_directory, STAGING_DIRECTORY, path)
        storage.move_path(source, storage.join_path(output_directory, path))

    if storage.is_url(output_directory):
        with ThreadPoolExecutor(_IO_THREAD_COUNT) as pool:
            list(pool.map(move_staged_path, paths))
        return set()
    if not storage.path_exists(storage.join_path(output_directory, top_level_name)):
        paths = [top_level_name]
    for path in paths:
        move_staged_path(path)
    return list_parent_directories(paths)
