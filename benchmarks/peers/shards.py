"""Reading and filtering one shard: JSONL of texts or chats, plain or zstd, or Parquet.

Output has the input's format, with the codec and the compression level that undup uses.
"""

import io
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

BUFFER_BYTES = 1 << 20
CHUNK_BYTES = 1 << 17
"""The text that is sketched at once, so that NumPy's temporary arrays fit the CPU cache."""
SHARD_SUFFIXES = (".jsonl", ".jsonl.zst", ".parquet")


def read_text_chunks(path: Path, text_type: type = str) -> Iterator[Sequence]:
    """Yield the texts in chunks of about `CHUNK_BYTES`, as `text_type`: `str` or `bytes`."""
    if path.suffix == ".parquet":
        import pyarrow.parquet as pq

        for batch in pq.ParquetFile(path).iter_batches(columns=["text"], use_threads=False):
            yield from split_arrow_texts(batch["text"], text_type)
        return
    with _open_lines(path, "rb") as file:
        while lines := file.readlines(CHUNK_BYTES):
            texts = [
                record["text"] if "text" in record else _join_turns(record["messages"])
                for record in map(orjson.loads, lines)
            ]
            yield texts if text_type is str else [text.encode() for text in texts]


def split_arrow_texts(array, text_type: type) -> Iterator[Sequence]:
    """Like `read_text_chunks`, for an Arrow string array."""
    import pyarrow as pa

    offsets = np.frombuffer(array.buffers()[1], np.int32)[array.offset :][: len(array) + 1]
    starts = np.flatnonzero(np.diff(offsets[:-1] // CHUNK_BYTES, prepend=-1)).tolist()
    values = array if text_type is str else array.view(pa.binary())
    for start, stop in zip(starts, [*starts[1:], len(array)], strict=True):
        yield values[start:stop].to_pylist()


def write_kept_records(path: Path, output_path: Path, dropped: list[bool]) -> list[str]:
    """Copy the records that are not `dropped`, and return the ids of the others."""
    if not any(dropped):
        shutil.copyfile(path, output_path)
        return []
    if path.suffix == ".parquet":
        return _write_kept_rows(path, output_path, dropped)
    dropped_ids = []
    with _open_lines(path, "rb") as lines, _open_lines(output_path, "wb") as kept:
        for line, is_dropped in zip(lines, dropped, strict=True):
            if is_dropped:
                dropped_ids.append(orjson.loads(line).get("id", ""))
            else:
                kept.write(line)
    return dropped_ids


def _write_kept_rows(path: Path, output_path: Path, dropped: list[bool]) -> list[str]:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    table = pq.ParquetFile(path).read(use_threads=False)
    # `pa.array` would import pandas.
    bits = pa.py_buffer(np.packbits(dropped, bitorder="little"))
    mask = pa.Array.from_buffers(pa.bool_(), len(dropped), [None, bits])
    pq.write_table(
        table.filter(pc.invert(mask)), output_path, use_dictionary=False, write_statistics=False
    )
    return table["id"].filter(mask).to_pylist()


def _join_turns(turns: list[dict[str, str]]) -> str:
    return "\n".join([turn["content"] for turn in turns])


def _open_lines(path: Path, mode: str) -> BinaryIO:
    if path.suffix != ".zst":
        return open(path, mode, BUFFER_BYTES)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    if mode == "rb":
        return io.BufferedReader(zstd.open(path), BUFFER_BYTES)
    return io.BufferedWriter(zstd.open(path, mode, level=1), BUFFER_BYTES)
