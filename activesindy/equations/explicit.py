"""Compiled Runge–Kutta steps and their exact derivatives, for many rows at a time."""

from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.compiling import compiled
from activesindy.equations.operations import LANES, Program, evaluate, execute, gather, scatter

_NODES = (0.0, 0.5, 0.5, 1.0)
_WEIGHTS = (1 / 6, 1 / 3, 1 / 3, 1 / 6)
_STABLE = 1.5
"""The longest step, in units of the fastest time constant."""


class Rates(NamedTuple):
    """A right-hand side whose arguments begin with the states."""

    slope: Program
    jacobian: Program  # by the states, row by row
    clock: int  # the argument that holds the time
    relative: float  # the share of each state that an interval's error may have beyond its tolerance


class ParameterJacobian(NamedTuple):
    """The derivatives of a right-hand side by some parameters, as summands whose registers its Jacobian fills."""

    columns: Ints
    states: Ints
    registers: Ints
    weights: Floats


@compiled
def _march(system: Rates, memory: Floats, step: Floats, n_steps: np.int64, visited: Floats) -> None:
    """Advance the states in `memory` by RK4. `visited` (stages, n_states, LANES) keeps the last stages' states."""
    slope, clock, n_states, lanes = system.slope, system.clock, visited.shape[1], len(step)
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
        for lane in range(0 if stage % 2 else lanes):
            memory[clock, lane] += step[lane] / 2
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
def _integrate(system: Rates, arguments: Floats, spans: Floats, rows: Ints, n_steps: np.int64, ends: Floats) -> None:
    memory, visited = np.empty((len(system.slope.numbers), LANES)), np.empty((1, ends.shape[1], LANES))
    step = np.empty(LANES)
    for first in range(0, len(rows), LANES):
        chunk = rows[first : first + LANES]
        for lane in range(len(chunk)):
            step[lane] = spans[chunk[lane]] / n_steps
        gather(arguments, chunk, memory)
        _march(system, memory, step[: len(chunk)], n_steps, visited)
        scatter(memory, chunk, ends)


@compiled
def advance(system: Rates, arguments: Floats, spans: Floats, tolerance: Floats, most_steps: int) -> tuple[Floats, Ints]:
    """Integrate each row over its span, doubling its steps until two answers agree within the tolerance.

    Returns the ends (n_rows, n_states) and the steps (n_rows,) that sufficed; NaN and 0 where none did.
    """
    n_rows, n = len(arguments), len(tolerance)
    jacobians = evaluate(system.jacobian, arguments, n * n)
    pace, pending, waiting = np.zeros(n_rows), np.empty(n_rows, np.int64), 0
    for row in range(n_rows):
        # The eigenvalues' size, in any units. Near an equilibrium the states agree even when a step is unstable.
        for i in range(n):
            for j in range(n):
                pace[row] += abs(jacobians[row, i * n + j] * jacobians[row, j * n + i])
        pace[row] = np.sqrt(pace[row]) * abs(spans[row]) if np.isfinite(pace[row]) else 0.0
        if np.isfinite(arguments[row, 0]) and pace[row] <= _STABLE * most_steps:
            pending[waiting] = row
            waiting += 1

    coarse, fine, ends = np.empty((n_rows, n)), np.empty((n_rows, n)), np.full((n_rows, n), np.nan)
    steps, n_steps = np.zeros(n_rows, np.int64), np.int64(1)  # A literal 1 would compile `_integrate` twice.
    _integrate(system, arguments, spans, pending[:waiting], n_steps, coarse)
    while waiting and n_steps <= most_steps:
        _integrate(system, arguments, spans, pending[:waiting], 2 * n_steps, fine)
        tried, waiting = waiting, 0
        for position in range(tried):
            row = pending[position]
            agrees = pace[row] <= _STABLE * n_steps
            for i in range(n):
                agrees &= abs(fine[row, i] - coarse[row, i]) - system.relative * abs(fine[row, i]) <= tolerance[i]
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
def rollout(system: Rates, arguments: Floats, spans: Floats, tolerance: Floats, most_steps: int) -> Ints:
    """Chain `advance`: fill in the states of `arguments` (n_times, batch, n_arguments) after the first time.

    The spans and the returned steps are (n_times - 1, batch).
    """
    steps = np.empty(spans.shape, np.int64)
    for k in range(len(spans)):
        ends, taken = advance(system, arguments[k], spans[k], tolerance, most_steps)
        for row in range(len(ends)):
            steps[k, row] = taken[row]
            for i in range(len(tolerance)):
                arguments[k + 1, row, i] = ends[row, i]
    return steps


