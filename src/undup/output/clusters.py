"""Clusters: each keeper that has drops, with the number and the sources of its members."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from undup.kernels.arrays import I64, Array
from undup.output.columns import StringTable, wrap_numbers
from undup.output.decision_tables import LOCATION_FIELDS, ROWS_PER_BATCH, LocationColumns
from undup.schemas.decisions import DecidedPairs

CLUSTER_SCHEMA = pa.schema(
    {
        **LOCATION_FIELDS,
        "cluster_size": pa.int64(),
        "member_sources": pa.list_(pa.field("element", pa.string())),
        "member_counts": pa.list_(pa.field("element", pa.int64())),
    }
)


@dataclass(frozen=True)
class _MemberCounts:
    """The members of each cluster by source, with the keeper among them."""

    keeper_pairs: I64
    """For each cluster, the index of one of its dropped pairs."""
    sizes: I64
    offsets: I64
    """Cluster `i` has the entries `offsets[i]:offsets[i + 1]` of `sources` and `counts`."""
    sources: I64
    counts: I64

    @classmethod
    def from_pairs(cls, keepers: I64, keeper_sources: Array, sources: Array) -> "_MemberCounts":
        """Each argument has a value for each dropped pair. Clusters are sorted by `keepers`."""
        _, keeper_pairs, clusters, drop_counts = np.unique(
            keepers, return_index=True, return_inverse=True, return_counts=True
        )
        all_clusters = np.arange(len(keeper_pairs))
        member_sources = np.append(sources, keeper_sources[keeper_pairs])
        source_count = int(member_sources.max(initial=0)) + 1
        keys = np.append(clusters, all_clusters) * source_count + member_sources
        keys, counts = np.unique(keys, return_counts=True)
        offsets = np.append(keys.searchsorted(all_clusters * source_count), len(keys))
        return cls(keeper_pairs, drop_counts + 1, offsets, keys % source_count, counts)

    def build_table(
        self, start: int, locations: Sequence[pa.Array], source_names: StringTable
    ) -> pa.Table:
        """Return the clusters from index `start` on, given their keepers' `LOCATION_FIELDS`."""
        stop = start + len(locations[0])
        entries = slice(self.offsets[start], self.offsets[stop])
        offsets = wrap_numbers(self.offsets[start : stop + 1] - entries.start, np.int32)
        lists = (
            pa.ListArray.from_arrays(offsets, values, CLUSTER_SCHEMA.field(name).type)
            for name, values in (
                ("member_sources", source_names.select_strings(self.sources[entries])),
                ("member_counts", wrap_numbers(self.counts[entries], np.int64)),
            )
        )
        sizes = wrap_numbers(self.sizes[start:stop], np.int64)
        return pa.Table.from_arrays([*locations, sizes, *lists], schema=CLUSTER_SCHEMA)


def iterate_clusters(locations: LocationColumns, dropped: DecidedPairs) -> Iterator[pa.Table]:
    """Yield the rows of `clusters.parquet` in batches, in the input order of their keepers."""
    members = _MemberCounts.from_pairs(
        dropped.keeper,
        locations.get_sources(dropped.keeper),
        locations.get_sources(dropped.document),
    )
    for start in range(0, len(members.sizes), ROWS_PER_BATCH):
        keepers = dropped.keeper[members.keeper_pairs[start : start + ROWS_PER_BATCH]]
        yield members.build_table(start, locations.get_columns(keepers), locations.source_names)


def derive_clusters(markers: pa.Table, file_names: Sequence[str]) -> pa.Table:
    """Compute the same rows from `markers` alone. `file_names` are the run's files, in order."""
    import pyarrow.compute as pc

    from undup.output.stored_decisions import convert_to_numpy, find_indices

    def list_distinct(*columns: str) -> list[str]:
        values = {value for name in columns for value in pc.unique(markers[name]).to_pylist()}
        return sorted(values - {None})

    markers = markers.filter(pc.is_valid(markers["keeper_file"]))
    source_names = list_distinct("source", "keeper_source")
    files = find_indices(markers["keeper_file"], [*file_names, *list_distinct("keeper_file")])
    rows = convert_to_numpy(markers["keeper_row"], np.int64)
    members = _MemberCounts.from_pairs(
        files * (int(rows.max(initial=0)) + 1) + rows,
        find_indices(markers["keeper_source"], source_names),
        find_indices(markers["source"], source_names),
    )
    keepers = markers.select([f"keeper_{name}" for name in LOCATION_FIELDS])
    keepers = keepers.take(wrap_numbers(members.keeper_pairs, np.int64))
    return members.build_table(0, keepers.columns, StringTable(source_names))
