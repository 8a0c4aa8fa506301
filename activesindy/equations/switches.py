"""Where equations jump: the conditions in `step`, comparisons and `piecewise`, and events."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import sympy
from sympy.core.function import Application

from activesindy.data.arrays import Floats
from activesindy.equations.expressions import as_condition, as_number, parse_with, piecewise, spell

MARGIN = 1e-13
"""Times that differ by this share are the same. Integrators stay so far clear of a switch, for fear of rounding."""

Solve = Callable[[Floats, Floats, Floats], Floats]
"""From a start (n_states,), times (n_times,) and controls (n_times, n_controls) to states (n_times, n_states)."""


class Event(NamedTuple):
    """A time at which some states, or only their rates, jump.

    Attributes:
        time: In terms of the inputs and constants.
        changes: The new value of some states, in terms of the old ones, the inputs and the constants.
        inclusive: Whether a reading at that very time is taken after it, as with `t >= 2`, or before, as with `t > 2`.
    """

    time: sympy.Expr
    changes: tuple[tuple[str, sympy.Expr], ...] = ()
    inclusive: bool = False

    @property
    def is_past(self) -> bool:
        """Whether it is known to lie before the start of every run."""
        return bool(self.time.is_number and (self.time <= 0 if self.inclusive else self.time < 0))

    def mapped(self, rewrite: Callable[[sympy.Expr], sympy.Expr]) -> Self:
        """The event with each of its expressions rewritten."""
        return self._replace(time=rewrite(self.time), changes=tuple((state, rewrite(x)) for state, x in self.changes))

    @classmethod
    def of(
        cls, trigger: sympy.Basic, changes: Mapping[str, sympy.Expr], time: sympy.Symbol, states: Collection[str]
    ) -> Self:
        """The event that happens when a condition turns true. The time alone must be able to turn it, and only once."""
        parts = sympy.And.make_args(as_condition(trigger).to_nnf(simplify=False))
        timed = [part for part in parts if part.has(time, *map(sympy.Symbol, states))]
        moments = {part: _moment(part.lhs - part.rhs, time, states) for part in timed if part.is_Relational}
        openings = [part for part, moment in moments.items() if moment is not None and not _closes(part, time)]
        if len(moments) < len(timed) or None in moments.values() or len(openings) != 1:
            raise ValueError(f"its trigger {spell(as_number(trigger))} is not a time such as t >= 5")
        moment, others = moments[openings[0]], sympy.And(*(part for part in parts if part != openings[0]))
        guarded = ((state, piecewise(new, others, sympy.Symbol(state))) for state, new in changes.items())
        at_once = tuple((state, new.xreplace({time: moment})) for state, new in guarded)
        return cls(moment, at_once, openings[0].rel_op in (">=", "<=", "=="))


def parse_events(
    events: Mapping[str, Mapping[str, str]],
    states: Sequence[str],
    inputs: Sequence[str],
    constants: Mapping[str, object],
) -> tuple[Event, ...]:
    """Read events as a `Mechanism` takes them."""
    found, variables = [], (*states, *inputs)
    for trigger, changes in events.items():
        if unknown := [state for state in changes if state not in states]:
            raise ValueError(f"The event at {trigger} changes {unknown[0]!r}, but the states are {', '.join(states)}.")
        news = {state: parse_with(str(text), variables, constants) for state, text in changes.items()}
        condition = parse_with(trigger, variables, constants)
        try:
            found.append(event := Event.of(condition, news, sympy.Symbol("t"), states))
        except ValueError as error:
            raise ValueError(f"The event at {trigger} is not supported, since {error}.") from None
        if event.is_past:
            raise ValueError(f"The event at {trigger} never happens, since runs begin at 0. Use starts, or t > 0.")
    return tuple(found)


def _closes(relation: sympy.Rel, time: sympy.Symbol) -> bool:
    """Whether it holds until its time, and not from then on."""
    if isinstance(relation, sympy.Eq | sympy.Ne):
        return isinstance(relation, sympy.Ne)
    if not (rate := (relation.gts - relation.lts).diff(time)).is_number:
        raise ValueError(f"its trigger multiplies the time by {spell(rate)}")
    return bool(rate < 0)


def conditions(expression: sympy.Basic) -> list[sympy.Expr]:
    """The quantities at whose zeros an expression may jump."""
    steps, relations = expression.atoms(sympy.Heaviside), expression.atoms(sympy.Rel)
    found = {step.args[0] for step in steps} | {relation.lhs - relation.rhs for relation in relations}
    return sorted(found, key=sympy.default_sort_key)


@lru_cache(maxsize=4096)
def switching_times(expression: sympy.Expr, time: sympy.Symbol, states: tuple[str, ...]) -> tuple[sympy.Expr, ...]:
    """The times at which an expression jumps whatever the states are, in terms of the inputs and constants."""
    # A sign is no threshold, since dry friction slides along it.
    signed = sorted((each.args[0] for each in expression.atoms(sympy.sign)), key=sympy.default_sort_key)
    moments = (_moment(each, time, states) for each in (*conditions(expression), *signed))
    return tuple(moment for moment in moments if moment is not None)


@lru_cache(maxsize=4096)
def thresholds(expression: sympy.Expr, time: sympy.Symbol, states: tuple[str, ...]) -> tuple[sympy.Expr, ...]:
    """The conditions of an expression that can change within an interval, at times that only an integrator finds."""
    moving = (each for each in conditions(expression) if each.has(time, *map(sympy.Symbol, states)))
    return tuple(each for each in moving if _moment(each, time, states) is None)


def _moment(condition: sympy.Expr, time: sympy.Symbol, states: Collection[str]) -> sympy.Expr | None:
    """When a condition is zero, if it is linear in the time and free of the states."""
    if condition.has(*map(sympy.Symbol, states)) or any(part.has(time) for part in condition.atoms(Application)):
        return None
    rate = condition.diff(time)
    return None if rate == 0 or rate.has(time) else -condition.xreplace({time: sympy.S.Zero}) / rate


def through_switches(
    solve: Solve,
    jump: Callable[[Event, Floats, Floats], Floats],
    switches: Sequence[Event],
    moments: Floats,
    start: Floats,
    times: Floats,
    controls: Floats,
) -> Floats:
    """Solve one run from switch to switch: (n_times, n_states).

    Args:
        solve: A solver for smooth equations.
        jump: The states after an event, from those before it and the inputs.
        switches: The events, and where the rates jump.
        moments: (n_times, n_switches), the time of each under the inputs of each row.
        start: (n_states,).
        times: (n_times,), increasing.
        controls: (n_times, n_controls).
    """
    begin, end, moments = times[:-1, None], times[1:, None], moments[:-1]
    for edge in (begin, end):
        moments = np.where(np.isclose(moments, edge, rtol=MARGIN, atol=0), edge, moments)
    inclusive = [each.inclusive for each in switches]
    due = np.where(inclusive, (begin < moments) & (moments <= end), (begin <= moments) & (moments < end))
    grid = np.union1d(times, moments[due])
    held, states = controls[np.searchsorted(times, grid, side="right") - 1], np.full((len(grid), len(start)), np.nan)
    stops = sorted((moments[row, index], not inclusive[index], index, row) for row, index in np.argwhere(due))
    states[0], state, first = start, start, 0
    for moment, exclusive, index, row in [*stops, (grid[-1], True, None, 0)]:
        if (last := int(np.searchsorted(grid, moment))) > first and np.isfinite(state).all():
            inner = grid[first : last + 1].copy()
            inner[[0, -1]] += np.maximum(MARGIN / 2 * np.abs(inner[[0, -1]]), np.finfo(float).tiny) * [1, -1]
            states[first + 1 : last + 1] = (
                solve(state, inner, held[first : last + 1])[1:] if inner[0] < inner[-1] else state
            )
            state, first = states[last].copy(), last
        if index is not None and switches[index].changes and last == first:
            state = jump(switches[index], state, controls[row])
            states[last] = states[last] if exclusive else state
    return states[np.searchsorted(grid, times)]


def without_gradient(
    rates: Iterable[sympy.Expr], sides: Iterable[sympy.Expr], moving: Collection[str], events: Iterable[Event] = ()
) -> dict[str, sympy.Expr]:
    """The names that stand in conditions, but in none that a run passes through, each with such a condition.

    A small change in one of them changes nothing, and a large one makes the readings jump.

    Args:
        rates: The terms of the equations.
        sides: The outputs, starts and the like.
        moving: The states and the time.
        events: Those of the equations.
    """
    inner = conditions(sympy.Tuple(*rates))
    passed = [each for each in inner if each.has(*map(sympy.Symbol, moving))] + [event.time for event in events]
    felt, every = sympy.Tuple(*passed).free_symbols, [*inner, *conditions(sympy.Tuple(*sides))]
    return {symbol.name: each for each in every for symbol in each.free_symbols - felt}
