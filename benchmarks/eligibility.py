"""Measure how many duplicates the eligibility rule finds, of those that an exhaustive search does.

The exhaustive search takes its candidates from an index of every n-gram, and verifies them with the
default run's frequencies and guard. So the two differ only in which keepers are eligible.
"""

import argparse
from contextlib import closing
from dataclasses import replace

import numpy as np

from benchmarks.timing import format_markdown_table
from undup.config.options import Options
from undup.config.rule import Rule
from undup.corpus.corpus import Corpus
from undup.corpus.discovery.input_discovery import find_inputs
from undup.engine.dataset import Dataset
from undup.engine.executors.local_executor import LocalExecutor
from undup.engine.memory_plan import DEFAULT_TASK_MEMORY_BYTES
from undup.index.inverted_index import build_index
from undup.join.batch_resolver import BatchResolver
from undup.join.budget import get_search_budget
from undup.join.candidates import find_candidates
from undup.join.decision import find_duplicates
from undup.join.document_store import DocumentStore
from undup.join.resolution import DROPPED, UNPROVEN
from undup.join.verification import PairVerifier
from undup.kernels.arrays import U8
from undup.matching.parameters import SourceMatchParameters
from undup.schemas.document_metadata import DocumentMetadata
from undup.text.tokenize_batch import bind_tokenizer


def create_executor() -> closing[LocalExecutor]:
    return closing(LocalExecutor(task_memory_bytes=DEFAULT_TASK_MEMORY_BYTES))


def search_exhaustively(
    tokenized: Dataset, metadata: DocumentMetadata, rule: Rule, store: DocumentStore
) -> U8:
    """Return each document's state. `store` has the annotations of a default run."""
    unguarded_rule = replace(rule, guard="off")
    budget = get_search_budget(unguarded_rule)
    parameters = SourceMatchParameters.from_rule(
        rule, metadata.source_names, metadata.source_indices
    )
    with create_executor() as executor:
        index = build_index(executor, tokenized, metadata, unguarded_rule)
        candidates = find_candidates(executor, index, budget).dataset
        states = np.zeros(len(index.token_counts), np.uint8)
        states[candidates.read_column("unproven")] = UNPROVEN
        verifier = PairVerifier(executor, store, index.token_counts, parameters)
        BatchResolver(index, verifier, budget, states).resolve_candidates(candidates)
    return states


def measure_corpus(location: str) -> list[str]:
    options = Options.from_settings({})
    corpus = Corpus.from_inputs(find_inputs([location], [], options.reader_options, []))
    with create_executor() as executor:
        catalog = corpus.read_catalog(
            executor, bind_tokenizer(options.rule.get_tokenizer_options())
        )
        arguments = catalog.dataset, catalog.document_metadata, options.rule
        decisions, evidence = find_duplicates(executor, *arguments)
        states = search_exhaustively(*arguments, evidence.store)
    is_expected = states & DROPPED != 0
    expected_count, missed_count = is_expected.sum(), (is_expected & decisions.is_kept).sum()
    return [
        location,
        f"{expected_count:,}",
        f"{missed_count:,}",
        f"{1 - missed_count / max(expected_count, 1):.2%}",
        f"{(states == UNPROVEN).sum():,}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.eligibility", description=__doc__)
    parser.add_argument("corpora", metavar="CORPUS", nargs="+", help="must fit in memory")
    header = ["Corpus", "Exhaustive drops, copies aside", "Missed", "Found", "Exhaustive unproven"]
    print(format_markdown_table(header, [*map(measure_corpus, parser.parse_args().corpora)]))


if __name__ == "__main__":
    main()
