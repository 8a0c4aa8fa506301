"""Compiled Runge–Kutta steps of ẋ = Θ(x, u)ξ and their exact derivatives.

Rows are worked on `LANES` at a time, with the lane as the last axis. That spreads the cost of
interpreting the tape over many rows, and lets every inner loop use vector instructions.
"""

from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.compiling import compiled
from activesindy.equations.tape import Op

LANES = 64
_NODES = (0.0, 0.5, 0.5, 1.0)
_WEIGHTS = (1 / 6, 1 / 3, 1 / 3, 1 / 6)


class Program(NamedTuple):
    """Some instructions of a tape, and outputs that are weighted sums of the registers they fill."""

    code: Ints  # (n_instructions, 4), as in `Tape.code`
    constants: Floats  # (n_registers,)
    outputs: Ints  # (n_summands,), the output that each summand goes to
    registers: Ints  # (n_summands,)
    weights: Floats  # (n_summands,)


@compiled
def _apply(op: int, left: float, right: float) -> float:
    if op == Op.POW:
        return float(np.power(left, right))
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
    """Run the program on the variables in the first rows of `memory`."""
    code, constants, outputs, registers, weights = program
    for line in range(len(code)):
        op, target, left, right = code[line, 0], code[line, 1], code[line, 2], code[line, 3]
        if op == Op.MUL:
            for lane in range(lanes):
                memory[target, lane] = memory[left, lane] * memory[right, lane]
        elif op == Op.ADD:
            for lane in range(lanes):
                memory[target, lane] = memory[left, lane] + memory[right, lane]
        elif op == Op.CONSTANT:
            for lane in range(lanes):
                memory[target, lane] = constants[target]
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
def _gather(table: Floats, rows: Ints, into: Floats) -> None:
    for lane in range(len(rows)):
        for column in range(table.shape[1]):
            into[column, lane] = table[rows[lane], column]


@compiled
def _scatter(source: Floats, rows: Ints, table: Floats) -> None:
    for lane in range(len(rows)):
        for column in range(table.shape[1]):
            table[rows[lane], column] = source[column, lane]


@compiled
def evaluate(program: Program, variables: Floats, n_outputs: int) -> Floats:
    """The program's outputs (n_rows, n_outputs) at variables (n_rows, n_variables)."""
    table = np.empty((len(variables), n_outputs))
    memory, out = np.empty((len(program.constants), LANES)), np.empty((n_outputs, LANES))
    for first in range(0, len(variables), LANES):
        rows = np.arange(first, min(first + LANES, len(variables)))
        _gather(variables, rows, memory)
        execute(program, memory, out, len(rows))
        _scatter(out, rows, table)
    return table


@compiled
def _march(slope: Program, memory: Floats, step: Floats, n_steps: np.int64, visited: Floats) -> None:
    """Advance the states in `memory` by RK4. `visited` (stages, n_states, LANES) keeps the last stages' states."""
    n_states, lanes = visited.shape[1], len(step)
    work = np.zeros((3, n_states, LANES))
    base, total, rate = work[0], work[1], work[2]
    for count in range(4 * n_steps):
        stage, slot = count % 4, count % len(visited)
        for i in range(n_states):
            if stage == 0:
                for lane in range(lanes):
                    base[i, lane] = total[i, lane] = memory[i, lane]
            for lane in range(lanes):
                visited[slot, i, lane] = memory[i, lane]
        execute(slope, memory, rate, lanes)
        weight, node = _WEIGHTS[stage], _NODES[(stage + 1) % 4]
        for i in range(n_states):
            for lane in range(lanes):
                total[i, lane] += weight * step[lane] * rate[i, lane]
            if stage == 3:
                for lane in range(lanes):
                    memory[i, lane] = total[i, lane]
            else:
                for lane in range(lanes):
                    memory[i, lane] = base[i, lane] + node * step[lane] * rate[i, lane]


@compiled
def _integrate(slope: Program, variables: Floats, spans: Floats, rows: Ints, n_steps: np.int64, ends: Floats) -> None:
    memory, visited = np.empty((len(slope.constants), LANES)), np.empty((1, ends.shape[1], LANES))
    step = np.empty(LANES)
    for first in range(0, len(rows), LANES):
        chunk = rows[first : first + LANES]
        for lane in range(len(chunk)):
            step[lane] = spans[chunk[lane]] / n_steps
        _gather(variables, chunk, memory)
        _march(slope, memory, step[: len(chunk)], n_steps, visited)
        _scatter(memory, chunk, ends)


