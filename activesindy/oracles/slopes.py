"""Right-hand sides, written as text or as a function, in the one form that the solver calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
import torch
from torch.overrides import TorchFunctionMode

from activesindy.data.arrays import Floats
from activesindy.oracles.wiring import formulas_of


@dataclass(frozen=True)
class Slope:
    """A right-hand side, and what is known of its dependence on time.

    Attributes:
        evaluate: Maps a time, states (batch, n_states) and inputs (batch, n_controls) to (batch, n_states).
        may_use_time: Whether it can change with time alone, which a solver that takes long steps would miss.
        landmarks: Times at which a pulse of any width may be centred, or begin or end.
    """

    evaluate: Callable[[float, Floats, Floats], Floats]
    may_use_time: bool = True
    landmarks: tuple[float, ...] = ()

    def from_time(self, clock: float) -> "Slope":
        """The same slope, with time counted from `clock`."""
        landmarks = tuple(time - clock for time in self.landmarks)
        return Slope(lambda t, states, inputs: self.evaluate(clock + t, states, inputs), self.may_use_time, landmarks)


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
    sides, clock, evaluate = formulas_of(tuple(str(side) for _, side in equations), tuple(names), constants)

    def slope(t: float, states: Floats, inputs: Floats) -> Floats:
        if len(states) == 1:  # Scalar arithmetic is several times faster than arrays of length one.
            return np.array([evaluate(t, *states[0], *inputs[0])], dtype=float)
        return np.stack(np.broadcast_arrays(states[:, 0], *evaluate(t, *states.T, *inputs.T))[1:], axis=1, dtype=float)

    return Slope(slope, any(side.has(clock) for side in sides), _zeros_in_time(sides, clock))


def _zeros_in_time(sides: list[sympy.Expr], clock: sympy.Symbol) -> tuple[float, ...]:
    """Where each part that is linear in time alone, such as the `t - 6` of a pulse or a step, passes through zero."""
    sums = {part for side in sides for part in side.atoms(sympy.Add) if part.free_symbols == {clock}}
    return tuple(float(-part.subs(clock, 0) / rate) for part in sums if (rate := part.diff(clock)).is_number and rate)


def slope_of_function(function: RightHandSide) -> Slope:
    """Call a function on one run at a time, so that it need not know about batches."""

    def one(t: float, state: Floats, inputs: Floats) -> Floats:
        arguments = (t, state, inputs) if len(inputs) else (t, state)
        tensors = [torch.tensor(argument, dtype=torch.float64) for argument in arguments]
        with _DoublePrecision():
            result = function(*tensors)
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
