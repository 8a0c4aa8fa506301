"""The user's kernel, model or BoTorch criterion in the search over the gain."""

from copy import deepcopy
from functools import partial

import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from botorch.acquisition import (
    LogExpectedImprovement,
    UpperConfidenceBound,
    qKnowledgeGradient,
    qLogNoisyExpectedImprovement,
    qMaxValueEntropy,
)
from botorch.models import SingleTaskGP
from botorch.models.gpytorch import GPyTorchModel
from botorch.models.transforms import Log, Normalize
from gpytorch.kernels import MaternKernel, RQKernel, ScaleKernel

import activesindy as asy
from activesindy.acquisition import Cube, Miss

LINE = np.linspace(0, 1, 1001)[:, None]
FEW = {"initial": 6, "queries": 2}
SPACE = asy.DesignSpace({"x": (0.1, 2)}, duration=3, samples=21, misses={"x": 0.05})
LOGISTIC = asy.systems.System.from_equations("logistic", {"x": "x - x**2"}, SPACE, noise=0.01)


def ripple(X):
    return (torch.sin(5 * torch.pi * X**2) + 0.5 * X)[:, 0, 0]


def hill(X):
    return -(X - 0.3).square().sum(dim=(1, 2))


def explored(search, gain=hill, miss=0.05):
    return search.explore(gain, Cube(1), np.random.default_rng(0), Miss(miss))


def best_of(search, gain=hill):
    return LINE[explored(search, gain).predict(LINE, search.robust)[0].argmax(), 0]


class Warped(gpytorch.models.ExactGP, GPyTorchModel):
    """Written as GPyTorch's manual does. Its RBF kernel acts on warped points, so the closed form would be wrong."""

    _num_outputs = 1

    def __init__(self, X, Y):
        super().__init__(X, Y[:, 0], gpytorch.likelihoods.GaussianLikelihood())
        self.mean_module, self.covar_module = gpytorch.means.ConstantMean(), gpytorch.kernels.RBFKernel()
        self.to(X)

    def forward(self, X):
        return gpytorch.distributions.MultivariateNormal(self.mean_module(X), self.covar_module(X.exp()))


@pytest.mark.parametrize(("search", "optimum"), [(asy.PES, 0.949246), (asy.NES, 0.311119)])
def test_with_a_matern_kernel_pes_finds_the_sharp_peak_and_nes_the_broad_one(search, optimum):
    kernel = ScaleKernel(MaternKernel(nu=2.5))
    assert best_of(search(initial=12, queries=12, kernel=kernel), ripple) == pytest.approx(optimum, abs=0.015)


OWN = {
    "a rough kernel": {"kernel": MaternKernel(nu=0.5)},
    "a sum of kernels": {"kernel": RQKernel() + gpytorch.kernels.LinearKernel()},
    "a class": {"model": SingleTaskGP},
    "a GPyTorch model": {"model": Warped},
}


@pytest.mark.parametrize("search", [asy.PES, asy.NES])
@pytest.mark.parametrize("own", OWN.values(), ids=OWN)
def test_the_surrogate_is_the_posterior_of_the_users_model(search, own):
    found = explored(search(**FEW, **own))
    assert isinstance(found.model.covar_module, type(own.get("kernel", gpytorch.kernels.RBFKernel())))
    assert isinstance(found.model, own.get("model", SingleTaskGP))
    posterior = found.model.posterior(torch.tensor(LINE[::50]))
    expected = found.shift + found.scale * posterior.mean[:, 0], found.scale * posterior.variance[:, 0].sqrt()
    np.testing.assert_allclose(found.predict(LINE[::50]), expected, atol=1e-6)
    assert LINE[found.predict(LINE, search.robust)[0].argmax(), 0] == pytest.approx(0.3, abs=0.1)


def test_a_copy_of_the_kernel_is_fitted():
    kernel = MaternKernel()
    before = deepcopy(kernel.state_dict())
    assert explored(asy.NES(**FEW, kernel=kernel)).model.covar_module.lengthscale != kernel.lengthscale
    torch.testing.assert_close(kernel.state_dict(), before, rtol=0, atol=0)
    assert kernel.training
    assert kernel.raw_lengthscale.requires_grad


def test_a_kernel_that_the_users_function_holds_is_not_fitted_either():
    kernel = MaternKernel().double()
    before = kernel.lengthscale.item()
    found = explored(asy.PES(**FEW, model=partial(SingleTaskGP, covar_module=kernel)))
    assert kernel.lengthscale.item() == before != found.model.covar_module.lengthscale.item()


