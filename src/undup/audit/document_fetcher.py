"""Random access to the texts and locations of the few documents that the audit reads twice."""

from itertools import pairwise

from undup.config.rule import TokenizerOptions
from undup.corpus.catalog import Catalog
from undup.engine.executor import Executor
from undup.kernels.arrays import I64, compute_batch_boundaries
from undup.report.highlighting import join_segments
from undup.text.markup import get_matched_text

_MAX_BYTES_PER_CHARACTER = 4


class DocumentFetcher:
    def __init__(
        self, executor: Executor, catalog: Catalog, tokenizer_options: TokenizerOptions
    ) -> None:
        self._tokenizer_options = tokenizer_options
        self._executor, self._catalog = executor, catalog
        self.character_counts = catalog.dataset.read_column("text_character_count")

    def fetch_texts(self, documents: I64, max_characters: int | None = None) -> list[str]:
        """Return the texts as they are matched. Each batch is truncated before more are read."""
        batch_characters = self._executor.large_task_memory_bytes // _MAX_BYTES_PER_CHARACTER
        boundaries = compute_batch_boundaries(self.character_counts[documents], batch_characters)
        return [
            join_segments(get_matched_text(text, self._tokenizer_options))[:max_characters]
            for start, stop in pairwise(boundaries)
            for text in self._catalog.fetch_texts(self._executor, documents[start:stop])
        ]

    def get_locations(self, documents: I64) -> list[tuple[str, int]]:
        """Return each document's file name and row."""
        file_indices, rows = self._catalog.locate_documents(documents)
        return [
            (self._catalog.files[file_index].name, int(row))
            for file_index, row in zip(file_indices, rows, strict=True)
        ]
