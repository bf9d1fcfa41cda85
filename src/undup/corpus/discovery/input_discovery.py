"""Resolution of a run's input arguments to files, with their sources and output names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any

from undup.config.reader_options import ReaderOptions
from undup.corpus.discovery.bookkeeping import ATTRIBUTES_REASON, HIDDEN_REASON, find_bookkeeping
from undup.corpus.discovery.dataset_metadata import find_dataset_metadata
from undup.corpus.discovery.file_filter import (
    UNKNOWN_EXTENSION,
    CandidateFile,
    find_unread_files,
    select_format,
)
from undup.corpus.discovery.files import TABLE_FORMATS, File, FileName
from undup.corpus.discovery.input_listing import InputListing, Location, list_input
from undup.corpus.discovery.inputs import InputFiles, SkippedFile
from undup.corpus.discovery.links import find_aliases
from undup.corpus.discovery.name_collisions import resolve_name_collisions
from undup.corpus.discovery.nested_outputs import canonicalize_location
from undup.corpus.discovery.side_files import has_readme_name
from undup.corpus.discovery.splits import assign_splits
from undup.errors import InputError
from undup.storage import listing
from undup.storage import paths as storage

_FORMAT_ADVICE = (
    "undup reads .jsonl, .json, .csv, .tsv, .wet and text files, also with .gz, .zst, .bz2 or .xz, "
    "and .parquet and .arrow files. Set --format for another extension, or extract or convert the "
    "data."
)


def find_inputs(
    inputs: Sequence[Location],
    references: Sequence[Location],
    reader_options: ReaderOptions,
    excluded_directories: Iterable[Location | None],
) -> InputFiles:
    """List and classify the files of `inputs` and `references`.

    Files under `excluded_directories`, of which the first is the output directory, are skipped.
    """
    if not inputs:
        raise InputError("There is no input. Specify a directory, a file, a pattern or a URL.")
    excluded_prefixes = tuple(
        canonicalize_location(storage.make_absolute(path)) + "/"
        for path in excluded_directories
        if path
    )
    listings = [list_input(location, excluded_prefixes) for location in (*inputs, *references)]
    reader_options, text_fields = reader_options.extract_input_fields([x.name for x in listings])
    collector = _InputCollector(reader_options, text_fields)
    position_by_url: dict[str, int] = {}
    for input_listing in listings[: len(inputs)]:
        collector.add_input(input_listing, is_reference=False, has_prefix=len(inputs) > 1)
    for position, input_listing in enumerate(listings[len(inputs) :], 1):
        file_count = len(collector.files)
        collector.add_input(input_listing, is_reference=True, has_prefix=True)
        position_by_url |= {file.url: position for file in collector.files[file_count:]}
    collector.remove_aliases()
    files = assign_splits(sorted(collector.files, key=attrgetter("is_reference", "name")))
    files = resolve_name_collisions(files, collector.companions, position_by_url)
    return InputFiles(
        tuple(files),
        reader_options,
        tuple(collector.skipped),
        tuple(collector.companions),
        tuple(collector.listed_locations),
        find_dataset_metadata(collector.companions),
    )


def restore_inputs(description: Mapping[str, Any]) -> InputFiles:
    """Invert `InputFiles.to_dict`. Raises `InputError` if a file that was read has changed."""
    reader_options = ReaderOptions(**description["reading"])
    files = tuple(restore_file(stored, reader_options) for stored in description["inputs"])
    for file in files:
        if change := file.detect_change():
            raise InputError(
                f"{file.url} {change} since the run, so its rows may differ. Run undup again."
            )
    companions, modified_names = [], set()
    for file in (restore_file(stored, reader_options) for stored in description["companions"]):
        if file.detect_change():
            modified_names.add(file.name)
            if not (storage.path_exists(file.url) and (entry := listing.stat_file(file.url))):
                continue
            companions.append(replace(file, size=entry.size, version=entry.version))
        else:
            companions.append(file)
    return InputFiles(
        files,
        reader_options,
        tuple(map(_restore_skipped_file, description["passed_over"])),
        tuple(companions),
        tuple(description["listed"]),
        tuple(description["dataset_metadata"]),
        frozenset(modified_names),
    )


def restore_file(stored: Mapping[str, Any], reader_options: ReaderOptions) -> File:
    """Invert `File.to_dict`."""
    return File(
        stored["file"],
        stored["url"],
        stored["size"],
        stored["stamp"],
        stored["source"],
        stored["reference"],
        stored["format"],
        stored["compression"],
        stored["split"],
        reader_options.encoding,
        tuple(stored.get("text_fields", ())),
    )


def _restore_skipped_file(stored: Mapping[str, Any]) -> SkippedFile:
    return SkippedFile(
        stored["file"],
        stored["reason"],
        size=stored["size"],
        copied=stored["copied"],
        file_count=stored["files"],
    )


class _InputCollector:
    """Accumulates the files of several inputs, classified as read, copied or skipped."""

    def __init__(
        self, reader_options: ReaderOptions, text_fields: Mapping[str, tuple[str, ...]]
    ) -> None:
        self._reader_options = reader_options
        self._text_fields_by_input = text_fields
        self._get_source_name = cache(reader_options.get_source_name)
        self._input_by_path: dict[str, str] = {}
        self.files: list[File] = []
        self.companions: list[File] = []
        self.skipped: list[SkippedFile] = []
        self.listed_locations: list[str] = []

    def add_input(
        self, input_listing: InputListing, *, is_reference: bool, has_prefix: bool
    ) -> None:
        # A single file gets no prefix, so that a shell-expanded `data/*.jsonl` stays flat.
        has_prefix &= input_listing.has_explicit_name or not input_listing.is_single_file
        prefix = f"{input_listing.name}/" if has_prefix else ""
        skipped_count = len(self.skipped)
        self.skipped += input_listing.skipped_outputs
        entries = input_listing.entries
        if not input_listing.is_single_file:
            entries = self._exclude_bookkeeping(input_listing)
        candidates = [
            self._create_candidate(input_listing, entry, prefix, is_reference) for entry in entries
        ]
        if input_listing.is_single_file:
            for file, path, name in candidates:
                if not select_format(path, name, self._reader_options):
                    raise InputError(f"{file.url} has an unknown extension. {_FORMAT_ADVICE}")
        else:
            self.listed_locations.append(storage.make_absolute(input_listing.location))
            candidates = self._exclude_unread(candidates)
        _check_has_data(input_listing, candidates, self.skipped[skipped_count:])
        self._check_no_overlap(input_listing, candidates)
        _check_not_compressed(candidates)
        self.files += (candidate.file for candidate in candidates)

    def remove_aliases(self) -> None:
        """Read a file by only one of the paths that lead to it."""
        # A link with an unknown extension must not displace the readable path to its target.
        unknown_urls = {file.url for file in self.skipped if file.reason == UNKNOWN_EXTENSION}
        aliases = find_aliases(
            self.files + [file for file in self.companions if file.url not in unknown_urls]
        )
        self.skipped += (
            SkippedFile(file.url, f"the same file as {aliases[file.url].url}", file.size)
            for file in self.files
            if file.url in aliases
        )
        self.files = [file for file in self.files if file.url not in aliases]

    def _create_candidate(
        self, input_listing: InputListing, entry: listing.FileEntry, prefix: str, is_reference: bool
    ) -> CandidateFile:
        path, name = entry.name, FileName.from_path(entry.name)
        file_format = select_format(path, name, self._reader_options) or "text"
        file = File(
            prefix + path,
            input_listing.get_url(path),
            entry.size,
            entry.version,
            self._get_source_name(path.rpartition("/")[0] or input_listing.name),
            is_reference,
            file_format,
            name.compression,
            encoding=self._reader_options.encoding,
            text_fields=self._text_fields_by_input.get(input_listing.name, ()),
        )
        return CandidateFile(file, path, name)

    def _exclude_bookkeeping(self, input_listing: InputListing) -> list[listing.FileEntry]:
        exclusions = find_bookkeeping(
            input_listing.directory, [entry.name for entry in input_listing.entries]
        )
        sizes = defaultdict(list)
        for entry in input_listing.entries:
            if entry.name in exclusions:
                sizes[exclusions[entry.name]].append(entry.size)
        self.skipped += (
            SkippedFile(input_listing.get_url(path), reason, sum(group), file_count=len(group))
            for (path, reason), group in sizes.items()
        )
        return [entry for entry in input_listing.entries if entry.name not in exclusions]

    def _exclude_unread(self, candidates: list[CandidateFile]) -> list[CandidateFile]:
        reasons = find_unread_files(candidates, self._reader_options)
        for file, path, _ in candidates:
            if reason := reasons.get(path):
                copied = not file.is_reference and reason != ATTRIBUTES_REASON and _can_copy(file)
                self.skipped.append(SkippedFile(file.url, reason, file.size, copied))
                if copied:
                    self.companions.append(replace(file, format="text", compression=None))
        return [candidate for candidate in candidates if candidate.path not in reasons]

    def _check_no_overlap(
        self, input_listing: InputListing, candidates: list[CandidateFile]
    ) -> None:
        directory = canonicalize_location(input_listing.directory or "/")
        for file, path, _ in candidates:
            canonical_path = (
                canonicalize_location(file.url)
                if input_listing.is_single_file
                else f"{directory}/{path}"
            )
            if previous_input := self._input_by_path.get(canonical_path):
                raise InputError(
                    f"{canonical_path} is in both {previous_input} and {input_listing.location}. "
                    "Specify each file only once."
                )
            self._input_by_path[canonical_path] = input_listing.location


def _can_copy(file: File) -> bool:
    """A broken link, a socket or a file without read permission cannot be copied."""
    return storage.is_url(file.url) or (os.path.isfile(file.url) and os.access(file.url, os.R_OK))


def _check_has_data(
    input_listing: InputListing, candidates: list[CandidateFile], skipped: list[SkippedFile]
) -> None:
    """Raise `InputError` if an input has no file to read, or only READMEs and unknown files."""
    largest = max(skipped, key=lambda file: (file.reason != HIDDEN_REASON, file.size), default=None)
    has_unknown_data = largest is not None and largest.reason == UNKNOWN_EXTENSION
    has_only_readmes = all(
        file.format == "text" and has_readme_name(name) for file, _, name in candidates
    )
    if not candidates or (has_only_readmes and has_unknown_data):
        example = f" ({largest.url} is skipped: {largest.reason})" if largest else ""
        raise InputError(
            f"{input_listing.location} is empty: it has no data files{example}. {_FORMAT_ADVICE}"
        )


def _check_not_compressed(candidates: list[CandidateFile]) -> None:
    """Refuse a Parquet or Arrow file that is compressed as a whole, and so is not seekable."""
    for file, path, _ in candidates:
        if file.format not in TABLE_FORMATS:
            continue
        if file.compression or (".parquet." in path.lower() and not _has_parquet_magic(file)):
            raise InputError(
                f"{file.url} is not a plain {file.format.title()} file. Decompress it first."
            )


def _has_parquet_magic(file: File) -> bool:
    (magic,) = storage.read_ranges([(file.url, 0, 4)], 1)
    return isinstance(magic, OSError) or magic == b"PAR1"  # The reader reports an `OSError`.
