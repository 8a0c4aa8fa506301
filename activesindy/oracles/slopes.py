"""A simulator's equations, starts and sensors, written as text or as a function, in the form that it calls."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
import torch
from numpy.typing import ArrayLike
from torch.overrides import TorchFunctionMode

from activesindy.data.arrays import Floats, Ints
from activesindy.data.staircase import Staircase
from activesindy.equations.delays import Delay, felt
from activesindy.equations.expressions import DELAY, parse_with, spell
from activesindy.equations.switches import Event, conditions, parse_events, switching_times


@dataclass(frozen=True)
class Slope:
    """A right-hand side, and what is known of its dependence on time."""

    evaluate: Callable[[float, Floats, Floats], Floats]  # of t, x (batch, n_states) and u (batch, n_controls)
    may_use_time: bool = True  # whether it can change with time alone, which a solver that takes long steps would miss
    landmarks: tuple[float, ...] = ()  # times at which a pulse of any width may be centred, or begin or end
    branches: bool = False  # whether it has conditions, and so takes one run at a time

    def from_time(self, clock: float) -> "Slope":
        """The same slope, with time counted from `clock`."""
        landmarks = tuple(time - clock for time in self.landmarks)
        return replace(self, evaluate=lambda t, x, u: self.evaluate(clock + t, x, u), landmarks=landmarks)


RightHandSide = Callable[..., Any]
"""`f(t, x)`, or `f(t, x, u)` if there are inputs, on float64 tensors of shapes (), (n_states,) and (n_controls,)."""


@lru_cache(maxsize=128)
def slope_of_text(
    equations: tuple[tuple[str, str], ...], controls: tuple[str, ...], constants: tuple[tuple[str, float], ...]
) -> Slope:
    """Compile (state, right-hand side) pairs."""
    names = [state for state, _ in equations] + list(controls)
    if len(set(names)) < len(names):
        raise ValueError(f"States and controls need distinct names, but got {names}.")
    sides, clock, evaluate = _formulas_of(tuple(str(side) for _, side in equations), tuple(names), constants)

    def slope(t: float, states: Floats, inputs: Floats) -> Floats:
        if len(states) == 1:  # Scalar arithmetic is several times faster than arrays of length one.
            return np.array([evaluate(t, *states[0], *inputs[0])], dtype=float)
        return np.stack(np.broadcast_arrays(states[:, 0], *evaluate(t, *states.T, *inputs.T))[1:], axis=1, dtype=float)

    return Slope(
        slope, any(side.has(clock) for side in sides), _zeros_in_time(sides, clock), any(map(conditions, sides))
    )


def _zeros_in_time(sides: list[sympy.Expr], clock: sympy.Symbol) -> tuple[float, ...]:
    """Where each part that is linear in time alone, such as the `t - 6` of a pulse or a step, passes through zero."""
    sums = {part for side in sides for part in side.atoms(sympy.Add) if part.free_symbols == {clock}}
    return tuple(float(-part.subs(clock, 0) / rate) for part in sums if (rate := part.diff(clock)).is_number and rate)


def slope_of_function(function: RightHandSide) -> Slope:
    """Call a function on one run at a time, so that it need not know about batches."""

    def one(t: float, state: Floats, inputs: Floats) -> Floats:
        arguments = (t, state, inputs) if len(inputs) else (t, state)
        tensors = [torch.tensor(argument, dtype=torch.float64) for argument in arguments]
        try:
            with _DoublePrecision():
                result = function(*tensors)
        except IndexError as error:
            error.add_note(f"The right-hand side gets one state of shape {state.shape} at a time, and no batch.")
            raise
        derivative = torch.as_tensor(result, dtype=torch.float64).detach().numpy()
        if derivative.shape != state.shape:
            raise ValueError(f"The right-hand side must return shape {state.shape}, but returned {derivative.shape}.")
        return derivative

    return Slope(lambda t, states, inputs: np.array([one(t, *run) for run in zip(states, inputs, strict=True)]))


class _DoublePrecision(TorchFunctionMode):
    """Lets float32 weights meet float64 states. Rounding the states instead would stall the solver."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        in_place = name.endswith("_") or "out" in kwargs  # A copy would swallow the result.
        if not in_place and any(getattr(value, "dtype", None) is torch.float64 for value in (*args, *kwargs.values())):
            args, kwargs = map(_widened, args), {key: _widened(value) for key, value in kwargs.items()}
        return func(*args, **kwargs)


def _widened(value: object) -> object:
    return value.double() if isinstance(value, torch.Tensor) and value.dtype is torch.float32 else value


