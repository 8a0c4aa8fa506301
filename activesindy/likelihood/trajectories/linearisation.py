"""The likelihood of noisy states under a model, linearised about an estimate of the true path."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import exprel

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.compiling import compiled
from activesindy.equations.equilibration import earlier_inputs, steady_starts
from activesindy.equations.flow import VectorField
from activesindy.equations.smooth import Expansion, Intervals
from activesindy.equations.structure import Structure
from activesindy.likelihood import kalman
from activesindy.likelihood.elimination import Eliminated
from activesindy.likelihood.trajectories.censoring import Tobit, tobit
from activesindy.likelihood.trajectories.deviations import Slopes, expand_deviations, weigh
from activesindy.likelihood.trajectories.disturbances import Disturbed
from activesindy.likelihood.trajectories.inputs import along_path
from activesindy.likelihood.trajectories.noise import (
    TAIL,
    NoiseLevels,
    VarianceModel,
    heavy_tail,
    likelier,
    resolved,
    variances,
)
from activesindy.likelihood.trajectories.series import Series

INTEGRATION_ERROR = 0.3
"""The tolerance of the integrator's coarser solution, in units of the noise. The one used is some 30 times closer."""
DIVERGED_INTERVAL = 40.0
"""What an interval that cannot be integrated adds to −2 log L."""
START_WIDTH = 3.0
"""The prior standard deviation of a run's start, in units of the state's spread."""
EXACT_START = 1e-6
"""That of a start which is known."""


