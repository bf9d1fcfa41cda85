"""Adapts the study's register and experiment design to one source of a user's corpus."""

import math
from itertools import product

import numpy as np
from numpy.random import Generator

from undup.audit.result_types import BlindBand
from undup.config.audit_settings import AuditSettings, Framing, InjectionDesign
from undup.kernels.arrays import I64

_MIN_REGISTER_UNITS, _MAX_REGISTER_UNITS = 27, 2_000
_LOW_PREVALENCES = (0.001, 0.003, 0.01, 0.03)
"""Added to the study's ladder, since a large source's blind band ends below its first step."""
_SHARE_FACTORS = (0.4, 2)
"""Applied to the study's θ of 0.05, these give its other values, 0.02 and 0.1."""
_SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]


def generate_register(set_sizes: I64, settings: AuditSettings, rng: Generator) -> str:
    """Return `settings.register`, or else a text of random words.

    The random text is long enough to make two unrelated documents of the median size eligible.
    """
    if settings.register is not None:
        return settings.register
    odds = settings.gates.dice / max(1 - settings.gates.dice, 1 / _MAX_REGISTER_UNITS)
    median_size = np.sort(set_sizes)[len(set_sizes) // 2]
    unit_count = min(max(math.ceil(median_size * odds), _MIN_REGISTER_UNITS), _MAX_REGISTER_UNITS)
    syllables = rng.choice(_SYLLABLES, (unit_count + settings.ngram - 1, 4))
    return " ".join(map("".join, syllables.tolist()))


def select_shown_prevalence(band: BlindBand) -> float:
    """Return the geometric midpoint of `band`. If it is empty, return a prevalence above it."""
    low, high = min(band["from"] or 1, 1), min(band["below"] or 1, 1)
    return float(f"{math.sqrt(low * high):.2g}") if low < high else min(float(f"{2 * high:.2g}"), 1)


def list_framings(framing: Framing) -> tuple[Framing, ...]:
    """Return `framing` with a looser and a stricter one, in ascending order of share."""
    shares = {min(float(f"{framing.share * factor:.6g}"), 1) for factor in _SHARE_FACTORS}
    return tuple(Framing(share, framing.minimum) for share in sorted({framing.share, *shares}))


def build_design(prevalence: float, register_size: int, settings: AuditSettings) -> InjectionDesign:
    """Extend the study's design with `prevalence`, `settings` and residues near `register_size`."""
    study, gates = InjectionDesign(), settings.gates
    residues = (register_size // 2, register_size, register_size + 1, 2 * register_size)
    return InjectionDesign(
        framings=list_framings(settings.framing),
        dices=tuple(sorted({*study.dices, gates.dice})),
        ladder=tuple(sorted({*study.ladder, *_LOW_PREVALENCES, prevalence})),
        ladder_residue=gates.residue,
        grid=tuple(sorted({*study.grid, prevalence})),
        residues=tuple(sorted({*study.residues, gates.residue, *residues} - {0})),
        pairs=settings.pairs,
        corpus_control=False,
    )
