import numpy as np
import pytest

import activesindy as asy
from activesindy import progress

SYSTEM = asy.systems.linear_oscillator()
RUN = SYSTEM.record([1, 0], np.linspace(0, 10, 60))


@pytest.fixture(autouse=True)
def _every_fit_is_long(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 0.0)


def test_a_long_fit_counts_its_steps_on_stderr_and_then_erases_them(capsys):
    asy.fit(RUN, library=asy.Library(1))
    out, err = capsys.readouterr()
    *_, shown, blank, last = err.split("\r")
    assert shown.startswith("Fitting: ")
    assert (out, blank, last) == ("", " " * len(shown), "")


def test_a_short_fit_says_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", np.inf)
    asy.fit(RUN, library=asy.Library(1))
    assert "Fitting" not in capsys.readouterr().err


def test_nothing_is_said_without_progress(capsys):
    asy.fit(RUN, library=asy.Library(1), progress=False)
    asy.Campaign(SYSTEM.space, asy.Library(1), "random").run(SYSTEM.oracle(), 1, progress=False)
    asy.compare("random", SYSTEM, seeds=1, budget=1, progress=False)
    assert "Fitting" not in capsys.readouterr().err


def test_fits_leave_a_campaigns_own_bar_alone_but_show_when_asked_for_by_hand(capsys):
    campaign = asy.Campaign(SYSTEM.space, asy.Library(1), "random")
    campaign.run(SYSTEM.oracle(), 1)
    assert "Fitting" not in capsys.readouterr().err
    experiment = campaign.ask()
    campaign.tell(experiment, SYSTEM.oracle()(experiment))
    assert campaign.verdict
    assert "Fitting" in capsys.readouterr().err
