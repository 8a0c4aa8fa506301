"""The default learner of ODEs and maps: a filter predicts, alarms call for a test, and reviews refit the model."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.data.findings import Code, Finding
from activesindy.data.trajectory import Trajectory
from activesindy.equations.flow import VectorField
from activesindy.equations.noise import NoiseModel, Transform
from activesindy.equations.structure import Structure
from activesindy.inference.checks import of_posteriors
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.infer import infer, judge, solve
from activesindy.inference.model import Model
from activesindy.inference.optimiser import Estimate, optimise
from activesindy.inference.search import Candidate, Solution, search
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.noise_moves import smooth_inputs
from activesindy.inference.trajectories.observations import Runs
from activesindy.inference.trajectories.window import Progress, Window
from activesindy.likelihood.trajectories.archive import ArchivedRows
from activesindy.likelihood.trajectories.linearisation import START_WIDTH
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.series import Series
from activesindy.likelihood.trajectories.window import WindowLikelihood
from activesindy.streaming.filtering import GATE, Charts, FilterState, Variances, follow
from activesindy.streaming.regime import Ending, Setup
from activesindy.streaming.rig import LIVELIER, liveliest, rig_findings
from activesindy.streaming.splitting import Split, find_split

WARM_UP = 24
"""The samples that the first fit of a regime waits for."""
FEWEST_READINGS = 12
"""And the readings of each state."""
MOST_RECENT = 4096
"""The samples that are kept. Beyond that the older half is archived."""
_MOST_REGRESSORS = 4_000_000
_GROWTH = 1.5
_OUTSIDE_THE_LIBRARY = (Code.BETTER_TERM, Code.MISSING_TERMS, Code.DISCREPANCY, Code.GUESSED_NUMBER)
_MOST_TESTED = 0.5
"""A bound on the share of samples that bring a test. It turns false alarms per sample into a significance level."""
_MOST_SKIPPED = 0.01
"""If the filter skips a larger share of the readings, its noise is in doubt."""
_REFIT_LEVEL = 500.0
"""An alarm at this level, with no change behind it, calls for a refit."""


@dataclass(frozen=True, eq=False)
class Predictor:
    """What a stream keeps of its last fit: enough to predict the next samples, and to start the next fit."""

    field: VectorField  # the equations
    variances: Variances  # the noise about them
    has_process_noise: bool  # whether the process noise was estimated, and is not just the least that is believed
    smooth: Mask  # (n_controls,), the inputs that are samples of a smooth signal, and are not held

    @classmethod
    def of(cls, best: Solution, smooth: Mask) -> Self:
        """From a fit, given its smooth inputs."""
        likelihood, proportional = of_runs(best), dict(best.estimate.structure.noise.proportional)
        ratios = np.array([proportional.get(state, 0.0) for state in likelihood.structure.states])
        level = likelihood.noise.sensor**2 * likelihood.series.dwell.mean(axis=0)
        least = level / np.mean(1 + ratios * likelihood.states**2, axis=0)
        process, start = likelihood.noise.process**2, (START_WIDTH * likelihood.spread) ** 2
        field = VectorField(likelihood.structure, best.estimate.values)
        return cls(field, Variances(least, least * ratios, process, start), likelihood.has_process_noise, smooth)

    def applied(self, table: Floats) -> Floats:
        """The samples, each with the inputs that act over the interval from it."""
        if not self.smooth.any():
            return table
        applied, columns = table.copy(), 1 + len(self.variances.sensor) + np.flatnonzero(self.smooth)
        applied[:-1, columns] = (table[:-1, columns] + table[1:, columns]) / 2
        return applied

    @property
    def noise(self) -> NoiseModel:
        """How the noise grows with the readings."""
        ratios = zip(self.field.structure.states, self.variances.relative / self.variances.sensor, strict=True)
        return NoiseModel(proportional=tuple((state, float(ratio)) for state, ratio in ratios if ratio))

    def progress(self, series: Series, path: Floats) -> Progress:
        """The start of the next fit, given the samples and their states (n_rows, n_states)."""
        level = self.variances.of_readings(path).mean(axis=0) / series.dwell.mean(axis=0)
        noise = NoiseLevels(np.sqrt(level), np.sqrt(self.variances.process) * self.has_process_noise)
        return Progress(self.field.values, path, noise)


@dataclass(eq=False)
class Tracking:
    """A regime's last review, and what the filter has made of the samples since."""

    predictor: Predictor  # the equations and noise of that review
    path: Floats  # (n_recent, n_states), the states: as it smoothed them, and then as they were filtered
    filtered: FilterState  # the filter's state after the last sample
    reviewed: int  # how many of the recent samples it saw
    confirmed: bool  # whether it found the terms of the review before, with no doubt about them
    model: Model | None = field(default=None, init=False)  # that review's, once it has been asked for


@dataclass(eq=False)
class WindowState:
    """One regime so far."""

    recent: Floats
    charts: Charts
    due: int  # the count of recent samples at which the next review comes
    archive: ArchivedRows | None = None
    tracking: Tracking | None = None
    objections: tuple[Finding, ...] = ()  # the terms from outside the library that archived samples called for
    witnesses: tuple[Floats, ...] = ()  # the stretches of archived samples in which each input moved most


