"""Selection of the files to read in a directory, by the rule in `docs/inputs.md`."""

import codecs
import mimetypes
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from undup.config.reader_options import ReaderOptions
from undup.corpus.discovery.bookkeeping import ATTRIBUTES_DIRECTORY, ATTRIBUTES_REASON
from undup.corpus.discovery.files import (
    CODE_EXTENSIONS,
    PROSE_EXTENSIONS,
    File,
    FileName,
    Format,
    iterate_parents,
)
from undup.corpus.discovery.side_files import (
    ProbeResult,
    has_readme_name,
    has_side_name,
    probe_records,
)
from undup.storage import paths as storage

UNKNOWN_EXTENSION = "unknown extension; set --format to read it"
SIDE_FILE = "a side file of the records"
NO_TEXT_FIELD = "no record with a text field; set --text-field to read it"

_INNER_RECORD_EXTENSION = re.compile(
    r"\.(jsonl?|ndjson|csv|tsv|wet|parquet|arrow)[.-]", re.IGNORECASE
)
_AMBIGUOUS_EXTENSIONS = ("json", "csv", "tsv", "tab")
"""Used for configuration and metadata as often as for documents."""
_MAX_PROBED_JSON_BYTES = 16 << 20
_MAX_PROBES_PER_EXTENSION = 64
_HEADER_BYTES, _MAX_CONCURRENCY = 32, 32
_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class CandidateFile(NamedTuple):
    file: File
    path: str
    """Relative to the input directory."""
    name: FileName


def select_format(path: str, name: FileName, reader_options: ReaderOptions) -> Format | None:
    """Return the format that `--format` or else the extension gives, or None if unknown."""
    if reader_options.format:
        return "json" if reader_options.format == "jsonl" else reader_options.format
    if name.format or not name.is_plain_text:
        return name.format
    return None if _INNER_RECORD_EXTENSION.search(path.rpartition("/")[2]) else "text"


def find_unread_files(
    candidates: Sequence[CandidateFile], reader_options: ReaderOptions
) -> dict[str, str]:
    """Return the reason for each of one input's files that is not read, by its path."""
    reasons = {
        path: UNKNOWN_EXTENSION
        for _, path, name in candidates
        if not select_format(path, name, reader_options)
    }
    if reader_options.format:
        reasons |= dict.fromkeys(_find_files_exempt_from_format(candidates), SIDE_FILE)
    else:
        reasons |= dict.fromkeys(_find_binary_files(candidates), UNKNOWN_EXTENSION)
    remaining = [candidate for candidate in candidates if candidate.path not in reasons]
    texts = [candidate for candidate in remaining if candidate.file.format == "text"]
    records = [candidate for candidate in remaining if candidate.file.format != "text"]
    if records:
        text_bytes = _sum_sizes(text for text in texts if not has_readme_name(text.name))
        reasons |= _find_side_tables(records, text_bytes, reader_options)
        records = [candidate for candidate in records if candidate.path not in reasons]
        reasons |= dict.fromkeys(_find_side_texts(texts, records), SIDE_FILE)
    return reasons


def _find_binary_files(candidates: Sequence[CandidateFile]) -> Iterator[str]:
    """Yield the files without an extension that are not text, such as `libz.so.1`."""
    extensionless = [
        candidate
        for candidate in candidates
        if candidate.name.is_plain_text
        and not (candidate.name.format or candidate.name.compression)
    ]
    ranges = [(candidate.file.url, 0, _HEADER_BYTES) for candidate in extensionless]
    for candidate, header in zip(
        extensionless, storage.read_ranges(ranges, _MAX_CONCURRENCY), strict=True
    ):
        if isinstance(header, bytes) and b"\0" in header and not header.startswith(_UTF16_BOMS):
            yield candidate.path


def _find_files_exempt_from_format(candidates: Sequence[CandidateFile]) -> list[str]:
    """Return the READMEs, scripts and media files, unless `candidates` has no other file."""
    media_types = mimetypes.MimeTypes().types_map[True]

    def is_exempt(file: File, name: FileName) -> bool:
        if media_types.get(f".{name.extension}", "").startswith(("image/", "audio/", "video/")):
            return True
        if file.format in ("text", name.format):
            return False
        is_text = name.format == "text" or not name.extension
        return (
            name.extension in CODE_EXTENSIONS
            or (is_text and has_readme_name(name))
            or (name.extension in _AMBIGUOUS_EXTENSIONS and has_side_name(file.name))
        )

    paths = [path for file, path, name in candidates if is_exempt(file, name)]
    return paths if len(paths) < len(candidates) else []


