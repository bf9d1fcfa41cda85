"""Verification: compares candidate pairs on their full texts, in batches that fetch the tokens."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from undup.engine.dataset import ColumnBatch
from undup.engine.executor import Executor
from undup.engine.stage import Stage
from undup.join.document_store import BatchReader, DocumentStore
from undup.join.pair_batches import generate_batches
from undup.kernels.arrays import I32, I64, U8, compute_offsets
from undup.matching.comparison import Comparisons
from undup.matching.keeper_scan import COMPARISON_BYTES_PER_TOKEN
from undup.matching.pair_comparison import search_pairs
from undup.matching.parameters import SourceMatchParameters


class VerifiedPairs(NamedTuple):
    verdicts: U8
    measured_pairs: I64
    """The indices of the pairs that `measures` describes. See `search_pairs`."""
    measures: Comparisons


class _VerifyTask(NamedTuple):
    documents: I64
    keepers: I64
    source_indices: I32
    """Of the documents."""
    max_token_count: int
    reader: BatchReader


@dataclass
class _VerifyStage(Stage[_VerifyTask]):
    name: str
    source_parameters: SourceMatchParameters
    skips_dropped: bool
    tasks: list[_VerifyTask]

    def estimate_memory_bytes(self, task: _VerifyTask) -> int:
        return COMPARISON_BYTES_PER_TOKEN * task.max_token_count

    def run_task(self, task: _VerifyTask) -> ColumnBatch:
        batch, ids = task.reader.read_batch(), np.sort(task.reader.locator.documents)
        documents, keepers = ids.searchsorted(task.documents), ids.searchsorted(task.keepers)
        source_indices = np.zeros(len(ids), np.int32)
        source_indices[documents] = task.source_indices
        parameters = self.source_parameters._replace(source_indices=source_indices)
        verdicts, measured_pairs, measures = search_pairs(
            batch, documents, keepers, parameters, self.skips_dropped
        )
        return {"verdicts": verdicts, "measured_pairs": measured_pairs, **measures._asdict()}


@dataclass(frozen=True)
class PairVerifier:
    executor: Executor
    store: DocumentStore
    token_counts: I32
    source_parameters: SourceMatchParameters

    def verify_pairs(
        self, name: str, documents: I64, keepers: I64, skips_dropped: bool = False
    ) -> VerifiedPairs:
        """Run `search_pairs` as the stage `name`, on pairs of ids that are grouped by document."""
        executor, token_counts = self.executor, self.token_counts
        batches = [*generate_batches(documents, keepers, token_counts, executor.task_memory_bytes)]
        readers = self.store.prepare_readers(
            executor, name, [batch.document_ids for batch in batches]
        )
        source_indices = self.source_parameters.source_indices.take(documents)
        tasks = [
            _VerifyTask(
                documents.take(pairs),
                keepers.take(pairs),
                source_indices.take(pairs),
                int(token_counts.take(document_ids).max()),
                reader,
            )
            for (pairs, document_ids), reader in zip(batches, readers, strict=True)
        ]
        order = np.concatenate([batch.pairs for batch in batches])
        offsets = compute_offsets(np.array([len(batch.pairs) for batch in batches]))
        parameters = self.source_parameters.select_documents(slice(0))
        dataset = executor.run_stage(_VerifyStage(name, parameters, skips_dropped, tasks))
        verdicts = np.empty(len(order), np.uint8)
        verdicts[order] = dataset.read_column("verdicts")
        batch_starts = np.repeat(offsets[:-1], dataset.get_shard_lengths("measured_pairs"))
        return VerifiedPairs(
            verdicts,
            order.take(batch_starts + dataset.read_column("measured_pairs")),
            Comparisons(*map(dataset.read_column, Comparisons._fields)),
        )
