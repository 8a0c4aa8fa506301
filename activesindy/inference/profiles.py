"""Intervals of constants from the profile of the likelihood, which follows its skew."""

from dataclasses import dataclass, replace

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.structure import Structure
from activesindy.inference.posterior import Z_95, Posterior
from activesindy.inference.refits import Point, refits
from activesindy.inference.search import Solution

QUADRATIC = 0.03
"""A constant whose relative error is below this has a likelihood that is quadratic enough."""
MOST_REFITS = 12
"""An end that so many refits have not found is the end of the range."""
FIRST_STEP = 0.25
"""The longest first step, in half ranges."""
AIM, NEAR = 1.1, 1.3
"""An interval ends at the height 1. Steps aim at `AIM`, and the end is interpolated from a refit below `NEAR`."""
SHORT = 0.05
"""It is also interpolated over a step that is this share of the way, where the profile rises like a wall."""


def profiled(solution: Solution) -> Posterior:
    """The posterior with profile intervals for its shared constants, wherever they could differ from the Gaussian."""
    posterior, structure = solution.posterior, solution.estimate.structure
    if not structure.constants:
        return posterior
    intervals, skewed = np.tile([-1.0, 1.0], (structure.size, 1)), []
    intervals[posterior.support] = posterior.intervals
    for column, error in zip(posterior.support, posterior.errors, strict=True):
        constant = structure.parameters[column]
        if structure.is_constant[column] and constant.shared and not error * constant.relative_width <= QUADRATIC:
            skewed.append(column)
    if skewed:
        intervals[skewed] = _intervals(solution, skewed)
    return replace(posterior, profiled=intervals[structure.is_constant])


@dataclass(eq=False)
class Walk:
    """The way along one side of a profile. Its height is the root of the rise in cost, as a share of that at the end.

    A refit that is too high may only have lost the valley. So it counts only if it has converged and is close to one
    that is low enough, and otherwise the step is shortened.

    Attributes:
        structure: The equations.
        column: The place of the constant in θ.
        side: −1 or 1.
        inner: The farthest refit within the interval.
        ridge: (n_parameters,), how θ is expected to move with the constant from there.
        step: The length of the next step.
        height: The height of `inner`.
        covered: How far that is from the best fit.
        room: How far from it the last refit was that came out too high.
        end: The coordinate at which the interval ends, once that is known.
    """

    structure: Structure
    column: int
    side: int
    inner: Point
    ridge: Floats
    step: float
    height: float = 0.0
    covered: float = 0.0
    room: float = np.inf
    end: float | None = None

    @classmethod
    def beginning(cls, posterior: Posterior, best: Point, column: int, side: int) -> "Walk":
        """Along the ridge of the Gaussian posterior, as far as its interval reaches."""
        place, ridge = np.searchsorted(posterior.support, column), np.zeros(posterior.structure.size)
        ridge[posterior.support] = np.nan_to_num(posterior.covariance[place] / posterior.covariance[place, place])
        ridge[column], step = 1.0, float(np.fmin(AIM * Z_95 * posterior.errors[place], FIRST_STEP))
        return cls(posterior.structure, column, side, best, ridge, step)

    def start(self) -> Point:
        """Where the next refit begins."""
        step = min(self.step, 1 - self.side * self.inner.values[self.column])
        return self.inner._replace(
            values=self.structure.within_ranges(self.inner.values + self.side * step * self.ridge)
        )

    def advance(self, fit: Point) -> None:
        """Move on to a refit, and expect the ridge to go on as it came."""
        change = fit.values - self.inner.values
        self.inner, self.ridge = fit, change / change[self.column] if change[self.column] else self.ridge

    def record(self, fit: Point, height: float) -> None:
        """Take in the refit from `start`."""
        here, there = self.inner.values[self.column], fit.values[self.column]
        taken, climb = abs(there - here), height - self.height
        if height <= 1 and self.side * there >= 1 - 1e-12:
            self.inner, self.end = fit, self.side
        elif height <= 1:
            self.advance(fit)
            self.height, self.covered = height, self.covered + taken
            self.room = self.room - taken if self.room > 1.01 * taken else np.inf
            reach = self.room if self.room <= SHORT * self.covered else self.room * 0.6
            self.step = min(taken * (AIM - height) / max(climb, (AIM - height) / 3), reach)
        elif fit.converged and (height < NEAR or taken <= SHORT * self.covered):
            self.end = there if height >= NEAR else here + (there - here) * (1 - self.height) / climb
        else:
            share = np.clip((AIM - self.height) / climb, 0.2, 0.8) if fit.converged else 0.3
            self.room, self.step = taken, float(share * taken)


def _intervals(solution: Solution, columns: list[int]) -> Floats:
    """(len(columns), 2): all ends, which are sought side by side."""
    refit, posterior = refits(solution.estimate), solution.posterior
    walks = [Walk.beginning(posterior, refit.best, column, side) for column in columns for side in (-1, 1)]
    level, within = refit.best.cost, [posterior.best, refit.best.values]
    for _ in range(MOST_REFITS):
        if not (going := [walk for walk in walks if walk.end is None]):
            break
        held = np.array([walk.column for walk in going])
        for walk, fit in zip(going, refit([walk.start() for walk in going], held, level + 0.1), strict=True):
            rise = (fit.cost - level) / refit.threshold if np.isfinite(fit.cost) else np.inf
            walk.record(fit, float(np.sqrt(max(rise, 0.0))))
            within.append(walk.inner.values)
        for walk in walks:
            if any(walk.side * values[walk.column] >= 1 for values in within):
                walk.end = walk.side
    low, high = np.reshape([walk.side if walk.end is None else walk.end for walk in walks], (-1, 2)).T
    # What one profile has found to fit well enough lies in the interval of every constant.
    seen = np.array(within)[:, columns]
    return np.column_stack([np.minimum(low, seen.min(axis=0)), np.maximum(high, seen.max(axis=0))])
