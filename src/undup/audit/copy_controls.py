"""Copy controls: a document must fire against its exact copy and against a lightly edited one."""

import numpy as np
from numpy.random import Generator

from undup.audit.gates import DocumentCollection, score_pairs
from undup.audit.result_types import CopyControlRow
from undup.audit.unit_sets import UnitSets
from undup.config.audit_settings import Framing, Gates

_REMOVED_FRACTION = 0.01


def run_copy_controls(
    members: DocumentCollection, framings: tuple[Framing, ...], gates: Gates, rng: Generator
) -> list[CopyControlRow]:
    """Test the document with the most units against itself, whole and with 1% of them removed."""
    largest = int(members.sets.sizes.argmax())
    units = members.sets[largest]
    removed_count = max(int(len(units) * _REMOVED_FRACTION), 1)
    sets = UnitSets.from_arrays([units, rng.permutation(units)[removed_count:]])
    copies = DocumentCollection(sets, members.source[[largest, largest]], members.frequency_index)
    rows: list[CopyControlRow] = []
    for framing in framings:
        scores = score_pairs(copies, np.array([0, 0]), np.array([0, 1]), framing)
        for pair_index, copy_kind in enumerate(("exact", "edited")):
            counts = scores.select_pairs(np.array([pair_index])).count_fires(gates)
            rows.append(
                {
                    "frame_share": framing.share,
                    "copy": copy_kind,
                    "units": len(units),
                    "fires_none": counts.fires_none > 0,
                    "fires_corpus": counts.fires_corpus > 0,
                    "fires_source": counts.fires_source > 0,
                }
            )
    return rows
