"""Every stream of a compressed file is read, or the file is rejected."""

import io
import sys

import pytest
from readers import CODECS, format_jsonl, read_corpus, write_file

from undup.corpus.discovery.files import COMPRESSION_BY_EXTENSION
from undup.corpus.formats.compression import BlockReader, get_codec
from undup.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXTS = [f"record {row}" for row in range(200)]
HALVES = [
    format_jsonl({"text": text} for text in half).encode() for half in (TEXTS[:100], TEXTS[100:])
]


def compress_halves(extension):
    """Each stream has a checksum, without which corruption can go undetected."""
    compress = get_codec(COMPRESSION_BY_EXTENSION[extension[1:]]).compress
    return [compress(half) for half in HALVES]


@pytest.mark.parametrize("padding_bytes", [4, 200_000])
@pytest.mark.parametrize("extension", [".xz", ".bz2", ".gz"])
def test_streams_after_padding_are_read_and_kept(tmp_path, extension, padding_bytes):
    data = b"".join(stream + bytes(padding_bytes) for stream in compress_halves(extension))
    corpus = read_corpus(path := write_file(tmp_path / f"a.jsonl{extension}", data))
    assert corpus.texts == TEXTS
    corpus.write_kept(tmp_path / "out", [0])
    assert read_corpus(tmp_path / "out" / path.name).texts == TEXTS[1:]


@pytest.mark.parametrize("extension", CODECS)
def test_corrupt_later_stream_is_rejected(tmp_path, extension):
    first, second = compress_halves(extension)
    suffixes = [b"x", b"trailing junk" * 10, b"\0\0\0\0junk", second[:1], second[:5], second[:-3]]
    for index in (0, 2, len(second) // 2):
        suffixes.append(second[:index] + bytes([second[index] ^ 0x55]) + second[index + 1 :])
    for index, suffix in enumerate(suffixes):
        path = write_file(tmp_path / f"{index}.jsonl{extension}", first + suffix)
        with pytest.raises(InputError, match=r"line \d+: the \w+ archive is (corrupt|truncated)"):
            read_corpus(path, on_bad_record="keep")


def test_zstd_window_of_2_gib_is_read(tmp_path):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    data = compressor.compress(b"".join(HALVES)) + compressor.flush()
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(data)
    assert read_corpus(write_file(tmp_path / "a.jsonl.zst", data)).texts == TEXTS


def test_block_reader_seeks_in_both_directions():
    reader = BlockReader(
        lambda source: iter(lambda: source.read(3), b""), io.BytesIO(b"0123456789")
    )
    for offset in (7, 2, 2, 9, 0):
        assert (reader.seek(offset), reader.read(1)) == (offset, b"%d" % offset)
