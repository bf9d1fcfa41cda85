"""Runs stored by commit 08bb552 still open. `fixtures/generate_format_1.py` wrote them."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fixtures.generate_format_1 import FIXTURE_DIRECTORY, INPUT_MTIME_NS
from samples import read_tree, write_jsonl

import undup
from undup.pipeline import commands as pipeline

RUN_NAMES = sorted(path.name for path in FIXTURE_DIRECTORY.iterdir())
NEWS_MARKERS = "markers/news/a.jsonl.parquet"


@pytest.fixture
def restore_run(tmp_path):
    """Return a function that copies a stored run to `tmp_path` and returns its output directory."""

    def copy_run(name):
        root = shutil.copytree(FIXTURE_DIRECTORY / name, tmp_path.resolve() / name)
        for path in root.rglob("*"):
            os.utime(path, ns=(INPUT_MTIME_NS, INPUT_MTIME_NS))
        summary_path = root / "output/summary.json"
        write_summary(root / "output", summary_path.read_text().replace("{root}", str(root)))
        return root / "output"

    return copy_run


@pytest.fixture
def forbid_search(monkeypatch):
    monkeypatch.setattr(
        pipeline, "find_duplicates", lambda *_: pytest.fail("the search was repeated")
    )


def write_summary(output_directory, text):
    """Replace the summary, and record its size in the manifest as 08bb552 did."""
    size = (output_directory / "summary.json").write_bytes(text.encode())
    manifest_path = output_directory / ".undup/files.json"
    manifest = json.loads(manifest_path.read_text())
    manifest_path.write_text(json.dumps(manifest | {"summary.json": [size]}))


def read_summary(output_directory):
    return json.loads((output_directory / "summary.json").read_text())


def read_kept(output_directory):
    """Return each kept file's bytes or, for a table, its rows."""
    contents = read_tree(output_directory / "kept")
    for name, data in contents.items():
        if name.endswith(".parquet"):
            contents[name] = pq.read_table(pa.BufferReader(data)).to_pylist()
        elif name.endswith(".arrow"):
            contents[name] = pa.ipc.open_stream(data).read_all().to_pylist()
        elif name == "state.json":
            contents[name] = json.loads(data) | {"_fingerprint": None}
    return contents


def read_decisions(output_directory):
    paths = [*(output_directory / "markers").rglob("*.parquet"), output_directory / "held.parquet"]
    return [row for path in paths for row in pq.read_table(path).to_pylist()]


def parse_cards(page):
    return json.loads(page.partition('id="data">')[2].partition("</script>")[0])["pairs"]


def rewrite_rows(path, transform):
    table = pq.read_table(path)
    pq.write_table(pa.Table.from_pylist(transform(table.to_pylist()), table.schema), path)


def test_fixtures_have_format_1_and_no_absolute_path():
    assert len(RUN_NAMES) == 10
    for name in RUN_NAMES:
        summary = read_summary(FIXTURE_DIRECTORY / name / "output")
        assert (summary["format_version"], summary["rule"]["name"]) == (1, "containment-1")
        assert summary["total"]["dropped"] > 0
        assert all(file["url"].startswith("{root}/") for file in summary["inputs"])


@pytest.mark.parametrize("name", sorted(set(RUN_NAMES) - {"markers_only"}))
def test_apply_writes_the_stored_kept_records(cli, restore_run, name):
    output_directory = restore_run(name)
    expected_kept, expected_summary = read_kept(output_directory), read_summary(output_directory)
    shutil.rmtree(output_directory / "kept")
    finished = cli("apply", output_directory)
    assert finished.exit_status == 0, finished.stderr
    assert read_kept(output_directory) == expected_kept
    assert read_summary(output_directory) == expected_summary
    assert cli("verify", output_directory).exit_status == 0


@pytest.mark.parametrize("name", RUN_NAMES)
def test_overrides_keep_a_dropped_document(cli, restore_run, forbid_search, name):
    output_directory = restore_run(name)
    marker, expected_count = (
        read_decisions(output_directory)[0],
        read_summary(output_directory)["total"]["dropped"] - 1,
    )
    result = undup.apply(output_directory, overrides=[marker | {"action": "keep"}])
    assert len(result.decisions) == result.summary["total"]["dropped"] == expected_count
    assert cli("verify", output_directory).exit_status == 0


