"""The manifest of a saved index: its settings, its batches, and the files that hold them."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from undup.config.reader_options import ReaderOptions
from undup.config.rule import Rule
from undup.errors import InputError, UndupError
from undup.redaction import redact_url
from undup.storage import listing
from undup.storage import paths as storage

FORMAT_VERSION = 1
HASH_SCHEME = 1
"""Must be raised whenever a token hash, a content hash or a document's fingerprints change."""
MANIFEST_FILE, DATA_DIRECTORY = "index.json", "data"
_FORMAT_NAME = "undup-index"


class DamagedIndexError(UndupError):
    @classmethod
    def from_problem(cls, location: str, problem: str) -> "DamagedIndexError":
        return cls(
            f"The index is damaged: {redact_url(location)} {problem}. `undup index verify` shows "
            "what is affected, and how to repair it."
        )


class StoredFile(NamedTuple):
    """An immutable file of blocks in `DATA_DIRECTORY`."""

    name: str
    size_bytes: int
    block_count: int
    start: int = 0
    """In a batch, the first position that the file covers. In a key table, its first block."""


@dataclass(frozen=True)
class Batch:
    """The kept documents of one run. A document's position is its index in that run's input."""

    name: str
    digest: str
    """A hash of the kept documents and their locations."""
    document_count: int
    position_count: int
    character_count: int
    input_checksum: str
    """A hash of the texts of all inputs, including the dropped ones."""
    files_checksum: str | None
    """A hash of the input files' URLs, sizes and versions. None for documents in memory."""
    output_directory: str | None
    drop_counts: dict[str, int]
    """By earlier batch: how many of this run's drops have their keeper there."""
    header: StoredFile
    parts: tuple[StoredFile, ...]
    is_being_replaced: bool = False
    """Set while OUT is replaced by a result with other kept documents."""

    def list_files(self) -> list[StoredFile]:
        return [self.header, *self.parts]


class KeyLayout(NamedTuple):
    """A key is the top `block_bits + suffix_bits` bits of a hash."""

    block_bits: int
    suffix_bits: int
    document_count: int
    source_count: int
    max_list_length: int
    head_length: int
    """Of a list that is longer than `max_list_length`, only this many documents are stored."""


class KeyTable(NamedTuple):
    layout: KeyLayout
    parts: tuple[StoredFile, ...]


@dataclass(frozen=True)
class Segment:
    """The inverted index of consecutive batches. It can be rebuilt from their documents."""

    batch_count: int
    header: StoredFile
    fingerprints: KeyTable
    contents: KeyTable

    def list_files(self) -> list[StoredFile]:
        return [self.header, *self.fingerprints.parts, *self.contents.parts]


@dataclass(frozen=True)
class Manifest:
    settings: dict[str, Any] = field(default_factory=dict)
    """The result of `describe_settings`. It binds only an index that has a batch."""
    batches: tuple[Batch, ...] = ()
    segments: tuple[Segment, ...] = ()

    def iterate_files(self) -> Iterator[StoredFile]:
        for batch in self.batches:
            yield from batch.list_files()
        for segment in self.segments:
            yield from segment.list_files()

    def find_batch(self, name: str) -> int | None:
        return next((index for index, batch in enumerate(self.batches) if batch.name == name), None)

    def check_settings(self, location: str, settings: dict[str, Any]) -> None:
        for key, value in settings.items():
            if self.batches and (stored_value := self.settings.get(key)) != value:
                raise InputError(
                    f"The index {redact_url(location)} was built with --{key.replace('_', '-')} "
                    f"{json.dumps(stored_value)}, and this run has {json.dumps(value)}. "
                    "Use the index's setting, or another index."
                )

    def encode_json(self) -> bytes:
        content = {
            "format": _FORMAT_NAME,
            "format_version": FORMAT_VERSION,
            "hash_scheme": HASH_SCHEME,
            **asdict(self),
        }
        return json.dumps(content | {"checksum": _compute_checksum(content)}).encode() + b"\n"


def describe_settings(rule: Rule, reader_options: ReaderOptions) -> dict[str, Any]:
    """Return the settings on which stored tokens and fingerprints depend."""
    return {
        "tokenizer": rule.tokenizer,
        "strip_markup": rule.strip_markup,
        "ngram": rule.ngram,
        "compare_answers": reader_options.compare_answers,
    }


def get_manifest_location(location: str) -> str:
    return storage.join_path(location, MANIFEST_FILE)


def find_manifest(location: str) -> Manifest | None:
    """Return None if the directory `location` is missing or empty."""
    listing.check_directory(location, "The index")
    manifest_location = get_manifest_location(location)
    try:
        return _parse_manifest(manifest_location, storage.read_bytes(manifest_location))
    except FileNotFoundError:
        names = [name for name in listing.list_file_sizes(location) if not name.startswith(".")]
    if names:
        raise InputError(
            f"{redact_url(location)} has files, such as {min(names)}, but no {MANIFEST_FILE}. "
            "If it is an index, restore that file. Otherwise name a new or empty directory."
        )
    return None


def read_manifest(location: str) -> Manifest:
    if (manifest := find_manifest(location)) is None:
        raise InputError(
            f"There is no index in {redact_url(location)}. Check the path, or create one with "
            "`undup run --index`, without --no-update-index."
        )
    return manifest


def _parse_manifest(location: str, data: bytes) -> Manifest:
    location, advice = redact_url(location), "Restore it from a copy, or build a new index."
    try:
        content = json.loads(data)
    except ValueError as error:
        raise DamagedIndexError(f"{location} is damaged ({error}). {advice}") from None
    if not (isinstance(content, dict) and content.get("format") == _FORMAT_NAME):
        raise InputError(f"{location} is not the manifest of an undup index.")
    for key, supported_value in (("format_version", FORMAT_VERSION), ("hash_scheme", HASH_SCHEME)):
        if content.get(key) != supported_value:
            raise InputError(
                f"{location} has {key} {content.get(key)}, and this version of undup reads only "
                f"{supported_value}. Use the version that wrote it, or build a new index."
            )
    if content.pop("checksum", None) != _compute_checksum(content):
        raise DamagedIndexError(f"{location} does not match its checksum. {advice}")
    return Manifest(
        content["settings"],
        tuple(map(_parse_batch, content["batches"])),
        tuple(map(_parse_segment, content["segments"])),
    )


def _parse_batch(values: dict[str, Any]) -> Batch:
    parts = tuple(map(StoredFile._make, values["parts"]))
    return replace(Batch(**values), header=StoredFile(*values["header"]), parts=parts)


def _parse_segment(values: dict[str, Any]) -> Segment:
    tables = (
        KeyTable(KeyLayout(*layout), tuple(map(StoredFile._make, parts)))
        for layout, parts in (values["fingerprints"], values["contents"])
    )
    return Segment(values["batch_count"], StoredFile(*values["header"]), *tables)


def _compute_checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
