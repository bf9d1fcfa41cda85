"""Schemas of public data sets: labels protect a record, and a crawl's metadata does not."""

import json

import pyarrow as pa
import pytest
from readers import save_records
from samples import generate_text

import undup
from undup.errors import InputError

TEXT = generate_text(1, 120)
CHAT = [{"role": "user", "content": TEXT}, {"role": "assistant", "content": "yes"}]
CRAWL_FIELDS = {
    "fineweb": "id dump url date file_path language language_score token_count int_score",
    "c4": "timestamp url",
    "dolma": "id source added created version metadata path",
    "refinedweb": "url timestamp dump segment image_urls",
    "stack": "hexsha size ext max_stars_repo_path max_stars_count is_vendor is_generated stars",
}


def compute_keep_mask(records, **options):
    return undup.dedup(records, **options).keep.tolist()


@pytest.mark.parametrize("main_field", [{"text": TEXT}, {"messages": CHAT, "url": "a"}])
def test_label_like_fields_keep_a_record(main_field):
    names = (
        "toxic is_spam hasAnswer stars sentiment class_name label_id label-coarse identity_hate "
        "code sql text_b text2 aspect conversation_b audio_filepath reward_model ner_tags"
    )
    records = [main_field | {name: value} for name in names.split() for value in "aba"]
    assert compute_keep_mask(records) == [True, True, False] * len(names.split())


@pytest.mark.parametrize("names", CRAWL_FIELDS.values(), ids=CRAWL_FIELDS)
def test_crawl_metadata_protects_nothing(names):
    records = [{"text": TEXT} | dict.fromkeys(names.split(), f"{value}.png") for value in "ab"]
    assert compute_keep_mask(records) == [True, False]


def test_source_field_with_a_label_like_name_is_not_compared():
    records = [{"text": TEXT, "code": code} for code in ("en", "de")]
    assert compute_keep_mask(records, source_field="code") == [True, False]


def test_file_name_is_compared_only_if_it_names_media():
    file_names = ["a.PNG", "b.flac", "a.PNG", "a.txt", "b.txt", "", None]
    records = [{"file_name": file_name, "text": TEXT} for file_name in file_names]
    assert compute_keep_mask(records) == [True, True, False, True, False, False, False]


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("make_record", "text_field"),
    [
        (lambda value: {"text": TEXT, "meta": {"label": value}}, ()),
        (lambda value: {"data": {"text": TEXT, "label": value}}, "data.text"),
        (lambda value: {"body": {"messages": CHAT, "system": value}}, "body.messages"),
        (lambda value: {"translation": {"en": TEXT, "de": value}}, ()),
        (lambda value: {"translation": {"en": TEXT, "de": value}}, "translation.en"),
    ],
)
def test_nested_field_keeps_a_record(tmp_path, cli, extension, make_record, text_field):
    records = [make_record(value) for value in ("cat", "dog", "cat")]
    path = save_records(tmp_path / f"data.{extension}", records)
    result = undup.run(path, tmp_path / "out", text_field=text_field)
    assert result.keep.tolist() == [True, True, False]
    assert cli("explain", tmp_path / "out", f"{path.name}:2").exit_status == 0


@pytest.mark.parametrize("ignore_field", ["meta", "meta.label"])
def test_ignore_field_excludes_a_nested_label(ignore_field):
    table = pa.table({"text": [TEXT] * 2, "meta": [{"label": 0}, {"label": 1}]})
    assert compute_keep_mask(table) == [True, True]
    assert compute_keep_mask(table, ignore_field=ignore_field) == [True, False]


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
def test_label_in_a_partition_directory_keeps_a_record(tmp_path, cli, extension):
    for directory in ("label=0/date=1", "label=0/date=2", "label=1/date=1"):
        save_records(tmp_path / f"in/{directory}/0.{extension}", [{"text": TEXT}] * 2)
    result = undup.run(tmp_path / "in", tmp_path / "out")
    assert result.keep.nonzero()[0].tolist() == [0, 4]
    assert (result.summary["answer_fields"], result.summary["conflicts"]) == (["label"], 1)
    assert cli("verify", tmp_path / "out").exit_status == 0
    assert undup.run(tmp_path / "in", tmp_path / "out", ignore_field="label").keep.sum() == 1


def test_turns_of_one_chat_are_not_deduplicated_by_default(tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps(CHAT * 2))
    with pytest.raises(InputError, match="each is a chat turn"):
        undup.run(path, tmp_path / "out")
    assert undup.run(path, tmp_path / "out", text_field="content").keep.sum() == 2
