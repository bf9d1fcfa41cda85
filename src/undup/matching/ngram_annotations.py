"""Derives an annotation for each distinct n-gram of a document from those of its fingerprints.

A sampled n-gram has its own. Any other takes that of the anchor whose center is nearest to its own.
"""

import numpy as np

from undup.kernels.arrays import I32, U16, U32
from undup.kernels.jit import compile_kernel
from undup.text.anchors import ANCHOR_LENGTH
from undup.text.fingerprints import (
    FingerprintScheme,
    FingerprintWorkspace,
    allocate_fingerprint_workspace,
    locate_fingerprints,
)


def compute_ngram_annotations(
    tokens: U32, ngram_ids: I32, fingerprint_annotations: U16, scheme: FingerprintScheme
) -> U16:
    """Return an annotation for each of the `ngram_ids` that `assign_ngram_ids` gave `tokens`."""
    # Ids are in order of first occurrence, so each first occurrence raises the running maximum.
    positions = np.flatnonzero(np.diff(np.maximum.accumulate(ngram_ids), prepend=np.int32(-1)) > 0)
    workspace = allocate_fingerprint_workspace("document", len(tokens))
    ngram_count, count = _locate_fingerprints(
        np.require(tokens, np.uint32, ["C", "W"]), scheme, workspace
    )
    anchors = workspace.positions[ngram_count:count].astype(np.int64)
    last_nearest = (anchors[:-1] + anchors[1:] + ANCHOR_LENGTH - scheme.ngram) // 2
    indices = ngram_count + last_nearest.searchsorted(positions)
    indices[ngram_ids[workspace.positions[:ngram_count]]] = np.arange(ngram_count)
    annotations: U16 = fingerprint_annotations[indices]
    return annotations


@compile_kernel
def _locate_fingerprints(
    tokens: U32, scheme: FingerprintScheme, workspace: FingerprintWorkspace
) -> tuple[int, int]:
    return locate_fingerprints(tokens, scheme, workspace)
