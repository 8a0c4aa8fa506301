"""Which sensors to read, as numbers in the unit cube: one for each, of which the largest win."""

from dataclasses import dataclass

import numpy as np

from activesindy.data.arrays import Floats, Mask

UNREAD, READ = 0.25, 0.75
"""The numbers that stand for a choice. They leave room, so that a change of one number can swap two sensors."""


@dataclass(frozen=True)
class Sensors:
    """The sets of sensors that a rig allows in one run.

    Attributes:
        names: All that can be read.
        fewest: So many are always read.
        most: Further ones are read if their numbers exceed a half, up to so many in all.
    """

    names: tuple[str, ...]
    fewest: int
    most: int

    @property
    def axes(self) -> tuple[str, ...]:
        """A name for each number. There are none if every sensor is always read."""
        return tuple(f"read[{name}]" for name in self.names if self.fewest < len(self.names))

    def read(self, fractions: Floats) -> Mask:
        """(batch, n_names): the sensors that numbers (batch, n_axes) choose."""
        if not self.axes:
            return np.ones((len(fractions), len(self.names)), dtype=bool)
        rank = np.argsort(np.argsort(-fractions, axis=1, kind="stable"), axis=1)
        return np.asarray((rank < self.fewest) | ((rank < self.most) & (fractions > 0.5)))

    def fractions(self, read: Mask) -> Floats:
        """The inverse of `read`: (batch, n_names) to (batch, n_axes)."""
        return np.where(read, READ, UNREAD)[:, : len(self.axes)]
