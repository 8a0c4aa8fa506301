"""Symbolic expressions and their derivatives as a list of instructions.

One compiled kernel interprets any tape, so new equations need no compilation.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.operations import Op


@dataclass(frozen=True, eq=False)
class Tape:
    """Each instruction fills one register from earlier ones. The first registers hold the arguments."""

    code: Ints  # (n_registers, 4): the operation, its own register and those of two operands
    numbers: Floats  # (n_registers,), the value of each number
    values: Ints  # (n_expressions,), the register of each expression
    partials: Ints  # (n_partials, 3): an expression, an argument, and the register of a summand of that derivative
    factors: Floats  # (n_partials,), what each of those registers is multiplied by
    needs: Mask  # (n_registers, n_registers), the instructions that each register depends on

    def filling(self, registers: Ints) -> Ints:
        """(n_instructions, 4): the part of the code that these registers need."""
        return np.compress(self.needs[registers].any(axis=0), self.code, axis=0)


@lru_cache(maxsize=256)
def record(expressions: tuple[sympy.Expr, ...], arguments: tuple[str, ...], varying: tuple[str, ...]) -> Tape:
    """The tape of some expressions, and of their derivatives by the arguments in `varying`."""
    recorder = _Recorder([sympy.Symbol(name) for name in arguments])
    values, partials, factors = [], [], []
    for index, expression in enumerate(expressions):
        values.append(recorder.register(expression))
        for name in sorted({symbol.name for symbol in expression.free_symbols}.intersection(varying)):
            for register, factor in recorder.derivative(expression, sympy.Symbol(name)).items():
                partials.append((index, arguments.index(name), register))
                factors.append(factor)
    needs = np.zeros((len(recorder.code),) * 2, dtype=bool)
    for row, needed in zip(needs, recorder.needs, strict=True):
        row[list(needed)] = True
    return Tape(
        np.array(recorder.code, dtype=np.int64),
        np.array(recorder.numbers),
        np.array(values, dtype=np.int64),
        np.array(partials, dtype=np.int64).reshape(-1, 3),
        np.array(factors, dtype=float),
        needs,
    )


class _Recorder:
    """Turns expressions into instructions, reusing whatever has been computed before."""

    def __init__(self, symbols: Sequence[sympy.Symbol]) -> None:
        self.code = [(int(Op.INPUT), index, 0, 0) for index in range(len(symbols))]
        self.numbers = [0.0] * len(symbols)
        self.needs: list[frozenset[int]] = [frozenset()] * len(symbols)
        self._registers: dict[sympy.Expr, int] = {symbol: index for index, symbol in enumerate(symbols)}
        self._known: dict[tuple[Op, tuple[int, ...], float], int] = {}
        self._one = self._number(1.0)

    def register(self, expression: sympy.Expr) -> int:
        if expression not in self._registers:
            self._registers[expression] = self._build(expression)
        return self._registers[expression]

    def derivative(self, expression: sympy.Expr, symbol: sympy.Symbol) -> dict[int, float]:
        """The chain rule, as registers with their factors. It is many times faster than SymPy's."""
        if expression == symbol:
            return {self._one: 1.0}
        total: dict[int, float] = defaultdict(float)
        if isinstance(expression, sympy.Piecewise):
            for chosen, branch in self._branches(expression):
                for register, weight in self.derivative(branch, symbol).items():
                    total[self._emit(Op.IF, chosen, register)] += weight
            return total
        for place, argument in enumerate(expression.args):
            if inner := self.derivative(argument, symbol):
                factor, outer = self._partial(expression, place)
                for register, weight in (inner if outer == self._one else self._summed(inner)).items():
                    total[self._product([outer, register])] += factor * weight
        return {register: factor for register, factor in total.items() if factor}

    def _partial(self, expression: sympy.Expr, place: int) -> tuple[float, int]:
        """A factor and a register: the derivative of an expression by one of its own arguments."""
        others = expression.args[:place] + expression.args[place + 1 :]
        if expression.is_Add:
            return 1.0, self._one
        if expression.is_Mul:
            factor = np.prod([float(other) for other in others if other.is_number])
            return float(factor), self._product([self.register(other) for other in others if not other.is_number])
        if expression.is_Pow:
            base, exponent = expression.args
            if place == 1:
                return 1.0, self._product([self.register(expression), self._emit(Op.ROOT_LOG, self.register(base))])
            if exponent.is_number:
                return float(exponent), self._power(base, exponent - 1)
            return 1.0, self._product([self.register(exponent), self._power(base, exponent - 1)])
        if isinstance(expression, sympy.Min | sympy.Max):
            # Of equal arguments, the first counts.
            chosen = [self._emit(Op.EQUAL, self.register(expression), self.register(each)) for each in expression.args]
            return 1.0, self._product([chosen[place], *map(self._not, chosen[:place])])
        flat = isinstance(expression, sympy.sign | sympy.Heaviside)
        factor, rest = (sympy.S.Zero if flat else expression.fdiff()).as_coeff_Mul()
        return float(factor), self.register(rest)

    def _build(self, expression: sympy.Expr) -> int:
        if expression.is_number:
            return self._number(float(expression))
        if expression.is_Pow:
            return self._power(*expression.args)
        if isinstance(expression, sympy.Heaviside):
            return self._emit(Op.AT_LEAST, self.register(expression.args[0]), self._number(0.0))
        if isinstance(expression, sympy.Piecewise):
            branches = self._branches(expression)
            return self._fold(Op.ADD, [self._emit(Op.IF, chosen, self.register(each)) for chosen, each in branches])
        name = type(expression).__name__.upper()
        if name == "DELAY":
            raise ValueError(f"{expression} can only stand in the equations and outputs of a Mechanism or Simulator.")
        if name not in Op.__members__:
            raise ValueError(f"The function {type(expression).__name__} cannot be used in an equation.")
        operands = [self.register(argument) for argument in expression.args]
        return self._fold(Op[name], operands) if len(operands) > 1 else self._emit(Op[name], *operands)

    def _branches(self, expression: sympy.Piecewise) -> list[tuple[int, sympy.Expr]]:
        """Each branch, after the register that is 1 where it is the first to hold."""
        holds = [self._truth(condition.to_nnf(simplify=False)) for _, condition in expression.args]
        return [
            (self._product([holds[place], *map(self._not, holds[:place])]), branch)
            for place, (branch, _) in enumerate(expression.args)
        ]

    def _truth(self, condition: sympy.Basic) -> int:
        """The register that is 1 where a condition holds, and 0 elsewhere."""
        if isinstance(condition, sympy.And | sympy.Or):
            return self._fold(
                Op.MUL if isinstance(condition, sympy.And) else Op.MAX, [*map(self._truth, condition.args)]
            )
        if isinstance(condition, sympy.Ne | sympy.Lt | sympy.Gt):
            return self._not(self._truth(condition.negated))
        if isinstance(condition, sympy.Eq):
            return self._emit(Op.EQUAL, *map(self.register, condition.args))
        if isinstance(condition, sympy.Le | sympy.Ge):
            return self._emit(Op.AT_LEAST, self.register(condition.gts), self.register(condition.lts))
        return self._number(float(bool(condition)))

    def _not(self, register: int) -> int:
        return self._emit(Op.EQUAL, register, self._number(0.0))

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> int:
        if not (exponent.is_number and float(exponent).is_integer()):
            return self._emit(Op.ROOT, self.register(base), self.register(exponent))
        product = self._product([self.register(base)] * abs(int(exponent)))
        return self._emit(Op.DIVIDE, self._one, product) if exponent < 0 else product

    def _summed(self, summands: dict[int, float]) -> dict[int, float]:
        """The same sum in one register."""
        if len(summands) == 1:
            return summands
        parts = [self._product([self._number(factor), register]) for register, factor in summands.items()]
        return {self._fold(Op.ADD, parts): 1.0}

    def _product(self, operands: list[int]) -> int:
        return self._fold(Op.MUL, [operand for operand in operands if operand != self._one] or [self._one])

    def _fold(self, op: Op, operands: list[int]) -> int:
        return reduce(lambda left, right: self._emit(op, *sorted((left, right))), operands)

    def _number(self, value: float) -> int:
        return self._emit(Op.NUMBER, number=value)

    def _emit(self, op: Op, *operands: int, number: float = 0.0) -> int:
        register = self._known.setdefault((op, operands, number), len(self.code))
        if register == len(self.code):
            left, right, *_ = (*operands, 0, 0)
            self.code.append((int(op), register, left, right))
            self.numbers.append(number)
            self.needs.append(frozenset([register]).union(*(self.needs[operand] for operand in operands)))
        return register
