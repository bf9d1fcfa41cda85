"""Brackets for nested values, so that the text of `[[0], [1]]` differs from that of `[[0, 1]]`."""

import numpy as np

from undup.corpus.formats.byte_ranges import expand_ranges
from undup.corpus.formats.tree import (
    ARRAY,
    END,
    KIND,
    NODE_COLUMN_COUNT,
    NULL,
    OBJECT,
    PARENT,
    START,
    STOP,
    STRING,
    RecordTree,
)
from undup.kernels.arrays import I64, Bools, compute_offsets

_SYMBOLS = b'[]{}""null'
_ARRAY_OFFSET, _OBJECT_OFFSET, _EMPTY_OFFSET, _NULL_OFFSET = 0, 2, 4, 6


def mark_nesting(
    tree: RecordTree, nodes: I64, text_indices: I64, includes_key: Bools, is_exact: Bools
) -> tuple[RecordTree, I64, I64, Bools]:
    """Rewrite the arguments of `RecordTree.render_values` to show the structure within `nodes`.

    Below each of `nodes` that `is_exact`, a container gets brackets, and a null or empty array item
    gets a placeholder. The returned tree has only leaves, in the order of the text.
    """
    subtree_sizes = tree.nodes[nodes, END] - nodes
    if not (is_exact & (subtree_sizes > 1)).any():
        return tree, nodes, text_indices, includes_key
    indices = expand_ranges(nodes, subtree_sizes)
    leaves, top_indices = tree.nodes[indices], compute_offsets(subtree_sizes)[:-1]
    is_marked, has_key = np.repeat(is_exact, subtree_sizes), np.ones(len(leaves), np.bool_)
    is_marked[top_indices], has_key[top_indices] = False, includes_key
    kinds, symbols = leaves[:, KIND].copy(), len(tree.data)

    is_item = is_marked & (tree.get_kinds(leaves[:, PARENT]) == ARRAY)
    is_empty = (kinds == STRING) & (leaves[:, START] == leaves[:, STOP])
    _set_text(leaves, is_item & is_empty, symbols + _EMPTY_OFFSET, len('""'))
    _set_text(leaves, is_item & (kinds == NULL), symbols + _NULL_OFFSET, len("null"))

    # In reverse, so that of two containers that end together the inner one closes first.
    containers = np.flatnonzero(is_marked & ((kinds == ARRAY) | (kinds == OBJECT)))[::-1]
    brackets = symbols + np.where(kinds[containers] == ARRAY, _ARRAY_OFFSET, _OBJECT_OFFSET)
    closing = np.zeros((len(containers), NODE_COLUMN_COUNT), np.int64)
    _set_text(leaves, containers, brackets, 1)
    _set_text(closing, np.arange(len(closing)), brackets + 1, 1)
    positions = containers + leaves[containers, END] - indices[containers]
    leaf_texts = np.repeat(text_indices, subtree_sizes)

    leaves = np.insert(leaves, positions, closing, axis=0)
    leaf_indices = np.arange(len(leaves))
    leaves[:, END] = leaf_indices + 1
    data = np.concatenate([tree.data, np.frombuffer(_SYMBOLS, np.uint8)])
    return (
        RecordTree(data, leaves, leaf_indices),
        leaf_indices,
        np.insert(leaf_texts, positions, leaf_texts[containers]),
        np.insert(has_key, positions, False),
    )


def _set_text(nodes: I64, selection: I64 | Bools, starts: I64 | int, length: int) -> None:
    nodes[selection, KIND] = STRING
    nodes[selection, START], nodes[selection, STOP] = starts, starts + length
