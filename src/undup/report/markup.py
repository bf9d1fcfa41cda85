"""HTML construction that escapes every string unless it is an instance of `Html`."""

import re
from collections.abc import Iterable
from html import escape

INVISIBLE_CHARACTERS = re.compile(
    r"[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
"""The pattern must also be valid in JavaScript: the page's script compiles it."""
_VOID_ELEMENTS = frozenset({"br", "input", "meta", "link"})


class Html(str):
    """Markup that is emitted unescaped. Concatenating or formatting it gives a plain `str`."""


Content = str | None | Iterable["Content"]


def escape_invisible(text: str) -> str:
    """Replace control characters, direction overrides and lone surrogates by `‹U+XXXX›`."""
    if text.isprintable():
        return text
    return INVISIBLE_CHARACTERS.sub(lambda match: f"‹U+{ord(match[0]):04X}›", text)


def join_html(*contents: Content) -> Html:
    return Html("".join(map(_render_content, contents)))


def render_tag(
    element: str, /, *contents: Content, **attributes: str | float | bool | None
) -> Html:
    """Render an element. The keyword `class_` gives `class`, and `aria_label` `aria-label`."""
    start_tag = element + "".join(
        _render_attribute(key, value)
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    if element in _VOID_ELEMENTS:
        return Html(f"<{start_tag}>")
    return Html(f"<{start_tag}>{join_html(contents)}</{element}>")


def render_name(name: str) -> Html:
    """Isolate a user-supplied `name`, so that its direction cannot reorder the adjacent text."""
    return render_tag("bdi", name, class_="name")


def render_enumeration(items: Iterable[Content]) -> Html:
    """Join `items` as "a, b and c"."""
    *others, last = map(_render_content, items)
    return Html(f"{', '.join(others)} and {last}" if others else last)


def _render_attribute(key: str, value: str | float | bool) -> str:
    escaped_value = "" if value is True else _escape_text(str(value))
    return f' {key.rstrip("_").replace("_", "-")}="{escaped_value}"'


def _escape_text(text: str) -> str:
    return escape(escape_invisible(text))


def _render_content(content: Content) -> str:
    if content is None:
        return ""
    if isinstance(content, str):
        return content if isinstance(content, Html) else _escape_text(content)
    return "".join(map(_render_content, content))
