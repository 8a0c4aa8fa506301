"""The default learner of fields: snapshots become rows of the weak form, a block at a time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.inference.changes import ChangeTest
from activesindy.inference.fields.observations import discover_fields, solve_fields
from activesindy.inference.model import Model
from activesindy.likelihood.fields.integrals import Integrals
from activesindy.likelihood.fields.rows import Rows
from activesindy.likelihood.fields.weak import WeakForm
from activesindy.streaming.regime import Ending, Setup

BLOCK = 16
"""The snapshots in a block."""
MOST_BLOCKS = 64
"""The blocks whose rows are kept. By then more data no longer sharpen the coefficients of a PDE."""
MOST_TESTED = 8
"""The most blocks that are tested together against the earlier ones. Their snapshots are kept too."""
MOST_MISSING = 0.1
"""A snapshot that lacks more than this share of its points is left out."""


@dataclass(eq=False)
class FieldState:
    """One regime so far."""

    recent: Floats  # the snapshots of the last blocks, and then those that wait for a full one
    blocks: list[list[Rows]]  # a block has several sets of rows if there are pauses in it
    working: Model
    count: int = 0  # of all blocks


class FieldLearner:
    """Fits the blocks of a regime together, and asks after each whether the latest ones obey other equations."""

    def __init__(self, setup: Setup, form: WeakForm) -> None:
        self.setup, self.form = setup, form
        self.capacity = int(np.clip(setup.memory / BLOCK, 3, MOST_BLOCKS))
        self.state = FieldState(np.empty((0, setup.row_size)), [], setup.initial_model())

    @property
    def coefficients(self) -> Floats:
        return self.state.working.coefficients

    def working_model(self) -> Model:
        return self.state.working

    def advance(self, table: Floats) -> tuple[Floats, Ending | None]:
        state = self.state
        table = table[: BLOCK - len(state.recent) % BLOCK]
        state.recent, losses = np.concatenate([state.recent, table]), np.full(len(table), np.nan)
        if len(state.recent) % BLOCK:
            return losses, None
        self._close_block(state.recent[-BLOCK:])
        if state.working.tested and state.blocks[-1]:
            losses[-1] = np.mean(_squares(state.blocks[-1], self.coefficients, self.coefficients))
        ending = self._find_ending()
        if not ending:
            state.recent = state.recent[-MOST_TESTED * BLOCK :].copy()
            if state.count <= MOST_TESTED or state.count % 4 == 0:
                state.working = self._fit(state.blocks)
        return losses, ending

    def model(self) -> Model:
        recent = self.state.recent
        return self._fit([*self.state.blocks, self._rows(recent[len(recent) // BLOCK * BLOCK :])])

    def _rows(self, table: Floats) -> list[Rows]:
        times, snapshots = snapshots_of(self.form, table)
        return Integrals.of(self.form, times, snapshots.swapaxes(0, 1)).rows if len(times) > 1 else []

    def _close_block(self, table: Floats) -> None:
        state = self.state
        state.blocks, state.count = [*state.blocks, self._rows(table)][-self.capacity :], state.count + 1

    def _fit(self, blocks: list[list[Rows]]) -> Model:
        return discover_fields(Integrals(self.form, blocks)).model if any(blocks) else self.setup.initial_model()

    def _find_ending(self) -> Ending | None:
        """Test the last block, and now and then a longer stretch, which shows a smaller change."""
        blocks, count = self.state.blocks, self.state.count
        for length in sorted({1, min(count & -count, MOST_TESTED)}):
            # The block between the two sides may hold the change itself.
            earlier, later = blocks[: -length - 1], blocks[-length:]
            if any(earlier) and any(later):
                # The test needs no verdicts, which would cost as much again.
                before, after = (solve_fields(Integrals(self.form, side)) for side in (earlier, later))
                sides = (each.likelihood.quadratic(each.values).resolvable() for each in (before, after))
                test = ChangeTest.of(next(sides), next(sides), before.values, self.setup.structure.free)
                if test.p_value() < self.setup.false_alarms:
                    return self._end(length + 1, *(e.structure.coefficients(e.values) for e in (before, after)))
        return None

    def _end(self, length: int, before: Floats, after: Floats) -> Ending:
        """Divide the snapshots of the last `length` blocks where they pass from some coefficients to others."""
        table, earlier = self.state.recent[-length * BLOCK :], self.state.blocks[:-length]
        preference = np.zeros(len(table))
        for row in range(1, len(table)):
            if pair := self._rows(table[row - 1 : row + 1]):
                preference[row] = np.log(_squares(pair, before, before).sum() / _squares(pair, after, before).sum())
        row = int(np.argmin(np.cumsum(preference)))
        ended = self._fit([*earlier, *(self._rows(block) for block in _blocks(table[: max(row - 1, 0)]))])
        self.state = FieldState(table[row + 2 :].copy(), [], self.setup.initial_model())
        for block in _blocks(self.state.recent):
            if len(block) == BLOCK:
                self._close_block(block)
        self.state.working = self._fit(self.state.blocks)
        return Ending(float(table[row, 0]), float(table[-1, 0]), ended)


def snapshots_of(form: WeakForm, table: Floats) -> tuple[Floats, Floats]:
    """The times and snapshots (n_times, n_fields, *grid) in a table. Small holes are bridged along the last axis."""
    values = table[:, 1:]
    if (holes := np.isnan(values)).any():
        lines = pd.DataFrame(values.reshape(-1, form.shape[-1]).T).interpolate(limit_direction="both")
        values = lines.to_numpy().T.reshape(values.shape)
    usable = (holes.mean(axis=1) <= MOST_MISSING) & ~np.isnan(values).any(axis=1)
    return table[usable, 0], values[usable].reshape(-1, *form.shape)


def _blocks(table: Floats) -> list[Floats]:
    return [table[first : first + BLOCK] for first in range(0, len(table), BLOCK)]


def _squares(rows: list[Rows], coefficients: Floats, reference: Floats) -> Floats:
    """The squared residuals of some coefficients (n_fields, n_terms), over their variances under others."""
    squares = []
    for part in rows:
        for field, (own, other) in enumerate(zip(coefficients, reference, strict=True)):
            expected = part.residuals(field, other)
            squares.append(part.residuals(field, own).values ** 2 / (expected.noise + expected.quadrature))
    return np.concatenate(squares) + np.finfo(float).tiny
