"""Answers in the directory names of a partitioned table, as in `label=1/part-0.parquet`."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from undup.corpus.batch import Batch
from undup.corpus.formats.tree import END, KIND, NODE_COLUMN_COUNT, START, STOP, STRING, RecordTree
from undup.corpus.records.field_roles import FieldRole, classify_field
from undup.corpus.records.fields import Field, normalize_name
from undup.kernels.arrays import I64, compute_offsets


def add_partition_answers(batch: Batch, tree: RecordTree) -> tuple[RecordTree, dict[Field, I64]]:
    """Append a string node for each answer in the directory names of the files of `batch`.

    Returns the extended tree and, for each such field, every record's node or else 0.
    """
    options, runs = batch.fields.reader_options, batch.file_runs
    if options.strict_records or not any("=" in run.file.name for run in runs):
        return tree, {}
    ignored_names = set(map(normalize_name, options.ignore_fields))
    values: list[bytes] = []
    nodes_by_name: dict[str, I64] = {}
    for run_index, run in enumerate(runs):
        for name, value in _parse_answers(run.file.name.rpartition("/")[0], batch.fields.is_crawl):
            if name not in ignored_names:
                run_nodes = nodes_by_name.setdefault(name, np.zeros(len(runs), np.int64))
                run_nodes[run_index] = len(tree.nodes) + len(values)
                values.append(value)
    if not values:
        return tree, {}
    record_counts = [run.record_count for run in runs]
    return _append_strings(tree, values), {
        Field(name, (name,), True, FieldRole.ANSWER): np.repeat(run_nodes, record_counts)
        for name, run_nodes in sorted(nodes_by_name.items())
    }


@lru_cache(maxsize=1024)
def _parse_answers(directory: str, is_crawl: bool) -> list[tuple[str, bytes]]:
    components = (component.partition("=") for component in directory.split("/"))
    return [
        (normalize_name(name), value.encode("utf-8", "backslashreplace"))
        for name, _, value in components
        if value and classify_field(name, in_crawl=is_crawl) == FieldRole.ANSWER
    ]


def _append_strings(tree: RecordTree, values: list[bytes]) -> RecordTree:
    offsets = len(tree.data) + compute_offsets(np.array([len(value) for value in values]))
    nodes = np.zeros((len(values), NODE_COLUMN_COUNT), np.int64)
    nodes[:, KIND], nodes[:, START], nodes[:, STOP] = STRING, offsets[:-1], offsets[1:]
    nodes[:, END] = len(tree.nodes) + 1 + np.arange(len(values))
    data = np.concatenate([tree.data, np.frombuffer(b"".join(values), np.uint8)])
    return replace(tree, data=data, nodes=np.concatenate([tree.nodes, nodes]))
