"""Equations to first order about one point, in the form that control design takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.equations.flow import VectorField
from activesindy.equations.simulation import ordered


class StateSpace(NamedTuple):
    """δx′ = A·δx + B·δu and δy = C·δx + D·δu, for small deviations from an operating point.

    With no controls, B and D have one column of zeros, since python-control refuses some systems that have none.
    """

    A: Floats  # (n_states, n_states)
    B: Floats  # (n_states, n_controls)
    C: Floats  # (n_outputs, n_states)
    D: Floats  # (n_outputs, n_controls)


class DiscreteStateSpace(NamedTuple):
    """The same for a map, whose δx′ is the next row's δx. `dt` tells python-control so."""

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    dt: bool = True


def state_space(
    field: VectorField, outputs: Sequence[str], state: ArrayLike, controls: ArrayLike, time: float
) -> StateSpace | DiscreteStateSpace:
    """Differentiate a field, and some of its states or outputs, at a state (n_states,) and controls (n_controls,)."""
    structure, basis, n = field.structure, field.basis, len(field.basis.states)
    point = np.append(_point(state, basis.states, "state"), _point(controls, basis.inputs, "controls"))
    # The tape differentiates by states alone, so each input becomes a state that does not move.
    joint = replace(structure, states=basis.variables, inputs=(), starts={})
    field = VectorField(joint, field.values)
    rates, sensed = field.jacobian(point, times=time)[:n], np.eye(len(point))
    if joint.outputs:
        sensed = np.vstack([sensed, field.expand_sides(field.arguments(point[None], time), np.arange(0)).by_state[0]])
    sensed = sensed[[joint.observables.index(name) for name in outputs]]
    for name, row in zip([*basis.states, *outputs], [*rates, *sensed], strict=True):
        if not np.isfinite(row).all():
            raise ValueError(f"The equation for {name} has no finite slope at this point.")
    whole = np.pad(np.vstack([rates, sensed]), ((0, 0), (0, int(not basis.inputs))))
    kind = DiscreteStateSpace if structure.discrete else StateSpace
    return kind(whole[:n, :n], whole[:n, n:], whole[n:, :n], whole[n:, n:])


def _point(values: ArrayLike, names: tuple[str, ...], what: str) -> Floats:
    point = np.atleast_1d(ordered(values, names, what))
    if point.shape != (len(names),) or not np.isfinite(point).all():
        raise ValueError(f"{what} must be one finite number for each of ({', '.join(names)}), not {values!r}.")
    return point
