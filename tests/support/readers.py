"""Helpers that create input files, and read and write a corpus without deduplicating it."""

import bz2
import csv
import gzip
import io
import json
import lzma
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from undup.config.reader_options import ReaderOptions
from undup.corpus.corpus import open_corpus
from undup.engine.executors.local_executor import LocalExecutor
from undup.kernels.copying import gather_ranges
from undup.storage.paths import open_atomic_writer

LARGE_TASK_MEMORY = 1 << 28
"""In bytes. Any test file fits in one batch."""
SMALL_TASK_MEMORY = 1 << 13
"""In bytes. A batch has a few hundred bytes."""


def compress_zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def decompress_zstd(data):
    return pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()


CODECS = {
    ".gz": (gzip.compress, gzip.decompress),
    ".zst": (compress_zstd, decompress_zstd),
    ".bz2": (bz2.compress, bz2.decompress),
    ".xz": (lzma.compress, lzma.decompress),
}


def collect_texts(texts):
    """A `TextProcessor` that stores the input that the tokenizer would receive."""
    return {
        "text_bytes": gather_ranges(texts.data, texts.starts, texts.stops),
        "text_sizes": texts.stops - texts.starts,
        "text_segments": np.diff(texts.segment_offsets),
    }


class LoadedCorpus:
    """A corpus together with its catalog."""

    def __init__(self, corpus, task_memory=LARGE_TASK_MEMORY, workers=2):
        self.corpus, self.executor = corpus, LocalExecutor(workers, task_memory)
        self.catalog = corpus.read_catalog(self.executor, collect_texts)
        self.documents = np.arange(len(self.catalog))

    @property
    def texts(self):
        """The result of `fetch_texts`, which is asserted to equal the read stage's texts."""
        texts = self.catalog.fetch_texts(self.executor, self.documents)
        segment_lists = [
            [text] if isinstance(text, str) else [segment for _, segment in text] for text in texts
        ]
        encoded = [
            segment.encode("utf-8", "surrogatepass")
            for segments in segment_lists
            for segment in segments
        ]
        dataset = self.catalog.dataset
        assert dataset.read_column("text_segments").tolist() == list(map(len, segment_lists))
        assert dataset.read_column("text_sizes").tolist() == list(map(len, encoded))
        assert dataset.read_column("text_bytes").tobytes() == b"".join(encoded)
        return texts

    @property
    def ids(self):
        ids = self.catalog.get_ids(self.documents)
        ids.validate(full=True)
        return ids.to_pylist()

    @property
    def sources(self):
        metadata = self.catalog.document_metadata
        return [metadata.source_names[index] for index in metadata.source_indices]

    def write_kept(self, output_directory, dropped=(), requested=()):
        is_kept = ~np.isin(self.documents, dropped)
        target = partial(open_output, output_directory)
        # A stage name is unique within an executor, and a test may write several times.
        executor = LocalExecutor(self.executor.worker_count, self.executor.task_memory_bytes)
        with closing(executor):
            return self.catalog.write_kept(executor, is_kept, target, requested)


def open_output(output_directory, file):
    return open_atomic_writer(f"{output_directory}/{file.name}")


def read_corpus(*inputs, references=(), task_memory=LARGE_TASK_MEMORY, workers=2, **reader_options):
    corpus = open_corpus(inputs, references, ReaderOptions(**reader_options))
    return LoadedCorpus(corpus, task_memory, workers)


def write_file(path, data):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def format_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def save_records(path, records):
    """Write `records` in the format of the extension. A compressed file gets two frames."""
    path = Path(path)
    compress = CODECS.get(path.suffix, [bytes])[0]
    extension = _get_format_extension(path)
    if extension in (".jsonl", ".ndjson"):
        data = format_jsonl(records).encode()
    elif extension == ".json":
        data = json.dumps(records, indent=1, ensure_ascii=False).encode()
    elif extension in (".csv", ".tsv"):
        text = io.StringIO(newline="")
        delimiter = "," if extension == ".csv" else "\t"
        writer = csv.DictWriter(text, list(records[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(records)
        data = text.getvalue().encode()
    else:
        data = serialize_table(pa.Table.from_struct_array(pa.array(records)), extension)
    midpoint = len(data) // 2
    return write_file(path, compress(data[:midpoint]) + compress(data[midpoint:]))


def serialize_table(table, extension):
    sink = io.BytesIO()
    if extension == ".parquet":
        pq.write_table(table, sink, row_group_size=7)
    else:
        create_writer = pa.ipc.new_stream if extension == ".arrow" else pa.ipc.new_file
        with create_writer(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=7)
    return sink.getvalue()


def load_records(path):
    """Read the records of a file in any format that `save_records` writes."""
    path = Path(path)
    data = CODECS.get(path.suffix, [bytes, bytes])[1](path.read_bytes())
    extension = _get_format_extension(path)
    if extension in (".jsonl", ".ndjson"):
        return [json.loads(line) for line in data.splitlines()]
    if extension == ".json":
        return json.loads(data)
    if extension in (".csv", ".tsv"):
        text = io.StringIO(data.decode(), newline="")
        return list(csv.DictReader(text, delimiter="," if extension == ".csv" else "\t"))
    return load_table(path).to_pylist()


def load_table(path):
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read()
    open_reader = pa.ipc.open_stream if path.suffix == ".arrow" else pa.ipc.open_file
    return open_reader(path.read_bytes()).read_all()


def _get_format_extension(path):
    return path.with_suffix("").suffix if path.suffix in CODECS else path.suffix


TEXT_FRAGMENTS = [
    *"ab \n\t\r\"\\,;/{}[]'",
    "word ",
    "é",
    "한",
    "漢",
    "😀",
    "\x01",
    "\u2028",
    "x" * 70,
    "\r\n",
]


def generate_text(rng, max_fragments=40):
    """Return a random text with delimiters, control characters and multibyte characters."""
    return "".join(rng.choices(TEXT_FRAGMENTS, k=rng.randint(0, max_fragments)))
