"""One careful solution of a model's equations, stiff or divergent ones included."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import sympy
from numpy.typing import ArrayLike
from scipy.integrate import LSODA

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.staircase import Staircase
from activesindy.equations import explicit, pieces
from activesindy.equations.delays import felt
from activesindy.equations.equilibration import earlier_inputs, steady_starts
from activesindy.equations.flow import VectorField
from activesindy.equations.rest import at_rest, with_hidden
from activesindy.equations.smooth import MOST_STEPS
from activesindy.equations.switches import Event, through_switches

Inputs = ArrayLike | Callable[[float], ArrayLike]

_TOLERANCE = 1e-9
_STEADY_TOLERANCE = 1e-6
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
"""That of the coarser of two compiled solutions of an interval. Their extrapolation is some hundred times closer."""


def integrate(
    field: VectorField, start: ArrayLike, times: ArrayLike, controls: Inputs | None, sizes: Floats, age: float = 0.0
) -> Floats:
    """Solve ẋ = field: (n_samples, n_states).

    `sizes` (n_states,) are the states' usual magnitudes, and `age` is the equations' t at the first time.
    """
    states, at, held = prepare(field, start, times, controls, sizes)
    if field.structure.delays:
        return _late(field, states[0], Staircase(at, held), controls, sizes, age)
    sizes, count, clock = _positive(np.maximum(sizes, np.abs(states[0]))), np.isfinite(at).sum(), at - at[0] + age
    field = _with_stiction(field, np.append(sizes, np.abs(held).max(axis=0)))

    def solve(begin: Floats, moments: Floats, levels: Floats) -> Floats:
        inputs = (lambda t: controls(t - age + at[0])) if callable(controls) else levels
        return _smoothly(field, begin, moments, inputs, sizes)

    def jump(event: Event, state: Floats, levels: Floats) -> Floats:
        return field.evaluate(field.structure.jump_tape(dict(event.changes)), field.arguments(np.append(state, levels)))

    switches = field.structure.switches, field.switching_times(field.arguments(np.hstack([states, held])[:count]))
    run = states[0], clock[:count], held[:count]
    states[:count] = through_switches(solve, jump, *switches, *run) if switches[0] else solve(*run)
    if count < len(at):
        last = field.arguments(np.append(states[-2], held[-2])[None], clock[-2])
        states[-1:] = pieces.advance(field, last, at[-1:], _STEADY_TOLERANCE * sizes, MOST_STEPS)[0]
    return _reported(states.clip(min=0) if field.structure.nonnegative else states, at)


def as_felt(field: VectorField, inputs: Staircase, times: Floats) -> tuple[VectorField, Staircase, Ints]:
    """Equations that have no dead times, and the `felt` inputs over some times under which they run as these do."""
    return VectorField(field.structure.unfolded, field.values), *felt(inputs, times, *sources(field))


def sources(field: VectorField) -> tuple[list[int], Floats]:
    """For each input that is felt, the one that is set and the dead time."""
    structure, times = field.structure, field.typical_dead_times
    late = {each.name: (each.input, time) for each, time in zip(structure.delays, times, strict=True)}
    pairs = [late.get(name, (name, 0.0)) for name in structure.unfolded.inputs]
    return [structure.inputs.index(name) for name, _ in pairs], np.array([time for _, time in pairs])


def _late(
    field: VectorField, start: Floats, given: Staircase, controls: Inputs | None, sizes: Floats, age: float
) -> Floats:
    """`integrate` with dead times. Before the first time the inputs are at rest."""
    (at, held), (places, lags) = given, sources(field)
    before = earlier_inputs(structure := field.structure, held[:1])[1][0]
    if any(each.found for each in structure.delays):
        readings = start[None, : len(start) - len(structure.hidden)]
        before = at_rest(field, readings, np.nan * held[:1], held[:1])[1][0]
    unfolded, (grid, levels), rows = as_felt(field, given.after(Staircase.always(before)), at)

    def smooth(t: float) -> list[float]:
        assert callable(controls)
        earlier = (np.ravel(controls(t - lag)) if t - lag >= at[0] else before for lag in lags)
        return [each[source] for each, source in zip(earlier, places, strict=True)]

    return integrate(unfolded, start, grid, smooth if callable(controls) else levels, sizes, age)[rows]


def begun(
    field: VectorField, variables: Floats, unset: Mask, sizes: Floats, equilibration: Floats | None = None
) -> Floats:
    """The first state (n_states,) of a run, in which the structure decides those that are `unset` (n_states,).

    Args:
        field: The equations.
        variables: (n_variables,), the states that are set, and the first inputs.
        unset: See above.
        sizes: (n_states,), the states' usual magnitudes.
        equilibration: That of a `Trajectory`.
    """
    arguments, n = field.arguments(variables)[None], len(sizes)
    own = None if equilibration is None else np.append(1.0, equilibration)[None]
    rested, inputs = earlier_inputs(field.structure, variables[None, n:], own)
    if not rested[0]:
        return np.asarray(field.started(arguments, unset)[0, :n])
    if np.isnan(steady := steady_starts(field, arguments, inputs, _STEADY_TOLERANCE * _positive(sizes))[0][0]).any():
        raise ValueError("The run begins at a steady state, but the equations reach none from their starts.")
    return np.where(unset, steady, variables[:n])


def _positive(sizes: Floats) -> Floats:
    return np.where(sizes == 0, 1.0, sizes)


def _smoothly(
    field: VectorField, start: Floats, times: Floats, inputs: Floats | Callable[[float], ArrayLike], sizes: Floats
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


def iterate(field: VectorField, start: ArrayLike, times: ArrayLike, controls: Inputs | None) -> Floats:
    """Repeat x ← field(x): (n_samples, n_states)."""
    states, at, held = prepare(field, start, times, controls, np.ones(len(field.basis.states)))
    for step in range(1, len(at)):
        if not np.isfinite(following := field.slope(states[step - 1], held[step - 1])).all():
            break
        states[step] = following
    return _reported(states, at)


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


def prepare(
    field: VectorField, start: ArrayLike, times: ArrayLike, controls: Inputs | None, sizes: Floats
) -> tuple[Floats, Floats, Floats]:
    """Check the arguments. Returns the states with only the start filled in, the times, and the inputs at each."""
    names, inputs = field.basis.states, field.basis.inputs
    if np.asarray(times).dtype.kind in "mM":
        raise TypeError("times must be numbers in the equations' unit. A fit counts dates in seconds.")
    at = np.asarray(times, dtype=float)
    finite = at[:-1] if at.ndim == 1 and len(at) > 1 and at[-1] == np.inf and not field.structure.discrete else at
    if at.ndim != 1 or not len(at) or not np.isfinite(finite).all() or np.any(np.diff(at) <= 0):
        raise ValueError("times must be a list of finite numbers that increase. For a steady state, end it with inf.")
    if controls is None and inputs:
        raise ValueError(f"The equations have the inputs {', '.join(inputs)}, so simulate needs controls.")
    given = [np.ravel(controls(t)) for t in at.clip(max=finite[-1])] if callable(controls) else controls
    held = np.empty((len(at), 0)) if given is None else ordered(given, inputs, "controls")
    if held.ndim < 2:
        held = np.tile(held, (len(at), 1)) if held.size == len(inputs) else held.reshape(-1, 1)
    if held.shape != (len(at), len(inputs)) or not np.isfinite(held).all():
        raise ValueError(f"controls must be finite, with the shape {(len(at), len(inputs))}; it has {held.shape}.")
    if isinstance(start, Mapping) and field.structure.hidden:
        ordered(start, names[: -len(field.structure.hidden)], "start")
    start = with_hidden(field, start, held[0])
    unset = [name for name in field.structure.known_starts if isinstance(start, Mapping) and name not in start]
    stated = {**dict.fromkeys(unset, 0.0), **start} if isinstance(start, Mapping) else start
    first = np.atleast_1d(ordered(stated, names, "start"))
    if first.shape != (len(names),) or not np.isfinite(first).all():
        raise ValueError(f"start must be one finite number for each of {', '.join(names)}, not {start!r}.")
    states = np.full((len(at), len(names)), np.nan)
    if unset:
        first = begun(field, np.append(first, held[0]), np.isin(names, unset), sizes)
    states[0] = first
    return states, at, held


def ordered(values: Any, names: tuple[str, ...], what: str) -> Floats:
    """An array with the names along its last axis. Labelled values are taken by name."""
    by_name = isinstance(values, Mapping | pd.DataFrame) or (
        isinstance(values, pd.Series) and bool(values.index.isin(names).any())
    )
    if not by_name:
        return np.asarray(values, dtype=float)
    if missing := [name for name in names if name not in values]:
        raise ValueError(f"{what} has no value for {', '.join(missing)}.")
    return np.array([values[name] for name in names], dtype=np.float64).T


def _reported(states: Floats, times: Floats) -> Floats:
    if np.isnan(states[-1, 0]):
        last = times[np.isfinite(states[:, 0])][-1]
        cause = "has no steady state" if np.isinf(times[-1]) and last == times[-2] else "diverges"
        warnings.warn(f"The solution {cause} after t = {last:g}; later states are NaN.", RuntimeWarning, stacklevel=4)
    return states
