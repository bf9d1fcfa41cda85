"""Fingerprints against the plain reference, and postings with document ids of any width."""

import random

import numpy as np
import pytest
import reference
from samples import generate_text

from undup.config.rule import Rule
from undup.engine.executors.local_executor import LocalExecutor
from undup.index.posting_keys import HASH_BITS, PostingFormat, get_anchor_bit, unpack_bucket
from undup.kernels.jit import compile_kernel
from undup.schemas.texts import Texts
from undup.text.anchors import GUARANTEED_RUN
from undup.text.fingerprints import (
    FingerprintScheme,
    allocate_fingerprint_workspace,
    locate_fingerprints,
)
from undup.text.tokenizer import tokenize_texts


@compile_kernel
def call_unpack_bucket(postings, bucket, keys, documents, anchor_bits):
    size = unpack_bucket(postings, bucket, keys, documents)
    for posting in range(size):
        anchor_bits[posting] = get_anchor_bit(keys[posting], postings.bucket_bits)
    return size


@compile_kernel
def call_locate_fingerprints(tokens, scheme, workspace):
    return locate_fingerprints(tokens, scheme, workspace)


def locate_in_text(text, rule):
    """Return the positions of the sampled n-grams, and those of the anchors."""
    tokens = tokenize_texts(Texts.from_strings([text]), rule.get_tokenizer_options()).get_tokens(0)
    workspace = allocate_fingerprint_workspace("test", len(tokens))
    ngram_count, count = call_locate_fingerprints(
        tokens, FingerprintScheme.from_rule(rule), workspace
    )
    return workspace.positions[:ngram_count].tolist(), workspace.positions[
        ngram_count:count
    ].tolist()


@pytest.mark.parametrize("rule", [Rule(), Rule(ngram=6), Rule(ngram=32), Rule(guard="off")])
@pytest.mark.parametrize("vocabulary_size", [1, 2, 1000])
def test_fingerprints_equal_reference(rule, vocabulary_size):
    rng, vocabulary = random.Random(0), generate_text(0, vocabulary_size).split()
    for token_count in [0, 2, 3, 11, 12, 13, 64, 68, 69, 70, 127, 128, 129, 133, 134, 700]:
        text = " ".join(rng.choices(vocabulary, k=token_count))
        expected = reference.Document(text, "", rule).fingerprints
        assert locate_in_text(text, rule) == (
            [*expected.ngrams.values()],
            [*expected.anchors.values()],
        )


def test_shared_run_has_shared_anchor():
    words = generate_text(0, 300).split()
    anchors = set(locate_in_text(" ".join(words), Rule())[1])
    assert len(anchors) < len(words) / 3
    for start in range(len(words) - GUARANTEED_RUN + 1):
        (position,) = locate_in_text(" ".join(words[start : start + GUARANTEED_RUN]), Rule())[1]
        assert start + position in anchors


@pytest.mark.parametrize("document_count", [300, 1 << 21, 1 << 26, (1 << 26) + 1, 1 << 40])
def test_postings_round_trip_with_ids_of_any_width(document_count):
    rng, executor = np.random.default_rng(0), LocalExecutor()
    posting_format = PostingFormat.from_counts(10**5, document_count, executor.task_memory_bytes)
    bucket_bits, first_documents = posting_format.bucket_bits, [0, document_count - 100]
    hashes = rng.integers(0, 2**64, (2, 300), np.uint64)
    ngram_counts, fingerprint_counts = np.full(100, 1, np.int32), np.full(100, 3, np.int32)

    def build_run(mapper):
        return posting_format.pack_postings(
            hashes[mapper], ngram_counts, fingerprint_counts, first_documents[mapper]
        )[0]

    runs, _ = posting_format.shuffle.merge_runs(
        executor, executor.map_tasks("emit", build_run, range(2))
    )
    rows, buffers = [], [np.empty(600, dtype) for dtype in (np.uint64, np.int64, np.int64)]
    for partition in runs.list_partitions(1000):
        postings = posting_format.read_postings(partition)
        for index, bucket in enumerate(range(partition.start_bucket, partition.stop_bucket)):
            size = call_unpack_bucket(postings, index, *buffers)
            rows += [
                (((bucket << 64 | key) >> 64 - HASH_BITS + bucket_bits), document, anchor_bit)
                for key, document, anchor_bit in zip(
                    *(b[:size].tolist() for b in buffers), strict=True
                )
            ]
    expected = [
        (value >> 64 - HASH_BITS, first_document + index // 3, index % 3 > 0)
        for first_document, values in zip(first_documents, hashes.tolist(), strict=True)
        for index, value in enumerate(values)
    ]
    assert rows == sorted(expected, key=lambda row: row[0] >> HASH_BITS - bucket_bits)
