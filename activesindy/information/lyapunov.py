"""Lyapunov exponents of a model, and the Kolmogorov–Sinai entropy that they imply."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import expm

from activesindy.data.arrays import Floats
from activesindy.information.dynamics import Dynamics, Flow

_FEWEST_STEPS = 1000
_MOST_ENTRIES = 20_000_000
_TRANSIENT = 0.1


def lyapunov_exponents(
    dynamics: Dynamics, start: ArrayLike, duration: float, *, controls: Mapping[str, float] | None = None
) -> Floats:
    """The mean rates at which nearby runs diverge, per unit of time, by repeated QR factorisation along one run.

    Args:
        dynamics: A fitted `Model`, or equations such as `{"x": "y", "y": "-sin(x)"}`.
        start: (n_states,), a state from which the run reaches the attractor.
        duration: The length of the run, ideally hundreds of oscillations. The first tenth is not counted.
        controls: The level at which each input is held.

    Returns:
        (n_states,), largest first.
    """
    flow, begin = Flow.of(dynamics, controls), np.asarray(start, dtype=float)
    states = flow.field.basis.states
    if begin.shape != (len(states),) or not np.isfinite(begin).all():
        raise ValueError(f"start must give a finite value for each of {', '.join(states)}, but got {start!r}.")
    if not 0 < duration < math.inf:
        raise ValueError(f"duration must be a positive length of time, but got {duration!r}.")

    propagators = _propagators(flow, begin, duration)
    frame, growth = np.eye(len(states)), np.empty(propagators.shape[:2])
    for step, propagator in enumerate(propagators):
        frame, triangle = np.linalg.qr(propagator @ frame)
        growth[step] = triangle.diagonal()
    rates: Floats = np.log(np.abs(growth[int(_TRANSIENT * len(growth)) :])).mean(axis=0) * len(growth) / duration
    return np.sort(rates)[::-1]


def kolmogorov_sinai_entropy(
    dynamics: Dynamics, start: ArrayLike, duration: float, *, controls: Mapping[str, float] | None = None
) -> float:
    """The sum of the positive Lyapunov exponents, in nats per unit of time.

    By Pesin's identity this is the entropy of a typical attractor; in general it is an upper bound. A value near
    1/duration cannot be told from zero. The arguments are those of `lyapunov_exponents`.
    """
    return float(lyapunov_exponents(dynamics, start, duration, controls=controls).clip(min=0).sum())


def _propagators(flow: Flow, start: Floats, duration: float) -> Floats:
    """(n_steps, n_states, n_states): how each step of the run maps small deviations."""
    n_steps = _FEWEST_STEPS
    while True:
        states = flow.follow(start[None], np.linspace(0, duration, 2 * n_steps + 1))[0]
        scaled = flow.field.jacobian(states, flow.held(states.shape[:1])) * duration / n_steps
        if not (finite := np.isfinite(scaled).all(axis=(1, 2))).all():
            when = duration * finite.argmin() / (2 * n_steps)
            raise ValueError(
                f"The run diverges, or is too stiff to integrate, near time {when:.3g}. Try another start."
            )
        # A step may last about as long as the fastest local time scale.
        if (pace := np.abs(np.linalg.eigvals(scaled)).max()) <= 1:
            break
        n_steps = math.ceil(1.3 * pace * n_steps)
        if n_steps * max(len(start) ** 2, 20) > _MOST_ENTRIES:
            raise ValueError(
                f"Integrating these equations for {duration:g} takes {n_steps:,} steps. Lower the duration."
            )
    # The Magnus expansion to fourth order.
    before, middle, after = scaled[:-1:2], scaled[1::2], scaled[2::2]
    return np.asarray(expm((before + 4 * middle + after) / 6 + (after @ before - before @ after) / 12))
