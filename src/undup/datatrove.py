"""A datatrove filter step that applies the markers of a run. It needs the `datatrove` extra."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from undup.config.options import Location
from undup.corpus.discovery.input_discovery import restore_inputs
from undup.corpus.discovery.nested_outputs import canonicalize_location
from undup.corpus.records.documents import ParsedBatch
from undup.corpus.sequential_reader import read_file_batches
from undup.decontamination.saved_run import SavedDecontamination
from undup.errors import InputError
from undup.output.saved_run import SavedRun, open_saved_run
from undup.redaction import redact_url
from undup.schemas.texts import Text
from undup.storage import paths as storage

try:
    from datatrove.data import Document
    from datatrove.pipeline.filters.base_filter import BaseFilter
    from datatrove.pipeline.readers.base import BaseDiskReader
except ImportError as error:
    raise ImportError(f"{error}. Install undup's `datatrove` extra.") from error

_METADATA_KEY = "undup_dropped"
_BATCH_BYTES = 1 << 20


class MarkerFilter(BaseFilter):  # type: ignore[misc]
    """Drop the documents that a finished run marked. It can be anywhere after `reader`.

    Args:
        reader: The pipeline's reader of the run's input files. Its `read_file` is wrapped, to
            identify each document before another step edits or removes any.
        out: The run's output directory.
        exclusion_writer: A datatrove writer for the dropped documents.
    """

    name = "undup markers"

    def __init__(self, reader: BaseDiskReader, out: Location, exclusion_writer: Any = None) -> None:
        super().__init__(exclusion_writer)
        if not isinstance(reader, BaseDiskReader):
            raise InputError(f"reader is {reader!r}; use a file reader, such as JsonlReader.")
        if isinstance(reader.read_file, _MarkingReader):
            raise InputError("reader already has a MarkerFilter. Create another reader.")
        saved_run = _open_run(os.fspath(out))
        saved_run.get_dropped_rows(saved_run.iterate_marker_tables())  # Raises if they are edited.
        reader.read_file = _MarkingReader(reader, saved_run.output_directory)

    def filter(self, doc: Document) -> bool:
        if _METADATA_KEY not in doc.metadata:
            raise InputError(
                f"The document {doc.id!r} has no {_METADATA_KEY!r} in its metadata. Put the reader "
                "that MarkerFilter was given before it in the pipeline."
            )
        return not doc.metadata.pop(_METADATA_KEY)


class _MarkingReader:
    """Replaces a reader's `read_file`, and adds `_METADATA_KEY` to each document.

    A document cannot name its own marker: ids may repeat, `file_path` may be inherited from an
    earlier pipeline, and datatrove numbers blank lines but not empty Parquet rows. So a file with
    markers is also parsed here, and its rows are aligned with the documents by their texts.
    """

    def __init__(self, reader: BaseDiskReader, output_directory: str) -> None:
        self._reader, self._output_directory = reader, output_directory

    def __call__(self, filepath: str) -> Iterator[Document]:
        location = self._reader.data_folder.resolve_paths(filepath)
        stored_file = self._stored_files.get(_canonicalize_url(location))
        if stored_file is None:
            raise InputError(
                f"{redact_url(location)} is not an input of the run in {self._output_directory}. "
                "Select the run's files with the reader's glob_pattern, or run undup on it too."
            )
        description = {"inputs": [stored_file], "companions": [], "passed_over": []}
        inputs = restore_inputs(self._saved_run.summary | description)  # Raises if it has changed.
        [file] = inputs.files
        dropped_rows = set(self._saved_run.read_markers(file.name)["row"].to_pylist())
        file_options = inputs.reader_options.get_file_options(False, file.text_fields)
        rows = enumerate(
            text
            for batch in (
                read_file_batches(file, file_options, _BATCH_BYTES) if dropped_rows else ()
            )
            # A list, because another step may parse before this generator resumes.
            for text in list(map(ParsedBatch(batch).get_text, range(len(batch.spans))))
        )
        for document in type(self._reader).read_file(self._reader, filepath):
            row = next((row for row, text in rows if _has_text(text, document.text)), None)
            if dropped_rows and row is None:
                raise InputError(
                    f"{redact_url(location)}: the text of the document {document.id!r} is not that "
                    "of a record that undup read. Set the reader's text_key to the run's text "
                    "field, and do not edit texts in its adapter."
                )
            document.metadata[_METADATA_KEY] = row in dropped_rows
            yield document

    @cached_property
    def _saved_run(self) -> SavedRun:
        return _open_run(self._output_directory)

    @cached_property
    def _stored_files(self) -> dict[str, dict[str, Any]]:
        files = self._saved_run.summary["inputs"]
        return {_canonicalize_url(file["url"]): file for file in files if not file["reference"]}


def _open_run(output_directory: str) -> SavedRun:
    saved_run = open_saved_run(output_directory)
    if saved_run.is_decontamination:
        return SavedDecontamination.from_saved_run(saved_run)
    return saved_run


def _canonicalize_url(location: str) -> str:
    return canonicalize_location(storage.make_absolute(location))


def _has_text(record_text: Text, document_text: str) -> bool:
    if isinstance(record_text, str):
        return record_text == document_text
    return any(segment == document_text for _, segment in record_text)
