"""JSON Lines, a JSON array, possibly within a wrapper object, and concatenated objects."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from undup.config.reader_options import ReaderOptions
from undup.corpus.discovery.files import FileName
from undup.corpus.formats.byte_constants import CARRIAGE_RETURN, COMMA, NEWLINE
from undup.corpus.formats.byte_ranges import get_padded_buffer, hash_field_name, make_readonly
from undup.corpus.formats.json_scan import MAX_DEPTH, parse_json
from undup.corpus.formats.json_split import split_lines, split_values
from undup.corpus.formats.json_wrapper import check_wrapper_suffix, find_wrapped_array
from undup.corpus.formats.stream_buffer import StreamBuffer
from undup.corpus.formats.syntax import LOOKAHEAD_BYTES, TEXT_LAYOUT, FileLayout, parse_and_validate
from undup.corpus.formats.tree import (
    END,
    KEY,
    KIND,
    MALFORMED,
    MISSING_NODE,
    NODE_COLUMN_COUNT,
    NULL,
    OBJECT,
    STRING,
    RecordTree,
)
from undup.corpus.records.fields import (
    TEXT_FIELD_NAME,
    FieldSelection,
    FieldSelectionError,
    select_default_fields,
    select_fields,
)
from undup.engine.limits import reserve_memory
from undup.errors import InputError
from undup.kernels.arrays import I64, U8

_NODE_BYTES = NODE_COLUMN_COUNT * 8
_MEMORY_PER_NODE_BYTES = 6 * _NODE_BYTES
_MAX_DIAGNOSED_LENGTH = 4 << 20
_ARRAY_OF_OBJECTS = re.compile(rb"\s*\[\s*([{\]]|$)")
_INDENTED_OBJECT = re.compile(rb"\s*\{ *[\r\n]\s*\"")
_MAX_SAMPLED_RECORDS = 100
_NOT_A_STRING_MESSAGE = (
    "this is not a string, as the first record is. Make every record a string or an object"
)
_TOO_DEEP_MESSAGE = f"this is nested over {MAX_DEPTH} deep. Flatten it"


@dataclass(frozen=True, kw_only=True)
class JsonLinesSyntax:
    terminator: int = NEWLINE
    has_strings: bool = False
    """Whether each record is a bare string, which is parsed as the `text` of an object."""

    def split_records(self, buffer: StreamBuffer, position: int, spans: I64) -> tuple[int, int]:
        return split_lines(
            buffer.data, position, buffer.size, buffer.is_final, self.terminator, spans
        )

    def parse_records(self, data: U8, spans: I64, columns: tuple[str, ...]) -> RecordTree:
        requested_keys = np.array([hash_field_name(column) for column in columns], np.int64)
        size = int(spans[-1, 1] - spans[0, 0])
        text, roots = get_padded_buffer("record text", size), np.empty(len(spans), np.int64)
        stack = np.empty((MAX_DEPTH + 1, 2), np.int64)
        capacity = 4 * len(spans) + min(size // 64, 1 << 16) + 16
        while True:
            node_buffer = get_padded_buffer("record nodes", capacity * _NODE_BYTES)
            nodes = node_buffer[: capacity * _NODE_BYTES].view(np.int64)
            nodes = nodes.reshape(capacity, NODE_COLUMN_COUNT)
            nodes[0] = MISSING_NODE
            node_count = parse_json(
                make_readonly(data), spans, requested_keys, text, nodes, roots, stack
            )
            if node_count >= 0:
                tree = RecordTree(text[:size], nodes[:node_count], roots)
                return _wrap_strings(tree) if self.has_strings else tree
            capacity *= 4
            with reserve_memory(
                capacity * _MEMORY_PER_NODE_BYTES, "A record with millions of values"
            ):
                pass  # Raises before the allocation if it would exceed the memory limit.

    def describe_error(self, record: bytes) -> str:
        text = record.decode("utf-8", "surrogatepass").rstrip()
        if text.lstrip().startswith(("//", "#", "/*", "```")):
            return "a comment or a code fence is not JSON. Remove it"
        if text.startswith("\ufeff"):
            return "a byte-order mark is inside the file, as in concatenated files. Remove it"
        if "}\r{" in text:
            return "a line ends in a carriage return alone. Save the file with LF or CRLF"
        if text.endswith(",") or re.search(r",\s*[}\]]$", text[-80:]) or not text:
            return "this is not valid JSON: it ends in a comma, or has one too many. Fix it"
        try:
            if len(text) < _MAX_DIAGNOSED_LENGTH:
                json.loads(text, parse_int=str)
                return _NOT_A_STRING_MESSAGE if self.has_strings else _TOO_DEEP_MESSAGE
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
            return f"this is not valid JSON ({cause} at character {error.pos + 1}). Fix it"
        except RecursionError:
            return _TOO_DEEP_MESSAGE
        return "this is not valid JSON. Fix it"

    def check_trailing_data(self, buffer: StreamBuffer) -> None:
        pass


@dataclass(frozen=True)
class JsonValuesSyntax(JsonLinesSyntax):
    """Records that may span lines. If `is_array`, each span but the first starts with a comma."""

    is_array: bool
    wrapper_options: ReaderOptions | None = None
    """Set if the array is within a wrapper object, whose other members must hold no records."""

    def split_records(self, buffer: StreamBuffer, position: int, spans: I64) -> tuple[int, int]:
        return split_values(buffer.data, position, buffer.size, self.is_array, spans)

    def parse_records(self, data: U8, spans: I64, columns: tuple[str, ...]) -> RecordTree:
        value_spans = spans.copy()
        value_spans[:, 0] += (data[spans[:, 0]] == COMMA) & self.is_array
        return super().parse_records(data, value_spans, columns)

    def describe_error(self, record: bytes) -> str:
        return super().describe_error(
            (record.removeprefix(b",") if self.is_array else record).lstrip()
        )

    def check_trailing_data(self, buffer: StreamBuffer) -> None:
        trailing_data = buffer.data[buffer.position : buffer.size].tobytes().strip()
        if self.wrapper_options and trailing_data.startswith(b"]"):
            check_wrapper_suffix(buffer, trailing_data[1:], self.wrapper_options)
            return
        if trailing_data == (b"]" if self.is_array else b""):
            return
        problem = "the JSON is truncated, or a bracket or quote is not closed. Write it again"
        if self.is_array and trailing_data.startswith(b"]"):
            problem = (
                "more follows the end of the JSON array. "
                'Make the file one array, or one object a line, such as {"messages": [...]}'
            )
        raise InputError(f"{buffer.format_location(buffer.position)}: {problem}.")


def read_json_layout(buffer: StreamBuffer, reader_options: ReaderOptions) -> FileLayout:
    """Select the syntax from the first bytes, and the fields from the first usable record."""
    syntax = _select_syntax(buffer, reader_options)
    start = buffer.offset + buffer.position
    fields, kinds = select_default_fields(reader_options), set()
    for index in range(_MAX_SAMPLED_RECORDS):
        spans, next_position = buffer.peek_records(syntax, 1)
        if not len(spans):
            break
        tree = parse_and_validate(syntax, buffer.data, spans, ())
        kinds.add(kind := tree.get_kinds(tree.roots)[0])
        if kind == OBJECT:
            try:
                fields = _select_record_fields(tree, tree.roots[0], reader_options)
                break
            except FieldSelectionError as error:
                if error.is_ambiguous:
                    raise InputError(f"{buffer.format_location(spans[0, 0])}: {error}.") from None
        elif index == 0 and syntax == JsonLinesSyntax() and not reader_options.strict_records:
            line = buffer.data[spans[0, 0] : spans[0, 1]].tobytes()
            if b"}\r{" in line and NEWLINE not in line:
                syntax = JsonLinesSyntax(terminator=CARRIAGE_RETURN)
                continue
        buffer.position = next_position
    buffer.rewind_to(start)
    if STRING in kinds and OBJECT not in kinds and not reader_options.strict_records:
        return FileLayout(replace(syntax, has_strings=True), TEXT_LAYOUT.fields)
    return FileLayout(syntax, fields)


def _select_syntax(buffer: StreamBuffer, reader_options: ReaderOptions) -> JsonLinesSyntax:
    """Select the syntax, and advance `buffer` to the first record."""
    head = buffer.read_first_block()
    is_json = (reader_options.format or FileName.from_path(buffer.file.url).extension) == "json"
    if head.lstrip().startswith(b"[") and (is_json or _ARRAY_OF_OBJECTS.match(head)):
        buffer.position += head.index(b"[") + 1
        return JsonValuesSyntax(is_array=True)
    if is_json and head.lstrip().startswith(b"{") and not reader_options.strict_records:
        offset = find_wrapped_array(buffer.read_head(LOOKAHEAD_BYTES), reader_options)
        if offset is not None:
            buffer.position += offset
            return JsonValuesSyntax(is_array=True, wrapper_options=reader_options)
    return JsonValuesSyntax(is_array=False) if _INDENTED_OBJECT.match(head) else JsonLinesSyntax()


def _wrap_strings(tree: RecordTree) -> RecordTree:
    """Convert string and null records to objects with a `text`. Others are malformed."""
    kinds = tree.get_kinds(tree.roots)
    objects = RecordTree.from_strings(tree.data, *tree.get_spans(tree.roots), TEXT_FIELD_NAME)
    objects.nodes[objects.roots[kinds == NULL] + 1, KIND] = NULL
    objects.nodes[objects.roots[(kinds != NULL) & (kinds != STRING)], KIND] = MALFORMED
    return objects


def infer_jsonl_layouts(
    data: U8, first_line_spans: I64, reader_options: ReaderOptions
) -> list[FileLayout | None]:
    """Infer each JSON Lines file's layout from its first line, or None if that is insufficient."""
    tree = parse_and_validate(JsonLinesSyntax(), data, first_line_spans, ())
    keys, layout_by_keys = tree.nodes[:, KEY].copy(), dict[bytes, FileLayout | None]()

    def infer_layout(root: int, end: int) -> FileLayout | None:
        if (record_keys := keys[root + 1 : end].tobytes()) not in layout_by_keys:
            layout_by_keys[record_keys] = None
            with suppress(FieldSelectionError):
                fields = _select_record_fields(tree, root, reader_options)
                layout_by_keys[record_keys] = FileLayout(JsonLinesSyntax(), fields)
        return layout_by_keys[record_keys]

    records = zip(tree.roots.tolist(), tree.nodes[tree.roots][:, [KIND, END]].tolist(), strict=True)
    return [infer_layout(root, end) if kind == OBJECT else None for root, (kind, end) in records]


def _select_record_fields(
    tree: RecordTree, root: int, reader_options: ReaderOptions
) -> FieldSelection:
    return select_fields(tuple(dict.fromkeys(tree.get_member_names(root))), reader_options)
