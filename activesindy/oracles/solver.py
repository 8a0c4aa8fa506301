"""Integration with torchdiffeq, restarted at each switch of the inputs and stopped promptly if it runs away."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torchdiffeq import odeint

from activesindy.data.arrays import Floats
from activesindy.oracles.piecewise import is_instant, stretches
from activesindy.oracles.slopes import Slope

METHODS: dict[str, dict[str, Any]] = {
    "lsoda": {"method": "scipy_solver", "options": {"solver": "LSODA"}},
    # The default norm averages over the batch, which lets calm runs hide the error of a wild one.
    "dopri5": {"method": "dopri5", "options": {"norm": lambda error: error.abs().max()}},
}

BLOW_UP = 1e30
"""A state this many times larger than the start, or than 1, has blown up."""

PATIENCE = 3000
"""A solver that covers less than a thousandth of a stretch in this many evaluations for each state has stalled."""


def integrate(slope: Slope, starts: Floats, times: Floats, controls: Floats, method: str, tolerance: float) -> Floats:
    """Solve from starts (batch, n_states) at times[0], under held inputs (batch, n_times, n_controls).

    Returns:
        (batch, n_times, n_states).
    """
    states = np.repeat(starts[None], len(times), axis=0)
    floor = 1e-3 * tolerance * _typical_size(starts)
    ceiling = BLOW_UP * max(np.abs(starts).max(), 1.0)
    for first, last in stretches(controls):
        rows = slice(first, last + 1)
        if is_instant(times[first], times[last]):
            states[rows] = states[first]
            continue
        watched = _Watched(slope, controls[:, first], ceiling, times[first], times[last] - times[first])
        states[rows] = _solve(watched, states[first], times[rows], method, tolerance, floor)
    return states.swapaxes(0, 1)


def _typical_size(starts: Floats) -> Floats:
    """A size for each state in its own units, so that the absolute tolerance suits nanomolar states too."""
    size: Floats = np.abs(starts).max(axis=0)
    return np.where(size > 0, size, size[size > 0].min(initial=1e-3))


@dataclass
class _Watched:
    """The slope over one stretch, as torchdiffeq calls it. Left alone, a solver would chase a blow-up for minutes."""

    slope: Slope
    inputs: Floats
    ceiling: float
    milestone: float
    span: float
    evaluations: int = 0
    time: float = field(init=False)
    states: Floats = field(init=False)

    def __call__(self, t: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        self.time, self.states = t.item(), y.numpy()
        # On small arrays, a dot product is the cheapest way to notice a huge value or a NaN.
        if not math.sqrt(np.vdot(self.states, self.states)) < self.ceiling:
            raise self.failure("blew up")
        derivatives = self.slope(self.time, self.states, self.inputs)
        if not math.isfinite(np.vdot(derivatives, derivatives)):
            self.states = self.states[[np.abs(derivatives).max(axis=1).argmax()]]
            raise self.failure("has no finite derivative")
        self.evaluations += 1
        if self.evaluations % (PATIENCE * self.states.shape[1]) == 0:
            if self.time - self.milestone < 1e-3 * self.span:
                raise self.failure("stalled")
            self.milestone = self.time
        return torch.from_numpy(derivatives)

    def failure(self, what: str) -> RuntimeError:
        worst = ", ".join(f"{value:.3g}" for value in self.states[np.abs(self.states).max(axis=1).argmax()])
        return RuntimeError(
            f"The simulation {what} near t = {self.time:.6g}, in the state ({worst}). Check the equations, narrow "
            "the starts and inputs, or shorten the run. A batch of stiff runs needs method='lsoda'."
        )


def _solve(watched: _Watched, starts: Floats, times: Floats, method: str, tolerance: float, floor: Floats) -> Floats:
    with torch.no_grad(), np.errstate(all="ignore"):
        try:
            solution: Floats = odeint(
                watched, torch.tensor(starts), torch.tensor(times), rtol=tolerance, atol=floor, **METHODS[method]
            ).numpy()
        except AssertionError as error:
            if "underflow in dt" not in str(error):  # Any other assertion is the user's own.
                raise
            raise watched.failure("blew up") from error
    if len(solution) < len(times):
        raise watched.failure("stalled")
    return solution
