"""The audit of a user's corpus: exact word frames first, then templates, then a sample."""

from functools import partial
from typing import cast

import numpy as np

from undup.audit.corpus_result_types import CorpusMeasurements, RecordedSettings, SourceResult
from undup.audit.dilution import compute_blind_band, compute_dilution_points
from undup.audit.document_fetcher import DocumentFetcher
from undup.audit.frame_runs import find_frame_runs
from undup.audit.frequency_table import FrequencyTable, build_frequency_table
from undup.audit.injection_design import list_framings
from undup.audit.ngram_index import mask_distinct_documents
from undup.audit.sample_audit import SampleAudit
from undup.audit.sampling import (
    MAX_SAMPLED_CHARACTERS,
    SAMPLE_BYTES_PER_CHARACTER,
    StratifiedSample,
    sample_stratum,
)
from undup.audit.serialization import AUDIT_FORMAT_VERSION
from undup.audit.templates import find_templates
from undup.config.audit_settings import AuditSettings
from undup.engine.executor import Executor
from undup.engine.memory_plan import release_unused_memory
from undup.index.inverted_index import InvertedIndex
from undup.kernels.arrays import compute_offsets
from undup.version import VERSION


def audit_corpus(
    executor: Executor, index: InvertedIndex, fetcher: DocumentFetcher, settings: AuditSettings
) -> CorpusMeasurements:
    loosest_framing = list_framings(settings.framing)[0]
    table = build_frequency_table(executor, index, settings.framing, loosest_framing, consume=True)
    source_sizes = table.sizes.per_source
    largest_first = np.argsort(-source_sizes, kind="stable").tolist()
    shown_sources = [
        source for source in largest_first[: settings.max_sources] if source_sizes[source]
    ]
    results = _measure_word_frames(table, index, settings)
    runs = find_frame_runs(table, index, fetcher, shown_sources, settings)
    templates = find_templates(executor, index, runs, table.sizes, settings)
    del runs
    for source in shown_sources:
        results[source]["templates"] = templates[source]
    sample = _draw_sample(index, fetcher, shown_sources, settings)
    character_count = sum(map(len, sample.texts + sample.other_texts))
    executor.reserve_driver_memory(
        SAMPLE_BYTES_PER_CHARACTER * character_count, "The sample, which --sample can make smaller"
    )
    release_unused_memory()
    load_frequencies = partial(table.load_frequencies, "look_up_sample")
    sampled = SampleAudit(sample, table.sizes, load_frequencies, settings).run_instruments()
    for source, (bigram_frames, flags) in sampled.sources.items():
        results[source]["bigrams"], results[source]["flags"] = bigram_frames, flags
    recorded_settings = settings.to_dict() | {"sampled_characters": MAX_SAMPLED_CHARACTERS}
    return {
        "format_version": AUDIT_FORMAT_VERSION,
        "subject": "corpus",
        "version": VERSION,
        "settings": cast(RecordedSettings, recorded_settings),
        "documents": len(index.token_counts),
        "distinct": table.sizes.corpus,
        "sources": {
            index.metadata.source_names[source]: results[source] for source in largest_first
        },
        "flags": sampled.flags,
        "nulls": sampled.nulls,
    }


def _measure_word_frames(
    table: FrequencyTable, index: InvertedIndex, settings: AuditSettings
) -> list[SourceResult]:
    """Return the exact results of every source, by source index."""
    sizes, nesting, dilution = table.sizes, table.read_nesting(), table.read_dilution()
    points = compute_dilution_points(table.read_plotted_rows(), settings.framing)
    shares = sizes.shares
    document_counts = np.bincount(index.metadata.source_indices, minlength=len(sizes.per_source))
    return [
        {
            "documents": int(document_counts[source]),
            "distinct": int(sizes.per_source[source]),
            "share": float(shares[source]),
            "blind_band": compute_blind_band(sizes, source, settings.framing),
            "words": {
                "sampled": False,
                "nesting": nesting.to_row(source),
                "dilution": {**dilution.to_row(source), "points": points[source]},
            },
        }
        for source in range(len(document_counts))
    ]


def _draw_sample(
    index: InvertedIndex, fetcher: DocumentFetcher, sources: list[int], settings: AuditSettings
) -> StratifiedSample:
    """Sample distinct texts, with a stratum for each of `sources` and one for all the others."""
    document_sources, distinct = (
        index.metadata.source_indices,
        np.flatnonzero(mask_distinct_documents(index)),
    )
    stratum_by_source = np.full(len(index.metadata.source_names), len(sources))
    stratum_by_source[sorted(sources)] = np.arange(len(sources))
    strata = stratum_by_source[document_sources[distinct]]
    boundaries = compute_offsets(np.bincount(strata, minlength=len(sources) + 1))[1:-1]
    *source_samples, other_documents = (
        sample_stratum(members, fetcher.character_counts, len(sources), settings)
        for members in np.split(distinct[np.argsort(strata, kind="stable")], boundaries)
    )
    documents = np.concatenate(source_samples)
    texts = fetcher.fetch_texts(np.append(documents, other_documents), MAX_SAMPLED_CHARACTERS)
    return StratifiedSample(
        texts[: len(documents)], document_sources[documents], texts[len(documents) :]
    )
