"""Every command uses the tokenizer that the options select."""

import json
import sys
import unicodedata

import numpy as np
import pyarrow.parquet as pq
import pytest
from samples import generate_text, write_jsonl

import undup
from undup.config.rule import TokenizerOptions
from undup.schemas.texts import Texts
from undup.text.tokenizer import tokenize_texts

PROSE = generate_text(0, 60).replace("e", "é")
THAI = "".join(chr(0x0E01 + ord(character) % 46) for character in generate_text(1, 30))
CODE = " ".join(f"{name} = {name} [ 1 , 2 ] + f ( x )" for name in generate_text(2, 12).split())
HTML = "".join(f'<span class="word">{word}</span> ' for word in PROSE.split())
MARKDOWN = " ".join(f"[{word}](https://example.org/a)" for word in PROSE.split())


def run_on_texts(cli, tmp_path, texts, *options, command="run"):
    corpus, output_directory = write_jsonl(tmp_path / "a.jsonl", texts), tmp_path / "out"
    cli_result = cli(command, corpus, "-o", output_directory, "-q", *options)
    assert cli_result.exit_status == 0, cli_result.stderr
    return output_directory


def read_summary(output_directory):
    return json.loads((output_directory / "summary.json").read_text())


@pytest.mark.parametrize(
    ("original", "variant"),
    [
        (PROSE, unicodedata.normalize("NFD", PROSE)),
        (PROSE, PROSE.replace("a", "ａ")),
        (PROSE, PROSE.replace(" ", ", ")),
        (CODE, CODE.replace(" ", "").replace(")", ") ")),
        (THAI, THAI[1:]),
    ],
    ids=["decomposed", "full width", "punctuation", "spacing in code", "Thai"],
)
def test_only_the_default_tokenizer_matches_variants(original, variant):
    assert list(undup.dedup([original, variant]).keep) == [True, False]
    assert all(undup.dedup([original, variant], tokenizer="whitespace").keep)


@pytest.mark.parametrize("tokenizer", ["unicode", "whitespace"])
def test_numbers_whose_hashes_collide_are_not_equal(tokenizer):
    numbers = Texts.from_strings([" ".join(map(str, range(100_000)))])
    hashes = tokenize_texts(numbers, TokenizerOptions(tokenizer)).get_tokens(0)
    values, counts = np.unique(hashes, return_counts=True)
    first, second = np.flatnonzero(hashes == values[counts == 2][0])
    assert all(undup.dedup([f"{PROSE} {first}", f"{PROSE} {second}"], tokenizer=tokenizer).keep)


def test_copies_need_equal_punctuation_but_no_tokens(cli, tmp_path):
    texts = ["What is C#?", "What is C?", "x²", "x2", "?!", "!?", " ?! ", "", " "]
    output_directory = run_on_texts(cli, tmp_path, texts)
    (path,) = (output_directory / "markers").rglob("*.parquet")
    markers = pq.read_table(path).select(["row", "keeper_row", "kind"]).to_pylist()
    assert markers == [{"row": 6, "keeper_row": 4, "kind": "copy"}]
    for command in (["verify"], ["report"], ["explain", "a-6"], ["explain", "--all", "a-5"]):
        assert cli(command[0], output_directory, *command[1:]).exit_status == 0


@pytest.mark.parametrize("marked_up", [HTML, MARKDOWN], ids=["HTML", "Markdown"])
def test_strip_markup_affects_matching_but_not_output(cli, tmp_path, marked_up):
    assert all(undup.dedup([marked_up, PROSE]).keep)
    output_directory = run_on_texts(cli, tmp_path, [marked_up, PROSE], "--strip-markup")
    (kept_path,) = (output_directory / "kept").rglob("*.jsonl")
    assert json.loads(kept_path.read_text())["text"] == marked_up
    assert read_summary(output_directory)["rule"]["strip_markup"] is True
    for command in (["verify"], ["report"], ["explain", "a-1"]):
        assert cli(command[0], output_directory, *command[1:]).exit_status == 0


def test_strip_markup_names_the_missing_packages(monkeypatch):
    monkeypatch.setitem(sys.modules, "cmarkgfm", None)
    with pytest.raises(undup.InputError, match="pip install cmarkgfm selectolax"):
        undup.dedup([HTML], strip_markup=True)


@pytest.mark.parametrize("setting", [{"tokenizer": "words"}, {"strip_markup": "yes"}])
def test_invalid_tokenizer_setting_is_named(setting):
    with pytest.raises(undup.InputError, match=repr(*setting.values())):
        undup.dedup([PROSE], **setting)


def test_saved_run_is_verified_with_its_own_tokenizer(cli, tmp_path):
    texts = [PROSE, PROSE.replace(" ", ", ")]
    output_directory = run_on_texts(cli, tmp_path, texts, "--tokenizer", "whitespace")
    assert read_summary(output_directory)["total"]["dropped"] == 0
    assert cli("verify", output_directory).exit_status == 0


@pytest.mark.parametrize(
    ("variant", "options", "expected_count"),
    [
        (PROSE.replace(" ", ", "), [], 2),
        (PROSE.replace(" ", ", "), ["--tokenizer", "whitespace"], 1),
        (HTML, [], 1),
        (HTML, ["--strip-markup"], 2),
        (HTML, ["--strip-markup", "--units", "bigrams"], 2),
    ],
    ids=["default", "whitespace", "markup", "stripped", "stripped bigrams"],
)
def test_flag_uses_the_selected_tokenizer(cli, tmp_path, variant, options, expected_count):
    texts = [PROSE, variant, "?!", "?!", "", ""]
    output_directory = run_on_texts(cli, tmp_path, texts, *options, command="flag")
    assert pq.read_table(output_directory / "flags.parquet").num_rows == expected_count


@pytest.mark.parametrize(("tokenizer", "expected_count"), [("unicode", 1), ("whitespace", 2)])
def test_audit_uses_the_selected_tokenizer(cli, tmp_path, tokenizer, expected_count):
    texts = [f"<p>{PROSE}</p>", unicodedata.normalize("NFD", f"<p>{PROSE}</p>")]
    options = ["--tokenizer", tokenizer, *["--strip-markup"] * (tokenizer == "unicode")]
    output_directory = run_on_texts(cli, tmp_path, texts, *options, command="audit")
    result = json.loads((output_directory / "audit.json").read_text())
    assert (result["settings"]["tokenizer"], result["distinct"]) == (tokenizer, expected_count)
