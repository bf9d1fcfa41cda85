"""Conversion of field values into named segments, and of segments into `Texts`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undup.corpus.formats.tree import NULL, RecordTree
from undup.corpus.records.chat import ChatTurns
from undup.corpus.records.field_roles import FieldRole
from undup.corpus.records.fields import TEXT_FIELD_NAME, Field, FieldSelection
from undup.corpus.records.nesting import mark_nesting
from undup.corpus.records.number_normalization import strip_trailing_zeros
from undup.kernels.arrays import I64, Bools, compute_offsets
from undup.schemas.texts import EXACT_BIT, EXACT_SUFFIX, UNNAMED, Texts, compute_part_id

_MAX_EXCHANGE_INDEX = 99
"""Later exchanges of a chat share their parts, since matching parts takes quadratic time."""


@dataclass(frozen=True)
class SegmentGroup:
    """The segments of one field in a batch. Each is the concatenated text of some nodes."""

    document: I64
    """By segment: the index of its document in the batch."""
    name_index: I64
    """By segment: an index into `names`."""
    names: list[str]
    is_answer: Bools
    """By segment."""
    nodes: I64
    segment_index: I64
    """By node, in ascending order."""
    includes_key: Bools
    """By node: whether its key precedes its value in the text."""


def build_value_segments(
    fields: FieldSelection, field: Field, values: I64, documents: I64
) -> SegmentGroup:
    """Build one segment for the value of `field` in each of `documents`."""
    is_exact = _is_exact(fields, field)
    name = TEXT_FIELD_NAME if fields.main_fields == (field,) and not is_exact else field.name
    segment_count = len(documents)
    return SegmentGroup(
        documents,
        np.zeros(segment_count, np.int64),
        [name + EXACT_SUFFIX * is_exact],
        np.full(segment_count, field.role == FieldRole.ANSWER),
        values[documents],
        np.arange(segment_count),
        np.zeros(segment_count, np.bool_),
    )


def build_turn_segments(
    tree: RecordTree, fields: FieldSelection, field: Field, turns: ChatTurns
) -> SegmentGroup:
    """Build a segment for each turn, and a second one for a prompt turn's attachments.

    When answers are compared exactly, each exchange has its own parts (`user`, `user 2`), so a
    question is only compared with the question that got the same answer.
    """
    exact_answers = fields.reader_options.compare_answers == "exact"
    has_value = tree.get_kinds(turns.nodes) > NULL
    nodes, turn_index = turns.nodes[has_value], turns.turn_index[has_value]
    is_text = turns.is_text[has_value]
    # Slot 2 * turn is the turn's text, and the next slot its attachments.
    node_slots = 2 * turn_index + (~is_text & ~turns.is_answer[turn_index])
    is_used = np.tile([True, False], len(turns.value_index))
    is_used[node_slots] = True
    slots, order = np.flatnonzero(is_used), np.argsort(node_slots, kind="stable")
    segment_turns = slots // 2

    exchanges = turns.count_previous_answers().clip(max=_MAX_EXCHANGE_INDEX * exact_answers)
    turn_keys = turns.role_index * (_MAX_EXCHANGE_INDEX + 1) + exchanges
    name_keys = 2 * turn_keys[segment_turns] + slots % 2
    _, first_indices, name_index = np.unique(name_keys, return_index=True, return_inverse=True)
    prefix = "" if fields.main_fields == (field,) else f"{field.name}."

    def format_name(slot: int) -> str:
        turn, is_attachment = divmod(slot, 2)
        name = prefix + (turns.roles[turns.role_index[turn]] or "turn")
        name += f" {exchanges[turn] + 1}" if exchanges[turn] else ""
        is_exact_answer = exact_answers and bool(turns.is_answer[turn])
        is_exact = bool(is_attachment) or is_exact_answer or _is_exact(fields, field)
        return name + " attachments" * is_attachment + EXACT_SUFFIX * is_exact

    return SegmentGroup(
        turns.value_index[segment_turns],
        name_index,
        [format_name(slot) for slot in slots[first_indices].tolist()],
        turns.is_answer[segment_turns],
        nodes[order],
        (np.cumsum(is_used) - 1)[node_slots[order]],
        ~is_text[order],
    )


def join_segments(
    tree: RecordTree, groups: Sequence[SegmentGroup], is_empty: Bools
) -> tuple[Texts, Bools, dict[int, str]]:
    """Render the segments of every document that is not `is_empty`.

    Returns the texts, which of their segments are answers, and the part names by id. A document
    whose only segment is the main text is a plain document.
    """
    group_offsets = compute_offsets(np.array([len(group.document) for group in groups]))
    part_ids = np.concatenate(
        [
            np.array([*map(compute_part_id, group.names)], np.uint32)[group.name_index]
            for group in groups
        ]
    )
    segments = np.concatenate(
        [group.segment_index + group_offsets[i] for i, group in enumerate(groups)]
    )
    tree, nodes, segments, includes_key = mark_nesting(
        strip_trailing_zeros(tree),
        np.concatenate([group.nodes for group in groups]),
        segments,
        np.concatenate([group.includes_key for group in groups]),
        is_exact=(part_ids[segments] & EXACT_BIT) != 0,
    )
    data, starts, stops = tree.render_values(
        nodes, segments, int(group_offsets[-1]), includes_key, value_separator="\n"
    )
    is_answer = np.concatenate([group.is_answer for group in groups])
    documents = np.concatenate([group.document for group in groups])
    is_selected = ~is_empty[documents]
    segment_counts = np.bincount(documents[is_selected], minlength=len(is_empty))
    part_ids[(segment_counts[documents] == 1) & (part_ids == compute_part_id(TEXT_FIELD_NAME))] = (
        UNNAMED
    )
    empty_documents = np.flatnonzero(segment_counts == 0)  # Each gets one empty segment.
    order = np.argsort(np.concatenate([documents[is_selected], empty_documents]), kind="stable")
    starts, stops, part_ids, is_answer = (
        np.concatenate([array[is_selected], np.zeros(len(empty_documents), array.dtype)])[order]
        for array in (starts, stops, part_ids, is_answer)
    )
    texts = Texts(data, starts, stops, part_ids, compute_offsets(segment_counts.clip(1)))
    return (
        texts,
        is_answer,
        {compute_part_id(name): name for group in groups for name in group.names},
    )


def _is_exact(fields: FieldSelection, field: Field) -> bool:
    if field.role == FieldRole.ANSWER:
        return fields.reader_options.compare_answers == "exact"
    return field.role in (FieldRole.EXACT_INPUT, FieldRole.FILE_NAME)
