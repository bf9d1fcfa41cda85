"""Storing only the selected bytes of a block, without a branch per byte."""

from typing import Any

import numpy as np

from undup.kernels.vectors import Vector

_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
COMPACTION_TABLE = np.append(np.argsort(1 - _BITS, kind="stable"), np.zeros(8)).astype(np.uint8)
"""Eight entries for each byte value, starting with the indices of its set bits, then padding."""


def emit_compacted_store(block: Vector, mask: Any, table: Any, target: Any, index: Any) -> Any:
    """Write the bytes of `block` whose bit is set in `mask` to `target[index:]`. Returns their end.

    `table` is `COMPACTION_TABLE`. Up to the length of `block` is overwritten.
    """
    builder, constant = block.builder, mask.type
    for start in range(0, block.lane_count, 8):
        bits = builder.and_(builder.lshr(mask, constant(start)), constant(0xFF))
        indices = Vector.load_lanes(builder, table, builder.shl(bits, constant(3)), 16)
        # A shuffle reads an aligned half of a register, which has two groups of eight bytes.
        source = block.select_lanes(range(start - start % 16, start - start % 16 + 16))
        (indices | start % 16).look_up_bytes(source).select_lanes(range(8)).store_lanes(
            target, index
        )
        index = builder.add(index, builder.ctpop(bits))
    return index
