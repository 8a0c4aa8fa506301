"""Cut a run of snapshots into the blocks over which test functions extend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.likelihood.fields.rows import Rows
from activesindy.likelihood.fields.weak import WeakForm

SHORTEST_BLOCK = 24
MOST_VALUES = 2**23
"""A block longer than the shortest holds at most this many numbers."""
PAUSE = 3.5
"""A gap this many times longer than the usual one ends a burst."""
_WATCHED = 512


class Block(NamedTuple):
    """Some times (n_times,) of one run, and the states and controls at them, each (n_times, *grid)."""

    times: Floats
    fields: Sequence[Floats]

    def rows(self, form: WeakForm) -> Rows:
        return form.rows(self.times, np.stack(self.fields, axis=1, dtype=float))


def integrate(form: WeakForm, times: Floats, fields: Sequence[Floats] | Floats) -> list[Rows]:
    """The rows of each block of one run, from its states and controls, each (n_times, *grid)."""
    return [block.rows(form) for block in cut(times, fields, len(form.basis.states))]


def cut(times: Floats, fields: Sequence[Floats] | Floats, n_states: int) -> list[Block]:
    """The blocks of one run, as views of its fields. The first `n_states` of those set their length."""
    spans = []
    for burst in bursts(times):
        if len(burst) > 1:
            length = _block_length([field[burst[0] : burst[-1] + 1] for field in fields[:n_states]])
            spans += [slice(at[0], at[-1] + 1) for at in np.array_split(burst, max(round(len(burst) / length), 1))]
    return [Block(times[span], [field[span] for field in fields]) for span in spans]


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
