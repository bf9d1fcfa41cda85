"""Extraction of chat turns in the OpenAI, Anthropic, Gemini and ShareGPT schemas."""

from dataclasses import dataclass

import numpy as np

from undup.corpus.formats.tree import ARRAY, KEY, MISSING, OBJECT, PARENT, STRING, RecordTree
from undup.corpus.records.field_roles import is_turn_bookkeeping
from undup.kernels.arrays import I64, Bools, compute_offsets

_ROLE_KEYS = ("role", "from")
_TEXT_KEYS = (
    *("reasoning_content", "reasoning", "thinking"),
    *("content", "value", "text", "parts", "refusal"),
)
_CALL_KEYS = ("function_call", "function_calls", "tool_calls")
_CONTENT_KEYS = (*_TEXT_KEYS, *_CALL_KEYS)
"""The keys whose values are flattened into content parts, in reading order."""

_PART_BOOKKEEPING_KEYS = (
    *("type", "id", "index", "call_id", "tool_use_id", "tool_call_id"),
    *("cache_control", "signature"),
)
_PART_TYPES = (
    *("text", "input_text", "output_text", "thinking", "reasoning", "refusal"),
    *("function", "function_call", "tool_call", "tool_use", "tool_result"),
)
"""Only parts of these types have bookkeeping keys. In any other object, an `id` is data."""

_PROMPT_ROLES = ("user", "system", "tool")
"""A turn of any other role is an answer."""
_ROLE_ALIASES = {
    "human": "user",
    "prompter": "user",
    "gpt": "assistant",
    "model": "assistant",
    "bot": "assistant",
    "function_call": "assistant",
    "developer": "system",
    "function": "tool",
    "observation": "tool",
    "ipython": "tool",
}


@dataclass(frozen=True)
class ChatTurns:
    """The turns of one field in a batch. Arrays are indexed by field value, turn or node."""

    is_chat: Bools
    """By value: whether it is a list of turns only. An empty list is."""
    value_index: I64
    """By turn: the index of its chat among the values."""
    role_index: I64
    """By turn: an index into `roles`."""
    roles: list[str]
    is_answer: Bools
    """By turn."""
    nodes: I64
    """The nodes that hold the turns' content, in reading order."""
    turn_index: I64
    """By node."""
    is_text: Bools
    """By node: whether it is text, as opposed to an attachment, a tool call or any other key."""

    def count_previous_answers(self) -> I64:
        """Count, for each turn, the answers that precede it in its chat."""
        totals = compute_offsets(self.is_answer.astype(np.int64))
        return totals[:-1] - totals[self.value_index.searchsorted(self.value_index)]


def find_turns(tree: RecordTree, values: I64) -> ChatTurns:
    """Find the turns of those nodes in `values` that are chats."""
    is_chat = tree.get_kinds(values) == ARRAY
    turns, value_index = tree.find_children(np.where(is_chat, values, 0))
    role_nodes = np.zeros_like(turns)
    for key in reversed(_ROLE_KEYS):
        members = tree.find_members(turns, key)
        role_nodes = np.where(tree.get_kinds(members) == STRING, members, role_nodes)
    members, member_turns = tree.find_children(turns)
    has_content = np.zeros(len(turns), np.bool_)
    has_content[member_turns[tree.find_name_indices(members, _CONTENT_KEYS) >= 0]] = True
    is_chat[value_index[(tree.get_kinds(role_nodes) == MISSING) | ~has_content]] = False

    in_chat = is_chat[value_index]
    turns, value_index, role_nodes = turns[in_chat], value_index[in_chat], role_nodes[in_chat]
    role_index, labels = tree.factorize_values(role_nodes)
    roles = [_ROLE_ALIASES.get(label.lower(), label.lower()) for label in labels]
    is_answer = np.array([role not in _PROMPT_ROLES for role in roles], np.bool_)[role_index]
    content = _collect_content(tree, turns, role_nodes)
    return ChatTurns(is_chat, value_index, role_index, roles, is_answer, *content)


def _collect_content(tree: RecordTree, turns: I64, role_nodes: I64) -> tuple[I64, I64, Bools]:
    """Return `ChatTurns.nodes`, `ChatTurns.turn_index` and `ChatTurns.is_text`."""
    members, turn_index = tree.find_children(turns)
    names, name_index = tree.find_distinct_names(members)
    is_bookkeeping = np.array([is_turn_bookkeeping(name) for name in names], np.bool_)[name_index]
    is_selected = ~is_bookkeeping & (members != role_nodes[turn_index])
    members, turn_index = members[is_selected], turn_index[is_selected]
    # Sorting the members by key makes the result independent of the key order in the file.
    key_rank = tree.find_name_indices(members, _CONTENT_KEYS) % (len(_CONTENT_KEYS) + 1)
    order = np.lexsort((tree.nodes[members, KEY], key_rank, turn_index))
    nodes, member_index, is_text = _flatten_content(tree, members[order])
    return nodes, turn_index[order][member_index], is_text


def _flatten_content(tree: RecordTree, members: I64) -> tuple[I64, I64, Bools]:
    """Replace each container under a content key by its values, at any depth.

    Returns the nodes in order, the index in `members` of each one's ancestor, and which are text.
    """
    nodes, member_index = members, np.arange(len(members))
    is_content = tree.find_name_indices(nodes, _CONTENT_KEYS) >= 0
    in_call = tree.find_name_indices(nodes, _CALL_KEYS) >= 0
    levels = []
    while True:
        is_container = is_content & (tree.get_kinds(nodes) >= ARRAY)
        levels.append([array[~is_container] for array in (nodes, member_index, is_content)])
        if not is_container.any():
            break
        containers, in_call = nodes[is_container], in_call[is_container]
        has_bookkeeping = in_call | _has_part_type(tree, containers)
        nodes, parents = tree.find_children(containers)
        is_bookkeeping = tree.find_name_indices(nodes, _PART_BOOKKEEPING_KEYS) >= 0
        is_selected = ~(is_bookkeeping & has_bookkeeping[parents])
        nodes, parents = nodes[is_selected], parents[is_selected]
        member_index, in_call = member_index[is_container][parents], in_call[parents]
        is_item = tree.get_kinds(tree.nodes[nodes, PARENT]) != OBJECT
        is_content = is_item | (tree.find_name_indices(nodes, _TEXT_KEYS) >= 0) & ~in_call
    nodes, member_index, is_text = map(np.concatenate, zip(*levels, strict=True))
    order = np.lexsort((nodes, member_index))
    return nodes[order], member_index[order], is_text[order]


def _has_part_type(tree: RecordTree, containers: I64) -> Bools:
    label_index, labels = tree.factorize_values(tree.find_members(containers, "type"))
    return np.array([label in _PART_TYPES for label in labels], np.bool_)[label_index]
