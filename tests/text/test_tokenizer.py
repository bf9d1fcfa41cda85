"""The tokenizer kernels against `reference_tokenizer`."""

import random
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference_tokenizer as reference

from undup.config.rule import TokenizerOptions
from undup.schemas.texts import Texts
from undup.text.character_table import TOKEN_TABLES, CharacterTable
from undup.text.characters import normalize_for_unicode_tokens
from undup.text.spans import compute_token_spans
from undup.text.token_classes import CALENDAR_WORDS, CLASS_MASK, INITIAL_MASK
from undup.text.tokenizer import tokenize_texts

TOKENIZERS = ["unicode", "whitespace"]
ALPHABETS = [
    "aB9$-.' \t\n\x00\x1c\x1f\x85\xa0\u2003\u3000\u200b\xad"
    "ßİΐﬃΣςЖж語のカが𠀀😀🏽𐐀\ud800\U0010ffff½ﷺ㌖≠´",
    [chr(code_point) for code_point in range(128)],
    "abC d",
    "語語一ののがカー䷀㐀\u3099\u0301\u200b，。－ａ*a1'",
    ["a", "1", "(", ")", "*", "/", "%", " * ", " / ", " ", "\n", "\xa0", "é", "語", "-"],
    "abcdefghijklmnopqrstuvwxyzß" * 3 + " ",
    "жЖΐ𐐀한" * 9 + " ",
    "0000111--//..,,::*%  a'(١−語",
    ["2024", "05", "1", "000", "-", "-", "/", "/", ".", ",", ":", " ", " " * 70, "9" * 30, "x"],
    "aeệ\u0301\u0323\u0327\u0338\u0344\u200d'ب\u0651\u064eก\u0e38\u0e48ำｶﾞ\u0f73€= -1",
]


def generate_text(rng):
    length = rng.choice([0, 1, 5, 63, 64, 65, 128, 700, *[5000] * (rng.random() < 0.2)])
    return "".join(rng.choices(rng.choice(ALPHABETS), k=length))


def tokenize_strings(texts, tokenizer="unicode", strip_markup=False):
    return tokenize_texts(Texts.from_strings(texts), TokenizerOptions(tokenizer, strip_markup))


def get_content_hashes(batch):
    return [tuple(pair) for pair in batch.content_hashes.reshape(-1, 2).tolist()]


def assert_same_partition(expected_keys, actual_keys):
    pairs = set(zip(expected_keys, actual_keys, strict=True))
    assert len(pairs) == len({key for key, _ in pairs}) == len({key for _, key in pairs})


def assert_matches_reference(texts, tokenizer):
    batch = tokenize_strings(texts, tokenizer)
    expected = [tuple(reference.tokenize_text(text, tokenizer)) for text in texts]
    assert batch.token_counts.tolist() == [len(tokens) for tokens in expected]
    assert batch.character_counts.tolist() == [len(text) for text in texts]
    tokens = [token for document in expected for token in document]
    hashes = np.delete(batch.hashes, batch.offsets[:-1])
    pairs = set(zip(tokens, hashes.tolist(), strict=True))
    assert len(pairs) == len(set(tokens))
    # A hash has 24 random bits, so n tokens with one low byte collide about n ** 2 / 2 ** 25 times.
    group_sizes = np.bincount([token_hash & 0xFF for _, token_hash in pairs])
    assert len(pairs) - len(np.unique(hashes)) <= 3 + (group_sizes**2).sum() / 2**24
    for token, token_hash in pairs:
        assert token_hash & CLASS_MASK == reference.classify_token(token, tokenizer), token
        if not reference.is_symbol(token, tokenizer):
            assert (token_hash & INITIAL_MASK) >> 4 == reference.hash_initial(token), token
    copy_keys = (
        expected if tokenizer == "whitespace" else map(reference.normalize_for_copies, texts)
    )
    assert_same_partition(copy_keys, get_content_hashes(batch))


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_every_assigned_character_matches_reference(tokenizer):
    characters = [
        character
        for character in map(chr, range(sys.maxunicode + 1))
        if unicodedata.category(character) not in ("Cn", "Co")
    ]
    assert_matches_reference([f"a{character}b" for character in characters], tokenizer)


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@pytest.mark.parametrize("seed", range(3))
def test_random_texts_match_reference(tokenizer, seed):
    rng = random.Random(seed)
    assert_matches_reference([CALENDAR_WORDS, *(generate_text(rng) for _ in range(400))], tokenizer)


