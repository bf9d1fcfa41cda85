"""A file's bytes, decompressed and transcoded to UTF-8."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from undup.corpus.discovery.files import File
from undup.corpus.formats.byte_ranges import PADDING_BYTES
from undup.corpus.formats.compression import BLOCK_BYTES, BlockReader, get_codec
from undup.corpus.formats.encoding import SAMPLE_BYTES, UTF8, select_encoding, transcode_to_utf8
from undup.errors import InputError
from undup.kernels.arrays import I64, U8, Bools, compute_offsets
from undup.storage import paths as storage
from undup.storage.small_files import read_files

_MAX_SMALL_FILE_BYTES = 1 << 18
_MAX_FULLY_SAMPLED_JSON_BYTES = 4 << 20
_large_file_encodings: dict[File, str] = {}
"""A cache, because selecting an encoding can read the whole file."""


def open_raw(file: File) -> BinaryIO:
    try:
        return storage.open_reader(file.url)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"{file.url} cannot be read: {error.strerror or error}. Fix that, or exclude the file."
        ) from None


def is_small_file(file: File) -> bool:
    """Whether `file` is small, local, uncompressed and not declared as other than UTF-8."""
    is_plain = not file.compression and file.encoding in (None, UTF8)
    return file.size <= _MAX_SMALL_FILE_BYTES and is_plain and not storage.is_url(file.url)


def read_small_files(files: Sequence[File]) -> tuple[U8, I64, Bools]:
    """Read files for which `is_small_file` holds into one padded buffer.

    Returns the buffer, each file's span in it, and whether each file was readable and had its
    listed size. One unused byte follows each span.
    """
    offsets = compute_offsets(np.array([file.size + 1 for file in files], np.int64))
    data = np.empty(offsets[-1] + PADDING_BYTES, np.uint8)
    starts = offsets[:-1]
    stops = offsets[1:] - 1
    has_expected_size = read_files(
        [storage.to_local_path(file.url) for file in files], data, starts, stops
    )
    return data, np.column_stack([starts, stops]), has_expected_size


def copy_raw_file(file: File, writer: BinaryIO) -> None:
    with open_raw(file) as raw:
        shutil.copyfileobj(raw, writer, min(file.size + 1, BLOCK_BYTES // 2))


class DecodedStream:
    """A context manager that reads a file as UTF-8. Offsets count the decoded bytes.

    A compressed or transcoded stream seeks by reading, so a backward seek restarts it.
    """

    def __init__(self, file: File) -> None:
        self.file, self._raw = file, open_raw(file)
        try:
            self.encoding = _large_file_encodings.get(file) or _find_encoding(file, self._raw)
        except BaseException:
            self._raw.close()
            raise
        if file.size > _MAX_SMALL_FILE_BYTES:
            _large_file_encodings[file] = self.encoding
        self._decompressed, archive_errors = _open_decompressed(file, self._raw)
        self._content_errors: tuple[Any, ...] = (UnicodeError, *archive_errors)
        self._reader: Any = self._decompressed
        if self.encoding != UTF8:
            self._reader = BlockReader(partial(transcode_to_utf8, self.encoding), self._reader)
        self.is_plain = self._reader is self._raw
        """Whether offsets in the stream are offsets in the stored file."""

    def __enter__(self) -> "DecodedStream":
        return self

    def __exit__(self, *_: object) -> None:
        self._decompressed.close()
        self._raw.close()

    def get_stored_offset(self) -> int:
        return self._raw.tell()

    def seek(self, offset: int) -> None:
        with self._translate_errors():
            self._reader.seek(offset)

    def fill_buffer(self, buffer: U8) -> int:
        """Read until `buffer` is full or the file ends. Returns the byte count."""
        with self._translate_errors():
            return self._read_into(buffer.data)

    def read_spans(self, spans: I64) -> U8:
        """Return the concatenated bytes at the ascending `spans`."""
        data = np.empty((spans[:, 1] - spans[:, 0]).sum(), np.uint8)
        view, offset = data.data, 0
        with self._translate_errors():
            for start, stop in spans.tolist():
                self._reader.seek(start)
                self._read_into(view[offset : (offset := offset + stop - start)])
        return data

    def compute_line_numbers(self, offsets: list[int]) -> list[int]:
        """Return the line number at each of the ascending `offsets`. The stream must be unread.

        Only error messages need line numbers, so normal reading does not count them.
        """
        # A decompressor's `read` discards its partial output when it fails; `read1` has none.
        read = self._reader.read if self.is_plain else self._reader.read1
        line_numbers, line_number, position = [], 1, 0
        for offset in offsets:
            with suppress(*self._content_errors):
                while position < offset and (block := read(min(offset - position, BLOCK_BYTES))):
                    line_number += int(
                        np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
                    )
                    position += len(block)
            line_numbers.append(line_number)
        return line_numbers

    def _read_into(self, view: memoryview) -> int:
        size, max_read_bytes = 0, len(view) if self.is_plain else BLOCK_BYTES
        while size < len(view) and (
            bytes_read := self._reader.readinto(view[size : size + max_read_bytes])
        ):
            size += bytes_read
        return size

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except self._content_errors as error:
            if _is_storage_error(error):
                raise
            [last_line] = format_line_locations(self.file, [sys.maxsize])
            raise InputError(f"{last_line}: {self._describe_error(error)}.") from None

    def _describe_error(self, error: BaseException) -> str:
        compression = self.file.compression
        if isinstance(error, UnicodeError):
            return f"this is not valid {self.encoding}. Set --encoding, or save the file as UTF-8"
        if isinstance(error, EOFError):
            return f"the {compression} archive is truncated. Download or write it again"
        return (
            f"the {compression} archive is corrupt, or is not {compression} ({error}). "
            "Download or write it again, or correct its extension"
        )


def _open_decompressed(file: File, raw: BinaryIO) -> tuple[Any, tuple[Any, ...]]:
    """Return the decompressed file, and the exceptions that it raises for a corrupt archive."""
    if not (file.compression and file.size):
        return raw, ()
    codec = get_codec(file.compression)
    return codec.open(raw), (EOFError, *codec.errors)


def _is_storage_error(error: BaseException) -> bool:
    """Whether `error` is an I/O failure, as opposed to corrupt content.

    `errno` alone is insufficient: bz2's corruption errors lack it, and so do the permission errors
    of some stores.
    """
    storage_errors = PermissionError | FileNotFoundError | ConnectionError | TimeoutError
    return isinstance(error, storage_errors) or bool(getattr(error, "errno", None))


def _find_encoding(file: File, raw: BinaryIO) -> str:
    """Select the file's encoding, and rewind `raw`.

    A JSON shard is often all ASCII, so only its first block is examined, to avoid reading it twice.
    """
    if file.format == "wet":  # Content-Length counts the stored bytes.
        return UTF8
    reader, archive_errors = _open_decompressed(file, raw)

    def read_block() -> bytes:
        block = b""
        while len(block) < SAMPLE_BYTES and (data := reader.read(SAMPLE_BYTES - len(block))):
            block += data
        return block

    is_shard = file.compression or file.size > _MAX_FULLY_SAMPLED_JSON_BYTES
    blocks = islice(iter(read_block, b""), 1 if file.format == "json" and is_shard else None)
    try:
        encoding = select_encoding(blocks, file.encoding)
    except archive_errors as error:
        if _is_storage_error(error):
            raise
        encoding = UTF8  # Reading the stream reports the corruption, with its line.
    raw.seek(0)
    return encoding


def format_line_locations(file: File, offsets: list[int]) -> list[str]:
    """Return `<url>, line <number>` for each of the ascending `offsets`."""
    with DecodedStream(file) as stream:
        return [f"{file.url}, line {line}" for line in stream.compute_line_numbers(offsets)]
