"""The limit on a record's size, and how a step changes its memory reservation."""

from collections.abc import Iterator
from contextlib import contextmanager

from undup.engine.memory_budget import get_current_reservation
from undup.engine.memory_plan import MAX_RECORD_BYTES as MAX_RECORD_BYTES


@contextmanager
def reserve_memory(size_bytes: int, purpose: str) -> Iterator[None]:
    """Grow the current step's reservation to `size_bytes` in total, blocking until that fits.

    Raises `MemoryLimitError` if it can never fit. `purpose` starts that error's message, as in
    "a.jsonl, line 7". The reservation ends with the block or the step, whichever ends first.
    Outside a step, this does nothing.
    """
    reservation = get_current_reservation()
    if reservation is None or size_bytes <= reservation.size_bytes:
        yield
        return
    previous_bytes = reservation.size_bytes
    reservation.grow_to(size_bytes, purpose)
    try:
        yield
    finally:
        reservation.shrink_to(previous_bytes)


@contextmanager
def suspend_reservation() -> Iterator[None]:
    """Release the current step's reservation while it waits for an earlier step.

    The earlier step may be blocked on memory, so holding the reservation could deadlock.
    """
    reservation = get_current_reservation()
    if reservation is None:
        yield
        return
    previous_bytes = reservation.size_bytes
    reservation.shrink_to(0)
    yield
    reservation.grow_to(previous_bytes, "One task")
