"""Filtering a gzip file so that its members keep their boundaries, which WARC readers require."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from isal import isal_zlib

from undup.corpus.formats.compression import BLOCK_BYTES
from undup.kernels.arrays import I64

_GZIP_WINDOW_BITS = 31
_INPUT_BYTES = 1 << 15
"""The compressed bytes of one call. The decompressor copies those that follow a member's end."""


class _Fragment(NamedTuple):
    """Consecutive bytes of one member."""

    compressed: memoryview
    decoded: bytes
    is_first: bool
    is_last: bool


def copy_members(
    raw: BinaryIO, dropped_spans: I64, write: Callable[[Any], object], requested_spans: I64
) -> Iterator[bytes]:
    """Write `raw` without `dropped_spans`, and yield the bytes within `requested_spans`.

    The spans are ascending offsets in the decoded stream. A member of up to `_INPUT_BYTES` without
    drops is copied as stored. What remains of any other is compressed again, as one member.
    """
    dropped, requested = _SpanCursor(dropped_spans), _SpanCursor(requested_spans)
    compressor, offset = None, 0
    for compressed, decoded, is_first, is_last in _iterate_fragments(raw):
        yield from (decoded[low:high] for low, high in requested.clip_spans(offset, len(decoded)))
        drops = dropped.clip_spans(offset, len(decoded))
        offset += len(decoded)
        if is_first and is_last and not drops:
            write(compressed)
            continue
        bounds = [0, *(bound for span in drops for bound in span), len(decoded)]
        if kept := b"".join(decoded[i:j] for i, j in zip(bounds[::2], bounds[1::2], strict=True)):
            compressor = compressor or isal_zlib.compressobj(2, wbits=_GZIP_WINDOW_BITS)
            write(compressor.compress(kept))
        if is_last and compressor:
            write(compressor.flush())
            compressor = None


class _SpanCursor:
    """Intersects ascending spans with consecutive ranges."""

    def __init__(self, spans: I64) -> None:
        self._spans = map(np.ndarray.tolist, spans)
        self._span = next(self._spans, None)

    def clip_spans(self, offset: int, size: int) -> list[tuple[int, int]]:
        """Return the parts of the spans within `offset:offset + size`, relative to `offset`."""
        clipped = []
        while self._span and self._span[0] < offset + size:
            start, stop = self._span
            clipped.append((max(start - offset, 0), min(stop - offset, size)))
            if stop > offset + size:
                break
            self._span = next(self._spans, None)
        return clipped


def _iterate_fragments(raw: BinaryIO) -> Iterator[_Fragment]:
    pending, decompressor = memoryview(b""), None
    while True:
        if len(pending) < _INPUT_BYTES and (block := raw.read(BLOCK_BYTES)):
            pending = memoryview(bytes(pending) + block)
            continue
        window, is_first = pending[:_INPUT_BYTES], decompressor is None
        if decompressor is None:
            if not window:
                return
            if window[0] == 0:  # Null padding follows a member.
                pending = pending[len(window) - len(bytes(window).lstrip(b"\0")) :]
                continue
            decompressor = isal_zlib.decompressobj(_GZIP_WINDOW_BITS)
        decoded, is_last = decompressor.decompress(window, BLOCK_BYTES), decompressor.eof
        if not (window or decoded or is_last):
            raise EOFError("the last gzip member has no end marker")
        unread = decompressor.unused_data if is_last else decompressor.unconsumed_tail
        consumed_bytes = len(window) - len(unread)
        yield _Fragment(pending[:consumed_bytes], decoded, is_first, is_last)
        pending, decompressor = pending[consumed_bytes:], None if is_last else decompressor
