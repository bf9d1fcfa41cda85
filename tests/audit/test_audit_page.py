"""The audit's page in a browser. Any console message or request fails a test."""

import pytest
from browser import FIREFOX, headless_browser, open_page  # noqa: F401
from page_queries import has_horizontal_overflow
from samples import generate_text

BANNER = "Sent by <script>console.log(1)</script> " + generate_text(0, 30)
FOOTER = generate_text(1, 20)
NAME = "<i>نص</i>" + "x" * 80


@pytest.fixture(params=[390, 1200])
def page(request, run_audit, open_page, tmp_path):  # noqa: F811
    """Two sources have a long template. That of "short" is hidden too, but below the residue."""
    documents = [("big", generate_text(seed, 20)) for seed in range(1000, 1600)]
    documents += [(NAME, f"{BANNER} {generate_text(seed, 5)}") for seed in range(10, 20)]
    documents += [
        ("short", f"one two three four five {generate_text(n, 9)}") for n in range(20, 40)
    ]
    documents += [
        ("forum", f"{generate_text(seed, 30)} {FOOTER if seed % 2 else ''}")
        for seed in range(40, 64)
    ]
    run_audit(documents, "--frame-share", 0.05)
    return open_page(tmp_path / "out" / "audit.html", width=request.param, has_touch=True)


def is_in_viewport(locator):
    return 0 <= locator.bounding_box()["y"] < 900


def test_headline_is_followed_by_criterion_and_affected_sources(page):
    assert "in 2 of the 4 sources" in page.locator("h1").inner_text()
    assert "10 or more of the passage's 3-word units" in page.locator("header p").inner_text()
    items = page.locator("header li")
    assert items.locator(".name").all_inner_texts() == [NAME, "forum"]
    assert items.locator("span").last.inner_text() == "20 words in 12 of 24 documents (50.0%)"
    assert is_in_viewport(items.last)
    assert page.locator("main > section").first.get_attribute("id") == "templates"
    first_chart = page.locator("figure").first
    passing = first_chart.locator("svg:has(circle.red)").locator("xpath=preceding-sibling::div[1]")
    assert sorted(passing.all_inner_texts()) == [NAME, "forum"]


def test_affected_source_links_to_its_templates_and_advice(page):
    item, article = page.locator("header li").last, page.locator("article", has_text="forum")
    item.get_by_role("link", name="forum").click()
    assert article.locator("h3").bounding_box()["y"] == pytest.approx(16, abs=30)
    assert article.locator("mark").inner_text() == FOOTER
    assert article.locator("footer").inner_text().startswith("In 12 of 24 documents (50.0%)")
    item.get_by_role("link", name="What to do").click()
    advice = article.locator(".advice")
    assert advice.bounding_box()["y"] == pytest.approx(16, abs=30)
    assert advice.inner_text().startswith("What to do about forum.")
    assert "residue threshold r to 19 " in advice.inner_text()


def test_scatter_dots_name_their_source_on_tap(page):
    titles = page.locator(".dots circle title").all_text_contents()
    assert {title.split(" · ")[0] for title in titles} == {"big", NAME, "short", "forum"}
    figure = page.locator("#missed figure", has_text="Hidden fraction against share")
    figure.scroll_into_view_if_needed()
    box = figure.locator(".red circle", has_text="forum").bounding_box()
    tap = page.mouse.click if FIREFOX else page.touchscreen.tap  # Playwright cannot tap there.
    tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert figure.locator("output").inner_text().startswith("forum · word units")


def test_source_section_expands_to_four_answers(page):
    assert page.locator("#templates mark").first.inner_text() == BANNER
    source = page.locator("details.source", has_text=NAME)
    source.locator("summary").click()
    assert source.locator("> h3:visible").count() == 4
    assert source.locator("svg circle").count() > 0
    assert not has_horizontal_overflow(page)
