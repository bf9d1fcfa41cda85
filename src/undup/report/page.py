"""The page template: one HTML file, whose content security policy allows only its inline code."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from undup.report.markup import Content, Html, join_html, render_tag


@dataclass(frozen=True)
class Section:
    element_id: str
    title: str
    body: Content
    navigation_label: str | None = None
    """Defaults to `title`."""


@dataclass(frozen=True)
class Page:
    product: str
    headline: str
    introduction: Content
    sections: Sequence[Section]
    styles: Sequence[str] = ()
    scripts: Sequence[str] = ()
    embedded_json: Html | None = None
    """The result of `embed_json`."""


def read_asset(name: str) -> str:
    return (files("undup.report") / "assets" / name).read_text("utf-8")


def embed_json(data: object) -> Html:
    """Serialize `data` into the script element `#data`.

    `<` is escaped so that no string can close the element, and lone surrogates are escaped because
    UTF-8 cannot encode them.
    """
    text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    text = text.encode("utf-8", "backslashreplace").replace(b"<", b"\\u003c").decode()
    return Html(f'<script type="application/json" id="data">{text}</script>')


def render_page(page: Page) -> str:
    style = "\n".join([read_asset("page.css"), read_asset("charts.css"), *page.styles])
    script = "\n".join([read_asset("page.js"), *page.scripts])
    security_policy = (
        f"default-src 'none'; style-src {_compute_csp_hash(style)}; "
        f"script-src {_compute_csp_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    head = render_tag(
        "head",
        render_tag("meta", charset="utf-8"),
        render_tag("meta", http_equiv="Content-Security-Policy", content=security_policy),
        render_tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        render_tag("title", f"{page.headline} · undup {page.product}"),
        render_tag("link", rel="icon", href="data:,"),
        render_tag("style", Html(style)),
    )
    headline = render_tag("h1", page.headline)
    body = render_tag(
        "body",
        _render_masthead(page),
        render_tag("header", headline, page.introduction, id="introduction", class_="introduction"),
        render_tag("main", map(_render_section, page.sections)),
        page.embedded_json,
        render_tag("script", Html(script), type="module"),
    )
    return f'<!doctype html>\n<html lang="en">{head}{body}</html>\n'


def render_paragraphs(*paragraphs: Content) -> Html:
    return render_tag("div", (render_tag("p", text) for text in paragraphs if text), class_="prose")


def render_definition_list(rows: Sequence[tuple[Content, Content]]) -> Html:
    """Render `(name, value)` rows, such as a run's settings."""
    items = (join_html(render_tag("dt", name), render_tag("dd", value)) for name, value in rows)
    return render_tag("dl", items, class_="definitions")


def render_key_metrics(metrics: Sequence[tuple[str, str]]) -> Html:
    """Render `(value, label)` pairs in large type."""
    cells = (
        render_tag("div", render_tag("b", value), render_tag("span", label))
        for value, label in metrics
    )
    return render_tag("div", cells, class_="key-metrics")


def _render_masthead(page: Page) -> Html:
    links = (
        render_tag("a", section.navigation_label or section.title, href=f"#{section.element_id}")
        for section in page.sections
    )
    brand = render_tag("span", render_tag("b", "undup"), " ", page.product, class_="brand")
    return render_tag("div", brand, render_tag("nav", links), class_="masthead")


def _render_section(section: Section) -> Html:
    heading = render_tag("h2", section.title)
    return render_tag("section", heading, section.body, id=section.element_id)


def _compute_csp_hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
