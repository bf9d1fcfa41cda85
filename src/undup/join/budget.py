"""Limits on the work that the join spends on one document. One that reaches them is unproven.

They count postings and comparisons, never time or memory, so no result depends on the machine.
"""

from typing import NamedTuple

from undup.config.rule import Rule


class SearchBudget(NamedTuple):
    base_postings: int = 16_384
    """Postings that prefix filtering may read, plus `postings_per_ngram` for each n-gram."""
    postings_per_ngram: int = 64
    extra_postings: int = 64
    """Postings read beyond what completeness needs, to rule out chance matches."""
    max_list_length: int = 16_384
    truncated_list_length: int = 8
    """How many leading postings are read of a list that is too long to read completely."""
    max_candidates: int = 2048
    max_comparisons: int = 512
    """With how many kept candidates a document is compared."""
    max_compared_tokens: int = 200_000
    """Limits comparisons times the document's tokens, but not below `min_comparisons`."""
    min_comparisons: int = 16


def get_search_budget(rule: Rule) -> SearchBudget:
    """Without a guard the first containing keeper ends a search, so tokens are not limited."""
    guards = {rule.guard, *(rule.get_guard(source) for source in rule.sources)}
    return SearchBudget(max_compared_tokens=2**62) if guards == {"off"} else SearchBudget()
