"""Intervals within which the inputs move, because they are late or are not held from row to row.

Such an interval is cut into parts with constant inputs, so the kernels need not know of either.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from activesindy.data.arrays import Floats, Ints
from activesindy.data.staircase import Staircase
from activesindy.equations.compiling import compiled
from activesindy.equations.delays import SLACK
from activesindy.equations.structure import Structure

PROMPT, UNUSED = -1, -2
"""The `Parts.causes` of a part that begins at a time which no dead time moves, and of one that only fills the table."""

Moments = NDArray[np.complex128]
"""A run as the real part and a time in it as the imaginary part, since NumPy sorts and searches in that order."""


def moments(runs: ArrayLike, times: ArrayLike) -> Moments:
    """The `Moments` of runs and times that broadcast together."""
    return np.stack(np.broadcast_arrays(runs, times), axis=-1, dtype=float).view(np.complex128)[..., 0]


@dataclass(frozen=True, eq=False)
class Signal:
    """The inputs of several runs, each as a staircase whose first level begins at −∞."""

    knots: Moments  # (n_steps,), never decreasing
    levels: Floats  # (n_steps, n_controls)

    @classmethod
    def of(cls, runs: Sequence[Staircase]) -> Self:
        knots = [moments(index, np.append(-np.inf, run.times[1:])) for index, run in enumerate(runs)]
        return cls(np.concatenate(knots), np.vstack([run.levels for run in runs]))

    @classmethod
    def of_batch(cls, times: Floats, levels: Floats, before: Floats) -> Self:
        """From times (batch, n_rows), levels (batch, n_rows, n_controls), and those before (batch, n_controls)."""
        knots = moments(np.arange(len(times))[:, None], np.insert(times, 0, -np.inf, axis=1))
        return cls(knots.ravel(), np.hstack([before[:, None], levels]).reshape(knots.size, -1))

    def only(self, columns: Sequence[int]) -> Self:
        """The signal of some inputs, without the knots at which none of them steps."""
        levels = self.levels[:, columns]
        kept = np.isneginf(self.knots.imag) | (levels != np.roll(levels, 1, axis=0)).any(axis=1)
        return type(self)(self.knots[kept], levels[kept])

    def step(self, runs: ArrayLike, times: Floats) -> Ints:
        """The index of the step that holds at each of some times in runs."""
        return np.searchsorted(self.knots, moments(runs, times), side="right") - 1


class Parts(NamedTuple):
    """Intervals that are cut wherever a felt input steps. The leading axes are (..., n_parts)."""

    arguments: Floats  # (..., n_parts, n_arguments), at the start of each
    spans: Floats
    causes: Ints  # the delay whose step begins each
    steps: Ints  # as in `Intervals`, once they are integrated

    def averaged(self, columns: Sequence[int]) -> Floats:
        """(..., len(columns)): the mean of some arguments over each interval."""
        weights = np.nan_to_num(self.spans, posinf=1e100) + 1e-100 * (self.causes != UNUSED)
        return np.asarray(
            np.vecdot(weights[..., None, :], self.arguments[..., columns].mT) / weights.sum(-1)[..., None]
        )


def cut(structure: Structure, signal: Signal, at: Moments, arguments: Floats, spans: Floats, lags: Floats) -> Parts:
    """Cut intervals into parts, and put the late inputs into their `arguments` as they are felt at each start.

    Args:
        structure: The equations.
        signal: The inputs as they were set.
        at: (n_rows,), where each interval begins in it.
        arguments: (n_rows, n_arguments).
        spans: (n_rows,).
        lags: (n_rows, n_delays), the dead times.
    """
    late, felt = [each.name for each in structure.delays], structure.unfolded.inputs
    causes = np.array([late.index(name) if name in late else PROMPT for name in felt], dtype=np.int64)
    sources = np.array([structure.inputs.index(dict(structure.basis.copies).get(name, name)) for name in felt])
    begins = at.imag[:, None] - np.column_stack([lags, np.zeros(len(at))]).take(causes, axis=1)
    slack = SLACK * np.abs(at.imag[np.isfinite(at.imag)]).max(initial=0.0)
    # A late step on a row's own time belongs to the interval after it, into which a longer delay moves it.
    firsts = signal.step(at.real[:, None], begins + np.where(causes == PROMPT, slack, -slack))
    places = np.array([structure.basis.arguments.index(name) for name in felt])
    walk = _Walk(
        signal.knots.imag.copy(),
        np.ascontiguousarray(signal.levels),
        sources,
        places,
        causes,
        begins,
        firsts,
        spans.copy(),
        slack,
    )
    clock = len(structure.basis.variables)
    parts = _empty(arguments, _cut(walk, arguments, clock, _empty(arguments, 0)))
    _cut(walk, arguments, clock, parts)
    return parts


class _Walk(NamedTuple):
    """A signal, the k inputs that are felt of it, and where each interval meets it."""

    times: Floats  # (n_steps,)
    levels: Floats  # (n_steps, n_controls)
    sources: Ints  # (k,), the control that each follows
    places: Ints  # (k,), its argument
    causes: Ints  # (k,), its delay
    begins: Floats  # (n_rows, k), the time at which what is felt at the interval's start was set
    firsts: Ints  # (n_rows, k), the step that holds then
    spans: Floats  # (n_rows,)
    slack: float


def _empty(arguments: Floats, width: int) -> Parts:
    shape = len(arguments), width
    return Parts(
        arguments[:, None].repeat(width, axis=1), np.zeros(shape), np.full(shape, UNUSED), np.zeros(shape, int)
    )


@compiled
def _cut(walk: _Walk, arguments: Floats, clock: int, parts: Parts) -> int:
    """Fill in as many parts as there is room for, and return the most that any interval has."""
    times, levels, sources, places, causes, begins, firsts, spans, slack = walk
    most, room, step = 1, parts.spans.shape[1], np.empty(len(sources), np.int64)
    for row in range(len(spans)):
        for k in range(len(sources)):
            step[k] = now = firsts[row, k]
            while now + 1 < len(times) and -np.inf < times[now + 1] <= begins[row, k] + slack:
                now += 1
            if causes[k] != PROMPT:
                arguments[row, places[k]] = levels[now, sources[k]]
        part, offset, cause = 0, 0.0, PROMPT
        while True:
            if part < room:
                parts.causes[row, part], parts.spans[row, part] = cause, spans[row] - offset
                parts.arguments[row, part, clock] = arguments[row, clock] + offset
                for k in range(len(sources)):
                    parts.arguments[row, part, places[k]] = levels[step[k], sources[k]]
            first, later = -1, np.inf
            for k in range(len(sources)):
                while step[k] + 1 < len(times) and -np.inf < times[step[k] + 1] <= begins[row, k] + spans[row] - slack:
                    if levels[step[k] + 1, sources[k]] != levels[step[k], sources[k]]:
                        if times[step[k] + 1] - begins[row, k] < later:
                            first, later = k, times[step[k] + 1] - begins[row, k]
                        break
                    step[k] += 1
            if first < 0:
                break
            step[first] += 1
            if later > offset or not cause == causes[first] == PROMPT:  # Prompt inputs that step together share a part.
                if part < room:
                    parts.spans[row, part] = max(later - offset, 0.0)
                part, offset, cause = part + 1, max(later, offset), causes[first]
        most = max(most, part + 1)
    return most
