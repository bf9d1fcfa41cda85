"""Keeping output files no more readable than the input files."""

import errno
import os
import stat
from collections.abc import Iterable
from functools import cache

from undup.redaction import REDACTED, redact_url
from undup.storage import paths as storage

UNRESTRICTED, OWNER_ONLY = 0o777, 0o700

_CHMOD_UNSUPPORTED = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP)


def compute_mode_mask(input_urls: Iterable[str], output_location: str) -> int:
    """Return the permission bits that files at or under `output_location` may have.

    The group and others lose their bits unless they can read every input and traverse the
    directories above it. A directory that also contains `output_location` is ignored, since it
    protects both alike. An input URL that carries a credential gives `OWNER_ONLY`.
    """
    if storage.is_url(output_location):
        return UNRESTRICTED
    output_parent = os.path.realpath(storage.find_existing_ancestor(output_location))
    parent_status = os.stat(output_parent)
    output_gid = parent_status.st_gid if parent_status.st_mode & stat.S_ISGID else os.getegid()

    @cache
    def compute_traversal_mask(directory: str) -> int:
        directory = os.path.realpath(directory)
        if os.path.commonpath([directory, output_parent]) == directory:
            return UNRESTRICTED
        mask = _compute_access_mask(os.stat(directory), stat.S_IXOTH, output_gid)
        return mask & compute_traversal_mask(os.path.dirname(directory))

    def compute_input_mask(url: str) -> int:
        if storage.is_url(url):
            return OWNER_ONLY if REDACTED in redact_url(url) else UNRESTRICTED
        status = os.lstat(path := storage.to_local_path(url))
        if stat.S_ISLNK(status.st_mode):
            status = os.stat(path := os.path.realpath(path))
        mask = _compute_access_mask(status, stat.S_IROTH, output_gid)
        return mask & compute_traversal_mask(path.rpartition("/")[0] or "/")

    mode_mask = UNRESTRICTED
    try:
        for url in input_urls:
            mode_mask &= compute_input_mask(url)
    except OSError:  # The permissions of that input are unknown.
        return OWNER_ONLY
    return mode_mask


def _compute_access_mask(status: os.stat_result, others_bit: int, output_gid: int) -> int:
    """Keep the bits of each class of the output whose users all have `others_bit`'s access."""
    group_allowed = bool(status.st_mode & others_bit << 3)
    others_allowed = bool(status.st_mode & others_bit)
    if status.st_gid != output_gid:
        group_allowed = others_allowed = group_allowed and others_allowed
    return OWNER_ONLY | stat.S_IRWXG * group_allowed | stat.S_IRWXO * others_allowed


def restrict_modes(paths: Iterable[str], mode_mask: int) -> None:
    """Clear the permission bits outside `mode_mask`, where the file system supports that."""
    if mode_mask == UNRESTRICTED:
        return
    for path in paths:
        try:
            os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) & (mode_mask | ~UNRESTRICTED))
        except OSError as error:
            if error.errno not in _CHMOD_UNSUPPORTED:
                raise


def write_with_directory_mode(location: str, data: bytes) -> None:
    """Write a file atomically, with no permission bit that its existing directory lacks."""
    mode = 0o666
    if not storage.is_url(location):
        mode &= os.stat(os.path.dirname(location)).st_mode
    storage.write_bytes(location, data, mode)
