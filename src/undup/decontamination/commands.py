"""The pipelines of `decontaminate`, and of `apply` on its result."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from undup.config.decontamination import COMMAND_NAME, DecontaminationOptions
from undup.config.resources import Resources
from undup.corpus.corpus import Corpus
from undup.corpus.discovery.inputs import InputFiles
from undup.decontamination.benchmarks import BenchmarkSource, open_benchmarks
from undup.decontamination.findings import Findings, search_corpus
from undup.decontamination.index import ItemIndex, build_item_index
from undup.decontamination.items import Benchmark
from undup.decontamination.page import (
    build_page,
    rebuild_match_page,
    select_markers,
    take_rows,
)
from undup.decontamination.result import DecontaminationResult
from undup.decontamination.saved_run import SavedDecontamination
from undup.engine.executor import Executor
from undup.engine.launcher import Workload, run_with_executor
from undup.engine.progress import Progress
from undup.engine.spill_directory import list_written_directories
from undup.kernels.arrays import compute_offsets
from undup.output.markers import encode_table, write_parquet
from undup.output.saved_run import SavedRun
from undup.output.stats import StageTimer, save_stats
from undup.output.summary import Summary
from undup.pipeline.commands import write_kept_files
from undup.pipeline.output_stage import KeptFileWriter, open_run_output, write_summary
from undup.pipeline.run_artifacts import ReadableCorpus, compute_keep_mask
from undup.storage import layout
from undup.storage.staging import StagedOutput

_FILES_PER_WRITE = 1024
_ITEMS_PER_ROW_GROUP = 8192


@dataclass(frozen=True)
class _Search:
    """A search whose benchmarks have been read and indexed."""

    corpus: ReadableCorpus
    options: DecontaminationOptions
    benchmarks: Sequence[Benchmark]
    index: ItemIndex

    @classmethod
    def from_sources(
        cls,
        corpus: ReadableCorpus,
        sources: Sequence[BenchmarkSource],
        options: DecontaminationOptions,
    ) -> "_Search":
        benchmarks = [source.read_benchmark(options.shared.resources) for source in sources]
        return cls(corpus, options, benchmarks, build_item_index(benchmarks, options.rule))

    def run_pipeline(
        self, output: StagedOutput | None, executor: Executor
    ) -> DecontaminationResult:
        corpus, shared = self.corpus, self.options.shared
        findings = search_corpus(executor, corpus, self.benchmarks, self.index, self.options.rule)
        catalog, tables = findings.catalog, findings.build_tables()
        summary = findings.build_summary(markers_only=shared.markers_only or not output)
        keep = compute_keep_mask(catalog, corpus.reader_options, findings.dropped_documents)
        sample_rows = select_markers(tables[0])
        documents = findings.matches.document[sample_rows]
        if output and not shared.markers_only:
            text_by_document = catalog.write_kept(executor, keep, KeptFileWriter(output), documents)
            texts = [text_by_document[document] for document in documents.tolist()]
        else:
            texts = catalog.fetch_texts(executor, documents)
        sample = take_rows(tables[0], sample_rows)
        get_default_page = cache(partial(build_page, summary, tables, sample, texts))
        if output:
            _write_markers(output, findings, tables[0])
            starts = range(0, len(tables[1]), _ITEMS_PER_ROW_GROUP)
            row_groups = (tables[1].slice(start, _ITEMS_PER_ROW_GROUP) for start in starts)
            write_parquet(output, layout.ITEMS_FILE, tables[1].schema, row_groups)
            output.write_file(layout.REPORT_FILE, get_default_page().encode())
            write_summary(output, summary)

        def get_page(**sampling: int) -> str:
            if not sampling:
                return get_default_page()
            return _rebuild_page(corpus, summary, tables, shared.resources, **sampling)

        stats = {"workers": executor.worker_count, "scratch_bytes": int(executor.spilled_bytes)}
        return DecontaminationResult(keep, summary, lambda: tables, get_page, stats)

    def compute_fingerprint(self, corpus: Corpus) -> str:
        checksum = hashlib.sha256()
        for benchmark in self.benchmarks:
            checksum.update(benchmark.name.encode(errors="replace"))
            for item in benchmark.items:
                text = "\0".join([item.question, *item.choices, item.answer, ""])
                checksum.update(text.encode(errors="replace"))
        rule = self.options.rule.to_dict()
        return json.dumps([corpus.compute_fingerprint(), checksum.hexdigest(), rule])


def decontaminate_files(
    inputs: InputFiles, output_directory: str, options: DecontaminationOptions, progress: Progress
) -> DecontaminationResult:
    """Search `inputs`, and write all files of the run to `output_directory`."""
    timer, corpus, shared = StageTimer(progress), Corpus.from_inputs(inputs), options.shared
    written_directories = list_written_directories(output_directory, shared.resources.work_dir)
    sources = open_benchmarks(options, written_directories)
    clean_paths = [path for source in sources for path in source.list_clean_paths()]
    with open_run_output(
        output_directory,
        corpus,
        shared.markers_only,
        timer,
        overwrite=shared.overwrite,
        command=COMMAND_NAME,
        table_paths=[layout.ITEMS_FILE],
        optional_paths=clean_paths,
        other_input_urls=[file.url for source in sources for file in source.files],
    ) as output:
        timer.start_interval("index_items")
        search = _Search.from_sources(corpus, sources, options)
        workload = Workload(search.compute_fingerprint(corpus), output_directory, corpus.size_bytes)
        result = run_with_executor(
            partial(search.run_pipeline, output), shared.resources, workload, timer
        )
        timer.start_interval("write_clean")
        for source, benchmark in zip(sources, search.benchmarks, strict=True):
            is_clean = np.zeros(len(benchmark.items), np.bool_)
            is_clean[result.get_clean_rows(benchmark.name)] = True
            source.write_clean(output, is_clean, shared.resources)
    result.stats["seconds"] = timer.get_seconds()
    save_stats(output_directory, result.stats)
    return result


def decontaminate_without_output(
    corpus: ReadableCorpus, options: DecontaminationOptions, progress: Progress
) -> DecontaminationResult:
    timer = StageTimer(progress)
    search = _Search.from_sources(corpus, open_benchmarks(options, ()), options)
    result = run_with_executor(
        partial(search.run_pipeline, None),
        options.shared.resources,
        Workload(input_bytes=corpus.size_bytes),
        timer,
    )
    result.stats["seconds"] = timer.get_seconds()
    return result


def apply_markers(
    saved_run: SavedRun, resources: Resources, progress: Progress, overwrite: bool = False
) -> DecontaminationResult:
    """Write `kept/` from a saved decontamination's markers."""
    keep, applied_run = write_kept_files(
        SavedDecontamination.from_saved_run(saved_run), resources, progress, overwrite
    )

    def get_page(**sampling: int) -> str:
        tables = applied_run.read_tables()
        return _rebuild_page(applied_run.corpus, applied_run.summary, tables, resources, **sampling)

    return DecontaminationResult(keep, applied_run.summary, applied_run.read_tables, get_page)


def _rebuild_page(
    corpus: ReadableCorpus,
    summary: Summary,
    tables: tuple[pa.Table, pa.Table],
    resources: Resources,
    **sampling: int,
) -> str:
    return run_with_executor(
        lambda executor: rebuild_match_page(executor, corpus, summary, tables, **sampling),
        resources,
        Workload(input_bytes=corpus.size_bytes),
    )


def _write_markers(output: StagedOutput, findings: Findings, markers: pa.Table) -> None:
    catalog = findings.catalog
    paths = list(layout.assign_marker_paths([file.name for file in catalog.files]).values())
    offsets = findings.matches.document.searchsorted(catalog.file_offsets).tolist()
    empty_file = encode_table(markers.slice(0, 0))
    for first in range(0, len(paths), _FILES_PER_WRITE):
        bounds = pairwise(offsets[first : first + _FILES_PER_WRITE + 1])
        files = [
            encode_table(markers.slice(start, stop - start)) if start < stop else empty_file
            for start, stop in bounds
        ]
        sizes = np.fromiter(map(len, files), np.int64, len(files))
        data = np.frombuffer(b"".join(files), np.uint8)
        output.write_files(paths[first : first + _FILES_PER_WRITE], data, compute_offsets(sizes))
