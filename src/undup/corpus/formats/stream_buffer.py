"""A sliding buffer over a stream, which grows until it holds a complete record."""

import codecs
import re
import threading
import weakref
from contextlib import ExitStack
from itertools import chain
from typing import Protocol

import numpy as np

from undup.corpus.formats.byte_ranges import PADDING_BYTES, make_readonly
from undup.corpus.formats.encoding import WIDE_BOMS
from undup.corpus.formats.streams import DecodedStream, format_line_locations
from undup.engine.limits import MAX_RECORD_BYTES, reserve_memory
from undup.errors import InputError
from undup.kernels.arrays import I64, U8, get_scratch_buffer

MEMORY_PER_RECORD_BYTE = 8
"""The bytes of memory needed to read and tokenize a large record, per byte of the record."""

HEAD_BYTES = 256
"""The length of the prefix from which a file's syntax is detected."""

_MAGIC_BY_EXTENSION: dict[str, tuple[bytes, ...]] = {
    ".gz": (b"\x1f\x8b",),
    ".zst": (b"\x28\xb5\x2f\xfd",),
    ".xz": (b"\xfd7zXZ",),
    ".bz2": tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)),
}
MAGIC_PREFIXES = (codecs.BOM_UTF8, *WIDE_BOMS, *chain(*_MAGIC_BY_EXTENSION.values()))
"""Every file prefix that `StreamBuffer.read_first_block` skips or rejects."""
_UTF16_WITHOUT_BOM = re.compile(rb"(?:[\t-~]\0){8}|(?:\0[\t-~]){8}")
_EMPTY_DATA = make_readonly(np.zeros(PADDING_BYTES, np.uint8))
_ESTIMATED_COMPRESSION_RATIO = 8
_REUSED_BUFFER_KEYS = ("stream buffer 0", "stream buffer 1")

_leases = threading.local()
"""For each key, a weak reference to the array that uses this thread's scratch buffer."""


class RecordSplitter(Protocol):
    def split_records(self, buffer: "StreamBuffer", position: int, spans: I64) -> tuple[int, int]:
        """Fill `spans` with the complete records in `buffer`, starting at `position`.

        Returns the record count and the position after the last record.
        """


