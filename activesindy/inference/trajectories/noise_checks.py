"""What a fit has to say of the sensors' noise: the kinds that it found, and the statements that the data contradict."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr

from activesindy.data.findings import Code, Finding
from activesindy.equations.noise import Noise
from activesindy.equations.text import listed
from activesindy.inference.optimiser import Estimate
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.estimates import linearisation, of_runs
from activesindy.likelihood.trajectories.linearisation import Linearisation
from activesindy.likelihood.trajectories.scatter import scatters

FALSE_ALARM = 1e-3
"""The chance that right statements seem too large or too small."""
TOLERATED = (0.67, 1.15)
"""A scatter within these multiples of the stated noise contradicts nothing, however many readings prove it."""
MISSHAPEN = 20.0
"""The drop in −2 log likelihood by which another kind of noise contradicts the stated one."""
_STEPS, _MOST_NAMED = 40, 4


class Contradiction(NamedTuple):
    """A sensor whose readings scatter by this multiple of its stated noise."""

    sensor: str
    ratio: float


def freed(estimate: Estimate) -> Linearisation:
    """The linearisation in which the stated deviations of each sensor are scaled to its scatter."""
    linear, structure = linearisation(estimate).corrected(), estimate.structure
    linear = replace(linear, structure=structure.read_with(structure.noise._replace(deviations=())))
    return linear.with_likelier_noise(of_runs(estimate).floor, _STEPS, len(structure.fitted(estimate.values)))


def contradictions(estimate: Estimate) -> list[Contradiction]:
    """The sensors whose stated noise is of the wrong size, by a χ² test."""
    if not estimate.structure.noise.deviations:
        return []
    linear, free = linearisation(estimate), freed(estimate)
    series, spent = linear.series, len(estimate.structure.fitted(estimate.values))
    freedom = np.sum(free.chain.sensor_variance * free.smoothed.sensor_information, axis=0, where=series.measured)
    # All the parameters may have been spent on any one sensor.
    freedom, ratios = freedom - spent, free.noise.sensor / linear.noise.sensor
    below = chdtr(freedom.clip(min=1), freedom * ratios**2)
    proven = (freedom >= 1) & (np.minimum(below, 1 - below) < FALSE_ALARM / 2 / linear.stated.sum())
    wrong = linear.stated & proven & ((ratios < TOLERATED[0]) | (ratios > TOLERATED[1]))
    return [Contradiction(series.names[column], float(ratios[column])) for column in np.flatnonzero(wrong)]


def describe_noise(best: Solution) -> Iterator[Finding]:
    """Name the noise that was found or completed, and any that the data contradict."""
    model, stated = best.estimate.structure.noise, dict(best.estimate.structure.noise.stated)
    found = {name: _in_words(law) for name, law in best.residuals.noise_laws.items() if law != stated.get(name)}
    if found := found | dict.fromkeys(model.weighted, "in proportion to its error bars"):
        sizes = listed([f"{name} {words}" for name, words in found.items()], _MOST_NAMED)
        yield Finding(Code.UNEVEN_NOISE, "remark", f"The readings are weighted by their noise: {sizes}.", tuple(found))
    advice = "Correct the noise, or leave it out to have it estimated."
    if ratios := dict(contradictions(best.estimate)):
        sizes = listed([f"{name} by {ratio:.2g} times" for name, ratio in ratios.items()], _MOST_NAMED)
        other = " If it is right, the equations are incomplete." * (max(ratios.values()) > 1)
        message = f"The readings do not scatter by their stated noise, but {sizes} as much. {advice}{other}"
        yield Finding(Code.CONTRADICTED_NOISE, "doubt", message, tuple(ratios))
    if names := tuple(name for name in _misshapen(best.estimate) if name not in ratios):
        message = f"The scatter of {listed(names, _MOST_NAMED)} does not vary from row to row as stated. {advice}"
        yield Finding(Code.CONTRADICTED_NOISE, "doubt", message, names)


def _misshapen(estimate: Estimate) -> Iterator[str]:
    """The sensors whose errors another kind of noise explains far better than any multiple of the stated one."""
    if not (model := estimate.structure.noise).given:
        return
    linear = linearisation(estimate)
    for scatter in (each for each in scatters(linear) if each.sensor in model.given):
        even, own = scatter.deviance(np.array([np.ones(len(scatter.readings)), scatter.assumed]))
        if scatter.sensor in model.logarithmic:
            own = scatter.log_deviance(scatter.assumed / scatter.expected)
        if own > even - scatter.likeliest().gain + MISSHAPEN:
            yield scatter.sensor


def _in_words(law: Noise) -> str:
    if law.log:
        return f"{law.absolute:.2g} on the logarithm"
    return f"{100 * (law.relative or 0):.2g}% of the reading with a floor of {law.absolute:.2g}"
