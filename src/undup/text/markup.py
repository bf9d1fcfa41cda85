"""The visible text of HTML and Markdown, for `--strip-markup`."""

import re
from dataclasses import replace

from undup.config.rule import TokenizerOptions
from undup.errors import InputError
from undup.schemas.texts import Text, Texts

_INDENTATION = re.compile(r"^[ \t]+", re.MULTILINE)
_INVISIBLE_TAGS = ["script", "style", "template"]
_SEPARATING_ELEMENTS = (
    ":not(html, a, abbr, b, cite, code, del, em, font, i, ins, kbd, mark, s, small, span, strong, "
    "sub, sup, tt, u, wbr)"
)
"""A CSS selector for every element but those that can lie inside a token."""


def get_matched_text(text: Text, options: TokenizerOptions) -> Text:
    """Return what is tokenized under `options`: `text`, or the same without markup."""
    if not options.strip_markup:
        return text
    if isinstance(text, str):
        return strip_markup(text)
    return [(name, strip_markup(segment)) for name, segment in text]


def strip_markup_from_texts(texts: Texts) -> Texts:
    """Return the same documents and parts, with `strip_markup` applied to each segment."""
    segments = (
        str(texts.data[start:stop].data, "utf-8", "surrogatepass")
        for start, stop in zip(texts.starts.tolist(), texts.stops.tolist(), strict=True)
    )
    stripped = Texts.from_strings(map(strip_markup, segments))
    return replace(stripped, part_ids=texts.part_ids, segment_offsets=texts.segment_offsets)


def strip_markup(text: str) -> str:
    """Render `text` as Markdown, which may embed HTML, and return what a browser would show."""
    try:
        import cmarkgfm
        from selectolax.lexbor import LexborHTMLParser
    except ImportError as error:
        raise InputError(
            f"--strip-markup needs the package {error.name}: pip install cmarkgfm selectolax"
        ) from None

    # The parsers take only valid UTF-8, so each lone surrogate becomes "?".
    html = text.encode(errors="replace").decode().strip()
    # Markdown would escape the end of a comment or script that contains a blank line.
    if not (html.startswith("<") and html.endswith(">")):
        html = cmarkgfm.markdown_to_html_with_extensions(
            _INDENTATION.sub("", html),  # Indented HTML would be rendered as a code block.
            cmarkgfm.Options.CMARK_OPT_UNSAFE,  # Passes HTML through. It is only parsed.
            ["table", "strikethrough"],
        )
    tree = LexborHTMLParser(html)
    tree.strip_tags(_INVISIBLE_TAGS)
    for element in tree.css(_SEPARATING_ELEMENTS):
        element.insert_before("\n")
        element.insert_after("\n")
    return "\n".join(filter(None, map(str.strip, tree.text().splitlines())))
