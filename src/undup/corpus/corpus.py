"""A corpus of files, which schedules its read, fetch and write stages on an executor."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, groupby
from typing import Any, TypeVar

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus import writer
from undup.corpus.catalog import Catalog
from undup.corpus.companions import CopyRequest, copy_companion, plan_copies
from undup.corpus.discovery.files import TABLE_FORMATS
from undup.corpus.discovery.input_discovery import find_inputs, restore_inputs
from undup.corpus.discovery.input_listing import Location
from undup.corpus.discovery.inputs import InputFiles
from undup.corpus.reader import (
    ReadPlan,
    TextProcessor,
    group_into_tasks,
    plan_read_tasks,
    read_file_ranges,
)
from undup.corpus.write_requests import (
    WRITE_BLOCK_BYTES,
    OutputOpener,
    WriteRequest,
    build_step_output,
    decode_texts,
)
from undup.engine.executor import ColumnBatch, Executor, Step
from undup.engine.limits import MAX_RECORD_BYTES
from undup.engine.memory_errors import assume_max_record_bytes
from undup.errors import InputError
from undup.kernels.arrays import I64
from undup.schemas.texts import Text, Texts

Request = TypeVar("Request", WriteRequest, CopyRequest)

_WRITE_TASK_BYTES = 4 * WRITE_BLOCK_BYTES

_stage_numbers = count(1)
"""Makes stage names unique, because one executor can read a corpus several times."""


class Corpus(InputFiles):
    @classmethod
    def from_inputs(cls, inputs: InputFiles) -> "Corpus":
        return cls(**vars(inputs))

    def read_catalog(self, executor: Executor, process_texts: TextProcessor) -> Catalog:
        """Parse every record, and add the columns that `process_texts` returns to the dataset."""
        catalog = self._run_read_stage(executor, process_texts, "read")
        input_count = sum(not file.is_reference for file in self.files)
        if not catalog.file_offsets[input_count]:
            others = f" and {input_count - 1:,} more" if input_count > 1 else ""
            raise InputError(
                f"There are no records in {self.files[0].url}{others}. "
                "The input is empty: check how it was written."
            )
        catalog.check_named_fields()
        return catalog

    def fetch_texts_at(
        self, executor: Executor, positions: Sequence[tuple[int, int]]
    ) -> list[Text]:
        """Return the texts at (file index, row) `positions`. Parses all of each of those files."""
        if not positions:
            return []
        file_indices, rows = np.array(positions, np.int64).T
        selected_files, subset_indices = np.unique(file_indices, return_inverse=True)
        subset = replace(self, files=tuple(self.files[index] for index in selected_files))
        catalog = subset._run_read_stage(executor, _ignore_texts, f"read-{next(_stage_numbers)}")
        return catalog.fetch_texts(executor, _find_documents(catalog, subset_indices, rows))

    def execute_requests(
        self, executor: Executor, requests: list[WriteRequest], target: OutputOpener | None
    ) -> list[Text]:
        """Implement `RecordProvider.execute_requests`. Given a `target`, also copy companions."""
        tasks: list[list[WriteRequest] | list[CopyRequest]] = [*_group_by_size(requests)]
        if target:
            tasks += _group_by_size(plan_copies(self, requests))
        dataset = executor.map_streams(
            "write" if target else f"fetch-{next(_stage_numbers)}",
            partial(_execute_task, self.reader_options, target),
            tasks,
            input_bytes=[sum(request.file.size for request in task) for task in tasks],
            rerun_on_resume=True,
        )
        return decode_texts(dataset)

    def _run_read_stage(
        self, executor: Executor, process_texts: TextProcessor, stage_name: str
    ) -> Catalog:
        plan = ReadPlan.from_executor(executor, self.reader_options, process_texts, self.size_bytes)
        tasks = plan_read_tasks(self.files, plan.batch_bytes)
        input_bytes = [sum(span.stop - span.start for span in task) for task in tasks]
        record_size_bounds = (
            MAX_RECORD_BYTES if file.compression or file.format in TABLE_FORMATS else file.size
            for file in self.files
        )
        with assume_max_record_bytes(max(record_size_bounds, default=0)):
            dataset = executor.map_streams(
                stage_name, partial(read_file_ranges, plan), tasks, input_bytes=input_bytes
            )
            return Catalog(self, dataset)


def open_corpus(
    inputs: Sequence[Location],
    references: Sequence[Location] = (),
    reader_options: ReaderOptions = ReaderOptions(),  # noqa: B008
    excluded_directories: Iterable[Location | None] = (),
) -> Corpus:
    """List the files of a new run. The arguments are those of `find_inputs`."""
    return Corpus.from_inputs(find_inputs(inputs, references, reader_options, excluded_directories))


def reopen_corpus(description: Mapping[str, Any]) -> Corpus:
    """Restore the corpus of a saved run from the result of `Corpus.to_dict`."""
    return Corpus.from_inputs(restore_inputs(description))


def _group_by_size(requests: list[Request]) -> list[list[Request]]:
    file_sizes = [request.file.size for request in requests]
    return group_into_tasks(requests, file_sizes, _WRITE_TASK_BYTES)


def _execute_task(
    reader_options: ReaderOptions,
    target: OutputOpener | None,
    requests: list[WriteRequest] | list[CopyRequest],
) -> Iterator[Step]:
    write_requests = [request for request in requests if isinstance(request, WriteRequest)]
    groups = groupby(write_requests, lambda r: (r.file.is_reference, r.file.text_fields))
    for (is_reference, text_fields), group in groups:
        file_options = reader_options.get_file_options(is_reference, text_fields)
        yield from writer.execute_requests(file_options, target, list(group))
    for request in requests:
        if target and isinstance(request, CopyRequest):
            copy_companion(request, target)
            yield partial(build_step_output, request.file.size)


def _ignore_texts(_: Texts) -> ColumnBatch:
    return {}


def _find_documents(catalog: Catalog, file_indices: I64, rows: I64) -> I64:
    """Return the document index of each row. Raises `InputError` for a row that does not exist."""
    documents = catalog.locator.find_documents(file_indices, rows)
    if len(invalid := np.flatnonzero(documents < 0)):
        url = catalog.files[file_indices[invalid[0]]].url
        raise InputError(f"{url} has no row {rows[invalid[0]]}. Run undup again.")
    return documents
