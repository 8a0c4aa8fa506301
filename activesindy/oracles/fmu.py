"""A Functional Mock-up Unit as an oracle, through FMPy."""

import pickle
import sys
from collections.abc import Mapping
from itertools import pairwise
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.oracles.extras import import_extra, matched
from activesindy.oracles.fmu_variables import by_variable, scalars_of
from activesindy.oracles.piecewise import rows_at, timeline
from activesindy.oracles.programs import run_program

_SCRIPT = Path(__file__).with_name("fmu_process.py")
_ROUNDING = 1e-14
"""A start this close to zero is taken for zero."""
_INSTANT = 4e-9
"""The shortest step, as a share of its time, that FMPy does not take for none."""


class FMU:
    """An oracle that simulates an FMU in a fresh process for each experiment. It needs the `fmu` extra.

    A model that hangs or crashes fails only one run, and threads can run several at once. A step ends at every sample
    and switch, and a reading at a switch uses the new inputs. The elements of an array count from 1, as in `x[1]` and
    `A[2,1]`. A run is refused if:

    - it has doses, or the model does not begin at the start that it was given;
    - an Integer or Boolean variable would get a fraction, so give it `steps={"gear": 1}` in the design space;
    - a co-simulation declares a fixed step, and a sample or a switch is not on a multiple of it.

    Args:
        path: The .fmu file.
        variables: The model's variable for each state, input or sensor that has another name, as `{"v": "mass.v"}`.
        starts: The parameter that sets each state's start, as `{"v": "v0"}`, where it is not the variable itself.
        parameters: Values to give other variables before every run.
        interface: "model exchange" solves the model's equations with CVode. "co-simulation" uses the FMU's own
            solver, whose errors a fit treats as dynamics. By default the first, if the FMU offers it.
        step: The longest communication step. By default the model's own, or else about 1/500 of the run.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        variables: Mapping[str, str] | None = None,
        *,
        starts: Mapping[str, str] | None = None,
        parameters: Mapping[str, float] | None = None,
        interface: Literal["model exchange", "co-simulation"] | None = None,
        step: float | None = None,
    ) -> None:
        if step is not None and not step > 0:
            raise ValueError(f"step must be positive or None, but got {step!r}.")
        self.path = Path(path).resolve(strict=True)
        self.variables, self.starts, self.parameters = dict(variables or {}), dict(starts or {}), dict(parameters or {})
        description = import_extra("fmpy", "fmu").read_model_description(self.path)
        interfaces = {"model exchange": description.modelExchange, "co-simulation": description.coSimulation}
        offered = [name for name, declared in interfaces.items() if declared]
        self.interface = interface or ("model exchange" if description.modelExchange else "co-simulation")
        if self.interface not in offered:
            raise ValueError(f"{self.path.name} has no interface {self.interface!r}. It offers {offered}.")
        self.step, self._fixed_step = step, 0.0
        if self.interface == "co-simulation":
            self.step, self._fixed_step = _steps(description, step)
        self._scalars = scalars_of(variables := description.modelVariables)
        # A calculated parameter may be tunable too, but only through others.
        kinds = {name: (each.causality, each.variability) for name, (each, _) in self._scalars.items()}
        self._inputs = [name for name, kind in kinds.items() if kind[0] == "input" or kind == ("parameter", "tunable")]
        matched(self.path.name, [*self.variables.values(), *self.starts.values()], {}, self._scalars, "variable")
        matched(self.path.name, self.parameters, {}, [*self._scalars, *(each.name for each in variables)], "variable")

    def __call__(self, experiment: Experiment) -> Floats:
        """Simulate the model, and return its readings (n_samples, n_measured)."""
        if experiment.doses:
            raise ValueError("An FMU's states cannot be set while it runs, so it takes no doses. Feed it by an input.")
        states = matched(self.path.name, experiment.state_names, self.variables, self._scalars, "variable")
        sensors = matched(self.path.name, experiment.measured, self.variables, self._scalars, "variable")
        inputs = matched(self.path.name, experiment.control_names, self.variables, self._inputs, "input")
        setters = [self.starts.get(name, state) for name, state in zip(experiment.state_names, states, strict=True)]
        declared = {name: self._scalars[name].variable for name in setters}
        if computed := [k for k, each in declared.items() if each.start is None or each.variability == "constant"]:
            raise ValueError(
                f"{self.path.name} computes the start of {computed[0]!r} itself. "
                "Name the parameter that sets it with starts={...}."
            )
        times, sampled = timeline(experiment)
        # Between its fixed steps, a model reports stale states and applies its inputs late.
        if (step := self._fixed_step) and len(between := times[np.abs(times / step - np.rint(times / step)) > 1e-6]):
            raise ValueError(
                f"{self.path.name} has a fixed step of {step:g}, so it computes nothing at t = {between[0]:.9g}. "
                "Put every sample and switch on a multiple of that step."
            )
        table = self._simulate(
            times,
            self.parameters | dict(zip(setters, experiment.start, strict=True)),
            [dict(zip(inputs, row, strict=True)) for row in experiment.control(times)],
            states + sensors,
            size=min((abs(value) for value in experiment.start if abs(value) > _ROUNDING), default=1.0),
        )
        path, readings = np.hsplit(table, [len(states)])
        # The tolerance allows for a model in single precision.
        if any(missed := np.abs(path[0] - experiment.start) > 1e-6 * np.abs(path).max(axis=0)):
            column = missed.argmax()
            raise ValueError(
                f"{self.path.name} started {states[column]!r} at {path[0, column]:.9g}, and not at "
                f"{experiment.start[column]:.9g}. Name the parameter that sets it with starts={{...}}."
            )
        return experiment.masked(readings[sampled])

    def _simulate(
        self, times: Floats, start: dict[str, float], inputs: list[dict[str, float]], names: list[str], size: float
    ) -> Floats:
        """Some variables (n_times, n_names), under inputs that are each held until the next time.

        The solver's tolerance suits states as small as `size`.
        """
        driven = {self._scalars[name].variable.name for name in inputs[0]}
        # An array is set whole, so its other elements must be given their values again at each switch.
        others = {name: value for name, value in start.items() if name.partition("[")[0] in driven}
        # A co-simulation need not update its outputs until it steps, so they are read an instant after a switch.
        read = times * (1 + _INSTANT * np.array([False, *(old != new for old, new in pairwise(inputs))]))
        stops = np.union1d(times, read) if self.interface == "co-simulation" else times
        values = [by_variable(others | inputs[row - 1], self._scalars) for row in times.searchsorted(stops, "right")]
        scalars = [self._scalars[name] for name in names]
        settings = {
            "fmi_type": "ModelExchange" if self.interface == "model exchange" else "CoSimulation",
            "start_time": 0.0,
            "stop_time": stops[-1],
            "start_values": by_variable(start, self._scalars),
            "output": [variable.name for variable, _ in scalars],
            "output_interval": self.step,
            "relative_tolerance": 1e-9 if self.interface == "model exchange" else 1e-8,
        }
        with TemporaryDirectory(prefix="activesindy-", ignore_cleanup_errors=True) as folder:
            Path(folder, "job").write_bytes(pickle.dumps((self.path, stops.tolist(), values, size, settings)))
            command, log = [sys.executable, "-P", str(_SCRIPT), folder], Path(folder, "messages.txt")
            run_program(command, name=self.path.name, folder=Path.cwd(), output=log, log=log)
            result = np.load(Path(folder, "result.npy"))
        result = result[rows_at(read, result["time"], self.path.name)]
        columns = [result[variable.name].reshape(len(times), -1)[:, place] for variable, place in scalars]
        return np.stack(columns, axis=1, dtype=float)


def _steps(description: Any, step: float | None) -> tuple[float | None, float]:
    """A co-simulation's communication step, and the step that the model is fixed to, or else 0."""
    internal = float(description.coSimulation.fixedInternalStepSize or 0)
    if description.coSimulation.canHandleVariableCommunicationStepSize:
        return step, internal
    suggested = description.defaultExperiment and description.defaultExperiment.stepSize
    # Left to choose, FMPy would lengthen this step in a long run.
    step = step or internal or float(suggested or 0)
    return step or None, max(step, internal)
