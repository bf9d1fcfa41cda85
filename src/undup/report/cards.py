"""Serialization of the sampled pairs for the page's script, within a size limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from undup.output.columns import escape_name
from undup.report.folding import compute_fair_limit, fold_document
from undup.report.highlighting import HighlightedDocument
from undup.report.markup import INVISIBLE_CHARACTERS, Html, escape_invisible
from undup.report.number_formats import format_percent
from undup.report.page import embed_json

MAX_DATA_BYTES = 5_000_000
MIN_BYTES_PER_CARD = 5_000
"""Takes precedence over `MAX_DATA_BYTES` in a large sample."""
MAX_DOCUMENT_CHARACTERS = 12_000
MIN_DOCUMENT_CHARACTERS = 300
MAX_LABEL_LENGTH = 200
_OVERHEAD_BYTES_PER_CARD = 1_400
_BYTES_PER_CHARACTER = 1.25
"""Typical values. If the JSON is larger than they predict, it is built again with less text."""


@dataclass(frozen=True)
class CardSide:
    source: str
    id: str | None
    file: str
    row: int
    character_count: int
    highlighted: HighlightedDocument
    has_text: bool
    """False for a keeper in an index whose file is gone. `highlighted` is then a notice."""


@dataclass(frozen=True)
class Card:
    key: int
    """The document's index in the corpus, which is stable when the page is rebuilt."""
    kind: str
    containment: float
    jaccard: float
    novel_words: int
    reason: str
    document: CardSide
    keeper: CardSide


def format_label(text: str) -> str:
    """Truncate an id or a name to `MAX_LABEL_LENGTH`, and escape its invisible characters."""
    return escape_invisible(
        text if len(text) <= MAX_LABEL_LENGTH else text[:MAX_LABEL_LENGTH] + "…"
    )


def embed_cards(cards: Sequence[Card], sources: dict[str, dict[str, Any]]) -> Html:
    """Serialize `cards`, lowering the character limit per document until the JSON fits."""
    max_bytes = max(MAX_DATA_BYTES, MIN_BYTES_PER_CARD * len(cards))
    source_indices = {source: index for index, source in enumerate(sources)}
    sides = (side for card in cards for side in (card.document, card.keeper))
    lengths = [len(side.highlighted.document.text) for side in sides]
    capacity = int((max_bytes - _OVERHEAD_BYTES_PER_CARD * len(cards)) / _BYTES_PER_CHARACTER)
    max_characters = MAX_DOCUMENT_CHARACTERS
    if sum(min(length, max_characters) for length in lengths) > capacity:
        max_characters = compute_fair_limit(lengths, capacity)
    while True:
        element = embed_json(
            {
                "invisible_pattern": INVISIBLE_CHARACTERS.pattern,
                "sources": list(sources.values()),
                "pairs": [_serialize_card(card, source_indices, max_characters) for card in cards],
            }
        )
        size_bytes = len(element.encode())
        if size_bytes <= max_bytes or max_characters <= MIN_DOCUMENT_CHARACTERS:
            return element
        scaled_limit = int(0.8 * max_characters * max_bytes / size_bytes)
        max_characters = max(scaled_limit, MIN_DOCUMENT_CHARACTERS)


def _serialize_card(
    card: Card, source_indices: dict[str, int], max_characters: int
) -> dict[str, Any]:
    stored_file = escape_name(card.document.file)
    return {
        "key": card.key,
        "kind": card.kind,
        "containment": card.containment,
        "formatted": {
            "containment": format_percent(card.containment),
            "jaccard": format_percent(card.jaccard),
        },
        "novel_words": card.novel_words,
        # An override must name the file exactly, which its label may not.
        "stored_file": None if stored_file == format_label(card.document.file) else stored_file,
        "reason": escape_invisible(card.reason),
        "document": _serialize_side(card.document, source_indices, max_characters),
        "keeper": _serialize_side(card.keeper, source_indices, max_characters),
    }


def _serialize_side(
    side: CardSide, source_indices: dict[str, int], max_characters: int
) -> dict[str, Any]:
    return {
        "source": source_indices[side.source],
        "id": None if side.id is None else format_label(side.id),
        "file": format_label(side.file),
        "row": side.row,
        "token_count": side.highlighted.document.token_count if side.has_text else None,
        "character_count": side.character_count,
        "regions": [*map(vars, fold_document(side.highlighted, max_characters))],
    }
