"""The index of every n-gram, and the columns of its documents that the audit reads."""

import numpy as np

from undup.config.rule import Rule
from undup.engine.dataset import Dataset, ShardRanges
from undup.engine.executor import Executor
from undup.index.inverted_index import InvertedIndex, build_index
from undup.index.partitions import DocumentReader
from undup.index.ranking import COUNTS_IN_SOURCE
from undup.kernels.arrays import Bools
from undup.schemas.document_metadata import DocumentMetadata

_BYTES_PER_DOCUMENT = 120


def build_ngram_index(
    executor: Executor, tokenized: Dataset, metadata: DocumentMetadata, ngram: int
) -> InvertedIndex:
    document_count = len(metadata.source_indices)
    executor.reserve_driver_memory(
        _BYTES_PER_DOCUMENT * document_count, f"Auditing {document_count:,} documents"
    )
    return build_index(executor, tokenized, metadata, Rule(ngram=ngram, guard="off"))


def mask_blank_documents(index: InvertedIndex) -> Bools:
    is_blank: Bools = index.tokenized.read_column("text_content_hash")[::2] == 0
    return is_blank


def mask_distinct_documents(index: InvertedIndex) -> Bools:
    """Mask one copy of each text in each source."""
    is_distinct = np.logical_not(mask_blank_documents(index))
    is_distinct[index.copies.documents] = index.copies.attributes & COUNTS_IN_SOURCE != 0
    return is_distinct


def read_token_ranges(index: InvertedIndex) -> ShardRanges:
    reader = DocumentReader.from_dataset(index.tokenized)
    return reader.read_token_ranges(slice(0, len(index.token_counts)))
