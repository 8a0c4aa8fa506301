"""Rank orders and dead times by linear regression, and give a linear model of each to start from.

A sensor is regressed on first-order lags of itself, of the other sensors and of the inputs. The lags of itself say
where the poles should be instead, and repeating that leads to the output-error fit: Steiglitz and McBride's iteration,
in the partial fractions of vector fitting. Lags of squares and cubes keep a nonlinear term from passing for a state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.linalg import block_diag

from activesindy.data.arrays import Floats, Mask
from activesindy.data.staircase import Staircase
from activesindy.equations.chains import MOST_HIDDEN, Chains
from activesindy.equations.compiling import compiled
from activesindy.inference.search import by_score
from activesindy.likelihood.trajectories.series import Series, padded

FASTEST = 3.0
"""A pole that decays by more e-folds between samples cannot be told from none, or from a dead time."""
COLOUR = 4
"""The residuals are whitened by so many earlier ones, so that a disturbance does not pass for a state."""
READINGS_PER_COLUMN = 4
_PLAIN_STEPS, _STEPS = 4, 2
"""The iterations from the first guess of the poles without whitening, and those of each later refit."""
_GROWTH = 1.4
"""Each dead time on the grid is so many times the one before, and at least a sample more."""
_SHORTEST = 0.3
"""A shorter dead time, in samples, is left to the fit."""
_INDEPENDENT = 150
"""Residuals that are not whitened count as at most this many independent readings."""
_RIDGE = 1e-10

Complexes = NDArray[np.complex128]


class _Equation(NamedTuple):
    """One sensor's regression, in units of the spreads and the usual interval."""

    poles: Complexes  # (n,), those of its lags
    residues: Complexes  # (n_signals, n), the weights of the lags of each signal, the sensors first
    direct: Floats  # (n_sensors + 1,), those of the other sensors as they are, and the constant
    states: Complexes  # (n_stretches, n_times, n), the weighted sums of the lags
    whitener: Floats  # (1 + COLOUR,), the filter that whitens its residuals
    score: float  # −2 log marginal likelihood, roughly
    own: Complexes  # (n, 1), the residues of the sensor itself

    @property
    def moved_poles(self) -> Complexes:
        """The poles of the model that the regression stands for. Complex ones come in exact conjugate pairs."""
        mixing = _mixing(self.poles)
        return np.linalg.eigvals((np.linalg.solve(mixing, (np.diag(self.poles) + self.own) @ mixing)).real) + 0j


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A regression for each sensor.

    Attributes:
        lengths: How many states each sensor has, itself included.
        lags: The dead time of each input, in usual intervals.
        curved: Whether the regressions have squares and cubes.
    """

    lengths: tuple[int, ...]
    lags: tuple[float, ...]
    curved: bool
    equations: tuple[_Equation, ...]

    @property
    def score(self) -> float:
        """−2 log marginal likelihood, which is roughly comparable with the score of an `Estimate`."""
        return sum(each.score for each in self.equations)

    @property
    def order(self) -> int:
        """The number of states."""
        return sum(self.lengths)

    @property
    def resolved(self) -> bool:
        """Whether the samples follow all its poles."""
        return bool(np.isfinite(self.score)) and all(np.abs(e.moved_poles).max() < FASTEST for e in self.equations)


@dataclass(frozen=True, eq=False)
class Regressions:
    """Runs as the regressions take them.

    Attributes:
        series: With a column for each sensor alone.
        inputs: Those of each run.
        longest: The upper end of the range of a dead time; 0 if none is sought.
        whitening: Whether the residuals are whitened. If not, they count as few readings, since they move together.
    """

    series: Series
    inputs: Sequence[Staircase]
    longest: float = 0.0
    whitening: bool = True
    _felt: dict[tuple[int, float], Floats] = field(default_factory=dict)

    def ranked(self) -> list[LinearModel]:
        """The best model of each order, with and without dead times, until two more states bring nothing."""
        count = len(self.series.names)
        found = self.with_lengths((1,) * count)
        prompt = found[0]
        for hidden in range(1, MOST_HIDDEN + 1):
            longer = (tuple(n + (k == sensor) for k, n in enumerate(prompt.lengths)) for sensor in range(count))
            prompt = min((self._prompt(lengths, prompt) for lengths in longer), key=by_score)
            found += self.with_lengths(prompt.lengths, prompt)
            if min(found, key=by_score).order - count <= hidden - (2 if self.longest or hidden > 1 else 1):
                break
        return sorted((each for each in found if each.resolved), key=by_score)

    def with_lengths(self, lengths: tuple[int, ...], prompt: LinearModel | None = None) -> list[LinearModel]:
        """The model without dead times, and then one with them if that is likelier."""
        late = prompt = prompt or self._prompt(lengths)
        for column in np.flatnonzero(self._sizes[1, len(lengths) :]).tolist() if self.longest else ():
            late = min(late, self._with_dead_time(late, column), key=by_score)
        return [prompt, late] if max(late.lags, default=0) > _SHORTEST else [prompt]

    def dead_times(self, model: LinearModel, names: Sequence[str]) -> dict[str, float]:
        """The dead times of a model in the unit of the data, by the names of the inputs."""
        return {name: lag * self.series.step for name, lag in zip(names, model.lags, strict=True) if lag}

    def chains(self, model: LinearModel) -> Chains:
        """The linear part of a model, in the units of the data."""
        (means, spreads), count, equations = self._sizes, len(model.lengths), model.equations
        spreads = np.where(spreads > 0, spreads, 1.0)
        direct = np.array([each.direct for each in equations])
        unmixed = np.linalg.inv(np.eye(count) - direct[:, :-1])
        sensing, levels = unmixed @ np.eye(count).repeat(model.lengths, axis=1), unmixed @ direct[:, -1]
        residues = np.hstack([each.residues[: len(means)] for each in equations]).T
        own = np.diag(np.concatenate([each.poles for each in equations])) + residues[:, :count] @ sensing
        gains = residues[:, count:] / spreads[count:]
        rates = np.column_stack([own, gains, residues[:, :count] @ levels - gains @ means[count:]]) / self.series.step
        path = np.dstack([each.states for each in equations])[self._rows[1]]
        mixing = block_diag(*(_mixing(each.poles) for each in equations))
        rates = np.linalg.solve(mixing, rates @ block_diag(mixing, np.eye(gains.shape[1] + 1)))
        sensing, offsets = spreads[:count, None] * sensing @ mixing, means[:count] + spreads[:count] * levels
        return Chains.observed(model.lengths, rates.real, (path @ mixing.conj()).real, sensing.real, offsets)

    def _prompt(self, lengths: tuple[int, ...], shorter: LinearModel | None = None) -> LinearModel:
        """The model without dead times, with squares and cubes if those make it likelier.

        A sensor whose chain is as long as in the `shorter` model keeps its regression.
        """
        lags, white = (0.0,) * self.series.controls.shape[1], np.ones(1)
        equations = []
        for sensor, length in enumerate(lengths):
            poles = -np.geomspace(0.05, 0.5, length).astype(np.complex128)
            if shorter and shorter.lengths[sensor] == length:
                equations.append(shorter.equations[sensor])
                continue
            for _ in range(_PLAIN_STEPS):
                poles = _stable((equation := self._regress(sensor, lengths, lags, False, poles, white)).moved_poles)
            equations.append(equation)
        plain = self._refitted(LinearModel(lengths, lags, False, tuple(equations)), _STEPS)
        return min(plain, self._refitted(replace(plain, curved=True), _STEPS + 1), key=by_score)

    def _with_dead_time(self, model: LinearModel, column: int) -> LinearModel:
        """The model with the best dead time for one input: on a grid, and then between its points."""

        def at(lag: float, near: LinearModel) -> LinearModel:
            return self._refitted(replace(near, lags=(*near.lags[:column], lag, *near.lags[column + 1 :])), 1)

        grid, most = [0.5], self.longest / self.series.step
        while (lag := max(_GROWTH * grid[-1], grid[-1] + 1)) < most:
            grid.append(lag)
        best = min((at(lag, model) for lag in grid), key=by_score)
        width = max((_GROWTH - 1) * best.lags[column], 1.0)
        while (width := width / 2) > 0.1:
            around = np.clip(best.lags[column] + np.array([-width, 0.0, width]), 0.05, most)
            best = min((at(float(lag), best) for lag in around), key=by_score)
        return min(best, self._refitted(replace(best, curved=not best.curved), _STEPS), key=by_score)

    def _refitted(self, model: LinearModel, steps: int) -> LinearModel:
        for _ in range(steps):
            known = model.lengths, model.lags, model.curved
            equations = (
                self._regress(sensor, *known, _stable(each.moved_poles), each.whitener)
                for sensor, each in enumerate(model.equations)
            )
            model = replace(model, equations=tuple(equations))
        return model

    def _regress(
        self,
        sensor: int,
        lengths: tuple[int, ...],
        lags: Sequence[float],
        curved: bool,
        poles: Complexes,
        white: Floats,
    ) -> _Equation:
        """One step of the iteration for a sensor: its regression on lags with these poles, filtered by `white`."""
        readings, read = self._readings, self._read[..., sensor, None]
        ends = [np.dstack([each, *map(self._late, range(len(lags)), lags)]) for each in self._ends]
        ends = [np.dstack([each, _curves(each)]) if curved else each for each in ends]
        lagged, free = _lagged(poles, self._spans, *ends)
        if any(lags) and any(run.before is None for run in self.series.runs):
            # What the inputs were before a run acts until their dead time is over.
            early = (max(lags) - np.cumsum(self._spans, axis=1) + self._spans).clip(0, 1)[..., None]
            free = np.concatenate([free, _lagged(poles, self._spans, early, early)[0]], axis=2)
        # The last interval passes on some of the reading's own noise, which must not help to explain it.
        share = (np.expm1(poles) / poles - 1) / poles
        mixing, n = _mixing(poles), len(poles)
        columns, passed = (lagged @ mixing).real, (share @ mixing).real
        columns[..., sensor, :] -= readings[..., sensor, None] * passed
        longer = np.append(np.greater(lengths, n), True)
        direct = np.dstack([readings, np.ones_like(read)])[..., longer]
        unknown, columns = (each.reshape(*read.shape[:2], -1) for each in ((free @ mixing).real, columns))
        table, k = np.dstack([unknown, columns, direct, readings[..., [sensor]]]), unknown.shape[-1]

        # Each stretch begins in a state of its own.
        whitened = np.einsum("stck,k->stc", sliding_window_view(table, len(white), axis=1), white[::-1])
        whitened *= read[:, len(white) - 1 :]
        starts = _solved(whitened[..., :k].mT @ whitened[..., :k], whitened[..., :k].mT @ whitened[..., k:])
        rows = (whitened[..., k:] - whitened[..., :k] @ starts).reshape(-1, table.shape[-1] - k)
        products = rows.T @ rows
        weights = _solved(products[:-1, :-1], products[:-1, -1:])[:, 0]
        errors = (table[..., k:] - table[..., :k] @ starts) @ np.append(-weights, 1.0)
        white, variance = _whitener(errors, read[..., 0], COLOUR * self.whitening)

        count, size = read.sum(), len(weights) + np.count_nonzero(lags) + (n + (k > n)) * len(read)
        score = (count if self.whitening else min(count, _INDEPENDENT)) * (1 + np.log(variance)) + size * np.log(count)
        weights = weights / (1 + weights[sensor * n : (sensor + 1) * n] @ passed)
        residues, feedthrough = weights[: -longer.sum()].reshape(-1, n) @ mixing.T, np.zeros(len(longer))
        feedthrough[longer] = weights[-longer.sum() :]
        if not (np.isfinite(score + weights.sum()) and count > READINGS_PER_COLUMN * size):
            residues, white, score = np.zeros_like(residues), np.ones(1), np.inf
        states = np.einsum("stck,ck->stk", lagged, residues)
        return _Equation(poles, residues, feedthrough, states, white, float(score), residues[sensor, :, None])

    def _late(self, column: int, lag: float) -> Floats:
        """(n_stretches, n_times): an input's mean over each interval, if it is felt so many usual intervals late."""
        if (column, lag) not in self._felt:
            series, means, place = self.series, np.zeros(len(self.series)), len(self.series.names) + column
            for rows in series.stretches:
                times, levels = self.inputs[series.run[rows.start]]
                edges = series.times[rows] - lag * series.step
                times = np.append(times.clip(min=edges[0] - series.step), max(times[-1], edges[-1]))
                total = np.interp(edges, times, np.append(0.0, np.cumsum(levels[:, column] * np.diff(times))))
                means[rows][:-1] = np.diff(total) / np.maximum(np.diff(edges), 1e-300)
            mean, spread = self._sizes[:, place]
            self._felt[column, lag] = (means[self._rows[0]] - mean) / (spread or np.inf)
        return self._felt[column, lag]

    @cached_property
    def _rows(self) -> tuple[NDArray[np.int64], Mask]:
        return padded(self.series)

    @cached_property
    def _sizes(self) -> Floats:
        """(2, n_sensors + n_inputs): the mean and the spread of each, which is 0 if it never moved."""
        table = np.hstack([self.series.interpolated(), self.series.controls])
        return np.array([table.mean(axis=0), table.std(axis=0) * (np.ptp(table, axis=0) > 0)])

    @cached_property
    def _readings(self) -> Floats:
        mean, spread = self._sizes[:, : len(self.series.names)]
        return np.asarray((self.series.interpolated()[self._rows[0]] - mean) / np.where(spread > 0, spread, np.inf))

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        return self._readings, np.roll(self._readings, -1, axis=1)

    @cached_property
    def _read(self) -> Mask:
        return np.asarray(self.series.measured[self._rows[0]] & self._rows[1][..., None])

    @cached_property
    def _spans(self) -> Floats:
        return np.asarray(self.series.spans[self._rows[0]] / self.series.step)


