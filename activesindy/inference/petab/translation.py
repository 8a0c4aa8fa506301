"""A PEtab problem as one structure and its runs. The packages that this needs are slow to load.

Each observable is an output, once for each set of overrides that it is measured with.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import sympy

from activesindy.data.starts import ADDED_ROW
from activesindy.data.trajectory import Recording, Trajectory
from activesindy.equations.mechanism import known_terms
from activesindy.equations.noise import NoiseModel
from activesindy.equations.parameters import Parameter
from activesindy.equations.sbml import exact
from activesindy.equations.structure import Structure
from activesindy.inference.petab.conditions import ConditionedModel, as_expression
from activesindy.inference.petab.files import Files
from activesindy.inference.petab.tables import Row, rows_by_id, rows_of

_TO_NATURAL = {"lin": 1.0, "log": 1.0, "log10": math.log(10)}


class _Observable(NamedTuple):
    row: Row
    formula: sympy.Expr
    deviation: sympy.Expr
    transformation: str
    placeholders: dict[str, list[sympy.Symbol]]  # by the column of the measurement table that fills them


class _Sensor(NamedTuple):
    """An observable with its overrides. Its `deviation` lacks any factor that is a number."""

    observable: str
    formula: sympy.Expr
    deviation: sympy.Expr
    logarithmic: bool


class _Reading(NamedTuple):
    row: Row
    conditions: tuple[str, str]  # of the pre-equilibration, if there is one, and of the simulation
    time: float
    sensor: _Sensor
    value: float
    error: float  # the factor of the sensor's deviation
    overrides: tuple[str | float, ...]


def translate(files: Files) -> tuple[Structure, Recording]:
    """The structure, and a run for each pair of conditions."""
    problem = _Problem(files)
    by_sensor: dict[_Sensor, list[_Reading]] = defaultdict(list)
    by_run: dict[tuple[str, str], list[_Reading]] = defaultdict(list)
    for reading in map(problem.reading, rows_of(files, "measurement_files")):
        by_sensor[reading.sensor].append(reading)
        by_run[reading.conditions].append(reading)
    # A reading that is yet to be taken has no error bar, so a sensor's deviation holds its usual one.
    usual = {sensor: float(np.median([reading.error for reading in own])) for sensor, own in by_sensor.items()}
    names = _names({sensor: own[0].overrides for sensor, own in by_sensor.items()})
    sensors = {names[sensor]: (sensor, error) for sensor, error in usual.items()}
    sensors |= problem.unmeasured([sensor.observable for sensor in usual])
    structure = _structure(problem.model, sensors, equilibrated=any(before for before, _ in by_run))
    runs = tuple(_run(own, usual, problem.model.levels) for own in by_run.values())
    return structure, Recording(tuple(sensors)[: len(usual)], structure.inputs, runs)


class _Problem:
    """What the measurement table refers to."""

    def __init__(self, files: Files) -> None:
        rows = rows_by_id(files, "observable_files")
        self._observables = {id: _observable(id, row) for id, row in rows.items()}
        formulas = sympy.Tuple(
            *(part for each in self._observables.values() for part in (each.formula, each.deviation))
        )
        self.model = ConditionedModel(files, rows, {symbol.name for symbol in formulas.free_symbols})
        self._sensor = cache(self._find_sensor)

    def reading(self, row: Row) -> _Reading:
        with row.blamed():
            observable = self._observables[id := row.choice("observableId", self._observables)]
            before = row.choice("preequilibrationConditionId", ("", *self.model.conditions), "")
            conditions = before, row.choice("simulationConditionId", self.model.conditions)
            time = math.inf if row.text("time").lower() == "inf" else row.number("time")
            if time < 0:
                raise ValueError(f"time is {time:g}, but a simulation begins at 0")
            if (value := row.number("measurement")) <= 0 and observable.transformation != "lin":
                raise ValueError(f"measurement is {value:g}, but must be positive, since {id} is on a log scale")
            overrides = tuple(x for key, own in observable.placeholders.items() for x in row.values(key, len(own)))
            self.model.check_parameters(overrides)
        sensor, error = self._sensor(id, overrides)
        with (row if overrides else observable.row).blamed():
            if not error > 0:
                raise ValueError(f"the standard deviation of {id} is not positive")
        return _Reading(row, conditions, time, sensor, value, error, overrides)

    def unmeasured(self, measured: Sequence[str]) -> dict[str, tuple[_Sensor, float]]:
        """The other observables that need no overrides. A campaign may read them."""
        plain = (id for id, each in self._observables.items() if not any(each.placeholders.values()))
        return {id: self._sensor(id, ()) for id in plain if id not in measured}

    def _find_sensor(self, id: str, overrides: tuple[str | float, ...]) -> tuple[_Sensor, float]:
        row, formula, deviation, transformation, placeholders = self._observables[id]
        filled = dict(zip(chain(*placeholders.values()), map(as_expression, overrides), strict=True))
        others = {sympy.Symbol(name): each.formula for name, each in self._observables.items()}
        with row.blamed():
            if self.model.declares(id):
                raise ValueError(f"{id} is already the name of something in the model")
            formula, deviation = (self.model.formula(f.xreplace(others).xreplace(filled)) for f in (formula, deviation))
        error, deviation = deviation.as_coeff_Mul()
        return _Sensor(id, formula, deviation, transformation != "lin"), float(error) * _TO_NATURAL[transformation]


def _observable(id: str, row: Row) -> _Observable:
    with row.blamed():
        if row.choice("noiseDistribution", ("normal", "laplace"), "normal") != "normal":
            raise ValueError("the noiseDistribution laplace is not supported")
        formulas = row.formula("observableFormula"), row.formula("noiseFormula")
        names, placeholders = {symbol.name for symbol in sympy.Tuple(*formulas).free_symbols}, {}
        for kind in ("observableParameter", "noiseParameter"):
            found = {name for name in names if re.fullmatch(rf"{kind}\d+_{id}", name)}
            if found != set(expected := [f"{kind}{number + 1}_{id}" for number in range(len(found))]):
                raise ValueError(f"the placeholders {', '.join(sorted(found))} must be numbered from 1 without gaps")
            placeholders[f"{kind}s"] = [*map(sympy.Symbol, expected)]
        return _Observable(row, *formulas, row.choice("observableTransformation", _TO_NATURAL, "lin"), placeholders)


def _names(overrides: Mapping[_Sensor, tuple[str | float, ...]]) -> dict[_Sensor, str]:
    """An observable's only sensor has its name. Several add the parameters that tell them apart, or else a number."""
    names: dict[_Sensor, str] = {}
    for id in dict.fromkeys(sensor.observable for sensor in overrides):
        own = {sensor: values for sensor, values in overrides.items() if sensor.observable == id}
        common = set.intersection(*map(set, own.values()))
        marks = [
            ";".join(x for x in dict.fromkeys(xs) if isinstance(x, str) and x not in common) for xs in own.values()
        ]
        marks = marks if all(marks) and len(set(marks)) == len(marks) else [str(k + 1) for k in range(len(own))]
        names |= {sensor: f"{id}[{mark}]" if len(own) > 1 else id for sensor, mark in zip(own, marks, strict=True)}
    return names


