"""All that a campaign knows about ODEs. The rest of it sees only arrays of readings, models and scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from activesindy.campaign.ledger import Entry
from activesindy.campaign.readings import Readings, read_result, read_runs, time_column
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment, Response
from activesindy.data.recordings import Source
from activesindy.data.space import DesignSpace
from activesindy.data.trajectory import Trajectory
from activesindy.equations.basis import Basis
from activesindy.inference.attempts import Guess
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.fitting import Fit, discover
from activesindy.inference.model import Model
from activesindy.inference.posterior import Posterior
from activesindy.inference.prediction import expect, surprise
from activesindy.information.metrics import effective_dimension
from activesindy.likelihood.surprise import Surprise
from activesindy.likelihood.trajectories.linearisation import Noise

NOISE_FLOOR = 2e-3
"""No reading is held to less than this share of its spread, or a solver's own error would pass for a surprise."""


@dataclass(frozen=True, eq=False)
class Belief:
    """What is stored of a fit: enough to score a later run, and to start the next fit."""

    model: Model
    noise: Noise

    @property
    def guess(self) -> Guess:
        return Guess.of(self.model.posterior, self.noise)


@dataclass(frozen=True, eq=False)
class OdeStudy:
    """Reads, fits, predicts and scores the runs of one rig."""

    space: DesignSpace
    basis: Basis
    method: str | EnsembleSINDy
    _runs: dict[int, Trajectory] = field(default_factory=dict)

    def read(self, experiment: Experiment, result: Readings, **options: Any) -> tuple[Experiment, Floats]:
        """Checked readings (n_samples, n_states), and the experiment as they show it to have been run."""
        return read_result(experiment, result, **options)

    def recordings(self, data: Source | Sequence[Source], **options: Any) -> Iterator[tuple[Experiment, Floats]]:
        """The runs in tables from outside the campaign, each as an experiment with its readings."""
        states, controls = self.space.state_names, self.space.control_names
        for run in read_runs(data, states=states, controls=controls, **options):
            times = run.times - run.times[0]
            experiment = Experiment(0, states, controls, run.states[0], times, times, run.controls, run.label)
            yield read_result(experiment, run.states)

    def fit(self, entries: Sequence[Entry], rng: np.random.Generator, start: Belief | None) -> Fit:
        """Fit runs, starting from an earlier belief if there is one."""
        runs = [self._run(entry) for entry in entries]
        return discover(self.basis, runs, rng=rng, guess=start.guess if start else None, method=self.method)

    def expect(self, fit: Fit, experiment: Experiment, rng: np.random.Generator) -> Response:
        """The readings that a fit predicts."""
        return expect(fit, experiment, rng)

    def score(self, model: Model, yardstick: Belief | Fit, entry: Entry) -> Surprise:
        """How far a run lies from a model, given the noise of `yardstick`."""
        spreads = np.array([np.ptp(yardstick.model.tested[state]) / 4 for state in self.basis.states])
        noise = replace(yardstick.noise, sensor=np.maximum(yardstick.noise.sensor, NOISE_FLOOR * spreads))
        return surprise(model, noise, self._run(entry))

    def last_state(self, entry: Entry, fit: Fit | None, runs: Sequence[int]) -> Floats:
        """(n_states,): where a run ended, free of noise if it is among the `runs` of a fit."""
        if fit is not None and entry.id in runs:
            return np.array(fit.states[runs.index(entry.id)][-1])
        known = np.vstack([entry.experiment.start, self._run(entry).states])
        return np.array([column[np.isfinite(column)][-1] for column in known.T])

    def effective_dimension(self, fit: Fit) -> float:
        """Over how many directions the information on the library's coefficients is spread."""
        free = np.flatnonzero(self.basis.free)
        return float(effective_dimension(fit.evidence.precision(free)))

    def remember(self, fit: Fit) -> dict[str, Any]:
        """A fit's belief, as plain dicts and lists."""
        model = fit.model.to_json()
        del model["basis"]
        noise = {"sensor": fit.noise.sensor.tolist(), "drift": fit.noise.drift.tolist()}
        return {"model": model, "noise": noise}

    def recall(self, stored: Mapping[str, Any]) -> Belief:
        """The inverse of `remember`."""
        said = stored["model"]
        posterior, tested = Posterior.from_json(said["posterior"]), {k: tuple(v) for k, v in said["tested"].items()}
        model = Model(self.basis, posterior, said["verdict"], tuple(said["notes"]), tested, said["noise"])
        noise = Noise(**{name: np.array(sizes) for name, sizes in stored["noise"].items()})
        return Belief(model, noise)

    def columns(self, entry: Entry) -> dict[str, Floats]:
        """A run as the columns of a table: the time, the states and the inputs."""
        run, names = self._run(entry), self.basis.variables
        return {
            time_column(entry.experiment): run.times,
            **dict(zip(names, [*run.states.T, *run.controls.T], strict=True)),
        }

    def _run(self, entry: Entry) -> Trajectory:
        """A result as a fit reads it, from its first reading to its last."""
        assert entry.readings is not None
        if entry.id not in self._runs:
            measured = np.flatnonzero(entry.measured)
            rows = slice(measured[0], measured[-1] + 1)
            run = replace(entry.experiment, times=entry.experiment.times[rows]).trajectory(entry.readings[rows])
            numbers = np.searchsorted(entry.experiment.times, run.times).tolist()
            self._runs[entry.id] = replace(run, label=entry.label, rows=numbers)
        return self._runs[entry.id]
