"""`undup flag`: read a corpus, apply both gates, and write flags.parquet and flags.json."""

import json
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from undup.audit.corpus_executor import CorpusRequest, execute_on_corpus
from undup.audit.flag.bigrams import BIGRAM_BYTES_PER_CHARACTER, check_bigram_limits, flag_bigrams
from undup.audit.flag.duplicate_groups import DuplicateGroups
from undup.audit.flag.result_types import FlagCounts, FlagSummary
from undup.audit.flag.token_ngrams import flag_words
from undup.audit.flag.verdicts import (
    BYTES_PER_LISTED_PAIR,
    FIRES,
    VERDICT_NAMES,
    ListedPairs,
    VerdictAccumulator,
)
from undup.audit.ngram_index import build_ngram_index
from undup.audit.serialization import AUDIT_FORMAT_VERSION
from undup.config.audit_settings import FlagSettings
from undup.corpus.catalog import Catalog
from undup.engine.executor import Executor
from undup.output.columns import StringTable, wrap_booleans, wrap_numbers
from undup.output.decision_tables import LOCATION_FIELDS, LocationColumns
from undup.report.number_formats import format_count
from undup.storage.atomic_output import open_output
from undup.storage.staging import StagedOutput

FLAG_PAIRS_FILE = "flags.parquet"
_SUMMARY_FILE = "flags.json"
_ROWS_PER_BATCH = 1 << 16
_SCHEMA = pa.schema(
    {
        **LOCATION_FIELDS,
        **{f"other_{name}": data_type for name, data_type in LOCATION_FIELDS.items()},
        "dice": pa.float64(),
        "shared": pa.int32(),
        "residue": pa.int32(),
        "verdict": pa.string(),
        "fires": pa.bool_(),
    }
)


def run_flag(request: CorpusRequest, settings: FlagSettings) -> FlagSummary:
    """Write the pairs and their summary, and return the summary."""
    with open_output(
        request.output_directory,
        [FLAG_PAIRS_FILE, _SUMMARY_FILE],
        input_urls=request.input_urls,
        overwrite=request.options.overwrite,
    ) as output:
        request.check_replaceable(_SUMMARY_FILE)
        counts, provenance = execute_on_corpus(
            request, settings.get_tokenizer_options(), partial(_flag_corpus, output, settings)
        )
        summary: FlagSummary = {**counts, **provenance}
        output.write_file(_SUMMARY_FILE, f"{json.dumps(summary, indent=2)}\n".encode())
    return summary


def _flag_corpus(
    output: StagedOutput, settings: FlagSettings, executor: Executor, catalog: Catalog
) -> FlagCounts:
    verdicts, metadata = _compute_verdicts(executor, catalog, settings), catalog.document_metadata
    pair_count = verdicts.listed_count
    executor.reserve_driver_memory(
        BYTES_PER_LISTED_PAIR * pair_count, f"Listing {pair_count:,} pairs"
    )
    with output.open_writer(FLAG_PAIRS_FILE) as file:
        _write_pairs(file, verdicts.list_pairs(), LocationColumns(catalog))
    *source_counts, total = verdicts.count_by_source(metadata.source_indices)
    return {
        "format_version": AUDIT_FORMAT_VERSION,
        "settings": settings.to_dict(),
        "listed": pair_count,
        "notes": _list_notes(verdicts.groups, metadata.source_names, settings),
        "total": total,
        "sources": dict(zip(metadata.source_names, source_counts, strict=True)),
    }


def _compute_verdicts(
    executor: Executor, catalog: Catalog, settings: FlagSettings
) -> VerdictAccumulator:
    metadata = catalog.document_metadata
    if settings.units == "words":
        index = build_ngram_index(executor, catalog.dataset, metadata, settings.ngram)
        return flag_words(executor, index, settings)
    character_counts = catalog.dataset.read_column("text_character_count")
    check_bigram_limits(character_counts)
    executor.reserve_driver_memory(
        BIGRAM_BYTES_PER_CHARACTER * int(character_counts.sum()), "Comparing by bigrams"
    )
    texts = catalog.fetch_texts(executor, np.arange(len(character_counts)))
    return flag_bigrams(texts, metadata, settings)


def _write_pairs(file: BinaryIO, pairs: ListedPairs, locations: LocationColumns) -> None:
    verdict_names = StringTable(VERDICT_NAMES)
    with pq.ParquetWriter(file, _SCHEMA, store_schema=False) as writer:
        for start in range(0, len(pairs.later), _ROWS_PER_BATCH):
            rows = slice(start, start + _ROWS_PER_BATCH)
            columns = [
                *locations.get_columns(pairs.later[rows].astype(np.int64)),
                *locations.get_columns(pairs.earlier[rows].astype(np.int64)),
                wrap_numbers(pairs.dice[rows], np.float64),
                wrap_numbers(pairs.shared_counts[rows], np.int32),
                wrap_numbers(pairs.residues[rows], np.int32),
                verdict_names.select_strings(pairs.verdicts[rows]),
                wrap_booleans(pairs.verdicts[rows] <= FIRES),
            ]
            writer.write_table(pa.Table.from_arrays(columns, schema=_SCHEMA))


def _list_notes(
    groups: DuplicateGroups, source_names: tuple[str, ...], settings: FlagSettings
) -> list[str]:
    """Describe the cases in which the result differs from what θ, τ and r alone suggest."""
    if settings.level == "none":
        return []
    notes, framing, is_per_source = [], settings.framing, settings.level == "source"
    populations = np.unique(groups.text_ids << 32 | groups.source * is_per_source) & 0xFFFFFFFF
    small = np.flatnonzero(np.bincount(populations) * framing.share < framing.minimum)
    if len(small):
        scope = (
            f"{format_count(len(small), 'source')}, such as {source_names[small[0]]!r},"
            if is_per_source
            else "the corpus"
        )
        notes.append(
            f"in {scope} a share of {framing.share} is fewer than {framing.minimum} documents, so "
            f"a unit is frame only when {framing.minimum} have it (--frame-min)."
        )
    if settings.units == "bigrams":
        notes.append(
            "a bigram frame absorbs most of any ordinary text, so edited reposts often do not "
            "fire. Word units are safer."
        )
    return notes
