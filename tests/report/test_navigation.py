"""Links, history, focus and the source picker of the decision browser."""

import pytest
from page_queries import (
    get_card_sources,
    get_selected_source,
    get_texts,
    has_horizontal_overflow,
    write_page,
)
from samples import generate_text

SOURCE_CELLS = "#sources tbody td:first-child"


def get_top(page, selector):
    return page.locator(selector).evaluate("element => element.getBoundingClientRect().top")


def is_focus_within(page, selector):
    return page.evaluate("selector => Boolean(document.activeElement.closest(selector))", selector)


def go_back(page):
    page.evaluate(
        "new Promise(resolve => { addEventListener('popstate', () => resolve()); history.back(); })"
    )


def test_reload_shows_linked_card_and_keeps_table_order(report_path, open_page, width):
    page = open_page(report_path, width=width)
    page.locator("#sources").get_by_role("button", name="Documents").click()
    expected_order = ["forms", "news", "quotes", "books"]
    assert get_texts(page, SOURCE_CELLS) == expected_order
    page.locator(".card").nth(1).locator(".fold summary").last.click()
    page.locator(".card .link").nth(2).click()
    page.reload()
    assert 0 <= get_top(page, ".card:nth-child(3):focus") < 100
    assert get_texts(page, SOURCE_CELLS) == expected_order


def test_reload_without_linked_card_keeps_section(report_path, open_page, width):
    page = open_page(report_path, "#source=news", width=width)
    page.get_by_role("link", name="Charts").click()
    page.reload()
    assert 0 <= get_top(page, "#charts") < 50


def test_copy_link_writes_clipboard_and_confirms(report_path, open_page, width):
    page = open_page(report_path, width=width)
    page.locator(".card .link").nth(1).click()
    page.get_by_text("Link copied").wait_for()
    url = page.url
    assert url.endswith("pair=" + page.locator(".card").nth(1).get_attribute("data-key"))
    page.focus("#search")
    page.keyboard.press("ControlOrMeta+v")
    assert page.input_value("#search") == url


def test_copy_link_reports_missing_clipboard(report_path, open_page):
    page = open_page(report_path)
    page.evaluate("Object.defineProperty(navigator, 'clipboard', { value: undefined }) && null")
    page.locator(".card .link").first.click()
    assert get_texts(page, ".link-status")[0] == "Copy the link from the address bar"


def test_link_to_unsampled_pair_shows_notice(report_path, open_page, width):
    page = open_page(report_path, "#source=news&pair=99999", width=width)
    assert "not in this page's sample" in page.locator("#notice").inner_text()
    assert 0 < get_top(page, "#notice") < 900
    page.select_option("#kind", "copy")
    assert not page.locator("#notice").inner_text()


def test_link_to_pair_overrides_filters_that_exclude_it(report_path, open_page):
    key = open_page(report_path, "#source=news").locator(".card").first.get_attribute("data-key")
    page = open_page(report_path, f"#source=quotes&kind=held&pair={key}")
    assert page.locator(".card:focus").get_attribute("data-key") == key


def test_back_restores_previous_views_and_positions(report_path, open_page, width):
    page = open_page(report_path, width=width)
    page.get_by_role("link", name="Sources").click()
    page.locator("#sources a", has_text="news").focus()
    table_top = get_top(page, "#sources")
    page.keyboard.press("Enter")
    page.select_option("#kind", "copy")
    page.locator("#search").press_sequentially("absent")
    go_back(page)
    assert (page.input_value("#search"), get_texts(page, ".kind")) == ("", ["copy"])
    go_back(page)
    assert get_card_sources(page) == ["news"] * 2
    go_back(page)
    assert get_card_sources(page) == ["quotes"] * 4
    assert get_top(page, "#sources") == pytest.approx(table_top, abs=2)
    go_back(page)
    assert page.evaluate("scrollY") == pytest.approx(0, abs=2)


def test_tab_continues_from_jump_target(report_path, open_page, width):
    page = open_page(report_path, width=width)
    page.get_by_role("link", name="Sources").press("Enter")
    page.keyboard.press("Tab")
    assert is_focus_within(page, "#sources")
    page.locator("#sources a", has_text="news").press("Enter")
    page.keyboard.press("Tab")
    assert is_focus_within(page, "#source")
    page.get_by_role("button", name="Next source").press("Enter")
    page.keyboard.press("Tab")
    assert is_focus_within(page, "#source")


def test_focus_is_never_under_toolbar(report_path, open_page, width):
    page = open_page(report_path, "#source=forms", width=width)
    page.locator(".card .link").last.focus()
    for _ in range(30):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate("""() => {
            const { left, top } = document.activeElement.getBoundingClientRect();
            return document.activeElement.contains(document.elementFromPoint(left + 3, top + 3));
        }""")


def test_typing_in_picker_selects_source(report_path, open_page, width):
    page = open_page(report_path, width=width)
    page.focus("#source")
    page.keyboard.type("new")
    assert get_card_sources(page) == ["news"] * 2
    assert is_focus_within(page, "#source")


def test_source_tour_skips_sources_without_matching_card(report_path, open_page, width):
    page = open_page(report_path, "#source=quotes&kind=held", width=width)
    assert get_texts(page, "#pagination .name") == ["forms"]
    page.keyboard.type("np")
    assert get_selected_source(page).startswith("forms")


def test_long_source_names_are_shown_in_full(tmp_path, open_page, width):
    names = [f"crawl/{'subdirectory_' * 18}{suffix}" for suffix in ("first", "second")]
    texts = [generate_text(1), generate_text(1, 30)]
    page = open_page(write_page(tmp_path, texts, sources=names), width=width)
    assert all(name in page.locator("#status").inner_text() for name in names)
    clipped_names = page.evaluate("""() => [...document.querySelectorAll('.name')].filter(name => {
        const block = name.closest('li, td, p, .label, .origin, dd');
        return block && name.textContent.startsWith('crawl/') && name.checkVisibility() &&
            name.getBoundingClientRect().right > block.getBoundingClientRect().right + 1;
    }).map(name => name.parentElement.outerHTML)""")
    assert clipped_names == []
    assert not has_horizontal_overflow(page)
