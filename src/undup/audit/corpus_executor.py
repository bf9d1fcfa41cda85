"""The first step of both `flag` and `audit`: start an executor, and read the corpus on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from undup.audit.corpus_result_types import InputProvenance
from undup.config.options import Options
from undup.config.rule import TokenizerOptions
from undup.corpus.catalog import Catalog
from undup.corpus.corpus import Corpus, open_corpus
from undup.engine.executor import Executor
from undup.engine.launcher import Workload, run_with_executor
from undup.engine.progress import Progress
from undup.engine.spill_directory import list_written_directories
from undup.output.input_identity import check_same_inputs
from undup.redaction import redact_url
from undup.report.number_formats import format_count
from undup.text.tokenize_batch import bind_tokenizer

_Output = TypeVar("_Output")


@dataclass(frozen=True)
class CorpusRequest:
    inputs: Sequence[str]
    output_directory: str
    options: Options
    progress: Progress

    @cached_property
    def corpus(self) -> Corpus:
        excluded = list_written_directories(self.output_directory, self.options.resources.work_dir)
        return open_corpus(self.inputs, (), self.options.reader_options, excluded)

    @property
    def input_urls(self) -> list[str]:
        return [file.url for file in self.corpus.files]

    def check_replaceable(self, summary_name: str) -> None:
        """Raise `InputError` if OUT has a result of other inputs, unless `overwrite` is set."""
        if not self.options.overwrite:
            check_same_inputs(self.output_directory, summary_name, self.corpus)


def execute_on_corpus(
    request: CorpusRequest,
    tokenizer_options: TokenizerOptions,
    analyze_corpus: Callable[[Executor, Catalog], _Output],
) -> tuple[_Output, InputProvenance]:
    """Return the result of `analyze_corpus`, and the lists of files read and skipped.

    A corrupt spill file repeats the call. Nothing is resumed, so the spill files of an
    unfinished run in the same output directory are not touched.
    """
    corpus = request.corpus

    def run_pipeline(executor: Executor) -> tuple[_Output, InputProvenance]:
        catalog = corpus.read_catalog(executor, bind_tokenizer(tokenizer_options))
        if bad_records := catalog.bad_records:
            request.progress.show_message(
                f"Skipped {format_count(len(bad_records), 'bad record')}. "
                f"The first: {bad_records.examples[0].message}"
            )
        return analyze_corpus(executor, catalog), {
            "bad_records": len(bad_records),
            "text_fields": catalog.text_fields,
            "inputs": [
                {"file": file.name, "url": redact_url(file.url), "size": file.size}
                for file in corpus.files
            ],
            "listed_inputs": [redact_url(location) for location in corpus.listed_locations],
            "passed_over": corpus.to_dict()["passed_over"],
        }

    workload = Workload(input_bytes=corpus.size_bytes)
    return run_with_executor(run_pipeline, request.options.resources, workload, request.progress)
