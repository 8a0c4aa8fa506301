"""Equations x′ = f(x, u, t, θ), y = h(x, u, t, θ) with a flat vector θ of named parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import sympy
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.basis import Basis
from activesindy.equations.constants import Constant
from activesindy.equations.families import FAMILIES, Family, Form
from activesindy.equations.tape import Tape, record


@dataclass(frozen=True, eq=False)
class Structure:
    """A library or a mechanism, bound to the names of one system.

    θ holds a coefficient for each term in each equation, then the coordinate of each constant. A place in θ is called
    a column. A term is absent where its coefficient is 0.

    Attributes:
        basis: The terms of f, and which of them a search may drop.
        constants: The unknown numbers inside terms, outputs and starts. Those that all runs share come first.
        outputs: What sensors may read besides the states.
        starts: The known start of some states, in terms of the constants and the inputs.
        mechanistic: Whether the fixed terms are whole equations, which optional terms only correct.
        name: What the user calls it among its rivals.
        discrete: Whether f is a map, which gives the states at the next row, and not their rate of change.
        families: The shapes that a fit holds its terms against.
        growing: The states whose equations may take such shapes in. For the others they are only a check.
        grown: How each term that was taken in is made. These terms come last in the basis.
        remote: The variables that lie far from zero in the data, with how many times farther than is usual.
    """

    basis: Basis
    constants: tuple[Constant, ...] = ()
    outputs: Mapping[str, sympy.Expr] = field(default_factory=dict)
    starts: Mapping[str, sympy.Expr] = field(default_factory=dict)
    mechanistic: bool = False
    name: str = "model"
    discrete: bool = False
    families: tuple[Family, ...] = FAMILIES
    growing: tuple[str, ...] = ()
    grown: tuple[Form, ...] = ()
    remote: Mapping[str, float] = field(default_factory=dict)

    @property
    def states(self) -> tuple[str, ...]:
        return self.basis.states

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.basis.inputs

    @property
    def observables(self) -> tuple[str, ...]:
        """All that a sensor could read: the states, then the outputs."""
        return (*self.states, *self.outputs)

    @property
    def anchored(self) -> bool:
        """Whether it matters when a run began: there are known starts, or the time is used."""
        time = sympy.Symbol(self.basis.arguments[len(self.basis.variables)])
        return bool(self.starts) or self.basis.timed or any(output.has(time) for output in self.outputs.values())

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.basis.free.size + len(self.constants)

    @cached_property
    def is_constant(self) -> Mask:
        """(n_parameters,): which are constants, and not coefficients."""
        return np.arange(self.size) >= self.basis.free.size

    @cached_property
    def shared(self) -> Mask:
        """(n_parameters,): which hold in every run."""
        return np.append(np.ones(self.basis.free.size, bool), np.array([c.run is None for c in self.constants], bool))

    @cached_property
    def free(self) -> Mask:
        """(n_parameters,): which a fit may set."""
        return np.append(self.basis.free, np.ones(len(self.constants), dtype=bool))

    @cached_property
    def optional(self) -> Mask:
        """(n_parameters,): which a search may drop."""
        return np.append(self.basis.free & ~self.basis.required, np.zeros(len(self.constants), dtype=bool))

    @cached_property
    def fixed(self) -> Floats:
        """(n_parameters,): θ with only the known coefficients, and each constant in the middle of its range."""
        return self.flat(self.basis.fixed)

    @cached_property
    def signs(self) -> Floats:
        """(n_parameters,): 1 or −1 where the sign is known; 0 elsewhere."""
        return self.flat(self.basis.signs)

    @cached_property
    def equation(self) -> Ints:
        """(n_parameters,): the state whose equation each coefficient is in; −1 for a constant."""
        return np.where(self.is_constant, -1, np.arange(self.size) // len(self.basis.terms))

    @cached_property
    def term(self) -> Ints:
        """(n_parameters,): the term that each coefficient multiplies; −1 for a constant."""
        return np.where(self.is_constant, -1, np.arange(self.size) % len(self.basis.terms))

    @cached_property
    def argument(self) -> Ints:
        """(n_constants,): the place of each among the basis's arguments."""
        return np.array([self.basis.arguments.index(constant.name) for constant in self.constants], dtype=np.int64)

    @cached_property
    def side_tape(self) -> Tape:
        """That of the outputs, then the starts."""
        expressions = (*self.outputs.values(), *self.starts.values())
        return record(expressions, self.basis.arguments, self.states + self.basis.constants)

    @cached_property
    def grown_constants(self) -> frozenset[str]:
        """The names of the constants that came with the grown terms."""
        return frozenset(name for form in self.grown for factor in form.factors for name in factor.constants)

    @cached_property
    def ungrown(self) -> Self:
        """The structure without its grown terms."""
        if not self.grown:
            return self
        basis, kept = self.basis, slice(-len(self.grown))
        masks = {name: getattr(basis, name)[:, kept] for name in ("free", "required", "fixed", "signs")}
        names = tuple(name for name in basis.constants if name not in self.grown_constants)
        basis = replace(basis, terms=basis.terms[kept], constants=names, **masks)
        return replace(self, basis=basis, constants=tuple(c for c in self.constants if c.name in names), grown=())

    def flat(self, coefficients: ArrayLike, coordinates: ArrayLike = 0.0) -> Floats:
        """θ (..., n_parameters) from coefficients (..., n_states, n_terms) and coordinates (..., n_constants)."""
        values = np.empty((*np.shape(coefficients)[:-2], self.size))
        values[..., : self.basis.free.size] = np.reshape(coefficients, (*values.shape[:-1], self.basis.free.size))
        values[..., self.basis.free.size :] = coordinates
        return values

    def coefficients(self, values: Floats) -> Floats:
        """The coefficients (..., n_states, n_terms) in θ (..., n_parameters)."""
        return values[..., : self.basis.free.size].reshape(*values.shape[:-1], *self.basis.shape)

    def coordinates(self, values: Floats) -> Floats:
        """The coordinates (..., n_constants) in θ (..., n_parameters)."""
        return values[..., self.basis.free.size :]

    def within_ranges(self, values: Floats) -> Floats:
        """θ (..., n_parameters) with each constant that has left its range moved to the nearer end."""
        return np.where(self.is_constant, values.clip(-1, 1), values) if self.constants else values

    def numbers(self, coordinates: Floats, runs: ArrayLike = -1) -> Floats:
        """The value of each of `basis.constants` (..., n_names), at coordinates (..., n_constants) in runs (...).

        A run that has no value of its own gets the typical one.
        """
        numbers = np.empty((*np.broadcast(np.empty(coordinates.shape[:-1]), runs).shape, len(self.basis.constants)))
        for index, places in enumerate(self._places):
            own = coordinates[..., places].mean(axis=-1) if len(places) > 1 else coordinates[..., places[0]]
            for place in places:
                if (run := self.constants[place].run) is not None:
                    own = np.where(np.equal(runs, run), coordinates[..., place], own)
            numbers[..., index] = self.constants[places[0]].value(own)
        return numbers

    def slopes(self, arguments: Floats, runs: ArrayLike = -1) -> Floats:
        """(n_rows, n_constants): how each coordinate moves its number, in arguments (n_rows, n_arguments) and runs."""
        half_widths, logarithmic, owners = self._ranges
        slopes: Floats = half_widths * np.where(logarithmic, arguments[:, self.argument], 1.0)
        return slopes if self.shared.all() else slopes * ((owners < 0) | (owners == np.reshape(runs, (-1, 1))))

    def active(self, values: Floats) -> Mask:
        """(..., n_parameters): the coefficients that are present in θ, and the constants that are in use."""
        active: Mask = values != 0
        if self.constants:
            present = self.coefficients(values).any(axis=-2)
            active[..., self.is_constant] = present @ self._uses[:-1] | self._uses[-1]
        return active

    def using(self, constants: Mask) -> Mask:
        """(n_parameters,): the coefficients whose terms hold any of the `constants` (n_parameters,)."""
        return (self._uses[:-1] @ constants[self.is_constant])[self.term] & ~self.is_constant

    def fitted(self, values: Floats) -> Ints:
        """The columns of θ (n_parameters,) that are both active and free."""
        return np.flatnonzero(self.active(values) & self.free)

    def constant(self, column: int | np.integer) -> Constant:
        """The constant in a column."""
        return self.constants[column - self.basis.free.size]

    def label(self, column: int | np.integer) -> str:
        """Name a parameter for a message."""
        if self.is_constant[column]:
            return self.constant(column).label
        return f"{self.basis.names[self.term[column]]} in the equation for {self.states[self.equation[column]]}"

    def for_runs(self, count: int) -> Self:
        """The structure of so many runs: each gets its own copy of the constants that are not shared."""
        own = [constant for constant in self.constants if constant.run == 0]
        copies = (replace(constant, run=run) for constant in own for run in range(count))
        return replace(self, constants=(*(c for c in self.constants if c.run is None), *copies)) if own else self

    def adopt(self, other: "Structure", values: Floats) -> Floats:
        """θ (..., n_parameters) from that of another structure with these states, matched by name."""
        if other is self:
            return values.copy()
        coefficients = np.zeros((*values.shape[:-1], *self.basis.shape))
        places = {term: place for place, term in enumerate(self.basis.terms)}
        for term, column in zip(other.basis.terms, np.moveaxis(other.coefficients(values), -1, 0), strict=True):
            if term in places:
                coefficients[..., places[term]] = column
        adopted = self.flat(np.where(self.basis.free, coefficients, self.basis.fixed))
        for column, constant in enumerate(self.constants, self.basis.free.size):
            if constant.name in other.basis.constants:
                numbers = other.numbers(other.coordinates(values), -1 if constant.run is None else constant.run)
                adopted[..., column] = constant.nearest(numbers[..., other.basis.constants.index(constant.name)])
        return adopted

    def substituted(self, expression: sympy.Expr, values: Floats) -> sympy.Expr:
        """An expression with the numbers of θ (n_parameters,) in place of the constants."""
        numbers = map(sympy.Float, self.numbers(self.coordinates(values)))
        return expression.xreplace(dict(zip(map(sympy.Symbol, self.basis.constants), numbers, strict=True)))

    @cached_property
    def _ranges(self) -> Floats:
        """(3, n_constants): the half width of each, whether it is logarithmic, and its run or −1."""
        return np.array([(c.half_width, c.logarithmic, -1 if c.run is None else c.run) for c in self.constants]).T

    @cached_property
    def _places(self) -> list[list[int]]:
        return [[k for k, c in enumerate(self.constants) if c.name == name] for name in self.basis.constants]

    @cached_property
    def _uses(self) -> Mask:
        """(n_terms + 1, n_constants): the constants in each term, and last those in the outputs and starts."""
        sides = sympy.Tuple(*self.outputs.values(), *self.starts.values())
        used = [{symbol.name for symbol in expression.free_symbols} for expression in (*self.basis.terms, sides)]
        return np.array([[constant.name in names for constant in self.constants] for names in used], dtype=bool)
