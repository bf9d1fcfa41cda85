"""Runs the three null instruments on a set of documents and the pairs found among them."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from undup.audit.calibration import CalibrationPool, calibrate_nulls
from undup.audit.filter_chain import compute_filter_chain
from undup.audit.gates import DocumentCollection
from undup.audit.intervals import compute_intervals
from undup.audit.result_types import NullResult
from undup.audit.scan import scan_pairs
from undup.audit.unit_sets import IndexPairs
from undup.config.audit_settings import Framing, Gates, NullDesign
from undup.kernels.arrays import I64


@dataclass(frozen=True)
class NullCorpus:
    """One list of documents, as word sets for the scan and as bigram sets for calibration."""

    words: DocumentCollection
    pool: CalibrationPool
    text_ids: I64
    """Equal for documents with the same normalized text."""

    def find_pairs(self, gates: Gates, design: NullDesign) -> IndexPairs:
        return scan_pairs(
            self.words.sets, gates.dice, design.max_document_frequency, design.min_unigrams
        )

    def count_residual_units(self, framing: Framing) -> I64:
        """Count each document's word units outside the corpus frame."""
        return self.words.remove_frame("corpus", framing).sizes


def run_null_instruments(
    corpus: NullCorpus, fires: IndexPairs, framing: Framing, design: NullDesign, rng: Generator
) -> NullResult:
    first, second = fires
    is_identical = corpus.text_ids[first] == corpus.text_ids[second]
    dice, group = corpus.words.sets.compute_dice(first, second), corpus.pool.source[first]
    residual_sizes = corpus.count_residual_units(framing)
    return {
        "documents": len(corpus.text_ids),
        "scan_pairs": len(first),
        "non_identical": int(np.count_nonzero(~is_identical)),
        "chain": compute_filter_chain(residual_sizes, corpus.text_ids, fires, design, rng),
        "intervals": compute_intervals(dice, group, is_identical, design.resamples, rng),
        "calibration": calibrate_nulls(corpus.pool, fires, design, rng),
    }
