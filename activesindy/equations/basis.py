"""A library bound to the names of one system."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import sympy
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Mask
from activesindy.equations import kernels
from activesindy.equations.expressions import parse, spell
from activesindy.equations.tape import Tape, record


@dataclass(frozen=True, eq=False)
class Basis:
    """The candidate terms of every equation, and what is known of their coefficients.

    Coefficients are (n_states, n_terms). Flattened, the one of a state and a term stands at
    `state * n_terms + term`, which is called its column.

    Attributes:
        states: The names that have an equation.
        inputs: The other names that terms may use.
        terms: The candidate terms, as SymPy expressions.
        free: (n_states, n_terms), the coefficients that a fit may set.
        required: (n_states, n_terms), the free ones that every model must have.
        fixed: (n_states, n_terms), the values of those that are not free; 0 elsewhere.
        signs: (n_states, n_terms), 1 or -1 where the sign is known; 0 elsewhere.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    terms: tuple[sympy.Expr, ...]
    free: Mask
    required: Mask
    fixed: Floats
    signs: Floats

    @property
    def variables(self) -> tuple[str, ...]:
        """The states, then the inputs."""
        return self.states + self.inputs

    @property
    def shape(self) -> tuple[int, int]:
        """(n_states, n_terms)."""
        return len(self.states), len(self.terms)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The terms as text that SymPy reads."""
        return tuple(map(spell, self.terms))

    @cached_property
    def complexity(self) -> Floats:
        """(n_terms,): the degree of a monomial. Each function or quotient adds one."""
        return np.array([_complexity(term) for term in self.terms], dtype=float)

    @cached_property
    def tape(self) -> Tape:
        return record(self.terms, self.variables, len(self.states))

    def label(self, column: int | np.integer) -> str:
        """Name a coefficient for a message."""
        state, term = divmod(int(column), len(self.terms))
        return f"{self.names[term]} in the equation for {self.states[state]}"

    def evaluate(self, values: ArrayLike) -> Floats:
        """The library matrix (..., n_terms) at values (..., n_states + n_inputs)."""
        tape, count = self.tape, len(self.terms)
        program = kernels.Program(
            tape.code[tape.term_needs.any(axis=0)], tape.constants, np.arange(count), tape.terms, np.ones(count)
        )
        return self.run(program, values, count)

    def run(self, program: kernels.Program, values: ArrayLike, n_outputs: int) -> Floats:
        """The outputs (..., n_outputs) of part of the tape, at values (..., n_states + n_inputs)."""
        array = np.array(values, dtype=float, order="C")
        if array.shape[-1:] != (len(self.variables),):
            raise ValueError(f"Expected a last axis of {', '.join(self.variables)}, but the shape is {array.shape}.")
        table = kernels.evaluate(program, array.reshape(-1, len(self.variables)), n_outputs)
        return table.reshape(*array.shape[:-1], n_outputs)

    def to_json(self) -> dict[str, Any]:
        knowledge = {name: getattr(self, name).tolist() for name in ("free", "required", "fixed", "signs")}
        return {"states": list(self.states), "inputs": list(self.inputs), "terms": list(self.names), **knowledge}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        states, inputs = tuple(stored["states"]), tuple(stored["inputs"])
        terms = tuple(parse(text, states + inputs) for text in stored["terms"])
        shape = (len(states), len(terms))
        free, required = (np.array(stored[name], dtype=bool).reshape(shape) for name in ("free", "required"))
        fixed, signs = (np.array(stored[name], dtype=float).reshape(shape) for name in ("fixed", "signs"))
        return cls(states, inputs, terms, free, required, fixed, signs)


def _complexity(term: sympy.Expr) -> float:
    if term.is_Atom or term.is_number:
        return float(term.is_Symbol)
    if term.is_Pow and term.exp.is_Integer and term.exp > 0:
        return int(term.exp) * _complexity(term.base)
    return sum(map(_complexity, term.args)) + float(not (term.is_Mul or term.is_Add))
