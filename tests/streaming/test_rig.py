"""Dead times and faults of the rig, which a monitor cannot allow for and must not settle on."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

import activesindy as asy
from activesindy.data.findings import Code
from activesindy.streaming import learner


def lag(dead_time=0.0, rows=1500, moving=slice(None), seed=0):
    """y' = 2u − y, sampled every 0.1, under an input that steps on the `moving` rows and is 0 on the others."""
    rng, u, decay = np.random.default_rng(seed), np.zeros(rows), np.exp(-0.01)
    u[moving] = np.repeat(rng.uniform(-1, 1, rows // 30), 30)[moving]
    felt = np.pad(np.repeat(u, 10), (round(100 * dead_time), 0), mode="edge")[: 10 * rows]
    return 0.1 * np.arange(rows), lfilter([0, 2 - 2 * decay], [1, -decay], felt)[::10] + rng.normal(0, 0.1, rows), u


def watched(times, y, u, **options):
    monitor = asy.OnlineSINDy("y", controls="u", **options)
    monitor.update(times, y, u)
    return monitor


def objection(model, code):
    assert model.verdict != "settled"
    [finding] = [each for each in model.findings if each.code == code]
    return finding


@pytest.mark.parametrize(("dead_time", "rows"), [(0.05, 1500), (0.3, 600)])
def test_a_dead_time_is_named(dead_time, rows):
    finding = objection(watched(*lag(dead_time, rows)).model, Code.MISSING_DEAD_TIME)
    assert finding.subjects == ("u",)
    assert float(finding.message.split("about ")[1].split(",")[0]) == pytest.approx(dead_time, abs=0.02)
    assert "monitor" in finding.message


def test_the_remedy_for_a_dead_time_works():
    times, y, u = lag(0.05)
    steps = np.flatnonzero(np.diff(u)) + 1
    late = np.insert(np.append(u[0], u[:-1]), steps + 1, u[steps])
    model = watched(np.insert(times, steps + 1, times[steps] + 0.05), np.insert(y, steps + 1, np.nan), late).model
    assert model.verdict == "settled"
    assert model.coefficients[model.coefficients != 0] == pytest.approx([-1, 2], rel=0.015)


@pytest.mark.parametrize("moving", [slice(None), slice(600, 1200)])
@pytest.mark.parametrize("dead_time", [0.0, 0.08])
def test_a_dead_time_is_named_after_its_samples_were_archived(monkeypatch, tmp_path, dead_time, moving):
    monkeypatch.setattr(learner, "MOST_RECENT", 1200)
    watched(*lag(dead_time, 2700, moving)).save(tmp_path / "monitor.json")
    model = asy.OnlineSINDy.load(tmp_path / "monitor.json").model
    assert objection(model, Code.MISSING_DEAD_TIME) if dead_time else model.verdict == "settled"


def test_a_monitor_that_was_stored_without_witnesses_opens(tmp_path):
    watched(*lag(rows=60)).save(path := tmp_path / "monitor.json")
    stored = json.loads(path.read_text("utf-8"))
    del stored["learner"]["window"]["witnesses"]
    path.write_text(json.dumps(stored), "utf-8")
    assert asy.OnlineSINDy.load(path).samples == 60


def test_a_late_input_of_a_map_is_named():
    rng = np.random.default_rng(0)
    y = lfilter([0, 0, 0.2], [1, -0.9], u := np.repeat(rng.uniform(-1, 1, 20), 30)) + rng.normal(0, 0.05, 600)
    assert "earlier values" in objection(watched(np.arange(600), y, u, kind="map").model, "missing_dead_time").message


def test_the_model_before_a_change_is_checked_too():
    times, y, u = lag(0.05)
    [change] = watched(times, y, np.where(times < 120, u, 2 * u)).changes
    objection(change.before, Code.MISSING_DEAD_TIME)


def test_a_drifting_sensor_is_named():
    times, y, u = lag()
    assert objection(watched(times, y + times / 3000, u).model, Code.POSSIBLE_FAULT).subjects == ("y",)


@pytest.mark.parametrize("noise", [0.0, 0.25])
def test_noise_on_a_logged_input_is_named(noise):
    rng, times, rates = np.random.default_rng(0), 0.1 * np.arange(1500), np.array([0.31, 0.83, 1.9])
    waves = np.exp(1j * rates * times[:, None])
    y = (2 * waves / (1 + 1j * rates)).imag.sum(axis=1) + rng.normal(0, 0.05, 1500)
    model = watched(times, y, waves.imag.sum(axis=1) + rng.normal(0, noise, 1500)).model
    assert objection(model, Code.POSSIBLE_FAULT).subjects == ("u",) if noise else model.verdict == "settled"


def test_a_drifting_sensor_is_no_series_of_changes_but_a_new_load_is_one():
    times, y, u = lag()
    drifting = watched(times, y + 0.4 * times / times[-1], u)
    assert not drifting.changes
    objection(drifting.model, Code.POSSIBLE_FAULT)
    loaded = watched(times, y - 0.15 * np.expm1(80 - times.clip(min=80)), u)
    assert [change.time for change in loaded.changes] == pytest.approx([80], abs=2)
