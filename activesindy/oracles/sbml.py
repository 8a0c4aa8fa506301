"""An SBML model as an oracle, through libRoadRunner."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.oracles.extras import import_extra
from activesindy.oracles.piecewise import timeline
from activesindy.oracles.sbml_document import Document

_EARLY_EDITION = re.compile(r'<sbml[^>]* level="(1"|2" version="1")')
"""Finds the editions that have no initial assignments, in the text that libRoadRunner writes."""


class SBML:
    """An oracle that simulates a fresh copy of an SBML model for each experiment. It needs the `sbml` extra.

    Species are set and read as concentrations, whatever the size of their compartment. A state is a species or a
    quantity with a rate rule. An input is a boundary species or a global parameter. All else starts as in the file.
    The model's initial assignments and events see the starts and inputs, but nothing in it can change an input.
    A sensor may read any of these, or what a rule assigns.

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
        self.name, text = Path(path).name, Path(path).read_text(encoding="utf-8-sig")
        self.variables, self.parameters = dict(variables or {}), dict(parameters or {})
        if "<sbml" not in text:  # libRoadRunner would take any other text for a path or an address.
            raise ValueError(f"{self.name} is not an SBML file: it has no <sbml> element.")
        runner = _load(text)
        self.document: str = runner.getSBML()  # With any submodels flattened.
        for version in (1, 2):  # Each early edition converts to only one of these, and the other fails silently.
            if _EARLY_EDITION.search(self.document):
                self.document = runner.getCurrentSBML(3, version)
        if _EARLY_EDITION.search(self.document):
            raise ValueError(f"{self.name} is in an early edition of SBML. Save it as level 2 version 4, or later.")
        model = runner.model
        self._species = [*model.getFloatingSpeciesIds(), *model.getBoundarySpeciesIds()]
        computed = set(runner.getAssignmentRuleIds())
        moving = dict.fromkeys([*model.getFloatingSpeciesIds(), *runner.getRateRuleIds()])
        self._states = [name for name in moving if name not in computed]
        held = [*model.getBoundarySpeciesIds(), *model.getGlobalParameterIds()]
        self._inputs = [name for name in held if name not in computed and name not in moving]
        self._readable = [*self._states, *self._inputs, *sorted(computed)]
        self._require(list(self.parameters), self._states + self._inputs, "variable")
        self._require(list(self.variables.values()), self._readable, "variable", "read")

    def __call__(self, experiment: Experiment) -> Floats:
        """Simulate the model, and return its readings (n_samples, n_measured)."""
        states = [self.variables.get(name, name) for name in experiment.state_names]
        inputs = [self.variables.get(name, name) for name in experiment.control_names]
        sensors = [self.variables.get(name, name) for name in experiment.measured]
        self._require(states, self._states, "state")
        self._require(sensors, self._readable, "variable", "read")
        self._require(inputs, self._inputs, "input")
        experiment = replace(experiment, switches=_snapped(experiment.switches, experiment.times))
        document = Document(self.document)
        for id, value in (self.parameters | dict(zip(states, experiment.start, strict=True))).items():
            document.start(id, value)
        document.hold(dict(zip(inputs, experiment.levels.T, strict=True)), experiment.switches)
        runner = _load(str(document))
        # The default would leave a picomolar species that starts at zero all error.
        runner.integrator.absolute_tolerance = 1e-12 * np.abs(experiment.start[experiment.start != 0]).min(initial=1)
        runner.integrator.relative_tolerance = 1e-9
        selections, moments = [*map(self._selection, sensors)], [dose.time for dose in experiment.doses]
        times, sampled = timeline(experiment)
        table = np.empty((len(times), len(selections)))
        table[0] = [runner[selection] for selection in selections]
        for first, last in pairwise(np.unique([0, *np.flatnonzero(np.isin(times, moments)), len(times) - 1])):
            for state, time, amount in experiment.doses:
                if time == times[first]:
                    runner[self._selection(self.variables.get(state, state))] += amount
            piece = np.array(runner.simulate(times=times[first : last + 1].tolist(), selections=selections))
            kept = int(times[first] in moments)  # The reading at a dose's time is that from before it.
            table[first + kept : last + 1] = piece[kept:]
        return experiment.masked(table[sampled])

    def _selection(self, id: str) -> str:
        """A bare id would mean a species' amount, not its concentration."""
        return f"[{id}]" if id in self._species else id

    def _require(self, names: list[str], allowed: list[str], role: str, use: str = "set") -> None:
        if unknown := [name for name in names if name not in allowed]:
            raise ValueError(
                f"{self.name} has no {role} {unknown[0]!r} that can be {use}. The choice includes {allowed[:20]}; "
                "match your names to them with variables={...}."
            )


def _snapped(switches: Floats, times: Floats) -> Floats:
    """Move each switch onto a sample that differs from it by rounding only. The solver refuses so short a step."""
    nearest = times[np.abs(switches[:, None] - times).argmin(axis=1)]
    return np.where(np.isclose(nearest, switches, rtol=1e-12, atol=0), nearest, switches)


def _load(text: str) -> Any:
    return import_extra("roadrunner", "sbml").RoadRunner(text)
