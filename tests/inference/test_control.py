"""Dead times, inputs between rows, disturbances and feedback, as they occur in control."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm
from scipy.signal import lfilter, lsim

import activesindy as asy
from activesindy.data.findings import Code

FINE = 10
LAG = asy.Mechanism({"y": "b*u - a*y"}, {"a": (0.1, 10), "b": (0.1, 10)})


def record(rows=600, *, late=0.0, before=None, white=0.0, slow=0.0, regulator=None, set_point=0.0, seed=0):
    """y′ = −y + 2u(t − late) + disturbances, read every 0.1. u is random steps, or the output of a PI regulator."""
    rng, step, keep = np.random.default_rng(seed), 0.1 / FINE, np.exp(-0.1 / FINE)
    levels = np.repeat(rng.uniform(-1, 1, rows), 7)
    pipe, table = [levels[0] if before is None else before] * round(late / step), []
    state = integral = load = 0.0
    for row in range(rows):
        reading = rng.normal(state, 0.02)
        integral += 0.1 * (error := set_point * levels[row // 10] - reading)
        u = np.dot(regulator, [error, integral]) if regulator else levels[row]
        table.append((0.1 * row, u, reading))
        for kick, drift in rng.normal(size=(FINE, 2)) * np.sqrt(step):
            pipe.append(u)
            load += -load * step / 2 + slow * drift
            state = keep * state + (1 - keep) * (2 * pipe.pop(0) + load) + white * kick
    return pd.DataFrame(table, columns=["t", "u", "y"])


def fit(data, **options):
    return asy.fit(data, controls=["u"], progress=False, **options)


def codes(model):
    return {finding.code: finding.severity for finding in model.findings}


def assert_covers(model, errors=1.5, **truth):
    """Each number lies within so many half widths of its 95% interval's middle."""
    table = pd.concat([model.summary().set_index("term"), model.constants])[["low", "high"]].query("low < high")
    assert set(table.index) == set(truth), model
    for name, (low, high) in table.iterrows():
        assert abs(truth[name] - (low + high) / 2) < errors * (high - low) / 2, model


@pytest.mark.parametrize(("late", "white"), [(0.05, 0.0), (0.05, 0.1), (0.73, 0.0), (9.0, 0.0)])
def test_a_dead_time_is_found_however_short_or_long(late, white):
    model = fit(record(late=late, white=white))
    assert_covers(model, y=-1, u=2, L_u=late)
    assert model.verdict == "settled"
    assert codes(model)[Code.DEAD_TIME] == "remark"


@pytest.mark.parametrize("white", [0.0, 0.2])
def test_none_is_added_where_none_is_needed(white):
    model = fit(record(white=white))
    assert_covers(model, y=-1, u=2)
    assert model.verdict == "settled"


@pytest.mark.parametrize("library", [asy.Library(1), LAG])
def test_a_closed_model_that_lacks_half_a_sample_of_dead_time_is_told_so(library):
    model = fit(record(late=0.05), library=library)
    assert codes(model)[Code.MISSING_DEAD_TIME] == "misfit"
    assert "u acts after a dead time of about 0.0" in model.notes[0]
    assert not model.structure.delays


def test_a_dead_time_that_the_data_hint_at_leaves_the_model_undecided():
    models = (fit(record(rows, late=0.01), library=asy.Library(1)) for rows in range(100, 400, 30))
    assert any(codes(model).get(Code.POSSIBLE_DEAD_TIME) == "doubt" for model in models)


@pytest.mark.slow
def test_a_recording_may_begin_just_after_a_step():
    model = fit(record(late=2.5, before=-1.0))
    assert_covers(model, y=-1, u=2, L_u=2.5)
    assert any("before each run was estimated" in note for note in model.notes)


@pytest.mark.slow
@pytest.mark.parametrize("reset", [True, False])
def test_a_campaign_finds_a_dead_time_that_reaches_back_before_each_run(reset, tmp_path):
    space = asy.DesignSpace({"y": 0}, {"u": (-1, 1)}, 6, duration=18.0, samples=61, held={"u": 0}, reset=reset)
    simulator = asy.Simulator({"y": "(1.5*delay(u, 3.7) - y)/2"}, ["u"], noise=0.01)
    campaign = asy.Campaign(space, path=tmp_path / "pipe.db")
    campaign.run(simulator if reset else simulator.running(), budget=3, progress=False)
    for model in campaign.model, asy.Campaign.open(tmp_path / "pipe.db").model:
        assert_covers(model, y=-0.5, u=0.75, L_u=3.7)
        assert not model.faults


@pytest.mark.parametrize(("curve", "late"), [("band-limited", 0.0), ("band-limited", 0.3), ("linear", 0.0)])
def test_the_curve_between_rows_is_found_and_predicted_with(curve, late):
    rng, times, rates = np.random.default_rng(0), np.arange(700.0), np.linspace(0.05, 2.0, 60)
    waves = np.exp(1j * (np.outer(times, rates) + rng.uniform(0, 2 * np.pi, 60))) / 6
    u, y = waves.real.sum(axis=1), (waves * np.exp(-1j * rates * late) / (1 + 2j * rates)).real.sum(axis=1)
    if curve == "linear":
        flow = expm(np.array([[-0.5, 0.5, 0], [0, 0, 1], [0, 0, 0]]))[0]
        for row in range(699):
            y[row + 1] = flow @ [y[row], u[row], u[row + 1] - u[row]]
    data = pd.DataFrame({"t": times, "u": u, "y": rng.normal(y, 0.002)})
    model = asy.Model.from_json(fit(data[:500]).to_json())
    assert [each.curve for each in model.structure.transforms] == [curve]
    assert_covers(model, y=-0.5, u=0.5, **({"L_u": late} if late else {}))
    assert model.score(data[500:], warmup=20).rmse["y"] < 0.003


