"""Exact near-duplicate removal for text corpora made of many sources."""

from undup.api import apply, decontaminate, dedup, run
from undup.decontamination.result import DecontaminationResult
from undup.errors import InputError, UndupError
from undup.pipeline.result import Result
from undup.version import VERSION as __version__

__all__ = [
    "DecontaminationResult",
    "InputError",
    "Result",
    "UndupError",
    "__version__",
    "apply",
    "decontaminate",
    "dedup",
    "run",
]
