"""Right-hand sides, written as text or as a function, in the one form that the solver calls."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
import torch

from activesindy.data.arrays import Floats
from activesindy.equations.expressions import parse

Slope = Callable[[float, Floats, Floats], Floats]
"""Maps a time, states (batch, n_states) and inputs (batch, n_controls) to derivatives (batch, n_states)."""

RightHandSide = Callable[..., Any]
"""`f(t, x)`, or `f(t, x, u)` if there are inputs, on float64 tensors of shapes (), (n_states,) and (n_controls,)."""


@lru_cache(maxsize=128)
def slope_of_text(equations: tuple[tuple[str, str], ...], controls: tuple[str, ...]) -> Slope:
    """Compile (state, right-hand side) pairs. In them `t` is the time, unless a state or an input has that name."""
    names = [state for state, _ in equations] + list(controls)
    if len(set(names)) < len(names):
        raise ValueError(f"States and controls need distinct names, but got {names}.")
    clock = sympy.Dummy() if "t" in names else sympy.Symbol("t")
    sides = [parse(str(side), list(dict.fromkeys([*names, "t"]))) for _, side in equations]
    evaluate = sympy.lambdify([clock, *map(sympy.Symbol, names)], sides, ["scipy", "numpy"], dummify=True)

    def slope(t: float, states: Floats, inputs: Floats) -> Floats:
        if len(states) == 1:  # Scalar arithmetic is several times faster than arrays of length one.
            return np.array([evaluate(t, *states[0], *inputs[0])], dtype=float)
        return np.stack(np.broadcast_arrays(states[:, 0], *evaluate(t, *states.T, *inputs.T))[1:], axis=1, dtype=float)

    return slope


def slope_of_function(function: RightHandSide) -> Slope:
    """Call a function on one run at a time, so that it need not know about batches."""

    def one(t: float, state: Floats, inputs: Floats) -> Floats:
        arguments = (t, state, inputs) if len(inputs) else (t, state)
        result = function(*(torch.tensor(argument, dtype=torch.float64) for argument in arguments))
        derivative = torch.as_tensor(result, dtype=torch.float64).detach().numpy()
        if derivative.shape != state.shape:
            raise ValueError(f"The right-hand side must return shape {state.shape}, but returned {derivative.shape}.")
        return derivative

    return lambda t, states, inputs: np.array([one(t, *run) for run in zip(states, inputs, strict=True)])
