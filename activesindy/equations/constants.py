"""Unknown numbers inside equations, and the coordinates in which they are fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats

MAX_CONSTANTS = 200

Known = float | tuple[float, float]
"""A number, or the range in which it lies."""


@dataclass(frozen=True)
class Constant:
    """A number that is known only to a range. Its coordinate runs from −1 to 1, evenly in the log if it is positive.

    Attributes:
        name: What the equations call it.
        low: The lower end of the range.
        high: The upper end.
        run: The run that has this value, if each has its own.
    """

    name: str
    low: float
    high: float
    run: int | None = None

    @property
    def label(self) -> str:
        """What tables and messages call it."""
        return self.name if self.run is None else f"{self.name}[{self.run}]"

    @property
    def logarithmic(self) -> bool:
        return self.low > 0

    @property
    def half_width(self) -> float:
        """Half the range, or half its log."""
        return math.log(self.high / self.low) / 2 if self.logarithmic else (self.high - self.low) / 2

    @property
    def relative_width(self) -> float:
        """The relative change for a unit of the coordinate. What may be zero is measured against its range."""
        return self.half_width if self.logarithmic else 1.0

    def value(self, coordinate: ArrayLike) -> Floats:
        """The values at coordinates of any shape."""
        rise = self.half_width * np.add(coordinate, 1.0)
        return np.asarray(self.low * np.exp(rise) if self.logarithmic else self.low + rise)

    def coordinate(self, value: ArrayLike) -> Floats:
        """The inverse of `value`."""
        rise = np.log(np.divide(value, self.low)) if self.logarithmic else np.subtract(value, self.low)
        return np.asarray(rise / self.half_width - 1)

    def nearest(self, value: ArrayLike) -> Floats:
        """The coordinates of the values in the range that are nearest to these."""
        return self.coordinate(np.clip(np.asarray(value), self.low, self.high))

    def slope(self, value: Floats) -> Floats | float:
        """The derivative of the value by the coordinate, at some values."""
        return self.half_width * value if self.logarithmic else self.half_width


def checked_constants(constants: object) -> dict[str, Known]:
    """A user's `constants`, as plain numbers and ranges."""
    if not isinstance(constants, Mapping) or not all(isinstance(name, str) and name for name in constants):
        raise TypeError(f"constants gives each name a range or a number, as in {{'K': (0.1, 10)}}, not {constants!r}.")
    if len(constants) > MAX_CONSTANTS:
        raise ValueError(f"There are {len(constants):,} constants, and the limit is {MAX_CONSTANTS}.")
    return {name: number_or_range(value, f"The constant {name}") for name, value in constants.items()}


def number_or_range(value: object, subject: str) -> Known:
    """A finite number, or a range of two. One whose ends are equal is that number."""
    ends: list[Any] = list(value) if isinstance(value, tuple | list | np.ndarray) else [value, value]
    if len(ends) != 2 or not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
        raise ValueError(f"{subject} needs a finite number or a range (low, high), not {value!r}.")
    low, high = map(float, ends)
    if low > high:
        raise ValueError(f"{subject} has its range reversed: write ({high:g}, {low:g}).")
    return low if low == high else (low, high)
