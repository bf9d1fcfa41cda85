"""Embedding of a page in a notebook's output cell."""

from html import escape


def render_notebook_iframe(page: str) -> str:
    """Wrap `page` in a sandboxed iframe, which isolates its styles and scripts."""
    return (
        f'<iframe title="undup" sandbox="allow-scripts" srcdoc="{escape(page)}" '
        'style="width:100%;height:760px;border:1px solid #8884;border-radius:8px"></iframe>'
    )
