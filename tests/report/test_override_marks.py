import json

import pytest
from browser import FIREFOX
from samples import generate_text, write_jsonl

import undup

pytestmark = pytest.mark.skipif(FIREFOX is not None, reason="Playwright gets no download event")


def download_overrides(page, label):
    with page.expect_download() as event:
        page.get_by_role("button", name=label).click()
    assert event.value.suggested_filename == "overrides.jsonl"
    return [*map(json.loads, event.value.path().read_text("utf-8").splitlines())]


def test_marks_survive_filters_and_reload_and_are_downloaded(report_path, open_page, width):
    page = open_page(report_path, "#source=news", width=width)
    toggles = page.get_by_role("button", name="mark as wrong")
    assert not page.locator("#overrides-bar").is_visible()
    for index in (0, 1, 1):
        toggles.nth(index).click()
    page.select_option("#source", label="forms · 4.8%")
    page.fill("#search", "forms.jsonl:17")
    toggles.click()
    page.reload()
    assert toggles.get_attribute("aria-pressed") == "true"
    assert download_overrides(page, "Download 2 overrides") == [
        {"file": "news/news.jsonl", "row": 2, "action": "keep"},
        {"file": "forms/forms.jsonl", "row": 17, "action": "drop"},
    ]


def test_override_has_exact_file_name(tmp_path, open_page):
    name = f"{'x' * 220}\u202e.jsonl"
    undup.run(write_jsonl(tmp_path / name, [generate_text(1)] * 2), tmp_path / "out")
    page = open_page(tmp_path / "out/report.html")
    page.get_by_role("button", name="mark as wrong").click()
    assert download_overrides(page, "Download 1 override")[0]["file"] == name
