"""Jumps in a state: in tables, in oracles and in campaigns."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.data.doses import Dose
from activesindy.inference.trajectories.replays import replay

GUT = asy.Mechanism({"g": "-a*g", "c": "a*g - e*c"}, {"a": (0.5, 10), "e": (0.02, 0.5)}, starts={"g": 0.0, "c": 0.0})
RIG = asy.Simulator(GUT, constants={"a": 1.5, "e": 0.2}, noise=0.005)
SPACE = asy.DesignSpace({"g": 0.0, "c": (0, 0.5)}, measured=["c"], duration=12.0, samples=25, doses={"g": (0.5, 4)})
TIMES = np.arange(49) / 4


def blood(times, doses):
    """Bateman's function, summed over the doses."""
    since = np.maximum(np.subtract.outer(times, list(doses)), 0)
    return 1.5 / 1.3 * (np.exp(-0.2 * since) - np.exp(-1.5 * since)) @ list(doses.values())


def decay(doses, noise=0.01):
    """x′ = −0.7x from 1, read before any dose."""
    x = np.exp(-0.7 * TIMES) + sum(size * np.exp(-0.7 * (TIMES - at)) * (at < TIMES) for at, size in doses.items())
    x += np.random.default_rng(0).normal(0, noise, len(x))
    return pd.DataFrame({"t": TIMES + 100, "x": x, "x_dose": [doses.get(time, 0.0) for time in TIMES]})


def test_a_mechanism_is_fitted_to_doses_of_a_hidden_state_and_predicts_others():
    doses = {0.0: 2.0, 4.1: 1.0, 8.0: 3.0}
    readings = pd.DataFrame({"t": TIMES, "c": blood(TIMES, doses) + np.random.default_rng(0).normal(0, 0.01, 49)})
    given = pd.DataFrame({"t": list(doses), "g_dose": list(doses.values())})
    model = asy.fit(pd.concat([readings, given]).sort_values("t", kind="stable"), library=GUT)
    assert model.verdict == "settled"
    np.testing.assert_allclose(model.constants.value, [1.5, 0.2], rtol=0.02)
    with pytest.warns(UserWarning, match="read as doses of g"):
        predicted = model.predict(pd.DataFrame({"t": TIMES, "g_dose": 2.0 * (TIMES == 2)}))
    np.testing.assert_allclose(predicted.c, blood(TIMES, {2.0: 2.0}), atol=0.05)


@pytest.mark.parametrize("states", [None, ["x"]])
def test_a_library_is_fitted_across_doses(states):
    model = asy.fit(decay({3.0: 2.0, 7.0: 0.5}), states=states, library=asy.Library(2))
    assert model.summary().term.tolist() == ["x"]
    assert model.summary().coefficient.item() == pytest.approx(-0.7, rel=0.02)
    assert model.noise["x"] == pytest.approx(0.01, rel=0.3)
    other = decay({0.5: 1.0, 5.0: 1.0}, noise=1e-4)
    with pytest.warns(UserWarning, match="read as doses"):
        np.testing.assert_allclose(model.predict(other, warmup=6).x, other.x, atol=0.03)


def test_a_dose_in_a_row_of_its_own_is_not_averaged_with_the_zero_beside_the_reading():
    table = decay({3.0: 2.0})
    rows = pd.concat([table.assign(x_dose=0.0), table[table.x_dose > 0].assign(x=np.nan)]).sort_values("t")
    assert asy.fit(rows, library=asy.Library(1)).equations == asy.fit(table, library=asy.Library(1)).equations


def test_a_column_that_is_full_or_named_as_a_state_stays_a_sensor():
    table = decay({}).assign(x_dose=np.exp(-0.2 * TIMES))
    assert asy.fit(table, library=asy.Library(1)).states == ("x", "x_dose")
    assert asy.fit(decay({3.0: 1.0}), states=["x", "x_dose"], library=asy.Library(1)).states == ("x", "x_dose")


def test_a_simulator_applies_doses_after_the_sample():
    doses = Dose("g", 0.0, 2.0), Dose("g", 4.1, 1.0), Dose("c", 6.0, 1.0)
    experiment = replace(SPACE.experiment([0, 0, 0]), doses=doses)
    times = experiment.times
    expected = blood(times, {0.0: 2.0, 4.1: 1.0}) + np.exp(-0.2 * (times - 6)) * (times > 6)
    np.testing.assert_allclose(replace(RIG, noise=0.0)(experiment)[:, 0], expected, atol=1e-6)


