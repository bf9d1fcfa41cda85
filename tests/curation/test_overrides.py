import json

import pyarrow.parquet as pq
import pytest
from samples import generate_text, take_first_words, write_jsonl
from small_runs import parse_page_data, rewrite_rows, write_corpus

import undup

COPY_FILE = "news/news.jsonl"
"""Row 1 is a copy of row 0, which is also the keeper of row 2 and of `quotes-3`."""


@pytest.fixture
def output_directory(tmp_path):
    undup.run(write_corpus(tmp_path / "corpus"), tmp_path / "out")
    return tmp_path / "out"


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if ".undup" not in path.parts}


def read_kept_ids(directory):
    paths = (directory / "kept").rglob("*.jsonl")
    return {json.loads(line)["id"] for path in paths for line in path.read_text().splitlines()}


def build_overrides(action, *ids):
    return [{"id": document_id, "action": action} for document_id in ids]


def test_overrides_change_every_file_of_the_run(cli, output_directory, tmp_path):
    kept_ids = read_kept_ids(output_directory)
    overrides = [
        {"file": COPY_FILE, "row": 1, "action": "keep"},
        *build_overrides("drop", "news-4", "forms-5"),
    ]
    write_jsonl(tmp_path / "overrides.jsonl", overrides)
    completed = cli("apply", output_directory, "--overrides", tmp_path / "overrides.jsonl")
    assert "Overrides: 1 kept and 2 dropped." in completed.stdout, completed.stderr
    assert read_kept_ids(output_directory) == (kept_ids | {"news-1"}) - {"news-4", "forms-5"}

    result = undup.apply(output_directory)
    assert result.summary["overrides"] == {"keep": 1, "drop": 2}
    assert result.summary["total"]["dropped"] == (~result.keep).sum() == 8
    kinds = dict(zip(*result.decisions.select(["id", "kind"]).to_pydict().values(), strict=True))
    assert (kinds.get("news-1"), kinds["news-4"]) == (None, "override")
    assert pq.read_table(output_directory / "clusters.parquet").equals(result.clusters)

    verified = cli("verify", output_directory)
    assert verified.exit_status == 0, verified.stdout
    assert "every override (3)" in verified.stdout
    assert "It is kept by an override" in cli("explain", output_directory, "news-1").stdout
    assert cli("explain", output_directory, "news-4").stdout.startswith("DROPPED")
    assert "keeper of 2 dropped documents" in cli("explain", output_directory, "news-0").stdout

    page = (output_directory / "report.html").read_text()
    card_ids = {pair["document"]["id"] for pair in parse_page_data(page)["pairs"]}
    assert "news-2" in card_ids
    assert card_ids.isdisjoint({"news-1", "forms-5"})
    assert "include 3 overrides" in page
    assert cli("report", output_directory).exit_status == 0
    assert (output_directory / "report.html").read_text() == page


def test_overrides_accumulate_and_opposite_actions_restore_the_run(output_directory):
    def read_results():
        files = read_files(output_directory)
        return {path: data for path, data in files.items() if path.suffix != ".html"}

    original_files = read_results()
    undup.apply(output_directory, overrides=build_overrides("keep", "news-1"))
    result = undup.apply(output_directory, overrides=build_overrides("drop", "news-4"))
    assert result.summary["overrides"] == {"keep": 1, "drop": 1}
    opposite = build_overrides("drop", "news-1") + build_overrides("keep", "news-4")
    undup.apply(output_directory, overrides=opposite)
    assert read_results() == original_files


