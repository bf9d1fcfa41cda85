"""Progress on standard error: one live line on a terminal, plain lines elsewhere."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TextIO

from undup.config.resources import format_size
from undup.pipeline.terminal import escape_line, escape_lines, is_terminal
from undup.redaction import redact_text
from undup.report.number_formats import format_number

STAGE_LABELS = {
    "read": "Reading",
    "load_archive": "Reading the index",
    "write_index": "Writing the index",
    "verify_index": "Checking the index",
    "hash_documents": "Finding copies",
    "find_copies": "Finding copies",
    "emit_postings": "Emitting postings",
    "build_lists": "Building lists",
    "select_lists": "Prefix filtering",
    "count_overlaps": "Counting overlaps",
    "verify_pairs": "Verifying pairs",
    "find_nearest_keepers": "Finding nearest keepers",
    "recount_ngrams": "Recounting n-grams",
    "count_frames": "Counting frames",
    "look_up_sample": "Looking up sampled n-grams",
    "look_up_templates": "Finding templates",
    "match_templates": "Counting templates",
    "apply_gates": "Applying the gates",
    "plan_merge_runs": "Shuffling",
    "merge_runs": "Shuffling",
    "measure_buckets": "Shuffling",
    "collect_ranges": "Shuffling",
    "copy_ranges": "Shuffling",
    "read_annotations": "Sampling",
    "fetch": "Sampling",
    "write_markers": "Writing markers",
    "write": "Writing",
}
COMPILATION_MESSAGE = (
    "Compiling kernels for this machine. Each is compiled once, in up to half a minute."
)
TERMINAL_INTERVAL_SECONDS = 0.1
LOG_INTERVAL_SECONDS = 10.0
BAR_WIDTH = 20


@dataclass
class StageProgress:
    label: str
    total: int | None
    unit: str
    completed: int = 0
    start_time: float = field(default_factory=time.monotonic)

    def format_line(self, now: float, *, show_bar: bool) -> str:
        seconds = now - self.start_time
        rate = self.completed / seconds if seconds > 0 else 0
        parts = [f"{self.label:20}"]
        if self.total:
            fraction = min(self.completed / self.total, 1)
            filled = int(fraction * BAR_WIDTH)
            parts += [f"[{'#' * filled:.<{BAR_WIDTH}}]"] * show_bar + [f"{int(fraction * 100):3}%"]
        else:
            parts.append(format_amount(self.completed, self.unit))
        if rate:
            parts.append(f"{format_amount(rate, self.unit)}/s")
        if rate and self.total:
            parts.append(f"{format_duration(max(self.total - self.completed, 0) / rate)} left")
        return "  ".join(parts)


class ProgressDisplay:
    """A thread-safe `Progress`. A separate thread draws, so an update only changes a counter."""

    def __init__(self, stream: TextIO | None) -> None:
        self.labels = dict(STAGE_LABELS)
        self._stream = stream
        self._is_terminal = stream is not None and is_terminal(stream)
        self._lock = threading.RLock()
        self._stage: StageProgress | None = None
        self._shown_messages: set[str] = set()

    def start_stage(self, name: str, total: int | None, unit: str) -> None:
        base_name = name.partition("-")[0]
        label = self.labels.get(base_name, base_name.replace("_", " ").capitalize())
        with self._lock:
            self._stage = StageProgress(label, total, unit)
            if not self._is_terminal:
                self._show_once(
                    f"{label} {format_amount(total, unit)}" if total and name == "read" else label
                )

    def add_progress(self, amount: int) -> None:
        with self._lock:
            if self._stage:
                self._stage.completed += amount

    def show_message(self, message: str) -> None:
        self._write_text(escape_lines(redact_text(message)) + "\n")

    def announce_compilation(self) -> None:
        with self._lock:
            self._show_once(COMPILATION_MESSAGE)

    def draw_until(self, finished: threading.Event) -> None:
        while not finished.wait(
            TERMINAL_INTERVAL_SECONDS if self._is_terminal else LOG_INTERVAL_SECONDS
        ):
            with self._lock:
                if self._stage:
                    line = escape_line(
                        self._stage.format_line(time.monotonic(), show_bar=self._is_terminal)
                    )
                    columns = shutil.get_terminal_size().columns
                    self._write_text(line[: columns - 1] if self._is_terminal else line + "\n")
        self._write_text("")

    def _show_once(self, line: str) -> None:
        if line not in self._shown_messages:
            self._shown_messages.add(line)
            self.show_message(line)

    def _write_text(self, text: str) -> None:
        with self._lock:
            if self._stream:
                self._stream.write("\r\x1b[K" * self._is_terminal + text)
                self._stream.flush()


@contextmanager
def show_progress(*, quiet: bool = False) -> Iterator[ProgressDisplay]:
    display, finished = ProgressDisplay(None if quiet else sys.stderr), threading.Event()
    draw_thread = threading.Thread(target=display.draw_until, args=(finished,), daemon=True)
    draw_thread.start()
    try:
        with _install_compile_listener(display):
            yield display
    finally:
        finished.set()
        draw_thread.join()


def _install_compile_listener(display: ProgressDisplay) -> Any:
    from numba.core import event

    class CompileListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            display.announce_compilation()

        def on_end(self, _: object) -> None:
            pass

    # Loading a kernel from the cache sends no such event.
    return event.install_listener("numba:compile", CompileListener())


def format_amount(count: float, unit: str) -> str:
    return format_size(count) if unit == "bytes" else f"{format_number(count)} {unit}"


def format_duration(seconds: float) -> str:
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {remaining_seconds:02} s" if minutes else f"{remaining_seconds} s"
