"""A simulated rig, from equations as text or from a right-hand side."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, increasing
from activesindy.data.doses import Doses, through_doses
from activesindy.data.experiment import Experiment
from activesindy.data.staircase import Staircase
from activesindy.equations.delays import Delay, delays_in
from activesindy.equations.expressions import parse_with
from activesindy.equations.mechanism import Mechanism
from activesindy.equations.parameters import checked_constants
from activesindy.equations.switches import through_switches
from activesindy.oracles.noise import Errors, Noisy, SensorErrors
from activesindy.oracles.piecewise import timeline
from activesindy.oracles.slopes import RightHandSide, Slope, Wiring, slope_of_function, slope_of_text
from activesindy.oracles.solver import METHODS, integrate, settle


@dataclass(frozen=True, eq=False)
class Simulator:
    """An oracle that integrates known equations, and adds measurement noise and input noise.

    The errors depend on the seed and the experiment's id alone. Each is Gaussian, with a standard deviation given as
    one number, one for each column, or a mapping by name. Wrap it in `Uniform` for uniform errors instead.
    A run that blows up raises a RuntimeError, which a campaign records as a failed experiment. So does one that
    leaves the domain of its equations, or stalls at a discontinuity. A perturbed initial state is not clipped, so a
    value of zero can turn negative, unless the states are `nonnegative`.

    In equations as text, a pulse around a fixed time, as in `exp(-((t - 6)/0.001)**2)` or `6 < t < 6.001`, is found
    however short it is. Any other change with `t` must last a five-hundredth of the run. A function may be a
    `torch.nn.Module`, also with float32 weights.

    `delay(u, 2.5)` is an input with a dead time. Before a run, an input is at its `equilibration`, at what the design
    space says was `held`, or else at its first level.

    Attributes:
        dynamics: Equations such as `{"x": "y", "y": "-sin(x) + u"}`, in which `t` is the time. Or a `Mechanism`. Or a
            function `f(t, x)`, or `f(t, x, u)` if there are inputs, that maps float64 tensors of shapes (), (n_states,)
            and (n_controls,) to n_states derivatives.
        controls: The names of the inputs that the equations use. A mechanism or a function needs none.
        constants: The true value of each constant.
        outputs: What sensors read besides the states, as in `{"OD": "0.8*X"}`.
        starts: The initial value of each state that experiments do not set: a number, or an expression.
        events: Jumps of the states at known times, as for a `Mechanism`.
        equilibration: The inputs during pre-equilibration, as for a `Mechanism`. Experiments may then reset states.
        noise: The error of the sensors, in their own units. Or a `Noise`, for all or by name.
        start_noise: The error in the initial state.
        input_noise: The error in each level of the inputs.
        seed: The random seed of the noise.
        method: "lsoda" copes with stiffness and is the faster for one run. "dopri5" solves a whole batch at once.
            By default, each is used where it is the faster.
        tolerance: The solver's relative tolerance.
        nonnegative: Whether the states are concentrations, which neither a perturbed initial state nor the solver's
            error may take below zero. This is always true of a reaction network.
    """

    dynamics: Mapping[str, str] | Mechanism | RightHandSide
    controls: Sequence[str] = ()
    _: KW_ONLY
    constants: Mapping[str, float] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    starts: Mapping[str, float | str] = field(default_factory=dict)
    events: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    equilibration: Mapping[str, float] | None = None
    noise: SensorErrors = 0.0
    start_noise: Errors = 0.0
    input_noise: Errors = 0.0
    seed: int = 0
    method: Literal["lsoda", "dopri5"] | None = None
    tolerance: float = 1e-8
    nonnegative: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.dynamics, Mechanism):
            self._adopt(self.dynamics)
        constants = checked_constants(self.constants)
        if ranges := [name for name, value in constants.items() if isinstance(value, tuple)]:
            raise ValueError(f"A simulator needs the true value of {ranges[0]}. Give it a number in constants=.")
        object.__setattr__(self, "constants", constants)
        if isinstance(self.dynamics, type):
            raise TypeError(f"Pass an instance, {self.dynamics.__name__}(), and not the class.")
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
        timed = bool(self.events) or self.equilibration is not None
        if isinstance(self.dynamics, Mapping) and (self.constants or self.outputs or self.starts or timed):
            stated = {name: getattr(self, name) for name in ("outputs", "starts", "events", "equilibration")}
            Mechanism(self.dynamics, self.constants, **stated).structure(self.controls)
        elif timed:
            raise ValueError("events and equilibration need equations as text.")
        self.running()

    def __call__(self, experiment: Experiment) -> Floats:
        """Run an experiment from its start at time 0, and return its readings (n_samples, n_measured)."""
        return self.running()(experiment)

    def running(self) -> Noisy:
        """Turn this rig into one running system that is never reset.

        The first experiment sets the start. Each later one begins at the true state in which the last sample of the
        one before was taken, whatever start it asks for. The oracle holds that state, so run it in one process.
        """
        return Noisy(
            Running(self), noise=self.noise, start_noise=self.start_noise, input_noise=self.input_noise, seed=self.seed
        )

    def solve(self, starts: ArrayLike, times: ArrayLike, controls: ArrayLike | None = None) -> Floats:
        """Integrate any number of runs, without noise.

        Args:
            starts: (..., n_states), the states at the first time.
            times: (n_times,), increasing.
            controls: (..., n_times, n_controls), each row held until the next. It broadcasts against the starts.

        Returns:
            (..., n_times, n_states).
        """
        begin, grid = np.atleast_1d(np.asarray(starts, dtype=float)), increasing(times, "times")
        held = np.zeros((grid.size, 0)) if controls is None else np.asarray(controls, dtype=float)
        if held.ndim < 2 or held.shape[-2] != len(grid):
            raise ValueError(f"controls must have shape (..., {len(grid)}, n_controls), but got {held.shape}.")
        if not (begin.size and np.isfinite(begin).all() and np.isfinite(held).all()):
            raise ValueError("Expected at least one start, and only finite numbers in the starts and controls.")
        widths = (begin.shape[-1], held.shape[-1])
        if isinstance(self.dynamics, Mapping) and widths != (len(self.dynamics), len(self.controls)):
            raise ValueError(
                f"The equations have states {list(self.dynamics)} and controls {list(self.controls)}, "
                f"but got {widths[0]} states and {widths[1]} controls."
            )
        batch = np.broadcast_shapes(begin.shape[:-1], held.shape[:-2])
        count, n_states = int(np.prod(batch)), begin.shape[-1]
        begin = np.broadcast_to(begin, (*batch, n_states)).reshape(count, n_states)
        held = np.broadcast_to(held, (*batch, *held.shape[-2:])).reshape(count, *held.shape[-2:])
        if not isinstance(self.dynamics, Mapping):
            return self._integrate(None, begin, grid, held).reshape(*batch, len(grid), n_states)
        wiring = self.wiring(tuple(self.dynamics), tuple(self.controls), ())
        inputs, rows = wiring.felt(Staircase(grid, held).after(self._before(wiring)), grid)
        return self._integrate(wiring, begin, *inputs)[:, rows].reshape(*batch, len(grid), n_states)

    def wiring(self, states: tuple[str, ...], controls: tuple[str, ...], measured: Sequence[str]) -> Wiring:
        """The mapping from an experiment's states, inputs and sensors to the variables of the equations."""
        unset: list[str] = []
        if isinstance(self.dynamics, Mapping):
            unset = [state for state in self.dynamics if state not in states and state in self.starts]
            if ({*states, *unset}, set(controls)) != (set(self.dynamics), set(self.controls)):
                raise ValueError(
                    f"The equations have states {list(self.dynamics)} and controls {list(self.controls)}, but the "
                    f"experiment has states {list(states)} and controls {list(controls)}."
                )
        known = {**self.outputs, **{state: state for state in (*states, *unset)}}
        if unknown := [name for name in measured if name not in known]:
            raise ValueError(f"{unknown[0]} is measured, but is not a state. Define it with outputs=.")
        starts = tuple(str(self.starts[state]) for state in unset)
        sensors = tuple(str(known[name]) for name in measured)
        return Wiring((*states, *unset), controls, self.constants, starts, sensors, self._delays)

    @cached_property
    def _delays(self) -> tuple[Delay, ...]:
        if not isinstance(self.dynamics, Mapping):
            return ()
        texts = (text for text in map(str, (*self.dynamics.values(), *self.outputs.values())) if "delay" in text)
        sides = (parse_with(text, (*self.dynamics, *self.controls), self.constants) for text in texts)
        return tuple(delays_in(sides, self.controls, (*self.dynamics, "t")))

    def _before(self, wiring: Wiring, held: Floats | None = None) -> Staircase:
        """The inputs before a run, given any that were `held` (n_controls,)."""
        levels = zip(wiring.controls, np.full(len(wiring.controls), np.nan) if held is None else held, strict=True)
        return Staircase.always([(self.equilibration or {}).get(*each) for each in levels])

    def _adopt(self, mechanism: Mechanism) -> None:
        """Take over all that a mechanism states and the other arguments leave open."""
        starts = {state: start for state, start in mechanism.starts.items() if not isinstance(start, tuple)}
        stated = {
            "dynamics": mechanism.equations,
            "controls": self.controls or mechanism.inputs,
            "constants": {**mechanism.constants, **self.constants},
            "outputs": {**mechanism.outputs, **self.outputs},
            "starts": {**starts, **self.starts},
            "events": self.events or mechanism.events,
            "equilibration": mechanism.equilibration if self.equilibration is None else self.equilibration,
            "nonnegative": self.nonnegative or bool(mechanism.scheme and not mechanism.scheme.signed),
        }
        for name, value in stated.items():
            object.__setattr__(self, name, value)

    def _slope(self, wiring: Wiring | None = None) -> Slope:
        """The right-hand side, with its columns in the order of the wiring if there is one."""
        if callable(self.dynamics):
            return slope_of_function(self.dynamics)
        assert isinstance(self.dynamics, Mapping)
        states, controls = (wiring.states, wiring.controls) if wiring else (tuple(self.dynamics), tuple(self.controls))
        controls += tuple(each.name for each in self._delays)
        equations = tuple((state, self.dynamics[state]) for state in states)
        return slope_of_text(equations, controls, tuple(self.constants.items()))

    def _begin(self, wiring: Wiring, start: Floats, levels: Floats) -> Floats:
        """The whole first state (n_states,), from the part that is set (n_set,) and the first inputs."""
        if self.equilibration is None:
            return wiring.begin(start, levels)
        earlier = np.array([self.equilibration.get(*each) for each in zip(wiring.controls, levels, strict=False)])
        earlier = earlier[wiring.sources]
        unset = replace(wiring, starts=tuple(str(self.starts[state]) for state in wiring.states))
        steady = settle(self._slope(wiring), unset.begin(start[:0], earlier), earlier, self.tolerance)
        return np.append(start, steady[len(start) :])

    def _integrate(
        self, wiring: Wiring | None, starts: Floats, times: Floats, controls: Floats, clock: float = 0.0
    ) -> Floats:
        """(batch, n_times, n_states), at times that count from the equations' time `clock`."""
        slope = self._slope(wiring)
        if not (slope.branches or self.events):
            return self._smoothly(slope.from_time(clock), starts, times, controls)
        assert wiring is not None
        assert isinstance(self.dynamics, Mapping)
        switches, runs = wiring.switches(self.dynamics.values(), self.events), []

        def solve(start: Floats, moments: Floats, held: Floats) -> Floats:
            return np.asarray(self._smoothly(slope, start[None], moments, held[None], np.ptp(times))[0])

        for start, held in zip(starts, controls, strict=True):
            moments = wiring.times_of(switches, held)
            runs.append(through_switches(solve, wiring.jump, switches, moments, start, clock + times, held))
        return np.array(runs)

    def _smoothly(self, slope: Slope, starts: Floats, times: Floats, controls: Floats, duration: float = 0.0) -> Floats:
        if not self.nonnegative:
            return self._solved(slope, starts, times, controls, duration)
        clipped = replace(slope, evaluate=lambda t, states, inputs: slope.evaluate(t, states.clip(min=0), inputs))
        return self._solved(clipped, starts.clip(min=0), times, controls, duration).clip(min=0)

    def _solved(self, slope: Slope, starts: Floats, times: Floats, controls: Floats, duration: float) -> Floats:
        if self.method == "dopri5" or (self.method is None and len(starts) > 1):
            return integrate(slope, starts, times, controls, "dopri5", self.tolerance, duration)
        runs = zip(starts[:, None], controls[:, None], strict=True)
        return np.concatenate(
            [integrate(slope, start, times, held, "lsoda", self.tolerance, duration) for start, held in runs]
        )


