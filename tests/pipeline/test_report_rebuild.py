"""Pages are rebuilt from the markers and held pairs, without a search."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import generate_text, write_jsonl
from small_runs import parse_page_data, write_corpus

import undup
from undup.pipeline import commands as pipeline
from undup.pipeline import report_rebuild as rebuild


def forbid_search(monkeypatch):
    monkeypatch.setattr(
        pipeline, "find_duplicates", lambda *_: pytest.fail("the search was repeated")
    )


@pytest.mark.parametrize("bytes_per_token", [rebuild.BYTES_PER_QUERY_TOKEN, 1 << 14])
def test_run_and_apply_rebuild_the_page_of_the_run(tmp_path, monkeypatch, bytes_per_token):
    result = undup.run(write_corpus(tmp_path / "corpus"), tmp_path / "out")
    expected = (tmp_path / "out/report.html").read_bytes().decode()
    forbid_search(monkeypatch)
    monkeypatch.setattr(rebuild, "BYTES_PER_QUERY_TOKEN", bytes_per_token)
    assert result.report(seed=0) == expected
    assert undup.apply(tmp_path / "out").report() == expected


def test_dedup_samples_again_without_a_search(monkeypatch):
    result = undup.dedup([generate_text(1)] * 9)
    forbid_search(monkeypatch)
    assert len(parse_page_data(result.report(per_source=8))["pairs"]) == 8


def test_a_run_without_decisions_is_rebuilt():
    result = undup.dedup([generate_text(1), generate_text(2)])
    assert result.report(seed=0) == result.report()


def test_a_changed_input_is_refused(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [generate_text(1), generate_text(1), generate_text(2)])
    results = undup.run(path, tmp_path / "out"), undup.apply(tmp_path / "out")
    write_jsonl(path, [generate_text(1), generate_text(1), generate_text(3)])
    for result in results:
        with pytest.raises(undup.InputError, match="changed"):
            result.report(seed=1)


def test_a_sampled_marker_with_a_modified_measure_is_refused(cli, tmp_path):
    undup.run(
        write_jsonl(tmp_path / "a.jsonl", [generate_text(1), generate_text(1, 60)]),
        tmp_path / "out",
    )
    table = pq.read_table(path := tmp_path / "out/markers/a.jsonl.parquet")
    rows = [row | {"containment": 0.9} for row in table.to_pylist()]
    pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
    finished = cli("report", tmp_path / "out")
    assert finished.exit_status == 1 and "containment is recorded as 0.9" in finished.stderr


def test_pages_are_no_more_readable_than_the_input(cli, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [generate_text(1), generate_text(1)])
    path.chmod(0o600)
    undup.run(path, tmp_path / "out").report(tmp_path / "page.html")
    assert cli("report", tmp_path / "out", "--seed", 1).exit_status == 0
    for name in ("page.html", "out/report.html"):
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("command", "name"), [("report", "report.html"), ("apply", "kept/a.jsonl")]
)
def test_an_edited_output_file_is_replaced_only_with_overwrite(cli, tmp_path, command, name):
    undup.run(
        write_jsonl(tmp_path / "a.jsonl", [generate_text(1), generate_text(1)]), tmp_path / "out"
    )
    expected = (path := tmp_path / "out" / name).read_bytes()
    path.write_bytes(b"edited")
    assert (cli(command, tmp_path / "out").exit_status, path.read_bytes()) == (2, b"edited")
    assert cli(command, tmp_path / "out", "--overwrite").exit_status == 0
    assert path.read_bytes() == expected
