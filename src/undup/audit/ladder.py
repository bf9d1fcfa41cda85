"""The ladder: fires at each level, as the prevalence of an injected register increases."""

from collections.abc import Iterator

from numpy.random import Generator

from undup.audit.injection import InjectionExperiment
from undup.audit.result_types import LadderRow, PairSampling


def compute_ladder(experiment: InjectionExperiment, rng: Generator) -> list[LadderRow]:
    """Pairs are drawn from the carriers or, if there are fewer than two, from the whole source."""
    prevalences = experiment.design.ladder
    return [row for prevalence in prevalences for row in _iterate_rows(experiment, prevalence, rng)]


def _iterate_rows(
    experiment: InjectionExperiment, prevalence: float, rng: Generator
) -> Iterator[LadderRow]:
    injection = experiment.inject_register(prevalence)
    sampling: PairSampling = "affected" if injection.carrier_count >= 2 else "source"
    for framing, scores in experiment.score_sample(injection, sampling, rng).items():
        for min_dice in experiment.design.dices:
            [counts] = scores.count_fires_by_residue(min_dice, [experiment.design.ladder_residue])
            yield {
                "prevalence": prevalence,
                "frame_share": framing.share,
                "dice": min_dice,
                "carriers": injection.carrier_count,
                "sampling": sampling,
                **counts.to_row(),
            }