def test_a_model_in_evaluation_mode_keeps_its_hyperparameters():
    def by_count(X, Y):
        model = SingleTaskGP(X, Y)
        model.covar_module.lengthscale = 1 / len(X)
        return model.eval()

    assert explored(asy.PES(initial=8, queries=1, model=by_count)).model.covar_module.lengthscale == pytest.approx(
        1 / 9
    )


def test_nes_takes_an_input_transform_and_pes_refuses_it():
    def normalised(X, Y):
        return SingleTaskGP(X, Y, input_transform=Normalize(1))

    assert best_of(asy.NES(**FEW, model=normalised)) == pytest.approx(0.3, abs=0.05)
    with pytest.raises(ValueError, match="PES needs a model with no input transform"):
        explored(asy.PES(**FEW, model=normalised))


@pytest.mark.parametrize(
    "criterion",
    [
        qLogNoisyExpectedImprovement,
        LogExpectedImprovement,
        qMaxValueEntropy,
        partial(UpperConfidenceBound, beta=4.0),
    ],
)
def test_a_botorch_criterion_finds_the_peak_and_leaves_the_global_generator_alone(criterion):
    search, state = asy.BayesianOptimisation(criterion=criterion, initial=12, queries=8), torch.get_rng_state()
    assert best_of(search, ripple) == pytest.approx(0.949246, abs=0.02)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_criterion_chooses_the_queries():
    def queries(sign):
        criterion = asy.acquisition.Score(lambda X: sign * X[:, 0, 0], np.empty((0, 1)))
        return explored(asy.BayesianOptimisation(criterion=lambda _: criterion, **FEW)).points[-2:]

    assert queries(-1).max() < queries(1).min()


@pytest.mark.filterwarnings("ignore:The model inputs are of type")
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"kernel": "matern"}, TypeError, "a GPyTorch kernel such as"),
        ({"kernel": MaternKernel}, TypeError, "a GPyTorch kernel such as"),
        ({"kernel": MaternKernel(), "model": SingleTaskGP}, ValueError, "not both"),
        ({"kernel": MaternKernel(ard_num_dims=3)}, ValueError, "ard_num_dims"),
        ({"kernel": MaternKernel(active_dims=[2])}, ValueError, "active_dims"),
        ({"kernel": MaternKernel(batch_shape=torch.Size([2]))}, ValueError, "no batch"),
        ({"model": MaternKernel()}, TypeError, "must be a function"),
        ({"model": lambda X, Y: None}, TypeError, "not a NoneType"),
        ({"model": lambda X, Y: SingleTaskGP(X, Y.repeat(1, 2))}, ValueError, "one output"),
        ({"model": lambda X, Y: SingleTaskGP(X.float(), Y.float())}, ValueError, "float64"),
        ({"model": lambda X, Y: SingleTaskGP(X, Y.exp(), outcome_transform=Log())}, ValueError, "Gaussian posterior"),
        ({"criterion": "ei"}, TypeError, "criterion must be"),
        ({"criterion": asy.acquisition.Score}, TypeError, r"lambda model: Score\(model"),
        ({"criterion": lambda model: qKnowledgeGradient(model)}, TypeError, "one-shot"),
    ],
)
def test_what_cannot_be_used_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        explored((asy.BayesianOptimisation if "criterion" in options else asy.NES)(**FEW, **options))


def matern_search():
    return asy.NES(**FEW, kernel=MaternKernel())


def test_a_stored_campaign_asks_for_the_acquisition_again_and_goes_on_as_it_would_have(tmp_path):
    paths = None, tmp_path / "campaign.db"
    whole, stored = (asy.Campaign(SPACE, LOGISTIC.library, matern_search(), path=path) for path in paths)
    for campaign in (whole, stored):
        campaign.run(LOGISTIC.oracle(), 1, until=None, progress=False)
    with pytest.raises(ValueError, match=r"Pass acquisition= \(a NES\)"):
        asy.Campaign.open(paths[1])
    with pytest.raises(ValueError, match="other settings"):
        asy.Campaign.open(paths[1], acquisition=asy.NES(**FEW))
    assert asy.Campaign.open(paths[1], acquisition=matern_search()).ask().start == whole.ask().start


@pytest.mark.slow
def test_a_comparison_gives_the_same_in_workers():
    searches = {
        "kernel": asy.NES(initial=6, queries=1, kernel=MaternKernel()),
        "functions": asy.BayesianOptimisation(
            criterion=lambda model: UpperConfidenceBound(model, 4.0), model=SingleTaskGP, **FEW
        ),
    }
    tables = [asy.compare(searches, [LOGISTIC], seeds=1, budget=2, n_jobs=jobs, progress=False) for jobs in (1, 2)]
    pd.testing.assert_frame_equal(*(table.drop(columns="seconds") for table in tables))
