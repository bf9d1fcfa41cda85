"""The grid: induced fires for every frame share, Dice threshold, residue and sampling rule."""

from collections.abc import Iterator
from typing import get_args

from numpy.random import Generator

from undup.audit.gates import GateScores
from undup.audit.injection import InjectionExperiment
from undup.audit.result_types import GridCell, GridResult, PairSampling, TrialParameters
from undup.config.audit_settings import FRAME_LEVELS, InjectionDesign


def compute_grid(experiment: InjectionExperiment, rng: Generator) -> GridResult:
    """Also count the cells that induce fires although their residue exceeds the register's size.

    That count should be 0, but natural overlap plus the register can reach the residue.
    """
    cells: list[GridCell] = []
    for prevalence in experiment.design.grid:
        injection = experiment.inject_register(prevalence)
        for sampling in get_args(PairSampling):
            if sampling == "affected" and injection.carrier_count < 2:
                continue
            for framing, scores in experiment.score_sample(injection, sampling, rng).items():
                trial = TrialParameters(
                    prevalence=prevalence, sampling=sampling, frame_share=framing.share
                )
                cells += _iterate_cells(trial, scores, experiment.design)
    above_register = [cell for cell in cells if cell["residue"] > len(experiment.register)]
    return {
        "cells": cells,
        "beyond_register": len(above_register),
        "induced_beyond_register": sum(cell["induced"] > 0 for cell in above_register),
    }


def _iterate_cells(
    trial: TrialParameters, scores: GateScores, design: InjectionDesign
) -> Iterator[GridCell]:
    for min_dice in design.dices:
        residues = scores.get_eligible_residues(min_dice)
        max_none, max_corpus, max_source = (
            residues.max(axis=1).tolist() if residues.size else [None] * len(FRAME_LEVELS)
        )
        fire_counts = scores.count_fires_by_residue(min_dice, design.residues)
        for min_residue, counts in zip(design.residues, fire_counts, strict=True):
            yield {
                **trial,
                "dice": min_dice,
                "residue": min_residue,
                **counts.to_row(),
                "largest_residue_none": max_none,
                "largest_residue_corpus": max_corpus,
                "largest_residue_source": max_source,
            }
