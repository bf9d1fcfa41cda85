"""The return value of `run`, `dedup` and `apply`."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from undup.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from undup.kernels.arrays import I64, Bools
    from undup.output.summary import Summary

Data = TypeVar("Data")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A finished run. In a notebook it displays as its page."""

    keep: Bools
    """For each document in input order, excluding references, whether it is kept."""
    summary: Summary
    """As in `summary.json`."""
    _get_tables: Callable[[], tuple[pa.Table, pa.Table]]
    _get_page: Callable[..., str]
    stats: dict[str, Any] = field(default_factory=dict)
    """Seconds by stage, the number of postings read, and the bytes spilled."""

    @property
    def decisions(self) -> pa.Table:
        """A marker for each dropped document, in input order."""
        return self._tables[0]

    @property
    def held(self) -> pa.Table:
        """The documents that only the guard saved, and the unproven ones."""
        return self._tables[1]

    @cached_property
    def clusters(self) -> pa.Table:
        """A row for each keeper that has drops, as in `clusters.parquet`."""
        from undup.output.clusters import derive_clusters
        from undup.output.summary import list_file_names

        return derive_clusters(self.decisions, list_file_names(self.summary))

    @property
    def kept_rows(self) -> I64:
        """The indices where `keep` is true."""
        return self.keep.nonzero()[0]

    def filter(self, data: Data) -> Data:
        """The kept rows of anything that `dedup` takes."""
        from undup.corpus.row_selection import select_kept_rows

        return cast(Data, select_kept_rows(data, self.keep, self.summary.get("splits", {})))

    def report(self, path: str | os.PathLike[str] | None = None, **sampling: int) -> str:
        """The decision browser's HTML, which is also written to `path` if one is given.

        `size`, `per_source` or `seed` selects another sample, which reads the inputs again.
        """
        from undup.output.summary import list_protected_urls
        from undup.storage import paths as storage
        from undup.storage.permissions import compute_mode_mask

        page = self._get_page(**sampling)
        if path is not None:
            location = storage.make_absolute(path)
            mode = 0o666 & compute_mode_mask(list_protected_urls(self.summary), location)
            storage.write_bytes(location, page.encode(), mode)
        return page

    @cached_property
    def _tables(self) -> tuple[pa.Table, pa.Table]:
        return self._get_tables()

    def __getstate__(self) -> dict[str, Any]:
        """Store the tables and the page in place of the closures, which refer to the documents."""
        get_page = self._get_page
        if not isinstance(get_page, partial):  # A partial refers only to OUT or to a stored page.
            get_page = partial(_get_stored_page, get_page())
        return vars(self) | {"_get_tables": partial(tuple, self._tables), "_get_page": get_page}

    def __repr__(self) -> str:
        total = self.summary["total"]
        counts = (f"{key}={total[key]:_}" for key in ("documents", "dropped", "held", "unproven"))
        return f"Result({', '.join(counts)}, sources={len(self.summary['sources']):_})"

    def _repr_html_(self) -> str:
        from undup.report.notebook import render_notebook_iframe

        return render_notebook_iframe(self.report())


def _get_stored_page(page: str, **sampling: int) -> str:
    if sampling:
        raise InputError(
            f"report cannot take {', '.join(sampling)}: an unpickled Result has its page, but not "
            "the documents. Call report before pickling, or use `undup report OUT`."
        )
    return page
