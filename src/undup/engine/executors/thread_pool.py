"""Worker threads that outlive a stage, so that their scratch buffers are reused."""

import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue

_WorkQueue = SimpleQueue[Callable[[], None] | None]


class DaemonThreadPool:
    """Unlike a `ThreadPoolExecutor`, it never keeps an interrupted process from exiting."""

    def __init__(self, thread_count: int) -> None:
        self._queues: list[_WorkQueue] = [SimpleQueue() for _ in range(thread_count)]
        for queue in self._queues:
            threading.Thread(
                target=_process_queue, args=(queue,), name="undup", daemon=True
            ).start()
        self.close = weakref.finalize(self, _stop_threads, self._queues)

    def submit_to_all(self, function: Callable[[], None]) -> None:
        """Queue `function`, which must not raise, on every thread."""
        for queue in self._queues:
            queue.put(function)


def _process_queue(queue: _WorkQueue) -> None:
    while function := queue.get():
        function()
        del function  # It references a stage's datasets.


def _stop_threads(queues: list[_WorkQueue]) -> None:
    for queue in queues:
        queue.put(None)
