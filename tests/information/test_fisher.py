import numpy as np
import pandas as pd
import pysindy
import pytest
import torch

import activesindy as asy
from activesindy.information import confounded_terms, fisher_information, information_along, spectrum

QUADRATIC = asy.Library(degree=2)
seeds = pytest.mark.parametrize("seed", range(5))


def runs(seed):
    rng = np.random.default_rng(seed)
    return [rng.normal(rng.normal(size=2), size=(length, 2)) for length in (3, 8, 40)]


def table(states):
    return pd.DataFrame({"t": 0.5 * np.arange(len(states)), "x": states[:, 0], "y": states[:, 1]})


def test_the_fim_is_the_curvature_of_the_log_likelihood():
    states = runs(0)[-1]
    x, y = torch.tensor(states).T
    rows = torch.stack([x**0, x, y, x * x, x * y, y * y], dim=1)
    curvature = torch.autograd.functional.hessian(
        lambda xi: -torch.distributions.Normal(rows @ xi, 0.3).log_prob(y).sum(), torch.ones(6).double()
    )
    np.testing.assert_allclose(fisher_information(states, QUADRATIC, noise=0.3), curvature)


@seeds
def test_information_adds_over_runs(seed):
    parts = [fisher_information(run, QUADRATIC) for run in runs(seed)]
    np.testing.assert_allclose(fisher_information(runs(seed), QUADRATIC), sum(parts))


@seeds
def test_eigenvalues_of_joined_runs_obey_their_bounds(seed):
    parts = spectrum([fisher_information(run, QUADRATIC) for run in runs(seed)])[0]
    whole = spectrum(fisher_information(runs(seed), QUADRATIC))[0]
    assert (whole >= parts.max(axis=0)).all()
    assert whole.sum() == pytest.approx(parts.sum())
    assert whole[0] <= parts[:, 0].sum()


@seeds
def test_another_sample_never_lowers_an_eigenvalue_or_a_monotone_metric(seed):
    fims = [fisher_information(runs(seed)[-1][:count], QUADRATIC) for count in range(1, 41)]
    assert (np.diff(spectrum(fims)[0], axis=0) >= -1e-10).all()
    for name in ("log_determinant", "a_optimality", "smallest_eigenvalue", "largest_eigenvalue", "trace"):
        assert (np.diff(asy.information.METRICS[name](fims)) > 0).all(), name


def test_every_form_of_data_and_library_agrees():
    states = runs(0)[-1]
    expected = fisher_information(states, QUADRATIC)
    same = [
        fisher_information(table(states), QUADRATIC),
        fisher_information([table(states[:9]), table(states[9:])[["y", "t", "x"]]], QUADRATIC),
        fisher_information(pd.DataFrame(states), QUADRATIC, time=None),
        fisher_information(states.tolist(), pysindy.PolynomialLibrary(2)),
        fisher_information(torch.tensor(states), pysindy.PolynomialLibrary(2).fit_transform),
        fisher_information(table(states).assign(remark="none"), QUADRATIC.bind(["x", "y"])),
        fisher_information(states.reshape(4, 10, 2), QUADRATIC).sum(axis=0),
        fisher_information(np.vstack([states, [np.nan, 7]]), QUADRATIC),
    ]
    np.testing.assert_allclose(same, [expected] * len(same))
    np.testing.assert_allclose(fisher_information(states, QUADRATIC, noise=[1, 2]), [expected, expected / 4])


@pytest.mark.parametrize(("window", "step"), [(20, 1), (20, 20), (7, 3)])
def test_each_window_is_scored_alone_and_placed_at_its_middle(window, step):
    states = np.random.default_rng(0).normal(size=(10_000, 2))
    scores = information_along(table(states), QUADRATIC, window=window, step=step, metric="trace")
    x, y = states.T
    lengths = 1 + x**2 + y**2 + x**4 + (x * y) ** 2 + y**4
    np.testing.assert_allclose(scores, np.convolve(lengths, np.ones(window), "valid")[::step])
    np.testing.assert_allclose(scores.index, 0.5 * (step * np.arange(len(scores)) + (window - 1) / 2))
    assert (scores.name, scores.index.name) == ("trace", "t")


def test_windows_of_an_array_are_placed_by_row():
    scores = information_along(np.ones((10, 1)), asy.Library(degree=1), window=5, step=5)
    assert scores.to_dict() == pytest.approx({2: 10, 7: 10})


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_circle_confounds_the_terms_of_its_own_equation(unit):
    angle = np.linspace(0, 6, 100)
    circle = np.column_stack([unit * np.cos(angle), np.sin(angle)])
    listed = confounded_terms(circle, asy.Library(degree=3))
    assert dict(zip(listed.term, listed.imitated_by, strict=True)) == {
        "y**2": ("1", "x**2"),
        "x*y**2": ("x", "x**3"),
        "y**3": ("y", "x**2*y"),
    }
    assert confounded_terms([circle, 2 * circle], asy.Library(degree=3)).empty


def test_noise_needs_a_tolerance_of_five_times_its_size():
    angle = np.linspace(0, 60, 1000)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    noisy = circle + np.random.default_rng(0).normal(0, 0.02 * circle.std(), circle.shape)
    assert list(confounded_terms(noisy, QUADRATIC, tolerance=0.1).term) == ["y**2"]


def test_constant_and_idle_inputs_are_confounded():
    run = pd.DataFrame({"t": range(9), "x": np.arange(9) ** 2, "u": 3.0, "v": 0.0})
    listed = confounded_terms(run, asy.Library(degree=1))
    assert listed[["term", "imitated_by"]].to_numpy().tolist() == [["u", ("1",)], ["v", ()]]


def test_no_more_terms_are_kept_than_there_are_samples():
    assert len(confounded_terms(runs(0)[0], QUADRATIC)) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fisher_information(x[:, 0], QUADRATIC), "a column of its own"),
        (lambda x: fisher_information(x * np.nan, QUADRATIC), "no sample"),
        (lambda x: fisher_information(x, QUADRATIC, noise=0), "positive"),
        (lambda x: fisher_information([x, x[:, :1]], QUADRATIC), "a column for each of x, y"),
        (lambda x: fisher_information(table(x).rename(columns={"t": "time"}), QUADRATIC), "Name it with time="),
        (lambda x: fisher_information(table(x).assign(remark="none"), QUADRATIC), "'remark'"),
        (lambda x: fisher_information(np.zeros_like(x), asy.Library(extra=["1/x"])), "1/x is inf at sample 0"),
        (lambda x: fisher_information(x, np.sum), "one row of terms"),
        (lambda x: information_along(x, QUADRATIC, window=41), "from 1 to 40"),
        (lambda x: information_along(x, QUADRATIC, metric="best"), "Choose one of log_determinant"),
        (lambda x: information_along(x[None], QUADRATIC), "batch"),
        (lambda x: confounded_terms(x, QUADRATIC, tolerance=5), "fraction"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(runs(0)[-1])