def _structure(
    model: ConditionedModel, sensors: Mapping[str, tuple[_Sensor, float]], *, equilibrated: bool
) -> Structure:
    states = tuple(model.sbml.equations)
    if not states:
        raise ValueError("The model has no species or rate rules that change, so there is nothing to integrate.")
    terms = known_terms(states, [*map(model.resolved, model.sbml.equations.values())])
    starts, resets = {state: model.start(state) for state in states}, model.resets() if equilibrated else {}
    noise = NoiseModel(
        deviations=tuple((name, exact(error) * sensor.deviation) for name, (sensor, error) in sensors.items()),
        logarithmic=tuple(name for name, (sensor, _) in sensors.items() if sensor.logarithmic),
    )
    outputs = {name: sensor.formula for name, (sensor, _) in sensors.items()}
    events = model.events()
    constants = tuple(each for each in model.parameters.values() if isinstance(each, Parameter))
    inputs = tuple(model.levels)  # Each is known once an expression has used it.
    return Structure(
        states, inputs, tuple(terms), constants, outputs, starts, noise=noise, events=events, resets=resets
    )


def _run(
    readings: Sequence[_Reading], usual: Mapping[_Sensor, float], levels: Mapping[str, Mapping[str, float]]
) -> Trajectory:
    """The run of some measurements. It has a row at time 0, and at each time a row for each replicate."""
    cells, seen = {}, Counter[tuple[float, _Sensor]]()
    for reading in readings:
        cells[reading.time, seen[reading.time, reading.sensor], reading.sensor] = reading
        seen[reading.time, reading.sensor] += 1
    rows = {moment: row for row, moment in enumerate(sorted({(0.0, 0), *(cell[:2] for cell in cells)}))}
    columns, lines = {sensor: column for column, sensor in enumerate(usual)}, defaultdict(list)
    values, errors = np.full((2, len(rows), len(columns)), np.nan)
    for (time, replicate, sensor), reading in cells.items():
        cell = rows[time, replicate], columns[sensor]
        values[cell], errors[cell] = reading.value, reading.error / usual[sensor]
        lines[cell[0]].append(str(reading.row.line))
    before, during = readings[0].conditions
    earlier, inputs = (np.array([own.get(id, 0.0) for own in levels.values()]) for id in (before, during))
    return Trajectory(
        np.array([time for time, _ in rows]),
        values,
        np.tile(inputs, (len(rows), 1)),
        f"{during} after {before}" if before else during,
        ["/".join(lines[row]) or ADDED_ROW for row in rows.values()],
        held=True,
        errors=errors if np.any(np.nan_to_num(errors, nan=1.0) != 1) else None,
        equilibration=earlier if before else None,
    )
