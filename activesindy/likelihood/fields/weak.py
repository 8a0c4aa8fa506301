"""From snapshots to the rows of the weak form."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import sympy
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints
from activesindy.data.fields.grids import Periodic, read_grid
from activesindy.equations.basis import Basis
from activesindy.equations.fields.jet import Jet
from activesindy.equations.fields.terms import Integrands, bind, field_library, integrands, is_unbiased, usual_terms
from activesindy.equations.library import Library
from activesindy.equations.structure import Structure
from activesindy.likelihood.fields.axes import Axis, along, roughness, time_tests
from activesindy.likelihood.fields.modes import Modes, contract, strongest_modes
from activesindy.likelihood.fields.noise_laws import NoiseLaw, level
from activesindy.likelihood.fields.rows import NoiseResponse, Rows

CHUNK = 2**16
"""The terms are evaluated on about this many points at a time."""
_NOISE_SAMPLES = 4096
_ROUNDING = 1e-10

Laws = Sequence[NoiseLaw | None]


class Survey(NamedTuple):
    """What is read off a block of snapshots whatever the terms are."""

    noise: Floats  # (n_fields,), the standard deviation of the sensor noise
    modes: Modes  # the test functions in space that rise above it
    laws: Laws  # how the noise of each field grows with it, if it does


@dataclass(frozen=True, eq=False)
class WeakForm:
    """A library on a grid, ready to integrate snapshots."""

    structure: Structure  # The candidate terms. Its states are the fields that have an equation.
    axes: Mapping[str, Axis]  # the grid's axes by name
    integrands: Integrands  # what is integrated for each term
    controls: tuple[str, ...] = ()  # The fields that have none. In a snapshot they follow the states.

    @classmethod
    def of(
        cls,
        fields: Sequence[str],
        grid: Mapping[str, ArrayLike],
        periodic: Periodic,
        library: Library | None = None,
        controls: Sequence[str] = (),
    ) -> Self:
        """Prepare for the equations of the named fields. The other arguments are those of `fit_field`."""
        points, wraps = read_grid(grid, periodic)
        structure = bind(field_library(library, len(points)), fields, list(points), controls)
        parts = integrands(structure.basis.terms, (*fields, *controls), tuple(points))
        # A factor such as x jumps at the seam, even if the fields do not.
        wraps -= set(structure.inputs) - set(controls)
        highest = np.max(parts.orders, axis=0)
        axes = {name: Axis.of(points[name], name in wraps, order) for name, order in zip(points, highest, strict=True)}
        return cls(structure, axes, parts, tuple(controls))

    @property
    def basis(self) -> Basis:
        """The rates that are integrated."""
        return self.structure.basis

    @cached_property
    def jet(self) -> Jet:
        """The symbols of the states and the controls, their derivatives and the coordinates."""
        return Jet([*self.basis.states, *self.controls], list(self.axes))

    @property
    def ranged(self) -> tuple[str, ...]:
        """The names whose range in the data is recorded: the fields, and the coordinates that the terms use."""
        used = (symbol.name for symbol in self.jet.coordinates if symbol.name in self.basis.inputs)
        return *self.basis.states, *self.controls, *used

    @property
    def shape(self) -> tuple[int, ...]:
        """(n_fields, *grid): the shape of one snapshot."""
        return len(self.jet.fields), *(len(axis.points) for axis in self.axes.values())

    @property
    def usual_terms(self) -> tuple[sympy.Expr, ...]:
        """Those of the default library."""
        return usual_terms((*self.basis.states, *self.controls), tuple(self.axes))

    def under(
        self, structure: Structure, tested: Mapping[str, tuple[float, float]], noise: Mapping[str, float]
    ) -> Self:
        """The form of the terms that another structure uses, less any new one that fails `is_unbiased`."""
        rates, own = structure.basis.terms, set(self.basis.terms)
        used = np.isin(np.arange(len(rates)), structure.rate[structure.free | (structure.fixed != 0)])
        for place in np.flatnonzero(used):
            used[place] = rates[place] in own or is_unbiased(rates[place], self.jet, tested, noise)
        structure = structure.keeping(used[structure.rate])
        parts = integrands(structure.basis.terms, (*structure.states, *self.controls), tuple(self.axes))
        axes = {
            name: axis if order < len(axis.tests) else Axis.of(axis.points, axis.periodic, order)
            for (name, axis), order in zip(self.axes.items(), np.max(parts.orders, axis=0), strict=True)
        }
        return replace(self, structure=structure, axes=axes, integrands=parts)

    def rows(self, times: Floats, snapshots: Floats, noise: Floats | None = None) -> Rows:
        """Integrate one block: two or more snapshots close enough in time to interpolate between.

        Args:
            times: (n_times,), increasing.
            snapshots: (n_times, n_fields, *grid).
            noise: (n_fields,), the standard deviation of the sensor noise. By default the block's own `noise`.
        """
        return self.integrate(times, snapshots, self.survey(times, snapshots, noise))

    def survey(self, times: Floats, snapshots: Floats, noise: Floats | None = None) -> Survey:
        """The first half of `rows`."""
        noise, laws = self._noise(times, snapshots) if noise is None else (noise, [None] * len(noise))
        states, spatial = slice(len(self.basis.states)), [axis.tests for axis in self.axes.values()]
        return Survey(noise, strongest_modes(spatial, times, snapshots[:, states], noise[states]), laws)

    def has_modes_of(self, other: Self) -> bool:
        """Whether another form's surveys serve it. On a bounded axis, higher derivatives need other test functions."""
        return all(axis.periodic or axis is other.axes[name] for name, axis in self.axes.items())

    def integrate(self, times: Floats, snapshots: Floats, survey: Survey) -> Rows:
        """The second half of `rows`."""
        noise, (used, kept, colour), laws = survey
        tests = [axis.tests.take(modes, axis=1) for axis, modes in zip(self.axes.values(), used, strict=True)]
        # Every term of a chunk is held at once, so a wider library takes fewer snapshots at a time.
        step = max(CHUNK // (snapshots[0, 0].size * math.ceil(len(self.basis.terms) / 32)), 1)
        chunks = (slice(first, first + step) for first in range(0, len(times), step))
        with np.errstate(all="ignore"):
            pieces = [self._project(times[at], snapshots[at], survey, tests)[:, kept] for at in chunks]
        projected = np.concatenate(pieces)
        if len(broken := np.flatnonzero(~np.isfinite(projected[..., : len(self.basis.terms)]).all(axis=(0, 1)))):
            raise ValueError(f"The term {self.basis.names[broken[0]]} is not finite at some points of the data.")
        fine, crude = time_tests(times)
        is_left = np.arange(projected.shape[-1]) >= len(self.basis.terms)
        integrals = (np.tensordot(rule, projected, 1) for rule in (fine, crude - fine))
        table, error = (np.where(is_left, slopes, plain) for plain, slopes in integrals)
        ones = contract(np.ones((1, *self.shape[1:])), [axis[0] for axis in tests])[0, kept]
        values = self._coordinates(times) | dict(zip(self.ranged, snapshots.swapaxes(0, 1), strict=False))
        return Rows(
            table,
            error,
            np.sum(np.sum((crude - fine) ** 2, axis=-1) / np.sum(fine**2, axis=-1), axis=0),
            np.outer(fine[0].sum(axis=1), ones),
            self._overlap(fine, tests, kept) * colour[:, None, None],
            self._response(times, snapshots, noise, laws),
            noise[: len(self.basis.states)],
            np.array([(values[name].min(), values[name].max()) for name in self.ranged]),
        )

    def _noise(self, times: Floats, snapshots: Floats) -> tuple[Floats, Laws]:
        """The deviation (n_fields,) of what is rough in time and along every axis, which is noise, and its laws."""
        differences = [roughness(times, min(len(times) // 2, 4)), *(axis.roughness for axis in self.axes.values())]
        rough = along(differences[0], snapshots, 0)
        for place, axis in enumerate(self.axes.values()):
            rough = along(axis.roughness, rough, place + 2)
        by_field = np.moveaxis(rough, 1, 0).reshape(self.shape[0], -1)
        sizes = np.abs(snapshots[0]).reshape(self.shape[0], -1).max(axis=1)
        noise = np.maximum(np.sqrt(np.mean(by_field**2, axis=1)), _ROUNDING * np.where(sizes > 0, sizes, 1e-30))
        return noise, [NoiseLaw.of(snapshots[:, k], rough[:, k], differences) for k in range(len(noise))]

    def _project(self, times: Floats, snapshots: Floats, survey: Survey, tests: list[Floats]) -> Floats:
        """(n_times, n_modes, n_columns): the integrals over space of each term, and then of each state."""
        n_fields, n_terms = self.basis.shape
        each = zip(survey.laws, snapshots.swapaxes(0, 1), survey.noise, strict=True)
        variances = (law.variance(level(field)) if law else noise**2 for law, field, noise in each)
        sources = self.integrands.sources(*self._variables(times, snapshots), *variances)
        parts = [*self.integrands.parts, *((n_terms + field, 0) for field in range(n_fields))]
        columns = np.zeros((n_terms + n_fields, len(snapshots), math.prod(axis.shape[1] for axis in tests)))
        for (column, place), source in zip(parts, [*sources, *snapshots.swapaxes(0, 1)[:n_fields]], strict=True):
            matrices = [axis[order] for axis, order in zip(tests, self.integrands.orders[place], strict=True)]
            columns[column] += contract(np.broadcast_to(source, snapshots[:, 0].shape), matrices)
        return np.moveaxis(columns, 0, -1)

    def _coordinates(self, times: Floats) -> dict[str, Floats]:
        """The times and the points of each axis, shaped to broadcast against (n_times, *grid)."""
        places = dict(zip(["t", *self.axes], np.ix_(times, *(axis.points for axis in self.axes.values())), strict=True))
        return {symbol.name: places[symbol.name] for symbol in self.jet.coordinates}

    def _variables(self, times: Floats, snapshots: Floats) -> list[Floats]:
        """The fields, their first derivatives and the coordinates. Derivatives that no term reads are zero."""
        fields = np.ascontiguousarray(snapshots.swapaxes(0, 1))
        slopes = [
            axis.slope(fields, place + 2) if self.integrands.uses_slopes else np.zeros_like(fields)
            for place, axis in enumerate(self.axes.values())
        ]
        return [variable for group in (fields, *slopes) for variable in group] + [*self._coordinates(times).values()]

    def _overlap(self, in_time: Floats, tests: list[Floats], kept: Ints) -> Floats:
        """The inner products of each test function's derivatives: those in space, and last the one in time."""
        spatial = np.array([*self.integrands.orders, (0,) * len(tests)])
        temporal = (np.arange(len(spatial)) == len(spatial) - 1).astype(int)
        overlap = _inner_products(in_time[temporal])[:, None]
        modes = np.unravel_index(kept, [axis.shape[1] for axis in tests])
        for axis, orders, mode in zip(tests, spatial.T, modes, strict=True):
            overlap = overlap * _inner_products(axis[orders])[mode]
        return overlap

    def _response(self, times: Floats, snapshots: Floats, noise: Floats, laws: Laws) -> NoiseResponse:
        """How noise enters the columns, judged from points scattered over the block."""
        (n_fields, n_terms), n_orders = self.basis.shape, len(self.integrands.orders) + 1
        some = np.linspace(0, len(times) - 1, 4).astype(int)
        variables = list(np.broadcast_arrays(*self._variables(times[some], snapshots[some])))
        # Noise in a factor adds twice what it adds to the term's variance. Means of two neighbours have half of it.
        variables = [(variable[..., 1:] + variable[..., :-1]).ravel() / 2 for variable in variables]
        golden = np.arange(min(variables[0].size, _NOISE_SAMPLES)) * (5**0.5 - 1) / 2 % 1
        chosen = (golden * variables[0].size).astype(int)
        variables = [variable[chosen] for variable in variables]
        each = zip(laws, variables, noise, strict=False)
        local = np.array([law.variance(at) ** 0.5 if law else np.full_like(at, own) for law, at, own in each])
        with np.errstate(all="ignore"):
            responses = self.integrands.responses(*variables, *local**2 / 2)
        pieces = [*self.integrands.pieces, *((n_terms + field, n_orders - 1, field) for field in range(n_fields))]
        columns, orders, fields = np.array(pieces).T
        factors = np.stack(np.broadcast_arrays(golden, *responses, *np.ones(n_fields))[1:]) * local[fields]
        factors[~np.isfinite(factors)] = 0  # As the slope of a square root at zero, where no noise can have been.
        return NoiseResponse(columns, orders, factors @ factors.T / len(chosen) * (fields[:, None] == fields))


def _inner_products(tests: Floats) -> Floats:
    """(n_modes, k, k), from (k, n_modes, n_points)."""
    by_mode = tests.swapaxes(0, 1)
    return by_mode @ by_mode.mT
