"""Labelled documents, and the error rates of a tool's drops on them."""

import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple


class LabelledDocument(NamedTuple):
    source: str
    content: str
    """Documents are duplicates if their contents are equal."""
    text: str


class Score(NamedTuple):
    """Percentages."""

    recall: float | None
    """Of the duplicates, those removed. None if there are no duplicates."""
    lost: float
    """Of the contents, those without a kept document."""
    dropped: float


def write_corpus(directory: Path, documents: Sequence[LabelledDocument]) -> None:
    """Write a directory for each run of one source. A record's id is its index in `documents`."""
    for source, indices in groupby(range(len(documents)), lambda index: documents[index].source):
        (directory / source).mkdir(parents=True)
        with open(directory / source / "000.jsonl", "w", encoding="utf-8") as file:
            for index in indices:
                record = {"id": str(index), "text": documents[index].text}
                print(json.dumps(record, ensure_ascii=False), file=file)


def compute_score(
    documents: Sequence[LabelledDocument], indices: Sequence[int], dropped: set[int]
) -> Score:
    """Score the documents at `indices`, given the indices of all `dropped` documents."""
    kept_contents = [documents[index].content for index in indices if index not in dropped]
    content_count = len({documents[index].content for index in indices})
    surviving_count, duplicate_count = len(set(kept_contents)), len(indices) - content_count
    remaining_count = len(kept_contents) - surviving_count
    return Score(
        100 * (1 - remaining_count / duplicate_count) if duplicate_count else None,
        100 * (1 - surviving_count / content_count),
        100 * (1 - len(kept_contents) / len(indices)),
    )
