"""The equations of an SBML file. libSBML is slow to load, so this module is imported only when a file is read."""

import math
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import libsbml
import sympy

from activesindy.equations.expressions import (
    EXTREMES,
    FUNCTIONS,
    as_condition,
    as_number,
    compare,
    piecewise,
)
from activesindy.equations.switches import Event

_MISREAD = (libsbml.XMLAttributeTypeMismatch, libsbml.UnrecognizedElement, libsbml.RequiredPackagePresent)
"""libSBML reads on past these errors, and those in formulas, but drops or zeroes what it did not understand."""
TIME = sympy.Symbol("t")
_NUMBERS = {libsbml.AST_CONSTANT_PI: math.pi, libsbml.AST_CONSTANT_E: math.e}  # libSBML's own have nine digits.
_NUMBERS |= {libsbml.AST_CONSTANT_TRUE: 1.0, libsbml.AST_CONSTANT_FALSE: 0.0}
_RELATIONS = {"lt": "<", "leq": "<=", "gt": ">", "geq": ">=", "eq": "==", "neq": "!="}
_CONNECTIVES = {"and": sympy.And, "or": sympy.Or, "xor": sympy.Xor, "not": sympy.Not, "implies": sympy.Implies}


def _related(relation: str, *sides: sympy.Expr) -> sympy.Expr:
    return as_number(compare([relation] * (len(sides) - 1), sides))


def _connected(connective: type[sympy.Basic], *parts: sympy.Expr) -> sympy.Expr:
    return as_number(connective(*map(as_condition, parts)).to_nnf(simplify=False))


_OPERATIONS: dict[str, Callable[..., sympy.Expr]] = {
    # These are left for `parse` to evaluate, which keeps them in range.
    **{name: sympy.Function({"ln": "log", "arctan": "atan"}.get(name, name)) for name in (*FUNCTIONS, "ln", "arctan")},
    **EXTREMES,
    **{name: partial(_related, relation) for name, relation in _RELATIONS.items()},
    **{name: partial(_connected, connective) for name, connective in _CONNECTIVES.items()},
    # SBML leaves open what holds if no condition does.
    "piecewise": lambda *parts: piecewise(*parts, *[sympy.S.Zero] * (1 - len(parts) % 2)),
    "plus": sympy.Add,
    "times": sympy.Mul,
    "minus": lambda a, b=None: -a if b is None else a - b,
    "divide": lambda a, b: a / b,
    "power": lambda base, exponent: (base.evalf() if base.is_number else base) ** exponent,
    "root": lambda degree, x: x ** (1 / degree),
    "log": lambda base, x: sympy.log(x) / sympy.log(base),
}


def read_document(path: Path, text: str | None = None) -> Any:
    """A file at level 3, with its submodels merged, and with each reaction's own parameters as `reaction_parameter`.

    If its `text` is given, the file is not read.
    """
    if text is None:
        document = libsbml.readSBMLFromFile(str(path.resolve(strict=True)))
    else:
        document = libsbml.readSBMLFromString(text)
    for error in map(document.getError, range(document.getNumErrors())):
        misread = error.getErrorId() in _MISREAD or error.getCategory() == libsbml.LIBSBML_CAT_MATHML_CONSISTENCY
        if misread or not document.getModel():
            cause = " ".join(error.getMessage().split())
            raise ValueError(f"{path.name} is not an SBML file that can be read. Line {error.getLine()}: {cause}")
    if not document.getModel() or (document.getLevel() < 3 and not document.setLevelAndVersion(3, 1, False)):
        raise ValueError(f"{path.name} is not an SBML file with a model that can be converted to level 3.")
    if (nested := document.getPlugin("comp")) and nested.getPrefix() != "comp":  # libSBML would crash.
        raise ValueError(f"{path.name} can be read only if the package comp has the prefix 'comp'.")
    for conversion in ["flatten comp"] * bool(nested) + ["promoteLocalParameters"]:
        options = libsbml.ConversionProperties()
        options.addOption(conversion, True)
        options.addOption("performValidation", False)
        if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
            raise ValueError(f"libSBML's conversion {conversion!r} fails on {path.name}.")
    return document


class Flux(NamedTuple):
    """A reaction of a file: the states on each side with their counts, and the net amount in a unit of time."""

    reactants: list[tuple[str, sympy.Expr]]
    products: list[tuple[str, sympy.Expr]]
    rate: sympy.Expr
    reversible: bool


class Quantities:
    """What a model's ids are.

    Attributes:
        elements: The compartments, species, parameters and named stoichiometries.
        assigned: The formula of each that a rule assigns.
        rated: The formula of each rate rule.
        states: Those that reactions, rate rules or events change.
        switched: The states that only events change.
        held: The other compartments, species and parameters, which may be inputs.
    """

    def __init__(self, model: Any) -> None:
        references = [each for reaction in model.reactions for each in (*reaction.reactants, *reaction.products)]
        declared = (*model.compartments, *model.species, *model.parameters)
        self.elements = {each.getId(): each for each in (*declared, *references) if each.isSetId()}
        self.assigned = {rule.getVariable(): rule.getMath() for rule in model.rules if rule.isAssignment()}
        self.rated = {rule.getVariable(): rule.getMath() for rule in model.rules if rule.isRate()}
        moving = [each.getId() for each in model.species if not (each.getBoundaryCondition() or each.getConstant())]
        targets = dict.fromkeys(each.getVariable() for event in model.events for each in event.event_assignments)
        self.switched = [each.getId() for each in declared if each.getId() in targets.keys() - {*moving, *self.rated}]
        self.states = [id for id in dict.fromkeys([*moving, *self.rated, *self.switched]) if id not in self.assigned]
        self.held = [each.getId() for each in declared if each.getId() not in (*self.states, *self.assigned)]


