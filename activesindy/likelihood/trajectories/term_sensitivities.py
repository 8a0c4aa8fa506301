"""What any further term in an equation would do to the residuals, without putting it on a tape.

A term g adds ∫ Φ(end, t) g(x(t), u, t) dt to the end of each interval, where Φ carries a change of the states forward.
Simpson's rule gives that from three values of g, so thousands of terms cost one linearisation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.basis import run
from activesindy.equations.flow import VectorField
from activesindy.likelihood.trajectories.linearisation import Linearisation

_CONSERVED = 1e-12


@dataclass(frozen=True, eq=False)
class TermSensitivities:
    """A linearisation, with the points at which a further term is to be evaluated."""

    linear: Linearisation  # its residuals and regressors go with those of `regressors`
    variables: Floats  # (3, n_rows, n_variables), the states and inputs at the start, middle and end of each interval
    times: Floats  # (3, n_rows)
    weights: Floats  # (3, n_rows, n_states, n_states), how a push at each of those points moves the interval's end

    @classmethod
    def of(cls, field: VectorField, linear: Linearisation) -> Self:
        """Along the intervals of a linearisation about this field, of data or of predicted runs."""
        intervals, finite, n = linear.intervals, linear.finite, len(field.structure.states)
        halves, clock = intervals.spans.ravel() / 2, field.system.clock
        points = np.repeat(field.averaged(intervals.arguments, intervals.parts).reshape(1, len(halves), -1), 3, axis=0)
        if field.structure.discrete:
            # A map's term acts once, at the start of the interval.
            weights = np.multiply.outer(np.outer([1.0, 0.0, 0.0], finite), np.eye(n))
            return cls(linear, points[..., :clock], points[..., clock], weights)
        points[..., clock] += np.outer([0, 1, 2], halves)
        points[1, :, :n], _ = field.advance(points[0], halves, intervals.tolerance)
        points[2, :, :n], second = field.advance(points[1], halves, intervals.tolerance)
        later = field.sensitivities(second, np.arange(0))[0]
        weights = np.array([linear.transitions, 4 * later, np.broadcast_to(np.eye(n), later.shape)])
        endless, lengths = np.isinf(halves), np.nan_to_num(halves / 3, posinf=1.0)
        if endless.any():
            # A term moves a steady state until the other terms make up for it.
            jacobians = np.nan_to_num(run(field.system.jacobian, points[2, endless], n * n)).reshape(-1, n, n)
            weights[:2, endless], weights[2, endless] = 0.0, np.linalg.pinv(-jacobians, rtol=_CONSERVED)
            points[..., clock] = np.where(np.isinf(points[..., clock]), linear.series.times, points[..., clock])
        usable = finite & np.isfinite(points[2].sum(axis=1) + later.sum(axis=(1, 2)))
        points[:, ~usable], weights[:, ~usable] = points[0, usable.argmax()], 0.0
        return cls(linear, points[..., :clock], points[..., clock], weights * lengths[:, None, None])

    def regressors(self, terms: Floats, equation: int) -> Floats:
        """(n_rows, n_observables, k): as `Linearisation.regressors`, for terms (3, n_rows, k) in one equation."""
        sensitivities = np.ascontiguousarray(self.weights[..., equation].transpose(1, 2, 0) @ terms.swapaxes(0, 1))
        return self.linear.whiten(sensitivities, sensitivities[:, :0].copy())

    def joint_regressors(self, terms: Floats) -> Floats:
        """The same for k changes (3, n_rows, n_states, k), each of which adds a term to every equation."""
        sensitivities = self.weights[0] @ terms[0] + self.weights[1] @ terms[1] + self.weights[2] @ terms[2]
        return self.linear.whiten(sensitivities, sensitivities[:, :0].copy())
