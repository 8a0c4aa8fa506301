"""Intervals that are integrated in pieces: from switch to switch, or on and on until the states are steady.

Each piece is smooth, so the kernels keep their order. Where the time of a jump moves with the states or the constants,
the derivatives gain the difference of the rates on its two sides, times that movement.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.basis import run
from activesindy.equations.smooth import SmoothField
from activesindy.equations.switches import MARGIN, Event

DECADES = 16
"""States that have not settled in so many pieces, each ten times as long as the last, have no steady state."""
MOST_CROSSINGS = 16
"""A run that crosses thresholds more often in one piece is taken to chatter on one, and counts as divergent."""
_HALVINGS, _MOST_MISSES = 24, 2
"""The bisection steps that locate a threshold, and how often they may find none before a run counts as divergent."""
_TIME_CONSTANTS = 20.0
"""A mode has decayed in a piece that is longer than this many of its time constants."""
_STILL, _ROUNDING = 1e-10, 1e-14
"""A steady state moves by less than the first share of its size, plus the second for each fastest time constant."""


def broken(field: SmoothField, arguments: Floats, spans: Floats) -> Mask:
    """(...,): which intervals, from arguments (..., n_arguments) over spans (...), are to be taken in pieces."""
    found, structure = np.isinf(spans), field.structure
    if structure.discrete:
        return found
    if structure.thresholds:
        return spans > 0
    if structure.switches:
        begin, moments = arguments[..., field.system.clock, None], field.switching_times(arguments)
        with np.errstate(invalid="ignore"):
            reach = 2 * MARGIN * (np.abs(begin) + spans[..., None])
            found |= ((begin - reach <= moments) & (moments <= begin + spans[..., None] + reach)).any(-1) & (spans > 0)
    return found


def advance(
    field: SmoothField,
    arguments: Floats,
    spans: Floats,
    tolerance: Floats,
    most_steps: int,
    columns: Ints | None = None,
    runs: ArrayLike = -1,
) -> tuple[Floats, Floats]:
    """Integrate arguments (n_rows, n_arguments) over spans (n_rows,), of which an infinite one ends at a steady state.

    Returns:
        The ends (n_rows, n_states), NaN where there is none. Given `columns` (k,) of θ and the `runs` (n_rows,), also
        their derivatives (n_rows, n_states, n_states + k) by the starts and by those parameters.
    """
    n, switches, begin = len(tolerance), field.structure.switches, arguments[:, field.system.clock]
    slopes = np.tile(np.eye(n, 0 if columns is None else n + len(columns)), (len(spans), 1, 1))
    walk = _Walk(field, tolerance, most_steps, columns, np.broadcast_to(runs, spans.shape), arguments.copy(), slopes)
    moments, end = field.switching_times(arguments), begin + spans
    with np.errstate(all="ignore"):
        # A switch on the border of two intervals belongs to one of them, however their times were rounded.
        shifted = moments + MARGIN * np.abs(moments) * [-1 if each.inclusive else 1 for each in switches]
        later = np.where([each.inclusive for each in switches], np.nextafter(shifted, -np.inf), shifted)
        due = (begin[:, None] <= later) & (later < end[:, None])
        order, latest = np.argsort(np.where(due, moments, np.inf), axis=1, kind="stable"), np.full(len(spans), np.nan)
        for turn in order.T[: due.sum(axis=1).max()]:
            for index in np.unique(turn):
                if len(rows := np.flatnonzero((turn == index) & due[:, index])):
                    walk.until(rows, moments[rows, index])
                    walk.jump(rows, switches[index], again=moments[rows, index] == latest[rows])
                    latest[rows] = moments[rows, index]
        walk.until(finite := np.flatnonzero(np.isfinite(spans)), end[finite])
        walk.settle(np.flatnonzero(np.isinf(spans)))
    return walk.arguments[:, :n], slopes


@dataclass(frozen=True, eq=False)
class _Walk:
    """The state of an integration in pieces. Its methods advance some of the rows in place."""

    field: SmoothField
    tolerance: Floats
    most_steps: int
    columns: Ints | None  # of θ; None if no derivatives are wanted
    runs: Ints  # (n_rows,)
    arguments: Floats  # (n_rows, n_arguments), where each row is now
    slopes: Floats  # (n_rows, n_states, n_states + k), the derivatives of its states

    def until(self, rows: Ints, end: Floats) -> None:
        """Integrate up to times (len(rows),), with no switching time on the way."""
        if not self.field.structure.thresholds:
            self._smoothly(rows, end)
            return
        tries = np.zeros(len(rows))
        while (stopped := ~self._short_of_thresholds(rows, end)).any():
            rows, end = rows[stopped], end[stopped]
            # What stops a run without being a threshold is a divergence, as a rule.
            tries = tries[stopped] + np.where(self._cross(rows, end), 1 / MOST_CROSSINGS, 1 / _MOST_MISSES)
            self.arguments[rows[tries > 1], : len(self.tolerance)] = np.nan

    def _short_of_thresholds(self, rows: Ints, end: Floats) -> Mask:
        """Go on to times (len(rows),), unless a threshold lies between. Returns which rows are done, or lost."""
        arguments, slopes, sides = self.arguments[rows], self.slopes[rows], self._sides(self.arguments[rows])
        self._smoothly(rows, end)
        crossed = ((self._sides(self.arguments[rows]) != sides) & (sides != 0)).any(axis=1)
        crossed = (crossed | np.isnan(self.arguments[rows, 0])) & np.isfinite(arguments[:, 0])
        self.arguments[rows[crossed]], self.slopes[rows[crossed]] = arguments[crossed], slopes[crossed]
        return np.asarray(~crossed)

    def _cross(self, rows: Ints, end: Floats) -> Mask:
        """Close in on a threshold before times (len(rows),) by bisection, and step over it. Returns where one was."""
        field, tape, n = self.field, self.field.structure.threshold_tape, len(self.tolerance)
        clock = field.system.clock
        gaps = end - self.arguments[rows, clock]
        for _ in range(_HALVINGS):
            gaps = gaps / 2
            self._short_of_thresholds(rows, self.arguments[rows, clock] + gaps)
        before, after = self.arguments[rows], self.arguments[rows]
        earlier = run(field.system.slope, before, n)
        after[:, :n] += 2 * gaps[:, None] * earlier
        after[:, clock] += 2 * gaps
        self.arguments[rows], later = after, run(field.system.slope, after, n)
        turned = self._sides(before) * self._sides(after) < 0
        own, passed = (np.arange(len(rows)), turned.argmax(axis=1)), np.asarray(turned.any(axis=1))
        partials = field.partials(tape, before)[own]
        arriving, leaving = (np.vecdot(partials[:, :n], rates) + partials[:, clock] for rates in (earlier, later))
        self.arguments[rows[passed & (arriving * leaving < 0)], :n] = np.nan  # Both sides push it back.
        if self.columns is not None:
            by_parameter = field.expand(tape, before, self.columns, self.runs[rows]).by_parameter[own]
            change = np.where(passed[:, None], (later - earlier) / arriving[:, None], 0.0)[..., None]
            self._chain(rows, np.eye(n) + change * partials[:, None, :n], change * by_parameter[:, None])
        return passed

    def _sides(self, arguments: Floats) -> Floats:
        """(n_rows, n_thresholds): on which side of each the arguments lie; 0 where that is undefined."""
        return np.nan_to_num(np.sign(self.field.evaluate(self.field.structure.threshold_tape, arguments)))

    def _smoothly(self, rows: Ints, end: Floats) -> None:
        clock, n, inner = self.field.system.clock, len(self.tolerance), self.arguments[rows]
        margin = MARGIN * np.maximum(np.abs(inner[:, clock]), np.abs(end))
        self.arguments[rows, clock] = np.maximum(inner[:, clock], end)
        inner[:, clock] += 2 * margin
        spans = end - 2 * margin - inner[:, clock]
        if not len(rows := rows[moving := spans > 0]):
            return
        piece = inner[moving], spans[moving], self.tolerance, self.most_steps
        if self.columns is None:
            self.arguments[rows, :n] = self.field.advance_smoothly(*piece)[0]
        else:
            expansion = self.field.expand_smoothly(*piece, self.columns, self.runs[rows])[0]
            self.arguments[rows, :n], *derivatives = expansion
            self._chain(rows, *derivatives)

    def jump(self, rows: Ints, event: Event, again: Mask) -> None:
        """Pass an event that is due now. Where it is not the first at this time, the rates have switched already."""
        field, structure, n = self.field, self.field.structure, len(self.tolerance)
        before, tape = self.arguments[rows], structure.jump_tape(dict(event.changes), event.time)
        self.arguments[rows, :n] = field.evaluate(tape, before)[:, :n]
        if self.columns is None:
            return
        _, by_state, by_parameter = field.expand(tape, before, self.columns, self.runs[rows])
        if (delay := by_parameter[:, n:]).any():
            earlier, later = self._rates(before, np.where(again, 1, -1)), self._rates(self.arguments[rows], 1)
            by_parameter[:, :n] += (by_state[:, :n] @ earlier[..., None] - later[..., None]) * delay
        self._chain(rows, by_state[:, :n], by_parameter[:, :n])

    def settle(self, rows: Ints) -> None:
        """Integrate until the states and their derivatives have stopped moving.

        Newton's method would be quicker, but it cannot tell which of several steady states is reached, nor how that
        depends on the start where sums are conserved.
        """
        if not len(rows):
            return
        clock, n = self.field.system.clock, len(self.tolerance)
        spans = 1 / np.maximum(self._paces(rows).max(axis=1), 1.0)
        for decade in range(1, DECADES + 1):
            before = self.arguments[rows, :n]
            self.until(rows, self.arguments[rows, clock] + spans)
            states, paces = self.arguments[rows, :n], self._paces(rows)
            moved, fastest = np.abs(states - before), paces.max(axis=1, keepdims=True)
            rounding = (_STILL + _ROUNDING * fastest * spans[:, None]) * (np.abs(states) + self.tolerance)
            # What is conserved has no time constant.
            decayed = (paces * spans[:, None] > _TIME_CONSTANTS) | (paces <= 10 * _ROUNDING * fastest)
            steady = ((moved <= self.tolerance) & ((decade == DECADES) | (decayed & (moved <= rounding)))).all(axis=1)
            left = ~steady & np.isfinite(states).all(axis=1)
            if not len(rows := rows[left]):
                return
            spans = 10 * spans[left]
        self.arguments[rows, :n] = np.nan

    def _chain(self, rows: Ints, by_state: Floats, by_parameter: Floats) -> None:
        self.slopes[rows] = by_state @ self.slopes[rows]
        self.slopes[rows, :, len(self.tolerance) :] += by_parameter

    def _rates(self, arguments: Floats, side: Ints | int) -> Floats:
        """(n_rows, n_states): f just before (−1) or after (1) the time of the arguments."""
        system, aside = self.field.system, arguments.copy()
        aside[:, system.clock] += side * np.maximum(2 * MARGIN * np.abs(aside[:, system.clock]), np.finfo(float).tiny)
        return run(system.slope, aside, len(self.tolerance))

    def _paces(self, rows: Ints) -> Floats:
        """(len(rows), n_states): the sizes of the Jacobian's eigenvalues."""
        n = len(self.tolerance)
        jacobians = run(self.field.system.jacobian, self.arguments[rows], n * n).reshape(-1, n, n)
        return np.abs(np.linalg.eigvals(np.nan_to_num(jacobians, posinf=0.0, neginf=0.0)))