def _find_side_texts(
    texts: Sequence[CandidateFile], records: Sequence[CandidateFile]
) -> Iterator[str]:
    """Yield the READMEs and scripts in and above the directories of `records`.

    Scripts that are larger than those records are a source tree with test data, and are read.
    """
    record_bytes: Counter[str] = Counter()
    for file, path, _ in records:
        for directory in iterate_parents(path):
            record_bytes[directory] += file.size
    scripts = defaultdict(list)
    for text in texts:
        directory, name = text.path.rpartition("/")[0], text.name
        if directory not in record_bytes:
            continue
        if has_readme_name(name):
            yield text.path
        elif not (
            name.compression or name.extension in PROSE_EXTENSIONS or text.path[-1].isdecimal()
        ):
            scripts[directory].append(text)
    for directory, group in scripts.items():
        if _sum_sizes(group) < record_bytes[directory]:
            yield from (script.path for script in group)


def _find_side_tables(
    records: Sequence[CandidateFile], text_bytes: int, reader_options: ReaderOptions
) -> dict[str, str]:
    """Return the record files without a text field that are not part of the data.

    A shard that is corrupt or has another field name is not returned, so the reader reports it.
    """
    if len(records) == 1 and not text_bytes:
        return {}
    probes = dict(_probe_candidates(records, text_bytes, reader_options))
    textless_paths = {path for path, probe in probes.items() if not probe.has_text}
    textless = [record for record in records if record.path in textless_paths]
    readable = [record for record in records if record.path not in textless_paths]
    record_bytes = _sum_sizes(readable)
    if not record_bytes + text_bytes:
        # Nothing is readable. The reader's error should name a data file, not its metadata.
        side_tables = [record for record in textless if has_side_name(record.path)]
        return {r.path: NO_TEXT_FIELD for r in side_tables if len(side_tables) < len(textless)}
    shard_extensions = {record.name.extension for record in readable if record_bytes > text_bytes}
    reasons = {}
    for file, path, name in textless:
        is_minor = name.extension not in shard_extensions and file.size < record_bytes + text_bytes
        is_json_records = file.format == "json" and not probes[path].is_single_value
        if _is_under_attributes(path) and is_json_records and record_bytes > text_bytes:
            reasons[path] = ATTRIBUTES_REASON
        elif is_minor or probes[path].is_single_value or has_side_name(path):
            reasons[path] = NO_TEXT_FIELD
    return reasons


def _probe_candidates(
    records: Sequence[CandidateFile], text_bytes: int, reader_options: ReaderOptions
) -> Iterator[tuple[str, ProbeResult]]:
    """Yield (path, result) for the files that can be side tables, to avoid opening every shard."""
    by_extension = defaultdict(list)
    for record in records:
        by_extension[record.name.extension].append(record)
    for extension, group in by_extension.items():
        is_ambiguous = extension in _AMBIGUOUS_EXTENSIONS
        is_fixture = _sum_sizes(group) < text_bytes
        readable_count = 0
        for file, path, _ in group:
            if file.format == "lines" or (
                extension == "json" and file.size > _MAX_PROBED_JSON_BYTES
            ):
                continue
            if _is_under_attributes(path) or (is_ambiguous and has_side_name(path)):
                yield path, probe_records(file, reader_options)
            elif (is_fixture or (is_ambiguous and not file.compression)) and (
                readable_count < _MAX_PROBES_PER_EXTENSION
            ):
                yield path, (probe := probe_records(file, reader_options))
                readable_count += probe.has_text


def _is_under_attributes(path: str) -> bool:
    return f"/{ATTRIBUTES_DIRECTORY}/" in f"/{path}"


def _sum_sizes(candidates: Iterable[CandidateFile]) -> int:
    return sum(candidate.file.size for candidate in candidates)
