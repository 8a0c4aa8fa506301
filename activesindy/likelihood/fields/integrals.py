"""Runs of snapshots, cut into the blocks over which test functions extend, as rows of the weak form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.structure import Structure
from activesindy.likelihood.fields.rows import Rows
from activesindy.likelihood.fields.weak import Survey, WeakForm

SHORTEST_BLOCK = 24
MOST_VALUES = 2**23
"""A block longer than the shortest holds at most this many numbers."""
PAUSE = 3.5
"""A gap this many times longer than the usual one ends a burst."""
MOST_TRIED_VALUES = 2**19
"""Other terms are tried on blocks that hold about this many numbers."""
_WATCHED = 512


class Block(NamedTuple):
    """Some times (n_times,) of one run, and the states and controls at them, each (n_times, *grid)."""

    times: Floats
    fields: Sequence[Floats]
    survey: Survey | None = None

    def integrated(self, form: WeakForm) -> tuple["Block", Rows]:
        """The block with its survey, and its rows."""
        snapshots = np.stack(self.fields, axis=1, dtype=float)
        survey = self.survey or form.survey(self.times, snapshots)
        return self._replace(survey=survey), form.integrate(self.times, snapshots, survey)


@dataclass(frozen=True, eq=False)
class Integrals:
    """One or more runs on one grid, integrated for the terms of one library.

    Attributes:
        form: The library on the grid.
        runs: The rows of each block of each run.
        snapshots: The blocks that they came from. If those were not kept, no other term can be tried.
    """

    form: WeakForm
    runs: Sequence[Sequence[Rows]]
    snapshots: Sequence[Block] = ()

    @classmethod
    def of(cls, form: WeakForm, times: Floats, fields: Sequence[Floats] | Floats) -> Self:
        """Integrate one run, from its states and controls, each (n_times, *grid)."""
        spans = []
        for burst in bursts(times):
            if len(burst) > 1:
                length = _block_length([field[burst[0] : burst[-1] + 1] for field in fields[: len(form.basis.states)]])
                spans += [slice(at[0], at[-1] + 1) for at in np.array_split(burst, max(round(len(burst) / length), 1))]
        return cls._of_blocks(form, [Block(times[span], [field[span] for field in fields]) for span in spans])

    @classmethod
    def _of_blocks(cls, form: WeakForm, blocks: Sequence[Block]) -> Self:
        pairs = [block.integrated(form) for block in blocks]
        return cls(form, [[rows for _, rows in pairs]], [block for block, _ in pairs])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The runs of several, which share their form."""
        runs = [run for part in parts for run in part.runs]
        return cls(parts[0].form, runs, [block for part in parts for block in part.snapshots])

    @cached_property
    def rows(self) -> list[Rows]:
        """Those of every block."""
        return [*chain(*self.runs)]

    @property
    def tested(self) -> dict[str, tuple[float, float]]:
        """The range of each field, and of each coordinate that a term uses."""
        lows, highs = np.transpose([rows.extent for rows in self.rows])
        return {name: (low.min(), high.max()) for name, low, high in zip(self.form.ranged, lows, highs, strict=True)}

    @property
    def noise(self) -> dict[str, float]:
        """The standard deviation of each state's sensor noise."""
        levels = np.sqrt(np.mean([rows.noise**2 for rows in self.rows], axis=0))
        return dict(zip(self.form.basis.states, levels.tolist(), strict=True))

    def under(self, structure: Structure) -> Self:
        """A fair part of the blocks, integrated for those of some other terms that are in use and sound."""
        if not self.snapshots:
            return self
        size = sum(field.size for block in self.snapshots for field in block.fields)
        count = min(max(len(self.snapshots) * MOST_TRIED_VALUES // size, 2), len(self.snapshots))
        blocks = [self.snapshots[place] for place in np.linspace(0, len(self.snapshots) - 1, count, dtype=int)]
        form = self.form.under(structure, self.tested, self.noise)
        if not form.has_modes_of(self.form):
            blocks = [block._replace(survey=None) for block in blocks]
        return self._of_blocks(form, blocks)


def bursts(times: Floats) -> list[Ints]:
    """The indices of each stretch of snapshots without a pause."""
    gaps = np.diff(times)
    # Each gap is judged by its neighbours, so the pace may change. A low quantile lets pairs count as bursts.
    around = np.lib.stride_tricks.sliding_window_view(np.pad(gaps, 4, mode="reflect"), 9)
    usual = np.quantile(around, 0.375, axis=1)
    return np.split(np.arange(len(times)), np.flatnonzero(gaps > PAUSE * usual) + 1)


def _block_length(fields: Sequence[Floats]) -> int:
    """Long enough for the fields to change, since the noise of a time derivative falls with the block's length."""
    count, size = len(fields[0]), fields[0][0].size
    points = np.unravel_index(np.linspace(0, size - 1, min(size, _WATCHED)).astype(int), fields[0].shape[1:])
    watched = np.array([np.moveaxis(field, 0, -1)[points].T for field in fields], dtype=np.float64)

    def change(lag: int) -> Floats:
        return np.asarray(np.mean((watched[:, lag:] - watched[:, :-lag]) ** 2, axis=(1, 2)))

    length, spread = SHORTEST_BLOCK, watched.var(axis=1).mean(axis=1)
    longest = min(count // 3, MOST_VALUES // (size * len(fields)))
    while 2 * length <= longest and np.all(change(length // 2) - change(1) < (2 * spread - change(1)) / 4):
        length *= 2
    return length
