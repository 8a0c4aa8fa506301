"""O-SINDy as Li, Wu and Liu give it: FTRL-Proximal, one instance at a time."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from itertools import product
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints
from activesindy.data.findings import Code, Finding
from activesindy.equations.compiling import compiled
from activesindy.inference.model import Model
from activesindy.inference.posterior import Posterior
from activesindy.streaming.fields import snapshots_of
from activesindy.streaming.regime import Ending, Learner, Setup

GRID = tuple(10.0**power for power in range(-8, 2))
"""The values that the paper tries for each setting."""
_SPACING, _CHECKPOINTS = 8, 64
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
        known = np.sum(terms[whole, None] * setup.known, axis=2)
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
                allowed = "above 0" if positive else "from 0 up"
                raise ValueError(f"{setting.name} must be a number {allowed}, not {value!r}.")
            object.__setattr__(self, setting.name, float(value))

    def run(self, terms: ArrayLike, targets: ArrayLike) -> tuple[Floats, Floats]:
        """One pass over a plain regression: terms (n_rows, n_terms) and targets (n_rows, n_states).

        Returns:
            The last coefficients (n_states, n_terms), and each row's loss (n_rows,) from before its step.
        """
        matrix, sides = (np.array(part, dtype=float, order="C") for part in (terms, targets))
        if matrix.ndim != 2 or sides.ndim != 2 or len(matrix) != len(sides):
            raise ValueError(f"Expected two tables with equally many rows, not {matrix.shape} and {sides.shape}.")
        memory = np.zeros((3, sides.shape[1], matrix.shape[1]))
        errors = learn(matrix, sides, np.ones(memory.shape[1:]), astuple(self), memory)
        return memory[2], np.sum(errors**2, axis=1) / 2


def search(setup: Setup, table: Floats, values: Sequence[float]) -> FTRL:
    """The settings, each among `values`, that predict these samples best one step ahead."""
    terms, targets, _ = Instances.of(setup, table)
    if not len(targets) or not len(values):
        raise ValueError("The search needs some values to try, and two or more complete samples in a row.")
    free, sizes = setup.structure.cells(setup.structure.free).astype(float), np.mean(targets**2, axis=0)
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


@dataclass(eq=False)
class FTRLState:
    """One regime so far."""

    last: Floats  # the last sample, as a table of at most one row
    memory: Floats
    times: Floats  # (n_checkpoints,)
    checkpoints: Floats  # (n_checkpoints, n_states, n_terms), the coefficients at those times
    age: int = 0
    due: int = _SPACING  # the age of the next checkpoint


class FTRLLearner:
    """Runs FTRL-Proximal beside another learner, and resets it at the changes which that one finds.

    FTRL's own loss cannot hold a stated rate of false alarms: it leaps whenever the state goes somewhere new.
    """

    def __init__(self, setup: Setup, settings: FTRL, detector: Learner) -> None:
        structure = setup.structure
        if (structure.free & ~structure.optional).any() or structure.signs.any() or setup.memory < math.inf:
            raise ValueError("FTRL does not support memory, or a library's require and signs. Use the default method.")
        self.setup, self.settings, self.detector = setup, settings, detector
        self.state = self._begin(np.empty((0, setup.row_size)))

    @property
    def coefficients(self) -> Floats:
        return np.asarray(self.state.checkpoints[-1])

    def working_model(self) -> Model:
        return self._model(self.coefficients, self.detector.working_model())

    def advance(self, table: Floats) -> tuple[Floats, Ending | None]:
        state = self.state
        watched, ending = self.detector.advance(table[: state.due - state.age])
        losses = self._learn(table[: len(watched)])
        if ending:
            checkpoint = max(int(np.searchsorted(state.times, ending.time, side="right")) - 1, 0)
            self.state = self._begin(state.last)
            return losses, replace(ending, model=self._model(state.checkpoints[checkpoint], ending.model))
        if state.age == state.due:
            state.times = np.append(state.times, state.last[0, 0])[-_CHECKPOINTS:]
            state.checkpoints = np.concatenate([state.checkpoints, [self._latest]])[-_CHECKPOINTS:]
            state.due += min(max(state.age // 50, _SPACING), 1024)
        return losses, None

    def model(self) -> Model:
        return self._model(self._latest, self.detector.working_model())

    @property
    def _latest(self) -> Floats:
        return np.asarray(self.state.memory[2] + self.setup.known)

    def _model(self, coefficients: Floats, detectors: Model) -> Model:
        posterior = Posterior.point(self.setup.structure, self.setup.structure.flat(coefficients), np.nan)
        return replace(detectors, posteriors=(posterior,), findings=(Finding(Code.FTRL, "doubt", _NOTE),))

    def _begin(self, last: Floats) -> FTRLState:
        known = self.setup.known
        return FTRLState(last, np.zeros((3, *known.shape)), np.array([-np.inf]), known[None])

    def _learn(self, table: Floats) -> Floats:
        """(n_rows,): the paper's loss, half the squared error, as a mean over each sample's instances."""
        state, free = self.state, self.setup.structure.cells(self.setup.structure.free).astype(float)
        terms, targets, samples = Instances.of(self.setup, np.concatenate([state.last, table]))
        errors, rows = learn(terms, targets, free, astuple(self.settings), state.memory), samples + 1 - len(state.last)
        state.last, state.age = table[-1:].copy(), state.age + len(table)
        totals, counts = (np.bincount(rows, weights, len(table)) for weights in (np.sum(errors**2, axis=1), None))
        return totals / np.where(counts > 0, 2 * counts, np.nan)
