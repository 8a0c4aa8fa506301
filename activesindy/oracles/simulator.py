"""A simulated rig, from equations as text or from a right-hand side."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment, Oracle
from activesindy.oracles.noise import Errors, Noisy
from activesindy.oracles.piecewise import timeline
from activesindy.oracles.slopes import RightHandSide, Slope, slope_of_function, slope_of_text
from activesindy.oracles.solver import METHODS, integrate


@dataclass(frozen=True, eq=False)
class Simulator:
    """An oracle that integrates known equations, and adds the errors of a real rig.

    The errors depend on the seed and the experiment's id alone. Each is Gaussian, with a standard deviation given as
    one number, one for each column, or a mapping by name. Wrap it in `Uniform` for errors spread evenly instead.
    A run that blows up raises a RuntimeError, which a campaign records as a failed experiment.

    Attributes:
        dynamics: Equations such as `{"x": "y", "y": "-sin(x) + u"}`, in which `t` is the time. Or a function
            `f(t, x)`, or `f(t, x, u)` if there are inputs, that maps float64 tensors of shapes (), (n_states,) and
            (n_controls,) to n_states derivatives.
        controls: The names of the inputs that the equations use. A function needs none.
        noise: The error of the sensors, in the units of the states.
        start_noise: How far the start is missed.
        input_noise: How far each level of the inputs is missed.
        seed: Picks the errors.
        method: "lsoda" copes with stiffness and is the faster for one run. "dopri5" solves a whole batch at once.
            By default, each is used where it is the faster.
        tolerance: The solver's relative tolerance.
    """

    dynamics: Mapping[str, str] | RightHandSide
    controls: Sequence[str] = ()
    _: KW_ONLY
    noise: Errors = 0.0
    start_noise: Errors = 0.0
    input_noise: Errors = 0.0
    seed: int = 0
    method: Literal["lsoda", "dopri5"] | None = None
    tolerance: float = 1e-8

    def __post_init__(self) -> None:
        if not (callable(self.dynamics) or (isinstance(self.dynamics, Mapping) and self.dynamics)):
            raise TypeError(f"Expected equations such as {{'x': '-x'}} or a function f(t, x), got {self.dynamics!r}.")
        if isinstance(self.controls, str):
            raise TypeError(f"controls must be a list of names: write [{self.controls!r}].")
        if self.method not in (None, *METHODS):
            raise ValueError(f"method must be one of {list(METHODS)}, but got {self.method!r}.")
        if not 1e-13 <= self.tolerance < 1:
            raise ValueError(f"tolerance must be at least 1e-13 and below 1, but got {self.tolerance!r}.")
        # Bad equations and bad noise are refused now, not in the middle of a campaign.
        self._slope()
        self._with_errors(self)

    def __call__(self, experiment: Experiment) -> Floats:
        """Run an experiment from its start at time 0, and return its readings (n_samples, n_states)."""
        return self._with_errors(lambda missed: self._follow(missed, missed.start, 0.0))(experiment)

    def running(self) -> Oracle:
        """Turn this rig into one running system that is never reset.

        The first experiment sets the start. Each later one begins at the true state in which the last sample of the
        one before was taken, whatever start it asks for. The oracle holds that state, so run it in one process.
        """
        return self._with_errors(_Running(self))

    def solve(self, starts: ArrayLike, times: ArrayLike, controls: ArrayLike | None = None) -> Floats:
        """Integrate any number of runs, without noise.

        Args:
            starts: (..., n_states), the states at the first time.
            times: (n_times,), increasing.
            controls: (..., n_times, n_controls), each row held until the next. It broadcasts against the starts.

        Returns:
            (..., n_times, n_states).
        """
        begin, grid = np.atleast_1d(np.asarray(starts, dtype=float)), np.asarray(times, dtype=float)
        held = np.zeros((grid.size, 0)) if controls is None else np.asarray(controls, dtype=float)
        self._check(begin, grid, held)
        batch = np.broadcast_shapes(begin.shape[:-1], held.shape[:-2])
        count, n_states = int(np.prod(batch)), begin.shape[-1]
        begin = np.broadcast_to(begin, (*batch, n_states)).reshape(count, n_states)
        held = np.broadcast_to(held, (*batch, *held.shape[-2:])).reshape(count, *held.shape[-2:])
        return self._integrate(self._slope(), begin, grid, held).reshape(*batch, len(grid), n_states)

    def _check(self, starts: Floats, times: Floats, controls: Floats) -> None:
        if times.ndim != 1 or not times.size or not np.isfinite(times).all() or np.any(np.diff(times) <= 0):
            raise ValueError(f"times must be one row of finite, increasing numbers, but got {times}.")
        if controls.ndim < 2 or controls.shape[-2] != len(times):
            raise ValueError(f"controls must have shape (..., {len(times)}, n_controls), but got {controls.shape}.")
        if not (starts.size and np.isfinite(starts).all() and np.isfinite(controls).all()):
            raise ValueError("Expected at least one start, and only finite numbers in the starts and controls.")
        widths = (starts.shape[-1], controls.shape[-1])
        if isinstance(self.dynamics, Mapping) and widths != (len(self.dynamics), len(self.controls)):
            raise ValueError(
                f"The equations have states {list(self.dynamics)} and controls {list(self.controls)}, "
                f"but got {widths[0]} states and {widths[1]} controls."
            )

    def _slope(self, experiment: Experiment | None = None) -> Slope:
        """The right-hand side, with its columns in the experiment's order if there is one."""
        if not isinstance(self.dynamics, Mapping):
            return slope_of_function(self.dynamics)
        states, controls = tuple(self.dynamics), tuple(self.controls)
        if experiment is not None:
            if (set(experiment.state_names), set(experiment.control_names)) != (set(states), set(controls)):
                raise ValueError(
                    f"The equations have states {list(states)} and controls {list(controls)}, but the experiment has "
                    f"states {list(experiment.state_names)} and controls {list(experiment.control_names)}."
                )
            states, controls = experiment.state_names, experiment.control_names
        return slope_of_text(tuple((state, self.dynamics[state]) for state in states), controls)

    def _integrate(self, slope: Slope, starts: Floats, times: Floats, controls: Floats) -> Floats:
        if self.method == "dopri5" or (self.method is None and len(starts) > 1):
            return integrate(slope, starts, times, controls, "dopri5", self.tolerance)
        runs = zip(starts[:, None], controls[:, None], strict=True)
        return np.concatenate([integrate(slope, start, times, held, "lsoda", self.tolerance) for start, held in runs])

    def _follow(self, experiment: Experiment, start: Floats, clock: float) -> Floats:
        """The exact states at the samples, when the experiment begins from `start` and the equations' t is `clock`."""
        times, sampled = timeline(experiment)
        slope = self._slope(experiment)
        held = experiment.control(times)
        states: Floats = self._integrate(slope.from_time(clock), start[None], times, held[None])[0]
        return states[sampled]

    def _with_errors(self, exact: Oracle) -> Noisy:
        return Noisy(
            exact, noise=self.noise, start_noise=self.start_noise, input_noise=self.input_noise, seed=self.seed
        )


@dataclass
class _Running:
    """An exact oracle that goes on from where it stopped."""

    simulator: Simulator
    state: Floats | None = None
    clock: float = 0.0

    def __call__(self, experiment: Experiment) -> Floats:
        states = self.simulator._follow(experiment, experiment.start if self.state is None else self.state, self.clock)
        self.state, self.clock = states[-1], self.clock + experiment.times[-1]
        return states
