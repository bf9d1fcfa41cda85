"""Converting Arrow columns to a `RecordTree`. A single string column's data is not copied."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np
import pyarrow as pa

from undup.corpus.batch import MIN_RECORD_BYTES
from undup.corpus.formats.arrow_json import parse_json_array
from undup.corpus.formats.byte_ranges import (
    expand_ranges,
    find_invalid_utf8,
    hash_field_name,
    hash_ranges,
)
from undup.corpus.formats.syntax import INVALID_UTF8_MESSAGE
from undup.corpus.formats.tree import (
    ARRAY,
    END,
    KEY,
    KIND,
    MALFORMED,
    MISSING_NODE,
    NAME_START,
    NAME_STOP,
    NODE_COLUMN_COUNT,
    NULL,
    OBJECT,
    PARENT,
    SCALAR,
    START,
    STOP,
    STRING,
    RecordTree,
)
from undup.corpus.records.fields import Field, FieldSelection
from undup.kernels.arrays import I64, U8, Bools, compute_offsets

_INT32_OFFSET_TYPES = (pa.string(), pa.binary())
_INT64_OFFSET_TYPES = (pa.large_string(), pa.large_binary())
_MAX_BINARY_ID_BYTES = 64


@dataclass(frozen=True)
class ArrowRecords:
    """The `RawRecords` of Parquet and Arrow files."""

    batch: pa.RecordBatch

    @property
    def size_bytes(self) -> int:
        return estimate_batch_bytes(self.batch)

    def parse_trees(self, fields: FieldSelection) -> tuple[RecordTree, RecordTree]:
        text_columns = {selected.path[0] for selected in fields.text if not selected.is_optional}
        text_tree = self._build_tree(fields.text, text_columns)
        metadata = self._build_tree(fields.metadata_fields, text_columns)
        is_malformed = metadata.get_kinds(metadata.roots) == MALFORMED
        text_tree.nodes[text_tree.roots[is_malformed], KIND] = MALFORMED
        return text_tree, metadata

    def describe_error(self, record_index: int) -> str:
        return INVALID_UTF8_MESSAGE.replace("Save the file", "Store the text")

    def get_start_offset(self, record_index: int) -> int:
        return 0

    def _build_tree(self, fields: Sequence[Field], text_columns: set[str]) -> RecordTree:
        """Columns outside `text_columns` may hold binary values, which take a second pass."""
        names = [selected.path[0] for selected in fields]
        # Arrow's lookup by name fails for a duplicate column name.
        column_by_name = dict(zip(self.batch.schema.names, self.batch.columns, strict=True))
        columns = {name: column_by_name[name] for name in names if name in column_by_name}
        tree = _TreeBuilder().build_tree(columns, len(self.batch))
        binary_columns = columns.keys() - text_columns
        if binary_columns and (tree.get_kinds(tree.roots) == MALFORMED).any():
            return _TreeBuilder().build_tree(columns, len(self.batch), binary_columns)
        return tree


def estimate_batch_bytes(batch: pa.RecordBatch) -> int:
    """Estimate the size of `batch` with its dictionary columns decoded."""
    size_bytes = batch.nbytes
    for column in batch.columns:
        if pa.types.is_dictionary(column.type):
            size_bytes += column.dictionary.nbytes * len(column) // max(len(column.dictionary), 1)
    return int(size_bytes)


def split_batch(batch: pa.RecordBatch, batch_bytes: int) -> Iterator[pa.RecordBatch]:
    """Bisect `batch` until each slice has at most twice `batch_bytes`, or one row."""
    size_bytes = max(estimate_batch_bytes(batch), len(batch) * MIN_RECORD_BYTES)
    if len(batch) > 1 and size_bytes > 2 * batch_bytes:
        yield from split_batch(batch.slice(0, len(batch) // 2), batch_bytes)
        yield from split_batch(batch.slice(len(batch) // 2), batch_bytes)
    elif len(batch):
        yield batch


@dataclass
class _ArrayNodes:
    """The nodes of one Arrow array's values, before their indices in the tree are assigned."""

    kinds: I64
    subtree_sizes: I64
    starts: I64 | int = 0
    stops: I64 | int = 0
    name: tuple[I64 | int, I64 | int, I64 | int] = (0, 0, 0)
    """The columns KEY, NAME_START and NAME_STOP."""
    members: list["_ArrayNodes"] = field(default_factory=list)
    items: tuple["_ArrayNodes", I64] | None = None
    """For a list or map array, the flattened items and each list's offset among them."""
    descendants: I64 | None = None
    """For parsed JSON, the nodes below each value. PARENT and END are relative to the node."""


