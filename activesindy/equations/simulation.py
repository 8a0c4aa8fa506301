"""An accurate solution of a model's equations for one run, which may be stiff or may diverge."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import sympy
from numpy.typing import ArrayLike
from scipy.integrate import LSODA

from activesindy.data.arrays import Floats, Ints
from activesindy.data.staircase import Staircase
from activesindy.equations import explicit, pieces
from activesindy.equations.delays import felt
from activesindy.equations.flow import VectorField
from activesindy.equations.initial import (
    STEADY_TOLERANCE,
    InputFunction,
    Inputs,
    initial_state,
    nonzero_sizes,
    sampled_inputs,
)
from activesindy.equations.smooth import MOST_STEPS
from activesindy.equations.switches import Event, through_switches

_TOLERANCE = 1e-9
_RAMP = 1e-7
"""The width over which a sign changes, against the size of its argument."""
_DIVERGENT = 1e12
"""A state this many times larger than any that was seen has diverged."""
_STALLED = 1e-9
"""A solver whose last thousand steps cover less than this share of its time is stuck at a singularity."""
_MANY_JUMPS = 32
"""With more steps of the inputs, restarting SciPy's solver at each would take most of the time."""
_BLOCK = 256
_COARSE_TOLERANCE = 1e-6
"""The tolerance of the coarser of two compiled solutions. Their extrapolation is about a hundred times closer."""


def integrate(
    field: VectorField, start: ArrayLike, times: ArrayLike, controls: Inputs | None, sizes: Floats, age: float = 0.0
) -> Floats:
    """Solve ẋ = field: (n_samples, n_states).

    `sizes` (n_states,) are the states' usual magnitudes, and `age` is the equations' t at the first time.
    """
    inputs, function = sampled_inputs(field, times, controls), controls if callable(controls) else None
    first, before = initial_state(field, start, inputs.levels[0], sizes)
    if not field.structure.delays:
        return _reported(_solution(field, first, inputs, function, sizes, age), inputs.times)
    unfolded, late, rows = as_felt(field, inputs.after(Staircase.always(before)), inputs.times)
    if function is not None:
        function = _delayed(field, function, inputs.times[0], before)
        late = sampled_inputs(unfolded, late.times, function)
    return _reported(_solution(unfolded, first, late, function, sizes, age), late.times)[rows]


def iterate(field: VectorField, start: ArrayLike, times: ArrayLike, controls: Inputs | None) -> Floats:
    """Repeat x ← field(x): (n_samples, n_states)."""
    (at, held), n = sampled_inputs(field, times, controls), len(field.basis.states)
    states = np.full((len(at), n), np.nan)
    states[0] = initial_state(field, start, held[0], np.ones(n))[0]
    for step in range(1, len(at)):
        if not np.isfinite(following := field.slope(states[step - 1], held[step - 1])).all():
            break
        states[step] = following
    return _reported(states, at)


def as_felt(field: VectorField, inputs: Staircase, times: Floats) -> tuple[VectorField, Staircase, Ints]:
    """Equations that have no dead times, and the `felt` inputs over some times under which they run as these do."""
    return VectorField(field.structure.unfolded, field.values), *felt(inputs, times, *sources(field))


def sources(field: VectorField) -> tuple[list[int], Floats]:
    """For each input that is felt, the one that is set and the dead time."""
    structure, times = field.structure, field.typical_dead_times
    late = {each.name: (each.input, time) for each, time in zip(structure.delays, times, strict=True)}
    pairs = [late.get(name, (name, 0.0)) for name in structure.unfolded.inputs]
    return [structure.inputs.index(name) for name, _ in pairs], np.array([time for _, time in pairs])


def _delayed(field: VectorField, inputs: InputFunction, first_time: float, before: Floats) -> InputFunction:
    """The inputs as they are felt after their dead times. Until the first time they were at the levels `before`."""
    places, lags = sources(field)

    def late(t: float) -> list[float]:
        earlier = (np.ravel(inputs(t - lag)) if t - lag >= first_time else before for lag in lags)
        return [each[source] for each, source in zip(earlier, places, strict=True)]

    return late


def _solution(
    field: VectorField, start: Floats, inputs: Staircase, function: InputFunction | None, sizes: Floats, age: float
) -> Floats:
    """(n_samples, n_states) without dead times. The `inputs` are held, unless they are samples of a `function`."""
    at, held = inputs
    states = np.full((len(at), len(start)), np.nan)
    states[0] = start
    sizes, count, clock = nonzero_sizes(np.maximum(sizes, np.abs(start))), np.isfinite(at).sum(), at - at[0] + age
    field = _with_stiction(field, np.append(sizes, np.abs(held).max(axis=0)))

    def solve(begin: Floats, moments: Floats, levels: Floats) -> Floats:
        return _smoothly(
            field, begin, moments, levels if function is None else lambda t: function(t - age + at[0]), sizes
        )

    def jump(event: Event, state: Floats, levels: Floats) -> Floats:
        return field.evaluate(field.structure.jump_tape(dict(event.changes)), field.arguments(np.append(state, levels)))

    switches = field.structure.switches, field.switching_times(field.arguments(np.hstack([states, held])[:count]))
    run = states[0], clock[:count], held[:count]
    states[:count] = through_switches(solve, jump, *switches, *run) if switches[0] else solve(*run)
    if count < len(at):
        last = field.arguments(np.append(states[-2], held[-2])[None], clock[-2])
        states[-1:] = pieces.advance(field, last, at[-1:], STEADY_TOLERANCE * sizes, MOST_STEPS)[0]
    return states.clip(min=0) if field.structure.nonnegative else states


