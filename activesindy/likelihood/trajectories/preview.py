"""The likelihood of runs that have not been made yet."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.space import DesignSpace
from activesindy.equations.flow import VectorField
from activesindy.equations.noise import Noise
from activesindy.equations.paths import laid_out, simulate
from activesindy.equations.smooth import MOST_STEPS, Intervals
from activesindy.equations.structure import Structure
from activesindy.likelihood.gaussian import GaussianColumns
from activesindy.likelihood.trajectories.inputs import along_path
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.linearisation import Linearisation
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.scatter import noise_laws
from activesindy.likelihood.trajectories.series import Series, spread_of

REACH = 4.0
"""A model is trusted this many times the known range of a state beyond that range."""
GUESSED_NOISE = 0.02
"""Before there are data, the noise is taken to be this share of each spread."""
QUIETEST = 0.02
"""No reading is expected to have less than this share of its sensor's noise, however small it is."""
FOLLOWED_STEPS = MOST_STEPS // 4
"""A run that needs more explicit steps between two samples is too fast for its sampling to be fitted."""
_ROUNDING = 1e-14
"""In a run that nearly diverges, the prior alone would be lost to rounding."""


class Prediction(NamedTuple):
    """A batch of runs under one model. The first two axes are (batch, n_rows)."""

    intervals: Intervals  # with no steps from where a run stops being credible
    readings: Floats  # (batch, n_rows, n_observables), free of noise; NaN where nothing is read
    diverged: Mask  # (batch,)