def test_apply_completes_a_markers_only_run(cli, restore_run, forbid_search):
    output_directory = restore_run("markers_only")
    result = undup.apply(output_directory)
    expected = read_tree(output_directory.parent / "corpus")
    lines = expected["a.jsonl"].splitlines(keepends=True)
    expected["a.jsonl"] = lines[0] + lines[2]
    del expected["texts/second.txt"]
    assert read_kept(output_directory) == expected
    assert result.keep.tolist() == [True, False, True, True, True, False]
    assert result.decisions["file"].to_pylist() == ["a.jsonl", "texts/second.txt"]
    assert len(parse_cards(result.report())) == 2
    assert "the kept files are the input" in cli("verify", output_directory).stdout


def test_apply_replaces_the_stale_dataset_fingerprint(restore_run):
    output_directory = restore_run("saved_dataset")
    state_path = output_directory / "kept/state.json"
    stale_fingerprint = json.loads(state_path.read_text())["_fingerprint"]
    undup.apply(output_directory)
    assert json.loads(state_path.read_text())["_fingerprint"] != stale_fingerprint


def test_apply_masks_bad_records_that_are_now_readable(restore_run):
    result = undup.apply(restore_run("bad_records"))
    assert result.kept_rows.tolist() == [0, 2, 6]


@pytest.mark.parametrize("noun", ["documents", "bad records"])
def test_apply_refuses_when_the_reader_gives_other_counts(cli, restore_run, noun):
    output_directory = restore_run("unlisted_bad_records")
    summary = read_summary(output_directory)
    summary["total"]["documents"] += noun == "documents"
    summary["bad_records"]["count"] += noun == "bad records"
    write_summary(output_directory, json.dumps(summary))
    expected = read_tree(output_directory)
    finished = cli("apply", output_directory)
    assert (finished.exit_status, read_tree(output_directory)) == (1, expected)
    assert f"{noun}, but this version of undup reads" in finished.stderr


@pytest.mark.parametrize("name", RUN_NAMES)
def test_verify_passes_and_lists_skipped_checks(cli, restore_run, name):
    finished = cli("verify", restore_run(name))
    assert finished.exit_status == 0, finished.stdout + finished.stderr
    assert finished.stdout.count("  ok  ") == (4 if name == "markers_only" else 5)
    assert "skipped" in finished.stdout and "containment-1" in finished.stdout
    assert "Miss rate" not in finished.stdout


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"row": 3, "id": "a-3"}, "checksum"),
        ({"id": "other"}, "its id is not the input's"),
        ({"keeper_row": 1, "keeper_id": "a-1"}, "its keeper is dropped"),
        ({"kind": "other"}, "its kind or one of its measures is invalid"),
        ({"kind": "copy"}, "in the summary"),
        ({"containment": None}, "its kind or one of its measures is invalid"),
    ],
)
def test_verify_fails_on_a_modified_marker(cli, restore_run, changes, expected_message):
    output_directory = restore_run("plain")
    rewrite_rows(output_directory / NEWS_MARKERS, lambda rows: [rows[0], rows[1] | changes])
    finished = cli("verify", output_directory)
    assert finished.exit_status == 1 and expected_message in finished.stdout


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("plain", NEWS_MARKERS),
        ("plain", "held.parquet"),
        ("parquet", "markers/a.parquet.parquet"),
        ("parquet", "kept/a.parquet"),
    ],
)
def test_verify_fails_on_a_removed_row(cli, restore_run, name, path):
    output_directory = restore_run(name)
    rewrite_rows(output_directory / path, lambda rows: rows[1:])
    finished = cli("verify", output_directory)
    assert finished.exit_status == 1 and "FAIL" in finished.stdout


def test_verify_fails_on_a_modified_kept_file(cli, restore_run):
    output_directory = restore_run("plain")
    path = output_directory / "kept/news/a.jsonl"
    path.write_bytes(path.read_bytes().replace(b"a-3", b"a-9"))
    finished = cli("verify", output_directory)
    assert finished.exit_status == 1 and "kept/news/a.jsonl" in finished.stdout


def test_verify_fails_on_an_added_input(cli, restore_run):
    output_directory = restore_run("plain")
    write_jsonl(output_directory.parent / "corpus/news/d.jsonl", ["added"])
    finished = cli("verify", output_directory)
    assert finished.exit_status == 1 and "d.jsonl has been added" in finished.stderr


