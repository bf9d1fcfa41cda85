"""The interface through which a run reports its progress."""

from typing import Protocol

PROGRESS_COLUMN = "progress"
"""An optional column of a step's batch: one integer, the input bytes that the step processed.

Without it, a task's input counts only when the whole task has finished.
"""


class Progress(Protocol):
    """Called from any thread, but never concurrently."""

    def start_stage(self, name: str, total: int, unit: str) -> None:
        """End the previous stage and start `name`. `unit` is "bytes" or "tasks"."""

    def add_progress(self, amount: int) -> None:
        """Add `amount` to the completed part of the current stage's total."""

    def show_message(self, message: str) -> None:
        """Show a sentence to the user."""


class NullProgress:
    """A `Progress` that shows nothing."""

    def start_stage(self, name: str, total: int, unit: str) -> None:
        pass

    def add_progress(self, amount: int) -> None:
        pass

    def show_message(self, message: str) -> None:
        pass
