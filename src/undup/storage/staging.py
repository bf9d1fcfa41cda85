"""Writing a command's files into the staging directory, and recording their checksums."""

import io
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, BinaryIO

from isal.isal_zlib import crc32

from undup.kernels.arrays import I64, U8
from undup.storage import paths as storage
from undup.storage import small_files
from undup.storage.durability import BackgroundSync
from undup.storage.manifest import FileVersion

_SYNC_INTERVAL_BYTES = 64 << 20
_MIN_SYNC_BYTES = 1 << 20
"""A smaller file, or remainder of one, is left to the final sync."""


@dataclass(frozen=True)
class StagedOutput:
    """Receives the files that will be published in OUT. Tasks on other machines may hold one."""

    staging_directory: str
    process_id: int = field(default_factory=os.getpid)
    versions: dict[str, FileVersion] = field(default_factory=dict)
    """The size and CRC-32 of each local file that this process wrote, to avoid rereading it."""
    background_sync: BackgroundSync = field(default_factory=BackgroundSync)

    def open_writer(self, name: str) -> AbstractContextManager[BinaryIO]:
        location = storage.join_path(self.staging_directory, name)
        if not self._can_write_directly():
            return storage.open_atomic_writer(location)
        os.makedirs(os.path.dirname(location), exist_ok=True)
        return io.BufferedWriter(_ChecksummedFile(location, name, self))

    def write_file(self, name: str, data: bytes) -> None:
        with self.open_writer(name) as file:
            file.write(data)

    def write_files(self, names: Sequence[str], data: U8, offsets: I64) -> None:
        """Write many small files, of which file `i` is `data[offsets[i]:offsets[i + 1]]`."""
        view, spans = data.data, zip(names, pairwise(offsets.tolist()), strict=True)
        if not self._can_write_directly():
            for name, (start, stop) in spans:
                self.write_file(name, bytes(view[start:stop]))
            return
        for directory in {name.rpartition("/")[0] for name in names}:
            os.makedirs(storage.join_path(self.staging_directory, directory), exist_ok=True)
        with storage.attach_filename(self.staging_directory):
            small_files.write_files(
                [f"{self.staging_directory}/{name}" for name in names], data, offsets
            )
        self.versions.update(
            {name: (stop - start, crc32(view[start:stop])) for name, (start, stop) in spans}
        )

    def __reduce__(self) -> tuple[type["StagedOutput"], tuple[str, int]]:
        """Omit `versions`, which is large and still growing."""
        return StagedOutput, (self.staging_directory, self.process_id)

    def _can_write_directly(self) -> bool:
        """Whether files can be written without `open_atomic_writer`.

        Only a task in another process can run twice concurrently, and so needs atomic writes.
        """
        return os.getpid() == self.process_id and not storage.is_url(self.staging_directory)


class _ChecksummedFile(io.FileIO):
    """A sequentially written file that keeps its entry in `output.versions` current."""

    def __init__(self, path: str, name: str, output: StagedOutput) -> None:
        super().__init__(path, "w")
        self._path, self._name, self._output = path, name, output
        self._size = self._synced_size = self._checksum = 0
        output.versions[name] = (0, 0)

    def seekable(self) -> bool:
        return False

    def write(self, data: Any, /) -> int:
        with storage.attach_filename(self._path):
            written_bytes = super().write(data)
        self._size += written_bytes
        self._checksum = crc32(memoryview(data)[:written_bytes], self._checksum)
        self._output.versions[self._name] = (self._size, self._checksum)
        self._start_sync(_SYNC_INTERVAL_BYTES)
        return written_bytes

    def close(self) -> None:
        with storage.attach_filename(self._path):  # NFS reports a full disk only here.
            super().close()
        self._start_sync(_MIN_SYNC_BYTES)

    def _start_sync(self, min_bytes: int) -> None:
        if self._size - self._synced_size >= min_bytes:
            self._synced_size = self._size
            self._output.background_sync.start_sync(self._path)
