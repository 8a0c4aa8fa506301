"""The flow of a structure over any intervals, through its switches and to its steady states."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations import pieces
from activesindy.equations.basis import run
from activesindy.equations.compiling import compiled
from activesindy.equations.signals import UNUSED, Moments, Parts, Signal, cut
from activesindy.equations.smooth import MOST_STEPS, Expansion, Intervals, SmoothField

PIECES = -2
"""The count of steps that marks an interval which meets a switch, or ends at a steady state."""


@dataclass(frozen=True, eq=False)
class VectorField(SmoothField):
    """A structure with its parameters θ (n_parameters,), whose intervals may be made of several smooth pieces."""

    def dead_times(self, arguments: Floats) -> Floats:
        """(..., n_delays), at arguments (..., n_arguments)."""
        times = self.structure.dead_times
        return self.evaluate(self.structure.tape(times), arguments).clip(min=0) if times else arguments[..., :0]

    @property
    def typical_dead_times(self) -> Floats:
        """(n_delays,): those of a run that has no constants of its own."""
        return np.asarray(self.dead_times(self.arguments(np.zeros((1, len(self.basis.variables)))))[0])

    def cut(self, signal: Signal, at: Moments, arguments: Floats, spans: Floats) -> Parts:
        """See `signals.cut`."""
        return cut(self.structure, signal, at, arguments, spans, self.dead_times(arguments))

    def averaged(self, arguments: Floats, parts: Parts | None) -> Floats:
        """Arguments (..., n_arguments) with each input at its mean over the parts of their intervals."""
        if parts is None:
            return arguments
        places, means = [*map(self.basis.arguments.index, self.structure.unfolded.inputs)], arguments.copy()
        means[..., places] = parts.averaged(places)
        return means

    def advance(
        self,
        arguments: Floats,
        spans: Floats,
        tolerance: Floats,
        most_steps: int = MOST_STEPS,
        parts: Parts | None = None,
    ) -> tuple[Floats, Intervals]:
        """As `advance_smoothly`, over any spans (n_rows,). An infinite one ends at the steady state.

        The states and steps of any `parts` are filled in.
        """
        if parts is not None:
            ends = arguments[:, : len(tolerance)].copy()
            for part, rows in enumerate(parts.causes.T != UNUSED):
                parts.arguments[:, part, : len(tolerance)] = ends
                own = parts.arguments[:, part].compress(rows, axis=0), parts.spans[:, part].compress(rows)
                ends[rows], inner = self.advance(*own, tolerance, most_steps)
                parts.steps[rows, part] = inner.steps
            return ends, Intervals(arguments, spans, PIECES * np.isfinite(ends[:, 0]), tolerance, parts)
        return self._advance_rows(arguments, spans, tolerance, most_steps, pieces.broken(self, arguments, spans))

    def _advance_rows(
        self, arguments: Floats, spans: Floats, tolerance: Floats, most_steps: int, broken: Mask
    ) -> tuple[Floats, Intervals]:
        """`advance` without parts, given the intervals (n_rows,) that are to be taken in pieces."""
        if not broken.any():
            return self.advance_smoothly(arguments, spans, tolerance, most_steps)
        ends, intervals = self.advance_smoothly(arguments, np.where(broken, 0.0, spans), tolerance, most_steps)
        ends[broken] = pieces.advance(self, arguments[broken], spans[broken], tolerance, most_steps)[0]
        intervals.steps[broken] = PIECES * np.isfinite(ends[broken, 0])
        return ends, intervals._replace(spans=spans)

    def expand_intervals(
        self, arguments: Floats, spans: Floats, tolerance: Floats, parts: Parts | None, columns: Ints, runs: ArrayLike
    ) -> tuple[Expansion, Intervals]:
        """`advance`, with the `sensitivities` of the ends."""
        if parts is not None:
            ends, intervals = self.advance(arguments, spans, tolerance, parts=parts)
        elif (broken := pieces.broken(self, arguments, spans)).any() or self.structure.discrete:
            ends, intervals = self._advance_rows(arguments, spans, tolerance, MOST_STEPS, broken)
        else:
            return self.expand_smoothly(arguments, spans, tolerance, MOST_STEPS, columns, runs)
        return Expansion(ends, *self.sensitivities(intervals, columns, runs)), intervals

    def sensitivities(self, intervals: Intervals, columns: Ints, runs: ArrayLike = -1) -> tuple[Floats, Floats]:
        if intervals.parts is not None:
            return self._through_parts(intervals, columns, np.broadcast_to(runs, intervals.steps.size))
        transitions, sensitivities = super().sensitivities(intervals, columns, runs)
        if (broken := intervals.steps.ravel() == PIECES).any():
            n, arguments = len(self.structure.states), intervals.arguments.reshape(len(broken), -1)
            own = arguments[broken], intervals.spans.ravel()[broken], intervals.tolerance, MOST_STEPS
            both = pieces.advance(self, *own, columns, np.broadcast_to(runs, broken.shape)[broken])[1]
            transitions[broken], sensitivities[broken] = both[..., :n], both[..., n:]
        return transitions, sensitivities

    def _through_parts(self, intervals: Intervals, columns: Ints, runs: Ints) -> tuple[Floats, Floats]:
        """Chain the derivatives of the parts. A later step leaves the rates that came before it on for longer."""
        assert intervals.parts is not None
        n, depth, live = len(intervals.tolerance), intervals.steps.ndim, intervals.steps.ravel() != 0
        arguments, spans, causes, steps = Parts._make(x.reshape(len(live), *x.shape[depth:]) for x in intervals.parts)
        first = Intervals(arguments[:, 0], spans[:, 0].copy(), steps[:, 0] * live, intervals.tolerance)
        transitions, sensitivities = self.sensitivities(first, columns, runs)
        for part in range(1, causes.shape[1]):
            if not len(rows := np.flatnonzero(live & (causes[:, part] != UNUSED))):
                break
            after = arguments[:, part].take(rows, axis=0)
            if len(late := np.flatnonzero(causes[rows, part] >= 0)) and self.structure.is_constant[columns].any():
                before, clock = arguments[rows[late], part - 1], self.system.clock
                before[:, :n], before[:, clock] = after[late, :n], after[late, clock]
                jump = run(self.system.slope, before, n) - run(self.system.slope, after[late], n)
                tape = self.structure.tape(self.structure.dead_times)
                moves = self.expand(tape, before, columns, runs[rows[late]]).by_parameter
                sensitivities[rows[late]] += (
                    jump[..., None] * moves[np.arange(len(late)), causes[rows[late], part], None]
                )
            inner = Intervals(after, spans[rows, part], steps[rows, part], intervals.tolerance)
            _follow(transitions, sensitivities, rows, *self.sensitivities(inner, columns, runs[rows]))
        return transitions, sensitivities


@compiled
def _follow(transitions: Floats, sensitivities: Floats, rows: Ints, by_state: Floats, by_theta: Floats) -> None:
    """Carry the derivatives of some rows, in place, through one more part. Its own are overwritten."""
    n, width = by_theta.shape[1:]
    product = np.empty((n, n))
    for place, row in enumerate(rows):
        product[:] = 0.0
        for i in range(n):
            for j in range(n):
                for column in range(n):
                    product[i, column] += by_state[place, i, j] * transitions[row, j, column]
                for column in range(width):
                    by_theta[place, i, column] += by_state[place, i, j] * sensitivities[row, j, column]
        for i in range(n):
            for column in range(n):
                transitions[row, i, column] = product[i, column]
            for column in range(width):
                sensitivities[row, i, column] = by_theta[place, i, column]
