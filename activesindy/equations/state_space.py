"""Equations to first order about one point, in the form that control design takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy  # It loads scipy.signal, which is slow, on first use.
from numpy.typing import ArrayLike, NDArray

from activesindy.data.arrays import Floats
from activesindy.equations.flow import VectorField
from activesindy.equations.initial import ordered
from activesindy.equations.simulation import sources

MOST_PADE = 10


class _Matrices(NamedTuple):
    A: Floats  # (n_states, n_states)
    B: Floats  # (n_states, n_controls)
    C: Floats  # (n_outputs, n_states)
    D: Floats  # (n_outputs, n_controls)


class StateSpace(_Matrices):
    """δx′ = A·δx + B·δu and δy = C·δx + D·δu, for small deviations from an operating point.

    With no controls, B and D have one column of zeros, since python-control refuses some systems that have none.

    Attributes:
        dead_times: The dead time of each delayed input, by name. The tuple still unpacks as A, B, C, D.
    """

    dead_times: Mapping[str, float] = {}


class DiscreteStateSpace(NamedTuple):
    """The `StateSpace` of a map, whose δx′ is the next row's δx. `dt` tells python-control so."""

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    dt: bool = True


@dataclass(frozen=True, eq=False)
class LinearPlant:
    """The matrices of a `StateSpace` with a column for each of the k inputs that are felt, and their dead times."""

    matrices: _Matrices
    lags: Floats  # (k,)
    wiring: Floats  # (k, n_controls), 1 at the control that each follows

    @classmethod
    def about(cls, field: VectorField, outputs: Sequence[str], point: Floats, time: float = 0.0) -> Self:
        """Differentiate a field, and some of its states or outputs, at states and controls (n_variables,)."""
        structure, n, (places, lags) = field.structure.unfolded, len(field.basis.states), sources(field)
        point = np.append(point[:n], point[n:][places])
        # The tape differentiates by states alone, so each input becomes a state that does not move.
        joint = replace(structure, states=structure.basis.variables, inputs=(), starts={})
        field = VectorField(joint, field.values)
        rates, sensed = field.jacobian(point, times=time)[:n], np.eye(len(point))
        if joint.outputs:
            sides = field.expand_sides(field.arguments(point[None], time), np.arange(0))
            sensed = np.vstack([sensed, sides.by_state[0]])
        sensed = sensed[[joint.observables.index(name) for name in outputs]]
        for name, row in zip([*structure.states, *outputs], [*rates, *sensed], strict=True):
            if not np.isfinite(row).all():
                raise ValueError(f"The equation for {name} has no finite slope at this point.")
        matrices = _Matrices(rates[:, :n], rates[:, n:], sensed[:, :n], sensed[:, n:])
        return cls(matrices, lags, np.eye(max(places, default=0) + 1)[places])

    @property
    def poles(self) -> NDArray[np.complex128]:
        """(n_states,)."""
        return np.linalg.eigvals(self.matrices.A).astype(complex)

    def frequency_response(self, frequencies: Floats) -> NDArray[np.complex128]:
        """(n, n_outputs, n_controls) at angular frequencies (n,)."""
        (a, b, c, d), s = self.matrices, 1j * frequencies[:, None, None]
        return np.asarray((c @ np.linalg.solve(s * np.eye(len(a)) - a, b) + d) * np.exp(-s * self.lags) @ self.wiring)

    def step_response(self, times: Floats) -> Floats:
        """(n, n_outputs, n_controls) at times (n,) after a unit step of each control."""
        (a, b, c, d), since = self.matrices, times[:, None] - self.lags
        whole = np.pad(np.hstack([a, b]), ((0, len(self.lags)), (0, 0)))
        flows = scipy.linalg.expm(since.clip(min=0)[..., None, None] * whole)[..., : len(a), len(a) :]
        return np.asarray((c @ flows.diagonal(axis1=1, axis2=3) + d * (since >= 0)[:, None]) @ self.wiring)

    def state_space(self, pade: int = 0) -> StateSpace:
        """With a Padé approximant of this order for each dead time, whose states come last. Order 0 leaves them out."""
        blocks = [_pade(lag, pade if lag else 0) for lag in self.lags] or [[np.zeros((0, 0))] * 4]
        (a, b, c, d), (e, f, g, h) = self.matrices, (scipy.linalg.block_diag(*x) for x in zip(*blocks, strict=True))
        rates = np.block([[a, b @ g], [np.zeros((len(e), len(a))), e]])
        return StateSpace(rates, np.vstack([b @ h, f]) @ self.wiring, np.hstack([c, d @ g]), d @ h @ self.wiring)


def operating_point(
    field: VectorField, state: ArrayLike | None, controls: ArrayLike | None, ranges: Floats, time: float = 0.0
) -> Floats:
    """(n_variables,): the states and controls that are given, with the other states as near to rest as they can be.

    Args:
        field: The equations.
        state: (n_states,), some by name, or None.
        controls: (n_controls,) or by name. By default, each is in the middle of its range.
        ranges: (2, n_variables), the lowest and highest value of each that is known.
        time: The value of t.
    """
    names, n, point = field.basis.states, len(field.basis.states), ranges.mean(axis=0)
    given: Any = {} if state is None else state
    free = np.array([isinstance(given, Mapping) and name not in given for name in names])
    if free.any() and (unknown := [name for name in given if name not in names]):
        raise ValueError(f"state names {unknown[0]!r}, but the states are {', '.join(names)}.")
    point[:n][~free] = _point(given, tuple(np.compress(~free, names).tolist()), "state")
    point[n:] = point[n:] if controls is None else _point(controls, field.basis.inputs, "controls")
    sizes = np.where(np.ptp(ranges, axis=0) > 0, np.ptp(ranges, axis=0), 1.0)[:n]

    def moves(shares: Floats) -> Floats:
        states = point[:n].copy()
        states[free] += shares * sizes[free]
        return np.asarray((field.slope(states, point[n:], time) - states * field.structure.discrete) / sizes)

    if free.any():
        found = scipy.optimize.least_squares(moves, np.zeros(free.sum()), gtol=1e-14, ftol=1e-14, xtol=1e-14)
        point[:n][free] += found.x * sizes[free]
    return np.asarray(point)


def _pade(lag: float, order: int) -> Sequence[Floats]:
    """The four matrices of the approximant of exp(−s·lag)."""
    if not order:
        return np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.ones((1, 1))
    powers = np.arange(order, -1, -1)
    denominator = np.array([math.comb(order, k) / math.perm(2 * order, k) for k in powers.tolist()])
    a, b, c, d = scipy.signal.tf2ss(denominator * (-1.0) ** powers, denominator)
    return a / lag, b / lag, c, d


def _point(values: ArrayLike, names: tuple[str, ...], what: str) -> Floats:
    point = np.atleast_1d(ordered(values, names, what))
    if point.shape != (len(names),) or not np.isfinite(point).all():
        raise ValueError(f"{what} must be one finite number for each of ({', '.join(names)}), not {values!r}.")
    return point
