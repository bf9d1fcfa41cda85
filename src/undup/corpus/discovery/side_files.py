"""Detection of side files, which describe the data, such as a README or a table of sources."""

import re
from typing import NamedTuple

from undup.config.reader_options import ReaderOptions
from undup.corpus.discovery.files import File, FileName
from undup.errors import InputError

_README_STEM = re.compile(
    r"(?i:readme|licen[cs]e|copying|notice|citation|changelog|authors|requirements)"
)
_UPPERCASE_STEM = re.compile(r"[A-Z_-]+")
_METADATA_STEM = re.compile(
    r"(?i:_?(config|index|info|schema|summary|sources|manifest|checksums?|croissant|state)"
    r"|dataset_(info|dict)|(.*[._-])?(meta|metadata|stats|statistics))"
)
_PROBE_BLOCK_BYTES = 1 << 16


class ProbeResult(NamedTuple):
    """The result of reading the first block of a record file."""

    has_text: bool
    is_single_value: bool = False
    """Whether it is one JSON value, such as a configuration, instead of a list of records."""


def has_readme_name(name: FileName) -> bool:
    """Return whether a text file is named like `README.txt`, or in upper case like `PACKAGES`."""
    return bool(
        _README_STEM.fullmatch(name.stem)
        or (name.extension != "txt" and _UPPERCASE_STEM.fullmatch(name.stem))
    )


def has_side_name(path: str) -> bool:
    """Return whether a record file is named like `metadata.json` or `sources.csv`."""
    return bool(_METADATA_STEM.fullmatch(FileName.from_path(path).stem))


def probe_records(file: File, reader_options: ReaderOptions) -> ProbeResult:
    """Parse the start of `file` with the run's reader, so that the two cannot disagree."""
    if reader_options.fields_are_optional and not has_side_name(file.name):
        return ProbeResult(has_text=True)  # A skipped benchmark file would leave its items in.
    # These modules load Numba, which the listing of most inputs does not need.
    from undup.corpus.records.documents import ParsedBatch
    from undup.corpus.sequential_reader import read_file_batches

    reader_options = reader_options.get_file_options(
        is_reference=True, text_fields=file.text_fields
    )
    batches = read_file_batches(file, reader_options, _PROBE_BLOCK_BYTES)
    is_json = FileName.from_path(file.name).extension == "json"
    try:
        if (batch := next(batches, None)) is None:
            return ProbeResult(has_text=True)
        is_bad = ParsedBatch(batch).is_bad
    except InputError:
        return ProbeResult(has_text=False)
    return ProbeResult(not is_bad.all(), is_json and len(is_bad) == 1)
