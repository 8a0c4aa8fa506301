"""An SBML model under the tables of parameters and conditions."""

import math
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

import sympy

from activesindy.equations.expressions import parse, spell
from activesindy.equations.parameters import Parameter
from activesindy.equations.sbml import Quantities, exact, read_document, translated
from activesindy.equations.switches import Event
from activesindy.inference.petab.files import Files
from activesindy.inference.petab.parameters import parameter_of
from activesindy.inference.petab.tables import rows_by_id

_DEFAULT = "default"


class ConditionedModel:
    """What each identifier means, in terms of the states, the inputs, the time and the estimated parameters.

    A column of the condition table is an input that holds its numbers. Each other entry, such as a parameter `p` in the
    column `k`, adds an input `k=p` that is 1 where the entry applies. The column of a state `x` is the input `x(0)`.

    Attributes:
        sbml: The model's own equations.
        conditions: The rows of the condition table.
        parameters: The estimated ones, and the values of the others.
        levels: For each input, its value in the conditions where that is not 0.
    """

    def __init__(self, files: Files, observables: Collection[str], in_formulas: Collection[str]) -> None:
        ((name, text),) = files["sbml_files"].items()
        document = read_document(Path(name), text)
        self._quantities, self._taken = Quantities(document.getModel()), ("t", "time", *observables)
        self.conditions = rows_by_id(files, "condition_files")
        self.parameters: dict[str, Parameter | float] = {}
        for id, row in rows_by_id(files, "parameter_file").items():
            with row.blamed():
                self.parameters[id] = known = parameter_of(row)
                # The first value of what events change may be fixed, but its name is taken by a state.
                self._check_settable(id, self._quantities.held + self._quantities.switched * isinstance(known, float))
        filled = dict.fromkeys(column for row in self.conditions.values() for column in row.cells)
        self._columns = [column for column in filled if column not in ("conditionId", "conditionName")]
        for row in self.conditions.values():
            with row.blamed():
                for column in filter(row.cells.__contains__, self._columns):
                    self._check_column(column, in_formulas)
                    self.check_parameters(row.values(column, 1))
        named = [id for id in self._quantities.held if id in self.parameters or id in self._columns]
        self.sbml, self._value = translated(document, name, (), named), cache(self._find_value)
        self.levels: dict[str, dict[str, float]] = {}

    def declares(self, id: str) -> bool:
        """Whether the model has this identifier."""
        return id in self._quantities.elements

    def check_parameters(self, values: Iterable[str | float]) -> None:
        """Refuse an override that is neither a number nor a parameter."""
        for id in (value for value in values if isinstance(value, str) and value not in self.parameters):
            if id not in self._quantities.held or id in self._columns:
                raise ValueError(f"{id} is not in the parameter table")

    def formula(self, expression: sympy.Expr) -> sympy.Expr:
        """What a formula of the tables means. In those, some species stand for their amounts."""
        known = {each: self.sbml.meaning(each.name) for each in expression.free_symbols if self.declares(each.name)}
        return self.resolved(expression.xreplace({sympy.Symbol("time"): sympy.Symbol("t")} | known))

    def resolved(self, expression: sympy.Expr) -> sympy.Expr:
        """What an expression of the model means."""
        whole = expression.xreplace({symbol: self._value(symbol.name) for symbol in expression.free_symbols})
        names = [symbol.name for symbol in whole.free_symbols]
        return sympy.Add(*(parse(spell(summand), names) for summand in sympy.Add.make_args(whole)))

    def start(self, state: str) -> sympy.Expr:
        """Where a state begins."""
        if isinstance(known := self.parameters.get(state), float):
            return exact(known)
        if state not in self._columns:
            return self._default(state)
        return self._set(state, self._default(state) if self._left_open(state) else sympy.nan)

    def resets(self) -> dict[str, sympy.Expr]:
        """What the conditions make of the states that pre-equilibration has reached."""
        return {id: self._set(id, sympy.Symbol(id)) for id in self._columns if id in self._quantities.states}

    def events(self) -> tuple[Event, ...]:
        """The events of the SBML model, in terms of the inputs and the estimated parameters."""
        return tuple(event.mapped(self.resolved) for event in self.sbml.timed.values())

    def _check_settable(self, id: str, allowed: Collection[str]) -> None:
        if self.declares(id) and id not in allowed:
            raise ValueError(f"{id} cannot be set here, since the model's rules, reactions or events change it")
        if id in self._taken:
            raise ValueError(f"{id} is already the name of an observable or of the time")

    def _check_column(self, column: str, in_formulas: Collection[str]) -> None:
        self._check_settable(column, [*self._quantities.held, *self._quantities.states])
        if column in self.parameters:
            raise ValueError(f"{column} is set both here and in the parameter table")
        if not self.declares(column) and column not in in_formulas:
            raise ValueError(f"the column {column} matches nothing in the model or the observables")

    def _find_value(self, id: str) -> sympy.Expr:
        if id == "t" or id in self.sbml.equations:
            return sympy.Symbol(id)
        if id in self._columns:
            return self._set(id, self._default(id) if self._left_open(id) else sympy.nan)
        if isinstance(value := self.parameters.get(id, self.sbml.values.get(id, math.nan)), Parameter):
            return sympy.Symbol(id)
        if not math.isfinite(value):
            raise ValueError(f"Neither the model nor the parameter table gives {id} a value.")
        return exact(value)

    def _left_open(self, column: str) -> bool:
        return any(column not in row.cells for row in self.conditions.values())

    def _default(self, id: str) -> sympy.Expr:
        start = self.sbml.starts.get(id, sympy.nan) if id in self.sbml.equations else self.sbml.first_value(id)
        if start.has(sympy.nan):
            raise ValueError(f"The model gives {id} no initial value, so every condition must.")
        return self.resolved(start)

    def _set(self, column: str, default: sympy.Expr) -> sympy.Expr:
        """The value that the conditions give a column, or the `default` where they leave it open."""
        name = f"{column}(0)" if column in self._quantities.states else column
        unit, parts = self.resolved(self.sbml.unit(column)), {}
        for id, row in self.conditions.items():
            (cell,) = row.values(column, 1) if column in row.cells else (None,)
            value = default * unit if cell is None else self.formula(as_expression(cell))
            # The default of a state differs between its start and its reset, so it is never taken for a number.
            if value.is_number and (cell is not None or name == column):
                input, level, value = name, float(value), sympy.S.One
            else:
                input, level = f"{name}={cell or _DEFAULT}", 1.0
            self.levels.setdefault(input, {})[id], parts[input] = level, value / unit
        if len(parts) == 1 and name not in parts:
            del self.levels[input]
            return parts[input]
        return sympy.Add(*(sympy.Symbol(input) * part for input, part in parts.items()))


def as_expression(override: str | float) -> sympy.Expr:
    return sympy.Symbol(override) if isinstance(override, str) else exact(override)
