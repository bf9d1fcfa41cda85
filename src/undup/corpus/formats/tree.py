"""A batch of records as a flat array of nodes, the common representation of all formats.

Fields, paths and chats are therefore interpreted once, with NumPy operations on whole batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undup.corpus.formats.byte_ranges import expand_ranges, hash_field_name, hash_ranges
from undup.kernels.arrays import I64, U8, Bools, compute_offsets
from undup.kernels.copying import gather_ranges, scatter_ranges

# A node's kind. SCALAR is a number, boolean or date. MALFORMED could not be parsed.
MISSING, NULL, STRING, SCALAR, ARRAY, OBJECT, MALFORMED = range(7)

# A node's columns. KEY is the hash of its member name, and END the first node after its subtree.
# The member name is `data[NAME_START:NAME_STOP]`, and a leaf's text is `data[START:STOP]`.
KIND, KEY, PARENT, END, NAME_START, NAME_STOP, START, STOP = range(8)
NODE_COLUMN_COUNT = 8

MISSING_NODE = (MISSING, 0, 0, 1, 0, 0, 0, 0)
"""Node 0, the sentinel for every missing value."""

FieldPath = tuple[str, ...]


@dataclass(frozen=True)
class RecordTree:
    """`nodes` has a row for each node, in preorder. The arrays may be scratch buffers."""

    data: U8
    nodes: I64
    roots: I64
    """The node of each record."""

    @classmethod
    def from_strings(cls, data: U8, starts: I64, stops: I64, name: str) -> "RecordTree":
        """Create records whose only field, `name`, is the string `data[start:stop]`."""
        roots = np.arange(1, 2 * len(starts), 2)
        nodes = np.zeros((2 * len(starts) + 1, NODE_COLUMN_COUNT), np.int64)
        nodes[0] = MISSING_NODE
        records, fields = nodes[1::2], nodes[2::2]
        records[:, KIND], records[:, END], fields[:, END] = OBJECT, roots + 2, roots + 2
        fields[:, KIND], fields[:, KEY], fields[:, PARENT] = STRING, hash_field_name(name), roots
        fields[:, START], fields[:, STOP] = starts, stops
        return cls(data, nodes, roots)

    def get_kinds(self, nodes: I64) -> I64:
        kinds: I64 = self.nodes[nodes, KIND]
        return kinds

    def get_spans(self, nodes: I64) -> tuple[I64, I64]:
        return self.nodes[nodes, START], self.nodes[nodes, STOP]

    def find_members(self, nodes: I64, name: str) -> I64:
        """Return the member `name` of each of `nodes`, or 0. Of duplicate keys, the last wins."""
        matches = np.flatnonzero(self.nodes[:, KEY] == hash_field_name(name))
        member_by_parent = np.zeros(len(self.nodes), np.int64)
        member_by_parent[self.nodes[matches, PARENT]] = matches
        return member_by_parent[nodes]

    def find_children(self, nodes: I64) -> tuple[I64, I64]:
        """Return the children of `nodes`, and for each the index of its parent in `nodes`."""
        index_by_node = np.full(len(self.nodes), -1)
        index_by_node[nodes] = np.arange(len(nodes))
        index_by_node[0] = -1
        parent_indices = index_by_node[self.nodes[:, PARENT]]
        child_nodes = np.flatnonzero(parent_indices >= 0)
        return child_nodes, parent_indices[child_nodes]

    def resolve_path(self, path: FieldPath) -> I64:
        """Return each record's node at `path`, in which a decimal component indexes an array.

        A null value along the path is returned as the result.
        """
        nodes = self.roots
        for depth, component in enumerate(path):
            next_nodes = self.find_members(nodes, component)
            if component.isdecimal() and len(component) < 10:
                arrays = np.where(self.get_kinds(nodes) == ARRAY, nodes, 0)
                items, parent_indices = self.find_children(arrays)
                item_indices = np.arange(len(items)) - parent_indices.searchsorted(parent_indices)
                is_selected = item_indices == int(component)
                next_nodes[parent_indices[is_selected]] = items[is_selected]
            nodes = (
                np.where(self.get_kinds(nodes) == NULL, nodes, next_nodes) if depth else next_nodes
            )
        return nodes

    def find_name_indices(self, nodes: I64, names: Sequence[str]) -> I64:
        """Return the index in `names` of each node's member name, or -1."""
        keys, name_indices = self.nodes[nodes, KEY], np.full(len(nodes), -1)
        for index, name in enumerate(names):
            name_indices[keys == hash_field_name(name)] = index
        return name_indices

    def get_member_names(self, node: int) -> list[str]:
        """Return the member names of the object `node`."""
        descendants = self.nodes[node + 1 : self.nodes[node, END]]
        spans = descendants[descendants[:, PARENT] == node, NAME_START : NAME_STOP + 1].tolist()
        return [decode_utf8(self.data[start:stop]) for start, stop in spans]

    def find_distinct_names(self, nodes: I64) -> tuple[list[str], I64]:
        """Return the distinct keys of `nodes`, and for each node the index of its key."""
        keys = self.nodes[nodes, KEY]
        _, examples, name_index = np.unique(keys, return_index=True, return_inverse=True)
        spans = self.nodes[nodes[examples], NAME_START : NAME_STOP + 1].tolist()
        return [decode_utf8(self.data[start:stop]) for start, stop in spans], name_index

    def find_record_keys(self, excluded: Sequence[str]) -> list[str]:
        """Return the sorted top-level keys that are not in `excluded`.

        Only JSON trees store these names. Other formats have them in a header or schema.
        """
        keys = self.nodes[:, KEY].copy()
        is_candidate = keys != 0
        for name in excluded:
            is_candidate &= keys != hash_field_name(name)
        candidates = np.flatnonzero(is_candidate)
        members = candidates[self.nodes[self.nodes[candidates, PARENT], PARENT] == 0]
        # The keys of a malformed record may be invalid UTF-8.
        members = members[self.get_kinds(self.nodes[members, PARENT]) != MALFORMED]
        return sorted(filter(None, self.find_distinct_names(members)[0]))

    def gather_text(self, nodes: I64) -> tuple[U8, I64]:
        """Return the concatenated text of `nodes` and its offsets. Null and missing are empty."""
        data, (starts, stops) = self.data, self.get_spans(nodes)
        if (self.get_kinds(nodes) >= ARRAY).any():
            data, starts, stops = self.render_values(nodes, np.arange(len(nodes)), len(nodes))
        return gather_ranges(data, starts, stops), compute_offsets(stops - starts)

    def factorize_values(self, nodes: I64) -> tuple[I64, list[str]]:
        """Return each node's index among the distinct texts of `nodes`, and those texts."""
        data, offsets = self.gather_text(nodes)
        hashes = hash_ranges(data, offsets[:-1], offsets[1:])
        _, examples, codes = np.unique(hashes, return_index=True, return_inverse=True)
        return codes, [decode_utf8(data[offsets[i] : offsets[i + 1]]) for i in examples]

    def render_values(
        self,
        nodes: I64,
        text_indices: I64,
        text_count: int,
        includes_key: Bools | bool = False,
        value_separator: str = " ",
    ) -> tuple[U8, I64, I64]:
        """Render `nodes` into `text_count` texts. Returns their data, starts and stops.

        `nodes[i]` is appended to text `text_indices[i]`; `text_indices` is sorted. A container is
        written as its keys, each followed by a space, and its leaves, each followed by
        `value_separator`. Nulls are omitted with their keys, because Parquet has a null wherever
        JSON has no field. `includes_key` says which of `nodes` are written with their own key.
        """
        subtree_sizes = self.nodes[nodes, END] - nodes
        subtree_nodes = self.nodes[expand_ranges(nodes, subtree_sizes)]
        starts, stops = subtree_nodes[:, [NAME_START, START]], subtree_nodes[:, [NAME_STOP, STOP]]
        is_rendered = (stops > starts) & (subtree_nodes[:, [KIND]] > NULL)
        is_rendered[compute_offsets(subtree_sizes)[:-1], 0] &= includes_key
        starts, lengths = starts[is_rendered], (stops - starts)[is_rendered]
        offsets = compute_offsets(lengths + 1)
        data = np.full(offsets[-1], ord(" "), np.uint8)
        data[offsets[1:][is_rendered.nonzero()[1] == 1] - 1] = ord(value_separator)
        scatter_ranges(self.data, starts, lengths, data, offsets[:-1])
        node_text_indices = np.repeat(text_indices, subtree_sizes)
        fragment_text_indices = np.repeat(node_text_indices, is_rendered.sum(axis=1))
        bounds = offsets[fragment_text_indices.searchsorted(np.arange(text_count + 1))]
        return data, bounds[:-1].copy(), np.maximum(bounds[1:] - 1, bounds[:-1])


def decode_utf8(data: U8) -> str:
    return str(data.data, "utf-8", "surrogatepass")
