"""O-SINDy as Li, Wu and Liu give it: FTRL-Proximal, one instance at a time, and a watch on its loss."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from itertools import product
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.discovery.model import Model
from activesindy.discovery.posterior import Posterior
from activesindy.dynamics.compiling import compiled
from activesindy.streaming.fields import snapshots_of
from activesindy.streaming.filtering import GATE
from activesindy.streaming.regime import Ending, Setup

GRID = tuple(10.0**power for power in range(-8, 2))
"""The values that the paper tries for each setting."""
WARM_UP = 32
"""The samples of a regime that pass before its loss is watched."""
_SMOOTHING = 1 / 8
_NOTE = (
    "FTRL gives no uncertainty, and one pass often stops far from the best fit. The default method has neither flaw."
)


class Instances(NamedTuple):
    """Rows of the regression. A sample gives one, or many if it is a snapshot, or none if a value is missing."""

    terms: Floats  # (n_instances, n_terms)
    targets: Floats  # (n_instances, n_states), less the fixed terms
    samples: Ints  # (n_instances,), the sample that completes each

    @classmethod
    def of(cls, setup: Setup, table: Floats) -> Self:
        """The instances between consecutive rows of a table of samples."""
        basis, n, samples = setup.basis, len(setup.basis.states), np.arange(len(table) - 1)
        if setup.form:
            pairs = [snapshots_of(setup.form, table[sample : sample + 2]) for sample in samples]
            rows = {sample: setup.form.rows(*pair) for sample, pair in enumerate(pairs) if len(pair[0]) == 2}
            terms = np.concatenate([np.empty((0, len(basis.terms))), *(row.design for row in rows.values())])
            targets = np.concatenate([np.empty((0, n)), *(row.targets for row in rows.values())])
            samples = np.repeat(np.array([*rows], dtype=int), [len(row.design) for row in rows.values()])
        elif setup.kind == "map":
            terms, targets = basis.evaluate(table[:-1, 1:]), table[1:, 1 : 1 + n]
        else:
            steps = np.diff(table[:, : 1 + n], axis=0)
            middles = np.hstack([table[:-1, 1 : 1 + n] + steps[:, 1:] / 2, table[:-1, 1 + n :]])
            terms, targets = basis.evaluate(middles), steps[:, 1:] / steps[:, :1]
        whole = np.isfinite(terms).all(axis=1) & np.isfinite(targets).all(axis=1)
        known = np.sum(terms[whole, None] * basis.fixed, axis=2)
        return cls(terms[whole], targets[whole] - known, samples[whole])


@dataclass(frozen=True)
class FTRL:
    """The settings of FTRL-Proximal. They depend on the units, so choose them with `OnlineSINDy.best_ftrl`.

    Attributes:
        alpha: The learning rate of a coefficient is alpha / (beta + √Σg²), over its gradients g so far.
        beta: See alpha.
        l1: The penalty that sets coefficients to zero.
        l2: The penalty on their squares.
    """

    alpha: float = 1.0
    beta: float = 1.0
    l1: float = 0.1
    l2: float = 0.0

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, positive = getattr(self, setting.name), setting.name in ("alpha", "beta")
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (positive and value == 0):
                raise ValueError(
                    f"{setting.name} must be a number {'above 0' if positive else 'from 0 up'}, not {value!r}."
                )
            object.__setattr__(self, setting.name, float(value))


def search(setup: Setup, table: Floats, values: Sequence[float]) -> FTRL:
    """The settings, each among `values`, that predict these samples best one step ahead."""
    terms, targets, _ = Instances.of(setup, table)
    if not len(targets) or not len(values):
        raise ValueError("The search needs some values to try, and two or more complete samples in a row.")
    free, sizes = setup.basis.free.astype(float), np.mean(targets**2, axis=0)
    weights = 1 / np.where(sizes > 0, sizes, 1.0)

    def loss(settings: FTRL) -> float:
        errors = learn(terms, targets, free, astuple(settings), np.zeros((3, *free.shape)))
        return float(np.einsum("ki,ki,i->", errors, errors, weights))

    return min((FTRL(*settings) for settings in product(values, repeat=4)), key=loss)


@compiled
def learn(terms: Floats, targets: Floats, free: Floats, settings: tuple[float, ...], memory: Floats) -> Floats:
    """Take a step for each instance, and return the errors (n_instances, n_states) from before it.

    `memory` (3, n_states, n_terms) holds the paper's z, its sum of squared gradients, and the coefficients.
    """
    alpha, beta, l1, l2 = settings
    z, squares, weights, errors = memory[0], memory[1], memory[2], np.empty(targets.shape)
    for k in range(len(terms)):
        for i in range(len(free)):
            error = -targets[k, i]
            for j in range(terms.shape[1]):
                error += weights[i, j] * terms[k, j]
            errors[k, i] = error
            for j in range(terms.shape[1]):
                gradient, earlier = error * terms[k, j] * free[i, j], np.sqrt(squares[i, j])
                squares[i, j] += gradient**2
                root = np.sqrt(squares[i, j])
                z[i, j] += gradient - weights[i, j] * (root - earlier) / alpha
                weights[i, j] = (min(max(z[i, j], -l1), l1) - z[i, j]) / (l2 + (beta + root) / alpha)
    return errors


class Watch(NamedTuple):
    """A CUSUM chart of each state's loss against its recent peaks. Each part is (n_states,).

    FTRL's errors are far from white, and shrink as it learns, so their mean square would make a poor yardstick.
    """

    level: Floats
    smoothed: Floats  # the loss over the last few samples
    pending: Floats  # its peak, which counts once the chart is quiet again
    newer: Floats  # its peak since the regime was two thirds as old, or a later time
    older: Floats  # its peak in the stretch before that


@compiled
def _listen(losses: Floats, watch: Watch, threshold: float, armed: bool) -> tuple[int, int]:
    """Chart losses (n_rows, n_states) in place. Returns the last row that was quiet and the one that sounded, or -1."""
    level, smoothed, pending, newer, older = watch
    quiet = -1
    for k in range(len(losses)):
        loudest = 0.0
        for i in range(len(level)):
            if not np.isnan(losses[k, i]):
                usual = max(newer[i], older[i], 1e-300)
                loss = min(losses[k, i], GATE**2 * usual) if armed else losses[k, i]
                level[i] = max(level[i] + 3 / 8 * loss / usual - np.log(2), 0.0) if armed else 0.0
                smoothed[i] += _SMOOTHING * (loss - smoothed[i])
                pending[i] = max(pending[i], smoothed[i])
                if level[i] == 0:
                    newer[i], pending[i] = max(newer[i], pending[i]), 0.0
            loudest = max(loudest, level[i])
        if loudest > threshold:
            return quiet, k
        if loudest == 0:
            quiet = k
    return quiet, -1


@dataclass(eq=False)
class State:
    """One regime so far."""

    last: Floats  # the last sample, as a table of at most one row
    memory: Floats
    watch: Watch
    low: Floats
    high: Floats
    working: Model  # as of the last checkpoint at which the chart was quiet
    quiet_at: float = 0.0
    age: int = 0
    due: int = WARM_UP // 4  # the age of the next checkpoint
    turn: int = WARM_UP // 2  # the age at which the newer peaks become the older


class FTRLLearner:
    """Runs FTRL-Proximal, and resets it when its loss leaps."""

    def __init__(self, setup: Setup, settings: FTRL) -> None:
        if setup.basis.required.any() or setup.basis.signs.any() or setup.memory < math.inf:
            raise ValueError("FTRL cannot honour memory, or a library's require and signs. Use the default method.")
        self.setup, self.settings = setup, settings
        self.state = self._begin(np.empty((0, setup.row_size)))

    @property
    def working_model(self) -> Model:
        return self.state.working

    def advance(self, table: Floats) -> tuple[Floats, Ending | None]:
        state = self.state
        table = table[: state.due - state.age]
        losses = self._learn(table)
        quiet, sounded = _listen(losses, state.watch, -math.log(self.setup.false_alarms), state.age >= WARM_UP)
        if quiet >= 0:
            state.quiet_at = float(table[quiet, 0])
        if sounded >= 0:
            self.state = self._begin(table[sounded : sounded + 1].copy())
            return losses[: sounded + 1].sum(axis=1) / 2, Ending(
                state.quiet_at, float(table[sounded, 0]), state.working
            )
        state.last, state.age = table[-1:].copy(), state.age + len(table)
        self._note_range(table)
        if state.age == state.due:
            self._checkpoint()
        return losses.sum(axis=1) / 2, None

    def model(self) -> Model:
        basis, state = self.setup.basis, self.state
        coefficients = state.memory[2] + basis.fixed
        size = np.count_nonzero(coefficients)
        posterior = Posterior(coefficients[None], np.ones(1), np.full((size, size), np.nan))
        ranges = zip(basis.variables, state.low.tolist(), state.high.tolist(), strict=False)
        tested = {name: (low, high) for name, low, high in ranges if low <= high}
        return Model(basis, posterior, "undecided", (_NOTE,), tested, {}, kind=self.setup.kind)

    def _begin(self, last: Floats) -> State:
        basis = self.setup.basis
        watch = Watch(*np.zeros((5, len(basis.states))))
        low = np.full(len(basis.states if self.setup.form else basis.variables), np.inf)
        return State(last, np.zeros((3, *basis.shape)), watch, low, -low, self.setup.blank_model())

    def _learn(self, table: Floats) -> Floats:
        """(n_rows, n_states): the mean squared error of each sample's instances."""
        basis, state = self.setup.basis, self.state
        terms, targets, samples = Instances.of(self.setup, np.concatenate([state.last, table]))
        errors = learn(terms, targets, basis.free.astype(float), astuple(self.settings), state.memory)
        rows, totals = samples + 1 - len(state.last), np.zeros((len(table), len(basis.states)))
        np.add.at(totals, rows, errors**2)
        counts = np.bincount(rows, minlength=len(table))
        return totals / np.where(counts > 0, counts, np.nan)[:, None]

    def _note_range(self, table: Floats) -> None:
        state = self.state
        values = table[:, 1:].reshape(len(table), len(state.low), -1)
        state.low = np.fmin(state.low, np.fmin.reduce(values, axis=(0, 2)))
        state.high = np.fmax(state.high, np.fmax.reduce(values, axis=(0, 2)))

    def _checkpoint(self) -> None:
        state = self.state
        state.due += min(max(state.age // 50, WARM_UP // 4), 4096)
        if state.watch.level.any():
            return
        state.working = self.model()
        if state.age >= state.turn:
            state.watch.older[:], state.watch.newer[:] = state.watch.newer, 0.0
            state.turn = state.age * 3 // 2
