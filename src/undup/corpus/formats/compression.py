"""Compression codecs. Decompression reads every stream of a file, or raises."""

import io
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, BinaryIO

BLOCK_BYTES = 1 << 20
"""Decompressors allocate a buffer of the requested size, and this size fits the CPU cache."""

_COMPRESSED_BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class Codec:
    open: Callable[[BinaryIO], Any]
    compress: Callable[[Any], bytes]
    """Returns a complete member or frame. Those can be compressed in parallel and concatenated."""
    errors: tuple[Any, ...]
    """The exceptions for corrupt input, apart from the `EOFError` of truncated input."""


class BlockReader(io.RawIOBase):
    """A file of the blocks that `convert(source)` yields. A backward seek restarts the source."""

    def __init__(self, convert: Callable[[Any], Iterator[bytes]], source: Any) -> None:
        self._convert, self._source = convert, source
        self._blocks, self._pending, self._offset = convert(source), memoryview(b""), 0

    def read1(self, size: int) -> memoryview:
        """Return up to `size` bytes of one block. The result is empty only at the end."""
        if not self._pending:
            self._pending = memoryview(next(filter(None, self._blocks), b""))
        data, self._pending = self._pending[:size], self._pending[size:]
        self._offset += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            raise io.UnsupportedOperation(f"whence is {whence}; only SEEK_SET is supported")
        if offset < self._offset:
            self._source.seek(0)
            self._blocks = self._convert(self._source)
            self._pending, self._offset = memoryview(b""), 0
        while self._offset < offset and self.read1(offset - self._offset):
            pass
        return self._offset


@cache
def get_codec(compression: str) -> Codec:
    """Compression levels are low, or writing would take longer than the rest of a run."""
    if compression == "gzip":
        import zlib

        from isal import igzip, isal_zlib

        compress = partial(igzip.compress, compresslevel=2, mtime=0)
        return Codec(igzip.open, compress, (igzip.BadGzipFile, isal_zlib.error, zlib.error))
    if compression == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        parameter = zstd.CompressionParameter
        window_log = zstd.DecompressionParameter.window_log_max
        write_options: dict[int, int] = {parameter.compression_level: 1, parameter.checksum_flag: 1}
        read_options: dict[int, int] = {window_log: window_log.bounds()[1]}
        return Codec(
            partial(zstd.open, options=read_options),
            partial(zstd.compress, options=write_options),
            (zstd.ZstdError,),
        )
    if compression == "bz2":
        import bz2

        return Codec(_create_opener(bz2.BZ2Decompressor), bz2.compress, (OSError,))
    import lzma

    compress = partial(lzma.compress, preset=1)
    return Codec(_create_opener(lzma.LZMADecompressor), compress, (lzma.LZMAError,))


def _create_opener(create_decompressor: Callable[[], Any]) -> Callable[[BinaryIO], BlockReader]:
    return partial(BlockReader, partial(_decompress_streams, create_decompressor))


def _decompress_streams(create_decompressor: Callable[[], Any], raw: BinaryIO) -> Iterator[bytes]:
    """Decompress concatenated streams, each of which may be followed by null padding.

    `bz2.open` and `lzma.open` report end of file at padding or at a corrupt later stream.
    """
    decompressor = create_decompressor()
    while True:
        compressed = b""
        if decompressor.eof:
            compressed = decompressor.unused_data
            while not (compressed := compressed.lstrip(b"\0")):
                if not (compressed := raw.read(_COMPRESSED_BLOCK_BYTES)):
                    return
            decompressor = create_decompressor()
        elif decompressor.needs_input and not (compressed := raw.read(_COMPRESSED_BLOCK_BYTES)):
            raise EOFError("the last stream has no end marker")
        yield decompressor.decompress(compressed, BLOCK_BYTES)
