"""The likelihood of runs, with their true states and their noise as further unknowns."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Self

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.schedule import Schedule
from activesindy.equations.flow import VectorField
from activesindy.equations.noise import DISTURBANCE, FORCING
from activesindy.equations.paths import Paths, simulate
from activesindy.equations.structure import Structure
from activesindy.likelihood.protocol import Linearised, Regression, Residuals
from activesindy.likelihood.quadratic import Quadratic, coefficient_scale, parameter_scale
from activesindy.likelihood.trajectories.deviations import expand_deviations, weigh
from activesindy.likelihood.trajectories.faults import FaultyLinearisation, forcing, variations
from activesindy.likelihood.trajectories.inputs import along_path, felt_inputs, signal_of, transformed
from activesindy.likelihood.trajectories.linearisation import INTEGRATION_ERROR, Linearisation
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.residuals import autocorrelation_time, examine
from activesindy.likelihood.trajectories.series import Series, padded
from activesindy.likelihood.trajectories.term_sensitivities import TermSensitivities
from activesindy.likelihood.trajectories.weak import WeakRegression, weak_form

MOST_ENTRIES = 20_000_000
"""The sensitivities to a whole library are held for this many numbers at a time."""
NOISE_STEPS = 4
PROCESS_SEED = 0.6
"""Process noise can shrink to nothing but not grow from it, so each estimate starts at this share of the noise."""
SYSTEMATIC = (0.0005, 0.01)
"""The least and most share of an equation that a pattern in the residuals makes untrustworthy."""
FOLLOWED = 0.5
"""A free run follows the data if it misses them by less than this share of their spread."""
REMOTE = 10.0
"""A variable whose mean lies this many standard deviations from zero owes that to its units, as a rule."""
MOST_UNDEFINED = 0.05
"""A term that is undefined on a larger share of the rows is left out."""
MOST_SCREENED = 4000
"""Further terms are screened on this many values of the states."""
UNSEEN = 1e-3
"""Under a relative tolerance, a hidden state still counts when it is this share of its spread."""
_EXCERPT_PIECES = 8

NO_COLUMNS = np.arange(0)


@dataclass(frozen=True, eq=False)
class TrajectoryLikelihood:
    """Runs under one structure, with the sizes that make the fit independent of units.

    Attributes:
        structure: The equations.
        series: The data, with a column for each observable.
        states: (n_rows, n_states), the estimate of the true path.
        noise: The estimate of the sensors' noise and of the process noise.
        floor: The least noise that is believed. An equation that holds by definition has no process noise.
        spread: (n_observables,), the standard deviation of each.
        slope: (n_states,), the root mean square of each rate of change.
        scale: (n_parameters,), the typical size of each parameter.
        window: How many intervals the weak form must average to see through the noise.
    """

    structure: Structure
    series: Series
    states: Floats
    noise: NoiseLevels
    floor: NoiseLevels
    spread: Floats
    slope: Floats
    scale: Floats
    window: int

    @property
    def count(self) -> int:
        return self.series.count

    @property
    def has_process_noise(self) -> bool:
        return bool(np.count_nonzero(self.noise.process > self.floor.process))

    @property
    def is_forced(self) -> bool:
        """Whether random forcing, white or coloured, moves the states."""
        return self.has_process_noise or bool(self.structure.noise.disturbances)

    @property
    def follows_readings(self) -> Mask:
        """(n_observables,): where process noise outweighs the sensor's noise, so that the path says little of that."""
        process = np.pad(self.noise.process, (0, len(self.spread) - len(self.slope)))
        return np.asarray(self.has_process_noise * process * np.sqrt(self.series.step) > self.noise.sensor)

    def with_process_noise(self, present: bool) -> Self:
        seed = np.maximum(self.with_process_share(PROCESS_SEED).noise.process, self.noise.process)
        return replace(self, noise=NoiseLevels(self.noise.sensor, seed if present else self.floor.process))

    def with_process_share(self, share: float, sensor: Floats | None = None) -> Self:
        """With process noise over one interval that is a share of the sensor noise (n_observables,)."""
        sensor, floor = self.noise.sensor if sensor is None else sensor, self.floor.process
        process = np.maximum(share * sensor[: len(floor)] / np.sqrt(self.series.step), floor)
        return replace(self, noise=NoiseLevels(sensor, process * (floor > 0)))

    def on(self, rows: Ints) -> Self:
        """The likelihood of some rows alone."""
        return replace(self, series=self.series.take(rows), states=self.states[rows])

    def weighed(self, expected: Floats) -> Self:
        """With the structure's noise model, given what the readings (n_rows, n_observables) would be without noise."""
        model = self.structure.noise
        floor = np.maximum(self.floor.process, forcing(model.faults, self.structure.states))
        noise, series = replace(self.noise, process=np.maximum(self.noise.process, floor)), self.series
        series = series.weighed(model, expected)
        return replace(self, series=series, noise=noise, floor=NoiseLevels(self.floor.sensor, floor))

    def stating(self, values: Floats) -> Self:
        """With the stated deviations under θ and the logarithms, about its path and the readings."""
        model, series, field = self.structure.noise, self.series, VectorField(self.structure, values)
        if not (model.deviations or model.logarithmic):
            return self
        arguments = along_path(field, self.states, series)[0]
        expected = np.where(series.readings > 0, series.readings, field.observe(arguments))
        stated = expand_deviations(field, arguments, series, NO_COLUMNS)
        series, noise, *_ = weigh(self.structure, series, self.noise, expected, stated)
        return replace(self, series=series, noise=noise)

    def expected(self, values: Floats, path: Floats) -> Floats:
        """(n_rows, n_observables): what the sensors would read along a path (n_rows, n_states) under θ."""
        field = VectorField(self.structure, values)
        return field.observe(along_path(field, path, self.series)[0])

    def expand(self, values: Floats, columns: Ints = NO_COLUMNS) -> Linearisation:
        """The state-space model about θ and the path, to first order in the states and the parameters in `columns`."""
        field = VectorField(self.structure, values)
        if all(fault.kind in (FORCING, DISTURBANCE) for fault in self.structure.noise.faults):
            return self._expand(field, columns)
        varying, deviations = variations(self.structure.noise.faults, self.structure, values)
        return FaultyLinearisation.of(field, self._expand(field, np.append(columns, varying)), deviations)

    def _expand(self, field: VectorField, columns: Ints) -> Linearisation:
        about = partial(Linearisation.about, field, series=self.series, spread=self.spread, noise=self.noise)
        # In the search of a network it stands for the reactions that are yet to be found, which are not random.
        if not (len(columns) and self.is_forced) or self.structure.rules:
            return about(self.states, columns=columns)
        # Smoothed states have seen the process noise ahead of them, which biases a regression on them. Filtered ones
        # have not, and give the gradient of the marginal likelihood on average.
        linear = about(self.states, columns=columns if self.structure.constants else NO_COLUMNS)
        filtered, n = about(self.states + linear.filtered.means, columns=columns), len(self.slope)
        if self.structure.constants:
            # Derivatives from two paths would hide that a constant and a state can stand in for each other.
            return replace(linear, instruments=replace(filtered, tail=linear.tail).regressors)
        outputs = np.concatenate([linear.outputs, filtered.outputs[..., n:]], axis=-1)
        return replace(linear, sensitivities=filtered.sensitivities, outputs=outputs, slopes=filtered.slopes)

    def term_sensitivities(self, values: Floats, linear: Linearisation) -> TermSensitivities:
        """Those of one of its expansions about θ. As there, only filtered states are blind to the forcing ahead."""
        along = replace(self, states=self.states + linear.filtered.means).expand(values) if self.is_forced else linear
        return replace(TermSensitivities.of(VectorField(self.structure, values), along), linear=linear)

    def shoot(self, values: Floats, columns: Ints = NO_COLUMNS) -> Linearisation | None:
        """`expand` about the free runs, with the sensor noise that they leave and no other. None if one diverges."""
        series, (rows, real) = self.series, padded(self.series)
        paths = self.simulate(values[None], self.states[rows[:, 0]][None], rows)
        field, intervals = paths.field, paths.intervals.take(real)
        if not np.isfinite(paths.states[real].sum()):
            return None
        noise = NoiseLevels(self.noise.sensor, 0 * self.floor.process)
        linear = Linearisation.along(field, intervals, series, self.spread, noise, columns)
        linear = linear.with_path_noise(self.floor.sensor)
        return linear if np.isfinite(linear.noise.sensor.sum() + linear.misfits[series.measured].sum()) else None

    def linearise(self, values: Floats, columns: Ints) -> Linearised:
        return LinearisedRuns(self, self.expand(values, columns))

    def quadratic(self, values: Floats) -> Quadratic:
        free, size = np.flatnonzero(self.structure.free), self.structure.size
        information, vector, own = np.zeros((size, size)), np.zeros(size), self.quadratic_on(values, free)
        information[np.ix_(free, free)], vector[free] = own.information, own.vector
        return replace(own, information=information, vector=vector, subset=None)

    def quadratic_on(self, values: Floats, columns: Ints) -> Quadratic:
        information, vector = np.zeros((len(columns),) * 2), np.zeros(len(columns))
        pieces = np.array_split(np.arange(len(self.series)), 1 + self.states.size * len(columns) // MOST_ENTRIES)
        for rows in pieces:
            matrix, score = (self.on(rows) if len(pieces) > 1 else self).expand(values, columns).normal_equations()
            information, vector = information + matrix, vector + score
        remoteness = max([1.0, *self.structure.remote.values()])
        return Quadratic(information, vector + information @ values[columns], self.scale, columns, remoteness)

    def residuals(self, values: Floats) -> Residuals:
        return examine(self.expand(values), self.floor.process, self.slope)

    def inflated(self, values: Floats, residuals: Residuals) -> Self:
        if self.structure.complete and (free := self.on_free_runs(values)):
            return free
        # Residuals that move together carry less information, just as a larger noise would.
        widening = np.sqrt(
            np.where(self.series.hidden, residuals.autocorrelation_time, residuals.autocorrelation_times)
        )
        own = widening[: len(self.slope)]
        # A systematic error never averages out, so no term of its size can be trusted, however long the record.
        share = np.clip(residuals.share / 3, *SYSTEMATIC) * (self.floor.process > 0) * (own > 1)
        process = np.maximum(self.noise.process * own, share * self.slope * np.sqrt(self.series.spans.sum()))
        return self._widened(self.noise.sensor * widening, process)

    def under(self, structure: Structure, values: Floats) -> Self:
        new, old = replace(self, structure=structure), self.structure
        if (structure.transforms, structure.held) != (old.transforms, old.held):
            new = replace(new, series=transformed(self.series, structure))
        if structure.noise != old.noise:
            new = new.weighed(new.expected(values, self.states)).stating(values)
        return new if structure.terms is old.terms else new.scaled(values)

    def excerpt(self, n_rows: int) -> Self:
        """The likelihood of all rows if there are no more than so many, or else of stretches spread evenly."""
        length = n_rows // _EXCERPT_PIECES
        firsts = np.linspace(0, len(self.series) - length, _EXCERPT_PIECES).astype(int)
        return self.on((firsts[:, None] + np.arange(length)).ravel()) if len(self.series) > n_rows else self

    def regression(self, values: Floats, columns: Ints) -> Regression:
        part, structure = self.excerpt(MOST_SCREENED // len(self.slope)), self.structure
        basis, constant = structure.basis, structure.is_constant[columns]
        sensitivities = TermSensitivities.of(VectorField(structure, values), part.expand(values, columns[constant]))

        def regressors(terms: Floats, equation: int) -> Floats:
            columns = sensitivities.regressors(terms.reshape(*sensitivities.times.shape, terms.shape[-1]), equation)
            return columns.reshape(sensitivities.linear.residuals.size, terms.shape[-1])

        # The model's own terms go through the same quadrature as new ones, so that its error cancels in a swap.
        numbers = structure.numbers(values, part.series.run)
        terms = np.nan_to_num(basis.evaluate(sensitivities.variables, sensitivities.times, numbers), posinf=0, neginf=0)
        known = np.zeros((sensitivities.linear.residuals.size, len(columns)))
        known[:, constant] = sensitivities.linear.regressors.reshape(len(known), -1)
        for equation, weights in enumerate(structure.stoichiometry(columns)):
            own = weights != 0
            known[:, own] += regressors(terms[..., structure.rate[columns[own]]], equation) * weights[own]
        points = (
            np.dstack([sensitivities.variables, sensitivities.times]).reshape(sensitivities.times.size, -1).T.copy()
        )
        variables = {name: x for name, x in zip(basis.arguments, points, strict=False) if name}
        if any(run.held and run.times[0] for run in self.series.runs):
            # These runs are timed from their first reading, and an experiment from its start.
            variables = {name: variables[name] for name in basis.variables}
        return Regression(sensitivities.linear.residuals.ravel(), known, variables, regressors, self.slope)

    def scaled(self, values: Floats) -> Self:
        """With the scale of each parameter read off the path, and without the terms that are undefined on it."""
        structure, (scale, undefined) = self.structure, self._term_scales(values)
        if (lost := undefined[structure.rate] & structure.optional).any():
            structure = structure.forbidding(lost)
        remote, unread = self._remote(), tuple(compress(self.series.names, self.series.hidden))
        if (remote, unread) != (structure.remote, structure.unread):
            structure = replace(structure, remote=remote, unread=unread)
        return replace(self, structure=structure, scale=parameter_scale(structure, scale, values))

    def tracking(self, values: Floats, passes: int = 1) -> Self:
        """With the path moved towards that of θ."""
        likelihood = self
        for _ in range(passes):
            likelihood = replace(likelihood, states=likelihood.states + likelihood.expand(values).smoothed.deviations)
        return likelihood

    def simulate(self, values: Floats, starts: Floats, rows: Ints, precision: float = 0.0) -> Paths:
        """Run some stretches under many θ (batch, n_parameters), which differ only in their constants.

        Args:
            values: The parameters.
            starts: (batch, n_stretches, n_states), to which the known starts are applied.
            rows: (n_stretches, n_times), from `padded`.
            precision: A relative tolerance, in place of one that follows from the noise.

        Returns:
            Paths with the leading axes (batch·n_stretches, n_times).
        """
        structure, series, n = self.structure, self.series, len(self.slope)
        starts = np.where(np.isnan(series.start[rows[:, 0], :n]), starts, series.start[rows[:, 0], :n]).reshape(-1, n)
        each, rows = values.repeat(len(rows), axis=0), np.tile(rows, (len(values), 1))
        runs = Schedule(structure.states, starts, series.instants[rows], series.controls[rows])
        unset = series.opening[rows[:, :1]] & np.isnan(series.start[rows[:, 0], :n])
        runs = replace(runs, runs=series.run[rows], opening=unset)
        if series.equilibration is not None:
            runs = replace(runs, equilibration=series.equilibration[rows[:, 0]])
        if series.jumps is not None:
            runs = replace(runs, jumps=series.jumps[rows, :n] * (np.diff(rows, prepend=rows[:, :1]) > 0)[..., None])
        tolerance = INTEGRATION_ERROR * np.minimum(self.noise.sensor * series.finest, 0.03 * self.spread)[:n]
        if precision:
            tolerance = precision * (self.spread * np.where(series.hidden, UNSEEN, series.finest))[:n]
        field = VectorField(structure, values[0], precision)
        return simulate(field, runs, tolerance, values=each, signal=signal_of(field, series))

    def path(self, values: Floats) -> Floats:
        """(n_rows, n_states): the free runs under θ; NaN once one has diverged."""
        rows, real = padded(self.series)
        return self.simulate(values[None], self.states[rows[:, 0]][None], rows).states[real]

    def weak_form(self, values: Floats) -> WeakRegression:
        """SINDy's regression on the path, with the constants of θ."""
        ends = self._terms(values, np.arange(len(self.series)))
        return weak_form(self.series, self.states, (ends[0], ends[1]), self.window)

    def on_free_runs(self, values: Floats) -> Self | None:
        """With no process noise, and the noise that the free runs leave; None if those lose track of the data.

        A systematic error is no random forcing. Fitted as such, it gives constants that only predict the next sample.
        """
        series, path = self.series, self.path(values)
        errors, free = series.readings - self.expected(values, path), replace(self, states=path)
        weighed, sensor = errors / np.sqrt(series.profile / series.dwell), free.noise.sensor.copy()
        if (model := self.structure.noise).deviations or model.logarithmic:
            linear = free.expand(values)
            weighed = linear.misfits / np.sqrt(linear.series.profile / linear.series.dwell)
            sensor = linear.noise.sensor.copy()
        level = sensor.copy()
        for column in np.flatnonzero(~series.hidden):
            missed, own = (each[series.measured[:, column], column] for each in (errors, weighed))
            if not np.sqrt(np.mean(missed**2)) < FOLLOWED * self.spread[column] + sensor[column]:
                return None
            size, stated = np.sqrt(np.mean(own**2)), dict(model.deviations).get(series.names[column])
            if stated is not None and stated.has(*map(sympy.Symbol, self.structure.basis.constants)):
                level[column] = sensor[column] = size  # Its constants will take up as much.
            sensor[column] = max(size * np.sqrt(autocorrelation_time(own / size)), sensor[column])
        return replace(free, noise=NoiseLevels(level, self.floor.process))._widened(sensor, self.floor.process)

    def _widened(self, sensor: Floats, process: Floats) -> Self:
        """With larger noise. Stated deviations all grow alike, so that their weights and the optimum stay."""
        stated = np.isin(self.series.names, [*dict(self.structure.noise.deviations)])
        counts = self.series.measured.sum(axis=0) * stated
        excess = np.sqrt(np.average((sensor / self.noise.sensor) ** 2, weights=counts)) if counts.any() else 1.0
        return replace(self, noise=NoiseLevels(sensor, process, self.noise.excess * float(excess)))

    def _terms(self, values: Floats, intervals: Ints) -> Floats:
        """(2, n_intervals, n_terms): the terms at both ends of some intervals."""
        structure, series = self.structure, self.series
        states = self.states[[intervals, (intervals + 1) % len(series)]]
        controls = felt_inputs(VectorField(structure, values), series)[[intervals] * 2]
        times = series.times[intervals] + np.outer([0, 1], series.spans[intervals])
        numbers = structure.numbers(values, series.run[intervals])
        terms = structure.basis.evaluate(np.dstack([states, controls]), times, numbers)
        if np.isnan(terms).any():  # A state that is below zero only by its noise still has a root.
            states = np.where(states < -4 * self.noise.sensor[: len(self.slope)], states, np.maximum(states, 0.0))
            np.copyto(
                terms, structure.basis.evaluate(np.dstack([states, controls]), times, numbers), where=np.isnan(terms)
            )
        return terms

    def _remote(self) -> dict[str, float]:
        variables = np.hstack([self.states, self.series.controls])
        mean, deviation = np.abs(variables.mean(axis=0)), variables.std(axis=0)
        far = np.flatnonzero((mean > REMOTE * deviation) & (deviation > 1e-9 * mean))
        return {self.structure.basis.variables[k]: float(mean[k] / deviation[k] / REMOTE) for k in far}

    def _term_scales(self, values: Floats) -> tuple[Floats, Mask]:
        # Both ends of each interval count, or a pulse would only ever meet the states from before it.
        rows, controls = np.flatnonzero(self.series.connected), self.series.controls
        switching = np.any(controls[rows] != controls[rows + 1], axis=1)
        terms = np.vstack([*self._terms(values, np.union1d(rows[:: 1 + len(rows) // 2500], rows[switching][:2500]))])
        finite = np.abs(terms) < 1e100
        terms[~finite | (np.abs(terms) < 1e-100)] = 0.0  # The square of a scale must not overflow.
        undefined = 1 - finite.mean(axis=0) > MOST_UNDEFINED
        if self.structure.network:
            return np.outer(self.slope, 1 / np.sqrt(np.mean(terms**2, axis=0)).clip(1e-150)), undefined
        return coefficient_scale(self.slope, terms.mean(axis=0), terms.std(axis=0)), undefined


@dataclass(frozen=True, eq=False)
class LinearisedRuns:
    """A likelihood with its linearisation about some θ."""

    likelihood: TrajectoryLikelihood
    linear: Linearisation

    def deviance(self) -> float:
        # Each estimated variance of process noise takes 1 off the deviance on average, even if there is none.
        return self.linear.deviance() + len(self.likelihood.slope) * self.likelihood.has_process_noise

    def normal_equations(self) -> tuple[Floats, Floats]:
        return self.linear.normal_equations()

    def moved(self, change: Floats, fraction: float, retune: bool) -> TrajectoryLikelihood:
        moved, fitted = self.linear.moved(change / fraction).corrected(), len(change) + self.linear.absorbed
        if retune:
            moved = moved.with_likelier_noise(self.likelihood.floor, NOISE_STEPS, fitted)
        states = self.likelihood.states + fraction * moved.smoothed.deviations
        likelihood = replace(self.likelihood, states=states, noise=moved.noise)
        if retune and likelihood.structure.noise.proportional:
            return likelihood.weighed(np.hstack([states, moved.expected[:, states.shape[1] :]]))
        return likelihood
