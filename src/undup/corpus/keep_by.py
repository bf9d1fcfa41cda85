"""Ranking by `--keep-by`: each batch stores its parsed values, and the driver sorts them."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from undup.config.keep_by import DECIMAL_COMMA, DECIMAL_POINT, SortKey
from undup.corpus.batch import Batch
from undup.corpus.discovery.files import File
from undup.corpus.formats.tree import STRING, decode_utf8
from undup.corpus.reader import encode_json, format_locations, replace_surrogates
from undup.corpus.records.documents import ParsedBatch
from undup.corpus.records.sort_values import ValueType, parse_sort_values
from undup.engine.executor import ColumnBatch, Dataset
from undup.errors import InputError
from undup.kernels.arrays import I32

_MAX_EXAMPLE_LENGTH = 60
_NUMBER_TYPES = (ValueType.NUMBER, ValueType.POINT_NUMBER, ValueType.COMMA_NUMBER)


class _Example(NamedTuple):
    """A batch's first value of one type."""

    value_type: int
    text: str
    file_index: int
    offset: int


def build_sort_columns(keys: Sequence[SortKey], batch: Batch, parsed: ParsedBatch) -> ColumnBatch:
    """Raises InputError for a value that is invalid or ambiguous. References have no values."""
    tree, files = parsed.metadata_tree, {run.file_index: run.file for run in batch.file_runs}
    is_ignored = parsed.is_bad | batch.file_runs[0].file.is_reference
    columns: ColumnBatch = {}
    for index, key in enumerate(keys):
        nodes = np.zeros(len(is_ignored), np.int64)
        if batch.fields.keep_by:  # The layouts of plain text have no fields.
            nodes = np.where(is_ignored, 0, tree.resolve_path(batch.fields.keep_by[index].path))
        data, offsets = tree.gather_text(nodes)
        replace_surrogates(data)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        texts = pa.Array.from_buffers(pa.large_string(), len(nodes), buffers)
        values = parse_sort_values(texts, tree.get_kinds(nodes) == STRING, key.notation)
        examples = []
        for record in sorted(np.unique(values.types, return_index=True)[1].tolist()):
            text = decode_utf8(data[offsets[record] : offsets[record + 1]])[:_MAX_EXAMPLE_LENGTH]
            run, offset = batch.locate_record(record)
            examples.append(_Example(int(values.types[record]), text, run.file_index, offset))
        _check_values(key, examples, files.__getitem__)
        columns |= {
            f"sort_major_{index}": values.major,
            f"sort_minor_{index}": values.minor,
            f"sort_examples_{index}": encode_json(examples),
        }
    return columns


def compute_sort_ranks(keys: Sequence[SortKey], dataset: Dataset, files: Sequence[File]) -> I32:
    """Return each document's dense rank by `keys`, in which a missing value is last.

    Raises InputError if a field has values of different types.
    """
    ranks = np.zeros(1, np.int64)
    for index, key in enumerate(keys):
        _check_values(key, _read_examples(dataset, index), files.__getitem__)
        for part in ("major", "minor"):
            values = dataset.read_column(f"sort_{part}_{index}")
            if part == "major" or values.any():
                # NaN sorts last in either direction.
                values = -values if key.direction == "desc" else values
                codes = np.unique(values, return_inverse=True)[1]
                if ranks.any():
                    codes = np.unique(ranks * len(codes) + codes, return_inverse=True)[1]
                ranks = codes
    return ranks.astype(np.int32)


def check_fields_have_values(keys: Sequence[SortKey], dataset: Dataset) -> None:
    for index, key in enumerate(keys):
        if all(item.value_type == ValueType.MISSING for item in _read_examples(dataset, index)):
            raise InputError(f"No record has a value in the field {key.field!r}. Check --keep-by.")


def _read_examples(dataset: Dataset, key_index: int) -> list[_Example]:
    shards = (dataset.read_shard(f"sort_examples_{key_index}", i) for i in range(len(dataset)))
    return [_Example(*example) for shard in shards for example in json.loads(shard.tobytes())]


def _check_values(
    key: SortKey, examples: Sequence[_Example], get_file: Callable[[int], File]
) -> None:
    first_by_type = {example.value_type: example for example in reversed(examples)}

    def describe_value(value_type: int) -> str:
        _, text, file_index, offset = first_by_type[value_type]
        return f"{format_locations(get_file(file_index), [offset])[0]}: {key.field} is {text!r}"

    def list_options(*notations: str) -> str:
        return f"Set {' or '.join(map(key.format_option, notations))}."

    number_advice = list_options(DECIMAL_POINT, DECIMAL_COMMA)
    expected = f"a value in {key.notation} notation" if key.notation else "a number or a date"
    problems = {
        ValueType.INVALID: f"which is not {expected}. Correct it, or make it null.",
        ValueType.AMBIGUOUS_DATE: "in which the order of day, month and year is ambiguous. "
        + list_options("dmy", "mdy", "ymd"),
        ValueType.AMBIGUOUS_NUMBER: f"in which the separator is ambiguous. {number_advice}",
    }
    for value_type, problem in problems.items():
        if value_type in first_by_type:
            raise InputError(f"{describe_value(value_type)}, {problem}")
    number_types = [value_type for value_type in _NUMBER_TYPES if value_type in first_by_type]
    if number_types and ValueType.DATE in first_by_type:
        raise InputError(
            f"--keep-by needs values of one type. {describe_value(number_types[0])}, a number, but "
            f"{describe_value(ValueType.DATE)}, a date. If the numbers are years or YYYYMMDD, set "
            f"{key.format_option('ymd')}."
        )
    if {ValueType.POINT_NUMBER, ValueType.COMMA_NUMBER} <= first_by_type.keys():
        raise InputError(
            f"{describe_value(ValueType.POINT_NUMBER)}, which is ambiguous because "
            f"{describe_value(ValueType.COMMA_NUMBER)}. {number_advice}"
        )
