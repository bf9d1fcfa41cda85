"""Groups exact copies, so that a pair of texts is measured once per pair of their sources."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from undup.audit.unit_sets import IndexPairs
from undup.corpus.formats.byte_ranges import expand_ranges
from undup.kernels.arrays import I32, I64, compute_offsets
from undup.kernels.runs import mask_run_starts

EMPTY_TEXT_ID = -1


@dataclass(frozen=True)
class DuplicateGroups:
    """Group `g`, the copies of one text in one source, is `documents[offsets[g]:offsets[g + 1]]`.

    A text's id is the index of its first document, and groups are sorted by it. With
    `copies_once`, that document forms its own group and represents the text in all comparisons.
    """

    text_ids: I64
    source: I32
    documents: I64
    offsets: I64
    copies_once: bool

    @classmethod
    def from_text_ids(
        cls, text_ids: I64, source: I32, copies_once: bool = False
    ) -> "DuplicateGroups":
        """Both arrays are indexed by document. Documents with `EMPTY_TEXT_ID` are skipped."""
        documents = np.flatnonzero(text_ids != EMPTY_TEXT_ID)
        is_representative = copies_once & (text_ids[documents] == documents)
        keys = text_ids[documents] << 32 | np.where(is_representative, 0, source[documents] + 1)
        order = np.argsort(keys, kind="stable")
        documents, starts = documents[order], np.flatnonzero(mask_run_starts(keys[order]))
        first, offsets = documents[starts], np.append(starts, len(documents))
        return cls(text_ids[first], source[first], documents, offsets, copies_once)

    @cached_property
    def sizes(self) -> I64:
        return np.diff(self.offsets)

    @cached_property
    def _text_offsets(self) -> I64:
        return compute_offsets(np.bincount(self.text_ids))

    def _get_compared_groups(self, text_ids: I64 | I32) -> IndexPairs:
        """Return the first index and the number of the groups that are compared for each text."""
        starts = self._text_offsets[text_ids]
        if self.copies_once:
            return starts, np.ones_like(starts)
        return starts, self._text_offsets[text_ids + 1] - starts

    def count_reposts(self) -> int:
        copies = np.bincount(self.text_ids, self.sizes).astype(np.int64)
        pair_counts = np.maximum(copies - 1, 0) if self.copies_once else copies * (copies - 1) // 2
        return int(pair_counts.sum())

    def find_repost_pairs(self) -> IndexPairs:
        """Pair groups of the same text. A group of several documents is paired with itself too."""
        groups = np.arange(len(self.text_ids))
        _, first, second = _expand_products(
            *self._get_compared_groups(self.text_ids), groups, np.ones_like(groups)
        )
        is_repost = (first < second) | ((first == second) & (self.sizes[first] > 1))
        return first[is_repost], second[is_repost]

    def count_document_pairs(self, first: I64, second: I64) -> I64:
        """Return how many pairs of documents each pair of groups represents."""
        left, right = (self.offsets[side + 1] - self.offsets[side] for side in (first, second))
        return np.where(first == second, left * (left - 1) // 2, left * right)

    def expand_text_pairs(self, first: I64 | I32, second: I64 | I32) -> tuple[I64, I64, I64]:
        """Expand pairs of text ids to pairs of groups: (input index, first group, second group)."""
        return _expand_products(
            *self._get_compared_groups(first), *self._get_compared_groups(second)
        )

    def expand_group_pairs(self, first: I64, second: I64) -> tuple[I64, I64, I64]:
        """Expand pairs of groups to pairs of documents: (input index, earlier, later)."""
        pair_indices, left, right = _expand_products(
            self.offsets[first], self.sizes[first], self.offsets[second], self.sizes[second]
        )
        is_distinct = (first[pair_indices] != second[pair_indices]) | (left < right)
        left, right = self.documents[left[is_distinct]], self.documents[right[is_distinct]]
        return pair_indices[is_distinct], np.minimum(left, right), np.maximum(left, right)


def _expand_products(
    left_starts: I64, left_sizes: I64, right_starts: I64, right_sizes: I64
) -> tuple[I64, I64, I64]:
    """List the Cartesian product of each pair of ranges: (input index, left value, right value)."""
    counts = left_sizes * right_sizes
    indices = np.repeat(np.arange(len(counts)), counts)
    left, right = np.divmod(expand_ranges(np.zeros_like(counts), counts), right_sizes[indices])
    return indices, left_starts[indices] + left, right_starts[indices] + right
