import pytest
from samples import generate_text, take_first_words, write_jsonl
from small_runs import replace_word


@pytest.fixture
def index_directory(tmp_path):
    return tmp_path / "archive.index"


@pytest.fixture
def months(tmp_path, monkeypatch):
    """Write `january/`, `february/` and `march/` in the working directory.

    February drops three documents for January's and holds one. March drops one for each month.
    """
    monkeypatch.chdir(tmp_path)
    story, report = generate_text("story", 300), generate_text("report", 200)
    short, new = generate_text("short", 30), generate_text("new")
    batches = {
        "january": [short, short, story, f"{report} 110", generate_text("unused")],
        "february": [
            *(short.upper(), take_first_words(story, 50), replace_word(story, 150, "zeppelin")),
            *(f"{report} 100", new, new),
        ],
        "march": [story, take_first_words(new, 40), generate_text("march")],
    }
    for name, texts in batches.items():
        write_jsonl(tmp_path / name / "web" / f"{name}.jsonl", texts)
    return batches


@pytest.fixture
def run_month(months, cli):
    """Run a month into `out/<month>` with `archive.index`, and check the exit status."""

    def run_command(name, *options, exit_status=0):
        result = cli("run", name, "-o", f"out/{name}", "--index", "archive.index", *options)
        assert result.exit_status == exit_status, result.stderr
        return result

    return run_command
