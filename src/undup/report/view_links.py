"""Links that set the decision browser's source and filters."""

from urllib.parse import urlencode

from undup.report.markup import Content, Html, escape_invisible, render_tag


def render_view_link(label: Content, source: str | None, **filters: str) -> Html:
    """Link to the cards of `source`, or of every source if it is None, that pass `filters`."""
    parameters = {"mixed": "1"} if source is None else {"source": escape_invisible(source)}
    return render_tag("a", label, href=f"#{urlencode(parameters | filters)}", class_="view-link")
