"""Size-tiered compaction: which consecutive segments are rebuilt as one."""

from collections.abc import Sequence
from typing import NamedTuple

MERGE_RATIO = 3
"""A segment is merged with all later ones once they are this many times its size."""
MAX_SEGMENT_COUNT = 12


class SegmentPlan(NamedTuple):
    batch_count: int
    size: int
    document_count: int
    existing_index: int | None = None
    """The segment that is reused. None for one that has to be built."""


def plan_merges(plans: Sequence[SegmentPlan], max_documents: int) -> list[SegmentPlan]:
    """Merge some of `plans`. The last stays, so that its batch can cheaply be run again."""
    older = list(plans[:-1])

    def merge_range(start: int, stop: int) -> bool:
        merged = combine_plans(older[start:stop])
        if is_allowed := merged.document_count <= max_documents:
            older[start:stop] = [merged]
        return is_allowed

    for start in range(len(older) - 1):
        later_size = sum(plan.size for plan in older[start + 1 :])
        if MERGE_RATIO * older[start].size <= later_size and merge_range(start, len(older)):
            break
    while len(older) >= MAX_SEGMENT_COUNT:
        start = min(
            range(len(older) - 1), key=lambda index: older[index].size + older[index + 1].size
        )
        if not merge_range(start, start + 2):
            break
    return [*older, *plans[-1:]]


def combine_plans(plans: Sequence[SegmentPlan]) -> SegmentPlan:
    return SegmentPlan(*(sum(plan[field] or 0 for plan in plans) for field in range(3)))
