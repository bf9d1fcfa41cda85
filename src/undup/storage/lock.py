"""Mutual exclusion of runs in a directory. The lock of a killed process is released or expires."""

import errno
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from undup.errors import UndupError
from undup.storage import paths as storage
from undup.storage.listing import list_files

RENEW_SECONDS = 2.0
EXPIRE_SECONDS = 15.0

_FLOCK_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class DirectoryLockedError(UndupError):
    def __str__(self) -> str:
        directory = self.args[0]
        return f"Another undup run is using {directory}. Wait for it, or choose another directory."


@contextmanager
def lock_directory(directory: str) -> Iterator[None]:
    """Create and lock `directory`, and remove the temporary files of a killed run.

    Raises `DirectoryLockedError` if another run holds the lock.
    """
    directory = storage.make_absolute(directory)
    descriptor = None if storage.is_url(directory) else _acquire_file_lock(directory)
    if descriptor is None:
        with Lease(directory):
            storage.remove_partial_files(directory)
            yield
        return
    try:
        storage.remove_partial_files(directory)
        yield
    finally:
        storage.remove_files(storage.join_path(directory, storage.STATE_DIRECTORY, "lock"))
        os.close(descriptor)
        with suppress(OSError):
            os.rmdir(storage.join_path(directory, storage.STATE_DIRECTORY))


def _acquire_file_lock(directory: str) -> int | None:
    """Return the descriptor of the locked file, or None if `flock` is unsupported."""
    path = storage.join_path(directory, storage.STATE_DIRECTORY, "lock")
    while True:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError | PermissionError):
                raise DirectoryLockedError(directory) from None
            if error.errno not in _FLOCK_UNSUPPORTED:
                error.filename = path
                raise
            storage.remove_files(path)
            return None
        with suppress(FileNotFoundError):  # The previous holder may have unlinked the file.
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
        os.close(descriptor)


class Lease:
    """A lock for stores without `flock`: a small file that its holder rewrites periodically.

    A run writes its own lease file and then lists all of them, so of two runs that start
    concurrently at least one sees the other. A file that is unchanged for `EXPIRE_SECONDS` has
    expired. This needs only list-after-write consistency, and no synchronized clocks.
    """

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._lease_directory = storage.join_path(directory, storage.STATE_DIRECTORY, "leases")
        self._name = os.urandom(8).hex()
        self._renewal_time = time.time()
        self._renewal_lock = threading.Lock()
        self._stop_event = threading.Event()
        self._renewal_thread = threading.Thread(
            target=self._renew_periodically, name="undup-lease", daemon=True
        )

    def __enter__(self) -> None:
        self._write_lease()
        self._renewal_thread.start()
        try:
            self._wait_for_other_leases()
        except BaseException:
            self._release_lease()
            raise
        storage.commit_checks.append(self.check_ownership)

    def __exit__(self, *_: object) -> None:
        storage.commit_checks.remove(self.check_ownership)
        self._release_lease()

    def check_ownership(self) -> None:
        """Raise `DirectoryLockedError` if another run removed this lease after it expired."""
        if time.time() - self._renewal_time > EXPIRE_SECONDS / 2:
            self._renew_lease()

    def _wait_for_other_leases(self) -> None:
        previous_leases = self._read_other_leases()
        deadline = time.monotonic() + EXPIRE_SECONDS
        while previous_leases and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 2)
            current_leases = self._read_other_leases()
            if any(
                previous_leases.get(name) != content for name, content in current_leases.items()
            ):
                raise DirectoryLockedError(self._directory)
            previous_leases = current_leases
        storage.remove_files(*previous_leases)

    def _read_other_leases(self) -> dict[str, bytes]:
        contents = {}
        for entry in list_files(self._lease_directory):
            if entry.name != self._name and not entry.name.startswith(storage.PARTIAL_PREFIX):
                with suppress(FileNotFoundError):
                    location = storage.join_path(self._lease_directory, entry.name)
                    contents[location] = storage.read_bytes(location)
        return contents

    def _renew_periodically(self) -> None:
        while not self._stop_event.wait(RENEW_SECONDS):
            # `check_ownership` raises these errors before the next commit.
            with suppress(OSError, DirectoryLockedError):
                self._renew_lease()

    def _renew_lease(self) -> None:
        with self._renewal_lock:
            if not storage.path_exists(storage.join_path(self._lease_directory, self._name)):
                raise DirectoryLockedError(self._directory)
            self._write_lease()

    def _write_lease(self) -> None:
        start_time, location = time.time(), storage.join_path(self._lease_directory, self._name)
        if storage.is_url(location):
            with storage.open_filesystem(location) as (filesystem, path):
                filesystem.pipe_file(path, os.urandom(8))
        else:
            storage.write_bytes(location, os.urandom(8))
        self._renewal_time = start_time

    def _release_lease(self) -> None:
        self._stop_event.set()
        self._renewal_thread.join()
        with suppress(OSError):
            storage.remove_files(storage.join_path(self._lease_directory, self._name))
        storage.remove_empty_directories(self._lease_directory)
