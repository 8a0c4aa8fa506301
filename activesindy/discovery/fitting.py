"""From runs to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.recordings import read_recording
from activesindy.data.trajectory import Trajectory
from activesindy.discovery.ensemble import EnsembleSINDy
from activesindy.discovery.evidence import Evidence, coefficient_scale
from activesindy.discovery.likelihood import Noise
from activesindy.discovery.model import Model
from activesindy.discovery.refinement import Estimate, Task
from activesindy.discovery.selection import weigh
from activesindy.discovery.series import NOISE_FLOOR, Series
from activesindy.discovery.verdict import conclude
from activesindy.discovery.weak import weak_form
from activesindy.dynamics.basis import Basis
from activesindy.dynamics.pysindy_libraries import as_library

COLD = "misfit"


@dataclass(frozen=True, eq=False)
class Guess:
    members: Floats
    sensor: Floats

    def to_json(self) -> dict[str, Any]:
        return {"members": self.members.tolist(), "sensor": self.sensor.tolist()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(np.array(stored["members"]), np.array(stored["sensor"]))


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    evidence: Evidence
    noise: Noise
    runs: tuple[Trajectory, ...]
    states: tuple[Floats, ...]
    guess: Guess


def fit(data, time="t", states=None, controls=(), library=None, order=1, method="likelihood", seed=0, **reading):
    recording = read_recording(data, time=time, states=states, controls=controls, **reading)
    basis = as_library(library, recording.states + recording.controls).bind(recording.states, recording.controls)
    return discover(basis, recording.runs, rng=np.random.default_rng(seed), method=method).model


def discover(basis: Basis, runs: Sequence[Trajectory], *, rng, guess=None, method="likelihood") -> Fit:
    ensemble = {"likelihood": EnsembleSINDy(), "ensemble": EnsembleSINDy(100, refine=False)}.get(method, method)
    series = Series.of(runs)
    states = series.interpolated()
    spread = states.std(axis=0)
    sensor = np.maximum(series.roughness(), NOISE_FLOOR * spread)
    weak = weak_form(basis, series, states, sensor)
    variables = np.hstack([states, series.controls])
    theta = basis.evaluate(variables)
    scale = coefficient_scale(np.sqrt(np.mean(weak.slopes**2, axis=0)), theta.mean(0), theta.std(0))
    task = Task(basis, series, spread, scale, np.ones(len(spread), bool))
    outcomes = []
    if guess is not None:
        outcomes.append(task.refine(Estimate(guess.members[0], states, Noise(np.minimum(guess.sensor, sensor), 0 * sensor)), guess.members[1:]))
    poor = not outcomes or COLD == "always" or (outcomes[0].best.noise.drift * np.sqrt(series.step) > 0.1 * outcomes[0].best.noise.sensor).any() or outcomes[0].linear.strain.max() > 0.3
    if poor:
        members, _ = ensemble.members(basis, weak, rng)
        outcomes.append(task.refine(task.relax(Estimate(basis.fixed, states, Noise(sensor, 0 * sensor)), members)))
    outcome = min(outcomes, key=lambda o: o.best.score)
    best = outcome.best
    posterior = weigh(outcome.evidence, basis, outcome.members, outcome.scores)
    if not ensemble.refine:
        posterior = ensemble.posterior(basis, weak, rng)
    tested = dict(zip(basis.variables, zip(variables.min(0), variables.max(0))))
    model = conclude(basis, posterior, tested=tested, noise=dict(zip(basis.states, best.noise.sensor)))
    fit = Fit(model, outcome.evidence, best.noise, tuple(runs), tuple(best.states[run] for run in series.runs), Guess(outcome.members[:4], best.noise.sensor))
    object.__setattr__(fit, "debug", (task, outcome, poor))
    return fit