@compiled
def advance(
    slope: Program, jacobian: Program, variables: Floats, spans: Floats, tolerance: Floats, most_steps: int
) -> tuple[Floats, Ints]:
    """Integrate each row over its span, doubling its steps until two answers agree within the tolerance.

    Returns the ends (n_rows, n_states) and the steps (n_rows,) that sufficed; NaN and 0 where none did.
    """
    n_rows, n = len(variables), len(tolerance)
    jacobians = evaluate(jacobian, variables, n * n)
    pace, pending, waiting = np.zeros(n_rows), np.empty(n_rows, np.int64), 0
    for row in range(n_rows):
        # The eigenvalues' size, in any units. Near an equilibrium the states agree even when a step is unstable.
        for i in range(n):
            for j in range(n):
                pace[row] += abs(jacobians[row, i * n + j] * jacobians[row, j * n + i])
        pace[row] = np.sqrt(pace[row]) * abs(spans[row]) if np.isfinite(pace[row]) else 0.0
        if np.isfinite(variables[row, 0]):
            pending[waiting] = row
            waiting += 1

    coarse, fine, ends = np.empty((n_rows, n)), np.empty((n_rows, n)), np.full((n_rows, n), np.nan)
    steps, n_steps = np.zeros(n_rows, np.int64), np.int64(1)  # A literal 1 would compile `_integrate` twice.
    _integrate(slope, variables, spans, pending[:waiting], n_steps, coarse)
    while waiting and n_steps <= most_steps:
        _integrate(slope, variables, spans, pending[:waiting], 2 * n_steps, fine)
        tried, waiting = waiting, 0
        for position in range(tried):
            row = pending[position]
            agrees = pace[row] <= 1.5 * n_steps
            for i in range(n):
                agrees &= abs(fine[row, i] - coarse[row, i]) <= tolerance[i]
            if agrees:
                steps[row] = n_steps
                for i in range(n):
                    ends[row, i] = fine[row, i] + (fine[row, i] - coarse[row, i]) / 15  # Richardson
            else:
                pending[waiting] = row
                waiting += 1
        coarse, fine, n_steps = fine, coarse, 2 * n_steps
    return ends, steps


@compiled
def rollout(
    slope: Program, jacobian: Program, start: Floats, spans: Floats, inputs: Floats, tolerance: Floats, most_steps: int
) -> tuple[Floats, Ints]:
    """Chain `advance`. Spans are (n_times - 1, batch), and inputs and the returned states (n_times, batch, ·)."""
    batch, n = start.shape
    states, steps = np.empty((len(inputs), batch, n)), np.empty(spans.shape, np.int64)
    variables, current = np.empty((batch, n + inputs.shape[2])), start
    for k in range(len(inputs)):
        for row in range(batch):
            for i in range(n):
                states[k, row, i] = variables[row, i] = current[row, i]
            for i in range(inputs.shape[2]):
                variables[row, n + i] = inputs[k, row, i]
        if k < len(spans):
            current, taken = advance(slope, jacobian, variables, spans[k], tolerance, most_steps)
            for row in range(batch):
                steps[k, row] = taken[row]
    return states, steps


@compiled
def _pull_back(
    jacobian: Program, columns: Ints, memory: Floats, step: Floats, visited: Floats, by_state: Floats, by_term: Floats
) -> None:
    """Run `_march` in reverse. `by_state` (n·n, LANES) and `by_term` (n·n_columns, LANES) receive the derivatives."""
    n, lanes = visited.shape[1], len(step)
    work = np.zeros((4, n * n, LANES))
    local, later, by_rate, by_stage = work[0], work[1], work[2], work[3]
    by_state[:] = 0.0
    by_term[:] = 0.0
    for i in range(n):
        by_state[i * n + i] = 1.0
    for count in range(len(visited) - 1, -1, -1):
        stage = count % 4
        for i in range(n):
            for lane in range(lanes):
                memory[i, lane] = visited[count, i, lane]
        execute(jacobian, memory, local, lanes)
        weight, node = _WEIGHTS[stage], _NODES[(stage + 1) % 4]
        for entry in range(n * n):
            if stage == 3:
                for lane in range(lanes):
                    later[entry, lane] = by_state[entry, lane]
            for lane in range(lanes):
                by_rate[entry, lane] = step[lane] * (weight * later[entry, lane] + node * by_stage[entry, lane])
                by_stage[entry, lane] = 0.0
        for i in range(n):
            for j in range(n):
                for k in range(n):
                    for lane in range(lanes):
                        by_stage[i * n + j, lane] += by_rate[i * n + k, lane] * local[k * n + j, lane]
                for lane in range(lanes):
                    by_state[i * n + j, lane] += by_stage[i * n + j, lane]
            for column in range(len(columns)):
                target, source, term = i * len(columns) + column, i * n + columns[column, 0], columns[column, 1]
                for lane in range(lanes):
                    by_term[target, lane] += by_rate[source, lane] * memory[term, lane]


@compiled
def differentiate(
    slope: Program, jacobian: Program, columns: Ints, variables: Floats, spans: Floats, steps: Ints, n: int
) -> tuple[Floats, Floats]:
    """Derivatives of each row's end by its start (n_rows, n·n) and by coefficients (n_rows, n·n_columns).

    Each of `columns` is a state and a term's register, which `jacobian` must fill. Rows of 0 steps get zeros.
    """
    transitions, effects = np.zeros((len(spans), n * n)), np.zeros((len(spans), n * len(columns)))
    memory, step = np.empty((len(slope.constants), LANES)), np.empty(LANES)
    by_state, by_term = np.empty((n * n, LANES)), np.empty((n * len(columns), LANES))
    n_steps, alike, remaining = np.int64(1), np.empty(len(steps), np.int64), True
    while remaining:
        count, remaining = 0, False
        for row in range(len(steps)):
            alike[count] = row
            count += steps[row] == n_steps
            remaining |= steps[row] > n_steps
        rows, visited = alike[:count], np.empty((4 * n_steps, n, LANES))
        for first in range(0, len(rows), LANES):
            chunk = rows[first : first + LANES]
            for lane in range(len(chunk)):
                step[lane] = spans[chunk[lane]] / n_steps
            _gather(variables, chunk, memory)
            _march(slope, memory, step[: len(chunk)], n_steps, visited)
            _pull_back(jacobian, columns, memory, step[: len(chunk)], visited, by_state, by_term)
            _scatter(by_state, chunk, transitions)
            _scatter(by_term, chunk, effects)
        n_steps *= 2
    return transitions, effects
