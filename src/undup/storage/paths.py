"""File operations on local paths and URLs. fsspec is imported only for a URL.

Every store's I/O failures are raised as `OSError`.
"""

import errno
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, BinaryIO, cast

from undup.errors import InputError
from undup.redaction import remove_placeholders, strip_query
from undup.storage.remote_errors import (
    RemoteReader,
    describe_error,
    translate_remote_errors,
)

STATE_DIRECTORY = ".undup"
"""The directory within OUT that contains the lock, the manifest and the spill files."""

PARTIAL_PREFIX = ".undup-partial-"
UPLOAD_BLOCK_BYTES = 32 << 20
"""S3 allows 10,000 parts per upload, so the maximum file size is 335 GB."""

commit_checks: list[Callable[[], None]] = []
"""Called before a write to an object store is committed. An expired lease raises here."""

_URL = re.compile(r"[a-zA-Z][\w+.-]+(://|::)")
_HUB_REPOSITORY_URL = re.compile(r"hf://(?!buckets/)")
_HUB_LISTING_TTL_SECONDS = 300
"""The Hub limits API calls per five minutes, and its client lists a directory to open a file."""

_hub_lock = threading.Lock()


def is_url(location: str) -> bool:
    """Whether `location` is a URL other than `file://`."""
    return "://" in location and bool(_URL.match(location)) and not location.startswith("file://")


def make_absolute(location: str | os.PathLike[str]) -> str:
    """Return an absolute path, or a URL without its trailing slash."""
    text = os.fspath(location)
    if not is_url(text):
        return os.path.abspath(os.path.expanduser(to_local_path(text)))
    return text.rstrip("/") if strip_query(text) == text else text


def normalize_scheme(url: str) -> str:
    """Replace an alias of a URL's scheme by the canonical one: `s3a` by `s3`, for example."""
    import fsspec

    scheme, _, path = url.partition("://")
    try:
        protocol = fsspec.get_filesystem_class(scheme).protocol
    except (ImportError, ValueError):
        return url
    return f"{protocol if isinstance(protocol, str) else protocol[0]}://{path}"


def join_path(directory: str, *names: str) -> str:
    return "/".join([directory.rstrip("/"), *names])


def get_filesystem(url: str) -> tuple[Any, str]:
    """Return the fsspec filesystem of a URL, and the path inside it.

    Only the listings of a Hub repository are cached. A redacted URL is opened without credentials.
    """
    try:
        import fsspec

        if _HUB_REPOSITORY_URL.match(url):
            with _hub_lock:
                filesystem = _create_hub_filesystem(time.monotonic() // _HUB_LISTING_TTL_SECONDS)
            return filesystem, filesystem._strip_protocol(url)
        # Re-encoding a query string would invalidate its signature.
        has_query = strip_query(url) != url
        options = {
            scheme: {"encoded": True}
            for scheme in re.findall(r"(?:^|::)(https?)://", url)
            if has_query and url.isascii() and " " not in url
        }
        filesystem, path = fsspec.core.url_to_fs(remove_placeholders(url), **options)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{url.split('://')[0]}:// URLs cannot be opened: {describe_error(error, url)}. They "
            "need fsspec and the store's own package, such as s3fs, gcsfs or aiohttp."
        ) from None
    filesystem.invalidate_cache()
    return filesystem, path


@lru_cache(maxsize=1)
def _create_hub_filesystem(ttl_period: float) -> Any:
    """Create the client that all threads share during `ttl_period`, with an empty cache."""
    import fsspec

    filesystem = fsspec.filesystem("hf", skip_instance_cache=True)
    filesystem.invalidate_cache()
    return filesystem


def invalidate_hub_listings() -> None:
    """Make the next access to each `hf://` directory list it again."""
    _create_hub_filesystem.cache_clear()


@contextmanager
def open_filesystem(url: str) -> Iterator[tuple[Any, str]]:
    """Yield `get_filesystem(url)`, and apply `translate_remote_errors` to the block."""
    with translate_remote_errors(url):
        yield get_filesystem(url)


def path_exists(location: str) -> bool:
    if not is_url(location):
        return os.path.lexists(to_local_path(location))
    with open_filesystem(location) as (filesystem, path):
        return bool(filesystem.exists(path))


def open_reader(location: str) -> BinaryIO:
    """Open a seekable binary file, which the caller closes."""
    if not is_url(location):
        return open(to_local_path(location), "rb")
    with open_filesystem(location) as (filesystem, path):
        file = filesystem.open(path, "rb", block_size=8 << 20)
    return cast(BinaryIO, RemoteReader(filesystem, file, location))


def read_bytes(location: str) -> bytes:
    if is_url(location):
        with open_filesystem(location) as (filesystem, path):
            return bytes(filesystem.cat_file(path))
    with open_reader(location) as reader:
        return reader.read()


def read_ranges(ranges: list[tuple[str, int, int]], max_concurrency: int) -> list[bytes | OSError]:
    """Return the bytes, or the error, of each `(location, start, stop)`. All are in one store."""
    if not ranges or not is_url(ranges[0][0]):
        return [_read_range(*byte_range) for byte_range in ranges]
    with open_filesystem(ranges[0][0]) as (filesystem, _):
        locations, starts, stops = (list(column) for column in zip(*ranges, strict=True))
        paths = [filesystem._strip_protocol(location) for location in locations]
        options = {"batch_size": max_concurrency} if filesystem.async_impl else {}
        blocks = filesystem.cat_ranges(paths, starts, stops, on_error="return", **options)
    return [block if isinstance(block, bytes | OSError) else OSError(block) for block in blocks]


