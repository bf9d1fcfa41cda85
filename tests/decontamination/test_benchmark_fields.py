"""Reading benchmarks: their formats, their fields, and the errors that stop a run."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from contamination_samples import QUESTION, decontaminate, embed_text
from samples import generate_text, write_jsonl

import undup

PASSAGE = generate_text(7)
TURNS = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": "47"}]
LABELLED_CHOICES = {"text": ["12", "47"], "label": ["A", "B"]}


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("record", "expected_choices", "expected_answer"),
    [
        ({"question": QUESTION}, "", ""),
        ({"text": QUESTION, "code": "print(47)"}, "", "print(47)"),
        ({"prompt": QUESTION, "canonical_solution": "47", "test": "assert f()"}, "", "47"),
        ({"Problem": QUESTION, "level": 3, "solution": PASSAGE, "answer": "47"}, "", "47"),
        ({"input": QUESTION, "target": "47"}, "", "47"),
        (
            {"question": QUESTION, "subject": "x", "choices": ["12", "47"], "answer": 1},
            "12\n47",
            "1",
        ),
        ({"question": QUESTION, "options": ["A) 12", "B) 47"], "correct": "B"}, "12\n47", "B"),
        ({"question": QUESTION, "A": "12", "B": "47", "answer": "B"}, "12\n47", "B"),
        ({"question": QUESTION, "choices": LABELLED_CHOICES, "answerKey": "B"}, "12\n47", "B"),
        ({"ctx": QUESTION, "endings": ["12", "47"], "label": "1"}, "12\n47", "1"),
        ({"activity_label": "x", "ctx_a": QUESTION, "ctx": QUESTION, "label": "1"}, "", "1"),
        ({"question": QUESTION, "options": {"A": "12", "B": "47"}}, "12\n47", ""),
        ({"question": QUESTION, "choices": str(["it's 12", "47"])}, "it's 12\n47", ""),
        ({"question": QUESTION, "choices": "['12'\n '47']"}, "12\n47", ""),
        ({"input": TURNS[:1], "ideal": "47"}, "", "47"),
        ({"context": PASSAGE, "question": QUESTION, "answers": {"text": ["47"]}}, "", "47"),
        ({"messages": TURNS}, "", "47"),
        ({"prompt": TURNS[:1], "answer": "47"}, "", "47"),
    ],
)
def test_default_fields(tmp_path, extension, record, expected_choices, expected_answer):
    path = tmp_path / f"exam.{extension}"
    if extension == "jsonl":
        write_jsonl(path, [record])
    else:
        pq.write_table(pa.Table.from_pylist([record]), path)
    result = undup.decontaminate([embed_text(QUESTION), PASSAGE], against=path)
    [item] = result.items.select(["question", "choices", "answer"]).to_pylist()
    assert [*item.values()] == [QUESTION, expected_choices, expected_answer]
    assert result.keep.tolist() == [False, True]


def test_benchmarks_in_several_formats(tmp_path):
    with (tmp_path / "a.csv").open("w", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([["Question", "Answer"], [QUESTION, "47"]])
    record = {"task_id": "b/0", "prompt": QUESTION}
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(json.dumps(record).encode()))
    (tmp_path / "c.json").write_text(json.dumps([{"id": 5, "problem": QUESTION}], indent=2))
    (tmp_path / "d.txt").write_text(QUESTION)
    markers = undup.decontaminate([embed_text(QUESTION)], sorted(tmp_path.iterdir())).decisions
    assert markers["benchmark"].to_pylist() == ["a", "b", "c", "d"]
    assert markers["item_id"].to_pylist() == [None, "b/0", "5", None]


def format_csv(rows):
    stream = io.StringIO()
    csv.writer(stream).writerows(rows)
    return stream.getvalue()


def format_questions(name, questions):
    if name == "exam.txt":
        return "".join(f"{question}\n" for question in questions)
    if name == "wrapped.json":
        examples = [{"input": question, "target": "47"} for question in questions]
        return json.dumps({"canary": "x", "examples": examples, "append_choices_to_input": True})
    rows = [[question, "12", "the null hypothesis", "47", "8", "C"] for question in questions]
    if name == "header.csv":
        rows = [["question", "answer", *"ABCD"], *([row[0], row[5], *row[1:5]] for row in rows)]
    return format_csv(rows)


@pytest.mark.parametrize("name", ["exam.txt", "wrapped.json", "headerless.csv", "header.csv"])
def test_every_item_is_read_and_clean_items_keep_their_layout(tmp_path, name):
    questions = [QUESTION, generate_text(1, 20), generate_text(2, 20)]
    (tmp_path / name).write_bytes(format_questions(name, questions).encode())
    corpus = write_jsonl(tmp_path / "corpus.jsonl", [embed_text(QUESTION), PASSAGE])
    result = undup.decontaminate(corpus, {"exam": tmp_path / name}, tmp_path / "out")
    assert result.items["question"].to_pylist() == questions
    assert result.keep.tolist() == [False, True]
    content = (tmp_path / "out/clean/exam" / name).read_bytes().decode()
    parse_content = json.loads if name.endswith(".json") else str
    assert parse_content(content) == parse_content(format_questions(name, questions[1:]))


def test_json_object_with_named_question_is_not_a_wrapper(tmp_path):
    path = tmp_path / "exam.json"
    path.write_text(json.dumps({"options": [{"text": "12"}, {"text": "47"}], "stem": QUESTION}))
    result = undup.decontaminate([QUESTION], path, item_question="stem")
    assert result.items["question"].to_pylist() == [QUESTION]


def test_training_split_in_memory_is_not_read():
    datasets = pytest.importorskip("datasets")
    splits = datasets.DatasetDict(
        train=datasets.Dataset.from_dict({"question": [PASSAGE]}),
        test=datasets.Dataset.from_dict({"question": [QUESTION]}),
    )
    for against in (splits, {"exam": splits}):
        assert undup.decontaminate([QUESTION, PASSAGE], against).keep.tolist() == [False, True]


def test_list_of_paths_is_not_read_as_documents(tmp_path):
    paths = [str(write_jsonl(tmp_path / f"{name}.jsonl", [QUESTION, PASSAGE])) for name in "ab"]
    result = decontaminate(paths, [QUESTION])
    assert result.keep.tolist() == [False, True, False, True]
    assert len(result.clusters) == 0


def test_fields_are_named_for_each_benchmark():
    against = {"a": [{"question": PASSAGE, "meta": {"stem": QUESTION}}], "b": [{"q": QUESTION}]}
    for fields in (["q", "a=meta.stem"], {"a": "meta.stem", "b": ["q"]}):
        result = undup.decontaminate([QUESTION, PASSAGE], against, item_question=fields)
        assert result.decisions["row"].to_pylist() == [0, 0]


def test_directory_may_hold_different_schemas(tmp_path):
    questions = [generate_text(seed, 20) for seed in range(3)]
    records = [{"question": text, "context": PASSAGE} for text in (questions[0], "")]
    write_jsonl(tmp_path / "a.jsonl", records)
    write_jsonl(tmp_path / "b.jsonl", [{"prompt": questions[1]}, {"input": questions[2]}])
    (tmp_path / "README.md").write_text(QUESTION)
    result = undup.decontaminate([*questions, PASSAGE, QUESTION], tmp_path)
    assert result.keep.tolist() == [False, False, False, True, True]
    write_jsonl(tmp_path / "c.jsonl", [{"stem": QUESTION}])
    with pytest.raises(undup.InputError, match=r"no known question field .*'stem'"):
        undup.decontaminate(questions, tmp_path)


def test_only_side_files_of_a_directory_are_skipped(tmp_path):
    questions = [generate_text(seed, 20) for seed in range(5)]
    write_jsonl(tmp_path / "a.jsonl", [{"question": questions[0], "answer": PASSAGE}])
    (tmp_path / "b.csv").write_text(format_questions("headerless.csv", questions[1:2]))
    (tmp_path / "c.json").write_text(format_questions("wrapped.json", questions[2:4]))
    (tmp_path / "d.json").write_text(json.dumps({"turns": questions[4:]}))
    (tmp_path / "SOURCES.tsv").write_text("name\tlicence\nexam\tMIT\n")
    (tmp_path / "dataset_info.json").write_text('{"description": "An exam"}')
    assert undup.decontaminate(questions, tmp_path).items["question"].to_pylist() == questions


def test_training_split_of_a_benchmark_is_not_read(tmp_path):
    write_jsonl(tmp_path / "exam/train.jsonl", [{"question": PASSAGE}])
    write_jsonl(tmp_path / "exam/test.jsonl", [{"question": QUESTION}])
    assert undup.decontaminate([QUESTION, PASSAGE], tmp_path / "exam").keep.tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("", [], "There are no records"),
        ('{"question": "yes"}\n{"question": null}', [], "exam has no usable item"),
        ('{"q": "one two three"}', [], "no known question field (the text fields are: 'q')"),
        ('{"question": "a b c"}\n{"question', [], "exam cannot be read"),
        ('{"question": "a b c"}', ["--item-question", "stem"], "no text in a field 'stem'"),
        ('{"question": "a b c"}', ["--item-answer", "exam=gold"], "no text in a field 'gold'"),
        ('{"question": "a b c"}', ["--item-choices", "exams=x"], "no benchmark has that name"),
        ('{"question": "a b c"}', ["--against", "exam=corpus.jsonl"], "Two benchmarks are named"),
        ('{"question": "a b c"}', ["--against", "absent.jsonl"], "absent.jsonl does not exist"),
        ('{"question": "a b c"}', ["--min-shared", "2"], "use at least 4"),
    ],
)
def test_unusable_benchmark_stops_the_run(
    cli, tmp_path, monkeypatch, content, options, expected_message
):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "corpus.jsonl", [QUESTION])
    (tmp_path / "exam.jsonl").write_text(content)
    completed = cli(
        "decontaminate", "corpus.jsonl", "--against", "exam.jsonl", "-o", "out", *options
    )
    assert completed.exit_status == 2 and expected_message in completed.stderr
    assert not (tmp_path / "out/summary.json").exists()


def test_python_errors_name_keywords():
    with pytest.raises(undup.InputError, match=r"with item_question exam=FIELD"):
        decontaminate([QUESTION], [{"q": QUESTION}])
    with pytest.raises(undup.InputError, match="no setting 'prefer'"):
        decontaminate([QUESTION], [QUESTION], prefer="web")
    with pytest.raises(undup.InputError, match="out needs data in files"):
        decontaminate(pa.table({"text": [QUESTION]}), [QUESTION], out="out")
    with pytest.raises(undup.InputError, match="There is no benchmark"):
        undup.decontaminate([QUESTION], against=[])
    with pytest.raises(undup.InputError, match=r'\{"NAME": questions\}'):
        undup.decontaminate([QUESTION], against=[QUESTION * 3])
