"""Simulate a batch of runs: their states, their readings, and the sensitivities of those."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.schedule import Schedule
from activesindy.equations import explicit, implicit, pieces
from activesindy.equations.compiling import compiled
from activesindy.equations.equilibration import earlier_inputs, start_slopes, steady_starts
from activesindy.equations.flow import PIECES, VectorField
from activesindy.equations.rest import at_rest
from activesindy.equations.signals import UNUSED, Parts, Signal, moments
from activesindy.equations.smooth import IMPLICIT, MOST_STEPS, NO_PARAMETERS, Expansion, Intervals
from activesindy.equations.structure import Structure


class Paths(NamedTuple):
    """Simulated runs, which are NaN once they have diverged."""

    field: VectorField  # their equations
    intervals: Intervals  # with the leading axes (batch, n_rows). The last of each run is empty
    runs: Schedule

    @property
    def states(self) -> Floats:
        """(batch, n_rows, n_states)."""
        return self.intervals.arguments[..., : len(self.field.structure.states)]

    def readings(self, names: Sequence[str] | None = None) -> Floats:
        """(batch, n_rows, n_names): some states and outputs, free of noise. By default, all."""
        return self.field.observe(self.intervals.arguments, names)

    def take(self, members: Ints) -> "Paths":
        """Some runs of the batch."""
        return Paths(self.field, self.intervals.take(members), self.runs.take(members))

    def at(self, values: Floats) -> "Paths":
        """The runs under θ (batch, n_parameters) that differ from their own only in constants that move no state."""
        arguments, numbers = (
            self.intervals.arguments.copy(),
            self.field.structure.numbers(values[:, None], self.runs.runs),
        )
        arguments[..., self.field.system.clock + 1 :][..., : numbers.shape[-1]] = numbers
        return self._replace(intervals=self.intervals._replace(arguments=arguments))

    def direct_sensitivities(self, names: Sequence[str], columns: Ints) -> Floats:
        """(batch, n_rows, n_names, k): the derivatives of readings by the `columns` (k,) of θ, at fixed states."""
        structure, by_parameter = self.field.structure, self._sides(columns).by_parameter
        table = np.concatenate([np.zeros((*self.states.shape, len(columns))), by_parameter], axis=2)
        return table[:, :, [structure.observables.index(name) for name in names]]

    def sensitivities(self, names: Sequence[str], columns: Ints) -> Floats:
        """(batch, n_rows, n_names, n_states + k): the derivatives of readings by the start and the `columns` of θ.

        A start that the structure gives in its constants moves with them.
        """
        (field, intervals, runs), structure = self, self.field.structure
        n, count, rows = len(structure.states), len(structure.outputs), intervals.spans.shape
        owners = np.broadcast_to(runs.runs, rows)
        transitions, by_theta = map(self._by_run, field.sensitivities(intervals, columns, owners.ravel()))
        slopes = np.zeros((*rows, n + count, n + len(columns)))
        slopes[:, 0, :n, :n] = np.eye(n)
        if count or structure.starts:
            sides = self._sides(columns)
            first = Expansion._make(part[:, 0] for part in sides)
            slopes[:, 0, :n] = np.dstack(start_slopes(field, first, _unset(structure, runs)))
        rested, inputs, unset = _resting(structure, runs)
        if rested.any():
            own = intervals.arguments[rested, 0], inputs, intervals.tolerance, columns, owners[rested, 0]
            slopes[rested, 0, :n] = np.dstack(
                [np.eye(n) * ~unset[:, None], steady_starts(field, *own)[1] * unset[..., None]]
            )
        _chain(transitions, by_theta, slopes)
        if count:
            slopes[:, :, n:] = sides.by_state[:, :, :count] @ slopes[:, :, :n]
            slopes[:, :, n:, n:] += sides.by_parameter[:, :, :count]
        slopes[np.isnan(self.states[..., 0])] = np.nan
        return slopes[:, :, [structure.observables.index(name) for name in names]]

    def _sides(self, columns: Ints) -> Expansion:
        """`VectorField.expand_sides` in every row, with the leading axes (batch, n_rows)."""
        arguments, owners = self.intervals.arguments, np.broadcast_to(self.runs.runs, self.intervals.spans.shape)
        sides = self.field.expand_sides(
            np.ascontiguousarray(arguments).reshape(owners.size, -1), columns, owners.ravel()
        )
        return Expansion._make(map(self._by_run, sides))

    def _by_run(self, table: Floats) -> Floats:
        return table.reshape(*self.intervals.spans.shape, *table.shape[1:])


@compiled
def _chain(transitions: Floats, by_theta: Floats, slopes: Floats) -> None:
    """Carry the derivatives of each run's states from the first row of `slopes` through the others, which are 0."""
    batch, n_rows, n, k = by_theta.shape
    for run in range(batch):
        for row in range(n_rows - 1):
            for i in range(n):
                for column in range(k):
                    slopes[run, row + 1, i, n + column] = by_theta[run, row, i, column]
                for j in range(n):
                    factor = transitions[run, row, i, j]
                    for column in range(n + k):
                        slopes[run, row + 1, i, column] += factor * slopes[run, row, j, column]


