"""The progress and advice that a run gives about its input files."""

from readers import save_records
from samples import generate_text

import undup
from undup.engine.progress import NullProgress


class WriteProgress(NullProgress):
    """Records the amounts by which the write stage advances."""

    def __init__(self):
        self.stage, self.amounts = "", []

    def start_stage(self, name, total, unit):
        self.stage = name

    def add_progress(self, amount):
        if self.stage == "write" and amount:
            self.amounts.append(amount)


def test_write_progress_counts_each_file_without_drops(tmp_path):
    paths = [
        save_records(tmp_path / f"in/{name}", [{"text": generate_text(seed)}])
        for seed, name in enumerate(["a.jsonl", "b.jsonl.gz", "c.parquet"])
    ]
    undup.run(tmp_path / "in", tmp_path / "out", progress=(progress := WriteProgress()))
    assert sorted(progress.amounts) == sorted(path.stat().st_size for path in paths)


def test_run_on_one_text_file_suggests_format_lines(tmp_path, cli):
    (path := tmp_path / "sentences.txt").write_text("one line\nanother line\none line\n")
    assert "--format lines" in cli("run", path, "-o", tmp_path / "out").stdout
    assert cli("run", path, "-o", tmp_path / "out", "--format", "lines").exit_status == 0
    assert (tmp_path / "out/kept/sentences.txt").read_text() == "one line\nanother line\n"
