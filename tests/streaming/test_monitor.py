"""The monitor as an object: blocks, saving, memory and bad input."""

import json

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.data.findings import Code
from activesindy.streaming.history import BINS


def monitor_of(**options):
    return asy.OnlineSINDy(["x", "y"], asy.Library(degree=2), **options)


def outcome(monitor):
    changes = [(change.time, change.detected, change.before.to_json()) for change in monitor.changes]
    return json.dumps([changes, monitor.model.to_json(), monitor.history.to_json(double_precision=15)])


@pytest.mark.parametrize("options", [{}, {"method": "ftrl"}, {"memory": 400}])
def test_single_samples_blocks_and_restarts_agree_exactly(hunt, tmp_path, options):
    times, states = hunt((0.8, 1.2))
    states[::37, 0] = np.nan
    whole, single, restarted = (monitor_of(**options) for _ in range(3))
    whole.update(times, states)
    for time, state in zip(times, states, strict=True):
        single.update(time, state)
    for rows in np.split(np.arange(len(times)), [0, 5, 24, 300, 603, 640, 1000]):
        restarted.update(times[rows], states[rows])
        assert restarted.model.verdict  # Looking changes nothing.
        restarted.save(tmp_path / "monitor.json")
        restarted = asy.OnlineSINDy.load(tmp_path / "monitor.json")
    assert len(whole.changes) == 1
    assert outcome(whole) == outcome(single) == outcome(restarted)
    assert [path.name for path in tmp_path.iterdir()] == ["monitor.json"]


def test_the_state_stops_growing_and_still_resumes(hunt, tmp_path):
    times, states = hunt(rows=10 * 2048)
    monitor, sizes = monitor_of(), []
    for rows in (slice(0, 4 * 2048), slice(4 * 2048, 8 * 2048)):
        monitor.update(times[rows], states[rows])
        monitor.save(tmp_path / "monitor.json")
        sizes.append((tmp_path / "monitor.json").stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]
    restored = asy.OnlineSINDy.load(tmp_path / "monitor.json")
    for each in (monitor, restored):
        each.update(times[8 * 2048 :], states[8 * 2048 :])
    assert outcome(monitor) == outcome(restored)
    assert BINS // 2 < len(monitor.history) <= BINS
    assert monitor.history.index[-1] == monitor.time == times[-1]
    assert monitor.history.index.is_monotonic_increasing


def test_update_returns_each_change_once(hunt):
    times, states = hunt((0.8, 1.2))
    monitor = monitor_of()
    assert monitor.update(times[:500], states[:500]) == []
    [change] = monitor.update(times[500:900], states[500:900])
    assert monitor.update(times[900:], states[900:]) == []
    assert repr(change).splitlines()[1].startswith("  y in the equation for y: -0.")


def test_values_go_by_name(hunt):
    times, states = hunt(rows=60)
    frame = pd.DataFrame({"note": "", "u": np.sin(times), "y": states[:, 1], "x": states[:, 0]})
    plain, named = monitor_of(controls="u"), monitor_of(controls="u")
    plain.update(times, states, frame["u"])
    named.update(times[:40], frame[:40])
    for row in range(40, 61):
        named.update(times[row], frame.iloc[row] if row % 2 else frame.iloc[row].to_dict())
    assert outcome(plain) == outcome(named)


def test_a_missing_input_keeps_its_last_value(hunt):
    times, states = hunt(rows=59)
    inputs, full, sparse = np.repeat([0.0, 1, 2], 20), monitor_of(controls="u"), monitor_of(controls="u")
    full.update(times, states, inputs)
    for rows in np.split(np.arange(60), [25]):
        sparse.update(times[rows], states[rows], np.where(rows % 20, np.nan, inputs[rows]))
    assert outcome(full) == outcome(sparse)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((0.5, [1, 2]), ValueError, "0.5 follows 1.5"),
        (([2, 3, 3], np.ones((3, 2))), ValueError, "3 follows 3"),
        ((np.nan, [1, 2]), ValueError, "finite time"),
        (([2, 3, 4], np.ones((2, 3))), ValueError, r"shape \(3, 2\)"),
        ((2, {"x": 1}), ValueError, "has no y"),
        ((2, [1, 2], [3]), ValueError, "has no controls"),
        ((2, ["1", "b"]), TypeError, "real numbers"),
        ((np.datetime64("2024-01-01"), [1, 2]), TypeError, "seconds since"),
    ],
)
def test_bad_samples_are_refused_and_change_nothing(hunt, tmp_path, arguments, error, message):
    monitor = monitor_of()
    monitor.update(*hunt(rows=50))
    monitor.save(tmp_path / "before.json")
    with pytest.raises(error, match=message):
        monitor.update(*arguments)
    monitor.save(tmp_path / "after.json")
    assert (tmp_path / "before.json").read_bytes() == (tmp_path / "after.json").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": []}, "at least one"),
        ({"kind": "field"}, "give grid"),
        ({"method": "fast"}, "method is"),
        ({"false_alarms": 0}, "rate per sample"),
        ({"memory": 0.99}, "number of samples"),
        ({"controls": "x"}, "different names"),
        ({"library": asy.Library(derivatives=2)}, "needs grid"),
        ({"library": asy.Library(grow=True)}, "cannot grow"),
        ({"method": "ftrl", "memory": 100}, "does not support"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        asy.OnlineSINDy(**{"states": "x", **options})


@pytest.mark.parametrize("content", ["", "[]", '{"format": 99}', '{"format": 1, "settings": {}}'])
def test_other_files_are_not_loaded(tmp_path, content):
    (tmp_path / "other.json").write_text(content)
    with pytest.raises(ValueError, match="not a monitor"):
        asy.OnlineSINDy.load(tmp_path / "other.json")


def test_ftrl_makes_no_checks_and_so_never_settles(hunt, assert_finding):
    monitor = monitor_of(method="ftrl")
    monitor.update(*hunt(rows=600))
    assert monitor.model.verdict == "undecided"
    assert_finding(monitor.model, Code.FTRL, "doubt")


def test_a_sensor_may_start_late_or_fall_silent(hunt, terms, assert_finding):
    times, states = hunt(rows=1500)
    states[:200, 0] = states[900:, 1] = np.nan
    monitor = monitor_of()
    monitor.update(times[:150], states[:150])
    assert_finding(monitor.model, Code.FEW_READINGS, "doubt")
    monitor.update(times[150:], states[150:])
    assert not monitor.changes
    assert terms(monitor.model)["y", "y"] == pytest.approx(-0.8, rel=0.01)


def test_the_plot_marks_the_change_and_follows_the_coefficient(changed, tmp_path):
    asy.plots.stream(monitor_of()).savefig(tmp_path / "empty.png", dpi=30)
    [change] = changed.changes
    loss, _, predators = asy.plots.stream(changed).axes
    assert [line.get_xdata()[0] for line in loss.lines[1:]] == [change.time, change.detected]
    assert [text.get_text() for text in predators.get_legend().get_texts()] == ["$y$", "$x y$"]
    assert predators.lines[0].get_ydata()[[140, -1]] == pytest.approx([-0.8, -1.2], rel=0.02)
