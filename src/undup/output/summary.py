"""The summary: what a run read, by which rule, and the counts for each source."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from undup.config.rule import RULE_NAME, Rule, SourceRule
from undup.kernels.arrays import I64, Array
from undup.output.source_counts import compact_counts, iterate_source_lines
from undup.schemas.decisions import KINDS, Decisions
from undup.schemas.document_metadata import DocumentMetadata

if TYPE_CHECKING:
    from undup.corpus.catalog import Catalog

FORMAT_VERSION = 2
DOCUMENTS_PER_CHUNK = 1 << 20
"""Documents counted at a time: `bincount` makes a 64-bit copy of what it is given."""

_FILE_LIST_KEYS = ("inputs", "passed_over", "companions")

Summary = dict[str, Any]
"""As in `summary.json`; `docs/usage.md` lists the keys."""

SourceCounts = dict[str, Any]
"""The summary's `total`, or one of its `sources`."""


def encode_summary(summary: Summary) -> bytes:
    return b"".join(iterate_encoded_chunks(summary))


def iterate_encoded_chunks(summary: Summary) -> Iterator[bytes]:
    """Indented, but with one line for each source and file: the fast encoder does not indent."""
    for index, (key, value) in enumerate(summary.items()):
        yield f"{',' if index else '{'}\n  {json.dumps(key)}: ".encode()
        chunks = iterate_source_lines(value) if key == "sources" else [_encode_value(key, value)]
        yield from map(str.encode, chunks)
    yield b"\n}\n"


def _encode_value(key: str, value: object) -> str:
    """Within a string, line ends and quotes are escaped, so neither replacement can match there."""
    if key not in _FILE_LIST_KEYS or not value:
        return json.dumps(value, indent=2).replace("\n", "\n  ")
    lines = json.dumps(value)[1:-1].replace(', {"file": ', ',\n    {"file": ')
    return f"[\n    {lines}\n  ]"


def describe_rule(rule: Rule) -> dict[str, Any]:
    lists = {"prefer": list(rule.prefer), "exempt": list(rule.exempt)}
    return {"name": RULE_NAME, **asdict(rule), **lists}


def parse_rule(description: dict[str, Any]) -> Rule:
    settings = {key: value for key, value in description.items() if key != "name"}
    settings["prefer"], settings["exempt"] = tuple(settings["prefer"]), tuple(settings["exempt"])
    settings["sources"] = {
        name: SourceRule(**overrides) for name, overrides in settings["sources"].items()
    }
    return Rule(**settings)


def list_file_names(summary: Summary) -> list[str]:
    """Return the names of the files that can have a keeper, in document order."""
    archived_names = summary["index"]["keeper_files"] if "index" in summary else []
    return [*(file["file"] for file in summary["inputs"]), *archived_names]


def list_protected_urls(summary: Summary) -> list[str]:
    """Return the locations whose permissions limit those of a file that quotes the run's texts."""
    return [
        *(file["url"] for file in summary["inputs"]),
        *filter(None, [get_quoted_index(summary)]),
    ]


def get_quoted_index(summary: Summary) -> str | None:
    """Return the location of the saved index with whose documents the run was compared, if any."""
    return (
        summary["index"]["location"] if "index" in summary and summary["index"]["batches"] else None
    )


def describe_bad_records(catalog: "Catalog") -> dict[str, Any]:
    bad_records = catalog.bad_records
    return {
        "count": len(bad_records),
        "in_references": int(catalog.document_metadata.is_reference[bad_records.documents].sum()),
        "first": list(map(asdict, bad_records.examples)),
    }


def count_sources(decisions: Decisions, metadata: DocumentMetadata) -> Summary:
    """The summary's `total` and `sources`. References count in neither."""
    columns = _count_by_source(decisions, metadata)
    names = metadata.source_names
    source_indices = sorted(np.flatnonzero(columns["documents"]).tolist(), key=names.__getitem__)
    return {
        "total": _add_rates({key: int(column.sum()) for key, column in columns.items()}),
        "sources": {
            names[source]: compact_counts(
                _add_rates({key: column.item(source) for key, column in columns.items()})
            )
            for source in source_indices
        },
    }


def _count_by_source(decisions: Decisions, metadata: DocumentMetadata) -> dict[str, I64]:
    dropped, held = decisions.dropped, decisions.held
    is_input, sum_by_source = ~metadata.is_reference, partial(_sum_by_source, metadata)

    def build_mask(*documents: Array) -> Array:
        mask = np.zeros(len(is_input), np.bool_)
        for indices in documents:
            mask[indices] = True
        return mask & is_input

    is_dropped = is_input & ~decisions.is_kept  # An override drops a document without a pair.
    return {
        "documents": sum_by_source(is_input),
        "dropped": sum_by_source(is_dropped),
        "clustered": sum_by_source(
            is_dropped | build_mask(dropped.keeper, held.document, held.keeper)
        ),
        "held": sum_by_source(build_mask(held.document)),
        "unproven": sum_by_source(decisions.is_unproven & is_input),
        "characters": sum_by_source(is_input, decisions.character_counts),
        "dropped_characters": sum_by_source(is_dropped, decisions.character_counts),
        **{
            kind: sum_by_source(build_mask(dropped.document[dropped.kind == code]))
            for code, kind in enumerate(KINDS)
        },
    }


def _sum_by_source(metadata: DocumentMetadata, mask: Array, weights: Array | None = None) -> I64:
    counts = np.zeros(len(metadata.source_names), np.int64)
    for start in range(0, len(mask), DOCUMENTS_PER_CHUNK):
        indices = start + np.flatnonzero(mask[start : start + DOCUMENTS_PER_CHUNK])
        chunk_weights = None if weights is None else weights[indices]
        counts += np.bincount(metadata.source_indices[indices], chunk_weights, len(counts)).astype(
            np.int64
        )
    return counts


def _add_rates(counts: dict[str, int]) -> SourceCounts:
    def compute_percent(denominator_key: str) -> float | None:
        return (
            100 * counts["dropped"] / counts[denominator_key] if counts[denominator_key] else None
        )

    return {
        **counts,
        "percent_of_source": compute_percent("documents"),
        "percent_of_clustered": compute_percent("clustered"),
    }
