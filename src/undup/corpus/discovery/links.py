"""Files that one run reaches by several paths, through symbolic or hard links."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from undup.corpus.discovery.files import File, FileName, iterate_parents
from undup.storage import paths as storage


def find_aliases(files: Sequence[File]) -> dict[str, File]:
    """Map the URL of each additional path to a file to the `File` of its primary path.

    A file that is read twice would have every document dropped as a copy of itself.
    """
    by_size_and_version = defaultdict(list)
    for file in files:
        if file.size and not storage.is_url(file.url):
            by_size_and_version[file.size, file.version].append(file)
    by_inode = defaultdict(list)
    for file in (
        file for group in by_size_and_version.values() if len(group) > 1 for file in group
    ):
        with suppress(OSError):  # The reader reports a broken link.
            status = os.stat(file.url)
            # Some network file systems report inode 0 for every file.
            by_inode[status.st_dev, status.st_ino or os.path.realpath(file.url)].append(file)
    aliases: dict[str, File] = {}
    for group in by_inode.values():
        if len(group) > 1:
            primary, *others = sorted(group, key=_rank_path)
            aliases |= {file.url: primary for file in others if file.url != primary.url}
    return aliases


def _rank_path(file: File) -> tuple[bool, bool, int]:
    """Prefer an input to a reference, then a name with a known extension, then the fewest links.

    The Hugging Face cache stores its files without extensions, and links to them by name.
    """
    link_count = sum(map(os.path.islink, (file.url, *iterate_parents(file.url))))
    return file.is_reference, FileName.from_path(file.name).format is None, link_count
