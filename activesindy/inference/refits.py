"""Fits with one constant held, from which profiles are made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy.special import stdtrit

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.parameters import FLAT_PRIOR
from activesindy.inference.optimiser import Estimate, Prior, optimise
from activesindy.inference.posterior import Z_95
from activesindy.inference.trajectories.open_loop import Fits, descend, open_loop
from activesindy.likelihood.trajectories.shooting import Shooting

_STAGES, _STEPS = 3, 8
_STALLED = 0.2


class Point(NamedTuple):
    """A fit on a profile."""

    values: Floats  # (n_parameters,)
    cost: float  # −2 log of the likelihood and of any stated prior, up to a constant
    converged: bool
    latent: Any  # what else was fitted, such as the path


class Refits(Protocol):
    @property
    def best(self) -> Point:
        """The fit that holds nothing."""

    @property
    def threshold(self) -> float:
        """The rise of the cost at the ends of a 95% interval."""

    def __call__(self, starts: Sequence[Point], held: Ints, enough: float = -np.inf) -> list[Point]:
        """Fit all but one column of each start. A fit may stop once its cost is below `enough`."""


def refits(best: Estimate) -> Refits:
    """Open-loop runs where those are what was fitted, since they can follow a constant across its whole range."""
    shooting = open_loop(best)
    return _OpenLoop.about(shooting, best) if shooting else _Linearised(best)


@dataclass(frozen=True, eq=False)
class _OpenLoop:
    shooting: Shooting
    prior: Prior
    best: Point

    @classmethod
    def about(cls, shooting: Shooting, best: Estimate) -> Self:
        prior = Prior.of(best)
        # A prior that only keeps fits regular must not narrow an interval.
        prior = replace(prior, root=prior.root * np.where(_regularised(best), FLAT_PRIOR[1], 1.0))
        rough = cls(shooting, prior, Point(best.values, np.inf, False, shooting.first_states))
        return replace(rough, best=rough([rough.best], np.array([-1]))[0])

    @property
    def threshold(self) -> float:
        """Where the noise is estimated too, Student's t makes this exact for a linear model."""
        shooting, count = self.shooting, self.shooting.given.count
        spare = max(count - len(shooting.columns) - shooting.unknown_starts.sum(), 1)
        return Z_95**2 if shooting.all_stated else float(count * np.log1p(stdtrit(spare, 0.975) ** 2 / spare))

    def __call__(self, starts: Sequence[Point], held: Ints, enough: float = -np.inf) -> list[Point]:
        fits = Fits.at(np.array([each.values for each in starts]), np.array([each.latent for each in starts]))
        for _ in range(_STAGES):
            if not len(going := np.flatnonzero(~fits.converged)):
                break
            moved = descend(self.shooting, self.prior, fits.take(going), _STEPS, held[going], enough)
            moved.converged[fits.cost[going] - moved.cost < _STALLED] = True
            for table, part in zip(fits, moved, strict=True):
                table[going] = part
        return [*map(Point, fits.values, fits.cost, fits.converged, fits.starts)]


@dataclass(frozen=True, eq=False)
class _Linearised:
    estimate: Estimate
    threshold: float = Z_95**2

    @property
    def best(self) -> Point:
        return self._point(self.estimate, np.ones(len(_regularised(self.estimate)), dtype=bool))

    def __call__(self, starts: Sequence[Point], held: Ints, enough: float = -np.inf) -> list[Point]:
        usual, points = Prior.of(self.estimate), []
        for start, column in zip(starts, held, strict=True):
            free = usual.columns != column
            points.append(
                self._point(optimise(Estimate(start.latent, start.values), usual.over(free), steps=_STEPS), free)
            )
        return points

    def _point(self, fit: Estimate, fitted: Mask) -> Point:
        """With the penalties of the stated priors alone, given the parameters (k,) whose penalties the cost has."""
        usual = Prior.of(self.estimate)
        penalties = (usual.whitener @ (fit.values[usual.columns] - usual.mean)) ** 2
        cost = fit.cost - penalties[fitted].sum() + penalties[~_regularised(self.estimate)].sum()
        return Point(fit.values, float(cost), fit.converged, fit.likelihood)


def _regularised(best: Estimate) -> Mask:
    """(k,): which of the fitted parameters are constants with no stated prior."""
    structure, columns = best.structure, best.structure.fitted(best.values)
    return np.asarray(structure.is_constant[columns] & [structure.parameters[k].prior is None for k in columns])
