"""Where the data could not have refuted a model, and what an experiment is worth for trying to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, eigh, solve_triangular

from activesindy.acquisition.fisher.criteria import Aim, Criterion
from activesindy.acquisition.fisher.matrices import Rollouts
from activesindy.acquisition.search.cube import sobol_points
from activesindy.acquisition.search.failures import FailureMap
from activesindy.acquisition.search.region import Region
from activesindy.acquisition.search.safety import stays_safe
from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.findings import Code, Finding
from activesindy.data.space import DesignSpace
from activesindy.equations.flow import VectorField
from activesindy.equations.structure import Structure
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.gaussian import prior_precision
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.discrepancy import Discrepancy
from activesindy.likelihood.trajectories.preview import Preview, RunRegression
from activesindy.likelihood.trajectories.term_sensitivities import TermSensitivities

PROBES = 16
"""How many experiments stand for the whole space."""
UNKNOWN_SHARE = 0.25
"""An experiment is covered once the data leave this share of what a discrepancy would do to its readings."""
CURVED_SHARE = 0.1
"""The share for a model with a power of an input, which can pass through a few levels of almost any response."""
DIRECTIONS = 10
"""The next experiment aims at this many of the least tested directions."""
UNEVEN = 0.1
"""Samples are uneven if the intervals vary by this share of their mean."""


@dataclass(frozen=True, eq=False)
class Coverage:
    """How well the data would predict each experiment of a space if the equations lacked a smooth term."""

    preview: Preview  # runs the experiments
    values: Floats  # θ
    prior: Discrepancy  # the Gaussian-process prior of the discrepancy δ
    columns: Ints  # (k,), the fitted parameters that all runs share
    root: Floats  # (k + prior.size, m), a root of their joint posterior covariance with the discrepancy's weights
    probes: Floats  # (n, dimension), the experiments
    information: Floats  # (n, k + prior.size, k + prior.size), that of each, against the variance that is tolerated
    gaps: Floats  # (n,), the variance of each one's predicted readings, against the same
    aliased: bool  # whether the sample times could have been uneven, but never were

    @classmethod
    def of(cls, space: DesignSpace, best: Solution, worked: Floats, failed: Floats) -> Self | None:
        """Given the points (n, dimension) at which the rig worked and failed. None if no run can be predicted."""
        fitted, values, structure = of_runs(best), best.posterior.best, best.estimate.structure
        preview = Preview.of(space, fitted)
        with np.errstate(all="ignore"):
            if not len(probes := _probes(preview, values, worked, failed)):
                return None
            prediction, count = preview.predict(values, probes), len(structure.basis.variables)
            prior = Discrepancy.over(fitted, prediction.intervals.arguments[..., :count].reshape(-1, count))
            columns = structure.fitted(values)
            information, _ = prior.normal_equations(fitted, values, columns)
            root = _covariance_root(information)
            root[: len(columns)] *= PRIOR_WIDTH * fitted.scale[columns, None]
            shared = structure.shared[columns]
            root, columns = root[np.append(shared, np.ones(prior.size, dtype=bool))], columns[shared]
            runs = preview.regression(values, prediction, columns)
            rows = np.dstack([runs.regressors, runs.by_run(prior.regressors(_terms(values, runs)))])
            rows[~np.isfinite(rows)] = 0.0
        # What lies within the noise of one experiment is as well known as that experiment could make it.
        readings, information = np.isfinite(prediction.readings).sum(axis=(1, 2)), rows.mT @ rows
        share = CURVED_SHARE if _has_power_of_input(structure, values) else UNKNOWN_SHARE
        tolerated = share**2 * np.einsum("nii->ni", information)[:, len(columns) :].sum(axis=1) + readings
        information /= tolerated[:, None, None]
        gaps = np.tensordot(information, root @ root.T)
        aliased = bool(space.clock.dimension) and not any(_is_uneven(run.times) for run in fitted.series.runs)
        return cls(preview, values, prior, columns, root, probes, information, gaps, aliased)

    def findings(self) -> list[Finding]:
        """What keeps the model from being settled."""
        found, space = [], self.preview.space
        if self.gaps.max() > 1:
            settings = space.bounds[0] + self.probes[self.gaps.argmax()] * np.ptp(space.bounds, axis=0)
            knobs = space.starts.free.sum() + space.segments * space.inputs.free.sum()
            named = list(zip(space.axes[:knobs], settings, strict=False))
            where = ", ".join(f"{axis} = {value:.3g}" for axis, value in named[:6]) + (", …" if named[6:] else "")
            message = "The data do not yet rule out a missing term throughout the design space"
            found.append(Finding(Code.UNTESTED, "doubt", f"{message}{where and ', least of all near '}{where}."))
        if self.aliased:
            message = "All samples so far were evenly spaced, so a faster oscillation could be aliased."
            found.append(Finding(Code.EVEN_SAMPLES, "doubt", message))
        return found

    def refutation(self, rollouts: Sequence[Rollouts], weight: float) -> Aim:
        """The aim of closing the widest gaps. If other aims have `rollouts` of this model, it reads those."""
        variance = self.root.T @ np.tensordot(self.gaps / np.sum(self.gaps**2), self.information, 1) @ self.root
        shares, axes = eigh(variance, subset_by_index=(max(len(variance) - DIRECTIONS, 0), len(variance) - 1))
        same = (each for each in rollouts if np.array_equal(each.values, self.values))
        runs = next(same, Rollouts(self.preview, self.values, self.columns))
        return Aim(Refutation(shares), partial(self.information_along, self.root @ axes, runs), weight)

    def information_along(self, directions: Floats, runs: Rollouts, points: Floats) -> Floats:
        """(n, m, m): that of the runs at points (n, dimension) on changes (k + prior.size, m); NaN if one diverges."""
        regression, count = runs.regression(prediction := runs.predict(points)), len(self.columns)
        rows = regression.by_run(self.prior.regressors(_terms(self.values, regression), directions[count:]))
        rows += regression.regressors @ (np.equal.outer(runs.columns, self.columns) @ directions[:count])
        if self.aliased:
            rows[~_is_uneven(self.preview.space.settings(points).times)] = 0.0
        return np.where(prediction.diverged[:, None, None], np.nan, rows.mT @ rows)


@dataclass(frozen=True, eq=False)
class Refutation(Criterion):
    """−log of the share of the probes' variance that would remain, with the least tested ones counting most."""

    shares: Floats  # (size,), how much of it each of the independent changes of θ and δ that matter most makes up

    @property
    def size(self) -> int:
        return len(self.shares)

    def describe(self, gain: float) -> str:
        return "It tries to refute the model where the data constrain a missing term least."

    def __call__(self, information: Floats) -> Floats:
        remaining = np.linalg.inv(np.eye(self.size) + information).diagonal(axis1=-2, axis2=-1)
        return np.asarray(-np.log(np.maximum(1 - (1 - remaining) @ self.shares, 1e-12)))


