"""Damped Gauss–Newton steps on any likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.structure import Structure
from activesindy.inference.prior import coefficient_penalty, log_prior, range_penalty
from activesindy.likelihood.gaussian import GaussianColumns
from activesindy.likelihood.protocol import Likelihood, Linearised
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.progress import count_step

STEPS = (8, 40)
"""The most steps: if the equations are linear in their parameters, and if they have constants."""
NETWORK_STEPS = 10
"""Those for a network in a search, whose next move refits the constants for far less."""
CONVERGED = 0.3
"""A smaller change of the score ends the fit."""
TOLERATED_RISE = 3.0
"""A step may raise the deviance by this much, since the path and the noise are only followed to first order."""
FIRST_RISE = 0.2
"""The first may raise it by this much more for each reading, since a start can have a path that follows the noise."""
FIRST_RADIUS = 0.5
"""The length of the first step of constants, in half ranges."""
STEEPEST_FALL = 0.05
"""A step leaves at least this share of a rate constant, which therefore stays positive."""
NO_EFFECT = 0.01
"""A rate constant is at its bound once it changes the deviance by less than this."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Parameters, with the likelihood whose noise and other unknowns go with them.

    Attributes:
        likelihood: The data under a structure.
        values: (n_parameters,), θ.
        score: −2 log of the posterior probability of its structure and terms, up to a constant of the data.
        cost: The deviance with the prior's penalty on the parameters that were fitted.
        converged: Whether `optimise` ended near an optimum.
    """

    likelihood: Likelihood
    values: Floats
    score: float = np.inf
    cost: float = np.inf
    converged: bool = True

    @property
    def structure(self) -> Structure:
        return self.likelihood.structure

    @cached_property
    def linearised(self) -> Linearised:
        """The likelihood about it, in the parameters that were fitted."""
        return self.likelihood.linearise(self.values, self.structure.fitted(self.values))

    @property
    def covariance(self) -> Floats:
        """(k, k): that of the parameters that were fitted, by Laplace's approximation."""
        widths = Prior.of(self).root
        root = widths @ GaussianColumns.of(widths @ self.linearised.normal_equations()[0] @ widths).root
        return root @ root.T

    def under(self, structure: Structure, values: Floats | None = None) -> "Estimate":
        """A start for another structure of the same states: at its θ (n_parameters,), or else at what it shares."""
        values = structure.adopt(self.structure, self.values) if values is None else values
        return Estimate(self.likelihood.under(structure, values), values)


@dataclass(frozen=True, eq=False)
class Prior:
    """A Gaussian over the parameters in `columns` (k,): θ = mean + root·w for standard normal w."""

    columns: Ints
    mean: Floats
    root: Floats

    @cached_property
    def whitener(self) -> Floats:
        """(k, k): the inverse of `root`."""
        return np.asarray(np.linalg.inv(self.root), dtype=float)

    @classmethod
    def independent(cls, columns: Ints, widths: Floats) -> Self:
        """Centred on 0, with standard deviations (k,)."""
        return cls(columns, np.zeros(len(columns)), np.diag(widths))

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        """The usual one, over the parameters that an estimate has."""
        columns = estimate.structure.fitted(estimate.values)
        (means, stated), constant = estimate.structure.priors[:, columns], estimate.structure.is_constant[columns]
        return cls(
            columns, means, np.diag(np.where(constant, stated, PRIOR_WIDTH * estimate.likelihood.scale[columns]))
        )

    def over(self, kept: Mask) -> Self:
        """That of some (k,) of its parameters, if they are independent."""
        return type(self)(self.columns[kept], self.mean[kept], self.root[np.ix_(kept, kept)])


def optimise(
    estimate: Estimate,
    prior: Prior | None = None,
    *,
    noise: bool = False,
    bar: float = np.inf,
    steps: int | None = None,
) -> Estimate:
    """Fit the parameters of a prior, within the ranges of the constants.

    Args:
        estimate: Where to begin.
        prior: By default, the usual one over the terms that the estimate has.
        noise: Whether to estimate the noise too.
        bar: Give up on a score that is not heading below this.
        steps: The most steps.
    """
    prior, nonlinear = prior or Prior.of(estimate), bool(estimate.structure.constants or estimate.structure.network)
    steps = steps or (NETWORK_STEPS if estimate.structure.rules else STEPS[nonlinear])
    accepted = _LocalModel.about(estimate, prior)
    if not np.isfinite(accepted.cost):
        return replace(estimate, score=np.inf, cost=np.inf, converged=False)
    radius, fraction = FIRST_RADIUS if nonlinear else np.inf, 1.0
    for count in range(steps - 1):
        step = accepted.step(radius)
        trial = _LocalModel.about(accepted.after(step, fraction, noise and fraction == 1), prior)
        highest = accepted.cost + TOLERATED_RISE + FIRST_RISE * estimate.likelihood.count / 4**count
        if estimate.structure.network and highest <= trial.cost < np.inf:
            # Where a species runs out, a sound step can leave the path broken until the next mends it.
            trial = _LocalModel.about(trial.after(trial.step(radius / 3), 1.0, noise=False), prior)
        if not trial.cost < highest:
            radius, fraction = float(np.linalg.norm(step)) / 3, fraction / 3
            if fraction < 0.002:
                break
            continue
        progress, gained = abs(accepted.least_score - trial.least_score), accepted.cost - trial.cost
        overshot = nonlinear and count and gained < 0.5 * accepted.gain(step)
        radius = float(np.linalg.norm(step)) / 2 if overshot else 2 * radius
        accepted, fraction = trial, min(3 * fraction, 1.0)
        if max(progress, accepted.best_gain / 10) < CONVERGED or accepted.least_score - 2 * progress > bar:
            break
    # Near the optimum the last step needs no check. Elsewhere nothing that it promises can be relied on.
    if accepted.best_gain > 10 * CONVERGED:
        return replace(accepted.estimate, score=accepted.cost + accepted.occam, cost=accepted.cost, converged=False)
    step = accepted.step(radius)
    cost = accepted.cost - accepted.gain(step)
    return replace(accepted.after(step, fraction, noise=False), score=cost + accepted.occam, cost=cost)


