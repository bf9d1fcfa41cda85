"""The differences between earlier stored formats and the current one."""

from typing import Any

import numpy as np
import pyarrow as pa

from undup.config.reader_options import ReaderOptions
from undup.config.rule import RULE_NAME
from undup.corpus.catalog import BadRecord, BadRecords, Catalog
from undup.corpus.discovery.files import FileName
from undup.errors import UndupError
from undup.output.summary import FORMAT_VERSION, Summary

READABLE_FORMAT_VERSIONS = (1, FORMAT_VERSION)


def has_current_rule(summary: Summary) -> bool:
    """Whether this version can recompute the run's decisions. If not, they are shown as stored."""
    return bool(summary["rule"]["name"] == RULE_NAME)


def migrate_summary(stored_summary: Summary) -> Summary:
    """Add the keys that the current format requires. `format_version` and `rule.name` stay."""
    if stored_summary["format_version"] != 1:
        return stored_summary
    # Format 1 did not record the sizes of the files that it did not read.
    skipped_files = [
        {"size": 0, "copied": False, "files": 1} | file for file in stored_summary["passed_over"]
    ]
    unread = {"files": len(skipped_files), "bytes": 0, "copied_files": 0, "copied_bytes": 0}
    defaults: Summary = {
        "annotate": None,
        "overrides": {"keep": 0, "drop": 0},
        "listed": [],
        "unread": unread,
    }
    return (
        defaults
        | stored_summary
        | {
            "rule": stored_summary["rule"] | {"tokenizer": "whitespace", "strip_markup": False},
            "reading": ReaderOptions().to_dict()
            | stored_summary["reading"]
            | {"strict_records": True, "encoding": "utf-8"},
            "inputs": [*map(_migrate_file, stored_summary["inputs"])],
            "companions": [*map(_migrate_file, stored_summary["companions"])],
            "passed_over": skipped_files,
            # Format 1 copied only the metadata files of `datasets`. `apply` now updates them.
            "dataset_metadata": [file["file"] for file in stored_summary["companions"]],
            "leakage": [],
            "answer_fields": [],
            "ignored_fields": [],
            "conflicts": None,  # Format 1 did not count them.
        }
    )


def _migrate_file(file: dict[str, Any]) -> dict[str, Any]:
    name = FileName.from_path(file["file"])
    return {"format": name.format or "text", "compression": name.compression, "split": None} | file


def migrate_markers(summary: Summary, markers: pa.Table) -> pa.Table:
    """Add a `reason` column of nulls to the markers of format 1, which had none."""
    if summary["format_version"] != 1 or "reason" in markers.schema.names:
        return markers
    return markers.append_column("reason", pa.nulls(len(markers), pa.string()))


def migrate_catalog(summary: Summary, catalog: Catalog) -> None:
    """Set `catalog.bad_records` to the run's: the current readers accept more records.

    Raises UndupError unless the catalog then has the run's counts of documents and bad records.
    """
    if summary["format_version"] != 1:
        return
    is_input, stored_records = ~catalog.document_metadata.is_reference, summary["bad_records"]
    _check_count("documents", summary["total"]["documents"], int(is_input.sum()))
    file_offsets = {file.name: catalog.file_offsets[i] for i, file in enumerate(catalog.files)}
    examples = tuple(
        BadRecord(**entry) for entry in stored_records["first"] if entry["file"] in file_offsets
    )
    documents = np.array([file_offsets[record.file] + record.row for record in examples], np.int64)
    if len(stored_records["first"]) < stored_records["count"]:
        documents = np.union1d(documents, catalog.bad_records.documents)
    catalog.bad_records = BadRecords(documents, examples)
    if summary["reading"]["on_bad_record"] == "drop":
        stored_count = stored_records["count"] - stored_records["in_references"]
        _check_count("bad records", stored_count, int(is_input[documents].sum()))


def _check_count(noun: str, stored_count: int, current_count: int) -> None:
    if stored_count != current_count:
        raise UndupError(
            f"The summary counts {stored_count:,} {noun}, but this version of undup reads "
            f"{current_count:,} from the inputs. Run undup again."
        )
