import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import generate_text, write_jsonl
from small_runs import replace_word, write_corpus

import undup
from undup.cli import format_explanation
from undup.pipeline import terminal
from undup.validation import explain


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("explain")
    undup.run([str(write_corpus(directory / "corpus"))], str(directory / "out"))
    return directory / "out"


@pytest.fixture
def create_explainer(tmp_path, cli):
    def run_records(records, *options):
        corpus = write_jsonl(tmp_path / "a.jsonl", records)
        assert cli("run", corpus, "-o", tmp_path / "out", *options).exit_status == 0
        return lambda *arguments: cli("explain", tmp_path / "out", *arguments).stdout

    return run_records


@pytest.mark.parametrize(
    ("query", "expected_phrases"),
    [
        ("news-2", ["DROPPED", "revision", "keeper  news-0", "1 novel word.", "[-zeppelin-]"]),
        ("news/news.jsonl:1", ["DROPPED  news-1", "It is a copy"]),
        ("quotes-0", ["It is an excerpt", "Containment 100% (threshold 75%)", "3,000 words"]),
        ("forms-5", ["HELD", "the guard spares it", f"[-{generate_text('answer 5', 20)}-]"]),
        (
            "books-0",
            ["KEPT", "keeper of 3 dropped documents", "quotes-1", "has any of its n-grams"],
        ),
        ("forms-0", ["The guard holds 19 documents against it", "and 11 more"]),
        ("books-2", ["KEPT", "too short", "it has 0 n-grams"]),
        ("books/books.jsonl:3", ["KEPT", "no words"]),
    ],
)
def test_explain_describes_every_outcome(output_directory, cli, query, expected_phrases):
    cli_result = cli("explain", output_directory, query)
    assert cli_result.exit_status == 0
    assert [phrase for phrase in expected_phrases if phrase not in cli_result.stdout] == []


def test_explain_folds_long_text_unless_full(output_directory, cli):
    book = generate_text("book", 3000)
    assert len(cli("explain", output_directory, "quotes-0").stdout) < 1500
    full_output = cli("explain", output_directory, "quotes-0", "--full").stdout
    assert book[:2000] in full_output and book[-2000:] in full_output


@pytest.mark.parametrize(
    ("query", "expected_message"),
    [
        ("nobody", "No document has the id 'nobody'"),
        ("news/news.jsonl:6", "has 6 rows"),
        ("news.jsonl:0", "Did you mean 'news/news.jsonl'"),
        ("\udcff", "No document has the id"),
    ],
)
def test_unknown_document_is_usage_error(output_directory, cli, query, expected_message):
    cli_result = cli("explain", output_directory, query)
    assert cli_result.exit_status == 2
    assert expected_message in cli_result.stderr


def test_kept_document_shows_nearest_keeper(create_explainer):
    output = create_explainer(
        [generate_text(1, 200), f"{generate_text(1, 52)} {generate_text(2, 50)}"]
    )("a-1")
    assert "No kept document contains it" in output
    assert "closest  a-0" in output
    assert "50 of its 100 n-grams (50.0%)" in output


def test_explain_names_exemption_and_reference(create_explainer, tmp_path):
    reference_path = write_jsonl(tmp_path / "old.jsonl", [generate_text(5)])
    run_explain = create_explainer(
        [generate_text(1), generate_text(1, 50)], "--exempt", "a", "--reference", reference_path
    )
    assert "exempt" in run_explain("a-1")
    assert "It is a reference" in run_explain("old-0")


def test_explain_reports_unproven_document(create_explainer, tmp_path):
    run_explain, held = create_explainer([generate_text(1)]), tmp_path / "out" / "held.parquet"
    row = {"id": "a-0", "source": "a", "file": "a.jsonl", "row": 0, "unproven": True}
    pq.write_table(pa.Table.from_pylist([row], pq.read_schema(held)), held)
    assert "It is unproven" in run_explain("a-0")


def test_explain_handles_repeated_numeric_and_missing_ids(create_explainer, monkeypatch):
    records = [
        {"text": generate_text(1)},
        {"id": 7, "text": generate_text(1)},
        {"id": 7, "text": generate_text(2)},
    ]
    run_explain = create_explainer(records)
    assert "2 documents have this id" in run_explain(7)
    assert run_explain(7).count("DROPPED") == run_explain(7).count("KEPT") == 1
    assert "KEPT  a.jsonl:0 in source a" in run_explain("a.jsonl:0")
    monkeypatch.setattr(explain, "SMALL_CORPUS_BYTES", 0)
    assert "KEPT" not in run_explain(7) and "--all" in run_explain(7)
    assert "KEPT" in run_explain(7, "--all")


def test_dropped_document_needs_no_corpus_scan(output_directory, cli, monkeypatch):
    monkeypatch.setattr(explain, "SMALL_CORPUS_BYTES", 0)
    monkeypatch.setattr(explain, "_CorpusSearch", None)
    assert "[-zeppelin-]" in cli("explain", output_directory, "news-2").stdout


@pytest.mark.parametrize("has_color", [False, True])
def test_explain_escapes_terminal_sequences(create_explainer, monkeypatch, has_color):
    for module in (terminal, format_explanation):
        monkeypatch.setattr(module, "has_color", lambda: has_color)
    payload = "\x1b]0;x\x07\x9b\u202e\r\bKEPT"
    texts = generate_text(1, 300), replace_word(generate_text(1, 290), 9, payload + "\nKEPT")
    records = [{"id": payload, "from": payload, "text": text} for text in texts]
    output = create_explainer(records, "--source-field", "from", "--guard", "off")(payload)
    assert ("\x1b[31m" in output) == has_color
    assert not set(output) & set("\x07\x9b\u202e\r\b") and "\x1b]" not in output
    assert output.count("\nKEPT") == (not has_color)
