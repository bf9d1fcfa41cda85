"""The kernel that parses JSON records into a `RecordTree`. It accepts what Python's `json` does.

The libraries that are fast enough reject ordinary input: NaN, lone surrogates or long lines.
"""

import numpy as np

from undup.corpus.formats.byte_constants import (
    CARRIAGE_RETURN,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    MINUS,
    NEWLINE,
    OPEN_OBJECT,
    PERIOD,
    PLUS,
    QUOTE,
    SPACE,
    TAB,
    ZERO,
)
from undup.corpus.formats.byte_ranges import hash_bytes
from undup.corpus.formats.json_strings import FAILED, read_string
from undup.corpus.formats.tree import (
    ARRAY,
    END,
    KEY,
    KIND,
    MALFORMED,
    NAME_START,
    NAME_STOP,
    NULL,
    OBJECT,
    PARENT,
    SCALAR,
    START,
    STOP,
    STRING,
)
from undup.kernels.arrays import I64, U8
from undup.kernels.intrinsics import load_u64
from undup.kernels.jit import compile_helper, compile_kernel, i64

MAX_DEPTH = 900
"""The maximum nesting depth, near the recursion limit of Python's parser."""

_E = ord("e")
_CASE_BIT = 0x20

_LITERAL_KINDS = {
    b"null": NULL,
    b"NaN": NULL,
    b"true": SCALAR,
    b"false": SCALAR,
    b"Infinity": SCALAR,
}
# Each row has a literal's bytes as an integer, their mask, their count, and the node kind.
_LITERAL_TABLE = np.array(
    [
        (int.from_bytes(literal, "little"), (1 << 8 * len(literal)) - 1, len(literal), kind)
        for literal, kind in _LITERAL_KINDS.items()
    ],
    np.uint64,
)


@compile_kernel
def parse_json(
    data: U8, spans: I64, requested_keys: I64, text: U8, nodes: I64, roots: I64, stack: I64
) -> int:
    """Parse each record `data[start:stop]` of `spans` into `text`, `nodes` and `roots`.

    Every top-level field gets a node, but nested values do only under `requested_keys`. `stack` has
    shape `(MAX_DEPTH + 1, 2)`, and holds each open container's node and closing bracket. Returns
    the node count, or -1 if `nodes` is too small.
    """
    text_offset, node_count = i64(0), i64(1)
    for record in range(len(roots)):
        position, stop = spans[record, 0], spans[record, 1]
        root, depth, is_requested = node_count, i64(0), True
        roots[record], stack[0, 0], stack[0, 1] = root, 0, 0
        while True:  # Each iteration parses one value, with its member name.
            if node_count == len(nodes):
                return -1
            node, key = node_count, i64(0)
            nodes[node, PARENT], nodes[node, NAME_START] = stack[depth, 0], text_offset
            if stack[depth, 1] == CLOSE_OBJECT:
                position, text_offset = _read_member_name(data, position, stop, text, text_offset)
                key = hash_bytes(text, nodes[node, NAME_START], text_offset)
            if depth == 1:
                is_requested = False
                for i in range(len(requested_keys)):
                    is_requested |= requested_keys[i] == key
            node_count += is_requested or depth == 1
            nodes[node, KEY], nodes[node, END] = key, node_count
            nodes[node, NAME_STOP] = nodes[node, START] = text_offset
            position, text_offset, kind = _read_value(
                data, skip_whitespace(data, position, stop), stop, text, text_offset
            )
            nodes[node, KIND], nodes[node, STOP] = kind, text_offset
            if kind >= ARRAY and position < stop and depth < MAX_DEPTH:
                depth += 1
                stack[depth, 0] = node
                stack[depth, 1] = CLOSE_ARRAY if kind == ARRAY else CLOSE_OBJECT
                position = skip_whitespace(data, position, stop)
                if data[position] != stack[depth, 1]:
                    continue
            elif kind >= ARRAY:
                position = FAILED
            position = skip_whitespace(data, position, stop)
            while position < stop and depth and data[position] == stack[depth, 1]:
                nodes[stack[depth, 0], END] = node_count
                position, depth = skip_whitespace(data, position + 1, stop), depth - 1
            if position >= stop or depth == 0 or data[position] != COMMA:
                break
            position += 1
        if depth or position != stop:
            node_count, text_offset = root + 1, nodes[root, START]
            nodes[root, KIND], nodes[root, END] = MALFORMED, node_count
    return node_count  # type: ignore[no-any-return]


@compile_helper
def skip_whitespace(data: U8, position: int, stop: int) -> int:
    while position < stop and is_whitespace(data[position]):
        position += 1
    return position


@compile_helper
def is_whitespace(byte: int) -> bool:
    return (byte == SPACE) | (byte == NEWLINE) | (byte == CARRIAGE_RETURN) | (byte == TAB)


@compile_helper
def _read_member_name(
    data: U8, position: int, stop: int, text: U8, text_offset: int
) -> tuple[int, int]:
    position = skip_whitespace(data, position, stop)
    if position >= stop or data[position] != QUOTE:
        return FAILED, text_offset
    position, text_offset = read_string(data, position + 1, stop, text, text_offset)
    position = skip_whitespace(data, position, stop)
    return (position + 1 if position < stop and data[position] == COLON else FAILED), text_offset


@compile_helper
def _read_value(
    data: U8, position: int, stop: int, text: U8, text_offset: int
) -> tuple[int, int, int]:
    """Consume an opening bracket, or copy a leaf value to `text`.

    Returns the new `position` and `text_offset`, and the node kind.
    """
    if position >= stop:
        return FAILED, text_offset, NULL
    first_byte = data[position]
    if first_byte == QUOTE:
        position, text_offset = read_string(data, position + 1, stop, text, text_offset)
        return position, text_offset, STRING
    if first_byte | _CASE_BIT == OPEN_OBJECT:
        return position + 1, text_offset, OBJECT if first_byte == OPEN_OBJECT else ARRAY
    end, kind = _scan_scalar(data, position, stop)
    if kind == SCALAR and end <= stop:
        for i in range(position, end):
            text[text_offset] = data[i]
            text_offset += 1
    return end, text_offset, kind


@compile_helper
def _scan_scalar(data: U8, position: int, stop: int) -> tuple[int, int]:
    """Return the end and the node kind of the number or literal at `position`."""
    is_negative = data[position] == MINUS
    position += is_negative
    end = position + 1 if data[position] == ZERO else _skip_digits(data, position, stop)
    if end == FAILED:
        for i in range(len(_LITERAL_TABLE) - 1 if is_negative else 0, len(_LITERAL_TABLE)):
            if load_u64(data, position) & _LITERAL_TABLE[i, 1] == _LITERAL_TABLE[i, 0]:
                return position + i64(_LITERAL_TABLE[i, 2]), i64(_LITERAL_TABLE[i, 3])
    if end < stop and data[end] == PERIOD:
        end = _skip_digits(data, end + 1, stop)
    if end < stop and data[end] | _CASE_BIT == _E:
        end = _skip_digits(
            data, end + 1 + ((data[end + 1] == PLUS) | (data[end + 1] == MINUS)), stop
        )
    return end, SCALAR


@compile_helper
def _skip_digits(data: U8, start: int, stop: int) -> int:
    """Return the position after the digits at `start`, or `FAILED` if there are none."""
    position = start
    while position < stop and ZERO <= data[position] <= ZERO + 9:
        position += 1
    return position if position > start else FAILED
