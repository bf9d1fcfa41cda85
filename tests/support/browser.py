"""Fixtures that open pages in a headless browser. Import both, and use `open_page`.

The browser is Chromium, or the Firefox executable in $FIREFOX. Playwright's support for a stock
Firefox depends on both versions: 1.62 drives Firefox ESR 153, and 1.66 does not.
"""

import os
import shutil

import pytest

FIREFOX = os.environ.get("FIREFOX")
CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def headless_browser():
    playwright = pytest.importorskip("playwright.sync_api")
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    executable = FIREFOX or next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.skip("no Chromium on PATH or in $CHROMIUM")
    with playwright.sync_playwright() as driver:
        if FIREFOX:
            browser = driver.firefox.launch(executable_path=executable, channel="moz-firefox")
        else:
            browser = driver.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(headless_browser):
    """`open_page(path, "#fragment", width=390)` returns a Playwright page.

    A console message, a script error, a dialog or a request for another URL fails the test.
    """
    errors, pages = [], []

    def create_page(path, fragment="", width=1280, **options):
        page = headless_browser.new_page(
            viewport={"width": width, "height": 900}, offline=True, **options
        )
        page.set_default_timeout(20_000)
        url = path.as_uri()
        page.on(
            "request",
            lambda request: request.url.split("#")[0] == url or errors.append(request.url),
        )
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        pages.append(page)
        page.goto(url + fragment)
        return page

    yield create_page
    for page in pages:
        page.close()
    assert not errors