def _read_range(path: str, start: int, stop: int) -> bytes | OSError:
    try:
        with open_reader(path) as reader:
            reader.seek(start)
            return reader.read(stop - start)
    except OSError as error:
        return error


def write_bytes(location: str, data: bytes, mode: int = 0o666) -> None:
    with open_atomic_writer(location, mode) as writer:
        writer.write(data)


@contextmanager
def open_atomic_writer(location: str, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a file that appears complete when the block ends, or not at all.

    Creates its parent directories. A local file gets the permission bits `mode`, less the umask.
    """
    if is_url(location):
        writer_context = _open_upload(location)
    else:
        writer_context = _open_local_writer(to_local_path(location), mode)
    with writer_context as writer:
        yield writer


@contextmanager
def _open_local_writer(path: str, mode: int) -> Iterator[BinaryIO]:
    directory = os.path.dirname(path) or "."
    os.makedirs(directory, exist_ok=True)
    partial_path = os.path.join(directory, PARTIAL_PREFIX + os.urandom(8).hex())
    try:
        descriptor = os.open(partial_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with attach_filename(path), open(descriptor, "wb") as writer:
            yield writer
        os.replace(partial_path, path)
    except BaseException:
        remove_files(partial_path)
        raise


@contextmanager
def attach_filename(path: str) -> Iterator[None]:
    """Name `path` in an out-of-space error, which `write` raises without a file name."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None:
            error.filename = path
        raise


@contextmanager
def _open_upload(url: str) -> Iterator[BinaryIO]:
    with open_filesystem(url) as (filesystem, path):
        _create_parent_directories(filesystem, path)
        writer = filesystem.open(path, "wb", block_size=UPLOAD_BLOCK_BYTES, autocommit=False)
        try:
            yield writer
            writer.close()
            _run_commit_checks()
            writer.commit()
        except BaseException:
            with suppress(Exception):
                writer.discard()
            writer.closed = True  # Otherwise the finalizer would upload the buffered data.
            raise


def _run_commit_checks() -> None:
    for check in commit_checks:
        check()


def _create_parent_directories(filesystem: Any, path: str) -> None:
    # Object stores, whose clients are asynchronous, have no directories.
    if not filesystem.async_impl:
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)


def move_path(source: str, target: str) -> None:
    """Move a file over `target`, or a directory to an unused `target`, within one store.

    An object store copies each object, so it does not move a directory atomically.
    """
    if not is_url(source):
        os.makedirs(os.path.dirname(to_local_path(target)) or ".", exist_ok=True)
        os.replace(to_local_path(source), to_local_path(target))
        return
    _run_commit_checks()
    with open_filesystem(source) as (filesystem, path):
        names = [name.removeprefix(path) for name in filesystem.find(path)]
        if not names:
            raise FileNotFoundError(source)
        destination = filesystem._strip_protocol(target)
        for name in names:
            _create_parent_directories(filesystem, destination + name)
            filesystem.cp_file(path + name, destination + name)
    remove_files(*(source + name for name in names))


def remove_files(*locations: str) -> None:
    """Remove files, ignoring missing ones. All `locations` are in one store."""
    if locations and is_url(locations[0]):
        with open_filesystem(locations[0]) as (filesystem, _):
            paths = [filesystem._strip_protocol(location) for location in locations]
            # The bulk `rm` interprets these characters as a glob pattern.
            bulk_paths = {
                path for path in paths if filesystem.async_impl and not re.search(r"[*?\[]", path)
            }
            if bulk_paths:
                filesystem.rm(sorted(bulk_paths))
            for path in set(paths) - bulk_paths:
                with suppress(FileNotFoundError):
                    filesystem.rm_file(path)
        return
    for location in locations:
        with suppress(FileNotFoundError):
            os.unlink(to_local_path(location))


def remove_empty_directories(directory: str) -> None:
    """Remove `directory` and its subdirectories, except those that contain a file."""
    if not is_url(directory):
        for subdirectory, _, _ in os.walk(to_local_path(directory), topdown=False):
            with suppress(OSError):
                os.rmdir(subdirectory)


def remove_partial_files(directory: str) -> None:
    """Remove a killed process's temporary files. The caller holds the lock of `directory`."""
    if not is_url(directory):
        for subdirectory, _, names in os.walk(to_local_path(directory)):
            partial_names = (name for name in names if name.startswith(PARTIAL_PREFIX))
            remove_files(*(join_path(subdirectory, name) for name in partial_names))


def get_free_bytes(location: str) -> int | None:
    """Return the free space on the file system of `location`, or None for a URL."""
    if is_url(location):
        return None
    return shutil.disk_usage(find_existing_ancestor(location)).free


def find_existing_ancestor(location: str) -> str:
    """Return the local path `location` if it exists, or else its nearest existing ancestor."""
    path = make_absolute(location)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def to_local_path(location: str) -> str:
    return location.removeprefix("file://")
