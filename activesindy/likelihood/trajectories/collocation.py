"""What any further reaction would do to the residuals of stiff equations, without putting it on a tape.

A rate g with the stoichiometry s adds ∫ Φ(end, t) s g(t) dt to the end of each interval. The two-stage Radau method
gives the weights of that integral. Unlike Simpson's rule it stays right where Φ decays within the interval.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.basis import run
from activesindy.equations.compiling import compiled
from activesindy.equations.flow import VectorField
from activesindy.likelihood.trajectories.linearisation import Linearisation

LARGE_MOVE = 0.3
"""An interval is split if a state moves by this share of its spread, and more finely if it is the first of a run."""
_CUTS = (np.array([0, 1.0]), np.array([0, 0.2, 0.55, 1]), np.append(0, np.geomspace(0.003, 1, 8)))
_NODES = np.array([1 / 3, 1])
_STAGES = np.array([[5 / 12, -1 / 12], [3 / 4, 1 / 4]])


@dataclass(frozen=True, eq=False)
class Collocation:
    """A linearisation, with the points at which a further rate is to be evaluated."""

    linear: Linearisation  # its residuals and regressors go with those of `regressors`
    arguments: Floats  # (n_points, n_arguments)
    rows: Ints  # (n_points,), the interval of each
    weights: Floats  # (n_points, n_states, n_states): how a push on each state there moves the interval's end

    @classmethod
    def of(cls, field: VectorField, linear: Linearisation) -> Self:
        """Along the intervals of a linearisation about this field, bent so that each ends on its path."""
        intervals, n = linear.intervals, len(field.structure.states)
        states, usable = intervals.arguments[:, :n], linear.finite & np.isfinite(intervals.spans)
        moving = np.any(np.abs(np.roll(states, -1, axis=0) - states) > LARGE_MOVE * linear.spread[:n], axis=1)
        kinds = moving * (1 + ~np.roll(linear.finite, 1))
        groups = [np.flatnonzero(usable & (kinds == kind)) for kind in range(len(_CUTS))]
        nodes = [(cuts[:-1, None] + np.outer(np.diff(cuts), _NODES)).ravel() for cuts in _CUTS]
        rows = np.concatenate([own.repeat(len(each)) for own, each in zip(groups, nodes, strict=True)])
        shares = np.concatenate([np.tile(each, len(own)) for own, each in zip(groups, nodes, strict=True)])

        arguments, elapsed = intervals.arguments[rows], shares * intervals.spans[rows]
        # A state that relaxes within the interval is left on its course. Otherwise slowing it down would seem to help.
        bends = linear.defects * np.minimum(np.abs(linear.transitions.diagonal(axis1=1, axis2=2)), 1.0)
        reached = field.advance(arguments, elapsed, intervals.tolerance)[0] - shares[:, None] * bends[rows]
        arguments[:, :n] = np.where(np.isnan(reached), arguments[:, :n], reached).clip(0)
        arguments[:, field.system.clock] += elapsed
        jacobians = np.nan_to_num(run(field.system.jacobian, arguments, n * n), posinf=0.0, neginf=0.0)
        parts = np.split(jacobians, np.cumsum([len(own) * len(each) for own, each in zip(groups, nodes, strict=True)]))
        weights = [
            _weights(part.reshape(len(own), len(cuts) - 1, 2, n, n), np.outer(intervals.spans[own], np.diff(cuts)))
            for own, cuts, part in zip(groups, _CUTS, parts, strict=False)
        ]
        return cls(linear, arguments, rows, np.ascontiguousarray(np.concatenate(weights).mT))

    def regressors(self, rates: Floats, changes: Floats) -> Floats:
        """(k, n_residuals): those of reactions with these rates (k, n_points) and stoichiometries (k, n_states)."""
        pushes = np.zeros((len(rates), *self.linear.defects.shape))
        _accumulate(self.weights, self.rows, rates, changes, pushes)
        sensitivities = np.ascontiguousarray(pushes.transpose(1, 2, 0))
        whitened = self.linear.whiten(sensitivities, sensitivities[:, :0].copy())
        return np.ascontiguousarray(whitened.reshape(self.linear.residuals.size, len(rates)).T)


def _weights(jacobians: Floats, steps: Floats) -> Floats:
    """(n_points, n, n), given the Jacobians (n_rows, n_steps, 2, n, n) at the nodes of steps (n_rows, n_steps)."""
    n, steps = jacobians.shape[-1], steps[..., None, None]
    coupling = np.einsum("ab,rsbij->rsaibj", _STAGES, jacobians).reshape(*steps.shape[:2], 2 * n, 2 * n)
    last = np.linalg.solve((np.eye(2 * n) - steps * coupling).mT, np.eye(2 * n)[:, n:]).mT
    last = last.reshape(*steps.shape[:2], n, 2, n)
    weights, transitions = np.einsum("rsiaj,ab->rsbij", last, _STAGES) * steps[..., None], last.sum(axis=3)
    for later in range(1, steps.shape[1]):
        weights[:, :later] = transitions[:, later, None, None] @ weights[:, :later]
    return np.asarray(weights.reshape(-1, n, n))


@compiled
def _accumulate(weights: Floats, rows: Ints, rates: Floats, changes: Floats, pushes: Floats) -> None:
    """Add what each reaction does to each interval's end to `pushes` (k, n_rows, n_states)."""
    n = changes.shape[1]
    for column in range(len(rates)):
        for pushed in range(n):
            for point in range(len(rows) if changes[column, pushed] else 0):
                size, row = changes[column, pushed] * rates[column, point], rows[point]
                for state in range(n):
                    pushes[column, row, state] += size * weights[point, pushed, state]
