"""The recipe of docs/architecture.md, followed for rates of change that are measured directly."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from activesindy import Library
from activesindy.equations.structure import Structure
from activesindy.inference.infer import Start, infer
from activesindy.inference.optimiser import Estimate
from activesindy.likelihood.protocol import Residuals
from activesindy.likelihood.quadratic import Quadratic, coefficient_scale
from activesindy.systems import largest_error

NOISE = 0.05


@dataclass(frozen=True)
class RateLikelihood:
    """Readings of x′ at exact values of x. The variance is the sensor's, and what process noise adds to it."""

    structure: Structure
    x: np.ndarray
    rates: np.ndarray
    variance: float = NOISE**2
    has_process_noise: bool = False

    @property
    def terms(self):
        return np.nan_to_num(self.structure.basis.evaluate(self.x[:, None]))

    @property
    def scale(self):
        return coefficient_scale(self.rates.std(keepdims=True), self.terms.mean(axis=0), self.terms.std(axis=0))[0]

    @property
    def count(self):
        return len(self.x)

    def with_process_noise(self, present):
        return replace(self, variance=self.rates.var() if present else NOISE**2, has_process_noise=present)

    def linearise(self, values, columns):
        return RateLinearised(self, self.terms[:, columns], self.rates - self.terms @ values)

    def quadratic(self, values):
        return Quadratic(self.terms.T @ self.terms / self.variance, self.rates @ self.terms / self.variance, self.scale)

    def residuals(self, values):
        share = np.sqrt([(self.variance - NOISE**2) / np.mean(self.rates**2)])
        tested = {"x": (self.x.min(), self.x.max())}
        return Residuals(share, np.ones(1), self.count, True, tested, {"x": NOISE}, systematic=self.has_process_noise)

    def inflated(self, values, residuals):
        return self

    def under(self, structure, values):
        return replace(self, structure=structure)


@dataclass(frozen=True)
class RateLinearised:
    likelihood: RateLikelihood
    terms: np.ndarray
    left: np.ndarray

    def deviance(self):
        variance = self.likelihood.variance
        return np.sum(self.left**2 / variance + np.log(variance))

    def normal_equations(self):
        return self.terms.T @ self.terms / self.likelihood.variance, self.left @ self.terms / self.likelihood.variance

    def moved(self, change, fraction, retune):
        variance = max(np.mean((self.left - self.terms @ change) ** 2), NOISE**2)
        return (
            replace(self.likelihood, variance=variance)
            if retune and self.likelihood.has_process_noise
            else self.likelihood
        )


@dataclass(frozen=True)
class MeasuredRates:
    x: np.ndarray
    rates: np.ndarray
    kind = "ode"

    def starts(self, structure, guess, rng):
        yield [Start(Estimate(RateLikelihood(structure, self.x, self.rates), structure.fixed))]

    def moves(self, structure):
        return ()

    def revised(self, best):
        return None

    def extra_covariance(self, best):
        return 0.0

    def findings(self, best):
        return ()


def fitted(law, library, count=200):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, count)
    return infer([library.structure(["x"])], MeasuredRates(x, rng.normal(law(x), NOISE)), rng=rng).model


def test_it_settles_on_the_equation():
    model = fitted(lambda x: x - 0.5 * x**3, Library(4))
    assert model.verdict == "settled"
    assert largest_error(model, {"x": "x - 0.5*x**3"}) < 0.02
    assert model.equations["x"].subs("x", 2) == pytest.approx(-2, abs=0.05)


def test_it_gets_the_shared_checks():
    assert "few_readings" in [finding.code for finding in fitted(lambda x: x - 0.5 * x**3, Library(4), 15).findings]
    model = fitted(np.sin, Library(2))
    assert model.verdict == "inadequate"
    assert ("sin(x) in the equation for x",) in [finding.subjects for finding in model.findings]
