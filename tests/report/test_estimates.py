"""The tables of what another setting would spare, and the sources to which a source loses."""

import pytest
from page_queries import get_card_sources, get_texts, has_horizontal_overflow, write_page
from samples import generate_text

import undup


def build_corpus():
    """Return texts and sources. Each drop has its own keeper, so the estimates are exact."""
    texts, sources = [], []
    # The document's source, its shared words of 100, the keeper's source and the keeper's words.
    pairs = [*[("a", 79, "a", 120)] * 3, ("a", 100, "books", 1100), ("b", 90, "books", 350)]
    for seed, (source, shared_count, keeper_source, keeper_length) in enumerate(pairs):
        suffix = generate_text(f"suffix {seed}", 100 - shared_count)
        texts += [
            generate_text(seed, keeper_length),
            f"{generate_text(seed, shared_count)} {suffix}",
        ]
        sources += [keeper_source, source]
    return texts, sources


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    texts, sources = build_corpus()
    return write_page(tmp_path_factory.mktemp("estimates"), texts, sources=sources, guard="off")


def get_rows(figure):
    return [row.locator("th, td").all_text_contents() for row in figure.locator("tr").all()]


def test_threshold_estimate_is_split_by_source_and_links_to_examples(page_path, open_page, width):
    page = open_page(page_path, width=width)
    figure = page.locator("figure", has_text="higher --threshold")
    assert get_rows(figure) == [
        ["Source", "0.8", "0.85", "0.9", "0.95", "1.0"],
        ["a", "3", "3", "3", "3", "3"],
        ["b", "0", "0", "1", "1", "1"],
        ["All sources", "3", "3", "4", "4", "4"],
    ]
    assert "75.0% of them in a" in figure.inner_text()
    assert figure.locator("tbody tr:last-child a").count() == 3
    figure.locator("tbody a").first.click()
    assert get_card_sources(page) == ["a"] * 3
    figure.locator("tfoot a").last.click()
    assert sorted(get_card_sources(page)) == [*"aaab"]
    assert not has_horizontal_overflow(page)


def test_max_ratio_estimate_matches_rerun_and_links_to_examples(page_path, open_page, width):
    page = open_page(page_path, width=width)
    figure = page.locator("figure", has_text="--max-ratio would spare")
    header, *_, totals = get_rows(figure)
    assert (header[1:], totals[1:]) == (["10", "3", "2"], ["1", "2", "2"])
    result = undup.dedup(*build_corpus(), guard="off", max_ratio=3)
    assert result.summary["total"]["dropped"] == 5 - 2
    figure.locator("tfoot a").first.click()
    assert get_texts(page, ".length") == ["100 words", "1,100 words"]


def test_source_names_keeper_sources_including_itself(page_path, open_page, width):
    page = open_page(page_path, "#source=a", width=width)
    assert "4 of 7 documents, 3 to itself and 1 to books." in page.locator("#status").inner_text()
    assert get_texts(page, "#sources tbody td:nth-child(5)") == [
        "books (100%)",
        "itself (75.0%)",
        "",
    ]


def test_page_of_few_sources_fills_sample(tmp_path, open_page, width):
    texts = [generate_text(index // 2, 12) for index in range(2400)]
    sources = ["abc"[index // 2 % 3] for index in range(2400)]
    page = open_page(write_page(tmp_path, texts, sources=sources), "#mixed=1", width=width)
    assert "Showing 1,000 sampled pairs" in page.locator("#status").inner_text()