class InformationLearner:
    """Keeps the recent samples and the Fisher information of the earlier ones, and hands both to `infer`."""

    def __init__(self, setup: Setup) -> None:
        self.setup, n = setup, len(setup.basis.states)
        affordable = max(_MOST_REGRESSORS // (n * setup.structure.size), 256)
        self.capacity = int(min(MOST_RECENT, affordable, max(2 * setup.memory, 512)))
        self.state = self._begin(np.empty((0, setup.row_size)))

    @property
    def coefficients(self) -> Floats:
        tracking = self.state.tracking
        return tracking.predictor.field.coefficients if tracking else self.setup.known

    def working_model(self) -> Model:
        if (tracking := self.state.tracking) is None:
            return self.setup.initial_model()
        tracking.model = tracking.model or self._model(tracking.reviewed)
        return tracking.model

    def advance(self, table: Floats) -> tuple[Floats, Ending | None]:
        state = self.state
        losses, alarmed = self._predict(table[: state.due - len(state.recent)])
        state.recent = np.concatenate([state.recent, table[: len(losses)]])
        scheduled = len(state.recent) >= state.due
        if not (alarmed or scheduled):
            return losses, None
        with np.errstate(all="ignore"):  # A model may overflow where the states have never been.
            tracking, filtered = state.tracking, None
            if tracking:
                filtered, values = self._as_filtered(tracking), tracking.predictor.field.values
                if split := find_split(filtered, values, self.setup.false_alarms / _MOST_TESTED, tracking.confirmed):
                    return losses, self._end(split)
            if scheduled or state.charts.level > _REFIT_LEVEL:
                self._review(filtered)
        return losses, None

    def model(self) -> Model:
        return self._model(len(self.state.recent))

    def _begin(self, recent: Floats) -> WindowState:
        return WindowState(recent, Charts.quiet(len(self.setup.basis.states)), max(len(recent) + 1, WARM_UP))

    def _predict(self, table: Floats) -> tuple[Floats, bool]:
        """Filter until the end or an alarm. Returns each row's largest squared residual, and whether one sounded."""
        state = self.state
        if (tracking := state.tracking) is None:
            return np.full(len(table), np.nan), False
        predictor = tracking.predictor
        rows = predictor.applied(np.concatenate([state.recent[-1:], table]))
        path, errors, alarmed = follow(predictor.field, rows, predictor.variances, tracking.filtered, state.charts)
        tracking.path = np.concatenate([tracking.path, path])
        return np.fmax.reduce(errors**2, axis=1), alarmed

    def _as_filtered(self, tracking: Tracking) -> WindowLikelihood:
        """The samples as the filter saw them: about its path, and without the readings that it skipped."""
        setup, predictor, path = self.setup, tracking.predictor, tracking.path
        series = Series.of(setup.basis.states, [self._run(predictor.applied(self.state.recent))])
        progress = predictor.progress(series, path)
        series = series.without((series.readings - path) ** 2 > GATE**2 * predictor.variances.of_readings(path))
        return progress.likelihood(setup.structure.read_with(predictor.noise), series, self.state.archive, setup.memory)

    def _review(self, filtered: WindowLikelihood | None) -> None:
        """Refit, archive the older half of a full window, and plan the next review."""
        state = self.state
        cut = len(state.recent) // 2 if len(state.recent) >= self.capacity else 0
        # What goes into the first archive can never be read differently, so that review is always a full one.
        quick = self._updated(filtered) if filtered and (state.archive or not cut) else None
        solved = None if quick else self._solved()
        if found := quick or (solved and _with_predictor(solved[1][0])):
            best, predictor = found
            likelihood, values = best.estimate.likelihood, best.estimate.values
            assert isinstance(likelihood, WindowLikelihood)
            states, path = likelihood.expand(values).filtered, likelihood.states[cut:].copy()
            last = FilterState.at(path[-1] + states.means[-1], states.covariances[-1])
            same = np.array_equal(self.coefficients != 0, predictor.field.coefficients != 0)
            if (cut and not state.archive) or (state.archive and not same):
                state.objections = state.objections or self._objections(solved)
            state.archive = likelihood.archived(values, cut) if cut else state.archive
            state.tracking = Tracking(predictor, path, last, len(path), same and _is_clear(best))
        state.witnesses = liveliest(self.setup, state.recent[:cut].copy(), state.witnesses) if cut else state.witnesses
        state.recent = state.recent[cut:].copy()
        wait = min(len(state.recent) * (1.0 if cut else _GROWTH - 1), self.setup.memory / 2)
        state.due = min(len(state.recent) + round(wait), self.capacity)

    def _updated(self, filtered: WindowLikelihood) -> tuple[Solution, Predictor] | None:
        """A search from the last review, with the samples read as then. None if that leaves more than noise."""
        state, tracking = self.state, self.state.tracking
        assert tracking is not None
        if filtered.count < (1 - _MOST_SKIPPED) * np.count_nonzero(~np.isnan(self._run(state.recent).states)):
            return None
        predictor = tracking.predictor
        values = predictor.progress(filtered.series, tracking.path).within(filtered.structure)
        fit = optimise(Estimate(filtered, values), noise=True, steps=2)
        best = search([Candidate(fit if fit.converged else optimise(fit), retune=False)])[0].solution()
        # Early in a regime, process noise or a sensor that seems to read only noise may mean a wrong optimum.
        left = best.residuals
        usable = not left.patterned and (state.archive or (left.acceptable and not left.resting))
        return (best, Predictor.of(best, predictor.smooth)) if usable and np.isfinite(best.score) else None

    def _solved(self) -> tuple[Window, list[Solution]] | None:
        """All that `infer` does but the verdict. None if there are too few readings."""
        if (window := self._window(len(self.state.recent))) is None:
            return None
        return solve([self._structure], replace(window, outdated=True), None, np.random.default_rng(0))

    def _objections(self, solved: tuple[Window, list[Solution]] | None) -> tuple[Finding, ...]:
        """An archive can weigh no term from outside the library, so those are tried while the samples are at hand."""
        if self.setup.memory < np.inf:
            return ()
        model = judge([self._structure], *solved).model if solved else self._model(len(self.state.recent), rig=False)
        return tuple(finding for finding in model.findings if finding.code in _OUTSIDE_THE_LIBRARY)

    def _end(self, split: Split) -> Ending:
        """Close the regime. Samples that could belong to either side go to neither."""
        recent, before = self.state.recent, self._model(split.earliest + 1)
        self.state = self._begin(recent[split.latest + 1 :].copy())
        return Ending(float(recent[split.row, 0]), float(recent[-1, 0]), before)

    def _model(self, count: int, *, rig: bool = True) -> Model:
        """That of the archive and the first `count` recent samples, with or without the checks of the `rig`."""
        if (window := self._window(count)) is None:
            return self.setup.initial_model()
        fit = infer([self._structure], window, rng=np.random.default_rng(0))
        model = fit.model.with_findings(*self.state.objections) if fit.model.verdict == "settled" else fit.model
        return model.with_findings(*self._rig_findings(fit.solutions[0])) if rig else model

    def _rig_findings(self, best: Solution) -> list[Finding]:
        """Those of the recent samples, or else of archived ones in which an input moved far more."""
        state, structure = self.state, self._structure
        with np.errstate(all="ignore"):
            found = [*rig_findings(best)]
            for table in liveliest(self.setup, state.recent, state.witnesses, LIVELIER):
                if not (found or table is state.recent) and _has_readings(run := self._run(table)):
                    window = Window(self._runs(run), None, np.inf, None, self.setup.kind)
                    found += rig_findings(solve([structure], window, None, np.random.default_rng(0))[1][0])
        return found

    @property
    def _structure(self) -> Structure:
        """The library with the noise of the last review. The archive was made with one reading of the inputs."""
        structure, tracking = self.setup.structure, self.state.tracking
        if tracking is None:
            return structure
        smooth = compress(structure.inputs, tracking.predictor.smooth) if self.state.archive else ()
        return structure.read_with(tracking.predictor.noise, tuple(map(Transform, smooth)))

    def _window(self, count: int) -> Window | None:
        """The archive and the first `count` recent samples; None if a first model has too few to go on."""
        setup, state, run = self.setup, self.state, self._run(self.state.recent[:count])
        if state.tracking is None and not _has_readings(run):
            return None
        runs = self._runs(run)
        if state.tracking is None:
            return Window(runs, None, setup.memory, None, setup.kind)
        predictor, path = state.tracking.predictor, state.tracking.path[:count]
        return Window(runs, state.archive, setup.memory, predictor.progress(runs.given, path), setup.kind)

    def _runs(self, run: Trajectory) -> Runs:
        # Neither the filter nor the archive has a place for a fault's unknowns.
        runs = Runs.of(self.setup.basis.states, [run], EnsembleSINDy(), split=True)
        means = partial(smooth_inputs, curves=[None])  # A curve would need samples that have not come yet.
        return replace(runs, input_moves=() if self.state.archive else (means,), faults_open=False, late=False)

    def _run(self, table: Floats) -> Trajectory:
        readings, inputs = np.hsplit(table[:, 1:], [len(self.setup.basis.states)])
        discrete = self.setup.structure.discrete
        times = np.arange(len(table), dtype=float) if discrete else table[:, 0]
        return Trajectory(times, readings, inputs, f"the last {len(table):,} samples", held=discrete)


def _has_readings(run: Trajectory) -> bool:
    return bool(np.sum(~np.isnan(run.states), axis=0).min() >= FEWEST_READINGS)


def _with_predictor(best: Solution) -> tuple[Solution, Predictor]:
    structure = best.estimate.structure
    return best, Predictor.of(best, np.isin(structure.inputs, [each.input for each in structure.transforms]))


def _is_clear(best: Solution) -> bool:
    return best.residuals.acceptable and not any(of_posteriors([best.posterior], best.residuals.tested))
