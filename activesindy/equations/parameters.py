"""The numbers in equations, and the coordinates in which they are fitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats

MAX_CONSTANTS, MAX_RANGES = 2000, 200
USUAL_PRIOR = (0.0, 1.0)
"""The mean and standard deviation of a coordinate of which nothing is stated but the range."""
FLAT_PRIOR = (0.0, 5.0)
"""A mean and a standard deviation under which no value in the range is over 2% likelier than another."""

Known = float | tuple[float, float]
"""A number, or the range in which it lies."""


class Role(StrEnum):
    """Where a parameter stands: before a term, inside an expression, or at the start of a state."""

    COEFFICIENT = auto()
    CONSTANT = auto()
    START = auto()


class Scope(StrEnum):
    """Which runs share a value of a parameter: all, those of one condition, or none."""

    GLOBAL = auto()
    CONDITION = auto()
    RUN = auto()


@dataclass(frozen=True)
class Parameter:
    """A number that is known to lie in a range.

    A coefficient is its own coordinate. Any other has a finite range, over which its coordinate runs from −1 to 1,
    evenly in the log if it is positive and not `linear`.

    Attributes:
        name: What the equations call it. A coefficient has none.
        low: The lower end of the range.
        high: The upper end. It equals the lower one for a known coefficient.
        role: Where it stands.
        scope: Which runs share it.
        runs: Those that have this value, unless it is global.
        condition: The label that they have in common, if that is its scope.
        linear: Whether its coordinate is even in the value, however positive the range.
        prior: The mean and standard deviation of a normal prior on its coordinate, if one is stated.
        grouping: The column of labels that tells its conditions apart.
    """

    name: str
    low: float
    high: float
    role: Role = Role.CONSTANT
    scope: Scope = Scope.GLOBAL
    runs: tuple[int, ...] = (0,)
    condition: str = ""
    linear: bool = False
    prior: tuple[float, float] | None = None
    grouping: str = ""

    @classmethod
    def coefficient(cls, low: float = -math.inf, high: float = math.inf) -> Self:
        return cls("", low, high, Role.COEFFICIENT)

    @classmethod
    def start(cls, state: str, low: float, high: float) -> Self:
        """The unknown initial value of a state, which differs from run to run."""
        return cls(f"{state}(0)", low, high, Role.START, Scope.RUN)

    @property
    def shared(self) -> bool:
        """Whether it holds in every run."""
        return self.scope is Scope.GLOBAL

    @property
    def label(self) -> str:
        """What tables and messages call it."""
        return self.name if self.shared else f"{self.name}[{self.condition or self.runs[0]}]"

    @property
    def logarithmic(self) -> bool:
        return self.low > 0 and not self.linear

    @cached_property
    def half_width(self) -> float:
        """Half the range, or half its log."""
        return math.log(self.high / self.low) / 2 if self.logarithmic else (self.high - self.low) / 2

    @property
    def relative_width(self) -> float:
        """The relative change for a unit of the coordinate. What may be zero is measured against its range."""
        return self.half_width if self.logarithmic else 1.0

    def value(self, coordinate: ArrayLike) -> Floats:
        """The values at coordinates of any shape."""
        if self.role is Role.COEFFICIENT:
            return np.asarray(coordinate, dtype=float)
        rise = self.half_width * np.add(coordinate, 1.0)
        return np.asarray(self.low * np.exp(rise) if self.logarithmic else self.low + rise)

    def coordinate(self, value: ArrayLike) -> Floats:
        """The inverse of `value`, for a parameter with a finite range."""
        rise = np.log(np.divide(value, self.low)) if self.logarithmic else np.subtract(value, self.low)
        return np.asarray(rise / self.half_width - 1)

    def nearest(self, value: ArrayLike) -> Floats:
        """The coordinates of the values in the range that are nearest to these."""
        return self.coordinate(np.clip(np.asarray(value), self.low, self.high))

    def believed(self, low: float, high: float, deviations: float) -> Self:
        """With a prior that is normal in its coordinate, and has these values so many `deviations` from its mean."""
        ends = self.coordinate([low, high])
        return replace(self, prior=(float(ends.mean()), float(np.ptp(ends) / 2 / deviations)))

    def slope(self, value: Floats) -> Floats | float:
        """The derivative of the value by the coordinate, at some values."""
        if self.role is Role.COEFFICIENT:
            return 1.0
        return self.half_width * value if self.logarithmic else self.half_width


def checked_constants(constants: object) -> dict[str, Known]:
    """A user's `constants`, as plain numbers and ranges."""
    if not isinstance(constants, Mapping) or not all(isinstance(name, str) and name for name in constants):
        raise TypeError(f"constants gives each name a range or a number, as in {{'K': (0.1, 10)}}, not {constants!r}.")
    if len(constants) > MAX_CONSTANTS:
        raise ValueError(f"There are {len(constants):,} constants, and the limit is {MAX_CONSTANTS:,}.")
    checked = {name: number_or_range(value, f"The constant {name}") for name, value in constants.items()}
    if (count := sum(isinstance(known, tuple) for known in checked.values())) > MAX_RANGES:
        raise ValueError(f"There are {count:,} constants with a range, and the limit is {MAX_RANGES}.")
    return checked


def number_or_range(value: object, subject: str) -> Known:
    """A finite number, or a range of two. One whose ends are equal is that number."""
    ends: list[Any] = list(value) if isinstance(value, tuple | list | np.ndarray) else [value, value]
    if len(ends) != 2 or not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
        raise ValueError(f"{subject} needs a finite number or a range (low, high), not {value!r}.")
    low, high = map(float, ends)
    if low > high:
        raise ValueError(f"{subject} has its range reversed: write ({high:g}, {low:g}).")
    return low if low == high else (low, high)
