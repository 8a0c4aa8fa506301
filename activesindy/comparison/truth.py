"""What the true equations say about experiments, whatever a fit makes of them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from activesindy.campaign.structures import structures_for
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.data.schedule import Schedule
from activesindy.data.space import DesignSpace
from activesindy.equations.expressions import parse_with, spell, with_numbers
from activesindy.equations.flow import VectorField
from activesindy.equations.knowledge import Knowledge
from activesindy.equations.mechanism import Mechanism
from activesindy.equations.paths import simulate
from activesindy.information.dynamics import coefficients, field_of, summands
from activesindy.oracles import Simulator, Uniform
from activesindy.oracles.noise import Errors
from activesindy.systems import System

MOST_STEPS = 4096


def known_system(
    name: str, simulator: Simulator, space: DesignSpace, library: Knowledge, noise: Errors
) -> System | None:
    """A simulator as a system, if its equations are text, all their terms are candidates, and constants match by name.

    Otherwise a right model could differ from them in spelling alone, and would count as wrong.
    """
    if not isinstance(equations := simulator.dynamics, Mapping):
        return None
    simulator.wiring(space.state_names, space.control_names, space.measured_names)  # It refuses another space.
    values = simulator.constants
    true = {term for side in coefficients(equations, space.control_names, values).values() for term in side}
    for basis in (structure.basis for structure in structures_for(space, library)):
        candidates = {summand for term in basis.terms for summand in summands(with_numbers(term, values))}
        if set(basis.constants) <= set(values) and true <= candidates:
            sought = {constant: values[constant] for constant in basis.constants}
            variables, numbers = [*equations, *space.controls], {**values, **dict.fromkeys(sought)}
            sides, outputs, starts = (
                {key: spell(parse_with(str(text), variables, numbers)) for key, text in texts.items()}
                for texts in (equations, simulator.outputs, simulator.starts)
            )
            return System(name, sides, space, library, _by_sensor(noise, space), sought, outputs, starts)
    return None


def _by_sensor(noise: Errors, space: DesignSpace) -> Mapping[str, float]:
    """The standard deviations of Gaussian noise. Uniform noise has no Fisher information, and so gives none."""
    if isinstance(noise, Uniform | Mapping):
        return {} if isinstance(noise, Uniform) else noise
    return dict(zip(space.measured_names, np.resize(noise, len(space.measured_names)).tolist(), strict=True))


def true_field(system: System) -> VectorField:
    """The system's equations, compiled. A unit of a constant's coordinate is a relative change of 1."""
    space, equations = system.space, dict(system.equations)
    if not (system.constants or system.outputs or system.starts):
        return field_of({state: equations[state] for state in space.states}, space.control_names)
    ranges = {
        name: (value / math.e, value * math.e) if value > 0 else (2 * value, 0.0)
        for name, value in system.constants.items()
    }
    (structure,) = structures_for(space, Mechanism(equations, ranges, outputs=system.outputs, starts=system.starts))
    return VectorField(structure, structure.fixed)


def true_information(system: System, experiments: Sequence[Experiment]) -> Floats:
    """The Fisher information (n_experiments, k, k) of each experiment on the logarithms of the true coefficients.

    For a system with constants, it is the information on their logarithms. The true terms count as known. The initial
    value of a hidden state counts as known to within its input noise if the experiment sets it, and all other initial
    values are unknown. The result is NaN if a sensor has no noise or the run diverges.
    """
    field, space = true_field(system), system.space
    structure, noise = field.structure, np.array([system.noise.get(name, 0.0) for name in space.measured_names])
    columns = np.flatnonzero(structure.is_constant if structure.constants else field.values)
    size = len(columns)
    units = np.append(np.ones(len(structure.states)), np.where(structure.is_constant, 1.0, field.values)[columns])
    tolerance = 1e-6 * np.array([system.noise.get(state) or noise.min() for state in structure.states])
    information = np.full((len(experiments), size, size), np.nan)
    if noise.all():
        for matrix, experiment in zip(information, experiments, strict=True):
            run = Schedule.of(experiment)
            slopes = simulate(field, run, tolerance, MOST_STEPS).sensitivities(space.measured_names, columns)
            whitened = run.samples(slopes) * units / noise[:, None]
            known = {name: miss for name, miss in space.hidden_misses.items() if name not in experiment.sensors}
            misses = np.array([known.get(state, np.inf) if space.reset else np.inf for state in space.states])
            unknown = np.flatnonzero(misses)
            prior = np.eye(len(unknown), len(unknown) + size) / misses[unknown, None]
            kept = np.append(unknown, len(structure.states) + np.arange(size))
            whitened[:, np.isin(space.measured_names, experiment.unread)] = 0.0
            if np.isfinite(whitened).all():
                # The trailing block of R is what is left of the parameters' columns once the start has had its say.
                rows = np.vstack([prior, whitened[..., kept].reshape(-1, len(kept))])
                factor = np.linalg.qr(rows).R[len(unknown) :, len(unknown) :]
                matrix[:] = factor.T @ factor
    return information