def _curves(signals: Floats) -> Floats:
    """The products of each two signals (..., n_signals), and their cubes."""
    first, second = np.transpose([*combinations_with_replacement(range(signals.shape[-1]), 2)])
    return np.dstack([signals[..., first] * signals[..., second] - (first == second), signals**3 - 3 * signals])


def _stable(poles: Complexes) -> Complexes:
    """Poles to lag by: reflected into the left half-plane, no faster than the samples, and apart from each other."""
    sizes = np.abs(poles)
    rank = np.searchsorted(np.unique(sizes), sizes)
    return np.asarray((-np.abs(poles.real) + 1j * poles.imag) / sizes * sizes.clip(1e-5 * 2**rank, 2 + rank))


def _mixing(poles: Complexes) -> Complexes:
    """(n, n): the matrix that turns the lags of a conjugate pair into two real columns."""
    return np.asarray((np.eye(len(poles)) * (1 - 1j) + np.equal.outer(poles, poles.conj()) * (1 + 1j)) / 2)


def _solved(products: Floats, sides: Floats) -> Floats:
    """The least-squares weights, given normal equations that may be singular."""
    ridge = _RIDGE * products.diagonal(axis1=-2, axis2=-1)[..., None] + 1e-200
    return np.asarray(np.linalg.solve(products + ridge * np.eye(products.shape[-1]), sides))


