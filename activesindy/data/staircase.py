"""Inputs as a function of time."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats


class Staircase(NamedTuple):
    """Levels that each hold from their time to the next. The first and the last extend outwards."""

    times: Floats  # (n_steps,), never decreasing
    levels: Floats  # (..., n_steps, n_controls)

    @classmethod
    def always(cls, levels: ArrayLike) -> Self:
        """One level (n_controls,) of each input."""
        return cls(np.full(1, -np.inf), np.array([levels], dtype=float))

    def at(self, times: ArrayLike) -> Floats:
        """The levels (..., n_times, n_controls) at some times (n_times,)."""
        return np.take(self.levels, np.searchsorted(self.times, times, side="right") - 1, axis=-2, mode="clip")

    def after(self, before: "Staircase | None") -> Self:
        """With these earlier levels, if any. Where they are NaN, its own first level held."""
        if before is None:
            return self
        earlier = np.where(np.isnan(before.levels), self.levels[..., :1, :], before.levels)
        return type(self)(np.append(before.times, self.times), np.concatenate([earlier, self.levels], axis=-2))

    def until(self, time: float) -> Self:
        """What came before a time, on a clock that is 0 then."""
        count = max(int(np.searchsorted(self.times, time)), 1)
        return type(self)(self.times[:count] - time, self.levels[..., :count, :])
