"""Dead times: inputs that act some time after they were set."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints
from activesindy.data.staircase import Staircase
from activesindy.equations.expressions import DELAY, spell

SLACK = 1e-12
"""A step that misses a row by this share of the time does so only by rounding."""


class Delay(NamedTuple):
    """An input that is felt late.

    Attributes:
        input: Its name.
        time: The dead time, a number or an expression in the constants.
        name: What the equations call the late input. That is the input's own name, unless they feel it at other times
            too.
        found: Whether a search added it, and not the user. Its time is then a constant of its own.
    """

    input: str
    time: sympy.Expr
    name: str
    found: bool = False

    @property
    def call(self) -> sympy.Expr:
        """The delayed input as users write it."""
        return DELAY(sympy.Symbol(self.input), self.time)


def delays_in(expressions: Iterable[sympy.Expr], inputs: Sequence[str], moving: Collection[str]) -> list[Delay]:
    """The delays that some expressions call for, each under a name of its own.

    Args:
        expressions: As they were parsed.
        inputs: The names that may be delayed.
        moving: The states and the time.
    """
    found = []
    for call in sorted(sympy.Tuple(*expressions).atoms(DELAY), key=sympy.default_sort_key):
        (subject, time), text = call.args, spell(call)
        if not (subject.is_Symbol and subject.name in inputs):
            raise ValueError(f"Only an input can have a dead time, and {spell(subject)} in {text} is not an input.")
        if varying := sorted(each.name for each in time.free_symbols if each.name in (*inputs, *moving)):
            raise ValueError(f"A dead time is a constant, but that in {text} depends on {varying[0]}.")
        if time.is_negative:
            raise ValueError(f"The dead time in {text} is negative.")
        found.append(Delay(subject.name, time, text))
    return found


def named(expression: sympy.Expr, delays: Iterable[Delay]) -> sympy.Expr:
    """The expression with the name of each delay in place of its call."""
    return expression.xreplace({each.call: sympy.Symbol(each.name) for each in delays})


def written(expression: sympy.Expr, delays: Iterable[Delay]) -> sympy.Expr:
    """The inverse of `named`."""
    return expression.xreplace({sympy.Symbol(each.name): each.call for each in delays})


def felt(inputs: Staircase, times: Floats, sources: Sequence[int], lags: Floats) -> tuple[Staircase, Ints]:
    """Some inputs as they are felt over a run, with a row wherever one of them steps, and the rows of its own times.

    Args:
        inputs: As they were set.
        times: (n_times,), increasing.
        sources: (k,), the input of each column.
        lags: (k,), its dead time.
    """
    slack = SLACK * np.abs(times[np.isfinite(times)]).max()
    moves = np.asarray(np.diff(inputs.levels, axis=-2).any(axis=tuple(range(inputs.levels.ndim - 2))))
    steps = np.unique(
        np.concatenate([inputs.times[1:][moves[:, k]] + lag for k, lag in zip(sources, lags, strict=True)])
    )
    steps = steps[(times[0] < steps) & (steps < times[-1]) & (np.diff(steps, prepend=-np.inf) > slack)]
    grid = np.union1d(times, steps[np.searchsorted(times, steps - slack) == np.searchsorted(times, steps + slack)])
    columns = [inputs.at(grid - lag + 2 * slack)[..., k] for k, lag in zip(sources, lags, strict=True)]
    return Staircase(grid, np.stack(columns, axis=-1)), np.searchsorted(grid, times)
