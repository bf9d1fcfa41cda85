"""Checks of the files that follow from the markers: the overrides and the clusters."""

from collections.abc import Iterator

import numpy as np

from undup.output.clusters import derive_clusters
from undup.output.columns import escape_name
from undup.output.overrides import override_markers
from undup.output.saved_run import SavedRun
from undup.output.summary import list_file_names
from undup.storage.layout import CLUSTERS_FILE, OVERRIDES_FILE
from undup.validation.discrepancies import DiscrepancyFinder


def find_override_discrepancies(saved_run: SavedRun, finder: DiscrepancyFinder) -> Iterator[str]:
    names, markers = [*saved_run.marker_paths], list(saved_run.iterate_marker_tables())
    expected_markers = override_markers(
        saved_run.restore_rule_markers(markers), names, saved_run.overrides
    )
    for name, actual, expected in zip(names, markers, expected_markers, strict=True):
        if not actual.equals(expected):
            yield f"the markers of {escape_name(name)} do not follow {OVERRIDES_FILE}"
    pairs = finder.final_decisions.dropped
    orphans = pairs.document[np.isin(pairs.keeper, finder.overridden.dropped)]
    yield from finder.format_messages(orphans, "an override drops its keeper")


def find_cluster_discrepancies(saved_run: SavedRun) -> Iterator[str]:
    file_names = list_file_names(saved_run.summary)
    if not saved_run.read_clusters().equals(derive_clusters(saved_run.read_markers(), file_names)):
        yield f"{CLUSTERS_FILE} is not what the markers give"
