"""The same readings get the same terms and verdict from `fit`, from a campaign and from a monitor."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint

import activesindy as asy

LIBRARY = asy.Library(3)


def force(t):
    return np.sin(1.3 * t) + 0.7 * np.cos(2.9 * t)


RIGS = {
    "predators": lambda s, t, a: (a * s[0] - 0.5 * s[0] * s[1], 0.3 * s[0] * s[1] - 0.8 * s[1]),
    "stiffening spring": lambda s, t, a: (s[1], -a * s[0] - 0.5 * s[0] ** 3 - 0.2 * s[1]),
    "smooth input": lambda s, t, a: (s[1], -a * s[0] - 0.3 * s[1] + force(t)),
    "pendulum, outside the library": lambda s, t, a: (s[1], -6 * a * np.sin(s[0]) - 0.1 * s[1]),
    "unmeasured input": lambda s, t, a: (s[1], -a * s[0] - 0.3 * s[1] + 0.5 * np.sign(force(t))),
}


def recording(name, seed):
    """A rig with a random constant, start, length and noise, and a few missing readings."""
    rng = np.random.default_rng([seed, len(name)])
    times = np.linspace(0, 16, rng.integers(150, 450))
    states = odeint(
        RIGS[name], rng.uniform([1.4, 0.5], [1.9, 1]), times, (rng.uniform(0.8, 1.3),), rtol=1e-9, hmax=0.05
    )
    readings = rng.normal(states, rng.uniform(0.005, 0.03) * states.std(axis=0))
    readings[1:][rng.random(readings[1:].shape) < 0.02] = np.nan
    inputs = {"u": force(times)} if name == "smooth input" else {}
    return pd.DataFrame({"t": times, "x": readings[:, 0], "y": readings[:, 1], **inputs}), list(inputs)


def answers(data, inputs):
    """The models of `fit`, of a campaign, and of a monitor that is told that nothing changes."""
    ranges = {name: (data[name].min(), data[name].max()) for name in ("x", "y", *inputs)}
    states, controls = ({name: ranges[name] for name in names} for names in ("xy", inputs))
    campaign = asy.Campaign(asy.DesignSpace(states, controls, duration=16.0, samples=41), LIBRARY)
    campaign.add(data)
    # Only a campaign knows of a design space, and whether the data cover it.
    assert campaign.verdict == campaign.fit.model.verdict or campaign.model.findings[0].code == "untested"
    monitor = asy.OnlineSINDy(["x", "y"], LIBRARY, controls=inputs, false_alarms=1e-100)
    assert not monitor.update(data.t, data)
    return asy.fit(data, controls=inputs, library=LIBRARY), campaign.fit.model, monitor.model


def terms(model):
    return {(row.state, row.term): row for row in model.summary().itertuples()}


@pytest.mark.parametrize("name", RIGS)
@pytest.mark.parametrize("seed", range(2))
def test_every_way_in_gives_the_same_answer(name, seed):
    fitted, *others = answers(*recording(name, seed))
    # A close rival, or terms that only stand in for a missing one, could go either way.
    clear = fitted.verdict != "inadequate" and fitted.posterior.weights[0] > 0.99
    assert clear or name != "predators"
    for other in others:
        assert other.verdict == fitted.verdict or (not clear and "settled" not in (other.verdict, fitted.verdict))
        if clear:
            assert terms(other).keys() == terms(fitted).keys()
            assert all(row.low < terms(other)[key].coefficient < row.high for key, row in terms(fitted).items())
