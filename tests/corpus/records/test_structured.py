"""Nested paths, several fields and chats, in JSON, in Arrow and in memory."""

from decimal import Decimal

import pytest
from readers import SMALL_TASK_MEMORY, LoadedCorpus, read_corpus, save_records, write_file

from undup.config.reader_options import ReaderOptions
from undup.corpus.in_memory import open_in_memory
from undup.errors import InputError


@pytest.fixture(params=["jsonl", "json", "parquet", "arrow", "memory"])
def read_records(request, tmp_path):
    def save_and_read(records, **reader_options):
        if request.param == "memory":
            return LoadedCorpus(
                open_in_memory(records, None, None, ReaderOptions(**reader_options))
            )
        return read_corpus(
            save_records(tmp_path / f"data.{request.param}", records), **reader_options
        )

    return save_and_read


def make_turn(role, content, **keys):
    return {"role": role, "content": content, **keys}


def test_field_path_indexes_objects_and_lists(read_records):
    records = [{"page": {"body": ["no", text], "key": row}} for row, text in enumerate("ab")]
    corpus = read_records(records, text_fields="page.body.1", id_field="page.key")
    assert (corpus.texts, corpus.ids) == (["a", "b"], ["0", "1"])


def test_dotted_name_takes_precedence_over_a_path(read_records):
    assert read_records([{"a.b": "flat", "a": {"b": "nested"}}], text_fields="a.b").texts == [
        "flat"
    ]


def test_missing_nested_field_error_lists_its_siblings(read_records):
    with pytest.raises(InputError, match=r"no field 'page\.text' .*'page\.body'"):
        read_records([{"page": {"body": "a"}}], text_fields="page.text")


def test_multiple_text_fields_become_parts_in_option_order(read_records):
    records = [
        {"label": 1, "q": "why", "options": ["a", "b"], "ok": True},
        {"label": None, "q": "", "options": [], "ok": False},
    ]
    assert read_records(records, text_fields=("q", "options", "label", "ok")).texts == [
        [("q", "why"), ("options (exact)", "a\nb"), ("label (exact)", "1"), ("ok", "true")],
        [("q", ""), ("options (exact)", ""), ("label (exact)", ""), ("ok", "false")],
    ]


def test_trailing_fractional_zeros_are_stripped(read_records):
    spellings = {1.0: "1", 10.0: "10", 0.0: "0", -2.0: "-2", 0.05: "0.05", 1.5e30: "1.5e+30"}
    records = [{"q": "1.0", "label": number, "more": [number], "n": 100} for number in spellings]
    assert read_records(records, text_fields=("q", "label", "more", "n")).texts == [
        [("q", "1.0"), ("label (exact)", text), ("more", text), ("n", "100")]
        for text in spellings.values()
    ]


def test_json_numbers_and_decimals_are_normalized_except_in_ids(tmp_path):
    write_file(tmp_path / "a.jsonl", '{"id": 1.0, "q": "a", "label": 2.50}')
    save_records(tmp_path / "b.parquet", [{"id": "b", "q": "a", "label": Decimal("2.500")}])
    corpus = read_corpus(tmp_path, text_fields=("q", "label"))
    assert (corpus.texts, corpus.ids) == (
        [[("q", "a"), ("label (exact)", "2.5")]] * 2,
        ["1.0", "b"],
    )


def test_openai_and_sharegpt_chats_yield_equal_texts(read_records):
    messages = [("system", "Be brief"), ("user", "Hi"), ("assistant", "Hello"), ("user", "Bye")]
    openai = {"messages": [make_turn(role, text, timestamp="12:30") for role, text in messages]}
    names = {"user": "human", "assistant": "gpt"}
    turns = [{"from": names[role], "value": text} for role, text in messages[1:]]
    expected = [*messages[:2], ("assistant (exact)", "Hello"), ("user 2", "Bye")]
    assert read_records([openai, {"messages": []}]).texts == [expected, ""]
    corpus = read_records(
        [{"conversations": turns}, {"conversations": turns, "system": "Be brief"}]
    )
    assert corpus.texts == [expected[1:], expected]
    assert corpus.catalog.text_fields == ("system", "conversations")


def test_content_parts_and_tool_calls_are_text_but_their_ids_are_not(read_records):
    call = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    parts = [{"type": "text", "text": "Sum"}, {"type": "image_url", "image_url": {"url": "a.png"}}]
    record = {
        "tools": [{"name": "add", "about": "Adds"}],
        "messages": [
            make_turn("user", parts),
            make_turn("assistant", None, tool_calls=[call]),
            make_turn("tool", [{"type": "text", "text": "1"}], tool_call_id="c1"),
        ],
    }
    assert read_records([record]).texts == [
        [
            ("tools", "name add\nabout Adds"),
            ("user", "Sum"),
            ("user attachments (exact)", "type image_url\nimage_url url a.png"),
            ("assistant (exact)", 'function name add\narguments {"a": 1}'),
            ("tool 2", "1"),
        ]
    ]


def test_two_chats_in_a_record_have_separate_parts(read_records):
    record = {"chosen": [make_turn("assistant", "yes")], "rejected": [make_turn("assistant", "no")]}
    texts = read_records([record], text_fields=("chosen", "rejected")).texts
    assert texts == [[("chosen.assistant (exact)", "yes"), ("rejected.assistant (exact)", "no")]]


@pytest.mark.parametrize(
    ("make_answer", "part"),
    [(str, " (exact)"), (lambda text: [make_turn("assistant", text)], ".assistant (exact)")],
)
def test_answers_and_functions_beside_a_chat_are_read(read_records, make_answer, part):
    record = {"chosen": make_answer("yes"), "rejected": make_answer("no"), "functions": ["add"]}
    assert read_records([{**record, "messages": [make_turn("user", "Why")]}]).texts == [
        [("functions", "add"), ("user", "Why"), (f"chosen{part}", "yes"), (f"rejected{part}", "no")]
    ]


def test_unknown_turn_schema_raises_input_error(read_records):
    with pytest.raises(InputError, match="not a chat"):
        read_records([{"messages": [{"role": "user", "utterance": "lost otherwise"}]}])


def test_source_field_is_truncated_to_source_depth(read_records):
    records = [{"text": "t", "meta": {"set": name}} for name in ("web/en", "code", None, "web/fr")]
    assert read_records(records, source_field="meta.set").sources == [
        "web/en",
        "code",
        "data",
        "web/fr",
    ]
    assert read_records(records, source_field="meta.set", source_depth=1).sources[::3] == [
        "web",
        "web",
    ]


def test_text_field_is_detected_per_file(tmp_path):
    save_records(tmp_path / "a.jsonl", [{"text": "a", "content": "no"}])
    save_records(tmp_path / "b.jsonl", [{"content": "b"}])
    save_records(tmp_path / "c.jsonl", [{"messages": [make_turn("user", "c")]}])
    corpus = read_corpus(tmp_path)
    assert corpus.texts == ["a", "b", [("user", "c")]]
    assert corpus.catalog.text_fields == ("text", "content", "messages")


def test_record_text_is_independent_of_batch_size(tmp_path):
    values = ["plain", [make_turn("user", "a")], 5, [], ["x"], [make_turn("user", "a"), 1]] * 40
    path = save_records(tmp_path / "a.jsonl", [{"text": value} for value in values])
    expected = ["plain", [("user", "a")], "", "", "", ""] * 40
    assert read_corpus(path, on_bad_record="keep").texts == expected
    assert (
        read_corpus(path, on_bad_record="keep", task_memory=SMALL_TASK_MEMORY // 64).texts
        == expected
    )
