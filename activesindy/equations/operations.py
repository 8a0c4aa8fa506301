"""The instructions of a tape, and the compiled interpreter that runs them.

Rows are worked on `LANES` at a time, with the lane as the last axis. That spreads the cost of
interpreting over many rows, and lets every inner loop use vector instructions.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.compiling import compiled

LANES = 64
_BLOCK = 32
"""A wide table is transposed so many columns at a time, which stay in the cache."""

Op = IntEnum(
    "Op",
    "INPUT NUMBER ADD MUL DIVIDE POW ROOT ROOT_LOG MIN MAX EQUAL AT_LEAST IF "
    "SIN COS TAN ATAN SINH COSH TANH EXP LOG SIGN ABS",
)
"""ROOT is a fractional power that is 0 below zero, so that an emptied tank stays empty. ROOT_LOG goes with it.
IF is its second operand where the first holds, and elsewhere 0, even if the second is undefined there."""


class Program(NamedTuple):
    """Some instructions of a tape, and outputs that are weighted sums of the registers they fill."""

    code: Ints  # (n_instructions, 4), as in `Tape.code`
    numbers: Floats  # (n_registers,)
    outputs: Ints  # (n_summands,), the output that each summand goes to
    registers: Ints  # (n_summands,)
    weights: Floats  # (n_summands,)


@compiled
def _apply(op: int, left: float, right: float) -> float:
    if op == Op.POW:
        return float(np.power(left, right))
    if op == Op.ROOT:
        return 0.0 if left <= 0 else float(np.sqrt(left) if right == 0.5 else np.power(left, right))
    if op == Op.ROOT_LOG:
        return 0.0 if left <= 0 else float(np.log(left))
    if op == Op.MIN:
        return float(np.minimum(left, right))
    if op == Op.MAX:
        return float(np.maximum(left, right))
    if op == Op.EQUAL:
        return 1.0 if left == right else 0.0
    if op == Op.AT_LEAST:
        return 1.0 if left >= right else 0.0
    if op == Op.IF:
        return right if left else 0.0
    if op == Op.SIN:
        return float(np.sin(left))
    if op == Op.COS:
        return float(np.cos(left))
    if op == Op.TAN:
        return float(np.tan(left))
    if op == Op.ATAN:
        return float(np.arctan(left))
    if op == Op.SINH:
        return float(np.sinh(left))
    if op == Op.COSH:
        return float(np.cosh(left))
    if op == Op.TANH:
        return float(np.tanh(left))
    if op == Op.EXP:
        return float(np.exp(left))
    if op == Op.LOG:
        return float(np.log(left))
    return float(np.sign(left)) if op == Op.SIGN else abs(left)


@compiled
def execute(program: Program, memory: Floats, out: Floats, lanes: int) -> None:
    """Run the program on the arguments in the first rows of `memory`."""
    code, numbers, outputs, registers, weights = program
    for line in range(len(code)):
        op, target, left, right = code[line, 0], code[line, 1], code[line, 2], code[line, 3]
        if op == Op.MUL:
            for lane in range(lanes):
                memory[target, lane] = memory[left, lane] * memory[right, lane]
        elif op == Op.ADD:
            for lane in range(lanes):
                memory[target, lane] = memory[left, lane] + memory[right, lane]
        elif op == Op.DIVIDE:
            for lane in range(lanes):
                memory[target, lane] = memory[left, lane] / memory[right, lane]
        elif op == Op.NUMBER:
            for lane in range(lanes):
                memory[target, lane] = numbers[target]
        else:
            for lane in range(lanes):
                memory[target, lane] = _apply(op, memory[left, lane], memory[right, lane])
    for output in range(len(out)):
        for lane in range(lanes):
            out[output, lane] = 0.0
    for summand in range(len(weights)):
        output, register, weight = outputs[summand], registers[summand], weights[summand]
        for lane in range(lanes):
            out[output, lane] += weight * memory[register, lane]


@compiled
def gather(table: Floats, rows: Ints, into: Floats) -> None:
    for lane in range(len(rows)):
        for column in range(table.shape[1]):
            into[column, lane] = table[rows[lane], column]


@compiled
def scatter(source: Floats, rows: Ints, table: Floats) -> None:
    for first in range(0, table.shape[1], _BLOCK):
        for lane in range(len(rows)):
            for column in range(first, min(first + _BLOCK, table.shape[1])):
                table[rows[lane], column] = source[column, lane]


@compiled
def evaluate(program: Program, arguments: Floats, n_outputs: int) -> Floats:
    """The program's outputs (n_rows, n_outputs) at arguments (n_rows, n_arguments)."""
    table = np.empty((len(arguments), n_outputs))
    memory, out = np.empty((len(program.numbers), LANES)), np.empty((n_outputs, LANES))
    for first in range(0, len(arguments), LANES):
        rows = np.arange(first, min(first + LANES, len(arguments)))
        gather(arguments, rows, memory)
        execute(program, memory, out, len(rows))
        scatter(out, rows, table)
    return table
