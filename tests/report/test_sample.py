from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from undup.report.sample import select_sample
from undup.schemas.decisions import Decisions
from undup.schemas.document_metadata import DocumentMetadata


def generate_run(source_count, dropped_count, held_count=0):
    """Return `select_sample`'s positional arguments, with skewed sources and kinds."""
    generator, document_count = np.random.default_rng(0), 2 * (dropped_count + held_count)
    sources = (source_count * generator.random(document_count) ** 2).astype(np.int32)

    def generate_pairs(documents):
        kinds = generator.choice(4, len(documents), p=[0.85, 0.05, 0.05, 0.05]).astype(np.uint8)
        return SimpleNamespace(
            document=documents,
            keeper=documents - 1,
            kind=kinds,
            reason=kinds,
            containment=np.ones(len(documents)),
        )

    documents, lengths = np.arange(1, document_count, 2), np.full(document_count, 1000)
    dropped, held = map(generate_pairs, np.split(documents, [dropped_count]))
    names = tuple(map(str, range(source_count)))
    metadata = DocumentMetadata(sources, np.zeros(document_count, bool), names)
    return Decisions(dropped, held, None, None, lengths, 0), metadata, lengths // 5


def count_drops_by_source(decisions, metadata, indices):
    return Counter(metadata.source_indices[decisions.dropped.document[indices]])


@pytest.mark.parametrize("source_count", [1, 13, 300, 1500])
def test_sample_fills_size_and_covers_every_source(source_count):
    decisions, metadata, token_counts = generate_run(source_count, 20_000, 5_000)
    sample = select_sample(decisions, metadata, token_counts)
    available = count_drops_by_source(decisions, metadata, slice(None))
    sampled = count_drops_by_source(decisions, metadata, sample.dropped_indices)
    assert set(sampled) == set(available)
    assert len(set(sample.dropped_indices)) == len(sample.dropped_indices)
    assert (len(sample.dropped_indices), len(sample.held_indices)) == (
        max(800, len(available)),
        200,
    )
    assert max(sampled.values()) - min(sampled.values()) <= 1


@pytest.mark.parametrize(
    ("available", "expected"), [((30, 5000), (30, 970)), ((5000, 30), (970, 30)), ((7, 9), (7, 9))]
)
def test_drops_and_held_pairs_fill_each_others_quota(available, expected):
    sample = select_sample(*generate_run(3, *available))
    assert (len(sample.dropped_indices), len(sample.held_indices)) == expected


def test_per_source_limits_sample():
    sample = select_sample(*generate_run(3, 1000, 1000), per_source=5)
    assert (len(sample.dropped_indices), len(sample.held_indices)) == (15, 9)


def test_sample_covers_every_kind_and_depends_on_seed():
    run = generate_run(1, 1000)
    samples = [
        select_sample(*run, size=4, seed=seed).dropped_indices.tolist() for seed in (0, 0, 1)
    ]
    assert set(run[0].dropped.kind[samples[0]]) == {0, 1, 2, 3}
    assert samples[0] == samples[1] != samples[2]


def test_sample_has_examples_for_estimates():
    decisions, metadata, token_counts = generate_run(3, 20_000)
    decisions.dropped.containment[123] = 0.78
    token_counts[decisions.dropped.keeper[456]] *= 4
    assert {123, 456} <= set(select_sample(decisions, metadata, token_counts).dropped_indices)


def test_long_documents_do_not_fill_sample():
    decisions, metadata, token_counts = generate_run(3, 1000)
    decisions = replace(decisions, character_counts=np.full(2000, 1_000_000))
    sample = select_sample(decisions, metadata, token_counts)
    assert (len(sample.dropped_indices), sample.omitted_pair_count) == (3 * 8 + 10, 0)


def test_memory_limit_reduces_drops_and_held_pairs_in_proportion():
    sample = select_sample(*generate_run(3, 2000, 2000), memory_bytes=2_030_000)
    assert (len(sample.dropped_indices), len(sample.held_indices)) == (80, 20)
    assert sample.omitted_pair_count == 900
