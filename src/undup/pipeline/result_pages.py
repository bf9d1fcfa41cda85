"""The pages of `Result.report`: that of the run, or another sample after reading again."""

from collections.abc import Callable

import pyarrow as pa

from undup.config.resources import Resources
from undup.config.rule import Rule
from undup.corpus.catalog import Catalog
from undup.engine.executor import Executor
from undup.engine.launcher import Workload, run_with_executor
from undup.errors import InputError
from undup.output.decision_tables import NO_OVERRIDES
from undup.output.saved_run import attach_index
from undup.output.summary import Summary
from undup.pipeline.run_artifacts import (
    ReadableCorpus,
    compute_content_checksum,
)
from undup.text.tokenize_batch import bind_tokenizer


def read_unchanged_catalog(
    corpus: ReadableCorpus, rule: Rule, expected_checksum: str, executor: Executor
) -> Catalog:
    catalog = corpus.read_catalog(executor, bind_tokenizer(rule.get_tokenizer_options()))
    if compute_content_checksum(catalog) != expected_checksum:
        raise InputError("The documents have changed since the run. Run undup again.")
    return catalog


def bind_pages(
    read_catalog: Callable[[Executor], Catalog],
    input_bytes: int,
    summary: Summary,
    get_tables: Callable[[], tuple[pa.Table, pa.Table]],
    get_default_page: Callable[[], str],
    resources: Resources,
) -> Callable[..., str]:
    """Return the function behind `Result.report`."""

    def get_page(**sampling: int) -> str:
        if not sampling:
            return get_default_page()
        return rebuild_result_page(
            lambda executor: attach_index(executor, read_catalog(executor), summary),
            input_bytes,
            summary,
            get_tables,
            resources,
            NO_OVERRIDES,
            **sampling,
        )

    return get_page


def rebuild_result_page(
    read_catalog: Callable[[Executor], Catalog],
    input_bytes: int,
    summary: Summary,
    get_tables: Callable[[], tuple[pa.Table, pa.Table]],
    resources: Resources,
    overrides: pa.Table,
    **sampling: int,
) -> str:
    from undup.pipeline.report_rebuild import rebuild_page

    tables = get_tables()
    return run_with_executor(
        lambda executor: rebuild_page(
            executor, read_catalog(executor), summary, tables, overrides, **sampling
        ),
        resources,
        Workload(input_bytes=input_bytes),
    )