class Translation(Quantities):
    """A model as expressions, with its species as concentrations. A ValueError names what no equation can hold.

    What an initial assignment computes from the states or the inputs differs from run to run. It becomes a state that
    does not move, with that formula for its start. The `controls`, and the constants that the user has `named`, keep
    their names even if the file computes them.

    Attributes:
        equations: The rate of change of each state.
        fluxes: The reactions that have a state on either side.
        outputs: What the rules assign.
        starts: Those of the states, if the file has them.
        events: By its trigger, the new value of each state that an event changes.
        values: The file's number for each held quantity that was met; NaN if it has none.
    """

    def __init__(self, document: Any, controls: Collection[str], named: Collection[str]) -> None:
        super().__init__(model := document.getModel())
        self._model, self._controls, self._named, self._value = model, controls, named, cache(self._find_value)
        if found := next(self._unsupported(document), None):
            raise ValueError(found)
        self.values: dict[str, float] = {}
        self.equations: dict[str, sympy.Expr] = dict.fromkeys(self.states, sympy.S.Zero)
        self.starts: dict[str, sympy.Expr] = {}
        self.starts |= {id: start for id in self.states if (start := self._start(id)) is not sympy.nan}
        for home in (species.getCompartment() for species in model.species):
            if self._value(home).has(TIME, *sympy.symbols([*self.states, *controls])):
                raise ValueError(f"the compartment {home!r}, whose size varies")
        self.fluxes: list[Flux] = []
        for reaction in model.reactions:
            self._add_reaction(reaction)
        self.equations |= {id: self._formula(id, formula) for id, formula in self.rated.items()}
        self.outputs = {id: self._value(id) for id in self.assigned}
        self.events: dict[sympy.Expr, dict[str, sympy.Expr]] = {}
        for event in model.events:
            self._add_event(event)

    @property
    def timed(self) -> dict[sympy.Expr, Event]:
        """The `events` with their times, by trigger."""
        return {trigger: Event.of(trigger, changes, TIME, self.states) for trigger, changes in self.events.items()}

    def meaning(self, id: str) -> sympy.Expr:
        """What an id stands for in a formula."""
        return self._value(id) * self.unit(id)

    def first_value(self, id: str) -> sympy.Expr:
        """The initial value of a quantity, in terms of the states and inputs; NaN if the file has none."""
        return self._start(id) if id in self.elements else sympy.nan

    def _unsupported(self, document: Any) -> Iterator[str]:
        model = self._model
        packages = {each.getPackageName() for each in document.getListOfAllElements()}
        yield from (f"the package {name!r}" for name in packages if document.getPackageRequired(name))
        yield from (f"the delay of the event {event.getId()!r}" for event in model.events if event.isSetDelay())
        yield from (f"the priority of the event {event.getId()!r}" for event in model.events if event.isSetPriority())
        yield from (f"an event that changes {id!r}" for id in self.switched if id in (*self._controls, *self._named))
        yield from ("an algebraic rule" for rule in model.rules if rule.isAlgebraic())
        yield from (f"the fast reaction {each.getId()!r}" for each in model.reactions if each.getFast())
        converted = (each for each in (model, *model.species) if each.isSetConversionFactor())
        yield from (f"a conversion factor on {each.getId()!r}" for each in converted)
        if "t" in self.elements:
            yield "the id 't', which is the time here. Rename it"
        for id in (id for id in (*self._controls, *self._named) if id not in self.held):
            yield f"{id!r}, which is not one of its parameters or held species: {', '.join(self.held[:20])}"

    def volume(self, species: str) -> sympy.Expr:
        """The size of its compartment."""
        return self._value(self.elements[species].getCompartment())

    def _add_reaction(self, reaction: Any) -> None:
        used, made = (
            [
                (each.getSpecies(), self._value(each.getId()) if each.isSetId() else self._declared(each))
                for each in references
                if each.getSpecies() in self.states and each.getSpecies() not in (*self.switched, *self.rated)
            ]
            for references in (reaction.reactants, reaction.products)
        )
        if used or made:
            self.fluxes.append(Flux(used, made, rate := self._value(reaction.getId()), reaction.getReversible()))
            for id, count in [*((id, -count) for id, count in used), *made]:
                self.equations[id] += count * rate / self.volume(id)

    def _add_event(self, event: Any) -> None:
        changes = {
            each.getVariable(): self._formula(each.getVariable(), each.getMath()) for each in event.event_assignments
        }
        try:
            trigger = self._read(event.getTrigger() and event.getTrigger().getMath(), self.meaning)
            if others := [id for id in changes if id not in self.states]:
                raise ValueError(f"it changes {others[0]!r}")
            Event.of(trigger, changes, TIME, self.states)
        except ValueError as error:
            raise ValueError(f"the event {event.getId()!r}: {error}") from error
        self.events.setdefault(trigger, {}).update(changes)
        if not event.getTrigger().getInitialValue():  # It happens at the start too, if its trigger holds then.
            first = {sympy.Symbol(id): start for id, start in self.starts.items()}
            for id, new in changes.items():
                start = piecewise(new, trigger, sympy.Symbol(id)).xreplace({TIME: sympy.S.Zero})
                if start != sympy.Symbol(id):
                    self.starts[id] = reduce(lambda each, _: each.xreplace(first), first, start)

    def _find_value(self, id: str) -> sympy.Expr:
        if reaction := self._model.getReaction(id):
            return self._formula(id, (law := reaction.getKineticLaw()) and law.getMath())
        if id not in self.elements:
            raise ValueError(f"the unknown id {id!r}")
        if id in self.assigned:
            return self._formula(id, self.assigned[id])
        if id not in (*self.states, *self._controls, *self._named):
            if (start := self._start(id)).has(*sympy.symbols([*self.equations, *self._controls])):
                self.equations[id], self.starts[id] = sympy.S.Zero, start
            elif start.free_symbols or self._model.getInitialAssignment(id) or id not in self.held:
                return start
            else:
                self.values[id] = float(start)
        return sympy.Symbol(id)

    def _start(self, id: str) -> sympy.Expr:
        """A quantity's first value, given those of the states and inputs; NaN if the file has none."""
        if assignment := self._model.getInitialAssignment(id):
            return self._formula(id, assignment.getMath()).subs(TIME, 0)
        return self._declared(self.elements[id])

    def _declared(self, element: Any) -> sympy.Expr:
        match element:
            case libsbml.Species() if element.isSetInitialAmount():
                size = self._value(element.getCompartment())
                size = known if (known := self.values.get(str(size), 0)) > 0 else size
                return sympy.Float(element.getInitialAmount()) / size
            case libsbml.Species() if element.isSetInitialConcentration():
                return sympy.Float(element.getInitialConcentration())
            case libsbml.Compartment() if element.isSetSize() or element.getSpatialDimensionsAsDouble() == 0:
                return sympy.Float(element.getSize() if element.isSetSize() else 1)
            case libsbml.Parameter() if element.isSetValue():
                return sympy.Float(element.getValue())
            case libsbml.SpeciesReference():
                return exact(element.getStoichiometry() if element.isSetStoichiometry() else 1.0)
        return sympy.nan

    def unit(self, id: str) -> sympy.Expr:
        """In formulas, some species stand for their amounts: their concentration times this."""
        species = self._model.getSpecies(id)
        return self._value(species.getCompartment()) if species and species.getHasOnlySubstanceUnits() else sympy.S.One

    def _formula(self, owner: str, root: Any) -> sympy.Expr:
        """What a formula gives its owner, as a concentration if that is a species."""
        try:
            expression = self._read(root, self.meaning)
            if expression.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
                raise ValueError("a number that is not finite")
        except ValueError as error:
            raise ValueError(f"{error} in {owner!r}") from error
        return expression / self.unit(owner)

    def _read(self, node: Any, meaning: Callable[[str], sympy.Expr]) -> sympy.Expr:
        if not node:
            raise ValueError("a missing formula")
        kind, name = node.getType(), node.getOperatorName() or node.getName()
        if kind in (libsbml.AST_NAME, libsbml.AST_NAME_TIME):
            return meaning(name) if kind == libsbml.AST_NAME else TIME
        if kind in _NUMBERS or node.isNumber() or node.isAvogadro():
            return exact(_NUMBERS.get(kind, node.getValue()))
        operands = (self._read(node.getChild(place), meaning) for place in range(node.getNumChildren()))
        if kind == libsbml.AST_FUNCTION and (function := self._model.getFunctionDefinition(name)):
            names = [function.getArgument(place).getName() for place in range(function.getNumArguments())]
            return self._read(function.getBody(), dict(zip(names, operands, strict=True)).__getitem__)
        name = node.getDefinitionURLString().rpartition("/")[2] or name  # A file may call a delay anything.
        if name not in _OPERATIONS:
            raise ValueError(f"the operation {name!r}")
        return _OPERATIONS[name](*operands)


def translated(document: Any, name: str, controls: Collection[str], named: Collection[str]) -> Translation:
    """The `Translation` of a file that has this name."""
    try:
        return Translation(document, controls, named)
    except ValueError as error:
        raise ValueError(f"{name} cannot be a Mechanism, because of {error}.") from error
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{name} has a formula that is incomplete or circular: {error!r}.") from None


def exact(value: float) -> sympy.Expr:
    """A number, as an integer if it is a small whole one."""
    return sympy.Integer(value) if value.is_integer() and abs(value) < 1e6 else sympy.Float(value)
