"""The `reason` column of markers and held pairs."""

import json

import pytest

import undup
from undup.output import reason_column

PASSAGE = (
    "The ferry to Aldmouth usually leaves the north quay before dawn, but the harbour master kept "
    "it in port because of {}. Traders slept in the ticket hall while a few walked round by the "
    "causeway, and the baker sold out within {} minutes. The council blames silt, old charts and a "
    "dredger that has not worked since spring. Repairs will not begin before autumn. {}"
)
KEEPER = PASSAGE.format("heavy fog", "100", "Updated 2024-05-01 by the night desk.")
CODE = (
    "def scale(values, low):\n    return [max(low, value {} 2) for value in sorted(values)] + [low]"
)
API_PAGE = (
    "A {0} holds a fixed number of elements in order. Call wrap to obtain a {0} that is backed by "
    "an existing array, or allocate to obtain an empty one whose position starts at zero."
)


def get_reason(document, keeper, **options):
    """Return whether `document` is dropped, and its reason."""
    result = undup.dedup([keeper, document], **options)
    (row,) = result.decisions.to_pylist() + result.held.to_pylist()
    assert row["row"] == 1
    return row["dup_doc"], row["reason"]


@pytest.mark.parametrize(
    ("old", "new", "is_dropped", "expected"),
    [
        ("ferry", "FERRY", True, "it is a copy of the keeper"),
        (",", "", True, "only punctuation, spacing or formatting differs"),
        ("The ferry ", "", True, "it is a word-for-word excerpt of the keeper"),
        ("usually ", "", True, "the keeper has the same words, with additions or in another order"),
        (
            "05-01",
            "06-17",
            True,
            'only a date, time or section number differs: "2024-06-17", "2024-05-01"',
        ),
        (
            "baker",
            "Grocer",
            True,
            'the keeper has all of its text but short edits: "Grocer", "baker"',
        ),
        (
            "will not",
            "will",
            False,
            'one has a negation that the other lacks: "begin", "not begin"',
        ),
        ("100", "110", False, "the numbers differ: 110, 100"),
        (
            "silt, old charts",
            "rust,\n  lazy crews",
            False,
            'the keeper has other text in the same position: "rust, lazy crews", '
            '"silt, old charts"',
        ),
    ],
)
def test_reason_quotes_evidence(old, new, is_dropped, expected):
    assert get_reason(KEEPER.replace(old, new), KEEPER) == (is_dropped, expected)


def test_reason_names_other_number_word():
    document, keeper = (KEEPER.replace("100", word) for word in ("five", "eleven"))
    assert get_reason(document, keeper) == (False, "the numbers differ: five, eleven")
    assert get_reason(document, KEEPER.replace("100", "5"))[0]


def test_reason_names_replaced_term():
    reason = get_reason(API_PAGE.format("LongBuffer"), API_PAGE.format("CharBuffer"))
    assert reason == (False, 'a term differs throughout: "LongBuffer", "CharBuffer"')


def test_reason_names_lost_term():
    document = KEEPER
    for word in ("ferry", "baker", "usually"):
        document = document.replace(word, f"{word} wireless", 1)
    reason = get_reason(document, f"{KEEPER} More will follow in the next edition.")
    assert reason == (False, 'a term differs throughout: "wireless"')


def test_reason_names_changed_operator():
    reason = get_reason(CODE.format("<"), CODE.format(">"))
    assert reason == (False, 'code or a formula differs: "<", ">"')


def test_reason_names_replaced_last_words():
    sentence = (
        "Thank you very much. For the opposition in this debate, the floor now goes to Ms {}."
    )
    reason = get_reason(sentence.format("Lucio"), sentence.format("Arnau"))
    assert reason == (False, 'its first or last words are replaced: "Lucio", "Arnau"')
    assert get_reason(sentence.format("Lucio"), sentence.format("Luccio"))[0]


def test_brackets_in_prose_are_not_code():
    text = KEEPER.replace("baker", "baker (retired) [1] [2]")
    is_dropped, reason = get_reason(text.replace("baker", "grocer"), text)
    assert is_dropped
    assert reason.startswith("the keeper has all of its text but short edits")


@pytest.mark.parametrize("values", [("1.49.0", "1.50.0"), ("192.168.1.1", "192.168.1.2")])
def test_reason_names_other_version_or_address(values):
    document, keeper = (KEEPER.replace("usually", f"usually on {value}") for value in values)
    assert get_reason(document, keeper) == (False, "the numbers differ: {}, {}".format(*values))


def test_product_is_not_dropped_for_quotient():
    source = (
        "def scale(a, b): limits = [a, b] ; check(limits) ; return round(a {} b) + offset(limits)"
    )
    assert get_reason(source.format("/"), source.format("*"))[1].startswith("code or a formula")


def test_long_evidence_is_truncated():
    words = [f"x{letter}{suffix}" for letter in "abcdefgh" for suffix in "abcde"]
    shared = " ".join(f"y{a}{b}" for a in "abcdefghijklmnop" for b in "abcdefghijklmnop")
    _, reason = get_reason(f"{shared} {' '.join(words)}", f"{API_PAGE} {KEEPER} {shared}")
    assert reason == f'it has text that the keeper lacks: "{" ".join(words[:14])}…"'


@pytest.mark.parametrize("tokenizer", ["unicode", "whitespace"])
def test_evidence_is_located_in_records_with_parts(tokenizer):
    keeper, document = (
        {"title": "Ferry 5", "subtitle": "- 3 days; late", "body": KEEPER.replace("100", number)}
        for number in ("100", "110")
    )
    options = {"text_field": ["title", "subtitle", "body"], "tokenizer": tokenizer}
    assert get_reason(document, keeper, **options) == (False, "the numbers differ: 110, 100")


def test_evidence_is_located_without_markup():
    document = f"<html><p class='lead story'>{KEEPER.replace('100', '<b>110</b>')}</p></html>"
    reason = get_reason(document, KEEPER, strip_markup=True)
    assert reason == (False, "the numbers differ: 110, 100")


def test_pairs_over_quotation_budget_give_position(monkeypatch, cli, tmp_path):
    monkeypatch.setattr(reason_column, "MAX_QUOTED_CHARACTERS", 1000)
    texts = [KEEPER, KEEPER.replace("100", "110"), CODE.format(">"), CODE.format("<")]
    path = tmp_path / "a.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    result = undup.run(path, tmp_path / "out")
    assert result.held["reason"].to_pylist() == [
        "the numbers differ, at word 44",
        'code or a formula differs: "<", ">"',
    ]
    assert cli("verify", tmp_path / "out").exit_status == 0
