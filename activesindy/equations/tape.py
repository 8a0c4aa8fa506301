"""Symbolic terms and their derivatives as a list of instructions.

One compiled kernel interprets any tape, so a new library needs no compilation.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache, reduce

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints, Mask

Op = IntEnum("Op", "INPUT CONSTANT ADD MUL POW SIN COS TAN ATAN SINH COSH TANH EXP LOG SIGN ABS")


@dataclass(frozen=True, eq=False)
class Tape:
    """Each instruction fills one register from earlier ones. The first registers hold the variables.

    Attributes:
        code: (n_registers, 4): the operation, its own register and those of two operands.
        constants: (n_registers,), the value of each constant.
        terms: (n_terms,), the register of each term.
        partials: (n_partials, 3): a term, a state and the register of the one's derivative by the other.
        factors: (n_partials,), what each of those registers is multiplied by.
        term_needs: (n_terms, n_registers), the instructions that each term depends on.
        partial_needs: (n_terms, n_registers), likewise for the term's derivatives.
    """

    code: Ints
    constants: Floats
    terms: Ints
    partials: Ints
    factors: Floats
    term_needs: Mask
    partial_needs: Mask


@lru_cache(maxsize=32)
def record(terms: tuple[sympy.Expr, ...], variables: tuple[str, ...], n_states: int) -> Tape:
    """The tape of the terms, and of their derivatives by the first `n_states` variables."""
    # Real symbols let SymPy differentiate abs and sign.
    real = {sympy.Symbol(name): sympy.Dummy(real=True) for name in variables}
    symbols = list(real.values())
    recorder = _Recorder(symbols)
    registers, partials, factors = [], [], []
    for index, term in enumerate(term.xreplace(real) for term in terms):
        registers.append(recorder.register(term))
        for state, symbol in enumerate(symbols[:n_states]):
            if term.has(symbol):
                factor, rest = term.diff(symbol).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero).as_coeff_Mul()
                partials.append((index, state, recorder.register(rest)))
                factors.append(float(factor))

    term_needs, partial_needs = np.zeros((2, len(terms), len(recorder.code)), dtype=bool)
    for index, register in enumerate(registers):
        term_needs[index, list(recorder.needs[register])] = True
    for index, _, register in partials:
        partial_needs[index, list(recorder.needs[register])] = True
    return Tape(
        np.array(recorder.code, dtype=np.int64),
        np.array(recorder.constants),
        np.array(registers, dtype=np.int64),
        np.array(partials, dtype=np.int64).reshape(-1, 3),
        np.array(factors, dtype=float),
        term_needs,
        partial_needs,
    )


class _Recorder:
    """Turns expressions into instructions, reusing whatever has been computed before."""

    def __init__(self, symbols: list[sympy.Symbol]) -> None:
        self.code = [(int(Op.INPUT), index, 0, 0) for index in range(len(symbols))]
        self.constants = [0.0] * len(symbols)
        self.needs: list[frozenset[int]] = [frozenset()] * len(symbols)
        self._symbols = {symbol: index for index, symbol in enumerate(symbols)}
        self._known: dict[tuple[Op, tuple[int, ...], float], int] = {}

    def register(self, expression: sympy.Expr) -> int:
        if expression.is_Symbol:
            return self._symbols[expression]
        if expression.is_number:
            return self._emit(Op.CONSTANT, constant=float(expression))
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 1:
            return self._fold(Op.MUL, [self.register(expression.base)] * int(expression.exp))
        name = type(expression).__name__.upper()
        if name not in Op.__members__:
            raise ValueError(f"The function {type(expression).__name__} cannot be used in a library term.")
        operands = [self.register(argument) for argument in expression.args]
        return self._fold(Op[name], operands) if len(operands) > 1 else self._emit(Op[name], *operands)

    def _fold(self, op: Op, operands: list[int]) -> int:
        return reduce(lambda left, right: self._emit(op, left, right), operands)

    def _emit(self, op: Op, *operands: int, constant: float = 0.0) -> int:
        register = self._known.setdefault((op, operands, constant), len(self.code))
        if register == len(self.code):
            left, right, *_ = (*operands, 0, 0)
            self.code.append((int(op), register, left, right))
            self.constants.append(constant)
            self.needs.append(frozenset([register]).union(*(self.needs[operand] for operand in operands)))
        return register