@pytest.mark.parametrize("member_action", ["keep", "drop"])
def test_keeper_is_dropped_only_with_an_action_for_each_duplicate(
    cli, output_directory, member_action
):
    original_files, overrides = read_files(output_directory), build_overrides("drop", "news-0")
    with pytest.raises(undup.InputError, match=f"without a keeper: {COPY_FILE}:1, "):
        undup.apply(output_directory, overrides=overrides)
    assert read_files(output_directory) == original_files
    members = {"news-1", "news-2", "quotes-3"}
    undup.apply(output_directory, overrides=overrides + build_overrides(member_action, *members))
    expected = members if member_action == "keep" else set()
    assert read_kept_ids(output_directory) & {"news-0", *members} == expected
    assert cli("verify", output_directory).exit_status == 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"file,row,action\n{COPY_FILE},1,keep\n"),
        (
            "a.csv",
            f"\ufeffReview\r\n\r\nFile;Row;Action;Note\r\n{COPY_FILE} ;1.0; KEEP;ok\r\n;;;\r\n",
        ),
        ("a.tsv", "id\taction\nnews-1\tKeep\n"),
        ("a.json", '[{"id": "news-1", "file": "news\\\\news.jsonl", "action": "keep"}]'),
    ],
)
def test_overrides_file_formats(output_directory, tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    undup.apply(output_directory, overrides=tmp_path / name)
    assert pq.read_table(output_directory / "overrides.parquet")["id"].to_pylist() == ["news-1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,action\nnews-1,delete\n", "line 2: action is 'delete'; use keep or drop"),
        ("id,verdict\nnews-1,keep\n", "no field 'action'.*Each override needs"),
        ("row,action\n1,keep\n", "line 2: this names no document"),
        ("id,action\nnews-1,keep\nnone,keep\n", "line 3: no document has the id 'none'"),
        ("id,action\nnews-1,keep\nnews-1,drop\n", "line 3: .* is both kept and dropped"),
        ("file,row,action\nnews/new.jsonl,1,keep\n", f"no file 'news/new.jsonl'.*{COPY_FILE}"),
        (f"file,row,action\n{COPY_FILE},6,keep\n", "row is 6, but .* has 6 rows"),
        (f"file,row,action\n{COPY_FILE},-1,keep\n", "row is '-1'"),
        (f"file,row,action\n{COPY_FILE},1.000,keep\n", "row is '1.000'"),
        (f"file,row,id,action\n{COPY_FILE},2,news-1,keep\n", "at row 2 has the id 'news-1'"),
    ],
)
def test_invalid_overrides_raise_input_error(output_directory, tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(undup.InputError, match=message):
        undup.apply(output_directory, overrides=tmp_path / "a.csv")


def test_references_and_ambiguous_ids_are_refused(tmp_path):
    write_jsonl(tmp_path / "new.jsonl", [{"id": "x", "text": generate_text(n)} for n in (1, 2)])
    write_jsonl(tmp_path / "old.jsonl", [generate_text(1)])
    undup.run(tmp_path / "new.jsonl", tmp_path / "out", reference=tmp_path / "old.jsonl")
    for document_id, message in (("x", "several documents"), ("old-0", "is a reference")):
        with pytest.raises(undup.InputError, match=message):
            undup.apply(tmp_path / "out", overrides=build_overrides("drop", document_id))


def test_file_name_matches_in_another_unicode_form(tmp_path):
    write_jsonl(tmp_path / "corpus/cafe\u0301.jsonl", [generate_text(1)] * 2)
    undup.run(tmp_path / "corpus", tmp_path / "out")
    overrides = [{"file": "caf\xe9.jsonl", "row": 1, "action": "keep"}]
    assert undup.apply(tmp_path / "out", overrides=overrides).keep.all()


def test_dropped_text_file_is_removed_from_kept(tmp_path):
    (tmp_path / "corpus").mkdir()
    texts = {"a": generate_text(1), "b": take_first_words(generate_text(1), 50), "c": "spam"}
    for name, text in texts.items():
        (tmp_path / "corpus" / f"{name}.txt").write_text(text)
    undup.run(tmp_path / "corpus", tmp_path / "out")
    actions = {"b.txt": "keep", "c.txt": "drop"}
    overrides = [{"file": name, "row": 0, "action": action} for name, action in actions.items()]
    undup.apply(tmp_path / "out", overrides=overrides)
    assert sorted(path.name for path in (tmp_path / "out/kept").iterdir()) == ["a.txt", "b.txt"]


def test_new_run_does_not_discard_overrides(output_directory, tmp_path):
    undup.apply(output_directory, overrides=build_overrides("keep", "news-1"))
    with pytest.raises(undup.InputError, match="would discard the overrides"):
        undup.run(tmp_path / "corpus", output_directory)
    undup.run(tmp_path / "corpus", tmp_path / "next", markers_only=True)
    undup.apply(tmp_path / "next", overrides=output_directory / "overrides.parquet")
    assert "news-1" in read_kept_ids(tmp_path / "next")
    undup.run(tmp_path / "corpus", output_directory, overwrite=True)
    assert not (output_directory / "overrides.parquet").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("overrides.parquet", "overrides is"),
        (f"markers/{COPY_FILE}.parquet", "do not follow overrides.parquet"),
        ("clusters.parquet", "clusters.parquet is not what the markers give"),
    ],
)
def test_verify_detects_a_removed_row(cli, output_directory, name, message):
    overrides = build_overrides("drop", "news-4") + build_overrides("keep", "quotes-0")
    undup.apply(output_directory, overrides=overrides)
    rewrite_rows(output_directory / name, lambda rows: rows[:-1])
    completed = cli("verify", output_directory)
    assert (completed.exit_status, message in completed.stdout) == (1, True), completed
