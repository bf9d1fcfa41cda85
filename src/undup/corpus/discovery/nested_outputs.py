"""Detection of output directories inside an input, whose documents would be read twice."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache

from undup.storage import paths as storage
from undup.storage.layout import KEPT_DIRECTORY, MARKERS_DIRECTORY
from undup.storage.manifest import read_manifest

IN_OUTPUT_REASON = "in the output directory"
PREVIOUS_OUTPUT_REASON = (
    f"undup's own output; to read its documents, name its {KEPT_DIRECTORY}/ directory"
)

_OUTPUT_SUBDIRECTORY_START = re.compile(
    rf"(?:^|/)(?=(?:{KEPT_DIRECTORY}|{MARKERS_DIRECTORY}|{re.escape(storage.STATE_DIRECTORY)})/)"
)


def canonicalize_location(location: str) -> str:
    """Resolve the symbolic links of a local path, or normalize the scheme of a URL."""
    if storage.is_url(location):
        return storage.normalize_scheme(location.rstrip("/"))
    return os.path.realpath(location)


def find_excluded_files(
    directory: str, names: Sequence[str], excluded_prefixes: tuple[str, ...]
) -> dict[str, bool]:
    """Map each of `names` under an excluded directory to whether it is an unmanaged file.

    `excluded_prefixes` are canonical locations that end in a slash, the output directory first.
    An unmanaged file is one in the output directory that undup did not write.
    """
    resolve_parent = cache(lambda parent: canonicalize_location(f"{directory}/{parent}") + "/")
    get_manifest = cache(read_manifest)
    is_unmanaged = {}
    for name in names:
        parent, _, basename = name.rpartition("/")
        if (canonical_parent := resolve_parent(parent)).startswith(excluded_prefixes):
            output_path = canonical_parent.removeprefix(excluded_prefixes[0]) + basename
            is_unmanaged[name] = not (
                canonical_parent.startswith(excluded_prefixes[1:])
                or output_path.startswith(".")
                or output_path in get_manifest(excluded_prefixes[0])
            )
    return is_unmanaged


def find_previous_outputs(directory: str, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each of `names` that is in the manifest of an output directory under `directory`.

    Each is paired with the top-level entry of that output that contains it, such as `out/kept/`.
    """
    parents = {name.rpartition("/")[0] + "/" for name in names}
    output_roots = {
        parent[: match.end()]
        for parent in parents
        for match in _OUTPUT_SUBDIRECTORY_START.finditer(parent)
    }
    existing_names = set(names) if output_roots else set()
    for root in sorted(output_roots):
        for output_path in read_manifest(storage.join_path(directory, root)):
            if root + output_path in existing_names:
                top_level_name, separator, _ = output_path.partition("/")
                yield root + output_path, root + top_level_name + separator
