"""Where the data were along each variable, and where a prediction leaves that."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats

Interval = tuple[float, float]
Ranges = Mapping[str, Interval]

GAP = 0.25
"""A stretch without data is a gap if it takes up this share of the range."""
LEEWAY = 0.05
"""A value may lie this share of the range from the data, and still count as tested."""


class Span(tuple[float, float]):
    """The pair (low, high) of a variable's range. Its `gaps` are the wide stretches in between that had no data."""

    gaps: tuple[Interval, ...]

    def __new__(cls, ends: Iterable[float], gaps: Iterable[Sequence[float]] = ()) -> Self:
        low, high = ends
        span = super().__new__(cls, (float(low), float(high)))
        span.gaps = tuple((float(begin), float(end)) for begin, end in gaps)
        return span

    @classmethod
    def visited(cls, firsts: Floats, lasts: Floats) -> Self:
        """That of a variable which passed through all values from each of `firsts` (n,) to that of `lasts` (n,)."""
        lows, highs = np.sort(np.minimum(firsts, lasts)), np.sort(np.maximum(firsts, lasts))
        wide = lows[1:] - highs[:-1] > GAP * (highs[-1] - lows[0])
        return cls((lows[0], highs[-1]), zip(highs[:-1][wide], lows[1:][wide], strict=True))

    @classmethod
    def of(cls, ends: Interval) -> "Span":
        """A span as it is, or one without gaps."""
        return ends if isinstance(ends, Span) else cls(ends)

    def distance(self, values: Floats) -> Floats:
        """How far each of the values lies from the data."""
        inside = (np.minimum(values - begin, end - values) for begin, end in self.gaps)
        return np.asarray(np.maximum(np.max([self[0] - values, values - self[1], *inside], axis=0), 0.0))

    def __str__(self) -> str:
        form = f".{digits(3, self)}g"
        gaps = " or ".join(f"{begin:{form}} and {end:{form}}" for begin, end in self.gaps)
        levels = [begin for begin, _ in self.gaps]
        if self.gaps == tuple(pairwise([*levels, self[1]])) and levels[:1] == [self[0]]:
            return f"only at {', '.join(f'{level:{form}}' for level in levels)} and {self[1]:{form}}"
        return f"from {self[0]:{form}} to {self[1]:{form}}" + (f" (but not between {gaps})" if gaps else "")


def digits(usual: int, *ranges: ArrayLike) -> int:
    """The significant digits that resolve some ranges: more than usual if one lies far from 0, as in kelvin."""
    remoteness = [np.abs(values).max() / np.ptp(values) for values in ranges if np.ptp(values) > 0]
    return min(usual + int(np.log10(max([1, *remoteness]))), 15)


def in_words(tested: Mapping[str, Interval]) -> str:
    """Each variable with its range and gaps."""
    return ", ".join(f"{name} {Span.of(ends)}" for name, ends in tested.items())


def excursions(tested: Mapping[str, Interval], names: Sequence[str], values: Floats) -> list[str]:
    """A phrase for each variable whose values (n, n_names) leave the data, with the one that does so most."""
    found = []
    for name, column in zip(names, values.T, strict=True):
        if name in tested and len(column := column[np.isfinite(column)]):
            span = Span.of(tested[name])
            distances = span.distance(column)
            if distances.max() > LEEWAY * (span[1] - span[0] or abs(span[1])):
                found.append(f"{name} is {column[distances.argmax()]:.{digits(3, span)}g}, and was tested {span}")
    return found
