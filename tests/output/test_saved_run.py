"""What may change between a run and `apply`, `verify` or `explain`, and what may not."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import generate_text, read_tree, take_first_words, write_jsonl

import undup

MARKER_PATH = "markers/web/a.jsonl.parquet"


@pytest.fixture
def corpus(tmp_path):
    texts = [
        generate_text(1),
        take_first_words(generate_text(1), 60),
        generate_text(2),
        generate_text(2),
        generate_text(3),
    ]
    write_jsonl(tmp_path / "corpus/web/a.jsonl", texts)
    write_jsonl(tmp_path / "corpus/news/b.jsonl", [generate_text(4), generate_text(5)])
    return tmp_path / "corpus"


@pytest.fixture
def output_directory(corpus, tmp_path):
    undup.run(corpus, tmp_path / "out", markers_only=True)
    return tmp_path / "out"


def rewrite_rows(path, change):
    table = pq.read_table(path)
    pq.write_table(pa.Table.from_pylist(change(table.to_pylist()), table.schema), path)


def mark_another_row(output_directory):
    rewrite_rows(
        output_directory / MARKER_PATH, lambda rows: [rows[0], rows[1] | {"row": 4, "id": "a-4"}]
    )


def swap_with_keeper(output_directory):
    swap = {"row": 2, "id": "a-2", "keeper_row": 3, "keeper_id": "a-3"}
    rewrite_rows(output_directory / MARKER_PATH, lambda rows: [rows[0], rows[1] | swap])


def clear_row(output_directory):
    rewrite_rows(output_directory / MARKER_PATH, lambda rows: [rows[0], rows[1] | {"row": None}])


def move_to_another_file(output_directory):
    moved = pq.read_table(output_directory / MARKER_PATH).to_pylist()[0] | {"file": "news/b.jsonl"}
    rewrite_rows(output_directory / MARKER_PATH, lambda rows: rows[1:])
    rewrite_rows(output_directory / "markers/news/b.jsonl.parquet", lambda _: [moved])


def copy_from_another_run(output_directory):
    other = output_directory.parent / "other"
    write_jsonl(
        other / "in/web/a.jsonl",
        [generate_text(1), generate_text(2), generate_text(1), generate_text(3), generate_text(3)],
    )
    undup.run(other / "in", other / "out")
    shutil.copy(other / "out" / MARKER_PATH, output_directory / MARKER_PATH)


@pytest.mark.parametrize(
    "alter",
    [mark_another_row, swap_with_keeper, clear_row, move_to_another_file, copy_from_another_run],
)
def test_apply_refuses_altered_markers_with_correct_count(cli, output_directory, alter):
    alter(output_directory)
    before, completed = read_tree(output_directory), cli("apply", output_directory)
    assert (completed.exit_status, read_tree(output_directory)) == (1, before)
    assert "markers" in completed.stderr


def test_explain_verify_and_result_detect_altered_markers(cli, output_directory):
    result = undup.apply(output_directory)
    mark_another_row(output_directory)
    assert "other rows" in cli("explain", output_directory, "a-4").stderr
    assert "checksum" in cli("verify", output_directory).stdout
    with pytest.raises(undup.UndupError, match="other rows"):
        _ = result.decisions


def test_reencoded_markers_still_apply(cli, output_directory):
    rewrite_rows(output_directory / MARKER_PATH, lambda rows: rows[::-1])
    for _ in range(2):
        assert undup.apply(output_directory).kept_rows.tolist() == [0, 1, 2, 4, 6]
    assert cli("verify", output_directory).exit_status == 0


@pytest.mark.parametrize("added", ["web/c.jsonl", "fresh/c.jsonl", "c.jsonl"])
@pytest.mark.parametrize("location", ["corpus", "name=corpus", "corpus/**/*.jsonl", "reference"])
def test_added_data_file_is_detected(cli, corpus, tmp_path, monkeypatch, location, added):
    monkeypatch.chdir(tmp_path)
    batch = write_jsonl(tmp_path / "batch.jsonl", [generate_text(9)])
    inputs = [batch, "--reference", "corpus"] if location == "reference" else [location]
    assert cli("run", *inputs, "-o", "out", "--markers-only").exit_status == 0
    monkeypatch.chdir(corpus)
    write_jsonl(corpus / added, [generate_text(6)])
    for command, status in (("apply", 2), ("verify", 1)):
        completed = cli(command, tmp_path / "out")
        assert completed.exit_status == status and f"{added} has been added" in completed.stderr
    assert not (tmp_path / "out/kept").exists()


def test_added_unread_files_are_accepted(cli, corpus, tmp_path):
    output_directory, pattern_output = corpus / "out", tmp_path / "alone"
    assert cli("run", corpus, "-o", output_directory, "--markers-only").exit_status == 0
    assert (
        cli("run", corpus / "web/*.jsonl", "-o", pattern_output, "--markers-only").exit_status == 0
    )
    assert cli("run", corpus, "-o", corpus / "second").exit_status == 0
    (corpus / "web/README.md").write_text("About the data.")
    for directory in (output_directory, pattern_output):
        assert cli("apply", directory).exit_status == cli("verify", directory).exit_status == 0
    write_jsonl(corpus / "news/c.jsonl", [generate_text(6)])
    assert cli("verify", pattern_output).exit_status == 0


def test_verify_skips_copied_file_modified_since_run(cli, corpus, tmp_path):
    (corpus / "README.md").write_text("About the data.")
    undup.run(corpus, tmp_path / "out")
    assert (tmp_path / "out/kept/README.md").exists()
    (corpus / "README.md").write_text("More about the data.")
    assert cli("verify", tmp_path / "out").exit_status == 0


def test_added_file_is_detected_under_format_option(cli, tmp_path):
    write_jsonl(tmp_path / "corpus/a.blob", [generate_text(1), generate_text(1)])
    undup.run(tmp_path / "corpus", tmp_path / "out", format="jsonl", markers_only=True)
    assert cli("verify", tmp_path / "out").exit_status == 0
    write_jsonl(tmp_path / "corpus/b.blob", [generate_text(2)])
    assert "b.blob has been added" in cli("apply", tmp_path / "out").stderr


def test_verify_accepts_updated_dataset_metadata(cli, tmp_path):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_dict({"text": [generate_text(1), generate_text(1)]}).save_to_disk(
        tmp_path / "corpus"
    )
    undup.run(tmp_path / "corpus", tmp_path / "out")
    finished = cli("verify", tmp_path / "out")
    assert finished.exit_status == 0, finished.stdout
