"""Equations as an SBML document. libSBML is slow to load, so this module is imported only when a file is written."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import libsbml
import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.equations.expressions import piecewise, spell
from activesindy.equations.reactions import Step
from activesindy.equations.structure import Structure

_KINDS = {
    sympy.Add: libsbml.AST_PLUS,
    sympy.Mul: libsbml.AST_TIMES,
    sympy.Pow: libsbml.AST_POWER,
    sympy.log: libsbml.AST_FUNCTION_LN,
    sympy.atan: libsbml.AST_FUNCTION_ARCTAN,
    **{
        getattr(sympy, name): getattr(libsbml, f"AST_FUNCTION_{name.upper()}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "Abs", "Min", "Max")
    },
    **{getattr(sympy, name): getattr(libsbml, f"AST_LOGICAL_{name.upper()}") for name in ("And", "Or", "Not", "Xor")},
    **{
        getattr(sympy, own): getattr(libsbml, f"AST_RELATIONAL_{name}")
        for own, name in {"Lt": "LT", "Le": "LEQ", "Gt": "GT", "Ge": "GEQ", "Eq": "EQ", "Ne": "NEQ"}.items()
    },
}


def write_sbml(structure: Structure, values: Floats, levels: Mapping[str, float], assigned: Iterable[str]) -> str:
    """A document of level 3, version 2, with a network's reactions, or else with a rate rule for each state.

    Args:
        structure: Differential equations without dead times.
        values: (n_parameters,), their θ.
        levels: The start of each state, and the value of each input.
        assigned: The states that begin as the structure's starts say instead.
    """
    document = libsbml.SBMLDocument(3, 2)
    rates = structure.rates(values)
    numbers = dict(zip(structure.basis.constants, structure.numbers(values).tolist(), strict=True))
    numbers |= {name: values[column] for column, name in structure.coefficient_names(values).items()}
    used = {each.name for each in sympy.Tuple(*rates.values(), *structure.sides).free_symbols}
    numbers = {name: levels[name] for name in structure.inputs} | {k: x for k, x in numbers.items() if k in used}
    writer = _Writer(document.createModel(), [*structure.observables, *numbers])
    writer.species({state: (levels[state], structure.volumes.get(state, 1.0)) for state in structure.states})
    for name, value in numbers.items():
        writer.parameter(name, value, constant=name not in structure.inputs)
    for name, output in structure.outputs.items():
        writer.parameter(name, None, constant=False)
        writer.set(writer.model.createAssignmentRule(), name, output)
    for state in assigned:
        (assignment := writer.model.createInitialAssignment()).setSymbol(writer.ids[state])
        assignment.setMath(writer.math(structure.starts[state]))
    if structure.network:
        for column, rate in rates.items():
            writer.reaction(structure.step(column), rate, per_volume=not structure.volumes)
    else:
        for state, weights in zip(structure.states, structure.stoichiometry(np.array([*rates], int)), strict=True):
            side = sympy.Add(*(_weighted(weight, rate) for weight, rate in zip(weights, rates.values(), strict=True)))
            writer.set(writer.model.createRateRule(), state, side)
    for time, changes, inclusive in structure.events:
        writer.event(structure.time >= time if inclusive else structure.time > time, dict(changes))
    return str(libsbml.writeSBMLToString(document))


def _weighted(weight: float, rate: sympy.Expr) -> sympy.Expr:
    return (int(weight) if weight.is_integer() else weight) * rate


class _Writer:
    """Adds elements to a model. A name that is no valid id gets a like one, and stays as the element's name."""

    def __init__(self, model: Any, names: list[str]) -> None:
        self.model, self.ids = model, dict[str, str]()
        self._taken = {"t"}  # It is the time when the file is read back.
        for name in sorted(names, key=lambda name: not libsbml.SyntaxChecker.isValidSBMLSId(name)):
            self.ids[name] = self._new_id(name)
        model.setId(self._new_id("model"))

    def species(self, starts_and_volumes: Mapping[str, tuple[float, float]]) -> None:
        homes = {}
        for name, (start, volume) in starts_and_volumes.items():
            if volume not in homes:
                homes[volume] = home = self.model.createCompartment()
                home.initDefaults()
                home.unsetUnits()
                home.setId(self._new_id("compartment"))
                home.setSize(volume)
            self._named(species := self.model.createSpecies(), name)
            species.initDefaults()
            species.unsetSubstanceUnits()
            species.setCompartment(homes[volume].getId())
            species.setInitialConcentration(float(start))

    def parameter(self, name: str, value: float | None, *, constant: bool) -> None:
        self._named(parameter := self.model.createParameter(), name)
        parameter.setConstant(constant)
        if value is not None:
            parameter.setValue(float(value))

    def reaction(self, step: Step, rate: sympy.Expr, *, per_volume: bool) -> None:
        (reaction := self.model.createReaction()).setId(self._new_id(f"R{self.model.getNumReactions()}"))
        reaction.setName(_printable(str(step)))
        reaction.setReversible(False)
        for create, side in zip((reaction.createReactant, reaction.createProduct), step, strict=True):
            for name, number in side:
                (reference := create()).setSpecies(self.ids[name])
                reference.setStoichiometry(float(number))
                reference.setConstant(True)
        others = {each.name for each in rate.free_symbols} - {name for side in step for name, _ in side}
        for id in (id for name, id in self.ids.items() if name in others and self.model.getSpecies(id)):
            reaction.createModifier().setSpecies(id)
        law = self.math(rate)
        if per_volume:
            (size := libsbml.ASTNode(libsbml.AST_NAME)).setName(self.model.getCompartment(0).getId())
            law = _node(libsbml.AST_TIMES, [size, law])
        reaction.createKineticLaw().setMath(law)

    def event(self, condition: sympy.Basic, changes: Mapping[str, sympy.Expr]) -> None:
        (event := self.model.createEvent()).setUseValuesFromTriggerTime(False)
        (trigger := event.createTrigger()).setMath(self.math(condition))
        trigger.setInitialValue(True)
        trigger.setPersistent(True)
        for state, new in changes.items():
            self.set(event.createEventAssignment(), state, new)

    def set(self, rule: Any, name: str, formula: sympy.Expr) -> None:
        rule.setVariable(self.ids[name])
        rule.setMath(self.math(formula))

    def math(self, part: sympy.Basic) -> Any:
        """A formula as libSBML's tree. Its parser of text would take a name such as pi or time for its own."""
        if part.is_Symbol:
            node = libsbml.ASTNode(libsbml.AST_NAME if part.name in self.ids else libsbml.AST_NAME_TIME)
            node.setName(self.ids.get(part.name, "time"))
            return node
        if isinstance(part, sympy.Expr) and part.is_number:
            (node := libsbml.ASTNode()).setValue(float(part))
            return node
        if isinstance(part, sympy.Heaviside | sympy.sign):
            x, otherwise = part.args[0], -1 if isinstance(part, sympy.sign) else 0
            return self.math(piecewise(1, x > 0, otherwise, x < 0, 1 + otherwise))
        if isinstance(part, sympy.Piecewise):
            cases = (each for value, holds in part.args for each in (value, holds.to_nnf(simplify=False)))
            return _node(libsbml.AST_FUNCTION_PIECEWISE, (self.math(each) for each in cases if each is not sympy.true))
        if part.is_Mul and (fraction := sympy.fraction(part, exact=True))[1] != 1:
            return _node(libsbml.AST_DIVIDE, map(self.math, fraction))
        if part.func not in _KINDS:
            raise ValueError(f"SBML has no way to write {spell(part)}.")
        return _node(_KINDS[part.func], map(self.math, part.args))

    def _named(self, element: Any, name: str) -> None:
        element.setId(self.ids[name])
        element.setName(_printable(name))

    def _new_id(self, name: str) -> str:
        spelt = unicodedata.normalize("NFKC", name).replace("+", "_plus").replace("-", "_")
        stem = re.sub(r"\W|^(?=\d)", "_", spelt, flags=re.ASCII)
        id = next(id for number in count(1) if (id := stem if number == 1 else f"{stem}_{number}") not in self._taken)
        self._taken.add(id)
        return id


def _node(kind: int, children: Iterable[Any]) -> Any:
    node = libsbml.ASTNode(kind)
    for child in children:
        node.addChild(child)
    return node


def _printable(name: str) -> str:
    """Text that XML can hold. libSBML escapes the rest, but takes an & that begins an entity for an escape."""
    return "".join(each for each in name if each.isprintable()).replace("&", "&amp;")
