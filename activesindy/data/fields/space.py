"""The experiments that can be run on a field."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.data.fields.grids import read_fields, read_grid
from activesindy.data.space import DesignSpace

MOST_VALUES = 2**24
"""The most numbers in one experiment's result, all of which a campaign keeps."""


@dataclass(frozen=True)
class FieldSpace(DesignSpace):
    """Initial fields on a periodic grid: a base field, plus patterns whose amplitudes can be chosen.

    Here `states` gives the range of each pattern's amplitude, and an experiment's `start` holds those amplitudes.
    `duration`, `samples`, `constraints`, `steps` and `misses` mean what they do in a `DesignSpace`.

    Attributes:
        grid: The evenly spaced coordinates of one or two axes by name, without the repeated end point.
        patterns: For each name in `states`, what an amplitude of 1 adds to some of the fields, each (*grid).
        base: The fields (*grid) to which the patterns are added. Those left out are zero.
    """

    _: KW_ONLY
    grid: Mapping[str, ArrayLike] = field(repr=False)
    patterns: Mapping[str, Mapping[str, ArrayLike]] = field(repr=False)
    base: Mapping[str, ArrayLike] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.controls or self.safe or self.spacing or not self.reset:
            raise ValueError("A FieldSpace sets only the initial field. It takes no controls, safe, spacing or reset.")
        if self.goal or self.doses or self.cost or self.sensors or np.ndim(self.duration):
            raise ValueError("A FieldSpace takes no goal, doses, cost or sensors, and one duration.")
        if not isinstance(self.patterns, Mapping) or set(self.patterns) != set(self.states):
            raise ValueError(f"patterns must be a dict with an entry for each of {list(self.states)}.")
        points = read_grid(self.grid, periodic=True)[0]
        shape = tuple(map(len, points.values()))

        def plain(arrays: Mapping[str, Floats]) -> dict[str, Any]:
            return {name: array.astype(float).tolist() for name, array in arrays.items()}

        patterns = {name: plain(read_fields(self.patterns[name], (), shape)) for name in self.states}
        object.__setattr__(self, "grid", plain(points))
        object.__setattr__(self, "patterns", patterns)
        object.__setattr__(self, "base", plain(read_fields(self.base, (), shape)) if len(self.base) else {})
        if (values := self.samples * len(self.field_names) * np.prod(shape)) > MOST_VALUES:
            raise ValueError(f"An experiment may yield {MOST_VALUES:,} numbers, not {values:,}. Take fewer samples.")

    @property
    def field_names(self) -> tuple[str, ...]:
        """The names of the fields, in alphabetical order."""
        return tuple(sorted({name for fields in (self.base, *self.patterns.values()) for name in fields}))

    @property
    def coordinates(self) -> dict[str, Floats]:
        """The grid as arrays."""
        return {name: np.array(points) for name, points in self.grid.items()}

    def initial(self, start: ArrayLike) -> dict[str, Floats]:
        """The fields (*grid) at time 0, for the amplitudes (n_patterns,) in an experiment's `start`."""
        fields = {name: np.zeros([*map(len, self.coordinates.values())]) for name in self.field_names}
        for strength, pattern in zip([1.0, *np.ravel(start)], [self.base, *self.patterns.values()], strict=True):
            for name, values in pattern.items():
                fields[name] += strength * np.array(values)
        return fields
