"""Comparison of the kept files with the input's kept rows: tables by value, others by byte."""

import io
import json
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from undup.corpus.annotation import ClusterAnnotation
from undup.corpus.catalog import Catalog
from undup.corpus.discovery.dataset_metadata import CARD_FILE, INFO_FILE, STATE_FILE
from undup.corpus.discovery.files import TABLE_FORMATS, File
from undup.corpus.reader import encode_json
from undup.engine.executor import ColumnBatch, Executor
from undup.errors import UndupError
from undup.kernels.arrays import I64, Bools
from undup.redaction import redact_url
from undup.storage import paths as storage
from undup.storage.layout import get_kept_path


class KeptFileMismatchError(UndupError):
    """A kept file is missing, or differs from the input's kept rows."""


def compare_kept_files(
    executor: Executor,
    output_directory: str,
    catalog: Catalog,
    is_kept: Bools,
    *,
    annotation: ClusterAnnotation | None = None,
    drops_bad_records: bool = False,
    allows_stale_metadata: bool = False,
    skipped_names: frozenset[str] = frozenset(),
) -> Iterator[str]:
    """Yield the differences. `allows_stale_metadata` accepts plain copies of dataset metadata."""
    is_kept, tables = is_kept.copy(), []
    if drops_bad_records:
        is_kept[catalog.bad_records.documents] = False
    for index, file in enumerate(catalog.files):
        rows = slice(*catalog.file_offsets[index : index + 2])
        is_file_dropped = file.format == "text" and not is_kept[rows].all()
        if is_file_dropped and storage.path_exists(
            storage.join_path(output_directory, get_kept_path(file.name))
        ):
            yield f"{get_kept_path(file.name)} is there, though its one document is dropped"
        if file.format not in TABLE_FORMATS or file.is_reference:
            continue
        if annotation and rows.stop > rows.start:
            sizes = annotation.get_sizes(np.arange(rows.start, rows.stop))
            tables.append((file, is_kept[rows], {annotation.field: sizes}))
        elif not is_kept[rows].all():
            tables.append((file, is_kept[rows], {}))
    if tables:
        dataset = executor.map_tasks(
            "compare_tables", partial(_compare_table, output_directory), tables
        )
        differences = (
            dataset.read_shard("difference", index).tobytes() for index in range(len(dataset))
        )
        yield from filter(None, map(json.loads, differences))
    skipped_names |= {file.name for file, *_ in tables}
    try:
        catalog.write_kept(
            executor,
            is_kept,
            _ComparingTarget(output_directory, skipped_names, allows_stale_metadata),
            annotation=annotation,
        )
    except KeptFileMismatchError as error:
        yield str(error)


def _compare_table(output_directory: str, table: tuple[File, Bools, dict[str, I64]]) -> ColumnBatch:
    from undup.validation.table_values import find_table_difference

    file, is_kept, added_columns = table
    try:
        with (
            storage.open_reader(file.url) as input_file,
            _open_kept(output_directory, file) as kept_file,
        ):
            difference = find_table_difference(
                file.format, input_file, kept_file, is_kept, added_columns
            )
    except KeptFileMismatchError as error:
        return {"difference": encode_json(str(error))}
    except (pa.ArrowException, OSError) as error:
        difference = str(error).strip()
    return {"difference": encode_json(difference and f"{_describe_mismatch(file)}: {difference}")}


@dataclass(frozen=True)
class _ComparingTarget:
    """An `OutputOpener` that raises unless the kept file has the bytes written to it."""

    output_directory: str
    skipped_names: frozenset[str]
    allows_stale_metadata: bool

    @contextmanager
    def __call__(self, file: File) -> Iterator[BinaryIO]:
        if file.name in self.skipped_names or self._is_allowed_copy(file):
            yield cast(BinaryIO, _ComparingStream(io.BytesIO()))
            return
        with _open_kept(self.output_directory, file) as kept_file:
            stream = _ComparingStream(kept_file)
            yield cast(BinaryIO, stream)
            if not stream.is_equal or kept_file.read(1):
                raise KeptFileMismatchError(_describe_mismatch(file))

    def _is_allowed_copy(self, file: File) -> bool:
        is_metadata = posixpath.basename(file.name) in (STATE_FILE, INFO_FILE, CARD_FILE)
        if not (self.allows_stale_metadata and is_metadata):
            return False
        with _open_kept(self.output_directory, file) as kept_file:
            return kept_file.read() == storage.read_bytes(file.url)


class _ComparingStream(io.RawIOBase):
    def __init__(self, kept_file: BinaryIO) -> None:
        self._kept_file, self._position, self.is_equal = kept_file, 0, True

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        block = bytes(data)
        self.is_equal = self.is_equal and self._kept_file.read(len(block)) == block
        self._position += len(block)
        return len(block)


def _open_kept(output_directory: str, file: File) -> BinaryIO:
    try:
        return storage.open_reader(storage.join_path(output_directory, get_kept_path(file.name)))
    except FileNotFoundError:
        raise KeptFileMismatchError(f"{get_kept_path(file.name)} is missing") from None


def _describe_mismatch(file: File) -> str:
    return f"{get_kept_path(file.name)} is not what {redact_url(file.url)} and its markers give"