def simulate(
    field: VectorField,
    runs: Schedule,
    tolerance: Floats,
    most_steps: int = MOST_STEPS,
    values: Floats | None = None,
    signal: Signal | None = None,
) -> Paths:
    """Integrate differential equations over a batch of runs.

    Args:
        field: The equations.
        runs: Their starts, times, inputs and doses.
        tolerance: (n_states,), a bound on the error of each interval.
        most_steps: The explicit steps that an interval may take.
        values: (batch, n_parameters), a θ for each run that differs from the field's only in its constants.
        signal: The inputs of the fitted runs that the rows are from. By default, those of the rows are held.
    """
    structure, tolerance, batch = field.structure, np.array(tolerance, dtype=float), len(runs.times)
    assert not structure.discrete
    expected = ((batch, len(runs.names)), (*runs.times.shape, len(structure.inputs)), (len(structure.states),))
    if (found := (runs.start.shape, runs.controls.shape, tolerance.shape)) != expected:
        raise ValueError(f"The start, controls and tolerance must have the shapes {expected}, not {found}.")
    table, n = laid_out(field, runs, values), len(tolerance)
    spans = np.zeros(table.shape[:2])
    np.subtract(runs.times[:, 1:], runs.times[:, :-1], out=spans[:-1].T, where=runs.times[:, 1:] > runs.times[:, :-1])
    parts = _parts(field, runs, signal, table, spans) if signal or structure.delays else None
    rested, inputs, unset = _resting(structure, runs)
    if rested.any():
        steady = steady_starts(field, table[0, rested], inputs, tolerance)[0]
        table[0, rested, :n] = np.where(unset, steady, table[0, rested, :n])
    doses: dict[int, Floats] = {}
    if runs.jumps is not None:
        places, dosed = np.equal.outer(runs.names, structure.states), np.flatnonzero(runs.jumps.any(axis=(0, 2)))
        doses = {row: runs.jumps[:, row] @ places for row in dosed.tolist() if row}
    if parts is None:
        steps = _solve(field, table, spans, doses, tolerance, most_steps)
    else:
        # The parts that any run has become rows of their own.
        used = (parts.causes != UNUSED).any(axis=0)
        rows, firsts = parts.arguments[:, used].swapaxes(0, 1).copy(), np.cumsum(used).reshape(used.shape)[:, 0] - 1
        rows[0, :, :n], doses = table[0, :, :n], {firsts[row]: dose for row, dose in doses.items()}
        parts.steps[:, used] = _solve(field, rows, parts.spans[:, used].T.copy(), doses, tolerance, most_steps).T
        parts.arguments[:, used], table[..., :n] = rows.swapaxes(0, 1), rows[firsts, :, :n]
        steps = PIECES * np.isfinite(np.concatenate([table[1:, :, 0], np.full((1, batch), np.nan)]))
    return Paths(field, Intervals(table.swapaxes(0, 1), spans.T, steps.T, tolerance, parts), runs)


