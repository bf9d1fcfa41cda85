"""The files that `undup decontaminate` writes, and the commands that read them."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from contamination_samples import ANSWER, QUESTION, embed_text
from samples import generate_text, read_tree, write_jsonl
from toy_pipeline import limit_cache

import undup

CASE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "embedded_item"
COMMAND = ("decontaminate", "corpus", "--against", "maths=test.jsonl")
SCRIPT = "<script>alert(1)</script>\x1b[31m"
ITEMS = [
    {"question": generate_text(1, 30), "answer": "1"},
    {"id": "leak", "question": QUESTION, "answer": ANSWER},
    {"question": f"{SCRIPT}?", "answer": "2"},
]


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(Path("test.jsonl"), ITEMS)
    write_jsonl(Path("corpus/books/book.jsonl"), [generate_text(2)])
    pages = [generate_text(3), embed_text(f"{SCRIPT} {QUESTION} {ANSWER}"), generate_text(4)]
    write_jsonl(Path("corpus/web/page.jsonl"), pages)


def test_embedded_item_case(cli):
    corpus, benchmark = CASE_DIRECTORY / "corpus.jsonl", CASE_DIRECTORY / "benchmark.jsonl"
    assert cli("decontaminate", corpus, "--against", benchmark, "-o", "out").exit_status == 0
    assert Path("out/kept/corpus.jsonl").read_text() == corpus.read_text().splitlines(True)[2]


def test_output_files(cli):
    assert "Kept 3 of 4 documents" in cli(*COMMAND, "-o", "out").stdout
    files, inputs = read_tree(Path("out")), read_tree(Path())
    assert files["kept/books/book.jsonl"] == inputs["corpus/books/book.jsonl"]
    for name, input_name in (
        ("kept/web/page.jsonl", "corpus/web/page.jsonl"),
        ("clean/maths/test.jsonl", "test.jsonl"),
    ):
        assert files[name].splitlines() == inputs[input_name].splitlines()[::2]
    [marker] = pq.read_table("out/markers").to_pylist()
    start = embed_text(f"{SCRIPT} {QUESTION}").index(QUESTION)
    assert marker == {
        **{"id": "page-1", "source": "web", "file": "web/page.jsonl", "row": 1},
        **{"benchmark": "maths", "item": 1, "item_id": "leak", "score": 1.0},
        **{"start": start, "stop": start + len(QUESTION), "has_answer": True},
    }
    assert pq.read_table("out/items.parquet")["clean"].to_pylist() == [True, False, True]
    summary = json.loads(files["summary.json"])
    counts = summary["benchmarks"]["maths"]
    assert (counts["found"], counts["too_short"], counts["percent_found"]) == (1, 1, 100 / 3)
    assert [source["percent_of_source"] for source in summary["sources"].values()] == [0, 100 / 3]
    page = files["report.html"].decode()
    assert page.count(f"<mark>{QUESTION[:-1]}</mark>") == 2
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page


def test_output_is_independent_of_resources_and_apply(cli):
    cli(*COMMAND, "-o", "out")
    with limit_cache(0):
        cli(*COMMAND, "-o", "spilled", "--workers", 1, "--memory", "600MB", "--work-dir", "work")
    cli(*COMMAND, "-o", "applied", "--markers-only")
    assert not Path("applied/kept").exists()
    assert "maths" in cli("apply", "applied").stdout
    assert read_tree(Path("out")) == read_tree(Path("spilled")) == read_tree(Path("applied"))


def test_saved_run_commands_need_no_benchmark_file(cli):
    cli(*COMMAND, "-o", "out")
    page = Path("out/report.html").read_text()
    Path("test.jsonl").unlink()
    assert cli("verify", "out").stdout.count("  ok  ") == 4
    assert cli("report", "out").exit_status == 0 and Path("out/report.html").read_text() == page
    explanation = cli("explain", "out", "page-1").stdout
    assert "maths item 1 (leak): score 100%" in explanation and f"⟦{QUESTION}⟧" in explanation
    assert "\x1b" not in explanation
    assert "was kept" in cli("explain", "out", "web/page.jsonl:2").stdout
    assert cli("explain", "out", "absent").exit_status == 2


@pytest.mark.parametrize(
    ("path", "column", "values", "expected_message"),
    [
        ("markers/web/page.jsonl.parquet", "row", [2], "page.jsonl:1 is missing"),
        ("markers/web/page.jsonl.parquet", "score", [0.8], "differs in score"),
        ("items.parquet", "clean", [True] * 3, "differs in clean"),
    ],
)
def test_verify_detects_an_edited_table(cli, path, column, values, expected_message):
    cli(*COMMAND, "-o", "out")
    table = pq.ParquetFile(f"out/{path}").read()
    index = table.schema.get_field_index(column)
    pq.write_table(table.set_column(index, column, pa.array(values)), f"out/{path}")
    completed = cli("verify", "out")
    assert completed.exit_status == 1 and expected_message in completed.stdout


def test_verify_detects_an_edited_kept_file(cli):
    cli(*COMMAND, "-o", "out")
    Path("out/kept/web/page.jsonl").write_bytes(Path("corpus/web/page.jsonl").read_bytes())
    assert cli("verify", "out").exit_status == 1


def test_result_of_another_command_is_replaced_only_with_overwrite(cli):
    cli("run", "corpus", "-o", "out")
    assert "holds the result of `undup run`" in cli(*COMMAND, "-o", "out").stderr
    assert cli(*COMMAND, "-o", "out", "--overwrite").exit_status == 0
    assert not Path("out/held.parquet").exists()
    assert "`undup decontaminate`" in cli("run", "corpus", "-o", "out").stderr
    assert cli("run", "corpus", "-o", "out", "--overwrite").exit_status == 0
    assert not [name for name in read_tree(Path("out")) if name.startswith(("clean", "items"))]


def test_corpus_without_matches(cli):
    assert cli("decontaminate", "corpus/books", *COMMAND[2:], "-o", "out").exit_status == 0
    assert Path("out/clean/maths/test.jsonl").read_text() == Path("test.jsonl").read_text()
    assert [cli(command, "out").exit_status for command in ("verify", "report")] == [0, 0]


def test_bad_record_policy_applies_to_the_corpus(cli):
    Path("corpus/books/book.jsonl").write_text('{"text": "one"}\n{"text\n')
    assert cli(*COMMAND, "-o", "out").exit_status == 2
    assert "Kept 3 of 5" in cli(*COMMAND, "-o", "out", "--on-bad-record", "drop").stdout
    assert cli("verify", "out").exit_status == 0
    assert "bad record" in cli("explain", "out", "books/book.jsonl:1").stdout


def test_settings_file_gives_defaults(cli):
    Path("exams.toml").write_text(
        'threshold = 0.9\nmin-shared = 9\n[against]\nmaths = "test.jsonl"'
    )
    cli("decontaminate", "corpus", "-o", "out", "--config", "exams.toml", "--threshold", 0.8)
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["rule"]["threshold"], summary["rule"]["min_shared"]) == (0.8, 9)
    assert summary["benchmarks"]["maths"]["found"] == 1


def test_python_result_is_the_same_with_and_without_output():
    results = [
        undup.decontaminate("corpus", against="maths=test.jsonl"),
        undup.decontaminate(["corpus"], {"maths": ITEMS}, "out", markers_only=True),
        undup.apply("out"),
    ]
    for result in results:
        assert result.keep.tolist() == [True, True, False, True]
        assert result.get_clean_rows("maths").tolist() == [0, 2]
        assert result.decisions == results[0].decisions and result.items == results[0].items
        assert result.report() == result.report(seed=1) == results[0].report()
    assert repr(results[0]) == (
        "DecontaminationResult(documents=4, dropped=1, items=3, found=1, too_short=1, generic=0)"
    )
