"""Token flags, folds, and their display in cards."""

import random
from itertools import compress

import pytest
from page_queries import get_texts, has_horizontal_overflow, write_page
from samples import generate_text
from small_runs import get_spans, get_text, parse_page_data, replace_word

import undup
from undup.config.rule import Rule, TokenizerOptions
from undup.report.folding import MAX_SPARSE_GAP_LENGTH, MIN_FOLD_TOKENS, OMISSION, fold_document
from undup.report.highlighting import UNSHARED, DisplayDocument, highlight_pair
from undup.schemas.texts import Texts
from undup.text.tokenizer import tokenize_texts


def highlight_texts(*texts):
    tokenized = tokenize_texts(Texts.from_strings(texts), TokenizerOptions())
    documents = (
        DisplayDocument.from_text(text, tokenized.get_tokens(index), Rule())
        for index, text in enumerate(texts)
    )
    return highlight_pair(*documents)


def list_unshared(highlighted, includes_folded=True):
    regions = fold_document(highlighted, 10**7)
    spans = (
        span for item in regions if includes_folded or not item.is_folded for span in item.spans
    )
    return [text for flags, text in spans if flags == UNSHARED]


def generate_pair(seed):
    generator = random.Random(seed)
    vocabulary = [
        *generate_text(seed, generator.choice([4, 60])).split(),
        "Straße",
        "漢字",
        "x" * 70,
        "\ud800",
    ]
    spaces = [" "] * 8 + ["\n", "\n\n\n", "\u3000", " " * generator.choice([2, 900])]
    keeper = generator.choices(vocabulary, k=generator.choice([8, 80, 900]))
    document = keeper[generator.randrange(len(keeper) // 2) :]
    for _ in range(generator.randrange(6)):
        index = generator.randrange(len(document))
        document[index : index + 1] = generate_text(index, generator.choice([1, 1, 150])).split()
    return [
        "".join(generator.choice(spaces) + word for word in words) for words in (document, keeper)
    ]


@pytest.mark.parametrize("seed", range(60))
def test_unflagged_tokens_are_equal_and_folds_preserve_text(seed):
    texts = generate_pair(seed)
    pair = highlight_texts(*texts)
    aligned, keeper_aligned = (
        [*compress(side.document.tokens, side.token_flags == 0)] for side in pair
    )
    assert aligned == keeper_aligned
    for text, side in zip(texts, pair, strict=True):
        regions = fold_document(side, 10**7)
        spans = [span for region in regions for span in region.spans]
        assert "".join(span_text for _, span_text in spans) == text
        character_flags = [flags for flags, span_text in spans for _ in span_text]
        token_flags = [character_flags[start] for start in side.document.token_spans[0]]
        assert token_flags == side.token_flags.tolist()
        for region in regions:
            if region.is_folded and region.token_count < MIN_FOLD_TOKENS:
                assert sum(len(span_text) for _, span_text in region.spans) > MAX_SPARSE_GAP_LENGTH
        truncated = fold_document(side, 1200)
        assert sum(region.token_count for region in truncated) == side.document.token_count
        spans = [span for region in truncated for span in region.spans if span[0] != OMISSION]
        assert sum(len(span_text) for _, span_text in spans) < 1200 + 2 * MAX_SPARSE_GAP_LENGTH


@pytest.mark.parametrize("index", [0, 1, 300, 598, 599])
@pytest.mark.parametrize("replacement", ["zeppelin", ""])
def test_only_difference_is_visible_on_both_sides(index, replacement):
    text = generate_text(1, 600)
    document, keeper = highlight_texts(replace_word(text, index, replacement), text)
    assert list_unshared(document, includes_folded=False) == replacement.split()
    assert list_unshared(keeper, includes_folded=False) == [text.split()[index]]


def test_character_of_several_tokens_is_flagged_if_one_differs():
    text = generate_text(1, 30)
    document, keeper = highlight_texts(f"{text} (¼) cup", f"{text} (¾) cup")
    assert (list_unshared(document), list_unshared(keeper)) == (["¼"], ["¾"])


def test_visible_regions_include_match_and_longest_change():
    quote, aside = generate_text("quote", 300), generate_text("aside", 12)
    words = quote.split()
    book = " ".join([*words[:3], generate_text(1, 5000), quote, generate_text(2, 5000)])
    copied = replace_word(replace_word(quote, 100, "typo"), 250, aside)
    (pair,) = parse_page_data(undup.dedup([book, copied]).report())["pairs"]
    assert aside in get_text(pair["document"], includes_folded=False)
    assert " ".join(words[:20]) in get_text(pair["keeper"], includes_folded=False)
    assert words[250] in get_text(pair["keeper"], includes_folded=False)
    assert len(get_text(pair["keeper"], includes_folded=False)) < 1500
    lost = [
        text.strip()
        for flags, text in get_spans(pair["document"])
        if flags > 0 and flags & UNSHARED
    ]
    assert lost == ["typo", aside]


def test_card_marks_change_whose_ngrams_occur_elsewhere(tmp_path, open_page, width):
    opening = f"{generate_text(1, 150)} a loan of two billion dollars {generate_text(2, 150)}"
    document = f"{opening} a loan of two billion dollars {generate_text(3, 150)} he said Reuter"
    keeper = f"{opening} a loan of 1.5 billion dollars {generate_text(3, 150)} she told us Reuter"
    page = open_page(write_page(tmp_path, [document, keeper], guard="off"), width=width)
    assert page.locator(".card .lost").all_inner_texts() == ["two", "he said"]
    assert page.locator(".card .added").all_inner_texts() == ["1.5", "she told us"]


def test_card_shows_reordered_passage_as_moved(tmp_path, open_page):
    first, second = generate_text(1, 20), generate_text(2, 60)
    page = open_page(write_page(tmp_path, [f"{first} {second}", f"{second} {first}"], guard="off"))
    assert get_texts(page, ".card .moved") == [first, first]
    assert not get_texts(page, ".card .lost, .card .added")


def test_held_card_states_reason_and_marks_evidence(tmp_path, open_page, width):
    texts = [
        f"{generate_text(1, 200)} pay {amount} dollars {generate_text(2)}" for amount in (100, 110)
    ]
    page = open_page(write_page(tmp_path, texts), width=width)
    assert get_texts(page, ".reason") == ["Held because the numbers differ: 110, 100."]
    assert page.locator(".card mark").all_inner_texts() == ["110", "100"]
    assert "boilerplate" not in page.locator("#introduction").inner_text()


def test_reason_quotes_markup_as_text(tmp_path, open_page):
    passage = f"one <img src=x onerror=alert(1)> \u202e {generate_text(2, 40)}"
    texts = [generate_text(1, 400), f"{generate_text(1, 300)} {passage}"]
    page = open_page(write_page(tmp_path, texts), width=390)
    assert "<img src=x onerror=alert(1)> ‹U+202E›" in page.locator(".reason").inner_text()
    assert not has_horizontal_overflow(page)


def test_kind_definition_opens_by_pointer_and_keyboard(report_path, open_page, width):
    page = open_page(report_path, "#source=news&kind=copy", width=width)
    definition = page.locator(".kind-definition")
    assert not definition.is_visible()
    page.locator(".kind").click()
    assert definition.inner_text().startswith("A copy has the same words")
    assert definition.is_visible()
    page.keyboard.press("Enter")
    assert not definition.is_visible()
    page.locator(".glossary summary").press("Enter")
    for kind in ("copy", "excerpt", "revision", "overlap", "held"):
        assert page.locator(f"#term-{kind}").is_visible()
