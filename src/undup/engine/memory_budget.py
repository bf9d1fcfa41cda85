"""Accounts for the memory of running steps, the driver and cached shards."""

import threading
from collections import deque
from collections.abc import Callable

from undup.engine.memory_errors import MemoryLimitError
from undup.engine.memory_plan import release_unused_memory

CACHE_FRACTION = 0.75
"""Of the idle memory. The rest covers fragmentation and temporary arrays."""

_thread_state = threading.local()


class MemoryBudget:
    """A first-in, first-out semaphore over the memory above the baseline.

    Shards are cached in what the driver and the steps leave. `step_headroom_bytes` is never used
    for them, so that ordinary steps cause no eviction. `limit_bytes` is the `--memory` value.
    """

    def __init__(self, capacity_bytes: int, limit_bytes: int, step_headroom_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.evict_shards: Callable[[], None] = lambda: None
        """Releases cached shards while `free_cache_bytes` is negative. The store sets it."""
        self._capacity_bytes = capacity_bytes
        self._step_headroom_bytes = step_headroom_bytes
        self._driver_bytes = self.peak_driver_bytes = 0
        self._max_request_bytes = 0
        self._cache_bytes = 0
        self._step_bytes = 0
        self._waiters: deque[object] = deque()
        self._condition = threading.Condition()

    @property
    def cache_capacity_bytes(self) -> int:
        idle_bytes = self._capacity_bytes - max(self._step_bytes, self._step_headroom_bytes)
        return max(0, int(idle_bytes * CACHE_FRACTION))

    @property
    def free_cache_bytes(self) -> int:
        return self.cache_capacity_bytes - self._cache_bytes

    def try_reserve_cache(self, size_bytes: int) -> bool:
        with self._condition:
            if size_bytes > self.free_cache_bytes:
                return False
            self._cache_bytes += size_bytes
            return True

    def release_cache(self, size_bytes: int) -> None:
        with self._condition:
            self._cache_bytes -= size_bytes

    def reserve_for_driver(self, size_bytes: int, min_step_bytes: int, purpose: str) -> None:
        """Reserve `size_bytes` if `min_step_bytes` remain for steps. A negative size releases."""
        with self._condition:
            if size_bytes + min_step_bytes > self._capacity_bytes:
                driver_bytes = self._driver_bytes + size_bytes
                raise MemoryLimitError(
                    purpose, self.limit_bytes, driver_bytes, self._max_request_bytes
                )
            self._capacity_bytes -= size_bytes
            self._driver_bytes += size_bytes
            self.peak_driver_bytes = max(self.peak_driver_bytes, self._driver_bytes)
        self._shrink_cache()

    def acquire_bytes(self, held_bytes: int, size_bytes: int, purpose: str) -> None:
        """Replace a step's reservation of `held_bytes` with `size_bytes`, blocking until it fits.

        `held_bytes` count as free while the step waits, or two large steps could deadlock.
        """
        with self._condition:
            self._max_request_bytes = max(self._max_request_bytes, size_bytes)
            if size_bytes > self._capacity_bytes:
                raise MemoryLimitError(
                    purpose, self.limit_bytes, self._driver_bytes, self._max_request_bytes
                )
            self._step_bytes -= held_bytes
            must_wait = bool(self._waiters) or not self._has_capacity(size_bytes)
            if must_wait:
                self._waiters.append(waiter := object())
                self._condition.notify_all()
            else:
                self._step_bytes += size_bytes
        if must_wait:
            release_unused_memory()
            self._wait_for_capacity(waiter, size_bytes)
        try:
            self._shrink_cache()
        except BaseException:
            self.release_bytes(size_bytes - held_bytes)
            raise

    def release_bytes(self, size_bytes: int) -> None:
        with self._condition:
            self._step_bytes -= size_bytes
            self._condition.notify_all()

    def _wait_for_capacity(self, waiter: object, size_bytes: int) -> None:
        with self._condition:
            self._condition.wait_for(
                lambda: self._waiters[0] is waiter and self._has_capacity(size_bytes)
            )
            self._waiters.popleft()
            self._step_bytes += size_bytes
            self._condition.notify_all()

    def _has_capacity(self, size_bytes: int) -> bool:
        return self._step_bytes + size_bytes <= self._capacity_bytes

    def _shrink_cache(self) -> None:
        if self.free_cache_bytes < 0:
            self.evict_shards()
            release_unused_memory()


class MemoryReservation:
    """A context manager that holds the memory of one running step."""

    def __init__(self, budget: MemoryBudget, initial_bytes: int) -> None:
        self._budget = budget
        self._initial_bytes = initial_bytes
        self.size_bytes = 0

    def __enter__(self) -> None:
        self.grow_to(self._initial_bytes, "One task")
        _thread_state.reservation = self

    def __exit__(self, *_: object) -> None:
        _thread_state.reservation = None
        self.shrink_to(0)

    def grow_to(self, size_bytes: int, purpose: str) -> None:
        self._budget.acquire_bytes(self.size_bytes, size_bytes, purpose)
        self.size_bytes = size_bytes

    def shrink_to(self, size_bytes: int) -> None:
        if size_bytes < self.size_bytes:
            self._budget.release_bytes(self.size_bytes - size_bytes)
            self.size_bytes = size_bytes


def get_current_reservation() -> MemoryReservation | None:
    """Return the reservation of the step that this thread is running."""
    return getattr(_thread_state, "reservation", None)
