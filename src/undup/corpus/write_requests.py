"""The input and output types of write tasks, and the ordering of their parallel steps."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, BinaryIO, Protocol, runtime_checkable

import numpy as np

from undup.corpus.annotation import ClusterAnnotation
from undup.corpus.discovery.files import File
from undup.corpus.formats.tree import decode_utf8
from undup.corpus.reader import encode_json
from undup.engine.executor import ColumnBatch, Dataset, Step
from undup.engine.limits import suspend_reservation
from undup.engine.progress import PROGRESS_COLUMN
from undup.kernels.arrays import I64, U8, compute_offsets
from undup.schemas.texts import Text

OutputOpener = Callable[[File], AbstractContextManager[BinaryIO]]
"""Opens the output file for an input file's kept records. It must be picklable."""


@runtime_checkable
class BulkWriter(Protocol):
    """An `OutputOpener` that can also write many small files in one call."""

    def write_all(self, files: Sequence[File], data: U8, offsets: I64) -> None:
        """Write `data[offsets[i]:offsets[i + 1]]` as the output of `files[i]`."""


NO_SPANS = np.empty((0, 2), np.int64)

WRITE_BLOCK_BYTES = 4 << 20
"""Independent of the memory limit, because compressed output depends on the block size."""


@dataclass(frozen=True, slots=True)
class WriteRequest:
    """The records of one file to return and to omit, as ascending (start, stop) spans."""

    file: File
    requested_spans: I64
    dropped_spans: I64
    first_kept_offset: int | None
    """The start of the first kept record, if the file's first record is dropped."""
    annotation: ClusterAnnotation | None = None

    @property
    def changes_file(self) -> bool:
        return bool(len(self.dropped_spans) or self.annotation)

    @property
    def has_output_file(self) -> bool:
        """False for a reference, and for a text file whose only document is dropped."""
        is_dropped_text = self.file.format == "text" and len(self.dropped_spans)
        return not (self.file.is_reference or is_dropped_text)


def build_step_output(stored_bytes: int, texts: Sequence[Text] = ()) -> ColumnBatch:
    """Serialize a step's progress and `texts`. A plain text is one segment without a name."""
    names = [None if isinstance(text, str) else [name for name, _ in text] for text in texts]
    segments = [
        segment.encode("utf-8", "surrogatepass")
        for text in texts
        for segment in ([text] if isinstance(text, str) else [content for _, content in text])
    ]
    return {
        PROGRESS_COLUMN: np.array([stored_bytes], np.int64),
        "segment_bytes": np.frombuffer(b"".join(segments), np.uint8),
        "segment_sizes": np.array([len(segment) for segment in segments], np.int64),
        "segment_names": encode_json(names),
    }


def decode_texts(dataset: Dataset) -> list[Text]:
    """Return the texts that `build_step_output` serialized into the shards of `dataset`."""
    texts: list[Text] = []
    for shard in np.flatnonzero(dataset.get_shard_lengths("segment_names") > len("[]")).tolist():
        data = dataset.read_shard("segment_bytes", shard)
        offsets = compute_offsets(dataset.read_shard("segment_sizes", shard))
        segments = (decode_utf8(data[start:stop]) for start, stop in pairwise(offsets.tolist()))
        for names in json.loads(dataset.read_shard("segment_names", shard).tobytes()):
            texts.append(next(segments) if names is None else [(n, next(segments)) for n in names])
    return texts


class OrderedWriter:
    """Creates steps that compute in parallel, and pass their results to `write` in order."""

    def __init__(self, write: Callable[[Any], object]) -> None:
        self._write = write
        self._last_write: Future[None] = Future()
        self._last_write.set_result(None)

    def create_step(self, compute: Callable[[], object], stored_bytes: int) -> Step:
        previous_write, self._last_write = self._last_write, Future()
        return partial(self._run_step, compute, stored_bytes, previous_write, self._last_write)

    def wait_for_steps(self) -> None:
        """Wait for every step and raise any step's error, so that no partial file is committed."""
        _wait_for_future(self._last_write)

    def _run_step(
        self,
        compute: Callable[[], object],
        stored_bytes: int,
        previous_write: Future[None],
        current_write: Future[None],
    ) -> ColumnBatch:
        try:
            result = compute()
            _wait_for_future(previous_write)
            self._write(result)
        except BaseException as error:
            current_write.set_exception(error)
            raise
        current_write.set_result(None)
        return build_step_output(stored_bytes)


def _wait_for_future(future: Future[None]) -> None:
    if not future.done():
        with suspend_reservation():
            future.exception()
    future.result()
