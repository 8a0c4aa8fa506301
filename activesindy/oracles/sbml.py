"""An SBML model as an oracle, through libRoadRunner."""

from collections.abc import Mapping
from itertools import count, pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import libsbml
import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.equations.sbml import Quantities, read_document
from activesindy.oracles.extras import import_extra, matched
from activesindy.oracles.piecewise import timeline


class SBML:
    """An oracle that simulates a fresh copy of an SBML model for each experiment. It needs the `sbml` extra.

    Species are set and read as concentrations, whatever the size of their compartment. A state is a species or a
    quantity with a rate rule. An input is a boundary species or a parameter. Everything else starts as in the file.
    The model's initial assignments and events use the experiment's initial state and inputs, and cannot change an
    input. A sensor may measure any of these quantities, or one that an assignment rule defines.

    Args:
        path: The SBML file. It is read once, so workers on other machines do not need it.
        variables: The model's id for each state, input or sensor that has another name there, as `{"s": "glucose"}`.
        parameters: Initial values for other global parameters or species, in place of the file's.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        variables: Mapping[str, str] | None = None,
        *,
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        self.name, document = Path(path).name, read_document(Path(path))
        self.variables, self.parameters = dict(variables or {}), dict(parameters or {})
        self.document: str = document.toSBML()
        import_extra("roadrunner", "sbml").RoadRunner(self.document)  # What it cannot solve is refused before any run.
        found = Quantities(model := document.getModel())
        self._states, self._inputs = found.states, found.held + found.switched
        # A bare id would mean a species' amount, not its concentration.
        self._selections = {id: f"[{id}]" if model.getSpecies(id) else id for id in found.elements}
        matched(self.name, self.parameters, {}, self._states + self._inputs, "variable")
        matched(self.name, self.variables, self.variables, self._selections, "variable")

    def __call__(self, experiment: Experiment) -> Floats:
        """Simulate the model, and return its readings (n_samples, n_measured)."""
        states = matched(self.name, experiment.state_names, self.variables, self._states, "state")
        sensors = matched(self.name, experiment.measured, self.variables, self._selections, "variable")
        inputs = matched(self.name, experiment.control_names, self.variables, self._inputs, "input")
        model = (document := libsbml.readSBMLFromString(self.document)).getModel()
        for id, value in (self.parameters | dict(zip(states, experiment.start, strict=True))).items():
            model.removeInitialAssignment(id)
            (assignment := model.createInitialAssignment()).setSymbol(id)
            assignment.setMath(_formula(model, id, f"{value:.14e}"))
        _hold(model, dict(zip(inputs, experiment.levels.T, strict=True)), _rounded(experiment.switches))
        runner = import_extra("roadrunner", "sbml").RoadRunner(document.toSBML())
        # The default would leave a picomolar species that starts at zero all error.
        runner.integrator.absolute_tolerance = 1e-12 * np.abs(experiment.start[experiment.start != 0]).min(initial=1)
        runner.integrator.relative_tolerance = 1e-9
        selections, moments = [*map(self._selections.get, sensors)], _rounded([dose.time for dose in experiment.doses])
        exact, sampled = timeline(experiment)
        times, rows = np.unique(_rounded(exact), return_inverse=True)
        table = np.empty((len(times), len(selections)))
        table[0] = [runner[selection] for selection in selections]
        for first, last in pairwise(np.unique([0, *np.flatnonzero(np.isin(times, moments)), len(times) - 1])):
            for (state, _, amount), time in zip(experiment.doses, moments, strict=True):
                if time == times[first]:
                    runner[self._selections[self.variables.get(state, state)]] += amount
            piece = np.array(runner.simulate(times=times[first : last + 1].tolist(), selections=selections))
            kept = int(times[first] in moments)  # The reading at a dose's time is that from before it.
            table[first + kept : last + 1] = piece[kept:]
        return experiment.masked(table[rows[sampled]])


def _rounded(times: ArrayLike) -> Floats:
    """Times that survive libSBML's 15 digits. Those that differed by rounding, too short a step to solve, merge."""
    return np.array([float(f"{time:.13g}") for time in np.ravel(times)])


def _hold(model: Any, levels: Mapping[str, Floats], switches: Floats) -> None:
    """Hold quantities at their levels (n_switches,) from each switch on, whatever the model would do to them."""
    # One event switches all the inputs, so that no trigger sees a mixture of old and new levels.
    events = [model.createEvent() for _ in switches[1:] if levels]
    for event, switch in zip(events, switches[1:], strict=False):
        event.setUseValuesFromTriggerTime(True)
        (trigger := event.createTrigger()).setMath(libsbml.parseL3Formula(f"time >= {switch:.14e}"))
        trigger.setInitialValue(True)
        trigger.setPersistent(True)
    for id, values in levels.items():
        model.removeInitialAssignment(id)
        for event in model.events:
            event.removeEventAssignment(id)
        model.getElementBySId(id).setConstant(False)
        setting = next(name for number in count() if not model.getElementBySId(name := f"held_{number}"))
        (parameter := model.createParameter()).setId(setting)
        parameter.setValue(values[0])
        parameter.setConstant(False)
        # A rule, unlike a value that is set once, keeps a concentration while its compartment grows.
        (rule := model.createAssignmentRule()).setVariable(id)
        rule.setMath(_formula(model, id, setting))
        for event, value in zip(events, values[1:], strict=True):
            (assignment := event.createEventAssignment()).setVariable(setting)
            assignment.setMath(libsbml.parseL3Formula(f"{value:.14e}"))


def _formula(model: Any, id: str, value: str) -> Any:
    """What to assign to a quantity. In formulas, some species stand for their amounts."""
    if (species := model.getSpecies(id)) and species.getHasOnlySubstanceUnits():
        value = f"{value} * {species.getCompartment()}"
    return libsbml.parseL3FormulaWithModel(value, model)
