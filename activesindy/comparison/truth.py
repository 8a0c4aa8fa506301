"""What the true equations say about experiments, whatever a fit makes of them."""

from collections.abc import Sequence

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.equations.flow import VectorField
from activesindy.information.dynamics import Flow
from activesindy.oracles.piecewise import timeline
from activesindy.systems import System

MOST_STEPS = 4096


def true_field(system: System) -> VectorField:
    """The system's equations, compiled."""
    return Flow.of(system.equations, dict.fromkeys(system.space.controls, 0.0)).field


def true_information(system: System, experiments: Sequence[Experiment]) -> Floats:
    """The Fisher information (n_experiments, k, k) of each experiment on the logarithms of the true coefficients.

    The true terms count as known and each start as unknown. It is NaN if a sensor is exact or the run diverges.
    """
    field = true_field(system)
    noise = np.array([system.noise.get(state, 0.0) for state in system.space.states])
    size = np.count_nonzero(field.coefficients)
    information = np.full((len(experiments), size, size), np.nan)
    if noise.all():
        for matrix, experiment in zip(information, experiments, strict=True):
            whitened = (_sensitivities(field, experiment, 1e-6 * noise) / noise[:, None]).reshape(-1, len(noise) + size)
            if np.isfinite(whitened).all():
                # The trailing block of R is what is left of the coefficients' columns once the start has had its say.
                factor = np.linalg.qr(whitened).R[len(noise) :, len(noise) :]
                matrix[:] = factor.T @ factor
    return information


def _sensitivities(field: VectorField, experiment: Experiment, tolerance: Floats) -> Floats:
    """The derivatives (n_samples, n_states, n_states + k) of the states by the start and the log-coefficients."""
    times, sampled = timeline(experiment)
    controls, columns, n = experiment.control(times), np.flatnonzero(field.coefficients), len(experiment.start)
    arguments = field.begun(field.basis.states, experiment.start[None], times[None], controls[None])
    links = field.trace(arguments, np.diff(times)[None], tolerance, MOST_STEPS)
    states, (transitions, effects) = links.arguments[0, :, :n], field.sensitivities(links, columns)
    transitions, effects = transitions[:-1], effects[:-1]
    chain = [np.eye(n, n + len(columns))]
    for transition, effect in zip(transitions, effects * field.coefficients.flat[columns], strict=True):
        chain.append(transition @ chain[-1] + np.hstack([np.zeros((n, n)), effect]))
    return np.where(np.isfinite(states)[..., None], chain, np.nan)[sampled]