@dataclass(frozen=True, eq=False)
class Linearisation(Eliminated):
    """A model and a path, with the first-order effect of changing either.

    Attributes:
        structure: The equations.
        series: The data, with a column for each observable.
        spread: (n_observables,), the standard deviation of each.
        noise: The noise that weighs the readings and intervals.
        intervals: The intervals along the path, as they were integrated.
        expected: (n_rows, n_observables), what the path would make them read.
        misfits: (n_rows, n_observables), the readings less that. See `deviations` for those with noise on their log.
        transitions: (n_rows, n_states, n_states), the derivative of each interval's end by its start.
        sensitivities: (n_rows, n_states, n_columns), its derivative by some parameters.
        defects: (n_rows, n_states), how far each interval's end lies from the path's next row.
        outputs: (n_rows, n_outputs, n_states + n_columns), the derivatives of the outputs.
        finite: (n_rows,), the intervals that could be integrated.
        tail: (n_rows, n_states), the variance that the heavy tail adds to each interval.
        restart: (n_rows, n_states), the variance of the next row's states where an interval is not finite.
        instruments: (n_rows, n_observables, n_columns), regressors from another path, to use in place of its own.
        correction: See `Weighed`.
        slopes: Those of the stated deviations, if there are any.
    """

    structure: Structure
    series: Series
    spread: Floats
    noise: NoiseLevels
    intervals: Intervals
    expected: Floats
    misfits: Floats
    transitions: Floats
    sensitivities: Floats
    defects: Floats
    outputs: Floats
    finite: Mask
    tail: Floats
    restart: Floats
    instruments: Floats | None = None
    correction: float = 0.0
    slopes: Slopes | None = None

    @classmethod
    def about(
        cls, field: VectorField, states: Floats, series: Series, spread: Floats, noise: NoiseLevels, columns: Ints
    ) -> Self:
        """Linearise about a path (n_rows, n_states), for the parameters in `columns`."""
        arguments, parts = along_path(field, states, series)
        tolerance = INTEGRATION_ERROR * noise.over(series.step) * series.finest[: states.shape[1]]
        ends, intervals = field.expand_intervals(arguments, series.durations, tolerance, parts, columns, series.run)
        ends.values[:-1] -= states[1:] if series.jumps is None else (states - series.jumps[:, : states.shape[1]])[1:]
        return cls._of(field, intervals, ends, series, spread, noise, columns)

    @classmethod
    def along(
        cls, field: VectorField, intervals: Intervals, series: Series, spread: Floats, noise: NoiseLevels, columns: Ints
    ) -> Self:
        """Linearise about free runs that are integrated already."""
        defects = np.zeros((len(series), len(noise.process)))
        ends = Expansion(defects, *field.sensitivities(intervals, columns, series.run))
        return cls._of(field, intervals, ends, series, spread, noise, columns)

    @classmethod
    def _of(
        cls,
        field: VectorField,
        intervals: Intervals,
        ends: Expansion,
        series: Series,
        spread: Floats,
        noise: NoiseLevels,
        columns: Ints,
    ) -> Self:
        """Given how far the intervals end from the path, to first order."""
        defects, transitions, sensitivities = ends
        structure, n, arguments = field.structure, defects.shape[1], intervals.arguments.reshape(len(series), -1)
        finite = _finite_intervals(series.connected, defects, transitions, sensitivities)
        tail = heavy_tail(defects, usual_variance(structure, series, noise))

        expected, outputs = arguments[:, :n], np.zeros((len(series), 0, n + len(columns)))
        restart = np.full(defects.shape, np.inf)
        if structure.outputs or structure.starts:
            sides, count = field.expand_sides(arguments, columns, series.run), len(structure.outputs)
            outputs = np.concatenate([sides.by_state[:, :count], sides.by_parameter[:, :count]], axis=-1)
            defined = np.isfinite(outputs.sum(axis=-1))
            outputs[~defined] = 0.0
            expected = np.hstack([expected, np.where(defined, sides.values[:, :count], np.nan)])
        if structure.starts or series.has_starts:
            before = np.flatnonzero(series.opening) - 1
            own = None if series.equilibration is None else series.equilibration[before + 1]
            rested, inputs = earlier_inputs(structure, arguments[before + 1, n : field.system.clock], own)
            start, variance = series.start[before + 1, :n], series.start_variance[before + 1, :n]
            for side, state in enumerate(map(structure.states.index, structure.starts), len(structure.outputs)):
                unset = np.isnan(start[:, state])  # A run's own start comes first.
                start[unset, state], variance[unset, state] = sides.values[before[unset] + 1, side], 0.0
                sensitivities[before[unset], state] = sides.by_parameter[before[unset] + 1, side]
            if len(rows := before[rested] + 1):
                earlier = arguments[rows], inputs[rested], intervals.tolerance, columns, series.run[rows]
                (steady, slopes), unset = steady_starts(field, *earlier), np.isnan(series.start[rows, :n])
                start[rested] = np.where(unset, steady, start[rested])
                sensitivities[rows - 1] = np.nan_to_num(slopes, posinf=0.0, neginf=0.0) * unset[..., None]
                unsteady = np.isin(series.stretch_index, series.stretch_index[rows[np.isnan(steady[:, 0])]])
                expected = np.where(unsteady[:, None], np.nan, expected)
            if (known := np.isfinite(start)).any():
                defects[before] = np.where(known, start - arguments[before + 1, :n], 0.0)
                exact = EXACT_START * spread[:n] * fineness(start, spread[:n])
                restart[before] = np.where(known, variance + exact**2, (START_WIDTH * spread[:n]) ** 2)
        if structure.n_linked:
            # The filter's starts are independent, so what one gives to another is added as the first row is left.
            linked = np.isnan(series.start[series.opening, :n]) & ~rested[:, None]
            carry = field.carry(sides.by_state[series.opening], linked)
            transitions[series.opening] @= carry
            outputs[series.opening, :, :n] @= carry
        stated = expand_deviations(field, arguments, series, columns)
        moving = Slopes.of(structure, stated, outputs) if stated else None
        series, noise, misfits, correction = weigh(structure, series, noise, expected, stated)
        parts = transitions, sensitivities, defects, outputs, finite, tail, restart, None, correction, moving
        return cls(structure, series, spread, noise, intervals, expected, misfits, *parts)

    def parts(self) -> dict[str, Any]:
        """The fields that every linearisation has, from which to make one of another kind."""
        return {each.name: getattr(self, each.name) for each in fields(Linearisation)}

    @cached_property
    def chain(self) -> kalman.Chain:
        series, noise, misfits, n = self.series, self.noise, self.misfits, len(self.noise.process)
        intervals = series.spans, self.finite, self.tail, self.restart
        interval_variance, sensor_variance = variances(series.profile, *intervals, noise.sensor, noise.process)
        if self.tobit:
            misfits = misfits.copy()
            misfits[self.censored] = self.tobit.misfits
            sensor_variance[self.censored] /= self.tobit.weights
        return kalman.Chain(
            self.transitions,
            self.defects,
            misfits,
            interval_variance,
            sensor_variance,
            (START_WIDTH * self.spread[:n]) ** 2,
            self.outputs[..., :n].copy(),
        )

    @cached_property
    def disturbed(self) -> Disturbed | None:
        """The chain with the structure's coloured disturbances, if it has any."""
        if not (faults := self.structure.noise.disturbances):
            return None
        return Disturbed.of(self.chain, faults, self.structure.states, self.series.spans, self.finite)

    @cached_property
    def filtered(self) -> kalman.Filtered:
        return self.disturbed.filtered if self.disturbed else super().filtered

    @cached_property
    def smoothed(self) -> kalman.Smoothed:
        return self.disturbed.smoothed if self.disturbed else super().smoothed

    def whiten(self, sensitivities: Floats, direct: Floats) -> Floats:
        return (self.disturbed.whiten if self.disturbed else super().whiten)(sensitivities, direct)

    @property
    def stated(self) -> Mask:
        """(n_observables,): the sensors whose deviations are stated."""
        names = dict(self.structure.noise.deviations)
        return np.array([name in names for name in self.series.names])

    @property
    def absorbed(self) -> float:
        """The degrees of freedom that faults of the rig take up."""
        return 0.0

    def corrected(self) -> "Linearisation":
        """The linear model with any faults of the rig fixed at their likeliest values."""
        return self

    @property
    def censored(self) -> Mask:
        """(n_rows, n_observables): the limits that can be held against the path."""
        return self.series.censored & ~np.isnan(self.misfits)

    @cached_property
    def tobit(self) -> Tobit | None:
        """The Gaussian readings that stand in for those, if there are any."""
        if not self.series.has_limits:
            return None
        noise = self.noise.sensor * np.sqrt(self.series.profile)
        return tobit(self.misfits[self.censored], self.series.sides[self.censored], noise[self.censored])

    @property
    def errors(self) -> Floats:
        """(n_rows, n_observables): the residuals, with those of censored readings shrunk so that they average 0."""
        errors = self.residuals.copy()
        if self.tobit:
            errors[self.censored] *= np.sqrt(self.tobit.weights)
        return errors

    @property
    def direct_sensitivities(self) -> Floats:
        return self.outputs[..., len(self.noise.process) :].copy()

    @property
    def tail_ratio(self) -> Floats:
        """(n_rows, n_states): what the tail adds to each interval's variance, against what it has anyway."""
        return self.tail / self.noise.over(self.series.spans[:, None]) ** 2

    @property
    def unknown_starts(self) -> int:
        """How many states the readings must place at the start of a stretch."""
        return int(np.count_nonzero(self.restart[~self.series.connected] >= self.chain.start_variance))

    def penalty(self) -> float:
        """What the intervals in the tail, and all that could not be computed, add to −2 log likelihood."""
        series, ratio = self.series, self.tail_ratio if self.tail.any() else 0.0
        undefined = np.count_nonzero(np.isnan(self.misfits)) - series.n_unread
        failed = np.count_nonzero(series.connected) - np.count_nonzero(self.finite) + undefined
        return float(TAIL * np.sum(np.log1p(ratio) - ratio / (1 + ratio)) + DIVERGED_INTERVAL * failed)

    def deviance(self) -> float:
        """−2 log likelihood, up to a constant."""
        precisions = self.filtered.precisions * self.spread**2  # Free of units, so that the constant is too.
        deviance = np.sum(self.residuals**2) - np.log(precisions[precisions > 0]).sum() + self.penalty()
        if self.tobit:
            variance = self.chain.sensor_variance
            gaussian = self.chain.misfits**2 / variance + np.log(variance / self.spread**2)
            deviance += self.tobit.deviance - gaussian[self.censored].sum()
        return float(deviance + self.correction)

    def path_deviance(self) -> float:
        """The `deviance` if the path is the true one."""
        variance, measured = self.noise.sensor**2 * self.series.profile, self.series.measured
        terms = self.misfits**2 / variance + np.log(variance / self.spread**2)
        return float(terms[measured].sum() + self.correction + (self.tobit.deviance if self.tobit else 0.0))

    def with_path_noise(self, floor: Floats) -> Self:
        """With the sensor noise that is likeliest if the path is the true one, and no less than a floor (m,)."""
        series, stated = self.series, self.stated
        squares = np.sum(self.misfits**2 / series.profile, axis=0, where=series.measured)
        sensor = np.where(stated, self.noise.sensor, np.sqrt(squares / np.maximum(series.measured.sum(axis=0), 1)))
        sensor = np.maximum(resolved(sensor, self.spread, series.hidden), floor * (series.hidden | ~stated))
        return replace(self, noise=replace(self.noise, sensor=sensor))

    @property
    def exogenous(self) -> Floats:
        """The `regressors`, or the instruments where those have seen the forcing that is in the residuals."""
        return self.regressors if self.instruments is None else self.instruments

    def normal_equations(self) -> tuple[Floats, Floats]:
        """The Fisher information (k, k) and the score (k,) of the parameters, with the states eliminated."""
        regressors = self.exogenous.reshape(self.residuals.size, self.sensitivities.shape[-1])
        information, residuals = regressors.T @ regressors, self.residuals
        if not (self.slopes and len(information) and (self.slopes.by_reading.any() or self.slopes.by_parameter.any())):
            return information, residuals.ravel() @ regressors
        variance = np.where(self.series.measured, self.chain.sensor_variance, 0.0)
        squares = variance * self.smoothed.sensor_score**2
        freedom = variance * self.smoothed.sensor_information / self.noise.excess**2
        # The score of the log of each deviation. Through the path it acts as this offset of the reading would.
        by_log = squares - freedom
        residuals = residuals + self.whitened((variance * self.slopes.by_reading * by_log)[..., None])[..., 0]
        direct = self.slopes.by_parameter[..., : len(information)].reshape(regressors.shape)
        # With the logarithmic mean of the observed and the expected curvature, one step finds a level from anywhere.
        ratio = (squares.ravel() @ direct**2 + 1e-9) / (freedom.ravel() @ direct**2 + 1e-9)
        rows = direct * np.sqrt(2 * freedom.reshape(-1, 1) * exprel(np.log(ratio)))
        return information + rows.T @ rows, residuals.ravel() @ regressors + by_log.ravel() @ direct

    def moved(self, change: Floats) -> Self:
        """The linear model after the parameters have changed by `change` (n_columns,)."""
        n, misfits = len(self.noise.process), self.misfits
        if self.structure.outputs:
            misfits = np.hstack([misfits[:, :n], misfits[:, n:] - self.outputs[..., n:] @ change])
        moves = self.sensitivities.reshape(self.defects.size, len(change)) @ change
        return replace(self, defects=self.defects + moves.reshape(self.defects.shape), misfits=misfits)

    def with_likelier_noise(self, floor: NoiseLevels, steps: int, n_fitted: float = 0) -> Self:
        """Some steps towards the noise of greatest marginal likelihood, allowing for what fitted parameters took up."""
        if self.tobit and steps > 1:  # The readings that stand in for limits move with the noise.
            return self.with_likelier_noise(floor, 1, n_fitted).with_likelier_noise(floor, steps - 1, n_fitted)
        series, n, chain = self.series, len(self.noise.process), self.chain
        felt = np.vstack([np.eye(n), np.einsum("rij,rij->ij", chain.outputs, chain.outputs) / len(series)])
        extra, spare = np.where(self.finite[:, None], self.tail, self.restart), max(1 - n_fitted / series.count, 0.5)
        free = series.hidden | ~self.stated  # With no weight and no bound, a stated level stays.
        parts = series.profile * free, series.spans * self.finite, extra, floor.sensor * free, floor.process
        model = VarianceModel(*parts, self.spread, series.hidden, felt * series.step * free[:, None], spare)
        if self.disturbed:
            sensor, process = self.disturbed.likelier(model, self.noise.sensor, self.noise.process, steps)
            return replace(self, noise=replace(self.noise, sensor=sensor, process=process))
        noise = replace(self.noise, sensor=self.noise.sensor.copy(), process=self.noise.process.copy())
        own = chain._replace(
            interval_variance=chain.interval_variance.copy(), sensor_variance=chain.sensor_variance.copy()
        )
        likelier(own, model, noise.sensor, noise.process, steps)
        return replace(self, noise=noise)

    def gaussian(self) -> Self:
        """The linear model without the heavy tail."""
        return replace(self, tail=np.zeros_like(self.tail))


def usual_variance(structure: Structure, series: Series, noise: NoiseLevels) -> Floats:
    """(n_rows, n_states): what process noise and disturbances add to each interval."""
    variance = series.spans[:, None] * noise.process**2
    for fault in structure.noise.disturbances:
        variance[:, structure.states.index(fault.subject)] += (fault.size * series.spans) ** 2
    return variance


def fineness(starts: Floats, spread: Floats) -> float:
    """The factor by which floors must shrink so as not to swamp a tiny one of the starts (n_runs, n_states)."""
    shares = np.abs(starts) / spread
    return float(np.min(100 * shares, where=shares > 0, initial=1.0))


@compiled
def _finite_intervals(connected: Mask, defects: Floats, transitions: Floats, sensitivities: Floats) -> Mask:
    """(n_rows,): the intervals whose numbers are all finite. Those of the others are set to 0."""
    finite = connected.copy()
    for row in range(len(finite)):
        finite[row] &= np.isfinite(defects[row].sum() + transitions[row].sum() + sensitivities[row].sum())
        if not finite[row]:
            defects[row] = transitions[row] = sensitivities[row] = 0.0
    return finite
