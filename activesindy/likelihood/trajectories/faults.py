"""The likelihood of runs on a faulty rig: each fault is a few more columns, which are integrated out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.flow import VectorField
from activesindy.equations.noise import EARLIER, FORCING, GAIN, VARIATION, Fault
from activesindy.equations.structure import Structure
from activesindy.likelihood import kalman
from activesindy.likelihood.gaussian import GaussianColumns
from activesindy.likelihood.trajectories.linearisation import Linearisation, usual_variance
from activesindy.likelihood.trajectories.noise import heavy_tail
from activesindy.likelihood.trajectories.sensor_faults import SENSOR_FAULTS, sensor_sensitivities


def relative_steps(structure: Structure, values: Floats, columns: Ints) -> Floats:
    """(k,): the step in each of `columns` (k,) that changes a parameter by its own size; 0 if runs do not share it."""
    numbers = ((each := structure.parameters[column], each.value(values[column])) for column in columns)
    return np.array([number / each.slope(number) * each.shared for each, number in numbers])


def variations(faults: Sequence[Fault], structure: Structure, values: Floats) -> tuple[Ints, Floats]:
    """The columns (k,) of θ that vary between runs, and by which standard deviations (k,)."""
    sizes = {fault.subject: fault.size for fault in faults if fault.kind == VARIATION}
    columns = structure.fitted(values)
    shares = np.hypot(sizes.get("", 0.0), [sizes.get(structure.label(column), 0.0) for column in columns])
    deviations = shares * relative_steps(structure, values, columns)
    return columns[deviations != 0], deviations[deviations != 0]


def gain_sensitivities(faults: Sequence[Fault], field: VectorField, linear: Linearisation) -> Floats:
    """(n_rows, n_states, k): what one standard deviation of each input's gain adds to the end of each interval."""
    gains, intervals = [fault for fault in faults if fault.kind == GAIN], linear.intervals
    sensitivities = np.zeros((*linear.defects.shape, len(gains)))
    for place, fault in enumerate(gains):
        column, swings = field.basis.variables.index(fault.subject), np.zeros_like(intervals.arguments)
        swings[:, column] = fault.size * (intervals.arguments[:, column] - intervals.arguments[:, column].mean())
        moved = intervals.arguments + swings, intervals.arguments - swings
        above, below = (field.advance(each, intervals.spans, intervals.tolerance)[0] for each in moved)
        sensitivities[linear.finite, :, place] = np.nan_to_num(above - below)[linear.finite] / 2
    return sensitivities


def earlier_sensitivities(faults: Sequence[Fault], field: VectorField, linear: Linearisation) -> Floats:
    """(n_rows, n_states, k): likewise for each input's level before a run, which is felt until its dead time is up."""
    earlier, intervals = [fault for fault in faults if fault.kind == EARLIER], linear.intervals
    sensitivities = np.zeros((*linear.defects.shape, len(earlier)))
    if not (earlier and field.structure.delays and intervals.parts):
        return sensitivities
    lags, clock = field.dead_times(intervals.arguments), field.system.clock
    rows = np.flatnonzero(linear.finite & (intervals.arguments[:, clock] < lags.max(axis=1)))
    arguments, spans, _, tolerance, parts = intervals.take(rows)
    assert parts is not None
    for place, fault in enumerate(earlier):
        shifts = np.zeros_like(parts.arguments)
        for delay, lag in zip(field.structure.delays, lags[rows].T, strict=True):
            share = np.clip((lag[:, None] - parts.arguments[..., clock]) / (parts.spans + 1e-300), 0, 1)
            shifts[..., field.basis.arguments.index(delay.name)] = fault.size * share * (delay.input == fault.subject)
        moved = (parts._replace(arguments=parts.arguments + each) for each in (shifts, -shifts))
        above, below = (field.advance(arguments, spans, tolerance, parts=each)[0] for each in moved)
        sensitivities[rows, :, place] = np.nan_to_num(above - below) / 2
    return sensitivities


def forcing(faults: Sequence[Fault], states: Sequence[str]) -> Floats:
    """(n_states,): the process noise that is known to come from the inputs."""
    sizes = {fault.subject: fault.size for fault in faults if fault.kind == FORCING}
    return np.array([sizes.get(state, 0.0) for state in states])


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """Regressors Z (n_rows, n_observables, k) whose weights are standard normal, and new in each group of rows."""

    regressors: Floats
    groups: Sequence[slice]

    def whitened(self, table: Floats) -> Floats:
        """(I + ZZᵀ)^(−1/2) times a table (n_rows, n_observables, m), which leaves white noise of the effects."""
        table = table.copy()
        for rows, columns in zip(self.groups, self.columns, strict=True):
            _flat(table[rows])[:] = columns.whitened(_flat(self.regressors[rows]), _flat(table[rows]))
        return table

    def weights(self, residuals: Floats) -> Floats:
        """(n_rows, k): their posterior mean in each row's group, given residuals (n_rows, n_observables)."""
        weights = np.empty((len(residuals), self.regressors.shape[-1]))
        for rows, columns in zip(self.groups, self.columns, strict=True):
            weights[rows] = columns.mean(residuals[rows].ravel() @ _flat(self.regressors[rows]))
        return weights

    @cached_property
    def columns(self) -> list[GaussianColumns]:
        """Those of each group."""
        parts = (_flat(self.regressors[rows]) for rows in self.groups)
        return [GaussianColumns.of(np.nan_to_num(part.T @ part, posinf=0, neginf=0)) for part in parts]


