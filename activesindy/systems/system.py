"""A rig whose equations are known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import qmc

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.data.space import DesignSpace
from activesindy.equations.library import Library
from activesindy.oracles import Simulator, Uniform

NOISE = 0.05


@dataclass(frozen=True)
class System:
    """Known equations, with all that a campaign on them needs.

    To study another space or library with the same sensors, use `dataclasses.replace`.

    Attributes:
        name: What tables and plots call it.
        equations: The true right-hand side of each state, as text.
        space: The experiments that can be run.
        library: Candidate terms, among which are the true ones.
        noise: The standard deviation of each state's sensor, in that state's units.
    """

    name: str
    equations: Mapping[str, str]
    space: DesignSpace
    library: Library
    noise: Mapping[str, float]

    def __post_init__(self) -> None:
        states = self.space.state_names
        if set(self.equations) != set(states):
            raise ValueError(f"The equations are for {list(self.equations)}, but the space has states {list(states)}.")
        if not isinstance(self.noise, Mapping):
            raise TypeError(
                f"noise is each sensor's standard deviation by name, not {self.noise!r}. For a share of each state's "
                "spread, use System.from_equations or the noise= of a built-in system."
            )
        object.__setattr__(self, "equations", {state: self.equations[state] for state in states})

    @classmethod
    def from_equations(
        cls,
        name: str,
        equations: Mapping[str, str],
        space: DesignSpace,
        library: Library | None = None,
        *,
        noise: float = NOISE,
    ) -> Self:
        """Make a system whose sensors err by the share `noise` of each state's `spread`."""
        if not 0 <= noise < np.inf:
            raise ValueError(f"noise is a share of each state's spread, such as 0.05, but got {noise!r}.")
        exact = cls(name, equations, space, library or Library(), {})
        # Three digits make the noise the same number on every machine.
        sizes = [float(f"{size:.3g}") for size in noise * exact.spread()]
        return replace(exact, noise=dict(zip(space.state_names, sizes, strict=True)))

    def spread(self) -> Floats:
        """(n_states,): the standard deviation of each state over 32 runs that fill the space evenly."""
        space = replace(self.space, spacing=None)
        points = qmc.Sobol(max(space.dimension, 1), rng=0).random(32)[:, : space.dimension]
        start, times, controls, sampled = space.schedule(points)
        states = self.oracle(tolerance=1e-5).solve(start, times[0], controls)
        spread: Floats = states[sampled].std(axis=0)
        return spread

    def oracle(self, seed: int = 0, **options: Any) -> Simulator:
        """A simulator of this rig. It misses its settings as `space.misses` says, unless `Simulator` options differ."""

        def misses(names: tuple[str, ...]) -> Mapping[str, float] | Uniform:
            sizes = {name: size for name, size in self.space.misses.items() if name in names}
            return Uniform(sizes) if self.space.miss_shape == "uniform" else sizes

        controls = self.space.control_names
        errors = {"noise": self.noise, "start_noise": misses(self.space.state_names), "input_noise": misses(controls)}
        settings: dict[str, Any] = errors | options
        return Simulator(self.equations, controls, seed=seed, **settings)

    def record(
        self,
        start: ArrayLike | None = None,
        times: ArrayLike | None = None,
        controls: ArrayLike | None = None,
        *,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Record one run with noisy sensors, as a table with the columns t, the states and the inputs.

        Args:
            start: (n_states,), the state at the first time. By default it is drawn from the space.
            times: (n_samples,). By default, the space's own.
            controls: (n_samples, n_controls), each row held until the next. By default random levels, each held
                for as long as one of the space's segments.
            seed: Picks the noise and whatever is drawn.
        """
        space, rng = self.space, np.random.default_rng(seed)
        clock = np.asarray(space.clock.nominal if times is None else times, dtype=float)
        begin = rng.uniform(space.starts.low, space.starts.high) if start is None else np.asarray(start, dtype=float)
        if clock.ndim != 1 or len(clock) < 2 or not np.all(np.diff(clock) > 0):
            raise ValueError(f"times must be one row of two or more increasing numbers, but got {clock}.")
        elapsed = clock - clock[0]
        held = self._random_inputs(elapsed, rng) if controls is None else np.column_stack([np.asarray(controls, float)])
        expected = ((len(space.states),), (len(clock), len(space.controls)))
        if (begin.shape, held.shape) != expected:
            raise ValueError(f"Expected a start and controls of shapes {expected}, got {begin.shape, held.shape}.")
        experiment = Experiment(0, space.state_names, space.control_names, begin, elapsed, elapsed, held)
        readings = self.oracle(seed, start_noise=0.0, input_noise=0.0)(experiment)
        return pd.DataFrame(np.column_stack([clock, readings, held]), columns=["t", *space.states, *space.controls])

    def _random_inputs(self, elapsed: Floats, rng: np.random.Generator) -> Floats:
        inputs = self.space.inputs
        segment = np.floor(elapsed * self.space.segments / self.space.duration + 1e-9).astype(int)
        held: Floats = rng.uniform(inputs.low, inputs.high, (segment[-1] + 1, len(inputs.low)))[segment]
        return held