@pytest.mark.parametrize("name", RUN_NAMES)
def test_report_shows_every_stored_decision(cli, restore_run, forbid_search, name):
    output_directory = restore_run(name)
    finished = cli("report", output_directory, "--per-source", 100)
    assert finished.exit_status == 0, finished.stderr
    page = (output_directory / "report.html").read_text("utf-8")
    actual = {
        (card["document"]["file"], card["document"]["row"]): (
            (card["keeper"]["file"], card["keeper"]["row"], card["containment"]),
            card["reason"] if card["kind"] == "held" else card["kind"],
        )
        for card in parse_cards(page)
    }
    assert actual == {
        (row["file"], row["row"]): (
            (row["keeper_file"], row["keeper_row"], row["containment"]),
            row.get("reason", row["kind"]),
        )
        for row in read_decisions(output_directory)
    }
    assert "checked again from its text" not in page


def test_stored_reasons_are_shown_verbatim(cli, restore_run):
    output_directory, reason = restore_run("plain"), "a reason that no current guard gives"
    rewrite_rows(
        output_directory / "held.parquet", lambda rows: [row | {"reason": reason} for row in rows]
    )
    assert (
        cli("report", output_directory).exit_status
        == cli("verify", output_directory).exit_status
        == 0
    )
    cards = parse_cards((output_directory / "report.html").read_text("utf-8"))
    assert {card["reason"] for card in cards if card["kind"] == "held"} == {reason}
    assert reason in cli("explain", output_directory, "c-5").stdout


@pytest.mark.parametrize("changes", [{"row": 3}, {"kind": "other"}, {"jaccard": None}])
def test_report_refuses_a_modified_marker(cli, restore_run, changes):
    output_directory = restore_run("plain")
    rewrite_rows(output_directory / NEWS_MARKERS, lambda rows: [rows[0], rows[1] | changes])
    finished = cli("report", output_directory)
    assert finished.exit_status == 1 and "undup verify" in finished.stderr


@pytest.mark.parametrize(
    ("name", "document", "expected_words"),
    [
        ("plain", "a-2", ["DROPPED", "revision", "a-0", "zeppelin"]),
        ("plain", "c-5", ["HELD", "c-0"]),
        ("plain", "a-0", ["KEPT", "a-1", "b-0"]),
        ("parquet", "b.parquet:0", ["DROPPED", "a-2"]),
        ("answers", "no", ["DROPPED", "copy", "yes"]),
        ("answers", "chats.jsonl:1", ["DROPPED", "chats.jsonl:0"]),
        ("references", "batch-0", ["DROPPED", "old-0"]),
        ("splits", "test-0", ["DROPPED", "train-0"]),
        ("settings", "key-1", ["DROPPED", "key-0", "source loose"]),
    ],
)
def test_explain_shows_the_stored_decision(cli, restore_run, name, document, expected_words):
    finished = cli("explain", restore_run(name), document)
    assert finished.exit_status == 0, finished.stderr
    assert all(word in finished.stdout for word in [*expected_words, "containment-1"]), (
        finished.stdout
    )


@pytest.mark.parametrize("document", ["null", "b.csv:1"])
def test_explain_shows_a_stored_bad_record_as_dropped(cli, restore_run, document):
    output = cli("explain", restore_run("bad_records"), document).stdout
    assert "DROPPED" in output and "--on-bad-record drop" in output


def test_rerun_replaces_a_stored_run_and_its_marker_names(cli, restore_run):
    output_directory = restore_run("parquet")
    finished = cli("run", output_directory.parent / "corpus", "-o", output_directory)
    assert finished.exit_status == 0, finished.stderr
    assert sorted(read_tree(output_directory / "markers")) == ["a.parquet", "b.parquet"]
    assert "skipped" not in cli("verify", output_directory).stdout


def test_stored_settings_file_gives_the_same_decisions(restore_run):
    root = restore_run("settings").parent
    result = undup.run(root / "corpus", root / "rerun", config=root / "undup.toml")
    assert result.decisions.select(["id", "keeper_id", "source"]).to_pylist() == [
        {"id": "key-1", "keeper_id": "key-0", "source": "loose"}
    ]


def test_a_later_format_is_refused(cli, restore_run):
    output_directory = restore_run("plain")
    summary = read_summary(output_directory) | {"format_version": 99}
    write_summary(output_directory, json.dumps(summary))
    finished = cli("apply", output_directory)
    assert finished.exit_status == 2 and "not from this version" in finished.stderr
