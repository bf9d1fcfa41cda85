"""The results of the recipes. `test_examples.py` runs every section that has no test here."""

import gzip
import json
from pathlib import Path

import pyarrow.parquet as pq
from samples import generate_text, take_first_words, write_jsonl
from wet_files import read_wet, write_wet


def read_kept_ids():
    lines = (line for path in Path("out/kept").rglob("*.jsonl") for line in path.open())
    return {json.loads(line)["id"] for line in lines}


def test_pretraining_mix_recipe(run_section):
    book, paper, code, compilation = (
        generate_text(1),
        generate_text(2),
        generate_text(3),
        generate_text(4, 3000),
    )
    write_jsonl(Path("corpus/books/book.jsonl"), [book, paper + " " + generate_text(5, 20)])
    write_jsonl(Path("corpus/papers/paper.jsonl"), [paper, paper])
    write_jsonl(
        Path("corpus/code/code.jsonl"),
        [code + " " + generate_text(6, 20), code + " " + generate_text(7, 9)],
    )
    write_jsonl(Path("corpus/web/2023/old.jsonl"), [book + " " + generate_text(8, 6), compilation])
    write_jsonl(Path("corpus/web/2024/new.jsonl"), [take_first_words(compilation, 100)])
    run_section("A pretraining mix")
    assert read_kept_ids() == {"book-0", "book-1", "paper-0", "code-0", "code-1", "old-1", "new-0"}


