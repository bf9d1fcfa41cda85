"""Building a run's page from its markers and held pairs, without a search."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from undup.corpus.catalog import Catalog
from undup.engine.executor import ColumnBatch, Executor
from undup.errors import UndupError
from undup.kernels.arrays import I64, compute_batch_boundaries, compute_offsets
from undup.matching.agreement import take_pairs
from undup.output.columns import wrap_numbers
from undup.output.migration import has_current_rule
from undup.output.overrides import exclude_override_markers
from undup.output.stored_decisions import StoredDecisions, find_invalid_measures
from undup.output.summary import Summary, parse_rule
from undup.pipeline.run_artifacts import get_page_memory
from undup.report.build import build_page
from undup.report.evidence import GuardInputs, SampleEvidence, StoredReasons
from undup.report.sample import DecisionSample, select_sample
from undup.text.fingerprints import FingerprintScheme
from undup.validation.query_ngrams import BYTES_PER_QUERY_TOKEN, build_query_table
from undup.validation.recount import CountedDocuments, recount_annotations, select_counted_documents
from undup.validation.tokenized_corpus import DocumentSubset, TokenizedCorpus


def rebuild_page(
    executor: Executor,
    catalog: Catalog,
    summary: Summary,
    tables: tuple[pa.Table, pa.Table],
    overrides: pa.Table,
    **sampling: int,
) -> str:
    """Return the page for `tables`, the run's markers and `held`.

    Under the current rule, each sampled pair is recomputed, and a difference raises UndupError.
    """
    stored_decisions = StoredDecisions.from_tables(
        [exclude_override_markers(tables[0])], tables[1], overrides
    )
    decisions = stored_decisions.to_decisions(
        catalog, catalog.dataset.read_column("text_character_count")
    )
    held, dropped_by_override = decisions.held, stored_decisions.locate_overrides(catalog).dropped
    is_obsolete = np.isin([held.document, held.keeper], dropped_by_override).any(axis=0)
    held_indices = np.flatnonzero(~is_obsolete)
    decisions = replace(decisions, held=take_pairs(held, held_indices))
    if any(find_invalid_measures(pairs).any() for pairs in (decisions.dropped, decisions.held)):
        raise UndupError("A marker has an invalid kind or measure. `undup verify` shows which.")
    rule, metadata = parse_rule(summary["rule"]), catalog.document_metadata
    token_counts = catalog.dataset.read_column("text_token_count")
    sample = select_sample(
        decisions, metadata, token_counts, memory_bytes=get_page_memory(executor), **sampling
    )
    basis: GuardInputs | StoredReasons
    if has_current_rule(summary):
        basis = _recount_sample(TokenizedCorpus(executor, catalog.dataset, metadata, rule), sample)
    else:
        held_reasons = (
            stored_decisions.held["reason"]
            .take(wrap_numbers(held_indices[sample.held_indices], np.int64))
            .to_pylist()
        )
        basis = StoredReasons(f"it matched rule {summary['rule']['name']}", held_reasons)
    records = catalog.fetch_texts(executor, sample.documents)
    texts = dict(zip(sample.documents.tolist(), records, strict=True))
    evidence = SampleEvidence(catalog, rule, sample, texts, basis)
    return build_page(summary, decisions, metadata, sample, evidence, overrides)


def _recount_sample(corpus: TokenizedCorpus, sample: DecisionSample) -> GuardInputs:
    """Count the paired documents' fingerprints, in one scan of the corpus per task."""
    executor, documents = corpus.executor, sample.documents
    annotations = [np.empty(0, np.uint16)] * len(documents)
    if len(sample.paired_documents):
        token_counts = corpus.token_counts[sample.paired_documents]
        boundaries = compute_batch_boundaries(
            token_counts, executor.large_task_memory_bytes // BYTES_PER_QUERY_TOKEN
        ).tolist()
        batches = [np.arange(start, stop) for start, stop in pairwise(boundaries)]
        subset = corpus.create_subset("sampled", sample.paired_documents)
        dataset = executor.map_tasks(
            "recount_ngrams",
            partial(
                _recount_batch,
                subset,
                select_counted_documents(corpus),
                FingerprintScheme.from_rule(corpus.rule),
            ),
            batches,
            task_memory_bytes=[
                BYTES_PER_QUERY_TOKEN * int(token_counts[batch].sum()) for batch in batches
            ],
        )
        by_document = np.split(
            dataset.read_column("annotations"), compute_offsets(dataset.read_column("sizes"))[1:-1]
        )
        for index, values in zip(
            documents.searchsorted(sample.paired_documents), by_document, strict=True
        ):
            annotations[index] = values
    return GuardInputs(
        annotations, corpus.metadata.source_indices[corpus.representatives[documents]]
    )


def _recount_batch(
    documents: DocumentSubset,
    counted_documents: CountedDocuments,
    scheme: FingerprintScheme,
    indices: I64,
) -> ColumnBatch:
    query_ngrams = build_query_table(documents.read_batch(indices), scheme)
    return {
        "annotations": recount_annotations(query_ngrams, counted_documents),
        "sizes": np.diff(query_ngrams.offsets),
    }