def step(estimate: Estimate, prior: Prior) -> Estimate:
    """One step with no check of its outcome, for a likelihood that is nearly quadratic."""
    model = _LocalModel.about(estimate, prior)
    radius = FIRST_RADIUS if estimate.structure.constants else np.inf
    return model.after(model.step(radius), 1.0, noise=False) if np.isfinite(model.cost) else estimate


def retune(estimate: Estimate) -> Estimate:
    """`optimise` with the noise: once with process noise and once without, and keep the likelier."""
    best, first = replace(estimate, score=np.inf), estimate.likelihood.has_process_noise
    for present in (first, not first):
        # A stiff network would spend its few steps on shrinking a fresh seed of the noise that it has already.
        kept = present and first and estimate.structure.rules
        start = best if kept else replace(best, likelihood=best.likelihood.with_process_noise(present))
        best = min(best, optimise(start, noise=True, bar=best.score), key=lambda fit: fit.score)
    return best


@dataclass(frozen=True, eq=False)
class _LocalModel:
    """The cost about an estimate, in the prior's coordinates w. Constants that press on a bound stay there.

    Attributes:
        sizes: (m,), the eigenvalues of the precision of the others.
        axes: (k, m), their directions.
        descent: (m,), half the downhill slope along each.
        occam: What the parameters' freedom and the prior over models add to the cost, to make the score.
    """

    estimate: Estimate
    prior: Prior
    linear: Linearised
    cost: float
    sizes: Floats
    axes: Floats
    descent: Floats
    occam: float

    @classmethod
    def about(cls, estimate: Estimate, prior: Prior) -> Self:
        count_step()
        structure, columns, root = estimate.structure, prior.columns, prior.root
        linear, values = estimate.likelihood.linearise(estimate.values, columns), estimate.values[columns]
        information, score = linear.normal_equations()
        offset = prior.whitener @ (values - prior.mean)
        precision, descent = root.T @ information @ root + np.eye(len(columns)), score @ root - offset
        cost = linear.deviance() + offset @ offset
        if not np.isfinite(cost + precision.sum() + descent.sum()):
            return cls(estimate, prior, linear, np.inf, descent, precision, descent, 0.0)
        sizes, axes = _eigen(precision)
        constant, variances = structure.is_constant[columns], axes**2 @ (1 / sizes)
        occam = np.log(sizes).sum() + (coefficient_penalty(offset, variances) + np.log(variances)) @ ~constant
        occam -= 2 * log_prior(structure, estimate.values != 0, estimate.likelihood.has_process_noise)
        occam += range_penalty(values[constant], variances[constant]) if structure.rules else 0.0
        pressing = constant & (np.abs(values) >= 1) & (values * descent > 0)
        if structure.network:
            pressing |= ~constant & (descent < 0) & (values**2 * information.diagonal() < NO_EFFECT)
        if pressing.any():
            sizes, axes = _eigen(precision[~pressing][:, ~pressing])
            axes = np.eye(len(columns))[:, ~pressing] @ axes
        return cls(estimate, prior, linear, float(cost), sizes, axes, descent @ axes, float(occam))

    @cached_property
    def best_gain(self) -> float:
        """What the undamped step promises."""
        return float(np.sum(self.descent**2 / self.sizes))

    @property
    def least_score(self) -> float:
        return self.cost - self.best_gain + self.occam

    def step(self, radius: float) -> Floats:
        """(m,): the best step along the axes that is no longer than about `radius`."""
        damping = 0.0
        while (length := np.linalg.norm(step := self.descent / (self.sizes + damping))) > 1.1 * radius > 0:
            # Newton's method on the reciprocal of the length, which is nearly linear in the damping.
            damping += (length / radius - 1) * length**2 / np.sum(step**2 / (self.sizes + damping))
        return step

    def gain(self, step: Floats) -> float:
        return float(step @ (2 * self.descent - self.sizes * step))

    def after(self, step: Floats, fraction: float, noise: bool) -> Estimate:
        columns, before = self.prior.columns, self.estimate.values
        values = before.copy()
        values[columns] += self.prior.root @ (self.axes @ step)
        values = (structure := self.estimate.structure).within_ranges(values)
        if structure.network:
            values = np.where(structure.is_constant, values, np.maximum(values, STEEPEST_FALL * before))
        return Estimate(self.linear.moved((values - before)[columns], fraction, noise), values)


def _eigen(precision: Floats) -> tuple[Floats, Floats]:
    sizes, axes = np.linalg.eigh(precision)
    return np.maximum(sizes, 1.0), axes  # The prior guarantees 1; only rounding gives less.
