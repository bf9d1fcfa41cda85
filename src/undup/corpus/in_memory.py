"""Documents in memory, presented as a corpus with a file for each split and reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from undup.config.reader_options import ReaderOptions
from undup.corpus.catalog import Catalog
from undup.corpus.discovery.files import File, iterate_parents
from undup.corpus.discovery.splits import assign_splits
from undup.corpus.memory_table import MemoryTable, open_memory_table
from undup.corpus.named_tables import DATA_NAME, iterate_reference_tables, list_input_tables
from undup.corpus.reader import ReadPlan, TextProcessor, read_batch
from undup.corpus.write_requests import OutputOpener, WriteRequest
from undup.engine.executor import Executor, Step
from undup.errors import InputError
from undup.kernels.arrays import compute_batch_boundaries
from undup.schemas.texts import Text


@dataclass(frozen=True)
class InMemoryCorpus:
    tables: tuple[MemoryTable, ...]
    """The inputs, and then the references."""
    reader_options: ReaderOptions
    has_splits: bool

    @property
    def size_bytes(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(table.file for table in self.tables)

    def to_dict(self) -> dict[str, Any]:
        description = {"inputs": [], "reading": self.reader_options.to_dict(), "passed_over": []}
        inputs = (table for table in self.tables if not table.file.is_reference)
        split_sizes = {table.file.name: len(table.document_sizes) for table in inputs}
        return description | {"splits": split_sizes} if self.has_splits else description

    def read_catalog(self, executor: Executor, process_texts: TextProcessor) -> Catalog:
        """Parse every record, and add the columns that `process_texts` returns to the dataset."""
        plan = ReadPlan.from_executor(executor, self.reader_options, process_texts, self.size_bytes)
        row_ranges = [
            (index, start, stop)
            for index, table in enumerate(self.tables)
            for start, stop in pairwise(
                compute_batch_boundaries(table.document_sizes, plan.batch_bytes).tolist()
            )
        ]
        dataset = executor.map_streams(
            "read",
            partial(self._read_rows, plan),
            row_ranges,
            input_bytes=[
                int(self.tables[index].document_sizes[start:stop].sum())
                for index, start, stop in row_ranges
            ],
        )
        catalog = Catalog(self, dataset)
        catalog.check_named_fields()
        return catalog

    def execute_requests(
        self, executor: Executor, requests: list[WriteRequest], target: OutputOpener | None
    ) -> list[Text]:
        """Return the requested texts in order. There are no files to write to `target`."""
        tables = {table.file: table for table in self.tables}
        return [
            text
            for request in requests
            for text in tables[request.file].fetch_texts(request.requested_spans[:, 0].tolist())
        ]

    def _read_rows(self, plan: ReadPlan, row_range: tuple[int, int, int]) -> Iterator[Step]:
        for batch in self.tables[row_range[0]].read_batches(*row_range, plan.batch_bytes):
            yield partial(read_batch, plan, batch)


def open_in_memory(
    data: Any, sources: Any, ids: Any, reader_options: ReaderOptions, reference: Any = None
) -> InMemoryCorpus:
    """Wrap `data`. `sources` and `ids` are each None, a field name, or one value per document."""
    if isinstance(sources, str):
        reader_options, sources = replace(reader_options, source_field=sources), None
    if isinstance(ids, str):
        reader_options, ids = replace(reader_options, id_field=ids), None
    inputs = list_input_tables(data)
    references = [] if reference is None else list(iterate_reference_tables(reference))
    if len(inputs) > 1 and not (sources is None and ids is None):
        raise InputError("data has several splits, so sources and ids must each name a column.")
    files = assign_splits(
        [
            File(name, name, 0, "", name, is_reference, "memory")
            for is_reference, group in ((False, inputs), (True, references))
            for name, _ in group
        ]
    )
    reader_options, fields_by_name = reader_options.extract_input_fields(
        [name for file in files for name in _list_names(file)]
    )
    tables = []
    for file, (_, table) in zip(files, inputs + references, strict=True):
        text_fields = next(filter(None, map(fields_by_name.get, _list_names(file))), ())
        file_options = reader_options.get_file_options(file.is_reference, text_fields)
        file_sources, file_ids = (None, None) if file.is_reference else (sources, ids)
        tables.append(open_memory_table(file, table, file_sources, file_ids, file_options))
    return InMemoryCorpus(tuple(tables), reader_options, has_splits=inputs[0][1] is not data)


def _list_names(file: File) -> list[str]:
    """Return the names by which `text_field` can select a table, the most specific first."""
    parents = filter(None, iterate_parents(file.name)) if file.is_reference else [DATA_NAME]
    return [file.name, *parents]