@pytest.mark.parametrize("regulator", [(2, 0), (2, 2)])
def test_feedback_is_named_and_its_output_is_held(regulator):
    model = fit(record(white=0.2, regulator=regulator), library=asy.Library(1))
    assert codes(model)[Code.FEEDBACK] == "doubt"
    assert not model.structure.transforms
    assert codes(fit(record(white=0.2, regulator=regulator), library=LAG))[Code.FEEDBACK] == "remark"


def test_changes_of_the_set_point_identify_a_plant_under_feedback():
    model = fit(record(white=0.05, regulator=(2, 2), set_point=1.0), library=asy.Library(1))
    assert_covers(model, y=-1, u=2)
    assert Code.FEEDBACK not in codes(model)


def test_planned_steps_that_a_fast_state_follows_are_no_feedback():
    u = np.repeat([0.0, 1, -1, 0.5], 400)
    y = np.random.default_rng(0).normal(np.append(0, u[:-1]), 0.05)
    assert Code.FEEDBACK not in codes(fit(pd.DataFrame({"t": np.arange(1600), "u": u, "y": y}), library=asy.Library(1)))


def test_a_rig_that_cannot_be_reset_may_begin_anywhere():
    spring = asy.Mechanism({"y": "v", "v": "b*u - k*y - c*v"}, dict.fromkeys("bkc", (0.1, 100)))
    ranges = {"y": (-1, 1), "v": (-1, 1)}
    space = asy.DesignSpace(ranges, {"u": (-1, 1)}, 4, duration=8.0, samples=81, measured=["y"], reset=False)
    rig = asy.Simulator(spring, constants={"b": 4, "k": 4, "c": 1.2}, noise=0.02, start_noise=1.0).running()
    model = asy.Campaign(space, spring).run(rig, budget=2, progress=False)
    assert model.verdict != "inadequate"
    assert model.constants.value.to_dict() == pytest.approx({"b": 4, "k": 4, "c": 1.2}, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("loop", [{}, {"regulator": (2, 2), "set_point": 1.0}])
def test_a_coloured_disturbance_biases_nothing_and_is_no_state(loop):
    model = asy.Model.from_json(fit(data := record(1000, slow=0.3, seed=1, **loop), library=LAG).to_json())
    assert_covers(model, a=1, b=2)
    (fault,) = model.faults
    assert (fault.size, fault.time) == pytest.approx((0.3, 2.0), rel=0.4)
    assert (list(model.equations), model.verdict) == (["y"], "settled")
    assert model.score(data, warmup=20).rmse["y"] < 0.4


@pytest.mark.parametrize("others", [{"a": "4*(u - a)"}, {"a": "v", "v": "30*(u - a) - 2*v"}, {"a": "50*(u**3 - a)"}])
def test_a_missing_state_is_not_excused_as_a_disturbance(others):
    data = record()
    exact = asy.Simulator({"y": "2*a - y", **others}, ["u"]).solve(np.zeros(1 + len(others)), data.t, data[["u"]])
    model = fit(data.assign(y=np.random.default_rng(0).normal(exact[:, 0], 0.02)), library=asy.Library(1))
    assert model.verdict != "settled"
    assert not model.structure.noise.disturbances


def test_a_periodic_input_leaves_a_dead_time_open_by_whole_periods():
    times, keep = np.arange(800.0), np.exp(-0.2)
    levels = np.array([0, 1, 0.3, -0.8, 0.6])[np.arange(800) // 10 % 5]
    readings = np.random.default_rng(0).normal(lfilter([0, 1 - keep], [1, -keep], np.roll(levels, 55)), 0.02)
    assert codes(fit(pd.DataFrame({"t": times, "u": levels, "y": readings})[408:]))["possible_dead_time"] == "doubt"


@pytest.mark.parametrize("seed", [3, 5])
def test_a_dead_time_that_may_hide_a_lag_is_not_settled(seed):
    levels = np.repeat([0.0, 10, -10, 5, -5, 0], [30, 120, 120, 100, 100, 80])
    felt = np.roll(levels.repeat(2), 13)
    response = lsim(([0.8], np.polymul([60, 1], [8, 1])), felt, np.arange(1100.0), interp=False)[1][::2]
    readings = np.random.default_rng(seed).normal(80 + response, 0.3)
    model = fit(pd.DataFrame({"t": 2.0 * np.arange(550), "u": 50 + levels, "y": readings}))
    assert model.verdict == "undecided"
    assert model.simulate({"y": 80.0}, [0, 10, 400], [60.0])[:, 0] == pytest.approx([80, 80, 88], abs=0.2)


def test_an_input_that_was_not_declared_is_pointed_out():
    data = record(300).assign(u=np.repeat([0.0, 1, 0.5], 100))
    assert any("u changes only in steps" in note for note in asy.fit(data, library=asy.Library(1)).notes)
