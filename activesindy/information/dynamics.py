"""The dynamics that a diagnostic follows: a fitted model or equations as text, with any inputs held constant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, runtime_checkable

import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.data.schedule import Schedule
from activesindy.equations.expressions import parse_with
from activesindy.equations.flow import VectorField
from activesindy.equations.paths import simulate
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Term

_TOLERANCE = 1e-8
_MOST_STEPS = 4096


@runtime_checkable
class HasField(Protocol):
    """A fitted `Model`, as far as this layer needs to know one."""

    @property
    def kind(self) -> str: ...
    @property
    def field(self) -> VectorField: ...


Dynamics = HasField | VectorField | Mapping[str, str]
"""A fitted `Model`, its vector field, or equations such as `{"x": "y", "y": "-sin(x)"}`."""

Sides = dict[str, dict[sympy.Expr, float]]
"""The coefficient of each term in each state's equation."""


def coefficients(dynamics: Dynamics, inputs: Sequence[str], constants: Mapping[str, float] | None = None) -> Sides:
    """Equations as text may use the inputs and constants."""
    if isinstance(dynamics, Mapping):
        known = {name: float(value) for name, value in (constants or {}).items()}
        return {state: summands(parse_with(str(text), [*dynamics, *inputs], known)) for state, text in dynamics.items()}
    field = field_of(dynamics, inputs)
    return summands_by_state(field, field.numeric_basis.terms)


def summands_by_state(field: VectorField, terms: Sequence[sympy.Expr]) -> Sides:
    """The `summands` of each equation, with these `terms` in place of those of its basis."""
    return {
        state: summands(sympy.Add(*(float(c) * term for c, term in zip(row, terms, strict=True) if c)))
        for state, row in zip(field.basis.states, field.coefficients, strict=True)
    }


def matched(found: Sides, true: Sides) -> Floats:
    """(2, n): the coefficients in each, matched by state and term. A term that is absent counts as zero."""
    sides = [(found.get(state, {}), true.get(state, {})) for state in found | true]
    pairs = [(ours.get(term, 0.0), theirs.get(term, 0.0)) for ours, theirs in sides for term in ours | theirs]
    return np.reshape(pairs, (-1, 2)).T


def field_of(dynamics: Dynamics, inputs: Sequence[str]) -> VectorField:
    """The dynamics, compiled. Equations as text get a parameter for each summand."""
    if isinstance(dynamics, HasField):
        return dynamics.field
    if isinstance(dynamics, VectorField):
        return dynamics
    if not isinstance(dynamics, Mapping):
        raise TypeError(f"Expected a fitted Model or equations such as {{'x': '-x'}}, not {type(dynamics).__name__}.")
    sides = coefficients(dynamics, inputs)
    terms = tuple(Term.of(rate, state) for state, side in sides.items() for rate in side)
    values = [value for side in sides.values() for value in side.values()]
    return VectorField(Structure(tuple(dynamics), tuple(inputs), terms), np.array(values))


def summands(expression: sympy.Expr) -> dict[sympy.Expr, float]:
    """The coefficient of each term, once products are multiplied out."""
    found: dict[sympy.Expr, float] = {}
    for summand in sympy.Add.make_args(expression.expand(power_exp=False, log=False)):
        factor = sympy.Mul(*(part for part in sympy.Mul.make_args(summand) if part.is_number))
        term = sympy.Mul(*(part for part in sympy.Mul.make_args(summand) if not part.is_number))
        found[term] = found.get(term, 0.0) + float(factor)
    return found


@dataclass(frozen=True, eq=False)
class Flow:
    """A vector field whose inputs are held at `levels` (n_controls,)."""

    field: VectorField
    levels: Floats

    @classmethod
    def of(cls, dynamics: Dynamics, controls: Mapping[str, float] | None) -> Self:
        if isinstance(dynamics, HasField) and dynamics.kind != "ode":
            raise ValueError(f"This diagnostic is for ordinary differential equations, not a {dynamics.kind} model.")
        controls = controls or {}
        field = field_of(dynamics, tuple(controls))
        used = np.compress(field.coefficients.any(axis=0), field.basis.terms)
        if field.basis.timed and any(term.has(sympy.Symbol("t")) for term in used):
            raise ValueError("This diagnostic is for equations that do not change with time, and these use t.")
        if set(controls) != set(field.basis.inputs):
            raise ValueError(f"controls must give a level for each of {list(field.basis.inputs)}, but got {controls}.")
        return cls(field, np.array([controls[name] for name in field.basis.inputs], dtype=float))

    def held(self, shape: tuple[int, ...]) -> Floats:
        """The inputs (*shape, n_controls)."""
        return np.broadcast_to(self.levels, (*shape, len(self.levels)))

    def follow(self, starts: Floats, times: Floats) -> Floats:
        """The states (batch, n_times, n_states) from starts (batch, n_states), NaN once a run has diverged."""
        grid = np.broadcast_to(times, (len(starts), len(times)))
        runs = Schedule(self.field.structure.states, starts, grid, self.held(grid.shape), opening=False)
        # A rough pass finds the size of each state, so that the accuracy does not depend on units.
        sizes = np.abs(simulate(self.field, runs, np.full(starts.shape[1], np.inf), _MOST_STEPS).states).max(axis=1)
        typical = [np.median(size[size > 0]) if (size > 0).any() else 1.0 for size in sizes.T]
        return simulate(self.field, runs, _TOLERANCE * np.array(typical), _MOST_STEPS).states
