"""The search of a corpus, and its conversion to markers, the table of items and a summary."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from undup.config.decontamination import COMMAND_NAME, ContaminationRule
from undup.corpus.catalog import Catalog
from undup.decontamination.index import ItemIndex
from undup.decontamination.items import Benchmark, Item
from undup.decontamination.scanner import CHARACTER_COUNT_COLUMN, BatchScanner, Matches
from undup.engine.executor import Executor
from undup.kernels.arrays import I64, Array, Bools, compute_offsets
from undup.kernels.runs import mask_run_starts
from undup.output.checksum import CHECKSUM_KEY, compute_documents_checksum
from undup.output.columns import StringTable, wrap_booleans, wrap_numbers
from undup.output.decision_tables import LOCATION_FIELDS, LocationColumns
from undup.output.source_counts import reserve_source_memory
from undup.output.summary import FORMAT_VERSION, Summary, describe_bad_records
from undup.pipeline.run_artifacts import ReadableCorpus
from undup.version import VERSION

_ITEM_KEY_FIELDS = {"benchmark": pa.string(), "item": pa.int64(), "item_id": pa.string()}
MATCH_SCHEMA = pa.schema(
    {
        **LOCATION_FIELDS,
        **_ITEM_KEY_FIELDS,
        "score": pa.float64(),
        "start": pa.int64(),
        "stop": pa.int64(),
        "has_answer": pa.bool_(),
    }
)
ITEM_SCHEMA = pa.schema(
    {
        **_ITEM_KEY_FIELDS,
        "clean": pa.bool_(),
        "too_short": pa.bool_(),
        "generic": pa.bool_(),
        "documents": pa.int64(),
        **dict.fromkeys(("question", "choices", "answer"), pa.large_string()),
    }
)

LONG_QUESTION_WORDS = 30
SHORT_QUESTION_LIMITS, LONG_QUESTION_LIMITS = (20, 0.001), (50, 0.01)
"""A generic item is in more than this many distinct documents, and this fraction of the corpus."""


@dataclass(frozen=True)
class Findings:
    """Valid only while the executor of `catalog` is open."""

    corpus: ReadableCorpus
    benchmarks: Sequence[Benchmark]
    rule: ContaminationRule
    catalog: Catalog
    matches: Matches
    is_short: Bools
    is_generic: Bools

    @cached_property
    def dropped_documents(self) -> I64:
        return self.matches.document[mask_run_starts(self.matches.document)]

    def build_tables(self) -> tuple[pa.Table, pa.Table]:
        """Return the markers, and the table of all items."""
        items = [item for benchmark in self.benchmarks for item in benchmark.items]
        sizes = [len(benchmark.items) for benchmark in self.benchmarks]
        benchmark_indices, matches = np.repeat(np.arange(len(sizes)), sizes), self.matches
        has_id = np.array([item.id is not None for item in items])
        key_columns = [
            StringTable([each.name for each in self.benchmarks]).select_strings(benchmark_indices),
            wrap_numbers(np.arange(len(items)) - self._item_offsets[benchmark_indices], np.int64),
            _build_strings((item.id or "" for item in items), has_id).cast(pa.string()),
        ]
        marker_columns = [
            *LocationColumns(self.catalog).get_columns(matches.document),
            *(column.take(wrap_numbers(matches.item, np.int64)) for column in key_columns),
            wrap_numbers(matches.score, np.float64),
            wrap_numbers(matches.start, np.int64),
            wrap_numbers(matches.stop, np.int64),
            wrap_booleans(matches.has_answer),
        ]
        document_counts = self._count_by_item(matches.item)
        item_columns = [
            *key_columns,
            *map(wrap_booleans, (document_counts == 0, self.is_short, self.is_generic)),
            wrap_numbers(document_counts, np.int64),
            _build_strings(item.question for item in items),
            _build_strings("\n".join(item.choices) for item in items),
            _build_strings(item.answer for item in items),
        ]
        return (
            pa.Table.from_arrays(marker_columns, schema=MATCH_SCHEMA),
            pa.Table.from_arrays(item_columns, schema=ITEM_SCHEMA),
        )

    def build_summary(self, markers_only: bool) -> Summary:
        catalog = self.catalog
        return {
            "format_version": FORMAT_VERSION,
            "version": VERSION,
            "command": COMMAND_NAME,
            "markers_only": markers_only,
            CHECKSUM_KEY: compute_documents_checksum(self.dropped_documents, catalog.file_offsets),
            "rule": self.rule.to_dict(),
            "benchmarks": {
                benchmark.name: self._count_benchmark(index) | benchmark.describe_reading()
                for index, benchmark in enumerate(self.benchmarks)
            },
            **self._count_sources(),
            "text_fields": list(catalog.text_fields),
            "ignored_fields": list(catalog.ignored_fields),
            "bad_records": describe_bad_records(catalog),
            **self.corpus.to_dict(),
        }

    @cached_property
    def _item_offsets(self) -> I64:
        return compute_offsets(np.array([len(benchmark.items) for benchmark in self.benchmarks]))

    def _count_by_item(self, items: I64) -> I64:
        return np.bincount(items, minlength=len(self.is_short))

    def _count_benchmark(self, index: int) -> dict[str, Any]:
        start, stop = self._item_offsets[index : index + 2].tolist()
        matches = self.matches
        is_selected = (start <= matches.item) & (matches.item < stop)
        found_count = len(set(matches.item[is_selected].tolist()))
        return {
            "items": stop - start,
            "found": found_count,
            "percent_found": 100 * found_count / (stop - start),
            "found_with_answer": len(set(matches.item[is_selected & matches.has_answer].tolist())),
            "clean": stop - start - found_count,
            "too_short": int(self.is_short[start:stop].sum()),
            "generic": int(self.is_generic[start:stop].sum()),
            "documents": int(mask_run_starts(matches.document[is_selected]).sum()),
        }

    def _count_sources(self) -> Summary:
        metadata, dataset = self.catalog.document_metadata, self.catalog.dataset
        source_count, sources = len(metadata.source_names), metadata.source_indices
        characters, dropped = dataset.read_column(CHARACTER_COUNT_COLUMN), self.dropped_documents
        columns = {
            "documents": np.bincount(sources, None, source_count),
            "dropped": np.bincount(sources[dropped], None, source_count),
            "characters": np.bincount(sources, characters, source_count),
            "dropped_characters": np.bincount(sources[dropped], characters[dropped], source_count),
        }

        def sum_counts(start: int, stop: int) -> dict[str, Any]:
            counts = {key: int(column[start:stop].sum()) for key, column in columns.items()}
            percent = 100 * counts["dropped"] / counts["documents"] if counts["documents"] else None
            return counts | {"percent_of_source": percent}

        return {
            "total": sum_counts(0, source_count),
            "sources": {
                metadata.source_names[source]: sum_counts(source, source + 1)
                for source in np.flatnonzero(columns["documents"]).tolist()
            },
        }


def search_corpus(
    executor: Executor,
    corpus: ReadableCorpus,
    benchmarks: Sequence[Benchmark],
    index: ItemIndex,
    rule: ContaminationRule,
) -> Findings:
    # The items' texts are held twice: as strings, and in the table of items.
    text_bytes = sum(_estimate_bytes(item) for benchmark in benchmarks for item in benchmark.items)
    executor.reserve_driver_memory(index.size_bytes + 2 * text_bytes, "Indexing the benchmarks")
    catalog = corpus.read_catalog(executor, BatchScanner(index, rule.get_tokenizer_options()))
    reserve_source_memory(executor, len(catalog.document_metadata.source_names))
    matches = Matches.from_dataset(catalog.dataset)
    is_generic = _mask_generic_items(matches, index.word_counts, len(catalog), rule.max_matches)
    is_counted = matches.is_conclusive | ~is_generic[matches.item]
    matches = Matches._make(column[is_counted] for column in matches)
    return Findings(
        corpus, benchmarks, rule, catalog, matches, index.mask_short_items(), is_generic
    )


def _mask_generic_items(
    matches: Matches, word_counts: Array, document_count: int, max_matches: int | None
) -> Bools:
    """Count, for each item, the distinct documents in which its match is not conclusive."""
    items, hashes = (
        column[~matches.is_conclusive] for column in (matches.item, matches.content_hash)
    )
    order = np.lexsort((hashes, items))
    distinct_items = items[order][mask_run_starts(items[order], hashes[order])]
    short_limit, long_limit = (
        max_matches or max(count, fraction * document_count)
        for count, fraction in (SHORT_QUESTION_LIMITS, LONG_QUESTION_LIMITS)
    )
    limits = np.where(word_counts < LONG_QUESTION_WORDS, short_limit, long_limit)
    return np.bincount(distinct_items, minlength=len(word_counts)) > limits


def _estimate_bytes(item: Item) -> int:
    return sum(len(text) + 50 for text in (item.question, item.answer, *item.choices))


def _build_strings(strings: Iterable[str], is_valid: Bools | None = None) -> pa.Array:
    """Each lone surrogate becomes "?", which is a separator too."""
    encoded = [string.encode(errors="replace") for string in strings]
    offsets = compute_offsets(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    validity = None if is_valid is None else wrap_booleans(is_valid).buffers()[1]
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)