def _whitener(errors: Floats, read: Mask, order: int) -> tuple[Floats, float]:
    """The autoregression of residuals (n_stretches, n_times), as a filter, and the variance that it leaves."""
    windows = sliding_window_view(errors, 1 + order, axis=1)[read[:, order:]][:, ::-1]
    products = windows.T @ windows
    white = np.append(1.0, -_solved(products[1:, 1:], products[1:, :1]))
    return white, float(max(white @ products @ white / len(windows), 1e-12))


@compiled
def _lagged(poles: Complexes, spans: Floats, first: Floats, last: Floats) -> tuple[Complexes, Complexes]:
    """Solve x′ = pole·x + signal from 0, and without a signal from 1, along stretches (n_stretches, n_times).

    The signals (n_stretches, n_times, n_signals) run straight from `first` to `last` in each interval.
    The results are (n_stretches, n_times, n_signals, n_poles) and (n_stretches, n_times, 1, n_poles).
    """
    lagged, free = (
        np.zeros((*first.shape, len(poles)), np.complex128),
        np.ones((*spans.shape, 1, len(poles)), np.complex128),
    )
    for stretch in range(len(spans)):
        for k, pole in enumerate(poles):
            span, kept, whole, late = 0.0, 1 + 0j, 0j, 0j
            for row in range(spans.shape[1] - 1):
                if abs(spans[stretch, row] - span) > 1e-6:
                    span = spans[stretch, row]
                    kept = np.exp(pole * span)
                    whole = (kept - 1) / pole
                    late = (whole / span - 1) / pole if span > 0 else 0j
                free[stretch, row + 1, 0, k] = kept * free[stretch, row, 0, k]
                for signal in range(first.shape[2]):
                    begin, end = first[stretch, row, signal], last[stretch, row, signal]
                    before = lagged[stretch, row, signal, k]
                    lagged[stretch, row + 1, signal, k] = kept * before + whole * begin + late * (end - begin)
    return lagged, free
