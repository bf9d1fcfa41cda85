"""Suggestions for a misspelled setting, field or source name."""

from collections.abc import Iterable

MAX_LISTED_NAMES = 30


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence with the closest of `known_names`, or a list of them if none is close."""
    from difflib import get_close_matches

    names = list(known_names)
    names_by_casefold = {known_name.casefold(): known_name for known_name in names}
    if matches := get_close_matches(name.casefold(), names_by_casefold, n=1):
        return f"Did you mean {names_by_casefold[matches[0]]!r}?"
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return f"The choices are: {', '.join(names[:MAX_LISTED_NAMES]) or 'none'}{suffix}."
