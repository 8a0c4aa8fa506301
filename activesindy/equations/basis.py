"""Rates in the names of one system: the columns of SINDy's library matrix."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import sympy
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.equations import operations
from activesindy.equations.expressions import spell
from activesindy.equations.operations import Op, Program
from activesindy.equations.tape import Tape, record


@dataclass(frozen=True, eq=False)
class Basis:
    """The distinct candidate terms of a model, compiled."""

    states: tuple[str, ...]  # the names that have an equation
    inputs: tuple[str, ...]  # the names that are set from outside
    terms: tuple[sympy.Expr, ...]  # the rates, as SymPy expressions
    constants: tuple[str, ...] = ()  # the names of the unknown numbers that they may use
    copies: tuple[tuple[str, str], ...] = ()  # further names for inputs that have dead times, each with its input
    concentrations: bool = False  # whether the states are, and so fall below zero only by an integrator's error

    @property
    def variables(self) -> tuple[str, ...]:
        """The states, then the inputs."""
        return self.states + self.inputs

    @property
    def arguments(self) -> tuple[str, ...]:
        """All that a term may use: the variables, the time, the constants and the copies. A variable may be t."""
        time = "" if "t" in self.variables + self.constants else "t"
        return (*self.variables, time, *self.constants, *dict(self.copies))

    @cached_property
    def timed(self) -> bool:
        """Whether any term uses the time."""
        return any(self.arguments[len(self.variables)] in names for names in self.symbols)

    @property
    def shape(self) -> tuple[int, int]:
        """(n_states, n_terms)."""
        return len(self.states), len(self.terms)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The terms as text that `parse` reads."""
        return tuple(map(spell, self.terms))

    @cached_property
    def complexity(self) -> Floats:
        """(n_terms,): the degree of a monomial. Each function or quotient adds one."""
        return np.array([_complexity(term, self.constants) for term in self.terms], dtype=float)

    @cached_property
    def symbols(self) -> list[set[str]]:
        """The names in each term."""
        return [{symbol.name for symbol in term.free_symbols} for term in self.terms]

    @cached_property
    def tape(self) -> Tape:
        terms = tuple(_without_poles(term, self.states) for term in self.terms) if self.concentrations else self.terms
        return record(terms, self.arguments, self.states + self.constants)

    def plain(self, purpose: str) -> Self:
        """This basis, if its terms depend on the variables alone. The error says for what they must."""
        if self.timed or self.constants:
            used = "the time t" if self.timed else f"the unknown constant {self.constants[0]}"
            raise ValueError(f"{purpose} needs terms in the states and inputs alone, but these use {used}.")
        return self

    def evaluate(self, variables: ArrayLike, times: ArrayLike = 0.0, constants: ArrayLike = ()) -> Floats:
        """The library matrix (..., n_terms); NaN where a term is undefined. The shapes are those of `join`."""
        tape, count = self.tape, len(self.terms)
        code = tape.filling(tape.values)
        code[code[:, 0] == Op.ROOT, 0] = Op.POW
        program = Program(code, tape.numbers, np.arange(count), tape.values, np.ones(count))
        return run(program, self.join(variables, times, constants), count)

    def join(self, variables: ArrayLike, times: ArrayLike = 0.0, constants: ArrayLike = ()) -> Floats:
        """The arguments (..., n_arguments) at variables (..., n_variables), times (...) and constants (..., n)."""
        shape, count = np.shape(variables), len(self.variables)
        if shape[-1:] != (count,):
            raise ValueError(f"Expected a last axis of {', '.join(self.variables)}, but the shape is {shape}.")
        end = count + 1 + len(self.constants)
        arguments = np.empty((*shape[:-1], end + len(self.copies)))
        arguments[..., :count], arguments[..., count], arguments[..., count + 1 : end] = variables, times, constants
        for place, (_, source) in enumerate(self.copies, end):
            arguments[..., place] = arguments[..., self.variables.index(source)]
        return arguments


def run(program: Program, arguments: Floats, n_outputs: int) -> Floats:
    """The outputs (..., n_outputs) of a program at arguments (..., n_arguments)."""
    table = operations.evaluate(program, arguments.reshape(-1, arguments.shape[-1]), n_outputs)
    return table.reshape(*arguments.shape[:-1], n_outputs)


@lru_cache(maxsize=4096)
def _without_poles(rate: sympy.Expr, states: tuple[str, ...]) -> sympy.Expr:
    """The same rate for states from 0 up. Below, x/(K + x) changes sign for good, so a step that overshoots returns."""
    sizes = {sympy.Symbol(name): sympy.Abs(sympy.Symbol(name), evaluate=False) for name in states}
    quotients = (each for each in rate.atoms(sympy.Pow) if each.base.is_Add and each.exp.is_negative)
    with sympy.evaluate(False):
        return rate.xreplace({each: each.xreplace(sizes) for each in quotients})


def _complexity(term: sympy.Expr, constants: tuple[str, ...]) -> float:
    if term.is_Atom or term.is_number:
        return float(term.is_Symbol and term.name not in constants)
    if term.is_Pow and term.exp.is_Integer and term.exp > 0:
        return int(term.exp) * _complexity(term.base, constants)
    return sum(_complexity(part, constants) for part in term.args) + float(not (term.is_Mul or term.is_Add))
