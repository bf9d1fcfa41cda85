"""The cluster sizes that `--annotate` adds to the kept records."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from undup.corpus.discovery.files import File
from undup.errors import InputError
from undup.kernels.arrays import I64


@dataclass(frozen=True)
class ClusterAnnotation:
    """The keepers' cluster sizes. Every other record's is 1."""

    field: str
    keepers: I64
    """Ascending document indices or, within one file, the starts of the records' spans."""
    sizes: I64

    def get_sizes(self, positions: I64) -> I64:
        """`positions` are in the unit of `keepers`."""
        if not len(self.keepers):
            return np.ones(len(positions), np.int64)
        indices = self.keepers.searchsorted(positions).clip(max=len(self.keepers) - 1)
        return np.where(self.keepers[indices] == positions, self.sizes[indices], 1)


def build_annotation(field: str | None, pair_keepers: I64) -> ClusterAnnotation | None:
    """`pair_keepers` has the keeper of each dropped document. Returns None if `field` is None."""
    if field is None:
        return None
    keepers, drop_counts = np.unique(pair_keepers, return_counts=True)
    return ClusterAnnotation(field, keepers, drop_counts + 1)


def check_record_formats(files: Iterable[File]) -> None:
    for file in files:
        if file.format in ("text", "lines", "wet") and not file.is_reference:
            raise build_no_fields_error(file)


def build_no_fields_error(file: File) -> InputError:
    return InputError(
        f"{file.url} has plain texts, to which --annotate cannot add a field. Run without it, "
        "and take the sizes from clusters.parquet."
    )


def check_field_is_new(field: str, existing_names: Collection[str], location: str) -> None:
    if field in existing_names:
        raise InputError(
            f"{location} already has a field {field!r}. Run with another name in --annotate-field."
        )
