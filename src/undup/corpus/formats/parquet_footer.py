"""Parquet footers that let pyarrow copy stored values without converting them.

Arrow has no type for some Parquet values: an INT96 timestamp has both nanoseconds and years up to
9999. So rows are read and written as physical types, and the output gets the input's schema.
"""

import base64
import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from undup.corpus.formats.thrift import (
    BINARY,
    I32,
    I64,
    LIST,
    STRUCT,
    Struct,
    ThriftValue,
    decode_struct,
    encode_struct,
)

_MAGIC = b"PAR1"
_TRAILER_SIZE = 8
SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"

# Field ids and enum values from parquet.thrift.
_SCHEMA, _ROW_COUNT, _ROW_GROUPS, _KEY_VALUE_METADATA = 2, 3, 4, 5  # FileMetaData
_TYPE, _TYPE_LENGTH, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 2, 6, 10  # SchemaElement
_REPETITION, _NAME, _CHILD_COUNT = 3, 4, 5  # SchemaElement
_KEY, _VALUE = 1, 2  # KeyValue
_COLUMNS, _ROW_GROUP_OFFSET, _ORDINAL = 1, 5, 7  # RowGroup
_CHUNK_OFFSET, _COLUMN_METADATA = 2, 3  # ColumnChunk
_PAGE_OFFSETS = (9, 10, 11)  # ColumnMetaData: the first data, index and dictionary page
_PATH_IN_SCHEMA, _STATISTICS = 3, 12  # ColumnMetaData, whose _TYPE is also field 1
_INT96, _FIXED_LEN_BYTE_ARRAY = ThriftValue(I32, 3), ThriftValue(I32, 7)
_INT64, _OPTIONAL = ThriftValue(I32, 2), ThriftValue(I32, 1)
_LOSSLESS_CONVERTED_TYPES = {0, 3}  # UTF8, LIST
_LOSSLESS_LOGICAL_TYPES = {1, 3}  # STRING, LIST


class ParquetFooter:
    """The footer of an input file that has at least one row group."""

    def __init__(self, source: Any) -> None:
        footer = _read_footer(source)
        self._restored_fields = {
            field_id: footer[field_id]
            for field_id in (_SCHEMA, _KEY_VALUE_METADATA)
            if field_id in footer
        }
        self._restored_column_fields = [
            {field_id: column[field_id] for field_id in (_TYPE, _PATH_IN_SCHEMA)}
            for column in next(_iterate_row_groups(footer))
        ]
        self.physical_metadata = _convert_to_physical_metadata(footer)
        """Describes the same file without type annotations, and with INT96 as 12 bytes."""

    def append_int64_column(self, field: pa.Field) -> None:
        """Add a nullable top-level column to the schema that `restore_schema` writes."""
        name = ThriftValue(BINARY, field.name.encode())
        elements = self._restored_fields[_SCHEMA].content.content
        elements[0][_CHILD_COUNT] = ThriftValue(I32, elements[0][_CHILD_COUNT].content + 1)
        elements.append({_TYPE: _INT64, _REPETITION: _OPTIONAL, _NAME: name})
        self._restored_column_fields.append({})
        if metadata := self._restored_fields.get(_KEY_VALUE_METADATA):
            for entry in metadata.content.content:
                if _VALUE in entry:
                    value = _extend_stored_schema(entry[_KEY].content, entry[_VALUE].content, field)
                    entry[_VALUE] = ThriftValue(BINARY, value)

    def restore_schema(self, footer: Struct) -> None:
        """Put the input's schema and metadata into the output's `footer`."""
        footer.update(self._restored_fields)
        for columns in _iterate_row_groups(footer):
            for column, fields in zip(columns, self._restored_column_fields, strict=True):
                column.update(fields)


class ParquetConcatenator:
    """Writes the row groups of several encoded files, which share a schema, as one file.

    The files must have no page index or Bloom filter, whose offsets would not be updated.
    """

    def __init__(self, sink: BinaryIO, empty_file: pa.Buffer) -> None:
        self._sink, self._footer = sink, _read_footer(pa.BufferReader(empty_file))
        self._row_groups: list[Struct] = []
        self._row_count, self._size_bytes = 0, sink.write(_MAGIC)

    def append_file(self, file: pa.Buffer) -> None:
        footer, shift = _read_footer(pa.BufferReader(file)), self._size_bytes - len(_MAGIC)
        for row_group in footer[_ROW_GROUPS].content.content:
            row_group.pop(_ORDINAL, None)  # Only encrypted files require it.
            _shift_offsets(row_group, (_ROW_GROUP_OFFSET,), shift)
            for chunk in row_group[_COLUMNS].content.content:
                _shift_offsets(chunk, (_CHUNK_OFFSET,), shift)
                _shift_offsets(chunk[_COLUMN_METADATA].content, _PAGE_OFFSETS, shift)
            self._row_groups.append(row_group)
        self._row_count += footer[_ROW_COUNT].content
        footer_bytes = _TRAILER_SIZE + _read_footer_size(pa.BufferReader(file))
        self._size_bytes += self._sink.write(memoryview(file)[len(_MAGIC) : -footer_bytes])

    def write_footer(self, input_footer: ParquetFooter) -> None:
        self._footer[_ROW_COUNT] = ThriftValue(I64, self._row_count)
        self._footer[_ROW_GROUPS] = ThriftValue(LIST, ThriftValue(STRUCT, self._row_groups))
        input_footer.restore_schema(self._footer)
        self._sink.write(_encode_footer(self._footer))


