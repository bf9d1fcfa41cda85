"""The read stage: tasks that parse the corpus and output one dataset shard per batch."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus.batch import Batch
from undup.corpus.discovery.files import TABLE_FORMATS, File, FileRange
from undup.corpus.discovery.side_files import has_side_name
from undup.corpus.formats.stream_buffer import MEMORY_PER_RECORD_BYTE
from undup.corpus.formats.stream_reader import read_stream_batches
from undup.corpus.formats.streams import format_line_locations
from undup.corpus.records.documents import ParsedBatch
from undup.engine.executor import ColumnBatch, Executor, Step
from undup.engine.limits import MAX_RECORD_BYTES, reserve_memory
from undup.engine.progress import PROGRESS_COLUMN
from undup.errors import InputError
from undup.kernels.arrays import I64, U8, compute_batch_boundaries
from undup.schemas.texts import Texts

TextProcessor = Callable[[Texts], ColumnBatch]
"""Computes additional dataset columns, such as tokens, from the texts of one batch."""
Item = TypeVar("Item")

MAX_BAD_RECORD_EXAMPLES = 100
"""All bad records are counted, but only this many get a message."""

_DEFAULT_BATCH_BYTES, _MAX_BATCH_BYTES = 8 << 20, 64 << 20
_TARGET_SHARD_COUNT = 4096
_MEMORY_PER_BATCH_BYTE = 16
_BATCHES_PER_TASK = 8
_FILE_OVERHEAD_BYTES = 1 << 14
"""Opening a file takes about as long as reading this many bytes."""
_SIDE_FILE_ADVICE = (
    " If the file only describes the data, move it, or name the others with a pattern such as "
    "'data/*.jsonl'."
)


@dataclass(frozen=True)
class ReadPlan:
    """The parameters that all read tasks share."""

    reader_options: ReaderOptions
    process_texts: TextProcessor
    batch_bytes: int

    @classmethod
    def from_executor(
        cls,
        executor: Executor,
        reader_options: ReaderOptions,
        process_texts: TextProcessor,
        corpus_bytes: int,
    ) -> "ReadPlan":
        """Scale `batch_bytes` with the corpus to limit the shard count, within a task's memory."""
        batch_bytes = min(
            max(corpus_bytes // _TARGET_SHARD_COUNT, _DEFAULT_BATCH_BYTES),
            _MAX_BATCH_BYTES,
            executor.task_memory_bytes // _MEMORY_PER_BATCH_BYTE,
        )
        return cls(reader_options, process_texts, max(batch_bytes, 1))


class BatchMetadata(NamedTuple):
    """The non-numeric results of a batch, stored as JSON in the `batch_metadata` column."""

    text_fields: list[str]
    source_labels: list[str]
    """The source field's distinct values, which the `source_code` column indexes."""
    errors: list[tuple[int, str]]
    """The file offset and the error message of each of the first bad records."""

    @classmethod
    def from_array(cls, data: U8) -> "BatchMetadata":
        return cls(*json.loads(data.tobytes()))


def plan_read_tasks(files: Sequence[File], batch_bytes: int) -> list[list[FileRange]]:
    """Divide large splittable files into byte ranges, and group small files into one task."""
    task_bytes, file_ranges = batch_bytes * _BATCHES_PER_TASK, []
    for file_index, file in enumerate(files):
        is_splittable = file.format in ("json", "lines", "parquet") and not file.compression
        range_count = max(file.size // task_bytes, 1) if is_splittable else 1
        for index in range(range_count):
            start, stop = file.size * index // range_count, file.size * (index + 1) // range_count
            file_ranges.append(FileRange(file_index, file, start, stop))
    range_sizes = [file_range.stop - file_range.start for file_range in file_ranges]
    return group_into_tasks(file_ranges, range_sizes, task_bytes // 2)


def group_into_tasks(items: list[Item], item_bytes: list[int], task_bytes: int) -> list[list[Item]]:
    """Group consecutive `items`, each of which opens a file, into tasks of up to `task_bytes`."""
    costs = np.array(item_bytes, np.int64) + _FILE_OVERHEAD_BYTES
    boundaries = compute_batch_boundaries(costs, task_bytes).tolist()
    return [items[start:stop] for start, stop in pairwise(boundaries)]


def read_file_ranges(plan: ReadPlan, file_ranges: list[FileRange]) -> Iterator[Step]:
    """Run one read task: read batches sequentially, and yield a step that parses each."""
    groups = groupby(
        file_ranges,
        lambda r: (r.file.format in TABLE_FORMATS, r.file.is_reference, r.file.text_fields),
    )
    for (is_table, is_reference, text_fields), group in groups:
        reader_options = plan.reader_options.get_file_options(is_reference, text_fields)
        batches: Iterator[Batch]
        if is_table:
            from undup.corpus.formats.table_reader import read_table_batches

            batches = (
                batch
                for file_range in group
                for batch in read_table_batches(file_range, reader_options, plan.batch_bytes)
            )
        else:
            batches = read_stream_batches(group, reader_options, plan.batch_bytes)
        for batch in batches:
            yield partial(read_batch, plan, batch)


def read_batch(plan: ReadPlan, batch: Batch) -> ColumnBatch:
    """Parse `batch`, and return the columns of `plan.process_texts` and of the catalog."""
    size_bytes, file = batch.records.size_bytes, batch.file_runs[0].file
    if size_bytes > MAX_RECORD_BYTES and len(batch.spans) == 1:
        raise InputError(
            f"{format_locations(file, [batch.spans[0, 0]])[0]}: a record is larger than "
            f"{MAX_RECORD_BYTES // 10**6} MB, the maximum record size. Split it."
        )
    purpose = f"{file.url} has a record of about {size_bytes / 1e6:.0f} MB"
    with reserve_memory(MEMORY_PER_RECORD_BYTE * size_bytes, purpose):
        parsed = ParsedBatch(batch)
        bad_indices = np.flatnonzero(parsed.is_bad)
        if len(bad_indices) and plan.reader_options.on_bad_record == "error":
            raise InputError(_format_bad_record_error(batch, parsed, bad_indices[0]))
        columns = plan.process_texts(parsed.texts) | _build_catalog_columns(
            batch, parsed, bad_indices
        )
        if sort_keys := plan.reader_options.parse_sort_keys():
            from undup.corpus.keep_by import build_sort_columns

            columns |= build_sort_columns(sort_keys, batch, parsed)
        return columns


def format_locations(file: File, record_offsets: list[int]) -> list[str]:
    """Format the ascending `record_offsets` for messages, as a URL with a line or row number."""
    if file.format in (*TABLE_FORMATS, "memory"):
        return [f"{file.url}, row {offset}" for offset in record_offsets]
    return format_line_locations(file, record_offsets)


def encode_json(value: object) -> U8:
    """Serialize a small `value` as a byte column."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _format_bad_record_error(batch: Batch, parsed: ParsedBatch, record_index: int) -> str:
    run, offset = batch.locate_record(record_index)
    location = format_locations(run.file, [offset])[0]
    advice = _SIDE_FILE_ADVICE if has_side_name(run.file.url) else ""
    return (
        f"{location}: {parsed.describe_error(record_index)}, "
        f"or skip the record with --on-bad-record keep or drop.{advice}"
    )


def _build_catalog_columns(batch: Batch, parsed: ParsedBatch, bad_indices: I64) -> ColumnBatch:
    id_bytes, id_offsets = parsed.metadata_tree.gather_text(parsed.id_nodes)
    replace_surrogates(id_bytes)
    source_codes, source_labels = np.empty(0, np.int64), list[str]()
    if parsed.source_nodes is not None:
        source_codes, source_labels = parsed.metadata_tree.factorize_values(parsed.source_nodes)
    errors = [
        (batch.locate_record(index)[1], parsed.describe_error(index))
        for index in bad_indices[:MAX_BAD_RECORD_EXAMPLES]
    ]
    return {
        "run_file_index": np.array([run.file_index for run in batch.file_runs], np.int64),
        "run_record_count": np.array([run.record_count for run in batch.file_runs], np.int64),
        "record_spans": batch.spans.ravel(),
        "id_bytes": id_bytes,
        "id_offsets": id_offsets,
        "source_code": source_codes.astype(np.int32),
        "bad_record": bad_indices,
        "batch_metadata": encode_json(BatchMetadata(parsed.used_fields, source_labels, errors)),
        PROGRESS_COLUMN: np.array([batch.stored_bytes], np.int64),
        **parsed.build_field_columns(),
    }


def replace_surrogates(data: U8) -> None:
    """Overwrite each UTF-8-encoded surrogate with U+FFFD, because Arrow strings reject them."""
    starts = np.flatnonzero(data == 0xED)
    starts = starts[data[starts + 1] >= 0xA0]
    for offset, byte in enumerate("\ufffd".encode()):
        data[starts + offset] = byte