def test_chat_recipe(run_section, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")

    def build_chat(name, question, answer):
        turns = {
            "system": generate_text(0, 300),
            "user": generate_text(question, 20),
            "assistant": generate_text(answer, 20),
        }
        return {"id": name, "messages": [{"role": r, "content": text} for r, text in turns.items()]}

    chats = [
        build_chat("first", 1, 2),
        build_chat("again", 1, 2),
        build_chat("answer", 1, 3),
        build_chat("question", 4, 2),
    ]
    write_jsonl(Path("chats.jsonl"), chats)
    run_section("A chat data set")
    assert read_kept_ids() == {"first", "answer", "question"}
    assert pq.read_table("chats-kept.parquet")["id"].to_pylist() == ["first", "answer", "question"]
    assert "again" in Path("chats.html").read_text()


def test_new_batch_recipe(run_section):
    write_jsonl(Path("corpus/old.jsonl"), [generate_text(1), generate_text(1), generate_text(2)])
    longer = generate_text(2) + " " + generate_text(3)
    write_jsonl(
        Path("batch/new.jsonl"),
        [take_first_words(generate_text(1), 60), longer, generate_text(4), generate_text(4)],
    )
    run_section("A new batch against an old corpus")
    assert read_kept_ids() == {"new-1", "new-2"}


def test_hugging_face_recipe(run_section):
    import datasets

    old, leaked, unique = (generate_text(seed) for seed in (1, 2, 3))
    splits = {"train": [old, leaked, unique], "test": [leaked]}
    datasets.DatasetDict(
        {name: datasets.Dataset.from_dict({"text": texts}) for name, texts in splits.items()}
    ).save_to_disk("reviews")
    datasets.Dataset.from_dict({"article": [old]}).save_to_disk("old-reviews")
    run_section("Hugging Face splits")
    kept = datasets.load_from_disk("reviews-kept")
    assert (kept["train"]["text"][:], kept["test"]["text"][:]) == ([unique], [leaked])


def test_datatrove_recipe(run_section):
    from datatrove.io import DataFolder

    DataFolder.clear_instance_cache()  # It maps relative paths to an earlier test's directory.
    write_jsonl(Path("corpus/book.jsonl"), [generate_text(1)])
    excerpt = take_first_words(generate_text(1), 50)
    write_jsonl(Path("corpus/web/page.jsonl"), [excerpt, generate_text(2)])
    run_section("Markers in datatrove")
    content = b"".join(gzip.decompress(path.read_bytes()) for path in Path("filtered").iterdir())
    assert sorted(json.loads(line)["id"] for line in content.splitlines()) == ["book-0", "page-1"]


def test_common_crawl_recipe(run_section):
    pages = [
        ("https://example.com/page", take_first_words(generate_text(1), 60)),
        ("https://example.org/", generate_text(1)),
    ]
    write_wet(Path("crawl/CC-MAIN-00000.warc.wet.gz"), pages)
    run_section("Common Crawl")
    assert read_wet(Path("out/kept/CC-MAIN-00000.warc.wet.gz")) == pages[1:]


def test_best_copy_recipe(run_section):
    values = {"low": (0.2, "09/09/2024"), "old": (0.9, "02/01/2024"), "best": (0.9, "01/02/2024")}
    records = [
        {"id": name, "text": generate_text(1), "score": score, "date": date}
        for name, (score, date) in values.items()
    ]
    write_jsonl(Path("corpus/page.jsonl"), records)
    run_section("Keeping the best copy")
    assert read_kept_ids() == {"best"}


def test_upsampling_recipe(run_section, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    write_jsonl(Path("corpus/books/book.jsonl"), [generate_text(1), generate_text(2)])
    write_jsonl(Path("corpus/web/page.jsonl"), [generate_text(1)] * 4)
    assert run_section("Upsampling by cluster size") == [[("book-0", 5, ["books", "web"])]]
    assert pq.read_table("upsampled.parquet")["id"].to_pylist() == ["book-0"] * 3 + ["book-1"]


def test_overrides_recipe(run_section):
    write_jsonl(Path("corpus/web/page.jsonl"), [generate_text(seed) for seed in (1, 1, 2)])
    run_section("Overruling a decision")
    assert read_kept_ids() == {"page-0", "page-1"}


def test_duckdb_recipe(run_section):
    write_jsonl(Path("corpus/books/book.jsonl"), [generate_text(1), generate_text(2)])
    excerpts = [take_first_words(generate_text(seed), 50) for seed in (1, 2)]
    write_jsonl(Path("corpus/web/page.jsonl"), [*excerpts, generate_text(3), generate_text(3)])
    losses, kept = run_section("Markers in DuckDB")
    assert losses == [("web", "books", "excerpt", 2), ("web", "web", "copy", 1)]
    assert kept == [("page-2", generate_text(3))]


def test_duckdb_recipe_with_numeric_ids(run_section):
    write_jsonl(
        Path("corpus/web/page.jsonl"), [{"id": index, "text": generate_text(1)} for index in (7, 8)]
    )
    assert run_section("Markers in DuckDB")[1] == [(7, generate_text(1))]


def test_usage_settings_file_and_python_examples(run_section):
    write_jsonl(Path("corpus/books/book.jsonl"), [generate_text(1)])
    write_jsonl(
        Path("corpus/web/news/page.jsonl"),
        [generate_text(1) + " " + generate_text(2, 10), generate_text(3)],
    )
    run_section("The settings file", "usage.md")
    assert read_kept_ids() == {"book-0", "page-1"}
    run_section("Python", "usage.md")
    assert Path("page.html").exists()


def test_decontamination_recipe(run_section):
    problem, unseen, quiz = (generate_text(seed, 30) for seed in (1, 2, 3))
    write_jsonl(
        Path("test.jsonl"), [{"question": text, "answer": 42} for text in (problem, unseen)]
    )
    write_jsonl(Path("quiz.jsonl"), [{"stem": quiz}])
    write_jsonl(Path("corpus/books/book.jsonl"), [f"{generate_text(4)} {quiz}", generate_text(5)])
    write_jsonl(
        Path("corpus/web/page.jsonl"), [f"{problem} 42 {generate_text(6)}", generate_text(5)]
    )
    assert run_section("Removing test sets") == [[("maths", "web", 1, 1), ("quiz", "books", 1, 0)]]
    assert read_kept_ids() == {"book-1"}
    assert (
        json.loads(Path("decontaminated/clean/maths/test.jsonl").read_text())["question"] == unseen
    )
