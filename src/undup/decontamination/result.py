"""The return value of `undup.decontaminate`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from undup.config.suggestions import suggest_name
from undup.errors import InputError
from undup.pipeline.result import Result

if TYPE_CHECKING:
    import pyarrow as pa

    from undup.kernels.arrays import I64


class DecontaminationResult(Result):
    """Its `decisions` have a row for each dropped document and item in it."""

    @property
    def items(self) -> pa.Table:
        """A row for each item of each benchmark, as in `items.parquet`."""
        return self._tables[1]

    @property
    def held(self) -> pa.Table:
        """Always empty: decontamination holds no document back."""
        return self.decisions.slice(0, 0)

    @property
    def clusters(self) -> pa.Table:
        """Always empty: a contaminated document has no keeper."""
        from undup.output.clusters import CLUSTER_SCHEMA

        return CLUSTER_SCHEMA.empty_table()

    def get_clean_rows(self, benchmark: str) -> I64:
        """Return the indices of the items of `benchmark` that no document contains."""
        import numpy as np

        start = 0
        for name, counts in self.summary["benchmarks"].items():
            if name == benchmark:
                return np.flatnonzero(self.items["clean"].slice(start, counts["items"]).to_pylist())
            start += counts["items"]
        suggestion = suggest_name(benchmark, list(self.summary["benchmarks"]))
        raise InputError(f"There is no benchmark {benchmark!r}. {suggestion}")

    def __repr__(self) -> str:
        total, benchmarks = self.summary["total"], self.summary["benchmarks"].values()
        counts = [f"{key}={total[key]:_}" for key in ("documents", "dropped")]
        counts += (
            f"{key}={sum(benchmark[key] for benchmark in benchmarks):_}"
            for key in ("items", "found", "too_short", "generic")
        )
        return f"DecontaminationResult({', '.join(counts)})"
