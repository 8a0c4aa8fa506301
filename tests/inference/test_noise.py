"""Noise that a user states, and noise that a fit finds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import activesindy as asy
from activesindy.data.findings import Code

TIMES = np.array([0, 1, 2, 4, 8, 13, 20, 30.0])
EQUATIONS, RANGES = {"A": "-k1*A", "B": "k1*A - k2*B"}, {"k1": (1e-3, 10), "k2": (1e-3, 10)}
CHAIN = asy.Mechanism(EQUATIONS, RANGES)


def exact(k1=0.3, k2=0.08, starts=(0.2, 0.5, 0.8, 1.0, 1.5, 2.0), product=0.05):
    """Batches of A → B → ∅, in closed form."""
    a, b = np.exp(-k1 * TIMES), np.exp(-k2 * TIMES)
    runs = ({"t": TIMES, "run": x, "A": x * a, "B": product * b + x * k1 / (k2 - k1) * (a - b)} for x in starts)
    return pd.concat(map(pd.DataFrame, runs), ignore_index=True)


def read(law, seed=0, **options):
    data = exact(**options)
    values, draws = data[["A", "B"]].to_numpy(), np.random.default_rng(seed).standard_normal((len(data), 2))
    data[["A", "B"]] = values * np.exp(law.absolute * draws) if law.log else values + law.at(values) * draws
    return data


def with_bars(seed=0, factor=1.0):
    """Readings whose noise differs thirtyfold at random, with `factor` times that as error bars."""
    data, rng = exact(), np.random.default_rng(seed)
    bars = 0.001 * 30 ** rng.random((len(data), 2))
    data[["A", "B"]] += bars * rng.standard_normal(bars.shape)
    return data.assign(A_sd=factor * bars[:, 0], B_sd=factor * bars[:, 1])


def width(model):
    return model.constants.high["k1"] - model.constants.low["k1"]


def assert_right(model):
    assert model.verdict == "settled", model
    assert abs(model.constants.value["k1"] - 0.3) < width(model)


@pytest.mark.parametrize("seed", range(3))
def test_proportional_noise_is_found_and_not_taken_for_a_missing_term(seed, codes, assert_finding):
    model = asy.fit(read(asy.Noise(0.001, 0.05), seed), library=CHAIN)
    assert_right(model)
    assert_finding(model, Code.UNEVEN_NOISE, "remark", ["A", "B"])
    assert model.noise_laws["A"].at(np.array([0.0, 1.0])) == pytest.approx([0.001, 0.05], rel=0.5)
    assert Code.GLITCHES not in codes(model)


def test_log_normal_noise_is_found():
    model = asy.fit(read(asy.Noise(0.3, log=True)), library=CHAIN)
    assert_right(model)
    assert all(law.log and law.absolute == pytest.approx(0.3, rel=0.3) for law in model.noise_laws.values())
    assert list(model.noise_laws) == ["A", "B"]


@pytest.mark.parametrize("seed", [8, 10, 15])
def test_the_misfit_of_one_decay_does_not_hide_that_its_noise_decays_too(seed, codes):
    data = pd.DataFrame({"t": np.arange(21.0)})
    data["A"] = 2 * np.exp(-0.3 * data.t) * np.random.default_rng(seed).normal(1, 0.1, 21)
    model = asy.fit(data, library=asy.Mechanism({"A": "-k1*A"}, {"k1": (0.01, 10)}))
    assert_right(model)
    assert Code.UNEVEN_NOISE in codes(model)


def test_even_noise_stays_even():
    assert not asy.fit(read(asy.Noise(0.01, 0)), library=CHAIN).noise_laws


def test_a_product_that_starts_at_zero_is_at_no_limit_of_detection(codes):
    data = read(asy.Noise(0, 0.05), product=0.0)
    assert Code.CENSORED not in codes(asy.fit(data, library=CHAIN))


@pytest.mark.parametrize(
    ("truth", "stated"),
    [
        (asy.Noise(0.01, 0), 0.01),
        (asy.Noise(0.002, 0.05), asy.Noise(0.002, 0.05)),
        (asy.Noise(0.002, 0.05), asy.Noise(relative=0.05)),
        (asy.Noise(0.002, 0.05), asy.Noise(absolute=0.002)),
        (asy.Noise(0, 0.05), asy.Noise(0, 0.05)),
        (asy.Noise(0.2, log=True), asy.Noise(0.2, log=True)),
        (asy.Noise(0.2, log=True), asy.Noise(log=True)),
    ],
)
def test_what_is_stated_is_kept_and_the_rest_is_estimated(truth, stated, tmp_path):
    model = asy.fit(read(truth), library=CHAIN, noise=stated)
    assert_right(model)
    law = model.noise_laws.get("A", asy.Noise(model.noise["A"], 0))
    for part in ("absolute",) if truth.log else ("absolute", "relative"):
        given = getattr(stated, part, getattr(truth, part))
        assert getattr(law, part) == pytest.approx(getattr(truth, part), rel=0.4 if given is None else 1e-9)
    model.save(tmp_path / "model.json")
    loaded = asy.Model.load(tmp_path / "model.json")
    assert (loaded.noise_laws, loaded.aic, loaded.bic) == (model.noise_laws, model.aic, model.bic)
    assert loaded.structure.noise.stated == model.structure.noise.stated


def test_stated_noise_holds_in_the_search_of_a_library(assert_found):
    model = asy.fit(read(asy.Noise(0.001, 0.02)), library=asy.Library(2), noise=asy.Noise(0.001, 0.02))
    assert_found(model, {"A": "-0.3*A", "B": "0.3*A - 0.08*B"})


@pytest.mark.parametrize("factor", [0.1, 0.5, 3.0])
def test_noise_of_the_wrong_size_is_contradicted(factor, assert_finding):
    data = read(asy.Noise(0.01, 0))
    model = asy.fit(data, library=CHAIN, noise={"A": 0.01, "B": 0.01 * factor})
    assert model.verdict != "settled"
    assert_finding(model, Code.CONTRADICTED_NOISE, "doubt", ["B"])
    assert width(model) > 0.8 * width(asy.fit(data, library=CHAIN))


def test_noise_of_the_wrong_kind_is_contradicted(assert_finding):
    data = read(asy.Noise(0.0005, 0.05))
    size = np.sqrt(np.mean((data.A - exact().A) ** 2))
    assert_finding(asy.fit(data, library=CHAIN, noise={"A": size}), Code.CONTRADICTED_NOISE, "doubt", ["A"])


@pytest.mark.parametrize("seed", range(3))
def test_the_bars_of_three_replicates_are_pooled_and_the_equations_are_not_blamed(seed, codes):
    data = exact()
    replicates = np.random.default_rng(seed).normal(data[["A", "B"]], 0.02, (3, len(data), 2))
    data[["A", "B"]], data[["A_sd", "B_sd"]] = replicates.mean(axis=0), stats.sem(replicates)
    model = asy.fit(data, library=CHAIN, noise={"A": "A_sd", "B": "B_sd"})
    known = asy.fit(data, library=CHAIN, noise=0.02 / np.sqrt(3))
    assert Code.CONTRADICTED_NOISE in codes(model)
    assert Code.UNEXPLAINED not in codes(model)
    assert model.constants.value["k1"] == pytest.approx(known.constants.value["k1"], abs=width(known) / 3)
    assert width(model) == pytest.approx(width(known), rel=0.3)


def test_error_bars_weigh_the_readings():
    data = with_bars()
    model = asy.fit(data, library=CHAIN, noise={"A": "A_sd", "B": "B_sd"})
    assert_right(model)
    assert width(model) < 0.6 * width(asy.fit(data.drop(columns=["A_sd", "B_sd"]), library=CHAIN))


@pytest.mark.parametrize("factor", [1.0, 0.2])
def test_evident_error_bars_are_used_up_to_a_factor(factor):
    model = asy.fit(with_bars(factor=factor))
    assert (model.states, model.verdict, model.structure.noise.weighted) == (("A", "B"), "settled", ("A", "B"))


@pytest.mark.parametrize("spoil", [np.random.default_rng(1).permutation, np.negative])
def test_evident_error_bars_that_say_nothing_are_not_used(spoil):
    data = read(asy.Noise(0.01, 0))
    model = asy.fit(data.assign(A_sd=spoil(with_bars().A_sd.to_numpy())), library=CHAIN)
    assert model.constants.equals(asy.fit(data, library=CHAIN).constants)


def test_a_reading_without_an_error_bar_gets_the_usual_one():
    data = with_bars()
    data.loc[[3, 4], "A_sd"] = [0.0, np.nan]
    model = asy.fit(data, library=CHAIN, noise={"A": "A_sd"})
    assert any(note.startswith("A_sd is empty or 0 for 2 readings") for note in model.notes)


@pytest.mark.parametrize("noise", [None, 0.01, asy.Noise(log=True)])
def test_the_log_likelihood_and_the_criteria_are_those_of_the_fitted_runs(noise):
    log = isinstance(noise, asy.Noise)
    data = read(asy.Noise(0.1, log=True) if log else asy.Noise(0.01, 0), starts=(1.0,))
    started = asy.Mechanism(EQUATIONS, RANGES, starts={"A": 1, "B": 0.05})
    model = asy.fit(data, library=started, noise=noise)
    readings, fitted = data[["A", "B"]], exact(*model.constants.value, starts=(1.0,))[["A", "B"]]
    sizes = 0.01 if noise == 0.01 else np.sqrt(((np.log(readings / fitted) if log else readings - fitted) ** 2).mean())
    expected = (stats.lognorm(sizes, scale=fitted) if log else stats.norm(fitted, sizes)).logpdf(readings).sum()
    count = 2 if noise == 0.01 else 4
    assert model.log_likelihood == pytest.approx(expected, abs=1e-4)
    assert (model.aic, model.bic) == pytest.approx((2 * count - 2 * expected, count * np.log(16) - 2 * expected))


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ({"C": 0.1}, "noise names 'C', but the sensors are A, B"),
        ({"A": "spread"}, "error bars of A need a column of numbers called 'spread'"),
        ({"A": "B"}, "B is a sensor"),
        ({"A": "signed"}, "signed is negative in row 0"),
        ({"A": [0.1]}, "must be a number, a column's name or a Noise"),
        (0.0, "cannot be 0"),
        (-1.0, "finite number from 0 up"),
        (np.nan, "finite number from 0 up"),
        ({"B": asy.Noise(log=True)}, "B is 0 in row 0"),
    ],
)
def test_a_bad_statement_is_refused(noise, message):
    with pytest.raises((ValueError, TypeError), match=message):
        asy.fit(exact(product=0.0).assign(signed=-1.0), states=["A", "B"], library=CHAIN, noise=noise)
