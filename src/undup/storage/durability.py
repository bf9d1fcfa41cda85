"""Flushing local files and directories to their storage device."""

import ctypes
import errno
import os
import sys
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor

from undup.storage import paths as storage

MAX_FSYNC_COUNT = 256
"""Above this many paths, one `syncfs` costs less than an `fsync` for each."""

_FSYNC_THREAD_COUNT = 8
_BACKGROUND_THREAD_COUNT = 2
_SYNC_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)


class BackgroundSync(ThreadPoolExecutor):
    """Flushes files while a command still computes, which leaves little for `sync_paths`."""

    def __init__(self) -> None:
        super().__init__(_BACKGROUND_THREAD_COUNT, "undup-sync")
        self._futures: list[Future[None]] = []

    def start_sync(self, path: str) -> None:
        self._futures.append(self.submit(_sync_path, path, _sync_and_evict))

    def wait_until_synced(self) -> None:
        """Raise the first error. The kernel reports it once, so a later `fsync` would succeed."""
        for future in self._futures:
            future.result()

    def __exit__(self, *_: object) -> None:
        self.shutdown(cancel_futures=True)


def sync_paths(root: str, relative_paths: Collection[str] = ()) -> None:
    """Flush the directory `root`, and the files and directories at `relative_paths` within it.

    Does nothing for a URL: an object is durable once its upload has completed.
    """
    if storage.is_url(root):
        return
    if len(relative_paths) > MAX_FSYNC_COUNT and sys.platform == "linux":
        _sync_path(root, _sync_file_system)
        return
    with ThreadPoolExecutor(_FSYNC_THREAD_COUNT, "undup-sync") as pool:
        paths = [storage.join_path(root, path) for path in relative_paths]
        list(pool.map(_sync_path, paths, [os.fsync] * len(paths)))
    _sync_path(root, os.fsync)


def _sync_path(path: str, sync_descriptor: Callable[[int], None]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    except OSError as error:
        if error.errno not in _SYNC_UNSUPPORTED:
            error.filename = path
            raise
    finally:
        os.close(descriptor)


def _sync_and_evict(descriptor: int) -> None:
    """Also free the file's cached pages, so that they do not displace input that is reread."""
    os.fsync(descriptor)
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _sync_file_system(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
