"""The part of the rule that says which earlier documents a document is compared with.

It is stated on fingerprints, once for a document's n-grams and once for its anchors. One that at
most `max_rare_holders` earlier documents have is *rare*, and the others are *common*. A document is
eligible as a keeper if it lacks few enough of the rare ones, and either has enough of the rare ones
or is one of the first holders of enough common ones. That bounds every posting list that is read,
so a template's instances cost linear time. `docs/rule.md` states the same in prose.
"""

from typing import NamedTuple

from undup.kernels.jit import compile_helper
from undup.matching.parameters import FRACTION_TOLERANCE, MatchParameters, compute_min_overlap


class EligibilityRule(NamedTuple):
    max_rare_holders: int = 80
    first_holder_count: int = 2
    overlap_fraction: float = 2 / 5
    """Times the threshold: the fraction of a document's anchors that must be shared or common, and
    the fraction of its rare fingerprints that suffices."""
    common_divisor: int = 4
    """It suffices to be a first holder of one in this many of the common fingerprints..."""
    seed_count: int = 4
    """...or of any of this many with the fewest earlier holders."""


ELIGIBILITY_RULE = EligibilityRule()


@compile_helper
def _scale_count(count: int, fraction: float) -> int:
    return max(int(count * fraction + FRACTION_TOLERANCE), 1)


@compile_helper
def compute_max_missing(
    count: int, is_anchor: bool, parameters: MatchParameters, rule: EligibilityRule
) -> int:
    """Return how many of a document's `count` fingerprints may be rare and absent from a keeper."""
    if is_anchor:
        return count - _scale_count(count, rule.overlap_fraction * parameters.threshold)
    return count - compute_min_overlap(count, parameters)


@compile_helper
def compute_min_rare_overlap(
    rare_count: int, parameters: MatchParameters, rule: EligibilityRule
) -> int:
    return _scale_count(rare_count, rule.overlap_fraction * parameters.threshold)


@compile_helper
def compute_min_votes(common_count: int, rule: EligibilityRule) -> int:
    """Return of how many common fingerprints a keeper must be a first holder."""
    return max(common_count // rule.common_divisor, 1)
