"""Stratified sampling of documents, for the instruments that cannot process a whole corpus."""

from dataclasses import dataclass

import numpy as np

from undup.config.audit_settings import AuditSettings
from undup.kernels.arrays import I32, I64

MAX_SAMPLED_CHARACTERS = 20_000
"""A sampled document is truncated to this length."""
SAMPLE_BYTES_PER_CHARACTER = 20
"""The memory that the instruments need for a sample of ordinary text."""
_TOTAL_CHARACTER_BUDGET = 10_000_000
"""Divided equally among the strata, and scaled with `--sample`."""
_MIN_STRATUM_DOCUMENTS = 20
"""A stratum gets this many documents even if they exceed its budget."""


@dataclass(frozen=True)
class StratifiedSample:
    """`texts` is grouped by source, each in the order in which documents become carriers."""

    texts: list[str]
    source: I32
    other_texts: list[str]
    """One sample of all the sources beyond `--max-sources`."""


def sample_stratum(
    documents: I64, character_counts: I32, stratum_count: int, settings: AuditSettings
) -> I64:
    """Draw up to `settings.sample` of `documents`, within the stratum's character budget."""
    sample_size = min(settings.sample, len(documents))
    if settings.carriers == "first":
        drawn = documents[:sample_size]
    else:
        rng = np.random.default_rng([settings.seed, *documents[:1]])
        drawn = rng.choice(documents, sample_size, replace=False)
    budget = _TOTAL_CHARACTER_BUDGET * settings.sample / AuditSettings.sample / stratum_count
    cumulative_lengths = np.minimum(character_counts[drawn], MAX_SAMPLED_CHARACTERS).cumsum()
    fitting_count = int(cumulative_lengths.searchsorted(budget, "right"))
    return drawn[: max(fitting_count, _MIN_STRATUM_DOCUMENTS)]
