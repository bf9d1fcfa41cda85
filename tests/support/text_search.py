"""Runs the index and the join on a list of texts, without readers or writers."""

from collections.abc import Collection, Sequence

import numpy as np

from undup.audit.ngram_index import build_ngram_index
from undup.config.rule import Rule
from undup.engine.dataset import Dataset
from undup.engine.executor import Executor
from undup.engine.executors.local_executor import LocalExecutor
from undup.index.inverted_index import InvertedIndex
from undup.join.budget import SearchBudget
from undup.join.decision import find_duplicates
from undup.schemas.decisions import Decisions
from undup.schemas.document_metadata import DocumentMetadata, number_evaluation_splits
from undup.schemas.texts import Text, Texts
from undup.text.tokenize_batch import tokenize_batch

_BATCH_SIZE = 2000


def deduplicate_texts(
    texts: Sequence[Text],
    sources: Sequence[str] | None = None,
    rule: Rule | None = None,
    reference: Collection[int] = (),
    budget: SearchBudget | None = None,
    splits: Sequence[str | None] = (),
    executor: Executor | None = None,
) -> Decisions:
    executor, rule = executor or LocalExecutor(), rule or Rule()
    tokenized, metadata = tokenize_corpus(executor, texts, sources, rule, reference, splits)
    return find_duplicates(executor, tokenized, metadata, rule, budget)[0]


def index_texts(executor: Executor, texts: Sequence[Text], sources: Sequence[str]) -> InvertedIndex:
    """Return the audit's index of every 3-gram."""
    return build_ngram_index(executor, *tokenize_corpus(executor, texts, sources, Rule()), ngram=3)


def tokenize_corpus(
    executor: Executor,
    texts: Sequence[Text],
    sources: Sequence[str] | None,
    rule: Rule,
    reference: Collection[int] = (),
    splits: Sequence[str | None] = (),
) -> tuple[Dataset, DocumentMetadata]:
    names: dict[str, int] = {}
    labels = [""] * len(texts) if sources is None else sources
    source_indices = np.array([names.setdefault(label, len(names)) for label in labels], np.int32)
    is_reference = np.isin(np.arange(len(texts)), list(reference))
    runs = list(zip(splits, labels, strict=False))
    evaluation_splits = number_evaluation_splits(runs, np.ones(len(runs), np.int64))
    metadata = DocumentMetadata(source_indices, is_reference, tuple(names), evaluation_splits)
    batches = [texts[start : start + _BATCH_SIZE] for start in range(0, len(texts), _BATCH_SIZE)]
    tokenized = executor.map_tasks(
        "read",
        lambda batch: tokenize_batch(Texts.from_strings(batch), rule.get_tokenizer_options()),
        batches,
    )
    return tokenized, metadata
