"""N-gram ids against a dictionary."""

import numpy as np
import pytest

from undup.text.ngrams import assign_ngram_ids


@pytest.mark.parametrize("ngram", [1, 2, 3, 5])
def test_ngram_ids_follow_first_occurrence(ngram):
    rng = np.random.default_rng(ngram)
    for length in [0, 1, 2, 3, 4, 50, 40_000]:
        tokens = rng.integers(0, 12, length).astype(np.uint32)
        ids_by_ngram = {}
        ngrams = zip(*(tokens[shift:].tolist() for shift in range(ngram)), strict=False)
        expected = [ids_by_ngram.setdefault(gram, len(ids_by_ngram)) for gram in ngrams]
        ngram_ids, hashes = assign_ngram_ids(tokens, ngram)
        assert ngram_ids.tolist() == expected
        assert len(hashes) == len(ids_by_ngram)