class StreamBuffer:
    """`data[position:size]` is unconsumed and padded. `data[0]` is at `offset` in the stream.

    `is_final` means that the stream ends at `size`. Each read replaces `data`, so that concurrent
    steps can keep using the previous one.
    """

    def __init__(self, stream: DecodedStream, block_bytes: int) -> None:
        self.stream, self.file, self.block_bytes = stream, stream.file, block_bytes
        self.data: U8 = _EMPTY_DATA
        self.offset = self.position = self.size = 0
        self.is_final = False
        self.stop = self.file.size
        """The offset at which reading a plain file is expected to end. Later reads are small."""

    def read_first_block(self) -> bytes:
        """Read the first block and skip a byte-order mark. Returns up to `HEAD_BYTES` bytes."""
        self._refill_buffer(self.position)
        head = self.data[: min(self.size, HEAD_BYTES)].tobytes()
        if head.startswith(WIDE_BOMS):
            raise InputError(
                f"{self.file.url} has the byte-order mark of UTF-16 or UTF-32, but is not valid "
                "in that encoding. Save it again, or set --encoding."
            )
        if extension := _detect_compression_extension(head):
            if self.file.compression:
                raise InputError(f"{self.file.url} is compressed twice. Decompress it once.")
            raise InputError(
                f"{self.file.url} is compressed. Add {extension} to the name, or decompress it."
            )
        if self.file.encoding is None and _UTF16_WITHOUT_BOM.match(head):
            raise InputError(
                f"{self.file.url} looks like UTF-16 without a byte-order mark. "
                f"Set --encoding utf-16-{'le' if head[0] else 'be'}, or save it as UTF-8."
            )
        self.position = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        return head[self.position :]

    def read_head(self, size: int) -> bytes:
        """Return the next `size` bytes, or those up to the end, without consuming them."""
        while self.size - self.position < size and not self.is_final:
            self._refill_buffer(self.position)
        return self.data[self.position : min(self.position + size, self.size)].tobytes()

    def seek_to_line(self, offset: int, stop: int) -> None:
        """Seek to the first line that starts in `offset:stop` of a plain file, or past `stop`."""
        self.stream.seek(offset - 1)
        self.offset = offset - 1
        self.position = 0
        self.size = 0
        self.is_final = False
        self.stop = stop
        while not self.is_final and self.offset + self.size < stop:
            self._refill_buffer(self.size)
            for start in range(0, self.size, 1 << 16):
                block = self.data[start : min(start + (1 << 16), self.size)]
                newline_index = block.tobytes().find(b"\n")
                if newline_index >= 0:
                    self.position = start + newline_index + 1
                    return
        self.position, self.is_final = self.size, True

    def rewind_to(self, offset: int) -> None:
        """Seek backward to the stream offset `offset`."""
        if offset < self.offset:
            self.stream.seek(offset)
            self.offset, self.size = offset, 0
            self._refill_buffer(0)
        self.position = offset - self.offset

    def peek_records(self, splitter: RecordSplitter, max_record_count: int) -> tuple[I64, int]:
        """Return the spans of the next records and the position after them, without consuming.

        The spans are empty only at the end of the stream.
        """
        spans = np.empty((max_record_count, 2), np.int64)
        with ExitStack() as reservations:
            while True:
                record_count, next_position = splitter.split_records(self, self.position, spans)
                if record_count or self.is_final:
                    break
                self.position = next_position
                if (buffered_bytes := self.size - self.position) > self.block_bytes:
                    self._check_record_size(self.position, buffered_bytes)
                    purpose = self._describe_large_record(buffered_bytes)
                    required_bytes = MEMORY_PER_RECORD_BYTE * buffered_bytes
                    reservations.enter_context(reserve_memory(required_bytes, purpose))
                self._refill_buffer(self.position)
        if record_count and next_position - self.position > MAX_RECORD_BYTES:
            start, stop = spans[np.argmax(np.diff(spans[:record_count]))]
            self._check_record_size(start, stop - start)
        return spans[:record_count], next_position

    def format_location(self, position: int) -> str:
        return format_line_locations(self.file, [self.offset + position])[0]

    def _refill_buffer(self, keep_from: int) -> None:
        """Discard `data[:keep_from]`, and append the next bytes of the stream."""
        buffered_bytes = self.size - keep_from
        requested_bytes = max(
            min(self.block_bytes, self._estimate_remaining_bytes()),
            min(buffered_bytes, MAX_RECORD_BYTES - buffered_bytes),
            HEAD_BYTES,
        )
        capacity = buffered_bytes + requested_bytes + PADDING_BYTES
        has_large_record = buffered_bytes > self.block_bytes
        data = np.empty(capacity, np.uint8) if has_large_record else _allocate_buffer(capacity)
        data[:buffered_bytes] = self.data[keep_from : self.size]
        bytes_read = self.stream.fill_buffer(data[buffered_bytes:-PADDING_BYTES])
        self.data, self.offset = make_readonly(data), self.offset + keep_from
        self.position = 0
        self.size = buffered_bytes + bytes_read
        self.is_final = bytes_read < requested_bytes

    def _estimate_remaining_bytes(self) -> int:
        """Keeps a small file's buffer small. The extra byte detects the end in the same read."""
        end_offset = self.offset + self.size
        if self.stream.is_plain:
            return self.stop - end_offset + 1
        return max(self.stop * _ESTIMATED_COMPRESSION_RATIO, end_offset)

    def _describe_large_record(self, buffered_bytes: int) -> str:
        location = self.format_location(self.position)
        return f"{location} starts a record of over {buffered_bytes / 1e6:.0f} MB"

    def _check_record_size(self, position: int, size: int) -> None:
        if size > MAX_RECORD_BYTES:
            raise InputError(
                f"{self.format_location(position)}: a record is larger than "
                f"{MAX_RECORD_BYTES // 10**6} MB, the maximum record size. "
                "Split it, or check for a missing line terminator or quote."
            )


def _allocate_buffer(size: int) -> U8:
    """Like `np.empty`, but reuse a buffer that has no views left, to avoid page faults."""
    for key in _REUSED_BUFFER_KEYS:
        if (lease := vars(_leases).get(key)) is None or lease() is None:
            # Through a memoryview, so that views of `buffer` reference it and not its base.
            buffer = np.frombuffer(get_scratch_buffer(key, size, np.uint8).data, np.uint8)
            vars(_leases)[key] = weakref.ref(buffer)
            return buffer
    return np.empty(size, np.uint8)


def _detect_compression_extension(head: bytes) -> str | None:
    """An archive parsed as text gives bad records, which `--on-bad-record drop` would lose."""
    for extension, magic in _MAGIC_BY_EXTENSION.items():
        if head.startswith(magic):
            return extension
    return None
