"""A finished decontamination, read back from OUT."""

from functools import cached_property

import pyarrow as pa

from undup.config.decontamination import ContaminationRule, ItemFields
from undup.decontamination.findings import ITEM_SCHEMA, MATCH_SCHEMA
from undup.decontamination.items import Benchmark, Item
from undup.output.columns import escape_name
from undup.output.decision_tables import concatenate_tables
from undup.output.saved_run import SavedRun
from undup.storage.layout import ITEMS_FILE


class SavedDecontamination(SavedRun):
    @classmethod
    def from_saved_run(cls, saved_run: SavedRun) -> "SavedDecontamination":
        return cls(saved_run.output_directory, saved_run.stored_summary)

    @cached_property
    def contamination_rule(self) -> ContaminationRule:
        return ContaminationRule.from_dict(self.summary["rule"])

    def read_markers(self, name: str | None = None) -> pa.Table:
        if name is not None:
            return self._read_table(self.marker_paths[name], MATCH_SCHEMA)
        return concatenate_tables(filter(len, self.iterate_marker_tables()), MATCH_SCHEMA)

    def read_items(self) -> pa.Table:
        return self._read_table(ITEMS_FILE, ITEM_SCHEMA)

    def read_tables(self) -> tuple[pa.Table, pa.Table]:
        """Return the markers and the items. Raises UndupError if the markers were edited."""
        self.check_current()
        files = list(self.iterate_marker_tables())
        self.get_dropped_rows(files)
        return concatenate_tables(filter(len, files), MATCH_SCHEMA), self.read_items()

    def read_benchmarks(self) -> list[Benchmark]:
        """Restore the items from OUT, so the benchmarks' own files need not exist any more."""
        items: dict[str, list[Item]] = {
            escape_name(name): [] for name in self.summary["benchmarks"]
        }
        for row in self.read_items().to_pylist():
            item = Item(
                row["item_id"], row["question"], (*row["choices"].splitlines(),), row["answer"]
            )
            items.setdefault(row["benchmark"], []).append(item)
        return [
            Benchmark(
                name, items[escape_name(name)], ItemFields(**counts["fields"]), counts["files"]
            )
            for name, counts in self.summary["benchmarks"].items()
        ]