@dataclass
class Running:
    """An exact oracle that goes on from its whole `state` at the equations' time `clock`, after the inputs `before`."""

    simulator: Simulator
    state: Floats | None = None
    clock: float = 0.0
    before: Staircase | None = None

    def __call__(self, experiment: Experiment) -> Floats:
        simulator, (times, sampled) = self.simulator, timeline(experiment)
        wiring = simulator.wiring(experiment.state_names, experiment.control_names, experiment.measured)
        before = self.before or simulator._before(wiring, experiment.held)
        inputs = Staircase(experiment.switches, experiment.levels).after(before)
        (times, held), rows = wiring.felt(inputs, times)
        start = simulator._begin(wiring, experiment.start, held[0]) if self.state is None else self.state

        def solve(first: Floats, moments: Floats, levels: Floats) -> Floats:
            return np.asarray(simulator._integrate(wiring, first[None], moments, levels[None], self.clock)[0])

        states = through_doses(solve, start, times, held, Doses.of(experiment.doses, wiring.states))
        readings = wiring.read(self.clock + times, states, held)[rows[sampled]]
        self.state, self.clock = states[-1], self.clock + experiment.times[-1]
        self.before = inputs.until(experiment.times[-1]) if wiring.delays else None
        return experiment.masked(readings)
