import random
import re

import pytest
from browser import FIREFOX
from page_queries import (
    get_card_sources,
    get_selected_source,
    get_texts,
    has_horizontal_overflow,
    write_page,
)
from samples import generate_text, write_jsonl
from small_runs import replace_word

import undup


def test_page_opens_on_highest_drop_rate_with_summary(report_path, open_page):
    page = open_page(report_path)
    assert get_texts(page, "h1") == ["7 of 36 documents dropped"]
    introduction = page.locator(".introduction .prose").text_content()
    assert "at least 75% of its n-grams" in introduction
    assert "loses 19.4% of its documents" in introduction
    assert "quotes (80.0%), news (33.3%) and forms (4.8%)" in introduction
    assert "Of 4 sources, 1 loses nothing and no other loses under 1%" in introduction
    assert "7 drops and 19 held pairs from 3 sources" in introduction
    assert "do not depend on that sample" in introduction
    assert get_selected_source(page) == "quotes · 80.0%"
    assert get_card_sources(page) == ["quotes"] * 4
    assert get_texts(page, ".side:first-child .origin .muted") == ["loses 80.0%"] * 4
    assert page.locator(".card .cross-source").count() == 4
    assert page.locator("figure").count() == 6
    assert "quotes/quotes.jsonl" in page.locator("#run").text_content()


def test_source_picker_sorts_by_drop_rate(report_path, open_page):
    page = open_page(report_path)
    rates = ["quotes · 80.0%", "news · 33.3%", "forms · 4.8%", "books · 0%"]
    assert get_texts(page, "#source option") == ["Every source, mixed", *rates]
    page.select_option("#source", label=rates[1])
    assert get_texts(page, ".kind") == ["revision", "copy"]
    page.select_option("#source", label=rates[3])
    assert "books loses nothing" in page.locator("#status").text_content()
    assert not get_card_sources(page)
    page.select_option("#source", "all")
    page.get_by_role("button", name="Show more").click()
    assert len(get_card_sources(page)) == 26
    assert set(get_card_sources(page)[:3]) == {"quotes", "news", "forms"}


def test_filters_restrict_cards(report_path, open_page):
    page = open_page(report_path, "#mixed=1")
    page.select_option("#kind", "held")
    assert get_card_sources(page) == ["forms"] * 19
    page.select_option("#kind", "dropped")
    assert len(get_card_sources(page)) == 7
    page.select_option("#containment", "from-100")
    assert sorted(get_texts(page, ".kind")) == ["copy", "copy", "excerpt", "excerpt"]
    page.select_option("#containment", "under-90")
    assert get_texts(page, ".card .id")[::2] == ["quotes-2"]


def test_search_covers_other_sources_and_folds(report_path, open_page):
    page = open_page(report_path)
    page.fill("#search", "ZEPPELIN")
    assert not get_card_sources(page)
    page.get_by_role("button", name="1 in other sources").click()
    assert get_texts(page, ".card .lost") == ["zeppelin"]
    assert page.evaluate("CSS.highlights.get('search-match').size") == 1
    phrase = " ".join(generate_text("story", 400).split()[300:303])
    assert phrase not in page.locator("#cards").inner_text()
    page.fill("#search", phrase)
    assert phrase in page.locator("#cards").inner_text()
    page.fill("#search", "(.*[")
    assert page.locator(".no-results").is_visible()


@pytest.mark.skipif(FIREFOX is not None, reason="Playwright cannot emulate the color scheme")
def test_highlight_colors_differ_in_both_themes(report_path, open_page):
    colors = set()
    for scheme in ("light", "dark"):
        page = open_page(report_path, "#mixed=1", color_scheme=scheme)
        for css_class in ("added:not(.boilerplate)", "lost", "saved", "shared.boilerplate"):
            element = page.locator(f".card .{css_class}").first
            colors.add(element.evaluate("e => getComputedStyle(e).backgroundColor"))
    assert len(colors) == 8


def test_long_keeper_opens_at_match(report_path, open_page):
    page = open_page(report_path, "#source=quotes&search=quotes-0")
    keeper, words = page.locator(".side").last, generate_text("book", 3000).split()
    assert keeper.locator(".shared").first.text_content().split() == words[1500:1520]
    assert " ".join(words[1400:1403]) not in keeper.inner_text()
    keeper.locator("summary").first.click()
    keeper.get_by_text(" ".join(words[1400:1403])).wait_for()


def test_table_sorts_both_ways_with_undefined_last(tmp_path, open_page):
    corpus = [
        generate_text(1),
        generate_text(1),
        generate_text(2),
        *[generate_text(3)] * 11,
        generate_text(4),
    ]
    page = open_page(write_page(tmp_path, corpus, sources=["b"] * 3 + ["c"] * 11 + ["a"]))

    def sort_sources(column=None):
        if column:
            page.locator("#sources").get_by_role("button", name=column).first.click()
        return "".join(get_texts(page, "#sources tbody td:first-child"))

    assert sort_sources() == "cba"
    assert sort_sources("% of source") == "abc"
    assert [sort_sources("Documents"), sort_sources("Documents")] == ["cba", "abc"]
    assert [sort_sources("% of clustered"), sort_sources("% of clustered")] == ["cba", "bca"]
    assert get_texts(page, "#sources tbody tr:last-child td")[6] == "undef"
    assert sort_sources("Source") == "abc"


def test_url_fragment_restores_view(report_path, open_page):
    page = open_page(report_path)
    page.locator("#sources a", has_text="forms").click()
    page.select_option("#kind", "held")
    page.locator(".card .link").nth(1).click()
    reopened = open_page(report_path, "#" + page.url.split("#")[1])
    assert get_selected_source(reopened) == "forms · 4.8%"
    assert get_texts(reopened, ".card .id") == get_texts(page, ".card .id")
    assert get_texts(reopened, ".card:focus .id") == get_texts(page, ".card:nth-child(2) .id")
    assert (
        get_selected_source(open_page(report_path, "#source=gone&kind=%3Cb%3E&pair=x"))
        == "quotes · 80.0%"
    )