@dataclass(frozen=True, eq=False)
class RunRegression:
    """A batch of runs, each as a regression with unit noise that is free of its unknown start and its own constants.

    Attributes:
        linear: The runs end to end. Its columns are `n_shared` parameters, and then the constants of a run's own.
        batch: How many runs there are.
        n_shared: How many of the columns all runs share.
    """

    linear: Linearisation
    batch: int
    n_shared: int

    @property
    def regressors(self) -> Floats:
        """(batch, n_readings, n_shared)."""
        return self.by_run(self.linear.regressors[..., : self.n_shared])

    @property
    def information(self) -> Floats:
        """(batch, n_shared, n_shared): what the fit would learn from each run."""
        rows = self.regressors
        return rows.mT @ rows

    def by_run(self, rows: Floats) -> Floats:
        """(batch, n_readings, m): any regressors or residuals (n_rows, n_observables, m) of `linear`, freed likewise.

        Own constants with regressors Z and a standard normal prior add ZZᵀ to the noise. So this is (I + ZZᵀ)^−½ rows.
        """
        rows = rows.reshape(self.batch, self.linear.misfits.size // self.batch, rows.shape[-1])
        if self.linear.sensitivities.shape[-1] == self.n_shared:
            return rows
        own = self.linear.regressors[..., self.n_shared :].reshape(*rows.shape[:2], -1)
        own = np.nan_to_num(own, posinf=0.0, neginf=0.0)
        return _columns(own).whitened(own, rows)


@dataclass(frozen=True, eq=False)
class Preview:
    """Runs the experiments of a space on models of one structure.

    Attributes:
        space: What the points mean.
        structure: The equations.
        noise: That of the sensors and of the model.
        spread: (n_observables,), the standard deviation of each.
        trusted: (2, n_states), the lowest and highest states at which predictions count.
        deviations: Those of the sensors whose noise is not the one level in `noise`.
    """

    space: DesignSpace
    structure: Structure
    noise: NoiseLevels
    spread: Floats
    trusted: Floats
    deviations: tuple[tuple[str, sympy.Expr], ...] = ()

    @classmethod
    def of(cls, space: DesignSpace, likelihood: TrajectoryLikelihood) -> Self:
        """With the noise and the sizes of a fit."""
        structure, n = likelihood.structure, len(likelihood.slope)
        seen = np.array([likelihood.states.min(axis=0), likelihood.states.max(axis=0)])
        places = [structure.states.index(name) for name in space.states]
        seen[:, places] = np.minimum(seen[0, places], space.starts.low), np.maximum(seen[1, places], space.starts.high)
        # A mechanism is stated for all states, whereas a library has only been fitted to those that were seen.
        margin = np.inf if structure.complete else REACH * np.ptp(seen, axis=0) + 10 * likelihood.noise.sensor[:n]
        spread = np.maximum(likelihood.spread, likelihood.noise.sensor)
        noise = likelihood.noise
        uneven = _uneven(structure, noise_laws(structure.noise, likelihood.series, noise.sensor), noise)
        return cls(space, structure, noise, spread, seen + np.outer([-1, 1], margin), uneven)

    @classmethod
    def guessed(cls, space: DesignSpace, structure: Structure, values: Floats, probes: Floats) -> Self | None:
        """With no data: the sizes are those of the runs under θ at some points (n, dimension). None if they diverge."""
        field, runs, n = VectorField(structure, values), space.schedule(probes), len(structure.states)
        rough = np.full(n, 0.01 * (np.abs(laid_out(field, runs)[0, :, :n]).max() or 1.0))
        with np.errstate(all="ignore"):
            paths = simulate(field, runs, rough).readings()
            if not len(paths := paths[np.isfinite(paths).all(axis=(1, 2))]):
                return None
            spread = spread_of(paths.std(axis=(0, 1)), paths.mean(axis=(0, 1)))
        noise = NoiseLevels(GUESSED_NOISE * spread, np.zeros(n))
        laws = {name: _guessed(law) for name, law in structure.noise.stated if isinstance(law, Noise)}
        anywhere = np.outer([-np.inf, np.inf], np.ones(n))
        return cls(space, structure, noise, spread, anywhere, _uneven(structure, laws, noise))

    @cached_property
    def tolerance(self) -> Floats:
        """(n_states,): the integrator need be no more exact than the noise."""
        return self.noise.over(self.space.longest / self.space.samples)

    def predict(self, values: Floats, points: Floats) -> Prediction:
        """The runs at points (batch, dimension) under θ (n_parameters,)."""
        space, runs = self.space, self.space.schedule(points)
        paths = simulate(VectorField(self.structure, values), runs, self.tolerance, FOLLOWED_STEPS)
        states, intervals, (low, high) = paths.states, paths.intervals, self.trusted
        credible = np.logical_and.accumulate(((low <= states) & (states <= high)).all(axis=-1), axis=1)
        read = (runs.sampled & credible)[..., None] & np.isin(self.structure.observables, space.measured_names)
        if space.readable.axes:
            read[..., self._measured] &= space.read(points)[:, None]
        readings = np.where(read, paths.readings(), np.nan)
        steps = intervals.steps * np.roll(credible, -1, axis=1)
        return Prediction(intervals._replace(steps=steps), readings, np.isnan(states[:, -1, 0]))

    def retrace(self, values: Floats, fitted: TrajectoryLikelihood, run: int) -> Prediction:
        """One finished run along its estimated states, as a batch of one."""
        field, rows = VectorField(self.structure, values), np.flatnonzero(fitted.series.run == run)
        series = fitted.series.take(rows)
        arguments, parts = along_path(field, fitted.states[rows], series, typical=True)
        intervals = field.advance(arguments, series.durations, self.tolerance, parts=parts)[1]
        intervals = intervals._replace(steps=intervals.steps * series.connected).take(np.arange(len(rows))[None])
        readings = np.where(series.measured, field.observe(arguments), np.nan)
        return Prediction(intervals, readings[None], np.zeros(1, bool))

    def expand(self, values: Floats, prediction: Prediction, columns: Ints) -> Linearisation:
        """The likelihood of the predicted readings, in the parameters in `columns`, with the runs laid end to end."""
        intervals, field = prediction.intervals, VectorField(self._read, values)
        (batch, n_rows), names = intervals.spans.shape, self.structure.observables
        readings, none = prediction.readings.reshape(batch * n_rows, -1), np.zeros(batch * n_rows)
        start, variance = np.full((2, *readings.shape), np.nan)
        stated = any(name in self.structure.starts for name in self.space.states)  # Those would hold unless it is set.
        for name, miss in (self.space.start_misses if stated else self.space.hidden_misses).items():
            place = names.index(name)
            unread = np.flatnonzero(np.isnan(prediction.readings[..., place]).all(axis=1) | stated)
            start[unread * n_rows, place] = intervals.arguments[unread, 0, place]
            variance[unread * n_rows, place] = miss**2
        rows, runs = np.arange(len(none)), np.zeros(len(none), dtype=np.int64)
        steps = (
            np.nan_to_num(intervals.spans.ravel(), posinf=self.space.longest),
            intervals.steps.ravel() != 0,
            runs,
            rows % n_rows == 0,
        )
        sides, profile = np.zeros_like(readings), np.ones_like(readings)
        series = Series(names, (), rows, readings, sides, none, none, *steps, profile, start, variance)
        return Linearisation.along(field, intervals, series, self.spread, self.noise, columns)

    def regression(self, values: Floats, prediction: Prediction, columns: Ints) -> RunRegression:
        """The runs as regressions on the shared parameters in `columns` (k,)."""
        linear = self.expand(values, prediction, np.append(columns, self._own_columns))
        return RunRegression(linear, len(prediction.diverged), len(columns))

    def distance(self, values: Floats, prediction: Prediction, other: Floats, columns: Ints, root: Floats) -> Floats:
        """(batch,): the χ² that other readings would have under this model, once its parameters have adapted.

        Args:
            values: θ.
            prediction: Its own runs.
            other: (batch, n_rows, n_observables), the readings to explain.
            columns: (k,), the shared parameters that are uncertain.
            root: (k, k), a square root of their covariance.
        """
        runs = self.regression(values, prediction._replace(readings=other + 0 * prediction.readings), columns)
        rows, errors = np.nan_to_num(runs.regressors @ root), runs.by_run(runs.linear.residuals[..., None])
        explained = _columns(rows, _ROUNDING).explained((rows.mT @ errors)[..., 0])
        return np.asarray(np.maximum(np.sum(errors**2, axis=(1, 2)) - explained, 0.0))

    def measured(self, prediction: Prediction) -> Floats:
        """(batch, n_rows, n_measured): its readings in the order of the space, which is the same for all rivals."""
        return prediction.readings[..., self._measured]

    def whitened(self, values: Floats, prediction: Prediction, columns: Ints, others: Floats) -> tuple[Floats, Floats]:
        """The `regression` of the runs, for several sets of other readings at once.

        Args:
            values: θ.
            prediction: Its own runs.
            columns: (k,), the shared parameters that are uncertain.
            others: (batch, n_rows, n_measured, m), other readings, laid out as by `measured`.

        Returns:
            The regressors (batch, n_readings, k), and the residuals (batch, n_readings, m) of the other readings.
        """
        runs = self.regression(values, prediction, columns)
        offsets = np.zeros((*prediction.readings.shape, others.shape[-1]))
        offsets[:, :, self._measured] = others - self.measured(prediction)[..., None]
        offsets[np.isnan(offsets)] = 0.0
        residuals = runs.by_run(runs.linear.whitened(offsets.reshape(-1, *offsets.shape[2:])))
        read = np.arange(residuals.shape[1]).reshape(offsets.shape[1:3])[:, self._measured].ravel()
        return runs.regressors[:, read], residuals[:, read]

    @cached_property
    def _read(self) -> Structure:
        """The structure with the noise that is expected."""
        noise = self.structure.noise
        return self.structure.read_with(noise._replace(deviations=self.deviations, logarithmic=()))

    @cached_property
    def _measured(self) -> list[int]:
        return [self.structure.observables.index(name) for name in self.space.measured_names]

    @cached_property
    def _own_columns(self) -> Ints:
        """The first run's own constants, which stand for those of a new one."""
        first = [not constant.shared and 0 in constant.runs for constant in self.structure.constants]
        return np.compress(first, np.flatnonzero(self.structure.is_constant))


def _uneven(structure: Structure, laws: Mapping[str, Noise], noise: NoiseLevels) -> tuple[tuple[str, sympy.Expr], ...]:
    """The deviations of future readings in their own units. Their error bars are not known, so count as all alike."""
    model, deviations = structure.noise.stating(laws), []
    for name, deviation in model.deviations:
        if name not in model.error_bars:
            floor = QUIETEST * noise.sensor[structure.observables.index(name)]
            deviation *= sympy.Symbol(name) if name in model.logarithmic else 1
            deviations.append((name, sympy.sqrt(deviation**2 + floor**2)))
    return tuple(deviations)


def _guessed(law: Noise) -> Noise:
    """A statement with a guess for what it leaves out."""
    if law.log:
        return replace(law, absolute=law.absolute or GUESSED_NOISE)
    absolute = law.absolute or 0.0
    return Noise(absolute, law.relative or (0.0 if absolute else GUESSED_NOISE))


def _columns(rows: Floats, rounding: float = 0.0) -> GaussianColumns:
    """Those of regressors (batch, n_readings, k). A run that overflows must not stop the others."""
    return GaussianColumns.of(np.nan_to_num(rows.mT @ rows, posinf=0.0, neginf=0.0), rounding)
