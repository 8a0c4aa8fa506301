"""What a fit needs before it has a model: rough states, a first noise level, and scales."""

from dataclasses import dataclass, replace

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.basis import Basis
from activesindy.inference.objective import Estimate, Objective
from activesindy.likelihood.evidence import coefficient_scale
from activesindy.likelihood.trajectories.linearisation import Noise
from activesindy.likelihood.trajectories.series import Series, spread_of
from activesindy.likelihood.trajectories.weak import WeakForm, weak_form

SENSOR_FLOOR = 1e-5
"""No sensor is trusted beyond this share of its state's spread."""
EQUATION_FLOOR = 3e-5
"""No equation is trusted beyond this share of its rate of change, averaged over all the data."""
MOST_UNDEFINED = 0.05
"""A term that is undefined on a larger share of the rows is left out."""
_SPLINE_STEPS = 30


@dataclass(frozen=True, eq=False)
class Prepared:
    """The start of a fit.

    Attributes:
        objective: Its basis lacks the terms that are undefined on the data.
        blank: An estimate with only the fixed terms.
        weak: The weak form on its states.
    """

    objective: Objective
    blank: Estimate
    weak: WeakForm


def prepare(basis: Basis, series: Series) -> Prepared:
    """Read the scales off the data."""
    states = series.interpolated()
    sensor_floor = np.maximum(SENSOR_FLOOR * _spread(states), series.rounding())
    sensor = np.maximum(series.roughness(), sensor_floor)
    hidden = series.hidden
    # An equation with no free term, such as x' = x_t, holds by definition if it is all that ties a state to the data.
    defined: Mask = ~basis.free.any(axis=1) & np.any(basis.fixed * _bare_terms(basis, hidden), axis=1)
    if hidden.any():
        states, sensor = _with_velocities(basis, series, states, sensor, sensor_floor, defined)
        sensor_floor = np.where(hidden, sensor, sensor_floor)

    weak = weak_form(basis, series, states, sensor)
    slope = np.sqrt(np.mean(weak.slopes**2, axis=0))
    slope = np.maximum(slope, sensor / (series.step * len(series)))
    scale, undefined = term_scales(basis, series, states, slope)
    basis = replace(basis, free=basis.free & ~undefined) if undefined.any() else basis
    floor = Noise(sensor_floor, EQUATION_FLOOR * slope * np.sqrt(series.spans.sum()) * ~defined)
    objective = Objective(basis, series, _spread(states), slope, scale, floor)
    return Prepared(objective, Estimate(basis.fixed, states, objective.drifting(sensor, 0.0)), weak)


def term_scales(basis: Basis, series: Series, states: Floats, slope: Floats) -> tuple[Floats, Mask]:
    """The scale of each coefficient (n_states, n_terms), and the terms (n_terms,) that are too often undefined."""
    # Both ends of each link count, or a pulse would only ever meet the states from before it.
    rows = np.flatnonzero(series.linked)
    switching = np.any(series.controls[rows] != series.controls[rows + 1], axis=1)
    rows = np.union1d(rows[:: 1 + len(rows) // 2500], rows[switching][:2500])
    values = basis.evaluate(np.hstack([states[np.r_[rows, rows + 1]], series.controls[np.r_[rows, rows]]]))
    finite = np.abs(values) < 1e100
    values[~finite | (np.abs(values) < 1e-100)] = 0.0  # The square of a scale must not overflow.
    undefined = (1 - finite.mean(axis=0) > MOST_UNDEFINED) & ~basis.required.any(axis=0)
    return coefficient_scale(slope, values.mean(axis=0), values.std(axis=0)), undefined


def _spread(states: Floats) -> Floats:
    return spread_of(states.std(axis=0), states.mean(axis=0))


def _bare_terms(basis: Basis, hidden: Mask) -> Mask:
    """(n_terms,): the terms that are an unmeasured state by itself."""
    names = {name for name, unseen in zip(basis.states, hidden, strict=True) if unseen}
    return np.array([term.is_Symbol and term.name in names for term in basis.terms])


def _with_velocities(
    basis: Basis, series: Series, states: Floats, sensor: Floats, sensor_floor: Floats, positions: Mask
) -> tuple[Floats, Floats]:
    """Estimate unmeasured velocities as random walks, which makes each position a smoothing spline.

    Returns the states, and a noise level for each: a velocity's is that of one step's difference.
    """
    hidden = series.hidden
    spread = _spread(states)
    for values in (sensor, spread):
        values[hidden] = values[positions] / series.step
    floor = Noise(np.where(hidden, sensor, sensor_floor), 1e-4 * sensor / np.sqrt(series.step) * ~positions)
    objective = Objective(basis, series, spread, spread / series.step, np.ones(basis.shape), floor)
    linear = objective.linearise(
        Estimate(basis.fixed * positions[:, None], states, objective.drifting(sensor, 1))
    ).taut()
    for _ in range(_SPLINE_STEPS):
        linear = linear.with_likelier_noise(floor)
    sensor = linear.noise.sensor.copy()
    sensor[hidden] = sensor[positions] / series.step
    return states + linear.smoothed.deviations, sensor
