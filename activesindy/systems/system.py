"""A rig whose equations are known, and how close a model comes to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import qmc

from activesindy.data.arrays import Floats, increasing
from activesindy.data.experiment import Experiment
from activesindy.data.space import DesignSpace
from activesindy.equations.expressions import parse_with, spell
from activesindy.equations.knowledge import Knowledge
from activesindy.equations.library import Library
from activesindy.equations.mechanism import Mechanism
from activesindy.inference.model import Model
from activesindy.information.dynamics import coefficients, matched
from activesindy.oracles import Simulator, Uniform

NOISE = 0.05


@dataclass(frozen=True)
class System:
    """A benchmark problem: true equations with a design space, a library and a level of noise.

    To study another space or library with the same sensors, use `dataclasses.replace`.

    Attributes:
        name: What tables and plots call it.
        equations: The true right-hand side of each state, as text.
        space: The experiments that can be run.
        library: The campaign's prior knowledge: candidate terms, among which are the true ones, or mechanisms.
        noise: The standard deviation of each sensor, in its own units.
        constants: The true value of each constant that is to be found.
        outputs: What sensors read besides the states.
        starts: The initial value of each state that the design space does not set.
    """

    name: str
    equations: Mapping[str, str]
    space: DesignSpace
    library: Knowledge
    noise: Mapping[str, float]
    constants: Mapping[str, float] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    starts: Mapping[str, float | str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        states = dict.fromkeys([*self.space.states, *self.starts])
        if set(self.equations) != set(states):
            raise ValueError(f"The equations are for {list(self.equations)}, but the space has states {list(states)}.")
        if not isinstance(self.noise, Mapping):
            raise TypeError(
                f"noise is each sensor's standard deviation by name, not {self.noise!r}. For a level relative to each "
                "state, use System.from_equations or the noise= of a built-in system."
            )
        object.__setattr__(self, "equations", {state: self.equations[state] for state in states})

    @classmethod
    def from_equations(
        cls,
        name: str,
        equations: Mapping[str, str] | Mechanism,
        space: DesignSpace,
        library: Knowledge | None = None,
        *,
        constants: Mapping[str, float] | None = None,
        noise: float = NOISE,
    ) -> Self:
        """Make a system whose measurement noise is the fraction `noise` of each sensor's `spread`.

        A mechanism needs the true value of its `constants`, and is also what campaigns are told by default.
        """
        if not 0 <= noise < np.inf:
            raise ValueError(
                f"noise is a fraction of each state's standard deviation, such as 0.05, but got {noise!r}."
            )
        if isinstance(equations, Mechanism):
            if equations.events or equations.equilibration is not None:
                raise ValueError("A System has no events and no equilibration. Run this mechanism with a Simulator.")
            unknown = [name for name, value in equations.constants.items() if isinstance(value, tuple)]
            if missing := [name for name in unknown if name not in (constants or {})]:
                raise ValueError(f"A system needs the true value of {missing[0]}. Give it a number in constants=.")
            sides, outputs, starts = _with_known_numbers(equations, space.control_names)
            exact = cls(name, sides, space, library or equations, {}, constants or {}, outputs, starts)
        else:
            exact = cls(name, equations, space, library or Library(), {}, constants or {})
        # Three digits make the noise the same number on every machine.
        sizes = [float(f"{size:.3g}") for size in noise * exact.spread()]
        return replace(exact, noise=dict(zip(space.measured_names, sizes, strict=True)))

    def spread(self) -> Floats:
        """(n_measured,): the standard deviation of each sensor's signal over 32 runs that fill the space evenly."""
        space = self.space.on_one_clock()
        points = qmc.Sobol(max(space.dimension, 1), rng=0).random(32)[:, : space.dimension]
        runs, oracle = space.schedule(points), self.oracle(tolerance=1e-5)
        wiring = oracle.wiring(space.state_names, space.control_names, space.measured_names)
        states = oracle.solve(wiring.begin(runs.start, runs.controls[:, 0]), runs.times[0], runs.controls)
        spread: Floats = runs.samples(wiring.read(runs.times, states, runs.controls)).std(axis=0)
        return spread

    def oracle(self, seed: int = 0, **options: Any) -> Simulator:
        """A simulator of this rig. Its input noise is `space.misses`, unless `Simulator` options override that."""
        settings: dict[str, Any] = {"constants": self.constants, "outputs": self.outputs, "starts": self.starts}
        settings |= {"noise": self.noise} | misses_of(self.space) | options
        return Simulator(self.equations, self.space.control_names, seed=seed, **settings)

    def record(
        self,
        start: ArrayLike | None = None,
        times: ArrayLike | None = None,
        controls: ArrayLike | None = None,
        *,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Record one run with noisy sensors, as a table with the columns t, the measured names and the inputs.

        Args:
            start: (n_states,), the state at the first time. By default it is drawn from the space.
            times: (n_samples,). By default, the space's own.
            controls: (n_samples, n_controls), each row held until the next. By default random levels, each held
                for as long as one of the space's segments.
            seed: The random seed of the noise, and of any random initial state and inputs.
        """
        space, rng = self.space, np.random.default_rng(seed)
        clock = increasing(space.clock.nominal if times is None else times, "times", 2)
        begin = rng.uniform(space.starts.low, space.starts.high) if start is None else np.asarray(start, dtype=float)
        elapsed = clock - clock[0]
        if controls is None:
            segment = np.floor(elapsed * space.segments / space.longest + 1e-9).astype(int)
            controls = rng.uniform(space.inputs.low, space.inputs.high, (segment[-1] + 1, len(space.controls)))[segment]
        held = np.column_stack([np.asarray(controls, float)])
        expected = ((len(space.states),), (len(clock), len(space.controls)))
        if (begin.shape, held.shape) != expected:
            raise ValueError(f"Expected a start and controls of shapes {expected}, got {begin.shape, held.shape}.")
        names = space.measured_names
        experiment = Experiment(
            0, space.state_names, space.control_names, begin, elapsed, elapsed, held, measured=names
        )
        readings = self.oracle(seed, start_noise=0.0, input_noise=0.0)(experiment)
        return pd.DataFrame(np.column_stack([clock, readings, held]), columns=["t", *names, *space.controls])


def misses_of(space: DesignSpace) -> dict[str, Any]:
    """The options that make a `Simulator` or `Noisy` miss its settings as a space says."""

    def misses(names: tuple[str, ...]) -> Mapping[str, float] | Uniform:
        sizes = {name: size for name, size in space.misses.items() if name in names}
        return Uniform(sizes) if space.miss_shape == "uniform" else sizes

    return {"start_noise": misses(space.state_names), "input_noise": misses(space.control_names)}


def _with_known_numbers(mechanism: Mechanism, inputs: tuple[str, ...]) -> list[dict[str, str]]:
    """A mechanism's equations, outputs and exact starts, in which only the unknown constants keep their names."""
    variables = (*mechanism.states, *inputs)
    starts = {state: start for state, start in mechanism.starts.items() if not isinstance(start, tuple)}
    return [
        {name: spell(parse_with(str(text), variables, mechanism.constants)) for name, text in texts.items()}
        for texts in (mechanism.equations, mechanism.outputs, starts)
    ]


def largest_error(model: Model, equations: Mapping[str, str]) -> float:
    """The largest relative error of a coefficient, or infinity unless the model has exactly the true terms.

    Args:
        model: Of ODEs or of fields. Its library must hold the true terms.
        equations: The true right-hand side of each state, as text.
    """
    ours, theirs = coefficients(model, model.controls), coefficients(equations, model.basis.variables)
    found, true = matched({state: ours[state] for state in theirs}, theirs)
    if not np.array_equal(found != 0, true != 0):
        return np.inf
    return float(np.abs(found[true != 0] / true[true != 0] - 1).max(initial=0.0))