def _parts(field: VectorField, runs: Schedule, signal: Signal | None, table: Floats, spans: Floats) -> Parts:
    """The parts (batch, n_rows, n_parts) of the intervals of a `laid_out` table, with spans (n_rows, batch)."""
    at = moments(runs.runs, runs.times)
    if signal is None:
        first, clock = runs.controls[:, 0], np.cumsum(np.roll(spans, 1, axis=0), axis=0).T
        before = first if runs.before is None else np.where(np.isnan(runs.before), first, runs.before)
        signal = Signal.of_batch(clock, runs.controls, earlier_inputs(field.structure, before, runs.equilibration)[1])
        at = moments(np.arange(len(clock))[:, None], clock)
    parts = field.cut(signal, at.T.ravel(), table.reshape(spans.size, -1), spans.ravel())
    return Parts._make(each.reshape(*spans.shape, *each.shape[1:]).swapaxes(0, 1) for each in parts)


def _solve(
    field: VectorField, table: Floats, spans: Floats, doses: dict[int, Floats], tolerance: Floats, most_steps: int
) -> Ints:
    """Fill in the states of a `laid_out` table, with doses (batch, n_states) in some rows. Returns the steps."""
    steps, n = np.zeros(spans.shape, dtype=np.int64), len(tolerance)
    broken = np.flatnonzero(pieces.broken(field, table, spans).any(axis=1)).tolist()
    for first, last in pairwise(sorted({0, *doses, *broken, *(row + 1 for row in broken), len(table) - 1})):
        piece, own, taken = table[first : last + 1], spans[first:last], steps[first:last]
        if first in broken:
            piece[1, :, :n], (_, _, taken[0], *_) = field.advance(piece[0], own[0], tolerance, most_steps)
        else:
            taken[:] = _rollout(field, piece, own, tolerance, most_steps)
        table[last, :, :n] += doses.get(last, 0.0)
    return steps


def _rollout(field: VectorField, table: Floats, spans: Floats, tolerance: Floats, most_steps: int) -> Ints:
    """`explicit.rollout`, with implicit steps where that fails."""
    steps = explicit.rollout(field.system, table, spans, tolerance, field.explicit_steps(most_steps))
    if field.may_be_stiff and len(failed := np.flatnonzero(np.isnan(table[-1, :, 0]))):
        implicit.rollout(field.system, NO_PARAMETERS, table, spans, tolerance, failed)
        steps[(steps == 0) & np.isfinite(table[1:, :, 0])] = IMPLICIT
    return steps


def _resting(structure: Structure, runs: Schedule) -> tuple[Mask, Floats, Mask]:
    """Which runs (batch,) begin at a steady state; for those, the earlier inputs and the states that are not set."""
    rested, inputs = earlier_inputs(structure, runs.controls[:, 0], runs.equilibration)
    unset = _unset(structure, runs)
    rested &= unset.any(axis=1)
    return rested, inputs[rested], unset[rested]


def _unset(structure: Structure, runs: Schedule) -> Mask:
    """(batch, n_states): where the structure says how a run begins."""
    opening = [state not in runs.names for state in structure.states] if runs.opening is True else runs.opening
    return np.broadcast_to(opening, (len(runs.times), len(structure.states)))


def laid_out(field: VectorField, runs: Schedule, values: Floats | None = None) -> Floats:
    """(n_rows, batch, n_arguments): the arguments as the kernels take them, with states in the first row only."""
    structure, times = field.structure, runs.times.T
    variables = np.zeros((*times.shape, len(structure.basis.variables)))
    variables[0][:, [structure.states.index(name) for name in runs.names]] = runs.start
    variables[..., len(structure.states) :] = runs.controls.swapaxes(0, 1)
    numbers = structure.numbers(field.values if values is None else values, np.transpose(runs.runs))
    table = structure.basis.join(variables, times, numbers)
    table[0] = field.started(table[0], _unset(structure, runs))
    if structure.hidden and len(runs.names) < (n := len(structure.states)):
        before = np.nan * runs.controls[:, 0] if runs.before is None else runs.before
        table[0, :, (own := n - len(structure.hidden)) : n] = [*structure.hidden.values()]
        if not structure.running:
            table[0, :, :n] = at_rest(field, table[0, :, :own], before, runs.controls[:, 0])[0]
    return table
