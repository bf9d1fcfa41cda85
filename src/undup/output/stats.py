"""Timings and resource use. They vary between runs, so the summary omits them."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from undup.engine.progress import Progress
from undup.storage import paths as storage
from undup.storage.permissions import write_with_directory_mode

STATS_PATH = f"{storage.STATE_DIRECTORY}/stats.json"


def save_stats(output_directory: str, stats: Mapping[str, Any]) -> None:
    location = storage.join_path(storage.make_absolute(output_directory), STATS_PATH)
    write_with_directory_mode(location, json.dumps(stats).encode())


class StageTimer:
    """A `Progress` wrapper that measures each stage until the next one starts."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._name, self._start_time = "open", time.perf_counter()

    def start_stage(self, name: str, total: int, unit: str) -> None:
        self.start_interval(name)
        self._progress.start_stage(name, total, unit)

    def add_progress(self, amount: int) -> None:
        self._progress.add_progress(amount)

    def show_message(self, message: str) -> None:
        self._progress.show_message(message)

    def start_interval(self, name: str) -> None:
        now = time.perf_counter()
        self._seconds[self._name] += now - self._start_time
        self._name, self._start_time = name, now

    def get_seconds(self) -> dict[str, float]:
        self.start_interval(self._name)
        return {name: round(seconds, 4) for name, seconds in self._seconds.items()}
