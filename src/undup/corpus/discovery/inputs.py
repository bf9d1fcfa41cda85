"""The result of input discovery, and its serialization for `summary.json`."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from undup.config.reader_options import ReaderOptions
from undup.corpus.discovery.files import File
from undup.redaction import redact_text, redact_url


@dataclass(frozen=True)
class SkippedFile:
    """A file that is not read, or a whole directory of them."""

    url: str
    reason: str
    size: int = 0
    copied: bool = False
    """Whether it is also in `InputFiles.companions`."""
    file_count: int = 1

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": redact_url(self.url),
            "reason": redact_text(self.reason),
            "size": self.size,
            "copied": self.copied,
            "files": self.file_count,
        }


@dataclass(frozen=True)
class InputFiles:
    files: tuple[File, ...]
    """In document order: inputs sorted by name, and then references."""
    reader_options: ReaderOptions
    skipped_files: tuple[SkippedFile, ...] = ()
    companions: tuple[File, ...] = ()
    """Files that are copied to `kept/` without being read."""
    listed_locations: tuple[str, ...] = ()
    """The directories and patterns among the inputs, to which a file can be added."""
    dataset_metadata: tuple[str, ...] = ()
    """The names of the companions whose fingerprint and row counts are updated in the copy."""
    modified_companions: frozenset[str] = frozenset()
    """In a reopened run, the names of the companions that have been modified since."""

    @property
    def size_bytes(self) -> int:
        """The total size of `files`, as stored."""
        return sum(file.size for file in self.files)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON values that `restore_inputs` needs, and the totals of skipped files."""
        return {
            "inputs": [file.to_dict() for file in self.files],
            "reading": self.reader_options.to_dict(),
            "passed_over": [file.to_dict() for file in self.skipped_files],
            "unread": {
                "files": sum(file.file_count for file in self.skipped_files),
                "bytes": sum(file.size for file in self.skipped_files),
                "copied_files": len(self.companions),
                "copied_bytes": sum(file.size for file in self.companions),
            },
            "companions": [file.to_dict() for file in self.companions],
            "dataset_metadata": list(self.dataset_metadata),
            "listed": [redact_url(location) for location in self.listed_locations],
        }

    def compute_fingerprint(self) -> str:
        """Hash the reader options and the metadata of every file that is read."""
        descriptions = [file.to_dict() for file in self.files]
        encoded = json.dumps([descriptions, self.reader_options.to_dict()]).encode()
        return hashlib.sha256(encoded).hexdigest()
