"""All that a campaign knows about ODEs. The rest of it sees only arrays of readings, models and scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from activesindy.campaign.problem import Result, Run
from activesindy.campaign.readings import TableOptions, check_settable, read_result, time_column
from activesindy.campaign.record import Entry
from activesindy.campaign.summaries import Summary, common, loosened
from activesindy.data.arrays import Floats
from activesindy.data.error_bars import check_positive, with_error_bars
from activesindy.data.experiment import Experiment, Response
from activesindy.data.recordings import RecordingOptions, Source
from activesindy.data.run_tables import as_columns, read_runs
from activesindy.data.space import DesignSpace
from activesindy.data.staircase import Staircase
from activesindy.data.trajectory import Recording, Trajectory
from activesindy.equations.structure import Structure
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.inference.optimiser import Estimate
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.fitting import TrajectoryFit, discover
from activesindy.inference.trajectories.following import follow
from activesindy.inference.trajectories.prediction import expect, surprise
from activesindy.likelihood.surprise import Surprise
from activesindy.likelihood.trajectories.residuals import autocorrelation_time


@dataclass(frozen=True, eq=False)
class OdeProblem:
    """The `InverseProblem` of an ODE. A recording has the `usual` starts unless it gives any.

    Every fit ends with the `earlier` runs, which are no entries. Their first columns are the space's sensors.
    """

    space: DesignSpace
    structures: tuple[Structure, ...]
    method: str | EnsembleSINDy
    usual: Mapping[str, float] = field(default_factory=dict)
    earlier: Recording | None = field(default=None, kw_only=True)
    _runs: dict[int, Trajectory] = field(default_factory=dict)

    @property
    def has_data(self) -> bool:
        return self.earlier is not None

    def read(self, experiment: Experiment, result: Result, **options: Unpack[TableOptions]) -> Run:
        noise = self.structures[0].noise
        actual, readings = read_result(experiment, result, self._states, noise.error_bars, **options)
        check_positive(actual.trajectory(readings), actual.measured, noise.logarithmic)
        return actual, readings

    def recordings(self, data: Source | Sequence[Source], **options: Unpack[RecordingOptions]) -> Iterator[Run]:
        states, controls, measured = self.space.state_names, self.space.control_names, self.space.measured_names
        partly, anchored = bool(self.space.readable.axes), bool(self.usual) or any(s.anchored for s in self.structures)
        needed, optional = ((), measured) if partly else (measured, ())
        noise = self.structures[0].noise
        optional = (*optional, *noise.error_bars.values())
        known: dict[str, Any] = {"anchored": anchored, "starts": self.usual, "optional": optional, **options}
        steady = any(each.complete for each in self.structures)
        recording = read_runs(data, self._states, needed, controls, steady=steady, **known)
        if any(run.equilibration is not None or np.isinf(run.times[-1]) for run in recording.runs):
            raise ValueError(
                "A campaign takes no readings at time inf and no columns such as u_equilibration. Leave them out, "
                "and state the equilibration in the mechanism, or use fit."
            )
        bars = {name: column for name, column in noise.error_bars.items() if name in recording.states}
        for run in with_error_bars(recording, bars).warned().reading(measured).runs:
            check_positive(run, measured, noise.logarithmic)
            check_settable(run, states)
            times, first = run.times - run.times[0], dict(zip(measured, run.states[0], strict=True))
            first |= {**self.usual, **{state: value for state, (value, _) in run.start.items()}}
            start = np.array([first.get(state, np.nan) for state in states])
            experiment = Experiment(
                0, states, controls, start, times, times, run.controls, run.label, measured=measured, doses=run.doses
            )
            if partly:
                experiment = replace(experiment, unread=_empty(measured, run.written[0]))
            experiment, readings = read_result(experiment, run.written[0])
            yield replace(experiment, sides=run.written[1], errors=run.errors), readings

    def fit(self, entries: Sequence[Entry], rng: np.random.Generator, guess: Model | None) -> TrajectoryFit:
        runs = [self._run(entry) for entry in entries]
        for place, (before, entry) in enumerate(() if self.space.reset else pairwise(entries), 1):
            if entry.planned and entry.id == before.id + 1:
                # Only the run before can say where the hidden states of a rig that is never reset begin.
                inputs = _inputs(before.experiment, runs[place - 1].before).until(before.experiment.times[-1])
                inputs = _inputs(entry.experiment, inputs).until(runs[place].times[0])
                runs[place] = replace(runs[place], continues=bool(self.space.hidden_misses), before=inputs)
        names = self.space.measured_names
        if self.earlier:
            own = Recording(names, self.earlier.controls, tuple(runs)).reading(self.earlier.states)
            names, runs = own.states, [*own.runs, *self.earlier.runs]
        fit = discover(self.structures, names, runs, rng=rng, guess=guess, method=self.method)
        planned = [place for place, entry in enumerate(entries) if entry.planned]
        return fit if self.space.reset or not planned else fit.continuing(planned[-1])

    def expect(self, fit: Fit, experiment: Experiment, rng: np.random.Generator) -> Response:
        return expect(fit, experiment, rng)

    def score(self, model: Model, reference: Model, entry: Entry) -> Surprise:
        return surprise(model, reference, self.space.measured_names, self._judged(entry, reference))

    def summary(self, model: Model, entry: Entry) -> Summary:
        """What a run says about the parameters of a model, expanded about those that suit it best."""
        names, run = self.space.measured_names, self._judged(entry, model)
        own = follow(loosened(model).posterior, model.rig, names, run, model.tested, uncertain=True)
        return _summaries(model, own, 1)[0]

    def summaries(self, fit: Fit, entries: Sequence[Entry]) -> list[Summary]:
        return _summaries(fit.model, replace(fit.solutions[0].estimate, values=fit.model.posterior.best), len(entries))

    def last_state(self, entry: Entry, fit: Fit | None, runs: Sequence[int]) -> Floats:
        """(n_states,): where a run ended, free of noise if it is among the `runs` of a fit."""
        if isinstance(fit, TrajectoryFit) and entry.id in runs:
            return np.array(fit.states[runs.index(entry.id)][-1, : len(self.space.states)])
        last = dict(zip(self.space.state_names, entry.experiment.start, strict=True))
        for name, column in zip(self.space.measured_names, self._run(entry).written[0].T, strict=True):
            last[name] = [last.get(name), *column[np.isfinite(column)]][-1]
        return np.array([last[name] for name in self.space.state_names])

    def recall(self, stored: Mapping[str, Any]) -> Model:
        """The model of a stage. Format 1 stored it without its terms, and with its process noise beside it."""
        if "model" in stored:
            structure, process = self.structures[0], stored["noise"]["drift"]
            basis, required = structure.basis, structure.free & ~structure.optional
            masks = {"free": structure.free, "required": required, "fixed": structure.fixed, "signs": structure.signs}
            terms = {"states": basis.states, "inputs": basis.inputs, "terms": basis.names, **masks}
            stored = {**stored["model"], "basis": terms, "model_error": dict(zip(basis.states, process, strict=True))}
        return Model.from_json(stored)

    def columns(self, entry: Entry) -> dict[str, ArrayLike]:
        """A run as the columns of a table: the time, the readings, the inputs and the hidden starts that were set."""
        run, names = self._run(entry), (self.space.measured_names, self.space.control_names)
        errors = {} if run.errors is None else dict(zip(names[0], run.errors.T, strict=True))
        bars = {column: errors[name] for name, column in self.structures[0].noise.error_bars.items() if errors}
        return {time_column(entry.experiment): run.times, **as_columns(run, *names), **bars}

    def _judged(self, entry: Entry, reference: Model) -> Trajectory:
        """A run without the sensors that the reference has never read, which have no known noise to be judged by."""
        run = self._run(entry)
        if not self.space.readable.axes:
            return run
        judged, (readings, sides) = np.isin(self.space.measured_names, list(reference.noise)), run.written
        return replace(run, states=np.where(judged, readings, np.nan), limits=None).censored(judged * sides)

    @property
    def _states(self) -> list[str]:
        return [state for structure in self.structures for state in structure.states]

    def _run(self, entry: Entry) -> Trajectory:
        """A result as a fit reads it: to its last reading, and from its first unless what came before matters."""
        assert entry.readings is not None
        if entry.id not in self._runs:
            space, experiment, measured = self.space, entry.experiment, np.flatnonzero(entry.measured)
            whole = bool(space.hidden_misses) or any(each.complete or each.basis.timed for each in self.structures)
            rows = slice(0 if whole else measured[0], measured[-1] + 1)
            times, readings = experiment.times[rows], entry.readings[rows]
            sides = np.zeros_like(readings) if experiment.sides is None else experiment.sides[rows]
            errors = None if experiment.errors is None else experiment.errors[rows]
            if whole and times[0] > 0:
                errors = None if errors is None else np.vstack([np.nan * errors[:1], errors])
                sides = np.vstack([0 * sides[:1], sides])
                times, readings = np.append(0.0, times), np.vstack([np.nan * readings[:1], readings])
            run = replace(experiment, times=times, sides=sides, errors=errors).trajectory(readings)
            was_set = entry.planned is not None or entry.corrects is not None
            starts = dict(zip(space.state_names, experiment.start.tolist(), strict=True))
            known = space.hidden_misses if space.reset or entry.original == 0 or not was_set else {}
            if was_set and not space.reset:
                # A rig that cannot be reset is wherever it is, whichever start within the ranges was asked for.
                known = {name: miss or float(np.ptp(space.states[name])) for name, miss in known.items()}
            read = set(space.measured_names) - set(_empty(space.measured_names, readings))
            known = {name: miss for name, miss in known.items() if name not in read}
            if any(state in each.starts for each in self.structures for state in space.states):
                known = space.start_misses  # Otherwise the start in the equations, or the steady state, would hold.
            held = space.held_levels if experiment.held is None else experiment.held
            held = held if was_set else np.nan * held
            self._runs[entry.id] = replace(
                run,
                label=entry.label,
                rows=np.searchsorted(experiment.times, run.times).tolist(),
                held=was_set,
                before=_inputs(experiment, Staircase.always(held)).until(times[0]),
                start={name: (starts[name], miss) for name, miss in known.items() if np.isfinite(starts[name])},
            )
        return self._runs[entry.id]


@np.errstate(all="ignore")
def _summaries(model: Model, estimate: Estimate, count: int) -> list[Summary]:
    """The summaries of the first `count` runs of an estimate. A run that fits badly counts for less."""
    likelihood, values, shared = of_runs(estimate), estimate.values, common(model)
    # The heavy tail would excuse a run however wrong it is.
    linear = likelihood.expand(values, np.append(shared, np.flatnonzero(~estimate.structure.shared))).gaussian()
    moved = linear.regressors[..., : len(shared)] @ (values[shared] - model.posterior.best[shared])
    series, found = likelihood.series, []
    for run in range(count):
        read = series.measured & (series.run == run)[:, None]
        table, residuals = np.nan_to_num(linear.regressors[read]), np.nan_to_num(linear.residuals + moved)[read]
        unit, left = table / (np.linalg.norm(table, axis=0) + 1e-300), np.zeros(read.shape)
        left[read] = residuals - unit @ np.linalg.lstsq(unit, residuals)[0]
        dispersion = np.sum(left**2) / max(len(residuals) - len(shared), 1)
        correlation = max(autocorrelation_time(sensor[rows]) for sensor, rows in zip(left.T, read.T, strict=True))
        weighted = table.T / (max(dispersion, 1.0) * correlation)
        found.append(Summary.of(model, weighted @ table, weighted @ residuals, dispersion))
    return found


def _inputs(experiment: Experiment, before: Staircase | None) -> Staircase:
    return Staircase(experiment.switches, experiment.levels).after(before)


def _empty(names: Sequence[str], readings: Floats) -> tuple[str, ...]:
    """The names whose columns in readings (n_samples, n_names) hold nothing."""
    return tuple(name for name, column in zip(names, readings.T, strict=True) if np.isnan(column).all())