@compiled
def _sparse(program: Program, n_outputs: int) -> tuple[Program, Ints]:
    """The program without the outputs that have no summand, and the places of those that it keeps."""
    code, numbers, outputs, registers, weights = program
    kept, places, renumbered, count = np.empty(n_outputs, np.int64), np.full(n_outputs, -1), outputs.copy(), 0
    for summand, output in enumerate(outputs):
        if places[output] < 0:
            kept[count], places[output] = output, count
            count += 1
        renumbered[summand] = places[output]
    return Program(code, numbers, renumbered, registers, weights), kept[:count]


@compiled
def _pull_back(
    system: Rates,
    by_theta: ParameterJacobian,
    memory: Floats,
    step: Floats,
    visited: Floats,
    by_state: Floats,
    by_term: Floats,
) -> None:
    """Run `_march` in reverse. `by_state` (n·n, LANES) and `by_term` (n·n_columns, LANES) receive the derivatives.

    `memory` (4, n_registers, LANES) holds the arguments for each stage of a step. The first are as `_march` left them.
    """
    n, lanes, (columns, states, registers, weights) = visited.shape[1], len(step), by_theta
    (jacobian, entries), clock, width = _sparse(system.jacobian, n * n), system.clock, len(by_term) // n
    local, by_rate = np.zeros((4, len(entries), LANES)), np.zeros((4, n, LANES))
    by_stage, total = np.zeros((n, LANES)), np.zeros((n, LANES))
    by_state[:] = 0.0
    by_term[:] = 0.0
    for i in range(n):
        by_state[i * n + i] = 1.0
    for first in range(len(visited) - 4, -1, -4):
        for stage in range(3, -1, -1):
            for i in range(n):
                for lane in range(lanes):
                    memory[stage, i, lane] = visited[first + stage, i, lane]
            for lane in range(lanes):
                memory[stage, clock, lane] = memory[(stage + 1) % 4, clock, lane] - (1 - stage % 2) * step[lane] / 2
            execute(jacobian, memory[stage], local[stage], lanes)
        # Each state of the end is followed through a whole step, so that its derivatives stay in the cache.
        for i in range(n):
            total[:] = by_stage[:] = 0.0
            for stage in range(3, -1, -1):
                weight, node = _WEIGHTS[stage], _NODES[(stage + 1) % 4]
                for k in range(n):
                    for lane in range(lanes):
                        by_rate[stage, k, lane] = step[lane] * (
                            weight * by_state[i * n + k, lane] + node * by_stage[k, lane]
                        )
                        by_stage[k, lane] = 0.0
                for entry in range(len(entries)):
                    k, j = divmod(entries[entry], n)
                    for lane in range(lanes):
                        by_stage[j, lane] += by_rate[stage, k, lane] * local[stage, entry, lane]
                for j in range(n):
                    for lane in range(lanes):
                        total[j, lane] += by_stage[j, lane]
            for j in range(n):
                for lane in range(lanes):
                    by_state[i * n + j, lane] += total[j, lane]
            for summand in range(len(columns)):
                target, k, register, factor = (
                    i * width + columns[summand],
                    states[summand],
                    registers[summand],
                    weights[summand],
                )
                for lane in range(lanes):
                    by_term[target, lane] += factor * (
                        by_rate[0, k, lane] * memory[0, register, lane]
                        + by_rate[1, k, lane] * memory[1, register, lane]
                        + by_rate[2, k, lane] * memory[2, register, lane]
                        + by_rate[3, k, lane] * memory[3, register, lane]
                    )


@compiled
def differentiate(
    system: Rates, by_theta: ParameterJacobian, arguments: Floats, spans: Floats, steps: Ints, n: int, width: int
) -> tuple[Floats, Floats]:
    """Derivatives of each row's end by its start (n_rows, n·n) and by `width` parameters (n_rows, n·width).

    Rows with no steps get zeros.
    """
    transitions, sensitivities = np.zeros((len(spans), n * n)), np.zeros((len(spans), n * width))
    memory, step = np.empty((4, len(system.slope.numbers), LANES)), np.empty(LANES)
    by_state, by_term = np.empty((n * n, LANES)), np.empty((n * width, LANES))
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
            for stage in range(4):
                gather(arguments, chunk, memory[stage])
            _march(system, memory[0], step[: len(chunk)], n_steps, visited)
            _pull_back(system, by_theta, memory, step[: len(chunk)], visited, by_state, by_term)
            scatter(by_state, chunk, transitions)
            scatter(by_term, chunk, sensitivities)
        n_steps *= 2
    return transitions, sensitivities