@dataclass(frozen=True)
class Wiring:
    """The formulas that join one kind of experiment to some equations."""

    states: tuple[str, ...]  # all that have an equation, with those that the experiment sets first
    controls: tuple[str, ...]  # the inputs
    constants: Mapping[str, float]  # the numbers that the formulas may use
    starts: tuple[str, ...]  # the start of each further state, in the inputs and the other starts
    sensors: tuple[str, ...]  # what each measured name reads: a state, or a formula in the states and inputs
    delays: tuple[Delay, ...] = ()  # the late inputs, which come after the others wherever levels are given

    @property
    def inputs(self) -> tuple[str, ...]:
        """All that are felt."""
        return (*self.controls, *(each.name for each in self.delays))

    @property
    def sources(self) -> list[int]:
        """The control that each of those follows."""
        return [*map(self.controls.index, (*self.controls, *(each.input for each in self.delays)))]

    def felt(self, controls: Staircase, times: Floats) -> tuple[Staircase, Ints]:
        """The `inputs` over some times (n_times,), with more rows where late ones step, and the rows of the times."""
        if not self.delays:
            return Staircase(times, controls.at(times)), np.arange(len(times))
        lags = np.append(np.zeros(len(self.controls)), [float(each.time) for each in self.delays])
        return felt(controls, times, self.sources, lags)

    def begin(self, start: Floats, levels: Floats) -> Floats:
        """The whole state (..., n_states), from the part that is set (..., n_set) and the first inputs."""
        rest = np.full((*start.shape[:-1], len(self.starts)), np.nan)
        for _ in self.starts:  # Each pass reaches the starts that depend on those of the last.
            rest = self._evaluate(self.starts, 0.0, start, rest, levels)
        return np.concatenate([start, rest], axis=-1)

    def read(self, times: Floats, states: Floats, controls: Floats) -> Floats:
        """The readings (..., n_times, n_measured) of states and controls (..., n_times, n)."""
        return self._evaluate(self.sensors, times, states, controls)

    def switches(self, equations: Iterable[str], events: Mapping[str, Mapping[str, str]]) -> tuple[Event, ...]:
        """Where the right-hand sides jump, as events that change nothing, and then the events."""
        sides, clock, _ = _formulas_of(tuple(map(str, equations)), self._names, tuple(self.constants.items()))
        moments = dict.fromkeys(each for side in sides for each in switching_times(side, clock, self.states))
        return (*map(Event, moments), *parse_events(events, self.states, self.controls, self.constants))

    def times_of(self, switches: Sequence[Event], controls: Floats) -> Floats:
        """(n_times, n_switches): when each happens under controls (n_times, n_controls)."""
        texts = tuple(spell(each.time) for each in switches)
        return self._evaluate(texts, 0.0, np.zeros((len(controls), len(self.states))), controls)

    def jump(self, event: Event, state: Floats, levels: Floats) -> Floats:
        """The state (n_states,) after an event."""
        changes = {name: spell(new) for name, new in event.changes}
        return self._evaluate(tuple(changes.get(name, name) for name in self.states), 0.0, state, levels)

    @property
    def _names(self) -> tuple[str, ...]:
        return self.states + self.inputs

    def _evaluate(self, texts: tuple[str, ...], times: ArrayLike, *variables: Floats) -> Floats:
        *_, evaluate = _formulas_of(texts, self._names, tuple(self.constants.items()))
        values = np.concatenate(variables, axis=-1)
        table = np.empty((*values.shape[:-1], len(texts)))
        with np.errstate(invalid="ignore", divide="ignore"):  # NumPy also computes the branches that are not taken.
            columns = evaluate(np.broadcast_to(times, table.shape[:-1]), *np.moveaxis(values, -1, 0))
        for place, column in enumerate(columns):
            table[..., place] = column
        return table


@lru_cache(maxsize=128)
def _formulas_of(
    texts: tuple[str, ...], names: tuple[str, ...], constants: tuple[tuple[str, float], ...]
) -> tuple[list[sympy.Expr], sympy.Symbol, Callable[..., Sequence[ArrayLike]]]:
    """Parsed texts, the symbol for their time, and a NumPy function of that time and then of each variable."""
    parsed = [sympy.Symbol(text) if text in names else parse_with(text, names, dict(constants)) for text in texts]
    parsed = [each.replace(DELAY, lambda *parts: sympy.Symbol(spell(DELAY(*parts)))) for each in parsed]
    clock = sympy.Dummy() if "t" in names else sympy.Symbol("t")  # A variable may have taken that name.
    return parsed, clock, sympy.lambdify([clock, *map(sympy.Symbol, names)], parsed, ["scipy", "numpy"], dummify=True)
