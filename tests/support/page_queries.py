"""Functions that write a decision browser, and that read its state through Playwright."""

import undup


def write_page(directory, texts, **options):
    undup.dedup(texts, **options).report(str(directory / "page.html"))
    return directory / "page.html"


def get_texts(page, selector):
    return page.locator(selector).all_text_contents()


def get_card_sources(page):
    return get_texts(page, ".side:first-child .origin .name")


def get_selected_source(page):
    return page.locator("#source option:checked").text_content()


def has_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
