"""Classes of n-grams that occur in exactly the same documents, as those of one template do."""

import numpy as np

from undup.kernels.arrays import I32, I64, U64
from undup.kernels.chained_hash_table import find_first_equal_indices
from undup.kernels.jit import compile_kernel, u64


def find_equivalent_ngrams(ngram_ids: I32, offsets: I64, ngram_count: int) -> I32:
    """Return, for each n-gram id, the smallest id that occurs in the same set of documents.

    Document `d` has the distinct ids `ngram_ids[offsets[d]:offsets[d + 1]]`. A set of documents is
    identified by the sum of their random 64-bit keys.
    """
    document_keys = np.random.default_rng(0).integers(0, 2**64, len(offsets) - 1, np.uint64)
    signatures = np.zeros(ngram_count, np.uint64)
    _sum_document_keys(ngram_ids, offsets, document_keys, signatures)
    return find_first_equal_indices(signatures)


@compile_kernel
def _sum_document_keys(ngram_ids: I32, offsets: I64, document_keys: U64, signatures: U64) -> None:
    for document in range(len(document_keys)):
        for ngram_id in ngram_ids[offsets[document] : offsets[document + 1]]:
            signatures[u64(ngram_id)] += document_keys[document]
