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
from activesindy.equations.delays import SLACK
from activesindy.equations.structure import Structure

PROMPT, UNUSED = -1, -2
"""The `Parts.causes` of a part that begins at a time which no dead time moves, and of one that only fills the table."""

Moments = NDArray[np.complex128]
"""A run as the real part and a time in it as the imaginary part, since NumPy sorts and searches in that order."""


def moments(runs: ArrayLike, times: ArrayLike) -> Moments:
    """Those of runs and times that broadcast together."""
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
        """That of some inputs, without the knots at which none of them steps."""
        levels = self.levels[:, columns]
        kept = np.isneginf(self.knots.imag) | (levels != np.roll(levels, 1, axis=0)).any(axis=1)
        return type(self)(self.knots[kept], levels[kept])

    def step(self, runs: Floats, times: Floats) -> Ints:
        """The one that holds at each of some times in runs."""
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
    names, inputs = structure.basis.arguments, structure.inputs
    prompt = [name for name in inputs if name not in {each.name for each in structure.delays}]
    groups = {cause: ([each.input], [each.name]) for cause, each in enumerate(structure.delays)}
    slack = SLACK * np.abs(at.imag[np.isfinite(at.imag)]).max(initial=0.0)
    offsets, causes, lookups = [np.zeros((len(at), 1))], [PROMPT], []
    for cause, (sources, targets) in (groups | ({PROMPT: (prompt, prompt)} if prompt else {})).items():
        own, places = signal.only([*map(inputs.index, sources)]), [*map(names.index, targets)]
        begin = at.imag if cause == PROMPT else at.imag - lags[:, cause]
        first = own.step(at.real, begin + slack)
        if cause != PROMPT:
            # A late step on a row's own time belongs to the interval after it, into which a longer delay moves it.
            arguments[:, places], first = own.levels[first], own.step(at.real, begin - slack)
        count = own.step(at.real, begin + spans - slack) - first
        later = 1 + np.arange(count.max(initial=0))
        inner = own.knots.imag.take(first[:, None] + later, mode="clip") - begin[:, None]
        offsets.append(np.where(later <= count[:, None], inner.clip(min=0), np.inf))
        causes += [cause] * len(later)
        lookups.append((cause, own.levels, first, places))
    order = np.argsort(begins := np.hstack(offsets), axis=1, kind="stable")
    order = order[:, : np.isfinite(begins).sum(axis=1).max(initial=1)]
    begins = np.take_along_axis(begins, order, axis=1)
    used, by = np.isfinite(begins), np.take(causes, order)
    begins, table = np.minimum(begins, spans[:, None]), arguments[:, None].repeat(order.shape[1], axis=1)
    table[..., len(structure.basis.variables)] += np.where(used, begins, 0.0)
    for cause, levels, first, places in lookups:
        table[..., places] = levels[first[:, None] + np.cumsum(used & (by == cause) & (order > 0), axis=1)]
    ends = np.column_stack([begins[:, 1:], spans])
    lengths = np.subtract(ends, begins, out=np.zeros_like(ends), where=used)
    return Parts(table, lengths, np.where(used, by, UNUSED), np.zeros(used.shape, dtype=np.int64))
