"""Files that are neither read nor copied, because they would be stale or private in `kept/`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from undup.corpus.discovery.dataset_metadata import INFO_FILE, STATE_FILE
from undup.corpus.discovery.delta_log import DELTA_LOG, find_inactive_files
from undup.corpus.discovery.files import FileName, iterate_parents
from undup.storage import paths as storage

HIDDEN_REASON = "hidden"
ATTRIBUTES_DIRECTORY = "attributes"
ATTRIBUTES_REASON = "Dolma attributes, aligned with the input's rows"

_DIRECTORY_REASONS = {
    "__MACOSX": HIDDEN_REASON,
    "_temporary": "uncommitted output of Spark or Hadoop",
    "_spark_metadata": "a transaction log",
    DELTA_LOG: "a transaction log",
    "_change_data": "a transaction log",
}
_BASENAME_REASONS = {
    HIDDEN_REASON: r"\..*|Thumbs\.db|desktop\.ini|~\$.*",
    "a checksum": r"(?i:.*\.(?:md5|sha\d+|crc)|(?:(?:md5|sha\d+)sums?|checksums?)(?:\.\w+)?)",
    "a transaction log": r"_(?:committed|started)_\w+",
    "an index of the input's rows": r"_metadata|_common_metadata|dataset_infos\.json",
}
_BASENAME = re.compile("|".join(f"({pattern})" for pattern in _BASENAME_REASONS.values()))
_DATASETS_CACHE = re.compile(r"cache-.*\.arrow|tmp\w{8}")


class Exclusion(NamedTuple):
    path: str
    """The file itself, or the directory above it that is excluded as a whole."""
    reason: str


def find_bookkeeping(directory_url: str, paths: Sequence[str]) -> dict[str, Exclusion]:
    """Return the exclusion of each bookkeeping file among `paths`, relative to `directory_url`."""
    all_paths = set(paths)
    directories = {posixpath.dirname(path) for path in paths}
    directories |= {parent for directory in directories for parent in iterate_parents(directory)}
    basename_reasons, exclusions = list(_BASENAME_REASONS), {}
    match_directory = cache(_match_directory)
    for path in paths:
        directory, _, basename = path.rpartition("/")
        if exclusion := match_directory(directory):
            exclusions[path] = exclusion
        elif (match := _BASENAME.fullmatch(basename)) and not _is_document(basename):
            exclusions[path] = Exclusion(path, basename_reasons[(match.lastindex or 1) - 1])
        elif _DATASETS_CACHE.fullmatch(basename) and any(
            posixpath.join(directory, name) in all_paths for name in (STATE_FILE, INFO_FILE)
        ):
            exclusions[path] = Exclusion(path, "a cache file of the datasets library")
        elif ATTRIBUTES_DIRECTORY in directory and (
            attributes := _match_attributes(path, directories)
        ):
            exclusions[path] = attributes
    for path in _find_inactive_delta_files(directory_url, paths):
        exclusions.setdefault(path, Exclusion(path, "not in the Delta table's current version"))
    return exclusions


def _match_directory(directory: str) -> Exclusion | None:
    components = directory.split("/")
    for depth, component in enumerate(components, 1):
        if (
            reason := HIDDEN_REASON
            if component.startswith(".")
            else _DIRECTORY_REASONS.get(component)
        ):
            return Exclusion("/".join(components[:depth]) + "/", reason)
    return None


def _is_document(basename: str) -> bool:
    """Return whether a name such as `checksum.py` only resembles that of a checksum file."""
    name = FileName.from_path(basename)
    return basename.lower().startswith(("checksum", "md5sum", "sha")) and (
        name.format is not None and name.extension != "txt"
    )


def _match_attributes(path: str, directories: set[str]) -> Exclusion | None:
    """Match a JSON file under Dolma's `attributes/`, which is a sibling of `documents/`."""
    prefix, separator, _ = f"/{path}".partition(f"/{ATTRIBUTES_DIRECTORY}/")
    if (
        separator
        and f"{prefix}/documents"[1:] in directories
        and FileName.from_path(path).format == "json"
    ):
        return Exclusion(f"{prefix}{separator}"[1:], ATTRIBUTES_REASON)
    return None


def _find_inactive_delta_files(directory_url: str, paths: Sequence[str]) -> Iterator[str]:
    log_names_by_table = defaultdict(list)
    for path in paths:
        table, separator, log_name = f"/{path}".partition(f"/{DELTA_LOG}/")
        if separator and not _match_directory(table[1:]):
            log_names_by_table[f"{table}/"[1:]].append(log_name)
    for prefix, log_names in log_names_by_table.items():
        data_paths = {
            path.removeprefix(prefix)
            for path in paths
            if path.startswith(prefix) and path.endswith(".parquet")
        }
        table_url = storage.join_path(directory_url, prefix).rstrip("/")
        yield from (prefix + path for path in find_inactive_files(table_url, log_names, data_paths))
