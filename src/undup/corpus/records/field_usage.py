"""The fields that a run compared and ignored, and its prompts with conflicting answers."""

import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from undup.kernels.arrays import U8, U64, Bools
from undup.kernels.runs import mask_run_starts
from undup.schemas.texts import Texts
from undup.text.exact_hash import hash_segments

MAX_IGNORED_FIELDS = 100


class FieldUsage(NamedTuple):
    """Field names, of one batch or of a whole run."""

    answer_fields: tuple[str, ...]
    ignored_fields: tuple[str, ...]
    compared_columns: tuple[str, ...]
    """The top-level names of the compared fields, as the files spell them."""

    def to_array(self) -> U8:
        return np.frombuffer(json.dumps(self).encode(), np.uint8)


def merge_field_usage(batches: Iterable[U8]) -> FieldUsage:
    """Merge serialized usages. A field that any batch compared is not ignored."""
    answers, ignored, compared = merged = [dict[str, None]() for _ in FieldUsage._fields]
    for batch in batches:
        for names, batch_names in zip(merged, json.loads(batch.tobytes()), strict=True):
            names.update(dict.fromkeys(batch_names))
    never_compared = tuple(name for name in ignored if name not in compared)
    return FieldUsage(tuple(answers), never_compared[:MAX_IGNORED_FIELDS], tuple(compared))


def hash_examples(texts: Texts, is_answer: Bools) -> U64:
    """Return a (prompt hash, answer hash) row for each document that has both."""
    if not is_answer.any():
        return np.empty((0, 2), np.uint64)
    hashes = np.column_stack([hash_segments(texts, ~is_answer), hash_segments(texts, is_answer)])
    examples: U64 = hashes[hashes.all(axis=1)]
    return examples


def count_conflicting_prompts(example_hashes: U64) -> int:
    """Count the prompts that have several distinct answers, given rows of `hash_examples`."""
    prompts, answers = example_hashes[np.argsort(example_hashes[:, 0])].T
    changes_answer = mask_run_starts(answers) & ~mask_run_starts(prompts)
    return len(np.unique(prompts[changes_answer]))
