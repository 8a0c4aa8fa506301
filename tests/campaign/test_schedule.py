"""Campaigns whose sample times are fixed by a protocol."""

import pytest

import activesindy as asy
from activesindy.cli import description

TIMES = [0, 0.25, 0.5, 1, 2, 4, 6]


def test_a_described_schedule_is_planned_for_and_kept(tmp_path):
    text = description.EXAMPLE.replace("samples = 41", "#").replace("# samples =", "samples =")
    (path := tmp_path / "rig.toml").write_text(text.replace("degree = 2", "degree = 1"))
    rig = asy.Simulator({"x": "-0.6*x + u", "y": "0.6*x - 0.25*y"}, ["u"], noise=0.005)
    model = description.create(path).run(rig, budget=4, until=None, progress=False)
    assert sorted(model.summary().coefficient) == pytest.approx([-0.6, -0.25, 0.6, 1], rel=0.03)
    for reopened in (description.reopen(path), asy.Campaign.open(description.database(path))):
        assert reopened.ask().times.tolist() == TIMES
