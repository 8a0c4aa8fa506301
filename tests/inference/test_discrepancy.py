from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint
from scipy.stats import multivariate_normal

import activesindy as asy
from activesindy.data.spans import Span
from activesindy.data.trajectory import Trajectory
from activesindy.equations.flow import VectorField
from activesindy.inference import discrepancy
from activesindy.inference.outside import guessed_numbers
from activesindy.inference.trajectories.fitting import discover
from activesindy.likelihood.trajectories.discrepancy import Discrepancy
from activesindy.likelihood.trajectories.term_sensitivities import TermSensitivities

TIMES = np.linspace(0, 3, 61)
DECAY = asy.Mechanism({"x": "-k*x"}, constants={"k": (0.1, 10)}).structure((), "decay")


def fitted(extra, noise, seed, starts=(2.0, 1.5, -1.0)):
    rng = np.random.default_rng(seed)
    paths = [odeint(lambda x, _: -x + extra(x), start, TIMES, rtol=1e-11, atol=1e-12) for start in starts]
    runs = [Trajectory(TIMES, rng.normal(path, noise), np.zeros((len(TIMES), 0))) for path in paths]
    return discover([DECAY], ["x"], runs, rng=rng)


def test_a_bump_is_found_and_placed():
    fit = fitted(lambda x: 0.5 * np.exp(-(((x - 1) / 0.3) ** 2)), 0.01, 0, np.linspace(0.5, 2, 8))
    (finding,) = (finding for finding in fit.model.findings if finding.code == "discrepancy")
    assert (finding.severity, finding.subjects[0]) == ("misfit", "x")
    assert float(finding.message.split("= ")[1].rstrip(".")) == pytest.approx(1, abs=0.25)


def test_true_equations_are_not_refuted():
    assert not [
        seed for seed in range(12) if discrepancy.discrepancy(fitted(np.zeros_like, 0.02, seed).solutions[0]).findings
    ]


def test_a_negligible_error_refutes_nothing_however_precise_the_data():
    assert not discrepancy.discrepancy(fitted(lambda x: 3e-4 * np.sin(3 * x), 1e-6, 0).solutions[0]).findings


def test_the_regressors_are_the_effect_on_the_readings():
    fit = fitted(np.zeros_like, 0.02, 0)
    likelihood, values = fit.likelihood, fit.model.posterior.best
    prior, linear = Discrepancy.over(likelihood), likelihood.expand(values)
    weights, rate = np.random.default_rng(0).standard_normal((prior.size, 1)), fit.model.constants.value["k"]
    sensitivities = TermSensitivities.of(VectorField(fit.model.structure, values), linear)
    np.testing.assert_allclose(
        prior.regressors(sensitivities) @ weights, prior.regressors(sensitivities, weights), atol=1e-9
    )

    def ends(size):
        slope = lambda x, _: -rate * x + size * prior.amplitude * (prior.features(x[:, None]) @ weights)[:, 0]  # noqa: E731
        return odeint(slope, likelihood.states[:, 0], TIMES[:2], rtol=1e-12, atol=1e-13)[-1]

    pushes = (ends(1e-5) - ends(0)) / 1e-5 * linear.finite
    expected = replace(linear, sensitivities=pushes[:, None, None], outputs=np.zeros((len(pushes), 0, 2))).regressors
    np.testing.assert_allclose(prior.regressors(sensitivities, weights), expected, rtol=1e-3, atol=0.05)


def test_the_bayes_factor_is_a_ratio_of_gaussian_densities():
    rng = np.random.default_rng(0)
    table = 10 * rng.standard_normal((30, 4))
    errors = rng.standard_normal(30) + 0.05 * table[:, 0]
    covariances = [np.eye(30) + size**2 * table @ table.T for size in discrepancy.SIZES]
    densities = np.array([multivariate_normal.pdf(errors, cov=covariance) for covariance in covariances])
    odds, *_ = discrepancy._weighed(table.T @ table, errors @ table)
    assert odds == pytest.approx(np.log(densities[2:].mean() / densities[:2].max()))


@pytest.mark.parametrize("n_states", [1, 3, 20])
def test_the_prior_has_its_stated_size_in_any_dimension(n_states):
    prior = Discrepancy(np.zeros(n_states), np.ones(n_states), np.ones(n_states))
    features = prior.features(np.random.default_rng(0).uniform(-0.1, 1.1, (4000, n_states)))
    assert np.sum(features**2, axis=1).mean() == pytest.approx(1, abs=0.03)
    assert prior.size < 1000


def test_a_state_leaves_no_gap_between_two_samples_but_an_input_does():
    levels = np.array([0.0, 0.1, 1.0])
    assert Span.visited(levels, np.roll(levels, -1)).gaps == ()
    assert Span.visited(levels, levels).gaps == ((0.1, 1.0),)
    assert Span.visited(levels, levels).distance(np.array([-1, 0.05, 0.4, 1.5])) == pytest.approx([1, 0, 0.3, 0.5])


@pytest.mark.parametrize(("half", "rate", "doubted"), [(0.7, 0.0, True), (0.5, 0.3, False)])
def test_a_term_that_makes_up_for_a_guessed_number_is_doubted(half, rate, doubted):
    rng, times = np.random.default_rng(0), np.linspace(0, 8, 41)
    paths = [odeint(lambda s, _: -s / (half + s) - rate * s, start, times) for start in [5.0, 2.0] * 4]
    runs = [Trajectory(times, rng.normal(path, 0.04), np.zeros((41, 0))) for path in paths]
    library = asy.Library(0, ["s", "s/(0.5 + s)"]).structure(("s",), ())
    found = list(guessed_numbers(discover([library], ["s"], runs, rng=rng).solutions[0]))
    assert [finding.code for finding in found] == ["guessed_number"] * doubted


def test_terms_that_only_imitate_a_law_outside_the_grammar_are_not_settled():
    rng, times = np.random.default_rng(7), np.linspace(0, 6, 41)

    def run(start, u):
        level = odeint(lambda h, _: (u - 0.25 * np.sqrt(h)) / (2 * h - h**2), start, times)[:, 0]
        return pd.DataFrame({"t": times, "u": u, "h": rng.normal(level, 0.004)})

    model = asy.fit([*map(run, [0.3, 1.7] * 4, [0.16, 0.3, 0.3, 0.16, 0.2, 0.26, 0.26, 0.2])], controls="u")
    assert model.verdict == "undecided"
    assert "may only approximate a law" in str(model)
