"""Conversion of parsed records into documents, with detection of bad records."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from undup.corpus.batch import Batch
from undup.corpus.formats.tree import (
    ARRAY,
    END,
    MALFORMED,
    NULL,
    OBJECT,
    SCALAR,
    STRING,
    RecordTree,
    decode_utf8,
)
from undup.corpus.records.chat import find_turns
from undup.corpus.records.field_roles import FieldRole
from undup.corpus.records.field_usage import MAX_IGNORED_FIELDS, FieldUsage, hash_examples
from undup.corpus.records.fields import Field, FieldSelection, extend_fields, format_missing_field
from undup.corpus.records.partition_fields import add_partition_answers
from undup.corpus.records.segments import (
    SegmentGroup,
    build_turn_segments,
    build_value_segments,
    join_segments,
)
from undup.kernels.arrays import I64, Array, Bools
from undup.schemas.texts import UNNAMED, Text, Texts

SHORT_TEXT_BYTES = 100
"""A record's title is compared only if the rest of its prompt is shorter than this."""

_MEDIA_ENDINGS = b".jpg jpeg .png .gif webp .bmp .tif tiff .wav .mp3 flac .ogg opus .m4a .mp4 webm"
"""The last four bytes of the names of image, audio and video files."""
_ASCII_LOWER_CASE_BIT = 0x20
_NOT_AN_OBJECT_MESSAGE = 'this is not an object, such as {"text": "..."}. Fix it'
_KIND_DESCRIPTIONS = {
    NULL: "null",
    SCALAR: "a number, a boolean or a date",
    ARRAY: "a list that is not a chat (a chat's turns each have a role and content)",
    OBJECT: "an object",
}


class ParsedBatch:
    """The texts, ids and sources of a batch. Arrays are valid until this thread's next parse.

    A bad record is a document without tokens.
    """

    def __init__(self, batch: Batch) -> None:
        self._fields, parsed_tree, self.metadata_tree = _parse_batch(batch)
        self._tree, partition_values = add_partition_answers(batch, parsed_tree)
        fields, tree = self._fields, self._tree
        self._errors: list[tuple[Bools, Callable[[int], str]]] = []
        self._part_names: dict[int, str] = {}
        self._answer_fields: list[str] = []
        self._is_answer: Bools = np.zeros(0, np.bool_)
        self.is_bad = np.zeros(len(batch.spans), np.bool_)

        kinds = tree.get_kinds(tree.roots)
        self._is_object = kinds == OBJECT
        self._add_error(kinds == MALFORMED, batch.records.describe_error)
        self._add_error(~self._is_object, lambda _: _NOT_AN_OBJECT_MESSAGE)
        values = {field: self._find_values(tree, field) for field in fields.text} | partition_values
        _discard_unused_titles(tree, values)
        _discard_non_media_file_names(tree, values)
        self._values = {
            field: nodes for field, nodes in values.items() if nodes.any() or not field.is_optional
        }
        self.used_fields = list(dict.fromkeys(f.name for f, nodes in values.items() if nodes.any()))
        self.id_nodes = self._find_values(self.metadata_tree, fields.id)
        self.source_nodes = (
            self._find_values(self.metadata_tree, fields.source) if fields.source else None
        )
        self.texts = self._build_texts()

    def describe_error(self, record_index: int) -> str:
        """Describe why a record is bad, and the remedy."""
        return next(
            describe(record_index) for is_bad, describe in self._errors if is_bad[record_index]
        )

    def get_text(self, record_index: int) -> Text:
        texts = self.texts
        segments = [
            (int(texts.part_ids[i]), decode_utf8(texts.data[texts.starts[i] : texts.stops[i]]))
            for i in range(*texts.segment_offsets[record_index : record_index + 2])
        ]
        if segments[0][0] == UNNAMED:
            return segments[0][1]
        return [(self._part_names[part_id], text) for part_id, text in segments]

    def build_field_columns(self) -> dict[str, Array]:
        """Build the dataset columns from which `Catalog` reports field usage and conflicts."""
        compared = dict.fromkeys(field.path[0] for field in self._values)
        ignored = [name for name in self._fields.names if name not in compared]
        answers = tuple(self._answer_fields)
        usage = FieldUsage(answers, tuple(ignored[:MAX_IGNORED_FIELDS]), tuple(compared))
        return {
            "field_usage": usage.to_array(),
            "example_hashes": hash_examples(self.texts, self._is_answer).ravel(),
        }

    def _add_error(self, is_bad: Bools, describe: Callable[[int], str]) -> None:
        """`describe` must not refer to this object, or the batch would outlive its step."""
        self._errors.append((is_bad, describe))
        self.is_bad |= is_bad

    def _find_values(self, tree: RecordTree, field: Field) -> I64:
        values = np.where(self._is_object, tree.resolve_path(field.path), 0)
        if not field.is_optional:
            is_source = field is self._fields.source
            self._add_error(values == 0, partial(_describe_missing, tree, field, is_source))
        return values

    def _build_texts(self) -> Texts:
        tree, fields = self._tree, self._fields
        if not self._values:
            return Texts.from_ranges(tree.data, *tree.get_spans(np.zeros_like(tree.roots)))
        field, values = next(iter(self._values.items()))
        is_only_text = len(self._values) == 1 and not field.is_optional
        if is_only_text and field.role == FieldRole.PROMPT:
            kinds = tree.get_kinds(values)
            if not (kinds == ARRAY).any():
                self._check_main_text(field, kinds, np.zeros(len(kinds), np.bool_))
                starts, stops = tree.get_spans(np.where(self.is_bad, 0, values))
                return Texts.from_ranges(tree.data, starts, stops)
        groups = [group for item in self._values.items() for group in self._build_segments(*item)]
        # A label beside a null or empty text must not make unrelated records copies.
        has_content = np.full(len(self.is_bad), not fields.main_fields)
        for field, values in self._values.items():
            if not (field.is_optional and field.role == FieldRole.ANSWER):
                has_content |= _has_value(tree, values)
        texts, self._is_answer, self._part_names = join_segments(
            tree, groups, self.is_bad | ~has_content
        )
        return texts

    def _build_segments(self, field: Field, values: I64) -> Iterator[SegmentGroup]:
        """Build the segments of the chats among `values`, and those of the other values."""
        tree, fields = self._tree, self._fields
        kinds, is_chat = tree.get_kinds(values), np.zeros(len(values), np.bool_)
        has_answers = field.role == FieldRole.ANSWER
        if (kinds == ARRAY).any():
            turns = find_turns(tree, values)
            is_chat, has_answers = turns.is_chat, has_answers or bool(turns.is_answer.any())
            yield build_turn_segments(tree, fields, field, turns)
        if has_answers:
            self._answer_fields.append(field.name)
        has_value, is_only_main = _has_value(tree, values), fields.main_fields == (field,)
        if is_only_main:
            self._check_main_text(field, kinds, is_chat)
        is_selected = has_value & ~is_chat
        if not (field.is_optional or is_only_main):
            is_selected |= ~has_value
        yield build_value_segments(fields, field, values, np.flatnonzero(is_selected))

    def _check_main_text(self, field: Field, kinds: I64, is_chat: Bools) -> None:
        is_valid = is_chat | (kinds == STRING) & (not self._fields.is_chat)
        is_valid |= (kinds == NULL) & (not self._fields.reader_options.strict_records)
        self._add_error(~is_valid, partial(_describe_wrong_type, field, kinds))


