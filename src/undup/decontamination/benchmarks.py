"""Listing and reading benchmarks with the corpus readers, and writing their clean items."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from undup.config.decontamination import DecontaminationOptions, ItemFields
from undup.config.reader_options import BenchmarkReaderOptions
from undup.config.resources import Resources
from undup.corpus.corpus import Corpus, open_corpus
from undup.corpus.discovery.files import File, FileName
from undup.corpus.discovery.input_listing import list_input
from undup.corpus.records.fields import normalize_name
from undup.decontamination.items import (
    DEFAULT_QUESTION_NAMES,
    ID_NAMES,
    NESTED_NAMES,
    Benchmark,
    build_benchmark,
)
from undup.engine.executor import Executor
from undup.engine.launcher import Workload, run_with_executor
from undup.errors import InputError
from undup.kernels.arrays import Bools
from undup.pipeline.run_artifacts import ReadableCorpus
from undup.redaction import redact_url
from undup.schemas.texts import Text
from undup.storage.layout import CLEAN_DIRECTORY
from undup.storage.staging import StagedOutput

_MIN_ITEMS_PER_FETCH, _MAX_FETCH_COUNT = 5000, 16


@dataclass(frozen=True)
class BenchmarkSource:
    name: str
    records: ReadableCorpus
    named_fields: ItemFields

    @property
    def files(self) -> Sequence[File]:
        """Empty for a benchmark in memory."""
        return self.records.files if isinstance(self.records, Corpus) else ()

    def read_benchmark(self, resources: Resources) -> Benchmark:
        def read_texts(executor: Executor) -> list[Text]:
            catalog = self.records.read_catalog(executor, lambda _: {})
            # Fetching takes several times its texts' memory, and each call decodes a file again.
            fetch_count = min(len(catalog) // _MIN_ITEMS_PER_FETCH + 1, _MAX_FETCH_COUNT)
            batches = np.array_split(np.arange(len(catalog)), fetch_count)
            return [text for batch in batches for text in catalog.fetch_texts(executor, batch)]

        try:
            texts = run_with_executor(read_texts, _select_local(resources), Workload())
        except InputError as error:
            # --on-bad-record applies to the corpus only: a skipped item would stay in it.
            message = str(error).partition(", or skip the record with")[0].rstrip(".")
            raise InputError(f"The benchmark {self.name} cannot be read. {message}.") from None
        benchmark = build_benchmark(self.name, texts, self.named_fields)
        return replace(benchmark, files=[redact_url(file.url) for file in self.files])

    def write_clean(self, output: StagedOutput, is_clean: Bools, resources: Resources) -> None:
        """Write the benchmark's files, in their own format, with only the `is_clean` items."""

        def write_files(executor: Executor) -> None:
            catalog = self.records.read_catalog(executor, lambda _: {})
            catalog.write_kept(executor, is_clean, _CleanFileWriter(output, self.name))

        if self.files:
            run_with_executor(write_files, _select_local(resources), Workload())

    def list_clean_paths(self) -> list[str]:
        return [_get_clean_path(self.name, file) for file in self.files]


@dataclass(frozen=True)
class _CleanFileWriter:
    output: StagedOutput
    benchmark_name: str

    def __call__(self, file: File) -> AbstractContextManager[BinaryIO]:
        return self.output.open_writer(_get_clean_path(self.benchmark_name, file))


def open_benchmarks(
    options: DecontaminationOptions, excluded_directories: Iterable[str | os.PathLike[str] | None]
) -> list[BenchmarkSource]:
    """List the benchmarks' files. Raises `InputError` if their names are not distinct."""
    values_by_name: dict[str, Any] = {}
    for explicit_name, value in options.against:
        name = explicit_name
        if isinstance(value, str | os.PathLike):
            listing = list_input(value, ())
            name, value = name or listing.name, listing.location
        if (name := name or "benchmark") in values_by_name:
            raise InputError(f"Two benchmarks are named {name!r}. Name each: --against NAME=FILE.")
        values_by_name[name] = value
    fields_by_name = options.assign_item_fields(list(values_by_name))
    return [
        BenchmarkSource(
            name, _open_records(values_by_name[name], fields, excluded_directories), fields
        )
        for name, fields in fields_by_name.items()
    ]


def _open_records(
    value: Any, fields: ItemFields, excluded_directories: Iterable[str | os.PathLike[str] | None]
) -> ReadableCorpus:
    """A data set that has splits is read without its training split.

    A single `.txt` file has an item on each line.
    """
    named_roots = (normalize_name(field).partition(".")[0] for field in fields.question)
    # An answer field is read whatever its name and type, and may be absent.
    reader_options = BenchmarkReaderOptions(
        answer_fields=(*fields.question, *fields.choices, *fields.answer, *ID_NAMES, *NESTED_NAMES),
        compare_answers="containment",
        question_names=frozenset([*DEFAULT_QUESTION_NAMES, *named_roots]),
    )
    if not isinstance(value, str):
        from undup.corpus.in_memory import open_in_memory

        in_memory = open_in_memory(value, None, None, reader_options)
        tables = tuple(table for table in in_memory.tables if table.file.split != "train")
        return replace(in_memory, tables=tables)
    corpus = open_corpus([value], (), reader_options, excluded_directories)
    files = tuple(file for file in corpus.files if file.split != "train")
    if len(files) == 1 and FileName.from_path(files[0].name).extension == "txt":
        files = (replace(files[0], format="lines"),)
    return replace(corpus, files=files, companions=(), dataset_metadata=())


def _select_local(resources: Resources) -> Resources:
    return Resources(workers=1, memory=resources.memory)


def _get_clean_path(benchmark_name: str, file: File) -> str:
    return f"{CLEAN_DIRECTORY}/{benchmark_name}/{file.name}"
