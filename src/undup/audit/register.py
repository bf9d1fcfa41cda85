"""Runs every instrument that injects a register into one source."""

from numpy.random import Generator

from undup.audit.certificate import compute_certificate
from undup.audit.copy_controls import run_copy_controls
from undup.audit.gates import DocumentCollection
from undup.audit.grid import compute_grid
from undup.audit.injection import InjectionExperiment
from undup.audit.ladder import compute_ladder
from undup.audit.result_types import RegisterResult
from undup.config.audit_settings import Gates, InjectionDesign
from undup.kernels.arrays import U64


def run_register_instruments(
    members: DocumentCollection,
    register: U64,
    design: InjectionDesign,
    gates: Gates,
    rng: Generator,
) -> RegisterResult:
    experiment = InjectionExperiment(members, register, design)
    return {
        "register_units": len(register),
        "ladder": compute_ladder(experiment, rng),
        "certificate": compute_certificate(experiment),
        "grid": compute_grid(experiment, rng),
        "copy_controls": run_copy_controls(members, design.framings, gates, rng),
    }
