"""An SBML model as an oracle, through libRoadRunner."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.oracles.extras import import_extra
from activesindy.oracles.piecewise import is_instant, stretches, timeline


class SBML:
    """An oracle that simulates a fresh copy of an SBML model for each experiment. It needs the `sbml` extra.

    Species are set and read as concentrations, whatever the size of their compartment. A state is a species or a
    quantity with a rate rule. An input is a boundary species or a global parameter. All else starts as in the file.

    Args:
        path: The SBML file. It is read once, so workers on other machines do not need it.
        variables: The model's id for each state or input that has another name there, as `{"s": "glucose"}`.
        parameters: Initial values for other global parameters or species, in place of the file's.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        variables: Mapping[str, str] | None = None,
        *,
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        self.name, self.document = Path(path).name, Path(path).read_text(encoding="utf-8-sig")
        self.variables = dict(variables or {})
        if "<sbml" not in self.document:  # libRoadRunner would take any other text for a path or an address.
            raise ValueError(f"{self.name} is not an SBML file: it has no <sbml> element.")
        runner = self._load()
        model = runner.model
        self._species = [*model.getFloatingSpeciesIds(), *model.getBoundarySpeciesIds()]
        computed = set(runner.getAssignmentRuleIds())
        moving = dict.fromkeys([*model.getFloatingSpeciesIds(), *runner.getRateRuleIds()])
        self._states = [name for name in moving if name not in computed]
        held = [*model.getBoundarySpeciesIds(), *model.getGlobalParameterIds()]
        self._inputs = [name for name in held if name not in computed and name not in moving]
        self._select(list(self.variables.values()), self._states + self._inputs, "variable")
        if parameters:
            # As initial values, they also reach whatever the model's initial assignments derive from them.
            targets = self._select(list(parameters), self._states + self._inputs, "variable")
            _assign(runner, [f"init({target})" for target in targets], np.array([*parameters.values()]))
            self.document = runner.getSBML()

    def __call__(self, experiment: Experiment) -> Floats:
        """Simulate the model, and return its readings (n_samples, n_states)."""
        states = self._select([self.variables.get(n, n) for n in experiment.state_names], self._states, "state")
        inputs = self._select([self.variables.get(n, n) for n in experiment.control_names], self._inputs, "input")
        times, sampled = timeline(experiment)
        controls = experiment.control(times)
        runner = self._load()
        _assign(runner, states, experiment.start)
        # The default would leave a picomolar species that starts at zero all error.
        runner.integrator.absolute_tolerance = 1e-12 * np.abs(experiment.start[experiment.start != 0]).min(initial=1)
        runner.integrator.relative_tolerance = 1e-9
        readings = np.tile(experiment.start, (len(times), 1)).astype(float)
        for first, last in stretches(controls):
            _assign(runner, inputs, controls[first])
            readings[first : last + 1] = (
                readings[first]
                if is_instant(times[first], times[last])
                else runner.simulate(times=times[first : last + 1].tolist(), selections=states)
            )
        return readings[sampled]

    def _load(self) -> Any:
        """A new runner. `reset` would keep changed parameters, and the compiled model is cached anyway."""
        return import_extra("roadrunner", "sbml").RoadRunner(self.document)

    def _select(self, names: list[str], allowed: list[str], role: str) -> list[str]:
        """Check ids, and bracket the species: a bare id would mean the amount, not the concentration."""
        if unknown := [name for name in names if name not in allowed]:
            raise ValueError(
                f"{self.name} has no {role} {unknown[0]!r} that can be set. The choice includes {allowed[:20]}; "
                "match your names to them with variables={...}."
            )
        return [f"[{name}]" if name in self._species else name for name in names]


def _assign(runner: Any, selections: list[str], values: Floats) -> None:
    for selection, value in zip(selections, values, strict=True):
        runner[selection] = float(value)