def _shift_offsets(struct: Struct, field_ids: tuple[int, ...], shift: int) -> None:
    """An offset of 0 means that it is not set."""
    for field_id in field_ids:
        if field_id in struct and struct[field_id].content:
            struct[field_id] = ThriftValue(I64, struct[field_id].content + shift)


def read_metadata_without_arrow_schema(source: Any) -> pq.FileMetaData:
    """With this, pyarrow derives its types from the Parquet schema alone."""
    return _create_metadata(_read_footer(source))


def _extend_stored_schema(key: bytes, value: bytes, field: pa.Field) -> bytes:
    """Arrow and Spark prefer their own schema, in the key-value metadata, to Parquet's."""
    if key == b"ARROW:schema":
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(value)))
        metadata = {
            name: _extend_stored_schema(name, text, field)
            for name, text in (schema.metadata or {}).items()
        }
        return base64.b64encode(schema.append(field).with_metadata(metadata).serialize())
    if key == SPARK_SCHEMA_KEY:
        schema = json.loads(value)
        added_field = {"name": field.name, "type": "long", "nullable": True, "metadata": {}}
        return json.dumps(schema | {"fields": [*schema.get("fields", ()), added_field]}).encode()
    return value


def _read_footer_size(source: Any) -> int:
    source.seek(-_TRAILER_SIZE, os.SEEK_END)
    return int.from_bytes(source.read(4), "little")


def _read_footer(source: Any) -> Struct:
    size = _read_footer_size(source)
    source.seek(-_TRAILER_SIZE - size, os.SEEK_END)
    return decode_struct(source.read(size))


def _create_metadata(footer: Struct) -> pq.FileMetaData:
    """Omits the key-value metadata, where the Arrow schema is stored."""
    fields = {key: value for key, value in footer.items() if key != _KEY_VALUE_METADATA}
    return pq.read_metadata(pa.BufferReader(_MAGIC + _encode_footer(fields)))


def _convert_to_physical_metadata(footer: Struct) -> pq.FileMetaData:
    """Modifies `footer`, but not the value of its schema field."""
    list_type, (element_type, elements) = footer[_SCHEMA]
    footer[_SCHEMA] = ThriftValue(
        list_type, ThriftValue(element_type, [*map(_remove_annotations, elements)])
    )
    for columns in _iterate_row_groups(footer):
        for column in columns:
            column.pop(_STATISTICS, None)
            if column[_TYPE] == _INT96:
                column[_TYPE] = _FIXED_LEN_BYTE_ARRAY
    return _create_metadata(footer)


def _remove_annotations(element: Struct) -> Struct:
    """Strings and lists keep theirs, so that text can be extracted from the same batches."""
    element = dict(element)
    if _LOGICAL_TYPE in element:
        is_lossless = bool(_LOSSLESS_LOGICAL_TYPES & element[_LOGICAL_TYPE].content.keys())
    else:
        converted_type = element.get(_CONVERTED_TYPE)
        is_lossless = bool(converted_type and converted_type.content in _LOSSLESS_CONVERTED_TYPES)
    if not is_lossless:
        element = {key: value for key, value in element.items() if key < _CONVERTED_TYPE}
    if element.get(_TYPE) == _INT96:  # Both types have the same plain and dictionary encodings.
        element |= {_TYPE: _FIXED_LEN_BYTE_ARRAY, _TYPE_LENGTH: ThriftValue(I32, 12)}
    return element


def _iterate_row_groups(footer: Struct) -> Iterator[list[Struct]]:
    """Each row group's ColumnMetaData structs."""
    for row_group in footer[_ROW_GROUPS].content.content:
        yield [chunk[_COLUMN_METADATA].content for chunk in row_group[_COLUMNS].content.content]


def _encode_footer(footer: Struct) -> bytes:
    data = encode_struct(footer)
    return data + len(data).to_bytes(4, "little") + _MAGIC
