from dataclasses import replace

import numpy as np
import pytest
import torch

import activesindy as asy
from activesindy.acquisition.fisher.criteria import Aim, RelativeError
from activesindy.acquisition.fisher.increment import FIMIncrement
from activesindy.inference.posterior import Posterior
from activesindy.likelihood.quadratic import Quadratic
from activesindy.likelihood.trajectories.preview import Preview


def situation_after(system, budget):
    campaign = asy.Campaign(system.space, system.library)
    campaign.run(system.oracle(), budget, until=None, progress=False)
    return campaign.situation()


@pytest.fixture(scope="module")
def situation():
    return situation_after(asy.systems.van_der_pol(), 2)


def test_the_predicted_information_is_that_of_a_finite_difference_jacobian(situation):
    fit, point = situation.fit, np.array([0.8, 0.3])
    model, experiment, columns = fit.model, situation.space.experiment(point), fit.model.posterior.support

    def run(nudge):
        members = model.posterior.members.copy()
        members[0].flat[columns] += nudge[2:]
        nudged = replace(model, posteriors=(replace(model.posterior, members=members),))
        return (nudged.simulate(experiment.start + nudge[:2], experiment.times) / fit.noise.sensor).ravel()

    jacobian = np.column_stack([(run(h) - run(-h)) / 2e-4 for h in 1e-4 * np.eye(2 + len(columns))])
    expected = np.linalg.inv(np.linalg.inv(jacobian.T @ jacobian)[2:, 2:])
    preview, values = Preview.of(situation.space, fit.likelihood), model.posterior.best
    predicted = preview.regression(values, preview.predict(values, point[None]), columns).information[0]
    np.testing.assert_allclose(np.linalg.eigvals(np.linalg.solve(expected, predicted)).real, 1, atol=0.03)


def test_with_one_model_the_criterion_is_the_mean_relative_variance():
    structure, rng = asy.Library(2).structure(["x"]), np.random.default_rng(0)
    known, new = (1e4 * rows.T @ rows for rows in rng.normal(size=(2, 9, 3)))
    values = np.array([2.0, -0.5, 30.0])
    posterior = Posterior(structure, values[None], np.ones(1), np.linalg.inv(known))
    criterion = RelativeError.of(posterior, Quadratic(known, known @ values, np.ones(3)))
    assert criterion(new) == pytest.approx(-np.log(np.sum(np.linalg.inv(known + new).diagonal() / values**2)), abs=1e-3)


def test_telling_two_rivals_apart_is_worth_more_than_sharpening_what_they_share():
    structure, known = asy.Library(2, constant=False).structure(["x"]), 1e4 * np.ones((2, 2))
    posterior = Posterior(structure, np.eye(2), np.full(2, 0.5), np.eye(1))
    criterion = RelativeError.of(posterior, Quadratic(known, known[0], np.ones(2)))
    assert criterion(100 * np.array([[1, -1], [-1, 1]])) > criterion(1e6 * np.ones((2, 2))) + 3


def test_a_batch_gains_what_its_members_do_one_after_the_other(situation):
    function, points = asy.FIM().build(situation), torch.tensor([[0.9, 0.2], [0.4, 1.0]], dtype=torch.float64)
    together, first = function(points), function(points[:1])
    function.set_X_pending(points[:1])
    assert float(together) == pytest.approx(float(first + function(points[1:])))


def test_realised_gains_are_close_to_those_predicted_at_the_same_points(situation):
    function = asy.FIM().build(situation)
    np.testing.assert_allclose(function.realised(), function(torch.tensor(situation.finished)[:, None]), rtol=0.15)


@pytest.mark.parametrize("metric", ["relative_error", "condition_number"])
def test_a_start_from_which_the_model_diverges_ranks_last(metric):
    space = asy.DesignSpace({"x": (-3, 0.8)}, duration=1.0, samples=41)
    situation = situation_after(asy.systems.System.from_equations("blow-up", {"x": "x**2"}, space, noise=0.005), 3)
    wider = replace(situation, space=replace(space, states={"x": (-3, 3)}))
    gains = asy.FIM(metric).build(wider)(torch.tensor([0.0, 0.3, 0.6, 1.0], dtype=torch.float64)[:, None, None])
    assert gains.isfinite().all()
    assert gains[-1] < gains[:-1].min()


def threshold(miss):
    """A population that dies out below 0.3 and grows above it, after two runs."""
    mechanism = asy.Mechanism({"x": "r*x*(x/A - 1)*(1 - x/K)"}, {"r": (0.1, 10), "A": (0.05, 0.6), "K": (0.6, 3)})
    space = asy.DesignSpace({"x": (0, 1)}, duration=20.0, samples=41)
    campaign = asy.Campaign(space, mechanism, "sobol")
    rig = asy.Simulator(mechanism, constants={"r": 1, "A": 0.3, "K": 1}, noise=0.02)
    campaign.run(rig, 2, until=None, progress=False)
    return replace(campaign.situation(), space=replace(space, misses={"x": miss}), coverage=None)


def test_the_gain_is_averaged_over_stated_misses_and_so_backs_off_from_a_threshold():
    situation, line = threshold(0.03), torch.linspace(0, 1, 1001, dtype=torch.float64)
    robust, plain = (asy.FIM().build(replace(situation, robust=each))(line[:, None, None]) for each in (True, False))
    expected = torch.softmax(-0.5 * ((line[:, None] - line) / 0.03) ** 2, dim=1) @ plain
    np.testing.assert_allclose(robust[100:900], expected[100:900], atol=0.05 * expected.max())
    assert expected[robust.argmax()] > 0.98 * expected.max()
    assert expected[plain.argmax()] < 0.95 * expected.max()


def test_a_surrogate_learns_the_plain_gain_so_that_nes_averages_once():
    situation = threshold(0.08)
    surrogate, plain = asy.NES(queries=0).surrogate(situation), asy.FIM().build(replace(situation, robust=False))
    np.testing.assert_allclose(surrogate.gains[2:], plain(torch.tensor(surrogate.points[2:, None])))


def test_information_beyond_the_precision_of_floats_is_still_scored():
    criterion = RelativeError(np.arange(2), np.eye(2), np.eye(2))
    aim = Aim(criterion, lambda points: np.full((len(points), 2, 2), 1e20))
    assert FIMIncrement([aim], np.zeros((0, 1)), lambda: np.zeros((0, 2, 2))).gain(np.zeros((1, 1, 1))) > 0
