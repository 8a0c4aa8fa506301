"""The equations of an SBML file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import sympy

from activesindy.equations.expressions import mentioned, parse, spell
from activesindy.equations.mathml import Reader

_UNSUPPORTED = {
    "listOfEvents/event": "the event",
    "listOfRules/algebraicRule": "an algebraic rule",
    "listOfReactions/reaction[@fast='true']": "the fast reaction",
    "listOfReactions/reaction/*/speciesReference/stoichiometryMath": "a formula for a stoichiometry",
    "listOfSpecies/species[@conversionFactor]": "a conversion factor on",
    ".[@conversionFactor]": "a conversion factor on",
}


class Equations(NamedTuple):
    """A file's model as text, with its species as concentrations."""

    equations: dict[str, str]
    outputs: dict[str, str]  # what its rules assign
    starts: dict[str, str]
    parameters: dict[str, float | None]  # those in use, with their values if the file has any
    givens: dict[str, float | None]  # likewise the sizes of compartments, and the species that are held


def read_sbml(path: Path, controls: Collection[str], named: Collection[str]) -> Equations:
    """Read a file. The `controls` and the `named` constants keep their names, even if the file computes them."""
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except ElementTree.ParseError as error:
        raise ValueError(f"{path.name} is not an SBML file: {error}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "sbml" or (model := root.find("model")) is None:
        raise ValueError(f"{path.name} is not an SBML file: it has no <sbml> element with a model.")
    reader = _Model(model, controls, named)
    try:
        if found := next(_unsupported(root, reader), None):
            raise ValueError(found)
        return reader.read()
    except ValueError as error:
        raise ValueError(f"{path.name} cannot be a Mechanism, because of {str(error).rstrip('.')}.") from error
    except (LookupError, RecursionError, ZeroDivisionError) as error:
        raise ValueError(f"{path.name} has a formula that is incomplete or circular: {error!r}.") from error


def _unsupported(root: Element, model: "_Model") -> Iterator[str]:
    if root.get("level") == "1":
        yield "its level, 1. Save it as level 2 or 3"
    for attribute, value in root.attrib.items():
        if attribute.endswith("}required") and value == "true":
            yield f"the package {attribute.split('/')[-2]!r}"
    for path, what in _UNSUPPORTED.items():
        for element in model.root.findall(path):
            yield f"{what} {element.get('id')!r}" if element.get("id") else what
    for id in [*model.assigned, *model.rated]:
        if id in model.compartments:
            yield f"the compartment {id!r}, whose size varies"
    for reference in model.root.findall("listOfReactions/reaction/*/speciesReference[@id]"):
        if reference.get("id") in {**model.assigned, **model.rated, **model.initial}:
            yield f"the computed stoichiometry {reference.get('id')!r}"
    if "t" in model.quantities:
        yield "the id 't', which is the time here. Rename it"
    held = [id for id in model.quantities if id not in model.states and id not in model.assigned]
    for id in [*model.controls, *model.named]:
        if id not in held and id not in model.local:
            yield f"{id!r}, which is none of its parameters or held species: {', '.join(held[:20])}"


@dataclass(frozen=True)
class _Model:
    root: Element
    controls: Collection[str]
    named: Collection[str]

    def read(self) -> Equations:
        equations = {state: self._rate(state) for state in self.states}
        outputs = {id: self._simplified(self._value(id, rule, at_start=False)) for id, rule in self.assigned.items()}
        starts = {state: self._simplified(text) for state in self.states if (text := self._start(state))}
        used = {name for texts in (equations, outputs, starts) for text in texts.values() for name in mentioned(text)}
        used -= {*self.states, *self.controls}
        parameters = {
            id: _attribute(each, "value") for id, each in (self.parameters | self.local).items() if id in used
        }
        givens = {id: self._declared(id) for id in (self.compartments | self.species) if id in used}
        return Equations(equations, outputs, starts, parameters, givens)

    @cached_property
    def compartments(self) -> dict[str, Element]:
        return self._listed("listOfCompartments/compartment")

    @cached_property
    def species(self) -> dict[str, Element]:
        return self._listed("listOfSpecies/species")

    @cached_property
    def parameters(self) -> dict[str, Element]:
        return self._listed("listOfParameters/parameter")

    @cached_property
    def reactions(self) -> dict[str, Element]:
        return self._listed("listOfReactions/reaction")

    @cached_property
    def quantities(self) -> dict[str, Element]:
        return self.compartments | self.species | self.parameters

    @cached_property
    def local(self) -> dict[str, Element]:
        """The parameters of each reaction alone, whose names begin with the reaction's."""
        return {name: each for id in self.reactions for name, each in self._own(id).values()}

    @cached_property
    def assigned(self) -> dict[str, Element]:
        return self._listed("listOfRules/assignmentRule", "variable")

    @cached_property
    def rated(self) -> dict[str, Element]:
        return self._listed("listOfRules/rateRule", "variable")

    @cached_property
    def initial(self) -> dict[str, Element]:
        return self._listed("listOfInitialAssignments/initialAssignment", "symbol")

    @cached_property
    def states(self) -> list[str]:
        moving = [id for id, each in self.species.items() if not _flag(each, "boundaryCondition", "constant")]
        return [id for id in dict.fromkeys([*moving, *self.rated]) if id not in self.assigned]

    def _listed(self, path: str, key: str = "id") -> dict[str, Element]:
        return {element.attrib[key]: element for element in self.root.findall(path)}

    def _own(self, reaction: str) -> dict[str, tuple[str, Element]]:
        own = {}
        for element in self.reactions[reaction].findall("kineticLaw/*/*[@id]"):
            name = f"{reaction}_{element.attrib['id']}"
            if name in self.quantities:
                raise ValueError(f"the id {name!r}, which a parameter of the reaction {reaction!r} needs")
            own[element.attrib["id"]] = name, element
        return own

    def _rate(self, state: str) -> str:
        if state in self.rated:
            return self._simplified(self._value(state, self.rated[state], at_start=False))
        total, size = sympy.S.Zero, self._meaning(self.species[state].attrib["compartment"], at_start=False)
        for id, reaction in self.reactions.items():
            for side, sign in (("listOfReactants", -1), ("listOfProducts", 1)):
                for each in reaction.findall(f"{side}/speciesReference"):
                    if each.get("species") == state:
                        rate = f"{sign * float(each.get('stoichiometry', 1)):.17g}*{self._law(id, False)}/{size}"
                        total += parse(rate, mentioned(rate))
        return spell(total)

    def _law(self, reaction: str, at_start: bool) -> str:
        if (law := self.reactions[reaction].find("kineticLaw")) is None:
            raise ValueError(f"the reaction {reaction!r}, which has no rate law")
        return self._formula(reaction, law, at_start, {id: name for id, (name, _) in self._own(reaction).items()})

    def _start(self, id: str) -> str:
        """The first value of a quantity, or "" if the file gives none."""
        if id in self.initial:
            return self._value(id, self.initial[id], at_start=True)
        return "" if (value := self._declared(id)) is None else f"({value!r})"

    def _declared(self, id: str) -> float | None:
        element = self.quantities[id]
        if (amount := _attribute(element, "initialAmount")) is None:
            point = 1.0 if element.get("spatialDimensions") == "0" else None
            return _attribute(element, "initialConcentration", "value", "size", default=point)
        if (home := element.attrib["compartment"]) in [*self.initial, *self.named] or not (
            size := self._declared(home)
        ):
            raise ValueError(f"the amount of {id!r}, in a compartment of unknown size. Give its concentration")
        return amount / size

    def _value(self, id: str, rule: Element, *, at_start: bool) -> str:
        """What a rule gives a quantity, as a concentration if it is a species."""
        return f"({self._formula(id, rule, at_start, {})}/{self._unit(id, at_start)})"

    def _unit(self, id: str, at_start: bool) -> str:
        """In formulas, some species stand for their amounts: their concentration times this."""
        amount = _flag(self.quantities[id], "hasOnlySubstanceUnits")
        return self._meaning(self.species[id].attrib["compartment"], at_start) if amount else "1"

    def _formula(self, owner: str, parent: Element, at_start: bool, own: dict[str, str]) -> str:
        def meaning(id: str) -> str:
            return own.get(id) or self._meaning(id, at_start)

        defined = self._listed("listOfFunctionDefinitions/functionDefinition")
        functions = {id: each.findall(".//lambda")[0] for id, each in defined.items()}
        try:
            return Reader(meaning, functions)(parent.findall("math")[0])
        except ValueError as error:
            raise ValueError(f"{error} in {owner!r}") from error

    def _meaning(self, id: str, at_start: bool) -> str:
        if id in self.reactions:
            return self._law(id, at_start)
        if id not in self.quantities:
            raise ValueError(f"the unknown id {id!r}")
        value = id
        if id in self.assigned:
            value = self._value(id, self.assigned[id], at_start=at_start)
        elif id in self.states:
            if at_start and not (value := self._start(id)):
                raise ValueError(f"the unknown start of {id!r}")
        elif id in self.initial and id not in [*self.controls, *self.named]:
            value = self._start(id)
            if "t" in mentioned(value):
                raise ValueError(f"the time in the first value of {id!r}")
        return value if (unit := self._unit(id, at_start)) == "1" else f"({value}*{unit})"

    @staticmethod
    def _simplified(text: str) -> str:
        return spell(parse(text, mentioned(text)))


def _flag(element: Element, *names: str) -> bool:
    return any(element.get(name) in ("true", "1") for name in names)


def _attribute(element: Element, *names: str, default: float | None = None) -> float | None:
    return next((float(element.attrib[name]) for name in names if name in element.attrib), default)
