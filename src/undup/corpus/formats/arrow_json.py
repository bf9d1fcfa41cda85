"""Parsing of Arrow's JSON extension type, in which `datasets` stores chat turns."""

import numpy as np
import pyarrow as pa

from undup.corpus.formats.byte_ranges import PADDING_BYTES
from undup.corpus.formats.json_syntax import JsonLinesSyntax
from undup.corpus.formats.syntax import parse_and_validate
from undup.corpus.formats.tree import MALFORMED, RecordTree
from undup.kernels.arrays import I64, U8

_WRAPPER_KEY = "value"


def parse_json_array(array: pa.Array) -> tuple[RecordTree, I64]:
    """Parse a non-empty array of JSON strings. Returns a tree and the node of each value.

    The tree owns its arrays. The node of an invalid value is `MALFORMED`.
    """
    import pyarrow.compute as pc

    # The parser descends only into named fields, so each value is wrapped in an object.
    prefix, suffix, separator, null = (
        pa.scalar(text, pa.large_string()) for text in (f'{{"{_WRAPPER_KEY}":', "}", "", "null")
    )
    values = array.cast(pa.large_string()).fill_null(null)
    records = pc.binary_join_element_wise(prefix, values, suffix, separator)
    _, offset_buffer, data_buffer = records.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(records) + 1)
    data: U8 = np.concatenate(
        [np.frombuffer(data_buffer, np.uint8), np.zeros(PADDING_BYTES, np.uint8)]
    )
    spans = np.column_stack([offsets[:-1], offsets[1:]])
    tree = parse_and_validate(JsonLinesSyntax(), data, spans, (_WRAPPER_KEY,))
    nodes = np.where(tree.get_kinds(tree.roots) == MALFORMED, tree.roots, tree.roots + 1)
    return RecordTree(tree.data.copy(), tree.nodes.copy(), tree.roots), nodes
