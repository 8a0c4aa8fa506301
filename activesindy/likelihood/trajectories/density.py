"""The normalised density of readings, by which fits are compared with those of other programs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.trajectory import Trajectory
from activesindy.equations.structure import Structure
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.linearisation import Linearisation
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series

ACCURACIES = (1e-4, 1e-2, 1.0)
"""The tolerances that are tried in turn, against that of a fit."""


@np.errstate(all="ignore")
def log_likelihood(structure: Structure, values: Floats, names: Sequence[str], runs: Sequence[Trajectory]) -> float:
    """The log density of readings on the open-loop runs under θ (n_parameters,); −inf if one diverges.

    The columns of the runs have these `names`. A start that is not known is taken from the first readings, and a
    deviation that is not stated is the likeliest.
    """
    rough = prepare(structure, Series.of(names, runs, split=False), values)
    path = rough.path(values)
    return open_loop(prepare(structure, rough.series, values, np.where(np.isfinite(path), path, rough.states)), values)


def open_loop(likelihood: TrajectoryLikelihood, values: Floats) -> float:
    """The log density on the free runs from the first states of a likelihood's path; −inf if one diverges."""
    noise = NoiseLevels(np.minimum(likelihood.noise.sensor, 0.03 * likelihood.spread), likelihood.floor.process)
    for accuracy in ACCURACIES:
        if linear := replace(likelihood, noise=replace(noise, sensor=accuracy * noise.sensor)).shoot(values):
            return normalised(linear, linear.path_deviance())
    return -np.inf


def normalised(linear: Linearisation, deviance: float) -> float:
    """The log density that a deviance of a linearisation stands for."""
    return float(-(deviance + linear.series.measured.sum(axis=0) @ np.log(2 * np.pi * linear.spread**2)) / 2)
