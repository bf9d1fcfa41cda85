"""Whether the result in OUT was computed from the inputs of the current command."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from undup.corpus.discovery.inputs import InputFiles
from undup.demo import DEMO_CORPUS_DIRECTORY
from undup.errors import InputError
from undup.redaction import REDACTED, redact_url, remove_placeholders
from undup.storage import paths as storage

_WILDCARD_SUFFIX = re.compile(r"/[^/]*[*?\[].*", re.DOTALL)
_DEMO_PATH = "/".join(["", *DEMO_CORPUS_DIRECTORY.parts[-3:], ""])


@dataclass(frozen=True)
class _InputIdentity:
    """Canonical locations, without those of references."""

    files: set[str]
    roots: set[str]
    """The input directories and glob patterns, and the files that were given individually."""

    def is_equivalent(self, other: "_InputIdentity") -> bool:
        """The same directories still match after some of their files were added or removed."""
        return self.files == other.files or (
            self.roots == other.roots and not self.files.isdisjoint(other.files)
        )


def check_same_inputs(
    output_directory: str, summary_name: str, inputs: InputFiles | None, command: str | None = None
) -> None:
    """Raise `InputError` if the file `summary_name` in OUT describes a result of other inputs.

    `inputs` is None for a command without a corpus. The result of `undup demo` is never protected.
    Given a `command`, the result of another command on the same inputs is protected too.
    """
    location = storage.join_path(storage.make_absolute(output_directory), summary_name)
    try:
        stored_summary = json.loads(storage.read_bytes(location))
        stored_files = stored_summary.get("inputs", [])
        # Audits of format 1 stored only the names and sizes of their inputs.
        has_urls = all("url" in file for file in stored_files)
        stored_identity = _compute_identity(stored_summary) if has_urls else None
        first_input = stored_files[0].get("url", stored_files[0]["file"]) if stored_files else None
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError, KeyError):
        return  # The manifest protects a file that is not one of undup's summaries.
    description = inputs.to_dict() if inputs else {}
    if stored_identity is None:
        is_replaceable = _list_names(stored_summary) == _list_names(description)
    else:
        is_demo = bool(first_input) and all(_DEMO_PATH in file for file in stored_identity.files)
        is_replaceable = is_demo or stored_identity.is_equivalent(_compute_identity(description))
        stored_command = stored_summary.get("command", "run")
        if command and command != stored_command and not is_demo:
            raise InputError(
                f"{output_directory} holds the result of `undup {stored_command}`. "
                "Choose another OUT, or use --overwrite to replace that result."
            )
    if not is_replaceable:
        example = f", such as {redact_url(first_input)}" if first_input else ""
        raise InputError(
            f"{output_directory} holds the result of other inputs{example}. "
            "Choose another OUT, or use --overwrite to replace that result."
        )


def strip_wildcards(location: str) -> str:
    """Return the directory that a glob pattern searches, or a directory itself."""
    return location if os.path.isdir(location) else _WILDCARD_SUFFIX.sub("", location)


def _list_names(description: Mapping[str, Any]) -> list[str]:
    return [file["file"] for file in description.get("inputs", [])]


def _compute_identity(description: Mapping[str, Any]) -> _InputIdentity:
    canonicalize_directory = cache(_canonicalize_location)
    # `audit` and `flag` use the key "listed_inputs": in flags.json, "listed" counts pairs.
    root_by_directory = {
        canonicalize_directory(strip_wildcards(root)): canonicalize_directory(root)
        for root in description.get("listed_inputs", description.get("listed", []))
    }

    @cache
    def find_root(directory: str) -> str | None:
        """Search the given path, because a symlinked subdirectory resolves outside its root."""
        if not directory:
            return None
        root = root_by_directory.get(canonicalize_directory(directory))
        return root or find_root(directory.rpartition("/")[0])

    identity = _InputIdentity(set(), set())
    for file in description.get("inputs", []):
        if not file.get("reference"):
            url = redact_url(file["url"])
            directory, _, name = remove_placeholders(url).rpartition("/")
            location = f"{canonicalize_directory(directory)}/{name}"
            if url.endswith(REDACTED):  # The redacted query may be what selects the file.
                location += f" {file['size']}"
            identity.files.add(location)
            identity.roots.add(find_root(directory) or location)
    return identity


def _canonicalize_location(location: str) -> str:
    if storage.is_url(location):
        return storage.normalize_scheme(remove_placeholders(redact_url(location)))
    return os.path.realpath(location or "/")
