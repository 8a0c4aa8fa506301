"""Thousands of shapes in a basis of a few dozen functions, so that only those have to pass through the likelihood."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.shapes import Names, Shape, values_of

RANK = 24
"""The size of the basis for shapes of two variables."""
MISSED = 0.02
"""A shape without constants joins the basis if splines miss this share of it, as they do a wave of many periods."""


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Some shapes of one argument, at every point of their grids."""

    shapes: Sequence[Shape]
    basis: Floats  # (n_points, n_functions)
    table: Floats  # (n_functions, n_entries), each entry in that basis
    owners: Ints  # (n_entries,), the shape of each entry. Those of one shape follow its grid.

    @classmethod
    def splined(cls, shapes: Sequence[Shape], knots: Floats, variables: Mapping[str, Floats]) -> Self:
        """For shapes of one variable or one difference, in splines that are 1 at one of the knots (n_knots,)."""
        first, *second = argument = shapes[0].argument
        table, owners = _tabulated(shapes, {first: knots, **dict.fromkeys(second, 0 * knots)})
        basis = CubicSpline(knots, np.eye(len(knots)))(values_of(argument, variables))
        if plain := [place for place, shape in enumerate(shapes) if not shape.constants]:
            exact, entries = _tabulated([shapes[place] for place in plain], variables)[0], owners.searchsorted(plain)
            splined = basis @ table[:, entries]
            left = exact - splined * np.sum(exact * splined, axis=0) / (np.sum(splined**2, axis=0) + 1e-300)
            missed = left.std(axis=0) > MISSED * exact.std(axis=0)
            table[:, entries[missed]] = 0.0
            basis = np.hstack([basis, exact[:, missed]])
            table = np.vstack([table, entries[missed, None] == np.arange(len(owners))])
        return cls(shapes, basis, table, owners)

    @classmethod
    def projected(cls, shapes: Sequence[Shape], variables: Mapping[str, Floats]) -> Self:
        """For shapes of several variables, in the principal components of a sample of them."""
        table, owners = _tabulated(shapes, variables)
        sample = table[:, :: 1 + len(owners) // (4 * RANK)]
        basis = np.linalg.qr(sample @ np.linalg.eigh(sample.T @ sample)[1][:, -RANK:])[0]
        return cls(shapes, basis, basis.T @ table, owners)

    @property
    def argument(self) -> Names:
        return self.shapes[0].argument

    def entry(self, index: int) -> tuple[Shape, Floats]:
        """The shape and the coordinates of an entry."""
        owner = self.owners[index]
        return self.shapes[owner], self.shapes[owner].grid[index - self.owners.searchsorted(owner)]

    def resembling(self, values: Floats) -> Iterator[tuple[Shape, Floats]]:
        """Each shape at the constants with which it is most like some values (n_points,), the closest first."""
        order = np.argsort(-np.abs((values - values.mean()) @ self.basis @ self.table) / self._lengths)
        return map(self.entry, order[np.sort(np.unique(self.owners[order], return_index=True)[1])])

    @cached_property
    def _lengths(self) -> Floats:
        return np.sqrt(np.abs(squares(self.basis - self.basis.mean(axis=0), self.table))) + 1e-6


def squares(columns: Floats, table: Floats) -> Floats:
    """(n_entries,): the squared length of each combination in `table` (k, n_entries) of some columns (n, k)."""
    return np.asarray(np.einsum("ij,ij->j", table, (columns.T @ columns) @ table))


def _tabulated(shapes: Sequence[Shape], variables: Mapping[str, Floats]) -> tuple[Floats, Ints]:
    """Each entry's values (n_points, n_entries) with a largest size of 1, or 0 if any is not finite, and its owner."""
    table = np.hstack([shape(variables, shape.grid) for shape in shapes])
    sizes = np.abs(table).max(axis=0)
    owners = np.repeat(np.arange(len(shapes)), [len(shape.grid) for shape in shapes])
    return np.where(sizes < 1e100, table / (sizes + 1e-300), 0.0), owners