def _probes(preview: Preview, values: Floats, worked: Floats, failed: Floats) -> Floats:
    """Experiments all over the space, less those that are forbidden, unsafe, likely to fail or beyond the model."""
    space, rng = preview.space, np.random.default_rng(0)
    points = Region.of(space).repaired(space.evenly_timed(sobol_points(4 * PROBES, space.dimension, rng)))
    if len(failed) and len(points):
        points = FailureMap.learn(failed, worked, rng).as_filter(points)(points)
    if not len(points := points[: None if space.safe else PROBES]):
        return points
    prediction = preview.predict(values, points)
    states = prediction.intervals.arguments[..., [preview.structure.states.index(name) for name in space.states]]
    credible = np.isfinite(prediction.readings[:, -1]).any(axis=1)
    return points[credible & stays_safe(space, states)][:PROBES]


def _terms(values: Floats, runs: RunRegression) -> TermSensitivities:
    return TermSensitivities.of(VectorField(runs.linear.structure, values), runs.linear)


def _covariance_root(information: Floats) -> Floats:
    """A root of the posterior covariance of standard normal parameters, given the information on them."""
    factor, _ = cho_factor(information + prior_precision(information, 1e-11))
    return np.asarray(solve_triangular(factor, np.eye(len(factor))))


def _has_power_of_input(structure: Structure, values: Floats) -> bool:
    kept = compress(structure.terms, structure.free & (values != 0))
    powers = (power for term in kept for power in term.rate.as_powers_dict().items())
    return any(str(base) in structure.inputs and exponent != 1 for base, exponent in powers)


def _is_uneven(times: Floats) -> Mask:
    intervals = np.diff(times)
    return np.asarray(intervals.std(axis=-1) > UNEVEN * intervals.mean(axis=-1))