@dataclass(frozen=True, eq=False, kw_only=True)
class FaultyLinearisation(Linearisation):
    """A linearisation whose residuals, regressors and deviance are those that the faults of its structure leave.

    Attributes:
        pushes: (n_rows, n_states, k), what one standard deviation of each unknown adds to the end of each interval.
        biases: (n_rows, n_observables, k), what it adds to each reading.
        common: (k,), the unknowns that all runs share.
    """

    pushes: Floats
    biases: Floats
    common: Mask

    @classmethod
    def of(cls, field: VectorField, linear: Linearisation, deviations: Floats) -> Self:
        """From a linearisation whose last columns vary between runs, by these standard deviations (k,)."""
        series, n, kept = linear.series, len(linear.noise.process), linear.sensitivities.shape[-1] - len(deviations)
        faults = field.structure.noise.faults
        sensors = [fault for fault in faults if fault.kind in SENSOR_FAULTS and fault.subject in series.names]
        earlier = earlier_sensitivities(faults, field, linear)
        gains = np.dstack([earlier, gain_sensitivities(faults, field, linear)])
        pushes = np.concatenate([linear.sensitivities[..., kept:] * deviations, gains], axis=-1)
        pushes = np.pad(pushes, ((0, 0), (0, 0), (0, len(sensors))))
        biases = np.pad(linear.direct_sensitivities[..., kept:] * deviations, ((0, 0), (n, 0), (0, gains.shape[-1])))
        biases = np.concatenate([biases, sensor_sensitivities(sensors, series)], axis=-1)
        shared = [not SENSOR_FAULTS[fault.kind].per_run for fault in sensors]
        common = np.array(
            [False] * len(deviations) + [k >= earlier.shape[-1] for k in range(gains.shape[-1])] + shared, bool
        )
        # An interval that the faults account for is no outlier.
        usual = usual_variance(field.structure, series, linear.noise) + np.sum(pushes**2, axis=-1)
        tail = heavy_tail(linear.defects * linear.finite[:, None], usual)
        sensitivities, outputs = linear.sensitivities[..., :kept].copy(), linear.outputs[..., : n + kept]
        plain = replace(linear, sensitivities=sensitivities, outputs=outputs, tail=tail)
        faulty = cls(**plain.parts(), pushes=pushes, biases=biases, common=common)
        if linear.instruments is None:
            return faulty
        return replace(faulty, instruments=faulty._without_faults(linear.instruments[..., :kept]))

    def whiten(self, sensitivities: Floats, direct: Floats) -> Floats:
        return self._without_faults(super().whiten(sensitivities, direct))

    @cached_property
    def residuals(self) -> Floats:
        return self._without_faults(self._innovations[..., None])[..., 0]

    @cached_property
    def smoothed(self) -> kalman.Smoothed:
        return self.corrected().smoothed

    @property
    def absorbed(self) -> float:
        return float(sum(each.freedom for each in self._groups))

    def corrected(self) -> Linearisation:
        # An interval belongs to the row that it leads to, since it may set the start of the next run.
        pushed = np.einsum("rnk,rk->rn", self.pushes, np.roll(self.weights, -1, axis=0))
        biased = np.einsum("rmk,rk->rm", self.biases, self.weights)
        moved = {"defects": self.defects + pushed, "expected": self.expected + biased, "misfits": self.misfits - biased}
        return Linearisation(**self.parts() | moved)

    @cached_property
    def weights(self) -> Floats:
        """(n_rows, k): the likeliest value of each unknown in each row's run, in standard deviations."""
        own, common = self._random_effects
        weights = np.empty((len(self.series), len(self.common)))
        weights[:, self.common] = shared = common.weights(own.whitened(self._innovations[..., None])[..., 0])
        weights[:, ~self.common] = own.weights(self._innovations - self._columns[..., self.common] @ shared[0])
        return weights

    def deviance(self) -> float:
        return super().deviance() + float(sum(each.log_determinant for each in self._groups))

    def _without_faults(self, table: Floats) -> Floats:
        own, common = self._random_effects
        return common.whitened(own.whitened(table))

    @property
    def _innovations(self) -> Floats:
        return self.filtered.innovations * np.sqrt(self.filtered.precisions)

    @property
    def _groups(self) -> list[GaussianColumns]:
        return [columns for each in self._random_effects for columns in each.columns]

    @cached_property
    def _columns(self) -> Floats:
        """(n_rows, n_observables, k). The filter forgets between runs, so one column serves them all."""
        return super().whiten(self.pushes, self.biases)

    @cached_property
    def _random_effects(self) -> tuple[RandomEffects, RandomEffects]:
        """Each run's own, and the common ones as they are seen through those."""
        own = RandomEffects(self._columns[..., ~self.common], self.series.separate_runs)
        return own, RandomEffects(own.whitened(self._columns[..., self.common]), [slice(None)])


def _flat(table: Floats) -> Floats:
    """(n_rows·n_observables, k), a view if the table is contiguous."""
    return table.reshape(table.shape[0] * table.shape[1], table.shape[2])
