"""Outliers in fields, and noise that grows with them."""

from dataclasses import replace

import numpy as np
import pytest

import activesindy as asy
from activesindy.data.findings import Code
from activesindy.likelihood.fields.glitches import mended
from activesindy.likelihood.fields.noise_laws import level
from activesindy.likelihood.fields.weak import WeakForm
from activesindy.systems import largest_error, with_noise

KS = replace(asy.systems.kuramoto_sivashinsky(), times=0.4 * np.arange(150))
TIMES, LINE = np.linspace(0, 1, 60), np.linspace(0, 1, 128)
T, X = np.meshgrid(TIMES, LINE, indexing="ij")
SHARP = {
    "shock": (0.2 + 0.5 * T > X) + 0.2 * np.sin(6 * X),
    "pulse": np.exp(-(((X - 0.2 - 0.5 * T) * 128) ** 2)),
    "fast pulse": np.exp(-(((X - 0.1 - 1.3 * T) * 85) ** 2)),
    "point source": np.exp(-200 * np.abs(X - 0.5)) * (1 + T),
    "release": np.exp(-((X - 0.5) ** 2) / (1e-5 + 0.01 * T)) / np.sqrt(1e-3 + T),
}


@pytest.fixture(scope="module")
def chaos():
    return KS.solve()["u"]


def fit(u):
    return asy.fit_field({"u": u}, KS.times, KS.grid, periodic=True)


@pytest.mark.parametrize(("share", "size"), [(0.0005, 10), (0.003, 5), (0.003, -1e6)])
def test_lone_outliers_are_set_aside_and_named(chaos, share, size):
    spoilt = np.random.default_rng(0).random(chaos.shape) < share
    u = with_noise({"u": chaos}, 0.01)["u"] + size * spoilt
    u.flags.writeable = False
    model = fit(u)
    assert model.verdict == "settled"
    assert largest_error(model, KS.equations) < 0.005
    [remark] = [each for each in model.findings if each.code == Code.GLITCHES]
    assert f"u{np.argwhere(spoilt)[0].tolist()}" in remark.message
    assert f"and {spoilt.sum() - 5} more" in remark.message


def test_outliers_are_mended_in_corners_in_pairs_and_in_counts_on_an_uneven_plane():
    rng = np.random.default_rng(0)
    times, x, y = np.r_[0:10, 30:40] / 40, np.linspace(1, 2, 24) ** 2, np.linspace(1, 0, 20)
    exact = 1000 + 300 * np.sin(x[:, None] + 2 * y - 3 * times[:, None, None])
    counts = rng.normal(exact, 2).round().astype(np.uint16)
    places = np.array([[0, 0, 0], [4, 7, 7], [4, 7, 8], [10, 12, 19], [19, 23, 19]])
    counts[*places.T] = 0, 65535, 65535, 0, 3000
    values, found = mended(counts, times, [x, y])
    assert found.tolist() == places.tolist()
    assert np.abs(values - exact).max() < 12


@pytest.mark.parametrize("name", SHARP)
def test_sharp_features_are_no_outliers(name):
    u, noise = SHARP[name], np.random.default_rng(0).normal(0, SHARP[name].std(), X.shape)
    for data in (u, u + 0.01 * noise, u + 0.3 * noise, np.round(2 * (u + 0.01 * noise) / u.std())):
        assert mended(data, TIMES, [LINE])[0] is data


def test_proportional_noise_does_not_weaken_advection(chaos):
    models = [fit(chaos * np.random.default_rng(seed).normal(1, 0.3, chaos.shape)) for seed in range(8)]
    advection = [model.coefficients[0, model.basis.names.index("u*u_x")] for model in models]
    assert np.mean(advection) == pytest.approx(-1, abs=0.025)


def test_the_growth_of_noise_is_measured_only_where_there_is_some(chaos):
    form, noise = WeakForm.of(["u"], KS.grid, periodic=True), np.random.default_rng(0).normal(size=chaos.shape)
    assert form.survey(KS.times, (chaos + 0.3 * noise)[:, None]).laws == [None]
    u = chaos + (deviation := np.hypot(0.1, 0.1 * chaos)) * noise
    [law] = form.survey(KS.times, u[:, None]).laws
    for part in (chaos < -1.5, np.abs(chaos) < 0.5, chaos > 1.5):
        assert law.variance(level(u))[part].mean() == pytest.approx(np.mean(deviation[part] ** 2), rel=0.15)