def _parse_batch(batch: Batch) -> tuple[FieldSelection, RecordTree, RecordTree]:
    """Parse `batch`, including the JSON fields that the first record of its file lacks."""
    tree, metadata_tree = batch.records.parse_trees(batch.fields)
    label_names = {field.path[0] for field in (batch.fields.id, batch.fields.source) if field}
    names = tree.find_record_keys(excluded=(*batch.fields.names, *label_names))
    fields = extend_fields(batch.fields, names)
    # The parser skips the contents of containers in fields that were not requested.
    new_fields = set(fields.text).difference(batch.fields.text)
    if any(
        (tree.get_kinds(tree.resolve_path(field.path[:1])) >= ARRAY).any() for field in new_fields
    ):
        tree, metadata_tree = batch.records.parse_trees(fields)
    return fields, tree, metadata_tree


def _has_value(tree: RecordTree, values: I64) -> Bools:
    """Return which `values` are not missing, null, an empty string or an empty container."""
    starts, stops = tree.get_spans(values)
    has_children = (tree.get_kinds(values) >= ARRAY) & (tree.nodes[values, END] > values + 1)
    has_value: Bools = (stops > starts) | has_children
    return has_value


def _discard_unused_titles(tree: RecordTree, values: dict[Field, I64]) -> None:
    """Set the title to the missing node in records whose prompt is long or is a container."""
    titles = [nodes for field, nodes in values.items() if field.role == FieldRole.TITLE]
    if not titles:
        return
    prompt_bytes = np.zeros(len(tree.roots), np.int64)
    for field, nodes in values.items():
        if field.role in (FieldRole.PROMPT, FieldRole.UNKNOWN) or not field.is_optional:
            starts, stops = tree.get_spans(nodes)
            prompt_bytes += np.where(
                tree.get_kinds(nodes) >= ARRAY, SHORT_TEXT_BYTES, stops - starts
            )
    for nodes in titles:
        nodes[prompt_bytes >= SHORT_TEXT_BYTES] = 0


def _discard_non_media_file_names(tree: RecordTree, values: dict[Field, I64]) -> None:
    """Set a file name to the missing node unless it names the media that the text describes."""
    for field, nodes in values.items():
        if field.role == FieldRole.FILE_NAME:
            starts, stops = tree.get_spans(nodes)
            is_media = stops - starts > 4
            endings = tree.data[stops[is_media, None] + np.arange(-4, 0)] | _ASCII_LOWER_CASE_BIT
            is_media[is_media] = np.isin(endings.view("S4").ravel(), _MEDIA_ENDINGS.split())
            nodes[~is_media] = 0


def _describe_missing(tree: RecordTree, field: Field, is_source: bool, record_index: int) -> str:
    """List the fields at the last step of the path that the record has."""
    names = tree.get_member_names(tree.roots[record_index])
    for depth in range(1, len(field.path)):
        if tree.get_kinds(node := tree.resolve_path(field.path[:depth])[record_index]) == OBJECT:
            names = [".".join((*field.path[:depth], name)) for name in tree.get_member_names(node)]
    return format_missing_field(field.name, names, is_source)


def _describe_wrong_type(field: Field, kinds: I64, record_index: int) -> str:
    if kinds[record_index] == STRING:
        return (
            f"{field.name!r} is a string, not a list of turns. Store the turns as a list, "
            f"or compare it as plain text with --text-field {field.name}"
        )
    description = _KIND_DESCRIPTIONS[kinds[record_index]]
    return f"{field.name!r} is {description}, not text. Name the text's field with --text-field"
