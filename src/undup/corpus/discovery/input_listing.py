"""Resolution of one input argument (a file, directory, pattern or URL) to a list of files."""

import os
import re
from dataclasses import dataclass

from undup.corpus.discovery.files import FileName, get_basename
from undup.corpus.discovery.inputs import SkippedFile
from undup.corpus.discovery.nested_outputs import (
    IN_OUTPUT_REASON,
    PREVIOUS_OUTPUT_REASON,
    canonicalize_location,
    find_excluded_files,
    find_previous_outputs,
)
from undup.errors import InputError
from undup.redaction import strip_credentials, strip_query
from undup.storage import listing
from undup.storage import paths as storage
from undup.storage.layout import KEPT_DIRECTORY
from undup.storage.listing import FileEntry

Location = str | os.PathLike[str]

_NAMED_INPUT = re.compile(r"([^=:*?\[\\]+)=(.+)", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class InputListing:
    """The files that one input argument selects."""

    location: str
    """The argument without its `NAME=` prefix."""
    name: str
    directory: str
    entries: list[FileEntry]
    """With names relative to `directory`."""
    is_single_file: bool
    """Whether the argument is a file, which is read even if it is named like a side file."""
    has_explicit_name: bool
    skipped_outputs: list[SkippedFile]
    """The paths that were removed from `entries` because they are in an output directory."""

    def get_url(self, path: str) -> str:
        """Return the location of an entry. A single file's URL keeps its query string."""
        if self.is_single_file:
            return storage.make_absolute(self.location)
        return storage.join_path(self.directory, path)


def list_input(location: Location, excluded_prefixes: tuple[str, ...]) -> InputListing:
    """List the files of `location`. For `excluded_prefixes`, see `find_excluded_files`."""
    path, explicit_name = _parse_named_input(location)
    url = storage.make_absolute(path)
    if (canonicalize_location(url) + "/").startswith(excluded_prefixes):
        raise InputError(
            f"{path} lies in the output or work directory, which the run would write to. "
            "Choose another output directory."
        )
    try:
        directory, entries, is_single_file = _list_entries(url)
    except (FileNotFoundError, NotADirectoryError):
        problem = "matches no file" if _WILDCARD.search(strip_query(path)) else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.") from None
    except PermissionError as error:
        raise InputError(f"{path} cannot be listed: {error}. Check the permissions.") from None
    selects_kept = KEPT_DIRECTORY in url.removeprefix(directory).split("/")  # As in runs/*/kept.
    entries, skipped_outputs = _exclude_outputs(
        directory, entries, excluded_prefixes, exclude_previous_runs=not selects_kept
    )
    if is_single_file:
        default_name = FileName.from_path(url).stem
    else:
        default_name = strip_credentials(directory).rpartition("/")[2] or "root"
    return InputListing(
        location=path,
        name=explicit_name or default_name,
        directory=directory,
        entries=entries,
        is_single_file=is_single_file,
        has_explicit_name=explicit_name is not None,
        skipped_outputs=skipped_outputs,
    )


def _parse_named_input(location: Location) -> tuple[str, str | None]:
    """Return `(INPUT, NAME)` for `NAME=INPUT`, and `(location, None)` for any other location."""
    path, name = os.fspath(location), None
    match = _NAMED_INPUT.fullmatch(path) if isinstance(location, str) else None
    if match and not _is_existing_path(path):
        name, path = match[1], match[2]
        if any(component in ("", ".", "..") for component in name.split("/")):
            raise InputError(f"{location} does not exist, and {name!r} is not a valid input name.")
    if not path:
        raise InputError("An input is empty. Specify a directory, a file, a pattern or a URL.")
    return path, name


def _is_existing_path(location: str) -> bool:
    """Return whether `location` is a local path or a matching pattern, as `lang=en/` can be."""
    if "://" in location:
        return False
    return os.path.lexists(location) or bool(listing.expand_glob(location))


def _list_entries(url: str) -> tuple[str, list[FileEntry], bool]:
    """Return the base directory of `url`, its files, and whether `url` is itself a file."""
    if _WILDCARD.search(strip_query(url)) and not storage.path_exists(url):
        return *_expand_pattern(url), False
    if entry := listing.stat_file(url):
        directory = strip_query(url).rpartition("/")[0]
        return directory, [entry._replace(name=get_basename(url))], True
    return url, listing.list_files(url, follow_links=True), False


def _expand_pattern(pattern: str) -> tuple[str, list[FileEntry]]:
    """Return the directory above the first wildcard, and the files in or under the matches."""
    directory, suffix = pattern, ""
    while _WILDCARD.search(directory) and not storage.path_exists(directory):
        directory, _, component = directory.rpartition("/")
        suffix = f"/{component}{suffix}"
    if storage.is_url(directory):
        escaped_directory = directory
        prefix_length = len(storage.get_filesystem(directory)[1].rstrip("/"))
    else:
        escaped_directory, prefix_length = _WILDCARD.sub(r"[\g<0>]", directory), len(directory)
    entries: dict[str, FileEntry] = {}
    for match in listing.expand_glob(escaped_directory + suffix):
        full_path = storage.get_filesystem(match)[1] if storage.is_url(match) else match
        path = full_path[prefix_length + 1 :]
        if entry := listing.stat_file(match):
            entries[path] = entry._replace(name=path)
            continue
        for descendant in listing.list_files(match, follow_links=True):
            name = f"{path.rstrip('/')}/{descendant.name}".lstrip("/")
            entries[name] = descendant._replace(name=name)
    if not entries:
        raise FileNotFoundError(pattern)
    return directory, [entries[name] for name in sorted(entries)]


def _exclude_outputs(
    directory: str,
    entries: list[FileEntry],
    excluded_prefixes: tuple[str, ...],
    exclude_previous_runs: bool,
) -> tuple[list[FileEntry], list[SkippedFile]]:
    """Return the `entries` outside output directories, and the skipped paths to report."""
    excluded = find_excluded_files(directory, [entry.name for entry in entries], excluded_prefixes)
    names = [entry.name for entry in entries if entry.name not in excluded]
    previous = dict(find_previous_outputs(directory, names)) if exclude_previous_runs else {}
    reasons = {name: IN_OUTPUT_REASON for name, is_unmanaged in excluded.items() if is_unmanaged}
    reasons |= dict.fromkeys(sorted(set(previous.values())), PREVIOUS_OUTPUT_REASON)
    return (
        [entry for entry in entries if entry.name not in excluded and entry.name not in previous],
        [SkippedFile(storage.join_path(directory, path), text) for path, text in reasons.items()],
    )
