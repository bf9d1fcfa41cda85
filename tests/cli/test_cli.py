"""End-to-end runs through the command line."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from samples import generate_text, read_tree, take_first_words, write_jsonl

import undup
from undup.cli.main import COMMANDS
from undup.join.decision import find_duplicates
from undup.output import decision_tables, markers
from undup.output.saved_run import open_saved_run
from undup.schemas.decisions import KINDS

TEXT, OTHER, TEMPLATE = generate_text(1), generate_text(2), generate_text(3, 200)


@pytest.fixture
def corpus(tmp_path):
    directory = tmp_path / "corpus"
    write_jsonl(directory / "books/a.jsonl", [OTHER, TEXT])
    write_jsonl(
        directory / "forms/b.jsonl",
        [f"{TEMPLATE} {generate_text(index + 10, 20)}" for index in range(9)],
    )
    write_jsonl(directory / "quiet/c.jsonl", [generate_text(4)])
    write_jsonl(
        directory / "web/d.jsonl",
        [generate_text(5), take_first_words(TEXT, 62), {"text": OTHER.upper()}],
    )
    return directory


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def read_summary(output_directory):
    return json.loads((output_directory / "summary.json").read_text())


def test_run_writes_all_output_files(cli, corpus, output_directory):
    before = read_tree(corpus)
    assert cli("run", corpus, "-o", output_directory).exit_status == 0
    written = read_tree(output_directory)
    names = {name for file in before for name in (f"kept/{file}", f"markers/{file}.parquet")}
    assert set(written) == names | {
        "summary.json",
        "report.html",
        "held.parquet",
        "clusters.parquet",
    }
    kept = before | {"web/d.jsonl": before["web/d.jsonl"].splitlines(keepends=True)[0]}
    assert (read_tree(output_directory / "kept"), read_tree(corpus)) == (kept, before)
    assert pq.read_table(output_directory / "markers/quiet/c.jsonl.parquet").shape == (0, 14)
    excerpt, copy = pq.read_table(output_directory / "markers/web/d.jsonl.parquet").to_pylist()
    assert excerpt == {
        **{"id": "d-1", "source": "web", "file": "web/d.jsonl", "row": 1},
        **{"keeper_id": "a-1", "keeper_source": "books", "keeper_file": "books/a.jsonl"},
        **{"keeper_row": 1, "kind": "excerpt", "containment": 1.0, "jaccard": 60 / 118},
        **{"novel_words": 0, "dup_doc": True},
        "reason": "it is a word-for-word excerpt of the keeper",
    }
    assert (copy["id"], copy["row"], copy["keeper_id"], copy["kind"]) == (None, 2, "a-0", "copy")


def test_summary_and_table_count_every_source(cli, corpus, output_directory):
    printed = [
        line.split() for line in cli("run", corpus, "-o", output_directory).stdout.split("\n")
    ]
    assert printed[1:6] == [
        ["books", "2", "0", "0%", "0%", "0", "0"],
        ["forms", "9", "0", "0%", "0%", "8", "0"],
        ["quiet", "1", "0", "0%", "undef", "0", "0"],
        ["web", "3", "2", "66.7%", "100%", "0", "0"],
        ["(total)", "15", "2", "13.3%", "15.4%", "8", "0"],
    ]
    summary = read_summary(output_directory)
    web = summary["sources"]["web"]
    assert (web["characters"], web["dropped_characters"]) == (839 * 2 + 433, 839 + 433)
    assert [web[kind] for kind in KINDS] == [1, 1, 0, 0]
    assert summary["sources"]["quiet"]["percent_of_clustered"] is None
    sizes = {item["file"]: item["size"] for item in summary["inputs"]}
    assert sizes == {name: len(data) for name, data in read_tree(corpus).items()}
    held = open_saved_run(output_directory).read_held().to_pylist()
    assert [(item["id"], item["keeper_id"]) for item in held] == [
        (f"b-{index}", "b-0") for index in range(1, 9)
    ]
    assert all(item["reason"] and not item["dup_doc"] and not item["unproven"] for item in held)


def test_references_are_not_written_or_counted(cli, corpus, output_directory):
    assert (
        cli(
            "run", corpus / "web", "--reference", corpus / "books", "-o", output_directory
        ).exit_status
        == 0
    )
    summary = read_summary(output_directory)
    assert list(summary["sources"]) == ["web"]
    assert [summary["total"][key] for key in ("documents", "dropped", "clustered")] == [3, 2, 2]
    assert (
        len(read_tree(output_directory / "kept"))
        == len(read_tree(output_directory / "markers"))
        == 1
    )


def test_per_source_guard_applies(cli, corpus, output_directory, tmp_path):
    (tmp_path / "own.toml").write_text("[sources.forms]\nguard = 'off'")
    cli("run", corpus, "-o", output_directory, "--config", tmp_path / "own.toml")
    assert read_summary(output_directory)["sources"]["forms"]["dropped"] == 8
    assert open_saved_run(output_directory).rule.get_guard("forms") == "off"


def test_output_is_independent_of_resources(cli, corpus, tmp_path):
    resources = (["--workers", 1], ["--workers", 7], ["--work-dir", corpus.parent])
    for number, options in enumerate(resources):
        assert cli("run", corpus, "-o", tmp_path / str(number), *options).exit_status == 0
    assert read_tree(tmp_path / "0") == read_tree(tmp_path / "1") == read_tree(tmp_path / "2")


def test_markers_are_correct_across_batches_and_tasks(cli, tmp_path, output_directory, monkeypatch):
    monkeypatch.setattr(decision_tables, "ROWS_PER_BATCH", 7)
    monkeypatch.setattr(markers, "ROWS_PER_TASK", 120)
    counts = {"a": 1, "b": 5, "c": 0, "d": 9, "e": 200, "f": 3}
    for name, count in counts.items():
        write_jsonl(tmp_path / f"in/{name}.jsonl", [generate_text(name), *[TEXT] * count])
    cli("run", tmp_path / "in", "-o", output_directory)
    for name, count in (counts | {"a": 0}).items():
        ids = open_saved_run(output_directory).read_markers(f"{name}.jsonl")["id"].to_pylist()
        assert ids == [f"{name}-{row + 1}" for row in range(count)]


def test_apply_completes_markers_only_run(cli, corpus, output_directory, tmp_path):
    cli("run", corpus, "-o", tmp_path / "whole")
    assert "undup apply" in cli("run", corpus, "-o", output_directory, "--markers-only").stdout
    assert not (output_directory / "kept").exists()
    for _ in range(2):
        assert cli("apply", output_directory).exit_status == 0
        assert read_tree(output_directory) == read_tree(tmp_path / "whole")


def test_apply_refuses_changed_input(cli, corpus, output_directory):
    cli("run", corpus, "-o", output_directory, "--markers-only")
    before = read_tree(output_directory)
    write_jsonl(corpus / "quiet/c.jsonl", [generate_text(6)])
    completed = cli("apply", output_directory)
    assert (completed.exit_status, read_tree(output_directory)) == (2, before)
    assert "c.jsonl" in completed.stderr


@pytest.mark.parametrize("damage", ["missing", "emptied", "swapped", "cut"])
def test_apply_refuses_corrupt_markers(cli, corpus, output_directory, damage):
    cli("run", corpus, "-o", output_directory, "--markers-only")
    web, quiet = (
        output_directory / "markers/web/d.jsonl.parquet",
        output_directory / "markers/quiet/c.jsonl.parquet",
    )
    original, empty = web.read_bytes(), quiet.read_bytes()
    web.unlink()
    if damage != "missing":
        web.write_bytes(original[:100] if damage == "cut" else empty)
    if damage == "swapped":
        quiet.write_bytes(original)
    assert cli("apply", output_directory).exit_status == 1
    assert not (output_directory / "kept").exists()


def test_rerun_equals_fresh_run(cli, corpus, output_directory, tmp_path):
    cli("run", corpus, "-o", output_directory)
    for directory in (output_directory, tmp_path / "fresh"):
        cli(
            "run",
            corpus / "forms",
            "-o",
            directory,
            "--guard",
            "off",
            "--markers-only",
            "--overwrite",
        )
    assert read_tree(output_directory) == read_tree(tmp_path / "fresh")


def test_bad_input_preserves_earlier_result(cli, corpus, output_directory, tmp_path):
    cli("run", corpus, "-o", output_directory)
    before = read_tree(output_directory)
    with open(corpus / "web/d.jsonl", "a") as file:
        file.write('{"text": "cut off\n')
    for directory in (output_directory, tmp_path / "fresh"):
        completed = cli("run", corpus, "-o", directory)
        assert completed.exit_status == 2
        assert "d.jsonl, line 4" in completed.stderr
        assert ("earlier run" in completed.stderr) == (directory == output_directory)
    assert (read_tree(output_directory), read_tree(tmp_path / "fresh")) == (before, {})


def test_nested_output_is_skipped_and_nested_input_is_refused(cli, corpus):
    output_directory = corpus / "out"
    cli("run", corpus, "-o", output_directory)
    first = read_tree(output_directory)
    assert cli("run", corpus, "-o", output_directory).exit_status == 0
    assert cli("run", output_directory / "kept", "-o", output_directory).exit_status == 2
    assert (
        cli(
            "run", corpus, "--reference", output_directory / "kept", "-o", output_directory
        ).exit_status
        == 2
    )
    assert read_tree(output_directory) == first


def test_source_names_from_field_are_checked(cli, tmp_path, output_directory):
    file = write_jsonl(
        tmp_path / "a.jsonl", [{"text": TEXT, "from": name} for name in ("web", "books")]
    )
    command = ("run", file, "-o", output_directory, "--source-field", "from", "--prefer")
    assert "Did you mean 'books'" in cli(*command, "boks").stderr
    assert cli(*command, "books").exit_status == 0
    assert open_saved_run(output_directory).read_markers()["source"].to_pylist() == ["web"]


def test_control_characters_in_names_are_escaped(cli, tmp_path, output_directory):
    for name in ("red\x1b[31m\nline", "latin\udce9"):
        write_jsonl(tmp_path / "in" / name / "a.jsonl", [TEXT])
    for options in (["--prefer", "red"], ["--markers-only"]):
        completed = cli("run", tmp_path / "in", "-o", output_directory, *options)
        assert r"red\x1b[31m" in completed.stdout + completed.stderr
        assert "\x1b" not in completed.stdout + completed.stderr
    assert cli("apply", output_directory).exit_status == 0


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("rnu", "Did you mean 'run'"),
        ("run corpus", "-o/--out"),
        ("run corpus -o out --treshold 0.8", "Did you mean '--threshold'"),
        ("run corpus -o out --threshold 80", "at most 1"),
        ("run corpus -o out --memory 4", "4GB"),
        ("run corpus -o out --exempt forum", "Did you mean 'forms'"),
        ("run absent -o out", "absent"),
        ("apply out", "no finished run"),
    ],
)
def test_usage_error_prints_one_message(cli, corpus, monkeypatch, arguments, expected_message):
    monkeypatch.chdir(corpus.parent)
    completed = cli(*arguments.split())
    assert (completed.exit_status, completed.stdout, completed.stderr.count("\n")) == (2, "", 1)
    assert expected_message in completed.stderr
    assert not (corpus.parent / "out").exists()


def test_help_command_equals_help_option(cli, capsys):
    assert cli("help") == cli("--help") and cli("-V") == cli("--version")
    with pytest.raises(SystemExit):
        cli("help", "verify")
    assert "usage: undup verify" in capsys.readouterr().out


def test_demo_covers_every_kind_and_the_guard(cli, output_directory):
    assert cli("demo", "-o", output_directory).exit_status == 0
    assert set(open_saved_run(output_directory).read_markers()["kind"].to_pylist()) == set(KINDS)
    assert read_summary(output_directory)["sources"]["support_chats"]["dropped"] == 1
    cli("demo", "-o", output_directory, "--guard", "off")
    assert read_summary(output_directory)["sources"]["support_chats"]["dropped"] == 20


def test_process_exits_with_status_and_flushes_output(output_directory):
    def run_program(*arguments):
        completed = subprocess.run([sys.executable, "-m", "undup", *arguments], capture_output=True)
        return completed.returncode, completed.stdout.decode()

    assert run_program("--version") == (0, f"undup {undup.__version__}\n")
    assert run_program("apply", output_directory) == (2, "")


def list_imported_modules(*commands):
    code = (
        "import contextlib, sys\nfrom undup.cli.main import main\n"
        f"for words in {commands!r}:\n    with contextlib.suppress(SystemExit): main(words)\n"
        "print(*sys.modules)"
    )
    completed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    return set(completed.stdout.splitlines()[-1].split())


def test_help_does_not_import_numeric_libraries():
    imported = list_imported_modules(["--help"], *([command, "--help"] for command in COMMANDS))
    assert not imported & {"numpy", "numba", "pyarrow"}


def test_run_does_not_import_optional_libraries(output_directory):
    imported = list_imported_modules(["demo", "-o", str(output_directory)])
    assert "numba" in imported
    assert not imported & {"pandas", "pyarrow.compute", "fsspec", "ray"}


def test_saved_run_commands_do_not_import_pandas(cli, output_directory):
    cli("demo", "-o", output_directory)
    commands = [[name, str(output_directory)] for name in ("apply", "report", "verify")]
    imported = list_imported_modules(
        *commands, ["explain", str(output_directory), "gazette/000.jsonl:0"]
    )
    assert "undup.validation.nearest_keepers" in imported and "pandas" not in imported


def test_dropped_text_file_has_only_a_marker(cli, tmp_path, output_directory):
    (tmp_path / "in").mkdir()
    for name in "ab":
        (tmp_path / f"in/{name}.txt").write_text(TEXT)
    cli("run", tmp_path / "in", "-o", output_directory, "--markers-only")
    assert cli("apply", output_directory).exit_status == 0
    assert list(read_tree(output_directory / "kept")) == ["a.txt"]
    assert set(read_tree(output_directory / "markers")) == {"a.txt.parquet", "b.txt.parquet"}


def test_run_prints_fields_unread_files_and_bad_records(cli, tmp_path, output_directory):
    file = write_jsonl(tmp_path / "in/a.jsonl", [{"content": TEXT}, {"content": 7}])
    file.with_name("README.md").write_text("About")
    completed = cli("run", tmp_path / "in", "-o", output_directory, "--on-bad-record", "drop", "-q")
    assert completed.stderr == ""
    for fragment in ("Kept 1 of 2", "containment: content", "README.md", "1 bad record", "line 2"):
        assert fragment in completed.stdout
    assert undup.apply(output_directory).keep.tolist() == [True, False]


def test_unproven_documents_are_listed(cli, corpus, output_directory, monkeypatch):
    def resolve_with_unproven(*arguments, **keywords):
        decisions, evidence = find_duplicates(*arguments, **keywords)
        decisions.is_unproven[[3, 11]] = True  # One that is held, and one that is not.
        return decisions, evidence

    monkeypatch.setattr("undup.pipeline.commands.find_duplicates", resolve_with_unproven)
    cli("run", corpus, "-o", output_directory)
    rows = [
        row for row in open_saved_run(output_directory).read_held().to_pylist() if row["unproven"]
    ]
    assert [(row["id"], row["keeper_id"]) for row in rows] == [("b-1", "b-0"), ("c-0", None)]
    assert read_summary(output_directory)["total"]["unproven"] == 2


def test_single_text_file_names_format_lines(cli, tmp_path, output_directory):
    (path := tmp_path / "sentences.txt").write_text("one line\nanother line\none line\n")
    assert "--format lines" in cli("run", path, "-o", output_directory).stdout
    assert "Kept 2 of 3" in cli("run", path, "-o", output_directory, "--format", "lines").stdout