class _TreeBuilder:
    def __init__(self) -> None:
        self._buffers: list[U8] = []
        self._data_size = 0
        self._allows_binary = False

    def build_tree(
        self, columns: dict[str, pa.Array], row_count: int, binary_columns: Container[str] = ()
    ) -> RecordTree:
        """In `binary_columns`, a value that is not UTF-8 is converted to hexadecimal."""
        members = []
        for name, column in columns.items():
            self._allows_binary = name in binary_columns
            members.append(self._convert_array(column))
            members[-1].name = hash_field_name(name), 0, 0
        records = _create_object_nodes(np.ones(row_count, np.bool_), members)
        node_offsets = compute_offsets(records.subtree_sizes) + 1
        nodes, roots = np.empty((node_offsets[-1], NODE_COLUMN_COUNT), np.int64), node_offsets[:-1]
        nodes[0] = MISSING_NODE
        _write_nodes(records, nodes, roots, np.zeros(row_count, np.int64))
        malformed_nodes = np.flatnonzero(nodes[:, KIND] == MALFORMED)
        nodes[roots[roots.searchsorted(malformed_nodes) - 1], KIND] = MALFORMED
        buffers = self._buffers or [np.empty(0, np.uint8)]
        data = buffers[0] if len(buffers) == 1 else np.concatenate(buffers)
        return RecordTree(data, nodes, roots)

    def _convert_array(self, array: pa.Array) -> _ArrayNodes:
        data_type, types = array.type, pa.types
        if data_type in _INT32_OFFSET_TYPES or data_type in _INT64_OFFSET_TYPES:
            return self._convert_strings(array)
        if types.is_union(data_type) or isinstance(data_type, pa.UuidType):
            values = [None if value is None else str(value) for value in array.to_pylist()]
            return self._convert_strings(pa.array(values, pa.string()))
        if isinstance(data_type, pa.JsonType) and len(array):
            return self._convert_json(array.storage)
        if isinstance(array, pa.ExtensionArray):
            return self._convert_array(array.storage)
        if types.is_dictionary(data_type):
            values = array.dictionary
            values = values.cast(pa.large_binary()) if _is_view(values.type) else values
            return self._convert_array(values.take(array.indices))
        if _is_view(data_type) or types.is_fixed_size_binary(data_type):
            return self._convert_strings(array.cast(pa.large_binary()))
        if types.is_struct(data_type):
            return self._convert_struct(array)
        if types.is_map(data_type):
            return self._convert_map(array)
        if types.is_nested(data_type):
            return self._convert_list(array)
        array_nodes = self._convert_strings(array.cast(pa.large_string()))
        array_nodes.kinds[array_nodes.kinds == STRING] = SCALAR
        return array_nodes

    def _convert_strings(self, array: pa.Array) -> _ArrayNodes:
        if self._allows_binary:
            values = array.cast(pa.large_binary()).to_pylist()
            array = pa.array(
                [value and _convert_binary_to_text(value) for value in values], pa.large_binary()
            )
        _, raw_offsets, raw_data = array.buffers()
        offsets = np.zeros(1, np.int64)
        if len(array):
            offset_type = np.int32 if array.type in _INT32_OFFSET_TYPES else np.int64
            offsets = np.frombuffer(raw_offsets, offset_type, array.offset + len(array) + 1)
            offsets = offsets[array.offset :].astype(np.int64)
        data = np.frombuffer(raw_data or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets -= offsets[0]
        is_valid = _get_validity_mask(array)
        starts, stops = offsets[:-1].copy(), np.where(is_valid, offsets[1:], offsets[:-1])
        is_malformed = find_invalid_utf8(data, starts, stops)
        kinds = np.where(is_malformed, MALFORMED, np.where(is_valid, STRING, NULL))
        data_offset = self._append_data(data)
        return _ArrayNodes(
            kinds, np.ones(len(array), np.int64), starts + data_offset, stops + data_offset
        )

    def _convert_json(self, array: pa.Array) -> _ArrayNodes:
        tree, values = parse_json_array(array)
        tree.nodes[:, NAME_START:] += self._append_data(tree.data)
        subtree_sizes = tree.nodes[values, END] - values
        indices = expand_ranges(values + 1, subtree_sizes - 1)
        descendants = tree.nodes[indices]
        descendants[:, [PARENT, END]] -= indices[:, None]
        return _ArrayNodes(
            tree.get_kinds(values), subtree_sizes, *tree.get_spans(values), descendants=descendants
        )

    def _convert_struct(self, array: pa.Array) -> _ArrayNodes:
        children = zip(array.type, array.flatten(), strict=True)
        members = [
            self._convert_array(_hash_files(values) if _is_embedded_file(child) else values)
            for child, values in children
        ]
        for member, child in zip(members, array.type, strict=True):
            start = self._append_data(np.frombuffer(child.name.encode(), np.uint8))
            member.name = hash_field_name(child.name), start, self._data_size
        return _create_object_nodes(_get_validity_mask(array), members)

    def _convert_map(self, array: pa.Array) -> _ArrayNodes:
        """A map becomes an object, as in JSON. If its keys are containers, it stays a list."""
        entry_type = pa.struct([array.type.key_field, array.type.item_field])
        maps = self._convert_list(array.cast(pa.list_(entry_type)))
        assert maps.items
        entries, offsets = maps.items
        keys, values = entries.members
        if not np.isin(keys.kinds, (STRING, SCALAR)).all():
            return maps
        starts, stops = (
            np.broadcast_to(bounds, len(keys.kinds)).copy() for bounds in (keys.starts, keys.stops)
        )
        values.name = hash_ranges(np.concatenate(self._buffers), starts, stops), starts, stops
        subtree_sizes = 1 + np.diff(compute_offsets(values.subtree_sizes)[offsets])
        kinds = np.where(maps.kinds == ARRAY, OBJECT, NULL)
        return _ArrayNodes(kinds, subtree_sizes, items=(values, offsets))

    def _convert_list(self, array: pa.Array) -> _ArrayNodes:
        import pyarrow.compute as pc

        lengths = pc.list_value_length(array).cast(pa.int64())
        is_valid = _get_validity_mask(array)
        counts = np.frombuffer(lengths.buffers()[1] or b"", np.int64)
        offsets = compute_offsets(counts[lengths.offset :][: len(array)] * is_valid)
        items = self._convert_array(array.flatten())
        subtree_sizes = 1 + np.diff(compute_offsets(items.subtree_sizes)[offsets])
        return _ArrayNodes(np.where(is_valid, ARRAY, NULL), subtree_sizes, items=(items, offsets))

    def _append_data(self, data: U8) -> int:
        """Append `data` to the tree's data, and return its offset."""
        self._buffers.append(data)
        self._data_size += len(data)
        return self._data_size - len(data)


def _create_object_nodes(is_valid: Bools, members: list[_ArrayNodes]) -> _ArrayNodes:
    subtree_sizes = sum(
        (member.subtree_sizes for member in members), np.ones(len(is_valid), np.int64)
    )
    return _ArrayNodes(np.where(is_valid, OBJECT, NULL), subtree_sizes, members=members)


def _write_nodes(array_nodes: _ArrayNodes, nodes: I64, node_indices: I64, parents: I64) -> None:
    """Write `array_nodes` at `node_indices` of `nodes`, and their subtrees after them."""
    rows = np.empty((len(node_indices), NODE_COLUMN_COUNT), np.int64)
    rows[:, KIND] = array_nodes.kinds
    rows[:, PARENT] = parents
    rows[:, END] = node_indices + array_nodes.subtree_sizes
    rows[:, KEY], rows[:, NAME_START], rows[:, NAME_STOP] = array_nodes.name
    rows[:, START], rows[:, STOP] = array_nodes.starts, array_nodes.stops
    nodes[node_indices] = rows
    child_indices = node_indices + 1
    if array_nodes.descendants is not None:
        indices = expand_ranges(child_indices, array_nodes.subtree_sizes - 1)
        nodes[indices] = array_nodes.descendants
        nodes[indices[:, None], [PARENT, END]] += indices[:, None]
    for member in array_nodes.members:
        _write_nodes(member, nodes, child_indices, node_indices)
        child_indices = child_indices + member.subtree_sizes
    if array_nodes.items:
        items, offsets = array_nodes.items
        item_node_offsets, counts = compute_offsets(items.subtree_sizes), np.diff(offsets)
        shifts = child_indices - item_node_offsets[offsets[:-1]]
        item_indices = np.repeat(shifts, counts) + item_node_offsets[:-1]
        _write_nodes(items, nodes, item_indices, np.repeat(node_indices, counts))


def _get_validity_mask(array: pa.Array) -> Bools:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    bits = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :]
    bit_offset = array.offset % 8
    unpacked = np.unpackbits(bits, count=bit_offset + len(array), bitorder="little")
    return unpacked[bit_offset:].view(bool)


def _is_embedded_file(member: pa.Field) -> bool:
    """Whether `member` is the `bytes` field in which `datasets` stores an image or audio file."""
    return member.name == "bytes" and member.type in (pa.binary(), pa.large_binary())


def _hash_files(files: pa.Array) -> pa.Array:
    """Replace each file's content by its hexadecimal digest, which is a single token."""
    digests = [file and sha256(file).hexdigest()[:32] for file in files.to_pylist()]
    return pa.array([digest or None for digest in digests], pa.string())


def _convert_binary_to_text(value: bytes) -> bytes:
    """Return UTF-8 unchanged, a short binary value in hexadecimal, and a long one's digest."""
    try:
        value.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        short_value = value if len(value) <= _MAX_BINARY_ID_BYTES else sha256(value).digest()
        return short_value.hex().encode()
    return value


def _is_view(data_type: pa.DataType) -> bool:
    return data_type in (pa.string_view(), pa.binary_view())
