"""Thrift's compact protocol without a schema, so that a Parquet footer keeps unknown fields."""

from io import BytesIO
from typing import Any, NamedTuple

TRUE, FALSE, I8, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_LONG_LIST_MARKER = 15


class ThriftValue(NamedTuple):
    """A struct's field, or the content of a list: `type_id` is then that of its elements."""

    type_id: int
    content: Any


Struct = dict[int, ThriftValue]
"""By field id. Integers are `int`; lists and sets are `ThriftValue`; others are `bytes`."""


def decode_struct(data: bytes) -> Struct:
    return _read_struct(BytesIO(data))


def encode_struct(struct: Struct) -> bytes:
    buffer = bytearray()
    _write_struct(buffer, struct)
    return bytes(buffer)


def _read_struct(stream: BytesIO) -> Struct:
    struct, field_id = {}, 0
    while header := stream.read(1)[0]:
        id_delta, type_id = divmod(header, 16)
        field_id = field_id + id_delta if id_delta else _read_content(stream, I16)
        content = None if type_id in (TRUE, FALSE) else _read_content(stream, type_id)
        struct[field_id] = ThriftValue(type_id, content)
    return struct


def _read_content(stream: BytesIO, type_id: int) -> Any:
    if type_id in (I16, I32, I64):
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if type_id == STRUCT:
        return _read_struct(stream)
    if type_id == BINARY:
        return stream.read(_read_varint(stream))
    if type_id in (LIST, SET):
        length, element_type = divmod(stream.read(1)[0], 16)
        length = _read_varint(stream) if length == _LONG_LIST_MARKER else length
        return ThriftValue(
            element_type, [_read_content(stream, element_type) for _ in range(length)]
        )
    if type_id in (TRUE, FALSE, I8, DOUBLE):
        return stream.read(8 if type_id == DOUBLE else 1)
    raise ValueError(f"Thrift type {type_id} does not occur in a Parquet footer")


def _read_varint(stream: BytesIO) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift


def _write_struct(buffer: bytearray, struct: Struct) -> None:
    previous_id = 0
    for field_id, (type_id, content) in sorted(struct.items()):
        if 0 < field_id - previous_id < 16:
            buffer.append((field_id - previous_id) << 4 | type_id)
        else:
            buffer.append(type_id)
            _write_content(buffer, I16, field_id)
        if content is not None:
            _write_content(buffer, type_id, content)
        previous_id = field_id
    buffer.append(0)


def _write_content(buffer: bytearray, type_id: int, content: Any) -> None:
    if type_id in (I16, I32, I64):
        _write_varint(buffer, (content << 1) ^ (content >> 63))
    elif type_id == STRUCT:
        _write_struct(buffer, content)
    elif type_id in (LIST, SET):
        element_type, elements = content
        buffer.append(min(len(elements), _LONG_LIST_MARKER) << 4 | element_type)
        if len(elements) >= _LONG_LIST_MARKER:
            _write_varint(buffer, len(elements))
        for element in elements:
            _write_content(buffer, element_type, element)
    else:
        if type_id == BINARY:
            _write_varint(buffer, len(content))
        buffer += content


def _write_varint(buffer: bytearray, number: int) -> None:
    while number > 0x7F:
        buffer.append(number & 0x7F | 0x80)
        number >>= 7
    buffer.append(number)