def test_an_sbml_model_goes_on_from_a_dose_as_from_a_new_start():
    pytest.importorskip("roadrunner")
    rig = asy.oracles.SBML(Path(__file__).parents[1] / "oracles/models/dimer.xml")
    space = asy.DesignSpace(dict.fromkeys(rig._states, 1.0), duration=2.0, samples=5)
    plain, state = space.experiment([]), space.state_names[0]
    dosed = rig(replace(plain, doses=(Dose(state, 1.0, 0.7),)))
    np.testing.assert_allclose(dosed[:3], rig(plain)[:3], rtol=1e-6)
    after = replace(plain, start=dosed[2] + 0.7 * np.equal(space.state_names, state))
    np.testing.assert_allclose(dosed[3:], rig(after)[1:3], rtol=1e-6)


def test_a_program_is_given_the_doses_or_refused():
    script = "import sys; _, t, n = open(sys.argv[1]).read().split()[1].split(','); print(f't,c\\n0,{t}\\n12,{n}')"
    experiment = replace(SPACE, samples=2).experiment([0, 1, 0])
    np.testing.assert_array_equal(
        asy.oracles.Command([sys.executable, "-c", script, "{doses}"])(experiment), [[0], [4]]
    )
    with pytest.raises(ValueError, match="placeholder"):
        asy.oracles.Command([sys.executable, "-c", script])(experiment)


def test_a_mechanism_may_be_dosed_in_every_row():
    doses = dict(zip(TIMES.tolist(), np.resize([1.0, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1], 49), strict=True))
    readings = blood(TIMES, doses) + np.random.default_rng(0).normal(0, 0.005, 49)
    model = asy.fit(pd.DataFrame({"t": TIMES, "c": readings, "g_dose": doses.values()}), library=GUT)
    np.testing.assert_allclose(model.constants.value, [1.5, 0.2], rtol=0.02)


def test_a_dose_that_was_logged_takes_the_place_of_the_planned_one():
    campaign = asy.Campaign(SPACE, GUT)
    times = campaign.ask().times
    with pytest.warns(UserWarning, match="read as doses"):
        campaign.tell(0, pd.DataFrame({"t": times, "c": blood(times, {1.5: 0.9}), "g_dose": 0.9 * (times == 1.5)}))
    assert campaign.entries[0].experiment.doses == (Dose("g", 1.5, 0.9),)
    np.testing.assert_allclose(campaign.model.constants.value, [1.5, 0.2], rtol=0.01)


def test_a_point_gives_its_doses_back():
    space = replace(SPACE, duration=(3, 12), doses={"g": (0.5, 4), "c": 1.0}, spacing=(0.05, 1))
    for point in np.random.default_rng(0).random((10, space.dimension)):
        experiment = space.experiment(point)
        again = space.experiment(space.point(experiment))
        assert [dose.state for dose in experiment.doses] == ["g", "c"]
        assert all(dose.time in experiment.times[:-1] for dose in experiment.doses)
        np.testing.assert_allclose([dose[1:] for dose in again.doses], [dose[1:] for dose in experiment.doses])


def test_a_campaign_expects_replays_and_exports_its_doses(tmp_path):
    campaign = asy.Campaign(SPACE, GUT)
    model = campaign.run(RIG, 2, until=None, progress=False)
    np.testing.assert_allclose(model.constants.value, [1.5, 0.2], rtol=0.01)
    last = campaign.entries[-1]
    assert campaign.history["dose[g]"].iloc[-1] > 3.5
    assert campaign.history.surprise.iloc[-1] < 3
    np.testing.assert_allclose(last.planned.expected.median, last.readings, atol=0.1)
    np.testing.assert_allclose(replay(campaign.fit, 1, last.planned.times)[:, 1:], last.readings, atol=0.03)

    campaign.export(tmp_path)
    again = asy.Campaign(SPACE, GUT)
    with pytest.warns(UserWarning, match="read as doses|label the runs"):
        again.add(tmp_path / "readings.csv")
    np.testing.assert_allclose(again.model.constants.value, model.constants.value, rtol=1e-3)
    asy.write_report(campaign, tmp_path / "report.html")


def test_a_library_is_found_by_a_rig_that_can_only_be_dosed():
    space = asy.DesignSpace({"x": 1.0, "y": 0.5}, duration=6.0, samples=31, doses={"x": (0, 2), "y": (0, 2)})
    rig = asy.Simulator({"x": "x - x*y", "y": "x*y - 0.7*y"}, noise=0.01)
    model = asy.Campaign(space, asy.Library(2)).run(rig, 3, until=None, progress=False)
    np.testing.assert_allclose(model.summary().coefficient, [1, -1, -0.7, 1], rtol=0.02)


def test_safe_limits_hold_at_the_peak_just_after_a_dose():
    fast = asy.Mechanism({"x": "-k*x"}, {"k": (1, 100)})
    space = asy.DesignSpace({"x": (0.5, 1)}, duration=1.0, samples=21, doses={"x": (0, 4)}, safe={"x": (None, 1.5)})
    campaign = asy.Campaign(space, fast)
    campaign.run(asy.Simulator({"x": "-20*x"}, noise=0.002), 4, until=None, progress=False)
    assert 1 < campaign.history["dose[x]"].max() <= 1.5
