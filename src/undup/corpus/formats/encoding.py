"""Text encodings. The parsers take UTF-8, so other encodings are transcoded in both directions."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from undup.corpus.formats.compression import BLOCK_BYTES

UTF8 = "utf-8"
SAMPLE_BYTES = 1 << 16
WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)

_CANDIDATES = ["utf_16", "utf_32", "cp1252"]
_MAX_CHAOS = 0.6
"""charset-normalizer's default of 0.2 rejects short French and symbol-rich text."""
_ASCII = bytes(range(0x80))
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2,3}")
_MIN_BYTES_PER_ACCIDENTAL_SEQUENCE = 10


def select_encoding(blocks: Iterable[bytes], requested: str | None) -> str:
    """Return the codec for a file, given its blocks of `SAMPLE_BYTES` and `--encoding`.

    The codec decodes a byte-order mark as U+FEFF, so that encoding again restores it.
    """
    blocks = iter(blocks)
    first_block = next(blocks, b"")
    name = codecs.lookup(requested or _detect_encoding(chain([first_block], blocks))).name
    if name in ("utf-16", "utf-32"):
        is_big_endian = first_block.startswith("\ufeff".encode(f"{name}-be"))
        return f"{name}-be" if is_big_endian else f"{name}-le"
    return name.removesuffix("-sig")


def transcode_to_utf8(encoding: str, source: Any) -> Iterator[bytes]:
    """Yield a file's text as UTF-8. Yields the text before an invalid byte, and then raises."""
    decoder, is_final = codecs.getincrementaldecoder(encoding)(), False
    while not is_final:
        is_final = not (block := source.read(BLOCK_BYTES))
        try:
            yield decoder.decode(block, is_final).encode()
        except UnicodeDecodeError as error:
            yield error.object[: error.start].decode(encoding, "replace").encode()
            raise


def make_encoder(encoding: str) -> Callable[[Any], bytes]:
    """Return a function that converts consecutive blocks of UTF-8 to `encoding`."""
    decoder = codecs.getincrementaldecoder(UTF8)()
    encoder = codecs.getincrementalencoder(encoding)()
    return lambda block: encoder.encode(decoder.decode(bytes(block)), final=True)


def _detect_encoding(blocks: Iterator[bytes]) -> str:
    """Detect from the first block that is not ASCII. Invalid UTF-8 is reported by the parsers."""
    sample = next((block for block in blocks if not block.isascii()), b"")
    if _is_utf8_text(sample, blocks):
        return UTF8
    from charset_normalizer import from_bytes

    if len(sample) == SAMPLE_BYTES:
        while sample and max(sample[-2:]) >= 0xD8:  # Do not end within a surrogate pair.
            sample = sample[:-2]
    match = from_bytes(sample, threshold=_MAX_CHAOS, cp_isolation=_CANDIDATES).best()
    return match.encoding if match else UTF8


def _is_utf8_text(sample: bytes, later_blocks: Iterator[bytes]) -> bool:
    """Whether a file is UTF-8, possibly corrupt, which would also decode as Windows-1252."""
    if sample.startswith((codecs.BOM_UTF8, *WIDE_BOMS)):
        return sample.startswith(codecs.BOM_UTF8)
    with suppress(UnicodeDecodeError):  # This is much faster than counting, and nearly always true.
        is_final = len(sample) < SAMPLE_BYTES
        if not codecs.getincrementaldecoder(UTF8)().decode(sample, is_final).isascii():
            return True
    sequence_count = invalid_count = 0
    for block in chain([sample], later_blocks):
        remainder, count = _UTF8_SEQUENCE.subn(b"", block)
        sequence_count += count
        invalid_count += len(remainder.translate(None, _ASCII))
        if sequence_count >= invalid_count:
            return True
    return sequence_count * _MIN_BYTES_PER_ACCIDENTAL_SEQUENCE >= invalid_count
