"""Divides the memory limit among tasks, and measures and trims this process's memory."""

import ctypes
import os
import resource
import sys
from dataclasses import dataclass

from undup.kernels.arrays import release_scratch_buffers

BASELINE_MEMORY_BYTES = 360 * 10**6
"""The interpreter and the libraries, after a first run has compiled every kernel."""

MAX_RECORD_BYTES = 256 * 10**6
"""The maximum decompressed size of one record. A low `--memory` rejects smaller ones too."""

MIN_TASK_MEMORY_BYTES = 64 << 20
DEFAULT_TASK_MEMORY_BYTES = 128 << 20
MAX_TASK_MEMORY_BYTES = 1 << 30
MAX_LARGE_TASK_MEMORY_BYTES = 4 << 30

TARGET_TASK_COUNT = 256
"""Enough tasks in a stage to balance 64 workers."""

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


@dataclass(frozen=True)
class MemoryPlan:
    """`task_memory_bytes` determines the task boundaries, so a resume must use the same value."""

    worker_count: int
    task_memory_bytes: int
    large_task_memory_bytes: int = 0
    """A worker's part of half of the memory above the baseline."""


def compute_memory_plan(limit_bytes: int, max_worker_count: int) -> MemoryPlan:
    """Size the tasks by `limit_bytes` alone, so that partitions do not depend on the workers.

    Small tasks reuse their buffers and leave memory for shards. They exceed the default only if
    the limit has capacity for 128 of them, which keeps the shuffle of a large corpus shallow.
    """
    capacity_bytes = limit_bytes - BASELINE_MEMORY_BYTES
    task_bytes = max(min(capacity_bytes // 8, DEFAULT_TASK_MEMORY_BYTES), capacity_bytes // 128)
    task_bytes = min(max(task_bytes, MIN_TASK_MEMORY_BYTES), MAX_TASK_MEMORY_BYTES) >> 20 << 20
    worker_count = max(1, min(max_worker_count, count_concurrent_tasks(limit_bytes, task_bytes)))
    large_task_bytes = min(capacity_bytes // 2 // worker_count, MAX_LARGE_TASK_MEMORY_BYTES)
    return MemoryPlan(worker_count, task_bytes, large_task_bytes)


def count_concurrent_tasks(limit_bytes: int, task_memory_bytes: int) -> int:
    """Count the tasks that fit in three quarters of the memory above the baseline."""
    return 3 * (limit_bytes - BASELINE_MEMORY_BYTES) // 4 // task_memory_bytes


def compute_task_size(total_size: int, max_size: int, min_size: int = 1) -> int:
    """Divide `total_size` among `TARGET_TASK_COUNT` tasks. `max_size` overrides `min_size`."""
    return max(1, min(max(total_size // TARGET_TASK_COUNT, min_size), max_size))


def get_peak_resident_bytes() -> int:
    """Return this process's peak resident memory. It is much cheaper than `get_resident_bytes`."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def get_resident_bytes() -> int:
    """Return this process's resident memory, or its peak on a system without /proc."""
    if sys.platform != "linux":
        return get_peak_resident_bytes()
    with open("/proc/self/statm", "rb", buffering=0) as file:
        return int(file.read(256).split()[1]) * os.sysconf("SC_PAGE_SIZE")


def release_unused_memory() -> None:
    """Return this thread's scratch buffers, and the allocators' free lists, to the system."""
    release_scratch_buffers()
    if get_arrow_pool := getattr(sys.modules.get("pyarrow"), "default_memory_pool", None):
        get_arrow_pool().release_unused()
    if _malloc_trim:
        _malloc_trim(0)