def _smoothly(
    field: VectorField, start: Floats, times: Floats, inputs: Floats | InputFunction, sizes: Floats
) -> Floats:
    """(n_times, n_states): the solution where no switch lies, under held inputs (n_times, n_controls) or a function."""
    states = np.full((len(times), len(start)), np.nan)
    floor = 0.0 if field.structure.nonnegative else -np.inf
    states[0] = np.maximum(start, floor)
    # The solver restarts wherever the input may jump, so that it cannot step over a pulse.
    varying = callable(inputs) or field.basis.timed
    jumps = (
        np.arange(1, len(times) - 1) if varying else np.flatnonzero(np.diff(np.asarray(inputs)[:-1], axis=0).any(1)) + 1
    )
    edges, reached = np.unique(np.concatenate([[0], jumps, [len(times) - 1]])).tolist(), 0
    for first, last in pairwise(edges):
        if first >= reached and not varying and len(jumps) > _MANY_JUMPS:
            reached = first + _explicitly(field, states[first:], times[first:], np.asarray(inputs)[first:], sizes)
        if last <= reached:
            continue

        def slope(elapsed: float, state: Floats, first: int = first) -> Floats:
            now, state = times[first] + elapsed, np.maximum(state, floor)
            return field.slope(state, np.ravel(inputs(now)) if callable(inputs) else inputs[first], now)

        piece = slice(first, last + 1)
        if not _solve(slope, times[piece] - times[first], states[piece], sizes):
            break
    return states


def _explicitly(field: VectorField, states: Floats, times: Floats, inputs: Floats, sizes: Floats) -> int:
    """Fill some more rows of `states` after the first by compiled steps, as far as those succeed. Returns how many."""
    table = field.arguments(np.hstack([states[:_BLOCK], inputs[:_BLOCK]]), times[:_BLOCK])[:, None]
    steps = explicit.rollout(
        field.system, table, np.diff(times[:_BLOCK])[:, None], _COARSE_TOLERANCE * sizes, MOST_STEPS
    )
    states[:_BLOCK] = table[:, 0, : len(sizes)]
    return int(np.count_nonzero(steps))


def _with_stiction(field: VectorField, sizes: Floats) -> VectorField:
    """The field with each sign made a steep ramp, given the sizes (n_variables,) of the variables.

    Where dry friction holds a body, a true step would flip at every step of the solver. On the ramp it comes to rest.
    """
    basis = field.basis
    point = dict(zip(map(sympy.Symbol, basis.arguments), field.arguments(sizes, 1.0), strict=True))

    def ramp(argument: sympy.Expr) -> sympy.Expr:
        size = sum(abs(complex(part.subs(point))) for part in sympy.Add.make_args(argument))
        return sympy.tanh(argument / (_RAMP * size or 1.0))

    if not any(term.has(sympy.sign) for term in basis.terms):
        return field
    terms = tuple(term._replace(rate=term.rate.replace(sympy.sign, ramp)) for term in field.structure.terms)
    return VectorField(replace(field.structure, terms=terms), field.values)


def _solve(slope: Callable[[float, Floats], Floats], times: Floats, states: Floats, sizes: Floats) -> bool:
    """Fill `states` from its first row on, and say whether the end was reached."""
    solver = LSODA(slope, 0.0, states[0], times[-1], rtol=_TOLERANCE, atol=_TOLERANCE * 1e-3 * sizes)
    filled, steps, milestone = 1, 0, 0.0
    while filled < len(times):
        with warnings.catch_warnings(action="ignore"):  # A failure is reported as divergence.
            solver.step()
        steps += 1
        if steps % 1000 == 0:
            if solver.t - milestone < _STALLED * times[-1] and milestone > 0:
                return False
            milestone = solver.t
        if solver.status == "failed" or not np.all(np.abs(solver.y) < _DIVERGENT * sizes):
            return False
        if (reached := int(np.searchsorted(times, solver.t, side="right"))) > filled:
            states[filled:reached] = solver.dense_output()(times[filled:reached]).T
            filled = reached
    return True


def _reported(states: Floats, times: Floats) -> Floats:
    if np.isnan(states[-1, 0]):
        last = times[np.isfinite(states[:, 0])][-1]
        cause = "has no steady state" if np.isinf(times[-1]) and last == times[-2] else "diverges"
        warnings.warn(f"The solution {cause} after t = {last:g}; later states are NaN.", RuntimeWarning, stacklevel=4)
    return states
