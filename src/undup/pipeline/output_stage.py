"""The last stage: writing the kept files, markers, summary and page."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, TypeVar

from undup.corpus.annotation import build_annotation
from undup.corpus.corpus import Corpus
from undup.corpus.discovery.files import TABLE_FORMATS, File
from undup.engine.progress import Progress
from undup.errors import InputError, UndupError
from undup.kernels.arrays import I64, U8
from undup.output.input_identity import check_same_inputs
from undup.output.markers import WriteMarkersStage
from undup.output.reason_column import ReasonColumn
from undup.output.stats import StageTimer
from undup.output.summary import Summary, iterate_encoded_chunks
from undup.pipeline.run_artifacts import RunArtifacts
from undup.redaction import redact_url
from undup.storage import layout
from undup.storage import paths as storage
from undup.storage.atomic_output import open_output
from undup.storage.manifest import DirectoryScan
from undup.storage.staging import StagedOutput

Value = TypeVar("Value")


@contextmanager
def open_run_output(
    output_directory: str,
    corpus: Corpus,
    markers_only: bool,
    progress: Progress,
    *,
    overwrite: bool = False,
    command: str = "run",
    table_paths: Sequence[str] = (layout.HELD_FILE, layout.CLUSTERS_FILE),
    optional_paths: Sequence[str] = (),
    other_input_urls: Sequence[str] = (),
) -> Iterator[StagedOutput]:
    """Open OUT for all files of a run, which replace those of an earlier run of the same inputs.

    `table_paths` and `optional_paths` are the files that only this `command` writes.
    """
    inputs = _list_input_files(corpus)
    names = list(layout.assign_marker_paths([file.name for file in inputs]).values())
    names += [] if markers_only else _list_kept_paths(corpus)
    names += [*optional_paths, *table_paths, layout.REPORT_FILE, layout.SUMMARY_FILE]

    def check_existing_files(scan: DirectoryScan) -> None:
        if not overwrite:
            check_same_inputs(output_directory, layout.SUMMARY_FILE, corpus, command)
            _check_no_overrides(scan)
        scan.check_conflicts(names)
        if paths := scan.unmanaged_files:
            location = redact_url(storage.join_path(output_directory, paths[0]))
            suffix = f", as will {len(paths) - 1:,} more" if len(paths) > 1 else ""
            progress.show_message(f"{location} is not undup's, and will stay{suffix}.")

    with open_output(
        output_directory,
        names,
        layout.RUN_OUTPUT_NAMES,
        {*_list_optional_paths(inputs), *optional_paths},
        input_urls=[*_list_input_urls(corpus), *other_input_urls],
        overwrite=overwrite,
        on_scan=check_existing_files,
        on_stage=progress.start_interval
        if isinstance(progress, StageTimer)
        else lambda stage_name: None,
    ) as output:
        try:
            yield output
        except UndupError as error:
            if storage.path_exists(
                storage.join_path(storage.make_absolute(output_directory), layout.SUMMARY_FILE)
            ):
                error.add_note(f"{output_directory} still holds the earlier run, unchanged.")
            raise


def open_kept_output(
    output_directory: str, corpus: Corpus, *, overwrite: bool = False
) -> AbstractContextManager[StagedOutput]:
    """Open OUT for adding the kept documents to a run."""
    return open_output(
        output_directory,
        [*_list_kept_paths(corpus), layout.SUMMARY_FILE],
        optional=_list_optional_paths(_list_input_files(corpus)),
        input_urls=_list_input_urls(corpus),
        overwrite=overwrite,
    )


def open_overridden_output(
    output_directory: str, corpus: Corpus, marker_paths: Collection[str], *, overwrite: bool
) -> AbstractContextManager[StagedOutput]:
    """Open OUT for replacing the files that overrides change. Unwritten marker files stay."""
    optional_paths = [*marker_paths, layout.OVERRIDES_FILE]
    required_paths = [layout.CLUSTERS_FILE, layout.REPORT_FILE, layout.SUMMARY_FILE]
    return open_output(
        output_directory,
        [*_list_kept_paths(corpus), *optional_paths, *required_paths],
        (layout.SUMMARY_FILE, layout.OVERRIDES_FILE, layout.KEPT_DIRECTORY),
        {*_list_optional_paths(_list_input_files(corpus)), *optional_paths},
        input_urls=_list_input_urls(corpus),
        overwrite=overwrite,
    )


def _check_no_overrides(scan: DirectoryScan) -> None:
    if layout.OVERRIDES_FILE in scan.managed_files:
        location = redact_url(storage.join_path(scan.output_directory, layout.OVERRIDES_FILE))
        raise InputError(
            f"A new run would discard the overrides in {location}. Choose another OUT, to which "
            "`undup apply` can apply that file, or use --overwrite to discard them."
        )


@dataclass(frozen=True)
class KeptFileWriter:
    """The `OutputOpener` that writes to `kept/`."""

    output: StagedOutput

    def __call__(self, file: File) -> AbstractContextManager[BinaryIO]:
        return self.output.open_writer(layout.get_kept_path(file.name))

    def write_all(self, files: Sequence[File], data: U8, offsets: I64) -> None:
        names = [layout.get_kept_path(file.name) for file in files]
        self.output.write_files(names, data, offsets)


def write_run(
    artifacts: RunArtifacts, summary: Summary, output: StagedOutput, timer: StageTimer
) -> tuple[str, ReasonColumn]:
    """Write the run's files, and return the page's HTML and the reasons.

    A driver thread builds the summary and the page while the executor writes the kept documents.
    """
    storage.invalidate_hub_listings()  # Writing checks that no input has changed.
    executor, catalog = artifacts.executor, artifacts.catalog
    write_kept = partial(
        catalog.write_kept,
        executor,
        artifacts.decisions.is_kept,
        KeptFileWriter(output),
        annotation=build_annotation(summary["annotate"], artifacts.decisions.dropped.keeper),
    )
    writes_kept = not summary["markers_only"]
    # Fetching the sample separately would decode archives and tables once more.
    samples_while_writing = writes_kept and any(
        file.compression or file.format in TABLE_FORMATS for file in catalog.files
    )
    with _DriverThread(is_inline=executor.worker_count == 1) as thread:
        wait_for_summary = thread.start_task(partial(write_summary, output, summary))
        texts = (
            write_kept(artifacts.list_required_texts())
            if samples_while_writing
            else artifacts.fetch_texts()
        )
        get_reasons = thread.start_task(partial(artifacts.build_reasons, texts))
        get_page = thread.start_task(lambda: artifacts.bind_page(summary, texts)())
        if writes_kept and not samples_while_writing:
            write_kept()
        timer.start_interval("quote_reasons")
        reasons = get_reasons()
        executor.run_stage(WriteMarkersStage(output, catalog, artifacts.decisions, reasons))
        timer.start_interval("write_page")
        wait_for_summary()
        html = get_page()
    output.write_file(layout.REPORT_FILE, html.encode())
    return html, reasons


def write_summary(output: StagedOutput, summary: Summary) -> None:
    with output.open_writer(layout.SUMMARY_FILE) as file:
        file.writelines(iterate_encoded_chunks(summary))


class _DriverThread(ThreadPoolExecutor):
    """With `is_inline`, tasks run when their result is needed, so that the run uses one core."""

    def __init__(self, *, is_inline: bool) -> None:
        super().__init__(1, "undup-writer")
        self._is_inline = is_inline

    def start_task(self, task: Callable[[], Value]) -> Callable[[], Value]:
        """Return a function that waits for `task` and returns its result."""
        return task if self._is_inline else self.submit(task).result

    def __exit__(self, *_: object) -> None:
        self.shutdown(cancel_futures=True)


def _list_input_files(corpus: Corpus) -> list[File]:
    return [file for file in corpus.files if not file.is_reference]


def _list_input_urls(corpus: Corpus) -> list[str]:
    """Include the references, whose text appears in the page."""
    return [file.url for file in (*corpus.files, *corpus.companions)]


def _list_kept_paths(corpus: Corpus) -> list[str]:
    return [
        layout.get_kept_path(file.name) for file in (*_list_input_files(corpus), *corpus.companions)
    ]


def _list_optional_paths(files: Sequence[File]) -> set[str]:
    """A text file that is dropped leaves no kept file."""
    return {layout.get_kept_path(file.name) for file in files if file.format == "text"}