def test_shortcuts_move_between_cards_and_sources(report_path, open_page):
    page = open_page(report_path)
    ids = get_texts(page, ".side:first-child .id")
    for key in "jjjk":
        page.keyboard.press(key)
    assert get_texts(page, ".card:focus .side:first-child .id") == [ids[1]]
    page.keyboard.press("o")
    assert (
        page.locator(".card:focus .fold[open]").count()
        == page.locator(".card:focus .fold").count()
        > 0
    )
    for key in "nnnp":
        page.keyboard.press(key)
    assert get_selected_source(page) == "news · 33.3%"
    page.keyboard.type("/jnp")
    assert (page.input_value("#search"), get_selected_source(page)) == ("jnp", "news · 33.3%")


def test_markup_and_control_characters_are_escaped(tmp_path, open_page):
    payload = '</script><!--<script><img src=x onerror=alert(1)>"&amp;\x1b[31m\u202e\0'
    expected = '</script><!--<script><img src=x onerror=alert(1)>"&amp;‹U+001B›[31m‹U+202E›‹U+0000›'
    text = f"{payload} \ud800 {generate_text(1, 30)}"
    records = [{"id": payload, "text": text, "from": payload + tail} for tail in ("", "2")]
    corpus = write_jsonl(tmp_path / "corpus" / "<i>a.jsonl", records)
    undup.run([str(corpus)], str(tmp_path / "out"), source_field="from")
    page = open_page(tmp_path / "out" / "report.html", width=390)
    assert get_texts(page, ".card .id") == [expected] * 2
    assert get_card_sources(page) == [expected + "2"]
    assert get_texts(page, ".passage")[0].startswith(f"{expected} ‹U+D800› ")
    assert get_texts(page, "#sources tbody td:first-child") == [expected + "2", expected]
    assert "<i>a.jsonl" in page.locator("#run").text_content()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert not has_horizontal_overflow(page)


def test_rtl_cjk_and_long_documents_fit_phone_width(tmp_path, open_page):
    generator = random.Random(0)
    arabic = " ".join(
        "".join(generator.choices("ابتثجحخدذرزسشصضطعغفقكلمنهوي", k=5)) for _ in range(64)
    )
    chinese = "".join(chr(0x4E00 + generator.randrange(3000)) for _ in range(500))
    long_text = generate_text("huge", 450_000)
    corpus = [
        arabic,
        replace_word(arabic, 30, "سلام"),
        chinese,
        chinese[:250] + "あ" + chinese[251:],
    ]
    path = write_page(tmp_path, [*corpus, long_text, replace_word(long_text, 300_000, "needle")])
    page = open_page(path, width=390)
    assert sorted(get_texts(page, ".card .lost")) == ["needle", "سلام", "あ"]
    passage = page.locator(".passage", has_text="سلام").first
    box = passage.bounding_box()
    right = passage.evaluate("""passage => {
        const range = new Range();
        range.selectNodeContents(passage.firstChild.firstChild);
        range.setEnd(range.startContainer, 1);
        return range.getBoundingClientRect().right;
    }""")
    assert right == pytest.approx(box["x"] + box["width"], abs=2)
    page.locator(".card", has_text="needle").locator("summary").first.click()
    page.get_by_text("left out to keep this page small").first.wait_for()
    assert path.stat().st_size < 300_000
    assert not has_horizontal_overflow(page)


def test_many_sources_are_listed_and_paginated(tmp_path, open_page):
    corpus = [text for index in range(300) for text in [generate_text(index, 30)] * 6]
    page = open_page(
        write_page(tmp_path, corpus, sources=[f"s{index // 6}" for index in range(1800)]),
        "#mixed=1",
    )
    assert "1,000 drops from 300 sources" in page.locator(".introduction").text_content()
    assert page.locator("#sources tbody tr").count() == 300
    assert page.locator(".card").count() == 20
    page.get_by_role("button", name="Show more").click()
    assert len(set(get_card_sources(page))) == 40


@pytest.mark.parametrize("corpus", [[generate_text(1), generate_text(2)], [""], []])
def test_page_without_drops_omits_decisions(tmp_path, open_page, corpus):
    page = open_page(write_page(tmp_path, corpus))
    assert get_texts(page, "h1")[0].startswith(f"Nothing dropped from {len(corpus)} document")
    assert get_texts(page, "h2") == ["Every source", "This run"]


def test_page_works_in_notebook_iframe(tmp_path, open_page):
    result = undup.dedup([generate_text(1), generate_text(1), generate_text(1)[:400]])
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f"<meta charset=utf-8>{result._repr_html_()}", encoding="utf-8")
    frame = open_page(notebook).frame_locator("iframe")
    frame.locator("#kind").select_option("copy")
    frame.get_by_role("link", name="Sources").click()
    assert frame.locator(".kind").all_text_contents() == ["copy"]


def test_card_claims_no_alignment_without_the_keepers_text(tmp_path, open_page):
    text, index = generate_text(1, 400), tmp_path / "archive.index"
    undup.dedup([text], index=index, batch="first")
    undup.dedup([text[:2000].rpartition(" ")[0]], index=index, batch="second").report(
        path := tmp_path / "page.html"
    )
    page = open_page(path)
    assert get_texts(page, ".card .length")[1] == "text unavailable"
    (fold_label,) = get_texts(page, ".card summary")
    assert re.fullmatch(r"\d+ words", fold_label)
