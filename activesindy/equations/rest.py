"""Where hidden states begin if nothing says so: as if the plant had been held still at its sensors' values."""

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.chains import lengths_of, places
from activesindy.equations.flow import VectorField

_STEPS, _MOST_STEPS = 4, 40
_NUDGE = 1e-5


def at_rest(field: VectorField, readings: Floats, before: Floats, first: Floats) -> tuple[Floats, Floats]:
    """The states (batch, n_states) and inputs (batch, n_controls) at which no sensor moves or begins to.

    Args:
        field: Equations whose last states are `hidden`.
        readings: (batch, n_sensors), the other states.
        before: (batch, n_controls), the inputs until then. A NaN stands for whatever level would hold the plant.
        first: (batch, n_controls), a guess of those.
    """
    structure, count = field.structure, readings.shape[1]
    states = np.hstack([readings, np.tile([*structure.hidden.values()], (len(readings), 1))])
    chains, unknown = places(lengths_of(structure)), np.isnan(before)
    ends, linked = [chain[-1] for chain in chains], [place for chain in chains for place in chain[:-1]]

    def still(inputs: Floats) -> Floats:
        """(batch, n_sensors): the rates at the ends of the chains, once Newton's method has stopped the others."""
        for _ in range(_STEPS):
            rates = field.slope(states, inputs)[:, linked]
            states[:, count:] -= _step(field.jacobian(states, inputs)[:, linked, count:], rates)
        return field.slope(states, inputs)[:, ends]

    inputs, radius = np.where(unknown, first, before), np.ones((len(states), 1))
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS * bool(unknown.any())):
            rates, sizes = still(inputs), 1 + np.abs(inputs)
            slopes = np.dstack([still(inputs + _NUDGE * sizes * each) - rates for each in np.eye(inputs.shape[1])])
            step = _step(slopes * (unknown / (_NUDGE * sizes))[:, None], rates)
            # Where an input has no slope, as V² at 0, Newton's step has no bound.
            step /= np.maximum(np.abs(step / sizes).max(axis=1, keepdims=True) / radius, 1)
            nearer = np.linalg.norm(still(inputs - step), axis=1) < np.linalg.norm(rates, axis=1)
            inputs, radius = inputs - step * nearer[:, None], radius * np.where(nearer, 2, 0.25)[:, None]
            if np.all(np.abs(step) < _NUDGE**2 * sizes):
                break
        still(inputs)
    return states, inputs


def held_still(field: VectorField, readings: Floats, first: Floats) -> tuple[Floats, Floats]:
    """`at_rest` for one run with readings (n_sensors,), of whose inputs only the `first` (n_controls,) are known."""
    states, inputs = at_rest(field, readings[None], np.nan * first[None], first[None])
    return states[0], inputs[0]


def _step(slopes: Floats, errors: Floats) -> Floats:
    """(batch, k): the least-squares solution for slopes (batch, m, k) and errors (batch, m)."""
    finite = (np.nan_to_num(each, posinf=0.0, neginf=0.0) for each in (slopes, errors[..., None]))
    return np.asarray((np.linalg.pinv(next(finite)) @ next(finite))[..., 0])
