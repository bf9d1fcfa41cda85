"""The names of a run's files within OUT."""

import re
from collections.abc import Collection, Iterable

KEPT_DIRECTORY, MARKERS_DIRECTORY = "kept", "markers"
HELD_FILE, REPORT_FILE, SUMMARY_FILE = "held.parquet", "report.html", "summary.json"
CLUSTERS_FILE, OVERRIDES_FILE = "clusters.parquet", "overrides.parquet"
ITEMS_FILE, CLEAN_DIRECTORY = "items.parquet", "clean"
"""Written by `decontaminate`, in place of `HELD_FILE`."""

RUN_OUTPUT_NAMES = (
    *(SUMMARY_FILE, REPORT_FILE, HELD_FILE, CLUSTERS_FILE, OVERRIDES_FILE, ITEMS_FILE),
    *(CLEAN_DIRECTORY, MARKERS_DIRECTORY, KEPT_DIRECTORY),
)
"""In removal order. The summary is first, so that a partly removed run is seen as incomplete."""

_PARQUET_EXTENSION = re.compile(r"\.(parquet|parq|pq)(\.(gz|gzip|zst|zstd|snappy|bz2|xz))?\Z", re.I)


def get_kept_path(input_name: str) -> str:
    return f"{KEPT_DIRECTORY}/{input_name}"


def assign_marker_paths(input_names: Collection[str], format_version: int = 2) -> dict[str, str]:
    """Map the name of each input file of a run to the path of its marker file within OUT.

    A name with a Parquet extension is used as it is, because Marin's store looks a shard's markers
    up by the shard's name. Any other name gains `.parquet`, repeatedly while that is the name of
    another input or of a directory. In format 1, every name gained `.parquet` once.
    """
    if format_version == 1:
        return {name: f"{MARKERS_DIRECTORY}/{name}.parquet" for name in input_names}
    reserved_names = list_parent_directories(input_names).union(input_names)
    marker_paths = {}
    for input_name in input_names:
        marker_name = input_name
        if not _PARQUET_EXTENSION.search(input_name):
            while marker_name in reserved_names:
                marker_name += ".parquet"
        marker_paths[input_name] = f"{MARKERS_DIRECTORY}/{marker_name}"
    return marker_paths


def list_parent_directories(paths: Iterable[str]) -> set[str]:
    """Return every directory that leads to one of these relative paths."""
    directories: set[str] = set()
    for directory in {path.rpartition("/")[0] for path in paths}:
        while directory and directory not in directories:
            directories.add(directory)
            directory = directory.rpartition("/")[0]
    return directories
