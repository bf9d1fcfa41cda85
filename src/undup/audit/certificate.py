"""The certificate: whether the dilution law predicts when the corpus frame misses a register."""

import numpy as np

from undup.audit.dilution import compute_blind_band
from undup.audit.document_frequency import compute_frame_thresholds
from undup.audit.injection import InjectionExperiment
from undup.audit.result_types import (
    Certificate,
    CertificateCell,
    PrevalenceBracket,
    select_matching_rows,
)
from undup.config.audit_settings import Framing


def compute_certificate(experiment: InjectionExperiment) -> Certificate:
    """The prediction holds only if the register's units are not already in the corpus frame."""
    design = experiment.design
    cells = [
        _compute_cell(experiment, framing, prevalence)
        for framing in design.framings
        for prevalence in design.ladder
    ]
    return {
        "cells": cells,
        "agreements": sum(cell["predicted_hidden"] == cell["observed_hidden"] for cell in cells),
        "brackets": [_compute_bracket(experiment, framing, cells) for framing in design.framings],
    }


def _compute_cell(
    experiment: InjectionExperiment, framing: Framing, prevalence: float
) -> CertificateCell:
    injection = experiment.inject_register(prevalence)
    min_frequency = compute_frame_thresholds(framing, np.array([experiment.sizes.corpus]))[0]
    return {
        "frame_share": framing.share,
        "prevalence": prevalence,
        "predicted_hidden": bool(injection.corpus_carrier_count < min_frequency),
        "observed_hidden": not injection.frequencies.is_in_corpus_frame(framing).any(),
        "in_source_frame": bool(injection.frequencies.is_in_source_frame(framing).all()),
    }


def _compute_bracket(
    experiment: InjectionExperiment, framing: Framing, cells: list[CertificateCell]
) -> PrevalenceBracket:
    framing_cells = select_matching_rows(cells, frame_share=framing.share)
    hidden = [cell["prevalence"] for cell in framing_cells if cell["observed_hidden"]]
    visible = [cell["prevalence"] for cell in framing_cells if not cell["observed_hidden"]]
    return {
        "frame_share": framing.share,
        "critical": compute_blind_band(experiment.sizes, experiment.source, framing)["critical"],
        "last_hidden": max(hidden, default=None),
        "first_visible": min(visible, default=None),
    }
