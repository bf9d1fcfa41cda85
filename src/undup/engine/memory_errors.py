"""The error for work that exceeds `--memory`, and the limit that it suggests."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from undup.config.resources import format_size
from undup.engine.memory_plan import (
    BASELINE_MEMORY_BYTES,
    MAX_RECORD_BYTES,
    MAX_TASK_MEMORY_BYTES,
    MIN_TASK_MEMORY_BYTES,
)
from undup.errors import InputError

# What a step reserves for each byte of a record: to read it, and at most, to compare it.
_READ_MEMORY_PER_BYTE = 8
_PEAK_MEMORY_PER_BYTE = 64


class MemoryLimitError(InputError):
    """`driver_bytes` is all that the driver reserves, and `max_request_bytes` the most a step does.

    The suggested limit must cover the later stages too, so it is an upper bound.
    """

    def __init__(
        self, purpose: str, limit_bytes: int, driver_bytes: int, max_request_bytes: int
    ) -> None:
        super().__init__(purpose, limit_bytes, driver_bytes, max_request_bytes)
        self.max_record_bytes = max_request_bytes // _READ_MEMORY_PER_BYTE

    def __str__(self) -> str:
        purpose, limit_bytes, *_ = self.args
        gigabytes = math.ceil(self._compute_sufficient_limit() / 10**8) / 10
        return (
            f"{purpose}: requires more memory than the limit of {format_size(limit_bytes)} leaves. "
            f"Run with --memory {gigabytes:g}GB, which covers the worst case; less may suffice."
        )

    def _compute_sufficient_limit(self) -> int:
        _, limit_bytes, driver_bytes, max_request_bytes = self.args
        record_bytes = _PEAK_MEMORY_PER_BYTE * min(self.max_record_bytes, MAX_RECORD_BYTES)
        # A higher limit also raises the memory of each task.
        plan_bytes = min(driver_bytes, 2 * MAX_TASK_MEMORY_BYTES)
        step_bytes = max(max_request_bytes, record_bytes)
        required_bytes = BASELINE_MEMORY_BYTES + driver_bytes + plan_bytes + step_bytes
        return int(max(limit_bytes, required_bytes) + MIN_TASK_MEMORY_BYTES)


@contextmanager
def assume_max_record_bytes(size_bytes: int) -> Iterator[None]:
    """Make a `MemoryLimitError` in this block suggest a limit that fits records of `size_bytes`."""
    try:
        yield
    except MemoryLimitError as error:
        error.max_record_bytes = max(error.max_record_bytes, size_bytes)
        raise
