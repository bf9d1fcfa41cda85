"""The layout and labels that the corpus page and the study page share."""

from collections.abc import Sequence
from importlib.resources import files

from undup.report.markup import Content
from undup.report.page import Page, Section, render_page

CREDIT = (
    "These instruments follow “The Frame Is a Level”, a study by argszero "
    "(silicon-science-cs, issue 132)."
)
UNIT_NAMES = {"words": "word units", "bigrams": "character bigrams"}


def render_audit_page(headline: str, introduction: Content, sections: Sequence[Section]) -> str:
    assets = files("undup.audit.page")
    style, script = ((assets / name).read_text("utf-8") for name in ("audit.css", "audit.js"))
    return render_page(Page("frame audit", headline, introduction, sections, [style], [script]))
