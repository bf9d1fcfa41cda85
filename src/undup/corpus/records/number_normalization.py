"""Removal of trailing fractional zeros from numbers, so that JSON's `1.0` equals `1`.

Arrow formats floats without them, and pandas converts an integer column with a null to floats.
"""

from dataclasses import replace

import numpy as np

from undup.corpus.formats.byte_constants import PERIOD, ZERO
from undup.corpus.formats.byte_ranges import make_readonly
from undup.corpus.formats.tree import KIND, SCALAR, STOP, RecordTree
from undup.kernels.arrays import I64, U8
from undup.kernels.jit import compile_kernel


def strip_trailing_zeros(tree: RecordTree) -> RecordTree:
    """Return a tree with trimmed numbers. `tree` is not modified, because ids must not change."""
    scalars = np.flatnonzero(tree.nodes[:, KIND] == SCALAR)
    scalars = scalars[tree.data[tree.nodes[scalars, STOP] - 1] == ZERO]
    if not len(scalars):
        return tree
    nodes, (starts, stops) = tree.nodes.copy(), tree.get_spans(scalars)
    _trim_fractional_zeros(make_readonly(tree.data), starts, stops)
    nodes[scalars, STOP] = stops
    return replace(tree, nodes=nodes)


@compile_kernel
def _trim_fractional_zeros(data: U8, starts: I64, stops: I64) -> None:
    """Move `stops` before any trailing fractional zeros. `10` and `1.5e10` have none."""
    for i in range(len(stops)):
        period_offset = stops[i] - 1
        while period_offset > starts[i] and ZERO <= data[period_offset] <= ZERO + 9:
            period_offset -= 1
        if data[period_offset] == PERIOD:
            while data[stops[i] - 1] == ZERO:
                stops[i] -= 1
            stops[i] -= stops[i] == period_offset + 1
