"""Constants that belong to a condition, and priors on constants, against SciPy's least squares."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

import activesindy as asy

TIMES = np.linspace(0, 4, 21)
RATES, GAINS = {"wild": 0.5, "mutant": 1.5}, {1: 2.0, 2: 5.0}
DECAY = asy.Mechanism(
    {"x": "-k*x"},
    {"k": (0.01, 100), "g": (0.1, 100)},
    outputs={"y": "g*x"},
    starts={"x": 1},
    per_condition={"k": "strain", "g": "gel"},
)


def run(strain, gel):
    return pd.DataFrame({"t": TIMES, "strain": strain, "gel": gel, "y": GAINS[gel] * np.exp(-RATES[strain] * TIMES)})


@pytest.fixture(scope="module")
def data():
    table = pd.concat([run("wild", 1), run("mutant", 1), run("wild", 2), run("wild", 1)], ignore_index=True)
    return table.assign(run=np.repeat(range(4), len(TIMES)), y=np.random.default_rng(0).normal(table.y, 0.05))


@pytest.fixture(scope="module")
def model(data):
    return asy.fit(data, library=DECAY)


def test_runs_with_one_label_share_a_constant(data, model):
    def errors(logs):
        return np.exp(logs[data.gel + 1] - np.exp(logs[1 * (data.strain == "mutant")]) * data.t) - data.y

    exact = least_squares(errors, np.zeros(4))
    deviations = np.sqrt(np.linalg.inv(exact.jac.T @ exact.jac).diagonal() * 2 * exact.cost / (len(data) - 4))
    assert list(model.constants.index) == ["k[wild]", "k[mutant]", "g[1]", "g[2]"]
    assert model.verdict == "settled"
    assert np.all(np.abs(np.log(model.constants.value) - exact.x) < 0.15 * deviations)
    np.testing.assert_allclose(np.log(model.constants.high / model.constants.low), 2 * 1.96 * deviations, rtol=0.06)


def test_labels_tell_runs_apart_where_nothing_else_does(data):
    shuffled = data[data.run < 3].drop(columns="run").sort_values("t", kind="stable")
    found = asy.fit(shuffled, library=DECAY).constants.value
    assert found.tolist() == pytest.approx([*RATES.values(), *GAINS.values()], rel=0.05)


@pytest.mark.parametrize("warmup", [0, 3])
def test_a_stored_model_predicts_a_new_pair_of_known_labels(model, tmp_path, warmup):
    model.save(tmp_path / "model.json")
    new = run("mutant", 2)
    shown = new.assign(y=new.y.where(new.t == 0))
    predicted = asy.Model.load(tmp_path / "model.json").predict(shown, warmup)
    np.testing.assert_allclose(predicted.y, new.y, atol=0.1)


def test_a_new_label_has_typical_constants_until_a_warm_up_shows_its_own(model):
    new = run("wild", 2).assign(gel=3, y=lambda table: table.y * 2)
    with pytest.warns(UserWarning, match="The fit had no gel 3"):
        assert model.predict(new).y[0] == pytest.approx(np.sqrt(2 * 5), rel=0.03)
    np.testing.assert_allclose(model.predict(new, warmup=4).y, new.y, atol=0.15)


def test_a_missing_label_is_refused(data, model):
    with pytest.raises(ValueError, match="gel"):
        asy.fit(data.drop(columns="gel"), library=DECAY)
    with pytest.raises(ValueError, match="gel"):
        model.predict(data.drop(columns="gel"))
    with pytest.raises(ValueError, match="row 30, column 'strain'"):
        asy.fit(data.assign(strain=data.strain.mask(data.index == 30)), library=DECAY)


@pytest.mark.parametrize(("ends", "scale"), [((0.01, 100), np.log), ((-50, 50), np.array)])
def test_a_prior_alone_separates_two_factors(ends, scale, tmp_path):
    data = pd.DataFrame({"t": np.linspace(0, 4, 81)})
    data["x"] = np.random.default_rng(0).normal(np.exp(-1.2 * data.t), 0.002)
    mechanism = asy.Mechanism({"x": "-a*b*x"}, {"a": ends, "b": (0.01, 100)}, starts={"x": 1}, priors={"a": (2.7, 3.3)})
    asy.fit(data, library=asy.Mechanism.from_json(mechanism.to_json())).save(tmp_path / "model.json")
    model = asy.Model.load(tmp_path / "model.json")
    value, low, high = model.constants.loc["a"]
    assert model.verdict == "settled"
    assert scale(value) == pytest.approx(scale([2.7, 3.3]).mean(), abs=0.01)
    assert [low, high] == pytest.approx([2.7, 3.3], abs=0.03)
    assert model.constants.loc["b"].tolist() == pytest.approx([1.2 / value, 1.2 / 3.3, 1.2 / 2.7], rel=0.02)
    assert asy.fit(data, library=replace(mechanism, priors={})).verdict == "undecided"


def test_a_prior_and_the_data_are_weighed_by_their_precisions():
    data = pd.DataFrame({"t": np.linspace(0, 1, 400)})
    data["x"] = np.random.default_rng(0).normal(data.t, 0.2)
    slope, error, mean, width = data.t @ data.x / (data.t @ data.t), 0.2 / np.linalg.norm(data.t), 1.03, 0.02
    prior = {"v": (mean - 1.96 * width, mean + 1.96 * width)}
    model = asy.fit(data, library=asy.Mechanism({"x": "v"}, {"v": (-10, 10)}, starts={"x": 0}, priors=prior))
    precision = error**-2 + width**-2
    centre, reach = (slope / error**2 + mean / width**2) / precision, 1.96 / np.sqrt(precision)
    assert model.constants.loc["v"].tolist() == pytest.approx([centre, centre - reach, centre + reach], abs=0.002)


def test_a_campaign_chooses_among_conditions_that_are_inputs_with_steps(tmp_path):
    mechanism = asy.Mechanism({"x": "-k*x"}, {"k": (0.01, 10)}, per_condition={"k": "strain"})
    space = asy.DesignSpace({"x": (1, 2)}, {"strain": (0, 2)}, steps={"strain": 1}, duration=4, samples=21)
    rig = asy.Simulator({"x": "-(0.3 + strain**2/4)*x"}, ["strain"], noise=0.01)

    asy.Campaign(space, mechanism, path=tmp_path / "strains.db").run(rig, budget=3)

    found = asy.Campaign.open(tmp_path / "strains.db").model.constants.value
    assert found.to_dict() == pytest.approx({"k[0]": 0.3, "k[1]": 0.55, "k[2]": 1.3}, rel=0.03)
    with pytest.raises(ValueError, match="the condition strain must be an input with at most 20 steps"):
        asy.Campaign(replace(space, steps={}), mechanism)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_condition": {"x": "gel"}}, "per_condition names 'x', which has no range"),
        ({"per_condition": {"k": "y"}}, "a column of labels for k"),
        ({"per_run": ["k"]}, "both per_run and per_condition"),
        ({"priors": {"q": (1, 2)}}, "priors names 'q'"),
        ({"priors": {"k": 2}}, "95% interval"),
        ({"priors": {"k": (2, 1)}}, "reversed"),
        ({"priors": {"k": (0, 1)}}, "must be positive"),
        ({"priors": {"k": (200, 300)}}, "outside its range"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        replace(DECAY, **options)
