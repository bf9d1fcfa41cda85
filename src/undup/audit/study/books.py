"""Reads the study's Project Gutenberg books, verifies their checksums and splits paragraphs."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from undup.errors import InputError

_MANIFEST_FILE = "SHA256SUMS"
BOOK_IDS = {
    "en": (1342, 1661, 2701, 345, 74, 76, 84, 98),
    "es": (2000, 15532, 29640, 29731, 67248),
    "fr": (14155, 17989),
    "de": (2229,),
    "it": (1012, 21425, 47786, 49626),
}
_SUBSTITUTES = {"pg29731_es.txt": "pg17340_es.txt"}
"""The file to read instead of a book that the manifest does not list."""

_MANIFEST_ENTRY = re.compile(r"([0-9a-fA-F]{64}) [ *]?(?:\./)?(.+)")
_BODY = re.compile(r"^\*\*\* ?START OF[^\n]*\n(.*?)^\*\*\* ?END OF", re.DOTALL | re.MULTILINE)
_BLANK_LINE = re.compile(r"\n\s*\n")
_DOWNLOAD_HINT = "docs/audit.md says where to get the books."


@dataclass(frozen=True)
class Book:
    file: str
    language: str
    sha256: str
    paragraphs: list[str]


def read_books(directory: Path) -> list[Book]:
    """Return the books in the study's order, after verifying every listed or present file."""
    checksums = _read_manifest(directory / _MANIFEST_FILE)
    languages = {}
    for language, book_ids in BOOK_IDS.items():
        for name in (f"pg{book_id}_{language}.txt" for book_id in book_ids):
            use_substitute = name not in checksums and _SUBSTITUTES.get(name) in checksums
            languages[_SUBSTITUTES[name] if use_substitute else name] = language
    present_names = sorted(path.name for path in directory.glob("pg*.txt"))
    names = dict.fromkeys([*languages, *checksums, *present_names])
    contents = {name: _read_verified(directory / name, checksums.get(name)) for name in names}
    return [
        Book(name, language, checksums[name], _split_paragraphs(directory / name, contents[name]))
        for name, language in languages.items()
    ]


def _read_manifest(path: Path) -> dict[str, str]:
    checksums = {}
    for line_number, line in enumerate(_decode_text(path, _read_bytes(path)).split("\n"), 1):
        if entry := _MANIFEST_ENTRY.fullmatch(line.strip()):
            checksums[entry[2]] = entry[1].lower()
        elif line.strip():
            raise InputError(
                f"{path}, line {line_number}: not a line that `sha256sum` writes. Regenerate it."
            )
    return checksums


def _read_verified(path: Path, expected_checksum: str | None) -> bytes:
    data = _read_bytes(path)
    if expected_checksum is None:
        raise InputError(f"{path} has no entry in {_MANIFEST_FILE}. Add its SHA-256 there.")
    if hashlib.sha256(data).hexdigest() != expected_checksum:
        raise InputError(f"{path} does not match its SHA-256 in {_MANIFEST_FILE}. Fetch it again.")
    return data


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. {_DOWNLOAD_HINT}") from None


def _decode_text(path: Path, data: bytes) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8, at byte {error.start}. Convert it to UTF-8."
        ) from None


def _split_paragraphs(path: Path, data: bytes) -> list[str]:
    body = _BODY.search(_decode_text(path, data))
    if not body:
        raise InputError(f"{path} lacks Project Gutenberg's START and END lines. {_DOWNLOAD_HINT}")
    paragraphs = (" ".join(block.split()) for block in _BLANK_LINE.split(body[1]))
    return [text for text in paragraphs if text and not text.startswith("Produced by")]
