"""The checks of `fit` for what neither the filter nor the archive has a place for: dead times and faults of the rig.

A monitor cannot allow for these, so they stand against its model. The archive cannot show them either, so the stretch
of archived samples in which each input moved most is kept as a witness.
"""

from collections.abc import Iterator, Sequence
from dataclasses import fields

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.inference.optimiser import Estimate
from activesindy.inference.search import Candidate, Solution, choose_terms, search
from activesindy.inference.trajectories.dead_times import dead_time_findings
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.faults import weigh_faults
from activesindy.inference.trajectories.noise_moves import noisy_inputs
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.sensor_faults import SENSOR_FAULTS
from activesindy.streaming.regime import Setup

LIVELIER = 2.0
"""A witness is heard if an input moved so many times more in it than in the recent samples."""
BIASED = 1.0
"""Noise on the log of an input matters if it moves a coefficient by so many standard errors."""
_ODE_REMEDY = "Give a new monitor {} delayed by that time, with NaN readings wherever it then steps between samples"
_MAP_REMEDY = "Give a new monitor the earlier values of {}, up to that age, as further controls"


def rig_findings(best: Solution) -> Iterator[Finding]:
    """What the samples at hand show, given the best fit of a window. Each cause can pass for the later ones."""
    alone = _as_recording(best)
    read = search([alone], [noisy_inputs])[0].solution()
    shifts = np.abs(read.estimate.values - alone.estimate.values)[best.posterior.support]
    if np.any(shifts > BIASED * best.posterior.errors):
        for name, noise in read.estimate.structure.noisy_logs.items():
            message = (
                f"The logged values of {name} seem to have noise of {noise:.2g} that did not act on the system, which "
                "biases the coefficients. Pass the commanded values, or use fit, which allows for it."
            )
            yield Finding(Code.POSSIBLE_FAULT, "doubt", message, (name,))
    remedy = _MAP_REMEDY if best.estimate.structure.discrete else _ODE_REMEDY
    yield from [*dead_time_findings(read, remedy)] or _drifts(read)


def liveliest(setup: Setup, latest: Floats, witnesses: Sequence[Floats], weight: float = 1.0) -> tuple[Floats, ...]:
    """The tables of samples in which each input moves most. The latest has a weight, and the others are forgotten."""
    tables, first = (latest, *witnesses), 1 + len(setup.basis.states)
    ages = np.array([(latest[-1, 0] - each[-1, 0]) / np.median(np.diff(each[:, 0])) for each in witnesses])
    moves = np.array([np.sum(np.diff(each[:, first:], axis=0) ** 2, axis=0) for each in tables])
    weights = np.append(weight, np.exp(-ages / setup.memory))
    return tuple(tables[place] for place in np.unique(np.argmax(weights[:, None] * moves, axis=0)))


def _drifts(best: Solution) -> Sequence[Finding]:
    faulty, doubts = weigh_faults(best)
    if not (sensors := tuple(fault.subject for fault in faulty.noise.faults if fault.kind in SENSOR_FAULTS)):
        return doubts
    message = (
        f"The readings of {', '.join(sensors)} seem to drift, which biases the equations. Check the sensor against a "
        "reference, or use fit, which allows for it."
    )
    return [Finding(Code.POSSIBLE_FAULT, "doubt", message, sensors)]


def _as_recording(best: Solution) -> Candidate:
    """The fit of a window's recent samples alone, all with the same weight."""
    window = of_runs(best)
    recent = TrajectoryLikelihood(**{each.name: getattr(window, each.name) for each in fields(TrajectoryLikelihood)})
    return choose_terms(Estimate(recent, best.estimate.values))
