"""Training examples: a record is dropped only for a keeper that has equal answers."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from corpora import generate_corpus
from pyarrow import feather
from readers import save_records
from samples import generate_text
from text_search import deduplicate_texts

import undup
from undup.corpus.records.field_roles import FieldRole, classify_field
from undup.errors import InputError

CASES = sorted((Path(__file__).parents[2] / "fixtures/records").glob("*.jsonl"))
PROMPT, ANSWER = generate_text(1, 120), generate_text(2, 120)


def make_turn(role, content, **keys):
    return {"role": role, "content": content, **keys}


def make_chat(question=PROMPT, answer=ANSWER, **user_keys):
    return [make_turn("user", question, **user_keys), make_turn("assistant", answer)]


def compute_keep_mask(records, **options):
    return undup.dedup(records, **options).keep.tolist()


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_distinct_records_are_kept_and_their_copies_dropped(case, tmp_path, cli):
    records = [json.loads(line) for line in case.read_text().splitlines()]
    path = save_records(tmp_path / "data.jsonl", records * 2)
    result = undup.run(path, tmp_path / "out")
    assert result.keep.tolist() == [True] * len(records) + [False] * len(records)
    assert cli("verify", tmp_path / "out").exit_status == 0


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    ("prompt_name", "answer_name"),
    [
        ("text", "label"),
        ("raw_content", "gold_label"),
        ("instruction", "output"),
        ("Question", "Answer"),
        ("prompt", "completion"),
        ("problem", "solution"),
        ("query", "response"),
        ("source", "target"),
    ],
)
def test_answers_must_be_equal_and_prompts_contained(tmp_path, extension, prompt_name, answer_name):
    answers = [f"{ANSWER} 75", f"{ANSWER} 76", f"{ANSWER.upper()} 75", ANSWER, f"{ANSWER} 75\n"]
    prompts = [PROMPT] * 4 + [PROMPT.split(" ", 3)[3]]
    table = pa.table({prompt_name: prompts, answer_name: answers, "url": list("abcde")})
    path = tmp_path / f"data.{extension}"
    if extension == "jsonl":
        save_records(path, table.to_pylist())
    elif extension == "csv":
        table.to_pandas().to_csv(path)
    else:
        pq.write_table(table, path)
    result = undup.run(path, tmp_path / "out")
    assert result.keep.tolist() == [True] * 4 + [False]
    assert result.summary["answer_fields"] == [answer_name.lower()]
    assert "url" in result.summary["ignored_fields"]
    assert result.summary["conflicts"] == 1


@pytest.mark.parametrize("seed", range(10))
def test_drops_with_exact_parts_equal_the_reference(seed):
    rng = random.Random(seed)
    prompts, sources = generate_corpus(rng, 80)
    answers = ["it is\nsafe", "it is\r\nsafe \n", "it is\nSafe", "it is safe", "", " "]
    texts = [
        rng.choice([prompt, [("text", prompt), ("answer (exact)", rng.choice(answers))]])
        for prompt in prompts
    ]
    expected = reference.deduplicate_corpus(texts, sources).dropped
    dropped = deduplicate_texts(texts, sources).dropped
    keepers = dict(zip(dropped.document.tolist(), dropped.keeper.tolist(), strict=True))
    assert keepers.keys() == expected.keys()
    assert all(keeper in expected[document] for document, keeper in keepers.items())


def make_tool_result(content):
    return [make_turn("user", [{"type": "tool_result", "tool_use_id": "t", "content": content}])]


@pytest.mark.parametrize(
    "make_record",
    [
        lambda value: {"instruction": PROMPT, "input": value, "output": "yes"},
        lambda value: {"instruction": PROMPT, "context": value, "response": "yes"},
        lambda value: {"premise": PROMPT, "hypothesis": value, "label": 0},
        lambda value: {"question": PROMPT, "table": value, "answer": "yes"},
        lambda value: {"question": PROMPT, "choices": [ANSWER, value], "answer": 0},
        lambda value: {"question": PROMPT, "answers": {"text": [value]}},
        lambda value: {"text": "[removed]", "title": value},
        lambda value: {"text": PROMPT, "image": f"{value}.png"},
        lambda value: {"text": PROMPT, "messages": make_chat(answer=f"{ANSWER} {value}")},
        lambda value: {
            "prompt": PROMPT,
            "chosen": make_chat(),
            "rejected": make_chat(answer=value),
        },
        lambda value: {"messages": make_chat(file_path=value)},
        lambda value: {"messages": make_chat(image_id=value)},
        lambda value: {"messages": make_chat() + make_chat(value, "yes")},
        lambda value: {"messages": [make_turn("chatbot", f"{ANSWER} {value}")]},
        lambda value: {"messages": [*make_chat(), make_turn("tool", [{"id": value}])]},
        lambda value: {
            "messages": make_tool_result(
                [{"type": "text", "text": PROMPT}, {"type": "image", "source": {"data": value}}]
            )
        },
        lambda value: {
            "messages": [
                make_turn("user", PROMPT),
                make_turn("assistant", [{"type": "tool_use", "id": "t", "input": {"id": value}}]),
            ]
        },
    ],
)
def test_one_differing_value_keeps_a_record(make_record):
    records = [make_record(value) for value in ("cat", "dog", "cat")]
    assert compute_keep_mask(records) == [True, True, False]


def test_permuted_choices_and_turns_are_distinct():
    first, second = generate_text(3, 60), generate_text(4, 60)
    orders = [(first, second), (second, first)]
    questions = [{"question": PROMPT, "options": list(order), "answer": 0} for order in orders]
    chats = [{"messages": make_chat(a, "yes") + make_chat(b, "no")} for a, b in orders]
    assert compute_keep_mask(questions) == compute_keep_mask(chats) == [True, True]


@pytest.mark.parametrize(
    "record", [{"text": PROMPT}, {"question": PROMPT, "answer": "a"}, {"messages": make_chat()}]
)
def test_metadata_fields_are_not_compared(record):
    names = "id url created_at score source group title prompt_id score_chosen".split()  # noqa: SIM905
    assert compute_keep_mask([record | dict.fromkeys(names, value) for value in "ab"]) == [
        True,
        False,
    ]


def test_turn_ids_timestamps_and_key_order_are_not_compared():
    first, second = (make_chat(id=value, createdAt=value, name="a", weight=1) for value in "ab")
    second[0] = dict(reversed(second[0].items()))
    assert compute_keep_mask([first, second]) == [True, False]


def test_answer_that_first_appears_in_a_later_record_is_compared(tmp_path):
    labels = [{"label": ["a"]}, {"label": ["b"]}, {"label": None}]
    records = [{"text": PROMPT}] * 150 + [{"text": PROMPT} | label for label in labels]
    expected = [True] + [False] * 149 + [True, True, False]
    path = save_records(tmp_path / "data.jsonl", records)
    assert undup.run(path, tmp_path / "out").keep.tolist() == compute_keep_mask(records) == expected


@pytest.mark.parametrize("name", ["system", "images", "chosen", "label"])
def test_naming_the_chat_field_keeps_the_fields_beside_it(name):
    records = [{"messages": make_chat(), name: value} for value in "aba"]
    assert compute_keep_mask(records, text_field="messages") == [True, True, False]


def test_answer_field_names_another_answer():
    records = [{"text": PROMPT, "meta": {"stars": stars}} for stars in (1, 5, 1)]
    assert compute_keep_mask(records) == [True, False, False]
    assert compute_keep_mask(records, answer_field="meta.stars") == [True, True, False]
    with pytest.raises(InputError, match="No record has the field 'star'"):
        compute_keep_mask(records, answer_field="star")


def test_ignore_field_excludes_a_detected_answer():
    records = [{"question": PROMPT, "answer": answer} for answer in "ab"]
    assert compute_keep_mask(records, text_field="question") == [True, True]
    assert compute_keep_mask(records, text_field="question", ignore_field="answer") == [True, False]


def test_compare_answers_containment_drops_a_contained_answer():
    records = [{"messages": make_chat(answer=answer)} for answer in (f"{ANSWER} bye", ANSWER, "no")]
    assert compute_keep_mask(records) == [True, True, True]
    assert compute_keep_mask(records, compare_answers="containment") == [True, False, True]


@pytest.mark.parametrize("name", ["text", "messages"])
def test_null_text_is_a_document_without_tokens(name):
    result = undup.dedup([{name: None, "label": 1}] * 2)
    assert (result.keep.tolist(), result.summary["bad_records"]["count"]) == ([True, True], 0)


def test_chats_stored_as_json_lists_equal_plain_chats(tmp_path):
    chats = [make_chat(images=[name]) for name in "aba"]
    turns = pa.array([json.dumps(turn) for chat in chats for turn in chat], pa.json_())
    table = pa.table({"messages": pa.ListArray.from_arrays([0, 2, 4, 6], turns)})
    (tmp_path / "data").mkdir()
    pq.write_table(table, tmp_path / "data/a.parquet")
    save_records(tmp_path / "data/b.jsonl", [{"messages": chats[1]}])
    assert undup.run(tmp_path / "data", tmp_path / "out").keep.tolist() == [
        True,
        True,
        False,
        False,
    ]
    assert compute_keep_mask(table) == [True, True, False]


def test_repeated_column_is_refused_only_if_it_is_compared(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("id,text,id,note,note\n1,a,1,b,c\n2,a,2,d,e\n")
    assert undup.run(path, tmp_path / "out").keep.tolist() == [True, False]
    path.write_text("text,label,label\na,b,c\n")
    with pytest.raises(InputError, match="several fields could be 'label'"):
        undup.run(path, tmp_path / "refused")


@pytest.mark.parametrize("write_table", [pq.write_table, feather.write_feather])
def test_repeated_ignored_column_in_a_table_is_accepted(tmp_path, write_table, cli):
    columns = [["1", "2"], ["a", "a"], ["1", "2"], ["b", "c"], ["d", "e"]]
    path = tmp_path / ("data.parquet" if write_table is pq.write_table else "data.feather")
    write_table(pa.table(columns, names=["id", "text", "id", "note", "note"]), path)
    assert undup.run(path, tmp_path / "out").keep.tolist() == [True, False]
    assert "note: " in cli("explain", tmp_path / "out", "2").stdout


def test_explain_shows_differing_ignored_fields_and_answers(tmp_path, cli):
    records = [
        {"text": PROMPT, "label": label, "lang": "en", "url": url}
        for label, url in [("yes", "first"), ("yes", "second\x1b[0m"), ("no", "third")]
    ]
    undup.run(save_records(tmp_path / "data.jsonl", records), tmp_path / "out")
    dropped = cli("explain", tmp_path / "out", "data.jsonl:1").stdout
    assert "url: 'second\\x1b[0m', keeper 'first'" in dropped
    assert "lang:" not in dropped
    assert "must be equal: label." in cli("explain", tmp_path / "out", "data.jsonl:2").stdout


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (FieldRole.ANSWER, "labels answerKey label_text answer_idx response_a ground_truth"),
        (FieldRole.EXACT_INPUT, "choices option_b ending0 C image_url audio"),
        (FieldRole.PROMPT, "sentence1 system_prompt questionText inputs"),
        (FieldRole.UNKNOWN, "source_text table"),
        (FieldRole.METADATA, "model_name row_idx date_added created_utc"),
        (FieldRole.METADATA, "question_id response_time __index_level_0__ input_ids category"),
    ],
)
def test_classify_field_returns_the_role_of_each_name(role, names):
    assert {name: classify_field(name) for name in names.split()} == dict.fromkeys(
        names.split(), role
    )
