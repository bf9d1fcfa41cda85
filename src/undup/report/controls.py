"""The static elements of the decision browser: source picker, filters, legend and glossary."""

from undup.output.summary import Summary
from undup.report.estimates import MAX_RATIOS, THRESHOLD_PERCENTAGES
from undup.report.markup import Content, Html, escape_invisible, join_html, render_tag
from undup.report.number_formats import format_percent
from undup.report.overview import compute_drop_rate, rank_sources
from undup.report.page import render_definition_list
from undup.schemas.decisions import KINDS

CONTAINMENT_FILTERS = {
    "": "any",
    **{f"under-{percentage}": f"under {percentage}%" for percentage in THRESHOLD_PERCENTAGES},
    "from-90": "90% or more",
    "from-100": "100%",
}
RATIO_FILTERS = {"": "any", **{str(ratio): f"over {ratio} times" for ratio in MAX_RATIOS}}
_HIGHLIGHT_LABELS = {
    "lost": "lost",
    "saved": "saved",
    "added": "only in the keeper",
    "moved": "moved",
    "boilerplate": "boilerplate",
}
_KIND_DEFINITIONS = {
    "copy": "A copy has the same words as its keeper, in the same order.",
    "excerpt": "An excerpt is a word-for-word passage of its keeper.",
    "revision": "A revision and its keeper each have most of the other's text.",
    "overlap": "An overlap has most of its text in its keeper, which has much more.",
    "held": "A held document stays: a kept one has most of its text, but the guard found a "
    "difference that matters.",
}
_TERM_DEFINITIONS = {
    "containment": "The fraction of the document's n-grams that the keeper has.",
    "Jaccard": "The fraction of the two documents' n-grams that both have.",
    "novel words": "The document's distinct words that occur nowhere in the keeper.",
    "lost, saved": "Words of a dropped or held document that the keeper lacks at that position.",
    "only in the keeper": "Words of the keeper that the document lacks at that position.",
    "moved": "A passage that both have, at another position or another number of times.",
    "boilerplate": "A passage that is common in the corpus or in some source.",
    "evidence": "The words that the card's reason quotes.",
}


def render_controls(summary: Summary) -> Html:
    """The value of a source's option is its index in `rank_sources(summary)`."""
    source_options = {"all": "Every source, mixed"}
    for index, source in enumerate(rank_sources(summary)):
        drop_rate = format_percent(compute_drop_rate(summary["sources"][source]))
        # The name comes first, since typing in a select element matches the start of an option.
        source_options[str(index)] = f"{escape_invisible(source)} · {drop_rate}"
    kind_options = {"": "any", "dropped": "any drop"} | {kind: kind for kind in (*KINDS, "held")}
    search_input = render_tag(
        "input", id="search", type="search", placeholder="text or id", autocomplete="off"
    )
    fields = (
        _render_field("Source, by drop rate", _render_select("source", source_options)),
        _render_field("Kind", _render_select("kind", kind_options)),
        _render_field("Containment", _render_select("containment", CONTAINMENT_FILTERS)),
        _render_field("Keeper's length", _render_select("ratio", RATIO_FILTERS)),
        _render_field("Search", search_input),
    )
    legend = [render_tag("span", label, class_=name) for name, label in _HIGHLIGHT_LABELS.items()]
    legend.append(render_tag("mark", "evidence", class_="shared"))
    no_script_message = "The decisions need JavaScript; the rest of the page does not."
    return join_html(
        render_tag("div", fields, class_="toolbar"),
        render_tag("noscript", render_tag("p", no_script_message)),
        render_tag(
            "div",
            render_tag("p", id="status", aria_live="polite"),
            render_tag("p", legend, class_="highlight-legend", aria_label="Highlight colors"),
            class_="status",
        ),
        _render_glossary(),
        render_tag("p", id="notice", role="alert"),
        render_tag("div", id="cards"),
        render_tag("div", id="pagination", class_="pagination"),
        _render_shortcuts(),
        render_tag("p", id="overrides-bar", hidden=True),
    )


def _render_field(label: str, control: Html) -> Html:
    return render_tag("label", render_tag("span", label), control)


def _render_select(element_id: str, labels_by_value: dict[str, str]) -> Html:
    options = (render_tag("option", label, value=value) for value, label in labels_by_value.items())
    return render_tag("select", options, id=element_id)


def _render_keys(*keys: str) -> Content:
    return [(render_tag("kbd", key), " ") for key in keys]


def _render_shortcuts() -> Html:
    return render_tag(
        "p",
        (_render_keys("j", "k"), "next and previous decision · "),
        (_render_keys("n", "p"), "next and previous source · "),
        (_render_keys("o"), "open or close folds · "),
        (_render_keys("/"), "search. The URL always links to the view."),
        class_="shortcuts",
    )


def _render_glossary() -> Html:
    """card.js reads the definition of a kind from the element `term-<kind>`."""
    rows = [
        (
            term,
            render_tag(
                "span", definition, id=f"term-{term}" if term in _KIND_DEFINITIONS else None
            ),
        )
        for term, definition in (_KIND_DEFINITIONS | _TERM_DEFINITIONS).items()
    ]
    label = render_tag("summary", "What the kinds, measures and marks mean")
    return render_tag("details", label, render_definition_list(rows), class_="glossary")