@pytest.mark.parametrize("text", ["ﷺ" * 20_000, "㌖" * 20_000, "(" * 50_000, "a" * 50_000])
def test_buffers_grow_for_texts_that_expand(text):
    assert_matches_reference(["first document", text, "last document"], "unicode")
    assert len(compute_token_spans(text, "unicode")) == len(reference.tokenize_text(text))


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_tokens_ignore_unicode_form(form):
    rng = random.Random(0)
    texts = [generate_text(rng).replace("´", "").replace("\u0338", "") for _ in range(300)]
    original = tokenize_strings(texts)
    converted = tokenize_strings(unicodedata.normalize(form, text) for text in texts)
    assert np.array_equal(original.hashes, converted.hashes)
    assert np.array_equal(original.content_hashes, converted.content_hashes) == ("K" not in form)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“Didn’t,” she said — well-known.", "didnt she said well known"),
        ("so\xadft ze\u200bro ＷＩＤＥ １２ ١٢", "soft zero wide 12 12"),
        ("snake_case[i+1]=f(1,2)", "snake case [ i + 1 ] = f ( 1 2 )"),
        ("x=-1.5; n-1; 5-3; 5 * 3; **3**", "x = -1.5 n 1 5 - 3 5 * 3 3"),
        ("a*b (c) * 2 / it *is* **f** char *p\n* go", "a * b ( c ) * 2 it is f char p go"),
        ("a/b n % 2 (c)/[d] and/or 5% of 1/5/24", "a / b n % 2 ( c ) / [ d ] and or 5 of 1/5/24"),
        ("1.49.0 10.1.1.200 6.3.4 01.05.2024", "1.49.0 10.1.1.200 6.3.4 01.05.2024"),
        ("1,000.50 at 12:30 on 2024-05-01 or 1/5/24.", "1,000.50 at 12:30 on 2024-05-01 or 1/5/24"),
        ("ที่นี่ 「日本」 हिन्दी 👍️ok", "ที่ นี่ 日 本 हिन्दी 👍 ok"),
    ],
)
def test_unicode_tokens(text, expected):
    assert reference.tokenize_text(text) == expected.split()
    assert_matches_reference([text, expected], "unicode")


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("What is C#?", "What is C?", False),
        ("x²", "x2", False),
        ("dont", "don't", False),
        ("?!", "!?", False),
        ("?!", " ?!\n", True),
        ("Été\xa0 한", "e\u0301te\u0301\n\u1112\u1161\u11ab", True),
    ],
)
def test_copies_differ_only_in_case_canonical_form_and_whitespace(left, right, expected):
    left_hash, right_hash = get_content_hashes(tokenize_strings([left, right]))
    assert (left_hash == right_hash) == expected


def test_copies_have_equal_tokens():
    rng = random.Random(0)
    texts = [generate_text(rng) for _ in range(300)]
    original, respaced = (
        tokenize_strings(texts),
        tokenize_strings("\n\t".join(text.split()) for text in texts),
    )
    assert np.array_equal(original.content_hashes, respaced.content_hashes)
    assert np.array_equal(original.hashes, respaced.hashes)


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_content_hash_is_zero_only_for_blank_documents(tokenizer):
    batch = tokenize_strings(["", " \n\u3000", [("q", " ")], "..."], tokenizer)
    assert [any(pair) for pair in get_content_hashes(batch)] == [False, False, False, True]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_copies_have_the_same_text_in_the_same_parts(tokenizer):
    texts = [
        [("q", "a b"), ("a", "c")],
        [("q", "A"), ("q", "b "), ("x", ""), ("a", "c")],
        [("q", "a"), ("a", "b c")],
        "a b c",
    ]
    content_hashes = get_content_hashes(tokenize_strings(texts, tokenizer))
    assert [content_hashes.index(pair) for pair in content_hashes] == [0, 0, 2, 3]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_each_span_contains_its_token(tokenizer):
    rng = random.Random(0)
    normalize = reference.normalize_for_matching if tokenizer == "unicode" else str.casefold
    for text in (generate_text(rng) for _ in range(200)):
        spans, tokens = (
            compute_token_spans(text, tokenizer),
            reference.tokenize_text(text, tokenizer),
        )
        for (start, stop), token in zip(spans, tokens, strict=True):
            if not any(map(unicodedata.combining, token)):  # Reordering moves marks across cuts.
                assert token in normalize(text[start:stop])
                assert token not in normalize(text[start + 1 : stop])
                assert token not in normalize(text[start : stop - 1])


def test_spans_index_the_joined_segments():
    spans = compute_token_spans([("q", "It’s 5"), ("a", "- 3")], "unicode")
    assert spans.tolist() == [[0, 4], [5, 6], [9, 10]]


def test_threads_load_table_pages_concurrently(monkeypatch):
    rng = random.Random(0)
    batches = [[chr(rng.randrange(0x3000)) * 3 for _ in range(50)] for _ in range(16)]
    expected = [tokenize_strings(batch).hashes.tolist() for batch in batches]
    empty_table = CharacterTable(
        normalize_for_unicode_tokens, orders_marks=True, splits_standalone=True
    )
    monkeypatch.setitem(TOKEN_TABLES, "unicode", empty_table)
    with ThreadPoolExecutor(4) as executor:
        actual = executor.map(lambda batch: tokenize_strings(batch).hashes.tolist(), batches)
        assert list(actual) == expected
