"""A Functional Mock-up Unit as an oracle, through FMPy."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.typing import NDArray

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.oracles.extras import import_extra
from activesindy.oracles.piecewise import rows_at, timeline

# FMPy changes the working directory while it loads a model, and many models allow one instance in a process.
_ONE_AT_A_TIME = Lock()


class FMU:
    """An oracle that simulates a fresh instance of an FMU for each experiment. It needs the `fmu` extra.

    Args:
        path: The .fmu file.
        variables: The model's variable for each state or input that has another name there, as `{"v": "mass.v"}`.
        starts: The parameter that sets each state's start, as `{"v": "v0"}`, where it is not the variable itself.
        parameters: Values to give other variables before every run.
        step: The longest communication step. By default the model's own, or else about 1/500 of the run.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        variables: Mapping[str, str] | None = None,
        *,
        starts: Mapping[str, str] | None = None,
        parameters: Mapping[str, float] | None = None,
        step: float | None = None,
    ) -> None:
        if step is not None and not step > 0:
            raise ValueError(f"step must be positive or None, but got {step!r}.")
        self.path = Path(path).resolve(strict=True)
        self.variables, self.starts, self.parameters = dict(variables or {}), dict(starts or {}), dict(parameters or {})
        self.step = step
        declared = import_extra("fmpy", "fmu").read_model_description(self.path).modelVariables
        self._names = [variable.name for variable in declared]
        self._inputs = [v.name for v in declared if v.causality == "input" or v.variability == "tunable"]
        self._settable = {v.name for v in declared if v.start is not None and v.variability != "constant"}
        self._require([*self.variables.values(), *self.starts.values(), *self.parameters], self._names, "variable")

    def __call__(self, experiment: Experiment) -> Floats:
        """Simulate the model, and return its readings (n_samples, n_states)."""
        states = [self.variables.get(name, name) for name in experiment.state_names]
        inputs = [self.variables.get(name, name) for name in experiment.control_names]
        self._require(states, self._names, "variable")
        self._require(inputs, self._inputs, "input")
        setters = [self.starts.get(name, state) for name, state in zip(experiment.state_names, states, strict=True)]
        if computed := [name for name in setters if name not in self._settable]:
            raise ValueError(
                f"{self.path.name} computes the start of {computed[0]!r} itself. "
                "Name the parameter that sets it with starts={...}."
            )
        times, sampled = timeline(experiment)
        result = self._simulate(
            stop_time=times[-1],
            start_values=self.parameters | dict(zip(setters, experiment.start, strict=True)),
            input=_staircase(times, experiment.control(times), inputs),
            output=states,
        )
        # The switches are looked up too: a model with a fixed step would otherwise apply them late, unnoticed.
        rows = rows_at(times, result["time"], self.path.name)[sampled]
        return np.stack([result[state][rows] for state in states], axis=1, dtype=float)

    def _require(self, names: list[str], known: list[str], kind: str) -> None:
        if unknown := [name for name in names if name not in known]:
            raise ValueError(
                f"{self.path.name} has no {kind} {unknown[0]!r}. Its {kind}s include {known[:20]}; "
                "match your names to them with variables={...}."
            )

    def _simulate(self, **settings: Any) -> Any:
        fmpy = import_extra("fmpy", "fmu")
        with _ONE_AT_A_TIME, TemporaryDirectory(prefix="activesindy-", ignore_cleanup_errors=True) as folder:
            fmpy.extract(self.path, folder)
            return fmpy.simulate_fmu(
                folder, start_time=0.0, output_interval=self.step, relative_tolerance=1e-8, **settings
            )


def _staircase(times: Floats, controls: Floats, names: list[str]) -> NDArray[np.void]:
    """Give each time twice. FMPy takes that for an event: it ends a step there, and holds the inputs in between."""
    table = np.column_stack([np.repeat(times, 2)[1:], np.repeat(controls, 2, axis=0)[:-1]])
    return unstructured_to_structured(table, names=["time", *names])
